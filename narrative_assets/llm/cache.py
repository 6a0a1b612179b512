"""Keeps each reply from the moment it arrives: first as a line of a write-ahead log, then as a row of `requests`."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import polars as pl
from msgspec import Struct

from narrative_assets.llm.errors import FatalError
from narrative_assets.llm.types import without_thoughts
from narrative_assets.store.schema.generation import REQUESTS
from narrative_assets.store.table_store import TableStore


class CachedReply(Struct, frozen=True):
    """A row of `requests`. A `failed` one records what was paid, and is never given as an answer."""

    batch: str
    request_id: str
    max_tokens: int
    generation_id: str
    config_id: int | None
    model: str
    passage: str | None
    status: str
    error: str | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cost: float | None
    received: float
    reply: str

    @property
    def answer(self) -> str:
        """The reply without any reasoning in it."""
        return without_thoughts(self.reply)

    def fits(self, limit: int) -> bool:
        """Tell whether a request with this token limit could have got this reply."""
        if self.status == "truncated":
            return self.max_tokens == limit
        return self.max_tokens <= limit or (self.completion_tokens is not None and self.completion_tokens <= limit)


class ReplyCache:
    """The replies of one batch. Whoever holds it holds the batch's lock, so the file has one writer.

    An `exact` one gives only replies that could have come under the limit that is asked for, as a measurement needs.
    """

    def __init__(self, part: str, path: Path, entries: list[CachedReply], exact: bool) -> None:
        self.part, self.path, self._exact = part, path, exact
        self._by_request: dict[str, list[CachedReply]] = defaultdict(list)
        self._by_generation: dict[str, list[CachedReply]] = defaultdict(list)
        for entry in entries:
            self._index(entry)

    def find(self, request_id: str, max_tokens: int) -> CachedReply | None:
        """Return the stored reply, unless it was cut off at a lower limit than this."""
        entries = [entry for entry in self._by_request.get(request_id, []) if entry.status != "failed"]
        if self._exact:
            return next((entry for entry in entries if entry.fits(max_tokens)), None)
        entry = entries[-1] if entries else None
        return None if entry and entry.status == "truncated" and entry.max_tokens < max_tokens else entry

    def first_cut_off(self, request_id: str, max_tokens: int) -> CachedReply | None:
        """Return a request's first reply if it was cut off at a lower limit than this, unless the cache is exact."""
        entry = next((each for each in self._by_request.get(request_id, []) if each.status != "failed"), None)
        is_short = entry is not None and entry.status == "truncated" and entry.max_tokens < max_tokens
        return entry if is_short and not self._exact else None

    def has_row_since(self, request_id: str, moment: float) -> bool:
        """Tell whether anything has been stored for a request since this Unix time."""
        return any(entry.received >= moment for entry in self._by_request.get(request_id, []))

    def replies_for(self, generation_id: str) -> list[CachedReply]:
        """Return the replies that were paid for in the name of one generation."""
        return self._by_generation.get(generation_id, [])

    async def append(self, entry: CachedReply) -> None:
        """Store a reply. Its line is in the file before anything else runs; only the fsync lets other work go on."""
        try:
            with self.path.open("ab") as file:
                # The newline comes first, so that a line torn by a full disk cannot spoil the next.
                file.write(b"\n" + msgspec.json.encode(entry))
            self._index(entry)
            await asyncio.to_thread(self._sync)
        except OSError as error:
            raise FatalError(f"Cannot keep replies in {self.path}: {error.strerror}. No more are asked for.") from error

    def _sync(self) -> None:
        with self.path.open("ab") as file:
            os.fsync(file.fileno())

    def _index(self, entry: CachedReply) -> None:
        self._by_request[entry.request_id].append(entry)
        self._by_generation[entry.generation_id].append(entry)


@contextmanager
def open_cache(store: TableStore, part: str, *, exact: bool = False) -> Iterator[ReplyCache]:
    """Open the replies of one batch, and move the new ones into `requests` on the way out."""
    path = store.root / "journal" / f"{part}.jsonl"
    try:
        path.parent.mkdir(exist_ok=True)
    except OSError as error:
        raise FatalError(f"Cannot keep replies in {path.parent}: {error.strerror}.") from error
    _compact(store, part, path)
    try:
        yield ReplyCache(part, path, msgspec.convert(store.read(REQUESTS, part).to_dicts(), list[CachedReply]), exact)
    finally:
        _compact(store, part, path)


def paid_replies(store: TableStore, model: str) -> Iterator[list[tuple[str, int | None]]]:
    """Yield the generation and config of each of a model's replies, batch by batch, without changing the store."""
    logs = {path.stem: path for path in (store.root / "journal").glob("*.jsonl")}
    for part in sorted({*store.parts(REQUESTS), *logs}):
        logged = []
        # The log is read first, since another run may move it into the table meanwhile.
        with suppress(FileNotFoundError):
            logged = [each for each in _whole_lines(logs[part]) if each.model == model] if part in logs else []
        rows = store.read(REQUESTS, part, "generation_id", "config_id", where=pl.col("model") == model).rows()
        yield [*rows, *((each.generation_id, each.config_id) for each in logged)]


def requests_in_jobs(store: TableStore, model_hash: str) -> dict[str, set[str]]:
    """Give the ids that each batch's record of open Batch jobs holds, even if that record is damaged."""
    records = (store.root / "journal").glob(f"*.{model_hash}.jobs.json")
    return {path.name.split(".")[0]: set(path.read_text("ascii", "replace").split('"')) for path in records}


def _compact(store: TableStore, part: str, path: Path) -> None:
    """Move the log into the table. If a run dies before the file is gone, the next one finds nothing new in it."""
    if path.exists():
        rows = pl.concat([store.read(REQUESTS, part), REQUESTS.frame(map(msgspec.structs.asdict, _whole_lines(path)))])
        # A request has one answer under each limit, and may have failed any number of times.
        key = ["request_id", "max_tokens", pl.when(status="failed").then("received")]
        store.write(REQUESTS, part, rows.filter(pl.struct(key).is_first_distinct()))
        path.unlink()


def _whole_lines(path: Path) -> Iterator[CachedReply]:
    with path.open("rb") as file:
        for line in file:
            # A line that a crash has torn counts as unanswered, and its request is sent again.
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield msgspec.json.decode(line, type=CachedReply)
