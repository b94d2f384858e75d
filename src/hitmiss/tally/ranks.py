"""Values of any type as small integers in the same order, for NumPy to count and sort."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from hitmiss.metrics.algebra import EXACT_BELOW
from hitmiss.metrics.arrays import Array

# Python orders this many strings sooner than Polars starts a query.
_FEW_VALUES = 500


class Ranks(NamedTuple):
    """Each value's place among `size` places, some of which may be empty. Null comes last."""

    places: Array
    size: int

    def at(self, indices: Array) -> Ranks:
        return Ranks(self.places.take(indices), self.size)

    def within(self, outer: Ranks) -> Ranks:
        """The order by `outer` first, and then by these."""
        places = outer.places * self.size
        places += self.places
        return Ranks(places, outer.size * self.size)

    def packed(self) -> tuple[Ranks, Array]:
        """The same order with no empty place, and the index of one value in each place."""
        if not _is_narrow(self.size, len(self.places)):
            order = self.places.argsort()
            ordered = self.places[order]
            is_new = np.ones(len(order), bool)
            np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
            places = np.empty_like(order)
            places[order] = is_new.cumsum() - 1
            return Ranks(places, len(examples := order[is_new])), examples
        found = np.full(self.size, -1)
        found[self.places] = np.arange(len(self.places))
        used = (found >= 0).nonzero()[0]
        if len(used) == self.size:
            return self, found
        examples = found[used]
        found[used] = np.arange(len(used))
        return Ranks(found[self.places], len(used)), examples


def ranked(values: pl.Series) -> Ranks:
    """In the order of Polars' `sort`."""
    dtype = values.dtype
    if values.null_count() == len(values):
        return Ranks(np.zeros(len(values), np.int64), 1)
    if isinstance(dtype, pl.String | pl.Categorical):
        if len(values) <= _FEW_VALUES:
            return _by_python(values)
        coded = (
            values.cast(pl.Categorical(pl.Categories.random())) if dtype == pl.String else values
        )
        codes, examples = ranked(coded.to_physical()).packed()
        distinct = taken(values, examples)
        ranks = _by_python(distinct) if len(distinct) <= _FEW_VALUES else by_sorting(distinct)
        return Ranks(ranks.places[codes.places], ranks.size)
    if dtype.is_temporal() or isinstance(dtype, pl.Enum | pl.Boolean):
        values = values.to_physical().cast(pl.Int64)
    return _by_range(values) or by_sorting(values)


def ranked_rows(columns: Sequence[pl.Series], rows: int) -> tuple[Ranks, Array]:
    """Rows in the order of their columns, `packed`."""
    return combined(list(map(ranked, columns)), rows)


def combined(columns: Sequence[Ranks], rows: int) -> tuple[Ranks, Array]:
    """`ranked_rows`, from the ranks of each column."""
    if not columns:
        return Ranks(np.zeros(rows, np.int64), 1), np.zeros(1, np.int64)
    ranks = columns[0]
    for inner in columns[1:]:
        ranks = inner.within(ranks if _is_narrow(ranks.size, rows) else ranks.packed()[0])
    return ranks.packed()


def packed_together(
    parts: Sequence[Array], size: int, dtype: type = np.int64
) -> tuple[Array, list[Array]]:
    """Those of `size` places that any part has, in order, and the parts as places among those."""
    if not _is_narrow(size, sum(map(len, parts))):
        ranks, examples = Ranks(every := np.concatenate(parts), size).packed()
        return every[examples], np.split(
            ranks.places, np.cumsum([len(x) for x in parts[:-1]], dtype=int)
        )
    is_used = np.zeros(size, bool)
    for part in parts:
        is_used[part] = True
    used = is_used.nonzero()[0]
    if not len(used) or used[-1] == len(used) - 1:
        return used, list(parts)
    places = is_used.cumsum(dtype=dtype) - 1
    return used, [places[part] for part in parts]


@np.errstate(over="ignore")  # as Polars adds weights
def added(amounts: Array, places: Array, size: int) -> Array:
    """The sum of the amounts in each place."""
    sums = np.zeros(size, amounts.dtype)
    np.add.at(sums, places, amounts)
    return sums


def taken(values: pl.Series, at: Array) -> pl.Series:
    return values[at.astype(np.uint32)]


def _is_narrow(places: int, values: int) -> bool:
    """Whether a table with a cell for each place costs less than a sort."""
    return places <= 4 * values + 4096


def _by_python(text: pl.Series) -> Ranks:
    values = text.to_list()
    places = {x: i for i, x in enumerate([*sorted({*values} - {None}), None])}
    return Ranks(np.fromiter(map(places.get, values), np.int64, len(values)), len(places))


def by_sorting(values: pl.Series) -> Ranks:
    """As `ranked`, of values that are not all null. It is quicker for text that seldom repeats."""
    places = values.rank("dense")
    return _counted_from(places, 1, cast(int, places.max()))


def _by_range(values: pl.Series) -> Ranks | None:
    if not values.dtype.is_integer():
        return None
    low, high = cast(int, values.min()), cast(int, values.max())
    fits = max(-low, high) < EXACT_BELOW and _is_narrow(high - low, len(values))
    return _counted_from(values, low, high) if fits else None


def _counted_from(values: pl.Series, low: int, high: int) -> Ranks:
    places = values.cast(pl.Int64).to_numpy()
    if values.has_nulls():  # which have become NaN
        places = np.fmin(places, high + 1).astype(np.int64)
    return Ranks(places - low if low else places, high - low + 2)
