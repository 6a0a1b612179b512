"""The jobs that build the corpus."""

import dagster as dg

from dagster_defs.partitions import BATCH_GROUP, CORPUS_GROUP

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

defs = dg.Definitions(jobs=[build_batch, refresh_corpus])
