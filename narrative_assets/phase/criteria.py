"""Each kind of query, as SQL that scores worlds and a sentence that says why one matched."""

import glob
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.phase.encoding import CELL, describe
from narrative_assets.phase.query import Arc, Move
from narrative_assets.phase.similarity import Probe, cell_name, explain_similarity
from narrative_assets.phase.spectra import path_scores
from narrative_assets.phase.vectors import Codes
from narrative_assets.store.schema.dynamics import ARCS, TRANSITIONS
from narrative_assets.store.schema.worlds import ENCOUNTERS
from narrative_assets.store.table import Table
from narrative_assets.store.table_store import TableStore

Row: TypeAlias = dict[str, Any]

_NAMED = "($name::VARCHAR IS NULL OR lower(property) = lower($name))"
_FOLLOWING = 5


@dataclass(frozen=True)
class Criterion:
    """A kind of search. `query` gives `batch`, `world_id`, `score` and what `explain` needs, for each match.

    `explain` gives the fields of a hit that come from this criterion: always `why`. If the query only estimates
    scores, `refine` gives the true rows of some of its worlds.
    """

    name: str
    query: str
    parameters: Row
    explain: Callable[[Row], Row]
    refine: Callable[[list[Row]], list[Row]] | None = None


def like(store: TableStore, wanted: Probe) -> Criterion:
    """Score worlds by the cosine of their phase vector with a given world's."""

    def explain(row: Row) -> Row:
        if row["world_id"] == wanted.world_id:
            return {"why": "the same world"}
        theirs = describe(_rows(store, TRANSITIONS, row), _rows(store, ARCS, row))
        return {"why": explain_similarity(wanted.described, theirs)}

    return Criterion("like", _cosines("phase_vectors"), {"vector": wanted.codes.tolist()}, explain)


def meaning(store: TableStore, wanted: Codes, files: Sequence[Path]) -> Criterion:
    """Score worlds by the cosine of their text embedding, from these files, with the query's."""

    def explain(row: Row) -> Row:
        start = _rows(store, ENCOUNTERS, row).filter("is_start")["text"].first()
        return {"why": f"by meaning; it opens “{_clipped(str(start or ''))}”"}

    parameters = {"vector": wanted.tolist(), "files": [glob.escape(file.as_posix()) for file in files]}
    return Criterion("meaning", _cosines("read_parquet($files, hive_partitioning = false)"), parameters, explain)


def lexical(text: str) -> Criterion:
    """Score worlds by the query's words that they contain."""

    def explain(row: Row) -> Row:
        return {"why": f"lexical; it has the words {', '.join(row['found'])}"}

    return Criterion("lexical", "FROM worlds_about($words)", {"words": text}, explain)


def arc(store: TableStore, connection: duckdb.DuckDBPyConnection, wanted: Arc) -> Criterion:
    """Score worlds by how well a property's expected path fits an arc."""

    def explain(row: Row) -> Row:
        paths = _rows(store, ARCS, row).filter(_same_cell(row))["path"].to_list()
        values = " ".join(f"{value:+.2f}" for path in paths for value in path[::4])
        return {"why": f"{cell_name([row[part] for part in CELL])} goes {values}"}

    def refine(rows: list[Row]) -> list[Row]:
        shortlist = pl.col("world_id").is_in([row["world_id"] for row in rows])
        arcs = pl.concat(store.read(ARCS, batch, where=shortlist) for batch in sorted({row["batch"] for row in rows}))
        if wanted.property is not None:
            # Spelt as DuckDB matched it, since its idea of lower case may not be ours.
            arcs = arcs.filter(pl.col("property").is_in([row["property"] for row in rows]))
        scored = arcs.with_columns(score=path_scores(arcs, wanted.points, wanted.is_shape)).drop("path")
        ordered = scored.sort("score", "world_id", "batch", descending=[True, False, False], maintain_order=True)
        return ordered.unique("world_id", keep="first", maintain_order=True).to_dicts()

    _require_property(connection, "arc_spectra", wanted.property)
    score = "shape_score" if wanted.is_shape else "score"
    matches = f"SELECT * REPLACE ({score} AS score) FROM arcs_like($points::DOUBLE[]) WHERE {_NAMED}"
    parameters = {"points": wanted.points, "name": wanted.property}
    return Criterion("arc", _best_of_each(matches, CELL), parameters, explain, refine)


