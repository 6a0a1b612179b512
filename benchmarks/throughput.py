"""How near the `openai` writer comes to keeping 64 requests under way, against a server that takes a fixed time.

The clock covers the whole of `generate` in draft mode: prompts, the budget, the journal, judging each reply to see
whether it needs repair, and writing the tables. The ideal is the server's time for each round of 64, and nothing else.
"""

import asyncio
import json
import multiprocessing
import socket
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from narrative_assets.generation import procedural
from narrative_assets.generation.configs import config_space, stored_configs
from narrative_assets.generation.prompts import messages_for
from narrative_assets.pipeline.stages.configs import fill_configs
from narrative_assets.pipeline.stages.generate import generate
from narrative_assets.settings import Price, WriterSettings
from narrative_assets.store.schema.generation import REQUESTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.drafts.schema import draft_json

CONCURRENCY, ROUNDS, BAR = 64, 10, 0.8
# A hosted model takes far longer than this over a draft, so the bar is harder here than in use.
SECONDS_PER_REPLY = 3.0


def serve(listener: socket.socket, drafts: dict[str, str]) -> None:
    """Answers each commission with its own procedural draft."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while await reader.readline():
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = json.loads(await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0])))
            await asyncio.sleep(SECONDS_PER_REPLY)
            choice = {"message": {"content": drafts[body["messages"][1]["content"]]}, "finish_reason": "stop"}
            data = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}).encode()
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(data), data))
        writer.close()

    async def forever() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=4 * CONCURRENCY)).serve_forever()

    asyncio.run(forever())


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        store, drafts = TableStore.create(Path(folder)), {}
        catalogue = config_space(store).catalogue
        for batch, count in (("0000", CONCURRENCY * ROUNDS), ("0001", 1)):
            fill_configs(store, batch, count)
            for config in stored_configs(store, batch):
                drafts[messages_for(config)[1]["content"]] = draft_json(procedural.write_draft(config, 0, catalogue))
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(listener, drafts))
        server.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        writer = WriterSettings(name="openai", model="m", base_url=url, concurrency=CONCURRENCY)
        writer = msgspec.structs.replace(writer, prices={"m": Price(1, 1)}, max_cost=1000)
        try:
            generate(store, "0001", writer=writer)  # Loads the SDK and the compiled engine.
            began = time.perf_counter()
            generate(store, "0000", writer=writer)
            seconds = time.perf_counter() - began
        finally:
            server.kill()
        replies = store.read(REQUESTS, "0000", "request_id").height
    ideal = replies / CONCURRENCY * SECONDS_PER_REPLY
    print(f"{replies} replies of {SECONDS_PER_REPLY:g} s, {CONCURRENCY} at once: {seconds:.1f} s, ideal {ideal:.1f} s")
    print(f"throughput: {ideal / seconds:.1%} of the ideal (bar {BAR:.0%})")
    return int(ideal / seconds < BAR)


if __name__ == "__main__":
    sys.exit(main())
