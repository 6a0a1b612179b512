"""The model that reviews: its settings, and its requests through the store's cache, limits and cap."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.review_prompt import SCHEMA, prompt_hash, read_review, request_text, review_messages
from narrative_assets.evaluation.transcripts import Transcript, sample_transcripts
from narrative_assets.generation.writers.model import Usage
from narrative_assets.generation.writers.registry import MODEL_WRITERS, with_flags
from narrative_assets.llm.cache import CachedReply, ReplyCache, open_cache
from narrative_assets.llm.client import (
    LLMClient,
    RequestTag,
    model_fingerprint,
    reasoning_room,
    request_id_of,
    run_with_client,
)
from narrative_assets.llm.errors import FatalError, RequestFailed
from narrative_assets.llm.types import BATCH_RATE, Request
from narrative_assets.parallel import Progress
from narrative_assets.quality.brief import Brief
from narrative_assets.settings import ReviewSettings, WriterSettings, origin
from narrative_assets.store.schema.generation import REQUESTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import World, content_id

# The part of `requests` that holds the replies, and the lock of whoever adds to it.
REVIEW = "review"


class Play(NamedTuple):
    """A play to review, and the request that asks for it."""

    world_id: str
    number: int
    transcript: Transcript
    request: Request
    config_id: int | None = None
    failed_before: bool = False


@dataclass(frozen=True)
class Reviewer:
    """A chat model, and the settings of one run of reviews."""

    store: TableStore
    settings: ReviewSettings
    writer: WriterSettings

    @classmethod
    def of(cls, store: TableStore, flags: Mapping[str, Any]) -> "Reviewer":
        """Lay flags over `[review]`, and that over `[writer]`. A flag that is None was not given."""
        usual, given = store.settings.writer, {key: value for key, value in flags.items() if value is not None}
        try:
            settings = msgspec.convert(asdict(_applicable(store, given)) | given, ReviewSettings)
        except msgspec.ValidationError as error:
            raise NarrativeError(f"Bad review option: {str(error).replace('`$.', '`')}.") from None
        if (settings.name or usual.name) not in MODEL_WRITERS or not (settings.model or usual.model):
            raise NarrativeError(
                "A review needs a chat model. Give --writer openai or --writer local with --model, "
                "or set `name` and `model` under [review] in narrative.toml."
            )
        shared = {key: value for key, value in asdict(settings).items() if key in WriterSettings.__struct_fields__}
        return cls(store, settings, with_flags(replace(usual, mode="draft"), shared))

    @property
    def labels(self) -> dict[str, str]:
        """The columns that say who made a review, and how."""
        prompt = prompt_hash(self.settings.max_characters)
        recipe = content_id(msgspec.json.encode([model_fingerprint(self.writer), prompt, self.writer.structured]))
        return {"model": self.writer.model, "prompt_hash": prompt, "recipe": recipe}

    def plays_of(self, world_id: str, world: World, brief: Brief, tone: str = "") -> list[Play]:
        """Sample a world's plays, and make the request for each."""
        settings, seed = self.settings, self.store.settings.seed
        asked, schema = request_text(world.title, brief, tone), SCHEMA if self.writer.structured else None
        return [
            Play(world_id, number, each, Request(review_messages(asked, each.text), self.writer.max_tokens, 0, schema))
            for number, each in enumerate(sample_transcripts(world, settings.plays, seed, settings.max_characters))
        ]

    def read(self, plays: Sequence[Play], progress: Progress) -> Iterator[dict[str, Any]]:
        """Yield each play's columns of `reviews`. Raises FatalError, after those so far, if the model cannot go on."""
        rows: list[dict[str, Any]] = []

        async def work(client: LLMClient, item: tuple[str, list[Play]]) -> None:
            request_id, (first, *_) = item
            try:
                tag = RequestTag(first.world_id, first.config_id, first.failed_before)
                found = _findings(await client.ask(first.request, tag), first.transcript)
            except RequestFailed as fault:
                found = {"status": "failed", "error": str(fault)}
            found |= {"request_id": request_id, "transcript": first.transcript.text}
            for play in item[1]:
                rows.append({"world_id": play.world_id, "play": play.number, "shortened": play.transcript.shortened})
                rows[-1] |= found

        try:
            with self.store.lock(f"generations-{REVIEW}"), open_cache(self.store, REVIEW) as cache:
                run_with_client(self.store, self.writer, cache, list(self._by_request(plays).items()), work, progress)
        except (FatalError, KeyboardInterrupt):
            yield from rows
            raise
        yield from rows
        if rows and all(row["status"] == "failed" for row in rows):
            raise FatalError(f"Every request to {self.writer.model} failed, the first with: {rows[0]['error']}")

    def estimate(self, plays: Sequence[Play]) -> Usage:
        """Estimate what the requests that have no stored reply would use, if each reply reached its limit."""
        entries = msgspec.convert(self.store.read(REQUESTS, REVIEW).to_dicts(), list[CachedReply])
        cache, writer = ReplyCache(REVIEW, self.store.path(REQUESTS, REVIEW), entries, exact=False), self.writer
        owed = [same[0] for name, same in self._by_request(plays).items() if not cache.find(name, writer.reply_limit)]
        most = writer.max_tokens + reasoning_room(self.store, writer).tokens
        asked, written = sum(play.request.likely_prompt_tokens for play in owed), len(owed) * most
        cost = writer.price.of(asked, written) * (BATCH_RATE if writer.batch_api else 1) if writer.price else None
        return Usage(len(owed), asked, written, cost)

    def _by_request(self, plays: Sequence[Play]) -> dict[str, list[Play]]:
        """Group plays that read the same, which would each be paid for if they were sent at once."""
        model, groups = model_fingerprint(self.writer), defaultdict(list)
        for play in plays:
            groups[request_id_of(model, play.request)].append(play)
        return groups


def _applicable(store: TableStore, flags: Mapping[str, Any]) -> ReviewSettings:
    """Give `[review]` without what belongs to its own server, if the flags name another or a local model."""
    table = store.settings.review
    if flags.get("name") == "local":
        return replace(table, base_url=None, api_key_env=None, batch_api=None)
    own, asked = table.base_url or store.settings.writer.base_url, flags.get("base_url")
    try:
        moved = asked is not None and len({origin(url) if url else None for url in (own, asked)}) > 1
    except ValueError as error:
        raise NarrativeError(f"Bad review option: {error}.") from None
    return replace(table, api_key_env=None, extra_headers=None, context_tokens=None) if moved else table


def _findings(answer: CachedReply, transcript: Transcript) -> dict[str, Any]:
    if answer.status != "ok":
        return {"status": answer.status, "error": answer.error, "reply": answer.reply}
    return read_review(answer.reply, transcript.text) | {"reply": answer.reply}
