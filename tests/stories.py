"""Builds storyworld JSON for tests."""

import functools
import json
import random
from pathlib import Path

import narrative_assets as na
from narrative_assets.generation import procedural
from narrative_assets.generation.catalogues import default_catalogue
from narrative_assets.generation.configs import brief_of
from narrative_assets.storyworld.drafts.schema import draft_json

DATA = Path(__file__).parent / "data"
CASES = sorted((DATA / "conformance").glob("*.json"))
META = {"creation_index": 0, "creation_time": 0.0, "modified_time": 0.0}


def cistern():
    return json.loads((DATA / "samples" / "cistern.json").read_text())


@functools.cache
def accepted_draft(config, threshold=5.0):
    """The text of a procedural draft that the judge accepts for this config, which not every seed's is."""
    drafts = (draft_json(procedural.write_draft(config, seed, default_catalogue())) for seed in range(100))
    return next(draft for draft in drafts if na.judge(draft, brief_of(config), na.Rubric(threshold=threshold)).accepted)


def two_tellings():
    """A draft with a fact, a trait, and an ending `home` that is told in two ways."""

    def choice(text, to, *effects):
        return {"text": text, "outcomes": [{"text": "So it goes.", "effects": list(effects), "next": to}]}

    ways = [choice("Pay.", "home", "set paid", "ann.Calm +0.2"), choice("Run.", "home"), choice("Wait.", "lost")]
    paid, owing = "With the toll paid, you sleep well at home.", "You lie awake. The keeper knows where you live."
    scenes = [
        {
            "id": "gate",
            "title": "Gate",
            "text": "At the bridge a keeper holds out his hand for the toll.",
            "choices": ways,
        },
        {"id": "home", "title": "Home", "text": f"{{if paid}}{paid}{{else}}{owing}{{end}}"},
        {"id": "lost", "title": "Lost", "text": "Night falls on the road, and the keeper shuts the bridge."},
    ]
    draft = {"title": "Toll", "about": "", "cast": [{"id": "ann", "name": "Ann"}], "axes": ["Calm"], "acts": ["a"]}
    return draft | {"scenes": [scene | {"act": "a"} for scene in scenes]}


def load(document):
    return na.load(json.dumps(document).encode())


def judge(document, **options):
    return na.judge(json.dumps(document), **options)


def codes(document, severity=None):
    return {found.code for found in judge(document).diagnostics if severity in (None, found.severity)}


def replay(world, options):
    game = na.Game(world)
    for each in options:
        game.choose(each)
    return game


def options_of(document):
    return [each for encounter in document["encounters"] for each in encounter["options"]]


def reactions_of(document):
    return [reaction for each in options_of(document) for reaction in each["reactions"]]


def pointer(kind, **keys):
    return {"script_element_type": "Pointer", "pointer_type": kind, **keys}


def text(value):
    return pointer("String Constant", value=value)


def number(value):
    return pointer("Bounded Number Constant", value=value)


def value(name="x", character="ann", *about, coefficient=1):
    return pointer("Bounded Number Pointer", character=character, keyring=[name, *about], coefficient=coefficient)


def event(encounter, option=None, reaction=None, negated=False):
    return pointer("Event Pointer", encounter=encounter, option=option, reaction=reaction, negated=negated, spool=None)


def op(name, *operands):
    """Numbers among the operands become constants."""
    keys = {"operator_type": name}
    if name in ("GT", "GTE", "LT", "LTE"):
        keys = {"operator_type": "Arithmetic Comparator", "operator_subtype": name}
    if name in ("And", "Or"):
        keys = {"operator_type": "Boolean Comparator", "operator_subtype": name}
    operands = [number(each) if type(each) in (int, float) else each for each in operands]
    return {"script_element_type": "Operator", **keys, "operands": operands}


def assign(target, to):
    return {"effect_type": "Bounded Number Effect", "Set": target, "to": to}


def nudge(amount, *cell):
    return assign(value(*cell), op("Nudge", value(*cell), amount))


def reaction(to, *effects, desirability=None):
    scripts = {"text_script": text("So it goes."), "desirability_script": desirability or number(0)}
    return {**scripts, "consequence_id": to, "after_effects": list(effects)}


def option(*reactions, gate=True):
    return {
        "text_script": text("Go on."),
        "visibility_script": gate,
        "performability_script": True,
        "reactions": list(reactions),
    }


def go(to, *effects, gate=True):
    return option(reaction(to, *effects), gate=gate)


def encounter(name, *options, gate=True, desirability=None, spools=("main",)):
    """Options get the ids NAME_0, NAME_1..., and their reactions NAME_0_0..."""
    for n, each in enumerate(options):
        each["id"] = f"{name}_{n}"
        for m, result in enumerate(each["reactions"]):
            result["id"] = f"{name}_{n}_{m}"
    return {
        "id": name,
        "title": name,
        "text_script": text(f"You are at {name}."),
        "acceptability_script": gate,
        "desirability_script": desirability or number(0),
        "connected_spools": list(spools),
        "options": list(options),
        **dict.fromkeys(("earliest_turn", "latest_turn", "graph_position_x", "graph_position_y"), 0),
        **META,
    }


