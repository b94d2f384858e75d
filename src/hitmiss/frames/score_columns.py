"""Lists of scores, and logits, as plain score columns. `sql.score_columns` does the same in SQL."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import polars as pl

from hitmiss import errors
from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Recipe, quoted
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import column
from hitmiss.frames.guards import HOLE, guard
from hitmiss.frames.scales import position
from hitmiss.options import Label
from hitmiss.score_classes import are_names, check_columns, list_classes, list_places

_item = pl.element()
# The default classes, for an error that may come before any list has been read.
_POSITIONS = (0, 1, "...")


def is_list(dtype: pl.DataType | None) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def item_type(dtype: pl.DataType) -> pl.DataType:
    """That of a list's items, or of a column that is no list."""
    return pl.Schema({"": dtype.inner})[""] if isinstance(dtype, pl.List | pl.Array) else dtype


def as_list(x: pl.Expr, dtype: pl.DataType, name: str) -> pl.Expr:
    """A list or an array as a list of floats. A narrow float stays."""
    rules.check_number(item := item_type(dtype), name, "scores")
    return x.cast(pl.List(item if item.is_float() else pl.Float64))


def first_length(rows: pl.LazyFrame, field: Field) -> int | None:
    """That of the first list that is there."""
    lengths = rows.select(_column(field).list.len()).drop_nulls().head(1).collect()
    return lengths.item() if len(lengths) else None


def named_labels(
    truth: pl.Expr, dtype: pl.DataType, classes: Sequence[Label], name: str
) -> tuple[pl.Expr, pl.DataType]:
    """A truth for a list of scores, and its type. Numbers are positions if `classes` are names."""
    if rules.is_text(dtype) and len(classes) > 1 and not isinstance(classes[0], str):
        shown = _POSITIONS if isinstance(classes, range) else classes
        raise HitmissError(errors.unlisted_class(name, shown))
    if not (rules.is_number(dtype) and are_names(classes)):
        return truth, dtype
    place = truth.cast(pl.Float64).fill_nan(None)
    named = place.replace_strict(list(map(float, range(len(classes)))), classes, default=None)
    message = errors.no_position(name, len(classes), HOLE)
    is_beyond = place.is_not_null() & named.is_null()
    return pl.when(guard(is_beyond, message, truth)).then(named), pl.String()


def is_listed(truth: pl.Expr, dtype: pl.DataType, classes: Sequence[Label], name: str) -> pl.Expr:
    """An aggregate that guards a truth against having no place in a list of scores."""
    seen = truth.drop_nulls().unique().sort()  # so that it is the same wherever it is mentioned
    strays = seen.filter(position(seen, dtype, classes).is_null())
    return guard(strays.len() > 0, errors.unlisted_class(name, classes, HOLE), strays.first())


def as_score(x: pl.Expr, dtype: pl.DataType, name: str) -> pl.Expr:
    """Scores as floats, with NaN as missing. A narrow float stays: thresholds are rounded to it."""
    return (x if dtype.is_float() else rules.as_number(x, dtype, name, "scores")).fill_nan(None)


def sigmoid(logit: pl.Expr) -> pl.Expr:
    return 1 / (1 + (-logit.cast(pl.Float64)).exp())


def softmax(logits: pl.Expr) -> pl.Expr:
    """Of each list. One missing logit, or none above minus infinity, makes them all NaN."""
    finite = _item.cast(pl.Float64).fill_null(float("nan")).clip(upper_bound=sys.float_info.max)
    logits = logits.list.eval(finite)
    powers = (logits - logits.list.max()).list.eval(_item.exp())
    return powers / powers.list.sum()


