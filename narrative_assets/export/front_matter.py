"""The header of a dataset card, which `datasets` and the Hugging Face Hub read."""

import json
import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from narrative_assets.settings import DatasetSettings

_TYPES = {pl.String: "string", pl.Boolean: "bool", pl.Int32: "int32", pl.Int64: "int64", pl.Float64: "float64"}


def front_matter(files: Mapping[str, list[str]], schema: pl.Schema, fingerprint: str, dataset: DatasetSettings) -> str:
    """Build the YAML header of a dataset card.

    Files are named one by one, so that no other file in the folder is taken for data.

    Types are stated, because `datasets` would guess them from the first rows, where a column may be all null.
    Its cache knows a folder by its name and card alone, so without a fingerprint it would serve an earlier export.
    """
    data_files = [{"split": split, "path": names} for split, names in files.items()]
    fields = {
        "pretty_name": dataset.name,
        # The Hub knows a licence by a lower-case id, and takes any other wording as `other`.
        "license": re.sub(r"(?s).*[^\w.-].*", "other", dataset.license.lower(), flags=re.ASCII),
        "version": dataset.version,
        "tags": ["interactive-fiction", "sweepweave"],
        "configs": [{"config_name": "default", "description": f"Export {fingerprint}", "data_files": data_files}],
        "dataset_info": {"features": _features(schema)},
    }
    # JSON is YAML.
    lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items() if value)
    return "\n".join(["---", *lines, "---", "", ""])


def _features(schema: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"name": name, **_feature(dtype)} for name, dtype in schema.items()]


def _feature(dtype: Any) -> dict[str, Any]:
    if isinstance(dtype, pl.Struct):
        return {"struct": _features(dtype.to_schema())}
    if isinstance(dtype, pl.List):
        inner = _feature(dtype.inner)
        return {"list": inner.get("dtype") or inner.get("struct") or inner}
    return {"dtype": _TYPES[dtype.base_type()]}
