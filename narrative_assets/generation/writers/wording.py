"""Keeps the built-in prompt that a store began with, so that a later release's does not buy its replies again."""

from pathlib import Path
from typing import Any

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.store.files import write_bytes
from narrative_assets.store.table_store import TableStore


def kept_wording(store: TableStore, mode: str, todays: dict[str, Any]) -> dict[str, Any]:
    """Give the store's wording for a mode. Today's stands for whatever it has not kept."""
    if not (path := _path(store, mode)).exists():
        return todays
    try:
        return todays | msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except (OSError, msgspec.MsgspecError) as error:
        raise NarrativeError(f"{path} is damaged ({error}). Restore it, or remove it to use today's prompt.") from None


def keep_wording(store: TableStore, mode: str, wording: dict[str, Any]) -> None:
    """Record a mode's wording, unless the store has one."""
    with store.lock("wording"):
        if not (path := _path(store, mode)).exists():
            write_bytes(path, msgspec.json.format(msgspec.json.encode(wording)))


def _path(store: TableStore, mode: str) -> Path:
    return store.root / "journal" / f"prompt-{mode}.json"