class RowScores(NamedTuple):
    """For an expression, which cannot look ahead: each row's score, or its list of them.

    Unless the lists' width is known, it is `checked` or `place` that refuses uneven lengths.
    """

    scores: pl.Expr
    length: pl.Expr
    has_width: bool = True
    name: str = ""

    @classmethod
    def in_lists(
        cls,
        x: pl.Expr,
        dtype: pl.DataType,
        name: str,
        classes: Sequence[Label] | None,
        *,
        logits: bool,
    ) -> RowScores:
        """NaN becomes missing."""
        scores = as_list(x, dtype, name)
        if isinstance(dtype, pl.Array):
            classes = list_classes(name, dtype.size, classes, None)
        length, width = scores.list.len(), len(classes or ())
        checks = [guard(length != width, errors.uneven(name, width))] if width else []
        is_long = guard(length < 2, f"Column {name} has a list of under two scores. Take its item.")
        scores = (softmax(scores) if logits else scores).list.eval(_item.fill_nan(None))
        return cls(pl.when(*checks, is_long).then(scores), length, bool(width), name)

    def checked(self, value: pl.Expr) -> pl.Expr:
        """A value of each row. To compare with the longest of all, Polars would hold every row."""
        is_even = self._is_even(self.length.cum_min(), self.length.cum_max())
        return value if self.has_width else pl.when(is_even).then(value)

    def place(
        self, truth: pl.Expr, dtype: pl.DataType, name: str, classes: Sequence[Label] | None
    ) -> tuple[pl.Expr, pl.Expr]:
        """Where in its list each truth's score is, and an aggregate that guards against uneven
        lists and a place beyond them. A row's own list cannot tell: it may be missing."""
        truth, dtype = named_labels(truth, dtype, classes or range(2), name)
        place = position(truth, dtype, classes) if classes else truth.cast(pl.Int64)
        is_stray = truth.is_not_null() & (place.is_null() | (place < 0))
        message = errors.unlisted_class(name, classes or _POSITIONS, HOLE)
        fits = guard(place.max() >= self.length.max(), message, place.max())
        if not self.has_width:
            fits = self._is_even(self.length.min(), self.length.max()) & fits
        return pl.when(guard(is_stray, message, truth)).then(place), fits

    def _is_even(self, shortest: pl.Expr, longest: pl.Expr) -> pl.Expr:
        return guard(shortest != longest, errors.uneven(self.name, None))


def one_score(
    x: pl.Expr,
    dtype: pl.DataType,
    name: str,
    positive: Label,
    classes: Sequence[Label] | None,
    *,
    logits: bool,
) -> tuple[RowScores, pl.DataType]:
    """For an expression: the score of the `positive` class, and its type."""
    if not is_list(dtype):
        check_columns(x, positive, classes, name)
        rules.check_number(dtype, name, "scores")
        x, dtype = (sigmoid(x), pl.Float64()) if logits else (x, dtype)
        return RowScores(as_score(x, dtype, name), pl.lit(1)), dtype
    place = list_place(name, classes, positive)
    lists = RowScores.in_lists(x, dtype, name, classes, logits=logits)
    is_there = guard(lists.length <= place, f"The lists in column {name} have no place {place}.")
    score = pl.when(is_there).then(lists.scores.list.get(place, null_on_oob=True))
    return lists._replace(scores=score), pl.Float64() if logits else item_type(dtype)


def list_place(name: str, classes: Sequence[Label] | None, positive: Label) -> int:
    return list_places(name, list_classes(name, None, classes, positive), positive)[positive]


def with_scores(rows: pl.LazyFrame, recipes: Sequence[Recipe]) -> pl.LazyFrame:
    return reduce(_with_made, recipes, rows)


def _with_made(rows: pl.LazyFrame, recipe: Recipe) -> pl.LazyFrame:
    stored, name = list(map(_column, recipe.stored)), quoted(recipe.stored[0])
    names = {place: field.path[0] for place, field in recipe.made.items()}
    if recipe.width is None and recipe.size == 1:
        return rows.with_columns(sigmoid(stored[0]).alias(names[0]))
    if recipe.width is None:
        scores = pl.concat_arr(x.cast(pl.Float64) for x in stored).arr.to_list()
    else:
        scores = as_list(stored[0], rows.select(stored).collect_schema().dtypes()[0], name)
    if recipe.logits:
        scores = softmax(scores) if recipe.size > 1 else scores.list.eval(sigmoid(_item))

    # The list is made once, under the name of the column that then takes its place.
    first = next(iter(names.values()))
    made = {x: pl.col(first).list.get(place, null_on_oob=True) for place, x in names.items()}
    is_even = guard(pl.col(first).list.len() != recipe.size, errors.uneven(name, recipe.size))
    made[first] = pl.when(is_even).then(made[first])
    return rows.with_columns(scores.alias(first)).with_columns(**made)


def _column(field: Field) -> pl.Expr:
    return reduce(lambda x, name: x.struct.field(name), field.path[1:], column(field.path[0]))
