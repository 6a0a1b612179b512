"""How many worlds survive the round trip through a draft: python -m benchmarks.drafts"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Iterator

import narrative_assets as na
from benchmarks.judge import DATA, procedural_worlds
from benchmarks.spoilers import SHARED
from narrative_assets.conversion.drafting import to_draft
from narrative_assets.engine.program import turn_limit
from narrative_assets.engine.reference import ReferenceGame, evaluate
from narrative_assets.reading import read
from narrative_assets.storyworld.drafts.arithmetic import RESERVED
from narrative_assets.storyworld.model import is_fact
from narrative_assets.storyworld.writer import editor_json


def transcript(world: na.World, seed: int) -> Iterator[object]:
    """One random play on the plain interpreter, which `to_draft` does not use for its own check. No id is in it."""
    game, rng = ReferenceGame(world), random.Random(seed)
    for _ in range(turn_limit(world)):
        values = (v for cell, v in game.state.values.items() if v and not is_fact(cell[1]) and cell[1] != RESERVED)
        yield sorted(values)
        if game.encounter is None:
            return
        options = game.open_options()
        yield game.encounter.title, bool(game.encounter.options)
        yield [evaluate(text, game.state).strip() for text in (game.encounter.text, *(each.text for each in options))]
        if not options:
            return
        yield evaluate(game.choose(rng.choice(options)).text, game.state).strip()


def plays_alike(one: na.World, other: na.World, plays: int) -> bool:
    return all(list(transcript(one, seed)) == list(transcript(other, seed)) for seed in range(plays))


def tally(worlds: dict[str, na.World], plays: int) -> Counter[str]:
    counts = Counter(worlds=len(worlds))
    for name, world in worlds.items():
        result = to_draft(world)
        compiled = na.load(result.data)
        is_alike = not any("plays differently" in found.message for found in result.diagnostics)
        if is_alike and plays_alike(world, compiled, plays):
            counts["survive"] += 1
        else:
            print(f"  {name} does not survive")
        counts["same id"] += compiled.id == world.id
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=200, help="how many procedural worlds")
    parser.add_argument("--seed", type=int, default=31)
    parser.add_argument("--plays", type=int, default=20, help="plays of each world on the plain interpreter")
    options = parser.parse_args()
    generated = procedural_worlds(options.seed, options.worlds)
    written = [path for path in sorted(DATA.glob("drafts/*/*.json")) if not path.name.endswith(".brief.json")]
    public = {path.name: read(path.read_bytes()).world for path in sorted(SHARED.glob("storyworlds/*.json"))}
    cases = {path.name: json.loads(path.read_bytes())["world"] for path in sorted(DATA.glob("conformance/*.json"))}
    groups = {
        # A store keeps a generated world as the editor's file, and that is all that its draft is made from.
        "procedural": {str(n): na.load(editor_json(world)) for n, (world, _) in enumerate(generated)},
        "model-written": {path.name: na.load(editor_json(na.load(path))) for path in written},
        "public": {name: world for name, world in public.items() if world},
        "conformance": {name: na.load(json.dumps(document)) for name, document in cases.items()},
    }
    for group, worlds in groups.items():
        print(group, dict(tally(worlds, options.plays)), flush=True)


if __name__ == "__main__":
    main()
