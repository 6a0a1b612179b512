"""The ink is compiled and played by the real inkjs, and every turn is compared with our engine's."""

import json
import random
import string
from collections import Counter

import pytest

from narrative_assets.conversion.ink import to_ink
from tests import stories as s
from tests.ink.inkjs import PLAYS, both_plays, generated_worlds, inkjs, playable_worlds
from tests.storyworld.random_drafts import RandomDraft

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("inkjs")]

SYNTAX = [
    *string.punctuation,
    *["//", "/*", "*/", "///", "/* a */", "->", "->->", "-> END", "<>", "<-", "<->", "==", "=== a ===", "= a", "- -"],
    *["\\\\", "\\n", "{a}", "{a|b}", "{~a}", "[a]", "(a)", "* [a]", "- else:", "# tag", "~ a = 1", "http://a.b/*"],
    *["TODO", "TODO: a", "VAR a = 1", "CONST a = 1", "LIST a = b", "INCLUDE a.ink", "INCLUDED", "EXTERNAL a()"],
    *["return", "returning", "^a", '"a"', "a, 1.05", "1,000.00", "a,\u00a02.0", "__proto__"],
    *["\n", "\n\n", "\r\n", "\r", "\n- a\n* b\n", "\t", "  ", "\u00a0", "\u2028", "\x85", "\ufeff", "\x00", "\x0c"],
    *["Привет", "物語です", "مرحبا", "नमस्ते", "🙂", "é"],
]
NAMES = [
    *["END", "DONE", "true", "not", "else", "return", "temp", "function", "ref", "and", "or", "mod", "has", "once"],
    *["cycle", "shuffle", "stopping", "VAR", "TODO", "MIN", "RANDOM", "nudge", "mean2", "select", "stuck", "exhausted"],
    *[
        "best_score",
        "a b",
        "a-b",
        "a_b",
        "A_B",
        "a.b",
        "a_b_2",
        "1",
        "007",
        "1st",
        "_value",
        "__proto__",
        "constructor",
    ],
    *["return_home", "temp_job", "else_where", "not_yet", "true_love", "once_more", "or_else", "ann_x", "main_active"],
    *[
        "s",
        "b",
        "c-0",
        "go_on",
        "!!",
        "??",
        "-> a",
        "// a",
        "été",
        "ete",
        "Привет",
        "物語",
        "です",
        "한국",
        "שלום",
        "🙂",
    ],
]


@pytest.fixture(scope="module")
def run():
    with inkjs() as run:
        yield run


def assert_alike(run, world, name="", **limits):
    """Returns a count of the ways in which the plays stopped."""
    stops = Counter()
    for ours, theirs in both_plays(run, world, **limits):
        for number, (our_turn, their_turn) in enumerate(zip(ours, theirs, strict=False)):
            assert their_turn == our_turn, f"{name}, turn {number}"
        assert len(theirs) == len(ours), name
        stops["loop" if ours[-1]["choices"] else ours[-1]["tags"][-1].removeprefix("stop: ")] += 1
    return stops


def told_apart(document):
    """The world, with each option and reaction saying its id, so that no two can be taken for one another."""
    for each in (*s.options_of(document), *s.reactions_of(document)):
        each["text_script"] = s.text(each["id"])
    return s.load(document)


def chain(count):
    return [*(s.encounter(f"e{n}", s.go(f"e{n + 1}")) for n in range(count)), s.encounter(f"e{count}")]


def test_fifty_generated_worlds_play_alike(run):
    stops = sum((assert_alike(run, world, world.title) for world in generated_worlds()), Counter())
    assert stops == {"ending": 50 * PLAYS}


def test_every_public_world_plays_alike(run, public_worlds):
    worlds = playable_worlds(public_worlds)
    stops = sum((assert_alike(run, world, name) for name, world in worlds.items()), Counter())
    assert stops.total() == 21 * PLAYS


def test_the_editors_conformance_worlds_play_alike(run):
    worlds = {path.stem: told_apart(json.loads(path.read_text())["world"]) for path in s.CASES}
    stops = sum((assert_alike(run, world, name, plays=5, turns=20) for name, world in worlds.items()), Counter())
    assert stops.total() == 30 * 5


def test_every_operator_and_every_stop_plays_alike(run):
    worlds = (told_apart(s.random_story(seed, foreign=seed % 2)) for seed in range(60))
    stops = sum((assert_alike(run, world, n, plays=3, turns=12) for n, world in enumerate(worlds)), Counter())
    assert stops.keys() == {"ending", "exhausted", "stuck", "loop"}


def test_the_conditions_and_variants_of_drafts_play_alike(run):
    for seed in range(10):
        assert_alike(run, s.load(RandomDraft(seed).document), seed, plays=4, turns=12)


@pytest.mark.parametrize("shape", ["{0}", "{0} word {0}", "word{0}{0}word"])
def test_text_stays_text(run, shape):
    encounters = chain(len(SYNTAX) + 1)
    for encounter, text in zip(encounters, ["", *map(shape.format, SYNTAX)], strict=False):
        option = encounter["options"][0]
        first = option["reactions"][0]
        # A second reaction puts the text inside a conditional block, where more is syntax.
        option["reactions"].append(s.reaction("e0", desirability=s.number(-0.9)) | {"id": f"{first['id']}_other"})
        for each in (encounter, option, first):
            each["text_script"] = s.text(text)
        encounter["title"] = "Numbers" if ".0" in text else text
    assert assert_alike(run, s.load(s.story(*encounters)), plays=1) == {"ending": 1}


