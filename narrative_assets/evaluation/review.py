"""Has a chat model review sampled plays: of stored worlds, into `reviews`, or of any worlds, for their scores alone."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import duckdb
import polars as pl
from msgspec.structs import replace

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.reviewer import Play, Reviewer
from narrative_assets.generation.configs import brief_of, stored_configs
from narrative_assets.generation.writers.model import Usage
from narrative_assets.parallel import Progress, silently
from narrative_assets.quality.brief import Brief
from narrative_assets.reading import load
from narrative_assets.settings import ReviewSettings, WriterSettings
from narrative_assets.store.lookup import documents_of
from narrative_assets.store.queries import CANDIDATES, sql_error
from narrative_assets.store.schema.reviews import REVIEWS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import World

_KEY = ["world_id", "play"]
# `[review]` has defaults of its own for these.
_NOT_INHERITED = ("temperature", "max_tokens", "structured")


def review(store: TableStore, flags: Mapping[str, Any], progress: Progress = silently) -> pl.DataFrame:
    """Review a sample of the stored worlds, and give this run's rows of `reviews`. `flags` override `[review]`.

    A stored reply is never asked for again. A run that is stopped, as by the cap on cost, keeps its reviews so far.
    """
    reviewer = Reviewer.of(store, flags)
    store.forget_if_missing(REVIEWS, str(reviewer.labels["recipe"]))
    labels, chosen = reviewer.labels, _chosen(store, reviewer.settings)
    batches = dict(chosen.select("world_id", "batch").iter_rows())
    failed = set(store.read(REVIEWS, labels["recipe"], *_KEY, where=pl.col("status") == "failed").iter_rows())
    plays = [play._replace(failed_before=(play.world_id, play.number) in failed) for play in _plays(reviewer, chosen)]
    rows, began = [], time.time()
    try:
        for row in reviewer.read(plays, progress):
            rows.append(row | labels | {"batch": batches[row["world_id"]], "reviewed": began})
    finally:
        made = REVIEWS.frame(rows).sort(_KEY)
        if rows:
            _keep(store, labels["recipe"], made)
    return made


def estimate_review(store: TableStore, flags: Mapping[str, Any]) -> Usage:
    """Estimate the most that `review` would use, without asking the model or changing the store."""
    reviewer = Reviewer.of(store, flags)
    return reviewer.estimate(_plays(reviewer, _chosen(store, reviewer.settings)))


def review_worlds(
    store: TableStore,
    settings_or_flags: Mapping[str, Any] | WriterSettings,
    items: Sequence[tuple[World, Brief]],
    plays: int = 1,
    progress: Progress = silently,
) -> list[float | None]:
    """Give each world's mean score from 1 to 5, or None if no reply about it could be read.

    The worlds need not be in any corpus, and `reviews` gains no row: the store serves as the cache and the cap. Flags
    override `[review]`, and a writer's whole settings take the place of both `[review]` and `[writer]`.
    """
    if isinstance(settings_or_flags, WriterSettings):
        table = ReviewSettings(max_characters=store.settings.review.max_characters)
        store = TableStore(store.root, replace(store.settings, writer=settings_or_flags, review=table))
        settings_or_flags = {key: getattr(settings_or_flags, key) for key in _NOT_INHERITED}
    reviewer = Reviewer.of(store, {**settings_or_flags, "plays": plays})
    asked = [play for n, (world, brief) in enumerate(items) for play in reviewer.plays_of(str(n), world, brief)]
    scores = defaultdict(list)
    for row in reviewer.read(asked, progress):
        if row["status"] == "ok":
            scores[int(row["world_id"])].append(row["score"])
    return [fmean(scores[n]) if scores[n] else None for n in range(len(items))]


def summary(rows: pl.DataFrame) -> str:
    """Say in a line what a run's rows of `reviews` came to."""
    scored, others = rows.filter(status="ok"), rows.filter(pl.col("status") != "ok")["status"].value_counts()
    counts = [f"{scored.height:,} scored", *(f"{count:,} {status}" for status, count in sorted(others.iter_rows()))]
    line = f"Worlds: {rows['world_id'].n_unique():,}. Plays: {', '.join(counts)}."
    if scored.is_empty():
        return line
    mean, found = fmean(scored["score"]), scored["quotes_found"].sum()
    return f"{line} Mean score: {mean:.2f} of 5. Quotes found in the transcript: {found:,} of {4 * scored.height:,}."


def _chosen(store: TableStore, settings: ReviewSettings) -> pl.DataFrame:
    """Take the first worlds in a seeded order, so that a larger sample holds the smaller one."""
    query = (
        f"SELECT batch, world_id, config_id FROM ({CANDIDATES}) WHERE playable AND ({settings.where or 'true'}\n)"
        " QUALIFY row_number() OVER (PARTITION BY world_id ORDER BY batch) = 1"
        f" ORDER BY md5(world_id || '{store.settings.seed}') LIMIT {settings.worlds}"
    )
    with store.connect() as connection:
        try:
            chosen = pl.DataFrame(connection.sql(query))
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise NarrativeError(f"Cannot select the worlds: {sql_error(error)}") from error
    if chosen.is_empty():
        raise NarrativeError(f"There is nothing to review: no playable world meets `{settings.where or 'true'}`.")
    return chosen


def _plays(reviewer: Reviewer, chosen: pl.DataFrame) -> list[Play]:
    plays: list[Play] = []
    for (batch,), worlds in chosen.group_by("batch", maintain_order=True):
        configs = {config.config_id: config for config in stored_configs(reviewer.store, batch)}
        documents = documents_of(reviewer.store, batch, worlds["world_id"].to_list())
        for _, world_id, config_id in worlds.iter_rows():
            config = configs.get(config_id)
            brief, tone = (brief_of(config), config.tone) if config else (Brief(), "")
            sampled = reviewer.plays_of(world_id, load(documents[world_id].encode()), brief, tone)
            plays += [play._replace(config_id=config_id) for play in sampled]
    return plays


def _keep(store: TableStore, recipe: str, made: pl.DataFrame) -> None:
    """Merge a run's rows into its recipe's file. A failed request does not displace an answer."""
    with store.lock(f"reviews-{recipe}"):
        rows = pl.concat([made, store.read(REVIEWS, recipe)]).sort(pl.col("status") == "failed", maintain_order=True)
        store.write(REVIEWS, recipe, rows.unique(_KEY, keep="first").sort(_KEY))
