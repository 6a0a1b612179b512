"""A stand-in for a model in the `scenes` mode. It fills in any form, with sentences that differ from seed to seed."""

import json
import re
from random import Random

from tests.models.provider import says

PEOPLE = ("Ana", "Bram", "Cyra", "Dov", "Edda", "Finn", "Gwen", "Hugo", "Iris", "Joss", "Kira")
VERBS = ("lifts", "hides", "counts", "mends", "drops", "finds", "sells", "burns", "weighs", "opens", "guards", "marks")
KINDS = ("old", "wet", "heavy", "cracked", "borrowed", "last", "small", "rusty", "green", "empty", "spare", "warm")
THINGS = ("lamp", "rope", "ledger", "kettle", "key", "boat", "letter", "coat", "map", "bell", "crate", "knife")


def sentence(rng, name):
    first, second = (f"{rng.choice(KINDS)} {rng.choice(KINDS)} {rng.choice(THINGS)}" for _ in range(2))
    return f"{name} {rng.choice(VERBS)} the {first}, and {rng.choice(VERBS)} {rng.randrange(2, 999)} {second}s."


def fill(properties, rng, sentences=1):
    def value(key, rule):
        if "enum" in rule:
            return rng.choice(rule["enum"])
        if key.endswith("_name"):
            return PEOPLE[int(key.split("_")[1]) - 1]
        return " ".join(sentence(rng, "She") for _ in range(sentences))

    return {key: value(key, rule) for key, rule in properties.items()}


def paragraph(messages, rng, sentences=5):
    name = re.search(r"(\w+) is there|of you and of (\w+)", messages[-1]["content"])
    return " ".join(sentence(rng, name[1] or name[2]) for _ in range(sentences))


def form_of(body):
    """Read from the prompt, as a model without structured output would."""
    asked = body["messages"][-1]["content"].partition("these keys:")[2]
    lines = re.findall(r"^- (\S+): .*?(?:, one of: (.*))?$", asked, re.MULTILINE)
    return {key: {"enum": options.split("; ")} if options else {} for key, options in lines}


def novelist(body, tries=0):
    rng, form = Random(body["seed"]), form_of(body)
    return says(json.dumps(fill(form, rng)) if form else paragraph(body["messages"], rng))
