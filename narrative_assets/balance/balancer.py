"""Balances a world: a rough search, a finer one, and then a measurement that neither of them used."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from narrative_assets.balance.meter import FEW_STATES, Meter
from narrative_assets.balance.odds import Odds, Range, measure
from narrative_assets.balance.proposals import Proposer
from narrative_assets.balance.sampler import Sampler
from narrative_assets.balance.search import Search
from narrative_assets.balance.template import Template
from narrative_assets.balance.thresholds import DraftThresholds, Moves, Place, WorldThresholds
from narrative_assets.engine import vm
from narrative_assets.engine.exhaustive import search_states
from narrative_assets.engine.outcomes import Outcome
from narrative_assets.engine.program import Program
from narrative_assets.engine.rehearsal import run_plays
from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.drafts.schema import Draft
from narrative_assets.storyworld.model import World, scene_of

_ROUGH_PLAYS, _FINE_PLAYS = 2_000, 20_000
# Four standard errors of the finer sample: for a lowest share of 2%, the search aims at 2.4%.
_MARGIN = 4 / math.sqrt(_FINE_PLAYS)
_BUDGET = 2e9
_ATTEMPTS = 3
# A side effect costs as much as moving a threshold this far.
_SIDE_EFFECT_COST = 0.2
_WATCHED_PLAYS = 2_000


@dataclass(frozen=True)
class Change:
    """A condition before and after, as a draft would write it. `numbers` has each moved threshold, old and new."""

    place: Place
    before: str
    after: str
    numbers: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Balance:
    """The result of `balance`. Unless it is `in_range`, it is the nearest that was found.

    `draft` is the new draft if a draft was given. `hopeless` has the endings that no thresholds can lead to.
    `side_effects` names scenes and options that random play no longer meets, and gates that no longer shut.
    """

    world: World
    draft: Draft | None
    changes: tuple[Change, ...]
    wanted: Range
    before: Odds
    after: Odds
    hopeless: tuple[str, ...] = ()
    side_effects: tuple[str, ...] = ()
    seed: int = 0

    @property
    def in_range(self) -> bool:
        """Say whether the new odds are in the wanted range."""
        return not self.wanted.misses(self.after, self.before)

    @property
    def reasons(self) -> list[str]:
        """Say why the range is not met. The list is empty if it is."""
        misses, wanted, count = self.wanted.misses(self.after, self.before), self.wanted, len(self.after.endings)
        causes = [f"no play can reach {name}, whatever the thresholds are" for name in self.hopeless]
        if count * wanted.low > 1:
            causes.append(f"{count} endings cannot each end {100 * wanted.low:g}% of plays")
        return [*causes, *misses] if misses else []

    def measured_on(self, written: World) -> "Balance":
        """Return the same result for the world as it reads back from a file, with that world's own odds."""
        return (
            self if written.id == self.world.id else replace(self, world=written, after=measure(written, self.seed)[0])
        )


def balance(
    world: World | Draft,
    *,
    low: float = 0.02,
    high: float = 1.0,
    exhausted: float | None = None,
    seed: int = 0,
    effort: float = 1.0,
) -> Balance:
    """Move thresholds as little as it can, so that each ending's odds lie from `low` to `high` and no play is stuck.

    At most a share `exhausted` of plays may run out of scenes or never stop: by default, no more than before.
    `effort` scales the search's budget. A draft's thresholds are moved in the draft, and a world in range is unchanged.
    """
    wanted = Range(low, high, exhausted)
    if not 0 < effort < math.inf:
        raise NarrativeError(f"The effort is a number above 0, not {effort:g}.")
    thresholds = DraftThresholds(world) if isinstance(world, Draft) else WorldThresholds(world)

    def compiled(moves: Moves) -> World:
        moved = thresholds.moved(moves)
        return compile_draft(moved) if isinstance(moved, Draft) else moved

    original = compiled({})
    before, outcomes = measure(original, seed)
    result = Balance(original, world if isinstance(world, Draft) else None, (), wanted, before, before, seed=seed)
    if result.in_range or not before.endings:
        return result
    template = Template(thresholds.items, compiled)
    result = replace(result, hopeless=tuple(template.hopeless()) if low else ())
    if not thresholds.items:
        return result
    rng = Random(seed)
    stages = _Stages(template, wanted, result.hopeless, rng, effort * _BUDGET)
    values = stages.rough(outcomes)
    for attempt in range(_ATTEMPTS):
        values, is_met = stages.fine(values, outcomes, _MARGIN * (1 + attempt / 2), exact=before.plays is None)
        moves = template.moves(values)
        # Plays that have shown the search a fault are no longer fresh, so each measurement has a seed of its own.
        result = replace(result, world=compiled(moves), seed=rng.getrandbits(48))
        after, outcomes = measure(result.world, result.seed) if moves else (before, outcomes)
        result = replace(result, after=after)
        if result.in_range or result.hopeless or not is_met:
            break
    changes = []
    for place, (old, new) in thresholds.conditions(moves).items():
        here = ((thresholds.items[n], value) for n, value in moves.items())
        changes.append(Change(place, old, new, tuple((each.value, to) for each, to in here if each.place == place)))
    draft = thresholds.moved(moves) if isinstance(thresholds, DraftThresholds) else None
    return replace(result, draft=draft, changes=tuple(changes), side_effects=stages.side_effects(values))


