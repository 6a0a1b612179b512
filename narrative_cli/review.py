"""`narrative review`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from narrative_cli import writer_flags as flag
from narrative_cli.terminal import note, say, say_json, say_table

if TYPE_CHECKING:
    from narrative_assets.generation.writers.model import Usage

app = typer.Typer()


@app.command()
def review(
    worlds: Annotated[int | None, typer.Option("--worlds", "-n", min=1, help="How many, 20 by default.")] = None,
    plays: Annotated[int | None, typer.Option(min=1, help="Plays of each world, 2 by default.")] = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", help="Which worlds; by default, `accepted`.")] = None,
    writer: Annotated[str | None, typer.Option(metavar="openai|local", help="How the model is reached.")] = None,
    model: Annotated[str | None, typer.Option("--model", "-m", help=flag.MODEL_HELP)] = None,
    base_url: flag.BaseUrl = None,
    api_key_env: flag.KeyVariable = None,
    temperature: Annotated[float | None, typer.Option(help="0 by default.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The limit on a review.")] = None,
    concurrency: flag.Concurrency = None,
    batch_api: flag.BatchApi = None,
    max_cost: flag.MaxCost = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the tokens and the cost.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object per play, with its quotes.")] = False,
) -> None:
    """Have a chat model score sampled plays of stored worlds. It fills `reviews`, and changes no verdict."""
    from narrative_assets.evaluation.review import estimate_review, summary
    from narrative_assets.evaluation.reviewer import Reviewer
    from narrative_assets.store.schema.reviews import CRITERIA, REVIEWS
    from narrative_assets.store.table_store import TableStore

    flags = flag.given(
        None,
        worlds=worlds,
        plays=plays,
        where=where,
        name=writer,
        model=model,
        base_url=base_url,
        api_key_env=api_key_env,
        temperature=temperature,
        max_tokens=max_tokens,
        concurrency=concurrency,
        batch_api=batch_api,
        max_cost=max_cost,
    )
    store = TableStore.open()
    # Before launching, so that a URL with a secret in it never reaches Dagster's history.
    Reviewer.of(store, flags)
    if dry_run:
        _say_estimate(estimate_review(store, flags), as_json)
        return
    from dagster_defs.reviews import REVIEW_JOB
    from narrative_cli.launch import launcher

    with launcher(store) as jobs:
        rows = jobs.run(REVIEW_JOB, ops={REVIEWS.name: flags}).output_for_node(REVIEWS.name)
    if as_json:
        for row in rows:
            say_json(row)
    else:
        columns = ("world_id", "play", "status", *CRITERIA, "score", "quotes_found")
        say_table(columns, ([row[name] for name in columns] for row in rows))
    note(summary(REVIEWS.frame(rows)))
    if unscored := next((row for row in rows if row["error"]), None):
        note(f"The first play without a score is of {unscored['world_id']}: {unscored['error']}")


def _say_estimate(most: "Usage", as_json: bool) -> None:
    if as_json:
        say_json(asdict(most))
        return
    cost = "No price is set." if most.cost is None else f"That would cost {most.cost:,.2f}."
    say(
        f"Requests still to send: {most.requests:,.0f}, with about {most.prompt_tokens:,.0f} prompt tokens "
        f"and at most {most.completion_tokens:,.0f} completion tokens. {cost}"
    )
