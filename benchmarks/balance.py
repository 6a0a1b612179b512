"""Balances the public storyworlds whose gated endings are out of range, beside two plain controls.

A world counts if it can be played, and an ending under 2% is gated: by its own acceptability, by the gate of an option
that links to it, or by a comparison in the desirability of one of that option's reactions.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np

import narrative_assets as na
from narrative_assets.balance import Balance, balance
from narrative_assets.balance.odds import Odds, Range, measure
from narrative_assets.balance.thresholds import DraftThresholds, WorldThresholds
from narrative_assets.conversion import convert
from narrative_assets.engine.program import gate_of
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.generation.procedural import write_draft
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.diagnostics import StoryworldError
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.model import World, scene_of
from narrative_assets.storyworld.scripts import BOUND, COMPARISONS, Number, Op, Operation, walk

SAMPLE = Path(__file__).parent.parent / "tests" / "data" / "samples" / "gate-never-opens.json"
BAR = 0.5
# Neither the search nor its own measurement uses these plays.
CHECKING_SEED = 2**60
FACTORS = np.arange(19, -1, -1) / 20


def gated_endings(world: World) -> set[str]:
    """Name the endings on whose last step a condition stands."""
    gated = {e.id for e in world.encounters if not isinstance(e.acceptability, bool)}
    for option in world.options():
        nodes = (node for reaction in option.reactions for node in walk(reaction.desirability))
        compares = any(isinstance(node, Operation) and node.op in COMPARISONS for node in nodes)
        if compares or not isinstance(gate_of(option), bool):
            gated.update(reaction.consequence for reaction in option.reactions if reaction.consequence)
    return {scene_of(e.id) for e in world.encounters if not e.options and e.id in gated}


def scaled(thresholds: WorldThresholds) -> Iterator[dict[int, float]]:
    """The first control: every threshold times one factor, from 0.95 down to 0."""
    for factor in FACTORS.tolist():
        yield {n: each.value * factor for n, each in enumerate(thresholds.items) if each.value}


def opened(thresholds: WorldThresholds) -> Iterator[dict[int, float]]:
    """The second control: every comparison made as easy to pass as the editor's range allows."""
    moves = {}
    for n, each in enumerate(thresholds.items):
        if isinstance(test := each.test, Operation):
            is_floor = (test.op in (Op.GT, Op.GTE)) == isinstance(test.operands[1], Number)
            moves[n] = -BOUND if is_floor else BOUND
    yield moves


def control(world: World, before: Odds, kind: str) -> str:
    """Say how much the first of a control's tries that is in range moves, if there is one."""
    thresholds = WorldThresholds(world)
    for moves in {"scaled": scaled, "opened": opened}[kind](thresholds):
        moved = thresholds.moved(moves)
        # A quick look spares the full measurement wherever some ending is plainly missing.
        seen = {scene_of(each.encounter) for each in na.rehearse(moved, 500).outcomes}
        if seen >= before.endings.keys() and not Range().misses(measure(moved)[0], before):
            return f"{len(moves)}, {sum(abs(to - thresholds.items[n].value) for n, to in moves.items()):.2f}"
    return "no"


def holds(result: Balance) -> bool:
    """Check a result again, on the converted file and on other plays."""
    odds, _ = measure(na.load(convert(result.world).data), CHECKING_SEED)
    return result.in_range and not result.wanted.misses(odds, result.before)


def generated(count: int) -> None:
    """Spoil procedural drafts by moving thresholds at random, and balance them. Undoing the moves is the control."""
    space, rng = ConfigSpace(SpaceSettings()), Random(0)
    results: dict[str, list[tuple[Balance, float]]] = {"drafts": [], "compiled worlds": []}
    for n in range(count):
        draft = write_draft(space.config(0, n), 0, space.catalogue)
        thresholds = DraftThresholds(draft)
        moves = {k: rng.choice((-0.9, 0.9)) for k in range(len(thresholds.items)) if rng.random() < 0.5}
        spoiled, harm = thresholds.moved(moves), sum(abs(to - thresholds.items[k].value) for k, to in moves.items())
        sound, unsound = (measure(compile_draft(each))[0] for each in (draft, spoiled))
        if not Range().misses(sound, unsound) and Range().misses(unsound, unsound):
            results["drafts"].append((balance(spoiled), harm))
            results["compiled worlds"].append((balance(compile_draft(spoiled)), harm))
    for form, found in results.items():
        met = [(result, harm) for result, harm in found if holds(result)]
        moved = sum(abs(new - old) for result, _ in met for change in result.changes for old, new in change.numbers)
        print(f"{len(met)} of {len(found)} {form} are brought into range, by moves of {moved:.2f} in all.", end=" ")
        print(f"Undoing the harm moves {sum(harm for _, harm in met):.2f}.")


def main() -> None:
    """Print the table, and the reasons for each world that stays out of range."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generated", type=int, metavar="N", help="spoil and balance N procedural worlds instead")
    parser.add_argument(
        "folder", type=Path, nargs="?", default=Path("../shared/storyworlds"), help="the public storyworlds"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-exhausted", type=float)
    parser.add_argument("--no-controls", action="store_true")
    options = parser.parse_args()
    if options.generated:
        return generated(options.generated)
    controls = () if options.no_controls else ("scaled", "opened")
    header = ("World", "Endings under 2%", "In range", "Moved, by", "Exhausted", "Odds", "CPU s", *controls)
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    met, remarks = {}, []
    for path in (SAMPLE, *sorted(options.folder.glob("*.json"))):
        try:
            world = na.load(path)
        except StoryworldError:
            remarks.append(f"{path.stem}: not playable")
            continue
        before, _ = measure(world)
        rare = {name for name, share in before.endings.items() if share.low < Range().low}
        if not rare & gated_endings(world):
            remarks.append(f"{path.stem}: does not count; {'; '.join(Range().misses(before, before)) or 'in range'}")
            continue
        started = time.process_time()
        result = balance(world, seed=options.seed, exhausted=options.max_exhausted)
        seconds, met[path] = time.process_time() - started, holds(result)
        distances = [abs(new - old) for change in result.changes for old, new in change.numbers]
        row = (
            f"`{path.stem}`",
            f"{len(rare)} of {len(before.endings)}",
            "yes" if met[path] else "no",
            f"{len(distances)}, {sum(distances):.2f}",
            f"{before.exhausted.probability:.0%} to {result.after.exhausted.probability:.0%}",
            "exact" if result.after.plays is None else "sampled",
            f"{seconds:.0f}",
            *(control(world, before, kind) for kind in controls),
        )
        print(f"| {' | '.join(row)} |", flush=True)
        remarks += [f"{path.stem}: {each}" for each in (*result.reasons, *result.side_effects)]
    sample_is_met = met.pop(SAMPLE)
    print("", *remarks, f"\n{sum(met.values())} of {len(met)} public worlds are brought into range.", sep="\n")
    if not sample_is_met or not met or sum(met.values()) < BAR * len(met):
        sys.exit(f"The bar is {SAMPLE.name} and {BAR:.0%} of the public worlds.")


if __name__ == "__main__":
    main()
