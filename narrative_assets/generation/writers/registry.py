"""Chooses the writer of one run, from narrative.toml, the run's flags, installed packages and trained generators."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.writers.base import Writer
from narrative_assets.generation.writers.draft import DraftWriter
from narrative_assets.generation.writers.model import ModelWriter
from narrative_assets.generation.writers.procedural import ProceduralWriter
from narrative_assets.generation.writers.prose import ProseWriter
from narrative_assets.generation.writers.scenes import ScenesWriter
from narrative_assets.plugins import installed, load_plugin
from narrative_assets.settings import WriterSettings, origin
from narrative_assets.store.files import write_bytes
from narrative_assets.store.table_store import TableStore

# Flags over the store's `[writer]` table, whole settings, or a writer itself.
WriterChoice: TypeAlias = Mapping[str, Any] | WriterSettings | Writer

MODEL_WRITERS = ("openai", "local")
_MODES: dict[str, type[ModelWriter]] = {
    "draft": DraftWriter,
    "scenes": ScenesWriter,
    "prose": ProseWriter,
    "raw": DraftWriter,
}
GENERATION_DEFAULTS_FILE = "writer.json"
_ONLY_OPENAI = ("base_url", "api_key_env", "batch_api")
_DEFAULT_FILE = "checkpoints/generator/default.json"


class GenerationDefaults(msgspec.Struct, frozen=True):
    """How to sample from a trained generator, which has learned one way of spelling JSON and may know no repairs."""

    structured: bool
    temperature: float | None = None
    repairs: int | None = None
    grammar: bool | None = None


class _Default(msgspec.Struct, frozen=True):
    path: str


def make_writer(store: TableStore, choice: WriterChoice, *, pin: bool = True) -> Writer:
    """Make the writer that the flags or settings name. Unless it may `pin` its examples, this writes nothing."""
    settings = writer_settings(store, choice) if isinstance(choice, Mapping) else choice
    if not isinstance(settings, WriterSettings):
        return _checked(settings)
    if settings.name == "procedural":
        return ProceduralWriter(store)
    if settings.name in MODEL_WRITERS:
        return _MODES[settings.mode](store, settings, pin)
    factory, _ = load_plugin("writers", settings.name)
    try:
        made = factory(**settings.options)
    except (TypeError, ValueError) as error:
        raise NarrativeError(f"Cannot make the writer {settings.name} from [writer.options]: {error}.") from error
    return _checked(made)


def _checked(writer: Any) -> Writer:
    if isinstance(writer, ProceduralWriter | ModelWriter):
        return writer
    if isinstance(writer, type) or not isinstance(writer, Writer) or not isinstance(writer.fingerprint, str | None):
        raise NarrativeError(
            f"{writer!r} is no writer. A writer is an object with the strings `name` and `fingerprint`, "
            "and the method `write(tasks, context)`."
        )
    if not isinstance(writer.name, str) or writer.name in ("", "procedural", "import", *MODEL_WRITERS):
        raise NarrativeError(f"A writer needs a name of its own, not {writer.name!r}.")
    return writer


def writer_settings(store: TableStore, flags: Mapping[str, Any]) -> WriterSettings:
    """Lay the run's flags over narrative.toml, and add what a trained generator says of itself."""
    usual = store.settings.writer
    named = flags.get("model") or (usual.model and usual.name != "openai")
    unnamed = (flags.get("name") or usual.name) == "local" and not named
    if unnamed and (default := default_generator(store)):
        flags = {**flags, "model": str(default)}
    writer = with_flags(usual, flags)
    folder = Path(writer.model).expanduser()
    if writer.name != "local" or not (folder / GENERATION_DEFAULTS_FILE).is_file():
        return writer
    defaults = _read(folder / GENERATION_DEFAULTS_FILE, GenerationDefaults)
    return msgspec.structs.replace(
        writer,
        model=str(folder.resolve()),  # So that `worlds.model` joins with `checkpoints.path`.
        structured=defaults.structured,
        temperature=defaults.temperature if writer.temperature is None else writer.temperature,
        repairs=writer.repairs if defaults.repairs is None else defaults.repairs,
        grammar=defaults.grammar if writer.grammar is None else writer.grammar,
    )


