"""Codes for the ids of clusters, which may be millions. Code 0 is null."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from hitmiss.engines.native.codebooks import TEXTS, integers
from hitmiss.sources.buffers import Ints, all_below, as_arrow, copied, filled, narrowest, validity
from hitmiss.sources.source import Declined

# An integer below this leaves room in a key for its cell.
_SMALL = 1 << 36
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Ids:
    """If the first ids are small integers, an id's code is the next integer.

    Other ids are numbered as they come. Text is told apart by 128 bits of hash.
    """

    def __init__(self) -> None:
        self.size, self._lock = 1, threading.Lock()
        self._numbering: _Numbering | None = None
        self._texts: list[pa.Array] = []

    def code(self, array: pa.Array) -> Ints:
        if array.null_count == len(array):
            return np.zeros(len(array), np.uint8)
        if pa.types.is_dictionary(array.type):
            array.validate(full=True)
            array = array.dictionary_decode()
        return self._of_text(array) if array.type in TEXTS else self._of_integers(array)

    def values(self, codes: Ints) -> pl.Series:
        if self._texts:
            texts = pa.concat_arrays([pa.nulls(1, pa.large_string()), *self._texts])
            return pl.Series(texts).gather(codes)
        found = self._numbering.known[0][codes] if self._numbering else codes.astype(np.int64) - 1
        return pl.Series(as_arrow(found, codes != 0))

    def _of_text(self, array: pa.Array) -> Ints:
        texts = pl.Series(array := array.cast(pa.large_string()))
        hashes = [texts.hash(seed).to_numpy().view(np.int64) for seed in (1, 2)]
        with self._lock:
            self._numbering = self._numbering or _Numbering(len(hashes))
            codes, firsts = self._numbering.numbers(hashes)
            (fresh := array.take(as_arrow(firsts))).validate(full=True)
            self._texts.append(fresh)
            self.size = self._numbering.size
        return copied(codes, narrowest(self.size))

    def _of_integers(self, array: pa.Array) -> Ints:
        values, valid = integers(array), validity(array)
        values = values if valid is None else filled(values, valid)
        are_small = all_below(values, min(_SMALL, np.iinfo(values.dtype).max))
        with self._lock:
            if self.size == 1 and not are_small:
                self._numbering = _Numbering(1)
            if self._numbering:
                values, _ = self._numbering.numbers([values.astype(np.int64, copy=False)])
                self.size = self._numbering.size
            elif are_small:
                self.size = max(self.size, int(values.max()) + 2)
            else:
                raise Declined
        codes = copied(values, narrowest(self.size))
        codes += not self._numbering
        return codes if valid is None else codes * valid.view(np.uint8)


class _Numbering:
    """A hash table with linear probing, which numbers keys from 1, a whole batch at each step.

    A key is one integer of each of several arrays. `known` has the key of each number.
    """

    def __init__(self, width: int) -> None:
        self.size, self.known = 1, np.zeros((width, 1), np.int64)
        self._slots = np.zeros(0, np.int32)

    def numbers(self, keys: Sequence[Ints]) -> tuple[Ints, Ints]:
        """Each row's number, and for each new number in turn a row that has it."""
        is_start = np.ones(len(keys[0]), bool)
        np.any([x[1:] != x[:-1] for x in keys], 0, out=is_start[1:])
        if 2 * np.count_nonzero(is_start) > len(is_start):
            return self._probed(keys)
        starts = np.flatnonzero(is_start)  # a cluster's rows are often next to each other
        numbers, firsts = self._probed([x[starts] for x in keys])
        return numbers.repeat(np.diff(starts, append=len(is_start))), starts[firsts]

    def _probed(self, keys: Sequence[Ints]) -> tuple[Ints, Ints]:
        self._reserve(self.size + len(keys[0]))
        rows, at, firsts = np.arange(len(keys[0])), self._homes(keys[0]), []
        numbers = np.empty(len(rows), np.int32)
        while len(rows):
            found = self._slots.take(at, mode="wrap")
            homeless = np.flatnonzero(found == 0)
            slots = at[homeless] % len(self._slots)
            self._slots[slots] = homeless  # of the rows that want one slot, one gets it
            has_won = self._slots[slots] == homeless
            new, winners = slice(self.size, self.size + int(has_won.sum())), homeless[has_won]
            self._slots[slots[has_won]], self.size = np.arange(new.start, new.stop), new.stop
            self.known[:, new] = [x[winners] for x in keys]
            firsts.append(rows[winners])
            found[homeless] = self._slots[slots]
            numbers[rows] = found
            pairs = zip(self.known, keys, strict=True)
            others = np.flatnonzero(np.any([known.take(found) != x for known, x in pairs], 0))
            rows, at, keys = rows[others], at[others] + 1, [x[others] for x in keys]
        return numbers, np.concatenate(firsts)

    def _homes(self, keys: Ints) -> Ints:
        mixed = keys.view(np.uint64) * _GOLDEN
        mixed ^= mixed >> 32  # so that no stride of ids crowds a few slots
        mixed *= _GOLDEN
        mixed >>= 65 - len(self._slots).bit_length()
        return mixed.view(np.int64)

    def _reserve(self, size: int) -> None:
        """At most half of the slots are ever taken."""
        if size <= self.known.shape[1]:
            return
        room = 1 << size.bit_length()
        self.known = np.pad(self.known, ((0, 0), (0, room - self.known.shape[1])))
        self._slots = np.zeros(2 * room, np.int32)
        numbers, at = np.arange(1, self.size), self._homes(self.known[0, 1 : self.size])
        while len(numbers):
            is_free = self._slots[at] == 0
            self._slots[at[is_free]] = numbers[is_free]
            has_lost = self._slots[at] != numbers
            numbers, at = numbers[has_lost], (at[has_lost] + 1) % len(self._slots)
