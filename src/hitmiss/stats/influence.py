"""How one row moves an estimate, found by running the metric's own formula on nudged counts.

Taking a row away gives the jackknife, and adding one shows what a sample could have missed.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hitmiss.metrics.arrays import Array

# Taking away a whole row could leave a class undefined, which is no measure of its spread.
NEARLY = 1 - 1e-6
# A step along the imaginary axis gives the derivative, with no rounding error.
DERIVATIVE = 1e-30j


class LeftOut(NamedTuple):
    """What clusters add to their `estimate` through one class: `exact`, and going by the slopes."""

    estimate: Array
    exact: Array
    linear: Array

    def less(self, other: LeftOut) -> LeftOut:
        return LeftOut(self.estimate, self.exact - other.exact, self.linear - other.linear)


class Influence(NamedTuple):
    """`of_parts` is for a unit of amount in each part, and the rest are for each estimate.

    One more row could move an estimate `up` or `down` by so much. Its variance behaves like that
    of a proportion of so many `rows`. The last three are about small classes: the variance that is
    `hidden` in those of one row, what they could `sway` it by together, and what it would gain
    (`hope`) if each class that is never true, or never predicted, had a hit.
    """

    value: Array
    of_parts: Array
    bias: Array
    up: Array
    down: Array
    rows: Any
    left_out: LeftOut | None = None
    hidden: Any = 0.0
    sway: Any = 0.0
    hope: Any = 0.0

    @property
    def extreme(self) -> Array:
        return np.asarray(np.maximum(self.up, self.down))


class Swap(NamedTuple):
    """What each part `gains` if the candidate answers in the baseline's place.

    A class that is rarely predicted can also enter or leave an average, or become undefined. The
    variance from that is the `fragility`.
    """

    gains: Array
    fragility: Any


def slopes_of(changes: Array, steps: Array) -> Array:
    """0 where there was no step, or the formula is undefined."""
    slopes = (changes / steps).real
    return np.where(np.isfinite(slopes), slopes, 0)
