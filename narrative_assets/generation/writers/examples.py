"""Chooses the accepted worlds that a model's prompt shows."""

import msgspec
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import stored_configs
from narrative_assets.generation.prompts import Example
from narrative_assets.settings import WriterSettings
from narrative_assets.store.files import write_bytes
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.schema.worlds import DOCUMENTS, ENCOUNTERS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.decoding import parse

# The smallest first, since an example is paid for again in every prompt.
_EXAMPLES = """
SELECT batch, config_id, world_id, generation_id
FROM worlds JOIN (SELECT generation_id, mode FROM generations) USING (generation_id)
WHERE accepted AND worlds.config_id IS NOT NULL AND (mode != 'raw' OR $mode != 'draft')
ORDER BY encounters, reward DESC, world_id
LIMIT $count
"""


def pinned_examples(store: TableStore, writer: WriterSettings, pin: bool) -> tuple[Example, ...]:
    """Choose the examples once, and keep them if `pin`. If they changed, every prompt would be paid for again."""
    path = store.root / "journal" / f"examples-{writer.mode}-{writer.examples}.json"
    if not pin and not path.exists():
        return _choose(store, writer)
    with store.lock("examples"):
        if not path.exists():
            write_bytes(path, msgspec.json.encode(_choose(store, writer)))
    try:
        return msgspec.json.decode(path.read_bytes(), type=tuple[Example, ...])
    except msgspec.MsgspecError as error:
        raise NarrativeError(f"{path} is damaged ({error}). Restore it, or remove it to choose anew.") from None


def _choose(store: TableStore, writer: WriterSettings) -> tuple[Example, ...]:
    found = []
    if store.parts(GENERATIONS):
        with store.connect() as connection:
            found = connection.execute(_EXAMPLES, {"mode": writer.mode, "count": writer.examples}).fetchall()
    if len(found) < writer.examples:
        raise NarrativeError(
            f"{writer.examples} examples need as many accepted worlds, and the store has {len(found)} that fit. "
            "Run once without --examples, or with the procedural writer."
        )
    return tuple(_example(store, writer.mode, *row) for row in found)


def _example(store: TableStore, mode: str, batch: str, config_id: int, world_id: str, generation_id: str) -> Example:
    config = next(config for config in stored_configs(store, batch) if config.config_id == config_id)
    own = pl.col("world_id") == world_id
    if mode in ("prose", "scenes"):
        return Example(config, store.read(ENCOUNTERS, batch, "text", where=own & pl.col("is_start")).item())
    if mode == "raw":
        return Example(config, store.read(DOCUMENTS, batch, "document", where=own).item())
    reply = store.read(GENERATIONS, batch, "reply", where=pl.col("generation_id") == generation_id).item()
    return Example(config, msgspec.json.encode(parse(reply)).decode())
