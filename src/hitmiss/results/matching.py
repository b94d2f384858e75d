"""Pairing the groups and classes of two sources, which may hold them in different types."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames.labels import is_number, is_text, label_type
from hitmiss.tally import spelling

_DATE = r"^((19|20)\d\d[-/](0[1-9]|1[0-2])([-/]\d\d([ T]|$)|$)|\d\d?[/.]\d\d?[/.](19|20)\d\d( |$))"


def are_times(values: pl.Series) -> bool:
    """Whether these are dates or timestamps, even if they are held as text."""
    if not is_text(values.dtype):
        return isinstance(values.dtype, pl.Date | pl.Datetime)
    text = values.drop_nulls().unique().cast(pl.String).str.strip_chars()
    return len(text) > 0 and text.str.contains(_DATE).all()


def places(
    sought: pl.DataFrame, among: pl.DataFrame, names: Sequence[str], *, from_text: bool
) -> pl.Series:
    """The number of the row of `among` that equals each row of `sought`, or null.

    Their columns go together by position, and have these `names`.
    """
    if not names:
        return pl.Series([0] * len(sought), dtype=pl.UInt32)
    pairs = [_alike(*x, from_text=from_text) for x in zip(sought, among, names, strict=True)]
    ours, theirs = (pl.DataFrame({str(i): x[side] for i, x in enumerate(pairs)}) for side in (0, 1))
    theirs = theirs.with_row_index("place")
    return ours.join(theirs, ours.columns, "left", nulls_equal=True, maintain_order="left")["place"]


def _alike(one: pl.Series, other: pl.Series, name: str, *, from_text: bool) -> list[pl.Series]:
    both = [one, other]
    if not (one.count() and other.count()):
        dtype = (one if one.count() else other).dtype
        return [x if x.count() else pl.Series([None] * len(x), dtype=dtype) for x in both]
    if all(is_number(x.dtype) for x in both):
        dtype = label_type({"one": one.dtype, "other": other.dtype})
        return [x.cast(dtype) for x in both]
    if from_text:
        read = list(map(spelling.as_read, both))
        if all(x.n_unique() == y.n_unique() for x, y in zip(both, read, strict=True)):
            return read
    if from_text or all(is_text(x.dtype) for x in both):
        return [x.cast(pl.String) for x in both]
    if one.dtype != other.dtype:
        types = " and ".join(sorted(str(x.dtype) for x in both))
        raise HitmissError(
            f'The history and the present hold "{name}" in different types, {types}. Cast one.'
        )
    return both
