"""Results go to stdout and everything else to stderr. Story text is never read as markup or escape codes."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Convert a value to text, replacing the control characters that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def say(text: object = "") -> None:
    """Print a result to stdout, without control characters."""
    print(printable(text))


def note(text: object) -> None:
    """Print a message to stderr, without control characters."""
    print(printable(text), file=sys.stderr)


def say_json(value: Any) -> None:
    """Print a value as one line of JSON, with null for NaN and infinity."""
    print(json.dumps(_plain(value), default=str))


def say_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print a table to stdout. Its cells are plain text, never markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(printable(column)), overflow="fold", no_wrap=column == "world_id")
    for row in rows:
        table.add_row(*(Text("" if value is None else printable(value)) for value in row))
    # A pipe has no width to fit, and its reader wants each row on one line.
    console = Console() if sys.stdout.isatty() else Console(width=10**6)
    if title:
        console.print(Text(printable(title), style="bold"))
    console.print(table)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if type(value).__name__ == "Decimal":
        return float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
