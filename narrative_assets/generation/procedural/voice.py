"""Fills templates with one story's setting, people and premise."""

from collections.abc import Callable

from narrative_assets.generation.procedural.grammar import expand, parse, sentence_case
from narrative_assets.generation.procedural.library import library
from narrative_assets.generation.procedural.plan import Node, Person, Plan

_PRONOUNS = {"she": ("she", "her", "her"), "he": ("he", "him", "his")}


class Voice:
    """`chance` picks among alternatives; one that always gives 0 speaks the same plain way every time."""

    def __init__(self, plan: Plan, chance: Callable[[], float]) -> None:
        self.plan = plan
        self.chance = chance
        company, content = plan.company, library()
        setting, suspect = company.setting, company.cast[0]
        # A user's words go in as values, which are never parsed, so they may hold any bracket.
        self.values = {
            **{key: getattr(setting, key) for key in ("home", "council", "stock", "works", "treasure", "event", "far")},
            **dict(zip(("khe", "khim", "khis"), _PRONOUNS[suspect.pronoun], strict=True)),
            **dict(zip(("theme1", "theme2"), plan.config.themes, strict=True)),
            "setting": setting.name,
            "myrole": setting.roles[0],
            "tone": plan.config.tone,
            "k": suspect.name,
            "krole": suspect.role,
        }
        premise = company.premise
        self.rules = {
            **premise.words,
            "problem": premise.problem,
            "turn": premise.turn,
            "sequel": company.secret.sequel,
            "theme": "[{theme1}|{theme2}]",
        }
        self.lists = {
            **content.lines,
            **{f"wants_{part}": wants for part, wants in content.wants.items()},
            "mood": content.moods.get(plan.config.tone, content.lines["other_mood"]),
        }
        self.unused: dict[str, list[str]] = {}

    def enter(self, node: Node) -> None:
        """Speak from now on of this scene's place and person."""
        places = self.plan.company.setting.places
        self.values["at"] = node.place
        self.values["elsewhere"] = places[places.index(node.place) - 1]
        if node.person:
            self.meet(node.person)

    def meet(self, person: Person) -> None:
        """Fill the slots for a name, a role and pronouns from this person."""
        values = self.values
        values["x"], values["role"] = person.name, person.role
        values["he"], values["him"], values["his"] = _PRONOUNS[person.pronoun]

    def say(self, template: str, **values: str) -> str:
        """Set these slots, and expand a template in sentence case."""
        self.values.update(values)
        return sentence_case(self.phrase(template))

    def phrase(self, template: str) -> str:
        """Expand a template, without changing its case."""
        return expand(parse(template), self._fill, self.chance)

    def _fill(self, slot: str) -> str:
        if slot in self.values:
            return self.values[slot]
        if slot in self.rules:
            return self.phrase(self.rules[slot])
        if slot == "cast":
            return self._introductions()
        unused = self.unused[slot] = self.unused.get(slot) or list(self.lists[slot])
        return self.phrase(unused.pop(int(self.chance() * len(unused))))

    def _introductions(self) -> str:
        sentences = ""
        for person in self.plan.company.cast[1:]:
            self.meet(person)
            sentences += self._fill(f"wants_{person.part}") + " "
        return sentences
