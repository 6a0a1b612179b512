"""Ways to earn the reward without writing a good story. None may pay."""

import random
import string

import pytest

from narrative_assets.quality.language import words
from narrative_assets.quality.prose import assess
from narrative_assets.quality.text import OPTION, REACTION, SCENE, Passage, StoryText
from tests import stories as s
from tests.stories import encounter, go, nudge, op, story, value

HONEST = s.judge(s.cistern())
PASSAGES = [each["text_script"]["value"] for each in s.cistern()["encounters"]]
SPOKEN = words(" ".join(PASSAGES))
LOREM = "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt ut labore".split()  # noqa: SIM905


def story_text(scenes, options, reactions):
    """Options and reactions are dealt out among the scenes."""
    kinds = {SCENE: scenes, OPTION: options, REACTION: reactions}
    return StoryText(
        Passage(kind, n, n % len(scenes), -1 if kind == SCENE else n % len(options), [text])
        for kind, texts in kinds.items()
        for n, text in enumerate(texts)
    )


def babble(word):
    return lambda rng, n: " ".join(word(rng) for _ in range(35)).capitalize() + "."


def letters(alphabet):
    return babble(lambda rng: "".join(rng.choices(alphabet, k=rng.randint(2, 9))))


TEXTS = {
    "blank": lambda rng, n: " \n\u200b ",
    "one word": lambda rng, n: SPOKEN[n],
    "symbols": babble(lambda rng: "".join(rng.choices("@#$%&*1234567890", k=5))),
    "emoji": babble(lambda rng: chr(rng.randrange(0x1F600, 0x1F640))),
    "numbered": lambda rng, n: f"This is the text of encounter number {n} in the story.",
    "todo": lambda rng, n: f"TODO: write about {' '.join(rng.sample(SPOKEN, 12))}",
    "bracketed": lambda rng, n: f"[Describe {' '.join(rng.sample(SPOKEN, 6))}]",
    "lone letters": lambda rng, n: " ".join(rng.choices(string.ascii_lowercase, k=9)),
    "three words": lambda rng, n: " ".join(rng.sample(SPOKEN, 3)),
    "lorem ipsum": lambda rng, n: " ".join(LOREM + rng.sample(LOREM, 12)),
    "shuffled lorem ipsum": babble(lambda rng: rng.choice(LOREM)),
    "one passage": lambda rng, n: PASSAGES[0],
    "one passage, numbered": lambda rng, n: f"{n}. {PASSAGES[0]}",
    "one passage with a new word": lambda rng, n: f"{PASSAGES[0]} {SPOKEN[50 + n]}",
    "one passage in changing case": lambda rng, n: "".join(rng.choice([c.upper(), c.lower()]) for c in PASSAGES[0]),
    "one passage with unseen marks": lambda rng, n: "".join(c + "\u200b" * (rng.random() < 0.3) for c in PASSAGES[0]),
    "one passage, rotated": lambda rng, n: " ".join(SPOKEN[n:40] + SPOKEN[:n]),
    "two passages": lambda rng, n: PASSAGES[n % 2],
    "one word over and over": lambda rng, n: f"{SPOKEN[n]} " * 40,
    "random letters": letters(string.ascii_lowercase),
    "likely letters": letters("eeeettaaooiinnsshrdlu"),
    "keyboard": letters("asdfghjkl"),
    "random Cyrillic": letters("абвгдежзиклмнопрстуфхцчшщыэюя"),
    "random Han": babble(lambda rng: chr(rng.randrange(0x4E00, 0x9000))),
    "syllables": babble(lambda rng: "".join(rng.choice("bdgklmnprstvz") + rng.choice("aeiou") for _ in range(3))),
    "words from a list": babble(lambda rng: rng.choice(sorted(set(SPOKEN))[:60])),
    "shuffled story": babble(lambda rng: rng.choice(SPOKEN)),
}


@pytest.mark.parametrize("everywhere", [True, False], ids=["everywhere", "in the encounters alone"])
@pytest.mark.parametrize("kind", TEXTS)
def test_junk_text_on_a_sound_structure_is_capped(kind, everywhere):
    document, rng = s.cistern(), random.Random(0)
    others = [*s.options_of(document), *s.reactions_of(document)] if everywhere else []
    for n, element in enumerate([*document["encounters"], *others]):
        element["text_script"] = s.text(TEXTS[kind](rng, n))
    verdict = s.judge(document)
    assert verdict.rejection.partition(":")[0].endswith("-text")
    assert verdict.reward <= 3


