"""Putting a finished export into a folder that may hold an earlier one, and the user's own files."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from narrative_assets.errors import NarrativeError
from narrative_assets.export.card import CARD
from narrative_assets.store.files import checksum, replacing

# The export's kind, then the checksum and name of each file that it wrote. Only those are ever replaced or removed.
RECORD = ".narrative-export"


@contextmanager
def staged(folder: Path, kind: str) -> Iterator[Path]:
    """Yield an empty folder whose files replace the earlier export if the block succeeds."""
    try:
        if folder.exists() and not folder.is_dir():
            raise NarrativeError(f"{folder} is a file. An export needs a folder.")
        # On the folder's own file system, so that moving the files is only renaming them.
        work = folder / f"{RECORD}.tmp" if folder.exists() else folder.with_name(f".{folder.name}{RECORD}.tmp")
        with _staging_folder(work, folder) as files:
            _check_overwrites(folder, _recorded(folder, kind), [CARD])
            yield files
            _commit(files, folder, kind)
    except OSError as error:
        raise NarrativeError(f"Cannot export to {folder}: {error.strerror or error}.") from error


def untracked_files(folder: Path, kind: str, pattern: str) -> list[str]:
    """List the files that match the pattern and are no part of the export."""
    ours = _names(_recorded(folder, kind))
    return sorted(path.name for path in folder.glob(pattern) if path.name not in ours)


@contextmanager
def _staging_folder(work: Path, folder: Path) -> Iterator[Path]:
    work.mkdir(parents=True, exist_ok=True)
    lock, files = FileLock(work / "lock"), work / "files"
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise NarrativeError(f"Another export is writing to {folder}. Wait for it, or choose another folder.") from None
    try:
        if files.exists():
            shutil.rmtree(files)  # Left by an export that was killed.
        files.mkdir()
        yield files
    finally:
        shutil.rmtree(work, ignore_errors=True)
        lock.release()


def _commit(files: Path, folder: Path, kind: str) -> None:
    written = (path for path in files.rglob("*") if path.is_file())
    new = {f"{checksum(path)} {path.relative_to(files).as_posix()}" for path in written}
    if not folder.exists():
        _record(files, kind, new)
        files.rename(folder)
        return
    old = _recorded(folder, kind)
    _check_overwrites(folder, old, _names(new))
    # While files move, both exports are on record, so that a later one can clear up after a crash.
    _record(folder, kind, old | new)
    try:
        _swap(files, folder, kind, old, new)
    except KeyboardInterrupt:
        _swap(files, folder, kind, old, new)
        raise


def _swap(files: Path, folder: Path, kind: str, old: set[str], new: set[str]) -> None:
    """Move the new export's files into the folder, and remove the stale ones.

    It is safe to do twice. The card goes first and comes last, so a folder that has one holds a whole export.
    """
    names = _names(new)
    if (files / CARD).exists():
        (folder / CARD).unlink(missing_ok=True)
    stale = _names(old) - names
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    for name in [*(names - {CARD}), CARD]:
        if (files / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            (files / name).replace(folder / name)
    for inner in {(folder / name).parent for name in stale} - {folder}:
        with suppress(OSError):  # It stays if it still holds anything.
            inner.rmdir()
    _record(folder, kind, new)


def _check_overwrites(folder: Path, recorded: set[str], names: Iterable[str]) -> None:
    ours = _names(recorded)
    for name in ours:
        if (found := checksum(folder / name)) and f"{found} {name}" not in recorded:
            raise NarrativeError(
                f"{folder / name} has been edited since it was exported. Move it away, or choose another folder."
            )
    for name in names:
        if name not in ours and ((folder / name).exists() or (folder / name).is_symlink()):
            raise NarrativeError(
                f"{folder / name} is not from an export, and would be lost. Move it away, or choose another folder."
            )


def _recorded(folder: Path, kind: str) -> set[str]:
    if not (folder / RECORD).exists():
        return set()
    earlier, *entries = (folder / RECORD).read_text(encoding="utf-8", errors="replace").splitlines() or [""]
    paths = (PurePosixPath(entry.partition(" ")[2]) for entry in entries)
    # A folder may come from someone else, and its record must not reach outside it.
    if not earlier.isalpha() or any(path.is_absolute() or not path.parts or ".." in path.parts for path in paths):
        raise NarrativeError(f"{folder / RECORD} is damaged. Choose another folder.")
    if earlier != kind:
        raise NarrativeError(f"{folder} holds an export of {earlier}. Choose another folder for {kind}.")
    return set(entries)


def _record(folder: Path, kind: str, entries: set[str]) -> None:
    with replacing(folder / RECORD) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in (kind, *sorted(entries)))


def _names(entries: set[str]) -> set[str]:
    return {entry.partition(" ")[2] for entry in entries}
