"""The entry point. A user's mistake ends here, as one line and exit status 2."""

import os
import sys
from typing import Annotated, NoReturn

import typer

import narrative_assets as na
from narrative_assets.errors import NarrativeError
from narrative_cli import (
    agent,
    balance,
    bench,
    convert,
    corpus,
    curation,
    doctor,
    evaluate,
    export,
    pack,
    play,
    prompt,
    review,
    run,
    search,
    shakespeare,
    show,
    status,
    train,
    world,
)
from narrative_cli.terminal import note, say

app = typer.Typer(
    help="Build, judge, query and search corpora of branching stories. The store is NARRATIVE_HOME, or ./data.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_OF_THE_CORPUS = (run, prompt, status, corpus, curation)
_OF_ONE_WORLD = (world, convert, balance, pack, play, show)
for module in (
    *_OF_THE_CORPUS,
    *_OF_ONE_WORLD,
    search,
    evaluate,
    review,
    bench,
    export,
    doctor,
    train,
    shakespeare,
    agent,
):
    app.add_typer(module.app)


def _say_version(asked: bool) -> None:
    if asked:
        say(f"narrative-assets {na.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command."""
    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="narrative", standalone_mode=False))
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}. See --help.")
    except NarrativeError as error:
        _fail(str(error))


def _fail(message: str) -> NoReturn:
    note(f"error: {' '.join(message.split())}")
    sys.exit(2)
