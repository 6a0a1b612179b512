"""`narrative eval`."""

from dataclasses import asdict
from typing import Annotated

import typer

from narrative_cli import writer_flags as flag
from narrative_cli.terminal import note, say_json, say_table

app = typer.Typer()


@app.command("eval")
def evaluate(
    configs: Annotated[int, typer.Option("--configs", "-n", min=1, help="Held-out configs for each model.")] = 20,
    rollouts: Annotated[int, typer.Option("--rollouts", "-r", min=1, help="Worlds for each config.")] = 3,
    writer: flag.Writer = None,
    model: Annotated[list[str] | None, typer.Option("--model", "-m", help=f"{flag.MODEL_HELP} Repeatable.")] = None,
    mode: Annotated[list[str] | None, typer.Option(metavar=flag.MODES, help=f"{flag.MODE_HELP} Repeatable.")] = None,
    base_url: flag.BaseUrl = None,
    api_key_env: flag.KeyVariable = None,
    temperature: flag.Temperature = None,
    max_tokens: flag.MaxTokens = None,
    prompt: flag.Prompt = None,
    instructions: flag.Instructions = None,
    language: flag.Language = None,
    examples: flag.Examples = None,
    inject: flag.Inject = None,
    concurrency: flag.Concurrency = None,
    batch_api: flag.BatchApi = None,
    max_cost: flag.MaxCost = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object per figure.")] = False,
) -> None:
    """Measure each model in each mode on the same configs. It fills `evaluations`, and leaves the corpus alone."""
    from narrative_assets.evaluation.metrics import figures, table
    from narrative_assets.generation.writers.registry import writer_settings
    from narrative_assets.store.table_store import TableStore
    from narrative_cli.launch import launcher

    shared = flag.given(
        inject,
        prompt,
        instructions=instructions,
        language=language,
        name=writer,
        base_url=base_url,
        api_key_env=api_key_env,
        temperature=temperature,
        max_tokens=max_tokens,
        examples=examples,
        concurrency=concurrency,
        batch_api=batch_api,
        max_cost=max_cost,
    )
    models, modes = (list(dict.fromkeys(listed)) if listed else (None,) for listed in (model, mode))
    writers = [shared | flag.given(None, model=name, mode=way) for name in models for way in modes]
    store = TableStore.create()
    for flags in writers:
        # Before launching, so that a URL with a secret in it never reaches Dagster's history.
        writer_settings(store, flags)
    with launcher(store) as jobs:
        trial = {"configs": configs, "rollouts": rollouts, "writers": writers}
        names = jobs.run("evaluate", ops={"evaluations": trial}).output_for_node("evaluations")
    if as_json:
        for figure in (figure for name in names for figure in figures(store, name)):
            say_json(asdict(figure))
    else:
        heading, *rows = table(store, names)
        say_table(heading, rows)
        note("Brackets hold 95% intervals over the configs. Each rollout is a row of `evaluations`.")
