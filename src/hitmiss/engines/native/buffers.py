"""Working on Arrow's memory with NumPy, without copying it."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hitmiss.sources.batches import BATCH_ROWS

Ints = NDArray[Any]
Floats = NDArray[np.float64]
_EVERY_PLACE = np.arange(BATCH_ROWS, dtype=np.int32)


def all_below(values: Ints, limit: int) -> bool:
    """Whether all are from 0 up to `limit`. In one pass: unsigned, a negative number is huge."""
    return bool(values.view(f"u{values.itemsize}").max() < limit)


def gather(values: Ints, places: Ints) -> Ints:
    found = pc.take(as_arrow(values), as_arrow(places), boundscheck=False)
    return values_of(found, values.dtype)


def as_arrow(numbers: Ints) -> pa.Array:
    dtype = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(dtype, len(numbers), [None, pa.py_buffer(numbers)])


def values_of(array: pa.Array, dtype: Any) -> NDArray[Any]:
    """A view of an array's values, whatever stands in its null slots. It never imports pandas."""
    return np.frombuffer(
        array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize
    )


def null_places(array: pa.Array) -> Ints:
    return only(_EVERY_PLACE[: len(array)], pl.Series(array.is_null()))


def only(values: NDArray[Any], chosen: pl.Series) -> NDArray[Any]:
    """Polars filters several times as fast as NumPy."""
    return pl.Series(values).filter(chosen).to_numpy()


def pooled(length: int, dtype: Any) -> NDArray[Any]:
    """From Arrow's pool. NumPy would return memory this large to the system after every batch."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)


def copied(values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    np.copyto(copy := pooled(len(values), dtype), values, casting="unsafe")
    return copy
