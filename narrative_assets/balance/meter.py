"""Measures how far a set of thresholds leaves the odds from the wanted range."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from narrative_assets.balance.odds import MOST_STATES, ROUNDING, Range
from narrative_assets.balance.sampler import Sampler
from narrative_assets.balance.template import Template
from narrative_assets.engine import vm
from narrative_assets.engine.exhaustive import search_states
from narrative_assets.engine.outcomes import STOP_KINDS

# How much worse than its rival a trial may look on an eighth and on half of the plays, and still be played out.
_SLACK = (0.6, 0.2, math.inf)
_WORK_PER_STATE, _WORK_PER_TRIAL = 200, 10_000
_REMEMBERED = 500
# With no more states than this, exact odds cost about as much as a rough sample.
FEW_STATES = 2_000
# Any fault counts this much, so that mending one outweighs shrinking another.
_FAULT = 0.15
_PER_SHARE = 5


class Trial(NamedTuple):
    """Thresholds and their result. `faults` is by ending, then for stuck and exhausted plays, and 0 when in range."""

    values: vm.Floats
    shares: vm.Floats
    faults: vm.Floats
    misses: tuple[float, ...]  # the sum of the faults on each growing part of the sample
    stops: vm.Ints | None  # by play; None if the odds are exact
    witnesses: tuple[tuple[str, ...], ...] = ()  # of exact odds: the plays that do not reach an ending

    @property
    def miss(self) -> float:
        """Return the sum of the faults."""
        return self.misses[-1]


class Meter:
    """Scores thresholds on a fixed sample, or if `exact` on every state where they are few enough.

    On a sample it aims inside the range by `margin` times the deviation of one play, so that fresh plays agree.
    """

    def __init__(
        self, template: Template, wanted: Range, waived: Collection[str], sampler: Sampler, margin: float, exact: bool
    ) -> None:
        self.template, self.wanted, self.sampler, self._margin, self._exact = template, wanted, sampler, margin, exact
        self._is_waived = np.array([name in waived for name in template.endings], bool)
        count = len(template.endings)
        self.stuck, self.exhausted = count, count + 1
        # By a play's stop: its place in `shares`.
        self._kinds = np.full(4 * len(template.program.encounters), self.exhausted, np.int32)
        self._kinds[vm.STUCK :: 4] = self.stuck
        for n, ids in enumerate(template.endings.values()):
            self._kinds[[4 * template.program.encounter_number[each] + vm.ENDING for each in ids]] = n
        self._known: dict[bytes, Trial] = {}
        self._played: tuple[Trial, vm.Ints] | None = None
        self._ceiling = wanted.exhausted
        if self._ceiling is None:
            self._ceiling = 1.0
            self._ceiling = float(self.score(template.origin).shares[self.exhausted])

    def score(self, values: vm.Floats) -> Trial:
        """Measure these thresholds."""
        *_, trial = self._trials(values)
        return trial

    def race(self, values: vm.Floats, rival: Trial, allowance: float) -> Trial | None:
        """Measure these thresholds, and give None as soon as they miss by `allowance` more than the rival's."""
        for trial in self._trials(values):
            part = len(trial.misses) - 1
            if trial.miss > rival.misses[part] + max(allowance, 0) + _SLACK[part]:
                return None
        return trial if trial.miss <= rival.miss + allowance else None

    def kinds_of_plays(self, trial: Trial) -> vm.Ints:
        """Give each play of the sample its place in `shares`. An exact trial is played only when this is asked."""
        if self._played is None or self._played[0] is not trial:
            stops = trial.stops
            if stops is None:
                self.sampler.follow(trial.witnesses if trial.faults[self.stuck :].any() else ())
                *_, stops = self.sampler.stops(trial.values)
            self._played = trial, self._kinds[stops]
        return self._played[1]

    def _trials(self, values: vm.Floats) -> Iterator[Trial]:
        """Yield the trial on each growing part of the sample, or only the whole if that is known."""
        key = values.tobytes()
        if key in self._known:
            self.sampler.work += _WORK_PER_TRIAL
            yield self._known[key]
            return
        for trial in self._measured(values):
            if len(trial.misses) == len(_SLACK):
                self._known[key] = trial
                if len(self._known) > _REMEMBERED:
                    del self._known[next(iter(self._known))]
            yield trial

    def _measured(self, values: vm.Floats) -> Iterator[Trial]:
        if self._exact and self.sampler.turns(values, 0):
            program = self.template.at(values)
            space = search_states(program, program.table(), FEW_STATES)
            if not space.complete:  # Room for many states takes longer to set up than a few take to search.
                space = search_states(program, program.table(), MOST_STATES)
            self.sampler.work += _WORK_PER_STATE * space.states + 20 * _WORK_PER_TRIAL
            if space.complete:
                shares = np.zeros(self.exhausted + 1)
                for each in space.outcomes:
                    stop = 4 * program.encounter_number[each.encounter] + STOP_KINDS.index(each.kind)
                    shares[self._kinds[stop]] += each.probability
                faults = self._faults(shares, 0.0)
                witnesses = tuple(each.witness for each in space.outcomes if each.kind != "ending")
                yield Trial(values, shares, faults, (float(faults.sum()),) * len(_SLACK), None, witnesses)
                return
        misses: tuple[float, ...] = ()
        for stops in self.sampler.stops(values):
            shares = np.bincount(self._kinds[stops], minlength=self.exhausted + 1) / len(stops)
            faults = self._faults(shares, self._margin)
            misses = (*misses, float(faults.sum()))
            yield Trial(values, shares, faults, misses, stops)

    def _faults(self, shares: vm.Floats, margin: float) -> vm.Floats:
        def room(share: float) -> float:
            return margin * math.sqrt(share * (1 - share))

        wanted, endings, ceiling = self.wanted, shares[: self.stuck], self._ceiling or 0.0
        low, high = wanted.low + room(wanted.low), wanted.high - room(wanted.high)
        # The root makes an ending's first few plays count most, which keeps the search from giving any up.
        short = np.where((endings < low - ROUNDING) & ~self._is_waived, 1 - np.sqrt(endings / (low or 1)), 0)
        over = np.where(endings > high + ROUNDING, _PER_SHARE * (endings - high), 0)
        excess = shares[self.exhausted] - ceiling + (0 if wanted.exhausted is None else room(ceiling))
        rest = (shares[self.stuck], excess if excess > (ROUNDING if ceiling else 0) else 0)
        faults: vm.Floats = np.concatenate((short + over, _PER_SHARE * np.array(rest)))
        return faults + _FAULT * (faults > 0)
