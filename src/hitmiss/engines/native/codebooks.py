"""Small dense codes for the values of Arrow columns.

Code 0 is null. A value keeps its code for good, so all threads share one book.
"""

from __future__ import annotations

import threading
from collections import deque
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hitmiss.sources.buffers import (
    Flags,
    Ints,
    all_below,
    as_arrow,
    copied,
    filled,
    gather,
    narrowest,
    pooled,
    validity,
    values_of,
)
from hitmiss.sources.source import Declined
from hitmiss.sources.workspace import threads

# Beyond these, hashing in Polars or DuckDB is quicker.
_MOST_VALUES = 1 << 17
_MOST_SCATTERED = 1 << 11
_FEW_VALUES = 1 << 7
TEXTS = (pa.string(), pa.large_string(), pa.string_view())


class Coded(NamedTuple):
    """A column as each row's place in a list of values. The places are known to be in bounds.

    `codes` has null's code and then each place's. They are `in_order` if they count up from 0.
    """

    places: Ints
    codes: Ints
    in_order: bool = False
    valid: Flags | None = None

    def row_places(self) -> Ints:
        """Each row's index in `codes`."""
        found = copied(self.places, narrowest(len(self.codes)))
        found += 1
        return self._with_nulls(found)

    def row_codes(self) -> Ints:
        if self.in_order:
            return self.row_places()
        return self._with_nulls(gather(self.codes[1:], self.places))

    def _with_nulls(self, found: Ints) -> Ints:
        if self.valid is not None:
            found *= self.valid.view(np.uint8)
        return found


class Codebook:
    """One for each group column, and one that the label columns share."""

    def __init__(self, *, of_labels: bool) -> None:
        self._of_labels, self._lock = of_labels, threading.Lock()
        self._texts = pa.nulls(0, pa.string())
        # The batches of a row group repeat its dictionary, so the latest few are kept.
        self._recent: deque[tuple[pa.Array, Ints]] = deque(maxlen=4 * threads())
        self._numbers: _Range | _Hashed = _Range(np.empty(0, np.int64))

    @property
    def size(self) -> int:
        return 1 + len(self._texts) + len(self._numbers.known)

    def values(self) -> pl.Series:
        """The value of each code."""
        values = self._texts if len(self._texts) else as_arrow(self._numbers.known)
        return pl.Series(pa.concat_arrays([pa.nulls(1, values.type), values]))

    def code(self, array: pa.Array) -> Coded:
        is_text = pa.types.is_dictionary(array.type)
        numbers = array.indices if is_text else array
        if self._of_labels and pa.types.is_floating(numbers.type):
            numbers = _whole(numbers)
        if numbers.null_count == len(array):
            nothing = np.zeros(len(array), np.uint8)
            return Coded(nothing, nothing[:1], in_order=True, valid=nothing.view(np.bool_))
        values, valid = integers(numbers), validity(numbers)
        if is_text:
            return self._of_text(values, valid, array.dictionary)
        return self._of_numbers(values, valid)._replace(valid=valid)

    def _of_numbers(self, values: Ints, valid: Flags | None) -> Coded:
        if valid is not None:
            # What stands in the null slots is usually a known value, and must not become one.
            if coded := self._numbers.code(values):
                return coded
            values = filled(values, valid)
        while (coded := (tried := self._numbers).code(values)) is None:
            with self._lock:
                if self._numbers is tried:
                    self._numbers = _with_values(tried.known, values)
        return coded

    def _of_text(self, places: Ints, valid: Flags | None, entries: pa.Array) -> Coded:
        # A corrupt page must not index out of bounds. This is far cheaper than Arrow's own check.
        if not all_below(places, len(entries)):
            if valid is not None:
                places = filled(places, valid)
            if not all_below(places, len(entries)):
                raise Declined
        return Coded(places, self._of_entries(entries), valid=valid)

    def _of_entries(self, entries: pa.Array) -> Ints:
        for seen, codes in self._recent.copy():
            if len(seen) == len(entries) and seen.equals(entries):
                return codes
        if entries.null_count or entries.type not in TEXTS:
            raise Declined
        texts = entries if entries.type == pa.string() else entries.cast(pa.string())
        while (found := pc.index_in(texts, value_set=(tried := self._texts))).null_count:
            (fresh := texts.filter(found.is_null())).validate(full=True)
            with self._lock:
                if self._texts is tried:
                    self._texts = pa.concat_arrays([tried, fresh])
            if len(self._texts) > _MOST_VALUES:
                raise Declined
        codes = np.zeros(1 + len(entries), narrowest(1 + len(tried)))
        codes[1:] = values_of(found, np.int32) + 1
        self._recent.appendleft((entries, codes))
        return codes


