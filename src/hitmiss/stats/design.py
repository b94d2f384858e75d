"""How much a sum of influences varies between samples, given the weights and the clusters."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.proportions import steadied_weight
from hitmiss.stats.cells import Cells, Sums, support
from hitmiss.stats.clusters import Between
from hitmiss.stats.parts import Parts
from hitmiss.stats.spread import widening


class Moments(NamedTuple):
    """Clusters have made the variance `effect` times that of independent rows."""

    variance: Array
    third: Array
    effect: Any


class Design:
    """Influences are given for each of the `parts`. `extreme` is the most that one row could do."""

    def __init__(
        self, cells: Cells, parts: Parts, between: Between | None, confidence: float
    ) -> None:
        self.cells, self.parts, self.between, self._confidence = cells, parts, between, confidence

    def squares(self, influence: Array) -> Array:
        """The sum of the squared influences of rows, or of clusters."""
        if self.between:
            return self.parts.cluster_squares(self.between, influence)
        return self._of_rows(influence)

    def moments(self, influence: Array, extreme: Array) -> Moments:
        effect, influence = self.effect(influence, extreme), self._centred(influence)
        total, terms = self.parts.total, influence * self.parts.sums.amounts
        if not self.cells.is_sampled:
            variance = total(terms, influence)
        else:
            own, influence = self._of_rows(influence), influence * self._row_size
            variance = np.maximum(own, total(terms, influence))
        terms *= influence
        return Moments(variance * effect, total(terms, influence) * effect**2, effect)

    def effect(self, influence: Array, extreme: Array) -> Any:
        """The design effect: the variance with clusters, over that of independent rows."""
        if not self.between:
            return 1.0
        parts, influence = self.parts, self._centred(influence)
        of_rows = self._of_rows(influence)
        effect = OPS.fill(OPS.ratio(self.squares(influence), of_rows), 1)
        (amount, row_squares), squares = parts.relevant, parts.cluster_squares(self.between, None)
        # With no mistakes to show how they gather, whole clusters are taken to go wrong together.
        size = OPS.fill(OPS.ratio(squares, row_squares), 1)
        effect += np.maximum(size - effect, 0) / (1 + parts.telling_rows(of_rows, extreme)) ** 2
        effect *= widening(OPS.fill(OPS.ratio(amount * amount, squares), 1), self._confidence)
        # All the rows together are worth at least one.
        return np.fmin(effect, np.maximum(OPS.ratio(amount * amount, row_squares), 1))

    @cached_property
    def units(self) -> Array:
        """The effective number of rows, or of clusters, that each class rests on."""
        amount, squares = self.cells.tables[0].of(support)
        count = self.between.in_each_class if self.between else OPS.ratio(amount * amount, squares)
        return np.where(amount > 0, np.maximum(np.round(count), 1), 0)

    def _of_rows(self, influence: Array) -> Array:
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
    def _row_size(self) -> Array:
        """The weight of a row in each part, allowing for the heavy ones that a sample may miss."""
        typical, (amounts, squares) = self.parts.typical_size(), self.parts.sums
        alike = Sums(amounts / typical, squares / typical / typical).of(self.parts.alike)
        return np.asarray(typical * steadied_weight(*alike, 1, OPS))
