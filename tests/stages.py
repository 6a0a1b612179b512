"""Single stages, for tests that look between them."""

from functools import partial

from narrative_assets.pipeline.graph import STAGES
from narrative_assets.pipeline.stage import StageContext


def run(name, store, batch="corpus", **context):
    [stage] = (stage for stage in STAGES if stage.name == name)
    return stage.run(StageContext(store, batch, **context))


judge_batch = partial(run, "validated_corpus")
trace_batch = partial(run, "transition_db")
sign_batch = partial(run, "world_signatures")
encode_batch = partial(run, "phase_vectors")
