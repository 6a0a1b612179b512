"""The CPU time and the storage of a default world, by stage and by table, in one process and without Dagster.

The first worlds are built in another store beforehand, so that neither imports nor the loading of kernels count. The
baseline is `json.loads` of their indented editor files. A shared machine's speed changes from second to second, so it
is timed throughout the build, whenever a stage reports progress.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from timeit import repeat

import msgspec

from narrative_assets.generation.writers.registry import make_writer
from narrative_assets.parallel import Progress
from narrative_assets.pipeline.build import LocalRunner, build
from narrative_assets.progress import ProgressDisplay
from narrative_assets.store.table_store import TableStore

MOST_RATIO, MOST_BYTES, LEAST_EXACT = 15, 15_000, 0.8
# Enough for some to have too many states, so that the kernels of the guided search are loaded too.
_WARM_UP = 60


class StageClock(ProgressDisplay):
    """Adds up each stage's CPU time, and between its chunks times the baseline on each of `files` in turn."""

    def __init__(self, files: Sequence[str] = ()) -> None:
        super().__init__(enabled=False)
        self.seconds: dict[str, float] = {}
        self.baselines: list[float] = []
        self._files, self._parsing = files, 0.0

    def now(self) -> float:
        """Give the CPU time that has not gone to the baseline."""
        return time.process_time() - self._parsing

    @contextmanager
    def step(self, name: str) -> Iterator[Progress]:
        began, stage = self.now(), name.rpartition(": ")[2]
        yield self._parse_one
        self.seconds[stage] = self.seconds.get(stage, 0) + self.now() - began

    def _parse_one(self, done: int, total: int) -> None:
        if self._files:
            file = self._files[len(self.baselines) % len(self._files)]
            # timeit pauses the collector, as the build does.
            times = repeat(lambda: json.loads(file), timer=time.process_time, repeat=3, number=1)
            self.baselines.append(min(times))
            self._parsing += sum(times)


def built(home: Path, worlds: int, clock: StageClock) -> tuple[TableStore, dict[str, float]]:
    """Build a store, and give the CPU seconds of each stage and of the checks between them."""
    home.mkdir()
    (home / "narrative.toml").write_text("workers = 1\n")
    store = TableStore.create(home)
    began = clock.now()
    build(store, LocalRunner(store, clock), make_writer(store, {}), worlds)
    return store, clock.seconds | {"checks": clock.now() - began - sum(clock.seconds.values())}


def editor_files(store: TableStore) -> list[str]:
    with store.connect() as connection:
        documents = connection.execute("SELECT document FROM documents ORDER BY world_id").fetchall()
    return [msgspec.json.format(document, indent=2) for (document,) in documents]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=1000)
    worlds = parser.parse_args().worlds
    with tempfile.TemporaryDirectory() as folder:
        warm, _ = built(Path(folder, "warm"), _WARM_UP, StageClock())
        store, seconds = built(Path(folder, "store"), worlds, clock := StageClock(editor_files(warm)))
        baseline, sizes = fmean(clock.baselines), Counter[str]()
        for path in filter(Path.is_file, store.root.rglob("*")):
            sizes[path.parent.name if path.is_relative_to(store.root / "tables") else "not in tables"] += (
                path.stat().st_size
            )
        with store.connect() as connection:
            [(exact,)] = connection.execute("SELECT avg(exact::INT) FROM worlds").fetchall()
    for stage, spent in seconds.items():
        print(f"{stage}: {1000 * spent / worlds:.1f} ms, {spent / worlds / baseline:.2f} times")
    print(", ".join(f"{name} {size / worlds / 1000:.1f} kB" for name, size in sizes.most_common(10)))
    each, size = sum(seconds.values()) / worlds, sizes.total() / worlds
    print(f"json.loads: {1000 * baseline:.2f} ms, the mean of {len(clock.baselines)} timings")
    print(f"a world: {1000 * each:.1f} ms, {each / baseline:.1f} times json.loads (at most {MOST_RATIO})")
    print(f"storage: {size / 1000:.1f} kB a world (at most {MOST_BYTES / 1000:g})")
    print(f"exact odds: {exact:.1%} of worlds (at least {LEAST_EXACT:.0%})")
    return int(each / baseline > MOST_RATIO or size > MOST_BYTES or exact < LEAST_EXACT)


if __name__ == "__main__":
    sys.exit(main())
