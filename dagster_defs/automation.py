"""What starts runs by itself: the schedule and the sensors."""

import dagster as dg

from dagster_defs.heartbeat import fail_dead_runs
from dagster_defs.jobs import build_batch
from dagster_defs.partitions import CORPUS_GROUP
from dagster_defs.resources import StoreResource
from narrative_assets.pipeline.backlog import next_batches
from narrative_assets.pipeline.inbox import arrivals
from narrative_assets.settings import IMPORTED

_PARTITION_TAG, _INBOX_TAG = "dagster/partition", "narrative/inbox_until"
_STATUS = dg.DagsterRunStatus
_UNFINISHED = [_STATUS.QUEUED, _STATUS.NOT_STARTED, _STATUS.STARTING, _STATUS.STARTED, _STATUS.CANCELING]
_RUNNING = dg.DefaultSensorStatus.RUNNING


def _in_progress(instance: dg.DagsterInstance) -> set[str]:
    runs = instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
    return {run.tags[_PARTITION_TAG] for run in runs if _PARTITION_TAG in run.tags}


@dg.schedule(cron_schedule="0 2 * * *", job=build_batch)
def daily_batches(context: dg.ScheduleEvaluationContext, store: StoreResource) -> list[dg.RunRequest] | dg.SkipReason:
    """Fills the next missing batches, as `[schedule]` says, and skips those that a run is building."""
    batches = next_batches(store.open(), _in_progress(context.instance))
    return [
        dg.RunRequest(partition_key=batch, run_config={"ops": {"configs": {"config": {"worlds": count}}}})
        for batch, count in batches.items()
    ] or dg.SkipReason("Every batch up to the target is built or in progress.")


@dg.sensor(job=build_batch, default_status=_RUNNING)
def inbox(context: dg.SensorEvaluationContext, store: StoreResource) -> dg.RunRequest | dg.SkipReason:
    """Imports the JSON files that are dropped into the store's `inbox` folder, and leaves them there."""
    if IMPORTED in _in_progress(context.instance):
        return dg.SkipReason("An import is in progress.")
    # From the last run that succeeded, so that the files of one that failed come again with the next to arrive.
    done = dg.RunsFilter(statuses=[_STATUS.SUCCESS], tags={"dagster/sensor_name": "inbox"})
    after = max((int(run.tags.get(_INBOX_TAG, 0)) for run in context.instance.get_runs(done, limit=1)), default=0)
    files, until = arrivals(store.open(), after)
    if not files:
        return dg.SkipReason("Nothing new is in the inbox.")
    return dg.RunRequest(
        run_key=str(until),
        partition_key=IMPORTED,
        run_config={"ops": {"generated_storyworlds": {"config": {"paths": list(map(str, files))}}}},
        tags={_INBOX_TAG: str(until)},
    )


@dg.sensor(default_status=_RUNNING)
def dead_runs(context: dg.SensorEvaluationContext, store: StoreResource) -> dg.SkipReason:
    """Fails the runs whose process has died, so that they are retried and hold up no others."""
    return dg.SkipReason(f"Runs found dead: {', '.join(fail_dead_runs(store.open(), context.instance)) or 'none'}.")


follow_batches = dg.AutomationConditionSensorDefinition(
    "follow_batches",
    target=dg.AssetSelection.groups(CORPUS_GROUP),
    default_status=_RUNNING,
    description="Refreshes the assets that span the batches after a batch is built.",
)

defs = dg.Definitions(schedules=[daily_batches], sensors=[follow_batches, inbox, dead_runs])
