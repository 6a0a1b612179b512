"""Random drafts that use the whole language, each with a direct interpreter that knows nothing of the compiler.

Every piece is made as a pair: its source, and a function of the play that gives its meaning.
"""

import operator
import random
from collections import defaultdict
from types import SimpleNamespace

FACTS = ("key", "lied", "wet")
VALUES = ("ann.Warm", "bob.Warm", "bob.Warm.ann", "ann.Warm.bob.ann")
TRUTHS = {"bob.Warm.ann": "ann.Warm", "ann.Warm.bob.ann": "bob.Warm.ann"}
SIGNS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
ALWAYS = ("", lambda play: True)


class RandomDraft:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.names = [f"s{n}" for n in range(rng.randint(3, 6))]
        self.linked, self.is_act_opened = set(), False
        self.scenes = {name: self._scene(name) for name in self.names}
        self.document = {
            "title": "T",
            "about": "",
            "cast": [{"id": "ann", "name": "Ann"}, {"id": "bob", "name": "Bob"}],
            "axes": ["Warm"],
            "acts": ["one", "two"],
            "setup": [*(f"set {fact}" for fact in FACTS), "clear key", "clear lied"],
            "scenes": [scene.source for scene in self.scenes.values()],
        }

    def start(self):
        acts = {"one"} if self.is_act_opened else {"one", "two"}
        return SimpleNamespace(values=defaultdict(float), facts={"wet"}, acts=acts, seen=set(), chosen=set())

    def selected(self, play):
        def is_open(scene):
            source = scene.source
            is_selectable = source["id"] not in self.linked or source["gate"] or source["priority"] != ""
            return is_selectable and source["id"] not in play.seen and source["act"] in play.acts and scene.gate(play)

        by_act = sorted(self.scenes.values(), key=lambda scene: scene.source["act"])
        return max(filter(is_open, by_act), key=lambda scene: scene.source["priority"] or 0, default=None)

    def _scene(self, name):
        rng = self.rng
        (text, tell), (gate, holds) = self._text(name), rng.choice([ALWAYS, self._condition()])
        choices = [] if name == self.names[-1] else [self._choice(f"{name}c{n}", n) for n in range(2)]
        source = {"id": name, "act": "one" if name == "s0" else rng.choice(["one", "one", "two"]), "title": name}
        source |= {"text": text, "gate": gate, "priority": rng.choice(["", 0.2, 0.5])}
        source["choices"] = [choice.source for choice in choices]
        return SimpleNamespace(name=name, source=source, tell=tell, gate=holds, choices=choices)

    def _choice(self, name, number):
        gate, holds = self._condition() if number else ALWAYS
        whens = [*(self._condition() for _ in range(self.rng.randint(0, 2))), ALWAYS]
        outcomes = [self._outcome(f"{name}r{n}", *when) for n, when in enumerate(whens)]
        source = {"id": name, "text": name, "gate": gate, "outcomes": [outcome.source for outcome in outcomes]}
        return SimpleNamespace(name=name, source=source, gate=holds, outcomes=outcomes)

    def _outcome(self, name, when, holds):
        (text, tell), link = self._text(name), self.rng.choice(["", self.rng.choice(self.names)])
        effects = [self._effect() for _ in range(self.rng.randint(0, 3))]
        self.linked.add(link)
        source = {"text": text, "when": when, "effects": [effect for effect, _ in effects], "next": link}
        return SimpleNamespace(source=source, tell=tell, when=holds, effects=[do for _, do in effects], next=link)

    def _effect(self):
        rng = self.rng
        fact, value, belief = rng.choice(FACTS), rng.choice(VALUES), rng.choice([*TRUTHS])
        amount = rng.choice([-0.25, 0.25, 0.5])

        def learn(play):
            play.values[belief] += (play.values[TRUTHS[belief]] - play.values[belief]) / 2

        effect = rng.choice(
            [
                (f"set {fact}", lambda play: play.facts.add(fact)),
                (f"clear {fact}", lambda play: play.facts.discard(fact)),
                (f"{value} = {amount}", lambda play: play.values.update({value: amount})),
                (f"{belief} toward truth", learn),
                ("open two", lambda play: play.acts.add("two")),
                ("close two", lambda play: play.acts.discard("two")),
            ]
        )
        self.is_act_opened |= effect[0] == "open two"
        return effect

    def _condition(self, depth=2):
        rng = self.rng
        if depth and rng.random() < 0.45:
            (a, first), (b, second) = self._condition(depth - 1), self._condition(depth - 1)
            return rng.choice(
                [
                    (f"not ({a})", lambda play: not first(play)),
                    (f"({a}) and ({b})", lambda play: first(play) and second(play)),
                    (f"({a}) or ({b})", lambda play: first(play) or second(play)),
                ]
            )
        fact, scene, sign = rng.choice(FACTS), rng.choice(self.names[:-1]), rng.choice([*SIGNS])
        (value, other), bar, count = rng.sample(VALUES, 2), rng.choice([0, 0.25]), rng.randint(1, 3)
        return rng.choice(
            [
                (fact, lambda play: fact in play.facts),
                (f"not {fact}", lambda play: fact not in play.facts),
                (f"seen {scene}", lambda play: scene in play.seen),
                (f"chose {scene}.1", lambda play: f"{scene}c0" in play.chosen),
                (f"chose {scene}c1", lambda play: f"{scene}c1" in play.chosen),
                ("active two", lambda play: "two" in play.acts),
                (f"{value} {sign} {bar}", lambda play: SIGNS[sign](play.values[value], bar)),
                (f"{value} {sign} {other}", lambda play: SIGNS[sign](play.values[value], play.values[other])),
                (f"at least {count} of (key, lied, not wet)", lambda play: len(play.facts ^ {"wet"}) >= count),
            ]
        )

    def _text(self, name):
        (a, first), (b, second) = self._condition(1), self._condition(1)
        return self.rng.choice(
            [
                (name, lambda play: name),
                (
                    f"{name}{{if {a}}}A{{elif {b}}}B{{else}}C{{end}}",
                    lambda play: name + ("A" if first(play) else "B" if second(play) else "C"),
                ),
                (
                    f"{name}{{if {a}}}A{{end}}{{if {b}}}B{{end}}",
                    lambda play: name + "A" * first(play) + "B" * second(play),
                ),
                (
                    f"{name}{{if {a}}}A{{if {b}}}B{{else}}C{{end}}{{end}}",
                    lambda play: name + first(play) * ("AB" if second(play) else "AC"),
                ),
            ]
        )
