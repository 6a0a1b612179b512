"""`narrative run`."""

from typing import Annotated

import typer

from narrative_cli.corpus import closing_summary
from narrative_cli.terminal import note

app = typer.Typer()


@app.command()
def run(
    worlds: Annotated[int, typer.Option(help="Build the first N configs. Those already built are left alone.")] = 1000,
    batch_size: Annotated[int | None, typer.Option(help="Configs in a batch; fixed once the store has any.")] = None,
    seed: Annotated[int | None, typer.Option(help="Decides the configs; fixed once the store has any.")] = None,
) -> None:
    """Build the corpus through Dagster: configs, stories, verdicts, transitions and the index."""
    from narrative_assets.pipeline.configs import batches_for
    from narrative_assets.store.home import Store
    from narrative_cli.launch import launcher

    store = Store.create(seed=seed, batch_size=batch_size)
    fills = batches_for(store, worlds)
    note(f"Building {worlds:,} worlds in {store.root}")
    with launcher(store) as jobs:
        for batch, count in fills.items():
            jobs.run("build_batch", batch, {"configs": {"worlds": count}})
        jobs.run("refresh_corpus")
    closing_summary(store)
