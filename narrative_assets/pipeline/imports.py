"""Adds the user's own files to the `imported` batch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from narrative_assets.parallel import Progress, silently
from narrative_assets.settings import IMPORTED
from narrative_assets.sources import Source, find_files, read_sources
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

WRITER = "import"


def import_files(store: TableStore, paths: Sequence[Path], progress: Progress = silently) -> int:
    """Gives the number of documents added. A file that was imported before, and has not changed, adds none."""
    files, _ = find_files(path.resolve() for path in paths)
    rows: list[dict[str, Any]] = []
    for done, file in enumerate(files, 1):
        rows += map(_row, read_sources(file))
        progress(done, len(files))
    with store.lock(f"generations-{IMPORTED}"):
        present = store.read(GENERATIONS, IMPORTED)
        new = GENERATIONS.frame(rows).join(present, on="generation_id", how="anti", maintain_order="left")
        if new.height:
            store.write(GENERATIONS, IMPORTED, pl.concat([present, new]))
    return new.height


def _row(source: Source) -> dict[str, Any]:
    row = {"batch": IMPORTED, "writer": WRITER, "attempt": 0, "source": source.name}
    if isinstance(source.content, str):
        result = {"status": "ok", "reply": source.content}
    else:
        fault = source.content.diagnostics[0]
        result = {"status": "unreadable", "error": f"{fault.code}: {fault.message}"}
    return {**row, **result, "generation_id": content_id("\0".join([source.name, *result.values()]).encode())}
