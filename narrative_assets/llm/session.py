"""Works through many items with one model, and winds down without losing a reply."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import TypeVar

import msgspec

from narrative_assets.llm.backends.endpoint import base_url
from narrative_assets.llm.backends.local import LocalModel, fingerprint
from narrative_assets.llm.budget import Budget
from narrative_assets.llm.cache import ReplyCache
from narrative_assets.llm.client import LLMClient
from narrative_assets.llm.errors import FatalError
from narrative_assets.llm.types import Backend
from narrative_assets.settings import WriterSettings
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

T = TypeVar("T")

# After a stop, the seconds that work may take to wind down once no more replies are expected.
GRACE = 2.0
_TICK = 0.05


def model_fingerprint(writer: WriterSettings) -> str:
    """A hash of all that shapes a reply and is not in its request."""
    model = fingerprint(writer.model) if writer.name == "local" else [base_url(writer), writer.model]
    return content_id(msgspec.json.encode([writer.name, model, writer.temperature, writer.extra_body], order="sorted"))


def work_through(
    store: TableStore,
    writer: WriterSettings,
    journal: ReplyCache,
    items: Sequence[T],
    work: Callable[[LLMClient, T], Awaitable[None]],
    progress: Callable[[int, int], None],
) -> None:
    """Raises FatalError if the model can answer no more.

    The event loop has a thread of its own. Ctrl-C then lands here, never halfway through the keeping of a reply, and a
    notebook's own loop is no obstacle.
    """
    interrupted, done = threading.Event(), list[T]()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, _session(store, writer, journal, items, work, done, interrupted))
        finished = threading.Event()
        running.add_done_callback(lambda _: finished.set())
        try:
            while not finished.wait(_TICK * 4):
                progress(len(done), len(items))
        finally:
            interrupted.set()
    running.result()
    progress(len(done), len(items))


async def _session(
    store: TableStore,
    writer: WriterSettings,
    journal: ReplyCache,
    items: Sequence[T],
    work: Callable[[LLMClient, T], Awaitable[None]],
    done: list[T],
    interrupted: threading.Event,
) -> None:
    async with AsyncExitStack() as closing:
        identity = model_fingerprint(writer)
        backend = _backend(writer, journal, identity)
        closing.push_async_callback(backend.close)
        budget = Budget(store, writer.max_cost) if writer.price and writer.price.of(1, 1) else None
        if budget:
            closing.callback(budget.close)
        client, queue = LLMClient(writer, identity, backend, journal, budget), iter(items)

        async def worker() -> None:
            for item in queue:
                await work(client, item)
                done.append(item)

        # More workers than slots, so that no slot idles while a reply is judged. A prose world fills several itself.
        count = min(len(items), client.capacity * (1 if writer.mode == "prose" else 2))
        await _supervise([asyncio.create_task(worker()) for _ in range(count)], client, interrupted)
        if client.stop:
            raise client.stop


async def _supervise(workers: list[asyncio.Task[None]], client: LLMClient, interrupted: threading.Event) -> None:
    pending = set(workers)
    while pending and not interrupted.is_set():
        ended, pending = await asyncio.wait(pending, timeout=_TICK)
        if pending and any(task.exception() for task in ended):
            # These replies are billed whether or not the run stays to take them.
            while client.stop and client.expects_a_reply() and not interrupted.is_set():
                await asyncio.sleep(_TICK)
            await asyncio.wait(pending, timeout=GRACE)
            break
    for task in workers:
        task.cancel()
    for error in await asyncio.gather(*workers, return_exceptions=True):
        if isinstance(error, Exception) and not isinstance(error, FatalError):
            raise error


def _backend(writer: WriterSettings, journal: ReplyCache, identity: str) -> Backend:
    if writer.name == "local":
        return LocalModel(writer)
    # Importing the SDK takes a second, which a procedural run should not pay.
    from narrative_assets.llm.backends.batch import BatchApi
    from narrative_assets.llm.backends.openai import Server

    return BatchApi(Server(writer), journal, identity, submit=writer.batch_api)
