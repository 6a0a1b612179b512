"""A request to a model, its reply, and the protocol of the back ends that turn one into the other."""

import re
from typing import Any, Literal, Protocol, TypeAlias

import msgspec
from msgspec import Struct

Messages: TypeAlias = list[dict[str, str]]

# The share of the list price that the Batch API charges.
BATCH_RATE = 0.5
CHARACTERS_PER_TOKEN = 4
ANY_OBJECT = {"type": "object"}
_TOKENS_AROUND_A_MESSAGE = 32
# Some chat templates open the block themselves, so that a reply has only its end.
_THOUGHTS = re.compile(
    r"\A.*(</(think|thinking|reasoning)>|\[/think\])|(<(think|thinking|reasoning)>|\[think\]).*",
    re.DOTALL | re.IGNORECASE,
)


class Request(Struct, frozen=True):
    """A chat completion request. A `schema` holds the reply to that JSON Schema.

    `max_tokens` limits the visible answer: the client adds room for a model that reasons first.
    `grammar` has the local writer hold the reply to the grammar of drafts instead.
    """

    messages: Messages
    max_tokens: int
    seed: int
    schema: dict[str, Any] | None = None
    grammar: bool = False

    @property
    def likely_prompt_tokens(self) -> int:
        """Estimate the prompt's tokens from its length."""
        return sum(len(message["content"]) for message in self.messages) // CHARACTERS_PER_TOKEN

    @property
    def fewest_prompt_tokens(self) -> int:
        """Bound the prompt's tokens from below: no token holds two words."""
        return sum(len(re.findall(r"\w+", message["content"])) for message in self.messages)

    @property
    def most_prompt_tokens(self) -> int:
        """Bound the prompt's tokens from above: no token is shorter than a byte."""
        return len(msgspec.json.encode([self.messages, self.schema])) + _TOKENS_AROUND_A_MESSAGE * len(self.messages)


class Reply(Struct, frozen=True):
    """A model's reply, written under the limit `max_tokens`. The counts are None if the server gave none.

    Three statuses are paid for and yet no answer. An `aborted` request is retried, a `starved` one is sent again with
    room for reasoning, and a `failed` one waits for a rerun.
    """

    status: Literal["ok", "truncated", "refused", "aborted", "starved", "failed"]
    text: str
    max_tokens: int
    error: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int = 0
    reasoned: bool = False
    from_ollama: bool = False

    @property
    def is_answer(self) -> bool:
        """Whether the reply stands, so that the same request is not sent again."""
        return self.status in ("ok", "truncated", "refused")


class Backend(Protocol):
    """A way to reach a model. A `deferred` one puts requests into jobs that outlive the run, at BATCH_RATE."""

    deferred: bool = False

    async def complete(self, request_id: str, request: Request) -> Reply:
        """Make one attempt at a request. Raises RetryableError, RequestFailed or FatalError."""

    def has_job_for(self, request_id: str) -> bool:
        """Tell whether the request lies with the server in an open job."""
        return False

    async def close(self) -> None:
        """Release what the back end holds."""


def truncation_message(max_tokens: int) -> str:
    """Describe a truncated reply."""
    return f"the reply was cut off at {max_tokens:,} tokens, or at the end of the model's context"


def without_thoughts(text: str) -> str:
    """Remove the reasoning that some servers leave before the answer, whether or not it was finished."""
    return _THOUGHTS.sub("", text).strip()


def has_thoughts(text: str) -> bool:
    """Tell whether a reply's text holds reasoning."""
    return _THOUGHTS.search(text) is not None


def turn(role: str, content: str) -> dict[str, str]:
    """Make a chat message."""
    return {"role": role, "content": content}
