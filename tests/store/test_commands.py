import os
import signal
import subprocess

import pytest

from dagster_defs import build_definitions
from tests.store.conftest import column, new_store
from tests.stories import DATA

CISTERN = DATA / "samples" / "cistern.json"


@pytest.mark.parametrize(
    ("name", "words"), [("a.json", "sweepweave_version"), ("a.Draft.JSON", '"scenes"'), ("a.ink", "===")]
)
def test_the_name_of_the_output_says_what_convert_writes(command, tmp_path, name, words):
    assert command("convert", CISTERN, "-o", tmp_path / name)[0] == 0
    assert words in (tmp_path / name).read_text()


@pytest.mark.parametrize("name", ["story.twee", "story", "story.json.txt"])
@pytest.mark.parametrize("verb", ["convert", "balance"])
def test_an_output_of_an_unknown_kind_is_refused(command, tmp_path, verb, name):
    status, _, noted = command(verb, CISTERN, "-o", tmp_path / name)
    assert (status, ".draft.json" in noted, (tmp_path / name).exists()) == (2, True, False)


def test_the_ink_export_has_what_convert_writes(store, command, tmp_path):
    assert sum(store.export("ink", tmp_path / "out").rows.values()) == 3
    for world in column(store, "SELECT world_id FROM corpus"):
        command("convert", world, "-o", tmp_path / "one.ink")
        assert (tmp_path / "out" / f"{world}.ink").read_bytes() == (tmp_path / "one.ink").read_bytes()


def test_the_imported_partition_stands_for_all_its_batches(home):
    store, files = new_store(home, batch_size=1), [CISTERN, DATA / "samples" / "gate-never-opens.json"]
    job = build_definitions(home).resolve_job_def("build_batch")

    def rows_and_checked_batches(*paths):
        config = {"ops": {"generated_storyworlds": {"config": {"paths": list(map(str, paths))}}}}
        result = job.execute_in_process(config, partition_key="imported")
        [made] = result.asset_materializations_for_node("validated_corpus")
        later = (each for each in result.get_asset_check_evaluations() if each.asset_key.path != ["configs"])
        return made.metadata["dagster/row_count"].value, {each.metadata["batches checked"].value for each in later}

    assert rows_and_checked_batches(*files) == (2, {2})
    # An import passes over the batches that are finished.
    assert rows_and_checked_batches(DATA / "samples" / "junk-never-ends.json") == (3, {1})
    assert rows_and_checked_batches() == (3, {3})
    assert [(each.batch, each.state) for each in store.status().batches] == [
        (batch, "complete") for batch in ("imported", "imported-0001", "imported-0002")
    ]


def test_ctrl_c_ends_a_long_query_at_once_and_quietly(store, narrative):
    query = "SELECT x FROM range(10000000000000) t(x) WHERE x < 3000000 OR x % 7 = 9"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": {"PYTHONUNBUFFERED": "1"}}
    listening = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with narrative.start("sql", query, "--json", **pipes, **listening) as process:
        try:
            assert process.stdout.readline()
            os.kill(process.pid, signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
        finally:
            process.kill()
