"""Metrics of how far off, or how dear, each answer is. An abstention never improves one."""

from __future__ import annotations

import math

from hitmiss.metrics.algebra import N, Ops, Pairs
from hitmiss.metrics.registry import built_in


@built_in(needs="pairs", range=(-1, 1))
def kappa_linear(pairs: Pairs[N], ops: Ops[N]) -> N:
    """Cohen's kappa for ordered classes, in which a mistake counts as much as it is far off."""
    return _kappa(pairs.sum(lambda p: p.gap), pairs.by_chance(1), ops)


@built_in(needs="pairs", range=(-1, 1))
def kappa_quadratic(pairs: Pairs[N], ops: Ops[N]) -> N:
    """Cohen's kappa for ordered classes, in which a mistake counts as the square of its gap."""
    return _kappa(pairs.sum(lambda p: p.gap * p.gap), pairs.by_chance(2), ops)


@built_in(needs="pairs", higher_is_better=False, range=(0, math.inf))
def mean_absolute_error(pairs: Pairs[N], ops: Ops[N]) -> N:
    """Mean number of steps between the true class and the predicted one."""
    return pairs.mean(lambda p: p.gap)


@built_in(needs="pairs", proportion=True)
def within_one(pairs: Pairs[N], ops: Ops[N]) -> N:
    """Share of the scored rows that were predicted at most one step off."""
    return pairs.mean(lambda p: ops.known(p.prediction) * ops.least(ops.greatest(2 - p.gap, 0), 1))


@built_in(needs="pairs", priced=True, higher_is_better=False, range=(0, math.inf))
def mean_cost(pairs: Pairs[N], ops: Ops[N]) -> N:
    """Mean price of a row's truth and prediction, as `costs` lists them."""
    return pairs.mean(lambda p: p.cost)


def _kappa(seen: N, by_chance: N, ops: Ops[N]) -> N:
    # Abstentions add only to what is seen, and could otherwise take it below -1.
    expected = ops.greatest(by_chance, 0.5 * seen)
    return ops.ratio(expected - seen, expected)
