"""The `draft` and `raw` modes, in which one reply holds the whole story."""

from collections.abc import AsyncIterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from narrative_assets.generation import procedural, prompts
from narrative_assets.generation.configs import Config, stored_configs
from narrative_assets.generation.prompts import DraftPrompt
from narrative_assets.generation.writers.base import EVALUATION, Attempt, Task
from narrative_assets.generation.writers.model import PROBE, Judge, ModelWriter, Usage, generation_id_of, request_tag
from narrative_assets.llm.cache import CachedReply, paid_replies, requests_in_jobs
from narrative_assets.llm.client import LLMClient, model_fingerprint, request_id_of
from narrative_assets.llm.errors import RequestFailed
from narrative_assets.llm.types import CHARACTERS_PER_TOKEN, Messages, Request, turn
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import content_id
from narrative_assets.storyworld.writer import editor_json


class DraftWriter(ModelWriter):
    """Asks for a whole story. A rejected draft goes back with its diagnostics; a raw file does not."""

    def todays_wording(self) -> dict[str, Any]:
        """Give the system prompt, its description of the format, and the schema."""
        return prompts.todays_wording(self.mode)

    def first_messages(self, config: Config) -> Messages:
        """Build the request for the whole story."""
        return self._first_messages(config, self._prompt)

    def sample_prompts(self) -> object:
        """Render a first request with an example and a passage, a repair, and the schema."""
        return self._samples(self._prompt)

    def is_finished(self, earlier: Sequence[Attempt]) -> bool:
        """Say whether the repairs are used up, or the last reply was refused or cut off at today's limit."""
        last, settings = earlier[-1], self.settings
        repairs_left = settings.repairs - (last.repair or 0)
        if last.status == "ok":
            return self.mode == "raw" or repairs_left <= 0
        cut_for_good = last.status == "truncated" and (last.max_tokens or 0) >= settings.reply_limit
        return last.status == "refused" or cut_for_good or repairs_left < 0

    async def attempts(self, client: LLMClient, task: Task, judge: Judge) -> AsyncIterator[Attempt]:
        """Ask for the story, and then for repairs until it is accepted."""
        first, made = self._first_messages(task.config, self._prompt), list(task.earlier)
        while not (made and self.is_finished(made)):
            messages, repair = first, 0
            if draft := next((attempt for attempt in reversed(made) if attempt.status == "ok"), None):
                verdict = await judge(draft.reply or "")
                if verdict.accepted:
                    return
                messages = prompts.repair_messages(first, draft.reply or "(nothing)", verdict.diagnostics)
                repair = (draft.repair or 0) + 1
            attempt = replace(self.blank_attempt(task, len(made), repair), prompt=msgspec.json.encode(first).decode())
            request = self._request(task, messages, repair, self._prompt)
            try:
                answer = _paid_repair(client, attempt) or await client.ask(request, request_tag(task, attempt))
            except RequestFailed as fault:
                yield replace(attempt, status="failed", error=str(fault))
                return
            reply = None if answer.status == "refused" else answer.reply
            made.append(
                replace(attempt, max_tokens=answer.max_tokens, status=answer.status, error=answer.error, reply=reply)
            )
            yield made[-1]

    def estimate(self, config: Config) -> tuple[Usage, Usage]:
        """Take the likely reply to be as long as the procedural writer's."""
        draft, limit = (
            procedural.write_draft(config, self.store.settings.seed, self.catalogue),
            self.settings.max_tokens,
        )
        reply = draft_json(draft) if self.mode == "draft" else editor_json(compile_draft(draft))
        asked = Request(self._first_messages(config, self._prompt), 0, 0).likely_prompt_tokens
        tries = self.settings.repairs + 1 if self.mode == "draft" else 1
        likely = Usage(1, asked, min(limit, len(reply) / CHARACTERS_PER_TOKEN))
        return likely, Usage(tries, tries * asked + (tries - 1) * limit, tries * limit)

    @cached_property
    def _prompt(self) -> DraftPrompt:
        """Settings that have bought replies with the first prompt keep it, so that an upgrade buys none again."""
        first, latest = prompts.first_draft_prompt(), DraftPrompt(self.wording["instructions"], self.wording["schema"])
        if self.mode != "draft" or self.settings.latest_prompt or self.user_prompt.parts:
            return latest
        recipes = [(content_id(self.fingerprint_of(self._samples(each)).encode()), each) for each in (first, latest)]
        for replies in paid_replies(self.store, self.model):
            for recipe, prompt in recipes:
                if any(name == generation_id_of(recipe, config_id, 0, 0) for name, config_id in replies):
                    return prompt
        return first if self._has_open_job(first) else latest

    def _has_open_job(self, prompt: DraftPrompt) -> bool:
        model = model_fingerprint(self.settings)
        for batch, waiting in requests_in_jobs(self.store, model).items():
            for config in stored_configs(self.store, batch):
                request = self._request(Task(config), self._first_messages(config, prompt), 0, prompt)
                if request_id_of(model, request) in waiting:
                    return True
        return False

    def _samples(self, prompt: DraftPrompt) -> object:
        first = self._messages(PROBE, [prompts.Example(PROBE, "")], [""], prompt.instructions)
        return prompts.repair_messages(first, "", ()), prompt.schema

    def _first_messages(self, config: Config, prompt: DraftPrompt) -> Messages:
        texts = [passage.text for passage in self.injected(config)]
        system = self.user_prompt.system(config, prompt.instructions, self.wording["format"])
        return self._messages(config, self.examples_for(config), texts, system)

    def _messages(
        self, config: Config, examples: Sequence[prompts.Example], texts: Sequence[str], system: str
    ) -> Messages:
        _, *turns = prompts.enriched_messages(config, self.mode, examples, texts)
        return [turn("system", system), *turns]

    def _request(self, task: Task, messages: Messages, repair: int, prompt: DraftPrompt) -> Request:
        grammar = self.settings.uses_grammar
        schema = prompt.schema if self.settings.structured and not grammar else None
        return Request(messages, self.settings.max_tokens, task.seed(repair), schema, grammar)


def _paid_repair(client: LLMClient, attempt: Attempt) -> CachedReply | None:
    """Find a repair that a killed run paid for. If the judge has changed since, its request is not the same."""
    is_corpus_repair = attempt.repair and client.cache.part != EVALUATION
    replies = client.cache.replies_for(attempt.generation_id) if is_corpus_repair else []
    return next((reply for reply in replies if reply.status == "ok"), None)
