"""The influences on a metric of pairs."""

from __future__ import annotations

from typing import Any

import numpy as np

from hitmiss.metrics.algebra import Pair, Pairs
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Calculator, Output
from hitmiss.stats.design import Design
from hitmiss.stats.influence import DERIVATIVE, NEARLY, Influence, Swap, slopes_of


class OfPairs:
    def __init__(self, column: Output, design: Design, calculator: Calculator[Any]) -> None:
        self._column, self._calculator = column, calculator
        self._cells, self._parts = design.cells, design.parts

    def influence(self, model: int) -> Influence:
        cells, size = self._cells, len(self._cells.truth)
        # Cells with no rows show what a hit, an abstention or a near miss would do.
        real = np.flatnonzero(cells.rows)
        near = (np.clip(real + step, 0, cells.size - 1) for step in (-1, 1))
        near = (np.where(cells.group[x] == cells.group[real], x, real) for x in near)
        truth = np.concatenate([cells.truth, np.tile(real, 4)])
        given = np.concatenate([cells.given[model], real, *near, np.full(len(real), cells.size)])
        amounts = np.pad(cells.sums.amounts, (0, 4 * len(real)))
        of_groups = self._parts.relevant
        row = np.append(cells.sums.row_size(0), of_groups.row_size()[cells.group[truth[size:]]])
        steps = [-NEARLY * np.minimum(row, amounts), row]
        value, (removed, added) = self._slopes(truth, given, amounts, steps)
        up, down = (np.zeros(cells.size) for _ in "ud")
        np.maximum.at(up, truth, added * row)
        np.maximum.at(down, truth, -added * row)
        rows = of_groups.amounts / of_groups.row_size()
        return Influence(value, removed[:size], 0 * value, cells.most(up), cells.most(down), rows)

    def swap(self) -> Swap:
        cells = self._cells
        truth, amounts = np.tile(cells.truth, 2), np.tile(cells.sums.amounts / 2, 2)
        _, [slopes] = self._slopes(
            truth, np.concatenate(cells.given), amounts, [DERIVATIVE * amounts]
        )
        before, after = np.split(slopes, 2)
        return Swap(after - before, 0.0)

    def _slopes(
        self, truth: Array, given: Array, amounts: Array, steps: list[Array]
    ) -> tuple[Array, Array]:
        cells, group = self._cells, self._cells.group[truth]
        nudges = np.array([0 * amounts, *steps])

        def total(x: Array) -> Array:
            x = OPS.fill(x, 0)
            return np.asarray(np.bincount(group, x * amounts)[group] + x * nudges)

        pairs = Pairs(OPS, Pair(cells.numbers[truth], cells.numbers[given]), total)
        values = self._calculator.of_class(self._column, pairs)
        value = np.full(cells.arrays.group_count, np.nan)
        value[group] = values[0].real
        return value, slopes_of(values[1:] - values[0], nudges[1:])
