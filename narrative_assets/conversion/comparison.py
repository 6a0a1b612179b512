"""Plays two worlds with the same random choices, to see whether they go the same way."""

import numpy as np

from narrative_assets.conversion.building import exactly, too_large
from narrative_assets.conversion.texts import Origins
from narrative_assets.engine import vm
from narrative_assets.engine.program import Program
from narrative_assets.engine.rehearsal import run_plays
from narrative_assets.storyworld.model import World
from narrative_assets.storyworld.rewrite import with_scripts
from narrative_assets.storyworld.scripts import ZERO, Op, Operation, Script, operation

CHECKED_PLAYS = 200


class Recording:
    """Random plays of a world, with which those of others are compared."""

    def __init__(self, world: World) -> None:
        self._world, self._program = world, Program(world)
        self._log = run_plays(self._program, self._program.table(), CHECKED_PLAYS, seed=0)

    def matches(self, other: World, origins: Origins) -> bool:
        """Tell whether another world plays alike, if each copy in it stands for its original."""
        mine, theirs = self._program, Program(other)
        theirs.machine = theirs.machine._replace(turn_limit=mine.machine.turn_limit)
        log = run_plays(theirs, theirs.table(), CHECKED_PLAYS, seed=0)
        rows = {reaction.id: row for row, reaction in enumerate(mine.reactions)}
        reactions = np.array([rows[origins.get(("reaction", r.id), r.id)] for r in theirs.reactions])
        names = (origins.get(("encounter", e.id), e.id) for e in theirs.encounters)
        # NONE is -1, and so finds itself at the end.
        encounters = np.array([*(mine.encounter_number[name] for name in names), vm.NONE])
        stops = encounters[log.stops // 4] * 4 + log.stops % 4
        translated = (reactions[log.reactions], encounters[log.arrivals], log.offsets, stops)
        return all(np.array_equal(a, b) for a, b in zip(self._log, translated, strict=True))

    def depends_on_rounding(self) -> bool:
        """Tell whether some play goes another way when Blend is rounded as in the exported page."""

        def rounded(script: Script) -> Script:
            new = _page_blends(script)
            return script if too_large(new) else new

        other = with_scripts(self._world, rounded)
        return other != self._world and not self.matches(other, {})


def _page_blends(script: Script) -> Script:
    """The editor computes a + (b - a) * s, and the page a * (1 - s) + b * s. They round alike where a is 0."""
    if not isinstance(script, Operation):
        return script
    parts = tuple(map(_page_blends, script.operands))
    if script.op is not Op.BLEND or parts[0] == ZERO:
        return Operation(script.op, parts)
    share = operation(Op.MEAN, parts[2], exactly(1))
    rest = operation(Op.SUBTRACT, exactly(1), share)
    return operation(Op.ADD, operation(Op.MULTIPLY, parts[0], rest), operation(Op.MULTIPLY, parts[1], share))
