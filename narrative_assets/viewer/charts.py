"""Charts as SVG, for pages and for the Dagster UI alike."""

import base64
import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from narrative_assets.viewer.rendering import render

_MOST_POINTS = 80


class Bar(NamedTuple):
    """A bar of a chart. `length` and `target` are shares of the longest that a bar can be."""

    label: str
    length: float
    shown: str
    target: float | None = None


class Line(NamedTuple):
    """A line of a chart. `points` lie in the unit square, from its bottom left corner."""

    title: str
    points: list[tuple[float, float]]
    low: float
    high: float
    span: str


def line(
    title: str, xs: Sequence[float], ys: Sequence[float], span: str, bounds: tuple[float, float] | None = None
) -> Line:
    """Scale a series into the unit square. `bounds` replaces the range of `ys`."""
    low, high = bounds or (min(ys), max(ys))
    across, up = (xs[-1] - xs[0]) or 1, high - low
    return Line(
        title,
        [((x - xs[0]) / across, (y - low) / up if up else 0.5) for x, y in zip(xs, ys, strict=True)],
        low,
        high,
        span,
    )


def training_curves(metrics: pl.DataFrame) -> list[Line]:
    """Build a line for each stage and metric that has several steps in one run's rows of `training_metrics`."""
    curves = []
    for (stage, metric), rows in metrics.partition_by("stage", "metric", as_dict=True, maintain_order=True).items():
        if rows.height > 1:
            stretch = (pl.int_range(pl.len()) // math.ceil(rows.height / _MOST_POINTS)).alias("stretch")
            means = rows.sort("step").group_by(stretch, maintain_order=True).agg(pl.col("step", "value").mean())
            span = f"steps {min(rows['step']):,} to {max(rows['step']):,} of {stage}"
            curves.append(line(metric, means["step"].to_list(), means["value"].to_list(), span))
    return curves


def bars_svg(title: str, bars: Sequence[Bar]) -> str:
    """Draw a bar chart as SVG."""
    return render("bars.svg", title=title, bars=bars)


def lines_svg(lines: Sequence[Line], columns: int = 1) -> str:
    """Draw a grid of line charts as SVG."""
    return render("lines.svg", lines=lines, columns=min(columns, max(1, len(lines))))


def markdown_image(svg: str, alt: str) -> str:
    """Embed an SVG in Markdown, as an image with a data URL."""
    return f"![{alt}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"
