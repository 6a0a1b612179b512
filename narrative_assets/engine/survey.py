"""All that play can tell of a world: random plays, then every state if they are few, else a guided search."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.exhaustive import search_states
from narrative_assets.engine.game import resume
from narrative_assets.engine.guided import search_rare
from narrative_assets.engine.outcomes import Chance, Endings, Outcome, endings_of, wilson_interval
from narrative_assets.engine.program import Program
from narrative_assets.engine.ranges import Possible, analyze_ranges
from narrative_assets.engine.rehearsal import StopCounts, first_encounter, run_plays
from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.model import World


@dataclass(frozen=True)
class Effort:
    """The budgets of a survey's random plays, exhaustive search and guided search."""

    plays: int
    states: int
    plays_per_target: int
    guided_steps: int


@dataclass(frozen=True)
class Exploration:
    """The result of `explore`. Its probabilities are exact if it is `complete`, and sampled if not.

    `paths` counts distinct plays, and is None unless the search is complete and no play can go on for ever.
    Every encounter is in one of `reachable`, `unreachable` (proved) and `not_found` (neither reached nor ruled out).
    `chances` has every ending of the world, reached or not, with its variants counted as one.
    """

    complete: bool
    states: int
    paths: int | None
    reachable: frozenset[str]
    unreachable: frozenset[str]
    not_found: frozenset[str]
    outcomes: tuple[Outcome, ...]
    chances: dict[str, Chance] = field(default_factory=dict, hash=False)


class Survey:
    """Plays and searches a world. `sampled` counts random plays; `met` adds the searches, as never or ever."""

    def __init__(self, world: World | Program, effort: Effort, seed: int = 0) -> None:
        self.program = program = world if isinstance(world, Program) else Program(world)
        self.plays = effort.plays
        self.sampled = program.table()
        self.log = run_plays(program, self.sampled, effort.plays, seed)
        self.start = first_encounter(program, self.log)
        self.met = vm.Table._make(array.copy() for array in self.sampled)
        self.states = search_states(program, self.met, effort.states)
        self.complete = self.states.complete
        self._rare: dict[int, list[int]] = {}
        if not self.complete:
            self._rare = search_rare(program, self.met, self.route_to, effort.plays_per_target, effort.guided_steps)
        self.shown = self.met.encounters[:, vm.HIT] > 0
        self.opened = self.met.options[:, vm.OPEN] > 0
        self.won = self.met.reactions[:, vm.HIT] > 0
        self.outcomes = self.states.outcomes if self.complete else self._sampled_outcomes()

    @cached_property
    def _possible(self) -> Possible | None:
        program = self.program
        return analyze_ranges(program.world, program.encounters[self.start].id, program.initial_state())

    @cached_property
    def selections(self) -> list[tuple[int, int]]:
        """List each reaction without a link, with each encounter selected after it in the random plays."""
        log, wild = self.log, self.program.machine.reactions[:, vm.NEXT] == vm.NONE
        selected = np.flatnonzero(wild.take(log.reactions) & (log.arrivals != vm.NONE))
        pairs = np.sort(log.reactions[selected].astype(np.int64) << 32 | log.arrivals[selected])
        return [divmod(pair, 1 << 32) for pair in pairs[np.diff(pairs, prepend=-1) != 0].tolist()]

    def rules_out(self, kind: str, name: str) -> bool:
        """Tell whether something that was not met is proved impossible. `kind` is a field of `Possible`."""
        return self.complete or (self._possible is not None and name not in getattr(self._possible, kind))

    def share(self, *kinds: str) -> float:
        """Return the probability that a play stops in one of these ways."""
        return min(1.0, sum((outcome.probability for outcome in self.outcomes if outcome.kind in kinds), 0.0))

    def exploration(self, endings: Endings) -> Exploration:
        """Summarize the survey as an Exploration."""
        reached = frozenset(e.id for e, shown in zip(self.program.encounters, self.shown, strict=True) if shown)
        missing = frozenset(self.program.encounter_number) - reached
        proved = frozenset(name for name in missing if self.rules_out("encounters", name))
        chances = {name: self._chance(ids, proved) for name, ids in endings.items()}
        size, paths = self.states.states, self.states.paths
        return Exploration(self.complete, size, paths, reached, proved, missing - proved, self.outcomes, chances)

    def _chance(self, variants: list[str], unreachable: frozenset[str]) -> Chance:
        found = [outcome for outcome in self.outcomes if outcome.encounter in variants]
        share = min(1.0, sum((outcome.probability for outcome in found), 0.0))
        witness = min((outcome.witness for outcome in found), key=len, default=None)
        if self.complete or unreachable.issuperset(variants):
            return Chance.known(share, witness)
        low, high = wilson_interval(round(share * self.plays), self.plays)
        return Chance(share, low, high, False, float(bool(found)), bool(found), witness)

    def _sampled_outcomes(self) -> tuple[Outcome, ...]:
        """Endings that only a search reached come last, with probability 0 and the interval that this leaves."""
        counts = StopCounts(self.program)
        counts.add(self.log)
        interval = wilson_interval(0, self.plays)
        rare = [
            Outcome("ending", encounter.id, 0.0, *interval, self.program.option_ids(self.route_to(number)))
            for number in np.flatnonzero(self.shown & (self.sampled.encounters[:, vm.HIT] == 0)).tolist()
            if not (encounter := self.program.encounters[number]).options
        ]
        return (*counts.outcomes(), *rare)

    def route_to(self, encounter: int) -> list[int]:
        """Return options that lead from the start to an encounter that was shown."""
        route = self._rare.get(encounter) or self.states.route_to(encounter)
        if route is not None:
            return route
        step = int(np.argmax(self.log.arrivals == encounter))
        first = self.log.offsets[np.searchsorted(self.log.offsets, step, side="right") - 1]
        options: list[int] = self.program.option_of[self.log.reactions[first : step + 1]].tolist()
        return options


def explore(world: World, budget: int = 500_000, seed: int = 0, *, after: Iterable[str] = ()) -> Exploration:
    """Search up to `budget` states. If there are more, sample 10,000 plays and hunt for what they miss.

    With `after`, the ids of the options chosen so far, every figure and witness is from the position they lead to.
    """
    return explore_from(Program(world), after, endings_of(world), effort_for(budget, plays=10_000), seed)


def effort_for(budget: int, plays: int) -> Effort:
    """Scale a survey's effort to a budget of states, which must be at least 1."""
    if budget < 1:
        raise NarrativeError(f"The budget is a number of states, at least 1, not {budget}.")
    return Effort(plays=plays, states=budget, plays_per_target=plays // 10, guided_steps=8 * budget)


def explore_from(program: Program, after: Iterable[str], endings: Endings, effort: Effort, seed: int) -> Exploration:
    """Survey a compiled world from the position that these options lead to."""
    position = resume(program, after)
    if isinstance(position, Program):
        return Survey(position, effort, seed).exploration(endings)
    chances = dict.fromkeys(endings, Chance.known(0.0, None))
    return Exploration(True, 1, 1, frozenset(), frozenset(program.encounter_number), frozenset(), (position,), chances)
