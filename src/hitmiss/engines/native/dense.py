"""Counts in a dense array, indexed by codes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hitmiss.engines.native.codebooks import Codebook, Coded
from hitmiss.engines.native.histograms import ROWS_PER_CELL, add_rows, cells_at
from hitmiss.frames.counting import OUTCOMES, SQUARES, Weights
from hitmiss.sources.buffers import Floats, Ints, copied, narrowest, only, pooled
from hitmiss.sources.source import Declined
from hitmiss.tally.cells import most_pairs

# Pairs are quickest while their table stays in the processor's cache.
_CACHED_CELLS = 1 << 17
_MOST_CELLS = 1 << 22
_MOST_NARROW_ROWS = (1 << 31) - 1
# Counted by class, a class has a cell of each of these kinds.
_KINDS = _HITS, _MISTAKES, _ABSTENTIONS, _FALSE_ALARMS = range(4)


class DenseCounts:
    """One thread's counts: a table of rows, and one for each of the `weights`.

    As pairs, the axes are the groups and then one for each label column. By class, they are the
    groups, the kind of cell and the class. `books` has the codebook of each column.
    Unless `most` is None, it goes over to classes when there may be more pairs than that.
    """

    def __init__(
        self, books: Sequence[Codebook], weights: Weights, most: int | None = None
    ) -> None:
        self._books, self._most, self.is_by_class = books, most, False
        dtypes = [np.int32, *(np.float64 for _ in weights)]
        self._tables: list[NDArray[Any]] = [np.zeros([1] * len(books), t) for t in dtypes]
        self._rows = 0

    def add(self, columns: Sequence[Coded], weights: Sequence[Floats]) -> None:
        self._grow(columns, has_more=True)
        self._expect(rows := len(columns[0].places))
        if self.is_by_class:
            self._add_classes(columns, weights)
        elif _has_few_places(columns, rows):
            self._add_places(columns, weights)
        else:
            add_rows(self._flat, cells_at([x.row_codes() for x in columns], self._shape), weights)

    def add_codes(self, codes: Sequence[Ints], weights: Sequence[Floats]) -> None:
        """Rows whose columns have been turned into codes."""
        self._grow(has_more=True)
        self._expect(len(codes[0]))
        add_rows(self._flat, cells_at(codes, self._shape), weights)

    def absorb(self, other: DenseCounts) -> None:
        """Add another thread's counts, once the codebooks are complete."""
        self._expect(other._rows)
        self._grow()
        other._grow()
        if self.is_by_class or other.is_by_class:  # growing may have folded either
            self.fold()
            other.fold()
        for table, theirs in zip(self._tables, other._tables, strict=True):
            table += theirs

    def fold_if_many(self) -> None:
        """Go from pairs to classes, unless the pairs are few enough to keep."""
        if self._most is not None and not self.is_by_class:
            pairs = self._tables[0].reshape(-1, *self._shape[-2:])
            scored = pairs[:, 1:].sum(0)
            classes = np.count_nonzero(scored.sum(1) + scored[:, 1:].sum(0))
            if (
                most_pairs(int(pairs.sum()), int(pairs.any((1, 2)).sum()), int(classes))
                > self._most
            ):
                self.fold()

    def fold(self) -> None:
        """Go from pairs to classes."""
        if self.is_by_class:
            return
        for i, pairs in enumerate(self._tables):
            wrong = np.where(np.eye(pairs.shape[-1], dtype=bool), 0, pairs)
            hits = pairs.diagonal(axis1=-2, axis2=-1)
            kinds = hits, wrong[..., 1:].sum(-1), wrong[..., 0], wrong[..., 1:, :].sum(-2)
            kinds[_FALSE_ALARMS][..., 0] = 0
            self._tables[i] = np.stack(kinds, axis=-2, dtype=pairs.dtype).copy()
        self.is_by_class = True

    def cells(self) -> tuple[list[Ints], list[NDArray[Any]]]:
        """Of pairs: the codes of the cells that are not empty, in order, and their amounts."""
        rows, *weights = self._flat
        used = np.flatnonzero(rows != 0)
        sums = [rows.take(used).astype(np.int64), *(x.take(used) for x in weights)]
        return _unravelled(used, self._shape), sums

    def classes(self) -> tuple[list[Ints], dict[str, NDArray[Any]]]:
        """By class: the codes of each group and class, and the amounts of `frames.counting`."""
        rows, *weights = self._tables
        used = np.flatnonzero(rows.any(-2))
        label = used % (classes := rows.shape[-1])
        cells = np.add.outer(np.arange(len(_KINDS)) * classes, (used - label) * len(_KINDS) + label)
        counted = rows.take(cells).astype(np.int64)
        members = counted[_HITS] + counted[_MISTAKES] + counted[_ABSTENTIONS]
        unlabelled = np.flatnonzero(label == 0)  # the null class has only its members
        counted[:, unlabelled] = 0
        sums = {"rows": members, "abstained": counted[_ABSTENTIONS]}
        amounts = [table.take(cells) for table in weights] or [counted]
        for names, x in zip((OUTCOMES, SQUARES), amounts, strict=False):
            x[:, unlabelled] = 0
            outcomes = x[_HITS], x[_FALSE_ALARMS], x[_MISTAKES] + x[_ABSTENTIONS], x[_ABSTENTIONS]
            sums |= dict(zip(names, outcomes, strict=True))
        return _unravelled(used, (*rows.shape[:-2], classes)), sums

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._tables[0].shape

    @property
    def _flat(self) -> list[NDArray[Any]]:
        return [table.ravel() for table in self._tables]

    def _expect(self, rows: int) -> None:
        """Rows are counted in 32 bits, which take less of the cache, for as long as they fit."""
        self._rows += rows
        if self._rows > _MOST_NARROW_ROWS:
            self._tables[0] = self._tables[0].astype(np.int64, copy=False)

    def _add_places(self, columns: Sequence[Coded], weights: Sequence[Floats]) -> None:
        """Count by place, so that only the counts need be turned into codes."""
        shape = [len(x.codes) for x in columns]
        counts = [np.zeros(math.prod(shape), table.dtype) for table in self._tables]
        add_rows(counts, cells_at([x.row_places() for x in columns], shape), weights)
        cells = np.zeros(1, np.intp)
        for column, length in zip(columns, self._shape, strict=True):
            cells = np.add.outer(cells * length, column.codes).ravel()
        for table, found in zip(self._flat, counts, strict=True):
            np.add.at(table, cells, found)

    def _add_classes(self, columns: Sequence[Coded], weights: Sequence[Floats]) -> None:
        """Every row counts for its true class. Only the mistakes need more."""
        *groups, truth, prediction = (x.row_codes() for x in columns)
        is_mistake = truth != prediction
        kinds = is_mistake.view(np.uint8)
        if (is_answered := columns[-1].valid) is not None:
            kinds, is_mistake = kinds + ~is_answered, is_mistake & is_answered
        if (is_labelled := columns[-2].valid) is not None:
            is_mistake = is_mistake & is_labelled
        add_rows(self._flat, cells_at([*groups, kinds, truth], self._shape), weights)
        mistakes = pl.Series(is_mistake)
        *groups, given = (only(x, mistakes) for x in (*groups, prediction))
        if len(given):
            kinds = np.full(len(given), _FALSE_ALARMS, np.uint8)
            amounts = [only(x, mistakes) for x in weights]
            add_rows(self._flat, cells_at([*groups, kinds, given], self._shape), amounts)

    def _grow(self, batch: Sequence[Coded] = (), *, has_more: bool = False) -> None:
        """Make room for every code and, if the input `has_more`, some to spare for sorted rows."""
        # Each size is read once, since another thread may be adding to the book.
        of_book = {book: book.size for book in self._books}
        sizes = [of_book[book] for book in self._books]
        if has_more and all(
            x <= room for x, room in zip(self._axes(sizes), self._shape, strict=True)
        ):
            return
        if self._most is not None and math.prod(sizes) > _CACHED_CELLS:
            # A range of integers may have gaps, so it takes real values to show many classes.
            if math.prod(sizes) > _MOST_CELLS or (batch and _pairs_in(batch) > self._most):
                self.fold()
            self.fold_if_many()
        shape = self._axes(sizes)
        if math.prod(shape) > _MOST_CELLS:
            raise Declined
        if has_more and math.prod(shape) > _CACHED_CELLS // 4:
            shape = _roomy(shape, self._shape)
        for i, table in enumerate(self._tables):
            if table.shape != shape:
                self._tables[i] = _resized(table, shape)

    def _axes(self, sizes: Sequence[int]) -> tuple[int, ...]:
        return (*sizes[:-2], len(_KINDS), sizes[-1]) if self.is_by_class else tuple(sizes)


