"""Search, for the library, the command and the MCP server alike."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from narrative_assets import embeddings
from narrative_assets.errors import NarrativeError
from narrative_assets.phase import criteria, ranking, snapshot, text_embeddings
from narrative_assets.phase.query import Filters, Hit, parse_arc, parse_move
from narrative_assets.phase.similarity import probe
from narrative_assets.phase.text_embeddings import embedded_files
from narrative_assets.reading import load
from narrative_assets.store.lookup import is_world_id, stored_world
from narrative_assets.store.schema.worlds import WORLDS
from narrative_assets.store.table_store import TableStore
from narrative_assets.store.verdicts import stale_verdicts
from narrative_assets.storyworld.model import World

MOST_HITS = 1000
_MOST_CHARACTERS = 2000


def search(
    *,
    like: World | str | os.PathLike[str] | None = None,
    text: str | None = None,
    arc: str | None = None,
    transition: str | None = None,
    k: int = 10,
    accepted: bool = False,
    min_reward: float | None = None,
    theme: str | None = None,
    min_encounters: int | None = None,
    max_encounters: int | None = None,
    lexical: bool = False,
    home: str | os.PathLike[str] | None = None,
    progress: Callable[[str], None] | None = None,
) -> list[Hit]:
    """The `k` playable worlds that best match all the queries given, best first.

    `like` is a world, a file or the start of a stored world's id. `arc` is a shape such as "rise-fall", or values
    such as "Wary_Trusting:0,0.6,-0.8". `transition` is a value and a change, such as "0.2,-0.3". `text` is ranked by
    meaning if the `embeddings` extra is installed and `lexical` is false, and else by words. `home` is the store, by
    default NARRATIVE_HOME. `progress` is given a line for each thing worth knowing on the way.
    """
    if all(query is None for query in (like, text, arc, transition)):
        raise NarrativeError("Say what to search for: like, text, arc or transition.")
    if not 1 <= k <= MOST_HITS:
        raise NarrativeError(f"Ask for 1 to {MOST_HITS:,} hits, not {k:,}. `narrative sql` can give more.")
    text, arc, transition, theme = map(_checked, (text, arc, transition, theme))
    if text is not None and not any(map(str.isalnum, text)):
        raise NarrativeError("The text to search for has no word in it.")
    path, move = None if arc is None else parse_arc(arc), None if transition is None else parse_move(transition)
    filters = Filters(accepted, min_reward, theme, min_encounters, max_encounters)
    store = TableStore.open(None if home is None else Path(home).expanduser())
    manifest, tell = snapshot.read_manifest(store.root), progress or (lambda line: None)
    is_indexed = snapshot.is_current(store, manifest)
    if is_indexed and not manifest.rows:
        raise NarrativeError(
            f"The store in {store.root} has no world to search. `narrative run` or `narrative import` adds some."
        )
    if stale := stale_verdicts(store):
        tell(stale)
    wanted = None if like is None else probe(_world(store, like))
    asked = [] if wanted is None else [criteria.like(store, wanted)]
    with TemporaryDirectory() as scratch, store.connect() as connection:
        if text is not None:
            # A read-only store cannot keep the embeddings, so they are made for this search alone.
            cache = store if store.is_writable else TableStore(Path(scratch), store.settings)
            asked.append(_text_criterion(store, cache, text, lexical, tell))
        if path is not None:
            asked.append(criteria.arc(store, connection, path))
        if move is not None:
            asked.append(criteria.transition(store, connection, move))
        if wanted is not None and len(asked) == 1 and is_indexed:
            best = ranking.by_index(connection, snapshot.current_index(store.root), wanted.codes, filters, k)
        else:
            if wanted is not None and len(asked) == 1:
                tell("The index is behind the corpus, so every world is compared. `narrative repair` catches up.")
            best = ranking.by_scanning(connection, asked, filters, k)
    return [hit for ranked in best if (hit := _hit(store, asked, ranked)) is not None]


def _checked(words: str | None) -> str | None:
    if words is not None and len(words) > _MOST_CHARACTERS:
        raise NarrativeError(f"A query has at most {_MOST_CHARACTERS:,} characters, not {len(words):,}.")
    # Undecodable bytes on a command line arrive as surrogates, which neither DuckDB nor the tokenizer takes.
    return words and words.encode(errors="replace").decode()


def _world(store: TableStore, like: World | str | os.PathLike[str]) -> World:
    if isinstance(like, World):
        return like
    return stored_world(store, like) if isinstance(like, str) and is_world_id(like) else load(like)


def _text_criterion(
    store: TableStore, cache: TableStore, text: str, lexical: bool, tell: Callable[[str], None]
) -> criteria.Criterion:
    if lexical or not embeddings.is_installed():
        tell("Text ranking is lexical." + ("" if lexical else f" To rank by meaning: {embeddings.INSTALL_HINT}"))
        return criteria.lexical(text)
    tell(f"Text ranking is by meaning, with {text_embeddings.MODEL}.")
    wanted = text_embeddings.embed([text])[0]
    return criteria.meaning(store, wanted, embedded_files(store, cache, tell))


def _hit(store: TableStore, asked: list[criteria.Criterion], ranked: ranking.Ranked) -> Hit | None:
    """None for a world that a rebuilt batch has lost since the index was refreshed."""
    found = store.read(WORLDS, ranked.batch, "title", "accepted", "reward", where=pl.col("world_id") == ranked.world_id)
    if found.is_empty():
        return None
    reasons = [criterion.explain(ranked.rows[criterion.name]) for criterion in asked]
    fields = {name: value for reason in reasons for name, value in reason.items()}
    fields["why"] = "; ".join(reason["why"] for reason in reasons)
    return Hit(
        world_id=ranked.world_id,
        batch=ranked.batch,
        score=_rounded(ranked.score),
        scores={name: _rounded(row["score"]) for name, row in ranked.rows.items()},
        **found.row(0, named=True),
        **fields,
    )


def _rounded(score: float) -> float:
    """Single precision has no more to say, and would let a cosine pass 1."""
    return round(score, 5)
