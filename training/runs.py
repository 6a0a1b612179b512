"""A training run, as its steps see it: settings, a folder, metrics and checkpoints."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, Protocol, TypeAlias

import msgspec
import polars as pl
from msgspec import Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.store.files import write_bytes
from narrative_assets.store.schema.training import CHECKPOINTS, TRAINING_METRICS
from narrative_assets.store.table_store import TableStore
from training import checkpoints
from training.checkpoints import Checkpoint
from training.settings import S

_FLUSH_SECONDS = 3.0
RECORD_FILE = "run.json"


class MetricLog:
    """Buffers and writes a run's metrics. A step and metric has one row: logging it again replaces it."""

    def __init__(self, store: TableStore, job: str, run_id: str) -> None:
        self._store, self._job, self._run_id = store, job, run_id
        self._written = store.read(TRAINING_METRICS, run_id)
        self._pending: list[dict[str, Any]] = []
        self._flushed = 0.0

    def add(self, stage: str, step: int, metrics: Mapping[str, float], seconds: float) -> None:
        """Buffer a step's metrics, and flush every few seconds."""
        place = {"job": self._job, "run_id": self._run_id, "stage": stage, "step": step, "seconds": seconds}
        self._pending += [place | {"metric": name, "value": value} for name, value in metrics.items()]
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Write the buffered rows to the store."""
        if self._pending:
            rows = pl.concat([self._written, TRAINING_METRICS.frame(self._pending)])
            self._pending = []
            self._write(rows.unique(["stage", "step", "metric"], keep="last", maintain_order=True))

    def forget_after(self, stage: str, step: int) -> None:
        """Drop the stage's rows from after that step."""
        self.flush()
        kept = self._written.filter((pl.col("stage") != stage) | (pl.col("step") <= step))
        if len(kept) < len(self._written):
            self._write(kept)

    def _write(self, rows: pl.DataFrame) -> None:
        self._store.write(TRAINING_METRICS, self._run_id, rows)
        self._written, self._flushed = rows, time.monotonic()


class WandbMirror:
    """Copies metrics to W&B. Each stage has its own step axis, since W&B's cannot go back when a run resumes."""

    def __init__(self, project: str, run_id: str, config: dict[str, Any], folder: Path) -> None:
        import wandb

        self._stages: set[str] = set()
        try:
            self._run = wandb.init(project=project, id=run_id, resume="allow", config=config, dir=folder)
        except wandb.Error as error:
            raise NarrativeError(f"Weights & Biases: {error} Log in, or leave wandb_project empty.") from error

    def add(self, stage: str, step: int, metrics: Mapping[str, float]) -> None:
        """Send a step's metrics."""
        if stage not in self._stages:
            self._stages.add(stage)
            self._run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
        self._run.log({f"{stage}/{name}": value for name, value in {**metrics, "step": step}.items()})

    def close(self) -> None:
        """Finish the W&B run."""
        self._run.finish()


class ResultTable(Struct, frozen=True):
    """A table for the UI and the terminal. Its cells are shown as plain text, whatever they hold."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


# What a step has to show, by title.
Results: TypeAlias = Mapping[str, int | float | str | ResultTable]


class RunRecord(Struct):
    """The contents of run.json. `results` has an entry for each step that has returned."""

    job: str
    run_id: str
    preset: str
    config: dict[str, Any]
    data_version: str = ""
    seconds: float = 0.0
    results: dict[str, dict[str, int | float | str | ResultTable]] = {}
    finished: bool = False


class Observer(Protocol):
    """Receives a step's progress, metrics and results while it runs."""

    def progress(self, done: int, total: int) -> None:
        """Report how much of the step is done."""

    def figures(self, stage: str, step: int, metrics: Mapping[str, float]) -> None:
        """Report the metrics of one training step."""

    def show(self, results: Results) -> None:
        """Report results before the step has ended."""


class _NullObserver:
    def progress(self, done: int, total: int) -> None: ...
    def figures(self, stage: str, step: int, metrics: Mapping[str, float]) -> None: ...
    def show(self, results: Results) -> None: ...


def run_folder(store: TableStore, job: str, run_id: str) -> Path:
    """Return the folder that holds a run's record, data and checkpoints."""
    return store.root / "checkpoints" / job / run_id


def read_record(folder: Path) -> RunRecord:
    """Read the run.json in a run's folder."""
    return checkpoints.read_json(folder / RECORD_FILE, RunRecord, "Restore it, or remove the run.")


