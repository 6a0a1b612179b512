"""From a file or a reply to a world: the one way in for storyworlds and drafts alike."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from narrative_assets.engine.reference import initial_state, select
from narrative_assets.parallel import collector_paused
from narrative_assets.storyworld import decoding
from narrative_assets.storyworld.diagnostics import Diagnostic, StoryworldError
from narrative_assets.storyworld.drafts.compiler import compile_with_warnings
from narrative_assets.storyworld.drafts.parsing import parse_draft
from narrative_assets.storyworld.model import World
from narrative_assets.storyworld.reader import read_world, with_assumed_start
from narrative_assets.storyworld.text_files import read_file

# A brace alone is not enough, since a mistyped path such as "{name}.json" has one too.
_JSON_TEXT = re.compile(r"""\{\s*(?:["'}\n]|$)""")


@dataclass(frozen=True)
class Reading:
    """The result of reading a source.

    `world` is None if there is a fault. `document` is the JSON, if there was any, and `soundness` says from 0 to 1
    how near a faulty file comes to being a world.
    """

    world: World | None
    diagnostics: tuple[Diagnostic, ...]
    valid_json: bool = True
    document: object = None
    is_draft: bool = False
    soundness: float = 1.0

    @classmethod
    def without_json(cls, error: StoryworldError) -> "Reading":
        """Make the result for a source from which no JSON could be parsed."""
        return cls(None, error.diagnostics, valid_json=False, soundness=0.0)

    def playable(self) -> World:
        """Return the world, or raise StoryworldError with the diagnostics."""
        if self.world is None:
            raise StoryworldError(self.diagnostics)
        return self.world


@collector_paused()
def read(source: str | bytes) -> Reading:
    """Read a storyworld or a draft from text or bytes. Faults become diagnostics, and are never raised."""
    try:
        document = decoding.parse(source)
    except StoryworldError as error:
        return Reading.without_json(error)
    is_draft = isinstance(document, dict) and "scenes" in document and "encounters" not in document
    try:
        if is_draft:
            return Reading(*compile_with_warnings(parse_draft(document)), document=document, is_draft=True)
        world, findings = read_world(document)
        if findings.count("error"):
            raise StoryworldError(findings.diagnostics())
    except StoryworldError as error:
        soundness = _soundness(document["scenes" if is_draft else "encounters"], error) if _has_parts(error) else 0.0
        return Reading(None, error.diagnostics, document=document, is_draft=is_draft, soundness=soundness)
    if world.start is None and select(world, initial_state(world)) is None:
        world = with_assumed_start(world, findings, "nothing can be selected at the start")
    return Reading(world, findings.diagnostics(), document=document)


def load(source: str | os.PathLike[str] | bytes) -> World:
    """Load a storyworld or a draft from a path, JSON text or bytes. Raises StoryworldError if it has a fault."""
    if isinstance(source, bytes):
        return read(source).playable()
    is_text = _JSON_TEXT.search(str(source)) and not os.path.exists(source)  # noqa: PTH110 (Path.exists can raise)
    return read(source if is_text and isinstance(source, str) else read_file(Path(source))).playable()


def _has_parts(error: StoryworldError) -> bool:
    return error.diagnostics[0].code != "not-a-storyworld"


def _soundness(parts: object, error: StoryworldError) -> float:
    """Falls with each fault. Size counts only up to a small story's, so that padding cannot outweigh faults."""
    size = min(len(parts), 10) if isinstance(parts, list) else 0
    return size / (size + sum(found.count for found in error.diagnostics if found.severity == "error"))
