"""`narrative export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from narrative_cli.terminal import note, say

app = typer.Typer()
kinds = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(kinds, name="export", help="Write the corpus to a folder, with its splits and a dataset card.")


class Format(StrEnum):
    """The file formats of an export."""

    JSONL = "jsonl"
    PARQUET = "parquet"


class Split(StrEnum):
    """The splits of a corpus."""

    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class DuplicateKind(StrEnum):
    """The kinds of duplicate that `--distinct` removes."""

    TEXT = "text"
    STRUCTURE = "structure"


class Mode(StrEnum):
    """The forms that an exported answer can take."""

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
    list[DuplicateKind] | None,
    typer.Option(help="Only the best world of each group of duplicates. Can be given twice."),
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
    _export("worlds", output, file_format, split, where, distinct)


@kinds.command()
def transitions(
    output: Output,
    file_format: Formats = Format.JSONL,
    split: OneSplit = None,
    where: Where = None,
    distinct: Distinct = None,
) -> None:
    """Where each choice leads, and what it changes."""
    _export("transitions", output, file_format, split, where, distinct)


@kinds.command()
def configs(output: Output, file_format: Formats = Format.JSONL, split: OneSplit = None) -> None:
    """The manifest: every config, and what came of it."""
    _export("configs", output, file_format, split, None, None)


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
    _export("sft", output, file_format, split, where, distinct, mode=mode.value, sent_prompts=sent_prompts)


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
    _export("pairs", output, file_format, split, where, distinct, mode=mode.value)


@kinds.command()
def playthroughs(
    output: Output,
    file_format: Formats = Format.JSONL,
    split: OneSplit = None,
    where: Where = None,
    distinct: Distinct = None,
    state: Annotated[bool, typer.Option("--state", help="Add the hidden state at each turn, and at the end.")] = False,
) -> None:
    """Transcripts of random plays, and of a play to each ending."""
    _export("playthroughs", output, file_format, split, where, distinct, state=state)


@kinds.command()
def tasks(
    output: Output,
    file_format: Formats = Format.JSONL,
    split: OneSplit = None,
    where: Where = None,
    distinct: Distinct = None,
    kind: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this kind of task, such as belief. Can be repeated.")
    ] = None,
    most_pairs: Annotated[
        int, typer.Option("--pairs", metavar="N", help="The most pairs of tasks of each kind from one world.")
    ] = 1,
) -> None:
    """Questions about plays, with answers from the engine."""
    _export("tasks", output, file_format, split, where, distinct, kinds=kind or (), pairs=most_pairs)


def _export(
    kind: str,
    output: Path,
    file_format: Format,
    split: Split | None,
    where: str | None,
    distinct: list[DuplicateKind] | None,
    **more: Any,
) -> None:
    from narrative_assets import Store

    more |= {"split": split and split.value, "where": where, "distinct": [each.value for each in distinct or ()]}
    result = Store.open().export(kind, output, format=file_format.value, **more)
    for remark in result.notes:
        note(remark)
    sizes = ", ".join(f"{count:,} {name}" for name, count in result.rows.items())
    say(f"Exported {kind} to {output}: {sizes}")
