"""Counts of more cells than a dense array could hold. A row's codes are packed into one integer
key, and keys are counted by sorting them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hitmiss.engines.native.codebooks import Codebook
from hitmiss.engines.native.histograms import cells_at
from hitmiss.engines.native.ids import Ids
from hitmiss.sources.buffers import Floats, Ints, copied, narrowest, only, pooled
from hitmiss.sources.source import Declined
from hitmiss.sources.workspace import threads

# Rows wait unsorted until they take this much room, or as much as the counts so far.
_WAITING_BYTES = 1 << 27
_KEY_BITS = 63
_SORTED_ALONE = 1 << 18


class Keyed(NamedTuple):
    """Keys in which each column has so many `bits`, the first the highest, and their amounts."""

    keys: Ints
    bits: tuple[int, ...]
    amounts: list[NDArray[Any]]

    @classmethod
    def of(cls, codes: Sequence[Ints], bits: tuple[int, ...], amounts: Sequence[Any]) -> Keyed:
        return cls(cells_at(codes, [1 << x for x in bits]), bits, list(amounts))

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in (self.keys, *self.amounts))

    def codes(self) -> list[Ints]:
        found = []
        for i, bits in enumerate(self.bits):
            column = pooled(len(self.keys), narrowest((1 << bits) - 1))
            np.right_shift(self.keys, sum(self.bits[i + 1 :]), out=column, casting="unsafe")
            column &= (1 << bits) - 1
            found.append(column)
        return found

    def widened(self, bits: tuple[int, ...]) -> Keyed:
        """The keys keep their order."""
        return self if bits == self.bits else Keyed.of(self.codes(), bits, self.amounts)


class SparseCounts:
    """All threads share one. `check` is told how many cells there are, each time they are known."""

    def __init__(self, books: Sequence[Codebook | Ids], check: Callable[[int], None]) -> None:
        self._books, self._check, self._lock = books, check, threading.Lock()
        self._waiting: list[Keyed] = []
        self._counted: Keyed | None = None
        self._room = _WAITING_BYTES

    def add(
        self, codes: Sequence[Ints], weights: Sequence[Floats], chosen: pl.Series | None = None
    ) -> None:
        """Some rows, or only the `chosen` ones."""
        rows = Keyed.of(codes, self._bits(), weights)
        if chosen is not None:
            rows = Keyed(only(rows.keys, chosen), rows.bits, [only(x, chosen) for x in weights])
        with self._lock:
            self._waiting.append(rows)
            self._room -= rows.nbytes
            if self._room < 0:
                self._count_waiting()

    def add_counts(self, codes: Sequence[Ints], amounts: Sequence[NDArray[Any]]) -> None:
        """Cells that are distinct and in order, with their rows and weights."""
        self._absorb(Keyed.of(codes, self._bits(), amounts))

    def counts(self) -> Keyed:
        """Each cell once, in order, with its rows and then its weights."""
        if self._waiting:
            self._count_waiting()
        if self._counted is None:
            raise Declined  # with no values, there is nothing to tell the types by
        return self._counted

    def _bits(self) -> tuple[int, ...]:
        bits = tuple((book.size - 1).bit_length() for book in self._books)
        if sum(bits) > _KEY_BITS:
            raise Declined
        return bits

    def _count_waiting(self) -> None:
        bits = self._bits()
        columns = [(x.widened(bits).keys, *x.amounts) for x in self._waiting]
        self._waiting = []
        keys, *weights = map(_stacked, zip(*columns, strict=True))
        del columns
        self._absorb(_counted(Keyed(keys, bits, weights)))

    def _absorb(self, counts: Keyed) -> None:
        if self._counted is not None:
            counts = _merged(self._counted.widened(counts.bits), counts)
        self._counted, self._room = counts, max(_WAITING_BYTES, counts.nbytes)
        self._check(len(counts.keys))


def _stacked(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(parts, out=pooled(sum(map(len, parts)), parts[0].dtype))


def _counted(rows: Keyed) -> Keyed:
    """The keys are sorted in place."""
    keys, weights = rows.keys, rows.amounts
    if weights:
        order = _order(keys, sum(rows.bits))
        keys, weights = keys.take(order), [x.take(order) for x in weights]
    else:
        _sort(keys)
    is_edge = pooled(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_edge[1:-1])
    is_edge[[0, -1]] = True
    starts = (edges := np.flatnonzero(is_edge))[:-1]
    sums = (np.add.reduceat(x, starts) for x in weights)
    return Keyed(keys.take(starts), rows.bits, [np.diff(edges), *sums])


def _sort(keys: Ints) -> None:
    """In place, and a range of values to each thread."""
    if len(keys) < _SORTED_ALONE or threads() == 1:
        return keys.sort()
    cuts = [len(keys) * i // threads() for i in range(threads() + 1)]
    with ThreadPoolExecutor(threads()) as pool:
        sorts = []
        for start, end in pairwise(cuts):  # NumPy's quickest partition makes only one cut
            if end < len(keys):
                keys[start:].partition(end - start)
            sorts.append(pool.submit(keys[start:end].sort))
        for sort in sorts:
            sort.result()


def _order(keys: Ints, bits: int) -> Ints:
    """As `argsort`, but several times as fast where each key has room for its index."""
    spare = len(keys).bit_length()
    if bits + spare > _KEY_BITS:
        return keys.argsort()
    both = copied(keys, np.int64)
    both <<= spare
    both |= np.arange(len(keys))
    _sort(both)
    both &= (1 << spare) - 1
    return both


def _merged(one: Keyed, other: Keyed) -> Keyed:
    few, many = sorted((one, other), key=lambda x: len(x.keys))
    if not len(few.keys):
        return many
    at = many.keys.searchsorted(few.keys)
    is_new = many.keys.take(at, mode="clip") != few.keys
    at += is_new.cumsum() - is_new  # each one's place once the new ones are in
    is_old = np.ones(len(many.keys) + np.count_nonzero(is_new), bool)
    is_old[at] = ~is_new

    def spread(old: NDArray[Any]) -> NDArray[Any]:
        (found := pooled(len(is_old), old.dtype)).fill(0)
        found[is_old] = old
        return found

    keys, *amounts = map(spread, (many.keys, *many.amounts))
    keys[at] = few.keys
    for sums, more in zip(amounts, few.amounts, strict=True):
        np.add.at(sums, at, more)
    return Keyed(keys, many.bits, amounts)
