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

from narrative_assets.llm.backends.openai import Server
from narrative_assets.llm.batching import Batcher, Waiting
from narrative_assets.llm.cache import ReplyCache
from narrative_assets.llm.errors import FatalError, JobStillOpen, RequestFailed, RetryableError
from narrative_assets.llm.types import BATCH_RATE, Reply, Request
from narrative_assets.store.files import write_bytes

T = TypeVar("T")
log = logging.getLogger(__name__)

MOST_REQUESTS, MOST_BYTES = 50_000, 200_000_000
LULL, FIRST_POLL, LONGEST_POLL = 1.0, 1.0, 60.0
_ROUTE: Final = "/v1/chat/completions"
_OVER = ("completed", "expired", "cancelled", "failed")
_TRIES = 10


class _Job(Struct):
    """`limits` has the token limit of each request whose reply is still to be collected."""

    file_id: str
    limits: dict[str, int]
    batch_id: str | None = None


class BatchApi:
    """Unless it is to `submit`, it collects only what earlier runs left with the server, and asks the rest directly."""

    def __init__(self, server: Server, journal: ReplyCache, identity: str, submit: bool) -> None:
        self._server, self._journal, self._submit = server, journal, submit
        self._path = journal.path.with_name(f"{journal.part}.{identity}.jobs.json")
        self._jobs = self._open_jobs()
        self._job_of = {request_id: job for job in self._jobs for request_id in job.limits}
        self._results: dict[str, asyncio.Task[dict[str, Reply | Exception]]] = {}
        self._gatherer: Batcher[_Job] = Batcher(self._upload, LULL)

    async def answer(self, request_id: str, request: Request) -> Reply:
        job = self._job_of.get(request_id)
        if job is None and not self._submit:
            return await self._server.answer(request_id, request)
        job = job or await self._gatherer.submit(request_id, request)
        if job.file_id not in self._results:
            self._results[job.file_id] = asyncio.create_task(self._collect(job))
        result = (await asyncio.shield(self._results[job.file_id])).get(request_id)
        del self._job_of[request_id]
        if isinstance(result, Reply):
            return result
        raise result or RetryableError("the batch job ended before it came to this request")

    def is_open(self, request_id: str) -> bool:
        return request_id in self._job_of

    async def close(self) -> None:
        self._jobs = self._open_jobs()
        self._save()
        await self._server.close()

    async def _upload(self, group: list[Waiting[_Job]]) -> None:
        for members, content in self._files(group):
            upload = partial(self._server.client.files.create, file=("requests.jsonl", content), purpose="batch")
            file = await self._call(upload)
            job = _Job(file.id, {each.request_id: each.request.max_tokens for each in members})
            self._jobs.append(job)
            self._job_of.update(dict.fromkeys(job.limits, job))
            self._save()
            for each in members:
                each.result.set_result(job)

    def _files(self, group: list[Waiting[_Job]]) -> Iterator[tuple[list[Waiting[_Job]], bytes]]:
        members: list[Waiting[_Job]] = []
        content = bytearray()
        for each in group:
            body = self._server.dialect.body(each.request)
            line = msgspec.json.encode({"custom_id": each.request_id, "method": "POST", "url": _ROUTE, "body": body})
            if members and (len(members) == MOST_REQUESTS or len(content) + len(line) >= MOST_BYTES):
                yield members, bytes(content)
                members, content = [], bytearray()
            members.append(each)
            content += line + b"\n"
        if members:
            yield members, bytes(content)

    async def _collect(self, job: _Job) -> dict[str, Reply | Exception]:
        client = self._server.client
        if job.batch_id is None:
            job.batch_id = (await self._call(lambda: self._start(job))).id
            self._save()
        batch_id, pause = job.batch_id, FIRST_POLL
        log.warning("Waiting for batch job %s (%d requests). A rerun picks it up again.", batch_id, len(job.limits))
        while (batch := await self._call(lambda: client.batches.retrieve(batch_id))).status not in _OVER:
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_POLL)
        results: dict[str, Reply | Exception] = {}
        # A job that expired or was cancelled has still written, and billed, a part of its replies.
        for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
            content = await self._call(partial(client.files.content, file_id))
            results.update(self._read(content.content, job))
        job.limits = {name: limit for name, limit in job.limits.items() if isinstance(results.get(name), Reply)}
        self._save()
        if batch.status == "failed":
            reasons = [error.message for error in (batch.errors and batch.errors.data) or []]
            raise FatalError(
                self._server.endpoint.redact(f"The batch job {batch_id} failed: {next(iter(reasons), None)}")
            )
        return results

    async def _start(self, job: _Job) -> Batch:
        """The job may exist already, if a run died or a connection broke just as it was made."""
        batches = self._server.client.batches
        for batch in (await batches.list(limit=100)).data:
            if batch.input_file_id == job.file_id:
                return batch
        return await batches.create(input_file_id=job.file_id, endpoint=_ROUTE, completion_window="24h")

    def _read(self, content: bytes, job: _Job) -> Iterator[tuple[str, Reply | Exception]]:
        dialect = self._server.dialect
        for line in map(json.loads, filter(bytes.strip, content.splitlines())):
            name, response = line["custom_id"], line.get("response")
            if response and name in job.limits:
                status, text, limit = response["status_code"], json.dumps(response["body"]), job.limits[name]
                try:
                    reply = dialect.reply(text, limit, BATCH_RATE) if status == 200 else None
                except RetryableError as setback:
                    yield name, setback
                else:
                    yield name, reply or dialect.refusal(status, text, limit) or dialect.fault(status, text, {})

    async def _call(self, call: Callable[[], Awaitable[T]]) -> T:
        """Its faults never reach a request's own retries, which would put the request into a second job."""
        for tries in range(_TRIES):
            try:
                return await call()
            except openai.APIConnectionError:
                fault: Exception = RetryableError("cannot connect")
            except openai.APIStatusError as error:
                fault = self._server.dialect.fault(error.status_code, error.response.text, error.response.headers)
                if error.status_code in (404, 405):
                    fault = RequestFailed(f"it has no such service, or has lost a job that {self._path} lists")
            if not isinstance(fault, RetryableError):
                break
            await asyncio.sleep(min(FIRST_POLL * 2**tries, LONGEST_POLL))
        failure = f"The Batch API at {self._server.endpoint.url} failed ({fault}). A rerun picks up any open job."
        is_open = any(job.limits for job in self._jobs)
        raise (JobStillOpen if is_open else FatalError)(str(fault) if isinstance(fault, FatalError) else failure)

    def _open_jobs(self) -> list[_Job]:
        try:
            jobs = msgspec.json.decode(self._path.read_bytes(), type=list[_Job])
        except FileNotFoundError:
            return []
        except msgspec.MsgspecError as error:
            raise FatalError(
                f"{self._path} is damaged ({error}). Restore it, or remove it to give up its jobs."
            ) from None
        for job in jobs:
            job.limits = {name: limit for name, limit in job.limits.items() if not self._journal.find(name, limit)}
        return jobs

    def _save(self) -> None:
        if jobs := [job for job in self._jobs if job.limits]:
            write_bytes(self._path, msgspec.json.encode(jobs))
        else:
            self._path.unlink(missing_ok=True)
