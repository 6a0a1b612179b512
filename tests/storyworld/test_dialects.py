import pickle

import pytest

import narrative_assets as na
from narrative_assets.storyworld.model import world_id
from tests import stories as s
from tests.stories import assign, encounter, go, number, one_step, op, pointer, story, value


def after(document, key="ann/x"):
    return s.replay(s.load(document), ["a_0"]).state[key]


def foreign(name, *operands, **keys):
    return op("Nudge", *operands) | {"operator_type": name, **keys}


INCREMENT = {"effect_type": "Increment", "Increment": value(coefficient=0.25)}


@pytest.mark.parametrize(
    ("effect", "expected", "code"),
    [
        (assign(value(), number(0.3)) | {"effect_type": "Set"}, 0.3, "effect-alias"),
        (INCREMENT, 0.75, "effect-alias"),
        ({"effect_type": "Increment", "Increment": value(), "to": number(0.2)}, 0.7, "effect-alias"),
        (assign(value(), op("Addition", value(), op("Arithmetic Negation", 10))), -0.095, "hundred-scale"),
        (assign(value(), op("Addition", value(), 0.2, 0.1)), 0.8, "foreign-operator"),
        (assign(value(), op("Sum", value(), 0.9)), 0.99, "foreign-operator"),
        (assign(value(), op("Subtraction", value(), 1)), -0.5, "foreign-operator"),
        (assign(value(), op("Multiplication", value(), 1.5)), 0.75, "foreign-operator"),
        (assign(value(), op("Absolute Difference", -0.25, value())), 0.75, "foreign-operator"),
        (assign(value(), op("Clamp", value(), -1, 0.25)), 0.25, "foreign-operator"),
        (
            assign(value(), foreign("Nudge", value(), 0.5, script_element_type="Bounded Number Operator")),
            0.75,
            "operator-alias",
        ),
        (
            assign(value(), foreign("Nudge", value(), 0.5, pointer_type="Bounded Number Property")),
            0.75,
            "operator-alias",
        ),
        (assign(value(), 0.3), 0.3, "constant-alias"),
        (assign(value(), pointer("Bounded Number Constant", coefficient=0.3)), 0.3, "constant-alias"),
        (assign(value() | {"pointer_type": "Bounded Number Property"}, number(0.3)), 0.3, "pointer-alias"),
        (assign(pointer("Property", character_id="ann", property_name="x"), number(0.3)), 0.3, "pointer-alias"),
        (assign(value() | {"pointer_type": "Anything"}, number(0.3)), 0.3, "pointer-alias"),
    ],
)
def test_an_effect_is_read_as_meant_and_the_repair_reported(effect, expected, code):
    document = one_step(effect, x=0.5)
    assert after(document) == pytest.approx(expected)
    assert code in s.codes(document, "repair")


@pytest.mark.parametrize(
    ("gate", "is_open"),
    [
        (foreign("And", True, False), False),
        (foreign("Logical And", True, True), True),
        (foreign("Or", False, True), True),
        (foreign("GreaterThan", value(), 0.5, script_element_type="Boolean Operator"), False),
        (foreign("LessThan", value(), 0.6), True),
        (foreign("Arithmetic Comparator", value(), 0.5, operator_subtype="Greater Than or Equal To"), True),
        (foreign("Arithmetic Comparator", value(), 0.6, operator_subtype="Less Than or Equal To"), True),
        (foreign("Arithmetic Comparator", value(), 0.6, operator_subtype="Not Equal To"), True),
        (pointer("Boolean Constant", value=False), False),
        (op("GTE", op("Addition", value(), value()), 1.5), False),
    ],
)
def test_a_gate_is_read_as_meant(gate, is_open):
    document = story(encounter("a", go("end"), go("end", gate=gate)), encounter("end"), x=0.5)
    assert ("a_1" in na.Game(s.load(document)).open_options) == is_open
    assert "assumed-start" in s.codes(document, "repair")


def test_a_file_on_the_hundred_scale_is_divided():
    add = assign(value(), op("Addition", value(), 10))
    document = story(
        encounter("a", go("b", add, {"effect_type": "Increment", "Increment": value("y", coefficient=-5)})),
        encounter("b", go("end", gate=op("GT", value(), 35)), go("end", gate=op("GT", value(), 45))),
        encounter("end"),
        x=30,
    )
    game = s.replay(s.load(document), ["a_0"])
    assert (game.state["ann/x"], game.state["ann/y"], game.open_options) == (pytest.approx(0.4), -0.05, ["b_0"])
    assert "hundred-scale" in s.codes(document, "repair")


def test_a_large_nudge_is_clamped_and_is_no_sign_of_that_scale():
    document = one_step(s.nudge(10))
    assert (after(document), s.codes(document, "repair")) == (0.99, set())


def test_ranks_lose_their_order_as_in_the_editor():
    ranked = s.option(s.reaction("end", desirability=number(5)), s.reaction("end", desirability=number(10)))
    document = story(encounter("a", ranked), encounter("end"))
    assert na.Game(s.load(document)).choose("a_0").reaction == "a_0_0"
    assert ("clamped-constant" in s.codes(document, "warning"), s.codes(document, "repair")) == (True, set())


def test_missing_and_renamed_keys_are_repaired():
    document = story(encounter("a", go(None)), encounter("end", spools=["later"]))
    first = document["encounters"][0]
    option, reaction = first["options"][0], first["options"][0]["reactions"][0]
    del first["acceptability_script"], option["visibility_script"], option["performability_script"]
    del reaction["desirability_script"], reaction["after_effects"], document["spools"][1]["starts_active"]
    first["prompt_script"] = first.pop("text_script")
    document["title"] = document.pop("storyworld_title")
    document["characters"][0]["character_name"] = document["characters"][0].pop("name").title()
    document["encounters"][1]["connected_spools"] = []
    world = s.load(document)
    assert (world.title, world.characters[0].name, na.Game(world).text) == ("The Cistern", "Ann", "You are at a.")
    assert s.replay(world, ["a_0"]).encounter == "end"
    repairs = {
        "missing-script",
        "missing-consequence",
        "field-alias",
        "spool-default",
        "spool-membership",
        "assumed-start",
    }
    assert s.codes(document, "repair") == repairs


