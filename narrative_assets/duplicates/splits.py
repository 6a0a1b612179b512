"""Sharing families of worlds among train, validation and test."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from narrative_assets.duplicates.groups import Rows, joined
from narrative_assets.store.schema.corpus import SPLIT_NAMES

# In order of precedence. A model may already have trained on a world, so no world ever moves away from train.
SHARES = dict(zip(SPLIT_NAMES, (0.9, 0.05, 0.05), strict=True))
SPLITS = tuple(SHARES)


def drawn_split(key: int | str) -> str:
    """Draw the split of a new family, from a config's number or a world's id alone."""
    point = int.from_bytes(hashlib.sha256(f"split {key}".encode()).digest()[:6]) / 2**48
    for split, share in SHARES.items():
        point -= share
        if point < 0:
            return split
    return SPLITS[-1]


def families(groupings: list[Rows], configs: pl.DataFrame) -> Rows:
    """Join the rows that share a group of any kind, or a config. `configs` has pairs of `row` and `config_id`."""
    rows = firsts = np.arange(len(groupings[0]))
    for grouping in groupings:
        firsts = joined(firsts, rows, grouping)
    siblings = configs.select("row", first=pl.col("row").min().over("config_id")).cast(pl.Int64)
    return joined(firsts, siblings["row"].to_numpy(), siblings["first"].to_numpy())


def settle(worlds: pl.DataFrame) -> pl.Series:
    """Assign each world a split, from its `family`, its least `config_id` and its `earlier` split, if it has one."""
    by_family = worlds.group_by("family").agg(
        pl.col("config_id").min(), split=pl.col("earlier").cast(pl.Enum(SPLITS)).min().cast(pl.String)
    )
    splits = [
        split or drawn_split(family if config_id is None else config_id)
        for family, config_id, split in by_family.iter_rows()
    ]
    settled = by_family.select("family", split=pl.Series(splits, dtype=pl.String))
    return worlds.join(settled, on="family", how="left", maintain_order="left")["split"]


def holding_out(plots: Mapping[str, Sequence[str]]) -> pl.Expr:
    """Give each world's split from its `family`, `plot` and `drawn_split`, where `plots` has those of some splits.

    Such a split has the families with one of its plots, and no others. The last split wins a family that two claim.
    """
    split = pl.col("drawn_split").replace(dict.fromkeys(plots, "train")) if plots else pl.col("drawn_split")
    for name, held in plots.items():
        split = pl.when(pl.col("plot").is_in(list(held)).any().over("family")).then(pl.lit(name)).otherwise(split)
    return split
