"""Plays a world in our engine and its ink in inkjs, with the same choices.

`python -m tests.ink.inkjs` counts the plays that go another way when inkjs is made to round to 32 bits.
"""

import json
import random
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import narrative_assets as na
from narrative_assets.conversion.ink import to_ink
from narrative_assets.conversion.ink.writer import Writer
from narrative_assets.reading import read
from narrative_assets.storyworld.scripts import cell_key
from tests import stories as s
from tests.conftest import REPOSITORY
from tests.corpus.edits import drafts

INKJS = REPOSITORY / ".venv" / "inkjs" / "node_modules" / "inkjs"
PLAYS = 21


def generated_worlds():
    return [s.load(draft) for draft in drafts(50)]


def playable_worlds(folder):
    worlds = {path.stem: read(path.read_bytes()).world for path in sorted(folder.glob("*.json"))}
    return {name: world for name, world in worlds.items() if world is not None}


def printed(text):
    """The lines that ink prints of a text: none is blank, and spaces come one at a time."""
    lines = (re.sub("[ \t]+", " ", line).strip(" ") for line in re.split("[\r\n]", text))
    return [line for line in lines if line]


def tag(key, value):
    return [f"{key}: {' '.join(value.split())}"] if value.strip() else []


@contextmanager
def inkjs(*flags):
    """One node process, as a function from a job of play.js to its result."""
    assert INKJS.is_dir(), "inkjs is not installed: `make test-real` does that"
    command = ["node", "--max-semi-space-size=64", Path(__file__).with_name("play.js"), INKJS, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as node:

        def run(**job):
            print(json.dumps(job), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield run


def both_plays(run, world, plays=PLAYS, turns=150):
    """Pairs of one random play: our turns, and those of inkjs. It must compile and play without a warning."""
    writer = Writer(world)
    writer.story()
    names, game, rng = writer.names, na.Game(world), random.Random(0)
    cells = [(cell_key(cell), cell in writer.code.facts) for cell in names.cells]
    fixed = {cell_key(cell): value for cell, value in world.initial.items() if cell not in names.cells}

    def turn(reaction):
        state, active = game.state, game.active_spools
        return {
            "text": printed(reaction) + printed(game.text),
            "tags": tag("scene", game.title) + tag("stop", game.stopped or ""),
            "choices": [printed(game.option_text(each)) for each in game.open_options],
            "values": [state[key] == 0.5 if is_fact else state[key] for key, is_fact in cells]
            + [spool in active for spool in names.spools],
        }

    ours, paths = [], []
    for _ in range(plays):
        game.restart()
        ours.append([turn("")])
        paths.append([])
        while game.open_options and len(paths[-1]) < turns:
            paths[-1].append(rng.randrange(len(game.open_options)))
            ours[-1].append(turn(game.choose(game.open_options[paths[-1][-1]]).text))
        assert fixed.items() <= game.state.items(), "a value that changes has no variable"

    variables = [*names.cells.values(), *names.spools.values()]
    result = run(source=to_ink(world).data.decode(), variables=variables, plays=paths)
    assert result["faults"] == [], result["faults"]
    for play in result["plays"]:
        play[0]["tags"] = [each for each in play[0]["tags"] if not each.startswith(("title: ", "author: "))]
        for each in play:
            each["text"], each["choices"] = printed(each["text"]), list(map(printed, each["choices"]))
    return list(zip(ours, result["plays"], strict=True))


def count_changes_at_32_bits():
    def shown(play):
        return [(each["text"], each["tags"], each["choices"]) for each in play]

    public = playable_worlds(REPOSITORY.parent / "shared" / "storyworlds").values()
    with inkjs("--float32") as run:
        for kind, worlds in (("generated", generated_worlds()), ("public", public)):
            counts = [sum(shown(a) != shown(b) for a, b in both_plays(run, world)) for world in worlds]
            print(f"{kind}: {sum(counts)} of {PLAYS * len(counts)} plays, in {sum(map(bool, counts))} worlds")


if __name__ == "__main__":
    count_changes_at_32_bits()
