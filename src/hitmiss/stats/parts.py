"""How much a sum over rows varies between samples, given the weights and the clusters.

Rows come in parts, whose rows all have the same influence on an estimate. For a group's metric
these are its cells, and for a class's metric they are the kinds of row.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.proportions import steadied_weight
from hitmiss.stats.cells import FP, MISTAKE, TN, Cells, Sums, support
from hitmiss.stats.clusters import Between
from hitmiss.stats.spread import widening


class Moments(NamedTuple):
    """Clusters have made the variance `design_effect` times that of independent rows."""

    variance: Array
    third: Array
    design_effect: Any


class Parts:
    def __init__(self, cells: Cells, between: Between | None, confidence: float) -> None:
        self.cells, self.between, self._confidence = cells, between, confidence

    @property
    def sums(self) -> Sums:
        raise NotImplementedError

    def total(self, x: Array) -> Array:
        """For each estimate, the sum over its parts."""
        raise NotImplementedError

    def spread(self, x: Array) -> Array:
        """For each part, its estimate's value."""
        raise NotImplementedError

    def influence(self, slopes: Array, model: int) -> Array:
        """For each part, from a table of the slopes of an estimate."""
        raise NotImplementedError

    def squares(self, influence: Array) -> Array:
        """The sum of the squared influences of rows, or of clusters."""
        if self.between:
            return self._between_clusters(self.between, influence)
        return self.total(influence * influence * self.sums.squares)

    def moments(self, influence: Array, extreme: Array) -> Moments:
        """`extreme` is the most that one row could move each estimate."""
        effect = self.design_effect(influence, extreme) if self.between else 1.0
        influence = self._centred(influence)
        terms = influence * influence
        if self.cells.is_sampled:
            own = self.total(terms * self.sums.squares)
            terms *= self.sums.amounts * self._row_size
            variance, influence = np.maximum(own, self.total(terms)), influence * self._row_size
        else:
            terms *= self.sums.amounts
            variance = self.total(terms)
        terms *= influence
        return Moments(variance * effect, self.total(terms) * effect**2, effect)

    def design_effect(self, influence: Array, extreme: Array) -> Array:
        """How many times the variance of independent rows that of clusters is."""
        assert self.between
        between, influence = self.between, self._centred(influence)
        of_rows = self.total(influence * influence * self.sums.squares)
        effect = OPS.fill(OPS.ratio(self._between_clusters(between, influence), of_rows), 1)
        (amount, of_each), squares = self._relevant, self._cluster_squares(between)
        # With no mistakes to show how they gather, whole clusters are taken to go wrong together.
        size = OPS.fill(OPS.ratio(squares, of_each), 1)
        effect += np.maximum(size - effect, 0) / (1 + self._rare_rows(of_rows, extreme)) ** 2
        effect *= widening(OPS.fill(OPS.ratio(amount * amount, squares), 1), self._confidence)
        return np.asarray(np.fmin(effect, np.maximum(OPS.ratio(amount * amount, of_each), 1)))

    @cached_property
    def units(self) -> Array:
        """The effective number of rows, or of clusters, that each class rests on."""
        amount, squares = self.cells.tables[0].of(support)
        count = self.between.of_each_class if self.between else OPS.ratio(amount * amount, squares)
        return np.where(amount > 0, np.maximum(np.round(count), 1), 0)

    def _centred(self, influence: Array) -> Array:
        mean = OPS.ratio(self.total(influence * self.sums.amounts), self._amount)
        return np.asarray(influence - self.spread(OPS.fill(mean, 0)))

    @cached_property
    def _amount(self) -> Array:
        return self.total(self.sums.amounts)

    @cached_property
    def _row_size(self) -> Array:
        """The weight of a row in each part, allowing for the heavy ones that a sample may miss."""
        typical = self._typical_size()
        alike = Sums(self.sums.amounts / typical, self.sums.squares / typical / typical).of(
            self._alike
        )
        return np.asarray(typical * steadied_weight(*alike, 1, OPS))

    def _typical_size(self) -> Array:
        raise NotImplementedError

    @property
    def _relevant(self) -> Sums:
        """The rows that each estimate rests on."""
        raise NotImplementedError

    def _alike(self, x: Array) -> Array:
        """For each part, the sum over the rows whose weights are taken to be like its own."""
        raise NotImplementedError

    def _between_clusters(self, between: Between, influence: Array) -> Array:
        raise NotImplementedError

    def _cluster_squares(self, between: Between) -> Array:
        raise NotImplementedError

    def _rare_rows(self, variance: Array, extreme: Array) -> Array:
        raise NotImplementedError


