"""Rows of (actual, score), and their counts at each step of a grid of thresholds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss import errors
from hitmiss.fields import By, IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import described, select
from hitmiss.frames.counting import labelled
from hitmiss.frames.guards import guard
from hitmiss.frames.ops import amount, count
from hitmiss.frames.predictions import as_score, in_precision_of, score_roles
from hitmiss.options import Label
from hitmiss.score_options import Grid

ACTUAL, SCORE, WEIGHT = pl.col("actual"), pl.col("score"), pl.col("weight")
_step, _rows = pl.col("step"), pl.col("rows")


class ScoreRows(NamedTuple):
    """Rows of `keys, actual, score, rows` and maybe `weight`.

    `actual` says whether the row is positive, and is null if it is unlabelled. With a score
    column per class, each row appears once per class, and the last key is `label`.
    """

    rows: pl.LazyFrame
    by: list[str]
    keys: list[str]
    dtype: pl.DataType
    name: str
    weighted: bool

    @property
    def weight(self) -> pl.Expr | None:
        return WEIGHT if self.weighted else None

    def counted(self, step: pl.Expr, **sums: pl.Expr) -> pl.LazyFrame:
        """The `positives`, `negatives`, `rows` and `sums` of the labelled rows at each `step`.

        The others are counted in `unlabelled`.
        """
        scored = ACTUAL.is_not_null()
        return self.rows.group_by(*self.keys, step=step).agg(
            rows=count(scored),
            unlabelled=count(~scored),
            positives=amount(ACTUAL, self.weight),
            negatives=amount(~ACTUAL, self.weight),
            **{name: pl.when(scored).then(x).sum() for name, x in sums.items()},
        )

    def steps(self, grid: Grid, *, beyond: bool = False) -> pl.LazyFrame:
        """Each group's counts in ascending order of `step`, the highest threshold that rows pass.

        Unscored rows come first, with a null step. `listed` marks the steps that are thresholds.
        `beyond` adds one above every finite score.
        """
        if not grid.values:
            table = self.counted(SCORE).filter(_rows > 0)
            table = table.with_columns(_step.cast(pl.Float64), listed=_step.is_not_null())
            return _in_order(self._with_infinity(table.cache()) if beyond else table, self.keys)
        thresholds = pl.Series("step", grid.values, pl.Float64)
        if grid.bins:
            table = self.binned(grid.bins).counted(pl.col("place"))
        else:
            table = self.counted(self._search(thresholds))
        below = pl.Series([-math.inf]).append(thresholds)
        table = table.filter(_rows > 0).with_columns(
            step=pl.lit(below).gather(_step + 1), listed=False
        )
        if beyond:
            thresholds = thresholds.append(pl.Series([math.inf]))
        return _in_order(self._padded(table.cache(), thresholds), self.keys)

    def binned(self, bins: int) -> ScoreRows:
        """Adds `place`: the largest i from 0 to `bins` with score >= i / bins, or -1."""
        nearest = pl.col("nearest")
        # Dividing by a constant, Polars multiplies by its reciprocal, which is not exact.
        edge = in_precision_of(nearest / (nearest * 0 + bins), self.dtype)
        rows = self.rows.with_columns(
            nearest=(SCORE.cast(pl.Float64).clip(0, 1) * bins + 0.5).floor()
        )
        return self._replace(rows=rows.with_columns(place=nearest.cast(pl.Int32) - (edge > SCORE)))

    def _search(self, thresholds: pl.Series) -> pl.Expr:
        edges = pl.select(in_precision_of(pl.lit(thresholds), self.dtype)).to_series()
        distinct = edges.unique().sort()
        reached = pl.Series([-1]).append(edges.search_sorted(distinct, "right").cast(pl.Int64) - 1)
        interval = SCORE.bin_intervals(distinct, labels=False)
        return interval.replace_strict(range(len(reached)), reached, default=None)

    def _with_infinity(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """As `_padded`, without grouping every distinct score again."""
        tops = table.group_by(*self.keys, rows=_rows * 0).agg(_step.max())
        empty = tops.filter(_step.ne_missing(math.inf)).with_columns(
            step=math.inf, listed=True, positives=0, negatives=0
        )
        return pl.concat([table, empty], how="diagonal_relaxed")

    def _padded(self, table: pl.LazyFrame, thresholds: pl.Series) -> pl.LazyFrame:
        groups = table.select(*self.keys, rows=_rows * 0).unique()
        empty = groups.join(thresholds.to_frame().lazy(), how="cross").with_columns(listed=True)
        return (
            pl.concat([table, empty], how="diagonal")
            .group_by(*self.keys, "step")
            .agg(pl.col("rows", "positives", "negatives").sum(), pl.col("listed").any())
        )


class ScoredFrame(NamedTuple):
    """A frame with the columns that a table of scores is made from. `scores` is by class."""

    frame: pl.DataFrame | pl.LazyFrame
    truth: IntoColumn
    scores: Mapping[Label, IntoColumn]
    by: By
    weight: IntoColumn | None


def score_rows(scored: ScoredFrame, *, per_class: bool = False) -> ScoreRows:
    frame, truth, scores, by, weight = scored
    roles = score_roles(scores)
    selection = select(frame, by, truth=truth, weight=weight, **roles)
    weight_name = None if weight is None else described(weight)
    source = labelled(selection, {"truth": described(truth)}, weight_name, list(scores))
    label = pl.col("truth")
    checks = source.guards(weight=pl.when(label.is_not_null()).then(WEIGHT).otherwise(0))
    if per_class:
        names_taken = [x for label, x in scores.items() if isinstance(x, str) and x == label]
        listed = label.is_in(rules.series(list(scores), source.dtype).implode())
        checks.append(guard(~listed, errors.unscored_class(described(truth), names_taken)))
    rows = source.rows.filter(*checks) if checks else source.rows

    dtype = _score_type([selection.schema[role] for role in roles])
    rows = rows.with_columns(
        as_score(pl.col(role), selection.schema[role], described(name)).cast(dtype)
        for role, name in roles.items()
    )
    if per_class:  # as one pipeline, which streams
        kept = [*source.keys, "truth", "rows", *["weight"] * bool(weight_name)]
        classes = rules.series(list(scores), source.dtype)
        rows = rows.unpivot(list(roles), index=kept, value_name="score")
        rows = rows.with_columns(label=pl.col("variable").replace_strict(list(roles), classes))
        rows = rows.with_columns(actual=label == pl.col("label"))
    else:
        positive = rules.literal(next(iter(scores)), source.dtype)
        rows = rows.with_columns(score=next(iter(roles)), actual=label == positive)
    keys = [*source.keys, *(["label"] if per_class else [])]
    names = " or ".join(described(name) for name in list(scores.values())[:3])
    return ScoreRows(rows, source.by, keys, dtype, names, weight is not None)


def _in_order(table: pl.LazyFrame, keys: list[str]) -> pl.LazyFrame:
    """Sorting each group by one column is several times as quick as sorting by two."""
    if not keys:
        return table.sort(_step)
    order = pl.int_range(pl.len()).alias("order")
    within = pl.col("order").sort_by(_step).over(keys, mapping_strategy="explode")
    table = table.with_columns(order).with_columns(within)
    return table.select(pl.exclude("order").gather(pl.col("order")))


def _score_type(dtypes: Sequence[pl.DataType]) -> pl.DataType:
    return dtypes[0] if dtypes[0].is_float() and len(set(dtypes)) == 1 else pl.Float64()
