"""Counting a small table of integers or codes that lie close together, with no hashing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from hitmiss.metrics.arrays import Array

# A row's cell is a 16-bit number.
MOST_CELLS = (1 << 16) - 1
# Up to this many cells, a pass for each is quicker than one that keeps adding to the same few.
_FEW_CELLS = 16
_FIRST_ROWS, _BLOCK_ROWS = 1 << 10, 1 << 16


class _Range(NamedTuple):
    """The `size` integers from `low`, of which the last stands for null if the column has any."""

    column: pl.Series
    dtype: pl.DataType  # of the values that these integers stand for
    low: int
    size: int

    def places(self) -> Iterator[Array]:
        x = self.column
        for block in _blocks(
            x.cast(pl.Int64).fill_null(self.low + self.size - 1) if x.has_nulls() else x
        ):
            places = block.astype(np.uint16)
            places -= self.low % (1 << 16)  # which wraps, as the cast did
            yield places

    def values(self, places: Array) -> pl.Series:
        values = pl.Series(self.column.name, places + self.low)
        if self.column.has_nulls():
            values.scatter((places == self.size - 1).nonzero()[0], None)
        if isinstance(self.dtype, pl.Categorical | pl.Enum):
            return values.cast(self.column.dtype).cat.to(self.dtype)
        return values.cast(self.dtype)


@np.errstate(over="ignore")  # an infinite weight is refused later
def count(columns: Sequence[pl.Series], weight: pl.Series | None) -> pl.DataFrame | None:
    """As `frames.counting.add_up`, or None if the columns have too many combinations."""
    if not (_ranges([x.slice(0, _FIRST_ROWS) for x in columns]) and (ranges := _ranges(columns))):
        return None
    size = math.prod(sizes := [x.size for x in ranges])
    rows, weights = np.zeros(size, np.int64), np.zeros(size)
    amounts = None if weight is None else _blocks(weight)
    for cells, *others in zip(*(x.places() for x in ranges), strict=True):
        for places, step in zip(others, sizes[1:], strict=True):
            cells *= step
            cells += places
        if size <= _FEW_CELLS:
            rows += [np.count_nonzero(cells == cell) for cell in range(size)]
        else:
            rows += np.bincount(cells, minlength=size)
        if amounts:
            weights += np.bincount(cells, next(amounts), size)
    used = rows.nonzero()[0]
    sums = {"rows": rows} if weight is None else {"rows": rows, "weight": weights}
    values = map(_Range.values, ranges, np.unravel_index(used, sizes))
    return pl.DataFrame([*values, *(pl.Series(name, x[used]) for name, x in sums.items())])


def _blocks(column: pl.Series) -> Iterator[Array]:
    return (column.slice(i, _BLOCK_ROWS).to_numpy() for i in range(0, len(column), _BLOCK_ROWS))


def _ranges(columns: Sequence[pl.Series]) -> list[_Range] | None:
    ranges = []
    for column in columns:
        x = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column
        x = x if x.dtype.is_integer() else x.to_physical()
        low, high = cast(int | None, x.min()), cast(int, x.max())
        if low is None or max(-low, high) >= 1 << 62 or x.dtype in (pl.Int128, pl.UInt128):
            return None
        ranges.append(_Range(x, column.dtype, low, high - low + 1 + x.has_nulls()))
    return ranges if math.prod(x.size for x in ranges) <= MOST_CELLS else None
