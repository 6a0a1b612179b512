"""The page of a world that lies in a file or in the store."""

from pathlib import Path

import polars as pl

from narrative_assets.pipeline.configs import brief_of, stored_configs
from narrative_assets.quality.rubric import Brief
from narrative_assets.reading import read
from narrative_assets.store.home import Store, default_settings
from narrative_assets.store.lookup import document_of, find_world, is_world_id
from narrative_assets.store.schema.worlds import WORLDS
from narrative_assets.storyworld.decoding import read_file
from narrative_assets.viewer.world_page import world_page


def page_named(name: str) -> str:
    if is_world_id(name):
        store = Store.open()
        return stored_page(store, *find_world(store, name))
    return world_page(read(read_file(Path(name))), Brief(), default_settings().rubric)


def stored_page(store: Store, batch: str, name: str) -> str:
    """Judged against its config, so that the page shows the reward that `worlds` has."""
    number = store.read(WORLDS, batch, "config_id", where=pl.col("world_id") == name).item()
    briefs = (brief_of(config) for config in stored_configs(store, batch) if config.config_id == number)
    return world_page(read(document_of(store, batch, name)), next(briefs, Brief()), store.settings.rubric)
