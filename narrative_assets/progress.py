"""Progress on stderr: a bar for each step on a terminal, and a line for each quarter in a notebook or a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from narrative_assets.parallel import Progress, silently


class ProgressDisplay:
    """Shows the steps of a run, unless it is not `enabled`."""

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled

    @contextmanager
    def step(self, name: str) -> Iterator[Progress]:
        """Give the function to which one step reports."""
        lines = in_parts(4, lambda done, total: self.note(f"{name} {done:,}/{total:,}"))
        if not (self._enabled and sys.stderr.isatty()):
            yield lines if self._enabled else silently
            return
        columns = (bars.TextColumn(name), bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn())
        with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
            task = display.add_task(name, total=None, visible=False)

            def report(done: int, total: int) -> None:
                display.update(task, completed=done, total=total, visible=done < total)
                if done >= total:
                    lines(done, total)

            yield report

    def note(self, text: str) -> None:
        """Print one line."""
        if self._enabled:
            print(text, file=sys.stderr, flush=True)


def in_parts(parts: int, tell: Callable[[int, int], None]) -> Progress:
    """Pass progress on only when it has reached another of so many equal parts."""
    told = 0

    def report(done: int, total: int) -> None:
        nonlocal told
        if total and parts * done // total > told:
            told = parts * done // total
            tell(done, total)

    return report
