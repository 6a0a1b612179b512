"""`narrative play`."""

import shutil
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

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
) -> None:
    """Play a world in the terminal. Type a choice's number, u to undo, s for the state or q to quit."""
    import narrative_assets as na
    from narrative_assets.store.lookup import world_named

    game = na.Game(world_named(world))
    say(game.world.title)
    _show(game)
    for option in filter(None, map(str.strip, replay.split(","))):
        _choose(game, option)
    while game.stopped is None:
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
        else:
            note(f"Type 1 to {len(numbered)}, {'u to undo, ' if game.history else ''}s for the state or q to quit.")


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