def _unravelled(cells: Ints, shape: Sequence[int]) -> list[Ints]:
    """As `np.unravel_index`, but several times as fast."""
    found, rest = [], cells.astype(np.uint32)
    for length in shape[:0:-1]:
        outer = rest // length
        found.append(rest - outer * length)
        rest = outer
    return [copied(x, narrowest(n)) for x, n in zip([rest, *found[::-1]], shape, strict=True)]


def _has_few_places(columns: Sequence[Coded], rows: int) -> bool:
    places = math.prod(len(x.codes) for x in columns)
    return places * ROWS_PER_CELL <= rows and not all(x.in_order for x in columns)


def _resized(table: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    kept = tuple(map(slice, np.minimum(shape, table.shape)))
    (resized := pooled(math.prod(shape), table.dtype).reshape(shape)).fill(0)
    resized[kept] = table[kept]
    return resized


def _roomy(needed: Sequence[int], before: Sequence[int]) -> tuple[int, ...]:
    """An axis that has grown once is likely to grow again."""
    for part in (2, 8, 32):
        shape = tuple(
            old if new <= old else new if old == 1 else max(new, old + old // part)
            for new, old in zip(needed, before, strict=True)
        )
        if math.prod(shape) <= _MOST_CELLS:
            return shape
    return tuple(needed)


def _pairs_in(batch: Sequence[Coded]) -> int:
    """A low estimate of `most_pairs`, from some of a batch's rows."""
    samples = (x.row_places()[::16] for x in batch)
    *groups, truth, prediction = (np.count_nonzero(np.bincount(x)) for x in samples)
    return int(max(groups, default=1) * (max(truth, prediction) - 1) ** 2)
