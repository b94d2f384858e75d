"""How much a sum of influences varies between samples, given the weights and the clusters."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.proportions import steadied_weight
from hitmiss.stats.cells import Cells, Sums, support
from hitmiss.stats.clusters import Between
from hitmiss.stats.influence import Influence
from hitmiss.stats.parts import Parts
from hitmiss.stats.spread import widening

# Set by simulation: see tests/stats/coverage.py.
_HEAVY_CLUSTERS = 5


class Moments(NamedTuple):
    """Clusters have made the variance `effect` times that of independent rows."""

    bias: Array
    variance: Array
    third: Array
    effect: Any


class Design:
    """Influences are given for each of the `parts`."""

    def __init__(
        self, cells: Cells, parts: Parts, between: Between | None, confidence: float
    ) -> None:
        self.cells, self.parts, self.between, self._confidence = cells, parts, between, confidence

    def squares(self, influence: Array) -> Array:
        """The sum of the squared influences of rows, or of clusters."""
        if self.between:
            return self.parts.cluster_squares(self.between, influence)
        return self.of_rows(influence)

    def moments(self, of: Influence) -> Moments:
        effect, influence = self.effect(of), self._centred(of.of_parts)
        terms = influence * self._weighed
        variance = self.parts.total(terms, influence)
        if self.cells.is_sampled:
            variance, terms = np.maximum(variance, self.of_rows(influence)), terms * self._row_size
        third = self.parts.total(np.multiply(terms, influence, out=terms), influence)
        return Moments(
            of.bias - _beyond_slopes(of, 1), variance * effect, third * effect**2, effect
        )

    def effect(self, of: Influence) -> Any:
        """The design effect: the variance with clusters, over that of independent rows."""
        if not self.between:
            return 1.0
        parts, influence = self.parts, self._centred(of.of_parts)
        of_rows = self.of_rows(influence)
        of_clusters = self.squares(influence) + np.maximum(_beyond_slopes(of, 2), 0)
        effect = OPS.fill(OPS.ratio(of_clusters, of_rows), 1)
        if self.cells.is_sampled:  # the rows' own allowance for heavy weights is not made twice
            allowed = OPS.ratio(of_clusters, parts.total(influence * influence, self._weighed))
            effect = np.fmin(effect, np.maximum(allowed, 1))
        telling = parts.telling_rows(of_rows, of.extreme)
        # Mistakes that gather in a few clusters would gather more in one that the sample missed.
        gatherings = telling / np.maximum(effect, 1)
        effect += np.maximum(effect - 1, 0) * _HEAVY_CLUSTERS / (gatherings + _HEAVY_CLUSTERS)
        (amount, row_squares), squares = parts.relevant, parts.cluster_squares(self.between, None)
        # With no mistakes to show how they gather, whole clusters are taken to go wrong together.
        size = OPS.fill(OPS.ratio(squares, row_squares), 1)
        effect += np.maximum(size - effect, 0) / (1 + telling) ** 2
        effect *= widening(OPS.fill(OPS.ratio(amount * amount, squares), 1), self._confidence)
        # All the rows together are worth at least one.
        return np.fmin(effect, np.maximum(OPS.ratio(amount * amount, row_squares), 1))

    @cached_property
    def units(self) -> Array:
        """The effective number of rows, or of clusters, that each class rests on."""
        amount, squares = self.cells.tables[0].of(support)
        count = self.between.in_each_class if self.between else OPS.ratio(amount * amount, squares)
        return np.where(amount > 0, np.maximum(np.round(count), 1), 0)

    def of_rows(self, influence: Array) -> Array:
        """The sum of the rows' squared influences, whether or not there are clusters."""
        return self.parts.total(influence * influence, self.parts.sums.squares)

    def _centred(self, influence: Array) -> Array:
        """The number of rows is taken as given."""
        mean = OPS.ratio(self.parts.total(influence, self.parts.sums.amounts), self._amount)
        return np.asarray(influence - self.parts.spread(OPS.fill(mean, 0)))

    @cached_property
    def _amount(self) -> Array:
        amounts = self.parts.sums.amounts
        return self.parts.total(amounts, np.broadcast_to(1.0, amounts.shape))

    @cached_property
    def _weighed(self) -> Array:
        """Each part's sum of squared weights, as `_row_size` has it."""
        amounts = self.parts.sums.amounts
        return amounts * self._row_size if self.cells.is_sampled else amounts

    @cached_property
    def _row_size(self) -> Array:
        """The weight of a row in each part, allowing for the heavy ones that a sample may miss."""
        typical, (amounts, squares) = self.parts.typical_size(), self.parts.sums
        alike = Sums(amounts / typical, squares / typical / typical).of(self.parts.alike)
        return np.asarray(typical * steadied_weight(*alike, 1, OPS))


def _beyond_slopes(of: Influence, power: int) -> Any:
    if not of.left_out:
        return 0.0
    estimate, exact, linear = of.left_out
    return np.bincount(estimate, exact**power - linear**power, len(of.value))
