"""Runs the user's own scores and gates."""

from numbers import Real
from types import CodeType
from typing import Any

import msgspec
import numpy as np

from narrative_assets.errors import NarrativeError
from narrative_assets.plugins import load_plugin
from narrative_assets.quality.brief import Brief
from narrative_assets.settings import Gate, Rubric, Score
from narrative_assets.storyworld.diagnostics import Diagnostic, quoted
from narrative_assets.storyworld.model import World, content_id


def custom_scores(rubric: Rubric, world: World, brief: Brief) -> dict[str, float]:
    """Compute each of the rubric's own scores."""
    values = {}
    for score in rubric.scores:
        value = _call(score, world, brief)
        if not isinstance(value, Real) or not 0 <= float(value) <= 1:
            raise NarrativeError(f"The score {score.name} must give a number from 0 to 1, not {quoted(value)}.")
        values[score.name] = float(value)
    return values


def failed_gates(rubric: Rubric, world: World, brief: Brief) -> list[Diagnostic]:
    """Give an error, whose code is the gate's name, for each of the rubric's own gates that the world fails."""
    found = []
    for gate in rubric.gates:
        reason = _call(gate, world, brief)
        if not isinstance(reason, str | bool | None):
            raise NarrativeError(f"The gate {gate.name} must give None or a reason, not {quoted(reason)}.")
        if reason not in (None, True, ""):
            message = str(reason or "the world does not pass this gate").rstrip(".")
            found.append(Diagnostic("error", gate.name, "$", message, "Change the story so that it passes.", 1, ("$",)))
    return found


def rubric_fingerprint(rubric: Rubric) -> str:
    """Describe all of a rubric that can change a verdict, the code of its own scores and gates included."""
    own: tuple[Score | Gate, ...] = (*rubric.scores, *rubric.gates)
    parts: dict[str, Any] = {"threshold": rubric.threshold, "weights": rubric.all_weights, "reader": rubric.reader}
    if own:
        parts["own"] = {each.name: _code_fingerprint(each) for each in own}
    return msgspec.json.encode(parts).decode()


def _resolve(own: Score | Gate) -> tuple[Any, str]:
    return (
        (own.function, "") if own.function else load_plugin("scores" if isinstance(own, Score) else "gates", own.name)
    )


def _call(own: Score | Gate, world: World, brief: Brief) -> Any:
    function, _ = _resolve(own)
    try:
        value = function(world, brief)
    except Exception as error:
        raise NarrativeError(f"{own.name} failed on the world {quoted(world.title)}: {error!r}.") from error
    return value.item() if isinstance(value, np.generic) else value


def _code_fingerprint(own: Score | Gate) -> str:
    function, package_version = _resolve(own)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return content_id(repr([_instructions(code), package_version, own.version]).encode())


def _instructions(value: object) -> object:
    """Reduce code to what it does, without its file, its line numbers or the order of its sets."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_instructions(constant) for constant in value.co_consts]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
