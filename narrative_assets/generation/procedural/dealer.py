"""Deals beats out as scenes: who is in each, where it happens, which moves it offers and what they change."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from narrative_assets.generation.procedural.library import Beat, Move, Stage, library
from narrative_assets.generation.procedural.plan import PLAYER, Cell, Company, Node, Option, Person, Result

_AMOUNTS = (0.1, 0.15, 0.2, 0.25, 0.3)
# The other parts would be out of character in most of what an ordinary neighbour does.
_NEIGHBOURLY = ("anyone", "rival")


class Dealer:
    """A builder of scenes, which draws beats from shuffled decks and gives them people, places and options."""

    def __init__(self, company: Company, rng: Random) -> None:
        self.company = company
        self.rng = rng
        self.axes: dict[str, list[str]] = {}
        for trait in company.traits:
            self.axes.setdefault(trait.conduct, []).append(trait.axis)
        self.decks: dict[Stage, list[Beat]] = {"early": [], "late": []}
        self.hubs: dict[Stage, list[Beat]] = {"early": [], "late": []}
        self.uses: Counter[str] = Counter()
        self.places: list[str] = []
        # Each story has its own temper, so that two of one shape still play differently.
        self.gossip = rng.uniform(0.2, 0.7)
        self.breadth = rng.uniform(0.5, 0.95)

    def node(self, beat: Beat, person: Person | None = None) -> Node:
        """A scene that has no options yet."""
        self.uses[beat.id] += 1
        name = beat.id if self.uses[beat.id] == 1 else f"{beat.id}{self.uses[beat.id]}"
        self.places = self.places or self.rng.sample(self.company.setting.places, len(self.company.setting.places))
        return Node(name, "scene", beat, person, self.places.pop(), [])

    def scene(self, stage: Stage, following: Person | None = None) -> Node:
        """The next beat of the stage, or the next that suits the person whom a thread is following."""
        deck = self.decks[stage] = self.decks[stage] or self._shuffled(stage)
        if following is not None:
            for part in (following.part, "anyone") if following.part in _NEIGHBOURLY else (following.part,):
                for n, beat in enumerate(deck):
                    if beat.part == part:
                        return self.staged(deck.pop(n), following)
        beat = deck.pop(0)
        return self.staged(beat, self._actor(beat.part))

    def staged(self, beat: Beat, person: Person | None) -> Node:
        """Make a scene from a beat, with two or three of its moves as options."""
        node = self.node(beat, person)
        count = 3 if self.rng.random() < self.breadth else 2
        moves = sorted(beat.moves, key=lambda move: self.rng.random() - bool(self._felt(move)))[:count]
        self.rng.shuffle(moves)
        node.options = [self.option(move, person) for move in moves]
        return node

    def hub(self, stage: Stage) -> Node:
        """Make a hub scene from the next hub beat of this stage."""
        if not self.hubs[stage]:
            self.hubs[stage] = [beat for beat in library().hubs if beat.stage == stage]
            self.rng.shuffle(self.hubs[stage])
        return self.node(self.hubs[stage].pop())

    def opening(self) -> Node:
        """Everyone sees the first choice, and its moves between them touch every axis, both ways if they can."""
        node = self.node(library().opening)
        node.kind = "opening"
        moves = self.rng.sample(node.beat.moves, len(node.beat.moves))
        wanted = {sign + conduct: 2 if sign == "+" else 1 for conduct in self.axes for sign in "+-"}
        holders = [PLAYER, *(person.id for person in self.company.cast)]
        while len(node.options) < 3 or any("+" + name in wanted and "-" + name in wanted for name in self.axes):
            move = max(moves, key=lambda move: sum(wanted.get(tag, 0) for tag in move.shows))
            moves.remove(move)
            wanted = {tag: weight for tag, weight in wanted.items() if tag not in move.shows}
            changes = [
                (Cell(holder, axis), sign * self.rng.choice(_AMOUNTS))
                for sign, axes in self._felt(move)
                for axis in axes
                for holder in holders
            ]
            node.options.append(Option(move, [Result(changes=changes)]))
        self.rng.shuffle(node.options)
        return node

    def option(self, move: Move, person: Person | None) -> Option:
        """Make an option from a move, with its outcomes and the state changes that they cause."""
        witnesses = [person.id if person and person.id else PLAYER]
        # Word gets round, above all to the suspect, who has most reason to listen.
        for holder in (PLAYER, self.company.cast[0].id, self.rng.choice(self.company.cast).id):
            if holder not in witnesses and self.rng.random() < self.gossip:
                witnesses.append(holder)
        changes = []
        for sign, axes in self._felt(move):
            axis, amount = self.rng.choice(axes), self.rng.choice(_AMOUNTS)
            changes += [(Cell(holder, axis), sign * (0.1 if n else amount)) for n, holder in enumerate(witnesses)]
        results = [Result(changes=changes)]
        if move.otherwise:
            # A move that is taken badly earns less credit, and no less blame.
            results.append(Result(False, changes=[(cell, min(amount, 0.05)) for cell, amount in changes]))
        return Option(move, results)

    def _felt(self, move: Move) -> list[tuple[int, Sequence[str]]]:
        """The direction and the axes of each conduct in the move that this story measures."""
        return [(1 if tag[0] == "+" else -1, self.axes[tag[1:]]) for tag in move.shows if tag[1:] in self.axes]

    def _shuffled(self, stage: Stage) -> list[Beat]:
        """The premise's own beats tend to come first, and those that need a walk-on last."""
        filled = {"nobody", "anyone", *(person.part for person in self.company.cast)}
        own = [(self.rng.random() * 0.3, beat) for beat in self.company.premise.beats if beat.stage == stage]
        common = [
            (self.rng.random() + (0 if beat.part in filled else 0.7), beat)
            for beat in library().beats
            if beat.stage == stage
        ]
        return [beat for _, beat in sorted(own + common, key=lambda entry: entry[0])]

    def _actor(self, part: str) -> Person | None:
        if part == "nobody":
            return None
        people = self.company.cast + self.company.walk_ons
        if part != "anyone":
            return next(person for person in people if person.part == part)
        return self.rng.choice([one for one in people if one.part == "anyone" or (one.id and one.part in _NEIGHBOURLY)])
