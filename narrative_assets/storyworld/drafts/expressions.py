"""The little language of a draft's conditions, priorities and effects."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from narrative_assets.storyworld.diagnostics import quoted
from narrative_assets.storyworld.drafts.logic import TRUE, Computed
from narrative_assets.storyworld.drafts.schema import NAME
from narrative_assets.storyworld.drafts.syntax import NUMBER, VALUE, ExpressionError, Parser, looks_like_a_formula
from narrative_assets.storyworld.model import FACT, Effect, SetProperty, SetSpool
from narrative_assets.storyworld.scripts import (
    BOUND,
    FOREIGN,
    ZERO,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    operation,
    walk,
)

# A line of `setup`. With it, a nudge stays a nudge even where it could pass the bound.
UNCLAMPED_NUDGES = "unclamped nudges"
LIMITS = (Number(-BOUND), Number(BOUND))

_CHANGE = re.compile(rf"({VALUE})\s*(\+=?|-=?|=)\s*({NUMBER})")
_LEARNING = re.compile(rf"({VALUE})\s+towards?\s+truth(?:\s+({NUMBER}))?")
_SWITCH = re.compile(rf"(open|close|set|clear)\s+({NAME})")
_ASSIGNMENT = re.compile(rf"({VALUE})\s*=(.+?)(\sunclamped)?", re.DOTALL)
_ACTIVATION = re.compile(rf"active\s+({NAME})\s*=(.+)", re.DOTALL)
_HIGHEST = re.compile(r"\s*highest\s*(\(.*\))\s*", re.DOTALL)


def belief(axis: str, depth: int = 1) -> str:
    """The id of the property that holds a belief on this axis, or at depth 2 a belief about a belief."""
    return "p" * depth + axis


def is_clamped(formula: Script) -> bool:
    """Say whether an effect keeps this formula's result within the bound, as it does for a dialect's arithmetic."""
    return any(
        node.op in FOREIGN if isinstance(node, Operation) else isinstance(node, Number) and not node.bounded
        for node in walk(formula)
    )


def facts_set_by(effects: Collection[str]) -> frozenset[str]:
    """Name the facts that these effects set."""
    switches = (_SWITCH.fullmatch(effect.strip()) for effect in effects if "set" in effect)
    return frozenset(switch[2] for switch in switches if switch and switch[1] == "set")


@dataclass
class Scope:
    """The names that a draft declares, and the parsers that resolve them.

    A wrong name or number goes into `faults` and parsing goes on, so that all are found. `choices` gives the option id
    for each name of a choice. `marks` collects the facts that stand in for `seen`, `active` and `chose`.
    `has_formulas` becomes true once something is parsed that may need rewriting for the editor.
    """

    player: str
    cast: Collection[str]
    axes: Collection[str]
    acts: Collection[str]
    scenes: Collection[str]
    facts: Collection[str]
    choices: Mapping[str, str]
    faults: list[str] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    has_formulas: bool = False

    def gate(self, source: str) -> Script:
        """Parse a condition that is to stay true or false."""
        return Parser(self, source).condition()

    def when(self, source: str) -> Script:
        """Parse a condition into comparisons alone, so that it can become a desirability."""
        return Parser(self, source, numeric=True).condition()

    def claim(self, source: str) -> Script:
        """Parse an outcome's `when`: a condition, or the number of `highest(FORMULA)`."""
        highest = _HIGHEST.fullmatch(source)
        return Parser(self, highest[1]).formula() if highest else self.when(source)

    def priority(self, source: str) -> Script:
        """Parse a number, a value, or a formula."""
        source = source.strip()
        if not source:
            return ZERO
        if re.fullmatch(NUMBER, source):
            return self.number(source)
        if not re.fullmatch(rf"-?{VALUE}", source):
            if looks_like_a_formula(source):
                return Parser(self, source).formula()
            raise ExpressionError(f"{quoted(source)} is not a priority such as 0.5 or 'ana.Wary_Trusting'")
        return operation(Op.NEGATE, self.value(source[1:])) if source[0] == "-" else self.value(source)

    def effect(self, source: str) -> Effect:
        """Parse one effect: a change to a value, or a switch of an act or a fact."""
        source = source.strip()
        if change := _CHANGE.fullmatch(source):
            target, amount = self.value(change[1]), self.number(change[3])
            if change[2] == "=":
                return SetProperty(target, amount)
            signed = Number(-amount.written) if change[2][0] == "-" else amount
            return SetProperty(target, Operation(Op.NUDGE, (target, signed)))
        if learning := _LEARNING.fullmatch(source):
            return self._learning(learning[1], float(learning[2] or 0.5))
        if switch := _SWITCH.fullmatch(source):
            if switch[1] in ("set", "clear"):
                return SetProperty(self.fact(switch[2]), TRUE if switch[1] == "set" else ZERO)
            return SetSpool(self.declared(switch[2], self.acts, "in `acts`"), switch[1] == "open")
        if (assignment := _ASSIGNMENT.fullmatch(source)) and looks_like_a_formula(assignment[2]):
            target, to = self.value(assignment[1]), Parser(self, assignment[2].strip()).formula()
            return Computed(target, operation(Op.CLAMP, to, *LIMITS) if is_clamped(to) and not assignment[3] else to)
        if activation := _ACTIVATION.fullmatch(source):
            act = self.declared(activation[1], self.acts, "in `acts`")
            return SetSpool(act, Parser(self, activation[2].strip()).inner_condition())
        raise ExpressionError(
            f"{quoted(source)} is not an effect such as 'ana.Wary_Trusting +0.2', 'set has_key' or 'open act2'"
        )

    def value(self, source: str) -> Pointer:
        """Resolve a trait, a belief, or a belief about a belief."""
        character, axis, *about = source.split(".")
        for name in (character, *about):
            self.declared(name, self.cast, "in `cast`")
        return Pointer((character, belief(self.declared(axis, self.axes, "in `axes`"), len(about)), *about))

    def fact(self, name: str) -> Pointer:
        """Resolve a fact, which is kept as a property of the player."""
        return Pointer((self.player, FACT + self.declared(name, self.facts, "a fact that any effect sets")))

    def mark(self, name: str) -> Pointer:
        """Resolve a fact that the compiler keeps for itself. Its name has a colon, which no draft's can have."""
        self.marks.add(name)
        return Pointer((self.player, FACT + name))

    def number(self, source: str) -> Number:
        """Parse a number within the editor's range."""
        if abs(float(source)) > BOUND:
            self.faults.append(f"{quoted(source)} is outside ±{BOUND}")
        return Number(float(source))

    def declared(self, name: str, names: Collection[str], what: str) -> str:
        """Return the name, and note a fault if it is not one of these."""
        if name not in names:
            self.faults.append(f"{quoted(name)} is not {what}")
        return name

    def _learning(self, source: str, share: float) -> Effect:
        target = self.value(source)
        _, axis, *about = source.split(".")
        if not about or not 0 < share <= 1:
            raise ExpressionError("only a belief can move toward the truth, and by a share above 0 and up to 1")
        truth = Pointer((about[0], belief(axis, len(about) - 1), *about[1:]))
        weight = Number(max(-BOUND, min(BOUND, round(2 * share - 1, 12))))
        return SetProperty(target, truth if share == 1 else operation(Op.BLEND, target, truth, weight))
