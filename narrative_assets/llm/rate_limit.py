"""Limits on the requests and the tokens of a minute."""


class RateLimiter:
    """Spreads use evenly. Providers enforce a limit per minute over shorter spans too, so a burst would be refused."""

    def __init__(self, requests_per_minute: int | None, tokens_per_minute: int | None) -> None:
        self._limits = (requests_per_minute, tokens_per_minute)
        self._free = 0.0

    def delay(self, tokens: int, now: float) -> float:
        """Book a request, and give the seconds until its turn."""
        spans = [60 * amount / limit for amount, limit in zip((1, tokens), self._limits, strict=True) if limit]
        start = max(now, self._free)
        self._free = start + max(spans, default=0.0)
        return start - now
