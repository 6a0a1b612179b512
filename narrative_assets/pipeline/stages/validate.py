"""Judges every stored reply of a batch. Changing the rubric judges them again, and asks no writer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import polars as pl

from narrative_assets.duplicates.causal_graph import causal_graph
from narrative_assets.engine import vm
from narrative_assets.engine.survey import Survey
from narrative_assets.generation.configs import brief_of, stored_configs
from narrative_assets.parallel import in_chunks
from narrative_assets.pipeline.stage import PerWorld, Playable, Stage, StageContext
from narrative_assets.quality.brief import Brief
from narrative_assets.quality.custom import rubric_fingerprint
from narrative_assets.quality.verdict import JUDGE_VERSION, Verdict, examine
from narrative_assets.reading import Reading, read
from narrative_assets.settings import SCORE_NAMES, Rubric
from narrative_assets.store.files import write_bytes
from narrative_assets.store.incremental import Frames
from narrative_assets.store.schema.generation import GENERATIONS, IMPORT_WRITER
from narrative_assets.store.schema.worlds import (
    CUSTOM_SCORES,
    DIAGNOSTICS,
    DOCUMENTS,
    ENCOUNTERS,
    ENDINGS,
    ORIGINS,
    TABLES,
    WORLDS,
)
from narrative_assets.store.table import Table
from narrative_assets.store.table_store import TableStore
from narrative_assets.store.verdicts import VERDICTS
from narrative_assets.storyworld.diagnostics import refusal
from narrative_assets.storyworld.model import World, content_id, scene_of, world_id
from narrative_assets.storyworld.scripts import plain_text
from narrative_assets.storyworld.writer import editor_json

Row: TypeAlias = dict[str, Any]

# A request that failed has nothing to judge. A file that cannot be read is still owed a reason.
_JUDGED = (pl.col("reply").is_not_null() | (pl.col("writer") == IMPORT_WRITER)) & pl.col("replaced").ne_missing(True)
_CARRIED = ("generation_id", "config_id", "writer", "model", "source")


def _run(context: StageContext) -> int:
    store, batch = context.store, context.batch

    def compute(missing: list[str], kept: Frames) -> Iterator[Frames]:
        briefs = {config.config_id: brief_of(config) for config in stored_configs(store, batch)}
        rows = store.read(GENERATIONS, batch, *_CARRIED, "reply", "error", where=pl.col("generation_id").is_in(missing))
        items = [(row, briefs.get(row["config_id"], Brief())) for row in rows.to_dicts()]
        known = set(kept[WORLDS]["world_id"])
        # Worlds that are only judged again have their later rows already.
        later = {
            stage.name: stage.per_world(store)
            for stage in context.later
            if stage.per_world and (known or not store.path(stage.tables[0], batch).exists())
        }
        judge = partial(_judge_chunk, store.settings.rubric, list(later.values()))
        for frames, ahead in in_chunks(judge, items, store.settings.workers, context.progress):
            for (name, work), made in zip(later.items(), ahead, strict=True):
                context.handover[name, work.recipe].append((set(frames[DOCUMENTS]["world_id"]) - known, made))
            new = ~pl.col("world_id").is_in(known.intersection(frames[WORLDS]["world_id"]))
            known.update(frames[WORLDS]["world_id"])
            yield {table: frame if table == ORIGINS else frame.filter(new) for table, frame in frames.items()}

    before = _verdicts_before(store, batch)
    judged = VERDICTS.update(store, batch, _recipe(store), partial(_keys, store, batch), compute)
    if before is not None:
        both = before.join(store.read(WORLDS, batch, "world_id", "accepted"), on="world_id", suffix="_now")
        lost, won = (
            both.filter(accepted=True, accepted_now=False).height,
            both.filter(accepted=False, accepted_now=True).height,
        )
        context.metadata["verdicts changed"] = lost + won
        context.note(
            f"batch {batch}: judged {judged:,} replies again, and {lost + won:,} verdicts changed "
            f"({lost:,} now rejected, {won:,} now accepted)"
        )
    context.metadata["accepted"] = store.read(WORLDS, batch, "accepted", where=pl.col("accepted")).height
    return judged


def has_old_verdicts(store: TableStore, batch: str) -> bool:
    """Say whether a batch was judged by another judge or another rubric than today's."""
    return VERDICTS.recipe(store, batch) not in (None, _recipe(store))


