"""Where to cut numbers and times: near their quantiles, at values that are easy to read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from hitmiss.metrics.arrays import Array

# Given a low, a target and a high: a value above the low and up to the high, near the target.
Roundest = Callable[[float, float, float], float | None]

_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600}
_MONDAY = 4 * _SECONDS["day"]
_CLOCK = (86_400, 21_600, 3600, 900, 60, 10, 1)


def cut_points(
    values: Array, rows: Array, shares: Sequence[float], roundest: Roundest
) -> tuple[float, ...]:
    """`values` are distinct and in order. Each cut may stray halfway to the next one's quantile."""
    below = np.cumsum(rows)[:-1] / rows.sum()  # the share under each gap between two values
    around, cuts = [0, *shares, 1], set()
    for before, share, after in zip(around, around[1:], around[2:], strict=False):
        first, nearest, end = np.searchsorted(
            below, [(before + share) / 2, share, (share + after) / 2]
        )
        if first < end:
            spans = [(first, min(nearest + 1, end), end)]
        else:  # one value holds the whole stretch, so it is cut off on both sides
            spans = [(x, x + 1, x + 1) for x in (first - 1, first) if 0 <= x < len(below)]
        cuts |= {roundest(*values[list(span)].tolist()) for span in spans}
    return tuple(sorted(x for x in cuts if x is not None))


def roundest_number(low: float, target: float, high: float) -> float:
    if low < 0 <= high:
        return 0.0
    exact = [Decimal(repr(x)) for x in (low, target, high)]
    largest = max(x.adjusted() for x in exact if x)
    steps = (Decimal(x).scaleb(largest - digits) for digits in range(17) for x in ("1", "0.5"))
    found = (_multiple(step, *exact) for step in steps)
    return next((float(x) for x in found if x is not None), high)


def roundest_time(unit: str | None) -> Roundest:
    """For seconds since 1970. With a `unit`, it gives nothing finer."""

    def roundest(*span: float) -> float | None:
        seconds = np.array(span, np.int64)
        for months in () if unit == "week" else (12, 1):
            counted = seconds.astype("M8[s]").astype("M8[M]").astype(np.int64).tolist()
            if (month := _multiple(months, *counted)) is not None:
                return float(np.datetime64(month, "M").astype("M8[s]").astype(np.int64))
        start = _MONDAY if unit == "week" else 0
        steps = [_SECONDS[unit]] if unit == "week" else _CLOCK
        finest = _SECONDS.get(unit, math.inf) if unit else 1
        found = (_multiple(x, *(seconds - start).tolist()) for x in steps if x >= finest)
        return next((float(x + start) for x in found if x is not None), None)

    return roundest


def _multiple[X: (int, Decimal)](step: X, low: X, target: X, high: X) -> X | None:
    first, last = math.floor(low / step) + 1, math.floor(high / step)
    return step * min(max(round(target / step), first), last) if first <= last else None
