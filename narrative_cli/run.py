"""`narrative run`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from narrative_assets.errors import NarrativeError
from narrative_cli import writer_flags as flag
from narrative_cli.corpus import closing_summary
from narrative_cli.terminal import note, say, say_table

if TYPE_CHECKING:
    from narrative_assets.pipeline.dry_run import Estimate
    from narrative_assets.store.table_store import TableStore

app = typer.Typer()

_WORLDS = 1000


@app.command()
def run(
    worlds: Annotated[
        int | None, typer.Option(help=f"Build the first N configs, {_WORLDS:,} by default. Those built are left alone.")
    ] = None,
    accepted: Annotated[
        int | None, typer.Option(min=1, help="Go on until this many worlds pass. --worlds then limits the configs.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(help="Configs in a batch; fixed once the store has any.")] = None,
    seed: Annotated[int | None, typer.Option(help="Decides the configs; fixed once the store has any.")] = None,
    writer: flag.Writer = None,
    model: Annotated[str | None, typer.Option(help=flag.MODEL_HELP)] = None,
    mode: Annotated[str | None, typer.Option(metavar=flag.MODES, help=flag.MODE_HELP)] = None,
    base_url: flag.BaseUrl = None,
    api_key_env: flag.KeyVariable = None,
    temperature: flag.Temperature = None,
    max_tokens: flag.MaxTokens = None,
    examples: flag.Examples = None,
    inject: flag.Inject = None,
    concurrency: flag.Concurrency = None,
    batch_api: flag.BatchApi = None,
    max_cost: flag.MaxCost = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the tokens, cost and storage.")] = False,
) -> None:
    """Build the corpus through Dagster: configs, stories, verdicts, transitions and the index."""
    from narrative_assets.generation.writers.registry import writer_for
    from narrative_assets.pipeline.dry_run import estimate, unopened
    from narrative_assets.pipeline.goal import steps_toward
    from narrative_assets.pipeline.stages.configs import batches_for
    from narrative_assets.store.table_store import TableStore, default_home

    flags = flag.given(
        inject,
        name=writer,
        model=model,
        mode=mode,
        base_url=base_url,
        api_key_env=api_key_env,
        temperature=temperature,
        max_tokens=max_tokens,
        examples=examples,
        concurrency=concurrency,
        batch_api=batch_api,
        max_cost=max_cost,
    )
    planned = unopened(default_home(), seed, batch_size)
    settings = writer_for(planned, flags)
    unlimited = planned.settings.batches * planned.settings.batch_size if accepted else _WORLDS
    most = unlimited if worlds is None else worlds
    batches_for(planned, most)
    if dry_run:
        _say_estimate(estimate(planned, settings, min(most, accepted or most)))
        return
    store = TableStore.create(seed=seed, batch_size=batch_size)
    note(f"Building {f'{accepted:,} accepted' if accepted else f'{most:,}'} worlds in {store.root}")
    _build(store, steps_toward(store, settings, accepted, most) if accepted else [most], flags)
    closing_summary(store)


def _build(store: "TableStore", steps: Iterable[int], flags: dict[str, Any]) -> None:
    from narrative_assets.llm.errors import FatalError
    from narrative_assets.pipeline.stages.configs import batches_for
    from narrative_assets.store.schema.generation import GENERATIONS
    from narrative_cli.launch import launcher

    built: dict[str, int] = {}

    def launch(batch: str, count: int, asked: int) -> None:
        writing = {"worlds": asked, "writer": flags}
        jobs.run("build_batch", batch, {"configs": {"worlds": count}, "generated_storyworlds": writing})
        built[batch] = count

    def build(batch: str, count: int) -> None:
        before = store.checksum(GENERATIONS, batch)
        try:
            launch(batch, count, count)
        except FatalError:
            if store.checksum(GENERATIONS, batch) != before:
                # What was paid for before the stop is judged now, not left until the next run.
                launch(batch, count, 0)
            raise

    with launcher(store) as jobs:
        try:
            for worlds in steps:
                for batch, count in batches_for(store, worlds).items():
                    if built.get(batch) != count:
                        build(batch, count)
        except NarrativeError:
            if built:
                jobs.run("refresh_corpus")
            raise
        jobs.run("refresh_corpus")


def _say_estimate(found: "Estimate") -> None:
    rows = [
        (name, f"{use.requests:,.0f}", f"{use.prompt_tokens:,.0f}", f"{use.completion_tokens:,.0f}", cost)
        for name, use in (("likely", found.likely), ("at the limits", found.most))
        for cost in ["no price set" if use.cost is None else f"{use.cost:,.2f}"]
    ]
    say(f"{found.configs:,} configs are still to be written, and need about {found.storage_bytes / 1e6:,.1f} MB.")
    say_table(("", "requests", "prompt tokens", "completion tokens", "cost"), rows)
    note("Likely: each reply is as long as a procedural one, and passes. Tokens are counted as 4 characters.")
