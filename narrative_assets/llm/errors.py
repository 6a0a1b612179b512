"""The ways in which a request gets no reply."""

from dataclasses import dataclass
from typing import Literal

from narrative_assets.errors import NarrativeError


@dataclass(eq=False)
class RetryableError(Exception):
    """An attempt that failed where the next may not. It is `billable` if the server may have done the work anyway."""

    message: str
    kind: Literal["fault", "throttled", "unreachable"] = "fault"
    retry_after: float | None = None
    billable: bool = False

    def __str__(self) -> str:
        return self.message


class RequestFailed(Exception):
    """This request gets no reply in this run. Others may."""


class RequestTooLong(RequestFailed):
    """The server rejects the prompt and the limit on the reply as more than it can take."""


class FatalError(NarrativeError):
    """No request can succeed until the user acts."""


class KeyRejected(FatalError):
    """The server wants a key, or another one."""


class UnknownModel(FatalError):
    """The server has no such model, or no chat completions at that address."""


class LimitRejected(FatalError):
    """The model takes no limit on a reply that is this high, whatever the prompt."""


class JobStillOpen(FatalError):
    """A fatal error that may leave the request with the server, to be billed and collected later."""
