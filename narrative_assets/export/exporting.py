"""Writes an export of any kind."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from narrative_assets.duplicates.splits import SPLITS
from narrative_assets.errors import NarrativeError, require_one_of
from narrative_assets.export import card, chats, configs, playthroughs, tasks, transitions, worlds
from narrative_assets.export.destination import staged, untracked_files
from narrative_assets.export.facts import gather
from narrative_assets.export.front_matter import front_matter
from narrative_assets.export.kind import Kind
from narrative_assets.export.selection import Selection
from narrative_assets.export.shards import Format, Shards
from narrative_assets.parallel import Progress, silently
from narrative_assets.pipeline.freshness import require_corpus
from narrative_assets.store.files import checksum
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id


@dataclass(frozen=True)
class Exported:
    """The result of an export. `rows` has the counts by split, and each of `notes` is a sentence for the user."""

    rows: dict[str, int]
    notes: tuple[str, ...]


def kind_named(
    name: str,
    mode: chats.Form = "draft",
    sent_prompts: bool = False,
    *,
    state: bool = False,
    task_kinds: Collection[str] = (),
    pairs: int = 1,
) -> Kind:
    """Look up a kind of export.

    `mode` is for `sft` and `pairs`, `sent_prompts` for `sft`, `state` for `playthroughs`, and the rest for `tasks`.
    """
    require_one_of("mode", mode, ("draft", "raw"))
    plays = playthroughs.WITH_STATE if state else playthroughs.PLAYTHROUGHS
    plain = (worlds.WORLDS, worlds.INK, transitions.TRANSITIONS, configs.CONFIGS, plays)
    made = (chats.sft(mode, sent_prompts=sent_prompts), chats.pairs(mode), tasks.tasks(task_kinds, pairs))
    kinds = {kind.name: kind for kind in (*plain, *made)}
    require_one_of("kind of export", name, kinds)
    if state and name != "playthroughs":
        raise NarrativeError(f"`state` is for an export of playthroughs, not of {name}.")
    if (task_kinds or pairs != 1) and name != "tasks":
        raise NarrativeError(f"`kinds` and `pairs` are for an export of tasks, not of {name}.")
    return kinds[name]


def export(
    store: TableStore,
    kind: Kind,
    folder: Path,
    selection: Selection | None = None,
    file_format: Format = "jsonl",
    progress: Progress = silently,
) -> Exported:
    """Write an export. If there is nothing to export or a file would be lost, the folder is left as it was."""
    folder, selection = folder.expanduser().resolve(), selection or Selection()
    require_one_of("format", file_format, ("jsonl", "parquet"))
    require_one_of("split", selection.split or "train", SPLITS)
    for duplicate_kind in selection.distinct:
        require_one_of("kind of duplicate", duplicate_kind, ("text", "structure"))
    if kind is configs.CONFIGS and (selection.where or selection.distinct):
        raise NarrativeError("An export of configs takes neither `where` nor `distinct`, which select worlds.")
    if any(folder.is_relative_to(store.root / name) for name in ("tables", "state", "index")):
        raise NarrativeError(f"{folder} is among the store's tables. Choose another folder.")
    one_file = kind.one_file and file_format == "jsonl"
    require_corpus(store)
    behind = [pl.DataFrame(schema=dict.fromkeys(("batch", "generation_id"), pl.String))]
    remarks: Counter[str] = Counter()
    with staged(folder, kind.name) as files:
        # The splits lie apart from the single file, so that `*.jsonl` gives each row once.
        shards = Shards(files, file_format, "splits/" if one_file else "")
        for chunk in kind.chunks(store, selection, progress):
            shards.add(chunk.rows)
            behind.append(chunk.worlds.select("batch", "generation_id"))
            remarks.update(chunk.remarks)
            for name, data in chunk.files.items():
                (files / name).write_bytes(data)
        names = shards.finish()
        if not names:
            raise NarrativeError(_why_empty(store, kind, selection))
        if one_file:
            shards.concatenate(f"{kind.name}.jsonl")
        fingerprint = content_id(str([checksum(files / name) for split in names.values() for name in split]).encode())
        text = front_matter(names, shards.schema, fingerprint, store.settings.dataset)
        facts = gather(store, pl.concat(behind))
        text += card.description(kind, shards.counts, facts, selection, store.settings, fingerprint)
        (files / card.CARD).write_text(text, encoding="utf-8")
    notes = [f"{count:,} of the worlds {remark}." for remark, count in remarks.items() if count]
    if kind.name == "worlds" and (others := untracked_files(folder, kind.name, "*.json")):
        notes.append(f"The folder also holds JSON that is not from this export: {others[0]} ({len(others):,} in all).")
    return Exported({split: shards.counts[split] for split in names}, tuple(notes))


def _why_empty(store: TableStore, kind: Kind, selection: Selection) -> str:
    if selection != Selection() and any(chunk.rows.height for chunk in kind.chunks(store, Selection(), silently)):
        return f"The store has {kind.name} to export, but the selection leaves none. Widen it."
    return kind.if_empty
