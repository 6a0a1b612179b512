"""A model of the SweepWeave editor, its Save and its exported page. It works on JSON, and shares no code with ours."""

import json
import random


class Crash(Exception):
    pass


def nodes(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(inner)


def saved(document):
    """The file after a Save. The editor's sort is not stable, so equal keys are turned round."""
    texts = [document["about_text"], *(node["text_script"] for node in nodes(document) if "text_script" in node)]
    if any("operator_type" in text for text in texts):
        raise Crash("an operator in a text")
    encounters = document["encounters"][::-1]
    encounters.sort(key=lambda e: (e["creation_time"], e["creation_index"]))
    return document | {"encounters": encounters}


def exported(document):
    """The page that the editor exports, with a stand-in for its interpreter."""
    document = json.loads(json.dumps(document))
    cast = [character["id"] for character in document["characters"]]
    options = [option for encounter in document["encounters"] for option in encounter["options"]]
    places = {o["id"]: n for encounter in document["encounters"] for n, o in enumerate(encounter["options"])}
    places |= {reaction["id"]: n for option in options for n, reaction in enumerate(option["reactions"])}
    for spool in document["spools"]:
        spool["encounters"] = [e["id"] for e in document["encounters"] if spool["id"] in e["connected_spools"]]
    document = saved(document)
    for node in list(nodes(document["encounters"])):
        if node.get("pointer_type") == "Bounded Number Pointer":
            node["character"] = cast.index(node["character"])
        if node.get("pointer_type") == "Bounded Number Constant":
            node["value"] = clamp(node["value"])
        if node.get("pointer_type") == "Event Pointer":
            node.update({key: places.get(node[key], -1) for key in ("option", "reaction")})
        if "operator_type" in node:
            node["input_type"] = "boolean" if node["operator_type"] in ("Not", "Boolean Comparator") else "number"
        if "operator_subtype" in node:
            node["operator_subtype"] = node["operator_subtype"].upper()
        for key in ("creation_index", "creation_time", "modified_time", "graph_position_x", "graph_position_y"):
            node.pop(key, None)
    kept = ("encounters", "spools", "storyworld_title", "debug_mode", "display_mode", "IFID", "about_text")
    people = [{key: c[key] for key in ("name", "pronoun", "bnumber_properties")} for c in document["characters"]]
    data = json.dumps({"characters": people} | {key: document[key] for key in kept}).replace("\\n", "<br>\\n")
    interpreter = 'function end(){\n history[turn] = {"encounter": page.id, "option": -1};\n}\n' * 20
    return f"<html><style>p {{}}</style><script>var storyworld_data = {data}</script><script>{interpreter}</script>"


def clamp(x):
    return min(max(x, -0.99), 0.99)


def mean(*xs):
    total = 0
    for x in xs:
        total += x
    return total / len(xs)


BOTH = {
    "Arithmetic Mean": mean,
    "Maximum of": max,
    "Minimum of": min,
    "Absolute Value": abs,
    "Arithmetic Negation": lambda x: -x,
    "Not": lambda x: not x,
    "GT": lambda a, b: a > b,
    "GTE": lambda a, b: a >= b,
    "LT": lambda a, b: a < b,
    "LTE": lambda a, b: a <= b,
    "And": lambda *xs: all(xs),
    "Or": lambda *xs: any(xs),
}


class Editor:
    OPERATORS = BOTH | {
        "Nudge": lambda x, d: x * (1 - abs(d)) + d,
        "Blend": lambda a, b, w: a + (b - a) * ((w + 1) / 2),
        "Desideratum": lambda a, b: clamp(0.99 - abs(a - b)),
        "If Then": lambda *xs: next((xs[n + 1] for n in range(0, len(xs) - 1, 2) if xs[n]), xs[-1]),
        "Equals": lambda *xs: len(set(xs)) == 1,
        "Concatenate": lambda *xs: "".join(xs),
    }

    def __init__(self, document):
        self.document = document
        self.values = json.loads(json.dumps({c["id"]: c["bnumber_properties"] for c in document["characters"]}))
        self.active = {spool["id"]: spool["starts_active"] for spool in document["spools"]}
        self.visits = {}  # by encounter: the option and the reaction of each visit
        self.show("wild")

    def holder(self, pointer):
        level = self.values[pointer["character"]]
        for key in pointer["keyring"][:-1]:
            level = level[key]
        return level

    def value(self, script):
        if isinstance(script, bool):
            return script
        if "operator_type" in script:
            name = script.get("operator_subtype") or script["operator_type"]
            if name not in self.OPERATORS:
                raise Crash(name)
            operands = [self.value(operand) for operand in script["operands"]]
            padding = [0] * (len(operands) == 1 and name in ("Arithmetic Mean", "Maximum of", "Minimum of"))
            return self.OPERATORS[name](*operands, *padding)
        match script["pointer_type"]:
            case "Bounded Number Constant":
                return clamp(script["value"])
            case "Bounded Number Pointer":
                return script["coefficient"] * self.holder(script)[script["keyring"][-1]]
            case "Event Pointer":
                wanted = [script["option"], script["option"] and script["reaction"]]
                visits = self.remembered(self.visits.get(script["encounter"], []))
                return (
                    any(all(name is None or name in visit for name in wanted) for visit in visits) != script["negated"]
                )
            case "Spool Status Pointer":
                return self.spool_status(script)
        return script["value"]

    def spool_status(self, script):
        return self.active[script["spool"]]

    def remembered(self, visits):
        return visits

    def best(self, elements):
        scored = [(self.value(each["desirability_script"]), each) for each in elements]
        score, winner = max(scored, key=lambda pair: pair[0], default=(-1, None))
        return winner if score > -1 else None

    def show(self, name):
        encounters = self.document["encounters"]
        if name == "wild":
            listed = (
                e for spool, on in self.active.items() if on for e in encounters if spool in e["connected_spools"]
            )
            self.here = self.best(
                e for e in listed if e["id"] not in self.visits and self.value(e["acceptability_script"])
            )
        else:
            self.here = next(e for e in encounters if e["id"] == name)
        if self.here:
            self.visits.setdefault(self.here["id"], []).append([])

    def open_options(self):
        options = self.here["options"] if self.here else []
        return [o for o in options if self.value(o["visibility_script"]) and self.value(o["performability_script"])]

    def choose(self, option):
        reaction = self.react(option, self.visits[self.here["id"]][-1])
        text = self.value(reaction["text_script"])
        self.show(reaction["consequence_id"])
        return reaction["id"], text

    def react(self, option, visit):
        visit.append(option["id"])
        reaction = self.best(option["reactions"])
        if reaction is None:
            raise Crash("no reaction is above -1")
        visit.append(reaction["id"])
        self.apply(reaction, lambda target: 1)
        return reaction

    def apply(self, reaction, factor):
        for effect in reaction["after_effects"]:
            target, value = effect["Set"], self.value(effect["to"])
            if effect["effect_type"] == "Spool Effect":
                self.active[target] = value
            else:
                self.holder(target)[target["keyring"][-1]] = value * factor(target)


class Page(Editor):
    """Where the real page gives null and goes on, this one crashes."""

    OPERATORS = BOTH | {
        "Nudge": lambda x, d: clamp(x * (1 - abs(d)) + d),
        "Blend": lambda a, b, w: a * (1 - (w + 1) / 2) + b * ((w + 1) / 2),
    }

    def spool_status(self, script):
        return self.active[script["spool"]] != script["negated"]

    def remembered(self, visits):
        return visits[-1:]

    def react(self, option, visit):
        reaction = self.best(option["reactions"]) or option["reactions"][0]
        self.apply(reaction, lambda target: target["coefficient"])
        visit += [option["id"], reaction["id"]]
        return reaction


def transcript(player, seed, turns):
    """All that a reader sees in one random play, with the ids of the originals for those of copies."""
    rng, seen = random.Random(seed), []
    while player.here and len(seen) < 2 * turns:
        options = player.open_options()
        texts = [player.value(each["text_script"]) for each in (player.here, *options)]
        seen.append((player.here["id"].partition("~")[0], texts))
        if not options:
            break
        reaction, text = player.choose(rng.choice(options))
        seen.append((reaction.partition("~")[0], text))
    return seen
