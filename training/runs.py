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
from msgspec import Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.store.files import write_bytes
from narrative_assets.store.schema.training import CHECKPOINTS
from narrative_assets.store.table_store import TableStore
from training import checkpoints
from training.checkpoints import Checkpoint
from training.metrics import MetricLog, WandbMirror
from training.settings import S

RECORD_FILE = "run.json"


class ResultTable(Struct, frozen=True):
    """A table for the UI and the terminal. Its cells are shown as plain text, whatever they hold."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


# What a step has to show, by title.
Results: TypeAlias = Mapping[str, int | float | str | ResultTable]


class Record(Struct):
    """run.json. `results` has an entry for each step that has returned."""

    job: str
    run_id: str
    preset: str
    config: dict[str, Any]
    data_version: str = ""
    seconds: float = 0.0
    results: dict[str, dict[str, int | float | str | ResultTable]] = {}
    finished: bool = False


class Observer(Protocol):
    """Whoever watches a step while it runs."""

    def progress(self, done: int, total: int) -> None: ...
    def figures(self, stage: str, step: int, metrics: Mapping[str, float]) -> None: ...
    def show(self, results: Results) -> None: ...


class Unobserved:
    def progress(self, done: int, total: int) -> None: ...
    def figures(self, stage: str, step: int, metrics: Mapping[str, float]) -> None: ...
    def show(self, results: Results) -> None: ...


def run_folder(store: TableStore, job: str, run_id: str) -> Path:
    return store.root / "checkpoints" / job / run_id


def read_record(folder: Path) -> Record:
    try:
        return msgspec.json.decode((folder / RECORD_FILE).read_bytes(), type=Record)
    except (OSError, msgspec.MsgspecError) as error:
        raise NarrativeError(f"Cannot read {folder / RECORD_FILE} ({error}). Restore it, or remove the run.") from None


class Run(Generic[S]):
    """`folder` is the run's own: steps hand their data to later ones through files in it."""

    def __init__(self, store: TableStore, record: Record, settings: S, observer: Observer | None = None) -> None:
        self.store, self.record, self.settings = store, record, settings
        self.run_id = record.run_id
        self.folder = run_folder(store, record.job, record.run_id)
        self.observer: Observer = observer or Unobserved()
        self._log = MetricLog(store, record.job, record.run_id)
        self._mirror: WandbMirror | None = None
        self._origin = time.monotonic() - record.seconds

    @property
    def seconds(self) -> float:
        """The time spent so far, over all starts, less what kills have cost."""
        return time.monotonic() - self._origin

    def set_data_version(self, version: str) -> None:
        self.record.data_version = version
        self.write_record()

    def log(self, stage: str, step: int, metrics: Mapping[str, float], total: int | None = None) -> None:
        """Record the figures of a step, counted from 1. It stops the run if one is not finite."""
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
        found = checkpoints.latest_of_each_stage(self.folder)
        return next((each for each in found if each.metadata.stage == stage), None)

    def resume(self, stage: str) -> Checkpoint | None:
        """The checkpoint to go on from. The metrics of later steps are dropped, since they will be taken again."""
        checkpoint = self.latest(stage)
        self._log.forget_after(stage, checkpoint.step if checkpoint else -1)
        return checkpoint

    def save(
        self, stage: str, step: int, write: Callable[[Path], object], metrics: Mapping[str, float] | None = None
    ) -> Checkpoint:
        """`write` fills the folder that it is given. The new checkpoint replaces the stage's earlier one."""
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
        with checkpoints.whole_folder(path) as temporary:
            write(temporary)
            (temporary / checkpoints.METADATA_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(metadata)))
        self.list_checkpoints()
        for older in set(self.folder.glob(f"{stage}-[0-9]*")) - {path}:
            checkpoints.discard(older)
        return Checkpoint(path, metadata)

    def annotate(self, checkpoint: Checkpoint, metrics: Mapping[str, float]) -> None:
        """Add figures that were measured after it was saved."""
        metadata = msgspec.structs.replace(checkpoint.metadata, metrics={**checkpoint.metadata.metrics, **metrics})
        write_bytes(checkpoint.path / checkpoints.METADATA_FILE, msgspec.json.format(msgspec.json.encode(metadata)))
        self.list_checkpoints()

    def list_checkpoints(self) -> None:
        """Make the run's part of `checkpoints` say what is on disk."""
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
        self.record.seconds = self.seconds
        write_bytes(self.folder / RECORD_FILE, msgspec.json.format(msgspec.json.encode(self.record)))

    @contextmanager
    def recording(self) -> Iterator[None]:
        """What was logged inside it is written on leaving, after an error too."""
        try:
            yield
        finally:
            self._log.flush()
            if self._mirror is not None:
                self._mirror.close()
                self._mirror = None
