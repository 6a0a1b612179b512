"""A run's rows of `training_metrics`, and their copy in Weights & Biases if one is asked for."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.store.schema.training import TRAINING_METRICS
from narrative_assets.store.table_store import TableStore

_FLUSH_SECONDS = 3.0


class MetricLog:
    """A step and metric has one row: logging it again replaces it."""

    def __init__(self, store: TableStore, job: str, run_id: str) -> None:
        self._store, self._job, self._run_id = store, job, run_id
        self._written = store.read(TRAINING_METRICS, run_id)
        self._pending: list[dict[str, Any]] = []
        self._flushed = 0.0

    def add(self, stage: str, step: int, metrics: Mapping[str, float], seconds: float) -> None:
        place = {"job": self._job, "run_id": self._run_id, "stage": stage, "step": step, "seconds": seconds}
        self._pending += [place | {"metric": name, "value": value} for name, value in metrics.items()]
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            rows = pl.concat([self._written, TRAINING_METRICS.frame(self._pending)])
            self._pending = []
            self._write(rows.unique(["stage", "step", "metric"], keep="last", maintain_order=True))

    def forget_after(self, stage: str, step: int) -> None:
        self.flush()
        kept = self._written.filter((pl.col("stage") != stage) | (pl.col("step") <= step))
        if len(kept) < len(self._written):
            self._write(kept)

    def _write(self, rows: pl.DataFrame) -> None:
        self._store.write(TRAINING_METRICS, self._run_id, rows)
        self._written, self._flushed = rows, time.monotonic()


class WandbMirror:
    """Each stage has its own step axis, since the one that W&B keeps cannot go back when a run resumes."""

    def __init__(self, project: str, run_id: str, config: dict[str, Any], folder: Path) -> None:
        import wandb

        self._stages: set[str] = set()
        try:
            self._run = wandb.init(project=project, id=run_id, resume="allow", config=config, dir=folder)
        except wandb.Error as error:
            raise NarrativeError(f"Weights & Biases: {error} Log in, or leave wandb_project empty.") from error

    def add(self, stage: str, step: int, metrics: Mapping[str, float]) -> None:
        if stage not in self._stages:
            self._stages.add(stage)
            self._run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
        self._run.log({f"{stage}/{name}": value for name, value in {**metrics, "step": step}.items()})

    def close(self) -> None:
        self._run.finish()
