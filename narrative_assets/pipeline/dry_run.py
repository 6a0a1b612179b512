"""`--dry-run`: what a run would use, worked out without asking any model or changing the store."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.generation import passages, procedural
from narrative_assets.generation.configs import Config, check_numbering, config_space, stored_configs
from narrative_assets.generation.writers.examples import commission_for
from narrative_assets.generation.writers.model import Commission
from narrative_assets.llm.types import BATCH_RATE, CHARACTERS_PER_TOKEN, Request
from narrative_assets.pipeline.stages.configs import batches_for, fill_configs
from narrative_assets.pipeline.stages.generate import generate, open_tasks, stored_attempts
from narrative_assets.pipeline.stages.transitions import trace_batch
from narrative_assets.pipeline.stages.validate import judge_batch
from narrative_assets.settings import Settings, WriterSettings, read_settings
from narrative_assets.store.schema import TABLES
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS
from narrative_assets.store.table_store import SETTINGS_FILE, TableStore
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.writer import editor_json

_SAMPLE = 20


@dataclass(frozen=True)
class Use:
    """`cost` is None for a model without prices."""

    requests: float = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0
    cost: float | None = 0


@dataclass(frozen=True)
class Estimate:
    """`likely`: every reply is as long as the procedural writer's and passes. `most`: all run to every limit."""

    configs: int
    likely: Use
    most: Use
    storage_bytes: float


def estimate(store: TableStore, writer: WriterSettings, worlds: int) -> Estimate:
    if store.parts(CONFIGS):
        check_numbering(store)  # It is on record already, so this only refuses what the run would refuse.
    commission = None if writer.name == "procedural" else commission_for(store, writer, pin=False)
    owed = sum(_owed(store, batch, count, commission) for batch, count in batches_for(store, worlds).items())
    space, size = config_space(store), min(_SAMPLE, worlds)
    storage = owed * _bytes_per_world(store, size, commission is not None)
    if commission is None:
        return Estimate(owed, Use(), Use(), storage)
    samples = [_uses(commission, space.config(store.settings.seed, n)) for n in range(size)]
    likely, most = (_total(writer, owed, uses) for uses in zip(*samples, strict=True))
    return Estimate(owed, likely, most, storage)


def unopened(root: Path, seed: int | None, batch_size: int | None) -> TableStore:
    """The store as a run with these flags would find it. One that does not exist is not made."""
    given = {key: value for key, value in {"seed": seed, "batch_size": batch_size}.items() if value is not None}
    try:
        return TableStore(
            root, msgspec.convert(msgspec.to_builtins(read_settings(root / SETTINGS_FILE)) | given, Settings)
        )
    except msgspec.ValidationError as error:
        raise NarrativeError(f"Bad option: {str(error).replace('`$.', '`')}.") from None


def _owed(store: TableStore, batch: str, count: int, commission: Commission | None) -> int:
    configs = stored_configs(store, batch)[:count]
    if commission is None:
        rows = store.read(GENERATIONS, batch, "config_id", "writer").filter(writer="procedural")
        return count - len({config.config_id for config in configs}.intersection(rows["config_id"]))
    earlier = stored_attempts(store, batch, commission.recipe)
    return count - len(configs) + len(open_tasks(store, batch, configs, commission.writer, earlier))


def _uses(commission: Commission, config: Config) -> tuple[Use, Use]:
    writer, plan = commission.writer, procedural.plan_story(config, commission.seed, commission.catalogue)
    texts = procedural.word(plan)
    if writer.mode == "prose":
        system, slots = commission.system_prompt(plan), passages.slots_of(plan)
        injected, tries = [passage.text for passage in commission.injected(config)], writer.repairs + 1
        prompts = (passages.passage_messages(system, slot, texts, injected) for slot in slots)
        asked = sum(Request(messages, 0, 0).likely_prompt_tokens for messages in prompts)
        written = sum(map(len, texts.values())) / CHARACTERS_PER_TOKEN
        limits = sum(slot.limit(writer.passage_tokens) for slot in slots)
        return Use(len(slots), asked, written), Use(tries * len(slots), tries * asked, tries * limits)
    draft, limit = procedural.assemble(plan, texts), writer.max_tokens
    reply = draft_json(draft) if writer.mode == "draft" else editor_json(compile_draft(draft))
    asked = Request(commission.first_messages(config), 0, 0).likely_prompt_tokens
    tries = writer.repairs + 1 if writer.mode == "draft" else 1
    likely = Use(1, asked, min(limit, len(reply) / CHARACTERS_PER_TOKEN))
    return likely, Use(tries, tries * asked + (tries - 1) * limit, tries * limit)


def _total(writer: WriterSettings, configs: int, uses: tuple[Use, ...]) -> Use:
    columns = zip(*((use.requests, use.prompt_tokens, use.completion_tokens) for use in uses), strict=True)
    requests, asked, written = (configs * fmean(column) for column in columns)
    cost = writer.price.of(asked, written) * (BATCH_RATE if writer.batch_api else 1) if writer.price else None
    return Use(requests, asked, written, cost)


def _bytes_per_world(store: TableStore, size: int, by_model: bool) -> float:
    """Measured on procedural worlds in a scratch store. A model's reply is kept once more, in `requests`."""
    configs = store.settings.configs
    if configs.catalogue:
        configs = msgspec.structs.replace(configs, catalogue=str(store.root / Path(configs.catalogue).expanduser()))
    with tempfile.TemporaryDirectory() as folder:
        scratch = TableStore(
            TableStore.create(Path(folder)).root,
            msgspec.structs.replace(store.settings, configs=configs, batch_size=size),
        )
        fill_configs(scratch, "0000")
        generate(scratch, "0000", writer=WriterSettings())
        judge_batch(scratch, "0000")
        trace_batch(scratch, "0000")
        files = [scratch.path(table, "0000") for table in (*TABLES, *[GENERATIONS] * by_model)]
        return sum(file.stat().st_size for file in files if file.exists()) / size
