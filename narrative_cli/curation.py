"""The commands that change which worlds the corpus has: `import`, `merge` and `remove`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from narrative_assets.errors import NarrativeError
from narrative_cli.corpus import closing_summary
from narrative_cli.terminal import note, say, say_table

if TYPE_CHECKING:
    from narrative_assets.pipeline.curation import Added

app = typer.Typer()

_SHOWN = 20


@app.command("import")
def import_(
    paths: Annotated[list[Path], typer.Argument(help="Storyworld files, JSON Lines files and folders.")],
) -> None:
    """Add your own storyworlds to the corpus. A file that cannot be played is kept with the reason."""
    from narrative_assets.sources import find_files

    files, others = find_files(paths)
    from narrative_assets.pipeline.curation import add
    from narrative_assets.progress import ProgressDisplay
    from narrative_assets.store.table_store import TableStore
    from narrative_cli.launch import launcher

    store = TableStore.create()
    note(f"Importing {len(files):,} files into {store.root}")
    if others:
        note(f"Passing over {len(others):,} that are not JSON by name, such as {others[0]}. Name them to import them.")
    with launcher(store) as runner:
        added = add(store, runner, paths, ProgressDisplay())
    _note_changes(added)
    closing_summary(store)


@app.command()
def merge(
    source: Annotated[Path, typer.Argument(metavar="STORE", help="Another store, or an export of worlds or of sft.")],
) -> None:
    """Bring in the worlds of another store or of an export, with their configs, writers and splits."""
    from narrative_assets.pipeline import curation
    from narrative_assets.progress import ProgressDisplay
    from narrative_assets.store.table_store import TableStore
    from narrative_cli.launch import launcher

    opened, store = curation.merge_source(source), TableStore.create()
    note(f"Merging {source} into {store.root}")
    with launcher(store) as runner:
        added = curation.merge(store, runner, opened, ProgressDisplay())
    say(f"Merged {added.worlds:,} new worlds. Families that bridge two splits, or have moved: {len(added.bridges):,}.")
    for bridge in added.bridges:
        say(bridge)


@app.command()
def remove(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Worlds' ids, or their starts.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help='The worlds that meet a condition, such as "reward < 5.5".')
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why. It is kept in the table `removals`.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Bring these worlds back. --where may name `reason`.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the worlds.")] = False,
) -> None:
    """Take worlds out of the corpus, the index, exports and training. Their replies are kept, so it can be undone."""
    from narrative_assets.pipeline import curation
    from narrative_assets.store.table_store import TableStore

    if undo and reason is not None:
        raise NarrativeError("--undo takes no --reason. To undo by reason, use --where \"reason = '…'\".")
    store = TableStore.open()
    worlds = curation.select_removals(store, ids or None, where, undo)
    if worlds.height and not dry_run:
        from narrative_cli.launch import launcher

        with launcher(store) as runner:
            if undo:
                curation.restore(store, runner, worlds)
            else:
                curation.remove(store, runner, worlds, reason)
    if worlds.height:
        say_table(worlds.columns, (worlds if dry_run else worlds.head(_SHOWN)).rows())
    done = ("Would bring back", "Would remove") if dry_run else ("Brought back", "Removed")
    say(f"{done[not undo]} {worlds.height:,} of the worlds.")
    if worlds.is_empty():
        note("None of those is removed." if undo else "No world that is still in the store matches.")
    elif not undo and not dry_run:
        note("`narrative remove --undo` brings them back. Earlier exports and checkpoints still have them.")


def _note_changes(added: "Added") -> None:
    note(f"New worlds: {added.worlds:,}.")
    if added.replaced:
        note(f"Earlier versions that edited files have replaced: {added.replaced:,}.")
    for bridge in added.bridges:
        note(bridge)
