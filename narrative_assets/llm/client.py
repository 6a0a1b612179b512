"""The one way to a model's reply: from the journal if it is there, and else within the limits and the budget."""

import asyncio
import random
import time
import uuid
from collections import defaultdict
from typing import NamedTuple

import msgspec

from narrative_assets.llm.budget import Budget
from narrative_assets.llm.cache import CachedReply, ReplyCache
from narrative_assets.llm.errors import FatalError, JobStillOpen, RequestFailed, RetryableError
from narrative_assets.llm.rate_limit import RateLimiter
from narrative_assets.llm.types import BATCH_RATE, Backend, Reply, Request
from narrative_assets.settings import WriterSettings
from narrative_assets.storyworld.model import content_id

FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
# How long a server may throttle every request, or answer none from the start, before that counts as an outage.
PATIENCE = 900.0
_FAILURES_IN_AN_OUTAGE = 20
# After a stop, a request under way is waited for until it has taken this many times as long as the slowest reply.
_OVERDUE = 2
_BATCH_SLOTS = 200_000
_RERUN = "All replies so far are kept, and a rerun asks only for the rest."


class Purpose(NamedTuple):
    """`failed_before` if the config's last attempt, in an earlier run, got no answer."""

    generation_id: str
    config_id: int
    failed_before: bool
    passage: str | None = None


