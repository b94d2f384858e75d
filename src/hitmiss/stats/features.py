"""A feature's values in bins, and the runs of bins that a slice may ask for."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from hitmiss.fields import Field
from hitmiss.metrics.arrays import Array
from hitmiss.stats.cut_points import cut_points, roundest_number, roundest_time

Kind = Literal["number", "time", "boolean", "text"]
_EXACT_BELOW = 2**53


class Feature(NamedTuple):
    """`alias` is the column that holds its typed values. A time is cut at whole `unit`s."""

    field: Field
    alias: str
    kind: Kind
    dtype: pl.DataType
    unit: str | None = None
    has_nulls: bool = False
    has_nan: bool = False


class Fineness(NamedTuple):
    """The quantiles to cut at, and how many whole numbers or words are told apart one by one."""

    shares: tuple[float, ...]
    numbers: int
    words: int


def _steps(count: int) -> tuple[float, ...]:
    return tuple(i / count for i in range(1, count))


# By the number of features in a slice, since their runs multiply.
FINENESS = {
    1: Fineness(_steps(100), 32, 200),
    2: Fineness((0.01, 0.02, *_steps(20), 0.98, 0.99), 32, 200),
    3: Fineness(_steps(10), 10, 20),
}

# For the bounds of a slice that has been found.
FINEST = Fineness(_steps(400), 0, 0)
_NEAR_A_BOUND = 120


class Runs(NamedTuple):
    """Each has the bins from `start` up to `stop`.

    Its `cost` is minus the log of its share in the chance of a false alarm.
    """

    start: Array
    stop: Array
    cost: Array

    def totals(self, sums: Array, axis: int) -> Array:
        """From a value for each bin along that axis, one for each run."""
        before = np.cumulative_sum(sums, axis=axis, include_initial=True)
        return np.asarray(before.take(self.stop, axis) - before.take(self.start, axis))


class Grid(NamedTuple):
    """The `points` are the cuts between ranges, or else each is a bin's only value.

    After those bins comes one for missing values, and then one for values that are in no slice.
    """

    feature: Feature
    points: tuple[float, ...] | tuple[str, ...]
    has_ranges: bool
    # The ranges that hold several values but few rows, so that a fault may end inside one.
    narrow: frozenset[int] = frozenset()

    @property
    def missing(self) -> int:
        return len(self.points) + self.has_ranges

    @property
    def size(self) -> int:
        return self.missing + 1 + (not self.has_ranges)

    def runs(self) -> Runs:
        """Half of the chance goes to the plain ones, so a second bound must earn its place."""
        bins, feature = self.missing, self.feature
        is_ordered = feature.kind in ("number", "time")
        has_gaps = feature.has_nulls or feature.has_nan
        start, stop = np.triu_indices(bins + 1, 1)
        kept = (stop - start < bins + has_gaps) if is_ordered else (stop - start == 1)
        start, stop = start[kept], stop[kept]
        if has_gaps:
            start, stop = np.append(start, bins), np.append(stop, bins + 1)
        is_plain = (start == 0) | (stop >= bins) if self.has_ranges else stop - start == 1
        alike = np.where(is_plain, is_plain.sum(), (~is_plain).sum())
        return Runs(start, stop, np.log(alike * len(np.unique(is_plain))))


class Term(NamedTuple):
    """One feature's part of a slice: a run of its bins."""

    grid: Grid
    start: int
    stop: int

    @property
    def is_range(self) -> bool:
        return self.grid.has_ranges and self.start < self.grid.missing

    def widened(self) -> Term:
        """With the narrow bin outside each bound."""
        grid, start, stop = self
        if not self.is_range:
            return self
        return Term(grid, start - (start - 1 in grid.narrow), stop + (stop in grid.narrow))

    def core(self) -> Term:
        """Without the narrow bin inside each bound."""
        grid, start, stop = self
        first = start > 0 and start in grid.narrow
        last = stop < grid.missing and stop - 1 in grid.narrow
        return Term(grid, start + first, stop - last)

    def near_bounds(self, finest: Grid) -> Grid:
        """A range's own cuts, and the `finest` ones in the two bins on either side of each."""
        edges, fine = np.array([-np.inf, *self.grid.points, np.inf]), np.array(finest.points)
        points = set()
        for i in {self.start, self.stop} - {0, self.grid.missing}:
            near = fine[(edges[max(i - 2, 0)] <= fine) & (fine <= edges[: i + 3][-1])]
            points |= {edges[i], *near[:: len(near) // _NEAR_A_BOUND + 1]}
        return Grid(self.grid.feature, tuple(sorted(map(float, points))), has_ranges=True)


def grid_of(feature: Feature, counts: pl.DataFrame, fineness: Fineness) -> Grid:
    """`counts` has each `value` of a sample, in order, with its `rows`. Times are in seconds."""
    values = counts["value"]
    if feature.kind == "boolean":
        return Grid(feature, (0.0, 1.0), has_ranges=False)
    if feature.kind == "text":
        commonest = counts.sort("rows", descending=True, maintain_order=True).head(fineness.words)
        return Grid(feature, tuple(commonest["value"]), has_ranges=False)
    are_whole = all(
        abs(x) < _EXACT_BELOW and x == math.floor(x) for x in values[: fineness.numbers]
    )
    if feature.kind == "number" and len(values) <= fineness.numbers and are_whole:
        return Grid(feature, tuple(values), has_ranges=False)
    unit = feature.unit or ("day" if feature.dtype == pl.Date else None)
    roundest = roundest_time(unit) if feature.kind == "time" else roundest_number
    numbers, rows = values.to_numpy(), counts["rows"].to_numpy()
    cuts = cut_points(numbers, rows, fineness.shares, roundest)
    bins = np.searchsorted(cuts, numbers, "right")
    is_light = np.bincount(bins, rows) * max(len(cuts), 10) <= 2 * rows.sum()
    narrow = np.flatnonzero(is_light & (np.bincount(bins) > 1))
    return Grid(feature, cuts, has_ranges=True, narrow=frozenset(narrow.tolist()))
