"""Sums of squares between clusters, which are the independent units where rows are not."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.stats.cells import TN, Cells


class Between:
    """The methods add up a value for each unit of amount by cluster, and sum the squares."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._units = cells, cells.tally.units()
        self._cell_group = cells.group[cells.truth]
        self._group = self._cell_group[self._units.indices[self._units.indptr[:-1]]]
        self.count = np.bincount(self._group, minlength=cells.arrays.group_count)

    def of_groups(self, values: Array) -> Array:
        """From a value for each cell."""
        return np.bincount(self._group, (self._units @ values) ** 2, len(self.count))

    def of_classes(self, table: Array) -> Array:
        """From a value for each place in the joint table."""
        cells, others = self._cells, table[(TN,) * (table.ndim - 1)]
        cell, of_class, kinds = cells.touches
        values = table[(*kinds, of_class)] - others[of_class]
        own = sparse.csr_array((values, (cell, of_class)), (len(cells.truth), cells.size))
        own.eliminate_zeros()
        sums = self._units @ own
        found = np.bincount(sums.indices, sums.data**2, cells.size)
        if others.any():
            found += others * (2 * (self._sizes @ sums) + others * self.group_squares[cells.group])
        return np.maximum(found, 0)

    @cached_property
    def group_squares(self) -> Array:
        """Of the clusters' sizes."""
        return np.bincount(self._group, self._sizes**2, len(self.count))

    @cached_property
    def class_squares(self) -> Array:
        """Of the rows that belong to a class or were given to it."""
        cells = self._cells
        return self.of_classes(cells.is_involved[..., None] * np.ones(cells.size))

    @cached_property
    def of_each_class(self) -> Array:
        """The effective number of clusters that a class is in."""
        return np.asarray(
            OPS.fill(OPS.ratio(self._cells.involved.amounts**2, self.class_squares), 1)
        )

    @cached_property
    def of_each_group(self) -> Array:
        amounts = np.bincount(self._group, self._sizes, len(self.count))
        return np.asarray(OPS.fill(OPS.ratio(amounts**2, self.group_squares), 1))

    @cached_property
    def _sizes(self) -> Array:
        return np.asarray(self._units.sum(1))
