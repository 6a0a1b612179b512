"""`narrative play`."""

import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from narrative_assets.errors import NarrativeError
from narrative_cli.terminal import note, say
from narrative_cli.world import FileOrId

if TYPE_CHECKING:
    from narrative_assets import Game

app = typer.Typer()

_FAREWELLS = {
    "ending": "The End.",
    "exhausted": "The End. (Nothing more can be selected.)",
    "stuck": "Stuck: no option is open.",
}


@app.command()
def play(
    world: FileOrId,
    replay: Annotated[str, typer.Option(help="Option ids to play first, joined by commas: a witness.")] = "",
    ending: Annotated[str, typer.Option(help="Replay the witness of this ending, by its id or title.")] = "",
) -> None:
    """Play a world in the terminal. Type a choice's number, u to undo, s for the state or q to quit."""
    import narrative_assets as na
    from narrative_assets.store.lookup import world_named

    game = na.Game(world_named(world))
    if replay and ending:
        raise NarrativeError("Give --replay or --ending, not both.")
    witness = _witness(game, ending) if ending else filter(None, map(str.strip, replay.split(",")))
    say(game.world.title)
    _show(game)
    for option in witness:
        _choose(game, option)
    # At a terminal, an ending can still be taken back.
    while game.stopped is None or (game.history and not (replay or ending) and sys.stdin.isatty()):
        if game.stopped is not None:
            note("Type u to undo, s for the state or q to quit.")
        try:
            answer = input("> ").strip()
        except EOFError:
            return
        numbered = {str(number): option for number, option in enumerate(game.open_options, 1)}
        if answer == "q":
            return
        if answer == "s":
            say("\n".join(f"  {key} {value:+.2f}" for key, value in game.state.items()))
        elif answer == "u" and game.history:
            game.undo()
            _show(game)
        elif answer in numbered or answer in game.open_options:
            _choose(game, numbered.get(answer, answer))
        elif numbered:
            note(f"Type 1 to {len(numbered)}, {'u to undo, ' if game.history else ''}s for the state or q to quit.")


def _witness(game: "Game", ending: str) -> Iterable[str]:
    import narrative_assets as na
    from narrative_assets.storyworld.model import scene_of

    titles = {encounter.id: encounter.title for encounter in game.world.encounters}
    endings = [outcome for outcome in na.explore(game.world).outcomes if outcome.kind == "ending"]
    for outcome in sorted(endings, key=lambda each: each.encounter != ending):
        names = (outcome.encounter, scene_of(outcome.encounter))
        if ending in names or ending.casefold() == titles[outcome.encounter].casefold():
            return outcome.witness
    found = ", ".join(outcome.encounter for outcome in endings) or "none"
    raise NarrativeError(f"No way to an ending {ending} was found. Those that were: {found}.")


def _choose(game: "Game", option: str) -> None:
    _paragraphs(f"\n» {game.option_text(option)}\n\n{game.choose(option).text}")
    _show(game)


def _show(game: "Game") -> None:
    if game.encounter is not None:
        _paragraphs(f"\n── {game.title or game.encounter} ──\n{game.text}")
    say()
    for number, option in enumerate(game.open_options, 1):
        _paragraphs(f"  {number}. {game.option_text(option)}", indent=5)
    if game.stopped is not None:
        say(_FAREWELLS[game.stopped])


def _paragraphs(text: str, indent: int = 0) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    for line in text.split("\n"):
        say(textwrap.fill(line, max(width, 20), subsequent_indent=" " * indent))
