import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import narrative_assets as na
from narrative_assets.conversion import convert
from tests import stories as s
from tests.stories import encounter, go, nudge, op, story, value


def test_cistern_is_accepted(samples):
    verdict = na.judge((samples / "cistern.json").read_bytes())
    weights = na.Weights()
    assert (verdict.accepted, verdict.rejection) == (True, None)
    assert verdict.reward == pytest.approx(
        sum(getattr(weights, name) * score for name, score in verdict.scores.items())
    )
    assert verdict.metrics["secret_reachability"] == pytest.approx(1 / 24, abs=0.02)
    assert verdict.metrics["ending_entropy"] == pytest.approx(1.2082, abs=1e-3)


def test_a_gate_that_never_opens_earns_nothing(samples):
    shut, cistern = (na.judge((samples / name).read_bytes()) for name in ("gate-never-opens.json", "cistern.json"))
    assert shut.scores["secret_paths"] == 0 < cistern.scores["secret_paths"]
    assert shut.reward < cistern.reward
    assert any(d.code == "unreachable-encounter" and "garden" in d.message for d in shut.diagnostics)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("keys-only", "script-type"),
        ("no-text", "empty-text"),
        ("never-ends", "does-not-finish"),
        ("broken-link", "broken-link"),
    ],
)
def test_junk_is_rejected_with_its_cause(samples, name, cause):
    verdict = na.judge((samples / f"junk-{name}.json").read_bytes())
    assert (verdict.accepted, verdict.rejection.partition(":")[0]) == (False, cause)
    assert verdict.reward <= 3


def test_the_reward_has_a_slope_below_the_cap():
    def broken(links):
        document = s.cistern()
        for reaction in s.reactions_of(document)[:links]:
            reaction["consequence_id"] = "nowhere"
        return json.dumps(document)

    def looping(options):
        document = s.cistern()
        document["encounters"].append(encounter("round", go("round"), spools=[]))
        for option in document["encounters"][4]["options"][:options]:
            option["reactions"][0]["consequence_id"] = "round"
        return json.dumps(document)

    rewards = [na.judge(text).reward for text in ("Sorry.", "{}", broken(8), broken(1), looping(3), looping(1))]
    assert rewards == sorted(set(rewards))
    assert (rewards[0], rewards[1], rewards[-1] <= 3) == (0, 1, True)


@pytest.mark.parametrize(("ways_on", "rejected"), [(18, True), (19, False)])
def test_at_most_five_percent_of_plays_may_get_stuck(ways_on, rejected):
    document = story(
        encounter("a", go("b"), *(go("end") for _ in range(ways_on))),
        encounter("b", go("end", gate=False)),
        encounter("end"),
    )
    assert ("does-not-finish" in s.codes(document)) == rejected


def test_weights_threshold_and_brief_are_obeyed():
    strict = s.judge(s.cistern(), rubric=na.Rubric(threshold=5.9))
    assert (strict.accepted, strict.diagnostics[0].code, strict.reward) == (
        False,
        "low-reward",
        s.judge(s.cistern()).reward,
    )
    assert s.judge(s.cistern(), rubric=na.Rubric(weights=na.Weights(prose=4.5))).reward == pytest.approx(
        strict.reward + 4 * strict.scores["prose"]
    )
    assert s.judge(s.cistern(), brief=na.Brief(characters=4, encounters=24)).scores["structural_completeness"] < 0.6
    both, one, neither = (
        s.judge(s.cistern(), brief=na.Brief(themes=themes)).scores["prose"]
        for themes in (("garden", "water"), ("piracy", "water"), ("piracy", "dragons"))
    )
    assert strict.scores["prose"] >= both > one > neither


def test_choices_that_change_nothing_have_no_impact():
    idle = story(encounter("a", go("b"), go("b")), encounter("b", go("end"), go("end")), encounter("end"))
    decisive = story(encounter("a", go("win"), go("lose")), encounter("win"), encounter("lose"))
    assert s.judge(idle).metrics["choice_impact"] == 0
    assert s.judge(decisive).metrics["choice_impact"] == pytest.approx(0.5, abs=0.01)


