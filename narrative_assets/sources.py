"""The user's own files, as the documents that they hold."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld import decoding
from narrative_assets.storyworld.diagnostics import StoryworldError, refusal
from narrative_assets.storyworld.text_files import decode_text, read_file, shown_path

SUFFIXES = (".json", ".jsonl", ".ndjson")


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
        if not (found := json_files(path)):
            raise NarrativeError(f"The folder {path} has no {', '.join(SUFFIXES)} file. Name other files one by one.")
        wanted += found
        others += [file for file in _visible_files(path) if file.suffix.lower() not in SUFFIXES]
    return list(dict.fromkeys(wanted)), others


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
