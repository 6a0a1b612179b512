"""What a player may see of a play, and how that is written out."""

import string
from dataclasses import dataclass

from narrative_assets.engine.game import Game
from narrative_assets.evaluation.transcripts import one_line
from narrative_assets.storyworld.model import Encounter, World
from narrative_assets.storyworld.scripts import plain_text

# Room for the words and marks that are put around a world's own text, and around each option.
_FRAME, _FRAME_OF_AN_OPTION = 100, 12


@dataclass(frozen=True)
class View:
    """The text of one turn. `outcome` came of the last choice, and `options` are those that are open."""

    outcome: str
    title: str
    scene: str
    options: tuple[str, ...]


def view_of(game: Game) -> View:
    """Take the visible text of a game's present turn."""
    outcome = game.history[-1].text if game.history else ""
    return View(outcome, game.title, game.text, tuple(map(game.option_text, game.open_options)))


def goal_text(ending: Encounter) -> str:
    """Describe a goal by its ending's title and text."""
    return f"Reach the ending “{ending.title or ending.id}”.\n{plain_text(ending.text)}".strip()


def turn_text(view: View, first_number: int) -> str:
    """Write a turn on labelled lines that the story's text cannot break, with its options numbered."""
    parts = {"Outcome": view.outcome, "Title": view.title, "Scene": view.scene}
    lines = [f"{label}: {one_line(text)}" for label, text in parts.items() if text.strip()]
    options = [f"{number}. {one_line(text)}" for number, text in enumerate(view.options, first_number)]
    return "\n".join([*lines, *(["Options:", *options] if options else [])])


def text_limits(world: World) -> tuple[str, int]:
    """Give the characters that a goal and a turn of this world can hold, and a bound on their length together."""
    names = (each.title or each.id for each in world.encounters)
    characters = {*string.printable, *"“”", *"".join((*world.passages(), *names))}
    scene = max(
        len(each.title or each.id)
        + len(plain_text(each.text))
        + sum(len(plain_text(option.text)) + _FRAME_OF_AN_OPTION for option in each.options)
        for each in world.encounters
    )
    outcome = max((len(plain_text(reaction.text)) for reaction in world.reactions()), default=0)
    # `one_line` can add a space to every two characters.
    return "".join(sorted(characters)), (2 * scene + outcome) * 3 // 2 + _FRAME
