"""What is asked of a model, what comes back, and the ways in which nothing does."""

from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.prompts import Messages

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
        """One try. Raises Setback, Unanswered or Stop."""

    def is_open(self, request_id: str) -> bool:
        """Whether the request lies with the server in a job that outlives the run."""

    async def close(self) -> None: ...


class Setback(Exception):
    """A try that failed where the next may not. `billable` if the server may have done the work all the same."""

    def __init__(
        self,
        message: str,
        kind: Literal["fault", "throttled", "unreachable"] = "fault",
        wait: float | None = None,
        billable: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind, self.wait, self.billable = kind, wait, billable


class Unanswered(Exception):
    """This request gets no reply in this run. Others may."""


class Stop(NarrativeError):
    """No request can succeed until the user acts."""


class StillOpen(Stop):
    """A stop that may leave the request with the server, to be billed and collected later."""


def cut_off(max_tokens: int) -> str:
    return f"the reply was cut off at {max_tokens:,} tokens, or at the end of the model's context"
