"""Any verb as one self-contained SELECT."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hitmiss.errors import HitmissError
from hitmiss.fields import ArgMax, Bucket, Field, Passes, split_unit
from hitmiss.options import (
    Label,
    MetricLike,
    MetricOptions,
    Metrics,
    Normalize,
    ZeroDivision,
    check_normalize,
    one_of,
    several,
)
from hitmiss.score_options import (
    Goal,
    Grid,
    ScoreOptions,
    checked_k,
    checked_threshold,
    class_scores,
    has_class_scores,
    needs_positive,
    score_columns,
    two_classes,
)
from hitmiss.sql import label_queries, score_queries
from hitmiss.sql.dialects import Dialect, dialect_named
from hitmiss.sql.label_queries import Predicted
from hitmiss.sql.query import Query, as_sql

_FROM_SCORE = {"threshold", "positive", "negative"}
_SCORING = {"metrics", "zero_division", "beta"}
_CURVE = {"positive", "bins", "thresholds", *_SCORING}
_GOAL = ("metric", "min_precision", "min_recall", "fp_cost", "fn_cost")
VERBS = {
    "per_class": {"labels", "confidence", *_SCORING, *_FROM_SCORE},
    "summary": {"labels", "confidence", *_SCORING, *_FROM_SCORE},
    "confusion_matrix": {"normalize", *_FROM_SCORE},
    "threshold_curve": _CURVE,
    "best_threshold": {*_CURVE, *_GOAL},
    "calibration": {"positive", "bins"},
    "score_summary": {"positive", "metrics", "bins"},
    "score_per_class": {"metrics", "bins"},
    "top_k_accuracy": {"k"},
}


def to_sql(
    verb: str,
    table: str,
    truth: str,
    prediction: str | Sequence[str] | Mapping[Label, str],
    *,
    dialect: str = "duckdb",
    by: str | Sequence[str] | None = None,
    weight: str | None = None,
    labels: Iterable[Label] | None = None,
    positive: Label | None = None,
    metrics: Metrics | None = None,
    zero_division: ZeroDivision = None,
    beta: float | None = None,
    confidence: float | None = None,
    normalize: Normalize | None = None,
    threshold: float | None = None,
    negative: Label | None = None,
    bins: int | None = None,
    thresholds: Iterable[float] | None = None,
    metric: MetricLike | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    k: int | None = None,
) -> str:
    """One SELECT that gives a verb's columns and scans `table` once. The options are the verb's.

    `table` is a name, which may be qualified, or a query. For the verbs of scores, `prediction`
    is the score. For those of labels, a score with a `threshold`, or a score column per class,
    stands for the class that it predicts.

    >>> import duckdb
    >>> sql = hm.to_sql("summary", "SELECT 1 AS y, 1 AS p", "y", "p", metrics="accuracy")
    >>> duckdb.sql(sql).fetchall()
    [(1, 0, 0, 1.0)]
    """
    given = {name: value for name, value in locals().items() if value is not None}
    one_of("verb", verb, list(VERBS))
    if stray := set(given) & (set().union(*VERBS.values()) - VERBS[verb]):
        raise HitmissError(f"{verb} does not take {', '.join(sorted(stray))}.")

    d = dialect_named(dialect)
    groups = [_group(name) for name in several(by)]
    query = Query(
        d, d.table(table), _field(truth), groups, None if weight is None else _field(weight)
    )
    grid = Grid.of(bins, thresholds)
    if verb in ("score_summary", "score_per_class", "top_k_accuracy"):
        may_be_one = "positive" in VERBS[verb]
        columns = score_columns(prediction, positive) if may_be_one else class_scores(prediction)
        scores = {label: _field(name) for label, name in columns.items()}
        asked = ScoreOptions.of(metrics, bins, per_class=positive is None)
        if verb == "top_k_accuracy":
            asked = asked._replace(k=checked_k(k or 0))
        return score_queries.TABLES[verb](query._replace(scores=scores), asked)

    options = MetricOptions.of(
        labels=labels,
        positive=positive if verb == "summary" else None,
        metrics=metrics,
        zero_division=zero_division,
        beta=1.0 if beta is None else beta,
        confidence=confidence,
        weighted=weight is not None,
    )
    if verb in ("threshold_curve", "best_threshold", "calibration"):
        scores = {needs_positive(positive): _field(prediction)}
        goal = Goal.of(metric, min_precision, min_recall, fp_cost, fn_cost)
        grid = Grid.of_calibration(bins) if verb == "calibration" else grid
        asked = ScoreOptions((), grid, options, goal)
        return score_queries.TABLES[verb](query._replace(scores=scores), asked)

    predicted = _prediction(d, prediction, threshold, positive, negative)
    if verb == "confusion_matrix":
        check_normalize(normalize)
        return label_queries.confusion_matrix(query, predicted, normalize)
    build = label_queries.summary if verb == "summary" else label_queries.per_class
    return build(query, predicted, options)


def _field(name: object) -> Field:
    if not isinstance(name, str):
        raise HitmissError(
            f"to_sql takes a column's name, not {type(name).__name__}. "
            "To compute a column, pass a query as the table."
        )
    return Field((name,))


def _group(name: str) -> Field | Bucket:
    column, unit = split_unit(_field(name).name)
    return Bucket(_field(column), unit) if unit else _field(column)


def _prediction(
    d: Dialect, column: Any, threshold: float | None, positive: Label | None, negative: Label | None
) -> Predicted:
    if threshold is None and negative is not None:
        raise HitmissError("`negative` is what a `threshold` predicts. Give both, or neither.")
    if has_class_scores(column):
        best = ArgMax({label: _field(name) for label, name in class_scores(column).items()})
        return Predicted(as_sql(d, best), best.name)
    if threshold is None:
        return Predicted(as_sql(d, _field(column)), column)
    passed = as_sql(d, Passes(_field(column), checked_threshold(threshold)))
    classes = two_classes(positive, negative)
    yes, no = map(d.literal, classes)
    sql = f"CASE {passed} WHEN TRUE THEN {yes} WHEN FALSE THEN {no} END"
    return Predicted(sql, column, classes if negative is None else ())
