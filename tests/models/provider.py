"""A loopback server that speaks OpenAI's chat and Batch APIs, and misbehaves on request."""

import email
import json
import threading
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROMPT_TOKENS, COMPLETION_TOKENS = 700, 1000


@dataclass
class Answer:
    """`body` is JSON, or bytes to send as they are. `short` breaks the connection partway through them."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    short: bool = False
    fills_limit: bool = False


def says(content, finish="stop", **message):
    usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return Answer({"choices": [choice], "usage": usage}, fills_limit=finish == "length")


def counted(answer, prompt=PROMPT_TOKENS, completion=COMPLETION_TOKENS, **more):
    """The same answer with counts of the test's own, which the server leaves as they are."""
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, **more}
    return Answer(answer.body | {"usage": usage})


def fails(status, message="it went wrong", code=None, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer({"error": {"message": message, "code": code}}, status, named)


class Provider(ThreadingHTTPServer):
    """`respond(body, tries)` gives the Answer to a chat request that has been seen `tries` times before."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.headers, self.tries = [], [], Counter()
        self.files, self.jobs, self.poll_failures = {}, {}, []
        self.finish = lambda lines: ("completed", lines)
        self.pages, self.queue_limit = {}, None
        self.closing, self.guard = threading.Event(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def hang(self):
        self.closing.wait()
        return Answer(b"")

    def chat(self, body):
        with self.guard:
            key = json.dumps([body["messages"], body.get("seed")])
            tries = self.tries[key]
            self.tries[key] += 1
            self.bodies.append(body)
        answer = self.respond(body, tries)
        if answer.fills_limit:
            return counted(answer, completion=body.get("max_tokens", body.get("max_completion_tokens")))
        return answer

    def enqueue(self, job):
        """Fails a job that would pass `queue_limit`, as OpenAI does."""
        running = [each for each in self.jobs.values() if each["status"] == "in_progress"]
        lines = [line for each in running for line in self.files[each["input_file_id"]].splitlines()]
        queued = sum(len(turn["content"]) for line in lines for turn in json.loads(line)["body"]["messages"]) // 4
        if self.queue_limit is not None and queued > self.queue_limit:
            message = f"Enqueued token limit reached for m. Limit: {self.queue_limit:,} enqueued tokens."
            job |= {"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded", "message": message}]}}

    def job(self, name):
        """`finish(lines)` gives a job's status and the requests that it got to."""
        job = self.jobs[name]
        if job["status"] == "in_progress":
            job["status"], lines = self.finish(
                [json.loads(line) for line in self.files[job["input_file_id"]].splitlines()]
            )
            for line in reversed(lines):
                answer = self.chat(line["body"])
                result = {
                    "custom_id": line["custom_id"],
                    "response": {"status_code": answer.status, "body": answer.body},
                }
                kind = "output_file_id" if answer.status == 200 else "error_file_id"
                job[kind] = f"{name}-{kind}"
                self.files[job[kind]] = self.files.get(job[kind], b"") + json.dumps(result).encode() + b"\n"
        return job

    def handle_error(self, request, client_address):
        """A client that hangs up is part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, data = self.server, self.rfile.read(int(self.headers["content-length"]))
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        if self.path == "/v1/chat/completions":
            self._send(server.chat(json.loads(data)))
        elif self.path == "/v1/files":
            form = email.message_from_bytes(f"content-type: {self.headers['content-type']}\n\n".encode() + data)
            name = f"file-{len(server.files)}"
            server.files[name] = next(part.get_payload(decode=True) for part in form.walk() if part.get_filename())
            self._send(Answer({"id": name}))
        elif self.path == "/v1/batches":
            name = f"batch-{len(server.jobs)}"
            server.jobs[name] = json.loads(data) | {"id": name, "status": "in_progress"}
            server.enqueue(server.jobs[name])
            self._send(Answer(server.jobs[name]))
        else:
            self._send(fails(404, "no such path"))

    def do_GET(self):
        if not self.path.startswith(("/v1/files", "/v1/batches")):
            page = self.server.pages.get(self.path)
            return self._send(Answer(page) if page else fails(404, "no such path"))
        kind, *name = self.path.partition("?")[0].split("/")[2:]
        if kind == "files":
            self._send(Answer(self.server.files[name[0]]))
        elif name and self.server.poll_failures:
            self._send(self.server.poll_failures.pop())
        else:
            self._send(Answer(self.server.job(name[0]) if name else {"data": list(self.server.jobs.values())}))

    def _send(self, answer):
        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if answer.short else data)
        self.close_connection = answer.short

    def log_message(self, *arguments):
        """Silent."""
