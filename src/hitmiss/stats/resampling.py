"""The Bayesian bootstrap of one class's counts, for when they are too small for a closed form.

Giving every row an exponential weight is a bootstrap. The weights of n rows add up to a Gamma(n)
draw, so resampling costs one draw for each count and nothing for each row.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hitmiss.metrics.algebra import Counts
from hitmiss.metrics.arrays import Array
from hitmiss.options import Resampling
from hitmiss.stats.spread import PRIOR

_BLOCK = 1 << 18  # draws at a time
# For tp, fp, fn and tn. Without it a perfect score would be perfect in every resample.
_PRIORS = np.array([PRIOR, PRIOR / 2, PRIOR / 2, PRIOR])


def drawn_bounds(
    formula: Callable[[Counts[Any]], Array],
    counts: Counts[Any],
    row_size: Array,
    confidence: float,
    how: Resampling,
) -> Array:
    """The low and the high bound of each class, whose `counts` come in rows of `row_size`."""
    distinct, places = np.unique(np.stack([*counts, row_size], 1), axis=0, return_inverse=True)

    def draw(row: Array) -> Array:
        rows = row[:-1] / row[-1]
        cells, (fn, abstained) = rows[:4], rows[[2, 4]]
        # Seeded by the counts, so that a class's interval does not depend on the other classes.
        random = np.random.default_rng([how.seed, *(int(x + 0.37) for x in cells)])
        amounts = random.standard_gamma((cells + _PRIORS)[:, None], (4, how.resamples))
        amounts *= row[:4].sum() / amounts.sum(0)
        answered = fn - abstained + _PRIORS[2]
        share = random.beta(abstained, answered, how.resamples) if abstained else 0
        return np.vstack([amounts, amounts[2] * share])

    bounds, step = [np.empty((2, 0))], max(1, _BLOCK // how.resamples)
    for start in range(0, len(distinct), step):
        draws = np.stack([draw(row) for row in distinct[start : start + step]], axis=1)
        bounds.append(_central(formula(Counts(*draws)), confidence))
    return np.hstack(bounds)[:, places.ravel()]


def _central(draws: Array, confidence: float) -> Array:
    """The ends of the central interval along the last axis, of the draws that are defined."""
    ordered = np.sort(draws)  # NaN goes last
    last = np.maximum((~np.isnan(ordered)).sum(-1, keepdims=True) - 1, 0)
    outside = (last * (1 - confidence) / 2).astype(int)
    return np.take_along_axis(ordered, np.hstack([outside, last - outside]), -1).T
