"""Which batches a step works on, and what must have been built before it can."""

import dagster as dg

from dagster_defs.namespace import Namespace
from narrative_assets.errors import NarrativeError
from narrative_assets.pipeline.graph import STAGES
from narrative_assets.pipeline.stage import Stage
from narrative_assets.pipeline.status import corpus_behind, unfinished
from narrative_assets.settings import IMPORTED
from narrative_assets.store.batches import is_numbered, outside_batches
from narrative_assets.store.schema.generation import CONFIGS
from narrative_assets.store.table_store import TableStore

BUILD_BATCH, REFRESH_CORPUS = "build_batch", "refresh_corpus"
BATCH_TAG = "narrative/batch"
NO_IMPORTS = "Nothing has been imported. Put JSON files in the store's `inbox` folder, or run `narrative import`."


def has_partitions(context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> bool:
    """Say whether the run was launched with a partition, or with a range of them."""
    return bool(context.has_partition_key or context.has_partition_key_range)


def batches_of(store: TableStore, context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> list[str]:
    """List a run's batches. `imported` stands for all that came from outside, unless the run's tag names some."""
    if not has_partitions(context):
        raise NarrativeError("This asset is built batch by batch. Choose a partition, such as 0000, and launch again.")
    keys = [context.partition_key] if context.has_partition_key else context.partition_keys
    return [batch for key in keys for batch in (_outside(store, context) if key == IMPORTED else [key])]


def narrow_to_unfinished(store: TableStore, context: dg.AssetExecutionContext) -> None:
    """After an import, keep the run's later steps and checks from reading the outside batches that are finished."""
    outside = outside_batches(store)
    # A run without any batch would say that nothing has been imported.
    context.instance.add_run_tags(context.run.run_id, {BATCH_TAG: " ".join(unfinished(store, outside) or outside[-1:])})


def _outside(store: TableStore, context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> list[str]:
    # `context.run` lacks a tag that an earlier step has added.
    tags = (context.instance.get_run_by_id(context.run.run_id) or context.run).tags
    return tags.get(BATCH_TAG, "").split() or outside_batches(store)


def require_upstream(names: Namespace, context: dg.AssetExecutionContext, store: TableStore, stage: Stage) -> None:
    """Raise if the stage would read what neither this run nor an earlier one has built."""
    selected = context.job_def.asset_layer.executable_asset_keys
    left_out = [each for each in upstream(stage.deps) if names.key(each.name) not in selected]
    if not stage.per_batch:
        spanning = [each.name for each in left_out if not each.per_batch]
        if spanning and (behind := [name for name in corpus_behind(store) if name in spanning]):
            raise NarrativeError(
                f"`{behind[0]}` is behind the batches. Materialize it first, or launch `{names.name(REFRESH_CORPUS)}`."
            )
        return
    batches = batches_of(store, context)
    for earlier in left_out:
        for table in earlier.tables[:1]:
            # Worlds from outside need no configs.
            needed = [batch for batch in batches if table is not CONFIGS or is_numbered(batch)]
            if table is not CONFIGS and not batches:
                raise NarrativeError(NO_IMPORTS)
            if unbuilt := sorted(set(needed).difference(store.parts(table))):
                raise NarrativeError(
                    f"Batch {unbuilt[0]} has no `{earlier.name}` yet. Materialize that first, or launch "
                    f"`{names.name(BUILD_BATCH)}`, which builds a batch's assets in order."
                )


def upstream(deps: tuple[str, ...]) -> list[Stage]:
    """List the named stages and all that they rest on, in the order in which they run."""
    wanted = set(deps)
    for earlier in reversed(STAGES):
        wanted.update(earlier.deps if earlier.name in wanted else ())
    return [each for each in STAGES if each.name in wanted]