END = encounter("end", spools=[])
CONTEST = s.option(s.reaction("end", desirability=s.number(0.5)), s.reaction("end", desirability=value()))


@pytest.mark.parametrize(
    ("document", "code", "path"),
    [
        (story(encounter("a", go("end", gate=False)), END), "dead-end", "$.encounters[0]"),
        (story(encounter("a", go("wild"))), "runs-out", "$.encounters[0]"),
        (story(encounter("a", go("a"))), "loop", "$.encounters[0]"),
        (story(encounter("a", go("end")), END, encounter("b")), "unreachable-encounter", "$.encounters[2]"),
        (
            story(encounter("a", go("end"), go("end", gate=op("GT", value(), 0))), END),
            "gate-never-opens",
            "$.encounters[0].options[1]",
        ),
        (
            story(encounter("a", go("wild")), encounter("b", gate=op("GT", value(), 0))),
            "gate-never-opens",
            "$.encounters[1]",
        ),
        (story(encounter("a", go("wild")), encounter("b", spools=["later"])), "spool-never-active", "$.spools[1]"),
        (story(encounter("a", CONTEST), END), "reaction-never-wins", "$.encounters[0].options[0].reactions[1]"),
        (
            story(encounter("a", go("end"), go("end", nudge(0.1))), END),
            "unread-effect",
            "$.encounters[0].options[1].reactions[0].after_effects[0]",
        ),
        (
            story(encounter("a", go("end")), {k: v for k, v in END.items() if k != "latest_turn"}),
            "editor-drops",
            "$.encounters[1]",
        ),
        (
            story(encounter("a", go("end", gate=op("GT", 0.2, 0) | {"operator_subtype": "Near"})), END),
            "editor-misreads",
            "$.encounters[0].options[0].visibility_script",
        ),
        (
            story(encounter("a", go("end", gate=op("Equals", 0, 0))), END),
            "editor-disagrees",
            "$.encounters[0].options[0].visibility_script",
        ),
    ],
)
def test_lint_names_the_place_and_the_remedy(document, code, path):
    found = [d for d in s.judge(document).diagnostics if d.code == code]
    assert [(d.severity, d.path, bool(d.fix)) for d in found] == [("warning", path, True)]


def renamed(document):
    """Every id gives way to another, in an order that is not the old one."""
    parts = [*document["characters"], *document["authored_properties"], *document["spools"], *document["encounters"]]
    ids = [part["id"] for part in (*parts, *s.options_of(document), *s.reactions_of(document))]
    names = {old: f"id{999 - n}" for n, old in enumerate(ids)}

    def walk(node):
        if isinstance(node, dict):
            return {names.get(key, key): inner if key == "name" else walk(inner) for key, inner in node.items()}
        return list(map(walk, node)) if isinstance(node, list) else names.get(node, node)

    return walk(document)


def test_renaming_ids_changes_no_score():
    recorded = [json.loads(path.read_text())["world"] for path in s.CASES[:10]]
    for document in (s.cistern(), *recorded, *(s.random_story(seed, foreign=seed % 2) for seed in range(60))):
        before, after = s.judge(document), s.judge(renamed(document))
        assert (before.reward, before.scores, before.metrics) == (after.reward, after.scores, after.metrics)


def assert_sane(source, brief=None):
    verdict = na.judge(source, brief)
    assert 0 <= verdict.reward <= 6
    assert all(0 <= score <= 1 for score in verdict.scores.values())
    assert verdict.accepted == all(found.severity != "error" for found in verdict.diagnostics)
    "".join(map(str, verdict.diagnostics)).encode()
    return verdict


