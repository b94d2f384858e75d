"""The frame verbs that follow a score across thresholds."""

from __future__ import annotations

from collections.abc import Iterable

from hitmiss.fields import By, IntoColumn
from hitmiss.frames.any_frame import on_any_frame
from hitmiss.frames.columns import Frame
from hitmiss.frames.score_rows import ScoreColumns
from hitmiss.frames.score_verbs import score_table
from hitmiss.options import Label, MetricLike, MetricOptions, Metrics, ZeroDivision
from hitmiss.score_classes import needs_positive
from hitmiss.score_options import CALIBRATION_BINS, Goal, Grid, ScoreOptions


@on_any_frame
def threshold_curve(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn,
    *,
    positive: Label,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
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
    no score is kept, and the counts at those thresholds are still exact.

    >>> df = pl.DataFrame({"y": [0, 1, 1], "s": [0.2, 0.4, 0.9]})
    >>> hm.threshold_curve(df, "y", "s", positive=1).select("threshold", "tp", "fp").rows()
    [(0.2, 2, 1), (0.4, 2, 0), (0.9, 1, 0)]
    """
    options = MetricOptions.of(metrics=metrics, zero_division=zero_division, beta=beta)
    columns = ScoreColumns(truth, score, needs_positive(positive), by, weight, classes, logits)
    grid = Grid.of(bins, thresholds)
    return score_table(frame, columns, "threshold_curve", ScoreOptions((), grid, options))


@on_any_frame
def best_threshold(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn,
    *,
    positive: Label,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
    metric: MetricLike | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    max_flagged: float | None = None,
    max_flagged_share: float | None = None,
    max_fpr: float | None = None,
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
    `min_precision` or a budget (`max_flagged`, `max_flagged_share`, `max_fpr`). With `fp_cost` and
    `fn_cost` it finds the least `cost`. A threshold of infinity calls nothing positive.

    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.2, 0.4, 0.6, 0.9]})
    >>> best = hm.best_threshold(df, "y", "s", positive=1, min_precision=0.9)
    >>> best.select("threshold", "recall").row(0)
    (0.9, 0.5)
    """
    goal = Goal.of(
        metric,
        min_precision,
        min_recall,
        fp_cost,
        fn_cost,
        max_flagged=max_flagged,
        max_flagged_share=max_flagged_share,
        max_fpr=max_fpr,
    )
    options = MetricOptions.of(metrics=metrics, zero_division=zero_division, beta=beta)
    columns = ScoreColumns(truth, score, needs_positive(positive), by, weight, classes, logits)
    grid = Grid.of(bins, thresholds)
    return score_table(frame, columns, "best_threshold", ScoreOptions((), grid, options, goal))


@on_any_frame
def calibration(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn,
    *,
    positive: Label,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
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
    columns = ScoreColumns(truth, score, needs_positive(positive), by, weight, classes, logits)
    return score_table(frame, columns, "calibration", ScoreOptions(grid=Grid.of_calibration(bins)))
