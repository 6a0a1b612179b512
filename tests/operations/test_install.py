"""Installs from a wheel and from a git URL, in a clean environment outside the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import REPOSITORY
from tests.models.provider import Answer, Provider
from tests.services import graphql, serving

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("install")]


class Clean:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
            "PATH": f"{folder / 'clean/bin'}{os.pathsep}{os.environ['PATH']}",
            "NUMBA_CACHE_DIR": str(folder / "kernels"),
        }
        # verifiers pins an older mcp than the server's extra needs, so the two never share an environment.
        pins = (
            line for line in (REPOSITORY / "constraints.txt").read_text().splitlines() if not line.startswith("mcp")
        )
        (folder / "pins.txt").write_text("\n".join(pins))
        self(sys.executable, "-m", "venv", "clean")

    def start(self, *command, **options):
        return subprocess.Popen(list(map(str, command)), cwd=self.folder, env=self.environment, **options)

    def __call__(self, *command):
        with self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == 0, (stdout + stderr)[-3000:]
        return stdout

    def install(self, source):
        self("pip", "uninstall", "--quiet", "--yes", "narrative-assets")
        self("pip", "install", "--quiet", "--no-compile", "--constraint", "pins.txt", source)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    clean = Clean(tmp_path_factory.mktemp("install"))
    clean("pip", "wheel", "--quiet", "--no-deps", REPOSITORY)
    [clean.wheel] = clean.folder.glob("*.whl")
    return clean


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_command_works_as_installed(clean, source, home, tmp_path):
    clean.install(clean.wheel if source == "wheel" else f"git+{REPOSITORY.as_uri()}")
    clean.environment["NARRATIVE_HOME"] = str(home)
    clean("narrative", "run", "--worlds", 4)
    worlds = [json.loads(line)["world_id"] for line in clean("narrative", "sql", "FROM worlds", "--json").splitlines()]
    assert len(worlds) == 4
    assert json.loads(clean("narrative", "search", "--like", worlds[0], "-k", 1, "--json"))["world_id"] == worlds[0]
    clean("pip", "install", "--quiet", REPOSITORY / "examples/plugin")
    assert "ferry (draft)" in clean("narrative", "eval", "--writer", "ferry", "-n", 1, "-r", 1)
    with serving(lambda *flags, **options: clean.start("narrative", *flags, **options), tmp_path / "ui.log") as address:
        nodes = graphql(address, "{ assetNodes { assetKey { path } } }")["assetNodes"]
    assert {"validated_corpus", "agent_checkpoint"} <= {node["assetKey"]["path"][0] for node in nodes}


def test_verifiers_evaluates_the_environment_against_a_loopback_server(clean, samples):
    import narrative_assets as na

    clean.install(f"{clean.wheel}[verifiers]")
    story = (samples / "cistern.json").read_text()

    def respond(body, tries):
        choice = {"index": 0, "delta": {"role": "assistant", "content": story}, "finish_reason": "stop"}
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return Answer(events.encode(), headers={"content-type": "text/event-stream"})

    provider = Provider(respond)
    clean.environment |= {"LOCAL_KEY": "none", "UV_SYSTEM_CERTS": "true", "DO_NOT_TRACK": "1", "WANDB_MODE": "disabled"}
    flags = "-m m -n 2 -r 1 --no-push --env.agent.harness.id null --env.agent.runtime.type subprocess -o results"
    flags += " --env.taskset.num-examples 2 --env.taskset.min-encounters 5 --env.taskset.max-encounters 8"
    try:
        clean(
            "vf-eval",
            "sweepweave",
            *flags.split(),
            "--client.base-url",
            provider.url,
            "--client.api-key-var",
            "LOCAL_KEY",
        )
    finally:
        provider.close()

    rows = na.training_prompts(2, min_encounters=5, max_encounters=8)
    assert sorted(str(body["messages"]) for body in provider.bodies) == sorted(str(row["prompt"]) for row in rows)
    [file] = clean.folder.glob("results/**/traces.jsonl")
    rewards = [trace["rewards"]["storyworld"]["score"] for line in file.open() for trace in json.loads(line)["traces"]]
    assert sorted(rewards) == sorted(na.training_reward([story] * 2, [row["brief"] for row in rows]))
