"""The text to learn from, where it comes from, and its alphabet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.export.selection import Selection, of_worlds, selected_worlds
from narrative_assets.parallel import silently
from narrative_assets.reading import load
from narrative_assets.store.schema.worlds import DOCUMENTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.diagnostics import StoryworldError
from narrative_assets.storyworld.text_files import decode_text, read_file

TEXT_FILE = "text.txt"
WORD = re.compile(r"[^\W\d_]+")
UNKNOWN = "\ufffd"
_SHORTEST, _FROM_CORPUS = 10_000, 2_000_000
_LARGEST_DOWNLOAD = 64 * 2**20
# The reward keeps a table of every three characters.
_LARGEST_ALPHABET = 160


@dataclass(frozen=True)
class Alphabet:
    """Maps characters to codes and back."""

    characters: str

    @classmethod
    def of(cls, text: str) -> "Alphabet":
        """Make the alphabet of a text. If it has too many characters, the rare ones share a code."""
        counted = [character for character, _ in Counter(text).most_common()]
        kept = counted if len(counted) <= _LARGEST_ALPHABET else [*counted[: _LARGEST_ALPHABET - 1], UNKNOWN]
        return cls("".join(sorted({*kept, " "})))

    @property
    def nothing(self) -> int:
        """The code for no character at all, which follows the last character's."""
        return len(self.characters)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {character: code for code, character in enumerate(self.characters)}

    def encode(self, text: str) -> list[int]:
        """Return a text's codes. An unknown character reads as the mark for rare ones, or else as a space."""
        other = self._codes.get(UNKNOWN, self._codes[" "])
        return [self._codes.get(character, other) for character in text]

    def decode(self, codes: Iterable[int]) -> str:
        """Return the text of some codes, without the blanks."""
        return "".join(self.characters[code] for code in codes if code != self.nothing)


def split(text: str) -> tuple[str, str]:
    """Split a text into the part to train on and the last tenth, which neither training nor the reward sees."""
    cut = len(text) * 9 // 10
    return text[:cut], text[cut:]


def fetch(source: str, store: TableStore) -> str:
    """Return the text of a file or URL, or else the corpus's prose. Refuse one that is too short to train on."""
    text, name = (read_text(source), source) if source else ("".join(_prose(store)), "The corpus's train split")
    if len(text) < _SHORTEST:
        remedy = "Give a longer text." if source else "Build more with `narrative run`, or set text to a file."
        raise NarrativeError(f"{name} has {len(text):,} characters, and training needs {_SHORTEST:,}. {remedy}")
    if not any(map(str.isalpha, split(text)[0])):
        raise NarrativeError(f"{name} has no words.")
    return text


def read_text(source: str) -> str:
    """Read a file or URL as text with Unix line ends."""
    is_url = source.startswith(("http://", "https://"))
    try:
        text = decode_text(_download(source) if is_url else read_file(Path(source).expanduser()))
    except StoryworldError as error:
        raise NarrativeError(f"{source}: {error.diagnostics[0].message}.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _download(url: str) -> bytes:
    data = bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response:
            for chunk in response.raise_for_status().iter_bytes():
                data += chunk
                if len(data) > _LARGEST_DOWNLOAD:
                    raise NarrativeError(f"{url} is larger than {_LARGEST_DOWNLOAD >> 20} MB. Give a part of it.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise NarrativeError(f"Cannot fetch {url}: {str(error).splitlines()[0]}") from error
    return bytes(data)


def _prose(store: TableStore) -> Iterator[str]:
    """Each passage once, or the held-out tenth would be made of passages that were trained on."""
    seen: set[str] = set()
    length = 0
    for batch, worlds in selected_worlds(store, Selection("train"), silently):
        documents: pl.Series = store.read(DOCUMENTS, batch, "document", where=of_worlds(worlds))["document"]
        for document in documents:
            for passage in load(document.encode()).passages():
                if passage and passage not in seen:
                    seen.add(passage)
                    length += len(passage)
                    yield passage + "\n"
            if length >= _FROM_CORPUS:
                return
