"""Predicted labels from a model's scores."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from hitmiss import errors
from hitmiss.fields import ClassScores, IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import described
from hitmiss.frames.guards import guard
from hitmiss.frames.ops import OPS
from hitmiss.frames.score_columns import RowScores, as_score, is_list, one_score, softmax
from hitmiss.frames.typed import Rows, Typed, with_types
from hitmiss.options import Label
from hitmiss.score_classes import (
    OWN_NAMES,
    check_columns,
    checked_classes,
    has_class_scores,
    own_names,
    score_columns,
    two_classes,
)
from hitmiss.score_options import checked_k, checked_threshold


def in_precision_of(threshold: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A Float32 score of 0.7 is a little under 0.7, and must still pass a threshold of 0.7."""
    return threshold.cast(dtype if dtype.is_float() else pl.Float64)


def passes(
    score: IntoColumn,
    threshold: float,
    positive: Label = True,
    classes: Sequence[Label] | None = None,
    *,
    logits: bool = False,
) -> pl.Expr:
    """`score >= threshold`, or null where there is no score."""
    limit, name = pl.lit(checked_threshold(threshold), pl.Float64), described(score)

    def build(typed: Typed) -> pl.Expr:
        own, dtype = one_score(*typed["score"], name, positive, classes, logits=logits)
        return own.checked(own.scores >= in_precision_of(limit, dtype))

    return with_types(build, score=score)


def at_threshold(
    score: IntoColumn,
    threshold: float,
    *,
    positive: Label = True,
    negative: Label | None = None,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
) -> pl.Expr:
    """A prediction: `positive` where `score >= threshold`, else `negative`.

    A null or NaN score abstains. Only for a boolean, or a list of two `classes`, may `negative` be
    left out: this cannot see the truth, in which the opposite of 1 might be 0 or -1.

    >>> df = pl.DataFrame({"y": ["spam", "ham", "spam"], "prob": [0.9, 0.6, 0.2]})
    >>> spam = hm.at_threshold("prob", 0.5, positive="spam", negative="ham")
    >>> df.select(hm.precision("y", spam, positive="spam")).item()
    0.5
    """
    listed = checked_classes(classes)
    if negative is None and listed and len(listed) == 2:
        negative = listed[listed[0] == positive]
    if negative is None and not isinstance(positive, bool):
        raise errors.broken("negative")
    yes, no = map(pl.lit, two_classes(positive, negative))
    passed = passes(score, threshold, positive, listed, logits=logits)
    return pl.when(passed).then(yes).when(~passed).then(no).alias("prediction")


def argmax(
    scores: IntoColumn | ClassScores,
    *,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
) -> pl.Expr:
    """A prediction: the class with the highest score. A tie goes to the class listed first.

    `scores` maps each class to its column, or lists columns named after their classes, of which
    the truth must then have no other. Or it is one column of lists, whose positions are the
    `classes`. A null or NaN score ranks last, and a row with no score at all abstains.

    >>> df = pl.DataFrame({"cat": [0.7, 0.5, None], "dog": [0.3, 0.5, None]})
    >>> df.select(hm.argmax(["cat", "dog"])).to_series().to_list()
    ['cat', 'cat', None]
    """
    given = _ClassScores.of(scores, classes, logits=logits)

    def build(typed: Typed) -> pl.Expr:
        lists = given.lists(typed)
        best = lists.checked(lists.scores.list.arg_max())
        if not given.classes:
            return best.cast(pl.Int64)
        labels = pl.Series(given.classes, strict=False)
        return best.replace_strict(range(len(labels)), labels, default=None)

    prediction = with_types(build, **given.roles).alias("prediction")
    setattr(prediction, OWN_NAMES, own_names(scores))
    return prediction


def top_k_accuracy(
    truth: IntoColumn,
    scores: IntoColumn | ClassScores,
    *,
    k: int,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
    weight: IntoColumn | None = None,
) -> pl.Expr:
    """Share of the rows whose true class is among the `k` with the highest scores.

    `scores` and ties are as in `argmax`. A true class with no score is a miss.

    >>> df = pl.DataFrame({"y": ["b", "c"], "a": [0.5, 0.5], "b": [0.3, 0.3], "c": [0.2, 0.2]})
    >>> df.select(hm.top_k_accuracy("y", ["a", "b", "c"], k=2)).to_dicts()
    [{'top_2_accuracy': 0.5}]
    """
    given, k = _ClassScores.of(scores, classes, logits=logits), checked_k(k)
    named = [] if given.is_listed else given.classes

    def build(typed: Typed) -> pl.Expr:
        rows = Rows(typed, {"truth": truth}, weight, named)
        label, name = rows.labels["truth"], described(truth)
        if given.is_listed:
            place, complete = given.lists(typed).place(label, rows.dtype, name, given.classes)
        else:
            place = class_place(label, named, rows.dtype)
            unscored = (rows.scored & place.is_null()).any()
            complete = guard(unscored, errors.unscored_class(name, own_names(scores)))
        if given.is_listed or logits:
            ranks = given.lists(typed).scores.list.eval(
                pl.element().rank("ordinal", descending=True)
            )
            is_hit = ranks.list.get(place, null_on_oob=True) <= k
        else:
            values = given.columns(typed)
            is_hit = is_in_top(score_at(place, values), place, values, k)
        hits = rows.amount(is_hit).cast(pl.Float64)
        return rows.checked(OPS.ratio(hits, rows.amount(rows.scored)), complete)

    value = with_types(build, truth=truth, weight=weight, **given.roles)
    return value.alias(f"top_{k}_accuracy")


class _ClassScores(NamedTuple):
    """An expression's score for each class. A list's `classes` may be left as its positions."""

    roles: dict[str, IntoColumn]
    classes: Sequence[Label]
    is_listed: bool
    logits: bool

    @classmethod
    def of(cls, scores: Any, classes: Iterable[Label] | None, *, logits: bool) -> _ClassScores:
        columns, listed = score_columns(scores, None), checked_classes(classes)
        roles = score_roles(columns)
        if not has_class_scores(scores):
            return cls(roles, listed or (), is_listed=True, logits=logits)
        check_columns(scores, None, listed, described(roles["score_0"]))
        return cls(roles, list(columns), is_listed=False, logits=logits)

    def columns(self, typed: Typed) -> list[pl.Expr]:
        each = (as_score(*typed[role], described(name)) for role, name in self.roles.items())
        return [x.cast(pl.Float64) for x in each]

    def lists(self, typed: Typed) -> RowScores:
        name = described(self.roles["score_0"])
        if not self.is_listed:
            scores = pl.concat_arr(self.columns(typed)).arr.to_list()
            if self.logits:
                scores = softmax(scores).list.eval(pl.element().fill_nan(None))
            return RowScores(scores, pl.lit(len(self.roles)))
        if not is_list(typed["score_0"][1]):
            raise errors.HitmissError(
                f"Column {name} holds no lists. Give a list of scores, or a column for each class."
            )
        return RowScores.in_lists(*typed["score_0"], name, self.classes, logits=self.logits)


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


def score_roles[T](columns: Mapping[Label, T]) -> dict[str, T]:
    """The standard name of each class's score column."""
    return {f"score_{i}": name for i, name in enumerate(columns.values())}