def transition(store: TableStore, connection: duckdb.DuckDBPyConnection, wanted: Move) -> Criterion:
    """Score worlds by how near one of their effects comes to a given value and change."""
    choice = ("from_encounter", "via_option", "via_reaction", "to_encounter")
    columns = ("probability", *choice, *CELL, "value_before", "value_after", "delta")

    def explain(row: Row) -> Row:
        titles = dict(_rows(store, ENCOUNTERS, row).select("encounter", "title").rows())
        here, there = (titles.get(row[end]) or row[end] for end in ("from_encounter", "to_encounter"))
        why = (
            f"in “{here}”, {cell_name([row[part] for part in CELL])} goes from {row['value_before']:+.2f} to "
            f"{row['value_after']:+.2f} in {row['probability']:.0%} of plays, and "
        ) + (f"“{there}” follows" if there else "the play stops")
        following = (
            _rows(store, TRANSITIONS, row)
            .filter(pl.col("from_encounter").eq_missing(row["to_encounter"]))
            .group_by(choice[1:], maintain_order=True)
            .agg(pl.col("probability").first(), pl.col("delta").filter(_same_cell(row)).sum())
            .sort("probability", descending=True, maintain_order=True)
        )
        found = {name: row[name] for name in columns} | {"followed_by": following.head(_FOLLOWING).to_dicts()}
        return {"why": why, "transition": found}

    _require_property(connection, "transitions", wanted.property)
    matches = f"FROM transitions_like($before::DOUBLE, $delta::DOUBLE) WHERE {_NAMED}"
    parameters = {"before": wanted.before, "delta": wanted.delta, "name": wanted.property}
    return Criterion("transition", _best_of_each(matches, columns), parameters, explain)


def _cosines(table: str) -> str:
    return f"SELECT batch, world_id, list_cosine_similarity(vector, $vector::FLOAT[])::DOUBLE AS score FROM {table}"


def _best_of_each(matches: str, columns: Sequence[str]) -> str:
    """Each world's best row. Ties go to the greater of the other columns, in their order."""
    fields = ", ".join(f'"{name}"' for name in ("score", *columns))
    return f"SELECT batch, world_id, unnest(max(struct_pack({fields}))) FROM ({matches}) GROUP BY batch, world_id"


def _require_property(connection: duckdb.DuckDBPyConnection, table: str, name: str | None) -> None:
    if name is None or connection.execute(f"SELECT 1 FROM {table} WHERE {_NAMED} LIMIT 1", {"name": name}).fetchall():
        return
    nearest = connection.execute(
        "SELECT property FROM arc_spectra GROUP BY 1"
        " ORDER BY jaro_winkler_similarity(lower(property), lower(?)) DESC, 1 LIMIT 3",
        [name],
    ).fetchall()
    advice = f" The nearest names are {', '.join(found for (found,) in nearest)}." if nearest else ""
    raise NarrativeError(f"Play changes no property {name!r} in any stored world.{advice}")


def _rows(store: TableStore, table: Table, row: Row) -> pl.DataFrame:
    return store.read(table, row["batch"], where=pl.col("world_id") == row["world_id"])


def _same_cell(row: Row) -> pl.Expr:
    return pl.all_horizontal(pl.col(part).eq_missing(row[part]) for part in CELL)


def _clipped(text: str, length: int = 90) -> str:
    line = re.sub(r"\s+", " ", text).strip()
    return line if len(line) <= length else f"{line[:length]}…"
