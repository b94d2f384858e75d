"""The spreads of one score column's metrics from sums alone, which keeps no row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hitmiss.metrics import Metric
from hitmiss.metrics.algebra import Outcome
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.ranking import influence
from hitmiss.ranking.influence import Spread, StepInfluence
from hitmiss.ranking.steps import BELOW, SIDES, Steps, end_to_end

_POWERS = range(7)


def _powers(x: Array, amount: Array, squares: Array) -> list[Array]:
    """What to add up for the `_moments` of `x`. Weights that share a step are taken as equal."""
    of_squares = [squares, first := squares * x, first * x]
    if squares is amount:
        return [*of_squares, *of_squares, of_squares[-1] * x]
    each = OPS.fill(OPS.ratio(squares, amount), 0)
    return [*of_squares, *(each * term for term in of_squares), each * of_squares[-1] * x]


def part(metric: Metric, steps: Steps, all_negatives: Array) -> Steps:
    """For each lane among some `steps`, what the spread of a ranking metric adds up."""
    found = StepInfluence.of(metric, steps, all_negatives)
    sums = dict(found.totals)
    for side, squares in zip(SIDES, steps.squares, strict=True):
        amount = steps.sums[side].astype(np.float64, copy=False)
        terms = _powers(found.of_side[side], amount, squares if steps.is_sampled else amount)
        sums |= {f"{side} {i}": np.add.reduceat(x, steps.starts) for i, x in enumerate(terms)}
    return Steps(steps.lane[steps.starts], steps.score[steps.starts], sums)


def of_ranking(metric: Metric, parts: Sequence[Steps], totals: Mapping[str, Array]) -> Spread:
    """From the `parts` of each lane, lowest first, and the lanes' `totals` by side."""
    steps, all_positives = end_to_end(parts), totals["positives"]
    steps = steps[np.argsort(steps.lane, kind="stable")].running()

    def by_lane(x: Array) -> Array:
        return np.bincount(steps.lane, x, len(all_positives))

    sums = {name: by_lane(steps.sums[name]) for name in influence.TOTALS}
    constants, shares, moments = influence.constants(sums, all_positives), {}, []
    heavy = np.zeros(len(all_positives))
    for side, total in totals.items():
        of_side = [steps.sums[f"{side} {i}"] for i in _POWERS]
        shift = steps.sums[BELOW[side]] + constants[side][steps.lane]
        shares[side] = OPS.ratio(by_lane(of_side[0]), total * total)
        heavy += OPS.ratio(by_lane(of_side[3]), by_lane(of_side[0]) * total)
        second, third = map(by_lane, _moments(of_side, shift))
        moments.append(_scaled(second, third, shares[side], all_positives))
    value, unbiased = influence.values(sums, totals)
    variance, third = np.sum(moments, 0)
    return Spread(
        value,
        unbiased,
        variance,
        third,
        shares["positives"] + shares["negatives"],
        heavy,
        *influence.ends_of_ranking(metric, totals, all_positives * shares["positives"]),
    )


def loss_terms(
    metric: Metric, outcome: Outcome[Array], loss: Array, amount: Array, squares: Array | None
) -> dict[str, Array]:
    """What the spread of a loss adds up, by name. Only sampling weights have `squares`."""
    terms = _powers(OPS.fill(loss, 0), amount, amount if squares is None else squares)
    flipped = influence.if_flipped(metric, outcome)
    terms += [amount * flipped, amount * flipped * flipped]
    return {f"{metric.name} {i}": x for i, x in enumerate(terms)}


def of_loss(metric: Metric, mean: Array, amount: Array, total: Callable[[str], Array]) -> Spread:
    """From the lanes' `total` of each of the `loss_terms`."""
    *sums, flips, squared_flips = (total(f"{metric.name} {i}") for i in range(len(_POWERS) + 2))
    share = OPS.ratio(sums[0], amount * amount)
    moments = _scaled(*_moments(sums, -mean), share, amount)
    ends = influence.ends_of_loss(metric, share, (flips, squared_flips))
    return Spread(mean, mean, *moments, share, OPS.ratio(sums[3], sums[0] * amount), *ends)


def _moments(sums: Sequence[Array], shift: Array) -> tuple[Array, Array]:
    """The weighted sums of squares and cubes of `x + shift`, from those of its `_powers`."""
    q0, q1, q2, c0, c1, c2, c3 = sums
    second = np.maximum(q2 + shift * (2 * q1 + shift * q0), 0)
    return second, c3 + shift * (3 * c2 + shift * (3 * c1 + shift * c0))


def _scaled(second: Array, third: Array, row_share: Array, divisor: Array) -> tuple[Array, Array]:
    scale = OPS.ratio(np.sqrt(influence.small_sample(row_share)), divisor)
    return second * scale**2, third * scale**3
