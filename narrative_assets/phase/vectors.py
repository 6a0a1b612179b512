"""Vectors as the store keeps them: a direction, in one byte for each component."""

from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.int8]
Units: TypeAlias = NDArray[np.float32]


def quantized(vectors: NDArray[np.floating]) -> Codes:
    """Scale each row so that its largest component is 127, and round it to bytes."""
    codes: Codes = np.rint(vectors * (127 / np.abs(vectors).max(axis=-1, keepdims=True))).astype(np.int8)
    return codes


def unit(codes: Codes) -> Units:
    """Turn quantized vectors into float vectors of length 1."""
    vectors = codes.astype(np.float32)
    vectors /= np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return vectors


def cosine(first: Codes, second: Codes) -> float:
    """Return the cosine similarity of two vectors, which is the score of `--like`."""
    a, b = first.astype(np.float64), second.astype(np.float64)
    return float(a @ b / np.sqrt((a @ a) * (b @ b)))


def as_column(rows: NDArray[np.number]) -> pl.Series:
    """Turn a matrix into a column of lists."""
    return pl.Series(rows.astype(np.float32), dtype=pl.Array(pl.Float32, rows.shape[1])).arr.to_list()


def as_rows(column: pl.Series, width: int) -> NDArray[np.float32]:
    """Turn a column of lists into a matrix."""
    return column.list.to_array(width).to_numpy().reshape(-1, width)
