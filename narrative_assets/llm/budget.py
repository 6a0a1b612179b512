"""A cap on all that a store spends, which holds across runs that share it.

Before a request is sent, the most that it can cost is set aside; its reply turns that into the true cost. What a dead
run had set aside stays counted, because the server may have billed it.
"""

import asyncio
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import Timeout

from narrative_assets.llm.errors import FatalError
from narrative_assets.store.table_store import TableStore

_POLL, _RUN_LOCK = 0.05, "spender-{}"
_TABLES = """
CREATE TABLE IF NOT EXISTS holds (name TEXT PRIMARY KEY, run TEXT, amount REAL);
CREATE TABLE IF NOT EXISTS totals (id INTEGER PRIMARY KEY, spent REAL, held REAL);
INSERT OR IGNORE INTO totals VALUES (0, 0, 0);
CREATE TRIGGER IF NOT EXISTS hold AFTER INSERT ON holds BEGIN UPDATE totals SET held = held + new.amount; END;
CREATE TRIGGER IF NOT EXISTS release AFTER DELETE ON holds BEGIN UPDATE totals SET held = held - old.amount; END;
"""


class Budget:
    """Records a run's spending, with or without a cap, so that a later cap, or another run's, counts it."""

    def __init__(self, store: TableStore, cap: float | None) -> None:
        self._store, self._cap, self._run = store, cap, uuid.uuid4().hex
        self._path = store.root / "journal" / "spending.sqlite"
        self._lock = store.lock("spending")
        self._queue = asyncio.Lock()
        self._run_lock = store.lock(_RUN_LOCK.format(self._run))
        self._run_lock.acquire()
        with self._ledger() as ledger:
            ledger.executescript(_TABLES)

    async def reserve(self, name: str, amount: float, *, owed: bool) -> None:
        """Set an amount aside, in place of any of that name, and wait while requests in flight may yet leave room.

        What is `owed` already, for a job that an earlier run made, is set aside whatever the cap.
        """
        async with self._queue:
            while not self._try_reserve(name, amount, owed):
                await asyncio.sleep(_POLL)

    def settle(self, name: str, cost: float) -> None:
        """Replace a reservation with the true cost."""
        with self._ledger() as ledger:
            ledger.execute("DELETE FROM holds WHERE name = ?", [name])
            ledger.execute("UPDATE totals SET spent = spent + ?", [cost])

    def close(self) -> None:
        """Mark the run as ended, so that no other waits for its reservations."""
        self._run_lock.release()
        Path(self._run_lock.lock_file).unlink(missing_ok=True)

    def _try_reserve(self, name: str, amount: float, owed: bool) -> bool:
        with self._ledger() as ledger:
            ledger.execute("DELETE FROM holds WHERE name = ?", [name])
            spent, held = ledger.execute("SELECT spent, held FROM totals").fetchone()
            if owed or self._cap is None or spent + held + amount <= self._cap:
                ledger.execute("INSERT INTO holds VALUES (?, ?, ?)", [name, self._run, amount])
                return True
            if any(self._is_alive(run) for (run,) in ledger.execute("SELECT DISTINCT run FROM holds").fetchall()):
                return False
        raise FatalError(
            f"The cap of {self._cap:g} is reached: this store has spent up to {spent + max(held, 0):.4f}, and the next "
            f"request could cost {amount:.4f}. Raise --max-cost to go on."
        )

    def _is_alive(self, run: str) -> bool:
        try:
            with self._store.lock(_RUN_LOCK.format(run)).acquire(blocking=False):
                return False
        except Timeout:
            return True

    @contextmanager
    def _ledger(self) -> Iterator[sqlite3.Connection]:
        """Open the ledger under the store's own lock, since a shared folder keeps neither SQLite's locks nor caches."""
        try:
            with self._lock, closing(sqlite3.connect(self._path)) as ledger, ledger:
                ledger.execute("PRAGMA synchronous = OFF")
                yield ledger
        except sqlite3.Error as error:
            raise FatalError(f"Cannot keep count of spending in {self._path}: {error}.") from error