def test_text_that_varies_stays_text(run):
    rng = random.Random(0)

    def script(depth):
        if depth == 0 or rng.random() < 0.3:
            return s.text(rng.choice([*SYNTAX, "", " a ", "b"]))
        if rng.random() < 0.5:
            return s.op("Concatenate", *(script(depth - 1) for _ in range(3)))
        tests = [s.event(f"e{rng.randrange(100)}"), s.op("LT", s.op("Arithmetic Negation", s.value()), -0.5)]
        return s.op("If Then", tests[0], script(depth - 1), tests[1], script(depth - 1), script(depth - 1))

    encounters = chain(100)
    for n, encounter in enumerate(encounters[:-1]):
        option = encounter["options"][0]
        reaction = option["reactions"][0]
        reaction["after_effects"] = [s.assign(s.value(), s.number(rng.random()))]
        encounter["text_script"], option["text_script"] = script(2), script(2)
        reaction["text_script"] = s.op("If Then", s.event(f"e{n + 1}"), script(2), s.text("Too early."))
    assert assert_alike(run, s.load(s.story(*encounters)), plays=1) == {"ending": 1}


def test_the_title_author_and_summary_stay_text(run):
    text = " ".join(each for each in SYNTAX if each.isprintable() and each.strip())
    keys = {"storyworld_title": text, "storyworld_author": text, "about_text": s.text("\n".join(SYNTAX))}
    world = s.load(s.one_step() | keys)
    tags = run(source=to_ink(world).data.decode(), variables=[], plays=[])["tags"]
    assert [each.replace("\u2060", "") for each in tags] == [f"title: {text}", f"author: {text}"]
    assert assert_alike(run, world, plays=1) == {"ending": 1}


def test_any_id_gets_a_name_of_its_own(run):
    encounters = []
    for n, (name, following) in enumerate(zip(NAMES, [*NAMES[1:], "last"], strict=True)):
        spool = {"effect_type": "Spool Effect", "Set": name, "to": s.event(name)}
        effects = [s.nudge(n / 100, name), s.nudge(-n / 100, "x", name), spool]
        gate = s.op("And", s.event(name), s.op("Or", n == 0, s.event(NAMES[n - 1], f"{NAMES[n - 1]}_0")))
        encounters.append(s.encounter(name, s.go(following, *effects, gate=gate)))
        encounters[-1]["options"][0]["text_script"] = s.text(name)
    document = s.story(*encounters, s.encounter("last"))
    document["spools"] += [document["spools"][1] | {"id": name, "spool_name": name} for name in NAMES]
    assert assert_alike(run, s.load(document), plays=1) == {"ending": 1}


@pytest.mark.parametrize("value", [0.08, -0.08, 0.025, 0.07, 0.1 / 3, 1e-12, 1.05, 2.0, 3e9, -1e14, 100.001])
def test_awkward_numbers_keep_their_value(run, value):
    twice_negated = s.op("Arithmetic Negation", s.number(-value))
    whole = s.op("Arithmetic Mean", s.op("Addition", 0.5, 0.5), 0)
    effects = [s.assign(s.value("y"), to) for to in (s.value(coefficient=value), twice_negated, whole)]
    document = s.story(s.encounter("a", *(s.go("end", each) for each in effects)), s.encounter("end"), x=value)
    assert assert_alike(run, s.load(document), plays=8) == {"ending": 8}


def test_visit_counts_and_texts_can_be_compared(run):
    def word(test):
        return s.op("If Then", test, s.text('~"a" // {'), s.text("b"))

    again, other = s.event("a", "a_0"), s.event("a", "a_1", "a_1_0")
    gates = [s.op("Equals", s.event("a"), again), s.op("Equals", word(again), word(other))]
    gates.append(s.op("Not", s.op("Not", s.op("Or", again, other))))
    world = told_apart(s.story(s.encounter("a", s.go("a"), s.go("a"), *(s.go("a", gate=gate) for gate in gates))))
    assert assert_alike(run, world, plays=6, turns=8) == {"loop": 6}


@pytest.mark.parametrize("when", ["ann.Calm > 0.3", "ann.Calm >= 0.3", "ann.Calm < 0.3", "ann.Calm <= 0.3"])
@pytest.mark.parametrize("otherwise", ["", "ann.Calm < 0.3"])
def test_a_value_at_its_threshold_gives_the_same_reaction(run, when, otherwise):
    draft = s.two_tellings()
    outcomes = [{"text": "Yes.", "when": when, "next": "home"}, {"text": "No.", "when": otherwise, "next": "lost"}]
    draft["scenes"][0]["choices"][1:] = [{"text": "Try.", "outcomes": outcomes}]
    for start in ("0.3", "0.30000000000000004", "0.29999999999999993", "0.3000000009", "0.3000000011"):
        assert_alike(run, s.load(draft | {"setup": [f"ann.Calm = {start}"]}), start, plays=3)
