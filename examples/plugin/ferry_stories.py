"""A package with a writer, a score and a gate of its own. docs/extending.md shows how to use them."""

from collections.abc import Iterator, Sequence
from typing import Any

import narrative_assets as na


class FerryWriter:
    """Sets one tiny story in each config's setting. A real writer would call a model or a grammar here."""

    name = "ferry"

    def __init__(self, ferryman: str = "Ana") -> None:
        self.ferryman = ferryman
        self.fingerprint = f"version 1, {ferryman}"

    def write(self, tasks: Sequence[na.Task], context: na.WriterContext) -> Iterator[na.Attempt]:
        """Answer each task with a draft."""
        for task in tasks:
            yield task.answer(self._draft(task.config))

    def _draft(self, config: na.Config) -> dict[str, Any]:
        name, axis = self.ferryman, config.axes[0]
        pay = {"text": f"“Get in,” says {name}, and pockets the fare.", "effects": [f"ferry.{axis} +0.3"]}
        haggle = {"text": f"{name} looks at the river and names a higher fare.", "effects": [f"ferry.{axis} -0.3"]}
        scenes: list[dict[str, Any]] = [
            {
                "id": "bank",
                "text": f"The last ferry to {config.setting} is leaving, and {name} wants the fare in advance.",
                "choices": [{"text": "Pay the fare.", "outcomes": [pay]}, {"text": "Haggle.", "outcomes": [haggle]}],
            },
            {"id": "across", "text": f"{name} rows you over before the moon is up.", "gate": f"ferry.{axis} > 0"},
            {"id": "left", "text": "The boat slides into the dark without you."},
        ]
        return {
            "title": "The Last Ferry",
            "about": "A crossing at night.",
            "cast": [{"id": "you", "name": "You"}, {"id": "ferry", "name": name}],
            "axes": [axis],
            "acts": ["river"],
            "scenes": [{"act": "river", "title": "", **scene} for scene in scenes],
        }


def dialogue(world: na.World, brief: na.Brief) -> float:
    """Give the share of passages in which somebody speaks."""
    passages = list(world.passages())
    return sum("“" in passage or '"' in passage for passage in passages) / len(passages)


def no_drowning(world: na.World, brief: na.Brief) -> str | None:
    """Reject a story in which anybody drowns."""
    return "somebody drowns" if any("drown" in passage for passage in world.passages()) else None
