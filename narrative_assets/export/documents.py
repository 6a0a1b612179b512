"""The two forms of a stored world that exports hold: the editor's file, and the reply that it came from."""

from dataclasses import dataclass

import msgspec
import polars as pl

from narrative_assets.conversion import convert, losses
from narrative_assets.export.selection import of_worlds
from narrative_assets.generation.configs import configs_in
from narrative_assets.reading import read
from narrative_assets.store.lookup import documents_of
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld import decoding
from narrative_assets.storyworld.diagnostics import StoryworldError

CHANGED = "lost or changed something in the editor's format; `narrative convert ID -o FILE` says what"


@dataclass(frozen=True)
class TidiedReply:
    """A model's reply, prepared for export.

    `text` is its JSON, without fences, reasoning or indentation. A reply that has none is left as it came.
    """

    text: str
    is_draft: bool


def replies(store: TableStore, batch: str, attempts: pl.DataFrame) -> dict[str, TidiedReply]:
    """Read and tidy the replies of these attempts, by `generation_id`."""
    rows = store.read(GENERATIONS, batch, "generation_id", "reply", where=of_worlds(attempts, "generation_id"))
    return {name: _tidied(reply) for name, reply in rows.iter_rows()}


def editor_files(
    store: TableStore, batch: str, worlds: pl.DataFrame, sources: dict[str, TidiedReply]
) -> tuple[dict[str, bytes], int]:
    """Return the worlds' editor files, as indented JSON by `world_id`, and the number that conversion changed."""
    documents = documents_of(store, batch, worlds["world_id"].to_list())
    files, changed = {}, 0
    for name, generation in worlds.select("world_id", "generation_id").iter_rows():
        if sources[generation].is_draft:
            files[name] = msgspec.json.format(documents[name].encode(), indent=2)
        else:
            reading = read(documents[name])
            conversion = convert(reading.playable())
            files[name] = conversion.data
            changed += bool(conversion.diagnostics or losses(reading.diagnostics))
    return files, changed


def with_configs(store: TableStore, batch: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Add each row's `config` as JSON, from which `narrative merge` reads it back."""
    wanted = store.read(CONFIGS, batch, where=of_worlds(rows.drop_nulls("config_id"), "config_id"))
    configs = {config.config_id: config for config in configs_in(wanted)}
    texts = [None if number is None else msgspec.json.encode(configs[number]).decode() for number in rows["config_id"]]
    return rows.with_columns(config=pl.Series(texts, dtype=pl.String))


def _tidied(reply: str) -> TidiedReply:
    try:
        document = decoding.parse(reply)
    except StoryworldError:
        return TidiedReply(reply, is_draft=False)
    # Whatever mode asked for it, the judge takes a reply for a storyworld if it has encounters.
    is_draft = isinstance(document, dict) and "encounters" not in document
    return TidiedReply(msgspec.json.encode(document).decode(), is_draft)
