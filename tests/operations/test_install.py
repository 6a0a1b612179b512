"""Installs from a wheel and from a git URL, in a clean environment outside the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests import stories as s
from tests.conftest import REPOSITORY
from tests.models.provider import Answer, Provider
from tests.services import graphql, serving

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("install")]


class Clean:
    def __init__(self, folder):
        self.folder = folder
        # Packages are installed uncompiled, so without a cache of bytecode every command would compile them again.
        dropped = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
        self.environment = {name: value for name, value in os.environ.items() if name not in dropped} | {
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


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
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


@pytest.fixture(scope="module")
def vf_eval(clean):
    """Runs a taskset against a loopback server that answers with `reply(messages)`. Gives its requests and traces."""
    clean.install(f"{clean.wheel}[verifiers]")
    clean.environment |= {"LOCAL_KEY": "none", "UV_SYSTEM_CERTS": "true", "DO_NOT_TRACK": "1", "WANDB_MODE": "disabled"}

    def run(taskset, reply, more):
        def respond(body, tries):
            delta = {"role": "assistant", "content": reply(body["messages"])}
            choice = {"index": 0, "delta": delta, "finish_reason": "stop"}
            chunk = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}
            events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
            return Answer(events.encode(), headers={"content-type": "text/event-stream"})

        provider = Provider(respond)
        flags = (
            f"-m m -n 2 -r 1 --no-push --env.agent.harness.id null --env.agent.runtime.type subprocess -o {taskset}.out"
        )
        flags += f" --client.base-url {provider.url} --client.api-key-var LOCAL_KEY --env.taskset.num-examples 2"
        try:
            clean("vf-eval", taskset, *flags.split(), *more)
        finally:
            provider.close()
        [file] = clean.folder.glob(f"{taskset}.out/**/traces.jsonl")
        return provider.bodies, [
            trace for line in file.read_text().splitlines() for trace in json.loads(line)["traces"]
        ]

    return run


def test_verifiers_evaluates_the_environment_against_a_loopback_server(vf_eval, samples):
    import narrative_assets as na

    story, sizes = (
        (samples / "cistern.json").read_text(),
        "--env.taskset.min-encounters 5 --env.taskset.max-encounters 8",
    )
    bodies, traces = vf_eval("sweepweave", lambda _: story, sizes.split())

    rows = na.training_prompts(2, min_encounters=5, max_encounters=8)
    assert sorted(str(body["messages"]) for body in bodies) == sorted(str(row["prompt"]) for row in rows)
    rewards = [trace["rewards"]["storyworld"]["score"] for trace in traces]
    assert sorted(rewards) == sorted(na.training_reward([story] * 2, [row["brief"] for row in rows]))


def test_verifiers_asks_questions_about_fresh_worlds(vf_eval):
    bodies, traces = vf_eval("sweepweave-questions", lambda _: "Answer: A", [])
    assert ["Question: " in body["messages"][-1]["content"] for body in bodies] == [True, True]
    scores = {trace["task"]["data"]["row"]["answer"]: trace["rewards"]["correct"]["score"] for trace in traces}
    assert scores == {"A": 1, "B": 0}


def test_verifiers_plays_a_stored_world_turn_by_turn(vf_eval, home, tmp_path):
    import narrative_assets as na

    toll, onward = s.two_tellings(), {"text": "Walk on.", "outcomes": [{"text": "You do.", "next": "gate"}]}
    toll["scenes"].insert(0, {"id": "road", "title": "Road", "act": "a", "text": "It is late.", "choices": [onward]})
    (tmp_path / "toll.json").write_text(json.dumps(toll))
    na.Store.create(home, rubric=na.Rubric(threshold=0), progress=False).add(tmp_path / "toll.json")
    bodies, traces = vf_eval("sweepweave-play", lambda _: "Answer: 1", ["--env.taskset.home", home])
    assert sorted(len(body["messages"]) for body in bodies) == [1, 1, 3, 3]
    played = {trace["task"]["data"]["goal"]: trace for trace in traces}
    assert {goal: trace["rewards"]["goal"]["score"] for goal, trace in played.items()} == {"home": 1, "lost": 0}
    assert [move["regret"] for move in played["lost"]["info"]["moves"]] == [0, 1]
