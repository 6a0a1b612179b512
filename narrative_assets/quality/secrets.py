"""Gates that are open on some plays and closed on others, and what lies behind them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from narrative_assets.engine import vm
from narrative_assets.engine.survey import Survey
from narrative_assets.storyworld.model import Option, scene_of


@dataclass(frozen=True)
class Secrets:
    """`doors` counts the encounters that lie only behind such a gate, and `side_ways` the other gated options.

    `reachability` is the share of random plays that pass through any of them. `encounters` marks the doors, and
    `options` the ways to them and the side ways.
    """

    doors: int
    side_ways: int
    reachability: float
    encounters: NDArray[np.bool_]
    options: NDArray[np.bool_]


def find_secrets(survey: Survey) -> Secrets:
    """Find the gates that only some plays pass. One that merely chooses among a scene's variants hides nothing."""
    program, sampled, log = survey.program, survey.sampled, survey.log
    shown_in, links = sampled.encounters[:, vm.HIT], program.machine.reactions[:, vm.NEXT]
    # Counting plays leaves out a gate that opens or closes in the course of every play, such as "not seen yet".
    gated = survey.opened & (sampled.options[:, vm.OPEN] < shown_in[program.encounter_of])
    withheld = survey.shown & (sampled.encounters[:, vm.OPEN] < sampled.encounters[:, vm.WEIGHED])
    freely = np.zeros_like(survey.shown)
    freely[links[survey.won & ~gated[program.option_of] & (links != vm.NONE)]] = True
    freely[survey.start] = True
    first: dict[str, int] = {}
    scene = np.array([first.setdefault(scene_of(each.id), row) for row, each in enumerate(program.encounters)])
    always = np.bincount(scene, shown_in)[scene] >= survey.plays
    doors = withheld & ~np.isin(scene, scene[freely | (survey.shown & ~withheld)]) & ~always
    freely[[encounter for _, encounter in survey.selections]] = True
    freely = np.isin(scene, scene[freely])

    secret_options, side_ways = np.zeros_like(gated), set()
    for number in np.flatnonzero(gated).tolist():
        first, stop = program.machine.options[number, [vm.FIRST, vm.STOP]]
        behind = [
            link for link in links[first:stop][survey.won[first:stop]].tolist() if link != vm.NONE and not freely[link]
        ]
        doors[behind] = True
        if not behind and _has_free_twin(survey, number, gated):
            continue
        secret_options[number] = True
        if not behind:
            side_ways.add(_doing(program.options[number]))
    passed = secret_options[program.option_of].take(log.reactions) | np.append(doors, False).take(log.arrivals)
    plays = np.count_nonzero(np.diff(np.searchsorted(np.flatnonzero(passed), log.offsets)))
    return Secrets(len(set(scene[doors].tolist())), len(side_ways), int(plays) / survey.plays, doors, secret_options)


def _doing(option: Option) -> frozenset[object]:
    return frozenset((reaction.consequence, reaction.effects) for reaction in option.reactions)


def _has_free_twin(survey: Survey, number: int, gated: NDArray[np.bool_]) -> bool:
    """A gate hides nothing if an option beside it does the same without one."""
    program = survey.program
    first, stop = program.machine.encounters[program.encounter_of[number], [vm.FIRST, vm.STOP]]
    doing = _doing(program.options[number])
    return any(survey.opened[n] and not gated[n] and doing <= _doing(program.options[n]) for n in range(first, stop))