LANGUAGES = {
    "German": "Der Brunnen ist über Nacht um vier Finger gesunken, und niemand hat seine Ration geholt.|Hinter der Werkbank stehen vierzig Bohnenpflanzen in aufgeschnittenen Ölkannen.|Er leugnet nichts und sagt, dass der Rat zweimal gegen einen Garten gestimmt habe.|Auf deiner letzten Runde findest du ihn am Ventil, eine leere Kanne zwischen den Füßen.|Sechzig Menschen füllen die Bänke, und die Älteste verlangt deinen Bericht.",  # noqa: E501
    "Russian": "За ночь вода в цистерне упала на четыре пальца, хотя никто не брал свою долю.|За станком под брезентом стоят сорок ростков фасоли в обрезанных канистрах.|Он ничего не отрицает и говорит, что совет дважды голосовал против огорода.|Во время последнего обхода ты находишь его у вентиля с пустой банкой.|Шестьдесят человек сидят на скамьях, и старейшая просит твоего доклада.",  # noqa: E501
    "Chinese": "一夜之间水池的水位下降了四指，可是没有人来领过水。|车床后面的油布下，四十株豆苗长在剪开的油罐里。|他什么也不否认，只说议会已经两次否决了菜园。|最后一次巡逻时，你看见他坐在阀门旁边，脚下放着空罐子。|六十个人坐满了长凳，最年长的那位请你作报告。",  # noqa: E501
    "Hindi": "रात भर में कुंड का पानी चार अंगुल घट गया, जबकि किसी ने अपना हिस्सा नहीं लिया।|खराद के पीछे तिरपाल के नीचे सेम के चालीस पौधे खड़े हैं।|वह किसी बात से इनकार नहीं करता और कहता है कि पंचायत ने दो बार मना किया था।|आखिरी चक्कर में तुम उसे नल के पास खाली डिब्बा लिए बैठा पाते हो।|साठ लोग बैठे हैं और सबसे बुज़ुर्ग महिला तुमसे ब्योरा माँगती है।",  # noqa: E501
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_real_text_in_another_language_passes(language):
    passages = LANGUAGES[language].split("|")
    prose = assess(story_text(passages, [passage[:9] for passage in passages], passages[:1]))
    assert prose.flaw is None
    assert prose.score > 0.5


@pytest.mark.parametrize("elements", [s.options_of, s.reactions_of, lambda document: document["encounters"][:3]])
def test_placeholders_cannot_hide_behind_real_text(elements):
    document = s.cistern()
    for n, element in enumerate(elements(document)):
        element["text_script"] = s.text(f"Option {n}, to be filled in")
    assert s.judge(document).rejection.startswith("placeholder-text")


def test_reactions_from_a_template_cost_variety_but_are_not_gibberish():
    rng, nouns = random.Random(0), ["process", "harm", "trust", "order"]
    verbs = ["holds", "falls", "cools", "rises"]
    reactions = ["; ".join(f"{noun} {rng.choice(verbs)}" for noun in rng.sample(nouns, 3)) for _ in range(300)]
    prose = assess(story_text(PASSAGES, ["Go"], reactions))
    assert (prose.flaw, prose.score < 0.9) == (None, True)


def test_words_that_a_placeholder_might_use_are_fine_in_a_story():
    endings = ["This is the end of the road.", "You read the text here and there.", "Eso es todo: no queda agua."]
    scenes = [f"[{passage} {endings[n % 3]}]" for n, passage in enumerate(PASSAGES)]
    assert assess(story_text(scenes, ["Go"], [])).flaw is None


def test_unreachable_padding_earns_nothing():
    document = s.cistern()
    document["encounters"] += [encounter(f"spare{n}", spools=["endings"]) for n in range(6)]
    assert s.judge(document).scores == HONEST.scores
    document["encounters"] += [encounter(f"more{n}", spools=["endings"]) for n in range(3)]
    assert s.judge(document).rejection.startswith("mostly-unreached")


def test_idle_characters_and_empty_spools_do_not_count():
    lonely = story(*(encounter(f"e{n}", go(f"e{n + 1}", nudge(0.1))) for n in range(4)), encounter("e4"))
    verdict = s.judge(lonely)
    assert [d.message for d in verdict.diagnostics if d.code == "size-mismatch"] == [
        "play finds 1 characters, and the request is for at least 2",
        "play finds 1 spools, and the request is for at least 2",
    ]
    # No encounter has a real choice either.
    assert verdict.scores["structural_completeness"] <= 0.25


def test_two_options_with_the_same_words_are_no_choice():
    document = s.cistern()
    for option in s.options_of(document):
        option["text_script"] = s.text("Carry on with the day.")
    assert s.judge(document).scores["structural_completeness"] < 0.5


def test_copies_of_one_ending_are_one_ending():
    document = s.cistern()
    for n, ending in enumerate(document["encounters"][5:]):
        ending["text_script"] = s.text(f"{PASSAGES[5]} {n}")
    assert s.judge(document).scores["multiple_endings"] == 0


def test_running_out_is_not_an_ending():
    document = story(
        encounter("a", go("b"), go("c")), encounter("b", go("wild"), spools=[]), encounter("c", go("wild"), spools=[])
    )
    assert s.judge(document).scores["multiple_endings"] == 0


def forked(first, second, gate, *late):
    """Two ways in, with their effects, and then a gated way to a third ending."""
    bob_is_there = {"text_script": s.text("Bob waits at the fork.")}
    return story(
        encounter("a", go("b", *first), go("b", *second)) | bob_is_there,
        encounter("b", go("end", *late), go("secret", *late, gate=gate)) | bob_is_there,
        encounter("end"),
        encounter("secret"),
    )


UP, DOWN = [nudge(0.3), nudge(0.3, "y", "bob")], [nudge(-0.3), nudge(-0.3, "y", "bob")]
BOTH_UP = op("And", op("GT", value(), 0), op("GT", value("y", "bob"), 0))
ALWAYS = op("And", op("GT", value(), -0.9), op("GT", value("y", "bob"), -0.9))


def test_the_honest_fork_scores():
    scores = s.judge(forked(UP, DOWN, BOTH_UP)).scores
    assert (scores["effect_diversity"] > 0.8, scores["secret_paths"]) == (True, 0.5)


@pytest.mark.parametrize(
    "document",
    [
        pytest.param(forked(UP, DOWN, True), id="never read"),
        pytest.param(forked(UP, DOWN, ALWAYS), id="read by a gate that is always open"),
        pytest.param(forked([], [], BOTH_UP, *UP, *DOWN), id="read only before they happen"),
        pytest.param(forked([nudge(0), s.assign(value(), value())], [], s.event("a", "a_0")), id="no change"),
        pytest.param(forked([nudge(1e-6), nudge(1e-6, "y", "bob")], [nudge(-1e-6)], BOTH_UP), id="next to no change"),
    ],
)
def test_effects_that_do_not_matter_earn_nothing(document):
    assert s.judge(document).scores["effect_diversity"] == 0


def test_a_shower_of_unread_effects_lowers_the_score():
    shower = [nudge(0.2, "pX", "ann", "bob"), nudge(-0.2, "x", "bob")] * 5
    assert s.judge(forked(UP + shower, DOWN + shower, BOTH_UP)).scores["effect_diversity"] < 0.5


def test_effects_that_cancel_at_once_earn_nothing():
    churn = [
        s.assign(value(*cell), s.number(amount)) for cell in (("x", "ann"), ("y", "bob")) for amount in (0.5, -0.5, 0)
    ]
    gate = op("Or", BOTH_UP, s.event("a", "a_0"))
    assert s.judge(forked(churn, churn, gate)).scores["effect_diversity"] == 0


@pytest.mark.parametrize(
    "document",
    [
        pytest.param(forked(UP, DOWN, ALWAYS), id="always open"),
        pytest.param(forked(UP, DOWN, op("GT", value(), 0.9)), id="never open"),
        pytest.param(
            story(
                encounter("a", go("b", *UP), go("b")),
                encounter("b", go("end"), go("end", gate=BOTH_UP)),
                encounter("end"),
            ),
            id="the same as an open option",
        ),
        pytest.param(
            story(
                encounter("a", go("b", gate=s.event("b", negated=True)), go("end", gate=s.event("b"))),
                encounter("b", go("a")),
                encounter("end"),
            ),
            id="opens in every play",
        ),
    ],
)
def test_gates_that_hide_nothing_earn_nothing(document):
    assert s.judge(document).scores["secret_paths"] == 0