def default_generator(store: TableStore) -> Path | None:
    """Find the checkpoint that `--writer local` uses when no model is named."""
    if not (file := store.root / _DEFAULT_FILE).exists():
        return None
    checkpoint: Path = store.root / _read(file, _Default).path
    if not checkpoint.is_dir():
        raise NarrativeError(f"The default generator, {checkpoint}, is gone. Restore it, or remove {file}.")
    return checkpoint


def make_default(store: TableStore, checkpoint: Path) -> None:
    """Make this checkpoint the one that `--writer local` uses when no model is named."""
    pointer = _Default(checkpoint.relative_to(store.root).as_posix())
    write_bytes(store.root / _DEFAULT_FILE, msgspec.json.encode(pointer))


def _read(file: Path, kind: type) -> Any:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, msgspec.MsgspecError) as error:
        raise NarrativeError(f"Cannot read {file} ({error}). Restore it, or remove it.") from None


def with_flags(default: WriterSettings, flags: Mapping[str, Any]) -> WriterSettings:
    """Lay flags over settings. A flag that is None was not given, and one that could have no effect is an error."""
    given = {key: value for key, value in flags.items() if value is not None}
    built_in = ("procedural", *MODEL_WRITERS)
    chosen = {"name": default.name, "mode": default.mode} | given
    names = built_in if chosen["name"] in built_in else (*built_in, *installed("writers"))
    for key, choices in (("name", names), ("mode", tuple(_MODES))):
        if chosen[key] not in choices:
            raise NarrativeError(f"{_flag(key)} must be {', '.join(choices[:-1])} or {choices[-1]}, not {chosen[key]}.")
    try:
        writer = msgspec.convert(msgspec.to_builtins(default) | given, WriterSettings)
    except msgspec.ValidationError as error:
        raise NarrativeError(f"Bad writer option: {str(error).replace('`$.', '`')}.") from None
    if "options" in given and writer.name in built_in:
        raise NarrativeError(f"`options` are for an installed writer, not for {writer.name}.")
    if writer.name not in MODEL_WRITERS:
        if needless := [key for key in given if key not in ("name", "options")]:
            hint = "Add --writer openai or --writer local." if writer.name in built_in else "Use [writer.options]."
            raise NarrativeError(f"{_flag(needless[0])} needs a model writer. {hint}")
        # The options in narrative.toml are for the writer in narrative.toml.
        return WriterSettings(
            writer.name, options=writer.options if writer.name == default.name else given.get("options", {})
        )
    if not writer.model:
        raise NarrativeError(f"The {writer.name} writer needs a model. Name one with --model.")
    if writer.max_cost is not None and writer.price is None:
        raise NarrativeError(
            f"A cap on cost needs the model's prices for a million tokens. Under [writer.prices] in narrative.toml, "
            f'add "{writer.model}" = {{input = ..., output = ...}}.'
        )
    if writer.name == "local":
        if needless := [key for key in _ONLY_OPENAI if key in given]:
            raise NarrativeError(f"{_flag(needless[0])} is for --writer openai; the local writer runs in this process.")
        return msgspec.structs.replace(writer, base_url="", api_key_env="", batch_api=False, extra_body={})
    moved = len({origin(url) if url else None for url in (default.base_url, writer.base_url)}) > 1
    # The key and the headers in narrative.toml are for the server in narrative.toml, and for no other.
    unset: dict[str, Any] = {"api_key_env": "", "extra_headers": {}, "context_tokens": None}
    return msgspec.structs.replace(writer, **{key: unset[key] for key in unset if moved and key not in given})


def _flag(key: str) -> str:
    return "--writer" if key == "name" else "--" + key.replace("_", "-")
