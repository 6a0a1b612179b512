"""Runs a stage here, or in several processes under torchrun, which accelerate joins into one trainer."""

import os
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

import msgspec
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.store.schema.training import TRAINING_METRICS
from narrative_assets.store.table_store import TableStore
from training.footprint import explaining_exhaustion
from training.generator.examples import GeneratorRun
from training.generator.settings import GeneratorSettings
from training.runs import Run, read_record

_ERROR_FILE, _LOG_FILE = "error.txt", "workers.log"
_POLL_SECONDS = 5


def train(run: GeneratorRun, module: str) -> None:
    """Run `train` of one of this package's modules, in as many processes as the settings ask for."""
    if run.settings.processes == 1:
        import_module(f"{__package__}.{module}").train(run)
        return
    error_file, log_file = run.folder / _ERROR_FILE, run.folder / _LOG_FILE
    error_file.unlink(missing_ok=True)
    run.write_record()
    launcher = ["torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    worker = ["-m", __name__, str(run.store.root), str(run.folder), module]
    command = [sys.executable, "-m", *launcher, f"--nproc-per-node={run.settings.processes}", *worker]
    with log_file.open("ab") as log, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as job:
        while job.poll() is None:
            threading.Event().wait(_POLL_SECONDS)
            _show_latest(run)
    if job.returncode:
        said = error_file.read_text() if error_file.exists() else f"A training process failed. See {log_file}."
        raise NarrativeError(said)


def _show_latest(run: GeneratorRun) -> None:
    rows = run.store.read(TRAINING_METRICS, run.run_id, where=pl.col("seconds") == pl.col("seconds").max())
    if rows.height:
        run.observer.figures(rows["stage"][0], rows["step"][0], dict(rows.select("metric", "value").iter_rows()))


def _end_with_parent() -> None:
    """The parent holds the run's lock and our standard input, so the end of that means that the run is not ours."""
    os.read(0, 1)
    os._exit(1)


def _work(root: str, folder: str, module: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    record = read_record(Path(folder))
    run = Run(TableStore.open(Path(root)), record, msgspec.convert(record.config, GeneratorSettings))
    try:
        with run.recording(), explaining_exhaustion():
            import_module(f"{__package__}.{module}").train(run)
    except NarrativeError as error:
        (run.folder / _ERROR_FILE).write_text(str(error))
        raise


if __name__ == "__main__":
    _work(*sys.argv[1:])
