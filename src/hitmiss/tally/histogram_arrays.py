"""Between a table of histograms and the steps of their bins.

Lanes run through the classes of the first group, then those of the next.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from hitmiss.frames.group_numbers import GroupNumbers
from hitmiss.metrics.arrays import Array
from hitmiss.metrics.bins import FARTHEST
from hitmiss.ranking.bins import TENTH_BINS
from hitmiss.ranking.histograms import Binned, summed
from hitmiss.ranking.steps import Steps, end_to_end
from hitmiss.ranking.threads import each
from hitmiss.tally.storage import TENTHS, HowCounted, damaged

# Whole groups are worked on together, until they have about this many entries.
_BLOCK = 1 << 18
# What steps call the lists of a table, where they differ.
_OF_STEPS = {"bin_rows": "rows"}


def table_of(groups: pl.DataFrame, binned: Binned, how: HowCounted) -> pl.DataFrame:
    """`groups` has the keys of each group that has lanes."""
    assert how.scores
    size, classes, steps = _count(groups), len(how.scores.classes), binned.steps
    starts = steps.lane.searchsorted(np.arange(size + 1) * classes)
    arrays = {"bins": steps.score, **steps.sums, **binned.totals}
    if how.scores.per_class:
        arrays["positions"] = steps.lane % np.int32(classes)
    if "expected" in steps.sums:
        arrays["score_sums"] = _by_tenth(steps, size)
    columns = []
    for name, dtype in how.score_lists.items():
        offsets = starts if name in how.bin_lists else np.arange(size + 1) * _width(name, classes)
        values = arrays.get(_OF_STEPS.get(name, name))
        items = (
            pl.Series(np.zeros(offsets[-1]) if values is None else values).cast(dtype).to_arrow()
        )
        columns.append(
            pl.Series(name, pa.LargeListArray.from_arrays(pl.Series(offsets).to_arrow(), items))
        )
    return pl.DataFrame([*groups, *columns])


class HistogramArrays:
    """`groups` has each group once, and `totals` has their sums by lane."""

    def __init__(self, table: pl.DataFrame, how: HowCounted) -> None:
        assert how.scores
        self._how, self._classes = how, len(how.scores.classes)
        numbers = GroupNumbers(pl.Schema({key: table.schema[key] for key in how.keys}))
        group = numbers.of(table).astype(np.int32) if len(table) else np.empty(0, np.int32)
        filled = table["bins"].is_not_null().arg_true().to_numpy()
        filled = filled[group[filled].argsort(kind="stable")]
        self.groups, self._group, self.totals = numbers.groups, group[filled], dict[str, Array]()
        for name in (x for x in how.score_lists if x not in how.bin_lists):
            sums = np.zeros((len(numbers), _width(name, self._classes)))
            np.add.at(sums, self._group, _Lists(table[name], filled)[:].reshape(-1, sums.shape[1]))
            self.totals[name] = sums.ravel()
        self._lists = {_OF_STEPS.get(x, x): _Lists(table[x], filled) for x in how.bin_lists}
        self._sizes = table["bins"].list.len()[filled].cast(pl.Int64).to_numpy()
        bins = table["bins"]
        self.ends: tuple[int, int] = bins.list.min().min(), bins.list.max().max()  # type: ignore[assignment]
        if self.ends[0] is not None and max(map(abs, self.ends)) > FARTHEST:
            raise damaged("a bin is out of range")

    def measured[R](self, measure: Callable[[Steps], R]) -> list[R]:
        """`measure` of each block of whole groups, in order. It runs on several threads."""
        before = np.append(0, self._sizes.cumsum())
        firsts = np.flatnonzero(np.diff(self._group, prepend=-1))
        cuts = firsts[np.unique(before[firsts] // _BLOCK, return_index=True)[1]]
        spans = [x for x in pairwise([*cuts, len(self._group)]) if before[x[0]] < before[x[1]]]
        return each(lambda i: measure(self._block(*spans[i])), len(spans)) if spans else []

    def table(self) -> pl.DataFrame:
        """With one row for each group."""
        blocks = self.measured(lambda steps: steps) or [self._block(0, 0)]
        return table_of(self.groups, Binned(end_to_end(blocks), self.totals), self._how)

    def with_expected(self, steps: Steps) -> Steps:
        """The sum of each tenth's scores, on the first of its steps."""
        first, last = int(steps.lane[0]), int(steps.lane[-1])
        sums = self.totals["score_sums"].reshape(-1, TENTHS)[first : last + 1]
        lane, tenth = np.nonzero(sums)
        sought = _ordered(lane + first, TENTH_BINS[tenth])
        expected = np.zeros(len(steps) + 1)
        expected[_ordered(steps.lane, steps.score).searchsorted(sought)] = sums[lane, tenth]
        return steps.with_sums(expected=expected[:-1])

    def _block(self, start: int, stop: int) -> Steps:
        lists = {name: x[start:stop] for name, x in self._lists.items()}
        lane = (self._group[start:stop] * self._classes).repeat(self._sizes[start:stop])
        number = lists.pop("bins")
        if not all(x.min(initial=0) >= 0 for x in lists.values()):
            raise damaged("a bin does not hold counts")
        if (place := lists.pop("positions", None)) is not None:
            if place.max(initial=0) >= self._classes:
                raise damaged("a bin is of no class")
            lane += place
        return summed(Steps(lane, number, lists))


class _Lists:
    """Some `rows` of a column of lists, where they lie. A slice has their items, end to end."""

    def __init__(self, column: pl.Series, rows: Array) -> None:
        chunks = [x.to_arrow() for x in column.get_chunks()]
        if any(x.values.null_count for x in chunks):
            raise damaged(f'"{column.name}" has a null')
        # Arrow's own `to_numpy` would import pandas, which takes longer than reading a year.
        self._items = [np.from_dlpack(x.values) for x in chunks]
        offsets = [np.from_dlpack(x.offsets) for x in chunks]
        chunk = np.arange(len(chunks)).repeat([len(x) for x in chunks])
        ends = (np.concatenate([x[part] for x in offsets]) for part in (slice(-1), slice(1, None)))
        self._spans = np.column_stack([chunk, *ends])[rows]

    def __getitem__(self, rows: slice) -> Array:
        lists = (self._items[i][start:stop] for i, start, stop in self._spans[rows].tolist())
        return np.concatenate([self._items[0][:0], *lists])


def _count(groups: pl.DataFrame) -> int:
    return len(groups) if groups.width else 1


def _width(name: str, classes: int) -> int:
    return TENTHS if name == "score_sums" else classes


def _ordered(lane: Array, number: Array) -> Array:
    """One integer that sorts as a lane and then a bin do."""
    return np.asarray(np.multiply(lane, 2 * FARTHEST, dtype=np.int64) + number)


def _by_tenth(steps: Steps, lanes: int) -> Array:
    tenth = TENTH_BINS.searchsorted(steps.score, "right") - 1
    inside = np.flatnonzero((tenth >= 0) & (tenth < TENTHS))
    cell = steps.lane[inside] * np.int64(TENTHS) + tenth[inside]
    return np.bincount(cell, steps.sums["expected"][inside], lanes * TENTHS)
