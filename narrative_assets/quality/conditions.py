"""Adds the condition, in the notation of drafts, to a finding about something that never opens or is never reached."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from narrative_assets.engine.program import gate_of
from narrative_assets.reading import Reading
from narrative_assets.storyworld.diagnostics import Location, keys_of
from narrative_assets.storyworld.drafts.decompiler import Decompiler
from narrative_assets.storyworld.drafts.steps import step_conditions

_UNREACHED = ("unreachable-encounter", "encounter-not-found")
_CODES = (*_UNREACHED, "gate-never-opens", "gate-not-opened", "reaction-never-wins", "reaction-not-seen")
_LONGEST = 200
_MOST_WAYS = 2


class Conditions:
    """The conditions of a world that was read. A draft's are quoted, and any other's are decompiled when asked for."""

    def __init__(self, reading: Reading) -> None:
        self._world = reading.playable()
        self._draft: Any = reading.document if reading.is_draft else None

    def detail(self, code: str, location: Location) -> str:
        """Give the words to add to a finding's message, which are none if no condition bears on it."""
        if code not in _CODES:
            return ""
        place = [key for key in keys_of(location) if isinstance(key, int)]
        if own := self._condition(*place):
            # Something else, such as a closed spool, may be what keeps an encounter out of reach.
            return f"; {'its gate is' if code in _UNREACHED else 'it needs'} `{_shortened(own)}`"
        ways = list(dict.fromkeys(self._ways_to(place[0]))) if code in _UNREACHED else []
        # Where one link has no condition, the cause lies further back.
        if not ways or not all(ways):
            return ""
        listed = " or ".join(f"`{_shortened(way)}`" for way in ways[:_MOST_WAYS])
        return f"; the way there needs {listed}{' or another condition' * (len(ways) > _MOST_WAYS)}"

    @cached_property
    def _decompiler(self) -> Decompiler:
        return Decompiler(self._world, every_axis=True)

    @cached_property
    def _links(self) -> list[tuple[str | None, int, int, int]]:
        if self._draft:
            return [
                (outcome.get("next"), e, o, r)
                for e, scene in enumerate(self._draft["scenes"])
                for o, choice in enumerate(scene.get("choices") or ())
                for r, outcome in enumerate(choice["outcomes"])
            ]
        return [
            (reaction.consequence, e, o, r)
            for e, encounter in enumerate(self._world.encounters)
            for o, option in enumerate(encounter.options)
            for r, reaction in enumerate(option.reactions)
        ]

    def _ways_to(self, scene: int) -> Iterator[str]:
        name = self._draft["scenes"][scene]["id"] if self._draft else self._world.encounters[scene].id
        for target, e, o, r in self._links:
            if target == name:
                parts = [part for part in (self._condition(e, o), self._condition(e, o, r)) if part]
                yield " and ".join(f"({part})" if len(parts) > 1 and " or " in part else part for part in parts)

    def _condition(self, *place: int) -> str:
        """Write the condition of the scene, the choice or the outcome at these positions."""
        if self._draft:
            part = self._draft
            for key, position in zip(("scenes", "choices", "outcomes"), place, strict=False):
                part = part[key][position]
            source = " ".join((part.get("when" if len(place) == 3 else "gate") or "").split())
            # Such a `when` is a number to be compared with the others', and says nothing by itself.
            return "" if source.replace(" ", "").startswith("highest(") else source
        encounter = self._world.encounters[place[0]]
        if len(place) == 1:
            # An encounter that is never acceptable is meant to be linked to.
            written = self._decompiler.gate(encounter.acceptability) if encounter.acceptability is not False else None
        elif len(place) == 2:
            written = self._decompiler.gate(gate_of(encounter.options[place[1]]))
        elif steps := step_conditions(encounter.options[place[1]]):
            written = self._decompiler.gate(steps[place[2]])
        else:
            written = self._decompiler.whens(encounter.options[place[1]])[place[2]]
            written = None if written == "false" else written
        return written or ""


def _shortened(condition: str) -> str:
    return condition if len(condition) <= _LONGEST else condition[: _LONGEST - 1] + "…"
