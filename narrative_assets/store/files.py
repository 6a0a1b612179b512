"""Writing files so that a reader sees the whole old one or the whole new one."""

import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from polars.exceptions import ComputeError

from narrative_assets.errors import NarrativeError

# A temporary file this old belongs to a process that has died.
_ABANDONED_SECONDS = 3600


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    with replacing_all([path]) as (temporary,):
        yield temporary


@contextmanager
def replacing_all(
    paths: Sequence[Path], swapping: Callable[[list[Path]], AbstractContextManager[object]] = nullcontext
) -> Iterator[list[Path]]:
    """Yield temporary paths that replace `paths` if the block succeeds.

    All are written before any is replaced, in their order, so a full disk leaves every one of them as it was.
    They are replaced inside `swapping`, which is given the temporary paths.
    """
    temporaries = [path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.tmp" for path in paths]
    try:
        try:
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
            yield temporaries
            for temporary in temporaries:
                with temporary.open("r+b") as written:
                    os.fsync(written.fileno())
            with swapping(temporaries):
                for temporary, path in zip(temporaries, paths, strict=True):
                    temporary.replace(path)
        finally:
            for temporary in filter(Path.exists, temporaries):
                temporary.unlink()
    except (OSError, ComputeError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise NarrativeError(f"Cannot write {paths[-1]}: {cause}.") from error


def sweep(root: Path) -> None:
    """Remove what killed writers have left among a store's tables and beside its index."""
    for temporary in (*root.glob("tables/*/.*.tmp"), *root.glob("index/**/.*.tmp")):
        with suppress(FileNotFoundError):
            if time.time() - temporary.stat().st_mtime > _ABANDONED_SECONDS:
                temporary.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file atomically."""
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def write_output(path: Path, data: bytes) -> None:
    """Write to a path that the user names. A link, a pipe or a device is written through, not replaced."""
    if not path.is_symlink() and (path.is_file() or not path.exists()):
        return write_bytes(path, data)
    try:
        path.write_bytes(data)
    except OSError as error:
        raise NarrativeError(f"Cannot write {path}: {error.strerror}.") from error


def checksum(path: Path) -> str | None:
    """Return a short SHA-256 of a file, or None if there is no such file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except FileNotFoundError:
        return None
    except OSError as error:
        raise NarrativeError(f"Cannot read {path}: {error.strerror}.") from error
