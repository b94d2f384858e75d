"""Whether some rows are wrong more often than the rest.

Sums of rows have, along their first axis, the amounts that are right and wrong. With sampling
weights, those of their squares follow.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hitmiss.metrics.arrays import Array

_TINY = 1e-300


class Contrast(NamedTuple):
    """The effective rows that are right and wrong, in each of many slices and in the whole."""

    right: Array
    wrong: Array
    all_right: Array
    all_wrong: Array

    @classmethod
    def of(cls, slices: Array, whole: Array) -> Contrast:
        """A sampled row is taken to weigh as its kind does in the slice or in all, if that is more.

        Right and wrong rows are scaled apart, which leaves the odds ratio as it is. So a sample
        that kept every mistake and few of the rest is tested on the rows that it really has.
        """
        whole = whole[:, None]
        if len(whole) == 2:
            return cls(*slices, *whole)
        weight = np.maximum(*(x[2:] / np.maximum(x[:2], _TINY) for x in (slices, whole)))
        weight = np.maximum(weight, _TINY)
        return cls(*(slices[:2] / weight), *(whole[:2] / weight))

    def at(self, places: Array | np.intp) -> Contrast:
        return Contrast(*(np.broadcast_to(x, self.right.shape)[places] for x in self))

    def may_exceed(self, evidence: float) -> Array:
        """Which slices are worse than the rest, by a chi-squared that bounds their evidence."""
        right, wrong, all_right, all_wrong = self
        rows, every = right + wrong, all_right + all_wrong
        lead = wrong * all_right - right * all_wrong
        bar = evidence * all_right * all_wrong / every
        return np.asarray(lead * np.abs(lead) > rows * np.maximum(every - rows, 1e-9 * every) * bar)

    def evidence(self) -> Array:
        """The log of the likelihood ratio for a rate of the slice's own."""
        cells, margins = self._table()
        return np.asarray(
            sum(map(_x_log_x, cells)) - sum(map(_x_log_x, margins)) + _x_log_x(sum(cells))
        )

    def log_p(self) -> float:
        """Of one slice: Fisher's one-sided test, with its tail bounded by a geometric series."""
        cells, margins = ([float(x) for x in each] for each in self._table())
        right, wrong, other_right, other_wrong = cells
        above, below = (
            [math.lgamma(x + 1) for x in each] for each in (margins, [*cells, sum(cells)])
        )
        ratio = right * other_wrong / ((wrong + 1) * (other_right + 1))
        return sum(above) - sum(below) - math.log1p(-ratio)

    def _table(self) -> tuple[list[Array], list[Array]]:
        right, wrong, all_right, all_wrong = self
        other_right, other_wrong = (
            np.maximum(all_right - right, 0),
            np.maximum(all_wrong - wrong, 0),
        )
        margins = [right + wrong, other_right + other_wrong, all_right, all_wrong]
        return [right, wrong, other_right, other_wrong], margins


def _x_log_x(x: Array | float) -> Array:
    return np.asarray(x * np.log(np.maximum(x, _TINY)))
