"""A world as a query, and the parts of it that another world matches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.phase.encoding import CELL, describe, encode_one, superpose
from narrative_assets.phase.vectors import Codes
from narrative_assets.storyworld.model import FACT, World, world_id

_THIRDS = ("opening", "middle", "close")


@dataclass(frozen=True)
class Probe:
    """A world encoded as a query."""

    world_id: str
    described: pl.DataFrame
    codes: Codes


def probe(world: World) -> Probe:
    """Rehearse and encode a world just as a stored one is."""
    # This loads numba, which no other kind of query needs.
    from narrative_assets.transitions.rows import dynamics

    name = world_id(world)
    found = dynamics([(name, world)])
    if found.transitions.is_empty():
        raise NarrativeError(f"No choice is ever made in {world.title!r}, so it has no dynamics to compare.")
    described = describe(found.transitions, found.arcs)
    return Probe(name, described, encode_one(described))


def explain_similarity(ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    """Say in words which parts of two worlds' described transitions match."""
    third = (pl.col("story_time") * len(_THIRDS)).floor().cast(pl.Int32).clip(0, len(_THIRDS) - 1)
    thirds = _overlaps(ours.with_columns(third=third), theirs.with_columns(third=third), ["third"])
    alike = [f"{name} {thirds[(n,), (n,)]:.2f}" for n, name in enumerate(_THIRDS) if ((n,), (n,)) in thirds]
    reason = f"plays alike ({', '.join(alike)})" if alike else "plays alike"
    # Any two facts that turn true at the same time move alike, which explains nothing.
    moving = ~pl.col("property").str.starts_with(FACT)
    cells = _overlaps(ours.filter(moving), theirs.filter(moving), CELL)
    if not cells:
        return reason
    (our_cell, their_cell), overlap = max(cells.items(), key=lambda pair: pair[1])
    return f"{reason}; its {cell_name(their_cell)} moves like {cell_name(our_cell)} ({overlap:.2f})"


def cell_name(cell: Sequence[object]) -> str:
    """Format a cell's columns as character/property[/character]."""
    return "/".join(str(part) for part in cell if part is not None)


def _overlaps(
    ours: pl.DataFrame, theirs: pl.DataFrame, by: Sequence[str]
) -> dict[tuple[tuple[object, ...], tuple[object, ...]], float]:
    """The cosine of each group of ours with each of theirs."""
    (our_groups, a), (their_groups, b) = superpose(ours, by), superpose(theirs, by)
    cosines = a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    return {
        (our, their): cosine
        for our, row in zip(our_groups.rows(), cosines.tolist(), strict=True)
        for their, cosine in zip(their_groups.rows(), row, strict=True)
    }
