"""A row's two labels as one Int32, which is quick to count and takes little room.

Labels that are small numbers, or have small category codes, are the two digits of a number in a
large base. Any other pair is spelled out, and its place in a dictionary is the code, negated.
"""

from __future__ import annotations

import polars as pl

_BASE = 46_340  # the largest whose square fits
_LOWEST = -128
_NO_PREDICTION = _BASE - 1


class PairCodes:
    """Codes for labels of one type. They come back as `dtype`, which for text is Categorical."""

    def __init__(self, dtype: pl.DataType) -> None:
        self.dtype = _dictionary("labels") if dtype == pl.String else dtype
        self._is_text = isinstance(self.dtype, pl.Categorical | pl.Enum)
        self._number = pl.Series(dtype=self.dtype).to_physical().dtype if self._is_text else dtype
        if dtype == pl.Boolean:
            self._number = pl.Int8()
        self._spellings = _dictionary("pairs")

    def encode(self, truth: pl.Expr, prediction: pl.Expr) -> pl.Expr:
        """Null for an unlabelled row."""
        pair = pl.struct(truth=self._as_number(truth), prediction=self._as_number(prediction))
        truth, prediction, code = map(pl.field, ("truth", "prediction", "code"))
        digits = _digit(truth) * _BASE + (
            pl.when(prediction.is_null()).then(_NO_PREDICTION).otherwise(_digit(prediction))
        )
        first, second = (
            pl.when(code.is_null()).then(x).cast(pl.String) for x in (truth, prediction)
        )
        place = (first + " " + second.fill_null("")).cast(self._spellings).cat.physical()
        codes = pl.when(code.is_null() & truth.is_not_null()).then(-1 - place.cast(pl.Int32))
        pair = pair.struct.with_fields(code=digits)
        return pair.struct.eval(code=codes.otherwise(code)).struct.field("code")

    def decode(self, code: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        place = pl.when(code < 0).then(-1 - code).cast(pl.UInt32)
        words = place.cat.to(self._spellings).cast(pl.String).str.split_exact(" ", 1)

        def label(digit: pl.Expr, word: pl.Expr) -> pl.Expr:
            small = pl.when(code >= 0, digit != _NO_PREDICTION).then(digit + _LOWEST)
            number = pl.coalesce(small.cast(self._number), word.cast(self._number, strict=False))
            return number.cat.to(self.dtype) if self._is_text else number.cast(self.dtype)

        return label(code // _BASE, words.struct[0]), label(code % _BASE, words.struct[1])

    def _as_number(self, label: pl.Expr) -> pl.Expr:
        return label.cast(self.dtype).cat.physical() if self._is_text else label.cast(self._number)


def _digit(number: pl.Expr) -> pl.Expr:
    """Null for a number that is out of range."""
    digit = number.cast(pl.Int32, strict=False) - _LOWEST
    return pl.when(digit.is_between(0, _NO_PREDICTION - 1)).then(digit)


def _dictionary(name: str) -> pl.DataType:
    """Polars empties it once no query uses it."""
    return pl.Categorical(pl.Categories(name, namespace="hitmiss"))
