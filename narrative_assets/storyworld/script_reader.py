"""Reads scripts and effects in every dialect, and checks their types."""

from typing import Any

from narrative_assets.storyworld.diagnostics import Findings, Location, quoted
from narrative_assets.storyworld.model import Effect, SetProperty, SetSpool
from narrative_assets.storyworld.scripts import (
    BOUND,
    COMPARISONS,
    FOREIGN,
    ZERO,
    Cell,
    Event,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
    Text,
    operation,
    walk,
)
from narrative_assets.storyworld.vocabulary import (
    ARITHMETIC_COMPARATOR,
    BOOLEAN,
    EDITOR_OPERATORS,
    EDITOR_SUBTYPES,
    NUMBER,
    SIGNATURES,
    TEXT,
    Kind,
    is_comparator,
    is_inequality,
    operator_by_any_name,
)

# What stands in for a script with a fault, so that reading can go on. Such a world is never played.
_FAULTY = Number(0.0)
_DISPUTED = frozenset({Op.DESIDERATUM, Op.EQUALS, Op.IF, Op.CONCATENATE})
_SUMS = frozenset({Op.ADD, Op.SUBTRACT})
# The constants among these operators' operands are amounts or thresholds, wherever the operator stands.
_ON_THE_SCALE = COMPARISONS | (FOREIGN - {Op.MULTIPLY}) | {Op.EQUALS}
_POINTER_ALIASES = ("Bounded Number Pointer", "Bounded Number Property", "Property")
_EFFECT_KEYS = frozenset({"effect_type", "Set", "to"})
_SCRIPT_KEYS = frozenset(
    {"script_element_type", "pointer_type", "operator_type", "operator_subtype", "operands"}
    | {"value", "character", "keyring", "coefficient"}
)
_POINTER_KEYS = {
    "Event Pointer": frozenset({"encounter", "option", "reaction", "spool", "negated"}),
    "Spool Status Pointer": frozenset({"spool", "negated"}),
    **dict.fromkeys(_POINTER_ALIASES, frozenset({"character_id", "property_name"})),
}
_LARGEST = 1e15


def is_number(value: Any) -> bool:
    """Tell whether a JSON value is a number in the range that a script can hold."""
    return type(value) in (int, float) and -_LARGEST < value < _LARGEST


