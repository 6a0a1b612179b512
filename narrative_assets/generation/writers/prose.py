"""The `prose` mode, in which a model writes each passage of a story that the procedural planner has laid out."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from narrative_assets.generation import passages, procedural
from narrative_assets.generation.configs import Config
from narrative_assets.generation.prompts import field_lines
from narrative_assets.generation.writers.base import Attempt, Task
from narrative_assets.generation.writers.model import Judge, ModelWriter, Usage, cut_off_advice, request_tag
from narrative_assets.llm.client import LLMClient
from narrative_assets.llm.errors import RequestFailed
from narrative_assets.llm.types import CHARACTERS_PER_TOKEN, Messages, Request
from narrative_assets.storyworld.drafts.schema import draft_json


class _PassageError(Exception):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


class ProseWriter(ModelWriter):
    """Every text is the model's. If one cannot be had there is no draft, and the others wait in the cache."""

    def sample_prompts(self) -> object:
        """Render a request of each kind. No plan is in them: a store keeps its worlds when the planner changes."""
        system, slots = passages.system_prompt("", [""]), passages.SAMPLE_SLOTS
        return [passages.passage_messages(system, slot, {"": ""}, [""]) for slot in slots]

    def first_messages(self, config: Config) -> Messages:
        """Build the request for the opening scene."""
        return self._all_prompts(config, self._plan(config))[0]

    def is_finished(self, earlier: Sequence[Attempt]) -> bool:
        """Say whether there is a draft or a refusal. Otherwise the cache asks for what a changed limit now allows."""
        return earlier[-1].status in ("ok", "refused")

    async def attempts(self, client: LLMClient, task: Task, judge: Judge) -> AsyncIterator[Attempt]:
        """Make one attempt, and yield it unless it only repeats the last at no cost."""
        attempt, last = await self._attempt(client, task), task.earlier[-1] if task.earlier else None
        is_repeat = last and (last.status, last.error) == (attempt.status, attempt.error)
        if not is_repeat or client.cache.replies_for(attempt.generation_id):
            yield attempt

    def estimate(self, config: Config) -> tuple[Usage, Usage]:
        """Take each likely passage to be as long as the procedural writer's."""
        plan, tries = self._plan(config), self.settings.repairs + 1
        prompts = self._all_prompts(config, plan)
        asked = sum(Request(messages, 0, 0).likely_prompt_tokens for messages in prompts)
        written = sum(map(len, procedural.word(plan).values())) / CHARACTERS_PER_TOKEN
        limits = sum(slot.limit(self.settings.passage_tokens) for slot in passages.slots_of(plan))
        return Usage(len(prompts), asked, written), Usage(tries * len(prompts), tries * asked, tries * limits)

    async def _attempt(self, client: LLMClient, task: Task) -> Attempt:
        settings, plan = self.settings, self._plan(task.config)
        attempt = self.blank_attempt(task, len(task.earlier))
        system, injected = self._material(task.config, plan)
        slots, writing = passages.slots_of(plan), dict[str, asyncio.Task[str]]()

        async def write(slot: passages.Slot) -> str:
            before = {key: await writing[key] for key in slot.follows}
            messages = passages.passage_messages(system, slot, before, injected)
            for tries in range(settings.repairs + 1):
                request = Request(messages, slot.limit(settings.passage_tokens), task.seed(slot.key, tries))
                try:
                    answer = await client.ask(request, request_tag(task, attempt, slot.key))
                except RequestFailed as fault:
                    raise _PassageError("failed", f"{slot.key}: {fault}") from None
                if answer.status == "refused":
                    raise _PassageError("refused", f"{slot.key}: {answer.error}")
                if text := passages.usable_text(slot.kind, answer.reply, answer.status == "truncated", before.values()):
                    return text
            if answer.status == "truncated":
                raise _PassageError("truncated", f"{slot.key}: {cut_off_advice(answer)}")
            raise _PassageError("unusable", f"{slot.key}: no usable text in {settings.repairs + 1} replies")

        writing.update((slot.key, asyncio.create_task(write(slot))) for slot in slots)
        # Passages under way are paid for, so one that fails does not cancel the others.
        results = await asyncio.gather(*writing.values(), return_exceptions=True)
        for result in results:
            if not isinstance(result, str | _PassageError):
                raise result
        if fault := next((result for result in results if isinstance(result, _PassageError)), None):
            return replace(attempt, status=fault.status, error=str(fault))
        texts = {key: written.result() for key, written in writing.items()}
        copied = passages.copied_share(texts.values(), [procedural.synopsis(plan), *(slot.brief for slot in slots)])
        return replace(attempt, reply=draft_json(procedural.assemble(plan, texts)), copied_share=copied)

    def _plan(self, config: Config) -> procedural.Plan:
        return procedural.plan_story(config, self.store.settings.seed, self.catalogue)

    def _material(self, config: Config, plan: procedural.Plan) -> tuple[str, list[str]]:
        """Give the system prompt and the user's passages."""
        instructions = self.user_prompt.system(config, passages.INSTRUCTIONS, passages.INSTRUCTIONS)
        synopsis = "\n".join([procedural.synopsis(plan), *field_lines(config)])
        system = passages.system_prompt(synopsis, [each.text for each in self.examples_for(config)], instructions)
        return system, [each.text for each in self.injected(config)]

    def _all_prompts(self, config: Config, plan: procedural.Plan) -> list[Messages]:
        """Render each passage's request, with the procedural writer's words for the passages before it."""
        (system, injected), texts = self._material(config, plan), procedural.word(plan)
        return [passages.passage_messages(system, slot, texts, injected) for slot in passages.slots_of(plan)]
