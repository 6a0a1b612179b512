"""Finds the passages of the user's own texts that bear on a config's themes."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config
from narrative_assets.storyworld.diagnostics import StoryworldError
from narrative_assets.storyworld.model import content_id
from narrative_assets.storyworld.text_files import decode_text

_SUFFIXES = (".txt", ".md")
_FEWEST_WORDS, _MOST_WORDS = 40, 120
# Configs share themes, so each takes its own from among the best few, rather than all taking the best.
_CANDIDATES = 8


class Passage(NamedTuple):
    """A piece of a user's text. `source` is the file and the line on which it begins."""

    source: str
    text: str


class PassageRetriever:
    """Text files, cut into passages and ranked by BM25 over word stems."""

    def __init__(self, paths: Sequence[Path]) -> None:
        passages = [passage for path in paths for file in _files(path) for passage in _cut(file)]
        if not passages:
            raise NarrativeError(f"There is no text to inject in {', '.join(map(str, paths))}. Give .txt or .md files.")
        self.fingerprint = content_id("\0".join(passage.text for passage in passages).encode())
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute("CREATE VIRTUAL TABLE passages USING fts5(source UNINDEXED, text, tokenize = porter)")
        self._index.executemany("INSERT INTO passages VALUES (?, ?)", passages)

    def passages_for(self, config: Config) -> list[Passage]:
        """Retrieve one passage for each of the config's themes that any passage mentions."""
        chosen: list[Passage] = []
        for theme in config.themes:
            query = "SELECT source, text FROM passages WHERE text MATCH ? ORDER BY rank, rowid LIMIT ?"
            terms = " OR ".join(f'"{word}"' for word in _telling_words(theme))
            found = self._index.execute(query, [terms, _CANDIDATES]).fetchall() if terms else []
            if fresh := [Passage(*row) for row in found if row not in chosen]:
                chosen.append(fresh[config.config_id % len(fresh)])
        return chosen


def _telling_words(theme: str) -> list[str]:
    words = re.findall(r"\w+", theme)
    return [word for word in words if len(word) > 3] or words


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES and file.is_file())
    return [path]


def _cut(file: Path) -> Iterator[Passage]:
    """At the end of a paragraph where that gives a fair length, and else wherever the passage is full."""
    words: list[str] = []
    first = 1
    for number, line in enumerate(_text(file).split("\n"), 1):
        for word in line.split():
            first = first if words else number
            words.append(word)
            if len(words) == _MOST_WORDS:
                yield Passage(f"{file}:{first}", " ".join(words))
                words = []
        if not line.strip() and len(words) >= _FEWEST_WORDS:
            yield Passage(f"{file}:{first}", " ".join(words))
            words = []
    if words:
        yield Passage(f"{file}:{first}", " ".join(words))


def _text(file: Path) -> str:
    try:
        return decode_text(file.read_bytes())
    except OSError as error:
        raise NarrativeError(f"Cannot read {file} to inject it: {error.strerror}.") from None
    except StoryworldError as error:
        raise NarrativeError(f"Cannot inject {file}: {error.diagnostics[0].message}.") from None
