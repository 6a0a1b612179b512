"""Writes the knot `select`, to which a reaction goes when it names no next encounter."""

from itertools import groupby

from narrative_assets.conversion.ink.expressions import Expressions
from narrative_assets.storyworld.drafts.logic import joined
from narrative_assets.storyworld.model import Encounter, World
from narrative_assets.storyworld.scripts import Event, Number, Op, Script, SpoolStatus

_Candidate = tuple[str, Encounter]


def selection(world: World, code: Expressions) -> list[str]:
    """Write the knot. It is a list in order of preference, unless some desirability depends on the state."""
    candidates = [
        (spool.id, encounter)
        for spool in world.spools
        for encounter in world.encounters
        if spool.id in encounter.spools and encounter.acceptability is not False
    ]
    scores = [each.desirability.value for _, each in candidates if isinstance(each.desirability, Number)]
    if len(scores) < len(candidates):
        return _scored(candidates, code)
    ranked = sorted(zip(scores, candidates, strict=True), key=lambda pair: -pair[0])
    return _listed([candidate for score, candidate in ranked if score > -1], code)


def _listed(candidates: list[_Candidate], code: Expressions) -> list[str]:
    cases = [
        f"- {code.write(joined(Op.AND, (SpoolStatus(spool), _available(each))))}: -> {code.names.knots[each.id]}"
        for spool, each in candidates
    ]
    heading = "// Goes to the first scene whose test passes. The most desirable stand first."
    return [heading, "=== select ===", *(["{", *cases, "}"] if cases else []), "-> exhausted"]


def _scored(candidates: list[_Candidate], code: Expressions) -> list[str]:
    lines = [
        "// Goes to the scene with the highest score, of those in active spools that are unseen and acceptable.",
        "=== select ===",
        "~ best_scene = -> exhausted",
        "~ best_score = -1",
    ]
    for spool, members in groupby(candidates, lambda candidate: candidate[0]):
        lines.append(f"{{ {code.names.spool(spool)}:")
        for _, each in members:
            call = code.call("consider", f"-> {code.names.knots[each.id]}", code.write(each.desirability))
            lines += [f"    {{ {code.write(_available(each))}:", f"        ~ {call}", "    }"]
        lines.append("}")
    return [*lines, "-> best_scene"]


def _available(encounter: Encounter) -> Script:
    return joined(Op.AND, (Event(encounter.id, negated=True), encounter.acceptability))
