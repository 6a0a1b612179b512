"""Plays the same random plays again and again, with other thresholds each time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from narrative_assets.balance.template import Template
from narrative_assets.engine import vm

_MOST_SAVED = 2**22  # numbers in one set of checkpoints: 32 MiB
_TURN, _ENCOUNTER = range(2)
_FROM_THE_START, _UNPLAYED = -1, -2


class _Sample(NamedTuple):
    seed: np.uint64
    routes: vm.Ints  # by play and turn: the option to take if it is open
    last_scenes: vm.Ints  # by encounter: whether one of its reactions links to an ending
    endings: vm.Ints  # the machine's candidates that are endings


class _Checkpoints(NamedTuple):
    """Each play as it stood before an ending's own condition first mattered. Most trials move only those."""

    places: vm.Ints
    states: vm.Floats


class Turn(NamedTuple):
    """One turn of a play: the state at an encounter, and the state after its `reaction`, which may be NONE."""

    encounter: int
    before: vm.Floats
    reaction: int
    after: vm.Floats


@vm.inlined
def _copy(state: vm.Floats, rows: vm.Floats, row: int) -> None:
    for slot in range(len(state)):
        rows[row, slot] = state[slot]


@vm.inlined
def _could_end(m: vm.Machine, t: vm.Table, s: _Sample, selected: int) -> bool:
    """Whether an ending, with its gate open, could have won the selection that has just been made."""
    if selected == vm.NONE:
        return True
    t.state[m.encounters[selected, vm.SLOT]] = 0.0
    to_beat, could = vm.evaluate(m, t, m.encounters[selected, vm.DESIRE]), False
    for row in range(len(s.endings)):
        if t.state[s.endings[row, 0]] != 0:
            desirability = vm.evaluate(m, t, m.encounters[s.endings[row, 1], vm.DESIRE])
            could |= desirability >= to_beat
    t.state[m.encounters[selected, vm.SLOT]] = 1.0
    return could


@vm.kernel
def _play(
    m: vm.Machine, t: vm.Table, s: _Sample, c: _Checkpoints, first: int, stops: vm.Ints, log: vm.Ints, states: vm.Floats
) -> int:
    """Fill `stops` with the plays from `first` on, and return the work done. A `log` with rows records the turns."""
    work = 0
    for play in range(first, first + len(stops)):
        stream = vm.mix(vm.mix(s.seed) + np.uint64(play))
        start = c.places[play, _TURN] if play < len(c.places) else _FROM_THE_START
        saving = start == _UNPLAYED
        if start >= 0:
            encounter = c.places[play, _ENCOUNTER]
            for slot in range(len(t.state)):
                t.state[slot] = c.states[play, slot]
        else:
            start, encounter = 0, vm.begin(m, t, play)
            if saving and m.start == vm.NONE and _could_end(m, t, s, encounter):
                saving, c.places[play, _TURN] = False, _FROM_THE_START
        if encounter == vm.NONE:
            stops[play - first] = vm.EXHAUSTED
            continue
        kind = vm.LOOP
        for turn in range(start, m.turn_limit + 1):
            if saving:
                c.places[play, _TURN], c.places[play, _ENCOUNTER] = turn, encounter
                _copy(t.state, c.states, play)
                saving = s.last_scenes[encounter] == 0
            if len(log):
                log[turn, 0] = encounter
                _copy(t.state, states, 2 * turn)
            count = vm.list_open(m, t, encounter, play)
            work += 4 + count + len(t.state) // 64
            if count == 0:
                kind = vm.stop_kind(m, encounter)
                break
            if turn == m.turn_limit:
                break
            option = t.open_options[vm.draw(stream, turn, count)]
            for n in range(count if play < len(s.routes) else 0):
                if t.open_options[n] == s.routes[play, turn]:
                    option = t.open_options[n]
            reaction = vm.react(m, t, option, play)
            work += m.reactions[reaction, vm.STOP] - m.reactions[reaction, vm.FIRST]
            work += 4 * (m.options[option, vm.STOP] - m.options[option, vm.FIRST] - 1)
            if len(log):
                log[turn, 1] = reaction
                _copy(t.state, states, 2 * turn + 1)
            arrival = vm.show(m, t, m.reactions[reaction, vm.NEXT], play)
            if m.reactions[reaction, vm.NEXT] == vm.NONE:
                saving = saving and not _could_end(m, t, s, arrival)
                work += len(m.candidates)
            if arrival == vm.NONE:
                kind = vm.EXHAUSTED
                break
            encounter = arrival
        stops[play - first] = encounter * 4 + kind
    return work


