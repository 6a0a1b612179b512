"""`narrative export`."""

from enum import StrEnum
from functools import partial
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import msgspec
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
Where = Annotated[
    str | None, typer.Option(metavar="SQL", help="Only the worlds that meet it, such as \"writer = 'openai'\".")
]
Distinct = Annotated[
    list[DuplicateKind] | None,
    typer.Option(help="Only the best world of each group of duplicates. Can be given twice."),
]
License = Annotated[str | None, typer.Option("--license", "--licence", help="For the card, such as cc-by-4.0.")]
TaskKinds = Annotated[
    list[str] | None, typer.Option("--kind", metavar="NAME", help="Only this kind of task. Can be repeated.")
]
SentPrompts = Annotated[
    bool, typer.Option("--sent-prompts", help="Keep the examples and passages that a model's prompt had.")
]
# The options by their names in `Store.export`, each with its type and its default.
_OPTIONS: dict[str, tuple[Any, Any]] = {
    "format": (Annotated[Format, typer.Option(help="How the rows are stored.")], Format.JSONL),
    "split": (Annotated[Split | None, typer.Option(help="Only this split.")], None),
    "license": (License, None),
    "version": (Annotated[str | None, typer.Option(help="The dataset's version, for the card.")], None),
    "citation": (Annotated[str | None, typer.Option(help="How to cite the dataset, for the card.")], None),
    "where": (Where, None),
    "distinct": (Distinct, None),
    "mode": (Annotated[Mode, typer.Option(help="Answers are compact drafts, or whole SweepWeave files.")], Mode.DRAFT),
    "sent_prompts": (SentPrompts, False),
    "state": (
        Annotated[bool, typer.Option("--state", help="Add the hidden state at each turn, and at the end.")],
        False,
    ),
    "kinds": (TaskKinds, None),
    "pairs": (Annotated[int, typer.Option(metavar="N", help="The most pairs of each kind from one world.")], 1),
}
_OF_ALL, _OF_WORLDS = ("format", "split", "license", "version", "citation"), ("where", "distinct")
_KINDS = {
    "worlds": ("An editor file for each accepted world.", *_OF_WORLDS),
    "ink": ("An ink file for each accepted world.", *_OF_WORLDS),
    "transitions": ("Where each choice leads, and what it changes.", *_OF_WORLDS),
    "configs": ("The manifest: every config, and what came of it.",),
    "sft": ("Chats of a prompt and an accepted world.", *_OF_WORLDS, "mode", "sent_prompts"),
    "pairs": ("A better and a worse attempt at one config.", *_OF_WORLDS, "mode"),
    "playthroughs": ("Transcripts of random plays, and of a play to each ending.", *_OF_WORLDS, "state"),
    "tasks": ("Questions about plays, with answers from the engine.", *_OF_WORLDS, "kinds", "pairs"),
}


def _add_command(kind: str, about: str, *own: str) -> None:
    def export(output: Output, **options: Any) -> None:
        from narrative_assets import Store

        given = {name: value for name, value in options.items() if value is not None}
        result = Store.open().export(kind, output, **msgspec.to_builtins(given))
        for remark in result.notes:
            note(remark)
        sizes = ", ".join(f"{count:,} {name}" for name, count in result.rows.items())
        say(f"Exported {kind} to {output}: {sizes}")

    # typer reads a command's options from its signature.
    keyword = partial(Parameter, kind=Parameter.KEYWORD_ONLY)
    options = (keyword(name, annotation=_OPTIONS[name][0], default=_OPTIONS[name][1]) for name in (*own, *_OF_ALL))
    vars(export)["__signature__"] = Signature([keyword("output", annotation=Output), *options])
    kinds.command(kind, help=about)(export)


for _kind, _declared in _KINDS.items():
    _add_command(_kind, *_declared)
