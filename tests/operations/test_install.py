"""Installs from a wheel and from a git URL, in a clean environment outside the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import REPOSITORY
from tests.services import graphql, serving

pytestmark = pytest.mark.real


def test_the_command_works_from_a_wheel_and_from_git(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["NUMBA_CACHE_DIR"] = str(tmp_path / "kernels")

    def start(*command, **options):
        return subprocess.Popen(list(map(str, command)), cwd=tmp_path, env=environment, **options)

    def run(*command):
        with start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr[-3000:]
        return stdout

    run(sys.executable, "-m", "venv", "clean")
    pip, narrative = [tmp_path / "clean/bin/pip", "--quiet"], tmp_path / "clean/bin/narrative"
    install = [*pip, "install", "--no-compile", "--constraint", REPOSITORY / "constraints.txt"]
    run(*pip, "wheel", "--no-deps", REPOSITORY)
    for number, source in enumerate((*tmp_path.glob("*.whl"), f"git+{REPOSITORY.as_uri()}")):
        run(*pip, "uninstall", "--yes", "narrative-assets")
        run(*install, source)
        environment["NARRATIVE_HOME"] = str(tmp_path / f"store{number}")
        run(narrative, "run", "--worlds", 4)
        worlds = [json.loads(line)["world_id"] for line in run(narrative, "sql", "FROM worlds", "--json").splitlines()]
        assert len(worlds) == 4
        assert json.loads(run(narrative, "search", "--like", worlds[0], "-k", 1, "--json"))["world_id"] == worlds[0]
        run(narrative, "show", worlds[0], "-o", "page.html")
        with serving(
            lambda *arguments, **options: start(narrative, *arguments, **options), tmp_path / "ui.log"
        ) as address:
            nodes = graphql(address, "{ assetNodes { assetKey { path } } }")["assetNodes"]
        assert {"validated_corpus", "agent_checkpoint"} <= {node["assetKey"]["path"][0] for node in nodes}
    assert number == 1
