"""A number for each group, which it keeps from one batch to the next."""

from __future__ import annotations

import threading

import numpy as np
import polars as pl

from hitmiss.metrics.arrays import Array

# Up to this many combinations of integer keys are found in a table, and not by hashing each row.
_FEW_CODES = 1 << 17


class GroupNumbers:
    """`groups` has each group's keys in the row of its number. Without keys there is one group."""

    def __init__(self, keys: pl.Schema) -> None:
        self.groups, self._lock = pl.DataFrame(schema=keys), threading.Lock()

    def __len__(self) -> int:
        return len(self.groups) if self.groups.width else 1

    def of(self, batch: pl.DataFrame) -> Array:
        if not self.groups.width:
            return np.zeros(len(batch), np.int8)
        keys = batch[self.groups.columns]
        if not (coded := _coded(keys)):
            return self._looked_up(keys)
        codes, size = coded
        example = np.full(size, -1, np.int32)
        example[codes if size > 1 else 0] = np.arange(len(keys), dtype=np.int32) if size > 1 else 0
        found = self._looked_up(keys[example[is_used := example >= 0]])
        numbers = np.zeros(size, np.min_scalar_type(-len(self)))
        numbers[is_used] = found
        return numbers.take(codes) if size > 1 else numbers.repeat(len(keys))

    def _looked_up(self, keys: pl.DataFrame) -> Array:
        while (numbers := _numbers(keys, tried := self.groups)).has_nulls():
            with self._lock:
                if self.groups is tried:
                    self.groups = pl.concat([tried, keys.filter(numbers.is_null()).unique()])
        return numbers.to_numpy().astype(np.min_scalar_type(-len(tried)))


def _numbers(keys: pl.DataFrame, groups: pl.DataFrame) -> pl.Series:
    numbered = groups.with_row_index("number")
    found = keys.join(numbered, keys.columns, "left", nulls_equal=True, maintain_order="left")
    return found["number"]


def _coded(keys: pl.DataFrame) -> tuple[Array, int] | None:
    """A small code for each row's keys, and how many there can be."""
    codes, size = np.zeros(1, np.intp), 1
    for key in (x.to_physical() for x in keys):
        is_flag = key.dtype == pl.Boolean
        if not (is_flag or key.dtype.is_integer()) or key.dtype in (pl.Int128, pl.UInt128):
            return None
        key = key.cast(pl.Int8) if is_flag else key
        values = (key.fill_null(strategy="min").fill_null(0) if key.has_nulls() else key).to_numpy()
        low = values.min()
        span = int(values.max()) - int(low) + 1 + key.has_nulls()
        if size * span > min(_FEW_CODES, len(keys)):
            return None
        if span > 1:
            own = np.subtract(values, low, dtype=np.intp, casting="unsafe")
            if key.has_nulls():
                own[key.is_null().to_numpy()] = span - 1
            codes, size = own + codes * span if size > 1 else own, size * span
    return codes, size
