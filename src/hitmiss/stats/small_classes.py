"""What small classes, and those that the rows missed, could do to an average over classes.

The allowances were set by simulation: see tests/stats/coverage.py.
"""

from __future__ import annotations

import numpy as np

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.stats.cells import TP, Cells, support
from hitmiss.stats.influence import Influence
from hitmiss.stats.needs import TYPICAL_ROWS

# With more classes of one row or none than both of these, and a typical class that is small,
# nothing holds an average in place.
_FEW, _FEW_SHARE = 3, 0.15


class SmallClasses:
    """Of each group. `units` has the effective rows, or clusters, that each class rests on."""

    def __init__(self, cells: Cells, units: Array) -> None:
        table = cells.tables[0].amounts
        rows = cells.rows if cells.is_sampled else support(table)
        kinds = cells.is_class, rows > 0, rows >= TYPICAL_ROWS, units == 1, units == 2
        listed, true, large, ones, twos = map(cells.total, kinds)
        # Chao's estimate of the classes that were missed, for each class of one row.
        self._missed = np.clip((ones - 1) / (2 * twos + 2), 0, 2)
        # Beside classes of one row, some of those with none are classes too, and not strays.
        empty = np.maximum(np.minimum(listed - true, 3 * ones), self._missed * ones)
        are_many = ones + empty > np.maximum(_FEW, _FEW_SHARE * (true + empty))
        self._are_thin = are_many & (2 * large < true + empty)
        self._accuracy = OPS.fill(OPS.ratio(*map(cells.total, (table[TP], support(table)))), 0)

    def unsettle(self, of: Influence, variance: Array) -> Array:
        """Whether no interval holds."""
        return np.asarray(self._are_thin & (of.sway + np.abs(of.hope) > np.sqrt(variance) / 2))

    def allowance(self, of: Influence, sign: int, *, is_worse: bool) -> tuple[Array, Array]:
        """How much further out a bound lies, and what is added to its variance."""
        # A class with no rows may be a stray answer, which is worth what it gets now, or a rare
        # class that would do nearly as the others do. One that was missed tends to do worse.
        hope, missed = np.maximum(sign * of.hope, 0), self._missed * of.sway
        further = hope * self._accuracy / 2 + missed * is_worse
        return further, of.hidden + (missed / 2) ** 2 + (hope / 3) ** 2
