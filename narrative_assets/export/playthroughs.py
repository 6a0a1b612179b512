"""Transcripts of plays: what a player sees and chooses, from the start to the stop."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from narrative_assets.engine.game import Game
from narrative_assets.export.kind import Chunk, Kind
from narrative_assets.export.selection import Selection, of_worlds
from narrative_assets.export.transitions import traced_worlds
from narrative_assets.parallel import Progress, in_chunks, silently
from narrative_assets.reading import load
from narrative_assets.store.lookup import documents_of
from narrative_assets.store.schema.dynamics import STEPS
from narrative_assets.store.schema.worlds import ENDINGS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import World

_TURN: dict[str, Any] = {
    "encounter": pl.String,
    "text": pl.String,
    "options": pl.List(pl.String),
    "chosen": pl.Int32,
    "option": pl.String,
    "reaction": pl.String,
    "reaction_text": pl.String,
}
# Names and values as a list, since every world has other properties and a dataset has one schema.
_STATE = pl.Struct(
    {"values": pl.List(pl.Struct({"name": pl.String, "value": pl.Float64})), "active_spools": pl.List(pl.String)}
)


def _schema(state: bool) -> pl.Schema:
    turn = pl.Struct(_TURN | ({"state": _STATE} if state else {}))
    texts = dict.fromkeys(("world_id", "policy", "outcome", "last_encounter", "text"), pl.String)
    return pl.Schema(texts | {"turns": pl.List(turn)} | ({"final_state": _STATE} if state else {}))


def _chunks(state: bool, store: TableStore, selection: Selection, progress: Progress) -> Iterator[Chunk]:
    for batch, worlds in traced_worlds(store, selection, progress):
        documents = documents_of(store, batch, worlds["world_id"].to_list())
        plays = _plays(store, batch, worlds).group_by("world_id", maintain_order=True).agg("policy", "options")
        items = [(documents[row["world_id"]], row) for row in plays.to_dicts()]
        parts = in_chunks(partial(_transcripts, state), items, store.settings.workers, silently)
        rows = pl.concat([_schema(state).to_frame(), *parts])
        described = worlds.drop("batch", "generation_id").join(rows, on="world_id", maintain_order="left_right")
        yield Chunk(described, worlds)


def _plays(store: TableStore, batch: str, worlds: pl.DataFrame) -> pl.DataFrame:
    """Collect the sampled plays of `steps`, then a way to each ending. No play comes twice."""
    steps = store.read(STEPS, batch, "world_id", "play", "via_option", where=of_worlds(worlds))
    sampled = steps.group_by("world_id", "play", maintain_order=True).agg("via_option")
    endings = store.read(ENDINGS, batch, "world_id", "witness", where=of_worlds(worlds) & (pl.col("kind") == "ending"))
    plays = (
        sampled.select("world_id", policy=pl.lit("random"), options="via_option"),
        endings.select("world_id", policy=pl.lit("witness"), options="witness"),
    )
    return pl.concat(plays).unique(("world_id", "options"), keep="first", maintain_order=True)


def _transcripts(state: bool, items: Sequence[tuple[str, dict[str, Any]]]) -> pl.DataFrame:
    rows = []
    for document, plays in items:
        world = load(document.encode())
        for policy, options in zip(plays["policy"], plays["options"], strict=True):
            rows.append({"world_id": plays["world_id"], "policy": policy} | _transcript(world, options, state))
    return pl.DataFrame(rows, _schema(state))


def _transcript(world: World, options: Sequence[str], state: bool) -> dict[str, Any]:
    game, turns, paragraphs = Game(world), [], [world.title]
    for option in options:
        offered, text = game.open_options, game.text
        labels, chosen = [game.option_text(each) for each in offered], offered.index(option)
        before = {"state": _state(game)} if state else {}
        step = game.choose(option)
        turns.append(
            {"encounter": step.encounter, "text": text, "options": labels, "chosen": chosen}
            | {"option": option, "reaction": step.reaction, "reaction_text": step.text}
            | before
        )
        menu = "\n".join(f"{number}. {label}" for number, label in enumerate(labels, 1))
        paragraphs += [text, menu, f"> {labels[chosen]}", step.text]
    return {
        # A sampled play that has not stopped was cut off at the rehearsal's limit on turns.
        "outcome": game.stopped or "loop",
        "last_encounter": game.encounter or (game.history[-1].encounter if game.history else None),
        "text": "\n\n".join(filter(None, [*paragraphs, game.text])),
        "turns": turns,
    } | ({"final_state": _state(game)} if state else {})


def _state(game: Game) -> dict[str, Any]:
    values = [{"name": name, "value": value} for name, value in game.state.items() if value]
    return {"values": values, "active_spools": game.active_spools}


PLAYTHROUGHS = Kind(
    "playthroughs",
    "One row per play of an accepted world: as `text` to read, and as `turns`, each with its open `options` and the "
    "index of the one `chosen`. No person played them: `policy` is `random`, or `witness` for a way to an ending.",
    partial(_chunks, False),
)
WITH_STATE = Kind(
    PLAYTHROUGHS.name,
    f"{PLAYTHROUGHS.about} Each turn has the `state` in which its choice was made, and the play its `final_state`: the "
    "`values` that are not 0, and the `active_spools`.",
    partial(_chunks, True),
)
