"""Where a step's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Timings:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._spans: defaultdict[str, list[float]] = defaultdict(list)

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self._enabled:
            self._spans[name].append(time.perf_counter() - start)

    def taken(self) -> dict[str, float]:
        """The total and the longest of each kind of span since the last call."""
        spans, self._spans = self._spans, defaultdict(list)
        totals = {f"seconds/{name}": sum(each) for name, each in spans.items()}
        return totals | {f"longest/{name}": max(each) for name, each in spans.items()}
