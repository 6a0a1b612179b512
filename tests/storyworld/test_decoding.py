import codecs
import json
import random
from pathlib import Path

import pytest

import narrative_assets as na
from narrative_assets.sources import read_sources
from narrative_assets.storyworld.model import world_id
from narrative_assets.storyworld.text_files import decode_text
from tests import stories as s

STRAY = Path(__file__).parents[1] / "data" / "one-stray-line.jsonl"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
PLAIN = ["the", "gate", "stands", "open", "and", "you", "go", "in"]
WESTERN = ["é", "’", "café", "“Ferry”", "Über", "—", "£5", "…", "„groß“"]
OTHER = ["日本語の物語", "Привет", "😀", "שלום", "Ã©", "Ā"]
STORY = json.dumps(s.cistern())


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_random_texts_come_back_as_they_were_saved(encoding):
    draw = random.Random(1)
    for _ in range(150):
        words = draw.choices(PLAIN, k=draw.choice([0, 1, 3, 20, 300]))
        words += draw.choices(WESTERN if encoding == "cp1252" else WESTERN + OTHER, k=draw.choice([0, 1, 1, 2, 10]))
        draw.shuffle(words)
        text = draw.choice(['{"title": "%s"}', 'tones = ["%s"]\n', "A %s."]) % " ".join(words)
        assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text", ["", "OTTO\nWho’s there?", "BMW", "a\x1b[0m\x1a", '<meta charset="cp1252"> é', "+AGE-"]
)
def test_utf8_is_not_taken_for_anything_else(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("cut", [1, 2, 3])
def test_a_cut_character_costs_only_itself(encoding, cut):
    text = '{"title": "The “Ferry” café '
    data = (text + "😀").encode(encoding)[:-cut]
    assert decode_text(data) == text
    assert na.judge(data).diagnostics[0].code == "truncated-json"


@pytest.mark.parametrize(
    "data", [bytes(64), b"PK\3\4\0\0", random.Random(0).randbytes(5000)], ids=lambda value: repr(value[:8])
)
def test_binary_is_not_text(data):
    assert na.judge(data).diagnostics[0].code == "not-text"


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_a_line_in_another_encoding_affects_only_itself(tmp_path, mark):
    (tmp_path / "all.jsonl").write_bytes(mark + STRAY.read_bytes() + b'{"title": "\x81\xe9 "}\n')
    *good, bad = read_sources(tmp_path / "all.jsonl")
    assert [na.load(source.content).title for source in good] == ["Über den Fluss", "The “Ferry”", "Déjà vu"]
    assert bad.content.diagnostics[0].code == "not-text"


@pytest.mark.parametrize("form", ["%s", "\ufeff%s", "```json\n%s\n```", "<think>Hm.</think>Here it is: %s"])
def test_load_takes_json_text(form):
    assert world_id(na.load(form % STORY)) == world_id(na.load(STORY.encode()))


def test_load_names_the_fault_of_a_text_and_prefers_a_file_that_exists(tmp_path):
    with pytest.raises(na.StoryworldError, match="truncated"):
        na.load(STORY[:900])
    (tmp_path / "{}.json").write_text(STORY)
    assert na.load(str(tmp_path / "{}.json")) == na.load(STORY)


@pytest.mark.parametrize(
    "path", ["absent.json", "{name}.json", "word " * 30_000, "one\ntwo", "a\0b"], ids=lambda value: repr(value[:8])
)
def test_an_error_about_a_path_is_one_short_line(path):
    with pytest.raises(na.NarrativeError, match=r"^Cannot read") as caught:
        na.load(path)
    assert len(str(caught.value)) < 250 and "\n" not in str(caught.value)
