"""Scores to the fixed bins of `metrics.bins`, and bins back to their lower edges."""

from __future__ import annotations

from functools import cache

import numpy as np

from hitmiss.metrics import bins
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.bins import BEYOND, HUNDREDTHS
from hitmiss.score_options import Grid, are_probabilities

_HUNDREDTHS = np.array(Grid(HUNDREDTHS).values)
# As a share of a step, three times what 32 bits can be out by.
_NEAR = 0.005
_ABOVE_ONE = np.nextafter(1, 2)


def bins_of(score: Array, precision: str) -> Array:
    """Of scores that are not missing. `precision` is the type that they came in."""
    if are_probabilities(score.min(initial=0), score.max(initial=1)):
        return _of_probabilities(score, precision)
    found = _of_probabilities(score.clip(0, 1), precision)
    far = np.flatnonzero((score < 0) | (score > 1))
    is_low = (x := score[far]) < 0
    steps = BEYOND + bins.distance_step(np.where(is_low, -x, x - 1), OPS).astype(np.int32)
    found[far] = np.where(is_low, -1 - steps, steps)
    return found


def _of_probabilities(score: Array, precision: str) -> Array:
    """A logarithm in 32 bits is several times as quick, and can only mislead beside an edge."""
    if precision == "float16":
        return _exactly(score, precision)
    single = score.astype(np.float32)
    with np.errstate(divide="ignore", over="ignore"):
        steps = bins.odds_step(np.minimum(single, (1 - score).astype(np.float32)), OPS)
    steps = np.copysign(steps, single - 0.5, out=steps)
    found, is_near = np.zeros(len(score), np.float32), np.zeros(len(score), np.bool_)
    for place in (steps, single * HUNDREDTHS):
        found += (whole := np.floor(place))
        place -= whole
        is_near |= (place < _NEAR) | (place > 1 - _NEAR)
    near, numbers = np.flatnonzero(is_near), found.astype(np.int32)
    numbers[near] = _exactly(score[near], precision)
    return numbers


def _exactly(score: Array, precision: str) -> Array:
    nearest = (score * HUNDREDTHS + 0.5).astype(np.int32)
    edge = nearest / HUNDREDTHS
    hundredths = nearest - (edge.astype(precision, copy=False) > score)
    if precision == "float16":  # so coarse that its 0.1 may be a step short of a tenth
        score = np.maximum(score, hundredths / HUNDREDTHS)
    steps = bins.odds_step(np.minimum(score, 1 - score), OPS).astype(np.int32)
    steps ^= -(score < 0.5).view(np.int8)  # which makes -1 - steps of those under a half
    return np.asarray(steps + hundredths)


# The first bin of each tenth from 0 to 1, and then the first that is above 1.
TENTH_BINS = np.array([*_of_probabilities(_HUNDREDTHS[:-1:10], "float64"), BEYOND])


def lower_edges(numbers: Array) -> Array:
    """The lowest score of each of these bins."""
    edges: Array = _probability_edges().take(numbers + BEYOND, mode="clip")
    if numbers.min(initial=0) < -BEYOND or numbers.max(initial=0) >= BEYOND:
        is_low, is_high = numbers < -BEYOND, numbers >= BEYOND
        edges[is_low] = -bins.distance_at(-BEYOND - numbers[is_low], np.exp)
        high = 1 + bins.distance_at(numbers[is_high] - BEYOND, np.exp)
        edges[is_high] = np.maximum(high, _ABOVE_ONE)
    return edges


@cache
def _probability_edges() -> Array:
    """From bin `-BEYOND` on. A few numbers at either end are those of no score."""
    [lowest] = _of_probabilities(np.zeros(1), "float64")
    doubts = bins.doubt_at(np.arange(1 - lowest), np.exp)
    upper = 1 - doubts[1:-1]
    upper = np.where(1 - upper > doubts[1:-1], np.nextafter(upper, 1), upper)  # never rounded down
    edges = np.sort(np.concatenate([doubts[:-1], upper, _HUNDREDTHS]))
    return np.concatenate([np.zeros(BEYOND + lowest), edges])


def at_edges(thresholds: tuple[float, ...]) -> tuple[float, ...]:
    """The nearest thresholds that split no bin, at or below these."""
    given = np.array(thresholds, np.float64)
    edges = np.where(np.isinf(given), given, lower_edges(bins_of(given, "float64")))
    return tuple(np.unique(edges).tolist())
