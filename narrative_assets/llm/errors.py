"""The ways in which a request gets no reply."""

from typing import Literal

from narrative_assets.errors import NarrativeError


class RetryableError(Exception):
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


class RequestFailed(Exception):
    """This request gets no reply in this run. Others may."""


class FatalError(NarrativeError):
    """No request can succeed until the user acts."""


class JobStillOpen(FatalError):
    """A stop that may leave the request with the server, to be billed and collected later."""
