"""The little language of a draft's conditions, priorities and effects."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from narrative_assets.storyworld.diagnostics import quoted
from narrative_assets.storyworld.drafts.logic import TRUE, is_true, negation
from narrative_assets.storyworld.drafts.schema import NAME
from narrative_assets.storyworld.model import FACT, Effect, SetProperty, SetSpool
from narrative_assets.storyworld.scripts import (
    BOUND,
    ZERO,
    Event,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
    operation,
)

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_VALUE = rf"{NAME}(?:\.{NAME}){{1,3}}"
_TOKEN = re.compile(r"[<>]=?|[(),]|[^\s<>(),]+")
_CHANGE = re.compile(rf"({_VALUE})\s*(\+=?|-=?|=)\s*({_NUMBER})")
_LEARNING = re.compile(rf"({_VALUE})\s+towards?\s+truth(?:\s+({_NUMBER}))?")
_SWITCH = re.compile(rf"(open|close|set|clear)\s+({NAME})")
_COMPARATORS = {">=": Op.GTE, "<=": Op.LTE, ">": Op.GT, "<": Op.LT}
_DEEPEST = 20


class ExpressionError(ValueError):
    """A condition, effect, priority or text of a draft that cannot be parsed."""


def belief(axis: str, depth: int = 1) -> str:
    """The id of the property that holds a belief on this axis, or at depth 2 a belief about a belief."""
    return "p" * depth + axis


def facts_set_by(effects: Collection[str]) -> frozenset[str]:
    """Name the facts that these effects set."""
    switches = (_SWITCH.fullmatch(effect.strip()) for effect in effects if "set" in effect)
    return frozenset(switch[2] for switch in switches if switch and switch[1] == "set")


@dataclass
class Scope:
    """The names that a draft declares, and the parsers that resolve them.

    A wrong name or number goes into `faults` and parsing goes on, so that all are found. `choices` gives the option id
    for each name of a choice. `marks` collects the facts that stand in for `seen`, `active` and `chose`.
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

    def gate(self, source: str) -> Script:
        """Parse a condition that is to stay true or false."""
        return _Condition(self, source, numeric=False).whole()

    def when(self, source: str) -> Script:
        """Parse a condition into comparisons alone, so that it can become a desirability."""
        return _Condition(self, source, numeric=True).whole()

    def priority(self, source: str) -> Script:
        """Parse a number, a value, or a value with a minus before it."""
        source = source.strip()
        if not source:
            return ZERO
        if re.fullmatch(_NUMBER, source):
            return self.number(source)
        if not re.fullmatch(rf"-?{_VALUE}", source):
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


class _Condition:
    """A recursive-descent parser. `not` binds most tightly, then `and`, then `or`."""

    def __init__(self, scope: Scope, source: str, numeric: bool) -> None:
        self.scope, self.source, self.numeric = scope, source, numeric
        self.tokens: list[str] = _TOKEN.findall(source)[::-1]

    def whole(self) -> Script:
        condition = self._joined(Op.OR, 0) if self.tokens else True
        if self.tokens:
            raise self._error("'and' or 'or'")
        return condition

    def _joined(self, op: Op, depth: int) -> Script:
        parts: list[Script] = []
        while not parts or self._take(op.lower()):
            parts.append(self._joined(Op.AND, depth) if op == Op.OR else self._term(depth))
        return parts[0] if len(parts) == 1 else Operation(op, tuple(parts))

    def _term(self, depth: int) -> Script:
        scope = self.scope
        if depth > _DEEPEST:
            raise ExpressionError(f"{quoted(self.source)} is nested more than {_DEEPEST} deep")
        if self._take("not"):
            return negation(self._term(depth + 1))
        if self._take("("):
            inner = self._joined(Op.OR, depth + 1)
            self._expect(r"\)", "')'")
            return inner
        if self._take("at", "least"):
            return self._count()
        if self._take("seen"):
            scene = scope.declared(self._expect(NAME, "a scene"), scope.scenes, "in `scenes`")
            return is_true(scope.mark(f"seen:{scene}")) if self.numeric else Event(scene)
        if self._take("active"):
            act = scope.declared(self._expect(NAME, "an act"), scope.acts, "in `acts`")
            return is_true(scope.mark(f"active:{act}")) if self.numeric else SpoolStatus(act)
        if self._take("chose"):
            name = self._expect(rf"{NAME}(\.[0-9]+)?", "a choice")
            scope.declared(name, scope.choices, "a choice's `id`, nor a scene and a choice's number, as in 'cellar.1'")
            return is_true(scope.mark(f"chose:{scope.choices.get(name)}"))
        first = self._expect(f"{_VALUE}|{NAME}", "a test such as 'ana.Wary_Trusting >= 0.3', 'seen cellar' or a fact")
        if "." not in first:
            return is_true(scope.fact(first))
        left, op = scope.value(first), _COMPARATORS[self._expect("[<>]=?", "one of >=, <=, > and <")]
        other = self._expect(f"{_NUMBER}|{_VALUE}", "a number or a value")
        return operation(op, left, scope.number(other) if re.fullmatch(_NUMBER, other) else scope.value(other))

    def _count(self) -> Script:
        least = int(self._expect("[0-9]{1,4}", "a whole number"))
        self._expect("of", "'of'")
        self._expect(r"\(", "'('")
        terms: list[Script] = []
        while not terms or self._take(","):
            is_negated, fact = self._take("not"), self.scope.fact(self._expect(NAME, "a fact"))
            terms.append(operation(Op.NEGATE, fact) if is_negated else fact)
        self._expect(r"\)", "',' or ')'")
        # A negated fact counts 0 or -1 in place of 1 or 0, so the bar is lowered by one for each.
        bar = (least - sum(isinstance(term, Operation) for term in terms) - 0.5) * TRUE.written / len(terms)
        if least > len(terms):
            self.scope.faults.append(f"at least {least} of {len(terms)} facts can never hold")
        return operation(Op.GTE, terms[0] if len(terms) == 1 else Operation(Op.MEAN, tuple(terms)), Number(bar))

    def _take(self, *words: str) -> bool:
        if tuple(self.tokens[: -len(words) - 1 : -1]) != words:
            return False
        del self.tokens[-len(words) :]
        return True

    def _expect(self, pattern: str, what: str) -> str:
        if not self.tokens or not re.fullmatch(pattern, self.tokens[-1]):
            raise self._error(what)
        return self.tokens.pop()

    def _error(self, what: str) -> ExpressionError:
        found = f"has {quoted(self.tokens[-1])}" if self.tokens else "ends"
        return ExpressionError(f"{quoted(self.source)} {found} where it needs {what}")
