"""Random plays of the story so far. They tell what is true on arrival, and which conditions can be earned."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from random import Random
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from narrative_assets.engine.game import Game
from narrative_assets.generation.configs import Config
from narrative_assets.generation.scenes.layout import scene_id
from narrative_assets.generation.scenes.story import NEUTRAL, Deed, Lean, Premise, Test, Written, assemble
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.model import scene_of

Mask: TypeAlias = NDArray[np.bool_]
Condition: TypeAlias = tuple[Test, ...]

_PLAYS = 256
_OFFERED = 6
# A condition is near enough if its share of the plays is within this part of the wanted share.
_TOLERANCE = 0.4
_PAIRED = 30
# A condition is offered only if the choices sway it by this part of the most that they sway any.
_LEAST_SWAY, _NOISE = 0.8, 0.04
# A threshold needs this much room on either side, since later scenes can change how the compiler rounds a nudge.
_MARGIN = 0.005


class Plays:
    """The choices and the last values of each play. A set of plays is a mask."""

    def __init__(self, config: Config, premise: Premise, scenes: Sequence[Written]) -> None:
        """Play the scenes up to the first ending."""
        self.everyone: Mask = np.ones(_PLAYS, np.bool_)
        self._scenes = [each for each in scenes if each.options]
        self._deeds = {
            Deed(each.entry.place.number, number): ~self.everyone
            for each in self._scenes
            for number in range(len(each.options))
        }
        states = list(self._play(config, premise)) if self._scenes else []
        moved = (lean._replace(high=True) for each in self._scenes for option in each.options for lean in option.leans)
        self._values = {lean: np.array([state[lean.key] for state in states]) for lean in dict.fromkeys(moved)}

    @property
    def leans(self) -> list[Lean]:
        """Both directions of each value that some choice moves, the earliest first."""
        return [lean._replace(high=high) for lean in self._values for high in (True, False)]

    def passing(self, condition: Condition) -> Mask:
        """Find the plays that meet a condition."""
        mask = self.everyone
        for subject, threshold in condition:
            mask = mask & (self._extent(subject) >= threshold if isinstance(subject, Lean) else self._deeds[subject])
        return mask

    def deeds_of(self, plays: Mask) -> list[Deed]:
        """List the choices that all of these plays have made."""
        return [deed for deed, made in self._deeds.items() if made[plays].all()] if plays.any() else []

    def conditions(self, among: Mask, share: float, unread: Collection[str], spare: int = 0) -> list[Condition]:
        """Offer conditions that about this share of the plays meet, and that leave `spare` different plays outside.

        If some test a value that is still `unread`, only those are offered. None may fit.
        """
        tests = [*self._thresholds(among, share), *map(Test, reversed(self._deeds))]
        ranked = self._ranked([(test,) for test in tests], among, share, spare)
        if not ranked or ranked[0][0] > _TOLERANCE:
            ranked += self._ranked(list(combinations(tests[:_PAIRED], 2)), among, share, spare)
        limit = max(_TOLERANCE, min((error for error, _ in ranked), default=0.0))
        near = [condition for error, condition in ranked if error <= limit]
        sway = {condition: self._sway(condition) for condition in near}
        near = [condition for condition in near if sway[condition] >= _LEAST_SWAY * max(sway.values())]
        return ([each for each in near if values_tested(each).intersection(unread)] or near)[:_OFFERED]

    def _sway(self, condition: Condition) -> float:
        """Add up how far each choice moves the odds of meeting a condition, beyond what chance alone would show."""
        met = self.passing(condition)
        shifts = np.abs(np.stack(list(self._deeds.values())) @ (met - met.mean())) / _PLAYS
        return float(shifts[shifts > _NOISE].sum())

    def _ranked(
        self, conditions: Sequence[Condition], among: Mask, share: float, spare: int
    ) -> list[tuple[float, Condition]]:
        paths = np.unique(np.stack([self.everyone, *self._deeds.values()], 1), axis=0, return_inverse=True)[1].ravel()
        ranked = []
        for condition in conditions:
            met = self.passing(condition)
            if (among & met).any() and len(np.unique(paths[among & ~met])) >= max(spare, 1):
                ranked.append((round(abs(float(met[among].mean()) / share - 1), 1), condition))
        return sorted(ranked, key=lambda each: each[0])

    def _thresholds(self, among: Mask, share: float) -> Iterator[Test]:
        """For each lean, the threshold that comes nearest to the share. It lies on that lean's side of neutral."""
        for lean in self.leans:
            extent = self._extent(lean)[among]
            levels = np.unique(extent)
            steps = np.maximum(np.round((levels[1:] + levels[:-1]) / 2, 2), NEUTRAL)
            clear = [step for step in np.unique(steps).tolist() if np.abs(levels - step).min() >= _MARGIN]
            if passed := {step: part for step in clear if (part := float((extent >= step).mean()))}:
                yield Test(lean, min(passed, key=lambda step: abs(passed[step] - share)))

    def _extent(self, lean: Lean) -> NDArray[np.float64]:
        values: NDArray[np.float64] = self._values[lean._replace(high=True)]
        return values if lean.high else -values

    def _play(self, config: Config, premise: Premise) -> Iterator[dict[str, float]]:
        # A recall changes only words, and each would double the encounters.
        bare = [each._replace(recalls=(), again="") for each in self._scenes]
        world, rng = compile_draft(assemble(config, premise, bare)), Random(0)
        numbers = {scene_id(deed.scene): deed.scene for deed in self._deeds}
        deeds = {
            option.id: Deed(numbers[scene_of(encounter.id)], number)
            for encounter in world.encounters
            for number, option in enumerate(encounter.options)
        }
        game = Game(world)
        for play in range(_PLAYS):
            game.restart()
            while options := game.open_options:
                self._deeds[deeds[game.choose(rng.choice(options)).option]][play] = True
            yield game.state


def values_tested(condition: Condition) -> set[str]:
    """Name the values that a condition reads."""
    return {test.subject.value for test in condition if isinstance(test.subject, Lean)}
