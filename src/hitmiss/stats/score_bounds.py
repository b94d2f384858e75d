"""Bounds and tests for metrics of scores, from their spreads.

The constants here allow for skew in small samples. They come from `tests.stats.score_coverage`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from hitmiss.metrics import METRICS, Metric
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.delong import Estimate
from hitmiss.metrics.proportions import BOUNDS, Bound, Share
from hitmiss.options import normal_quantile
from hitmiss.ranking.influence import Spread, is_auc
from hitmiss.ranking.spreads import Difference
from hitmiss.stats.spread import reach

# The AUC's test is DeLong's own, with the normal distribution, if each side has many rows, or has
# some and enough of them are ranked badly.
_MANY_ROWS, _SOME_ROWS, _SOME_MISSES = 100, 50, 8
# Two orders of adding up one ranking differ by less than this.
_ROUNDING = 1e-12


def bounds(
    metric: Metric, spread: Spread, confidence: float, *, clustered: bool
) -> tuple[Array, Array]:
    z = normal_quantile(confidence)
    if metric.needs == "ranking":
        low, high = (_of_ranking(metric, spread, x, z, clustered=clustered) for x in BOUNDS)
    else:  # the row that a sample has missed may well be a heavy one
        spread = spread._replace(row_share=spread.heavy_share)
        quantile = z * (1 + np.sqrt(spread.row_share) / 2)
        fall, rise = spread.value - spread.least, spread.most - spread.value
        low = spread.unbiased - _reach(spread, -1, fall / 2, quantile)
        high = spread.unbiased + _reach(spread, 1, rise / 2, quantile)
    return low.clip(*metric.range), high.clip(*metric.range)


def of_hits(spread: Spread, confidence: float, *, is_plain: bool) -> tuple[Array, Array]:
    """Those of a proportion, which are Wilson's if the rows are independent and count alike."""
    if not is_plain:
        return bounds(METRICS["accuracy"], spread, confidence, clustered=False)
    rows, z = 1 / spread.row_share, normal_quantile(confidence)
    share = Share(spread.value.clip(0, 1) * rows, rows)
    return share.bound("low", z, OPS), share.bound("high", z, OPS)


def compared(
    metric: Metric, found: Difference, confidence: float, *, is_plain: bool
) -> dict[str, Array]:
    """The columns of a comparison. The interval leaves out 0 just when the test rejects."""
    spread = found.difference._replace(variance=_variance(metric, found.difference))
    is_rounding = np.abs(spread.value) < _ROUNDING * np.abs(found.baseline.value)
    difference, error = np.where(is_rounding, 0, spread.value), np.sqrt(spread.variance)
    # The large clusters sway a variance more than a mean. A ranking's two sides already halve it.
    freedom = np.maximum((1 if metric.needs == "ranking" else 0.5) / spread.row_share - 1, 1)
    if is_auc(metric):  # near 1, its variance comes from the few rows that are ranked badly
        misses = 0.5 - np.minimum(abs(found.baseline.value - 0.5), abs(found.candidate.value - 0.5))
        each = 3 * np.clip(found.fewest / _SOME_ROWS, 1, 4)
        freedom = np.minimum(freedom, each * np.maximum(misses / spread.row_share, 1))
        are_enough = (found.fewest >= _SOME_ROWS) & (misses * found.fewest >= _SOME_MISSES)
        freedom[is_plain & (are_enough | (found.fewest >= _MANY_ROWS))] = np.inf
    quantile = special.stdtrit(freedom, (1 + confidence) / 2)
    p = 2 * special.stdtr(freedom, -np.abs(difference) / error)

    # Two models mostly agree on a row, so an unseen one takes only a part of its range.
    room = (spread.most - spread.least) / (16 if is_auc(metric) else 5)

    def bound(sign: int) -> Array:
        plain, most = quantile * error, metric.range[1] - metric.range[0]
        skewed = _reach(spread, sign, room, quantile)
        far = np.where(-sign * difference > plain, plain, np.maximum(plain, skewed))
        return np.asarray(difference + sign * far).clip(-most, most)

    return {
        "baseline": found.baseline.value,
        "candidate": found.candidate.value,
        "difference": difference,
        "difference_low": bound(-1),
        "difference_high": bound(1),
        "p_value": np.where(difference == 0, 1 + 0 * error, p),
    }


def _of_ranking(
    metric: Metric, spread: Spread, bound: Bound, z: float, *, clustered: bool
) -> Array:
    """The AUC's bound, which any other ranking metric gets once it is scaled to run from 0 to 1."""
    value, variance = spread.value, spread.variance
    outer: Any = np.minimum if bound == "low" else np.maximum
    if is_auc(metric):
        if clustered:  # a huge cluster pulls the value to itself, and so hides its own influence
            variance = variance * (1 + 2 * (spread.heavy_share - spread.row_share))
        estimate = Estimate(outer(value, spread.unbiased), variance, spread.row_share)
        return estimate.bound(bound, z, OPS)
    # A bias that is small beside the noise is mostly noise itself.
    bias = value - spread.unbiased
    centre = value - OPS.fill(OPS.ratio(bias**3, bias**2 + variance), 0)
    value = outer(value, centre)
    least, most = metric.range
    start = least if np.isfinite(least) else np.minimum(spread.least, value)
    span = (most if np.isfinite(most) else np.maximum(spread.most, value)) - start
    scaled = OPS.ratio(_variance(metric, spread), span**2)
    if not clustered and (bound == "low") == metric.higher_is_better:
        # Uneven weights may be heaviest on the worst rows, which most samples then lack.
        skew = _skew(spread, -1 if bound == "low" else 1)
        scaled = scaled * (1 + (1 - spread.row_share / spread.heavy_share) * (0.65 + 4 * skew)) ** 2
    estimate = Estimate(OPS.ratio(value - start, span), scaled, spread.row_share)
    return np.where(span == 0, value + 0 * variance, start + span * estimate.bound(bound, z, OPS))


def _variance(metric: Metric, spread: Spread) -> Array:
    """Slopes understate how much a curved formula varies. The AUC and the losses are straight."""
    is_curved = metric.needs == "ranking" and not is_auc(metric)
    more = spread.row_share + np.sqrt(spread.row_share) / 2
    return np.asarray(spread.variance * (1 + more * is_curved))


def _reach(spread: Spread, sign: int, room: Array, quantile: Any) -> Array:
    """How far a bound lies above the value, or below it. An unseen row may score `room` further."""
    third = sign * spread.third
    extreme = np.maximum(room, 0) * spread.row_share
    return reach(spread.variance, 0.75 * third, extreme, quantile * (1 + _skew(spread, sign) / 2))


def _skew(spread: Spread, sign: int) -> Array:
    """How much the influences lean that way, from 0 to 1."""
    return np.asarray(np.nan_to_num(sign * spread.third / spread.variance**1.5).clip(0, 1))
