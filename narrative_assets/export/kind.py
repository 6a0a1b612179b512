"""What a kind of export is made of."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from narrative_assets.export.selection import Selection
from narrative_assets.parallel import Progress
from narrative_assets.store.table_store import TableStore

NO_WORLDS = (
    "There is no accepted world to export. `narrative run` makes some, and `narrative sql rejections` has reasons."
)


@dataclass(frozen=True)
class Chunk:
    """One chunk of an export.

    `rows` has a `split` column, and `worlds` has the worlds behind them.

    Those are given by `batch` and `generation_id`.
    """

    rows: pl.DataFrame
    worlds: pl.DataFrame
    files: Mapping[str, bytes] = field(default_factory=dict)
    # What the user should know, and how many worlds it holds for.
    remarks: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Kind:
    """A kind of export, with the function that yields its chunks.

    `about` goes in the card, and `if_empty` tells the user what to do when there is no row.

    With `one_file`, JSON Lines are also written as a single file of that kind's name, with every split in it.
    """

    name: str
    about: str
    chunks: Callable[[TableStore, Selection, Progress], Iterator[Chunk]]
    if_empty: str = NO_WORLDS
    one_file: bool = False
