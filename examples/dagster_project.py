"""A Dagster project that has its own executor, `duckdb` resource and `configs` asset, and takes in our assets.

Serve it with: dagster dev -f examples/dagster_project.py
"""

import os

import dagster as dg

import narrative_assets as na
from dagster_defs import build_definitions

HOME = os.environ.get("NARRATIVE_HOME", "data")


@dg.asset(required_resource_keys={"duckdb"})
def configs(context: dg.AssetExecutionContext) -> str:
    """The project's own asset, which has the name of one of ours."""
    return f"read from {context.resources.duckdb}"


@dg.asset(deps=[dg.AssetKey(["stories", "corpus_splits"])])
def training_set_size() -> int:
    """The project's own asset, downstream of the corpus."""
    return na.Store.open(HOME).sql("FROM corpus JOIN splits USING (batch, world_id) WHERE split = 'train'").height


defs = dg.Definitions.merge(
    dg.Definitions(
        assets=[configs, training_set_size],
        jobs=[dg.define_asset_job("nightly", [configs, training_set_size])],
        resources={"duckdb": "the project's warehouse"},
        executor=dg.multiprocess_executor,
    ),
    build_definitions(HOME, key_prefix="stories"),
)
