"""Room for a model's reasoning, which servers count against the same limit as its answer.

A request's `max_tokens` is for the answer. A model that does not reason is held to it, since it would only ramble on.
"""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from narrative_assets.llm.types import Reply, Request, has_thoughts
from narrative_assets.settings import WriterSettings

DEFAULT_ROOM = 16_000
_LEAST_ROOM = 64


def marker_path(root: Path, model_hash: str) -> Path:
    """Name the empty file by which a store remembers that a model reasons."""
    return root / "journal" / f"{model_hash}.reasons"


def has_reasoned(reply: Reply) -> bool:
    """Tell whether the server reports reasoning, or the text holds some."""
    return reply.reasoned or has_thoughts(reply.text)


class ReasoningRoom:
    """Adds `reasoning_tokens` to each limit, or if that is not set, DEFAULT_ROOM once the model is seen to reason.

    Only room that is set counts as part of a request's limit in the cache, so learning more never buys a reply again.
    """

    def __init__(self, writer: WriterSettings, marker: Path | None = None) -> None:
        self._set, self._marker = writer.reasoning_tokens, marker
        self._reasons = marker is not None and marker.exists()
        # The most tokens that a prompt and its limit may come to, as far as is known.
        self._ceiling = writer.context_tokens
        self._came_back_empty: set[str] = set()

    @property
    def tokens(self) -> int:
        """The most room that a request gets now."""
        return DEFAULT_ROOM * self._reasons if self._set is None else self._set

    def as_set(self, request: Request) -> Request:
        """Add the room that the settings give. The result has the limit that the cache knows the request by."""
        return replace(request, max_tokens=request.max_tokens + (self._set or 0))

    def to_send(self, request_id: str, request: Request) -> Request:
        """Add the room that the model has shown to need, to a request that has been through `as_set`."""
        if not self._needs_room(request_id):
            return request
        free = self._ceiling - request.likely_prompt_tokens - request.max_tokens if self._ceiling else DEFAULT_ROOM
        room = min(free, DEFAULT_ROOM)
        return replace(request, max_tokens=request.max_tokens + room) if room >= _LEAST_ROOM else request

    def shrink(self, request: Request, sent: Request) -> bool:
        """Give less room from now on, after the server has rejected `sent` as too long. Tell whether it had any."""
        if room := sent.max_tokens - request.max_tokens:
            lower = request.likely_prompt_tokens + request.max_tokens + room * 2 // 3
            self._ceiling = min(lower, self._ceiling or lower)
        return room > 0

    def observe(self, request_id: str, request: Request, reply: Reply) -> Reply:
        """Learn from a reply, and give it as it is to be stored: `starved` if it was cut off for want of room."""
        had_room = self._needs_room(request_id) and reply.max_tokens > request.max_tokens
        if has_reasoned(reply):
            self._remember()
        elif reply.status == "truncated" and not reply.text:
            # Some servers hide reasoning altogether. An empty reply proves too little to change other requests.
            self._came_back_empty.add(request_id)
        if reply.status == "truncated" and (has_reasoned(reply) or not reply.text):
            if not had_room and self.to_send(request_id, request) != request:
                error = f"reasoning used up the limit of {reply.max_tokens:,} tokens, so the request got more room"
                return replace(reply, status="starved", error=error)
            room = reply.max_tokens - request.max_tokens if had_room else self._set or 0
            error = f"reasoning and reply were cut off at {reply.max_tokens:,} tokens"
            reply = replace(reply, error=f"{error}; set reasoning_tokens above {room:,}")
        return replace(reply, max_tokens=request.max_tokens) if had_room else reply

    def _needs_room(self, request_id: str) -> bool:
        return self._set is None and (self._reasons or request_id in self._came_back_empty)

    def _remember(self) -> None:
        if self._marker and not self._reasons:
            # The reply in hand must still reach the cache, which reports a folder that cannot be written.
            with suppress(OSError):
                self._marker.touch()
        self._reasons = True
