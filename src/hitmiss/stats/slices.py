"""The groups on which a model does worst."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from hitmiss.frames.columns import column
from hitmiss.metrics.outputs import Output


def worst_first(summary: pl.DataFrame, by: Sequence[str], metric: Output) -> pl.DataFrame:
    """Groups in order of the best score that their interval allows.

    A tiny group has a wide interval, so only a group that is surely bad comes first.
    """
    name, higher = metric.name, metric.metric.higher_is_better
    table = summary.select(*map(column, by), "rows", name, f"{name}_low", f"{name}_high")
    hope = f"{name}_high" if higher else f"{name}_low"
    return table.sort(hope, name, descending=not higher, nulls_last=True, maintain_order=True)


def largest_gap(slices: pl.DataFrame, metric: Output) -> pl.DataFrame:
    """The best and the worst group, the `gap` between them, and how much of it is certain."""
    name, higher = metric.name, metric.metric.higher_is_better
    ranked = slices.drop_nulls(name).sort(name, descending=higher, maintain_order=True)
    ends = ranked if len(ranked) < 2 else ranked[[0, -1]]
    score, low, high = pl.col(name), pl.col(f"{name}_low"), pl.col(f"{name}_high")
    beyond_noise = (low.max() - high.min()).clip(lower_bound=0)
    return ends.with_columns(gap=score.max() - score.min(), gap_beyond_intervals=beyond_noise)
