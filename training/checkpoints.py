"""Checkpoints: folders of safetensors with a checkpoint.json, which appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.store.table_store import TableStore

FORMAT_VERSION = 1
METADATA_FILE = "checkpoint.json"
T = TypeVar("T")


class Metadata(Struct, frozen=True):
    """The contents of checkpoint.json."""

    format_version: int
    job: str
    run_id: str
    stage: str
    step: int
    created: str
    seconds: float
    preset: str
    seed: int
    data_version: str
    config: dict[str, Any]
    metrics: dict[str, float]


class Checkpoint(Struct, frozen=True):
    """A checkpoint's folder and its metadata."""

    path: Path
    metadata: Metadata

    @property
    def step(self) -> int:
        """The training step at which it was saved."""
        return self.metadata.step


def read_checkpoint(path: Path, job: str | None = None) -> Checkpoint:
    """Read the checkpoint at `path`. With `job`, refuse one that another trainer wrote."""
    try:
        text = (path / METADATA_FILE).read_bytes()
        if msgspec.json.decode(text, type=_Versioned).format_version > FORMAT_VERSION:
            raise NarrativeError(f"The checkpoint {path} is newer than this release. Upgrade.")
        metadata = msgspec.json.decode(text, type=Metadata)
    except OSError as error:
        raise NarrativeError(f"{path} is no checkpoint: cannot read its {METADATA_FILE} ({error.strerror}).") from None
    except msgspec.MsgspecError as error:
        raise NarrativeError(f"{path / METADATA_FILE} is damaged ({error}). Restore it from a copy.") from None
    if job is not None and metadata.job != job:
        raise NarrativeError(f"{path} is a {metadata.job} checkpoint, not a {job} one.")
    return Checkpoint(path, metadata)


def read_json(path: Path, kind: type[T], remedy: str) -> T:
    """Decode one of a run's JSON files. The error for a missing or damaged one ends with `remedy`."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.MsgspecError) as error:
        raise NarrativeError(f"Cannot read {path} ({error}). {remedy}") from None


def latest_of_each_stage(run_folder: Path) -> list[Checkpoint]:
    """Return the newest checkpoint of each of a run's stages, in the order in which they were written."""
    found = [read_checkpoint(file.parent) for file in run_folder.glob(f"[!.]*/{METADATA_FILE}")]
    latest = {each.metadata.stage: each for each in sorted(found, key=lambda each: each.step)}
    return sorted(latest.values(), key=lambda each: each.metadata.seconds)


def find_checkpoint(job: str, path: Path | None = None, store: TableStore | None = None) -> Checkpoint:
    """Return the checkpoint at `path`, or else the result of the store's newest finished run of that job."""
    if path is not None:
        return read_checkpoint(path.expanduser(), job)
    with (store or TableStore.open()).connect() as connection:
        query = "SELECT path FROM checkpoints WHERE job = ? AND final ORDER BY created DESC LIMIT 1"
        rows = connection.execute(query, [job]).fetchall()
    if not rows:
        raise NarrativeError(f"The store has no finished {job} run. Make one with `narrative train {job}`.")
    return read_checkpoint(Path(rows[0][0]), job)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Write a folder atomically: yield a hidden one, which takes the name `path` if the block succeeds."""
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir(parents=True)
        yield temporary
        for file in (file for file in temporary.rglob("*") if file.is_file()):
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        discard(path)
        temporary.rename(path)
    except OSError as error:
        raise NarrativeError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def discard(path: Path) -> None:
    """Delete a folder. It is hidden first, so that nobody finds half of it."""
    if path.exists():
        hidden = path.with_name(f".{path.name}.old")
        shutil.rmtree(hidden, ignore_errors=True)
        shutil.rmtree(path.rename(hidden))


class _Versioned(Struct):
    format_version: int
