"""OpenAI's Batch API. A job is paid for once it is made, so it is on record before that, and a rerun picks it up."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Final, TypeVar

import msgspec
import openai
from msgspec import Struct
from openai.types import Batch

from narrative_assets.llm.backends.endpoint import endpoint_for
from narrative_assets.llm.backends.openai import ChatDialect, client_for, true_status
from narrative_assets.llm.batching import Batcher, Queued
from narrative_assets.llm.cache import ReplyCache
from narrative_assets.llm.errors import FatalError, JobStillOpen, RequestFailed, RetryableError
from narrative_assets.llm.rate_limit import retry
from narrative_assets.llm.types import Backend, Reply, Request
from narrative_assets.settings import WriterSettings
from narrative_assets.store.files import write_bytes

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_REQUESTS, MAX_BYTES = 50_000, 200_000_000
LINGER, FIRST_POLL, MAX_POLL = 1.0, 1.0, 60.0
_ROUTE: Final = "/v1/chat/completions"
_FINISHED = ("completed", "expired", "cancelled", "failed")
_TRIES = 10
_QUEUE_FULL = re.compile(r"token_limit_exceeded|enqueued token", re.IGNORECASE)
_QUEUE_LIMIT = re.compile(r"Limit: (\d[\d,]*)")
# Our count of a job's tokens is an estimate.
_QUEUE_SHARE = 0.8


class _Job(Struct):
    """A job on record. `limits` has the token limit of each request whose reply is still to be collected.

    `tokens` estimates its prompts, and `made` is its Unix time. Older records have neither.
    """

    file_id: str
    limits: dict[str, int]
    batch_id: str | None = None
    tokens: int = 0
    made: float = 0.0


class _QueueFull(Exception):
    """The job would pass the account's limit on queued tokens. It has cost nothing."""


