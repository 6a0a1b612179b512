"""Finding a world by its id, or by the path of its file."""

import re
from pathlib import Path

import duckdb
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.reading import load
from narrative_assets.store.schema.corpus import REMOVALS, WHOLE
from narrative_assets.store.schema.worlds import DOCUMENTS, WORLDS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import World
from narrative_assets.storyworld.text_files import read_file

_ID = re.compile(r"[0-9a-f]{6,16}")
_FOUND = """
SELECT min(batch), bool_or(playable), min(rejection), min(reason)
FROM all_worlds LEFT JOIN removals USING (world_id) WHERE world_id = ?
"""


def find_world(store: TableStore, prefix: str) -> tuple[str, str]:
    """Return the batch and id of the playable world whose id starts with `prefix`."""
    with store.connect(for_sql=_FOUND) as connection:
        world_id = whole_id(store, connection, prefix)
        batch, playable, rejection, reason = connection.execute(_FOUND, [world_id]).fetchall()[0]
    if reason is not None:
        raise NarrativeError(f"The world {world_id} was removed: {reason}. `narrative remove --undo` brings it back.")
    if not playable:
        raise NarrativeError(f"The world {world_id} cannot be played: {rejection}.")
    return batch, world_id


def whole_id(store: TableStore, connection: duckdb.DuckDBPyConnection, prefix: str) -> str:
    """Return the id of the only world, removed or not, whose id starts with `prefix`."""
    query = "SELECT DISTINCT world_id FROM all_worlds WHERE starts_with(world_id, ?) LIMIT 2"
    found: list[tuple[str]] = connection.execute(query, [prefix]).fetchall()
    if not found:
        raise NarrativeError(f"The store in {store.root} has no world {prefix}.")
    if len(found) > 1:
        raise NarrativeError(f"Several worlds have ids that start with {prefix}. Give more of the id.")
    return found[0][0]


def is_kept(store: TableStore) -> pl.Expr:
    """Build the condition that a row's world has not been removed. The views apply it, and `store.read` does not."""
    removed = store.read(REMOVALS, WHOLE, "world_id")["world_id"].implode()
    return ~pl.col("world_id").is_in(removed).fill_null(False)


def stored_document(store: TableStore, prefix: str) -> bytes:
    """Read the JSON of the world whose id starts with `prefix`."""
    return document_of(store, *find_world(store, prefix))


def document_of(store: TableStore, batch: str, world_id: str) -> bytes:
    """Read the JSON of one world of a batch."""
    return documents_of(store, batch, [world_id])[world_id].encode()


def documents_of(store: TableStore, batch: str, world_ids: list[str]) -> dict[str, str]:
    """Read the JSON of some worlds of a batch, by id."""
    rows = store.read(DOCUMENTS, batch, "world_id", "document", where=pl.col("world_id").is_in(world_ids))
    found = dict(rows.iter_rows())
    if missing := set(world_ids) - found.keys():
        raise NarrativeError(f"The document of {min(missing)} is missing from batch {batch}. Run `narrative repair`.")
    return found


def stored_world(store: TableStore, prefix: str) -> World:
    """Load the world whose id starts with `prefix`."""
    return load(stored_document(store, prefix))


def is_world_id(name: str) -> bool:
    """Say whether a name looks like a world's id, and no file has that name."""
    return _ID.fullmatch(name) is not None and not Path(name).exists()


def source_named(name: str) -> bytes:
    """Read a world's bytes from a file, or by its id from the store in NARRATIVE_HOME."""
    return stored_document(TableStore.open(), name) if is_world_id(name) else read_file(Path(name))


def world_named(name: str) -> World:
    """Load a world from a file, or by its id from the store in NARRATIVE_HOME."""
    return load(source_named(name))


def judged_ids(store: TableStore) -> set[str]:
    """Give the ids of all worlds, rejected and removed ones too."""
    return {name for batch in store.parts(WORLDS) for name in store.read(WORLDS, batch, "world_id")["world_id"]}


def playable_ids(store: TableStore, batch: str) -> list[str]:
    """List the ids of a batch's playable worlds."""
    return store.read(DOCUMENTS, batch, "world_id")["world_id"].to_list()
