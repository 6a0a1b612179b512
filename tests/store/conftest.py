import shutil
import sys
from functools import cache

import pytest

import narrative_assets as na
from narrative_cli.main import main

SMALL = "[configs]\nmin_encounters = 6\nmax_encounters = 8\nmax_characters = 3\n[rubric]\nthreshold = 4.0\n"


def new_store(folder, seed=0, batch_size=2, more=""):
    """An empty store whose worlds are small."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "narrative.toml").write_text(f"seed = {seed}\nbatch_size = {batch_size}\n{SMALL}{more}")
    return na.Store.create(folder, progress=False)


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Gives a store of three small worlds in two batches for each seed. Tests must not change it."""

    @cache
    def of(seed):
        store = new_store(tmp_path_factory.mktemp("small"), seed)
        store.build(3)
        return store

    return of


@pytest.fixture
def store(originals, home):
    """A copy of the store of seed 0, in NARRATIVE_HOME."""
    return na.Store.open(shutil.copytree(originals(0).path, home), progress=False)


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs the command in this process, and gives its status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["narrative", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


def column(store, query):
    return sorted(store.sql(query).to_series())


def contents(folder, pattern="**/*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern) if path.is_file()}