class ScriptReader:
    """Reads the scripts of one file, and remembers what they refer to. `scale` is 100 for a file on a ±100 scale."""

    def __init__(self, findings: Findings, scale: float) -> None:
        self.findings = findings
        self.scale = scale
        self.cells: dict[Cell, Location] = {}
        self.references: list[tuple[str, str, Location]] = []
        self.clamped: list[Location] = []
        self.large_amount: Location | None = None
        self._in_effect = False
        self._foreign_seen = 0

    def script(self, raw: Any, at: Location, want: Kind | None, unit: float = 1.0) -> Script:
        """Read a script of the type `want`, or of any type if that is None. `unit` divides the constants."""
        script: Script
        kind: Kind
        if type(raw) is not dict:
            return self._bare(raw, at, want, unit)
        if not raw.keys() <= _SCRIPT_KEYS:
            self._stray_keys(raw, at, _SCRIPT_KEYS | _POINTER_KEYS.get(str(raw.get("pointer_type")), frozenset()))
        if raw.get("operator_type") is not None:
            return self._operation(raw, at, want, unit)
        pointer_type = raw.get("pointer_type")
        if raw.get("script_element_type") != "Pointer" and pointer_type is not None:
            self.findings.add("pointer-alias", at, 'a pointer without "script_element_type": "Pointer"')
        if pointer_type == "Bounded Number Constant":
            script, kind = self._constant(raw, at, unit), NUMBER
        elif pointer_type in _POINTER_ALIASES:
            script, kind = self._pointer(raw, at), NUMBER
        elif pointer_type == "String Constant" and type(raw.get("value")) is str:
            script, kind = Text(raw["value"]), TEXT
        else:
            script = self._rare_pointer(raw, at)
            kind = kind_of(script)
        if kind is not want and want is not None and script is not _FAULTY:
            return self._coerced(script, at, want)
        return script

    def effect(self, raw: Any, at: Location) -> Effect | None:
        """Read an effect, or report its fault and return None."""
        if type(raw) is not dict:
            self._fault("wrong-type", at, f"an effect is an object, not {quoted(raw)}")
            return None
        effect_type = raw.get("effect_type")
        if len(raw) > len(_EFFECT_KEYS) and effect_type != "Increment":
            self._stray_keys(raw, at, _EFFECT_KEYS)
        if effect_type != "Bounded Number Effect":
            if effect_type == "Spool Effect":
                return self._spool_effect(raw, at)
            if effect_type not in ("Set", "Increment"):
                self._fault("unknown-effect", (at, "effect_type"), f"unknown effect type {quoted(effect_type)}")
                return None
            self.findings.add("effect-alias", at, f"the effect type {effect_type!r}, read as a Bounded Number Effect")
        key = "Increment" if effect_type == "Increment" else "Set"
        place = raw.get(key)
        if type(place) is not dict:
            self._fault("wrong-type", (at, key), f"an effect's target is a property pointer, not {quoted(place)}")
            return None
        target = self._pointer(place, (at, key))
        foreign_before, self._in_effect = self._foreign_seen, True
        if key == "Set":
            to = self.script(raw.get("to"), (at, "to"), NUMBER, self.scale)
        else:
            target, to = self._increment(target, raw, at)
        self._in_effect = False
        if not isinstance(target, Pointer):
            return None
        if target.coefficient != 1:
            self.findings.add("editor-disagrees", (at, key), "a target's coefficient other than 1")
        if self._foreign_seen > foreign_before:
            to = operation(Op.CLAMP, to, Number(-BOUND), Number(BOUND))
        return SetProperty(target, to)

    def _increment(self, target: Script, raw: dict[str, Any], at: Location) -> tuple[Script, Script]:
        """The amount is the target's coefficient, unless the effect gives one beside the target."""
        if not isinstance(target, Pointer):
            return target, target
        key = next((key for key in ("to", "value", "amount") if raw.get(key) is not None), None)
        if key is None and "coefficient" not in raw["Increment"]:
            return self._fault(
                "wrong-type", (at, "Increment"), "an Increment needs its amount in `coefficient`"
            ), target
        given = target.coefficient if key is None else raw[key]
        amount = (
            Number(given / self.scale) if is_number(given) else self.script(given, (at, key or ""), NUMBER, self.scale)
        )
        if _is_large(amount):
            self.large_amount = self.large_amount or at
        self._foreign_seen += 1
        current = Pointer(target.cell)
        return current, operation(Op.ADD, current, _unbounded(amount))

    def _stray_keys(self, raw: dict[str, Any], at: Location, known: frozenset[str]) -> None:
        for key, value in raw.items():
            if value and key not in known:
                self.findings.add("ignored-key", (at, key), f"{quoted(key)} does nothing on this script or effect")

    def _spool_effect(self, raw: dict[str, Any], at: Location) -> SetSpool | None:
        spool = self._reference("spool", raw.get("Set"), (at, "Set"))
        to = self.script(raw.get("to"), (at, "to"), BOOLEAN)
        return None if spool is None else SetSpool(spool, to)

    def _bare(self, raw: Any, at: Location, want: Kind | None, unit: float) -> Script:
        script: Script
        if raw is True or raw is False:
            if want is BOOLEAN:
                return raw
            script = raw
        elif type(raw) is str:
            script = Text(raw)
        elif is_number(raw):
            script = self._number(raw, at, unit)
        else:
            return self._fault("script-type", at, f"{quoted(raw)} is not a script")
        kind = kind_of(script)
        if want not in (None, kind):
            return self._coerced(script, at, want)
        if kind is not BOOLEAN:
            self.findings.add("constant-alias", at, f"a bare {'string' if kind is TEXT else 'number'} as a script")
        return script

    def _constant(self, raw: dict[str, Any], at: Location, unit: float) -> Script:
        value = raw.get("value")
        if value is None and "coefficient" in raw:
            self.findings.add("constant-alias", at, "a constant with `coefficient` in place of `value`")
            value = raw["coefficient"]
        if not is_number(value):
            return self._fault("script-type", at, f"a constant's value is a number, not {quoted(value)}")
        return self._number(value, at, unit)

    def _number(self, value: Any, at: Location, unit: float) -> Number:
        value = value / unit + 0.0  # The sum turns -0.0 into 0.0, so that both give one world_id.
        if not -BOUND <= value <= BOUND:
            self.clamped.append(at)
        return Number(value)

    def _pointer(self, raw: dict[str, Any], at: Location) -> Script:
        character: Any
        coefficient: Any
        character, keyring, coefficient = raw.get("character"), raw.get("keyring"), raw.get("coefficient")
        if raw.get("pointer_type") != "Bounded Number Pointer" or None in (character, keyring, coefficient):
            name = quoted(raw.get("pointer_type"))
            self.findings.add("pointer-alias", at, f"a {name} pointer that is not in the editor's form")
            character = raw.get("character_id") if character is None else character
            keyring = raw.get("property_name") if keyring is None else keyring
            keyring = [keyring] if type(keyring) is str else keyring
            coefficient = 1 if coefficient is None else coefficient
        if type(keyring) is not list or not keyring:
            return self._fault("script-type", at, "a property pointer needs a `keyring` that names the property")
        cell = (character, *keyring)
        for key in cell:
            if type(key) is not str or not key:
                return self._fault("script-type", at, f"a pointer's `character` and keys are ids, not {quoted(key)}")
        if not is_number(coefficient):
            return self._fault("script-type", at, f"a coefficient is a number, not {quoted(coefficient)}")
        if cell not in self.cells:
            self.cells[cell] = at
        return Pointer(cell, float(coefficient))

    def _rare_pointer(self, raw: dict[str, Any], at: Location) -> Script:
        name, value, negated = raw.get("pointer_type"), raw.get("value"), raw.get("negated") or False
        if name in ("String", "String Constant", "Boolean Constant"):
            if type(value) is not (bool if name == "Boolean Constant" else str):
                return self._fault("script-type", at, f"{quoted(value)} is not the value of a {name}")
            self.findings.add("constant-alias", at, f"the pointer type {name!r}")
            return value if isinstance(value, bool) else Text(str(value))
        if name not in ("Event Pointer", "Spool Status Pointer"):
            what = "a script without `pointer_type` or `operator_type`"
            return self._fault("unknown-operator", at, what if name is None else f"unknown pointer {quoted(name)}")
        if type(negated) is not bool:
            return self._fault("script-type", (at, "negated"), f"`negated` is true or false, not {quoted(negated)}")
        if name == "Event Pointer":
            kinds = [kind for kind in ("encounter", "option", "reaction") if raw.get(kind) not in (None, "")]
            named = {kind: self._reference(kind, raw[kind], (at, kind)) for kind in kinds}
            if not named:
                return self._fault("unknown-reference", at, "an Event Pointer that names nothing")
            return Event(named.get("encounter"), named.get("option"), named.get("reaction"), negated)
        if negated:
            self.findings.add("editor-disagrees", at, "a negated Spool Status Pointer")
        spool = self._reference("spool", raw.get("spool"), (at, "spool"))
        return _FAULTY if spool is None else SpoolStatus(spool, negated)

    def _reference(self, kind: str, name: Any, at: Location) -> str | None:
        if type(name) is not str:
            self._fault("wrong-type", at, f"the id of the {kind} is a string, not {quoted(name)}")
            return None
        self.references.append((kind, name, at))
        return name

    def _operation(self, raw: dict[str, Any], at: Location, want: Kind | None, unit: float) -> Script:
        if raw["operator_type"] != "Nudge" and is_inequality(raw.get("operator_subtype") or raw["operator_type"]):
            self.findings.add("operator-alias", at, "an inequality, read as Not of Equals")
            equality = {**raw, "operator_type": Op.EQUALS.value, "operator_subtype": None}
            raw = {"script_element_type": "Operator", "operator_type": Op.NOT.value, "operands": [equality]}
        op = self._operator(raw, at)
        if op is None:
            return _FAULTY
        gives, takes, least, most = SIGNATURES[op]
        items = raw.get("operands")
        count = len(items) if type(items) is list else 0
        if type(items) is not list or not least <= count <= most or (op is Op.IF and count % 2 == 0):
            needs = "an odd number, at least 3" if op is Op.IF else least if least == most else f"at least {least}"
            return self._fault("operand-count", at, f"{op.value} has {count} operands, and takes {needs}")
        if op is Op.NUDGE and unit == 1:
            # Most of a file's operators are nudges, so they go straight through.
            value = self.script(items[0], (at, "operands", 0), NUMBER)
            script = Operation(op, (value, self.script(items[1], (at, "operands", 1), NUMBER)))
        else:
            script = Operation(op, self._operands(op, items, at, takes or (want if op is Op.IF else None), unit))
        return script if gives is want or gives is None or want is None else self._coerced(script, at, want)

    def _operands(self, op: Op, items: list[Any], at: Location, takes: Kind | None, unit: float) -> tuple[Script, ...]:
        if op in _DISPUTED:
            harm = "crashes the editor's Save and breaks" if takes is TEXT else "plays differently in the editor and"
            self.findings.add("editor-disagrees", at, f"the operator {op.value}, which {harm} its exported page")
        unit = self.scale if op in _ON_THE_SCALE else 1.0 if op is Op.MULTIPLY else unit
        foreign_before, clamped_before = self._foreign_seen, len(self.clamped)
        self._foreign_seen += op in FOREIGN
        operands = []
        for index, item in enumerate(items):
            place = (at, "operands", index)
            if op is Op.IF and index % 2 == 0 and index < len(items) - 1:
                operands.append(self.script(item, place, BOOLEAN))
                continue
            is_weight = index == len(items) - 1 and op in (Op.BLEND, Op.NUDGE)
            operand = self.script(item, place, takes, 1.0 if is_weight else unit)
            if is_weight and op is Op.NUDGE and isinstance(operand, Number) and abs(operand.written) > 1:
                operand = Number(operand.written / unit)
            takes = takes or (None if operand is _FAULTY else kind_of(operand))
            operands.append(operand)
        if op is Op.EQUALS and takes is TEXT and any(_joins_text(operand) for operand in operands):
            self._fault("script-type", at, "Equals cannot compare texts that Concatenate has joined")
        # A threshold for a sum belongs to that arithmetic: `a + b >= 1.5` does not mean `a + b >= 0.99`.
        if op in _ON_THE_SCALE | FOREIGN and self._foreign_seen > foreign_before and len(self.clamped) > clamped_before:
            self.clamped[clamped_before:] = [place for place in self.clamped[clamped_before:] if place[0] is not at]
            operands = [_unbounded(operand) for operand in operands]
            if op in _SUMS and self._in_effect and any(map(_is_large, operands)):
                self.large_amount = self.large_amount or at
        return tuple(operands)

    def _operator(self, raw: dict[str, Any], at: Location) -> Op | None:
        name, subtype = raw["operator_type"], raw.get("operator_subtype")
        if type(name) is not str or not (subtype is None or type(subtype) is str):
            self._fault("unknown-operator", at, "`operator_type` and `operator_subtype` are names")
            return None
        if raw.get("script_element_type") != "Operator" or "pointer_type" in raw:
            self.findings.add("operator-alias", at, 'an operator that is not a plain "script_element_type": "Operator"')
        op = EDITOR_OPERATORS.get(name) or EDITOR_SUBTYPES.get((name, subtype or ""))
        if op is not None:
            return op
        spelled = subtype if is_comparator(name) else name
        op = operator_by_any_name(spelled)
        if op is None and name == ARITHMETIC_COMPARATOR:
            self.findings.add("editor-misreads", at, f"the unknown subtype {quoted(subtype)} plays as GT")
            return Op.GT
        if op is None:
            self._fault("unknown-operator", at, f"unknown operator {quoted(spelled or name)}")
        elif op in FOREIGN:
            self.findings.add("foreign-operator", at, f"the editor has no operator {quoted(spelled)}")
        else:
            self.findings.add("operator-alias", at, f"{quoted(spelled)}, read as {op.value}")
        return op

    def _coerced(self, script: Script, at: Location, want: Kind | None) -> Script:
        """A type error is read as it was meant where only one thing can have been meant; otherwise it is a fault."""
        kind = kind_of(script)
        mismatch = f"this script must give {want}, but gives {kind}"
        if want is NUMBER and kind is BOOLEAN:
            self.findings.add("script-coerced", at, f"{mismatch}: true is read as 1 and false as 0")
            return operation(Op.IF, script, Number(1.0, False), ZERO)
        if want is BOOLEAN and isinstance(script, Number):
            self.findings.add("script-coerced", at, f"{mismatch}: 0 is read as false, and any other constant as true")
            return script.written != 0
        return self._fault("script-type", at, mismatch)

    def _fault(self, code: str, at: Location, message: str) -> Script:
        self.findings.add(code, at, message)
        return _FAULTY


def kind_of(script: Script) -> Kind:
    """Return the type of a script's value: text, number or boolean."""
    if isinstance(script, Operation):
        return SIGNATURES[script.op][0] or kind_of(script.operands[-1])
    return TEXT if isinstance(script, Text) else NUMBER if isinstance(script, Number | Pointer) else BOOLEAN


def _unbounded(script: Script) -> Script:
    return Number(script.written, False) if isinstance(script, Number) and abs(script.written) > BOUND else script


def _is_large(amount: Script) -> bool:
    """Whether the amount is, or can be, a constant beyond ±1."""
    if isinstance(amount, Operation) and amount.op in (Op.NEGATE, Op.IF):
        return any(map(_is_large, amount.operands))
    return isinstance(amount, Number) and abs(amount.written) > 1


def _joins_text(script: Script) -> bool:
    return any(isinstance(node, Operation) and node.op is Op.CONCATENATE for node in walk(script))
