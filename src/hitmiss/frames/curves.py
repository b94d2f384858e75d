"""The frame verbs that follow a score across thresholds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import polars as pl

from hitmiss.errors import not_probabilities
from hitmiss.fields import By, IntoColumn
from hitmiss.frames.columns import Frame, like, tidy
from hitmiss.frames.guards import guard
from hitmiss.frames.ops import OPS, per_group
from hitmiss.frames.score_expressions import is_outside
from hitmiss.frames.score_rows import SCORE, WEIGHT, ScoredFrame, ScoreRows, score_rows
from hitmiss.metrics.cuts import Bin, Cut, cost
from hitmiss.metrics.outputs import Output
from hitmiss.options import Label, MetricLike, MetricOptions, Metrics, ZeroDivision
from hitmiss.score_options import (
    CALIBRATION,
    CALIBRATION_BINS,
    Goal,
    Grid,
    ScoreOptions,
    curve_columns,
    needs_positive,
)

_step, _positives, _negatives = map(pl.col, ("step", "positives", "negatives"))


def threshold_curve(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn,
    *,
    positive: Label,
    by: By = None,
    weight: IntoColumn | None = None,
    bins: int | None = None,
    thresholds: Iterable[float] | None = None,
    metrics: Metrics | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
) -> Frame:
    """A row per group and threshold, with counts and `metrics`: the ROC, PR and DET curve.

    Every distinct score is a threshold. With `bins` (equal steps from 0 to 1) or `thresholds`,
    it is one streaming pass, and the counts at those thresholds are still exact.

    >>> df = pl.DataFrame({"y": [0, 1, 1], "s": [0.2, 0.4, 0.9]})
    >>> hm.threshold_curve(df, "y", "s", positive=1).select("threshold", "tp", "fp").rows()
    [(0.2, 2, 1), (0.4, 2, 0), (0.9, 1, 0)]
    """
    options = MetricOptions.of(metrics=metrics, zero_division=zero_division, beta=beta)
    scored = ScoredFrame(frame, truth, {needs_positive(positive): score}, by, weight)
    return like(frame, curve_table(scored, ScoreOptions((), Grid.of(bins, thresholds), options)))


def best_threshold(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn,
    *,
    positive: Label,
    metric: MetricLike | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    by: By = None,
    weight: IntoColumn | None = None,
    bins: int | None = None,
    thresholds: Iterable[float] | None = None,
    metrics: Metrics | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
) -> Frame:
    """The best row of each group's `threshold_curve`, or nulls if no row meets the floors.

    It optimises `metric`: by default F1, precision given `min_recall`, and recall given
    `min_precision`. With `fp_cost` and `fn_cost` it finds the least `cost`. A threshold of
    infinity means that it is best to call nothing positive.

    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.2, 0.4, 0.6, 0.9]})
    >>> best = hm.best_threshold(df, "y", "s", positive=1, min_precision=0.9)
    >>> best.select("threshold", "recall").row(0)
    (0.9, 0.5)
    """
    goal = Goal.of(metric, min_precision, min_recall, fp_cost, fn_cost)
    options = MetricOptions.of(metrics=metrics, zero_division=zero_division, beta=beta)
    scored = ScoredFrame(frame, truth, {needs_positive(positive): score}, by, weight)
    grid = Grid.of(bins, thresholds)
    return like(frame, best_table(scored, ScoreOptions((), grid, options, goal)))


def calibration(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn,
    *,
    positive: Label,
    by: By = None,
    weight: IntoColumn | None = None,
    bins: int = CALIBRATION_BINS,
) -> Frame:
    """The reliability table: a row per group and bin that has scores, from `low` up to `high`.

    `observed` is the share of positive rows. `ece`, the expected calibration error, and
    `abstained` are the whole group's; `ece` is null if a score is missing.

    >>> df = pl.DataFrame({"y": [0, 1, 1, 1], "s": [0.25, 0.25, 1.0, 1.0]})
    >>> hm.calibration(df, "y", "s", positive=1, bins=2).select("low", "observed", "ece").rows()
    [(0.0, 0.5, 0.125), (0.5, 1.0, 0.125)]
    """
    scored = ScoredFrame(frame, truth, {needs_positive(positive): score}, by, weight)
    return like(frame, calibration_table(scored, ScoreOptions(grid=Grid.of_calibration(bins))))


def curve_table(scored: ScoredFrame, options: ScoreOptions) -> pl.LazyFrame:
    rows, columns = score_rows(scored), curve_columns(options.of_curve)
    curve = _curve(rows, rows.steps(options.grid), options.of_curve, columns)
    return tidy(curve, rows.by, ["threshold", "abstained", *(c.name for c in columns)])


def calibration_table(scored: ScoredFrame, options: ScoreOptions) -> pl.LazyFrame:
    rows, edges = score_rows(scored), pl.lit(pl.Series(options.grid.values))
    bins = len(options.grid.values) - 1
    expected = SCORE.cast(pl.Float64) * (WEIGHT if rows.weighted else 1)
    table = (
        rows.binned(bins)
        .counted(
            pl.col("place").clip(0, bins - 1),
            expected=expected,
            outside=is_outside(SCORE).cast(pl.Int64),
        )
        .filter(guard(pl.col("outside") > 0, not_probabilities(rows.name)))
    )

    def total(x: pl.Expr) -> pl.Expr:
        return per_group(x.sum(), rows.keys)

    sums = Bin(*(pl.col(name).cast(pl.Float64) for name in Bin._fields))
    abstained = total(pl.col("rows") * _step.is_null())
    table = table.with_columns(
        low=edges.gather(_step),
        high=edges.gather(_step + 1),
        mean_score=sums.mean_score(OPS),
        observed=sums.observed(OPS),
        abstained=abstained,
        ece=pl.when(abstained == 0).then(sums.ece(total, OPS)),
    ).filter(_step.is_not_null(), pl.col("rows") > 0)
    return tidy(table, rows.by, CALIBRATION, order=["low"])


def best_table(scored: ScoredFrame, options: ScoreOptions) -> pl.LazyFrame:
    rows, grid, goal = score_rows(scored), options.grid, options.goal or Goal.of()
    columns = curve_columns(options.of_curve, *goal.columns)
    curve = _curve(rows, rows.steps(grid, beyond=not grid.thresholds), options.of_curve, columns)
    outputs = ["threshold", "abstained", *(c.name for c in columns)]
    if goal.costs:
        curve = curve.with_columns(cost=cost(pl.col("fp"), pl.col("fn"), *goal.costs))
        outputs.append("cost")

    target = pl.col(goal.target)
    floors = (pl.col(column.name) >= floor for column, floor in goal.floors)
    allowed = pl.all_horizontal(target.is_not_null(), *floors).fill_null(False)
    merit = pl.when(allowed).then(target if goal.higher_is_better else -target)
    # Only the rows that tie for the best need sorting. If none is allowed, all are null.
    ranked = (
        curve.filter(merit.eq_missing(per_group(merit.max(), rows.keys)))
        .with_columns(pl.when(allowed).then(pl.col(name)) for name in outputs)
        .sort("threshold", descending=not goal.prefer_lowest)
    )
    best = ranked.unique(rows.keys, keep="first") if rows.keys else ranked.head(1)
    return tidy(best, rows.by, outputs)


def _curve(
    rows: ScoreRows, steps: pl.LazyFrame, options: MetricOptions, columns: Sequence[Output]
) -> pl.LazyFrame:
    def scored(x: pl.Expr) -> pl.Expr:
        return x * _step.is_not_null()

    sides = (_positives, _negatives)
    cut = Cut(
        *(x.cum_sum(reverse=True) for x in sides),
        *(scored(x).cum_sum().shift(1, fill_value=0) for x in sides),
        *((x * _step.is_null()).sum() for x in sides),
    )
    table = steps.with_columns(
        **{name: per_group(x, rows.keys) for name, x in cut._asdict().items()},
        abstained=per_group((pl.col("rows") * _step.is_null()).sum(), rows.keys),
    ).filter("listed")
    exact = Cut(*map(pl.col, Cut._fields))
    doubles = Cut(*(x.cast(pl.Float64) for x in exact))
    calculator = options.calculator(OPS)
    scores = {
        c.name: calculator.of_group(c, (exact if c.metric.is_count else doubles).group(OPS))
        for c in columns
    }
    return table.select(*rows.keys, "abstained", threshold=_step, **scores)
