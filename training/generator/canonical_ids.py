"""Gives a draft the same ids as every other draft. The story and its verdict stay as they are.

A tiny model cannot keep track of ids that it has made up. Scenes and acts count down to 1, so that it can tell from the
one that it is writing which others there must be, and when to stop.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from narrative_assets.storyworld.drafts.schema import Choice, Draft, Outcome, Scene

_VALUE = re.compile(r"\b([A-Za-z]\w*)(\.\w+)(?:\.(\w+))?")
_NAMED = re.compile(r"\b(seen|active|open|close)(\s+)(\w+)")


def with_canonical_ids(draft: Draft) -> Draft:
    """Return the draft, which must compile, with canonical ids for its cast, scenes and acts."""
    cast = {member.id: f"c{place}" if place else "you" for place, member in enumerate(draft.cast)}
    scenes, acts = _countdown("s", [scene.id for scene in draft.scenes]), _countdown("act", draft.acts)

    def script(source: str) -> str:
        source = _NAMED.sub(lambda m: m[1] + m[2] + (scenes if m[1] == "seen" else acts)[m[3]], source)
        return _VALUE.sub(lambda m: cast[m[1]] + m[2] + (f".{cast[m[3]]}" if m[3] else ""), source)

    def outcome(old: Outcome) -> Outcome:
        linked = "" if old.next == "wild" else scenes.get(old.next, "")
        return replace(old, when=script(old.when), effects=tuple(map(script, old.effects)), next=linked)

    def choice(old: Choice) -> Choice:
        return replace(old, gate=script(old.gate), outcomes=tuple(map(outcome, old.outcomes)))

    def scene(old: Scene) -> Scene:
        scripts = {"gate": script(old.gate), "priority": script(old.priority)}
        return replace(old, id=scenes[old.id], act=acts[old.act], choices=tuple(map(choice, old.choices)), **scripts)

    return replace(
        draft,
        cast=tuple(replace(member, id=cast[member.id]) for member in draft.cast),
        acts=tuple(acts.values()),
        scenes=tuple(map(scene, draft.scenes)),
        setup=tuple(map(script, draft.setup)),
    )


def _countdown(prefix: str, ids: Sequence[str]) -> dict[str, str]:
    return {old: f"{prefix}{len(ids) - place}" for place, old in enumerate(ids)}
