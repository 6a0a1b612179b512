import json
import subprocess
import sys

import pytest

import narrative_assets as na
from narrative_assets.storyworld.model import scene_of
from tests import stories as s


def files(home):
    return {path: path.stat().st_mtime_ns for path in (home / "tables").rglob("[!_]*.parquet")}


def test_a_second_run_adds_no_row_and_rewrites_no_file(copied):
    before = files(copied.home)
    result = copied("run", "--worlds", 70)
    assert files(copied.home) == before
    assert "procedural" in result.stdout
    assert "search --like" in result.stderr


def test_import_runs_the_graph_on_the_public_files(narrative, public_worlds):
    narrative("import", public_worlds)
    assert narrative.rows(
        "SELECT count(*), count(*) FILTER (playable), count(rejection) + count(*) FILTER (accepted) FROM worlds"
    ) == [(24, 21, 24)]
    assert narrative.rows("SELECT count(DISTINCT world_id) FROM transitions") == [(21,)]


def test_a_batch_with_no_accepted_world_is_a_warning(narrative, samples):
    result = narrative("import", samples / "junk-keys-only.json")
    assert "none is accepted" in result.stderr
    assert narrative.rows("SELECT accepted FROM worlds") == [(False,)]


def test_sql_prints_a_table_or_json_lines(built):
    assert built("sql", "SELECT count(*) AS n FROM worlds").stdout.split()[::2] == ["n", "70"]
    query = (
        "SELECT 1 AS x, 2.5 AS x, 'nan'::DOUBLE AS y, MAP {'a': [1]} AS z, now() > DATE '2020-01-01' AS t FROM range(2)"
    )
    assert built.json("sql", query) == [{"x": 1, "x_1": 2.5, "y": None, "z": {"a": [1]}, "t": True}] * 2


def test_check_gives_a_verdict_for_each_file_and_fails_if_any_is_rejected(narrative, samples):
    assert "accepted, reward 5." in narrative("check", samples / "cistern.json").stdout
    verdicts = narrative.json("check", samples / "cistern.json", samples / "junk-broken-link.json", status=1)
    assert [(v["accepted"], v["diagnostics"][0]["code"]) for v in verdicts] == [
        (True, "unread-effect"),
        (False, "broken-link"),
    ]
    assert not narrative.home.exists()


def test_play_takes_numbers_undo_and_a_witness(narrative, samples):
    story = samples / "cistern.json"
    assert "garden passes" in " ".join(narrative("play", story, stdin="2\nu\n9\n1\n1\n1\n3\n").stdout.split())
    assert narrative("play", story, "--replay", "gauge_o0,workshop_o0,night_o0,council_o2").stdout.endswith(
        "The End.\n"
    )


def test_play_replays_the_witness_of_a_named_ending(narrative, samples):
    assert "── Forty Cans ──" in narrative("play", samples / "cistern.json", "--ending", "forty cans").stdout
    assert "garden" in narrative("play", samples / "cistern.json", "--ending", "moon", status=2).stderr


def test_play_finds_an_ending_of_which_only_a_later_variant_can_be_reached(narrative, tmp_path):
    draft = s.two_tellings()
    draft["scenes"][0]["choices"][0]["outcomes"][0]["next"] = "lost"
    (tmp_path / "toll.json").write_text(json.dumps(draft))
    assert "You lie awake." in narrative("play", tmp_path / "toll.json", "--ending", "home").stdout


def test_story_text_cannot_drive_the_terminal(narrative, tmp_path):
    document = s.cistern()
    document["encounters"][0]["text_script"]["value"] = "\x1b[2J[bold red]Boo[/]"
    (tmp_path / "story.json").write_text(json.dumps(document))
    assert "\ufffd[2J[bold red]Boo[/]" in narrative("play", tmp_path / "story.json").stdout


def test_a_stored_world_is_rehearsed_explored_and_converted_by_its_id(built, tmp_path):
    ((name, endings),) = built.rows("SELECT world_id, endings FROM worlds WHERE exact AND accepted LIMIT 1")
    assert built.json("rehearse", name, "--plays", 50)[0]["plays"] == 50
    assert len({scene_of(each["encounter"]) for each in built.json("explore", name[:8])[0]["outcomes"]}) == endings
    built("convert", name, "-o", tmp_path / "out.json")
    assert na.judge((tmp_path / "out.json").read_bytes()).accepted


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("sql", "SELECT nonsense FROM worlds"), "nonsense"),
        (("run", "--seed", 8), "seed 7"),
        (("run", "--worlds", 0), "Ask for 1 to"),
        (("run", "--worlds", "many"), "--worlds"),
        (("import", "no-such-folder"), "no-such-folder"),
        (("check", "long" * 80), "no file"),
        (
            ("convert", s.DATA / "samples" / "cistern.json", "-o", s.DATA / "samples" / "cistern.json" / "out.json"),
            "Cannot write",
        ),
        (("play", "no-such-file.json"), "no-such-file.json"),
        (("rehearse", "0123456789abcdef"), "no world"),
        (("convert", s.DATA / "samples" / "junk-broken-link.json", "-o", "out.json"), "nowhere"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(built, arguments, words):
    result = built(*arguments, status=2)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert words in result.stderr


def test_a_query_without_a_store_says_how_to_make_one(narrative):
    assert "narrative run" in narrative("sql", "SELECT 1", status=2).stderr


def test_help_loads_no_heavy_library():
    heavy = "{'dagster', 'numba', 'numpy', 'polars', 'duckdb', 'openai'}"
    check = f"import sys, narrative_cli.main; print(*{heavy} & sys.modules.keys())"
    assert (
        subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split() == []
    )