class Sampler:
    """A fixed set of random plays. `work` counts what has been spent on them, alike on every machine."""

    def __init__(self, template: Template, plays: int, seed: int) -> None:
        self.template, self.plays, self.work = template, plays, 0
        program, m = template.program, template.program.machine
        is_ending = m.encounters[:, vm.FIRST] == m.encounters[:, vm.STOP]
        links = m.reactions[:, vm.NEXT]
        last_scenes = np.zeros(len(m.encounters), np.int32)
        last_scenes[program.encounter_of[program.option_of[(links != vm.NONE) & is_ending[links]]]] = 1
        endings = m.candidates[is_ending[m.candidates[:, 1]]]
        self._sample = _Sample(np.uint64(seed % 2**64), np.empty((0, m.turn_limit), np.int32), last_scenes, endings)
        early = last_scenes[program.encounter_of] == 0
        gates = (m.encounters[~is_ending, vm.GATE], m.options[early, vm.GATE])
        desires = (m.encounters[:, vm.DESIRE], m.reactions[early[program.option_of], vm.DESIRE])
        self._early = template.read_by(np.concatenate((*gates, *desires)).tolist())
        self._checkpoints: dict[bytes, _Checkpoints] = {}
        self._routes: dict[tuple[int, ...], None] = {}
        self._table = program.table()
        self._no_log = np.empty((0, 2), np.int32), np.empty((0, 0))
        self._states = np.empty((2 * m.turn_limit + 2, len(m.initial)))

    def follow(self, witnesses: Iterable[Iterable[str]]) -> None:
        """Make some plays take these options, so that a rare fault which is known is always in the sample."""
        numbers = {option.id: n for n, option in enumerate(self.template.program.options)}
        turns, known = self.template.program.machine.turn_limit, len(self._routes)
        for witness in witnesses:
            route = tuple(numbers.get(name, vm.NONE) for name in witness)[:turns]
            self._routes[route] = None
        if len(self._routes) > known:
            newest = list(self._routes)[-(self.plays // 100) :]
            rows = [route + (vm.NONE,) * (turns - len(route)) for route in newest]
            self._sample = self._sample._replace(routes=np.array(rows, np.int32))
            self._checkpoints.clear()

    def stops(self, values: vm.Floats) -> Iterator[vm.Ints]:
        """Yield how an eighth of the plays stop, then half, then all: each as its last encounter × 4 + kind."""
        machine, stops = self.template.at(values).machine, np.empty(self.plays, np.int32)
        checkpoints, first = self._checkpoints_for(values), 0
        for last in (self.plays // 8, self.plays // 2, self.plays):
            self.work += _play(machine, self._table, self._sample, checkpoints, first, stops[first:last], *self._no_log)
            first = last
            yield stops[:last]

    def turns(self, values: vm.Floats, play: int) -> list[Turn]:
        """Replay one play, turn by turn."""
        machine, stops = self.template.at(values).machine, np.empty(1, np.int32)
        log = np.full((machine.turn_limit + 1, 2), vm.NONE, np.int32)
        _play(machine, self._table, self._sample, _Checkpoints(*self._no_log), play, stops, log, self._states)
        rows = log[log[:, 0] != vm.NONE].tolist()
        states = self._states[: 2 * len(rows)].copy()
        return [Turn(scene, states[2 * n], reaction, states[2 * n + 1]) for n, (scene, reaction) in enumerate(rows)]

    def resumes(self, values: vm.Floats) -> bool:
        """Say whether these thresholds can be played from checkpoints, which is much cheaper in a long story."""
        return values[self._early].tobytes() in self._checkpoints

    def _checkpoints_for(self, values: vm.Floats) -> _Checkpoints:
        key, slots = values[self._early].tobytes(), len(self._table.state)
        found = self._checkpoints.pop(key, None)
        if found is None:
            rows = min(self.plays, _MOST_SAVED // slots)
            found = _Checkpoints(np.full((rows, 2), _UNPLAYED, np.int32), np.empty((rows, slots)))
        self._checkpoints = dict([*self._checkpoints.items(), (key, found)][-4:])
        return found
