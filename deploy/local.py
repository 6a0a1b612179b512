"""Starts the whole cluster on loopback: Postgres, Redis, Celery workers, and Dagster's daemon and UI."""

import argparse
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from narrative_assets.errors import NarrativeError
from narrative_assets.store.table_store import TableStore

_HERE = Path(__file__).parent
_DEFINITIONS = ("-m", "dagster_defs.definitions")
_STARTUP_SECONDS = 120


@dataclass
class Cluster:
    """A running local deployment. `folder` is DAGSTER_HOME, and has each program's log."""

    folder: Path
    environment: dict[str, str]
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)


@contextmanager
def cluster(store: TableStore, workers: int, port: int) -> Iterator[Cluster]:
    """Start the deployment's services on a store, and stop them when the block ends."""
    running = Cluster(store.root / "cluster", {"NARRATIVE_HOME": str(store.root)})
    running.folder.mkdir(exist_ok=True)
    settings = (_HERE / "dagster.yaml").read_text().replace("max_concurrent_runs: 2", f"max_concurrent_runs: {workers}")
    (running.folder / "dagster.yaml").write_text(settings)
    with ExitStack() as stack:

        def start(name: str, *command: object, ready: int | None = None, **options: Any) -> None:
            stack.enter_context(_program(running, name, [str(part) for part in command], options))
            if ready is not None:
                _wait(running, name, lambda: _is_listening(ready))

        # The history lasts as long as the cluster. The corpus does not depend on it.
        scratch, password = Path(stack.enter_context(tempfile.TemporaryDirectory())), secrets.token_hex(16)
        postgres, redis, owner = _free_port(), _free_port(), _database_owner(scratch)
        (scratch / "password").write_text(password)
        initialize: list[str | Path] = [
            "-D",
            scratch / "data",
            "-U",
            "dagster",
            "-A",
            "scram-sha-256",
            "--pwfile",
            scratch / "password",
        ]
        subprocess.run([_find("initdb"), *initialize, "-E", "UTF8"], check=True, stdout=subprocess.DEVNULL, **owner)
        start(
            "postgres",
            _find("postgres"),
            "-D",
            scratch / "data",
            "-h",
            "127.0.0.1",
            "-p",
            postgres,
            "-k",
            "",
            ready=postgres,
            **owner,
        )
        (scratch / "redis.conf").write_text(f'bind 127.0.0.1\nport {redis}\nrequirepass {password}\nsave ""\n')
        start("redis", _find("redis-server"), scratch / "redis.conf", ready=redis)
        running.environment |= {
            "DAGSTER_HOME": str(running.folder),
            "NARRATIVE_POSTGRES": f"postgresql+psycopg2://dagster:{password}@127.0.0.1:{postgres}/postgres",
            "CELERY_BROKER_URL": f"redis://:{password}@127.0.0.1:{redis}/0",
            "CELERY_RESULT_BACKEND": f"redis://:{password}@127.0.0.1:{redis}/1",
        }
        # The first to connect makes the tables, and two that do so at once can collide.
        create = [sys.executable, "-c", "import dagster; dagster.DagsterInstance.get().dispose()"]
        subprocess.run(create, env=os.environ | running.environment, check=True)
        for number in range(1, workers + 1):
            options = ["--pool", "solo", "--prefetch-multiplier", 1, "--hostname", f"worker{number}@%h"]
            start(f"worker{number}", sys.executable, "-m", "celery", "-A", "dagster_celery.app", "worker", *options)
        start(
            "dagster", sys.executable, "-m", "dagster", "dev", *_DEFINITIONS, "-h", "127.0.0.1", "-p", port, ready=port
        )
        yield running


@contextmanager
def _program(running: Cluster, name: str, command: list[str], options: dict[str, Any]) -> Iterator[None]:
    with (running.folder / f"{name}.log").open("wb") as log:
        environment = os.environ | running.environment
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True, **options)
    running.processes[name] = process
    try:
        yield
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait(running: Cluster, name: str, is_ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _STARTUP_SECONDS
    while not is_ready():
        if running.processes[name].poll() is not None or time.monotonic() > deadline:
            raise NarrativeError(f"{name} did not start. See {running.folder / name}.log.")
        time.sleep(0.2)


def _find(program: str) -> str:
    """Find a Postgres program, which Debian keeps off the PATH."""
    places = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    if found := shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *places])):
        return found
    raise NarrativeError(f"{program} is not installed. On Debian: apt-get install postgresql redis-server")


def _database_owner(scratch: Path) -> dict[str, Any]:
    """Choose the user that Postgres runs as, since it refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(scratch, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": scratch}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> int:
    """Run a local deployment until it is interrupted, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, choices=range(1, 65), metavar="N", default=2)
    parser.add_argument("--port", type=int, default=3000)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if _is_listening(options.port):
            raise NarrativeError(f"Port {options.port} is in use. Choose another with --port.")
        with suppress(KeyboardInterrupt), cluster(TableStore.create(), options.workers, options.port) as running:
            print(f"The UI is at http://127.0.0.1:{options.port}, and the logs in {running.folder}. Ctrl-C stops all.")
            running.processes["dagster"].wait()
    except NarrativeError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
