"""The frame verbs that sum up a model's scores."""

from __future__ import annotations

import polars as pl

from hitmiss.fields import By, ClassScores, IntoColumn
from hitmiss.forks import check_not_forked
from hitmiss.frames.columns import Frame
from hitmiss.frames.labels import check_weight_kind
from hitmiss.frames.score_rows import ScoreRows, score_rows
from hitmiss.frames.score_tables import schema_of
from hitmiss.options import Label, Metrics, WeightKind
from hitmiss.score_options import ScoreOptions, class_scores, score_columns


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
    confidence: float | None = None,
    weight_kind: WeightKind | None = None,
) -> Frame:
    """A row per group with `roc_auc`, `average_precision`, `log_loss` and `brier`.

    `score` is one column, with `positive`, or a column per class, which gives the macro and
    weighted means of `score_per_class`. Exact ranking metrics sort the scores, on disk if need
    be. `bins` keeps none, and reports how far off its AUC can be in `roc_auc_error`. With one
    column, `confidence` adds `roc_auc_se` (DeLong's), `roc_auc_low` and `roc_auc_high`.

    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.1, 0.4, 0.5, 0.9]})
    >>> hm.score_summary(df, "y", "s", positive=1, metrics="roc_auc").to_dicts()
    [{'rows': 4, 'unlabelled': 0, 'abstained': 0, 'roc_auc': 0.75}]
    """
    scores, per_class = score_columns(score, positive), positive is None
    rows = score_rows(frame, truth, scores, by, weight, per_class=per_class)
    options = _options(rows, metrics, bins, confidence, weight_kind, per_class=per_class)
    return score_table(frame, rows, "score_summary", options.with_intervals("score_summary"))


def score_per_class(
    frame: Frame,
    truth: IntoColumn,
    score: ClassScores,
    *,
    by: By = None,
    weight: IntoColumn | None = None,
    metrics: Metrics | None = None,
    bins: int | None = None,
    confidence: float | None = None,
    weight_kind: WeightKind | None = None,
) -> Frame:
    """A row per group and class: the metrics of `score_summary`, that class against the rest.

    `score` maps each class to its column, or lists columns named after their classes.

    >>> df = pl.DataFrame({"y": ["a", "b", "b"], "a": [0.8, 0.9, 0.1], "b": [0.2, 0.1, 0.9]})
    >>> hm.score_per_class(df, "y", ["a", "b"]).select("label", "support", "roc_auc").rows()
    [('a', 1, 0.5), ('b', 2, 0.5)]
    """
    rows = score_rows(frame, truth, class_scores(score), by, weight, per_class=True)
    options = _options(rows, metrics, bins, confidence, weight_kind, per_class=True)
    return score_table(frame, rows, "score_per_class", options.with_intervals("score_per_class"))


def _options(
    rows: ScoreRows,
    metrics: Metrics | None,
    bins: int | None,
    confidence: float | None,
    weight_kind: WeightKind | None,
    *,
    per_class: bool,
) -> ScoreOptions:
    check_weight_kind(weight_kind, weighted=rows.weighted)
    return ScoreOptions.of(
        metrics,
        bins,
        per_class=per_class,
        confidence=confidence,
        weighted=rows.weighted,
        weight_kind=weight_kind,
    )


def score_table(frame: Frame, rows: ScoreRows, verb: str, options: ScoreOptions) -> Frame:
    """Lazy for a LazyFrame, collected for a DataFrame."""

    def read() -> pl.DataFrame:
        from hitmiss.frames.score_reader import ScoreReader
        from hitmiss.ranking.scratch import Scratch

        with Scratch() as scratch:
            reader = ScoreReader(scratch, rows, {verb: options})
            reader.read(None, in_memory=isinstance(frame, pl.DataFrame))
            return reader.tables({verb: options})[verb]

    if isinstance(frame, pl.LazyFrame):
        return pl.defer(read, schema=schema_of(rows, verb, options))
    check_not_forked()
    return read()
