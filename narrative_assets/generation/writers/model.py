"""What the writers that ask a language model share: their fingerprint, their client and their judge."""

import asyncio
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from joblib.externals import loky

from narrative_assets.generation.configs import Config, brief_of, config_space
from narrative_assets.generation.prompts import Example
from narrative_assets.generation.retrieval import Passage, PassageRetriever
from narrative_assets.generation.user_prompt import UserPrompt
from narrative_assets.generation.writers.base import EVALUATION, Attempt, Task, WriterContext, recipe_of
from narrative_assets.generation.writers.examples import pinned_examples
from narrative_assets.generation.writers.wording import keep_wording, kept_wording
from narrative_assets.llm.cache import CachedReply, open_cache
from narrative_assets.llm.client import LLMClient, RequestTag, model_fingerprint, run_with_client
from narrative_assets.llm.types import Messages
from narrative_assets.quality.verdict import Verdict, judge
from narrative_assets.settings import WriterSettings
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

Judge: TypeAlias = Callable[[str], Awaitable[Verdict]]

# A mode's prompts are known by what they say for this config.
PROBE = Config(0, "a mill", ("debt", "pride"), ("Cold_Warm", "Timid_Bold"), 3, 12, 2, 3, "hub", "wry")
# The prompts of store format 1, whose recipes did not hash them. They add nothing, so that those recipes still hold.
_FIRST_PROMPTS = ("a4a0e94d20415127", "3482df67fa228e79", "23ca76e83031da1d")
_RECORDED = ("temperature", "repairs", "structured", "examples", "language", "instructions")
_WORTH_PROCESSES = 100
_IDLE_SECONDS = 30


@dataclass(frozen=True)
class Usage:
    """Requests and tokens. `cost` is None for a model without prices."""

    requests: float = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0
    cost: float | None = 0


