"""Counts in a dense array, indexed by codes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from hitmiss.engines.native.buffers import Floats, Ints, copied, gather, only, pooled
from hitmiss.engines.native.codebooks import Codebook, Coded
from hitmiss.engines.native.histograms import MOST_ROWS, histogram, histogram_of_few
from hitmiss.sources.batches import BATCH_ROWS
from hitmiss.sources.source import Declined
from hitmiss.tally.counts import most_pairs

# Up to this many cells, a batch is counted by place, and only its counts are turned into codes.
_FEW_CELLS = 1 << 14
# Pairs are quickest while their table stays in the processor's cache.
_CACHED_CELLS = 1 << 17
_MOST_CELLS = 1 << 22
# Counted by class, a class has a cell of each of these kinds. Its members are all rows with that
# truth, but their weight is that of the hits alone: a difference of weights would not be exact.
_MEMBERS, _MISTAKES, _ABSTENTIONS, _FALSE_ALARMS = range(4)


class DenseCounts:
    """One thread's counts: a table of rows and, if weighted, one of weights.

    As pairs, the axes are the groups and then one for each label column. By class, they are the
    kind of cell, the class, and the groups. `books` has the codebook of each column.
    Unless `most` is None, it goes over to classes when there may be more pairs than that.
    """

    def __init__(self, books: Sequence[Codebook], *, weighted: bool, most: int | None) -> None:
        self._books, self._most, self._by_class = books, most, False
        dtypes = [np.int64, np.float64] if weighted else [np.int64]
        self._tables: list[NDArray[Any]] = [np.zeros([1] * len(books), t) for t in dtypes]
        # Rows wait here to be counted many batches at once: as a cell each or, by class, as two.
        self._cells, self._waiting = pooled(2 * MOST_ROWS, np.int32).reshape(2, -1), 0
        self._weights = pooled(MOST_ROWS * weighted, np.float64)
        # If the rows wait as places and not as codes, each column's codes.
        self._codes: list[Ints] = []

    def add(self, arrays: Sequence[pa.Array], weights: Floats | None) -> None:
        columns = [book.code(array) for book, array in zip(self._books, arrays, strict=True)]
        self._grow(columns)
        span = self._make_room([x.codes for x in columns], len(arrays[0]))
        if weights is not None:
            self._weights[span] = weights
        if self._codes:
            _combine_places(columns, self._cells[0].view(np.uint16)[span])
        elif self._by_class:
            step, *steps = self._steps()[1:]
            groups = list(map(_offsets, columns[:-2], steps))
            for column, cells in zip(columns[-2:], self._cells, strict=True):
                _combine(column, step, groups, cells[span])
        else:
            step, *steps = self._steps()
            others = list(map(_offsets, columns[1:], steps))
            _combine(columns[0], step, others, self._cells[0, span])

    def absorb(self, other: DenseCounts) -> None:
        """Add another thread's counts, once the codebooks are complete."""
        self._grow()
        other._grow()
        if self._by_class or other._by_class:  # growing may have folded either
            self.fold()
            other.fold()
        for table, theirs in zip(self.flush(), other.flush(), strict=True):
            table += theirs

    def flush(self) -> list[NDArray[Any]]:
        """Add the waiting rows to the tables."""
        rows, self._waiting = self._waiting, 0
        if rows and self._codes:
            self._count_places(self._cells[0].view(np.uint16)[:rows])
        elif rows and self._by_class:
            self._count_classes(self._cells[0, :rows], self._cells[1, :rows], self._weights[:rows])
        elif rows:
            self._count(self._cells[0, :rows], self._weights)
        return self._tables

    def fold_if_many(self) -> None:
        """Go from pairs to classes, unless the pairs are few enough to keep."""
        if self._most is not None and not self._by_class:
            pairs = (table := self.flush()[0]).reshape(-1, *table.shape[-2:])
            scored = pairs[:, 1:].sum(0)
            classes = np.count_nonzero(scored.sum(1) + scored[:, 1:].sum(0))
            if (
                most_pairs(int(pairs.sum()), int(pairs.any((1, 2)).sum()), int(classes))
                > self._most
            ):
                self.fold()

    def fold(self) -> None:
        """Go from pairs to classes."""
        if self._by_class:
            return
        for i, pairs in enumerate(self.flush()):
            wrong = np.where(np.eye(pairs.shape[-1], dtype=bool), 0, pairs)
            members = pairs.diagonal(axis1=-2, axis2=-1) if i else pairs.sum(-1)
            kinds = members, wrong[..., 1:].sum(-1), wrong[..., 0], wrong[..., 1:, :].sum(-2)
            self._tables[i] = np.moveaxis(np.stack(kinds), -1, 1).copy()
        self._by_class = True

    def frame(self, keys: Sequence[str], roles: Sequence[str]) -> pl.DataFrame:
        """The cells that are not empty, in one of the layouts of `frames.counting`."""
        rows, amounts = self.flush()[0], self._tables[-1]
        if not self._by_class:
            at = np.nonzero(rows)
            sums = {"rows": rows[at]} | ({"weight": amounts[at]} if amounts is not rows else {})
            return pl.DataFrame(self._decoded([*keys, *roles], at) | sums)
        members = rows[_MEMBERS].copy()
        rows[_MEMBERS] -= rows[_MISTAKES] + rows[_ABSTENTIONS]  # hits, like the weights
        for table in self._tables:
            table[:, 0] = 0  # the null class has only its unlabelled members
        *groups, label = np.nonzero(np.moveaxis(members + rows[_FALSE_ALARMS], 0, -1))
        used = np.ravel_multi_index([label, *groups], members.shape)
        hits, mistakes, abstentions, false_alarms = amounts.reshape(4, -1).take(used, axis=1)
        sums = {
            "rows": members.take(used),
            "abstained": rows[_ABSTENTIONS].take(used),
            "tp": hits,
            "fp": false_alarms,
            "fn": mistakes + abstentions,
            "fn_abstained": abstentions,
        }
        return pl.DataFrame(self._decoded([*keys, "label"], [*groups, label]) | sums)

    def _make_room(self, codes: list[Ints], rows: int) -> slice:
        """Where a batch will wait: as places, if it has few codes that are likely to last."""
        is_few = not self._by_class and math.prod(map(len, codes)) <= _FEW_CELLS
        is_same = is_few and [x.tobytes() for x in codes] == [x.tobytes() for x in self._codes]
        # New codes cost a flush, which the short batch of a small row group does not repay.
        by_place = is_same or (is_few and (rows == BATCH_ROWS or not self._waiting))
        if self._waiting + rows > MOST_ROWS or (not is_same and (by_place or self._codes)):
            self.flush()
        self._codes, self._waiting = codes if by_place else [], self._waiting + rows
        return slice(self._waiting - rows, self._waiting)

    def _count(self, cells: Ints, weights: Floats, kinds: slice = slice(None)) -> None:
        for table, amounts in zip(self._tables, (None, weights), strict=False):
            part = table[kinds]
            part += histogram(cells, part.size, amounts).reshape(part.shape)

    def _count_places(self, places: Ints) -> None:
        offsets = (x * step for x, step in zip(self._codes, self._steps(), strict=True))
        cells = reduce(np.add.outer, offsets).ravel()
        for table in self._tables[1:]:
            sums = histogram(copied(places, np.int32), len(cells), self._weights)
            np.add.at(table.ravel(), cells, sums)
        np.add.at(self._tables[0].ravel(), cells, histogram_of_few(places, len(cells)))

    def _count_classes(self, truth: Ints, prediction: Ints, weights: Floats) -> None:
        """Every row counts for its true class. Only the mistakes need more."""
        wrong, is_weighted = pl.Series(truth) != pl.Series(prediction), len(weights) > 0
        missed, given = only(truth, wrong), only(prediction, wrong)
        amounts = only(weights, wrong) if is_weighted else weights
        plane, nulls = map(np.int32, self._steps()[:2])  # the null class's cells come first
        self._count(missed + (given < nulls) * plane, amounts, slice(_MISTAKES, _FALSE_ALARMS))
        self._count(given * (missed >= nulls), amounts, slice(_FALSE_ALARMS, None))
        if is_weighted:
            with np.errstate(invalid="ignore"):  # an infinite weight is refused later
                weights *= truth == prediction
        self._count(truth, weights, slice(_MISTAKES))

    def _steps(self) -> list[int]:
        """How many cells apart the codes of each axis lie."""
        shape = self._tables[0].shape
        return [math.prod(shape[i + 1 :]) for i in range(len(shape))]

    def _decoded(self, names: Sequence[str], at: Sequence[Ints]) -> dict[str, Any]:
        axes = zip(names, self._books, at, strict=False)
        values = {book: book.values() for book in set(self._books)}
        return {name: values[book].gather(codes) for name, book, codes in axes}

    def _grow(self, batch: Sequence[Coded] = ()) -> None:
        """Make room for every code and, before a `batch`, some to spare for sorted input."""
        # Each size is read once, since another thread may be adding to the book.
        of_book = {book: book.size for book in self._books}
        sizes = [of_book[book] for book in self._books]
        if batch:
            needed = [4, sizes[-1], *sizes[:-2]] if self._by_class else sizes
            if all(x <= room for x, room in zip(needed, self._tables[0].shape, strict=True)):
                return
            sizes = [x + x // 32 for x in sizes]
        if self._most is not None and math.prod(sizes) > _CACHED_CELLS:
            # A range of integers may have gaps, so it takes real values to show many classes.
            if math.prod(sizes) > _MOST_CELLS or (batch and _pairs_in(batch) > self._most):
                self.fold()
            self.fold_if_many()
        shape = [4, sizes[-1], *sizes[:-2]] if self._by_class else sizes
        if math.prod(shape) > _MOST_CELLS:
            raise Declined
        for i, table in enumerate(self.flush()):
            kept = tuple(map(slice, np.minimum(shape, table.shape)))
            self._tables[i] = np.zeros(shape, table.dtype)
            self._tables[i][kept] = table[kept]


def _pairs_in(batch: Sequence[Coded]) -> int:
    """A low estimate of `most_pairs`, from some of a batch's rows."""
    *groups, truth, prediction = (np.count_nonzero(np.bincount(x.places[::16])) for x in batch)
    return int(max(groups, default=1) * (max(truth, prediction) - 1) ** 2)


def _combine_places(columns: Sequence[Coded], out: Ints) -> None:
    np.copyto(out, columns[0].places, casting="unsafe")
    for column in columns[1:]:
        out *= len(column.codes)
        out += copied(column.places, out.dtype)


def _combine(first: Coded, step: int, others: Sequence[Ints], out: Ints) -> None:
    # "wrap" never happens, but unlike a check it lets NumPy write straight to `out`.
    _scaled(first.codes, step).take(first.places, out=out, mode="wrap")
    for offsets in others:
        out += offsets


def _offsets(column: Coded, step: int) -> Ints:
    return gather(_scaled(column.codes, step), column.places)


def _scaled(codes: Ints, step: int) -> Ints:
    return codes if step == 1 else codes * np.int32(step)
