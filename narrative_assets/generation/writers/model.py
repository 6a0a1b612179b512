"""The three modes: how a config becomes attempts at a world, going on from those that earlier runs made."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from narrative_assets.generation import passages, procedural, prompts
from narrative_assets.generation.catalogues import Catalogue
from narrative_assets.generation.configs import Config
from narrative_assets.generation.retrieval import Passage, PassageRetriever
from narrative_assets.llm.cache import CachedReply
from narrative_assets.llm.client import LLMClient, Purpose
from narrative_assets.llm.errors import RequestFailed
from narrative_assets.llm.types import ANY_OBJECT, Messages, Request
from narrative_assets.quality.verdict import Verdict
from narrative_assets.settings import WriterSettings
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import content_id


@dataclass(frozen=True)
class Commission:
    """All that a model writer works from. `recipe` is a hash of what shapes its worlds, the limits aside."""

    writer: WriterSettings
    recipe: str
    seed: int
    catalogue: Catalogue
    examples: tuple[prompts.Example, ...]
    shelf: PassageRetriever | None

    def injected(self, config: Config) -> list[Passage]:
        return self.shelf.passages_for(config) if self.shelf else []

    def examples_for(self, config: Config) -> list[prompts.Example]:
        """A config's own world would be an answer to copy, not an example."""
        return [example for example in self.examples if example.config != config]

    def system_prompt(self, plan: procedural.Plan) -> str:
        return passages.system_prompt(plan, [example.text for example in self.examples_for(plan.config)])

    def first_messages(self, config: Config) -> Messages:
        texts = [passage.text for passage in self.injected(config)]
        return prompts.enriched_messages(config, self.writer.mode, self.examples_for(config), texts)


class Attempt(Struct, frozen=True):
    """The columns of `generations` that differ from one attempt to the next, but for the usage."""

    generation_id: str
    attempt: int
    repair: int
    max_tokens: int
    status: str
    error: str | None = None
    reply: str | None = None
    copied_share: float | None = None


@dataclass(frozen=True)
class Task:
    """One world to be written. `earlier` has the attempts at it that are already stored, in order."""

    config: Config
    rollout: int = 0
    earlier: Sequence[Attempt] = ()

    def generation_id(self, recipe: str, attempt: int) -> str:
        return content_id(f"{recipe} {self.config.config_id} {self.rollout} {attempt}".encode())

    def purpose(self, generation_id: str, passage: str | None = None) -> Purpose:
        failed_before = bool(self.earlier) and self.earlier[-1].status == "failed"
        return Purpose(generation_id, self.config.config_id, failed_before, passage)

    def seed(self, *parts: object) -> int:
        return int(content_id(repr((self.config.config_id, self.rollout, *parts)).encode()), 16) % 2**31


class _Unwritten(Exception):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_settled(writer: WriterSettings, earlier: Sequence[Attempt]) -> bool:
    """Whether no more is owed, whatever the verdict on the last attempt may be."""
    if not earlier:
        return False
    last = earlier[-1]
    if last.status == "ok":
        return writer.mode != "draft" or last.repair >= writer.repairs
    if writer.mode == "prose":
        # Its passages are tried again from the journal, which asks only for what a changed limit now allows.
        return last.status == "refused"
    cut_for_good = last.status == "truncated" and last.max_tokens >= writer.max_tokens
    return last.status == "refused" or cut_for_good or last.repair > writer.repairs


