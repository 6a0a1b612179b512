"""The CPU time and the storage of a default world, by stage and by table, in one process and without Dagster.

The baseline is `json.loads` of the same worlds' indented editor files, in the same run but in a new process: on the
heap that a build leaves behind, it can take twice as long. Some worlds are built in another store first, so that
neither imports nor the loading of kernels count.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from narrative_assets.generation.writers.registry import make_writer
from narrative_assets.parallel import Progress, collector_paused, silently
from narrative_assets.pipeline.build import LocalRunner, build
from narrative_assets.progress import ProgressDisplay
from narrative_assets.store.table_store import TableStore

MOST_RATIO, MOST_BYTES, LEAST_EXACT = 15, 15_000, 0.8
_PARSED, _ROUNDS = 200, 3
# Enough for some to have too many states, so that the kernels of the guided search are loaded too.
_WARM_UP = 60


class StageClock(ProgressDisplay):
    """Adds up each stage's CPU time."""

    def __init__(self) -> None:
        super().__init__(enabled=False)
        self.seconds: dict[str, float] = {}

    @contextmanager
    def step(self, name: str) -> Iterator[Progress]:
        began, stage = time.process_time(), name.rpartition(": ")[2]
        yield silently
        self.seconds[stage] = self.seconds.get(stage, 0) + time.process_time() - began


def built(home: Path, worlds: int) -> tuple[TableStore, dict[str, float]]:
    """Build a store, and give the CPU seconds of each stage and of the checks between them."""
    home.mkdir()
    (home / "narrative.toml").write_text("workers = 1\n")
    store, clock = TableStore.create(home), StageClock()
    began = time.process_time()
    build(store, LocalRunner(store, clock), make_writer(store, {}), worlds)
    return store, clock.seconds | {"checks": time.process_time() - began - sum(clock.seconds.values())}


def parsing_seconds(home: Path) -> float:
    """Give the mean time of `json.loads` in the best round. The collector is paused, as while worlds are built."""
    with TableStore.open(home).connect() as connection:
        sample = connection.execute(f"SELECT document FROM documents ORDER BY world_id LIMIT {_PARSED}").fetchall()
    files, rounds = [msgspec.json.format(document, indent=2) for (document,) in sample], []
    for _ in range(_ROUNDS):
        with collector_paused():
            began = time.process_time()
            for file in files:
                json.loads(file)
            rounds.append(time.process_time() - began)
    return min(rounds) / len(files)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=1000)
    worlds = parser.parse_args().worlds
    with tempfile.TemporaryDirectory() as folder:
        built(Path(folder, "warm"), _WARM_UP)
        store, seconds = built(Path(folder, "store"), worlds)
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            baseline, sizes = fresh.apply(parsing_seconds, [store.root]), Counter[str]()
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
    print(f"json.loads: {1000 * baseline:.2f} ms")
    print(f"a world: {1000 * each:.1f} ms, {each / baseline:.1f} times json.loads (at most {MOST_RATIO})")
    print(f"storage: {size / 1000:.1f} kB a world (at most {MOST_BYTES / 1000:g})")
    print(f"exact odds: {exact:.1%} of worlds (at least {LEAST_EXACT:.0%})")
    return int(each / baseline > MOST_RATIO or size > MOST_BYTES or exact < LEAST_EXACT)


if __name__ == "__main__":
    sys.exit(main())
