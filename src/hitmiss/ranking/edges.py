"""Scores counted between the thresholds of grids, which takes no more memory for more rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hitmiss.metrics.arrays import Array
from hitmiss.ranking.rows import Rows
from hitmiss.ranking.steps import SQUARES, Steps, changes, narrowed, narrowest
from hitmiss.score_options import Grid, are_probabilities

# A bin is cut into a sliver for each value of a byte.
_SLIVERS = 1 << 8


def rounded(thresholds: Sequence[float], precision: str) -> Array:
    """A Float32 score of 0.7 is a little under 0.7, and must still pass a threshold of 0.7."""
    with np.errstate(over="ignore"):
        return np.array(thresholds, np.float64).astype(precision).astype(np.float64)


class Edges:
    """The thresholds of some grids, after minus infinity. A binned step's score is its lower edge.

    With `expected`, a bin also has the sum of its scores.
    """

    def __init__(self, grids: Sequence[Grid], precision: str, *, expected: bool = False) -> None:
        listed = [x for grid in grids for x in grid.values]
        self.values = np.unique(rounded([-math.inf, *listed], precision))
        self._expected, bins = expected, max((grid.bins or 0 for grid in grids), default=0)
        is_even = (
            len(self.values) == bins + 2 and bins * _SLIVERS * np.finfo(precision).eps.item() < 1
        )
        self._bins = bins if is_even else 0

    def place(self, score: Array) -> Array:
        return self.values.searchsorted(score, "right") - 1

    def of_steps(self, steps: Steps) -> Steps:
        if self._expected and "expected" not in steps.sums:
            steps = steps.with_sums(expected=steps.score * steps.amount)
        if len(steps.starts) == 1 and len(steps) > len(self.values):
            starts = np.unique(steps.score.searchsorted(self.values))
            starts = starts[starts < len(steps)]
        else:
            starts = changes(steps.lane, self.place(steps.score))
        binned = steps.added(starts)
        return Steps(binned.lane, self.values[self.place(binned.score)], binned.sums)

    def of_rows(self, rows: Rows) -> Steps:
        """Equal bins, few enough to have a cell each, need no sorting."""
        size = (int(rows.lane.max()) + 1) * len(self.values)
        if not self._bins or size > len(rows.score):
            return self.of_steps(rows.in_order())
        # Small integers are the quickest to combine.
        cell = self._place_among_bins(rows).astype(narrowest(2 * size))
        if size > len(self.values):
            cell += np.multiply(rows.lane, len(self.values), dtype=cell.dtype)
        cell += cell
        cell += rows.actual
        cell = cell.astype(np.intp)

        def sides(amounts: Array | None) -> Array:
            return np.bincount(cell, amounts, 2 * size).reshape(size, 2)

        counts = sides(None)
        amounts = counts if rows.weight is None else sides(rows.weight)
        sums = {"positives": amounts[:, 1], "negatives": amounts[:, 0]}
        if rows.weight is not None:
            sums["rows"] = counts.sum(1)
        if rows.weight is not None and rows.sampled:
            squares = sides(rows.weight * rows.weight)
            sums |= {SQUARES["positives"]: squares[:, 1], SQUARES["negatives"]: squares[:, 0]}
        if self._expected:
            sums["expected"] = sides(rows.weighed(rows.score)).sum(1)
        return self._every(np.arange(size // len(self.values)), sums)[np.flatnonzero(counts.sum(1))]

    def _place_among_bins(self, rows: Rows) -> Array:
        """The same as `place`, by arithmetic, whose rounding can only matter beside an edge.

        So a score in the sliver on either side of one is put above it, and then compared with it.
        """
        score = rows.score if are_probabilities(rows.low, rows.high) else rows.score.clip(0, 1)
        place = np.empty(len(score), np.int32)
        np.multiply(score, self._bins * _SLIVERS, out=place, casting="unsafe")
        place += _SLIVERS + 1  # a bin for minus infinity, and a sliver
        near = np.flatnonzero(place.astype(np.uint8) < 2)
        place >>= 8
        place[near] -= rows.score[near] < self.values[place[near]]
        return place

    def filled(self, steps: Steps, lanes: Array) -> Steps:
        """A step at every edge of each of the `lanes`, even where no row is."""
        binned, size = self.of_steps(steps), len(lanes) * len(self.values)
        cell = lanes.searchsorted(binned.lane) * len(self.values) + self.place(binned.score)
        sums = {name: np.zeros(size, x.dtype) for name, x in binned.sums.items()}
        for name, x in sums.items():
            x[cell] = binned.sums[name]
        return self._every(lanes, sums)

    def _every(self, lanes: Array, sums: dict[str, Array]) -> Steps:
        lane = narrowed(lanes).repeat(len(self.values))
        return Steps(lane, np.tile(self.values, len(lanes)), sums)
