"""Simulated annealing over thresholds until the odds are in range, and then pulling each one back."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from random import Random

import numpy as np

from narrative_assets.balance.decision import Plan
from narrative_assets.balance.meter import Meter, Trial
from narrative_assets.balance.proposals import Proposer
from narrative_assets.engine import vm

_TEMPERATURE = 0.06
# What a unit of change weighs against the faults, of which an ending that is never reached is about 1.
_THRIFT = 0.1
_PATIENCE = 250
_WORK_PER_PLAN = 100_000
_COSTLY = 0.003  # of the budget
_ROUNDS = 12


class Search:
    """A search on one meter, which stops proposing when it has done `budget` work."""

    def __init__(self, meter: Meter, proposer: Proposer, budget: float) -> None:
        self.meter, self.proposer, self.template = meter, proposer, meter.template
        self.rng: Random = proposer.rng
        self._budget, self._began = budget, meter.sampler.work
        self._deadline = meter.sampler.work + budget
        self._replayed = 0  # the work of costly trials that could not start from checkpoints
        self._twins: dict[Hashable, list[int]] = defaultdict(list)
        for n, threshold in enumerate(self.template.thresholds):
            self._twins[threshold.test].append(n)

    def explore(self, start: vm.Floats, price: Callable[[vm.Floats], float]) -> Trial:
        """Search from these values, and then again from parts of the best result. Returns the cheapest."""
        origin = self.template.origin
        best, best_rank, solved, nearest_at = None, (math.inf, math.inf), False, 0
        for attempt in range(4 * _ROUNDS):
            # Hundredths are tried first, and thousandths only while they have not been enough.
            if best is not None and best.miss:
                self.proposer.decimals = 3 if attempt >= 3 and attempt % 2 else 2
            found = self.anneal(self.meter.score(start))
            if not found.miss:
                found = self.pull_back(found)
                if not solved:
                    self._deadline = min(self._deadline, self.meter.sampler.work + self._budget / 4)
                solved = True
            # A price takes plays to find, and only decides between equal misses.
            rank = (found.miss, price(found.values) if found.miss <= best_rank[0] else math.inf)
            nearest_at = attempt if found.miss < best_rank[0] else nearest_at
            if best is None or rank < best_rank:
                best, best_rank = found, rank
            if attempt - nearest_at == _ROUNDS or self._is_spent():
                break
            forgotten = self.rng.choice((0.15, 0.3, 0.6, 1.0) if solved else (0.0, 0.1, 0.2))
            start = np.where([self.rng.random() < forgotten for _ in origin], origin, best.values)
        assert best is not None
        return self.pull_back(best) if best.miss else best

    def anneal(self, trial: Trial) -> Trial:
        """Move thresholds until the odds are in range or nothing helps, and return the nearest miss."""
        best, idle, cost, sampler = trial, 0, self.template.cost, self.meter.sampler
        while best.miss and idle < _PATIENCE and not self._is_spent():
            values = self._proposal(trial)
            started, replays = sampler.work, not sampler.resumes(values)
            # In a long story a few moves of early gates would use up the budget, so they get at most half of it.
            if replays and 2 * self._replayed > started - self._began:
                continue
            idle += 1
            if np.array_equal(values, trial.values):
                continue
            allowance = _TEMPERATURE * self.rng.expovariate(1) - _THRIFT * (cost(values) - cost(trial.values))
            # A move that leaves no fault is taken at any cost, since it will be pulled back.
            found = self.meter.race(values, trial, max(allowance, -trial.miss))
            if replays and sampler.work - started > _COSTLY * self._budget:
                self._replayed += sampler.work - started
            trial = found or trial
            if trial.miss < best.miss:
                best, idle = trial, 0
        return best

    def pull_back(self, trial: Trial) -> Trial:
        """Move each threshold toward the author's number until neither that number nor one step more will do.

        A step is a hundredth, or a thousandth for a number that could not be rounded to hundredths.
        """
        origin, failed = self.template.origin, set()

        def improved(number: int, value: float) -> bool:
            nonlocal trial
            values = _with(trial.values, {number: value})
            # A result that is out of range anyway is not worth much work past the budget.
            if values.tobytes() in failed or (trial.miss and self._is_spent(grace=0.5) and value != origin[number]):
                return False
            found = self.meter.race(values, trial, 0.0)
            if found is None:
                failed.add(values.tobytes())
            trial = found or trial
            return found is not None

        for n, value in self.template.moves(trial.values).items():
            if round(value, 2) != value and not improved(n, math.floor(100 * value) / 100):
                improved(n, math.ceil(100 * value) / 100)
        while True:
            before = trial
            moved = sorted(self.template.moves(trial.values), key=lambda n: -abs(trial.values[n] - origin[n]))
            for n in moved:
                improved(n, origin[n])
            for n in moved:
                steps = 1
                while steps and (value := float(trial.values[n])) != origin[n]:
                    decimals, gap = 2 if round(value, 2) == value else 3, origin[n] - value
                    nearer = round(value + math.copysign(steps * 10.0**-decimals, gap), decimals)
                    if improved(n, nearer if (origin[n] - nearer) * gap > 0 else origin[n]):
                        steps *= 2
                    else:
                        steps = steps // 4 or int(steps > 1)
            if trial is before:
                return trial

    def _is_spent(self, grace: float = 0.0) -> bool:
        return self.meter.sampler.work >= self._deadline + grace * self._budget

    def _proposal(self, trial: Trial) -> vm.Floats:
        rng, values, origin = self.rng, trial.values, self.template.origin
        moved, roll = list(self.template.moves(values)), rng.random()
        if moved and roll < 0.25:
            n = rng.choice(moved)
            shift = rng.choice((1, rng.random(), rng.gauss(0, 0.2))) * (origin[n] - values[n])
            nearby = np.clip(values[n] + shift, -self.template.limits[n], self.template.limits[n])
            is_home = math.isclose(nearby, origin[n], abs_tol=1e-9)
            return _with(values, {n: origin[n] if is_home else round(float(nearby), self.proposer.decimals)})
        fault = rng.choice(np.flatnonzero(trial.faults).tolist()) if roll < 0.88 else None
        # The cheapest of several plans turns few plays, and a plan from one play turns about half of them.
        narrowly = rng.random() < 0.2
        plans = [plan for _ in range(rng.choice((1, 2, 4, 8))) if (plan := self._plan(trial, fault, narrowly))]
        plan = min(plans, key=lambda each: self.template.cost(_with(values, each)), default={})
        if rng.random() < 0.15:
            plan = {twin: value for n, value in plan.items() for twin in self._twins[self.template.thresholds[n].test]}
        return _with(values, plan)

    def _plan(self, trial: Trial, fault: int | None, narrowly: bool) -> Plan:
        meter, rng = self.meter, self.rng
        meter.sampler.work += _WORK_PER_PLAN
        kinds = meter.kinds_of_plays(trial)
        is_rare = fault is not None and fault < meter.stuck and trial.shares[fault] < self._middle()
        plays = np.flatnonzero((kinds == fault) != is_rare) if fault is not None else np.arange(len(kinds))
        turns = meter.sampler.turns(trial.values, int(plays[rng.randrange(len(plays))])) if len(plays) else []
        if not turns:
            return None
        if fault is None:
            return self.proposer.aside(turns, trial.values)
        if fault >= meter.stuck:
            return (self.proposer.onward if rng.random() < 0.8 else self.proposer.aside)(turns, trial.values)
        if not is_rare and rng.random() < 0.5:
            return self.proposer.aside(turns, trial.values)
        endings = list(self.template.endings.values())
        goal = rng.choice(endings[fault] if is_rare else rng.choice(endings))
        return self.proposer.toward(self.template.program.encounter_number[goal], turns, trial.values, narrowly)

    def _middle(self) -> float:
        return (self.meter.wanted.low + self.meter.wanted.high) / 2


def _with(values: vm.Floats, plan: dict[int, float]) -> vm.Floats:
    changed = values.copy()
    changed[list(plan)] = list(plan.values())
    return changed
