"""The chances of a world's endings at any position and after each choice there, for regret and best moves."""

from collections.abc import Iterable

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.exhaustive import StateSpace, search_states
from narrative_assets.engine.game import open_after, option_path
from narrative_assets.engine.outcomes import Chance, Endings, endings_of
from narrative_assets.engine.program import Program
from narrative_assets.engine.state_values import fewest_turns, random_odds
from narrative_assets.engine.survey import effort_for, explore_from
from narrative_assets.storyworld.model import World

_PLAYS = 1000
_KEPT_POSITIONS = 1024


class Forecaster:
    """Answers many questions about one world. A position is the ids of the options chosen since the start.

    A world of up to `budget` states is solved once, and `exact` is then true and every answer a look-up. In a larger
    one each position is explored by itself, with 1,000 plays, and each Chance says whether it is exact.
    With `variants`, each telling of an ending counts as an ending of its own.
    """

    def __init__(self, world: World, budget: int = 50_000, seed: int = 0, *, variants: bool = False) -> None:
        self._endings = endings_of(world, variants)
        self.endings = tuple(self._endings)
        self._program, self._effort, self._seed = Program(world), effort_for(budget, _PLAYS), seed
        space = search_states(self._program, self._program.table(), budget)
        self.exact = space.complete
        self._solved = _Solved(self._program, space, self._endings) if space.complete else None
        self._explored: dict[tuple[str, ...], dict[str, Chance]] = {}

    def chances(self, after: Iterable[str] = ()) -> dict[str, Chance]:
        """Return the chance of each ending from a position. Raises NarrativeError if an option was not open."""
        path = option_path(after)
        if self._solved:
            open_after(self._program, path)
            return self._solved.chances(path)
        if path not in self._explored:
            if len(self._explored) == _KEPT_POSITIONS:
                del self._explored[next(iter(self._explored))]
            self._explored[path] = explore_from(self._program, path, self._endings, self._effort, self._seed).chances
        return dict(self._explored[path])

    def choices(self, after: Iterable[str] = ()) -> dict[str, dict[str, Chance]]:
        """Return, for each option that is open at a position, the chance of each ending once it is chosen."""
        path = option_path(after)
        return {option: self.chances((*path, option)) for option in open_after(self._program, path)}


class _Solved:
    """A complete state graph, with every state's odds of each ending and distance from it."""

    def __init__(self, program: Program, space: StateSpace, endings: Endings) -> None:
        self._program, self._space, self._offsets = program, space, space.offsets
        self._endings = endings
        goals = np.zeros((space.states, len(self._endings)), bool)
        for column, variants in enumerate(self._endings.values()):
            goals[:, column] = np.isin(space.stops, [program.encounter_number[v] * 4 + vm.ENDING for v in variants])
        self._odds = random_odds(space, goals, program.machine.turn_limit)
        self._turns = fewest_turns(space, goals)

    def chances(self, path: tuple[str, ...]) -> dict[str, Chance]:
        node = 0
        for option in path:
            node = self._onward(node)[option]
        return {
            ending: Chance.known(min(1.0, float(self._odds[node, column])), self._shortest_way(node, column))
            for column, ending in enumerate(self._endings)
        }

    def _onward(self, node: int) -> dict[str, int]:
        edges = slice(self._offsets[node], self._offsets[node + 1])
        options = self._program.option_ids(self._space.choices[edges].tolist())
        return dict(zip(options, self._space.edges[edges].tolist(), strict=True))

    def _shortest_way(self, node: int, column: int) -> tuple[str, ...] | None:
        turns, way = self._turns[:, column], []
        if np.isinf(turns[node]):
            return None
        while turns[node]:
            option, node = min(self._onward(node).items(), key=lambda edge: turns[edge[1]])
            way.append(option)
        return tuple(way)
