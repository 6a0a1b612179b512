"""Asks the writer for each config of a batch that it has not answered yet."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from narrative_assets.generation import procedural
from narrative_assets.generation.catalogues import Catalogue
from narrative_assets.generation.configs import Config
from narrative_assets.pipeline.configs import stored_configs
from narrative_assets.pipeline.work import Progress, in_chunks, silently
from narrative_assets.store.home import Store
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import content_id


def generate(store: Store, batch: str, progress: Progress = silently) -> int:
    """Gives the number of attempts added."""
    with store.lock(f"generations-{batch}"):
        answered = set(store.read(GENERATIONS, batch, "config_id", where=pl.col("writer") == "procedural")["config_id"])
        missing = [config for config in stored_configs(store, batch) if config.config_id not in answered]
        if missing:
            write = partial(_procedural_rows, batch, store.settings.seed, store.config_space().catalogue)
            rows = [row for chunk in in_chunks(write, missing, store.settings.workers, progress) for row in chunk]
            store.write(GENERATIONS, batch, pl.concat([store.read(GENERATIONS, batch), GENERATIONS.frame(rows)]))
    return len(missing)


def _procedural_rows(batch: str, seed: int, catalogue: Catalogue, configs: Sequence[Config]) -> list[dict[str, Any]]:
    return [
        {
            "batch": batch,
            "generation_id": content_id(f"procedural {procedural.VERSION} {seed} {config.config_id}".encode()),
            "config_id": config.config_id,
            "writer": "procedural",
            "mode": "draft",
            "attempt": 0,
            "status": "ok",
            "cost": 0.0,
            "reply": draft_json(procedural.write_draft(config, seed, catalogue)),
        }
        for config in configs
    ]
