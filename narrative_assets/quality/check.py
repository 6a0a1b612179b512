"""Judges files on every core, without a store."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from narrative_assets.parallel import in_chunks, silently
from narrative_assets.quality.brief import Brief
from narrative_assets.quality.verdict import Verdict, examine
from narrative_assets.reading import Reading, read
from narrative_assets.settings import Rubric, Settings
from narrative_assets.sources import Source, read_sources

_SOURCES_AT_ONCE = 1000


def check_files(files: Sequence[Path], settings: Settings) -> Iterator[tuple[str, Verdict]]:
    """The name and the verdict of each world in the files, in order."""
    waiting: list[Source] = []
    for count, file in enumerate(files, 1):
        waiting += read_sources(file)
        if len(waiting) >= _SOURCES_AT_ONCE or count == len(files):
            for verdicts in in_chunks(partial(_verdicts, settings.rubric), waiting, settings.workers, silently):
                yield from verdicts
            waiting = []


def _verdicts(rubric: Rubric, sources: Sequence[Source]) -> list[tuple[str, Verdict]]:
    readings = (read(s.content) if isinstance(s.content, str) else Reading.without_json(s.content) for s in sources)
    return [(s.name, examine(reading, Brief(), rubric)[0]) for s, reading in zip(sources, readings, strict=True)]
