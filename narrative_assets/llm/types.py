"""What is asked of a model, what comes back, and the ways in which nothing does."""

from typing import Any, Literal, Protocol, TypeAlias

import msgspec
from msgspec import Struct

Messages: TypeAlias = list[dict[str, str]]

# The share of the list price that the Batch API charges.
BATCH_RATE = 0.5
CHARACTERS_PER_TOKEN = 4
ANY_OBJECT = {"type": "object"}
_TOKENS_AROUND_A_MESSAGE = 32


class Request(Struct, frozen=True):
    messages: Messages
    max_tokens: int
    seed: int
    schema: dict[str, Any] | None = None

    @property
    def likely_prompt_tokens(self) -> int:
        return sum(len(message["content"]) for message in self.messages) // CHARACTERS_PER_TOKEN

    @property
    def most_prompt_tokens(self) -> int:
        """No token is shorter than a byte."""
        return len(msgspec.json.encode([self.messages, self.schema])) + _TOKENS_AROUND_A_MESSAGE * len(self.messages)


class Reply(Struct, frozen=True):
    """`max_tokens` is the limit that it was written under. The counts are None if the server gave none."""

    status: Literal["ok", "truncated", "refused"]
    text: str
    max_tokens: int
    error: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    rate: float = 1.0


class Backend(Protocol):
    async def answer(self, request_id: str, request: Request) -> Reply:
        """One try. Raises RetryableError, RequestFailed or FatalError."""

    def is_open(self, request_id: str) -> bool:
        """Whether the request lies with the server in a job that outlives the run."""

    async def close(self) -> None: ...


def cut_off(max_tokens: int) -> str:
    return f"the reply was cut off at {max_tokens:,} tokens, or at the end of the model's context"


def turn(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}
