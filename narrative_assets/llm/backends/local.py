"""A Hugging Face model or a checkpoint folder, run in this process on several requests at once."""

import asyncio
import hashlib
import importlib.util
import threading
from pathlib import Path

from narrative_assets.llm.batching import Batcher, Waiting
from narrative_assets.llm.errors import FatalError, RequestFailed
from narrative_assets.llm.types import Reply, Request
from narrative_assets.settings import WriterSettings

_LULL = 0.05
_NEEDED = ("torch", "transformers", "llguidance")
_MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model")
# A checkpoint gains figures once it has been measured, and is the same model still.
_FIGURES_FILE = "checkpoint.json"
_SAMPLES, _SAMPLE_BYTES = 256, 65_536


def fingerprint(model: str) -> str:
    """A folder is known by what it holds, since training writes new weights under the old name."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return model
    digest = hashlib.sha256()
    files = (path for path in folder.iterdir() if path.suffix in _MODEL_FILES and path.name != _FIGURES_FILE)
    for path in sorted(path for path in files if path.is_file()):
        size = path.stat().st_size
        digest.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            # Reading all of a large model before each batch would take minutes, and training changes every part.
            for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


class LocalModel:
    """The weights are loaded at the first request that the journal cannot answer."""

    def __init__(self, writer: WriterSettings) -> None:
        self._writer = writer
        self._gatherer: Batcher[Reply | RequestFailed] = Batcher(self._serve, _LULL)
        self._closed = threading.Event()

    async def answer(self, request_id: str, request: Request) -> Reply:
        result = await self._gatherer.submit(request_id, request)
        if isinstance(result, RequestFailed):
            raise result
        return result

    def is_open(self, request_id: str) -> bool:
        return False

    async def close(self) -> None:
        self._closed.set()

    async def _serve(self, group: list[Waiting[Reply | RequestFailed]]) -> None:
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
