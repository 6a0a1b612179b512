"""From a draft to a world that the editor opens whole."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from narrative_assets.storyworld.diagnostics import ROOT, Findings, Location, StoryworldError, quoted
from narrative_assets.storyworld.drafts.bounds import within_bounds
from narrative_assets.storyworld.drafts.expressions import ExpressionError, Scope, belief
from narrative_assets.storyworld.drafts.schema import Choice, Draft, Outcome, Scene, draft_schema
from narrative_assets.storyworld.model import (
    Character,
    Encounter,
    Option,
    Property,
    Reaction,
    SetProperty,
    SetSpool,
    Spool,
    World,
)
from narrative_assets.storyworld.scripts import BOUND, ZERO, Cell, Number, Pointer, Script, Text, walk

T = TypeVar("T")
S = TypeVar("S")

_SELECT = ("", "wild")
# Beliefs take a value for each pair of characters, so a short draft could otherwise ask for gigabytes.
_MOST_VALUES = 100_000


def parse_draft(document: Any) -> Draft:
    """Check parsed JSON against the draft schema, and report every way in which it departs."""
    try:
        return msgspec.convert(document, Draft)
    except msgspec.ValidationError as first:
        # msgspec is fast but stops at one fault; a model that mends its draft needs them all.
        from jsonschema import Draft202012Validator

        findings = Findings()
        for error in Draft202012Validator(draft_schema()).iter_errors(document):
            message = error.message.replace(repr(error.instance), quoted(error.instance))
            findings.add("draft-schema", tuple(error.absolute_path), message[:200])
        if not findings.count("error"):
            findings.add("draft-schema", ROOT, str(first))
        raise StoryworldError(findings.diagnostics()) from None


def compile_draft(draft: Draft) -> World:
    """Raises StoryworldError, with paths into the draft, if a name or an expression is wrong."""
    compiler = _Compiler(draft)
    world = compiler.world()
    if compiler.findings.count("error"):
        raise StoryworldError(compiler.findings.diagnostics())
    return within_bounds(world)


class _Compiler:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.findings = Findings()
        self.scope = Scope(
            cast=self._unique("cast", (member.id for member in draft.cast)),
            axes=self._unique("axes", draft.axes),
            acts=self._unique("acts", draft.acts),
            scenes=self._unique("scenes", (scene.id for scene in draft.scenes)),
        )
        self.linked = {out.next for scene in draft.scenes for choice in scene.choices for out in choice.outcomes}
        self.believed: set[str] = set()
        self.opened: set[str] = set()
        self.parsed: dict[tuple[str, str], Any] = {}

    def world(self) -> World:
        draft = self.draft
        if not any(scene.choices for scene in draft.scenes):
            self.findings.add("not-a-storyworld", ("scenes",), "no scene has choices")
        encounters = tuple(self._scene(scene, index) for index, scene in enumerate(draft.scenes))
        setup = self._setup()
        beliefs = [belief(axis) for axis in draft.axes if belief(axis) in self.believed]
        for clash in sorted(set(beliefs).intersection(draft.axes)):
            self.findings.add("duplicate-id", ("axes",), f"{quoted(clash)} is also the name of a belief")
        # The opening wins the first selection by standing first in the first spool, with the top desirability.
        first = draft.scenes[0].act
        acts = sorted(draft.acts, key=lambda act: act != first)
        return World(
            title=draft.title,
            about=Text(draft.about),
            characters=tuple(Character(member.id, member.name, member.pronoun) for member in draft.cast),
            properties=(
                *(Property(axis, axis, 0, 0.0) for axis in draft.axes),
                *(Property(name, name, 1, 0.0) for name in beliefs),
            ),
            spools=tuple(Spool(act, act, act == first or act not in self.opened) for act in acts),
            encounters=encounters,
            initial=self._cells(beliefs) | setup,
            start=None,
            extras={},
        )

    def _cells(self, beliefs: list[str]) -> dict[Cell, float]:
        cast = [member.id for member in self.draft.cast]
        if len(cast) * (len(self.draft.axes) + len(beliefs) * len(cast)) > _MOST_VALUES:
            self.findings.add("too-large", ("cast",), f"the cast and axes need more than {_MOST_VALUES:,} values")
            return {}
        keyrings = [*((axis,) for axis in self.draft.axes), *((name, other) for name in beliefs for other in cast)]
        return {(character, *keyring): 0.0 for character in cast for keyring in keyrings}

    def _setup(self) -> dict[Cell, float]:
        values = {}
        for index, source in enumerate(self.draft.setup):
            effect = self._parse(self.scope.effect, source, ("setup", index), None)
            if isinstance(effect, SetProperty) and isinstance(effect.to, Number):
                values[effect.target.cell] = effect.to.value
            elif effect is not None:
                message = f"{quoted(source)} is not a starting value such as 'ana.Wary_Trusting = 0.2'"
                self.findings.add("draft-expression", ("setup", index), message)
        return values

    def _scene(self, scene: Scene, index: int) -> Encounter:
        at: Location = ("scenes", index)
        if scene.act not in self.scope.acts:
            self.findings.add("unknown-reference", (at, "act"), f"{quoted(scene.act)} is not in `acts`")
        acceptability: Script = self._parse(self.scope.gate, scene.gate, (at, "gate"), True)
        desirability: Script = self._parse(self.scope.priority, scene.priority, (at, "priority"), ZERO)
        if index == 0:
            acceptability, desirability = True, Number(BOUND)
        elif scene.id in self.linked and not (scene.gate or scene.priority):
            acceptability = False
        options = tuple(
            self._choice(choice, f"{scene.id}_o{n}", (at, "choices", n)) for n, choice in enumerate(scene.choices)
        )
        return Encounter(scene.id, scene.title, Text(scene.text), acceptability, desirability, (scene.act,), options)

    def _choice(self, choice: Choice, name: str, at: Location) -> Option:
        reactions = tuple(
            self._outcome(outcome, f"{name}_r{n}", (at, "outcomes", n)) for n, outcome in enumerate(choice.outcomes)
        )
        visibility: Script = self._parse(self.scope.gate, choice.gate, (at, "gate"), True)
        return Option(name, Text(choice.text), visibility, True, reactions)

    def _outcome(self, outcome: Outcome, name: str, at: Location) -> Reaction:
        linked = outcome.next in self.scope.scenes and outcome.next != "wild"
        if not linked and outcome.next not in _SELECT:
            self.findings.add("broken-link", (at, "next"), f"there is no scene {quoted(outcome.next)}")
        parsed = [
            self._parse(self.scope.effect, source, (at, "effects", n), None) for n, source in enumerate(outcome.effects)
        ]
        effects = tuple(effect for effect in parsed if effect is not None)
        self.opened.update(effect.spool for effect in effects if isinstance(effect, SetSpool) and effect.to)
        desirability: Script = self._parse(self.scope.when, outcome.when, (at, "when"), ZERO)
        return Reaction(name, Text(outcome.text), desirability, outcome.next if linked else None, effects)

    def _parse(self, parser: Callable[[str], T], source: str, at: Location, stand_in: S) -> T | S:
        """`stand_in` lets the other faults be found; a draft with a fault never becomes a world."""
        key = (parser.__name__, source)
        if key not in self.parsed:
            try:
                self.parsed[key] = parser(source)
            except ExpressionError as error:
                self.findings.add("draft-expression", at, str(error))
                return stand_in
            self._note_beliefs(self.parsed[key])
        result: T = self.parsed[key]
        return result

    def _note_beliefs(self, parsed: Script | SetProperty | SetSpool) -> None:
        if not isinstance(parsed, SetSpool):
            nodes = [parsed.target] if isinstance(parsed, SetProperty) else walk(parsed)
            self.believed.update(node.cell[1] for node in nodes if isinstance(node, Pointer) and len(node.cell) > 2)

    def _unique(self, key: str, names: Iterable[str]) -> frozenset[str]:
        counts = Counter(names)
        for name, count in counts.items():
            if count > 1:
                self.findings.add("duplicate-id", (key,), f"{quoted(name)} stands {count} times in `{key}`")
        return frozenset(counts)