def is_judged(store: TableStore, batch: str) -> bool:
    """Say whether each of a batch's replies has a verdict, by whatever judge."""
    keys = VERDICTS.wanted_keys(store, batch, _keys)
    return VERDICTS.covers(store, batch, keys) or not (keys or store.path(WORLDS, batch).exists())


def accepted_attempts(store: TableStore, batch: str) -> set[str]:
    """List the attempts that are accepted, or were by an earlier release's judge, so that an upgrade buys no repair."""
    path = _accepted_earlier(store, batch)
    earlier = path.read_text(encoding="ascii", errors="replace").split() if path.exists() else []
    if store.damaged(batch, WORLDS, ORIGINS):
        return set(earlier)  # The writer then judges the others itself, before it asks for any repair.
    passed = store.read(WORLDS, batch, "world_id", where=pl.col("accepted"))
    return {*store.read(ORIGINS, batch).join(passed, on="world_id")["generation_id"], *earlier}


def _accepted_earlier(store: TableStore, batch: str) -> Path:
    return store.root / "journal" / "accepted-earlier" / f"{batch}.txt"


def _verdicts_before(store: TableStore, batch: str) -> pl.DataFrame | None:
    """Read the verdicts that are about to be replaced, if there are any."""
    if not has_old_verdicts(store, batch) or store.damaged(batch, WORLDS, ORIGINS):
        return None
    if not str(VERDICTS.recipe(store, batch)).startswith(f"{JUDGE_VERSION} "):
        write_bytes(_accepted_earlier(store, batch), "\n".join(sorted(accepted_attempts(store, batch))).encode())
    return store.read(WORLDS, batch, "world_id", "accepted")


def _recipe(store: TableStore) -> str:
    return f"{JUDGE_VERSION} {rubric_fingerprint(store.settings.rubric)}"


def _keys(store: TableStore, batch: str) -> list[str]:
    return store.read(GENERATIONS, batch, "generation_id", where=_JUDGED)["generation_id"].to_list()


def _judge_chunk(
    rubric: Rubric, later: Sequence[PerWorld], items: Sequence[tuple[Row, Brief]]
) -> tuple[Frames, list[Frames]]:
    """Give this stage's rows, and those of each later one."""
    rows: dict[Table, list[Row]] = defaultdict(list)
    seen, playables = set(), []
    for generation, brief in items:
        reading = _reading(generation)
        # What cannot be read has no content to hash, so each such reply or file keeps a row of its own.
        name = world_id(reading.world) if reading.world else content_id(generation["generation_id"].encode())
        rows[ORIGINS].append({"generation_id": generation["generation_id"], "world_id": name})
        if name in seen:
            continue
        seen.add(name)
        verdict, survey = examine(reading, brief, rubric)
        for table, row in _world_rows(generation, rubric, verdict, survey, _plot(reading)):
            rows[table].append(row | {"world_id": name})
        if survey is not None:
            world = survey.program.world
            document = _document(reading, world, name, generation)
            rows[DOCUMENTS].append({"world_id": name, "document": document})
            playables.append(Playable(name, document, world, (survey.program, survey.log, survey.states)))
    return {table: _frame(table, rows[table]) for table in TABLES}, [work.rows(playables) for work in later]


