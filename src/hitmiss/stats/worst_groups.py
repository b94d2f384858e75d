"""The groups on which a model does worst."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from hitmiss.frames.columns import column


def worst_first(summary: pl.DataFrame, by: Sequence[str], name: str, higher: bool) -> pl.DataFrame:
    """Groups in order of the best score that their interval allows.

    A tiny group has a wide interval, so only a group that is surely bad comes first. One with no
    interval stays unranked, at the end. A column that has no intervals at all ranks by its value.
    """
    low, high = bounds = [f"{name}_low", f"{name}_high"]
    hope = pl.col(name if low not in summary else high if higher else low)
    order = hope, pl.when(hope.is_not_null()).then(name)
    summary = summary.with_columns(
        pl.lit(None, pl.Float64).alias(x) for x in bounds if x not in summary
    )
    table = summary.select(*map(column, by), *dict.fromkeys(["rows", name]), *bounds)
    return table.sort(order, descending=not higher, nulls_last=True, maintain_order=True)


def largest_gap(slices: pl.DataFrame, name: str, higher: bool) -> pl.DataFrame:
    """The best and the worst group, the `gap` between them, and how much of it is certain."""
    known = f"{name}_low" if slices[f"{name}_low"].count() else name
    ranked = slices.drop_nulls(known).sort(name, descending=higher, maintain_order=True)
    ends = ranked if len(ranked) < 2 else ranked[[0, -1]]
    score, low, high = pl.col(name), pl.col(f"{name}_low"), pl.col(f"{name}_high")
    beyond_noise = (low.max() - high.min()).clip(lower_bound=0)
    return ends.with_columns(gap=score.max() - score.min(), gap_beyond_intervals=beyond_noise)
