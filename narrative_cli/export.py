"""`narrative export`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from narrative_cli.terminal import note, say

if TYPE_CHECKING:
    from narrative_assets.export.kind import Kind

app = typer.Typer()
kinds = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(kinds, name="export", help="Write the corpus to a folder, with its splits and a dataset card.")


class Format(StrEnum):
    JSONL = "jsonl"
    PARQUET = "parquet"


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class Likeness(StrEnum):
    TEXT = "text"
    STRUCTURE = "structure"


class Mode(StrEnum):
    DRAFT = "draft"
    RAW = "raw"


Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder. An earlier export in it is replaced.")
]
Formats = Annotated[Format, typer.Option("--format", help="How the rows are stored.")]
OneSplit = Annotated[Split | None, typer.Option(help="Only this split.")]
Where = Annotated[
    str | None, typer.Option(metavar="SQL", help="Only the worlds that meet it, such as \"writer = 'openai'\".")
]
Distinct = Annotated[
    list[Likeness] | None, typer.Option(help="Only the best world of each group of duplicates. Can be given twice.")
]
Answers = Annotated[Mode, typer.Option(help="Answers are compact drafts, or whole SweepWeave files.")]


@kinds.command()
def worlds(
    output: Output,
    file_format: Formats = Format.JSONL,
    split: OneSplit = None,
    where: Where = None,
    distinct: Distinct = None,
) -> None:
    """An editor file for each accepted world."""
    from narrative_assets.export.worlds import WORLDS

    _export(WORLDS, output, file_format, split, where, distinct)


@kinds.command()
def transitions(
    output: Output,
    file_format: Formats = Format.JSONL,
    split: OneSplit = None,
    where: Where = None,
    distinct: Distinct = None,
) -> None:
    """Where each choice leads, and what it changes."""
    from narrative_assets.export.transitions import TRANSITIONS

    _export(TRANSITIONS, output, file_format, split, where, distinct)


@kinds.command()
def configs(output: Output, file_format: Formats = Format.JSONL, split: OneSplit = None) -> None:
    """The manifest: every config, and what came of it."""
    from narrative_assets.export.configs import CONFIGS

    _export(CONFIGS, output, file_format, split, None, None)


@kinds.command()
def sft(
    output: Output,
    file_format: Formats = Format.JSONL,
    split: OneSplit = None,
    where: Where = None,
    distinct: Distinct = None,
    mode: Answers = Mode.DRAFT,
    sent_prompts: Annotated[
        bool, typer.Option("--sent-prompts", help="Keep the examples and passages that a model's prompt had.")
    ] = False,
) -> None:
    """Chats of a prompt and an accepted world."""
    from narrative_assets.export import chats

    _export(chats.sft(mode.value, sent_prompts=sent_prompts), output, file_format, split, where, distinct)


@kinds.command()
def pairs(
    output: Output,
    file_format: Formats = Format.JSONL,
    split: OneSplit = None,
    where: Where = None,
    distinct: Distinct = None,
    mode: Answers = Mode.DRAFT,
) -> None:
    """A better and a worse attempt at one config."""
    from narrative_assets.export import chats

    _export(chats.pairs(mode.value), output, file_format, split, where, distinct)


@kinds.command()
def playthroughs(
    output: Output,
    file_format: Formats = Format.JSONL,
    split: OneSplit = None,
    where: Where = None,
    distinct: Distinct = None,
) -> None:
    """Transcripts of random plays, and of a play to each ending."""
    from narrative_assets.export.playthroughs import PLAYTHROUGHS

    _export(PLAYTHROUGHS, output, file_format, split, where, distinct)


def _export(
    kind: "Kind",
    output: Path,
    file_format: Format,
    split: Split | None,
    where: str | None,
    distinct: list[Likeness] | None,
) -> None:
    from narrative_assets.export.exporting import export
    from narrative_assets.export.selection import Selection
    from narrative_assets.store.table_store import TableStore

    told = 0

    def report(done: int, total: int) -> None:
        nonlocal told
        if done < total and 10 * done // total > told:
            told = 10 * done // total
            note(f"{kind.name} {done / total:.0%}")

    selection = Selection(split.value if split else None, where, tuple(each.value for each in distinct or ()))
    result = export(TableStore.open(), kind, output, selection, file_format.value, report)
    for remark in result.notes:
        note(remark)
    sizes = ", ".join(f"{count:,} {name}" for name, count in result.rows.items())
    say(f"Exported {kind.name} to {output}: {sizes}")
