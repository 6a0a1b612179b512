"""The dataset card: what `datasets` needs to open an export, and what a reader needs to trust it."""

import json
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, TypeAlias

import polars as pl

from narrative_assets.duplicates.splits import SHARES
from narrative_assets.export.kind import Kind
from narrative_assets.export.selection import Selection
from narrative_assets.settings import Settings

CARD = "README.md"
# The number of worlds, by writer, model and mode.
Authors: TypeAlias = Mapping[tuple[str, str | None, str | None], int]

_TYPES = {pl.String: "string", pl.Boolean: "bool", pl.Int32: "int32", pl.Int64: "int64", pl.Float64: "float64"}


def front_matter(files: Mapping[str, list[str]], schema: pl.Schema, fingerprint: str) -> str:
    """Build the YAML header of a dataset card.

    Files are named one by one, so that no other file in the folder is taken for data.

    Types are stated, because `datasets` would guess them from the first rows, where a column may be all null.
    Its cache knows a folder by its name and card alone, so without a fingerprint it would serve an earlier export.
    """
    data_files = [{"split": split, "path": names} for split, names in files.items()]
    fields = {
        "tags": ["interactive-fiction", "sweepweave"],
        "configs": [{"config_name": "default", "description": f"Export {fingerprint}", "data_files": data_files}],
        "dataset_info": {"features": _features(schema)},
    }
    # JSON is YAML.
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in fields.items()), "---", "", ""])


def description(
    kind: Kind, counts: Mapping[str, int], authors: Authors, selection: Selection, settings: Settings
) -> str:
    """Build the Markdown body of a dataset card."""
    rubric, shares = settings.rubric, ", ".join(f"{share:.0%} {split}" for split, share in SHARES.items())
    lines = [
        f"# Storyworlds: {kind.name}",
        "",
        kind.about,
        "",
        "```python",
        'dataset = datasets.load_dataset("path/to/this/folder")',
        "```",
        "",
        "## Who wrote it",
        "",
        "| Writer | Model | Mode | Worlds | Text |",
        "| --- | --- | --- | --- | --- |",
        *(
            f"| {writer} | {_escaped(model or '')} | {mode or ''} | {count:,} | {_provenance(writer, mode)} |"
            for (writer, model, mode), count in sorted(authors.items(), key=lambda item: (-item[1], str(item[0])))
        ),
        "",
        "## Splits",
        "",
        "| Split | Rows |",
        "| --- | --- |",
        *(f"| {split} | {counts[split]:,} |" for split in SHARES if counts.get(split)),
        "",
        f"Families of worlds are drawn into {shares}. Worlds that are found to be near duplicates, by text or by "
        "structure, are one family, and so are all the worlds of one config.",
        *(
            f"The {split} split then holds only the families with one of these plots, and the others that were drawn "
            f"into it are in train: {_escaped(', '.join(plots))}."
            for split, plots in settings.splits.held_out.items()
        ),
        "",
        "## How it was made",
        "",
        f"- By narrative-assets {version('narrative-assets')}, from a store with the seed {settings.seed}.",
        f"- A world is accepted if playing it passes every gate, with a reward of at least {rubric.threshold:g} out of "
        f"{rubric.total:g}. The reward measures playability and variety, not literary merit.",
        *_filters(selection),
    ]
    return "\n".join(lines) + "\n"


def _provenance(writer: str, mode: str | None) -> str:
    if writer == "procedural":
        return (
            "Procedural: a program puts it together from a fixed stock of plots and scenes, which recur across worlds "
            "and whose built-in text is model-written."
        )
    if writer == "import":
        return "From the user's own files. Their authors' terms apply."
    if mode == "prose":
        return "Written by the model, on a procedural plot and from procedural briefs, which it may copy."
    return "Written by the model, and so is the plot."


def _filters(selection: Selection) -> list[str]:
    lines = [f"- It holds only the {selection.split} split."] if selection.split else []
    if selection.where:
        lines.append(f"- It holds only the worlds where: {_escaped(selection.where)}")
    kinds = sorted(set(selection.distinct))
    return lines + [f"- It holds only the best world of each group of duplicates by {kind}." for kind in kinds]


def _features(schema: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"name": name, **_feature(dtype)} for name, dtype in schema.items()]


def _feature(dtype: Any) -> dict[str, Any]:
    if isinstance(dtype, pl.Struct):
        return {"struct": _features(dtype.to_schema())}
    if isinstance(dtype, pl.List):
        inner = _feature(dtype.inner)
        return {"list": inner.get("dtype") or inner.get("struct") or inner}
    return {"dtype": _TYPES[dtype.base_type()]}


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&!~]", r"\\\g<0>", " ".join(text.split()))
