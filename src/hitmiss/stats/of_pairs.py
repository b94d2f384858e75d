"""The influences on a metric of pairs."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from hitmiss.frames.guards import plain_errors
from hitmiss.frames.scales import Scale, reach
from hitmiss.metrics.algebra import Pair, Pairs, Power
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Calculator, Output
from hitmiss.stats.design import Design
from hitmiss.stats.influence import DERIVATIVE, NEARLY, Influence, Swap, slopes_of


class OfPairs:
    def __init__(self, column: Output, design: Design, calculator: Calculator[Any]) -> None:
        self._column, self._calculator = column, calculator
        self._cells, self._parts = design.cells, design.parts
        self._scale = Scale(self._cells.tally.dtype, self._cells.options, [column.metric])
        # One past the last class stands for an abstention.
        self._labels = self._cells.arrays.names()[-1].clone().extend_constant(None, 1)

    def pairs(self, *amounts: Array) -> list[Pairs[Any]]:
        """For a proportion: the first model's cells, with each of these amounts."""
        cells = self._cells
        pair = self._pair(cells.truth, cells.given[0], len(cells.truth))

        def total(x: Array, term: Array) -> Array:
            return self._parts.total(OPS.fill(term, 0), x)

        return [Pairs(OPS, pair, partial(total, x)) for x in amounts]

    def influence(self, model: int) -> Influence:
        cells, size = self._cells, len(self._cells.truth)
        # Cells with no rows show what a hit, an abstention or a near miss would do.
        real = np.flatnonzero(cells.rows)
        near = (np.clip(real + step, 0, cells.size - 1) for step in (-1, 1))
        near = (np.where(cells.group[x] == cells.group[real], x, real) for x in near)
        truth: Array = np.concatenate([cells.truth, np.tile(real, 4)])
        given = np.concatenate([cells.given[model], real, *near, np.full(len(real), cells.size)])
        amounts = np.pad(cells.sums.amounts, (0, 4 * len(real)))
        of_groups = self._parts.relevant
        unseen: Array = of_groups.row_size()[cells.group[truth[size:]]]
        row: Array = np.append(cells.sums.row_size(0), unseen)
        steps = [-NEARLY * np.minimum(row, amounts), row]
        value, (removed, added) = self._slopes(truth, given, amounts, steps, size)
        up, down = (np.zeros(cells.size) for _ in "ud")
        np.maximum.at(up, truth, added * row)
        np.maximum.at(down, truth, -added * row)
        rows = of_groups.amounts / of_groups.row_size()
        return Influence(value, removed[:size], 0 * value, cells.most(up), cells.most(down), rows)

    def swap(self) -> Swap:
        cells = self._cells
        truth, amounts = np.tile(cells.truth, 2), np.tile(cells.sums.amounts / 2, 2)
        _, [slopes] = self._slopes(
            truth, np.concatenate(cells.given), amounts, [DERIVATIVE * amounts], len(truth)
        )
        before, after = np.split(slopes, 2)
        return Swap(after - before, 0.0)

    def _slopes(
        self, truth: Array, given: Array, amounts: Array, steps: list[Array], real: int
    ) -> tuple[Array, Array]:
        """Each group's value, and each cell's slope for each step. The first cells are `real`."""
        cells, group = self._cells, self._cells.group[truth]
        nudges, pair = np.array([0 * amounts, *steps]), self._pair(truth, given, real)

        def total(x: Array) -> Array:
            x = OPS.fill(x, 0)
            return np.asarray(np.bincount(group, x * amounts)[group] + x * nudges)

        def crossed(power: Power) -> Array:
            to_truths, to_answers = self._reaches(truth, given, amounts, power)
            is_answered = OPS.known(pair.prediction)
            whole = np.bincount(group, amounts * to_answers[truth])[group]
            own = to_answers[truth] + to_truths[given] + nudges * is_answered * pair.gap**power
            return np.asarray(whole + nudges * own)

        values = self._calculator.of_class(self._column, Pairs(OPS, pair, total, crossed))
        value = np.full(cells.arrays.group_count, np.nan)
        value[group] = values[0].real
        return value, slopes_of(values[1:] - values[0], nudges[1:])

    def _pair(self, truth: Array, given: Array, real: int) -> Pair[Any]:
        labels = self._labels
        cells = {"group": self._cells.group[truth], "t": labels[truth], "p": labels[given]}
        is_real = pl.int_range(pl.len()) < real
        pair = self._scale.pair(pl.col("t"), pl.col("p"), is_real, _over_group)
        with plain_errors():
            return Pair(*(x.to_numpy() for x in pl.DataFrame(cells).select(**pair._asdict())))

    def _reaches(self, truth: Array, given: Array, amounts: Array, power: Power) -> list[Array]:
        """For each class and then an abstention, its gaps to all truths, and to all answers."""
        sums = [np.bincount(x, amounts, len(self._labels)) for x in (truth, given)]
        group, place = np.append(self._cells.group, -1), pl.col("place")
        classes = pl.DataFrame({"group": group, "label": self._labels, "t": sums[0], "p": sums[1]})
        classes = classes.with_row_index().with_columns(place=self._scale.place(pl.col("label")))
        reaches = {x: reach(place, pl.col(x), pl.col("t") > 0, power, _over_group) for x in "tp"}
        classes = classes.sort(place).with_columns(**reaches).sort("index")
        return [classes[x].fill_null(0).to_numpy() for x in reaches]


def _over_group(x: pl.Expr) -> pl.Expr:
    return x.over("group")
