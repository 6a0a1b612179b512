"""The stages in order. The assets, `build`, `status`, `repair` and the dry run all follow this list."""

from narrative_assets.pipeline.stage import Stage
from narrative_assets.pipeline.stages import (
    configs,
    generate,
    metrics,
    minhash,
    phase_index,
    phase_vectors,
    report,
    splits,
    transitions,
    validate,
)

STAGES: list[Stage] = [
    configs.STAGE,
    generate.STAGE,
    validate.STAGE,
    transitions.STAGE,
    minhash.STAGE,
    phase_vectors.STAGE,
    metrics.BATCH_STAGE,
    phase_index.STAGE,
    splits.STAGE,
    metrics.CORPUS_STAGE,
    report.STAGE,
]


def stages(*, per_batch: bool) -> list[Stage]:
    """List the stages that are built batch by batch, or those that span the corpus."""
    return [stage for stage in STAGES if stage.per_batch == per_batch]
