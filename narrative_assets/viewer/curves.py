"""The curves of a training run."""

import math

import polars as pl

from narrative_assets.viewer.charts import svg_of

_COLUMNS = 4
_MOST_POINTS = 100


def training_curves(metrics: pl.DataFrame) -> str:
    """A small chart for each stage and metric in one run's rows of `training_metrics` that has several steps."""
    from matplotlib.figure import Figure

    series = metrics.partition_by("stage", "metric", as_dict=True, maintain_order=True)
    curves = {key: rows.sort("step") for key, rows in series.items() if rows.height > 1}
    height = max(1, math.ceil(len(curves) / _COLUMNS))
    figure = Figure((3 * _COLUMNS, 2 * height))
    figure.subplots_adjust(0.05, 0.15 / height, 0.98, 1 - 0.15 / height, 0.3, 0.5)
    for place, ((stage, metric), rows) in enumerate(curves.items(), 1):
        stretch = pl.int_range(pl.len()) // math.ceil(rows.height / _MOST_POINTS)
        means = rows.group_by(stretch.alias("stretch"), maintain_order=True).agg(pl.col("step", "value").mean())
        axes = figure.add_subplot(height, _COLUMNS, place)
        axes.plot(means["step"], means["value"])
        axes.set_title(f"{stage}: {metric}", fontsize=9)
        axes.tick_params(labelsize=8)
    return svg_of(figure)