class ModelWriter(ABC):
    """Asks a model through the store's cache, limits and budget. Each mode is a subclass."""

    def __init__(self, store: TableStore, settings: WriterSettings, pin: bool = True) -> None:
        """Unless it may `pin` its choice of examples, making a writer changes nothing in the store."""
        self.name, self.model, self.mode = settings.name, settings.model, settings.mode
        self.store, self.settings = store, settings
        self._examples = pinned_examples(store, settings, pin) if settings.examples else ()
        paths = [store.root / Path(path).expanduser() for path in settings.inject]
        self._retriever = PassageRetriever(paths) if paths else None
        space = config_space(store)
        self.catalogue, self.user_prompt = space.catalogue, UserPrompt(settings, store.root)
        # A fault in the template shows now, and not after the run has begun.
        self.user_prompt.system(space.config(store.settings.seed, 0), "ours", "format")

    def todays_wording(self) -> dict[str, Any]:
        """Give the parts of this release's prompt that a store keeps."""
        return {}

    @cached_property
    def wording(self) -> dict[str, Any]:
        """Those parts as the store has kept them."""
        todays = self.todays_wording()
        return todays if self.settings.latest_prompt else kept_wording(self.store, self.mode, todays)

    @abstractmethod
    def first_messages(self, config: Config) -> Messages:
        """Build the first request for a config."""

    @abstractmethod
    def sample_prompts(self) -> object:
        """Render each kind of request that this mode makes, for PROBE."""

    @abstractmethod
    def is_finished(self, earlier: Sequence[Attempt]) -> bool:
        """Say whether no more is owed, whatever the verdict on the last attempt may be."""

    @abstractmethod
    def attempts(self, client: LLMClient, task: Task, judge: Judge) -> AsyncIterator[Attempt]:
        """Go on from the task's earlier attempts, and yield each new one as soon as it is made."""

    @abstractmethod
    def estimate(self, config: Config) -> tuple[Usage, Usage]:
        """Estimate what one world is likely to use, and the most that it can."""

    @cached_property
    def fingerprint(self) -> str:
        """The model, the prompts and the settings that shape a reply. Limits are left out, so they can be raised."""
        return self.fingerprint_of(self.sample_prompts())

    @property
    def recorded_settings(self) -> str:
        """The settings that `generations.settings` keeps for a dataset's card: no address, path or secret."""
        values = {key: getattr(self.settings, key) for key in _RECORDED} | {"injected_files": len(self.settings.inject)}
        values |= {"grammar": True} if self.settings.uses_grammar else {}
        encoded = {key: msgspec.json.encode(value).decode() for key, value in values.items() if value != ""}
        return msgspec.json.encode(encoded).decode()

    def fingerprint_of(self, samples: object) -> str:
        """Give the fingerprint that these settings have with other sample prompts."""
        settings, prompts = self.settings, content_id(msgspec.json.encode(samples))
        structured, injected = settings.structured or self.mode == "prose", self._retriever
        parts = [model_fingerprint(settings), self.mode, structured, self._examples, injected and injected.fingerprint]
        if prompts not in _FIRST_PROMPTS:
            parts.append(prompts)
        if settings.uses_grammar:
            parts.append("grammar")
        return msgspec.json.encode([*parts, *self.user_prompt.parts]).decode()

    def write(self, tasks: Sequence[Task], context: WriterContext) -> Iterator[Attempt]:
        """Work on many tasks at once. Raises FatalError, after the attempts so far, if the model can answer no more."""
        measuring, made = context.batch == EVALUATION, list[Attempt]()
        if tasks and self.wording:
            keep_wording(self.store, self.mode, self.wording)

        async def work(client: LLMClient, task: Task) -> None:
            def verdict(text: str) -> Awaitable[Verdict]:
                loop = asyncio.get_running_loop()
                return loop.run_in_executor(pool, judge, text, brief_of(task.config), context.rubric)

            async for attempt in self.attempts(client, task, verdict):
                # In the corpus, a reply that a later attempt uses again counts only for the first.
                name = attempt.generation_id
                replies = client.used[name] if measuring else client.cache.replies_for(name)
                sources = [passage.source for passage in self.injected(task.config)] if self._retriever else None
                made.append(msgspec.structs.replace(attempt, injected=sources, **total_usage(replies)))

        pool = _judges(len(tasks), self.store.settings.workers)
        try:
            with pool, open_cache(self.store, context.batch, exact=measuring) as cache:
                run_with_client(self.store, self.settings, cache, tasks, work, context.progress)
        finally:
            yield from made

    def injected(self, config: Config) -> list[Passage]:
        """Retrieve the user's passages for a config."""
        return self._retriever.passages_for(config) if self._retriever else []

    def examples_for(self, config: Config) -> list[Example]:
        """List the examples for a config, without its own world, which would be an answer to copy."""
        return [example for example in self._examples if example.config != config]

    def blank_attempt(self, task: Task, number: int, repair: int = 0) -> Attempt:
        """Begin the task's attempt of this number."""
        config_id = task.config.config_id
        name = generation_id_of(recipe_of(self), config_id, task.rollout, number)
        limit = self.settings.reply_limit
        return Attempt(config_id=config_id, rollout=task.rollout, generation_id=name, repair=repair, max_tokens=limit)


def generation_id_of(recipe: str | None, config_id: int | None, rollout: int, number: int) -> str:
    """Name an attempt."""
    return content_id(f"{recipe} {config_id} {rollout} {number}".encode())


def cut_off_advice(reply: CachedReply) -> str:
    """Say what to raise for a cut-off passage. If reasoning left no room for any text, the error says so already."""
    return f"{reply.error}; raise passage_tokens" if reply.answer else str(reply.error)


def request_tag(task: Task, attempt: Attempt, passage: str | None = None) -> RequestTag:
    """Say what a request is for, as the `requests` table records it."""
    failed_before = bool(task.earlier) and task.earlier[-1].status == "failed"
    return RequestTag(attempt.generation_id, attempt.config_id, failed_before, passage)


def total_usage(replies: Sequence[CachedReply | Attempt]) -> dict[str, Any]:
    """Add up tokens and cost. A total is None if any reply lacks its figure."""
    names = ("prompt_tokens", "completion_tokens", "cost")
    columns = {name: [getattr(reply, name) for reply in replies] for name in names}
    return {name: None if None in values else sum(values) for name, values in columns.items()}


def _judges(tasks: int, workers: int) -> Executor:
    """Many replies are judged in other processes: a busy thread would hold the GIL against every request under way."""
    if tasks < _WORTH_PROCESSES or workers == 1:
        return ThreadPoolExecutor(1)
    # The timeout ends processes that a killed run leaves behind.
    pool: Executor = loky.ProcessPoolExecutor(workers or None, timeout=_IDLE_SECONDS, initializer=_lower_priority)
    return pool


def _lower_priority() -> None:
    """Ctrl-C is for the run to handle, and sending the next request comes before judging the last reply."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(10)
