"""One run of `narrative bench`: its settings, its requests through the store's cache and cap, and its results."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import polars as pl
from msgspec import Meta, Struct
from msgspec.structs import replace

from narrative_assets.errors import NarrativeError, require_one_of
from narrative_assets.evaluation.bench.sample import questions_about, questions_in, sample_goals, sample_questions
from narrative_assets.evaluation.bench.trials import PLAY, Row, Said, Trial, play_trials, question_trials
from narrative_assets.evaluation.sampled_worlds import SampledWorld, stored_worlds
from narrative_assets.evaluation.tasks import KINDS
from narrative_assets.generation.writers.model import Usage
from narrative_assets.generation.writers.registry import MODEL_WRITERS, with_flags
from narrative_assets.llm.cache import open_cache
from narrative_assets.llm.client import LLMClient, RequestTag, model_fingerprint, reasoning_room, run_with_client
from narrative_assets.llm.errors import FatalError, RequestFailed
from narrative_assets.llm.types import BATCH_RATE, Request
from narrative_assets.parallel import Progress, silently
from narrative_assets.settings import WriterSettings
from narrative_assets.store.schema.bench import BENCH_RESULTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

# The part of `requests` that holds the replies, and the lock of whoever adds to it.
BENCH = "bench"
_SAMPLING = {"temperature": 0.0, "max_tokens": 1000}
# The keys of `[writer]` that say how a model is reached and sampled. The others are about writing stories.
_OF_THE_MODEL = (
    *("name", "model", "base_url", "api_key_env", "temperature", "max_tokens", "concurrency", "requests_per_minute"),
    *("tokens_per_minute", "retries", "timeout", "batch_api", "max_cost", "prices", "extra_body"),
    *("extra_headers", "reasoning_tokens", "context_tokens", "batch_queue_tokens"),
)
_NOT_REACHED: Row = {"status": "failed", "error": "the run stopped before this was answered"}
_Count = Annotated[int, Meta(ge=0, le=10**7)]


class BenchSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """What a run asks. `tasks` is a file of exported tasks, which takes the place of the store's questions."""

    questions: _Count = 200
    plays: _Count = 20
    split: str = "test"
    where: str | None = None
    kinds: tuple[str, ...] = ()
    tasks: str | None = None


def bench(store: TableStore, flags: Mapping[str, Any], progress: Progress = silently) -> pl.DataFrame:
    """Score a chat model, fill `bench_results`, and give this run's rows of `bench_scores`.

    `flags` are the fields of BenchSettings, and keys that override `[writer]`. A stored reply is never asked for again.
    A run that is stopped, as by the cap on cost, keeps its results so far.
    """
    settings, writer = _settings(store, flags)
    trials = _trials(store, settings)
    sample = content_id(msgspec.json.encode([[each.columns, next(each.start())] for each in trials]))
    limit = writer.max_tokens if writer.reasoning_tokens is None else (writer.max_tokens, writer.reasoning_tokens)
    run = content_id(msgspec.json.encode([model_fingerprint(writer), limit, sample]))
    labels = {"run": run, "model": writer.model, "sample": sample, "started": time.time()}
    found: dict[int, Row] = {}
    locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def work(client: LLMClient, number: int) -> None:
        trial = trials[number]
        tag = RequestTag(trial.columns["world_id"], None, trial.columns["item"] in failed_before)
        found[number] = await _converse(client, trial, tag, writer.max_tokens, locks)

    with store.lock(f"generations-{BENCH}"), open_cache(store, BENCH, exact=True) as cache:
        store.forget_if_missing(BENCH_RESULTS, run)
        earlier = store.read(BENCH_RESULTS, run).to_dicts()
        failed_before = {row["item"] for row in earlier if row["status"] == "failed" and row["request_ids"] is not None}
        try:
            run_with_client(store, writer, cache, range(len(trials)), work, progress)
        finally:
            rows = [labels | each.columns | found.get(n, _NOT_REACHED) for n, each in enumerate(trials)]
            # A rerun that is stopped before it has caught up does not displace the results that there were.
            rows = [new if new["status"] != "failed" else _better(new, earlier, n) for n, new in enumerate(rows)]
            if answered := any(row["status"] != "failed" for row in rows):
                store.write(BENCH_RESULTS, run, BENCH_RESULTS.frame(rows))
    if not answered:
        raise FatalError(f"Every request to {writer.model} failed, the first with: {rows[0]['error']}")
    with store.connect() as connection:
        query = f"FROM bench_scores WHERE run = ? ORDER BY kind = '{PLAY}', kind = 'questions', kind"
        return pl.DataFrame(connection.sql(query, params=[run]))


