"""Conversations to train a writer on: good answers alone, or better and worse ones in pairs."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, Literal, TypeAlias

import msgspec
import polars as pl

from narrative_assets.export.attempts import judged_attempts
from narrative_assets.export.documents import CHANGED, editor_files, replies, with_configs
from narrative_assets.export.kind import Chunk, Kind
from narrative_assets.export.selection import AUTHOR, Selection, of_worlds, selected_worlds
from narrative_assets.generation.configs import Config, stored_configs
from narrative_assets.generation.prompts import messages_for
from narrative_assets.llm.types import Messages, turn
from narrative_assets.parallel import Progress
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.table_store import TableStore

Form: TypeAlias = Literal["draft", "raw"]

_MESSAGES = pl.List(pl.Struct({"role": pl.String, "content": pl.String}))
_FORMS = {"draft": "a compact draft, which compiles to a storyworld", "raw": "a whole SweepWeave file"}
_SIDE = ("world_id", "reward", "accepted", *AUTHOR)


def sft(form: Form = "draft", *, sent_prompts: bool = False) -> Kind:
    """Define the export of supervised examples: one conversation for each accepted world."""
    prompt = "the prompt that its model was sent, or else the plain one" if sent_prompts else "its config's prompt"
    return Kind(
        "sft",
        f"One conversation per accepted world, in `messages`: {prompt}, and as the answer {_FORMS[form]}.",
        partial(_examples, form, sent_prompts),
        if_empty="No accepted world can be an example. `narrative run` makes some. An imported file has no prompt, "
        "and a world that was not written as a draft needs --mode raw.",
    )


def pairs(form: Form = "draft") -> Kind:
    """Define the export of preference pairs: a chosen and a rejected attempt at one config."""
    return Kind(
        "pairs",
        "One row per preference: a config's `prompt`, the attempt at it with the highest reward as `chosen`, and one "
        f"with a lower reward as `rejected`. An answer is meant to be {_FORMS[form]}. The preferences come from a "
        "rubric that plays the story, not from people. `chosen_accepted` says whether the better one passes it.",
        partial(_pairs, form),
        if_empty=f"There are no pairs: no config has two {form} attempts with different rewards. To get some, answer "
        f"the same configs with another writer or model: `narrative run --writer openai --model M --mode {form}`.",
    )


def _examples(
    form: Form, sent_prompts: bool, store: TableStore, selection: Selection, progress: Progress
) -> Iterator[Chunk]:
    configs_of = lru_cache(1)(partial(_configs, store))
    for batch, selected in selected_worlds(store, selection, progress):
        worlds = selected.drop_nulls("config_id")
        answers, remarks = _answers(store, batch, worlds, form)
        remarks["are left out: an imported file has no prompt"] = selected.height - worlds.height
        worlds = worlds.filter(pl.col("world_id").is_in(list(answers)))
        sent = _sent_prompts(store, batch, worlds, form) if sent_prompts else {}
        messages = [
            [*(sent.get(attempt) or messages_for(configs_of(batch)[number], form)), turn("assistant", answers[name])]
            for name, attempt, number in worlds.select("world_id", "generation_id", "config_id").iter_rows()
        ]
        rows = worlds.drop("batch", "generation_id").with_columns(_column("messages", messages))
        yield Chunk(with_configs(store, batch, rows), worlds, remarks=remarks)


def _answers(store: TableStore, batch: str, worlds: pl.DataFrame, form: Form) -> tuple[dict[str, str], dict[str, int]]:
    """Build the answers, by `world_id`, and count the remarks on them."""
    found = replies(store, batch, worlds)
    if form == "raw":
        files, changed = editor_files(store, batch, worlds, found)
        minified = {name: msgspec.json.format(data, indent=-1).decode() for name, data in files.items()}
        return minified, {CHANGED: changed}
    attempts = worlds.select("world_id", "generation_id").iter_rows()
    drafts = {name: found[attempt].text for name, attempt in attempts if found[attempt].is_draft}
    return drafts, {"are left out: they were not written as drafts, and need --mode raw": worlds.height - len(drafts)}


def _sent_prompts(store: TableStore, batch: str, worlds: pl.DataFrame, form: Form) -> dict[str, Messages]:
    wanted = of_worlds(worlds, "generation_id") & (pl.col("mode") == form)
    rows = store.read(GENERATIONS, batch, "generation_id", "prompt", where=wanted).drop_nulls()
    return {attempt: msgspec.json.decode(prompt) for attempt, prompt in rows.iter_rows()}


def _pairs(form: Form, store: TableStore, selection: Selection, progress: Progress) -> Iterator[Chunk]:
    configs_of, ranked_of = lru_cache(1)(partial(_configs, store)), lru_cache(1)(partial(_ranked, store, form))
    for batch, worlds in selected_worlds(store, selection, progress, rejected_too=True):
        splits = worlds.select("config_id", "split", chosen_world_id="world_id")
        rows = splits.join(ranked_of(batch), on=("config_id", "chosen_world_id"), maintain_order="left_right")
        if rows.is_empty():
            continue
        attempts = pl.concat(
            rows.select(batch=pl.lit(batch), generation_id=f"{side}_generation_id") for side in ("chosen", "rejected")
        )
        found = replies(store, batch, attempts)
        columns = [_column("prompt", [messages_for(configs_of(batch)[number], form) for number in rows["config_id"]])]
        for side in ("chosen", "rejected"):
            answers = [[turn("assistant", found[attempt].text)] for attempt in rows[f"{side}_generation_id"]]
            columns.append(_column(side, answers))
        yield Chunk(rows.drop("^.*generation_id$").with_columns(columns), attempts)


def _ranked(store: TableStore, form: Form, batch: str) -> pl.DataFrame:
    """Pair each config's best attempt with each of its attempts that gave another world and a lower reward."""
    # In `scenes` and `prose` mode the reply is a draft too.
    attempts = judged_attempts(store, batch).filter((pl.col("mode") == "raw") == (form == "raw"), removed=False)
    attempts = attempts.drop_nulls("reward")
    attempts = attempts.unique(("config_id", "world_id"), keep="first", maintain_order=True)
    best = attempts.sort("reward", descending=True, maintain_order=True).unique("config_id", keep="first")
    both = _side(best, "chosen").join(_side(attempts, "rejected"), on="config_id", maintain_order="right")
    return both.filter(pl.col("rejected_reward") < pl.col("chosen_reward"))


def _side(attempts: pl.DataFrame, side: str) -> pl.DataFrame:
    return attempts.select("config_id", pl.col("generation_id", *_SIDE).name.prefix(f"{side}_"))


def _configs(store: TableStore, batch: str) -> dict[int, Config]:
    return {config.config_id: config for config in stored_configs(store, batch)}


def _column(name: str, conversations: list[Any]) -> pl.Series:
    return pl.Series(name, conversations, dtype=_MESSAGES)
