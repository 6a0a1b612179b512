import functools
import shutil

import msgspec
import pytest

from narrative_assets.generation import procedural
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.llm import client
from narrative_assets.llm.backends import batch
from narrative_assets.pipeline.stages.configs import fill_configs
from narrative_assets.pipeline.stages.generate import generate
from narrative_assets.settings import SpaceSettings, WriterSettings, read_settings
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.drafts.schema import draft_json
from tests.models.provider import Provider, says

SIZES = {"characters": 2, "encounters": 5, "spools": 2, "endings": 2, "axes": 2}
SMALL = {f"{end}_{name}": size for name, size in SIZES.items() for end in ("min", "max")}


@functools.cache
def _good_draft():
    space = ConfigSpace(SpaceSettings(**SMALL))
    return draft_json(procedural.write_draft(space.config(0, 0), 0, space.catalogue))


class Bench:
    """A store of the smallest configs, and a server that answers each with a draft that passes."""

    def __init__(self, home):
        self.home, self.good = home, _good_draft()
        self.server = Provider(lambda body, tries: says(self.good))
        self.configure()

    def configure(self, more=""):
        sizes = "".join(f"{key} = {value}\n" for key, value in SMALL.items())
        (self.home / "narrative.toml").write_text(f"workers = 1\n[configs]\n{sizes}{more}")
        self.store = TableStore(self.home, read_settings(self.home / "narrative.toml"))

    @property
    def flags(self):
        return ["--writer", "openai", "--model", "m", "--base-url", self.server.url]

    def writer(self, **settings):
        return msgspec.convert({"name": "openai", "model": "m", "base_url": self.server.url} | settings, WriterSettings)

    def generate(self, worlds, batch="0000", **settings):
        fill_configs(self.store, batch, worlds)
        return generate(self.store, batch, writer=self.writer(**settings), count=worlds)

    def rows(self, query):
        with self.store.connect() as connection:
            return connection.execute(query).fetchall()

    def statuses(self):
        return dict(self.rows("SELECT status, count(*) FROM config_status GROUP BY ALL"))


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Copying a store is much quicker than making one."""
    return TableStore.create(tmp_path_factory.mktemp("empty")).root


@pytest.fixture
def bench(home, empty_store, monkeypatch):
    shutil.copytree(empty_store, home)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(client, "FIRST_BACKOFF", 0.001)
    monkeypatch.setattr(client, "GRACE", 0.3)
    monkeypatch.setattr(batch, "LINGER", 0.1)
    monkeypatch.setattr(batch, "FIRST_POLL", 0.01)
    made = Bench(home)
    yield made
    made.server.close()
