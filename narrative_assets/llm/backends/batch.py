"""OpenAI's Batch API. A job is paid for once it is made, so it is on record before that, and a rerun picks it up."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Final, TypeVar

import msgspec
import openai
from msgspec import Struct
from openai.types import Batch

from narrative_assets.llm.backends.endpoint import endpoint_for
from narrative_assets.llm.backends.openai import ChatDialect, client_for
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


class _Job(Struct):
    """A job on record. `limits` has the token limit of each request whose reply is still to be collected."""

    file_id: str
    limits: dict[str, int]
    batch_id: str | None = None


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

    async def complete(self, request_id: str, request: Request) -> Reply:
        """Put the request into a job, unless it is in one, and wait for the job's end."""
        job = self._job_of.get(request_id) or await self._batcher.submit(request_id, request)
        if job.file_id not in self._results:
            self._results[job.file_id] = asyncio.create_task(self._collect(job))
        result = (await asyncio.shield(self._results[job.file_id])).get(request_id)
        del self._job_of[request_id]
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
        for members, content in self._files(group):
            upload = partial(self._client.files.create, file=("requests.jsonl", content), purpose="batch")
            file = await self._call(upload)
            job = _Job(file.id, {each.request_id: each.request.max_tokens for each in members})
            self._jobs.append(job)
            self._job_of.update(dict.fromkeys(job.limits, job))
            self._save()
            for each in members:
                each.result.set_result(job)

    def _files(self, group: list[Queued[_Job]]) -> Iterator[tuple[list[Queued[_Job]], bytes]]:
        members: list[Queued[_Job]] = []
        content = bytearray()
        for each in group:
            body = self._dialect.body(each.request)
            line = msgspec.json.encode({"custom_id": each.request_id, "method": "POST", "url": _ROUTE, "body": body})
            if members and (len(members) == MAX_REQUESTS or len(content) + len(line) >= MAX_BYTES):
                yield members, bytes(content)
                members, content = [], bytearray()
            members.append(each)
            content += line + b"\n"
        if members:
            yield members, bytes(content)

    async def _collect(self, job: _Job) -> dict[str, Reply | Exception]:
        if job.batch_id is None:
            job.batch_id = (await self._call(lambda: self._start(job))).id
            self._save()
        batch_id, pause = job.batch_id, FIRST_POLL
        log.warning("Waiting for batch job %s (%d requests). A rerun picks it up again.", batch_id, len(job.limits))
        while (batch := await self._call(lambda: self._client.batches.retrieve(batch_id))).status not in _FINISHED:
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_POLL)
        results: dict[str, Reply | Exception] = {}
        # A job that expired or was cancelled has still written, and billed, a part of its replies.
        for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
            content = await self._call(partial(self._client.files.content, file_id))
            results.update(self._read(content.content, job))
        job.limits = {name: limit for name, limit in job.limits.items() if isinstance(results.get(name), Reply)}
        self._save()
        if batch.status == "failed":
            reasons = [error.message for error in (batch.errors and batch.errors.data) or []]
            raise FatalError(self._endpoint.redact(f"The batch job {batch_id} failed: {next(iter(reasons), None)}"))
        return results

    async def _start(self, job: _Job) -> Batch:
        """Start the job, or find it: it may exist already, if a run died or a connection broke just as it was made."""
        for batch in (await self._client.batches.list(limit=100)).data:
            if batch.input_file_id == job.file_id:
                return batch
        return await self._client.batches.create(input_file_id=job.file_id, endpoint=_ROUTE, completion_window="24h")

    def _read(self, content: bytes, job: _Job) -> Iterator[tuple[str, Reply | Exception]]:
        dialect = self._dialect
        for line in map(json.loads, filter(bytes.strip, content.splitlines())):
            name, response = line["custom_id"], line.get("response")
            if response and name in job.limits:
                status, text, limit = response["status_code"], json.dumps(response["body"]), job.limits[name]
                try:
                    reply = dialect.reply(text, limit) if status == 200 else dialect.refusal(status, text, limit)
                    yield name, reply or dialect.error(status, text, {})
                except RetryableError as error:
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
            job.limits = {name: limit for name, limit in job.limits.items() if not self._cache.find(name, limit)}
        return jobs

    def _save(self) -> None:
        if jobs := [job for job in self._jobs if job.limits]:
            write_bytes(self._path, msgspec.json.encode(jobs))
        else:
            self._path.unlink(missing_ok=True)
