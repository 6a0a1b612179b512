"""The positions that seeded random plays of a world pass through, and how a reader is shown them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, TypeAlias

from narrative_assets.engine.game import Game
from narrative_assets.evaluation.transcripts import one_line
from narrative_assets.storyworld.model import Encounter, Option, Reaction, SetProperty, World, is_fact
from narrative_assets.storyworld.scripts import Cell, Number

# The ids of the options that lead from the start to a position.
Route: TypeAlias = tuple[str, ...]

_PLAYS, _MOST_TURNS = 150, 24


class Turn(NamedTuple):
    """One choice, with the three passages that the player read."""

    encounter: Encounter
    option: Option
    reaction: Reaction
    scene: str
    choice: str
    outcome: str


@dataclass(frozen=True, eq=False)
class Position:
    """A play so far, and the scene that it has come to.

    `open` has the text of each open option by its id, and `facts` the index of the turn that made each fact true.
    """

    route: Route
    turns: tuple[Turn, ...]
    encounter: Encounter | None
    scene: str
    open: Mapping[str, str]
    facts: Mapping[Cell, int]


@dataclass(frozen=True)
class Sample:
    """A world, and the positions that were found in it. A position's parent is always among them."""

    world: World
    positions: Mapping[Route, Position]


def sample_positions(world: World, chance: Random) -> Sample:
    """Play a world at random on the compiled engine, and keep every position."""
    game, encounters = Game(world), {each.id: each for each in world.encounters}

    def here(route: Route, turns: tuple[Turn, ...], facts: Mapping[Cell, int]) -> Position:
        offered = {option: one_line(game.option_text(option)) for option in game.open_options}
        return Position(route, turns, encounters.get(game.encounter or ""), one_line(game.text), offered, facts)

    positions = {(): here((), (), {})} | dict[Route, Position]()
    for _ in range(_PLAYS):
        while game.history:
            game.undo()
        position = positions[()]
        while position.encounter and position.open and len(position.route) < _MOST_TURNS:
            step = game.choose(chance.choice(list(position.open)))
            route = (*position.route, step.option)
            if route not in positions:
                option = next(each for each in position.encounter.options if each.id == step.option)
                reaction = next(each for each in option.reactions if each.id == step.reaction)
                texts = (position.scene, position.open[option.id], one_line(step.text))
                turns = (*position.turns, Turn(position.encounter, option, reaction, *texts))
                positions[route] = here(route, turns, _facts_after(position, reaction))
            position = positions[route]
    return Sample(world, positions)


def story(turns: Sequence[Turn], scene: str = "") -> str:
    """Write turns out as numbered scenes. `scene` is one more, in which nothing has been chosen yet."""
    blocks = [[turn.scene, f"You choose: {turn.choice}", turn.outcome] for turn in turns] + [[scene]] * bool(scene)
    return "\n\n".join("\n".join([f"Scene {n}", *filter(None, lines)]) for n, lines in enumerate(blocks, 1))


def _facts_after(position: Position, reaction: Reaction) -> dict[Cell, int]:
    facts = dict(position.facts)
    for effect in reaction.effects:
        if isinstance(effect, SetProperty) and is_fact(effect.target.cell[1]):
            if isinstance(effect.to, Number) and effect.to.value > 0:
                facts.setdefault(effect.target.cell, len(position.turns))
            else:
                facts.pop(effect.target.cell, None)
    return facts