@settings(max_examples=300)
@given(st.binary() | st.text(st.characters()) | st.text('{}[]":,\\ \n0e-tu`<>/'))
def test_judge_never_raises_on_any_text(source):
    assert not assert_sane(source).accepted


ODD = [
    None,
    True,
    False,
    0,
    -1,
    1e308,
    10**400,
    1e14,
    "",
    "wild",
    "e1",
    "ann",
    "x",
    "\ud800",
    [],
    {},
    [[]],
    [None],
    {"": {}},
    ["x", 1],
]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("kind", ["storyworld", "draft"])
def test_judge_and_convert_never_raise_on_a_damaged_world(kind):
    draft = (s.DATA / "drafts" / "development" / "overdose.json").read_text()
    for seed in range(700 if kind == "storyworld" else 150):
        rng = random.Random(seed)
        document = (
            s.random_story(seed, foreign=True, loops=seed % 10 == 0) if kind == "storyworld" else json.loads(draft)
        )
        spots = list(places(document))
        for parent, key in rng.sample(spots, rng.randint(1, 3)):
            other, name = rng.choice(spots)
            parent[key] = json.loads(json.dumps(rng.choice(ODD) if rng.random() < 0.7 else other[name]))
        if assert_sane(json.dumps(document)).scores["schema_valid"]:
            assert convert(s.load(document)).data


BARE = {
    "no cast": s.cistern() | {"characters": [], "authored_properties": [], "encounters": [encounter("a", go("a"))]},
    "no option is open": story(encounter("a", go("end", gate=False)), END),
    "no scene is open": story(encounter("a", go("end"), gate=False), END),
    "no spool is active": story(encounter("a", go("end"), spools=["later"]), END),
    "it starts at an ending": story(encounter("end"), encounter("a", go("end"), spools=[])),
    "no letters": json.loads(json.dumps(story(encounter("a", go("end")), END)).replace("You are at", "1")),
    "nameless cast": s.cistern() | {"characters": [c | {"name": "", "pronoun": ""} for c in s.cistern()["characters"]]},
    "twins": s.cistern() | {"characters": [c | {"name": "the 水 ."} for c in s.cistern()["characters"]]},
}
ODD_BRIEFS = [
    None,
    na.Brief(0, 0, 0, 0),
    na.Brief(-1, -1, -1, -1, ("",), " ", ("",)),
    na.Brief(10**9, 10**9, 1, 1, ("\ud800", "水", "the", "a b 1"), "?!", ("p", "pp", "…")),
]


@pytest.mark.parametrize("name", BARE)
def test_judge_never_raises_on_a_bare_world_or_an_odd_brief(name):
    silent = json.loads(json.dumps(BARE[name]))
    for element in (*silent["encounters"], *s.options_of(silent), *s.reactions_of(silent)):
        element["text_script"] = s.text("")
    for brief in ODD_BRIEFS:
        assert_sane(json.dumps(BARE[name]), brief)
        assert not assert_sane(json.dumps(silent), brief).accepted


@settings(max_examples=60)
@given(st.lists(st.text(st.characters(), max_size=30) | st.text("ab Ann.水!\n"), min_size=1, max_size=6))
def test_judge_never_raises_on_any_names_and_passages(texts):
    document = s.cistern()
    for n, element in enumerate((*document["encounters"], *s.options_of(document), *s.reactions_of(document))):
        element["text_script"] = s.text(texts[n % len(texts)])
    for member, name in zip(document["characters"], texts, strict=False):
        member["name"] = member["pronoun"] = name
    assert_sane(json.dumps(document), na.Brief(themes=tuple(texts), setting=texts[0], axes=tuple(texts)))


def test_values_that_overflow_in_play_do_no_harm():
    explode = s.assign(value(), op("Blend", value(coefficient=1e14), value(coefficient=-1e14), value()))
    gated = go("end", gate=op("GT", value(), 0.7))
    assert not assert_sane(json.dumps(story(encounter("a", go("a", explode), gated), END, x=0.5))).accepted
