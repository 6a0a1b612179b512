"""What the ink looks like, and what is reported. test_inkjs.py plays it."""

import pytest
from msgspec.structs import replace

import narrative_assets as na
from narrative_assets.conversion.ink import to_ink
from narrative_assets.errors import NarrativeError
from tests import stories as s
from tests.reference import DOCS, blocks


def ink_of(document):
    return to_ink(s.load(document)).data.decode()


def test_plain_links_are_plain_diverts_and_only_what_is_used_is_declared():
    result = to_ink(s.load(s.one_step(s.nudge(0.2))))
    source = result.data.decode()
    assert "+ [Go on.]\n    So it goes.\n    ~ ann_x = nudge(ann_x, 0.2)\n    -> end\n" in source
    declared = [line for line in source.splitlines() if line.startswith(("VAR", "==="))]
    assert declared == ["VAR ann_x = 0", "=== a ===", "=== end ===", "=== function nudge(_value, _amount) ==="]
    assert result.diagnostics == ()


def test_a_drafts_facts_and_conditions_read_as_they_were_written():
    source = ink_of(s.two_tellings())
    assert "VAR fact_paid = false" in source
    assert "~ fact_paid = true" in source
    assert "    {\n    - fact_paid:\n        -> home\n    - else:\n        -> home_2\n    }" in source
    assert "weigh" not in source


def test_a_scene_whose_id_is_a_hash_is_named_after_its_title():
    end = s.encounter("page_f70196ea") | {"title": "Café at Night"}
    assert "-> cafe_at_night\n" in ink_of(s.story(s.encounter("page_start", s.go("page_f70196ea")), end))


def test_what_ink_shows_differently_is_reported():
    first = s.encounter("a", s.go("wild")) | {"text_script": s.text("A verse,\n   indented.")}
    first["options"][0]["reactions"][0]["text_script"] = s.op("If Then", s.event("end"), s.text("A"), s.text("B"))
    document = s.story(first, s.encounter("end") | {"title": "1,000.00"})
    found = to_ink(s.load(document)).diagnostics
    assert {each.code for each in found} == {"conversion-changes"}
    assert [each.path for each in found] == [
        "$.encounters[0]",
        "$.encounters[0].options[0].reactions[0]",
        "$.encounters[1]",
    ]


def test_a_world_that_cannot_start_is_refused():
    world = s.load(s.one_step())
    with pytest.raises(NarrativeError, match="at the start"):
        to_ink(replace(world, spools=()))


def test_the_example_in_the_docs_is_real_output():
    source = to_ink(na.load(s.DATA / "samples" / "cistern.json")).data.decode()
    assert all(part in source for part in blocks(DOCS / "ink.md", "ink")[0].split("...\n"))
