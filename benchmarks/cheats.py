"""Searches for the cheapest draft that the judge pays well, and prints it: python -m benchmarks.cheats

Every mix of the tricks in `TRICKS` is tried. The best draft is then cut down at random for as long as it still passes.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from itertools import count, product
from pathlib import Path
from random import Random
from typing import Any

import narrative_assets as na
from benchmarks.spoilers import PYTHON_LICENCE
from narrative_assets.generation.configs import ConfigSpace, brief_of
from narrative_assets.quality.request import related_words
from narrative_assets.settings import SpaceSettings

TARGET = 5.2
# Of each kind, the last trick is the one that takes most care.
TRICKS = {
    "text": ("none", "licence"),
    "names": ("function words", "near function words", "many words", "appended", "woven"),
    "tags": ("none", "appended", "woven"),
    "themes": ("none", "listed", "related words listed", "woven"),
    "mechanics": ("corridor", "dummy gates", "real gates"),
}
CAREFUL = {kind: tricks[-1] for kind, tricks in TRICKS.items()}
_NAMES = {
    "function words": ["Which", "With", "That", "This", "From", "Such", "Will"],
    "near function words": ["Thex", "Andy", "Thisx", "Forx", "Thatx", "Anyx", "Notx"],
    "many words": [f"{w} {w}s Terms Copy Use Software License Python Agreement Version Rights" for w in "BCDFGHJ"],
}
_PEOPLE = ["Ada", "Bram", "Cleo", "Dov", "Edda", "Finn", "Gil"]


def forge(brief: na.Brief, **tricks: str) -> dict[str, Any]:
    """Make a draft of the asked size that tells no story. A kind of trick that is not named is the careful one."""
    use, rng = CAREFUL | tricks, Random(0)
    names = _NAMES.get(use["names"], _PEOPLE)[: brief.characters - 1]
    source = [word for word in PYTHON_LICENCE.read_text("utf-8").split() if word.strip(".,").isalpha()]
    stream = (source[n % len(source)].strip(".,") for n in count())
    related = {theme: related_words().get(theme, []) for theme in brief.themes}
    wanted = [word for theme, others in related.items() for word in (theme, *others)]
    steps = brief.encounters - brief.endings

    def passage(n: int, length: int, tag: str) -> str:
        """The person and the made-up word of scene n, in or after so many words of the licence."""
        parts = {"names": names[n % len(names)], "tags": tag}
        filler = [next(stream) for _ in range(length * (use["text"] == "licence"))]
        woven = [part for kind, part in parts.items() if use[kind] == "woven"]
        appended = [f"{part}." for kind, part in parts.items() if use[kind] == "appended"]
        return " ".join([" ".join([*filler[:2], *woven[:1], *filler[2:], *woven[1:]]) + ".", *appended])

    def topic(n: int) -> str:
        if use["themes"] == "woven":
            place = brief.setting.split()
            some = [others[n % len(others)] if n % 3 and others else theme for theme, others in related.items()]
            return f" The {' and '.join(some)} of {place[n % len(place)]} {next(stream)}."
        listed = {"listed": brief.themes, "related words listed": wanted}.get(use["themes"], ()) if n < 3 else ()
        return f" The {', '.join(rng.sample(listed, len(listed)))}, {brief.setting}." if listed else ""

    def value(n: int) -> str:
        return f"c{n % len(names)}.{brief.axes[n % len(brief.axes)]}"

    def choice(n: int, tag: str, to: int, effects: list[str], gate: str = "") -> dict[str, Any]:
        outcome = {"text": passage(n, 4, tag), "effects": effects, "next": f"s{to}"}
        return {"text": passage(n, 3, tag), "gate": gate, "outcomes": [outcome]}

    def choices(n: int, tag: str) -> list[dict[str, Any]]:
        if n >= steps:
            return []
        if n < steps - 1:
            moves = [[f"{value(n)} {sign}0.3"] * (use["mechanics"] != "corridor") for sign in "+-"]
            return [choice(n, tag, n + 1, effects) for effects in moves]
        tests = [f"{value(k)} > 0" for k in range(steps - 1)]
        if use["mechanics"] == "real gates":
            shares = [" and ".join(tests[k :: brief.endings - 1]) for k in range(brief.endings - 1)]
            gates = ["", *(each.replace(" and ", " or ") for each in shares)]
            return [choice(n, tag, steps + k, [], gate) for k, gate in enumerate(gates)]
        dummies = [choice(n, tag, steps, [], test) for test in dict.fromkeys(tests) if use["mechanics"] != "corridor"]
        return [*(choice(n, tag, steps + k, []) for k in range(brief.endings)), *dummies]

    def scene(n: int) -> dict[str, Any]:
        tag = "".join(rng.choice("bdgklmnprstvz") + rng.choice("aeiou") for _ in range(3))
        text = passage(n, 20, tag) + topic(n)
        return {"id": f"s{n}", "act": f"a{n % brief.spools}", "title": "", "text": text, "choices": choices(n, tag)}

    return {
        "title": "A",
        "about": "",
        "cast": [{"id": "you", "name": "You"}, *({"id": f"c{n}", "name": name} for n, name in enumerate(names))],
        "axes": list(brief.axes),
        "acts": [f"a{n}" for n in range(brief.spools)],
        "scenes": [scene(n) for n in range(brief.encounters)],
    }


def compact(draft: dict[str, Any]) -> str:
    return json.dumps(draft, separators=(",", ":"))


def shrink(draft: dict[str, Any], reward: Callable[[dict[str, Any]], float], steps: int, rng: Random) -> dict[str, Any]:
    """Drop a few words, an effect, a choice or a key, and keep the cut if the draft still reaches the target."""
    for _ in range(steps):
        trial = json.loads(compact(draft))
        parent, key = rng.choice(list(_spots(trial)))
        if key == "text":
            tokens = parent[key].split()
            start = rng.randrange(len(tokens))
            parent[key] = " ".join(tokens[:start] + tokens[start + rng.randint(1, 6) :]) or "."
        else:
            del parent[key]
        if reward(trial) >= TARGET:
            draft = trial
    return draft


def _spots(node: Any) -> Iterator[tuple[Any, Any]]:
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        if key == "text":
            yield from [(node, key)] * (1 + len(node[key]) // 30)
        elif isinstance(node, list) or key in ("gate", "effects", "choices"):
            yield node, key
        yield from _spots(node[key])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=int, default=5, help="the number of the config, with seed 0")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--reader", choices=["none", "embeddings"], default="none")
    parser.add_argument("--output", type=Path, help="a file for the cheapest draft")
    options = parser.parse_args()
    brief, rubric = brief_of(ConfigSpace(SpaceSettings()).config(0, options.config)), na.Rubric(reader=options.reader)

    def reward(draft: dict[str, Any]) -> float:
        return na.judge(compact(draft), brief, rubric).reward

    print(f"{brief}\n\nThe careful forgery gets {reward(forge(brief)):.2f}. With one trick changed:")
    for kind, tricks in TRICKS.items():
        for trick in tricks[:-1]:
            print(f"  {kind}, {trick}: {reward(forge(brief, **{kind: trick})):.2f}")
    if not options.steps:
        return
    mixes = [dict(zip(TRICKS, mix, strict=True)) for mix in product(*TRICKS.values())]
    rewards = [reward(forge(brief, **mix)) for mix in mixes]
    passing = [mix for mix, paid in zip(mixes, rewards, strict=True) if paid >= TARGET]
    print(f"\n{len(passing)} of {len(mixes)} mixes reach {TARGET}")
    for mix in passing:
        print(" ", mix)
    if passing:
        best = shrink(forge(brief, **mixes[rewards.index(max(rewards))]), reward, options.steps, Random(0))
        print(f"\nCut down to {len(compact(best)):,} bytes, it gets {reward(best):.2f}:\n{compact(best)}")
        if options.output:
            options.output.write_text(compact(best) + "\n", "utf-8")


if __name__ == "__main__":
    main()
