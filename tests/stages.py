"""Single stages, for tests that look between them."""

from functools import partial

from narrative_assets.pipeline.graph import STAGES
from narrative_assets.pipeline.stage import StageContext
from narrative_assets.store import records


def run(name, store, batch="corpus", **context):
    [stage] = (stage for stage in STAGES if stage.name == name)
    return stage.run(StageContext(store, batch, **context))


judge_batch = partial(run, "validated_corpus")
trace_batch = partial(run, "transition_db")
sign_batch = partial(run, "world_signatures")
encode_batch = partial(run, "phase_vectors")


def write_as_older(store, table, part, rows):
    """Puts a file with other columns in a part's place, and no record of it, as an earlier release left them."""
    rows.write_parquet(store.path(table, part))
    records.forget(store.root, table, part)
