"""Puts a plan and its words together as a draft."""

from collections.abc import Mapping

from narrative_assets.generation.procedural.plan import (
    PLAYER,
    Cell,
    Node,
    Option,
    Plan,
    Result,
    Test,
    option_key,
    result_key,
)
from narrative_assets.generation.procedural.tuning import LAST_RESORT
from narrative_assets.storyworld.drafts.schema import Choice, Draft, Member, Outcome, Scene


def assemble(plan: Plan, texts: Mapping[str, str]) -> Draft:
    """`texts` has every key that `word` gives. Another writer's passages go over those: `word(plan) | passages`."""
    return Draft(
        title=texts["title"],
        about=texts["about"],
        cast=(Member(PLAYER, "You"), *(Member(one.id, one.name, one.pronoun) for one in plan.company.cast)),
        axes=plan.config.axes,
        acts=tuple(map(_act, range(plan.config.spools))),
        scenes=tuple(_scene(node, texts) for node in plan.nodes),
    )


def _scene(node: Node, texts: Mapping[str, str]) -> Scene:
    gate, priority = [], ""
    if node.after:
        gate.append(f"seen {node.after.id}")
        priority = str(LAST_RESORT)
    if node.before:
        gate.append(f"not seen {node.before.id}")
    if node.gate:
        gate.append(_test(node.gate))
    if node.priority:
        priority = ("-" if node.priority[1] < 0 else "") + _cell(node.priority[0])
    choices = tuple(
        Choice(
            text=texts[option_key(node, n)],
            outcomes=tuple(_outcome(result, texts[result_key(node, n, m)]) for m, result in enumerate(option.results)),
            gate=_gate(option),
        )
        for n, option in enumerate(node.options)
    )
    title = texts[f"{node.id}.title"]
    return Scene(node.id, _act(node.act), title, texts[node.id], " and ".join(gate), priority, choices)


def _gate(option: Option) -> str:
    if option.unless_seen:
        return f"not seen {option.unless_seen.id}"
    if option.after_any:
        return " or ".join(f"seen {node.id}" for node in option.after_any)
    return " and ".join(map(_test, option.gate))


def _outcome(result: Result, text: str) -> Outcome:
    effects = [f"{_cell(cell)} {amount:+}" for cell, amount in result.changes]
    if result.closes is not None:
        effects.append(f"close {_act(result.closes)}")
    if result.opens is not None:
        effects.append(f"open {_act(result.opens)}")
    return Outcome(text, " and ".join(map(_test, result.when)), tuple(effects), result.next.id if result.next else "")


def _test(test: Test) -> str:
    return f"{_cell(test.cell)} {'>=' if test.above else '<'} {test.threshold}"


def _cell(cell: Cell) -> str:
    return f"{PLAYER}.{cell.axis}" if cell.holder == PLAYER else f"{cell.holder}.{cell.axis}.{PLAYER}"


def _act(act: int) -> str:
    return f"act{act + 1}"