class BatchBackend(Backend):
    """Gathers requests into Batch jobs, and collects those jobs and the ones that earlier runs left open."""

    deferred = True

    def __init__(self, writer: WriterSettings, cache: ReplyCache, model_hash: str) -> None:
        self._endpoint, self._cache = endpoint_for(writer), cache
        self._client, self._dialect = client_for(self._endpoint, writer.timeout), ChatDialect(writer, self._endpoint)
        self._path = cache.path.with_name(f"{cache.part}.{model_hash}.jobs.json")
        self._jobs = self._open_jobs()
        self._job_of = {request_id: job for job in self._jobs for request_id in job.limits}
        self._results: dict[str, asyncio.Task[dict[str, Reply | Exception]]] = {}
        self._batcher: Batcher[_Job] = Batcher(self._upload, LINGER)
        self._queue_tokens = writer.batch_queue_tokens

    async def complete(self, request_id: str, request: Request) -> Reply:
        """Put the request into a job, unless it is in one, and wait for the job's end."""
        while True:
            job = self._job_of.get(request_id) or await self._batcher.submit(request_id, request)
            result = (await asyncio.shield(self._collection(job))).get(request_id)
            del self._job_of[request_id]
            if not isinstance(result, _QueueFull):
                break
        if isinstance(result, Reply):
            return result
        raise result or RetryableError("the batch job ended before it came to this request")

    def has_job_for(self, request_id: str) -> bool:
        """Tell whether the request is in a job that is still to be collected."""
        return request_id in self._job_of

    async def close(self) -> None:
        """Strike the replies that are now cached from the record of jobs, and close the connections."""
        self._jobs = self._open_jobs()
        self._save()
        await self._client.close()

    async def _upload(self, group: list[Queued[_Job]]) -> None:
        """Make the group's jobs: all at once, or under a limit on queued tokens, each when the last has ended."""
        while group:
            while self._queue_tokens and (running := [task for task in self._results.values() if not task.done()]):
                await asyncio.wait(running)
            members, content, tokens = self._next_file(group)
            upload = partial(self._client.files.create, file=("requests.jsonl", content), purpose="batch")
            file = await self._call(upload)
            if any(each.result.done() for each in members):
                # A request was cancelled meanwhile, and the budget no longer holds it.
                group = [each for each in group if not each.result.done()]
                continue
            group = group[len(members) :]
            limits = {each.request_id: each.request.max_tokens for each in members}
            self._jobs.append(job := _Job(file.id, limits, tokens=tokens, made=time.time()))
            self._job_of.update(dict.fromkeys(job.limits, job))
            self._save()
            self._collection(job)
            for each in members:
                each.result.set_result(job)

    def _next_file(self, group: list[Queued[_Job]]) -> tuple[list[Queued[_Job]], bytes, int]:
        """Take as many requests as fit into one job, and give them with their file and their prompts' tokens."""
        members: list[Queued[_Job]] = []
        content, tokens = bytearray(), 0
        for each in group[:MAX_REQUESTS]:
            body, more = self._dialect.body(each.request), each.request.likely_prompt_tokens
            line = msgspec.json.encode({"custom_id": each.request_id, "method": "POST", "url": _ROUTE, "body": body})
            too_many_tokens = self._queue_tokens is not None and tokens + more > self._queue_tokens
            if members and (too_many_tokens or len(content) + len(line) >= MAX_BYTES):
                break
            members.append(each)
            content += line + b"\n"
            tokens += more
        return members, bytes(content), tokens

    def _collection(self, job: _Job) -> "asyncio.Task[dict[str, Reply | Exception]]":
        if job.file_id not in self._results:
            self._results[job.file_id] = asyncio.create_task(self._collect(job))
        return self._results[job.file_id]

    async def _collect(self, job: _Job) -> dict[str, Reply | Exception]:
        was_alone = self._queue_tokens is not None
        try:
            return await self._run(job)
        except _QueueFull as full:
            names, job.limits = list(job.limits), {}
            self._save()
            if was_alone and len(names) == 1:
                remedy = "Run again when the account's other jobs have ended."
                raise FatalError(f"The Batch queue has no room for one request ({full}). {remedy}") from None
            if job.tokens:
                stated = [int(int(each.replace(",", "")) * _QUEUE_SHARE) for each in _QUEUE_LIMIT.findall(str(full))]
                self._queue_tokens = max(1, min(job.tokens // 2, self._queue_tokens or job.tokens, *stated))
                log.warning("The Batch queue is full, so jobs of %d tokens go one at a time.", self._queue_tokens)
            return dict.fromkeys(names, full)

    async def _run(self, job: _Job) -> dict[str, Reply | Exception]:
        if job.batch_id is None:
            job.batch_id = (await self._call(lambda: self._start(job))).id
            self._save()
        batch_id, pause = job.batch_id, FIRST_POLL
        log.warning("Waiting for batch job %s (%d requests). A rerun picks it up again.", batch_id, len(job.limits))
        while (batch := await self._call(lambda: self._client.batches.retrieve(batch_id))).status not in _FINISHED:
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_POLL)
        faults = (batch.errors and batch.errors.data) or []
        if full := next((each for each in faults if _QUEUE_FULL.search(f"{each.code} {each.message}")), None):
            raise _QueueFull(self._endpoint.redact(str(full.message)))
        results: dict[str, Reply | Exception] = {}
        # A job that expired or was cancelled has still written, and billed, a part of its replies.
        for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
            content = await self._call(partial(self._client.files.content, file_id))
            results.update(self._read(content.content, job))
        job.limits = {name: limit for name, limit in job.limits.items() if isinstance(results.get(name), Reply)}
        self._save()
        if batch.status == "failed":
            reason = faults[0].message if faults else "no reason is given"
            raise FatalError(self._endpoint.redact(f"The batch job {batch_id} failed: {reason}"))
        return results

    async def _start(self, job: _Job) -> Batch:
        """Start the job, or find it: it may exist already, if a run died or a connection broke just as it was made."""
        for batch in (await self._client.batches.list(limit=100)).data:
            if batch.input_file_id == job.file_id:
                return batch
        return await self._client.batches.create(input_file_id=job.file_id, endpoint=_ROUTE, completion_window="24h")

    def _read(self, content: bytes, job: _Job) -> Iterator[tuple[str, Reply | Exception]]:
        for line in content.splitlines():
            try:
                row = json.loads(line)
                name, response = row["custom_id"], row["response"]
                limit, status, text = job.limits[name], int(response["status_code"]), json.dumps(response["body"])
            except (ValueError, KeyError, TypeError):
                continue  # The line holds no response, so its request is retried like any that the job did not reach.
            try:
                yield name, self._dialect.read(true_status(status, text), text, {}, limit)
            except (RetryableError, RequestFailed, FatalError) as error:
                yield name, error

    async def _call(self, call: Callable[[], Awaitable[T]]) -> T:
        """Call the API, with retries of its own: a request's retries would put the request into a second job."""
        try:
            return await retry(partial(self._attempt, call), lambda errors: len(errors) == _TRIES, FIRST_POLL)
        except FatalError as error:
            message = str(error)
        except (RetryableError, RequestFailed) as error:
            message = f"The Batch API at {self._endpoint.url} failed ({error}). A rerun picks up any open job."
        raise (JobStillOpen if any(job.limits for job in self._jobs) else FatalError)(message)

    async def _attempt(self, call: Callable[[], Awaitable[T]]) -> T:
        try:
            return await call()
        except openai.APIConnectionError:
            raise RetryableError("cannot connect") from None
        except openai.APIStatusError as error:
            if error.status_code in (400, 429) and _QUEUE_FULL.search(error.response.text):
                raise _QueueFull(self._dialect.error_message(error.response.text)) from None
            if error.status_code in (404, 405):
                raise RequestFailed(f"it has no such service, or has lost a job that {self._path} lists") from None
            raise self._dialect.error(error.status_code, error.response.text, error.response.headers) from None

    def _open_jobs(self) -> list[_Job]:
        try:
            jobs = msgspec.json.decode(self._path.read_bytes(), type=list[_Job])
        except FileNotFoundError:
            return []
        except msgspec.MsgspecError as error:
            remedy = "Restore it, or remove it to give up its jobs."
            raise FatalError(f"{self._path} is damaged ({error}). {remedy}") from None
        for job in jobs:
            job.made = job.made or self._path.stat().st_mtime
            job.limits = {name: limit for name, limit in job.limits.items() if not self._is_stored(job, name)}
        return jobs

    def _is_stored(self, job: _Job, request_id: str) -> bool:
        """Tell whether the cache has what the job gave for a request, be it an answer or a failure."""
        answer = self._cache.find(request_id, job.limits[request_id])
        return answer is not None or self._cache.has_row_since(request_id, job.made)

    def _save(self) -> None:
        if jobs := [job for job in self._jobs if job.limits]:
            write_bytes(self._path, msgspec.json.encode(jobs))
        else:
            self._path.unlink(missing_ok=True)
