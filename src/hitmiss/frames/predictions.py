"""Predicted labels from a model's scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

import polars as pl

from hitmiss import errors
from hitmiss.fields import ClassScores, IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import described
from hitmiss.frames.guards import guard
from hitmiss.frames.ops import OPS
from hitmiss.frames.typed import Rows, Typed, with_types
from hitmiss.options import Label
from hitmiss.score_options import (
    OWN_NAMES,
    checked_k,
    checked_threshold,
    class_scores,
    own_names,
    two_classes,
)

T = TypeVar("T")


def as_score(x: pl.Expr, dtype: pl.DataType, name: str) -> pl.Expr:
    """Scores as floats, with NaN as missing. A narrow float stays: thresholds are rounded to it."""
    return (x if dtype.is_float() else rules.as_number(x, dtype, name, "scores")).fill_nan(None)


def in_precision_of(threshold: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A Float32 score of 0.7 is a little under 0.7, and must still pass a threshold of 0.7."""
    return threshold.cast(dtype if dtype.is_float() else pl.Float64)


def passes(score: IntoColumn, threshold: float) -> pl.Expr:
    """`score >= threshold`, or null where there is no score."""
    limit = pl.lit(checked_threshold(threshold), pl.Float64)

    def build(typed: Typed) -> pl.Expr:
        x, dtype = typed["score"]
        return as_score(x, dtype, described(score)) >= in_precision_of(limit, dtype)

    return with_types(build, score=score)


def at_threshold(
    score: IntoColumn, threshold: float, *, positive: Label = True, negative: Label | None = None
) -> pl.Expr:
    """A prediction: `positive` where `score >= threshold`, else `negative`.

    A null or NaN score abstains. Only for a boolean may `negative` be left out: this cannot see
    the truth, in which the opposite of 1 might be 0 or -1.

    >>> df = pl.DataFrame({"y": ["spam", "ham", "spam"], "prob": [0.9, 0.6, 0.2]})
    >>> spam = hm.at_threshold("prob", 0.5, positive="spam", negative="ham")
    >>> df.select(hm.precision("y", spam, positive="spam")).item()
    0.5
    """
    if negative is None and not isinstance(positive, bool):
        raise errors.broken("negative")
    yes, no = map(pl.lit, two_classes(positive, negative))
    passed = passes(score, threshold)
    return pl.when(passed).then(yes).when(~passed).then(no).alias("prediction")


def argmax(scores: ClassScores) -> pl.Expr:
    """A prediction: the class with the highest score. A tie goes to the class listed first.

    `scores` maps each class to its column, or lists columns named after their classes, of which
    the truth must then have no other. A null or NaN score ranks last, and a row with no score at
    all abstains.

    >>> df = pl.DataFrame({"cat": [0.7, 0.5, None], "dog": [0.3, 0.5, None]})
    >>> df.select(hm.argmax(["cat", "dog"])).to_series().to_list()
    ['cat', 'cat', None]
    """
    columns = class_scores(scores)

    def build(typed: Typed) -> pl.Expr:
        values = _scores(typed, columns)
        best = pl.concat_arr(values).arr.arg_max()
        classes = pl.Series(list(columns), strict=False)
        return best.replace_strict(range(len(classes)), classes, default=None)

    prediction = with_types(build, **score_roles(columns)).alias("prediction")
    setattr(prediction, OWN_NAMES, own_names(scores))
    return prediction


def top_k_accuracy(
    truth: IntoColumn, scores: ClassScores, *, k: int, weight: IntoColumn | None = None
) -> pl.Expr:
    """Share of the rows whose true class is among the `k` with the highest scores.

    A tie goes to the class listed first, as in `argmax`. A true class with no score is a miss.

    >>> df = pl.DataFrame({"y": ["b", "c"], "a": [0.5, 0.5], "b": [0.3, 0.3], "c": [0.2, 0.2]})
    >>> df.select(hm.top_k_accuracy("y", ["a", "b", "c"], k=2)).to_dicts()
    [{'top_2_accuracy': 0.5}]
    """
    columns, k = class_scores(scores), checked_k(k)

    def build(typed: Typed) -> pl.Expr:
        rows = Rows(typed, {"truth": truth}, weight, list(columns))
        place = class_place(rows.labels["truth"], list(columns), rows.dtype)
        values = _scores(typed, columns)
        hits = rows.amount(is_in_top(score_at(place, values), place, values, k)).cast(pl.Float64)
        unscored = (rows.scored & place.is_null()).any()
        complete = guard(unscored, errors.unscored_class(described(truth), own_names(scores)))
        return rows.checked(OPS.ratio(hits, rows.amount(rows.scored)), complete)

    value = with_types(build, truth=truth, weight=weight, **score_roles(columns))
    return value.alias(f"top_{k}_accuracy")


def class_place(truth: pl.Expr, classes: Sequence[Label], dtype: pl.DataType) -> pl.Expr:
    """Which of the `classes` the truth is, or null."""
    return truth.replace_strict(rules.series(classes, dtype), range(len(classes)), default=None)


def score_at(place: pl.Expr, scores: Sequence[pl.Expr]) -> pl.Expr:
    return pl.concat_arr(scores).arr.get(place, null_on_oob=True)


def is_in_top(own: pl.Expr, place: pl.Expr, scores: Sequence[pl.Expr], k: int) -> pl.Expr:
    """Whether the score at that `place`, the row's `own`, is among the `k` highest."""
    ahead = pl.sum_horizontal(
        (other > own) | ((other == own) & (place > i)) for i, other in enumerate(scores)
    )
    return own.is_not_null() & (ahead < k)


def score_roles(columns: Mapping[Label, T]) -> dict[str, T]:
    """The standard name of each class's score column."""
    return {f"score_{i}": name for i, name in enumerate(columns.values())}


def _scores(typed: Typed, columns: Mapping[Label, IntoColumn]) -> list[pl.Expr]:
    return [
        as_score(*typed[role], described(name)).cast(pl.Float64)
        for role, name in score_roles(columns).items()
    ]
