"""The influences on a metric of class counts.

A formula sees the classes only through sums, so each class can be nudged alone, all in one run.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Calculator, Output
from hitmiss.stats.cells import (
    ABSTENTION,
    FP,
    KINDS,
    MISTAKE,
    TN,
    TP,
    Sums,
    as_counts,
    support,
)
from hitmiss.stats.design import Design
from hitmiss.stats.influence import DERIVATIVE, NEARLY, Influence, LeftOut, Swap, slopes_of
from hitmiss.stats.parts import OfClasses
from hitmiss.stats.spread import PRIOR

# This much of a row gives the slope itself.
_SLIGHT = 0.01
# A smaller share of a count would be lost in rounding.
_FINEST = 1e-5
# Chance alone can give one of two equal models this many rows of a class, and the other none.
_FEW_ANSWERS = 5


class OfCounts:
    def __init__(self, column: Output, design: Design, calculator: Calculator[Any]) -> None:
        self._column, self._design, self._calculator = column, design, calculator
        self._parts = parts = design.parts
        self._cells, self._is_per_class = design.cells, isinstance(parts, OfClasses)

    def influence(self, model: int) -> Influence:
        cells, parts = self._cells, self._parts
        sums, seen = cells.tables[model], cells.seen[model]
        table, row = sums.amounts, self._row_sizes(sums)
        step = np.maximum(row, _FINEST * table)
        back = -NEARLY * np.minimum(step, table)
        # A class that rests on one row, or on one cluster, gets as much again.
        is_lone = not self._is_per_class and self._design.units == 1
        ahead = np.where(is_lone, np.maximum(support(table), row), step)
        steps = [_SLIGHT * back, back, ahead, 2 * ahead]
        value, (exact, removed, added, both) = self._slopes(table, seen, steps)
        # Heavy rows would make the jackknife's own bias noisy, so each is taken to be typical.
        curvature = OPS.fill(OPS.ratio(removed - exact, back * (1 - _SLIGHT)), 0)
        bias = (curvature * table).sum(0) * sums.of(lambda x: support(x) + x[FP]).row_size()
        # Three more, since the slopes of a small class are those at a row more or less.
        rows = np.delete(table / row, TN, 0).sum(0) + 3
        of_parts, left_out = parts.influence(removed, model), self._without_clusters(model, removed)
        if self._is_per_class:
            up, down = (np.maximum(x * row, 0).max(0) for x in (added, -added))
            return Influence(value, of_parts, bias, up, down, rows, left_out)

        # What the first row does beyond the second is a jump, and no slope.
        jump = 2 * (added - both) * ahead
        has_truth, is_given = support(table) > 0, table[TP] + table[FP] > 0
        hope = jump[TP] * ~(has_truth & is_given)
        added[TP] -= hope / ahead[TP]
        added[[MISTAKE, ABSTENTION]] *= has_truth
        added[FP] *= is_given
        sway = np.abs(jump[[TP, FP, MISTAKE]]).max(0) * is_lone
        shares = (removed**2 * sums.squares).sum(0) + PRIOR * ((added * row) ** 2).max(0)
        return Influence(
            self._of_groups(value),
            of_parts,
            cells.total(bias),
            self._extreme(added, row, has_truth),
            self._extreme(-added, row, has_truth),
            OPS.fill(OPS.ratio(cells.total(shares) ** 2, cells.total(shares**2 / rows)), np.inf),
            left_out,
            *map(cells.total, (sway**2 / 4, sway, hope)),
        )

    def swap(self) -> Swap:
        cells, parts = self._cells, self._parts
        before, after = (x.amounts for x in cells.tables)
        table = (before + after) / 2
        _, [slopes] = self._slopes(table, cells.arrays.occurs, [DERIVATIVE * table])
        gains = parts.influence(slopes, 1) - parts.influence(slopes, 0)
        given = sum((x.amounts / x.row_size())[[TP, FP]].sum(0) for x in cells.tables)
        if self._is_per_class or not np.any(is_rare := given <= _FEW_ANSWERS):
            return Swap(gains, 0.0)
        seen = np.array([cells.arrays.occurs, *cells.seen])
        _, one, other = self._values(np.stack([table, before, after], 1), seen)
        jumps = np.nan_to_num(other - one) - (slopes * (after - before)).sum(0)
        return Swap(gains, cells.total(jumps * jumps * is_rare))

    def _slopes(self, table: Array, seen: Array, steps: list[Array]) -> tuple[Array, list[Array]]:
        """For each class its estimate, and a table of slopes for each table of `steps`."""
        kinds, slopes = np.arange(len(KINDS)), []
        tables = table[:, None].repeat(1 + len(KINDS), 1).astype(steps[0].dtype, copy=False)
        for step in steps:
            tables[kinds, 1 + kinds] = table + step
            values = self._values(tables, seen)
            slopes.append(slopes_of(values[1:] - values[0], step))
        return values[0].real, slopes

    def _values(self, tables: Array, seen: Array) -> Array:
        """For each table and class, the estimate if only that class differed from the first."""
        cells = self._cells

        def total(x: Array) -> Array:
            x = np.broadcast_to(x, tables.shape[1:])
            return np.asarray(cells.total(x[0].real)[cells.group] + (x - x[0]))

        return self._formula(tables, seen, total, slice(None))

    def _extreme(self, slopes: Array, row: Array, has_truth: Array) -> Array:
        cells, own = self._cells, slopes - slopes[TN]
        kinds, rest = [TP, MISTAKE, ABSTENTION], cells.total(slopes[TN])[cells.group]
        moves = (own[kinds] + rest) * row[kinds]
        moves[kinds.index(MISTAKE)] += cells.most(own[FP] * row[FP])[cells.group]
        return cells.most(moves.max(0) * has_truth)

    def _row_sizes(self, table: Sums) -> Array:
        cells = self._cells
        of_group = table.of(lambda x: cells.total(support(x))).row_size()[cells.group]
        of_class = table.of(support).row_size(of_group)
        return table.row_size(np.where(np.isin(KINDS, [FP, TN])[:, None], of_group, of_class))

    def _without_clusters(self, model: int, slopes: Array) -> LeftOut | None:
        """A class that a few clusters hold moves by more than its slopes say if one is left out."""
        if not (between := self._design.between) or not len(between.shares.of_class):
            return None
        cells, of_class, shares = self._cells, between.shares.of_class, between.shares.tables[model]
        table, at = cells.tables[model].amounts, np.append(np.arange(cells.size), of_class)
        tables = np.hstack([table, np.maximum(table[:, of_class] - NEARLY * shares, 0)])

        def total(x: Array) -> Array:
            return np.asarray(cells.total(x[: cells.size])[cells.group[at]] + (x - x[at]))

        values = self._formula(tables, cells.seen[model], total, at)
        exact = np.nan_to_num(values[of_class] - values[cells.size :])
        estimates = of_class if self._is_per_class else cells.group[of_class]
        return LeftOut(estimates, exact, (slopes[:, of_class] * shares).sum(0))

    def _formula(
        self, tables: Array, seen: Array, total: Callable[[Array], Array], at: Array | slice
    ) -> Array:
        if self._is_per_class:
            values = self._calculator.of_class(self._column, as_counts(tables))
        else:
            values = self._calculator.of_group(
                self._column, self._cells.as_group(tables, seen, total, at)
            )
        return np.broadcast_to(values, tables.shape[1:])

    def _of_groups(self, values: Array) -> Array:
        found = np.full(self._cells.arrays.group_count, np.nan)
        found[self._cells.group] = values
        return found
