import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Tests share the cores, and torch's threads would spin while they wait for each other.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

# The libraries' millions of objects would be searched for cycles again and again.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parent.parent


class Command:
    """The `narrative` command, run as a user runs it, on one store."""

    def __init__(self, home):
        self.home = home

    def start(self, *arguments, env=None, **options):
        environment = os.environ | {"NARRATIVE_HOME": str(self.home)} | (env or {})
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "narrative_cli", *map(str, arguments)], env=environment, **options
        )

    def __call__(self, *arguments, status=0, stdin="", env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.start(*arguments, env=env, text=True, **pipes) as process:
            stdout, stderr = process.communicate(stdin)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, status=0):
        return [json.loads(line) for line in self(*arguments, "--json", status=status).stdout.splitlines()]

    def rows(self, query):
        """Queried in this process, which is much quicker than `narrative sql`."""
        from narrative_assets.store.table_store import TableStore

        with TableStore.open(self.home).connect() as connection:
            return connection.execute(query).fetchall()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """NARRATIVE_HOME, with no store in it yet. No test can touch ./data."""
    monkeypatch.setenv("NARRATIVE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def narrative(home):
    return Command(home)


@pytest.fixture(scope="session")
def built(tmp_path_factory, worker_id):
    """The command on a store of 70 procedural worlds in batches of 60. Tests share it, and must not change it."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent
    command = Command(base / "built")
    with FileLock(base / "built.lock"):
        if not (base / "built.done").exists():
            command("run", "--worlds", 70, "--batch-size", 60, "--seed", 7)
            (base / "built.done").touch()
    return command


@pytest.fixture
def copied(built, narrative):
    """The command on a copy of that store, which a test may change."""
    shutil.copytree(built.home, narrative.home)
    return narrative


@pytest.fixture(scope="session")
def samples():
    return REPOSITORY / "tests" / "data" / "samples"


@pytest.fixture(scope="session")
def public_worlds():
    folder = REPOSITORY.parent / "shared" / "storyworlds"
    if not folder.is_dir():
        pytest.skip("the public storyworlds are not ours to ship, and ../shared/storyworlds is absent")
    return folder
