"""The positions that plays of a world pass through, and how a reader is shown them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, TypeAlias

from narrative_assets.engine.game import Game
from narrative_assets.evaluation.transcripts import one_line
from narrative_assets.storyworld.model import Encounter, Option, Reaction, SetProperty, World, is_fact
from narrative_assets.storyworld.scripts import Cell, Number, Op, Operation

# The ids of the options that lead from the start to a position.
Route: TypeAlias = tuple[str, ...]

_PLAYS, _MOST_TURNS = 150, 24
# A position with more futures than this is too far from the end for a question about them.
_MOST_FUTURES = 150


class Change(NamedTuple):
    """A turn's change to a value. `who` is its holder, then whom it is about. `amount` is 0 if it is not a constant."""

    who: tuple[str, ...]
    axis: str
    amount: float


class Turn(NamedTuple):
    """One choice, with the three passages that the player read, and what it did to traits and beliefs."""

    encounter: Encounter
    option: Option
    reaction: Reaction
    scene: str
    choice: str
    outcome: str
    changes: tuple[Change, ...]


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

    @property
    def ending(self) -> Encounter | None:
        """The ending that the play has come to, if any."""
        return None if self.encounter is None or self.encounter.options else self.encounter


class PlayTree:
    """A world's tree of plays on the compiled engine. `sampled` has the positions of seeded random plays."""

    def __init__(self, world: World, chance: Random) -> None:
        self.world, self._game = world, Game(world)
        self._encounters = {each.id: each for each in world.encounters}
        self._at: Route = ()
        self._known: dict[Route, Position] = {(): self._position((), {})}
        for _ in range(_PLAYS):
            position = self._known[()]
            while position.open and len(position.route) < _MOST_TURNS:
                position = self.after(position, chance.choice(list(position.open)))
        self.sampled = tuple(self._known.values())

    def at(self, route: Route) -> Position:
        """Return a position that has been visited, such as an earlier one of the same play."""
        return self._known[route]

    def after(self, position: Position, option: str) -> Position:
        """Return the position to which an open option leads."""
        route = (*position.route, option)
        if route not in self._known:
            assert position.encounter is not None, "an option is open"
            self._go_to(position.route)
            step, self._at = self._game.choose(option), route
            chosen = next(each for each in position.encounter.options if each.id == option)
            reaction = next(each for each in chosen.reactions if each.id == step.reaction)
            texts = (position.scene, position.open[option], one_line(step.text))
            turn = Turn(position.encounter, chosen, reaction, *texts, tuple(_changes(reaction)))
            self._known[route] = self._position((*position.turns, turn), _facts_after(position, reaction))
        return self._known[route]

    def futures(self, position: Position) -> list[Position] | None:
        """List a position and every one that can follow it, or give None if they are too many."""
        found = [position]
        for each in found:
            found += [self.after(each, option) for option in each.open]
            if len(found) > _MOST_FUTURES:
                return None
        return found

    def _go_to(self, route: Route) -> None:
        if route != self._at:
            self._game.restart()
            for option in route:
                self._game.choose(option)

    def _position(self, turns: tuple[Turn, ...], facts: Mapping[Cell, int]) -> Position:
        game = self._game
        offered = {option: one_line(game.option_text(option)) for option in game.open_options}
        return Position(
            self._at, turns, self._encounters.get(game.encounter or ""), one_line(game.text), offered, facts
        )


def story(turns: Sequence[Turn], scene: str = "") -> str:
    """Write turns out as numbered scenes. `scene` is one more, in which nothing has been chosen yet."""
    blocks = [[turn.scene, f"You choose: {turn.choice}", turn.outcome] for turn in turns] + [[scene]] * bool(scene)
    return "\n\n".join("\n".join([f"Scene {n}", *filter(None, lines)]) for n, lines in enumerate(blocks, 1))


def _changes(reaction: Reaction) -> Iterator[Change]:
    for effect in reaction.effects:
        if isinstance(effect, SetProperty) and not is_fact(effect.target.cell[1]):
            holder, axis, *about = effect.target.cell
            step = effect.to.operands[1] if isinstance(effect.to, Operation) and effect.to.op == Op.NUDGE else None
            yield Change((holder, *about), axis, step.value if isinstance(step, Number) else 0.0)


def _facts_after(position: Position, reaction: Reaction) -> dict[Cell, int]:
    facts = dict(position.facts)
    for effect in reaction.effects:
        if isinstance(effect, SetProperty) and is_fact(effect.target.cell[1]):
            if isinstance(effect.to, Number) and effect.to.value > 0:
                facts.setdefault(effect.target.cell, len(position.turns))
            else:
                facts.pop(effect.target.cell, None)
    return facts
