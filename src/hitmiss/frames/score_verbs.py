"""The frame verbs that sum up a model's scores."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from hitmiss.fields import By, ClassScores, IntoColumn
from hitmiss.forks import check_not_forked
from hitmiss.frames.any_frame import on_any_frame
from hitmiss.frames.columns import Frame
from hitmiss.frames.labels import check_weight_kind
from hitmiss.frames.score_rows import ScoreColumns, ScoreRows
from hitmiss.frames.score_tables import schema_of
from hitmiss.options import Label, MetricOptions, Metrics, WeightKind
from hitmiss.score_classes import checked_classes
from hitmiss.score_options import ScoreOptions


@on_any_frame
def score_summary(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn | ClassScores,
    *,
    positive: Label | None = None,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
    by: By = None,
    weight: IntoColumn | None = None,
    metrics: Metrics | None = None,
    bins: int | None = None,
    confidence: float | None = None,
    weight_kind: WeightKind | None = None,
) -> Frame:
    """A row per group with `roc_auc`, `average_precision`, `log_loss` and `brier`.

    `score` is one column, with `positive`, or a score for each class, which gives the multiclass
    `log_loss` and `brier`, the macro and weighted means of `score_per_class` and, if `metrics`
    names it, `roc_auc_ovo`. Exact ranking metrics sort the scores, on disk if need be. `bins` keeps
    none, and reports how far off its AUC can be in `roc_auc_error`. With `positive`, `confidence`
    adds `roc_auc_se` (DeLong's), `roc_auc_low` and `roc_auc_high`.

    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.1, 0.4, 0.5, 0.9]})
    >>> hm.score_summary(df, "y", "s", positive=1, metrics="roc_auc").to_dicts()
    [{'rows': 4, 'unlabelled': 0, 'abstained': 0, 'roc_auc': 0.75}]
    """
    columns = ScoreColumns(truth, score, positive, by, weight, classes, logits)
    options = _options(columns, metrics, bins, confidence, weight_kind)
    return score_table(frame, columns, "score_summary", options.with_intervals("score_summary"))


@on_any_frame
def score_per_class(
    frame: Frame,
    truth: IntoColumn,
    score: IntoColumn | ClassScores,
    *,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
    order: Iterable[Label] | None = None,
    by: By = None,
    weight: IntoColumn | None = None,
    metrics: Metrics | None = None,
    bins: int | None = None,
    confidence: float | None = None,
    weight_kind: WeightKind | None = None,
) -> Frame:
    """A row per group and class: the metrics of `score_summary`, that class against the rest.

    `score` maps each class to its column, lists columns named after their classes, or is one column
    of lists, whose positions are the `classes`: 0, 1, ... by default. `logits` takes their softmax.

    >>> df = pl.DataFrame({"y": ["a", "b", "b"], "a": [0.8, 0.9, 0.1], "b": [0.2, 0.1, 0.9]})
    >>> hm.score_per_class(df, "y", ["a", "b"]).select("label", "support", "roc_auc").rows()
    [('a', 1, 0.5), ('b', 2, 0.5)]
    """
    columns = ScoreColumns(truth, score, None, by, weight, classes, logits)
    options = _options(columns, metrics, bins, confidence, weight_kind)
    options = options._replace(order=MetricOptions.of(order=order).order)
    return score_table(frame, columns, "score_per_class", options.with_intervals("score_per_class"))


def _options(
    columns: ScoreColumns,
    metrics: Metrics | None,
    bins: int | None,
    confidence: float | None,
    weight_kind: WeightKind | None,
) -> ScoreOptions:
    check_weight_kind(weight_kind, weighted=columns.weight is not None)
    return ScoreOptions.of(
        metrics,
        bins,
        per_class=columns.positive is None,
        confidence=confidence,
        weighted=columns.weight is not None,
        weight_kind=weight_kind,
    )


def score_table(frame: Frame, columns: ScoreColumns, verb: str, options: ScoreOptions) -> Frame:
    """Lazy for a LazyFrame, collected for a DataFrame."""
    columns = columns._replace(classes=checked_classes(columns.classes))

    def planned(*, may_read: bool) -> tuple[ScoreRows, ScoreOptions]:
        rows = columns.rows(frame, may_read=may_read)
        return rows, options.with_parts(len(rows.scores)) if verb == "score_summary" else options

    def read() -> pl.DataFrame:
        from hitmiss.frames.score_reader import ScoreReader
        from hitmiss.ranking.scratch import Scratch

        rows, asked = planned(may_read=True)
        with Scratch() as scratch:
            reader = ScoreReader(scratch, rows, {verb: asked})
            reader.read(None, in_memory=isinstance(frame, pl.DataFrame) and not rows.are_made)
            return reader.tables({verb: asked})[verb]

    if isinstance(frame, pl.LazyFrame):
        rows, asked = planned(may_read=False)
        return pl.defer(read, schema=schema_of(rows, verb, asked))
    check_not_forked()
    return read()
