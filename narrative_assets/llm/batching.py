"""Turns requests that come one by one into groups, for back ends that work on many at once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from narrative_assets.llm.types import Request

T = TypeVar("T")


class Queued(NamedTuple, Generic[T]):
    """A request in the queue, and the future that its caller awaits."""

    request_id: str
    request: Request
    result: "asyncio.Future[T]"


class Batcher(Generic[T]):
    """Hands `serve` the whole queue once nothing has been added for `linger` seconds, one group at a time."""

    def __init__(self, serve: Callable[[list[Queued[T]]], Awaitable[None]], linger: float) -> None:
        self._serve, self._linger = serve, linger
        self._queue: list[Queued[T]] = []
        self._task: asyncio.Task[None] | None = None

    async def submit(self, request_id: str, request: Request) -> T:
        """Queue a request, and wait for its result."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(Queued(request_id, request, result))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await result

    async def _drain(self) -> None:
        while count := len(self._queue):
            await asyncio.sleep(self._linger)
            if len(self._queue) == count:
                group, self._queue = [each for each in self._queue if not each.result.done()], []
                # Whatever goes wrong belongs to those who wait, who would otherwise wait for ever.
                (error,) = await asyncio.gather(self._serve(group), return_exceptions=True)
                for each in group:
                    if error is not None and not each.result.done():
                        each.result.set_exception(error)
