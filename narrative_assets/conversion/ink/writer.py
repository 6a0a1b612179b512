"""Writes a world as an ink story: a knot for each encounter, and a sticky choice for each option."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile

from msgspec.structs import replace

from narrative_assets.conversion.converter import Conversion
from narrative_assets.conversion.ink import text
from narrative_assets.conversion.ink.conditions import first_match_tests
from narrative_assets.conversion.ink.expressions import Expressions, literal
from narrative_assets.conversion.ink.functions import definitions
from narrative_assets.conversion.ink.names import Names
from narrative_assets.conversion.ink.selection import selection
from narrative_assets.engine.program import gate_of
from narrative_assets.engine.reference import ReferenceGame
from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.diagnostics import ROOT, Findings, Location, quoted
from narrative_assets.storyworld.model import Effect, Encounter, Option, Reaction, SetProperty, SetSpool, World
from narrative_assets.storyworld.scripts import ZERO, Event, Operation, Pointer, Script, Text, plain_text, walk

_STUCK = ["// Every choice of a scene is closed.", "=== stuck ===", "# stop: stuck", "-> END"]
_EXHAUSTED = ["// No scene is left to select.", "=== exhausted ===", "# stop: exhausted", "-> END"]


def to_ink(world: World) -> Conversion:
    """Convert a world to ink source in UTF-8, and report whatever may play differently."""
    writer = Writer(world)
    return Conversion(writer.story().encode(), writer.findings.diagnostics())


def _indented(lines: Iterable[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def _common_end(bodies: list[list[str]]) -> list[str]:
    """The last lines that all have in common, short of leaving any of them empty."""
    ends = zip(*(reversed(body[1:]) for body in bodies), strict=False)
    return [lines[0] for lines in takewhile(lambda lines: len(set(lines)) == 1, ends)][::-1]


class Writer:
    """Writes one world. After `story`, `names` has its knots and variables, and `findings` what has changed."""

    def __init__(self, world: World) -> None:
        self.world, self.findings, self.names = world, Findings(), Names(world)
        self.code = Expressions(world, self.names)
        self.selects = any(reaction.consequence is None for reaction in world.reactions())
        self.can_stick = False

    def story(self) -> str:
        """Write the whole story."""
        first = ReferenceGame(self.world).encounter
        if first is None:
            raise NarrativeError("No encounter can be selected at the start. Put one in a spool that starts active.")
        # The knots come first, since writing them shows which variables and functions there are to declare.
        knots = [self._knot(encounter, ("encounters", n)) for n, encounter in enumerate(self.world.encounters)]
        knots += [selection(self.world, self.code), _EXHAUSTED] if self.selects else []
        knots += [_STUCK] if self.can_stick else []
        blocks = [self._heading(), *self._variables(), [f"-> {self.names.knots[first.id]}"], *knots]
        return "\n\n".join([*("\n".join(block) for block in blocks if block), *definitions(self.code.called)]) + "\n"

    @cached_property
    def _recalled(self) -> set[tuple[str, str]]:
        """The options and reactions that some script asks about, which need a label or a variable."""
        scripts: list[Script] = []
        for encounter in self.world.encounters:
            scripts += (encounter.text, encounter.acceptability, encounter.desirability)
        for option in self.world.options():
            scripts += (option.text, option.visibility, option.performability)
            for reaction in option.reactions:
                scripts += (reaction.text, reaction.desirability, *(effect.to for effect in reaction.effects))
        return {each for script in scripts for node in walk(script) if isinstance(node, Event) for each in node.named()}

    def _heading(self) -> list[str]:
        author = self.world.extras.get(("world", ""), {}).get("storyworld_author")
        tags = self._tag("title", self.world.title, ROOT)
        tags += self._tag("author", author, ROOT) if isinstance(author, str) else []
        return [*tags, *text.comment(plain_text(self.world.about))]

    def _variables(self) -> list[list[str]]:
        world, names = self.world, self.names
        values, facts, late = [], [], []
        for cell, value in world.initial.items():
            if cell not in names.cells:
                continue
            if cell in self.code.facts:
                facts.append(f"VAR {names.cells[cell]} = {self.code.write(value != 0)}")
                continue
            plain = literal(value)
            values.append(f"VAR {names.cells[cell]} = {plain or 0}")
            late += [] if plain else [f"~ {names.cells[cell]} = {self.code.number(value)}"]
        active = {spool.id for spool in world.spools if spool.starts_active}
        spools = [f"VAR {name} = {self.code.write(spool in active)}" for spool, name in names.spools.items()]
        weighs, considers = "weigh" in self.code.called, "consider" in self.code.called
        working = ["VAR best_scene = -> exhausted"] if considers else []
        working += ["VAR best_reaction = 1"] if weighs else []
        working += ["VAR best_score = -1"] if weighs or considers else []
        groups = {
            "Values, named by who holds them, the property, and whom they are about.": values + late,
            "Facts of the story.": facts,
            "Spools: groups of scenes that can be selected while they are active.": spools,
            "Reactions that the story recalls.": [f"VAR {name} = false" for name in names.flags.values()],
            "The best so far, while scenes or reactions are compared.": working,
        }
        return [[f"// {heading}", *lines] for heading, lines in groups.items() if lines]

    def _knot(self, encounter: Encounter, at: Location) -> list[str]:
        lines = [f"=== {self.names.knots[encounter.id]} ===", *self._tag("scene", encounter.title, at)]
        passage = self._passage(encounter.text, at)
        if not encounter.options:
            return [*lines, "# stop: ending", *passage, "-> END"]
        lines += passage
        for n, option in enumerate(encounter.options):
            lines += ["", self._choice(option), *_indented(self._reactions(option, (at, "options", n)))]
        if all(gate_of(option) is not True for option in encounter.options):
            self.can_stick = True
            lines += ["", "+ -> stuck"]
        return lines

    def _choice(self, option: Option) -> str:
        parts, gate = ["+"], gate_of(option)
        only_reaction = len(option.reactions) == 1 and ("reaction", option.reactions[0].id) in self._recalled
        if only_reaction or ("option", option.id) in self._recalled:
            parts.append(f"({self.names.label(option)})")
        if gate is not True:
            parts.append(f"{{{self.code.write(gate)}}}")
        return " ".join([*parts, text.choice(option.text, self.code.write)])

    def _reactions(self, option: Option, at: Location) -> list[str]:
        reactions = option.reactions
        bodies = [self._reaction(option, each, (at, "reactions", n)) for n, each in enumerate(reactions)]
        if len(bodies) == 1:
            return bodies[0]
        scores = [reaction.desirability for reaction in reactions]
        tests = first_match_tests(scores, self.code.facts)
        shared = bodies[0][: self._shared_lines(reactions, bodies, tests or ())]
        if tests is None:
            weighing = [f"~ {self.code.call('weigh', str(n), self.code.write(s))}" for n, s in enumerate(scores, 1)]
            lines, cases = [*weighing, *shared, "{ best_reaction:"], [str(n) for n in range(1, len(bodies))]
        else:
            lines, cases = [*shared, "{"], [self.code.write(test) for test in tests[:-1]]
        bodies = [body[len(shared) :] for body in bodies]
        closing = _common_end(bodies)
        for case, body in zip([*cases, "else"], bodies, strict=True):
            lines += [f"- {case}:", *_indented(body[: len(body) - len(closing)])]
        return [*lines, "}", *closing]

    def _shared_lines(self, reactions: Sequence[Reaction], bodies: list[list[str]], tests: Sequence[Script]) -> int:
        """Count the opening lines that all reactions have in common, and that can run before the tests."""
        read = {node.cell for test in tests for node in walk(test) if isinstance(node, Pointer)}
        effects = reactions[0].effects
        upsetting = {self._effect(e) for e in effects if tests and (isinstance(e, SetSpool) or e.target.cell in read)}
        for count, lines in enumerate(zip(*bodies, strict=False)):
            if len(set(lines)) > 1 or lines[0] in upsetting or lines[0].startswith("->"):
                return count
        raise AssertionError("Every reaction ends with a divert.")

    def _reaction(self, option: Option, reaction: Reaction, at: Location) -> list[str]:
        changes = [self._effect(effect) for effect in reaction.effects]
        if len(option.reactions) > 1 and ("reaction", reaction.id) in self._recalled:
            changes.insert(0, f"~ {self.names.flag(option, reaction.id)} = true")
        divert = f"-> {'select' if reaction.consequence is None else self.names.knots[reaction.consequence]}"
        if isinstance(reaction.text, Text):
            return [*self._passage(reaction.text, at), *changes, divert]
        return [*changes, *self._passage(self._on_arrival(reaction.text, reaction.consequence, at), at), divert]

    def _on_arrival(self, script: Script, consequence: str | None, at: Location) -> Script:
        """A reaction's text is worked out once the next encounter has occurred, but ink prints it before the divert."""
        if isinstance(script, Operation):
            return Operation(script.op, tuple(self._on_arrival(part, consequence, at) for part in script.operands))
        if not isinstance(script, Event) or script.encounter is None:
            return script
        if consequence is None and script.option is None and script.reaction is None:
            message = f"this text asks whether {quoted(script.encounter)} has occurred, and in ink it does not count"
            self.findings.add("conversion-changes", at, f"{message} if it is the encounter that is selected next")
        return replace(script, encounter=None) if script.encounter == consequence else script

    def _effect(self, effect: Effect) -> str:
        if not isinstance(effect, SetProperty):
            return f"~ {self.names.spool(effect.spool)} = {self.code.value(effect.to)}"
        cell = effect.target.cell
        value = effect.to != ZERO if cell in self.code.facts else effect.to
        return f"~ {self.names.cell(cell)} = {self.code.write(value)}"

    def _passage(self, script: Script, at: Location) -> list[str]:
        if text.loses_spacing(script):
            self.findings.add("conversion-changes", at, "ink drops indents, and prints a run of spaces or a tab as one")
        return text.passage(script, self.code.write)

    def _tag(self, key: str, value: str, at: Location) -> list[str]:
        if text.changes_in_a_tag(value):
            message = f"the {key} {quoted(value)} is an ink tag, in which its spacing has changed"
            self.findings.add("conversion-changes", at, message)
        return [text.tag(key, value)] if value.strip() else []
