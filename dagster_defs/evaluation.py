"""The job that measures writers."""

import dagster as dg
from pydantic import Field

from dagster_defs.resources import StoreResource, Watcher
from dagster_defs.writers import MODEL_POOL, WriterFlags
from narrative_assets.evaluation import metrics, rollouts


class Trial(dg.Config):
    configs: int = Field(20, description="How many configs each writer gets.")
    rollouts: int = Field(3, description="How many worlds it writes for each.")
    writers: list[WriterFlags] | None = Field(None, description="Left empty, the writer of narrative.toml.")


@dg.op(pool=MODEL_POOL)
def evaluations(
    context: dg.OpExecutionContext, config: Trial, store: StoreResource, watcher: dg.ResourceParam[Watcher]
) -> list[str]:
    """Each writer's worlds for the same held-out configs, judged and written to `evaluations`."""
    opened = store.open()
    writers = [flags.settings(opened) for flags in config.writers or [WriterFlags.model_validate({})]]
    names = [rollouts.evaluate(opened, w, config.configs, config.rollouts, watcher.watch(context)) for w in writers]
    heading, *rows = metrics.table(opened, names)
    titles = [f"{number}. {title}" if 0 < number <= len(names) else title for number, title in enumerate(heading)]
    records = [dg.TableRecord(dict(zip(titles, row, strict=True))) for row in rows]
    figures = dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(title) for title in titles]))
    context.add_output_metadata({"evaluation ids": ", ".join(names), "figures": figures})
    return names


@dg.job
def evaluate() -> None:
    """Measures one or more writers on held-out configs. It adds nothing to the corpus."""
    evaluations()


defs = dg.Definitions(jobs=[evaluate])
