"""Sums of squares between clusters, which are the independent units where rows are not."""

from __future__ import annotations

from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy  # whose modules load when they are first used

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.stats.cells import KINDS, TN, Cells
from hitmiss.tally.ranks import Ranks

# Many clusters of few cells are summed up once, as the products of each two cells.
_FEW_CELLS, _MANY_UNITS, _BLOCK = 400, 1 << 14, 1 << 17
# In more, no one cluster takes a class's metric far enough for its curve to matter.
_FEW_CLUSTERS = 50


class Shares(NamedTuple):
    """Each cluster's part of a class: which class it is, and for each model a table."""

    of_class: Array
    tables: Array


class Between:
    """Given a value for each unit of amount, it adds them up by cluster, and sums the squares."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._units = cells, cells.tally.units()
        self._cell_group = cells.group[cells.truth]
        self._group = self._cell_group[self._units.indices[self._units.indptr[:-1]]]
        self.count = np.bincount(self._group, minlength=cells.arrays.group_count)
        units, width = self._units.shape
        is_dense = width <= _FEW_CELLS and 32 * self._units.nnz >= units * width
        self._products = _products(self._units) if is_dense and units >= _MANY_UNITS else None

    def of_groups(self, values: Array) -> Array:
        """From a value for each cell."""
        group = self._group if self._products is None else self._cell_group
        return np.maximum(np.bincount(group, self._terms(values), len(self.count)), 0)

    def of_classes(self, table: Array) -> Array:
        """From a value for each place in the joint table."""
        cells, others = self._cells, table[(TN,) * (table.ndim - 1)]
        cell, of_class, kinds = cells.touches
        values = table[(*kinds, of_class)] - others[of_class]
        places = cell.astype(np.int32), of_class.astype(np.int32)  # or SciPy would widen the units
        own = scipy.sparse.csr_array((values, places), (len(cells.truth), cells.size))
        own.eliminate_zeros()
        found = self._terms(own).sum(0)
        if others.any():
            with_sizes = self._units.sum(1) @ self._units @ own
            found += others * (2 * with_sizes + others * self.group_squares[cells.group])
        return np.asarray(np.maximum(found, 0))

    @cached_property
    def group_squares(self) -> Array:
        """Of the clusters' sizes."""
        return self.of_groups(np.ones(len(self._cell_group)))

    @cached_property
    def class_squares(self) -> Array:
        """Of the rows that belong to a class or were given to it."""
        cells = self._cells
        return self.of_classes(cells.is_involved[..., None] * np.ones(cells.size))

    @cached_property
    def in_each_class(self) -> Array:
        """The effective number of clusters."""
        return _effective(self._cells.involved.amounts, self.class_squares)

    @cached_property
    def shares(self) -> Shares:
        """Of the classes that are in few clusters."""
        cells, (cell, of_class, kinds) = self._cells, self._cells.touches
        kept = np.flatnonzero((self.in_each_class < _FEW_CLUSTERS)[of_class])
        cell, of_class = cell[kept], of_class[kept]
        if not len(kept):
            return Shares(of_class, np.zeros((len(cells.models), len(KINDS), 0)))
        shape = len(cells.truth), len(kept)
        entries = (
            self._units
            @ scipy.sparse.csr_array((np.ones(len(kept)), (cell, np.arange(len(kept)))), shape)
        ).tocoo()
        unit, touch = entries.coords
        pairs, examples = (
            Ranks(of_class[touch], cells.size)
            .within(Ranks(unit.astype(np.intp), self._units.shape[0]))
            .packed()
        )
        size = len(KINDS) * pairs.size
        places = (x[kept][touch] * np.intp(pairs.size) + pairs.places for x in kinds)
        tables = np.array([np.bincount(x, entries.data, size) for x in places])
        tables = tables.reshape(len(kinds), len(KINDS), pairs.size)
        tables[:, TN] = 0
        return Shares(of_class[touch[examples]], tables)

    def _terms(self, values: Any) -> Any:
        """What adds up to the sums of squares, for each cluster or else for each cell."""
        if self._products is not None:
            return values * (self._products @ values)
        sums = self._units @ values
        return sums**2


def _effective(amounts: Array, squares: Array) -> Array:
    return np.asarray(OPS.fill(OPS.ratio(amounts * amounts, squares), 1))


def _products(units: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    step = _BLOCK // units.shape[1]
    blocks = (units[start : start + step].toarray() for start in range(0, units.shape[0], step))
    return scipy.sparse.csr_array(reduce(np.add, (block.T @ block for block in blocks)))
