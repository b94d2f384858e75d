"""How much each row moves a metric of scores, found by differentiating its one formula.

A row's influence is the metric's slope in that row's weight. The squares of the influences add up
to the metric's variance between samples, which for the AUC is DeLong's.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hitmiss.metrics import METRICS, Metric
from hitmiss.metrics.algebra import Outcome, Step
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.delong import AUC
from hitmiss.ranking.steps import SIDES, Steps

# An imaginary nudge gives a slope with no subtraction, so it can be tiny and lose no digits.
_NUDGE = 1e-30
TOTALS = ("sum", "of_others", "alone", "near_top", "nearness", "all_negatives", *SIDES)


class Spread(NamedTuple):
    """A metric in each lane, and how it varies between samples.

    `unbiased` is what it is with no row ranked against itself. `variance` and `third` add up the
    influences' squares and cubes. One typical row, or cluster, makes up `row_share` of the value,
    and a heavy one `heavy_share`. It could plausibly score from `least` to `most`.
    """

    value: Array
    unbiased: Array
    variance: Array
    third: Array
    row_share: Array
    heavy_share: Array
    least: Array
    most: Array


class StepInfluence(NamedTuple):
    """That of a row at each of some steps, by side, on a ranking metric's sum over the positives.

    It lacks what the lanes' lower steps pass up to it, and the `constants`. `totals` has, for each
    lane among these steps, what each side passes up, and its part in `values` and `constants`.
    """

    of_side: dict[str, Array]
    totals: dict[str, Array]

    @classmethod
    def of(cls, metric: Metric, steps: Steps, all_negatives: Array) -> StepInfluence:
        """`steps` have their running sums, and `all_negatives` a value for each of them."""
        at = np.flatnonzero(steps.sums["positives"] > 0)
        given = {name: steps.sums[name][at].astype(np.float64) for name in Step._fields}
        given["all_negatives"] = np.broadcast_to(all_negatives, len(steps))[at]
        amount, tp = given["positives"], given["tp"]

        def formula(**changes: Array) -> Array:
            *step, everyone = (given | changes).values()
            return np.asarray(metric.formula(Step(*step), everyone, OPS))

        def slope(name: str) -> Array:
            nudge = _NUDGE * amount
            moved = formula(**{name: given[name] + 1j * nudge})
            return OPS.fill(moved.imag * (is_defined / _NUDGE), 0)  # type: ignore[no-any-return]

        def at_steps(x: Array) -> Array:
            every = np.zeros(len(steps))
            every[at] = x
            return every

        def total(x: Array) -> Array:
            return np.add.reduceat(np.append(x, 0), starts) * (np.diff(starts, append=len(at)) > 0)

        value, starts = np.broadcast_to(formula(), len(at)), at.searchsorted(steps.starts)
        is_defined, value = ~np.isnan(value), OPS.fill(value, 0)
        row = np.minimum(steps.squares[0][at] / amount if steps.is_sampled else 1, amount)
        others = {"positives": less(amount, row), "tp": less(tp, row)}
        of_others = np.broadcast_to(formula(**others), len(at))
        is_alone, of_others = is_defined & np.isnan(of_others), OPS.fill(of_others, 0)
        nearness = np.square(np.square(row / tp)) * (amount / row) * ~is_alone
        terms = (
            amount * value,
            amount * of_others,
            amount * is_alone,
            nearness * of_others,
            nearness,
        )
        totals = dict(zip(TOTALS, map(total, terms), strict=False))
        totals["all_negatives"], of_side = total(slope("all_negatives")), {}
        for side, above in SIDES.items():
            passed = slope(above)
            totals[side] = total(passed)
            x = at_steps(passed).cumsum()
            if len(starts) > 1:
                x -= steps.spread(np.append(0, x[steps.starts[1:] - 1]))
            x[at] += slope(side) + (value if side == "positives" else 0)
            of_side[side] = x
        return cls(of_side, totals)


def values(sums: Mapping[str, Array], totals: Mapping[str, Array]) -> list[Array]:
    """The metric and its unbiased form, from the `StepInfluence.totals` of whole lanes.

    A row that has no value without itself, as the top one has no precision, takes that
    of the positives just below it or, if there is none, half the metric.
    """
    divisor = np.where(totals["negatives"] > 0, totals["positives"], 0)
    value = OPS.ratio(sums["sum"], divisor)
    at_top = OPS.fill(OPS.ratio(sums["near_top"], sums["nearness"]), value / 2)
    return [value, OPS.ratio(sums["of_others"] + sums["alone"] * at_top, divisor)]


def constants(totals: Mapping[str, Array], all_positives: Array) -> dict[str, Array]:
    """What the influence of every row on a side has besides, from the totals of whole lanes."""
    mean = OPS.ratio(totals["sum"], all_positives)
    return {"positives": -mean, "negatives": totals["all_negatives"]}


def less(whole: Array, part: Array) -> Array:
    """The rest of a sum of weights, which is 0 if it is only rounding."""
    rest = whole - part
    return np.asarray(rest * (rest > 1e-11 * whole))


def small_sample(row_share: Array) -> Array:
    """What a sum of squares is multiplied by: n / (n - 1), which is null for one row."""
    return np.where(row_share < 1 - 1e-9, 1 / (1 - row_share), np.nan)


def ends_of_ranking(metric: Metric, totals: Mapping[str, Array], row: Array) -> tuple[Array, Array]:
    """The least and the most that a positive row, of weight `row`, can score: last or first."""
    all_positives, all_negatives = totals["positives"], totals["negatives"]
    places = Step(row, 0 * row, row, 0 * row), Step(row, 0 * row, all_positives, all_negatives)
    return _ends([metric.formula(x, all_negatives, OPS) + 0 * row for x in places])


def if_flipped(metric: Metric, row: Outcome[Array]) -> Array:
    """The size of each row's loss, had its truth been the other one."""
    flipped = metric.formula(row._replace(actual=1 - row.actual), OPS) + 0 * row.probability
    return np.asarray(np.abs(OPS.fill(flipped, 0)))


def ends_of_loss(metric: Metric, row_share: Array, flipped: Sequence[Array]) -> tuple[Array, Array]:
    """The same for a loss. Among n rows, what has a probability under 1 / n is not expected.

    But scores that sure may be wrong. `flipped` adds up `if_flipped`, and then its squares.
    """
    rare = row_share / (1 + row_share)
    probabilities = rare, 0.5 + 0 * rare, 1 - rare
    outcomes = (Outcome(actual + 0 * rare, x) for actual in (0, 1) for x in probabilities)
    least, most = _ends([metric.formula(x, OPS) + 0 * rare for x in outcomes])
    wrong = OPS.fill(OPS.ratio(flipped[1], flipped[0]), 0)
    if metric.higher_is_better:
        return np.where(least < 0, np.minimum(least, -wrong), least), most
    return least, np.maximum(most, wrong)


def is_auc(metric: Metric) -> bool:
    """Whether it is the AUC, under any name."""
    if metric.needs != "ranking":
        return False
    step = Step(*np.array([[1.0, 3, 2], [0, 5, 7], [1, 11, 40], [0, 13, 90]]))
    own, auc = (x.formula(step, np.array([17.0, 29, 90]), OPS) for x in (metric, METRICS[AUC]))
    return bool(np.allclose(own, auc, rtol=1e-12))


def _ends(values: Sequence[Array]) -> tuple[Array, Array]:
    filled = OPS.fill(np.array(values), 0)
    return filled.min(0), filled.max(0)