@pytest.mark.parametrize("cell", [("x", "cat"), ("z", "ann"), ("pX", "ann"), ("x", "ann", "bob"), ("pX", "bob", "ann")])
def test_an_undeclared_value_is_one_of_its_own(cell):
    document = one_step(s.nudge(0.5, *cell))
    document["characters"][1]["bnumber_properties"]["pX"] = {}
    state = s.replay(s.load(document), ["a_0"]).state
    assert {key: found for key, found in state.items() if found} == {"/".join((cell[1], cell[0], *cell[2:])): 0.5}
    assert "undeclared-value" in s.codes(document, "repair")


def test_only_a_repaired_or_unstartable_file_starts_at_its_first_encounter():
    def document():
        return story(encounter("end"), encounter("a", go("end")), encounter("b", go("end"), desirability=number(0.5)))

    intact, unversioned, repaired, unstartable = (document() for _ in range(4))
    del unversioned["sweepweave_version"], repaired["encounters"][0]["acceptability_script"]
    unstartable["spools"][0]["starts_active"] = False
    starts = [na.Game(s.load(each)).encounter for each in (intact, unversioned, repaired, unstartable)]
    assert starts == ["b", "b", "a", "a"]
    assert "editor-refuses" in s.codes(unversioned, "warning")


def test_type_errors_with_one_meaning_are_read_and_reported():
    score = op("Addition", op("GT", value(), 0.2), -0.5)
    choice = s.option(
        s.reaction("end", desirability=number(0.1)), s.reaction("end", desirability=score), gate=number(0.99)
    )
    document = story(encounter("a", choice), encounter("end"), x=0.5)
    assert na.Game(s.load(document)).choose("a_0").reaction == "a_0_1"
    assert "script-coerced" in s.codes(document, "warning")


REACTION = "$.encounters[0].options[0].reactions[0]"


@pytest.mark.parametrize(
    ("document", "code", "path"),
    [
        (one_step(assign(value(), op("Sigmoid", 0.1))), "unknown-operator", f"{REACTION}.after_effects[0].to"),
        (one_step(assign(value(), op("Nudge", 0.1))), "operand-count", f"{REACTION}.after_effects[0].to"),
        (
            one_step(assign(value(), op("Nudge", s.text("a"), 0.1))),
            "script-type",
            f"{REACTION}.after_effects[0].to.operands[0]",
        ),
        (one_step({"effect_type": "Teleport"}), "unknown-effect", f"{REACTION}.after_effects[0].effect_type"),
        (
            one_step({"effect_type": "Spool Effect", "Set": "x", "to": True}),
            "unknown-reference",
            f"{REACTION}.after_effects[0].Set",
        ),
        (story(encounter("a", go("nowhere"))), "broken-link", f"{REACTION}.consequence_id"),
        (story(encounter("a", go("a")), encounter("a")), "duplicate-id", "$.encounters[1].id"),
        (story(encounter("a", s.option())), "no-reactions", "$.encounters[0].options[0].reactions"),
        (story(encounter("a", go("a", gate=value()))), "script-type", "$.encounters[0].options[0].visibility_script"),
        (
            story(encounter("a", go("a"), gate=s.event("b"))),
            "unknown-reference",
            "$.encounters[0].acceptability_script.encounter",
        ),
    ],
)
def test_a_fault_is_raised_with_its_path(document, code, path):
    with pytest.raises(na.StoryworldError) as raised:
        s.load(document)
    assert [(d.code, d.path) for d in raised.value.diagnostics if d.severity == "error"] == [(code, path)]
    assert path in str(pickle.loads(pickle.dumps(raised.value)))


def test_keys_that_do_nothing_on_a_script_or_effect_are_reported():
    choice = go("end", s.nudge(0.1) | {"comment": "warmer"}, gate=op("GT", value(), -0.5) | {"negated": True})
    found = s.judge(story(encounter("a", choice), encounter("end"))).diagnostics
    assert {d.path.rpartition(".")[2] for d in found if d.code == "ignored-key"} == {"comment", "negated"}


def test_a_prompt_stands_in_for_an_empty_text():
    document = one_step()
    document["encounters"][0] |= {"text_script": s.text(""), "prompt_script": s.text("Here it is.")}
    assert (na.Game(s.load(document)).text, s.codes(document, "repair")) == ("Here it is.", set())


def test_option_ids_are_unique_across_the_file():
    document = story(encounter("a", go("b")), encounter("b", go("end")), encounter("end"))
    document["encounters"][1]["options"][0]["id"] = "a_0"
    assert s.codes(document, "error") == {"duplicate-id"}


def test_repeats_are_grouped():
    found = s.judge(
        story(encounter("a", *(go("nowhere") for _ in range(30)), *(go(f"gone{n}") for n in range(500))))
    ).diagnostics
    assert (found[0].count, len(found[0].paths), len(found), sum(d.count for d in found)) == (30, 10, 21, 530)


def test_world_id_is_of_the_content_alone_and_never_changes():
    retold = s.cistern()
    retold["encounters"][0]["text_script"]["value"] += " Again."
    assert world_id(s.load(s.cistern() | {"IFID": "other", "modified_time": 1.0})) == "9407465a5ecb3dc2"
    assert world_id(s.load(retold)) != "9407465a5ecb3dc2"
