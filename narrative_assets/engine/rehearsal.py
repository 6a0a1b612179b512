"""Many plays with uniformly random choices."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.outcomes import STOP_KINDS, Outcome, by_probability, wilson_interval
from narrative_assets.engine.program import Program
from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.model import World

# Plays are run in chunks whose logs cannot pass this many steps, so memory does not grow with their number.
_CHUNK_STEPS = 2**22
_MOST_PLAYS = 2**31 - 1


class Log(NamedTuple):
    """A record of plays, one after another. Play p made steps `offsets[p]` to `offsets[p + 1]`."""

    reactions: vm.Ints  # by step
    arrivals: vm.Ints  # by step: the next encounter, or NONE
    offsets: vm.Ints
    stops: vm.Ints  # by play: last encounter × 4 + kind of stop


@dataclass(frozen=True)
class Rehearsal:
    """The outcomes of many random plays. `steps` counts the choices made in all of them."""

    plays: int
    steps: int
    outcomes: tuple[Outcome, ...]


@vm.kernel
def _play(m: vm.Machine, t: vm.Table, log: Log, seed: np.uint64, first_play: int) -> int:
    step = 0
    for row in range(len(log.stops)):
        play = first_play + row
        stream = vm.mix(vm.mix(seed) + np.uint64(play))
        encounter, kind = vm.begin(m, t, play), vm.LOOP
        for turn in range(m.turn_limit + 1):
            count = vm.list_open(m, t, encounter, play)
            if count == 0:
                kind = vm.stop_kind(m, encounter)
                break
            if turn == m.turn_limit:
                break
            reaction = vm.react(m, t, t.open_options[vm.draw(stream, turn, count)], play)
            arrival = vm.show(m, t, m.reactions[reaction, vm.NEXT], play)
            log.reactions[step], log.arrivals[step] = reaction, arrival
            step += 1
            if arrival == vm.NONE:
                kind = vm.EXHAUSTED
                break
            encounter = arrival
        log.offsets[row + 1], log.stops[row] = step, encounter * 4 + kind
    return step


def run_plays(program: Program, table: vm.Table, plays: int, seed: int, first_play: int = 0) -> Log:
    """Run random plays, and add to the table's tallies. Play n depends on the seed and n alone."""
    room = plays * program.machine.turn_limit
    log = Log(
        np.empty(room, np.int32), np.empty(room, np.int32), np.zeros(plays + 1, np.int32), np.empty(plays, np.int32)
    )
    steps = _play(program.machine, table, log, np.uint64(seed % 2**64), first_play)
    return log._replace(reactions=log.reactions[:steps], arrivals=log.arrivals[:steps])


def first_encounter(program: Program, log: Log) -> int:
    """Return the number of the encounter at which every play starts."""
    return int(program.encounter_of[program.option_of[log.reactions[0]]] if len(log.reactions) else log.stops[0] // 4)


class StopCounts:
    """Counts how often each stop was reached, and keeps the shortest play that reached it."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._found: dict[int, tuple[int, vm.Ints]] = {}
        self.plays = self.steps = 0

    def add(self, log: Log) -> None:
        """Count the plays of a log."""
        self.plays += len(log.stops)
        self.steps += len(log.reactions)
        counts, lengths = np.bincount(log.stops), np.diff(log.offsets)
        shortest = np.full(len(counts), np.iinfo(np.int64).max)
        np.minimum.at(shortest, log.stops, lengths.astype(np.int64) << 32 | np.arange(len(lengths)))
        for stop in np.flatnonzero(counts).tolist():
            play = shortest[stop] & 0xFFFFFFFF
            witness = self._program.option_of[log.reactions[log.offsets[play] : log.offsets[play + 1]]]
            count, best = self._found.get(stop, (0, witness))
            self._found[stop] = (count + int(counts[stop]), witness if len(witness) < len(best) else best)

    def outcomes(self) -> tuple[Outcome, ...]:
        """Return each stop's estimated probability, the likeliest first."""
        return by_probability(
            Outcome(
                STOP_KINDS[stop % 4],
                self._program.encounters[stop // 4].id,
                count / self.plays,
                *wilson_interval(count, self.plays),
                self._program.option_ids(witness.tolist()),
            )
            for stop, (count, witness) in sorted(self._found.items())
        )


def rehearse(world: World, plays: int = 1000, seed: int = 0) -> Rehearsal:
    """Play the world with uniformly random choices. The same seed gives the same plays."""
    if not 1 <= plays <= _MOST_PLAYS:
        raise NarrativeError(f"The number of plays is from 1 to {_MOST_PLAYS:,}, not {plays}.")
    program = Program(world)
    table, counts = program.table(), StopCounts(program)
    chunk = max(1, _CHUNK_STEPS // program.machine.turn_limit)
    for first in range(0, plays, chunk):
        counts.add(run_plays(program, table, min(chunk, plays - first), seed, first))
    return Rehearsal(plays, counts.steps, counts.outcomes())
