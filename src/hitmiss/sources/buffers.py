"""Working on Arrow's memory with NumPy, without copying it."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints = NDArray[Any]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
_LARGE = 1 << 16
# Not every array can be `pooled`. Once glibc has freed a block of this size, it keeps smaller
# ones for reuse, and does not fault their pages in again for each batch.
np.empty(1 << 23, np.uint8)


def all_below(values: Ints, limit: int) -> bool:
    """Whether all are from 0 up to `limit`. In one pass: unsigned, a negative number is huge."""
    return bool(values.view(f"u{values.itemsize}").max() < limit)


def gather(values: Ints, places: Ints) -> Ints:
    found = pc.take(as_arrow(values), as_arrow(places), boundscheck=False)
    return values_of(found, values.dtype)


def as_arrow(numbers: Ints, valid: Flags | None = None) -> pa.Array:
    dtype = pa.from_numpy_dtype(numbers.dtype)
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(dtype, len(numbers), [bits, pa.py_buffer(numbers)])


def repeated(value: int, length: int, dtype: pa.DataType) -> pa.Array:
    """A column of any type that is held as integers."""
    (values := pooled(length, f"i{dtype.byte_width}")).fill(value)
    return pa.Array.from_buffers(dtype, length, [None, pa.py_buffer(values)])


def values_of(array: pa.Array, dtype: Any) -> NDArray[Any]:
    """A view of an array's values, whatever stands in its null slots. It never imports pandas."""
    return np.frombuffer(
        array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize
    )


def validity(array: pa.Array) -> Flags | None:
    """Which rows have a value, unless all do."""
    if not array.null_count:
        return None
    bits, end = np.frombuffer(array.buffers()[0], np.uint8), array.offset + len(array)
    flags = np.unpackbits(bits[array.offset // 8 : (end + 7) // 8], bitorder="little")
    return flags[array.offset % 8 :][: len(array)].view(np.bool_)


def filled(values: Ints, valid: Flags) -> Ints:
    """With another row's value in each null slot."""
    stand_in = pl.Series(values[valid.argmax() :][:1])
    return pl.Series(values).zip_with(pl.Series(valid), stand_in).to_numpy()


def narrowest(size: int) -> Any:
    """The type for numbers up to `size`. The narrower it is, the quicker each pass."""
    if size < 1 << 16:
        return np.uint8 if size < 1 << 8 else np.uint16
    return np.int32 if size <= 1 << 31 else np.int64


def only(values: NDArray[Any], chosen: pl.Series) -> NDArray[Any]:
    """Polars filters several times as fast as NumPy."""
    return pl.Series(values).filter(chosen).to_numpy()


def pooled(length: int, dtype: Any) -> NDArray[Any]:
    """If large, from Arrow's pool. NumPy would return it to the system after every batch."""
    size = length * np.dtype(dtype).itemsize
    return (
        np.frombuffer(pa.allocate_buffer(size), dtype) if size > _LARGE else np.empty(length, dtype)
    )


def copied(values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    np.copyto(copy := pooled(len(values), dtype), values, casting="unsafe")
    return copy