def story(*encounters, x=0):
    """Ann and Bob have x, y and the belief pX. The spool `main` starts active, and `later` does not."""
    cast = ("ann", "bob")
    everyone = {"property_type": "bounded number", "attribution_target": "all cast members", "affected_characters": []}
    return cistern() | {
        "characters": [
            {"id": name, "name": name, "pronoun": "they", **META}
            | {"bnumber_properties": {"x": x, "y": 0, "pX": dict.fromkeys(cast, 0)}}
            for name in cast
        ],
        "authored_properties": [
            {"id": name, "property_name": name, "depth": depth, "default_value": 0, **everyone, **META}
            for name, depth in (("x", 0), ("y", 0), ("pX", 1))
        ],
        "spools": [
            {"id": name, "spool_name": name, "starts_active": name == "main", **META}
            | {"encounters": [each["id"] for each in encounters if name in each["connected_spools"]]}
            for name in ("main", "later")
        ],
        "encounters": list(encounters),
    }


def one_step(*effects, x=0):
    return story(encounter("a", go("end", *effects)), encounter("end"), x=x)


def random_story(seed, foreign=False, loops=True):
    """A small world that uses the whole script language. Its constants are few, so that ties are common."""
    rng = random.Random(seed)
    names = [f"e{n}" for n in range(rng.randint(3, 7))]

    def cell():
        return rng.choice([("x", "ann"), ("y", "ann"), ("x", "bob"), ("pX", "bob", "ann")])

    def constant():
        return rng.choice([0, 0.1, 0.2, 0.3, -0.1, -0.3, 0.5, 0.7, -0.99])

    def amount(depth):
        if depth == 0 or rng.random() < 0.3:
            return (
                number(constant()) if rng.random() < 0.4 else value(*cell(), coefficient=rng.choice([1, 1, -1, 0.3, 2]))
            )
        arities = {
            "Nudge": 2,
            "Blend": 3,
            "Desideratum": 2,
            "Absolute Value": 1,
            "Arithmetic Negation": 1,
            "If Then": 0,
        }
        arities |= dict.fromkeys(("Arithmetic Mean", "Maximum of", "Minimum of"), rng.randint(1, 3))
        if foreign:
            arities |= {"Addition": rng.randint(1, 5), "Sum": 3, "Subtraction": 2, "Absolute Difference": 2, "Clamp": 3}
            arities |= {"Multiplication": 0}
        name = rng.choice(list(arities))
        if name == "If Then":
            pairs = [part for _ in range(rng.randint(1, 2)) for part in (test(depth - 1), amount(depth - 1))]
            return op(name, *pairs, amount(depth - 1))
        if name == "Multiplication":
            return op(name, amount(depth - 1), rng.choice([0.3, -0.7, 3, 0.995, 0]))
        return op(name, *(amount(depth - 1) for _ in range(arities[name])))

    def test(depth):
        kind = rng.randrange(7 if depth else 3)
        if kind == 0:
            return event(
                rng.choice(names), rng.choice([None, "e0_0"]), rng.choice([None, "e0_0_0"]), rng.random() < 0.5
            )
        if kind == 1:
            return pointer("Spool Status Pointer", spool=rng.choice(["main", "later"]), negated=rng.random() < 0.3)
        if kind == 3:
            return op(rng.choice(["And", "Or"]), test(depth - 1), test(depth - 1))
        if kind == 4:
            return op("Not", test(depth - 1))
        return op(rng.choice(["GT", "GTE", "LT", "LTE", "Equals"]), amount(depth), amount(0))

    def effect():
        if rng.random() < 0.2:
            return {
                "effect_type": "Spool Effect",
                "Set": rng.choice(["later", "later", "main"]),
                "to": rng.choice([True, test(1)]),
            }
        return nudge(constant(), *cell()) if rng.random() < 0.5 else assign(value(*cell()), amount(2))

    def maybe(script, otherwise):
        return script if rng.random() < 0.4 else otherwise

    def scene(n):
        targets = [*(names if loops else names[n + 1 :]), *(["wild"] * 2 if loops or n == 0 else [])]
        count = rng.randint(0 if n else 1, 3) if targets else 0
        options = [
            option(
                *(
                    reaction(rng.choice(targets), *(effect() for _ in range(rng.randint(0, 2))), desirability=amount(2))
                    for _ in range(rng.randint(1, 3))
                ),
                gate=maybe(test(2), True),
            )
            for _ in range(count)
        ]
        spools = rng.choice([["main"], ["later"], ["later", "main"], []])
        return encounter(names[n], *options, gate=maybe(test(1), True), desirability=amount(1), spools=spools)

    return story(*map(scene, range(len(names))), x=constant())
