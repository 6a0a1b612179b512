"""A Hugging Face model or a checkpoint folder, run in this process on several requests at once."""

import asyncio
import hashlib
import importlib.util
import threading
from pathlib import Path

from narrative_assets.llm.batching import Batcher, Queued
from narrative_assets.llm.errors import FatalError, RequestFailed
from narrative_assets.llm.types import Backend, Reply, Request
from narrative_assets.settings import WriterSettings

_LINGER = 0.05
_NEEDED = ("torch", "transformers", "llguidance")
_MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model")
# A checkpoint gains metrics once it has been measured, and is the same model still.
_METRICS_FILE = "checkpoint.json"
_SAMPLES, _SAMPLE_BYTES = 256, 65_536


def fingerprint(model: str) -> str:
    """Identify a model: by name, or a folder by a hash of its files, since training overwrites the weights in it."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return model
    digest = hashlib.sha256()
    files = (path for path in folder.iterdir() if path.suffix in _MODEL_FILES and path.name != _METRICS_FILE)
    for path in sorted(path for path in files if path.is_file()):
        size = path.stat().st_size
        digest.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            # Reading all of a large model before each batch would take minutes, and training changes every part.
            for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


class LocalBackend(Backend):
    """Decodes requests in batches. The weights are loaded at the first request that the cache cannot answer."""

    def __init__(self, writer: WriterSettings) -> None:
        self._writer, self._closed = writer, threading.Event()
        self._batcher: Batcher[Reply | RequestFailed] = Batcher(self._serve, _LINGER)

    async def complete(self, request_id: str, request: Request) -> Reply:
        """Queue the request for the next batch, and wait for its reply."""
        result = await self._batcher.submit(request_id, request)
        if isinstance(result, RequestFailed):
            raise result
        return result

    async def close(self) -> None:
        """Stop the decoding at its next token."""
        self._closed.set()

    async def _serve(self, group: list[Queued[Reply | RequestFailed]]) -> None:
        if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
            raise FatalError(f"The local writer needs {missing[0]}. In the project's folder: pip install '.[train]'")
        loop = asyncio.get_running_loop()

        def deliver(index: int, result: Reply | RequestFailed) -> None:
            if not group[index].result.done():
                group[index].result.set_result(result)

        def write() -> None:
            from narrative_assets.llm.backends.sampling import load, sample

            model = load(self._writer.model, fingerprint(self._writer.model))
            for finished in sample(model, [each.request for each in group], self._writer.temperature, self._closed):
                loop.call_soon_threadsafe(deliver, *finished)

        await asyncio.to_thread(write)
