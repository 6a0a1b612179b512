import codecs
import json

import pytest

import narrative_assets as na
from narrative_assets.sources import find_files, read_sources
from narrative_assets.storyworld.model import world_id
from narrative_assets.storyworld.text_files import MAX_BYTES
from tests import stories as s


def awkward():
    document = s.cistern()
    document["encounters"][0]["text_script"]["value"] += (
        ' “Café” – she typed ```json {"a": [1]} ``` and </think> \\ too.'
    )
    return document


CLEAN = json.dumps(awkward(), indent="\t", ensure_ascii=False)
FORMS = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be with mark": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16-le without mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "text with bom": "\ufeff" + CLEAN,
    "fence": f"```json\n{CLEAN}\n```",
    "unclosed fence": f"```\n{CLEAN}",
    "chatter": f'Sure! Use {{braces}} like {{"this": 1}} or {{"that": oops}}:\n\n```json\n{CLEAN}\n```\nEnjoy :-}}',
    "chatter about the keys": f'The shape is {{"encounters": [...]}}. Here it is:\n{CLEAN}',
    "think": f'<think>Perhaps {{"encounters": [{{"id": "a"}}]}} will do.</think>{CLEAN}',
    "think opened by the template": f'Perhaps {{"encounters": [{{"id": "a"}}]}}.\n</think>\n\n{CLEAN}',
    "chatter with a shape": f'I follow {{"encounters": [{{"id": "x"}}]}} and avoid {{"value": NaN}}:\n{CLEAN}',
    "a broken sketch first": f"First try:\n{CLEAN[:3000]} oops\n\nAgain:\n{CLEAN}",
    "a whole sketch in a thought": f"{json.dumps(s.cistern())}</think>{CLEAN}",
    "javascript": f"var storyworld_data = {CLEAN};",
    "wrapped": f'{{"storyworld": {CLEAN}}}',
    "array of one": f"[{CLEAN}]",
    "one line": json.dumps(awkward()) + "\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_result(form):
    source = FORMS[form]
    assert na.judge(source) == na.judge(CLEAN)
    assert world_id(na.load(source if isinstance(source, bytes) else source.encode())) == world_id(s.load(awkward()))


def refusal(source):
    verdict = na.judge(source)
    assert not verdict.accepted
    return verdict.diagnostics[0]


@pytest.mark.parametrize("wrap", ["{}", "Here it is:\n```json\n{}", "```json\n{}\n```"])
def test_json_cut_anywhere_is_called_truncated(wrap):
    for cut in [*range(1, 400), *range(400, len(CLEAN) - 1, 331)]:
        assert refusal(wrap.format(CLEAN[:cut])).code == "truncated-json", cut


def test_a_cut_inside_a_character_is_truncation_too():
    data = CLEAN.encode()
    assert refusal(data[: data.index("“".encode()) + 1]).code == "truncated-json"


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("", "no-json", "empty"),
        ("I cannot help with that.", "no-json", "no JSON"),
        ("<think>Let me plan {", "truncated-json", "<think>"),
        (CLEAN.replace("0.9", "NaN", 1), "not-finite", "NaN"),
        (CLEAN.replace('"value": 0.2', '"value": -Infinity', 1), "not-finite", "Infinity"),
        (CLEAN.replace('"value": 0.2', '"value": 1e999', 1), "not-finite", "too large"),
        (CLEAN[:-2] + ",\n}", "invalid-json", "trailing comma"),
        (CLEAN.replace('"language"', '// ours\n"language"'), "invalid-json", "comment"),
        (str(s.cistern()), "invalid-json", "double quotes"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not-text", "binary"),
        (CLEAN + CLEAN, "several-worlds", "2"),
        (f"For example:\n{CLEAN}\nNow yours:\n{CLEAN[:3000]}", "truncated-json", "truncated"),
        ("[1, 2]", "not-a-storyworld", "not an object"),
        ('{"name": "left-pad"}', "not-a-storyworld", "encounters"),
        ('{"encounters": [{"id": "a", "options": []}]}', "not-a-storyworld", "no encounter has options"),
        ('{"encounters": [{"id": "a", "main_text": "Hi", "desiderata": [], "options": []}]}', "old-layout", "older"),
        ('{"a":' * 201 + "1" + "}" * 201, "too-deep", "200"),
        ("[" * 100_000, "too-deep", "200"),
        ("Look: " + '{"a":' * 100_000, "too-deep", "200"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_a_bad_file_is_told_its_cause(source, code, words):
    found = refusal(source)
    assert found.code == code
    assert words in found.message


def test_brackets_in_prose_are_not_nesting():
    document = s.cistern()
    document["meta_description"] = '\\" [{' * 500
    assert s.judge(document).accepted


def test_the_size_limit_is_checked_before_reading(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(na.StoryworldError, match="128 MiB"):
        na.load(tmp_path / "huge.json")


def test_a_file_well_over_ten_megabytes_is_read():
    assert s.judge(s.cistern() | {"notes": "All work and no play. " * 1_000_000}).accepted


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_are_split_and_a_bad_line_spoils_only_itself(tmp_path, encoding):
    line = json.dumps(awkward() | {"meta_description": "a\u2028b"}, ensure_ascii=False)
    (tmp_path / "all.jsonl").write_bytes("\r\n".join([line[:500], line, "", "oops", line, line[:900]]).encode(encoding))
    sources = read_sources(tmp_path / "all.jsonl")
    assert [source.name.rpartition("#")[2] for source in sources] == ["1", "2", "3", "4", "5"]
    assert [na.judge(source.content).accepted for source in sources] == [False, True, False, True, False]


@pytest.mark.parametrize("cut", [300, 900])
def test_a_cut_last_line_and_a_fence_change_no_other_line(tmp_path, cut):
    line = json.dumps(s.cistern())
    (tmp_path / "two.jsonl").write_text(f"```jsonl\n{line}\n{line[: line.index(',', cut) + 1]}\n```")
    assert [na.judge(source.content).accepted for source in read_sources(tmp_path / "two.jsonl")] == [True, False]


def test_a_reply_without_content_is_judged_as_empty():
    assert na.judge(None) == na.judge("")
    assert na.judge(bytearray(CLEAN.encode())).accepted


def test_an_array_of_worlds_is_split(tmp_path):
    (tmp_path / "all.json").write_text(json.dumps([s.cistern(), {"encounters": []}, awkward()], indent=1))
    assert [na.judge(source.content).accepted for source in read_sources(tmp_path / "all.json")] == [True, False, True]


def test_folders_are_searched_and_other_files_are_named(tmp_path):
    for name in ("a/b/deep.JSON", "a/lines.jsonl", "a/README.md", "a/._deep.json", ".git/x.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("{}")
    wanted, others = find_files([tmp_path])
    assert ([path.name for path in wanted], [path.name for path in others]) == (
        ["lines.jsonl", "deep.JSON"],
        ["README.md"],
    )