class _Range:
    """Integers that fill a range. A value's place is its distance from the lowest."""

    def __init__(self, known: Ints) -> None:
        self.known, self._low = known, int(known.min()) if len(known) else 0
        self._codes = np.zeros(1 + len(known), narrowest(1 + len(known)))
        self._codes[known - self._low + 1] = np.arange(1, len(known) + 1)
        self._in_order = bool((known[:-1] < known[1:]).all())

    def code(self, values: Ints) -> Coded | None:
        if self._low:
            wide = values.dtype if abs(self._low) < 1 << 30 else np.int64
            values = np.subtract(values, self._low, out=pooled(len(values), wide), dtype=wide)
        is_known = all_below(values, len(self.known))
        return Coded(values, self._codes, self._in_order) if is_known else None


class _Hashed:
    """Scattered integers, found by a multiplicative hash under which no two collide."""

    def __init__(self, known: Ints) -> None:
        # With half of n squared slots, a random multiplier fits about one time in three.
        bits, random = max(2 * len(known).bit_length() - 1, 8), np.random.default_rng(0)
        self.known, self._shift = known, np.uint64(64 - bits)
        while True:
            self._multiplier = random.integers(1 << 64, dtype=np.uint64) | np.uint64(1)
            if len(np.unique(slots := self._slots(known))) == len(known):
                break
        self._places = np.zeros(1 << bits, np.int16)
        self._places[slots] = np.arange(len(known))

    def code(self, values: Ints) -> Coded | None:
        places = gather(self._places, self._slots(values))
        if not (gather(self.known, places) == values).all():
            return None
        return Coded(places, np.arange(1 + len(self.known)), in_order=True)

    def _slots(self, values: Ints) -> Ints:
        slots = copied(values, np.uint64)
        slots *= self._multiplier
        slots >>= self._shift
        return slots


def _with_values(known: Ints, values: Ints) -> _Range | _Hashed:
    ends = [int(end) for x in (known, values) if len(x) for end in (x.min(), x.max())]
    low, high = min(ends), max(ends)
    low = 0 if low == 1 else low  # from 0, values are their own places
    is_range = high - low < min(2 * len(known) + 4 * _FEW_VALUES, _MOST_VALUES)
    if not is_range:
        seen = pl.Series(values).unique().to_numpy()
        # A few values far apart would not leave room to count their pairs.
        most = len(known) + len(seen)
        is_range = high - low < (_MOST_VALUES if most > _FEW_VALUES else 2 * most)
    if is_range:
        seen = np.arange(high - low + 1) + low
    known = np.concatenate([known, seen[~np.isin(seen, known)]])
    if not is_range and len(known) >= _MOST_SCATTERED:
        raise Declined
    return _Range(known) if is_range else _Hashed(known)


def _whole(floats: pa.Array) -> pa.Array:
    """Labels held as floats, as integers. NaN is missing."""
    labels = pl.Series(floats).fill_nan(None)
    integers = labels.cast(pl.Int64, strict=False)
    if not integers.cast(labels.dtype).equals(labels):
        raise Declined  # the fallback says what is wrong
    return integers.to_arrow()


def integers(array: pa.Array) -> Ints:
    """Signed values of at least 32 bits."""
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int32())
    if not (pa.types.is_integer(array.type) or pa.types.is_date32(array.type)):
        raise Declined
    kind = "u" if pa.types.is_unsigned_integer(array.type) else "i"
    values = values_of(array, f"{kind}{array.type.byte_width}")
    if values.dtype == np.uint64 and not all_below(values, 1 << 63):
        raise Declined
    wide = np.int32 if values.itemsize < 4 or values.dtype == np.int32 else np.int64
    return values if values.dtype == wide else copied(values, wide)