class Run(Generic[S]):
    """A training run in progress. Its steps hand their data to later ones through files in `folder`."""

    def __init__(self, store: TableStore, record: RunRecord, settings: S, observer: Observer | None = None) -> None:
        self.store, self.record, self.settings = store, record, settings
        self.run_id = record.run_id
        self.folder = run_folder(store, record.job, record.run_id)
        self.observer: Observer = observer or _NullObserver()
        self._log = MetricLog(store, record.job, record.run_id)
        self._mirror: WandbMirror | None = None
        self._origin = time.monotonic() - record.seconds

    @property
    def seconds(self) -> float:
        """The time spent so far, over all starts, less what kills have cost."""
        return time.monotonic() - self._origin

    def set_data_version(self, version: str) -> None:
        """Record the content id of the training data."""
        self.record.data_version = version
        self.write_record()

    def log(self, stage: str, step: int, metrics: Mapping[str, float], total: int | None = None) -> None:
        """Record the metrics of a step, counted from 1. It stops the run if one is not finite."""
        figures = {name: float(value) for name, value in metrics.items()}
        if broken := [f"{name} is {value}" for name, value in figures.items() if not math.isfinite(value)]:
            raise NarrativeError(
                f"Training stopped at step {step} of {stage}, where {broken[0]}. "
                f"The checkpoints in {self.folder} are from before that. Try a lower learning rate."
            )
        self._log.add(stage, step, figures, self.seconds)
        if self.settings.wandb_project:
            project = self.settings.wandb_project
            self._mirror = self._mirror or WandbMirror(project, self.run_id, self.record.config, self.folder)
            self._mirror.add(stage, step, figures)
        self.observer.figures(stage, step, figures)
        if total is not None:
            self.observer.progress(step, total)

    def latest(self, stage: str) -> Checkpoint | None:
        """Return the stage's newest checkpoint, if it has one."""
        found = checkpoints.latest_of_each_stage(self.folder)
        return next((each for each in found if each.metadata.stage == stage), None)

    def resume(self, stage: str) -> Checkpoint | None:
        """Return the checkpoint to resume from, and drop the metrics of later steps, which will be taken again."""
        checkpoint = self.latest(stage)
        self._log.forget_after(stage, checkpoint.step if checkpoint else -1)
        return checkpoint

    def save(
        self, stage: str, step: int, write: Callable[[Path], object], metrics: Mapping[str, float] | None = None
    ) -> Checkpoint:
        """Save a checkpoint in place of the stage's earlier one. `write` fills the folder that it is given."""
        # First, so that no checkpoint is ever ahead of the metrics.
        self._log.flush()
        self.write_record()
        record, path = self.record, self.folder / f"{stage}-{step:06}"
        metadata = checkpoints.Metadata(
            checkpoints.FORMAT_VERSION,
            record.job,
            record.run_id,
            stage,
            step,
            datetime.now(UTC).isoformat(timespec="milliseconds"),
            record.seconds,
            record.preset,
            self.settings.seed,
            record.data_version,
            record.config,
            {name: float(value) for name, value in (metrics or {}).items()},
        )
        with checkpoints.atomic_folder(path) as temporary:
            write(temporary)
            (temporary / checkpoints.METADATA_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(metadata)))
        self.list_checkpoints()
        for older in set(self.folder.glob(f"{stage}-[0-9]*")) - {path}:
            checkpoints.discard(older)
        return Checkpoint(path, metadata)

    def annotate(self, checkpoint: Checkpoint, metrics: Mapping[str, float]) -> None:
        """Add metrics to a checkpoint that was saved before they were measured."""
        metadata = msgspec.structs.replace(checkpoint.metadata, metrics={**checkpoint.metadata.metrics, **metrics})
        write_bytes(checkpoint.path / checkpoints.METADATA_FILE, msgspec.json.format(msgspec.json.encode(metadata)))
        self.list_checkpoints()

    def list_checkpoints(self) -> None:
        """Rewrite the run's rows of the table `checkpoints` from what is on disk."""
        found = checkpoints.latest_of_each_stage(self.folder)
        rows = [
            {name: value for name, value in msgspec.structs.asdict(each.metadata).items() if name in CHECKPOINTS.schema}
            | {
                "path": each.path.relative_to(self.store.root).as_posix(),
                "final": self.record.finished and each is found[-1],
                "metrics": json.dumps(each.metadata.metrics),
            }
            for each in found
        ]
        self.store.write(CHECKPOINTS, self.run_id, CHECKPOINTS.frame(rows))

    def write_record(self) -> None:
        """Write run.json, with the time spent so far."""
        self.record.seconds = self.seconds
        write_bytes(self.folder / RECORD_FILE, msgspec.json.format(msgspec.json.encode(self.record)))

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Flush the metrics when the block ends, after an error too."""
        try:
            yield
        finally:
            self._log.flush()
            if self._mirror is not None:
                self._mirror.close()
                self._mirror = None
