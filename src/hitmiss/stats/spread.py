"""From how an estimate varies between samples to its bounds, and to a p-value."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy  # whose modules load when they are first used

from hitmiss.metrics.arrays import Array
from hitmiss.options import normal_quantile

# Jeffreys' prior, in rows. Without it a sample with no mistake would seem to have no spread.
PRIOR = 0.5


def widening(clusters: Array, confidence: float) -> Array:
    """What to multiply a sum of squared clusters' influences by, to use it with a normal quantile.

    `clusters` is their effective number: the square of their sizes' sum, over the sum of squares.
    """
    freedom = np.maximum(clusters - 1, 1)
    student = scipy.special.stdtrit(freedom, (1 + confidence) / 2)
    return np.asarray((1 + 1 / freedom) * (student / normal_quantile(confidence)) ** 2)


def reach(variance: Array, third: Array, extreme: Array, z: float, rows: Any = np.inf) -> Array:
    """How far above an estimate its bound lies. For the lower bound, negate `third`.

    This is Wilson's interval for any statistic. The variance at the bound is not that at the
    estimate: it rises at the rate `third / variance`, where `third` is the sum of the influences'
    cubes, and curves down as a proportion's of so many `rows` does. `extreme` is the most that one
    more row could move the estimate that way, and sets the rate if no such row was seen.
    """
    with np.errstate(all="ignore"):
        rate = np.nan_to_num((third + PRIOR * extreme**3) / (variance + PRIOR * extreme**2))
        lean, curve = z * rate / 2, 1 + z * z / rows
        return np.asarray(z * (lean + np.sqrt(curve * variance + lean * lean)) / curve)


def sign_test(net: Array, gross: Array, variance: Array, grain: Any = 1.0) -> Array:
    """The p-value of a sum of gains and losses, if each was as likely to have the other sign.

    `gross` is the sum of their sizes, and `variance` of their squares. If all have one size, this
    is McNemar's exact test. Otherwise it is that test on as many equal ones as vary as much.
    The sum moves in steps of `grain` times that size, which sets the correction for continuity.
    """
    with np.errstate(all="ignore"):
        gross = np.maximum(gross, net := np.abs(net))
        count, lead = (_tidied(x * gross / variance) for x in (gross, net))
        p = 2 * scipy.special.betainc(
            (count + lead + 1 - grain) / 2, (count - lead + 1 + grain) / 2, 0.5
        )
    return np.asarray(np.where(net == 0, 1.0, np.minimum(p, 1)))


def _tidied(x: Array) -> Array:
    """Two formulas for one statistic differ in their last digits."""
    whole = np.round(x)
    return np.where(np.isclose(x, whole, rtol=1e-9, atol=1e-6), whole, x)