class LLMClient:
    """`identity` is a hash of the model and of the settings that shape every reply.

    `used` has the replies that each attempt was given in this run, whenever they were bought.
    """

    def __init__(
        self, writer: WriterSettings, identity: str, backend: Backend, journal: ReplyCache, budget: Budget | None
    ) -> None:
        self.journal = journal
        self.capacity = _BATCH_SLOTS if writer.batch_api else writer.concurrency
        self.stop: FatalError | None = None
        self.used: dict[str, list[CachedReply]] = defaultdict(list)
        self._writer, self._identity, self._backend, self._budget = writer, identity, backend, budget
        self._slots = asyncio.Semaphore(self.capacity)
        self._pace = RateLimiter(writer.requests_per_minute, writer.tokens_per_minute)
        self._paced = writer.name == "openai" and not writer.batch_api
        self._last_reply = time.monotonic()
        self._reached = False
        self._failures = 0
        self._sent: dict[str, float] = {}
        self._slowest = 0.0

    async def ask(self, request: Request, purpose: Purpose) -> CachedReply:
        """Raises RequestFailed, or FatalError."""
        shaping = [self._identity, request.messages, request.schema, request.seed]
        request_id = content_id(msgspec.json.encode(shaping, order="sorted"))
        while (entry := self.journal.find(request_id, request.max_tokens)) is None:
            # A request keeps its slot while it waits to try again, so that a server in trouble gets less work.
            async with self._slots:
                try:
                    await self._persist(request_id, request, purpose)
                except FatalError as stop:
                    self.stop = self.stop or stop
                    raise
        self.used[purpose.generation_id].append(entry)
        return entry

    def expects_a_reply(self) -> bool:
        """Whether a request that only this run can collect is under way, and not yet overdue."""
        return any(time.monotonic() - sent < _OVERDUE * self._slowest for sent in self._sent.values())

    async def _persist(self, request_id: str, request: Request, purpose: Purpose) -> None:
        began, tries, faults = time.monotonic(), 0, 0
        while True:
            try:
                return await self._try(request_id, request, purpose)
            except RetryableError as setback:
                tries, faults = tries + 1, faults + (setback.kind != "throttled")
                self._give_up_if_due(setback, faults, began, purpose)
                backoff = min(FIRST_WAIT * 2 ** min(tries - 1, 16), LONGEST_WAIT) * random.uniform(0.5, 1)
                await asyncio.sleep(max(setback.wait or 0.0, backoff))

    def _give_up_if_due(self, setback: RetryableError, faults: int, began: float, purpose: Purpose) -> None:
        """Being throttled uses up no retry: a server that answers others will come to this request too."""
        self._reached |= setback.kind != "unreachable"
        silence = time.monotonic() - max(self._last_reply, began) + (setback.wait or 0.0)
        if (setback.kind == "throttled" or setback.wait) and silence > PATIENCE:
            raise FatalError(f"The server takes no request for {silence:.0f} s or more ({setback}). {_RERUN}")
        if not self._reached and faults > min(1, self._writer.retries):
            raise FatalError(f"No server answers ({setback}). Start it, or check --base-url.")
        if self._paced and not self._slowest and faults > 1 and silence > PATIENCE and not purpose.failed_before:
            # The config ends as failed, so that if the fault is its own, a rerun gets past it.
            self.stop = self.stop or FatalError(
                f"The server has answered nothing in {silence:.0f} s ({setback}). {_RERUN}"
            )
            raise RequestFailed(f"{setback} ({faults} tries)")
        if faults > self._writer.retries:
            # A rerun comes to the configs that always fail one after another, which says nothing about the server.
            self._failures += not purpose.failed_before
            if setback.kind == "unreachable" or self._failures >= _FAILURES_IN_AN_OUTAGE + self.capacity:
                raise FatalError(f"The server has stopped answering ({setback}). {_RERUN}")
            raise RequestFailed(f"{setback} ({faults} tries)" if faults > 1 else str(setback))

    async def _try(self, request_id: str, request: Request, purpose: Purpose) -> None:
        if self._paced and not self.stop:
            # Providers count the whole limit on the reply against the rate, whatever comes of it.
            await asyncio.sleep(self._pace.delay(request.likely_prompt_tokens + request.max_tokens, time.monotonic()))
        price, owed = self._writer.price, self._backend.is_open(request_id)
        batched = owed or self._writer.batch_api
        most = price.of(request.most_prompt_tokens, request.max_tokens) * (BATCH_RATE if batched else 1) if price else 0
        # A batch job outlives its run, so the run that collects it must find its holds again.
        hold = request_id if batched else uuid.uuid4().hex
        self._heed_stop()
        if self._budget:
            await self._budget.hold(hold, most, owed=owed)
        try:
            self._heed_stop()  # It may have come during the wait for room in the budget.
            reply = await (self._backend.answer if batched else self._timed)(request_id, request)
        except asyncio.CancelledError:
            if self._budget and batched and not self._backend.is_open(request_id):
                self._budget.settle(hold, 0.0)  # It had not yet gone into a job.
            raise
        except (RetryableError, RequestFailed, FatalError) as fault:
            if self._budget and not isinstance(fault, JobStillOpen):
                self._budget.settle(hold, most if isinstance(fault, RetryableError) and fault.billable else 0.0)
            raise
        self._last_reply, self._reached, self._failures = time.monotonic(), True, 0
        entry = self._entry(request_id, reply, purpose)
        try:
            await self.journal.append(entry)
        finally:
            if self._budget:
                self._budget.settle(hold, most if entry.cost is None else entry.cost)

    async def _timed(self, request_id: str, request: Request) -> Reply:
        self._sent[request_id] = sent = time.monotonic()
        try:
            reply = await self._backend.answer(request_id, request)
        finally:
            del self._sent[request_id]
        self._slowest = max(self._slowest, time.monotonic() - sent)
        return reply

    def _heed_stop(self) -> None:
        if self.stop:
            raise FatalError(str(self.stop))

    def _entry(self, request_id: str, reply: Reply, purpose: Purpose) -> CachedReply:
        price, cost = self._writer.price, None
        if price and reply.prompt_tokens is not None and reply.completion_tokens is not None:
            cost = price.of(reply.prompt_tokens, reply.completion_tokens) * reply.rate
        return CachedReply(
            batch=self.journal.part,
            request_id=request_id,
            max_tokens=reply.max_tokens,
            generation_id=purpose.generation_id,
            config_id=purpose.config_id,
            model=self._writer.model,
            passage=purpose.passage,
            status=reply.status,
            error=reply.error,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
            cost=cost,
            received=time.time(),
            reply=reply.text,
        )
