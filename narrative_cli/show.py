"""`narrative show` and `narrative report`: the commands that write pages."""

from pathlib import Path
from typing import Annotated

import typer

from narrative_assets.errors import NarrativeError
from narrative_cli.corpus import say_sections
from narrative_cli.terminal import note, say
from narrative_cli.world import FileOrId

app = typer.Typer()


@app.command()
def show(
    world: FileOrId,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PAGE.html", help="Left out, NAME.html here.")
    ] = None,
) -> None:
    """Write one page for a world: its graph, endings, arcs and diagnostics, and the story to play. It works offline."""
    from narrative_assets.store.files import write_output
    from narrative_assets.viewer.world_page import page_named

    page = page_named(world)
    path = output or Path(f"{Path(world).stem}.html")
    if path.is_dir() or (path.exists() and Path(world).exists() and path.samefile(world)):
        raise NarrativeError(f"{path} is {'a folder' if path.is_dir() else 'the story itself'}. Name the page with -o.")
    if output is None and path.exists():
        raise NarrativeError(f"{path} exists. To replace it, add -o {path}.")
    write_output(path, page.encode())
    say(path)


@app.command()
def report(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Where to write it. Left out, in the store.")
    ] = None,
) -> None:
    """Summarize the corpus, and write report.html, with charts and links, and report.md."""
    from narrative_assets.pipeline.freshness import require_corpus, require_metrics
    from narrative_assets.store.table_store import TableStore
    from narrative_assets.viewer.report import summarize, write_report

    store = TableStore.open()
    require_corpus(store)
    require_metrics(store)
    if output is None and not store.is_writable:
        with store.connect() as connection:
            say_sections(summarize(connection))
        note("The store is read-only, so no page was written. -o DIR writes it elsewhere.")
        return
    written = write_report(store, output)
    say_sections(written.sections)
    note(f"With charts: {written.path}")