class OfGroups(Parts):
    """An estimate for each group."""

    @property
    def sums(self) -> Sums:
        return self.cells.sums

    def total(self, x: Array) -> Array:
        groups = self.cells.arrays.group_count
        return x.sum(keepdims=True) if groups == 1 else np.bincount(self._group, x, groups)

    def spread(self, x: Array) -> Array:
        return x if len(x) == 1 else x[self._group]

    def influence(self, slopes: Array, model: int) -> Array:
        # A row is a true negative to every class but its own, and one that it was given to.
        cells, own = self.cells, slopes - slopes[TN]
        of_given = np.append(own[FP], 0)
        own += cells.total(slopes[TN])[cells.group]
        places, given = self._places[model]
        found = own.take(places)
        found += of_given.take(given)
        return np.asarray(found)

    @cached_property
    def _group(self) -> Array:
        return self.cells.group[self.cells.truth]

    @cached_property
    def _places(self) -> list[tuple[Array, Array]]:
        cells, size = self.cells, np.intp(self.cells.size)
        return [
            (kinds * size + cells.truth, np.where(kinds == MISTAKE, given, size))
            for kinds, given in zip(cells.own_kinds, cells.given, strict=True)
        ]

    @cached_property
    def _relevant(self) -> Sums:
        return self.sums.of(self.total)

    @cached_property
    def _is_marked(self) -> Array:
        """The cells that one model gets wrong, or that two disagree on."""
        first, second, *_ = *self.cells.given, self.cells.truth
        return np.asarray(first != second)

    def _typical_size(self) -> Array:
        return np.asarray(self.cells.tables[0].of(support).row_size()[self.cells.truth])

    def _alike(self, x: Array) -> Array:
        side = 2 * self._group + self._is_marked
        return np.asarray(np.bincount(side, x)[side])

    def _between_clusters(self, between: Between, influence: Array) -> Array:
        return between.of_groups(influence)

    def _cluster_squares(self, between: Between) -> Array:
        return between.group_squares

    def _rare_rows(self, variance: Array, extreme: Array) -> Array:
        rows = self.sums.amounts / self.sums.row_size()
        marked, others = (self.total(rows * x) for x in (self._is_marked, ~self._is_marked))
        return marked if len(self.cells.models) > 1 else np.minimum(marked, others)


class OfClasses(Parts):
    """An estimate for each class."""

    @property
    def sums(self) -> Sums:
        return self.cells.joint

    def total(self, x: Array) -> Array:
        return np.asarray(x.sum(tuple(range(x.ndim - 1))))

    def spread(self, x: Array) -> Array:
        return x

    def influence(self, slopes: Array, model: int) -> Array:
        others = [x for x in self.cells.models if x != model]
        return np.broadcast_to(np.expand_dims(slopes, others), self.sums.amounts.shape)

    @cached_property
    def _relevant(self) -> Sums:
        return self.cells.involved

    def _typical_size(self) -> Array:
        return self._relevant.row_size()

    def _alike(self, x: Array) -> Array:
        return x

    def _between_clusters(self, between: Between, influence: Array) -> Array:
        return between.of_classes(influence)

    def _cluster_squares(self, between: Between) -> Array:
        return between.class_squares

    def _rare_rows(self, variance: Array, extreme: Array) -> Array:
        return np.asarray(OPS.fill(OPS.ratio(variance, extreme * extreme), 0))
