"""A property's expected path as its low Fourier coefficients.

A path does not end where it began, and a plain transform would spend its coefficients on that jump. These are the
coefficients of the path followed by its mirror image: a cosine transform.
"""

import numpy as np
import polars as pl

from narrative_assets.phase.encoding import CELL
from narrative_assets.phase.vectors import as_column, as_rows

# sql/views/arcs_like.sql repeats these, and the basis.
POINTS = 17
COEFFICIENTS = 8

# Scaled so that the first coefficient is the mean, and the squares of all the others would sum to the variance.
_BASIS = np.cos(np.pi * np.outer(np.arange(POINTS) + 0.5, np.arange(COEFFICIENTS)) / POINTS) / POINTS
_BASIS[:, 1:] *= np.sqrt(2)


def encode_arcs(arcs: pl.DataFrame) -> pl.DataFrame:
    """Rows of `arc_spectra`. The spread keeps a jagged path from passing for its smooth outline."""
    paths = as_rows(arcs["path"], POINTS).astype(np.float64)
    return arcs.select("world_id", *CELL).with_columns(
        coefficients=as_column((paths @ _BASIS).round(4)), spread=pl.Series(paths.std(axis=1).round(5))
    )
