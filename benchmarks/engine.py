"""The engine against its baseline, and how reading and judging grow with a world: python -m benchmarks.engine

Every figure is a ratio of CPU times in this one process, each the best of several rounds.
"""

import json
import random
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import narrative_assets as na
from narrative_assets.engine.program import turn_limit
from narrative_assets.engine.reference import ReferenceGame
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.generation.procedural import write_draft
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.model import SetProperty
from narrative_assets.storyworld.writer import editor_json

WORLDS = 60
LEAST_SPEED_UP = 50
MOST_GROWTH = 15


def seconds(work: Callable[[], object], rounds: int = 5) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def plain_steps(world: na.World, plays: int) -> int:
    choose, steps = random.Random(0).choice, 0
    for _ in range(plays):
        game = ReferenceGame(world)
        for _ in range(turn_limit(world)):
            if not (options := game.open_options()):
                break
            game.choose(choose(options))
            steps += 1
    return steps


def rehearsal(worlds: list[na.World]) -> bool:
    """Compiling each world is part of the compiled engine's time."""

    def rate(run: Callable[[na.World], int]) -> float:
        return sum(map(run, worlds)) / seconds(lambda: list(map(run, worlds)), rounds=3)

    plain, compiled = rate(partial(plain_steps, plays=100)), rate(lambda world: na.rehearse(world, 10_000).steps)
    print(f"rehearsal: {compiled:,.0f} steps/s compiled, {plain:,.0f} plain: {compiled / plain:.0f} times as fast")
    return compiled / plain >= LEAST_SPEED_UP


def chained(file: bytes, copies: int) -> bytes:
    """One world made of copies of another. Each copy's endings reset the state and go on to the next copy."""
    world = json.loads(file)
    ids = {part["id"] for e in world["encounters"] for o in e["options"] for part in (o, *o["reactions"])}
    ids |= {encounter["id"] for encounter in world["encounters"]}

    def renamed(value: object, copy: int) -> object:
        if isinstance(value, dict):
            return {key: renamed(inner, copy) for key, inner in value.items()}
        if isinstance(value, list):
            return [renamed(inner, copy) for inner in value]
        return f"{value}_{copy}" if value in ids else value

    pointer = {"script_element_type": "Pointer", "pointer_type": "Bounded Number Pointer", "coefficient": 1}
    constant = {"script_element_type": "Pointer", "pointer_type": "Bounded Number Constant"}
    loaded = na.load(file)
    moved = {e.target.cell for reaction in loaded.reactions() for e in reaction.effects if isinstance(e, SetProperty)}
    reset = [
        {
            "effect_type": "Bounded Number Effect",
            "Set": {**pointer, "character": character, "keyring": keyring},
            "to": {**constant, "value": value},
        }
        for (character, *keyring), value in loaded.initial.items()
        if (character, *keyring) in moved
    ]
    template, world["encounters"] = world["encounters"], []
    for copy in range(copies):
        for encounter in json.loads(json.dumps(renamed(template, copy))):
            if not encounter["options"] and copy + 1 < copies:
                name, text = encounter["id"], encounter["text_script"]
                reaction = {**template[0]["options"][0]["reactions"][0], "id": f"{name}_r", "after_effects": reset}
                reaction["consequence_id"] = f"{template[0]['id']}_{copy + 1}"
                option = {**template[0]["options"][0], "id": f"{name}_o", "text_script": text, "reactions": [reaction]}
                encounter["options"] = [option]
            world["encounters"].append(encounter)
    for spool in world["spools"]:
        spool["encounters"] = []
    return json.dumps(world, indent=2).encode()


def growth(file: bytes) -> bool:
    small, large = chained(file, 10), chained(file, 100)
    sizes = [len(na.load(data).encounters) for data in (small, large)]
    worst = 0.0
    for name, work in (("reading", na.load), ("judging", na.judge)):
        slower = seconds(partial(work, large), rounds=3) / seconds(partial(work, small), rounds=3)
        bigger = peak_bytes(partial(work, large)) / peak_bytes(partial(work, small))
        print(
            f"{name} {sizes[1]:,} encounters against {sizes[0]:,}: {slower:.1f} times the time, {bigger:.1f} the memory"
        )
        worst = max(worst, slower, bigger)
    return worst <= MOST_GROWTH


def main() -> int:
    space = ConfigSpace(SpaceSettings())
    configs = [space.config(0, n) for n in range(WORLDS)]
    worlds = [compile_draft(write_draft(config, 0, space.catalogue)) for config in configs]
    linked = (each for each, config in zip(worlds, configs, strict=True) if config.structure == "branch-and-merge")
    smallest = min((editor_json(each, indent=True) for each in linked), key=len)
    return 0 if all([rehearsal(worlds), growth(smallest)]) else 1


if __name__ == "__main__":
    sys.exit(main())
