"""The `draft` and `raw` modes, in which one reply holds the whole story."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from narrative_assets.generation import procedural, prompts
from narrative_assets.generation.configs import Config
from narrative_assets.generation.writers.base import Attempt, Task
from narrative_assets.generation.writers.model import PROBE, Judge, ModelWriter, Usage, request_tag
from narrative_assets.llm.client import LLMClient
from narrative_assets.llm.errors import RequestFailed
from narrative_assets.llm.types import ANY_OBJECT, CHARACTERS_PER_TOKEN, Messages, Request
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.writer import editor_json


class DraftWriter(ModelWriter):
    """Asks for a whole story. A rejected draft goes back with its diagnostics; a raw file does not."""

    def sample_prompts(self) -> object:
        """Render a first request with an example and a passage, a repair, and the schema."""
        first = prompts.enriched_messages(PROBE, self.mode, [prompts.Example(PROBE, "")], [""])
        return prompts.repair_messages(first, "", ()), self._schema()

    def is_finished(self, earlier: Sequence[Attempt]) -> bool:
        """Say whether the repairs are used up, or the last reply was refused or cut off at today's limit."""
        last, settings = earlier[-1], self.settings
        repairs_left = settings.repairs - (last.repair or 0)
        if last.status == "ok":
            return self.mode == "raw" or repairs_left <= 0
        cut_for_good = last.status == "truncated" and (last.max_tokens or 0) >= settings.max_tokens
        return last.status == "refused" or cut_for_good or repairs_left < 0

    async def attempts(self, client: LLMClient, task: Task, judge: Judge) -> AsyncIterator[Attempt]:
        """Ask for the story, and then for repairs until it is accepted."""
        first, made = self._first_messages(task.config), list(task.earlier)
        while not (made and self.is_finished(made)):
            messages, repair = first, 0
            if draft := next((attempt for attempt in reversed(made) if attempt.status == "ok"), None):
                verdict = await judge(draft.reply or "")
                if verdict.accepted:
                    return
                messages = prompts.repair_messages(first, draft.reply or "(nothing)", verdict.diagnostics)
                repair = (draft.repair or 0) + 1
            attempt = replace(self.blank_attempt(task, len(made), repair), prompt=msgspec.json.encode(first).decode())
            schema = self._schema() if self.settings.structured else None
            request = Request(messages, self.settings.max_tokens, task.seed(repair), schema)
            try:
                answer = await client.ask(request, request_tag(task, attempt))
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
        asked = Request(self._first_messages(config), 0, 0).likely_prompt_tokens
        tries = self.settings.repairs + 1 if self.mode == "draft" else 1
        likely = Usage(1, asked, min(limit, len(reply) / CHARACTERS_PER_TOKEN))
        return likely, Usage(tries, tries * asked + (tries - 1) * limit, tries * limit)

    def _first_messages(self, config: Config) -> Messages:
        texts = [passage.text for passage in self.injected(config)]
        return prompts.enriched_messages(config, self.mode, self.examples_for(config), texts)

    def _schema(self) -> dict[str, Any]:
        return prompts.strict_draft_schema() if self.mode == "draft" else ANY_OBJECT
