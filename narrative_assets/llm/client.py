"""The one way to a model's reply: from the cache if it is there, and else within the rate limits and the budget."""

import asyncio
import logging
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec

from narrative_assets.llm.backends.endpoint import base_url
from narrative_assets.llm.backends.local import LocalBackend, fingerprint
from narrative_assets.llm.budget import Budget
from narrative_assets.llm.cache import CachedReply, ReplyCache
from narrative_assets.llm.errors import (
    FatalError,
    JobStillOpen,
    LimitRejected,
    RequestFailed,
    RequestTooLong,
    RetryableError,
)
from narrative_assets.llm.rate_limit import RateLimiter, retry
from narrative_assets.llm.reasoning import ReasoningRoom, marker_path
from narrative_assets.llm.types import BATCH_RATE, Backend, Reply, Request
from narrative_assets.settings import WriterSettings
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

T = TypeVar("T")
log = logging.getLogger(__name__)

FIRST_BACKOFF = 0.5
# How long a server may throttle every request, or answer none from the start, before that counts as an outage.
OUTAGE_SECONDS = 900.0
_FAILURES_IN_AN_OUTAGE = 20
# After a fatal error, a request in flight is waited for until it has taken this many times as long as the slowest.
_OVERDUE = 2
# The seconds that work may then take to wind down, once no more replies are expected.
GRACE = 2.0
_TICK = 0.05
_BATCH_SLOTS = 200_000
_RERUN = "All replies so far are kept, and a rerun asks only for the rest."


class RequestTag(NamedTuple):
    """What a request is for. `failed_before` is true if the config's last attempt, in an earlier run, got no answer."""

    generation_id: str
    config_id: int | None
    failed_before: bool
    passage: str | None = None


def model_fingerprint(writer: WriterSettings) -> str:
    """Hash all that shapes a reply and is not in its request."""
    model = fingerprint(writer.model) if writer.name == "local" else [base_url(writer), writer.model]
    return content_id(msgspec.json.encode([writer.name, model, writer.temperature, writer.extra_body], order="sorted"))


def request_id_of(model_hash: str, request: Request) -> str:
    """Give the key of a request's reply in the cache."""
    parts = [model_hash, request.messages, request.schema, request.seed, *(["grammar"] if request.grammar else [])]
    return content_id(msgspec.json.encode(parts, order="sorted"))


def reasoning_room(store: TableStore, writer: WriterSettings) -> ReasoningRoom:
    """Give the room for reasoning that the settings, or this store's earlier replies, call for."""
    return ReasoningRoom(writer, marker_path(store.root, model_fingerprint(writer)))


def _open_backends(writer: WriterSettings, cache: ReplyCache, model_hash: str) -> list[Backend]:
    """Choose the back ends. The first takes new requests; another only collects jobs that an earlier run left open."""
    if writer.name == "local":
        return [LocalBackend(writer)]
    # Importing the SDK takes a second, which a procedural run should not pay.
    from narrative_assets.llm.backends.batch import BatchBackend
    from narrative_assets.llm.backends.openai import OpenAIBackend

    batch = BatchBackend(writer, cache, model_hash)
    return [batch] if writer.batch_api else [OpenAIBackend(writer), batch]


