"""Starting or resuming a run, taking its steps, and finishing it."""

import importlib.util
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import filelock
import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.store.table_store import TableStore
from training import footprint
from training.checkpoints import Checkpoint, latest_of_each_stage
from training.runs import RECORD_FILE, Observer, Results, Run, RunRecord, read_record, run_folder
from training.settings import RUNTIME_SETTINGS, S
from training.trainer import Trainer


def require(needs: Mapping[str, str]) -> None:
    """Fail if a module is not installed. `needs` maps each module to the extra that has it."""
    for module, extra in needs.items():
        if importlib.util.find_spec(module) is None:
            raise NarrativeError(f"This needs {module}. In the project's folder: pip install '.[{extra}]'")


def check_memory(trainer: Trainer[S], settings: S) -> None:
    """Fail if the trainer's estimate says that the run will not fit its device."""
    if trainer.memory is None or not settings.check_memory:
        return
    from training.state import choose_device

    device = choose_device(settings.device)
    needs = trainer.memory(settings, device.type != "cpu", footprint.in_bfloat16(str(device)))
    footprint.require_memory(needs, str(device))


def start(store: TableStore, trainer: Trainer[S], settings: S, preset: str, restart: bool = False) -> RunRecord:
    """Resume the newest unfinished run with these settings, or start one. `restart` always starts a new one."""
    require(dict(trainer.needs(settings)) | ({"wandb": "wandb"} if settings.wandb_project else {}))
    check_memory(trainer, settings)
    config = msgspec.json.decode(msgspec.json.encode(settings))
    with store.lock("training"):
        files = sorted(run_folder(store, trainer.name, "").glob(f"*/{RECORD_FILE}"), reverse=True)
        earlier = (read_record(file.parent) for file in ([] if restart else files))
        name = f"{trainer.name}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        record = next(
            (
                each
                for each in earlier
                if not each.finished and _without_runtime_settings(each.config) == _without_runtime_settings(config)
            ),
            RunRecord(trainer.name, name, preset, config),
        )
        record.config = config
        with _locked(store, record.run_id):
            Run(store, record, settings).write_record()
    return record


def take_step(
    store: TableStore,
    trainer: Trainer[S],
    run_id: str,
    step: Callable[[Run[S]], Results],
    observer: Observer | None = None,
) -> Results:
    """Run a step and return its results. A step that has already returned gives its recorded ones."""
    with _opened(store, trainer, run_id, observer) as run:
        if step.__name__ not in run.record.results:
            with run.recording(), footprint.explaining_exhaustion():
                run.record.results[step.__name__] = dict(step(run))
            run.write_record()
        return run.record.results[step.__name__]


def finish(store: TableStore, trainer: Trainer[S], run_id: str) -> tuple[RunRecord, Checkpoint]:
    """Mark the run as finished, and return its record and its last checkpoint."""
    with _opened(store, trainer, run_id) as run:
        result = latest_of_each_stage(run.folder)[-1]
        run.record.finished = True
        # The table first: a run that is killed between the two is finished again by the next command.
        run.list_checkpoints()
        run.write_record()
        return run.record, result


@contextmanager
def _opened(store: TableStore, trainer: Trainer[S], run_id: str, observer: Observer | None = None) -> Iterator[Run[S]]:
    with _locked(store, run_id):
        record = read_record(run_folder(store, trainer.name, run_id))
        yield Run(store, record, msgspec.convert(record.config, trainer.settings), observer)


@contextmanager
def _locked(store: TableStore, run_id: str) -> Iterator[None]:
    try:
        lock = store.lock(run_id).acquire(blocking=False)
    except filelock.Timeout:
        raise NarrativeError(f"Another process is training {run_id}. Wait for it, or add --restart.") from None
    with lock:
        yield


def _without_runtime_settings(config: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if name not in RUNTIME_SETTINGS}
