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

from filelock import FileLock, Timeout

from narrative_assets.llm.errors import FatalError
from narrative_assets.store.table_store import TableStore

_LOOK_AGAIN = 0.05
_TABLES = """
CREATE TABLE IF NOT EXISTS holds (name TEXT PRIMARY KEY, run TEXT, amount REAL);
CREATE TABLE IF NOT EXISTS totals (id INTEGER PRIMARY KEY, spent REAL, held REAL);
INSERT OR IGNORE INTO totals VALUES (0, 0, 0);
CREATE TRIGGER IF NOT EXISTS hold AFTER INSERT ON holds BEGIN UPDATE totals SET held = held + new.amount; END;
CREATE TRIGGER IF NOT EXISTS release AFTER DELETE ON holds BEGIN UPDATE totals SET held = held - old.amount; END;
"""


class Budget:
    """Spending is recorded whether or not there is a cap, so that a later cap, or another run's, counts it."""

    def __init__(self, store: TableStore, cap: float | None) -> None:
        self._store, self._cap, self._run = store, cap, uuid.uuid4().hex
        self._path = store.root / "journal" / "spending.sqlite"
        self._lock = store.lock("spending")
        self._queue = asyncio.Lock()
        self._alive = self._sign_of_life(self._run)
        self._alive.acquire()
        with self._ledger() as ledger:
            ledger.executescript(_TABLES)

    async def hold(self, name: str, amount: float, *, owed: bool) -> None:
        """Waits while requests under way may yet leave room. A hold takes the place of an older one of its name.

        What is `owed` already, for a job that an earlier run made, is set aside whatever the cap.
        """
        async with self._queue:
            while not self._try_to_hold(name, amount, owed):
                await asyncio.sleep(_LOOK_AGAIN)

    def settle(self, name: str, cost: float) -> None:
        with self._ledger() as ledger:
            ledger.execute("DELETE FROM holds WHERE name = ?", [name])
            ledger.execute("UPDATE totals SET spent = spent + ?", [cost])

    def close(self) -> None:
        self._alive.release()
        Path(self._alive.lock_file).unlink(missing_ok=True)

    def _try_to_hold(self, name: str, amount: float, owed: bool) -> bool:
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
            with self._sign_of_life(run).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def _sign_of_life(self, run: str) -> FileLock:
        return self._store.lock(f"spender-{run}")

    @contextmanager
    def _ledger(self) -> Iterator[sqlite3.Connection]:
        """Opened afresh under the store's own lock, since a shared folder keeps neither SQLite's locks nor caches."""
        try:
            with self._lock, closing(sqlite3.connect(self._path)) as ledger, ledger:
                ledger.execute("PRAGMA synchronous = OFF")
                yield ledger
        except sqlite3.Error as error:
            raise FatalError(f"Cannot keep count of spending in {self._path}: {error}.") from error
