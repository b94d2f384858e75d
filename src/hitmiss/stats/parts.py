"""Rows in parts, so that the rows of a part all have the same influence on an estimate.

For a group's metric the parts are its cells, and for a class's metric they are the kinds of row.
"""

from __future__ import annotations

from functools import cached_property
from typing import Protocol

import numpy as np

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.proportions import populations
from hitmiss.stats.cells import FP, TN, Cells, Sums, as_counts, support
from hitmiss.stats.clusters import Between


class Parts(Protocol):
    @property
    def sums(self) -> Sums:
        """Of each part."""

    @property
    def relevant(self) -> Sums:
        """Of the rows that each estimate rests on."""

    def total(self, x: Array, y: Array) -> Array:
        """For each estimate, the sum of `x * y` over its parts."""

    def spread(self, x: Array) -> Array:
        """For each part, its estimate's value."""

    def influence(self, slopes: Array, model: int) -> Array:
        """For each part, from a table of an estimate's slopes."""

    def typical_size(self) -> Array:
        """For each part, the weight that its rows would be expected to have."""

    def alike(self, x: Array) -> Array:
        """For each part, the sum over those whose weights are taken to depart from that alike."""

    def cluster_squares(self, between: Between, influence: Array | None) -> Array:
        """Of the clusters' influences or, given none, of their `relevant` amounts."""

    def telling_rows(self, variance: Array, extreme: Array) -> Array:
        """How many rows show how the mistakes gather in clusters."""


class OfGroups:
    """An estimate for each group."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._count = cells, cells.arrays.group_count

    @property
    def sums(self) -> Sums:
        return self._cells.sums

    @cached_property
    def relevant(self) -> Sums:
        return self._cells.tables[0].of(lambda x: self._cells.total(support(x)))

    def total(self, x: Array, y: Array) -> Array:
        if self._count == 1:
            return np.einsum("i,i", x, y, dtype=float)[None]  # type: ignore[no-any-return]
        if self._starts is None:
            return np.bincount(self._group, x * y, self._count)
        return np.add.reduceat(x * y, self._starts)

    def spread(self, x: Array) -> Array:
        return x if self._count == 1 else x.take(self._group, mode="wrap")

    def influence(self, slopes: Array, model: int) -> Array:
        # A row is a true negative to every class but its own, and one that it was given to.
        cells, own = self._cells, slopes - slopes[TN]
        of_given = np.append(own[FP], 0)
        own += cells.total(slopes[TN])[cells.group]
        places, given = cells.places[model]
        found: Array = own.take(places, mode="wrap")
        found += of_given.take(given, mode="wrap")
        return found

    def typical_size(self) -> Array:
        return np.asarray(self._cells.tables[0].of(support).row_size()[self._cells.truth])

    def alike(self, x: Array) -> Array:
        side = 2 * self._group + self._is_telling
        return np.asarray(np.bincount(side, x)[side])

    def cluster_squares(self, between: Between, influence: Array | None) -> Array:
        return between.group_squares if influence is None else between.of_groups(influence)

    def telling_rows(self, variance: Array, extreme: Array) -> Array:
        rows = self.sums.amounts / self.sums.row_size()
        telling, others = (self.total(rows, x) for x in (self._is_telling, ~self._is_telling))
        return telling if len(self._cells.models) > 1 else np.minimum(telling, others)

    @cached_property
    def _group(self) -> Array:
        return self._cells.group[self._cells.truth]

    @cached_property
    def _starts(self) -> Array | None:
        """Where each group's cells start, if they are in order."""
        is_in_order = len(self._group) and (self._group[1:] >= self._group[:-1]).all()
        return self._group.searchsorted(np.arange(self._count)) if is_in_order else None

    @cached_property
    def _is_telling(self) -> Array:
        """The cells that one model gets wrong, or that two disagree on."""
        first, second, *_ = *self._cells.given, self._cells.truth
        return np.asarray(first != second)


class OfClasses:
    """An estimate for each class."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells

    @property
    def sums(self) -> Sums:
        return self._cells.joint

    @property
    def relevant(self) -> Sums:
        return self._cells.involved

    def total(self, x: Array, y: Array) -> Array:
        return np.asarray((x * y).sum(tuple(self._cells.models)))

    def spread(self, x: Array) -> Array:
        return x

    def influence(self, slopes: Array, model: int) -> Array:
        others = [x for x in self._cells.models if x != model]
        return np.broadcast_to(np.expand_dims(slopes, others), self.sums.amounts.shape)

    def typical_size(self) -> Array:
        alike = self._cells.tables[0].of(lambda x: np.array(populations(as_counts(x))))
        return self.influence(alike.row_size(self.relevant.row_size()), 0)

    def alike(self, x: Array) -> Array:
        return x

    def cluster_squares(self, between: Between, influence: Array | None) -> Array:
        return between.class_squares if influence is None else between.of_classes(influence)

    def telling_rows(self, variance: Array, extreme: Array) -> Array:
        return np.asarray(OPS.fill(OPS.ratio(variance, extreme * extreme), 0))
