"""A number for each group, which it keeps from one batch to the next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from hitmiss.frames.ops import at_once
from hitmiss.metrics.arrays import Array
from hitmiss.ranking.steps import narrowed

# Up to this many combinations of integer keys are found in a table, and not by hashing each row.
_FEW_CODES = 1 << 17
# So many rows of a batch usually show all its groups.
_SAMPLE = 1 << 13


class _Coded(NamedTuple):
    """A small code for each row's keys. Batches with the same `spans` of keys are coded alike."""

    codes: Array
    spans: tuple[tuple[int, int, bool], ...]
    size: int


class GroupNumbers:
    """`groups` has each group's keys in the row of its number. Without keys there is one group."""

    def __init__(self, keys: pl.Schema) -> None:
        self.groups = pl.DataFrame(schema=keys)
        # The spans of a recent batch, and the number of each of its codes, or -1.
        self._recent: tuple[object, Array] = None, np.empty(0)

    def __len__(self) -> int:
        return len(self.groups) if self.groups.width else 1

    def of(self, batch: pl.DataFrame) -> Array:
        if not self.groups.width:
            return np.zeros(len(batch), np.int8)
        keys = batch[self.groups.columns]
        if not (coded := _coded(keys)):
            return self._looked_up(keys)
        spans, known = self._recent
        if spans != coded.spans:
            known = self._learnt(keys, coded.codes[:_SAMPLE], np.full(coded.size, -1, np.int8))
        numbers = _of_codes(known, coded.codes)
        if numbers.min() < 0:
            known = self._learnt(keys, coded.codes, known)
            numbers = _of_codes(known, coded.codes)
        self._recent = coded.spans, known
        return numbers if coded.size > 1 else np.full(len(keys), numbers[0])

    def ranks(self) -> Array:
        """Each group's place in the order of the keys."""
        if len(self) < 2:
            return np.zeros(len(self), np.int8)
        order = pl.arg_sort_by(self.groups.columns, nulls_last=True)
        return narrowed(at_once(self.groups.lazy().select(order.arg_sort())).to_series().to_numpy())

    def _learnt(self, keys: pl.DataFrame, codes: Array, known: Array) -> Array:
        """`known`, with the numbers of these first rows' codes too."""
        example = np.full(len(known), -1)
        example[codes] = np.arange(len(codes))
        examples = keys[example[is_used := example >= 0]]
        if self.groups.is_empty():
            self.groups, found = examples, narrowed(np.arange(len(examples)))
        else:
            found = self._looked_up(examples)
        known = known.astype(np.result_type(known, found))
        known[is_used] = found
        return known

    def _looked_up(self, keys: pl.DataFrame) -> Array:
        if self.groups.is_empty():
            self.groups = _distinct(keys)
        if (numbers := _numbers(keys, self.groups)).has_nulls():
            unknown, known = keys.filter(numbers.is_null()), len(self.groups)
            self.groups = pl.concat([self.groups, _distinct(unknown)])
            fresh = _numbers(unknown, self.groups[known:]) + known
            numbers = numbers.scatter(numbers.is_null().arg_true(), fresh)
        return narrowed(numbers.to_numpy())


def counted(keys: pl.DataFrame) -> pl.DataFrame | None:
    """Each combination and its `rows`, if the keys are a few small integers."""
    if not (coded := _coded(keys)) or coded.size == 1:
        return None
    rows, example = np.bincount(coded.codes), np.full(coded.size, -1)
    for codes in (coded.codes[:_SAMPLE], coded.codes):
        example[codes] = np.arange(len(codes))
        if np.count_nonzero(example >= 0) == np.count_nonzero(rows):
            break
    found: pl.DataFrame = keys[example[example >= 0]]
    return found.with_columns(rows=rows[rows > 0])


def _of_codes(known: Array, codes: Array) -> Array:
    are_own_numbers = np.array_equal(known, np.arange(len(known)))
    return codes.astype(known.dtype) if are_own_numbers else known.take(codes)


def _distinct(keys: pl.DataFrame) -> pl.DataFrame:
    """In order, so that the numbers often are too."""
    return at_once(keys.lazy().unique().sort(keys.columns, nulls_last=True))


def _numbers(keys: pl.DataFrame, groups: pl.DataFrame) -> pl.Series:
    numbered = groups.with_row_index("number").lazy()
    found = keys.lazy().join(
        numbered, keys.columns, "left", nulls_equal=True, maintain_order="left"
    )
    return at_once(found.select("number")).to_series()


def _coded(keys: pl.DataFrame) -> _Coded | None:
    codes, spans, size = np.zeros(1, np.intp), [], 1
    for key in (x.to_physical() for x in keys):
        is_flag = key.dtype == pl.Boolean
        if not (is_flag or key.dtype.is_integer()) or key.dtype in (pl.Int128, pl.UInt128):
            return None
        key, has_nulls = key.cast(pl.Int8) if is_flag else key, key.has_nulls()
        values = (key.fill_null(strategy="min").fill_null(0) if has_nulls else key).to_numpy()
        low = values.min()
        span = int(values.max()) - int(low) + 1 + has_nulls
        if size * span > min(_FEW_CODES, len(keys)):
            return None
        if span > 1:
            own = np.subtract(values, low, dtype=np.intp, casting="unsafe") if low else values
            own = own.astype(np.intp, copy=False)
            own = np.where(key.is_null().to_numpy(), span - 1, own) if has_nulls else own
            codes = own + codes * span if size > 1 else own
        spans.append((int(low), span, has_nulls))
        size *= span
    return _Coded(codes, tuple(spans), size)
