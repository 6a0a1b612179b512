"""The ink functions that a story may need. Their parameters begin with an underscore, as no name of a story does."""

import re
from collections.abc import Collection

FUNCTIONS = {
    "nudge": """\
// Moves a value part of the way to 1, or to -1 if the amount is negative.
=== function nudge(_value, _amount) ===
~ return _value * (1 - MAX(_amount, -_amount)) + _amount""",
    "blend": """\
// A weight of -1 gives the first value, 0 their mean, and 1 the second.
=== function blend(_from, _to, _weight) ===
~ return _from + (_to - _from) * ((_weight + 1) * 0.5)""",
    "closeness": """\
// 0.99 for equal values, and less the further apart they are.
=== function closeness(_a, _b) ===
~ return MAX(0.99 - MAX(_a - _b, _b - _a), -0.99)""",
    "bounded": """\
=== function bounded(_value) ===
~ return MAX(MIN(_value, 0.99), -0.99)""",
    "clamp": """\
=== function clamp(_value, _low, _high) ===
~ return MAX(MIN(_value, _high), _low)""",
    "abs": """\
=== function abs(_value) ===
~ return MAX(_value, -_value)""",
    "percent": """\
// percent(5) is 0.05. inkjs cannot load a compiled story that has a positive number with a 0 after the point.
=== function percent(_number) ===
~ return FLOAT(_number) / 100""",
    "above": """\
// Whether the first is greater by more than a rounding error.
=== function above(_a, _b) ===
~ return _b - _a <= -0.000000001""",
    "either": """\
=== function either(_condition, _then, _otherwise) ===
{ _condition:
    ~ return _then
}
~ return _otherwise""",
    "weigh": """\
// Leaves in best_reaction the first with the highest score. If no score is above -1, that is reaction 1.
=== function weigh(_reaction, _score) ===
{ _reaction == 1 or _score > best_score:
    ~ best_reaction = _reaction
    ~ best_score = MAX(_score, -1)
}""",
    "consider": """\
// Leaves in best_scene the first with the highest score, if that is above -1.
=== function consider(-> _scene, _score) ===
{ _score > best_score:
    ~ best_scene = _scene
    ~ best_score = _score
}""",
}


def definitions(called: Collection[str]) -> list[str]:
    """Return the source of each function that is called. `meanN` is the mean of N values."""
    counts = sorted(int(found[1]) for name in called if (found := re.fullmatch(r"mean(\d+)", name)))
    return [*(source for name, source in FUNCTIONS.items() if name in called), *map(_mean, counts)]


def _mean(count: int) -> str:
    # inkjs turns a whole number into an integer wherever it arises, and would then round the quotient down.
    values = [f"_{n}" for n in range(1, count + 1)]
    return f"=== function mean{count}({', '.join(values)}) ===\n~ return FLOAT({' + '.join(values)}) / {count}"
