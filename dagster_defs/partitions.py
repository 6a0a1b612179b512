"""The batches, and the two groups of assets: those built batch by batch, and those over the whole corpus."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import dagster as dg

from narrative_assets.settings import IMPORTED
from narrative_assets.store.table_store import default_settings

BATCHES = dg.StaticPartitionsDefinition([*default_settings().batch_names(), IMPORTED])

BATCH_GROUP, CORPUS_GROUP = "batches", "corpus"

# Unlike `eager`, this does not wait for every partition, most of which may never be built.
FOLLOWS_THE_BATCHES = (
    dg.AutomationCondition.any_deps_updated().since_last_handled()
    & ~dg.AutomationCondition.any_deps_in_progress()
    & ~dg.AutomationCondition.in_progress()
).with_label("follows the batches")

_AssetDecorator: TypeAlias = Callable[..., Callable[[Callable[..., Any]], dg.AssetsDefinition]]

_asset: _AssetDecorator = dg.asset
batch_asset: _AssetDecorator = partial(
    _asset, partitions_def=BATCHES, group_name=BATCH_GROUP, kinds={"parquet", "duckdb"}
)
corpus_asset: _AssetDecorator = partial(_asset, group_name=CORPUS_GROUP, automation_condition=FOLLOWS_THE_BATCHES)
