"""The benchmark's steps in order. Each saves its result, and is passed over once it has one."""

import shlex
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.commands import Cost, measured
from benchmarks.scale import integrity, search
from benchmarks.scale.results import Build, Results, bytes_in, write_results
from benchmarks.scale.tables import markdown
from narrative_assets.store.files import write_bytes
from narrative_assets.store.home import SETTINGS_FILE
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.table_store import TableStore

# They read `worlds`, `endings` and `transitions`, which have one, about 15 and about 500 rows for each world.
EXAMPLES = ("best_worlds", "rarest_endings", "property_drift")
_SAVE_SECONDS = 10


@dataclass(frozen=True)
class Benchmark:
    """A run in a folder, which holds the store, the results and the commands' output."""

    folder: Path
    results: Results

    @property
    def home(self) -> Path:
        return self.folder / "store"

    def run(self) -> None:
        """Do the steps that have no result yet."""
        plan = self.results.plan
        self.save()
        self._create_store()
        self._build("tenth", plan.tenth)
        self._build("tenth and a batch", plan.tenth + plan.batch_size)
        if self.results.kill is None:
            self._build_and_kill()
        self._build("whole", plan.worlds)
        if not self.results.checks:
            _say("Checking that nothing was lost or doubled")
            self.results.checks = integrity.count_faults(TableStore.open(self.home), plan.worlds, self.results.kill)
            self.save()
        self._build("whole and a batch", plan.worlds + plan.batch_size)
        self.query()

    def query(self) -> None:
        """Time the commands that read, with the slowest last."""
        store = TableStore.open(self.home)
        if self.results.lookup is None:
            self.results.lookup = search.slowest_lookup(store)
            self.save()
        if not self.results.recall:
            _say("Measuring the index's recall")
            self.results.recall = dict(search.recalls(store))
            self.save()
        [like], (_, _, half, *_) = search.sampled_ids(store, 1), search.filters_for(store)
        scans = ("--arc rise-fall", "--transition 0.2,-0.3", "--text 'storm lantern' --lexical")
        searches = ("--like ID", f"--like ID {half}", *scans)
        for line in ("status", "report", *(f"sql {name}" for name in EXAMPLES), *(f"search {s}" for s in searches)):
            self._command(line, ID=like)
        line, exported = "export sft --format parquet -o DIR", self.folder / "export"
        if self.results.exported_bytes is None:
            self._command(line, DIR=exported)
            self.results.exported_bytes = bytes_in(exported)
            self.save()
            shutil.rmtree(exported)

    def save(self) -> None:
        """Write the results so far, and their tables."""
        write_results(self.folder, self.results)
        write_bytes(self.folder / "results.md", markdown(self.results).encode())

    def _create_store(self) -> None:
        plan = self.results.plan
        if not (self.home / SETTINGS_FILE).exists():
            batches, (least, most) = max(1000, plan.worlds // plan.batch_size + 1), plan.encounters
            settings = f"batch_size = {plan.batch_size}\nbatches = {batches}\nworkers = {plan.workers}\n"
            settings += f"[configs]\nmin_encounters = {least}\nmax_encounters = {most}\n"
            write_bytes(self.home / SETTINGS_FILE, settings.encode())
        TableStore.create(self.home)

    def _build(self, name: str, worlds: int, kill_if: Callable[[], bool] | None = None) -> None:
        build = self.results.builds.setdefault(name, Build())
        if build.size is not None:
            return
        before, saved = build.cost, time.monotonic()
        build.starts += 1

        def watch(cost: Cost) -> bool:
            nonlocal saved
            build.cost = before.then(cost)
            if time.monotonic() - saved > _SAVE_SECONDS:
                self.save()
                saved = time.monotonic()
            return kill_if is not None and kill_if()

        try:
            build.cost = before.then(self._measured("run", "--worlds", str(worlds), watch=watch))
            build.size = None if kill_if else bytes_in(self.home)
        finally:
            self.save()

    def _build_and_kill(self) -> None:
        """Kill the run while it judges the middle batch, or the next new one if an earlier command has passed that."""
        plan, store = self.results.plan, TableStore.open(self.home)
        batches = plan.worlds // plan.batch_size
        batch = f"{min(max(batches // 2, len(store.parts(GENERATIONS))), batches - 1):04}"
        self._build("whole", plan.worlds, kill_if=store.path(GENERATIONS, batch).exists)
        self.results.kill = integrity.record_kill(store, batch)
        self.save()
        _say(f"Killed in batch {batch}")

    def _command(self, line: str, **values: object) -> None:
        if line not in self.results.commands:
            self.results.commands[line] = self._measured(*(str(values.get(word, word)) for word in shlex.split(line)))
            self.save()

    def _measured(self, *arguments: str, watch: Callable[[Cost], bool] = lambda cost: False) -> Cost:
        _say(line := shlex.join(["narrative", *arguments]))
        with (self.folder / "commands.log").open("ab", buffering=0) as log:
            log.write(f"$ {line}\n".encode())
            return measured(self.home, *arguments, log=log, watch=watch)


def _say(text: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr, flush=True)
