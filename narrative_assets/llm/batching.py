"""Turns requests that come one by one into groups, for backends that work on many at once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from narrative_assets.llm.types import Request

T = TypeVar("T")


class Waiting(NamedTuple, Generic[T]):
    request_id: str
    request: Request
    result: "asyncio.Future[T]"


class Batcher(Generic[T]):
    """Hands `serve` all that waits, once nothing has been added for `lull` seconds. One group is served at a time."""

    def __init__(self, serve: Callable[[list[Waiting[T]]], Awaitable[None]], lull: float) -> None:
        self._serve, self._lull = serve, lull
        self._waiting: list[Waiting[T]] = []
        self._task: asyncio.Task[None] | None = None

    async def submit(self, request_id: str, request: Request) -> T:
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(Waiting(request_id, request, result))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await result

    async def _drain(self) -> None:
        while count := len(self._waiting):
            await asyncio.sleep(self._lull)
            if len(self._waiting) == count:
                group, self._waiting = [each for each in self._waiting if not each.result.done()], []
                # Whatever goes wrong belongs to those who wait, who would otherwise wait for ever.
                (error,) = await asyncio.gather(self._serve(group), return_exceptions=True)
                for each in group:
                    if error is not None and not each.result.done():
                        each.result.set_exception(error)