class _Stages:
    def __init__(self, template: Template, wanted: Range, waived: Collection[str], rng: Random, budget: float) -> None:
        self.template, self.wanted, self.waived, self.budget = template, wanted, waived, budget
        self.proposer, self.seed = Proposer(template, rng), rng.getrandbits(48)
        self._side_effects: dict[bytes, tuple[str, ...]] = {}
        self.met = _met(template.at(template.origin), self.seed, _WATCHED_PLAYS // 100)

    def rough(self, outcomes: tuple[Outcome, ...]) -> vm.Floats:
        # A rarer ending needs more plays to be seen at all.
        plays = min(_FINE_PLAYS, max(_ROUGH_PLAYS, round(40 / (self.wanted.low or 1))))
        program = self.template.at(self.template.origin)
        is_small = search_states(program, program.table(), FEW_STATES).complete
        search = self._search(plays, outcomes, _MARGIN, is_small, self.budget)
        return search.explore(self.template.origin, self._price).values

    def fine(
        self, values: vm.Floats, outcomes: tuple[Outcome, ...], margin: float, exact: bool
    ) -> tuple[vm.Floats, bool]:
        search = self._search(_ROUGH_PLAYS if exact else _FINE_PLAYS, outcomes, margin, exact, self.budget / 2)
        trial = search.meter.score(values)
        trial = search.explore(values, self._price) if trial.miss else search.pull_back(trial)
        return trial.values, not trial.miss

    def side_effects(self, values: vm.Floats) -> tuple[str, ...]:
        if (key := values.tobytes()) not in self._side_effects:
            still = _met(self.template.at(values), self.seed, 1)
            self._side_effects[key] = tuple(loss for loss in self.met if loss not in still)
        return self._side_effects[key]

    def _price(self, values: vm.Floats) -> float:
        return self.template.cost(values) + _SIDE_EFFECT_COST * len(self.side_effects(values))

    def _search(self, plays: int, outcomes: tuple[Outcome, ...], margin: float, exact: bool, budget: float) -> Search:
        sampler = Sampler(self.template, plays, self.seed)
        sampler.follow(each.witness for each in outcomes if each.kind != "ending")
        return Search(Meter(self.template, self.wanted, self.waived, sampler, margin, exact), self.proposer, budget)


def _met(program: Program, seed: int, least: int) -> dict[str, None]:
    """List what happens in at least this many random plays, each as the sentence that would report its loss."""
    table = program.table()
    run_plays(program, table, _WATCHED_PLAYS, seed)
    scenes = [f"scene {scene_of(each.id)}" for each in program.encounters]
    options = [f"option {each.id}" for each in program.options]
    shown = table.encounters[program.encounter_of, vm.HIT] >= least
    events = (
        ("{} is no longer shown", scenes, table.encounters[:, vm.HIT] >= least),
        ("the gate of {} no longer shuts", scenes, table.encounters[:, vm.SHUT] >= least),
        # An option of a scene that is gone is no second loss.
        ("{} no longer opens", options, (table.options[:, vm.OPEN] >= least) | (~shown & (least == 1))),
        ("the gate of {} no longer shuts", options, (table.options[:, vm.SHUT] >= least) | (~shown & (least == 1))),
    )
    return {loss.format(names[n]): None for loss, names, happened in events for n in np.flatnonzero(happened)}
