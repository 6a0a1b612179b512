"""A run's settings: a preset, then a TOML file over it, then single values over that."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import tomlkit
from msgspec import Meta, Struct, inspect

from narrative_assets.errors import NarrativeError
from narrative_assets.settings import toml_text

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Natural = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]

# The `gpu` presets' model: Apache 2.0 and ungated, with room for the longest draft, and no thinking to pay for.
GPU_MODEL = "Qwen/Qwen3-4B-Instruct-2507"


def about(description: str) -> Meta:
    """Describe a setting for the Launchpad and `--show`: `Annotated[Count, about("...")]`."""
    return Meta(description=description)


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of settings. Fields are numbers, booleans, strings, literals, tuples of those, or further sections."""


class RunSettings(Section, frozen=True, kw_only=True):
    """The settings that every trainer has."""

    seed: Annotated[Natural, about("Seeds the weights, the data's order and all sampling.")] = 0
    device: Annotated[str, about("`auto` takes an accelerator if there is one. Or `cpu`, `cuda:1`, `mps`.")] = "auto"
    threads: Annotated[Natural, about("CPU threads. 0 leaves it to torch.")] = 0
    wandb_project: Annotated[str, about("A Weights & Biases project to send metrics to. Empty sends nothing.")] = ""
    check_memory: Annotated[bool, about("Refuse to start if the estimate of memory exceeds the device's.")] = True


# These say where a run happens, not what it learns, so a run may be resumed with others.
RUNTIME_SETTINGS = frozenset({"device", "threads", "wandb_project", "check_memory"})

S = TypeVar("S", bound=RunSettings)


def resolve(presets: Mapping[str, S], preset: str, file: Path | None, changes: Mapping[str, Any]) -> S:
    """Return a preset's settings, overridden by the TOML file and then by `changes`."""
    if preset not in presets:
        raise NarrativeError(f"There is no preset {preset}. Choose {', '.join(presets)}.")
    layers = [msgspec.to_builtins(presets[preset]), _read(file) if file else {}, changes]
    try:
        return msgspec.convert(merged(layers), type(presets[preset]))
    except msgspec.ValidationError as error:
        raise NarrativeError(f"Bad training setting: {str(error).replace('`$.', '`')}.") from None


def merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge nested tables key by key. Later layers win."""
    whole: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both_tables = isinstance(value, Mapping) and isinstance(whole.get(key), Mapping)
            whole[key] = merged([whole[key], value]) if both_tables else value
    return whole


def assignment(text: str) -> dict[str, Any]:
    """Parse `a.b=1` into nested tables. The value is TOML, where a string needs no quotes."""
    key, equals, written = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise NarrativeError(f"Write a setting as NAME=VALUE, such as seed=1, not {text}.")
    try:
        value = tomllib.loads(f"value = {written}")["value"]
    except tomllib.TOMLDecodeError:
        value = written
    for name in reversed(key.split(".")):
        value = {name: value}
    return dict(value)


def as_toml(settings: RunSettings) -> str:
    """Format settings as a file for `--config`, with each setting's description above it."""

    def filled(table: Any, section: Section) -> Any:
        fields: Any = inspect.type_info(type(section))
        for field in sorted(fields.fields, key=lambda field: isinstance(getattr(section, field.name), Section)):
            value = getattr(section, field.name)
            if isinstance(value, Section):
                table.add(field.name, filled(tomlkit.table(), value))
                continue
            if description := described(field.type):
                table.add(tomlkit.comment(description))
            table.add(field.name, msgspec.json.decode(msgspec.json.encode(value)))
        return table

    return tomlkit.dumps(filled(tomlkit.document(), settings)).rstrip()


def described(kind: inspect.Type) -> str | None:
    """Return the description that `about` gave a field of this type."""
    return (kind.extra_json_schema or {}).get("description") if isinstance(kind, inspect.Metadata) else None


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(toml_text(file.expanduser()))
    except tomllib.TOMLDecodeError as error:
        raise NarrativeError(f"{file} is not TOML: {error}.") from None
