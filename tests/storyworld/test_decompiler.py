import random
from collections import Counter, defaultdict

import pytest

from narrative_assets.engine.program import gate_of
from narrative_assets.engine.reference import ReferenceGame, State, evaluate
from narrative_assets.storyworld.drafts.decompiler import Decompiler
from narrative_assets.storyworld.drafts.expressions import Scope
from narrative_assets.storyworld.model import scene_of
from tests import stories as s
from tests.plain_plays import chosen
from tests.storyworld.random_drafts import FACTS, RandomDraft


def test_the_draft_parser_reads_each_condition_back_with_the_meaning_that_it_has_in_play():
    checked = Counter()
    for seed in range(40):
        draft, rng = RandomDraft(seed), random.Random(seed)
        world = s.load(draft.document)
        decompiler, names = Decompiler(world), draft.names
        choices = {f"{name}.{n + 1}": f"{name}_o{n}" for name in names for n in range(2)}
        scope = Scope("ann", ("ann", "bob"), ("Warm",), ("one", "two"), names, FACTS, choices)

        def holds(condition, state, scope=scope):
            scenes = {(kind, scene_of(name)) for kind, name in state.occurred}
            return evaluate(scope.gate(condition or ""), State(defaultdict(float, state.values), state.active, scenes))

        game = ReferenceGame(world)
        for _ in range(12):
            game = game if game.open_options() else ReferenceGame(world)
            for option in game.encounter.options:
                gate, is_open = decompiler.gate(gate_of(option)), option in game.open_options()
                assert (gate != "false" and holds(gate, game.state)) == is_open, (seed, gate)
                checked["gate", gate is not None, is_open] += 1
            for option in game.open_options():
                whens, occurred = decompiler.whens(option), chosen(game, option).state.occurred
                # A belief that moves toward the truth mixes two values, which a draft cannot write.
                if any(" * " in when or " + " in when or " - " in when for when in filter(None, whens)):
                    continue
                first = next(n for n, when in enumerate(whens) if when != "false" and holds(when, game.state))
                assert ("reaction", option.reactions[first].id) in occurred, (seed, whens)
                checked["when", whens[first] is not None, first > 0] += 1
            game = chosen(game, rng.choice(game.open_options()))
        assert scope.faults == []
    assert min(checked[kind, True, way] for kind in ("gate", "when") for way in (True, False)) > 50


@pytest.mark.parametrize(
    "condition",
    [
        "ann.Calm >= 0.3",
        "ann.Calm < -0.25",
        "ann.Calm.ann > ann.Calm",
        "ann.Calm.ann.ann <= 0",
        "paid and not seen home",
        "not (paid or active a) and (chose gate.2 or ann.Calm > 0.1)",
        "at least 2 of (paid, not wet, cold)",
    ],
)
def test_a_drafts_own_words_come_back_from_a_gate_and_from_a_when(condition):
    draft = s.two_tellings() | {"setup": ["set wet", "set cold"]}
    choice = draft["scenes"][0]["choices"][2]
    choice |= {"gate": condition, "outcomes": [choice["outcomes"][0] | {"when": condition}, *choice["outcomes"]]}
    world = s.load(draft)
    option, decompiler = world.encounters[0].options[2], Decompiler(world)
    assert decompiler.gate(gate_of(option)) == condition
    when = condition.replace("not (paid or active a)", "not paid and not active a")
    assert decompiler.whens(option) == [when, None]


X, Y = s.value(), s.value("y")


@pytest.mark.parametrize(
    ("script", "written"),
    [
        (True, None),
        (False, "false"),
        (s.op("GT", 0.2, s.value("pX", "bob", "ann")), "bob.pX.ann < 0.2"),
        (s.op("GTE", s.value(coefficient=-2), 0.5), "ann.x <= -0.25"),
        (s.op("GTE", s.op("Nudge", X, 0.5), 0.75), "ann.x >= 0.5"),
        (s.op("LT", s.op("Arithmetic Mean", X, Y), 0.2), "ann.x + ann.y < 0.4"),
        (s.op("GT", s.op("Blend", X, Y, 0.5), 0), "0.25 * ann.x + 0.75 * ann.y > 0"),
        (s.op("GT", s.op("Maximum of", X, s.op("Absolute Value", Y)), 0.1), "max(ann.x, abs(ann.y)) > 0.1"),
        (
            s.op("GT", s.op("If Then", s.event("a"), 0.1, s.event("end"), 0.9, X), 0.5),
            "not seen a and (seen end or ann.x > 0.5)",
        ),
        (s.op("Equals", X, Y), "equals(ann.x, ann.y)"),
        (s.event("a", "a_0", negated=True), "not chose a.1"),
        (s.event("end", "a_0", "a_0_0"), "seen end and chose a.1 and reacted a_0_0"),
    ],
)
def test_an_editors_script_is_written_as_plainly_as_it_can_be(script, written):
    world = s.load(s.story(s.encounter("a", s.go("end", gate=script)), s.encounter("end")))
    assert Decompiler(world).gate(gate_of(world.encounters[0].options[0])) == written


def test_desirabilities_become_comparisons_with_the_later_reactions():
    def whens(*scripts):
        option = s.option(*(s.reaction("end", desirability=script) for script in scripts))
        world = s.load(s.story(s.encounter("a", option), s.encounter("end")))
        return Decompiler(world).whens(world.encounters[0].options[0])

    assert whens(X) == [None]
    assert whens(X, Y, s.number(0.1)) == ["ann.x >= ann.y and ann.x >= 0.1", "ann.y >= 0.1", None]
    assert whens(X, s.op("Arithmetic Negation", X)) == ["ann.x >= 0", None]
    assert whens(s.op("If Then", s.op("LT", X, 0.3), 0.9, 0.1), s.number(0.5)) == ["ann.x < 0.3", None]
    assert set(whens(*[X] * 17)) == {"highest(ann.x)"}
