"""Builds a large corpus with `narrative run`, and compares what each world costs with its cost in a tenth of that.

The small corpus is the first tenth of the large one. Times are CPU seconds of the command and its workers, and memory
is the peak of their resident sets together.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from narrative_assets.store.table_store import TableStore

MOST_SLOWDOWN, MOST_GROWTH, MOST_BYTES, MOST_LOOKUP = 1.3, 2.0, 15_000, 1.0
LOOKUPS = 5
_LOOKUP = """
import sys, time
from narrative_assets.store.lookup import world_named
began = time.perf_counter()
world_named(sys.argv[1])
print(time.perf_counter() - began)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: int


def build(home: Path, worlds: int) -> Cost:
    return measured(home, "run", "--worlds", worlds)


def measured(home: Path, *arguments: object) -> Cost:
    """Run the command. Its memory is the peak of the sum over all its processes."""
    command = [sys.executable, "-m", "narrative_cli", *map(str, arguments)]
    began, memory, cpu = time.perf_counter(), 0, {}
    with psutil.Popen(command, env=os.environ | {"NARRATIVE_HOME": str(home)}, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [run, *run.children(recursive=True)]
                memory = max(memory, sum(each.memory_info().rss for each in family))
                cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            time.sleep(0.5)
    if run.returncode:
        sys.exit(f"narrative {arguments[0]} ended with status {run.returncode}")
    return Cost(time.perf_counter() - began, sum(cpu.values()), memory)


def slowest_lookup(home: Path) -> float:
    """From an id to the world, in a new process that has done its imports."""
    with TableStore.open(home).connect() as connection:
        ids = connection.execute(f"SELECT world_id FROM worlds ORDER BY hash(world_id) LIMIT {LOOKUPS}").fetchall()
    environment = os.environ | {"NARRATIVE_HOME": str(home)}
    return max(
        float(subprocess.check_output([sys.executable, "-c", _LOOKUP, name], env=environment)) for (name,) in ids
    )


def measure(home: Path, worlds: int, workers: int, encounters: list[int]) -> bool:
    home.mkdir(parents=True)
    (home / "narrative.toml").write_text(
        f"workers = {workers}\n[configs]\nmin_encounters = {encounters[0]}\nmax_encounters = {encounters[1]}\n"
    )
    small, rest = build(home, worlds // 10), build(home, worlds)
    large = Cost(small.wall + rest.wall, small.cpu + rest.cpu, max(small.memory, rest.memory))
    for count, cost in ((worlds // 10, small), (worlds, large)):
        print(
            f"{count:,} worlds: {cost.wall:,.0f} s, {count / cost.wall:.1f} a second, "
            f"{1000 * cost.cpu / count:.1f} ms of CPU each, {cost.memory / 1e6:,.0f} MB at the peak"
        )
    size = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    figures = {
        "CPU time for each world, against the tenth": (large.cpu / small.cpu / 10, MOST_SLOWDOWN),
        "peak memory, against the tenth": (large.memory / small.memory, MOST_GROWTH),
        "bytes for each world": (size / worlds, MOST_BYTES),
        "seconds to look up a world": (slowest_lookup(home), MOST_LOOKUP),
    }
    for name, (value, bar) in figures.items():
        print(f"{name}: {value:,.2f} (at most {bar:,})")
    return all(value <= bar for value, bar in figures.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=0, help="0 is one for each core")
    parser.add_argument("--encounters", type=int, nargs=2, default=[10, 30], metavar=("MIN", "MAX"))
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return int(
            not measure(options.keep or Path(folder, "store"), options.worlds, options.workers, options.encounters)
        )


if __name__ == "__main__":
    sys.exit(main())
