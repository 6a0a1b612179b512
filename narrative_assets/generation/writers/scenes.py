"""The `scenes` mode, in which a model invents a story and writes it a scene at a time."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from narrative_assets.generation import passages, prompts
from narrative_assets.generation.configs import Config
from narrative_assets.generation.scenes.author import Author
from narrative_assets.generation.scenes.interview import DEFAULT_PASSAGE_TOKENS, Answer, Interview, NoAnswer, Question
from narrative_assets.generation.scenes.outline import CHAPTER, invent_outline, invent_premise, premise_question
from narrative_assets.generation.scenes.wording import todays_wording
from narrative_assets.generation.writers.base import Attempt, Task
from narrative_assets.generation.writers.model import Judge, ModelWriter, Usage, cut_off_advice, request_tag
from narrative_assets.generation.writers.wording import kept_wording
from narrative_assets.llm.client import LLMClient
from narrative_assets.llm.errors import RequestFailed
from narrative_assets.llm.types import Messages, Request
from narrative_assets.storyworld.diagnostics import Diagnostic
from narrative_assets.storyworld.drafts.schema import draft_json

CONTEXT_TOKENS = 4096
# The findings that other words can mend.
_OF_WORDS = frozenset(
    [
        "misplaced-text",
        "boilerplate",
        "absent-character",
        "unnamed-character",
        "cast-absent",
        "off-topic",
        "no-real-choice",
        "empty-text",
        "placeholder-text",
        "repeated-text",
        "padded-text",
        "gibberish-text",
        "incoherent-text",
    ]
)
_SCENE_PATH = re.compile(r"\$\.scenes\[(\d+)\]")
# For the estimate: a scene's requests, and the tokens of a usual prompt, a usual reply and the longest reply.
_REQUESTS, _PROMPT, _REPLY, _LONGEST_REPLY = 3, 900, 100, 1700


class ScenesWriter(ModelWriter):
    """Each request follows from the replies before it, so a rerun finds its way back through the cache."""

    def todays_wording(self) -> dict[str, Any]:
        """Give the templates."""
        return todays_wording()

    def sample_prompts(self) -> object:
        """Give the templates that the store has kept, since the requests themselves depend on replies."""
        return self.wording if self.settings.latest_prompt else kept_wording(self.store, self.mode, {}) or self.wording

    def first_messages(self, config: Config) -> Messages:
        """Build the request for the premise and the cast."""
        return premise_question(self._interview(config, _unasked), self._material(config)).messages

    def is_finished(self, earlier: Sequence[Attempt]) -> bool:
        """Say whether there is a refusal, or a draft whose repairs are used up."""
        last = earlier[-1]
        return last.status == "refused" or (last.status == "ok" and (last.repair or 0) >= self.settings.repairs)

    async def attempts(self, client: LLMClient, task: Task, judge: Judge) -> AsyncIterator[Attempt]:
        """Write the story. While it is rejected, send back the scene with the most findings."""
        made, prompt = list(task.earlier), msgspec.json.encode(self.first_messages(task.config)).decode()
        author, repaired = None, list[int]()

        async def send(question: Question, tries: int) -> Answer:
            limit = round(question.tokens * self.settings.passage_tokens / DEFAULT_PASSAGE_TOKENS)
            schema = question.schema if self.settings.structured else None
            request = Request(question.messages, limit, task.seed(question.key, tries), schema)
            tag = request_tag(task, attempt, question.key)
            outdated = None if question.renewed else client.cut_off_earlier(request, tag)
            try:
                reply = outdated or await client.ask(request, tag)
            except RequestFailed as fault:
                raise NoAnswer("failed", f"{question.key}: {fault}") from None
            if reply.status == "refused":
                raise NoAnswer("refused", f"{question.key}: {reply.error}")
            advice = cut_off_advice(reply) if reply.status == "truncated" else ""
            return Answer(reply.reply, advice, outdated is not None)

        for repair in range(self.settings.repairs + 1):
            attempt = replace(self.blank_attempt(task, len(made), repair), prompt=prompt)
            try:
                if author is None:
                    author = await self._write(task.config, send)
                else:
                    verdict = await judge(draft_json(author.draft))
                    if verdict.accepted or not (fault := _worst_scene(verdict.diagnostics, author, repaired)):
                        return
                    repaired.append(fault[0])
                    await author.rewrite(*fault, repair)
                attempt = replace(attempt, reply=draft_json(author.draft))
            except NoAnswer as failure:
                attempt = replace(attempt, status=failure.status, error=str(failure))
            is_known = any(_result(each) == _result(attempt) for each in made)
            if not is_known or client.cache.replies_for(attempt.generation_id):
                made.append(attempt)
                yield attempt
            if attempt.status != "ok":
                return

    def estimate(self, config: Config) -> tuple[Usage, Usage]:
        """Count the requests. At the limits, each is made `repairs` more times and fills the context."""
        plans, tries = 2 + -(-(config.encounters - config.endings) // CHAPTER), self.settings.repairs + 1
        likely = plans + _REQUESTS * config.encounters
        most = tries * (plans + 4 * config.encounters + 2 * self.settings.repairs)
        added = len(self.first_messages(config)[0]["content"]) / 4
        longest = _LONGEST_REPLY * self.settings.passage_tokens / DEFAULT_PASSAGE_TOKENS
        return (
            Usage(likely, likely * (_PROMPT + added), likely * _REPLY),
            Usage(most, most * (CONTEXT_TOKENS + added), most * longest),
        )

    async def _write(self, config: Config, send: Callable[[Question, int], Awaitable[Answer]]) -> Author:
        interview = self._interview(config, send)
        premise = await invent_premise(interview, self._material(config))
        author = Author(interview, premise, await invent_outline(interview, premise))
        await author.write_all()
        return author

    def _interview(self, config: Config, send: Callable[[Question, int], Awaitable[Answer]]) -> Interview:
        ours = self.wording["system"]
        style = passages.style_examples([example.text for example in self.examples_for(config)])
        system = self.user_prompt.system(config, ours, ours) + style
        return Interview(config, self.wording, system, send, self.settings.repairs + 1, self.settings.language)

    def _material(self, config: Config) -> str:
        return prompts.source_material([passage.text for passage in self.injected(config)]).strip()


async def _unasked(question: Question, tries: int) -> Answer:
    raise NoAnswer("failed", f"{question.key}: there is no model to ask")


def _result(attempt: Attempt) -> tuple[object, ...]:
    return attempt.status, attempt.repair, attempt.error, attempt.reply


def _worst_scene(diagnostics: Sequence[Diagnostic], author: Author, done: Collection[int]) -> tuple[int, str] | None:
    """Choose a scene to send back, with the reasons. A finding about the whole story goes to the earliest one."""
    left = [number for number in range(len(author.scenes)) if number not in done]
    counts, reasons = Counter[int](), dict[int, dict[str, None]]()
    for found in (each for each in diagnostics if each.code in _OF_WORDS):
        named = [int(match[1]) for path in found.paths if (match := _SCENE_PATH.match(path))]
        for number in (each for each in named or left[:1] if each in left):
            counts[number] += 1
            reasons.setdefault(number, {})[found.message] = None
    return next(((number, "; ".join(reasons[number])) for number, _ in counts.most_common(1)), None)