async def attempts(
    commission: Commission, client: LLMClient, task: Task, judge: Callable[[str], Awaitable[Verdict]]
) -> AsyncIterator[Attempt]:
    """The new attempts, each as soon as it is made."""
    writer, made = commission.writer, list(task.earlier)
    if writer.mode == "prose":
        attempt = await _prose(commission, client, task)
        is_repeat = made and (made[-1].status, made[-1].error) == (attempt.status, attempt.error)
        if not is_repeat or client.journal.bought_for(attempt.generation_id):
            yield attempt
        return
    first = commission.first_messages(task.config)
    while not is_settled(writer, made):
        messages, repair = first, 0
        if draft := next((attempt for attempt in reversed(made) if attempt.status == "ok"), None):
            verdict = await judge(draft.reply or "")
            if verdict.accepted:
                return
            messages = prompts.repair_messages(first, draft.reply or "(nothing)", verdict.diagnostics)
            repair = draft.repair + 1
        made.append(await _whole(commission, client, task, messages, len(made), repair))
        yield made[-1]
        if made[-1].status == "failed":
            return


def usage(entries: Sequence[CachedReply]) -> dict[str, Any]:
    """A total is None if any reply lacks its figure."""
    names = ("prompt_tokens", "completion_tokens", "cost")
    columns = {name: [getattr(entry, name) for entry in entries] for name in names}
    return {name: None if None in values else sum(values) for name, values in columns.items()}


async def _whole(
    commission: Commission, client: LLMClient, task: Task, messages: Messages, number: int, repair: int
) -> Attempt:
    writer, name = commission.writer, task.generation_id(commission.recipe, number)
    schema = prompts.strict_draft_schema() if writer.mode == "draft" else ANY_OBJECT
    request = Request(messages, writer.max_tokens, task.seed(repair), schema if writer.structured else None)
    try:
        entry = await client.ask(request, task.purpose(name))
    except RequestFailed as fault:
        return Attempt(name, number, repair, writer.max_tokens, "failed", str(fault))
    reply = None if entry.status == "refused" else entry.reply
    return Attempt(name, number, repair, entry.max_tokens, entry.status, entry.error, reply)


async def _prose(commission: Commission, client: LLMClient, task: Task) -> Attempt:
    """Every text is the model's. If one cannot be had there is no draft, and the others wait in the journal."""
    writer, number = commission.writer, len(task.earlier)
    name = task.generation_id(commission.recipe, number)
    plan = procedural.plan_story(task.config, commission.seed, commission.catalogue)
    system = commission.system_prompt(plan)
    injected = [passage.text for passage in commission.injected(task.config)]
    slots, writing = passages.slots_of(plan), dict[str, asyncio.Task[str]]()

    async def write(slot: passages.Slot) -> str:
        messages = passages.passage_messages(system, slot, {key: await writing[key] for key in slot.follows}, injected)
        for tries in range(writer.repairs + 1):
            request = Request(messages, slot.limit(writer.passage_tokens), task.seed(slot.key, tries))
            try:
                entry = await client.ask(request, task.purpose(name, slot.key))
            except RequestFailed as fault:
                raise _Unwritten("failed", f"{slot.key}: {fault}") from None
            if entry.status == "refused":
                raise _Unwritten("refused", f"{slot.key}: {entry.error}")
            if text := passages.usable_text(slot.kind, entry.reply, entry.status == "truncated"):
                return text
        if entry.status == "truncated":
            raise _Unwritten("truncated", f"{slot.key}: {entry.error}; raise passage_tokens")
        raise _Unwritten("unusable", f"{slot.key}: no usable text in {writer.repairs + 1} replies")

    writing.update((slot.key, asyncio.create_task(write(slot))) for slot in slots)
    # Passages under way are paid for, so one that fails does not cancel the others.
    results = await asyncio.gather(*writing.values(), return_exceptions=True)
    for result in results:
        if not isinstance(result, str | _Unwritten):
            raise result
    attempt = Attempt(name, number, 0, writer.passage_tokens, "ok")
    if fault := next((result for result in results if isinstance(result, _Unwritten)), None):
        return msgspec.structs.replace(attempt, status=fault.status, error=str(fault))
    texts = {key: written.result() for key, written in writing.items()}
    copied = passages.copied_share(texts.values(), [procedural.synopsis(plan), *(slot.brief for slot in slots)])
    return msgspec.structs.replace(attempt, reply=draft_json(procedural.assemble(plan, texts)), copied_share=copied)
