"""Takes a compiled draft apart: which encounters and reactions are copies of one scene or one outcome."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from narrative_assets.conversion.drafting.decisions import normal
from narrative_assets.conversion.drafting.notation import Inexpressible
from narrative_assets.storyworld.drafts.logic import conditions_in
from narrative_assets.storyworld.model import Effect, Encounter, Option, Reaction, scene_of
from narrative_assets.storyworld.scripts import Script, Text

T = TypeVar("T")


@dataclass
class Telling:
    """One variant of an outcome's text. `arrivals` has the condition for each copy of the next scene that follows."""

    text: str
    condition: Script
    arrivals: list[tuple[Script, str | None]]


@dataclass
class OutcomeCopy:
    """An outcome as one copy of its scene has it. `when` is a number if the highest wins."""

    when: Script
    effects: tuple[Effect, ...]
    tellings: list[Telling]


def the_same(values: Iterable[T]) -> T:
    """Give the value that all copies share. Raises Inexpressible if one was edited apart from the others."""
    first, *rest = values
    if any(each != first for each in rest):
        raise Inexpressible("its copies differ")
    return first


def plain(text: Script) -> str:
    """Give a compiled text, which never varies."""
    if not isinstance(text, Text):
        raise Inexpressible("a copy's text varies")
    return text.value


def number_of(element: Option | Reaction, parent: Encounter | Option) -> int | None:
    """Give the position that a choice or an outcome had in the draft, or None if its id is not the compiler's."""
    tail = r"_o([0-9]{1,6})" if isinstance(element, Option) else r"_r([0-9]{1,6})(?:~[0-9]+)?"
    found = re.fullmatch(tail, element.id.removeprefix(parent.id)) if element.id.startswith(parent.id) else None
    return int(found[1]) if found else None


def outcomes_of(option: Option) -> dict[int, OutcomeCopy]:
    """Gather an option's reactions into the outcomes that they copy, by position."""
    copies: dict[int, list[Reaction]] = {}
    numbers = [number_of(reaction, option) or 0 for reaction in option.reactions]
    if numbers != sorted(numbers):
        raise Inexpressible("its reactions were moved")
    for number, reaction in zip(numbers, option.reactions, strict=True):
        copies.setdefault(number, []).append(reaction)
    if all(conditions_in(reaction.desirability) is not None for reaction in option.reactions):
        return {number: _outcome(reactions) for number, reactions in copies.items()}
    if len(copies) < len(option.reactions):
        raise Inexpressible("an outcome with variants is chosen by a formula")
    return {
        number: OutcomeCopy(r.desirability, r.effects, [Telling(plain(r.text), True, [(True, r.consequence)])])
        for number, (r,) in copies.items()
    }


def _outcome(reactions: list[Reaction]) -> OutcomeCopy:
    """A copy's conditions are its outcome's, its text's and its next scene's, less those that always hold.

    The last variant always holds, of the text and of the next scene alike, so they are read from the end.
    """
    parts = [[normal(c) for c in conditions_in(each.desirability) or () if c is not True] for each in reactions]
    when = parts[-1]
    if len(when) > 1 or any(each[: len(when)] != when for each in parts):
        raise Inexpressible("its copies differ")
    the_same(each.consequence and scene_of(each.consequence) for each in reactions)
    tellings: list[Telling] = []
    told: list[Script] = []
    for reaction, conditions in zip(reversed(reactions), reversed(parts), strict=True):
        own, text, target = conditions[len(when) :], plain(reaction.text), reaction.consequence
        if tellings and tellings[0].text == text and own and own[:-1] == told and tellings[0].arrivals[0][1] != target:
            tellings[0].arrivals.insert(0, (own[-1], target))
        elif len(own) > 1:
            raise Inexpressible("its copies differ")
        else:
            told = own
            tellings.insert(0, Telling(text, own[0] if own else True, [(True, target)]))
    return OutcomeCopy(when[0] if when else True, the_same(each.effects for each in reactions), tellings)