def _frame(table: Table, rows: list[Row]) -> pl.DataFrame:
    """Polars would make a Series of each list in a row, which costs many times more than reading it from JSON."""
    if table is DOCUMENTS:
        # A document stays UTF-8 all the way. As a Python string it would be widened, and narrowed again.
        documents = pl.Series("document", [row["document"] for row in rows], pl.Binary).cast(pl.String)
        return table.frame({"world_id": row["world_id"]} for row in rows).with_columns(documents)
    texts = pl.List(pl.String)
    lists = [name for name, dtype in table.schema.items() if dtype == texts]
    flat = [row | {name: msgspec.json.encode(row[name]).decode() for name in lists} for row in rows]
    frame = pl.from_dicts(flat, schema=table.schema | dict.fromkeys(lists, pl.String()))
    return frame.with_columns(pl.col(name).str.json_decode(texts) for name in lists)


def _reading(generation: Row) -> Reading:
    if generation["reply"] is not None:
        return read(generation["reply"])
    code, _, message = generation["error"].partition(": ")
    return Reading.without_json(refusal(code, message))


def _plot(reading: Reading) -> str | None:
    """Only a draft names its plot. In any other file, a key of that name could hold anything."""
    if reading.world is None or not reading.is_draft:
        return None
    return str(reading.world.extras.get(("world", ""), {}).get("plot", "")).strip() or None


def _world_rows(
    generation: Row, rubric: Rubric, verdict: Verdict, survey: Survey | None, plot: str | None
) -> Iterator[tuple[Table, Row]]:
    row = {key: generation[key] for key in _CARRIED} | {name: verdict.scores[name] for name in SCORE_NAMES}
    row |= verdict.metrics
    row |= {"accepted": verdict.accepted, "rejection": verdict.rejection, "reward": verdict.reward, "playable": False}
    yield from ((DIAGNOSTICS, vars(found)) for found in verdict.diagnostics)
    if survey is not None:
        world = survey.program.world
        row |= {
            "playable": True,
            "title": world.title,
            "characters": len(world.characters),
            "encounters": len({scene_of(encounter.id) for encounter in world.encounters}),
            "spools": len(world.spools),
            "endings": len({scene_of(each.encounter) for each in survey.outcomes if each.kind == "ending"}),
            "exact": survey.complete,
            "mean_turns": len(survey.log.reactions) / survey.plays,
            "plot": plot,
            "causal_graph": causal_graph(world),
        }
        for own in rubric.scores:
            yield CUSTOM_SCORES, {"score": own.name, "value": verdict.scores[own.name], "weight": own.weight}
        yield from ((ENDINGS, vars(outcome)) for outcome in survey.outcomes)
        yield from ((ENCOUNTERS, encounter) for encounter in _encounter_rows(survey))
    yield WORLDS, row


def _document(reading: Reading, world: World, name: str, generation: Row) -> bytes:
    """A draft is kept compiled, so that a later compiler cannot change a stored world."""
    if not reading.is_draft:
        return msgspec.json.encode(reading.document)
    author = "" if generation["writer"] == IMPORT_WRITER else generation["model"] or generation["writer"]
    return editor_json(
        msgspec.structs.replace(world, extras={("world", ""): {"storyworld_author": author}}), known_id=name
    )


def _encounter_rows(survey: Survey) -> Iterator[Row]:
    shares = (survey.sampled.encounters[:, vm.HIT] / survey.plays).tolist()
    for number, encounter in enumerate(survey.program.encounters):
        missed = not survey.shown[number] and (
            "unreachable" if survey.rules_out("encounters", encounter.id) else "not found"
        )
        yield {
            "encounter": encounter.id,
            "position": number,
            "title": encounter.title,
            "text": plain_text(encounter.text),
            "spools": encounter.spools,
            "options": len(encounter.options),
            "is_start": number == survey.start,
            "reach": missed or "reached",
            "probability": shares[number],
        }


STAGE = Stage(
    "validated_corpus",
    "Every reply, judged by playing it: scores, diagnostics, encounters and endings. Rejects keep their reason.",
    _run,
    deps=("generated_storyworlds",),
    tables=TABLES,
    is_current=lambda store, batch: VERDICTS.is_current(
        store, batch, _recipe(store), VERDICTS.wanted_keys(store, batch, _keys)
    ),
)