class LLMClient:
    """Asks one model for replies. `used` has those that each generation got in this run, whenever they were bought."""

    def __init__(self, store: TableStore, writer: WriterSettings, cache: ReplyCache) -> None:
        self.cache = cache
        self.capacity = _BATCH_SLOTS if writer.batch_api else writer.concurrency
        self.fatal_error: FatalError | None = None
        self.used: dict[str, list[CachedReply]] = defaultdict(list)
        self._writer, self._fingerprint = writer, model_fingerprint(writer)
        self._backends = _open_backends(writer, cache, self._fingerprint)
        self._budget = Budget(store, writer.max_cost) if writer.price and writer.price.of(1, 1) else None
        self._slots = asyncio.Semaphore(self.capacity)
        self._limiter = RateLimiter(writer.requests_per_minute, writer.tokens_per_minute)
        self._online = writer.name == "openai" and not writer.batch_api
        self._last_reply, self._reached, self._failures, self._slowest = time.monotonic(), False, 0, 0.0
        self._in_flight: dict[object, float] = {}
        self._room, self._wasted, self._warned = reasoning_room(store, writer), 0, False

    async def ask(self, request: Request, tag: RequestTag) -> CachedReply:
        """Return the cached reply to a request, or get one and cache it. Raises RequestFailed or FatalError."""
        request_id, request = request_id_of(self._fingerprint, request), self._room.as_set(request)
        while (entry := self.cache.find(request_id, request.max_tokens)) is None:
            # A request keeps its slot while it waits to try again, so that a server in trouble gets less work.
            async with self._slots:
                attempt = partial(self._attempt, request_id, request, tag)
                try:
                    await retry(attempt, partial(self._give_up, tag, time.monotonic()), FIRST_BACKOFF, OUTAGE_SECONDS)
                except FatalError as error:
                    self.fatal_error = self.fatal_error or error
                    raise
        self.used[tag.generation_id].append(entry)
        return entry

    def cut_off_earlier(self, request: Request, tag: RequestTag) -> CachedReply | None:
        """Return the stored reply that `ask` would buy again because it was cut off at a lower limit."""
        request_id, limit = request_id_of(self._fingerprint, request), self._room.as_set(request).max_tokens
        if entry := self.cache.first_cut_off(request_id, limit):
            self.used[tag.generation_id].append(entry)
        return entry

    def expects_a_reply(self) -> bool:
        """Tell whether a request that only this run can collect is in flight, and not yet overdue."""
        return any(time.monotonic() - sent < _OVERDUE * self._slowest for sent in self._in_flight.values())

    async def aclose(self) -> None:
        """Close the budget and the back ends."""
        if self._budget:
            self._budget.close()
        for backend in self._backends:
            await backend.close()

    def _give_up(self, tag: RequestTag, began: float, errors: list[RetryableError]) -> bool:
        """Raise the error that ends this request or the run, if it is time for one."""
        # Being throttled uses up no retry: a server that answers others will come to this request too.
        error, faults = errors[-1], sum(each.kind != "throttled" for each in errors)
        self._reached |= error.kind != "unreachable"
        silence = time.monotonic() - max(self._last_reply, began) + (error.retry_after or 0.0)
        if (error.kind == "throttled" or error.retry_after) and silence > OUTAGE_SECONDS:
            raise FatalError(f"The server takes no request for {silence:.0f} s or more ({error}). {_RERUN}")
        if not self._reached and faults > min(1, self._writer.retries):
            raise FatalError(f"No server answers ({error}). Start it, or check --base-url.")
        if self._online and not self._slowest and faults > 1 and silence > OUTAGE_SECONDS and not tag.failed_before:
            # The config ends as failed, so that if the fault is its own, a rerun gets past it.
            outage = FatalError(f"The server has answered nothing in {silence:.0f} s ({error}). {_RERUN}")
            self.fatal_error = self.fatal_error or outage
            raise RequestFailed(f"{error} ({faults} tries)")
        if faults > self._writer.retries:
            # A rerun comes to the configs that always fail one after another, which says nothing about the server.
            self._failures += not tag.failed_before
            if error.kind == "unreachable" or self._failures >= _FAILURES_IN_AN_OUTAGE + self.capacity:
                raise FatalError(f"The server has stopped answering ({error}). {_RERUN}")
            raise RequestFailed(f"{error} ({faults} tries)" if faults > 1 else str(error))
        return False

    async def _attempt(self, request_id: str, request: Request, tag: RequestTag) -> None:
        sent = self._room.to_send(request_id, request)
        try:
            reply = await self._buy(request_id, request, sent, tag)
        except (RequestTooLong, LimitRejected):
            if self._room.shrink(request, sent):
                return
            raise
        if reply.status == "aborted":
            raise RetryableError(str(reply.error))
        if reply.status == "failed":
            raise self._failure(reply, tag)
        self._failures = self._wasted = 0

    def _failure(self, reply: Reply, tag: RequestTag) -> RequestFailed:
        """Name the cause of a reply that was paid for in vain, and stop the run if no others come."""
        if not self._warned:
            log.warning("A reply cannot be used, and a rerun asks again: %s.", reply.error)
        self._wasted, self._warned = self._wasted + (not tag.failed_before), True
        if self._online and self._wasted >= _FAILURES_IN_AN_OUTAGE:
            stop = FatalError(f"{self._wasted} replies in a row cannot be used: {reply.error}. {_RERUN}")
            self.fatal_error = self.fatal_error or stop
        return RequestFailed(reply.error)

    async def _buy(self, request_id: str, request: Request, sent: Request, tag: RequestTag) -> Reply:
        """Send a request once, within the rate and the budget, and store whatever was paid for."""
        if self._online and not self.fatal_error:
            # Providers count the whole limit on the reply against the rate, whatever comes of it.
            tokens = sent.likely_prompt_tokens + sent.max_tokens
            await asyncio.sleep(self._limiter.delay(tokens, time.monotonic()))
        backend = next((each for each in self._backends if each.has_job_for(request_id)), self._backends[0])
        most = self._cost(backend, sent.most_prompt_tokens, sent.max_tokens) or 0.0
        # A batch job outlives its run, so the run that collects it must find its reservations again.
        reservation = request_id if backend.deferred else uuid.uuid4().hex
        self._raise_if_stopped()
        if self._budget:
            await self._budget.reserve(reservation, most, owed=backend.has_job_for(request_id))
        try:
            self._raise_if_stopped()  # The run may have stopped during the wait for room in the budget.
            reply = self._room.observe(request_id, request, await self._send(backend, request_id, sent))
        except asyncio.CancelledError:
            if self._budget and backend.deferred and not backend.has_job_for(request_id):
                self._budget.settle(reservation, 0.0)  # It had not yet gone into a job.
            raise
        except (RetryableError, RequestFailed, FatalError) as error:
            if self._budget and not isinstance(error, JobStillOpen):
                self._budget.settle(reservation, most if isinstance(error, RetryableError) and error.billable else 0.0)
            raise
        self._last_reply, self._reached = time.monotonic(), True
        cost = self._cost(backend, reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens)
        row = msgspec.structs.asdict(reply) | tag._asdict() | {"reply": reply.text, "model": self._writer.model}
        row |= {"batch": self.cache.part, "request_id": request_id, "cost": cost, "received": time.time()}
        row["status"] = reply.status if reply.is_answer else "failed"
        try:
            await self.cache.append(msgspec.convert(row, CachedReply))
        finally:
            if self._budget:
                self._budget.settle(reservation, most if cost is None else cost)
        return reply

    async def _send(self, backend: Backend, request_id: str, request: Request) -> Reply:
        if backend.deferred:
            return await backend.complete(request_id, request)
        call = object()  # The same request may be in flight twice.
        self._in_flight[call] = sent = time.monotonic()
        try:
            reply = await backend.complete(request_id, request)
        finally:
            del self._in_flight[call]
        self._slowest = max(self._slowest, time.monotonic() - sent)
        return reply

    def _raise_if_stopped(self) -> None:
        if self.fatal_error:
            raise FatalError(str(self.fatal_error))

    def _cost(self, backend: Backend, asked: int | None, written: int | None, cached: int = 0) -> float | None:
        if not self._writer.price or asked is None or written is None:
            return None
        return self._writer.price.of(asked, written, cached) * (BATCH_RATE if backend.deferred else 1)