def estimate_bench(store: TableStore, flags: Mapping[str, Any]) -> Usage:
    """Estimate a run with no stored reply, in which each play takes its first options and each reply its limit."""
    settings, writer = _settings(store, flags)
    requests = asked = 0
    for trial in _trials(store, settings):
        conversation = trial.start()
        chat = next(conversation)
        with suppress(StopIteration):
            while True:
                replies = len(chat) // 2 * writer.max_tokens
                requests, asked = requests + 1, asked + Request(chat, 0, 0).likely_prompt_tokens + replies
                chat = conversation.send(Said("1"))
    written = requests * (writer.max_tokens + reasoning_room(store, writer).tokens)
    cost = writer.price.of(asked, written) * (BATCH_RATE if writer.batch_api else 1) if writer.price else None
    return Usage(requests, asked, written, cost)


async def _converse(
    client: LLMClient, trial: Trial, tag: RequestTag, max_tokens: int, locks: Mapping[str, asyncio.Lock]
) -> Row:
    conversation, request_ids = trial.start(), list[str]()
    chat = next(conversation)
    while True:
        try:
            # Copies of a story can make the same chat. The second waits, and then finds the reply in the cache.
            async with locks[content_id(msgspec.json.encode(chat))]:
                entry = await client.ask(Request(chat, max_tokens, 0), tag)
        except RequestFailed as fault:
            return {"status": "failed", "error": str(fault), "request_ids": request_ids}
        request_ids.append(entry.request_id)
        try:
            chat = conversation.send(Said(entry.reply, entry.status, entry.error))
        except StopIteration as end:
            return {"request_ids": request_ids, "reply": entry.reply, **end.value}


def _better(failed: Row, earlier: list[Row], number: int) -> Row:
    return earlier[number] if earlier and earlier[number]["status"] != "failed" else failed


def _settings(store: TableStore, flags: Mapping[str, Any]) -> tuple[BenchSettings, WriterSettings]:
    """Part the flags into the run's own and the model's. A flag that is None was not given."""
    usual, given = store.settings.writer, {key: value for key, value in flags.items() if value is not None}
    of_model = {key: given.pop(key) for key in _OF_THE_MODEL if key in given}
    try:
        settings = msgspec.convert(given, BenchSettings)
    except msgspec.ValidationError as error:
        raise NarrativeError(f"Bad bench option: {str(error).replace('`$.', '`')}.") from None
    if of_model.get("name", usual.name) not in MODEL_WRITERS or not of_model.get("model", usual.model):
        raise NarrativeError("The benchmark needs a chat model. Give --writer openai or --writer local with --model.")
    if not settings.questions + settings.plays:
        raise NarrativeError("There is nothing to ask: both --questions and --plays are 0.")
    for kind in () if settings.tasks else settings.kinds:
        require_one_of("kind of task", kind, KINDS)
    return settings, with_flags(replace(usual, mode="draft"), _SAMPLING | of_model)


def _trials(store: TableStore, settings: BenchSettings) -> list[Trial]:
    seed, file = store.settings.seed, settings.tasks

    def worlds() -> Iterator[SampledWorld]:
        return stored_worlds(store, None if settings.split == "all" else settings.split, settings.where)

    by_world = (
        questions_in(Path(file).expanduser(), settings.kinds)
        if file
        else questions_about(worlds(), settings.kinds, seed)
    )
    tasks = list(sample_questions(by_world, settings.questions))
    goals = list(sample_goals(worlds(), settings.plays, seed))
    chosen = f"accepted world in the split `{settings.split}`" + (" that meets --where" if settings.where else "")
    remedy = "Build more with `narrative run`, or give --split all"
    if settings.questions and not tasks:
        empty = f"{file} holds no task." if file else f"No {chosen} gives a question. {remedy} or --questions 0."
        raise NarrativeError(empty)
    if settings.plays and not goals:
        raise NarrativeError(f"No {chosen} has an ending to play for. {remedy} or --plays 0.")
    return [*question_trials(tasks), *play_trials(goals)]
