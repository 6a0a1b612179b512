"""The writer of one run: narrative.toml, then the run's flags, then what a trained generator says of itself."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.settings import WriterSettings, with_flags
from narrative_assets.store.files import write_bytes
from narrative_assets.store.table_store import TableStore

GENERATION_DEFAULTS_FILE = "writer.json"
_DEFAULT_FILE = "checkpoints/generator/default.json"


class GenerationDefaults(msgspec.Struct, frozen=True):
    """writer.json. A generator has learned one way of spelling JSON, and a small one has never seen a repair."""

    structured: bool
    temperature: float | None = None
    repairs: int | None = None


class _Default(msgspec.Struct, frozen=True):
    path: str


def writer_for(store: TableStore, flags: Mapping[str, Any]) -> WriterSettings:
    usual = store.settings.writer
    named = flags.get("model") or (usual.model and usual.name != "openai")
    unnamed = (flags.get("name") or usual.name) == "local" and not named
    if unnamed and (default := default_generator(store)):
        flags = {**flags, "model": str(default)}
    writer = with_flags(usual, flags)
    folder = Path(writer.model).expanduser()
    if writer.name != "local" or not (folder / GENERATION_DEFAULTS_FILE).is_file():
        return writer
    habits = _read(folder / GENERATION_DEFAULTS_FILE, GenerationDefaults)
    return msgspec.structs.replace(
        writer,
        model=str(folder.resolve()),  # So that `worlds.model` joins with `checkpoints.path`.
        structured=habits.structured,
        temperature=habits.temperature if writer.temperature is None else writer.temperature,
        repairs=writer.repairs if habits.repairs is None else habits.repairs,
    )


def default_generator(store: TableStore) -> Path | None:
    """The checkpoint that `--writer local` uses when no model is named."""
    if not (file := store.root / _DEFAULT_FILE).exists():
        return None
    checkpoint: Path = store.root / _read(file, _Default).path
    if not checkpoint.is_dir():
        raise NarrativeError(f"The default generator, {checkpoint}, is gone. Restore it, or remove {file}.")
    return checkpoint


def make_default(store: TableStore, checkpoint: Path) -> None:
    pointer = _Default(checkpoint.relative_to(store.root).as_posix())
    write_bytes(store.root / _DEFAULT_FILE, msgspec.json.encode(pointer))


def _read(file: Path, kind: type) -> Any:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, msgspec.MsgspecError) as error:
        raise NarrativeError(f"Cannot read {file} ({error}). Restore it, or remove it.") from None
