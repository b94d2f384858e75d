"""Rows counted in the fixed bins. In these steps, a `score` is the number of a bin."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hitmiss.metrics import Metric
from hitmiss.metrics.arrays import Array
from hitmiss.ranking.bins import bins_of
from hitmiss.ranking.rows import Rows
from hitmiss.ranking.steps import SIDES, SQUARES, Steps, changes, end_to_end, in_order, narrowed

# A table with a cell for every bin is quicker than sorting, up to so many cells for each entry.
_CELLS_EACH = 4
# Among ordered scores, the bins of every so many show where the others' need no working out.
_STRIDE = 16
_WAITING = 1 << 20


class Binned(NamedTuple):
    """All that is kept of some scores. `totals` are by lane, and one that is absent is 0."""

    steps: Steps
    totals: Mapping[str, Array]


class Saving(NamedTuple):
    """What to keep: up to `most` bins, and the sums of `losses`.

    A bin has the sum of its scores if that is `expected`, and of squared weights if `sampled`.
    """

    most: int
    losses: Sequence[Metric]
    expected: bool
    sampled: bool


class Binner:
    """Several threads may add at once. With too many bins in all it gives up, and keeps none."""

    def __init__(self, precision: str, saving: Saving) -> None:
        self._precision, self._most, self._expected = precision, saving.most, saving.expected
        self._parts: list[Steps] = []
        self._lock, self._is_full = threading.Lock(), False

    def add_rows(self, rows: Rows) -> None:
        number = np.concatenate([bins_of(x.score, self._precision) for x in rows.pieces()])
        sums = {"expected": rows.weighed(rows.score)} if self._expected else {}
        if len(number) and (table := _Table.of(rows.lane, number)):
            self._add(table.of_rows(rows, sums))
        else:
            self._add(summed(Steps(rows.lane, number, rows.sums() | sums)))

    def add_steps(self, steps: Steps) -> None:
        if self._is_full:
            return
        if self._expected:
            steps = steps.with_sums(expected=steps.score * steps.amount)
        marks = np.append(np.arange(0, len(steps), _STRIDE), len(steps) - 1)
        found, lane = bins_of(steps.score[marks], self._precision), steps.lane[marks]
        differ = (found[1:] != found[:-1]) | (lane[1:] != lane[:-1])
        at = np.flatnonzero(differ.repeat(_STRIDE)[: len(steps) - 1]) + 1
        at = np.concatenate([[0], at])
        number = bins_of(steps.score[at], self._precision)
        firsts = changes(steps.lane[at], number)
        binned = steps.added(at[firsts])
        self._add(Steps(binned.lane, number[firsts], binned.sums))

    def _add(self, steps: Steps) -> None:
        with self._lock:
            self._parts.append(steps)
            if sum(map(len, self._parts)) > 2 * len(self._parts[0]) + _WAITING:
                self._gather()

    def _gather(self) -> None:
        self._parts = [summed(end_to_end(self._parts))]
        self._is_full |= len(self._parts[0]) > self._most
        if self._is_full:
            self._parts = [self._parts[0][np.arange(0)]]

    def steps(self) -> Steps | None:
        self._gather()
        return None if self._is_full else self._parts[0]


def summed(steps: Steps) -> Steps:
    """From entries in any order: each bin of each lane once, in order."""
    lane, number = steps.lane, steps.score
    if ((lane[1:] > lane[:-1]) | ((lane[1:] == lane[:-1]) & (number[1:] > number[:-1]))).all():
        return steps
    if table := _Table.of(lane, number):
        return table.of_steps(steps)
    return in_order(Steps(lane, number.astype(np.int64), steps.sums))


class _Table(NamedTuple):
    """A cell for each of `width` bins in each lane, and the cell of each entry."""

    cell: Array
    first_lane: int
    first_bin: int
    width: int
    size: int

    @classmethod
    def of(cls, lane: Array, number: Array) -> _Table | None:
        first_lane, first_bin = int(lane.min()), int(number.min())
        width = int(number.max()) - first_bin + 1
        size = (int(lane.max()) - first_lane + 1) * width
        if size > _CELLS_EACH * len(number):
            return None
        cell = np.subtract(number, first_bin + first_lane * width, dtype=np.intp)
        if size > width or first_lane:
            cell += np.multiply(lane, width, dtype=np.intp)
        return cls(cell, first_lane, first_bin, width, size)

    def of_steps(self, steps: Steps) -> Steps:
        sums = {name: np.bincount(self.cell, x, self.size) for name, x in steps.sums.items()}
        return self._used(sums, ["rows"] if "rows" in sums else list(SIDES))

    def of_rows(self, rows: Rows, others: Mapping[str, Array]) -> Steps:
        """The same, with both sides added up at once."""
        sums = {name: np.bincount(self.cell, x, self.size) for name, x in others.items()}
        cell = 2 * self.cell + ~rows.actual

        def sides(amounts: Array | None) -> Array:
            return np.bincount(cell, amounts, 2 * self.size).reshape(-1, 2).T

        counts = sides(None)
        if rows.weight is None:
            return self._used(sums | dict(zip(SIDES, counts, strict=True)), list(SIDES))
        sums |= dict(zip(SIDES, sides(rows.weight), strict=True))
        if rows.sampled:
            sums |= dict(zip(SQUARES.values(), sides(rows.weight * rows.weight), strict=True))
        return self._used(sums | {"rows": counts[0] + counts[1]}, ["rows"])

    def _used(self, sums: Mapping[str, Array], counts: list[str]) -> Steps:
        used = np.flatnonzero(sum(sums[name] for name in counts) != 0)
        lane, number = np.divmod(used.astype(np.int32), self.width)
        kept = {name: x.take(used) for name, x in sums.items()}
        kept |= {name: narrowed(kept[name]) for name in counts}
        return Steps(lane + self.first_lane, number + self.first_bin, kept)
