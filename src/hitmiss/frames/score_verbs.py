"""The frame verbs that sum up a model's scores."""

from __future__ import annotations

import polars as pl

from hitmiss.fields import By, ClassScores, IntoColumn
from hitmiss.frames.columns import Frame, like, tidy
from hitmiss.frames.ops import OPS, aggregate, amount, per_group
from hitmiss.frames.score_expressions import (
    if_probabilities,
    is_outside,
    mean_loss,
    over_steps,
    ranking,
    row_loss,
)
from hitmiss.frames.score_rows import ACTUAL, SCORE, WEIGHT, ScoredFrame, ScoreRows, score_rows
from hitmiss.metrics import OF_SCORES, Metric, needing
from hitmiss.metrics.algebra import Step
from hitmiss.metrics.outputs import class_average
from hitmiss.options import ROW_COLUMNS, Label, Metrics, key_names
from hitmiss.score_options import ScoreOptions, class_scores, score_columns

_rows, _support = pl.col("rows"), pl.col("support")


def score_summary(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn | ClassScores,
    *,
    positive: Label | None = None,
    by: By = None,
    weight: IntoColumn | None = None,
    metrics: Metrics | None = None,
    bins: int | None = None,
) -> Frame:
    """A row per group with `roc_auc`, `average_precision`, `log_loss` and `brier`.

    `score` is one column, with `positive`, or a column per class, which gives the macro and
    weighted means of `score_per_class`. Exact ranking metrics hold the scores in memory. `bins`
    streams instead, and reports how far off its AUC can be in `roc_auc_error`.

    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.1, 0.4, 0.5, 0.9]})
    >>> hm.score_summary(df, "y", "s", positive=1, metrics="roc_auc").to_dicts()
    [{'rows': 4, 'unlabelled': 0, 'abstained': 0, 'roc_auc': 0.75}]
    """
    scored = ScoredFrame(frame, truth, score_columns(score, positive), by, weight)
    options = ScoreOptions.of(metrics, bins, per_class=positive is None)
    return like(frame, summary_table(scored, options))


def score_per_class(
    frame: Frame,
    truth: IntoColumn,
    score: ClassScores,
    *,
    by: By = None,
    weight: IntoColumn | None = None,
    metrics: Metrics | None = None,
    bins: int | None = None,
) -> Frame:
    """A row per group and class: the metrics of `score_summary`, that class against the rest.

    `score` maps each class to its column, or lists columns named after their classes.

    >>> df = pl.DataFrame({"y": ["a", "b", "b"], "a": [0.8, 0.9, 0.1], "b": [0.2, 0.1, 0.9]})
    >>> hm.score_per_class(df, "y", ["a", "b"]).select("label", "support", "roc_auc").rows()
    [('a', 1, 0.5), ('b', 2, 0.5)]
    """
    scored = ScoredFrame(frame, truth, class_scores(score), by, weight)
    return like(frame, per_class_table(scored, ScoreOptions.of(metrics, bins, per_class=True)))


def summary_table(scored: ScoredFrame, options: ScoreOptions) -> pl.LazyFrame:
    rows = score_rows(scored, per_class=options.per_class)
    if options.per_class:
        return averages(_measured(rows, options), rows.by, options)
    return tidy(_measured(rows, options), rows.by, [*ROW_COLUMNS, *options.names()])


def per_class_table(scored: ScoredFrame, options: ScoreOptions) -> pl.LazyFrame:
    rows = score_rows(scored, per_class=True)
    table = _measured(rows, options).filter(_rows > 0)
    return tidy(table, rows.by, ["label", "support", "abstained", *options.names()], ["label"])


def averages(classes: pl.LazyFrame, by: list[str], options: ScoreOptions) -> pl.LazyFrame:
    support = _support.cast(pl.Float64)
    means = {
        x.name: class_average(x, pl.col(x.metric.name), support, pl.Expr.sum, OPS)
        for x in options.averages()
    }
    counts = (pl.col(name).max().fill_null(0) for name in ROW_COLUMNS)
    return tidy(
        aggregate(classes, key_names(len(by)), *counts, **means), by, [*ROW_COLUMNS, *means]
    )


def _measured(rows: ScoreRows, options: ScoreOptions) -> pl.LazyFrame:
    """A row per group, or per group and class, with row counts, `support` and the metrics."""
    ranked, losses = (needing(options.metrics, needs) for needs in OF_SCORES)
    if options.grid.bins:
        return _binned(rows, ranked, losses, options.grid.bins)
    scores = {x.name: mean_loss(x, ACTUAL, SCORE, rows.weight, rows.name) for x in losses}
    if ranked:
        scores["exact"] = _exact(ranked, rows)
    table = aggregate(
        rows.rows,
        rows.keys,
        rows=(_rows * ACTUAL.is_not_null()).sum(),
        unlabelled=(_rows * ACTUAL.is_null()).sum(),
        abstained=(_rows * (ACTUAL.is_not_null() & SCORE.is_null())).sum(),
        support=amount(ACTUAL, rows.weight),
        **scores,
    )
    return table.with_columns(
        pl.col("exact").list.get(i).alias(x.name) for i, x in enumerate(ranked)
    )


def _exact(metrics: list[Metric], rows: ScoreRows) -> pl.Expr:
    """A list of the ranking `metrics`."""
    if rows.weighted:
        return ranking(metrics, ACTUAL, SCORE, WEIGHT)
    from hitmiss.frames import sorted_ranking

    return sorted_ranking.ranking(metrics, ACTUAL, SCORE)


def _binned(rows: ScoreRows, ranked: list[Metric], losses: list[Metric], bins: int) -> pl.LazyFrame:
    sums = {x.name: row_loss(x, ACTUAL, SCORE, rows.weight) for x in losses}
    steps = rows.binned(bins).counted(
        pl.col("place"), outside=is_outside(SCORE).cast(pl.Int64), **sums
    )
    positives, negatives = (pl.col(name).cast(pl.Float64) for name in ("positives", "negatives"))
    tp, fp = (per_group(x.cum_sum(reverse=True), rows.keys) for x in (positives, negatives))
    steps = steps.sort(*rows.keys, "step").with_columns(tp=tp, fp=fp)

    step = Step(positives, negatives, pl.col("tp"), pl.col("fp"))
    abstained, outside = (_rows * pl.col("step").is_null()).sum(), pl.col("outside").sum() > 0
    scores = {x.name: over_steps(x, step, step.fp.max()) for x in ranked}
    for name in sums:
        mean = OPS.ratio(pl.col(name).sum(), (positives + negatives).sum())
        scores[name] = if_probabilities(mean, outside, abstained > 0, rows.name)
    totals = pl.col("rows", "unlabelled").sum()
    return aggregate(
        steps, rows.keys, totals, abstained=abstained, support=pl.col("positives").sum(), **scores
    )
