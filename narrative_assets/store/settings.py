"""narrative.toml: the settings that the command and the Dagster UI share."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomlkit
from msgspec import Meta, Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import SpaceSettings
from narrative_assets.generation.settings import WriterSettings
from narrative_assets.quality.rubric import Rubric
from narrative_assets.store.files import write_bytes
from narrative_assets.storyworld.decoding import decode_text, read_file
from narrative_assets.storyworld.diagnostics import StoryworldError

IMPORTED = "imported"


class ScheduleSettings(Struct, frozen=True, forbid_unknown_fields=True):
    batches_per_day: Annotated[int, Meta(ge=1)] = 1
    target_worlds: Annotated[int, Meta(ge=0)] = 0  # 0: until every batch is full


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """`seed`, `batch_size` and `configs` are fixed once the store holds a config."""

    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    batch_size: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    batches: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    sampled_plays: Annotated[int, Meta(ge=0, le=1000)] = 3
    workers: Annotated[int, Meta(ge=0)] = 0  # 0: one for each core
    configs: SpaceSettings = SpaceSettings()
    writer: WriterSettings = WriterSettings()
    rubric: Rubric = Rubric()
    schedule: ScheduleSettings = ScheduleSettings()

    def batch_names(self) -> list[str]:
        return [f"{number:04}" for number in range(self.batches)]


def read_settings(path: Path) -> Settings:
    """The defaults if there is no such file."""
    return _checked(toml_text(path), path) if path.exists() else Settings()


def write_settings(path: Path, changes: Mapping[str, Any]) -> None:
    """Set top-level keys, keeping the file's comments. A new file spells out every default."""
    document = tomlkit.parse(
        toml_text(path) if path.exists() else tomlkit.dumps(_present(msgspec.to_builtins(Settings())))
    )
    document.update(changes)
    _checked(document.as_string(), path)
    write_bytes(path, document.as_string().encode())


def _present(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _present(value) if isinstance(value, dict) else value for key, value in table.items() if value is not None
    }


def toml_text(path: Path) -> str:
    try:
        return decode_text(read_file(path))
    except StoryworldError as error:
        raise NarrativeError(f"{path}: {error.diagnostics[0].message}.") from None


def _checked(text: str, path: Path) -> Settings:
    try:
        return msgspec.convert(tomllib.loads(text), Settings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise NarrativeError(f"Bad setting for {path}: {str(error).replace('`$.', '`')}.") from None
