"""When a request may be sent: under the limits of a minute, and again after a failure."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from narrative_assets.llm.errors import RetryableError

T = TypeVar("T")
MAX_BACKOFF = 60.0


class RateLimiter:
    """Spaces requests evenly. Providers enforce a minute's limit over shorter spans too, and would refuse a burst."""

    def __init__(self, requests_per_minute: int | None, tokens_per_minute: int | None) -> None:
        self._limits = (requests_per_minute, tokens_per_minute)
        self._free = 0.0

    def delay(self, tokens: int, now: float) -> float:
        """Book a request, and return the seconds until its turn."""
        spans = [60 * amount / limit for amount, limit in zip((1, tokens), self._limits, strict=True) if limit]
        start = max(now, self._free)
        self._free = start + max(spans, default=0.0)
        return start - now


async def retry(
    call: Callable[[], Awaitable[T]],
    give_up: Callable[[list[RetryableError]], bool],
    first_backoff: float,
    max_wait: float = MAX_BACKOFF,
) -> T:
    """Repeat `call` with exponential back-off and jitter, honouring Retry-After up to `max_wait` seconds.

    `give_up` sees the errors so far after each attempt. If it returns true, the last of them is raised.
    """
    errors: list[RetryableError] = []
    while True:
        try:
            return await call()
        except RetryableError as error:
            errors.append(error)
            if give_up(errors):
                raise
        backoff = min(first_backoff * 2 ** min(len(errors) - 1, 16), MAX_BACKOFF) * random.uniform(0.75, 1.25)
        await asyncio.sleep(min(max(errors[-1].retry_after or 0.0, backoff), max_wait))
