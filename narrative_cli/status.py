"""`narrative status` and `narrative repair`."""

from collections import Counter
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from narrative_cli.terminal import note, say, say_json, say_table
from narrative_cli.world import AsJson

if TYPE_CHECKING:
    from narrative_assets.pipeline.status import BatchStatus

app = typer.Typer()


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show each batch's progress, and check every table. Exit 1 if one is missing or damaged."""
    import msgspec

    from narrative_assets.pipeline.status import store_status
    from narrative_assets.store.table_store import TableStore

    store = TableStore.open()
    found = store_status(store)
    batches, behind, problems = found.batches, found.behind, found.problems
    if as_json:
        say_json(msgspec.to_builtins(found))
    elif batches:
        say_table(("batches", "state", "configs", "answered", "worlds", "accepted"), _batch_rows(batches))
        states = Counter(batch.state for batch in batches)
        say(f"\nOf {store.settings.batches:,} batches: {', '.join(f'{n:,} {state}' for state, n in states.items())}.")
        if found.removed:
            say(f'Removed: {found.removed:,} of these worlds. `narrative sql "FROM removals"` lists them.')
        if behind or states["behind"]:
            say(f"Behind: {', '.join(behind) or 'some batches'}. If no run is at work, `narrative repair` catches up.")
    else:
        note("The store has no batches yet. `narrative run` makes some.")
    for problem in () if as_json else problems:
        say(f"{problem.path} is {problem.fault}. {problem.remedy}")
    for path in found.ignored:
        note(f"{path} is no part of the store, and is ignored.")
    if problems:
        raise typer.Exit(1)


@app.command()
def repair(
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on without the files that cannot be rebuilt. None is deleted.")
    ] = False,
) -> None:
    """Rebuild what is derived from the stored replies, where it is damaged or behind. It asks no writer."""
    from narrative_assets.pipeline.repair import repair as repair_store
    from narrative_assets.store.table_store import TableStore
    from narrative_cli.launch import launcher

    store = TableStore.open()
    with launcher(store) as runner:
        rebuilt = repair_store(store, runner, accept_loss)
    say(f"Batches rebuilt: {rebuilt:,}. The index, splits and report are up to date.")


def _batch_rows(batches: list["BatchStatus"]) -> list[tuple[str, ...]]:
    """Build the rows of the status table. Neighbouring batches that are complete share a row."""
    rows = []

    def stretch(placed: tuple[int, "BatchStatus"]) -> object:
        place, batch = placed
        return int(batch.batch) - place if batch.state == "complete" and batch.batch.isdigit() else batch.batch

    for _, group in groupby(enumerate(batches), stretch):
        first, *others = some = [batch for _, batch in group]
        counts = (sum(getattr(batch, name) for batch in some) for name in ("configs", "answered", "worlds", "accepted"))
        state = f"behind at {first.behind}" if first.behind else first.state
        shown = ("" if first.problems else f"{count:,}" for count in counts)
        rows.append((f"{first.batch}–{others[-1].batch}" if others else first.batch, state, *shown))
    return rows
