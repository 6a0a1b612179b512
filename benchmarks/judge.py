"""How often the judge prefers a sound world to a spoiled copy of it, beside text length: python -m benchmarks.judge"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import NamedTuple

import msgspec
import numpy as np

import narrative_assets as na
from benchmarks.spoilers import KINDS, REPOSITORY, SHARED, Case, passages, spoilers
from narrative_assets.conversion import convert
from narrative_assets.evaluation.review import review_worlds
from narrative_assets.generation import procedural
from narrative_assets.generation.configs import ConfigSpace, brief_of
from narrative_assets.quality import reader
from narrative_assets.quality.verdict import examine
from narrative_assets.reading import Reading
from narrative_assets.settings import SpaceSettings
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.model import scene_of

MARGIN, LONG, BRIEFS, COST_BAR = 0.25, 10, 40, 12
SEEDS = {"development": 0, "held-out": 15}
DATA = REPOSITORY / "tests" / "data"
# A public world is sound if it plays and is written. The cast, cohesion and the reward have no say in that.
UNSOUND = {"does-not-finish", "mostly-unreached", "no-ending", "empty-text", "repeated-text", "padded-text"}


class Item(NamedTuple):
    """An original if `kind` is empty, and else a copy of the item numbered `original`."""

    group: str
    kind: str
    original: int
    world: na.World
    brief: na.Brief


def verdict(world: na.World, brief: na.Brief, tier: str = "default") -> na.Verdict:
    return examine(Reading(world, ()), brief, na.Rubric(reader="embeddings" if tier == "reader" else "none"))[0]


def procedural_worlds(seed: int, count: int) -> list[tuple[na.World, na.Brief]]:
    space = ConfigSpace(SpaceSettings())
    configs = [space.config(seed, n) for n in range(count)]
    return [(compile_draft(procedural.write_draft(each, seed, space.catalogue)), brief_of(each)) for each in configs]


def written_drafts(split: str) -> list[tuple[na.World, na.Brief]]:
    paths = sorted((DATA / "drafts" / split).glob("*.brief.json"))
    briefs = [msgspec.json.decode(path.read_bytes(), type=na.Brief) for path in paths]
    return list(zip((na.load(path.with_name(path.name.replace(".brief", ""))) for path in paths), briefs, strict=True))


def public_worlds(shared: Path) -> list[tuple[na.World, na.Brief]]:
    found = {path: na.judge(path.read_bytes()) for path in sorted((shared / "storyworlds").glob("*.json"))}
    sound = [path for path, v in found.items() if v.metrics and not UNSOUND & {each.code for each in v.diagnostics}]
    return [(na.load(path), na.Brief()) for path in sound]


def make_items(groups: dict[str, list], options: argparse.Namespace) -> list[Item]:
    kinds = spoilers(options.shared)
    if unknown := set(options.kinds or ()) - kinds.keys():
        sys.exit(f"No such kind: {', '.join(unknown)}. There are: {', '.join(kinds)}.")
    cases, items = [Case(*pair, (), Random(0)) for pairs in groups.values() for pair in pairs], []
    for group, pairs in groups.items():
        for number, (world, brief) in enumerate(pairs[: options.worlds] if group in options.groups else ()):
            original, others = len(items), [each for each in cases if each.world is not world]
            items.append(Item(group, "", original, world, brief))
            for kind in options.kinds or kinds:
                for copy in range(options.copies):
                    spoiled = kinds[kind](Case(world, brief, others, Random(f"{group} {number} {kind} {copy}")))
                    # A cast of two has nobody to move the effects to.
                    if spoiled != (world, brief):
                        items.append(Item(group, kind, original, *spoiled))
    return items


def length(world: na.World) -> int:
    return sum(len(text) for kind in KINDS for some in passages(world, kind).values() for text in set(some))


def print_wins(items: Sequence[Item], tiers: dict[str, Sequence[float | None]]) -> None:
    """A pair with a reply that could not be read counts as lost. Length wins by any margin."""
    wins: dict[str, dict[tuple[str, str], list[bool]]] = defaultdict(lambda: defaultdict(list))
    for tier, scores in tiers.items():
        for item, score in zip(items, scores, strict=True):
            if item.kind:
                own = scores[item.original]
                wins[item.kind][item.group, tier].append(None not in (own, score) and own - score >= MARGIN)
    groups = {item.group: sum(each.group == item.group and not each.kind for each in items) for item in items}
    print(f"\nThe original wins by {MARGIN} or more, in percent: {' / '.join(tiers)}\n")
    print("| Spoiling |", *(f"{group} ({count}) |" for group, count in groups.items()), "all |")
    print("|---" * (len(groups) + 2) + "|")
    for kind, row in wins.items():
        columns = [[group] for group in groups] + [list(groups)]
        cells = (" / ".join(_percent([w for g in some for w in row[g, tier]]) for tier in tiers) for some in columns)
        print(f"| {kind} |", *(f"{cell} |" for cell in cells))


def print_verdicts(items: Sequence[Item], tier: str, verdicts: Sequence[na.Verdict]) -> None:
    right: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for item, found in zip(items, verdicts, strict=True):
        if len({scene_of(each.id) for each in item.world.encounters}) >= LONG:
            for row in (f"rejected: {item.kind}", "all copies rejected") if item.kind else ("originals accepted",):
                for group in (item.group, "all"):
                    right[row][group].append(found.accepted != bool(item.kind))
    groups = [*dict.fromkeys(item.group for item in items), "all"]
    print(f"\nWorlds of {LONG} scenes or more, with the {tier} tier\n")
    print("| |", *(f"{group} |" for group in groups), "\n" + "|---" * (len(groups) + 1) + "|")
    for row in sorted(right, key=lambda name: name.startswith("rejected")):
        print(f"| {row} |", *(f"{sum(right[row][g])} of {len(right[row][g])} |" for g in groups))


def print_one_answer(groups: dict[str, list], seed: int) -> bool:
    space = ConfigSpace(SpaceSettings())
    briefs = [brief_of(space.config(seed + 1, n)) for n in range(BRIEFS)]
    groups = groups | {"a world with every theme word": [(na.load(DATA / "reward" / "fixed-world.json"), None)]}
    print(f"\nOne answer for {BRIEFS} briefs that it was not written for (at most {BRIEFS // 20} may reach 5.0)\n")
    most = []
    for group, pairs in groups.items():
        rewards = np.array([[verdict(world, brief).reward for brief in briefs] for world, _ in pairs])
        most.append(int((rewards >= 5).sum(1).max()))
        print(f"{group}: the best reaches 5.0 on {most[-1]}; mean reward {rewards.mean():.2f}")
    return max(most) <= BRIEFS // 20


def print_cost(groups: dict[str, list]) -> bool:
    """The bar is for procedural worlds, which have the default sizes."""
    medians = {}
    print(f"\nCPU time of the default judge, in units of json.loads of the indented file (at most {COST_BAR})\n")
    for group, pairs in groups.items():
        files = [(convert(world).data.decode(), brief) for world, brief in pairs]
        parsing = np.array([_seconds(json.loads, text) for text, _ in files])
        judging = np.array([_seconds(na.judge, text, brief) for text, brief in files])
        medians[group] = median(judging / parsing)
        ratios = f"{judging.sum() / parsing.sum():.1f} in all, median {medians[group]:.1f}"
        print(f"{group}: {ratios}; {1000 * judging.mean():.1f} ms a world")
    return medians.get("procedural", 0) <= COST_BAR


def _seconds(work: Callable, *arguments: object) -> float:
    times = []
    for _ in range(7):
        began = time.process_time()
        work(*arguments)
        times.append(time.process_time() - began)
    return min(times)


def _percent(flags: Sequence[bool]) -> str:
    return f"{100 * fmean(flags):.0f}" if flags else "–"


def remember_embeddings() -> None:
    """Most copies have the passages of their original, so embed each text once."""
    known, embed = {}, reader.embed

    def remembering(texts, name):
        if new := sorted(set(texts) - known.keys()):
            known.update(zip(new, embed(new, name), strict=True))
        return np.array([known[text] for text in texts])

    reader.embed = remembering


def reviews(items: Sequence[Item], options: argparse.Namespace) -> list[float | None]:
    flags = {"name": "openai", "model": options.model, "base_url": options.base_url}
    flags |= {"max_characters": options.max_characters, "concurrency": options.concurrency}
    with tempfile.TemporaryDirectory() as folder:
        store = TableStore.create(options.home or Path(folder))
        scores = review_worlds(store, flags, [(item.world, item.brief) for item in items])
    print(f"\nScores from {options.model}, None where its reply could not be read\n")
    for item, score in zip(items, scores, strict=True):
        print(f"{item.group} {item.original}, {item.kind or 'original'}: {score}")
    return scores


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    groups, parts = ["procedural", "public", "drafts"], ["wins", "briefs", "cost"]
    parser.add_argument("--split", choices=SEEDS, default="held-out", help="tune on development alone")
    parser.add_argument("--worlds", type=int, default=20, help="at most this many of each group")
    parser.add_argument("--copies", type=int, default=1, help="spoiled copies of each world and kind")
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups)
    parser.add_argument("--kinds", nargs="+", help="kinds of spoiling, as the table names them")
    parser.add_argument("--tiers", nargs="+", choices=["default", "reader"], default=["default"])
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--shared", type=Path, default=SHARED, help="a folder with storyworlds/ and text/")
    parser.add_argument("--model", help="a chat model, which adds the review tier")
    parser.add_argument("--base-url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--max-characters", type=int, help="the limit on a transcript")
    parser.add_argument("--concurrency", type=int)
    parser.add_argument("--home", type=Path, help="a store that keeps the replies, and has prices and a cap")
    return parser.parse_args()


def main() -> int:
    options, met = parse(), []
    groups = {
        "procedural": procedural_worlds(SEEDS[options.split], max(options.worlds, 8)),
        "public": public_worlds(options.shared) if "public" in options.groups else [],
        "drafts": written_drafts(options.split),
    }
    chosen = {group: groups[group][: options.worlds] for group in options.groups if groups[group]}
    if "wins" in options.parts:
        remember_embeddings()
        items, scores = make_items(groups, options), {}
        for tier in options.tiers:
            verdicts = [verdict(item.world, item.brief, tier) for item in items]
            scores[tier] = [each.reward for each in verdicts]
            print_verdicts(items, tier, verdicts)
        if options.model:
            scores["review"] = reviews(items, options)
        print_wins(items, scores | {"length": [length(item.world) for item in items]})
    if "briefs" in options.parts:
        met.append(print_one_answer(chosen, SEEDS[options.split]))
    if "cost" in options.parts:
        met.append(print_cost(chosen))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
