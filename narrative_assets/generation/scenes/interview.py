"""Puts one question to the model, and puts it again with the reason if the answer is of no use."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from narrative_assets.generation.configs import Config
from narrative_assets.generation.scenes.forms import BadReply, Field, limit_of, read_form, schema_of
from narrative_assets.generation.scenes.wording import render
from narrative_assets.llm.types import Messages, turn

T = TypeVar("T")

DEFAULT_PASSAGE_TOKENS = 200


class Question(NamedTuple):
    """A request before it has a seed. `key` names it in `requests.passage`, and `tokens` is its default limit.

    A stored reply that was cut off at a lower limit answers it, unless it is `renewed`.
    """

    key: str
    messages: Messages
    tokens: int
    schema: dict[str, Any] | None = None
    renewed: bool = False


class Answer(NamedTuple):
    """A reply's text. One that was `cut_off` has the advice there, and is `outdated` if the limit has since risen."""

    text: str
    cut_off: str = ""
    outdated: bool = False


class NoAnswer(Exception):
    """A question that got no usable answer. `status` is that of the story's attempt."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Interview:
    """The questions about one story. `send` takes a question and the number of the try, of which there are `tries`."""

    config: Config
    wording: Mapping[str, str]
    system: str
    send: Callable[[Question, int], Awaitable[Answer]]
    tries: int
    language: str = ""

    def say(self, key: str, **values: object) -> str:
        """Render a part of a prompt."""
        translated = f" (in {self.language})" if self.language else ""
        return render(self.wording, key, config=self.config, translated=translated, **values)

    def messages(self, *parts: str) -> Messages:
        """Begin a chat. All that a story's requests share stands first, where a server's prompt cache finds it."""
        return [turn("system", self.system), turn("user", _joined(self.say("brief"), *parts))]

    def form(self, key: str, messages: Messages, fields: Sequence[Field]) -> Question:
        """Build the question that asks for these fields."""
        return Question(key, extended(messages, self.say("form", fields=fields)), limit_of(fields), schema_of(fields))

    async def fill(
        self, key: str, messages: Messages, fields: Sequence[Field], earlier: Iterable[str] = ()
    ) -> dict[str, str]:
        """Have the fields filled in. Those with a single option are not asked for."""
        settled = {field.key: field.options[0] for field in fields if len(field.options) == 1}
        if not (asked := [field for field in fields if field.key not in settled]):
            return settled
        known = list(earlier)
        return settled | await self.ask(self.form(key, messages, asked), lambda got: read_form(got.text, asked, known))

    async def ask(self, question: Question, read: Callable[[Answer], T]) -> T:
        """Ask until `read` raises no BadReply. Raises NoAnswer if no try gives even a usable value."""
        messages, usable, outdated = question.messages, list[T](), False
        for number in range(self.tries):
            answer = await self.send(question._replace(messages=messages), number)
            outdated |= answer.outdated
            try:
                return read(answer)
            except BadReply as fault:
                usable += [] if fault.usable is None else [fault.usable]
                reason = "it was too long" if answer.cut_off and fault.usable is None else str(fault)
            # The bad reply is not shown, since a small model would repeat it.
            messages = extended(question.messages, self.say("again", reason=reason))
        if usable:
            return usable[0]
        if outdated:
            # Only now is the higher limit used, since a new text for a settled question changes every later request.
            return await self.ask(question._replace(renewed=True), read)
        if answer.cut_off:
            raise NoAnswer("truncated", f"{question.key}: {answer.cut_off}")
        raise NoAnswer("unusable", f"{question.key}: no usable reply in {self.tries}; {reason}")


def extended(messages: Messages, text: str) -> Messages:
    """Add a paragraph to the last message."""
    return [*messages[:-1], turn("user", _joined(messages[-1]["content"], text))]


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
