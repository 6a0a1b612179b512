"""The jobs that build the corpus, and what starts them."""

import dagster as dg

from dagster_defs.partitions import BATCH_GROUP, CORPUS_GROUP
from dagster_defs.resources import StoreResource
from narrative_assets.pipeline.backlog import next_batches

_PARTITION_TAG = "dagster/partition"

build_batch = dg.define_asset_job(
    "build_batch",
    dg.AssetSelection.groups(BATCH_GROUP),
    description="Builds one batch from its configs to its vectors. Launch a backfill of it to build many.",
)

refresh_corpus = dg.define_asset_job(
    "refresh_corpus",
    dg.AssetSelection.groups(CORPUS_GROUP),
    description="Brings all that spans the batches up to date.",
)


@dg.schedule(cron_schedule="0 2 * * *", job=build_batch)
def daily_batches(context: dg.ScheduleEvaluationContext, store: StoreResource) -> list[dg.RunRequest] | dg.SkipReason:
    """Fills the next missing batches, `schedule.batches_per_day` of them, and skips those that a run is building."""
    # Runs come newest first, so reversing them leaves each batch with its latest.
    runs = [run for run in reversed(context.instance.get_runs()) if _PARTITION_TAG in run.tags]
    latest = {run.tags[_PARTITION_TAG]: run for run in runs}
    running = {run.tags[_PARTITION_TAG] for run in runs if not run.is_finished}
    batches = next_batches(store.open(), running, {batch for batch, run in latest.items() if run.is_success})
    return [dg.RunRequest(partition_key=batch) for batch in batches] or dg.SkipReason(
        "Every batch is full or in progress."
    )


follow_batches = dg.AutomationConditionSensorDefinition(
    "follow_batches",
    target=dg.AssetSelection.groups(CORPUS_GROUP),
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Refreshes the assets that span the batches after a batch is built.",
)

defs = dg.Definitions(jobs=[build_batch, refresh_corpus], schedules=[daily_batches], sensors=[follow_batches])
