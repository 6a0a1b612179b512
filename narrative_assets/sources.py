"""The user's own files, as the documents that they hold."""

import codecs
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld import decoding
from narrative_assets.storyworld.diagnostics import StoryworldError, refusal
from narrative_assets.storyworld.text_files import decode_text, read_file, shown_path

SUFFIXES = (".json", ".jsonl", ".ndjson")
_EXPORT_NAMES = (
    *(f"{split}{ending}" for split in ("train", "validation", "test") for ending in (".jsonl", "-*.parquet")),
    "transitions.jsonl",
    "configs.jsonl",
)
# Each kind of export has one of these, and a storyworld has none.
_EXPORT_COLUMNS = {"file", "messages", "via_option", "best_reward", "chosen", "turns", "task_id"}


@dataclass(frozen=True)
class Source:
    """One document. `content` is its text, or the reason why it has none."""

    name: str
    content: str | StoryworldError


def find_files(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """List the files to read, and those passed over. A named file is always read; a folder gives its JSON files."""
    wanted: list[Path] = []
    others: list[Path] = []
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
            raise NarrativeError(f"There is no file or folder {shown_path(path)}.")
        if not path.is_dir():
            wanted.append(path)
            continue
        if not (found := json_files(path) or export_files(path)):
            raise NarrativeError(f"The folder {path} has no {', '.join(SUFFIXES)} file. Name other files one by one.")
        wanted += found
        others += [file for file in _visible_files(path) if file.suffix.lower() not in SUFFIXES]
    exports = {folder: export_files(folder) for folder in {file.parent for file in wanted}}
    # An export's rows and its card describe worlds, and are none.
    rows = {file for folder, files in exports.items() if files for file in (*files, folder / "README.md")}
    stories = [file for file in dict.fromkeys(wanted) if file not in rows]
    if wanted and not stories:
        raise NarrativeError(f"{wanted[0].parent} holds the rows of an export. `narrative merge` brings in its worlds.")
    return stories, others


def export_files(folder: Path) -> list[Path]:
    """List the files in a folder that hold the rows of one of our exports. They are known by name and first row."""
    return list(filter(_is_exported, named_as_exported(folder)))


def named_as_exported(folder: Path) -> list[Path]:
    """List the files in a folder that have the names which an export gives to its rows."""
    return [path for pattern in _EXPORT_NAMES for path in sorted(folder.glob(pattern)) if path.is_file()]


def exported_rows(path: Path) -> Iterator[dict[str, Any]]:
    """Read the rows of an export's JSON Lines or Parquet file, a few at a time."""
    import polars as pl  # Judging a file needs no table, and should not wait for this.

    try:
        with path.open("rb") as file:
            if path.suffix == ".parquet":
                yield from pl.read_parquet(file).iter_rows(named=True)
            else:
                lines = (line.removeprefix(codecs.BOM_UTF8) for line in file if line.strip())
                yield from map(msgspec.json.Decoder(dict[str, Any]).decode, lines)
    except (OSError, UnicodeDecodeError, msgspec.MsgspecError, pl.exceptions.PolarsError) as error:
        raise NarrativeError(f"Cannot read the rows of {path}: {str(error).splitlines()[0]}.") from error


def _is_exported(path: Path) -> bool:
    try:
        first = next(exported_rows(path), {}).keys()
    except NarrativeError:
        return False  # It is the user's own file then, and reading it as such will name its fault.
    return "split" in first and bool(first & {"world_id", "config_id"} and first & _EXPORT_COLUMNS)


def json_files(folder: Path) -> list[Path]:
    """List the JSON and JSON Lines files under a folder, except hidden ones."""
    return [file for file in _visible_files(folder) if file.suffix.lower() in SUFFIXES]


def read_sources(path: Path) -> list[Source]:
    """Read each document in a file. A bad file or line becomes a source that holds its error, and nothing is raised."""
    name = os.fsencode(path).decode(errors="replace")
    try:
        parts = decoding.split(read_file(path))
    except StoryworldError as error:
        return [Source(name, error)]
    except NarrativeError as error:
        return [Source(name, refusal("unreadable", os.fsencode(str(error)).decode(errors="replace").rstrip(".")))]
    return [Source(name if len(parts) == 1 else f"{name}#{n}", _content(part)) for n, part in enumerate(parts, 1)]


def _content(part: bytes) -> str | StoryworldError:
    try:
        return decode_text(part)
    except StoryworldError as error:
        return error


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise NarrativeError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