def run_with_client(
    store: TableStore,
    writer: WriterSettings,
    cache: ReplyCache,
    items: Sequence[T],
    work: Callable[[LLMClient, T], Awaitable[None]],
    progress: Callable[[int, int], None],
) -> None:
    """Run `work` on the items concurrently, with one client. Raises FatalError if the model can answer no more.

    The event loop has a thread of its own. Ctrl-C then lands here, never halfway through the keeping of a reply, and a
    notebook's own loop is no obstacle.
    """
    interrupted, finished, queue, done = threading.Event(), threading.Event(), iter(items), list[T]()

    async def worker(client: LLMClient) -> None:
        for item in queue:
            await work(client, item)
            done.append(item)

    async def run() -> None:
        async with aclosing(LLMClient(store, writer, cache)) as client:
            # More workers than slots, so that no slot idles while a reply is judged. A prose world fills several.
            count = min(len(items), client.capacity * (1 if writer.mode == "prose" else 2))
            await _supervise([asyncio.create_task(worker(client)) for _ in range(count)], client, interrupted)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, run())
        running.add_done_callback(lambda _: finished.set())
        try:
            while not finished.wait(_TICK * 4):
                progress(len(done), len(items))
        finally:
            interrupted.set()
    running.result()
    progress(len(done), len(items))


async def _supervise(workers: list[asyncio.Task[None]], client: LLMClient, interrupted: threading.Event) -> None:
    pending = set(workers)
    while pending and not interrupted.is_set():
        ended, pending = await asyncio.wait(pending, timeout=_TICK)
        if pending and any(task.exception() for task in ended):
            # These replies are billed whether or not the run stays to take them.
            while client.fatal_error and client.expects_a_reply() and not interrupted.is_set():
                await asyncio.sleep(_TICK)
            await asyncio.wait(pending, timeout=GRACE)
            break
    for task in workers:
        task.cancel()
    for error in await asyncio.gather(*workers, return_exceptions=True):
        if isinstance(error, Exception) and not isinstance(error, FatalError):
            raise error
    if client.fatal_error:
        raise client.fatal_error
