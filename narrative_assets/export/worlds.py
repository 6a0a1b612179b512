"""A file for each world, for the editor or in ink, and an index of them."""

from collections.abc import Iterator, Sequence

import polars as pl

from narrative_assets.conversion.ink import to_ink
from narrative_assets.errors import NarrativeError
from narrative_assets.export.documents import CHANGED, editor_files, replies, with_configs
from narrative_assets.export.kind import Chunk, Kind
from narrative_assets.export.selection import Selection, selected_worlds
from narrative_assets.parallel import Progress, in_chunks, silently
from narrative_assets.reading import load
from narrative_assets.store.lookup import documents_of
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id


def _editor_chunks(store: TableStore, selection: Selection, progress: Progress) -> Iterator[Chunk]:
    for batch, worlds in selected_worlds(store, selection, progress):
        sources = replies(store, batch, worlds)
        files, changed = editor_files(store, batch, worlds, sources)
        drafts = [sources[name].text if sources[name].is_draft else None for name in worlds["generation_id"]]
        index = with_configs(store, batch, _index(worlds, ".json")).with_columns(
            checksum=pl.Series([content_id(files[name]) for name in worlds["world_id"]]),
            draft=pl.Series(drafts, dtype=pl.String),
        )
        yield Chunk(index, worlds, {f"{name}.json": data for name, data in files.items()}, {CHANGED: changed})


def _ink_chunks(store: TableStore, selection: Selection, progress: Progress) -> Iterator[Chunk]:
    for batch, selected in selected_worlds(store, selection, progress):
        documents = list(documents_of(store, batch, selected["world_id"].to_list()).items())
        made = [each for some in in_chunks(_inks, documents, store.settings.workers, silently) for each in some]
        worlds = selected.filter(pl.col("world_id").is_in([name for name, _, _ in made]))
        remarks = {
            "may play differently in ink; `narrative convert ID -o FILE.ink` says how": sum(c for _, _, c in made),
            "are left out: they have no form in ink; `narrative convert` says why": selected.height - worlds.height,
        }
        yield Chunk(_index(worlds, ".ink"), worlds, {f"{name}.ink": data for name, data, _ in made}, remarks)


def _inks(documents: Sequence[tuple[str, str]]) -> list[tuple[str, bytes, bool]]:
    """Give each world's id, its ink and whether that changed anything. One that ink cannot hold is left out."""
    made = []
    for name, document in documents:
        world = load(document.encode())
        try:
            ink = to_ink(world)
        except NarrativeError:
            continue  # The export's notes count these.
        made.append((name, ink.data, bool(ink.diagnostics)))
    return made


def _index(worlds: pl.DataFrame, suffix: str) -> pl.DataFrame:
    return worlds.drop("batch", "generation_id").with_columns(file=pl.col("world_id") + suffix)


WORLDS = Kind(
    "worlds",
    "Each `<world_id>.json` is an accepted storyworld that opens in the SweepWeave editor. The dataset is their index: "
    "one row per world, with the name of its `file`, and as JSON its `config` and the `draft` behind it.",
    _editor_chunks,
)
INK = Kind(
    "ink",
    "Each `<world_id>.ink` is an accepted storyworld in ink, inkle's language for interactive fiction. "
    "The dataset is their index: one row per world, with the name of its `file`.",
    _ink_chunks,
)
