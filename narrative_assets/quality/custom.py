"""Runs the user's own scores and gates."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from types import CodeType, FunctionType, MethodType
from typing import Any

import msgspec
import numpy as np

from narrative_assets.errors import NarrativeError
from narrative_assets.plugins import load_plugin
from narrative_assets.quality.brief import Brief
from narrative_assets.settings import Gate, Rubric, Score
from narrative_assets.storyworld.diagnostics import Diagnostic, quoted
from narrative_assets.storyworld.model import World, content_id

_DEEPEST = 6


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
    return content_id(repr([_behaviour(function), package_version, own.version]).encode())


def _behaviour(value: Any, depth: int = 0) -> object:
    """Reduce a function to its code and the plain values bound to it, without its file or its line numbers."""
    if isinstance(value, str | bytes | Real | None):
        return value
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    inner: Sequence[object] = ()
    if isinstance(value, tuple):
        inner = value
    elif isinstance(value, CodeType):
        return value.co_code, value.co_names, [_behaviour(constant, depth) for constant in value.co_consts]
    elif isinstance(value, partial):
        inner = (value.func, value.args, tuple(value.keywords.items()))
    elif isinstance(value, FunctionType):
        bound = (cell.cell_contents for cell in value.__closure__ or ())
        inner = (value.__code__, value.__defaults__, tuple((value.__kwdefaults__ or {}).items()), *bound)
    elif isinstance(value, MethodType):
        inner = (value.__func__,)
    elif callable(value):
        inner = (getattr(value, "__wrapped__", type(value).__call__),)
    # A function that calls itself is bound to itself.
    return [_behaviour(each, depth + 1) for each in inner] if depth < _DEEPEST else None
