"""The rules for labels and weights: what compares with what, what is missing, what is wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from hitmiss import errors
from hitmiss.errors import HitmissError
from hitmiss.frames.guards import guard
from hitmiss.options import Label


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Binary)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def label_type(columns: Mapping[str, pl.DataType], named: Sequence[Label] = ()) -> pl.DataType:
    """The one type in which these columns, and the classes the caller `named`, are compared."""
    typed = {name: dtype for name, dtype in columns.items() if dtype != pl.Null}
    for name, dtype in typed.items():
        if not (is_text(dtype) or is_number(dtype)):
            raise HitmissError(errors.not_labels(f"{name} ({dtype})"))
    common = _common_type(typed)
    if not named:
        return common or pl.String()
    values = pl.Series(named, strict=False)
    widened = _common_type({**typed, f"the class {named[0]!r}": values.dtype})
    assert widened is not None
    fits = common is not None and values.cast(common, strict=False).to_list() == list(named)
    return common if common and fits else widened


def _common_type(columns: Mapping[str, pl.DataType]) -> pl.DataType | None:
    text = [name for name, dtype in columns.items() if is_text(dtype)]
    numbers = [name for name in columns if name not in text]
    if text and numbers:
        raise HitmissError(errors.text_against_numbers(text[0], numbers[0]))
    dtypes = list(columns.values())
    if all(dtype == dtypes[0] != pl.Binary for dtype in dtypes):
        return dtypes[0] if dtypes else None
    if text:
        return pl.String()
    if any(can_hold_fractions(dtype) for dtype in dtypes):
        return pl.Float64()
    return _supertype(dtypes)


def widest(types: set[pl.DataType]) -> pl.DataType:
    """The type that holds one column of several files."""
    first, *others = types - {pl.Null()} or types
    if not others:
        return first
    return pl.String() if is_text(first) else _supertype([first, *others])


def _supertype(dtypes: Sequence[pl.DataType]) -> pl.DataType:
    empty = [pl.DataFrame(schema={"x": dtype}) for dtype in dtypes]
    return pl.concat(empty, how="vertical_relaxed").dtypes[0]


def can_hold_fractions(dtype: pl.DataType) -> bool:
    return dtype.is_float() or dtype.is_decimal()


def as_label(x: pl.Expr, dtype: pl.DataType, common: pl.DataType) -> pl.Expr:
    """A column of type `dtype` as labels of type `common`, with NaN as missing."""
    if dtype.is_float():
        x = x.fill_nan(None)
    return x if dtype == common else x.cast(common)


def literal(label: Label, dtype: pl.DataType) -> pl.Expr:
    return pl.lit(label).cast(dtype)


def series(labels: Sequence[Label], dtype: pl.DataType) -> pl.Series:
    return pl.Series("label", labels, strict=False).cast(dtype)


def classes_in(table: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    return pl.concat(table[name] for name in columns).drop_nulls().unique().sort()


def is_fraction(label: pl.Expr) -> pl.Expr:
    """True for infinities too, whose distance from their floor is NaN."""
    return label - label.floor() != 0


def whole_labels(fraction: pl.Expr, name: str) -> pl.Expr:
    return guard(fraction, errors.fractional_labels(name))


def among(label: pl.Expr, classes: Sequence[str], name: str) -> pl.Expr:
    """Guards a truth against score columns that were taken for its `classes`."""
    return guard(~label.cast(pl.String).is_in(classes), errors.unscored_class(name, classes))


def check_number(dtype: pl.DataType, name: str, what: str) -> None:
    if not (is_number(dtype) or dtype == pl.Null):
        raise HitmissError(f"Column {name} holds {dtype}, but {what} must be numbers. Cast it.")


def as_number(x: pl.Expr, dtype: pl.DataType, name: str, what: str) -> pl.Expr:
    check_number(dtype, name, what)
    return x.cast(pl.Float64)


def as_weight(x: pl.Expr, dtype: pl.DataType, name: str) -> pl.Expr:
    """Weights as Float64, with a bad one as NaN, so that any sum it enters shows it."""
    weight = as_number(x, dtype, name, "weights")
    return pl.when(weight >= 0).then(weight).otherwise(float("nan"))


def check_weight_kind(kind: str | None, *, weighted: bool) -> None:
    if kind and not weighted:
        raise errors.broken("weight_kind")


def sound_weights(total: pl.Expr, name: str) -> pl.Expr:
    """Guards a sum of `as_weight` over scored rows."""
    return guard(~total.is_finite(), errors.bad_weight(name))
