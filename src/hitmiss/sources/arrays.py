"""Any array, list or Series as a Polars column."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.sources.registry import made_by
from hitmiss.sources.source import named_twice, repeated
from hitmiss.sources.workspace import threads

# NumPy's text is converted this many rows at a time, if there are more.
TEXT_ROWS = 1 << 17
_is_pandas = made_by("pandas", "factorize")


def is_array(values: object) -> bool:
    """Whether it holds a value for each row, and is not itself one value or a column's name."""
    if isinstance(values, Sequence):
        return not isinstance(values, str | bytes)
    return hasattr(values, "__array__") and getattr(values, "ndim", 1) > 0


def as_series(name: str, values: Any) -> pl.Series:
    """Rows of several values make a list column, and rows of one a plain column."""
    try:
        series = _converted(values).alias(name)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise HitmissError(f'Column "{name}" must be one column, of one type: {error}') from error
    if isinstance(series.dtype, pl.Array) and series.dtype.size == 1:
        return series.arr.first()
    if series.dtype == pl.List and series.list.len().eq(1).all():
        return series.list.first()
    return series


def columns_of(frame: Any) -> dict[Any, Any]:
    """The columns of a frame of any kind, by name. Anything else has none."""
    if not hasattr(frame, "columns"):
        return {}
    import narwhals as nw

    names = getattr(frame, "column_names", frame.columns)
    if twice := repeated(list(map(str, names))):
        raise named_twice(min(twice))
    return {x.name: x.to_native() for x in nw.from_native(frame, eager_only=True).iter_columns()}


def side_by_side(columns: Sequence[pl.Series]) -> pl.DataFrame:
    for x in columns:
        if len(x) != len(first := columns[0]):
            raise HitmissError(
                f'The columns differ in length: "{first.name}" has {len(first):,} rows, and '
                f'"{x.name}" has {len(x):,}. Each needs one value for every row.'
            )
    return pl.DataFrame(columns)


def _converted(values: Any) -> pl.Series:
    import numpy as np

    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "columns"):
        if len(values.columns) != 1:
            raise TypeError("it is a table, or several columns have this name.")
        return _converted(*columns_of(values).values())
    if _is_pandas(values):  # of an index or an array, NumPy would make floats or objects
        import pandas as pd

        values = pd.Series(values)
        if isinstance(values.dtype, pd.PeriodDtype):  # or 2020-01 would be 600
            values = values.astype("string")
        if (
            getattr(values.dtype, "ordered", False)
            and values.cat.categories.inferred_type == "string"
        ):
            return pl.Series(values).cast(pl.Enum(list(values.cat.categories)))
    is_arrow = hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")
    if is_arrow and not isinstance(getattr(values, "dtype", None), np.dtypes.ObjectDType):
        return pl.Series(values, nan_to_null=True)
    if isinstance(values, Sequence) and is_array(values):
        return _of_objects(list(values))
    array = values if np.ma.isMaskedArray(values) else np.asarray(values)
    if array.ndim not in (1, 2):
        shape = (
            f"its shape is {array.shape}" if array.ndim else f"its type is {type(values).__name__}"
        )
        raise TypeError(f"{shape}. Pass an array or a list, with an item for each row.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    is_plain = type(array) is np.ndarray and array.ndim == 1
    if array.dtype.kind == "O":
        return _of_objects(array if is_plain else array.tolist())
    if array.dtype.kind == "U" and is_plain and len(array) > TEXT_ROWS:
        return _of_text(array)
    series = _of_objects(array) if array.dtype.kind == "M" else pl.Series(array)
    if series.dtype == pl.Object:
        raise TypeError(f"{array.dtype} is not a type that can be counted. Cast it.")
    return series


def _of_objects(values: Any) -> pl.Series:
    """Polars is quickest at text, but only Arrow knows NaN and pandas' NA among other values."""
    import numpy as np

    first = values[0] if len(values) else None
    if isinstance(first, str):
        with suppress(TypeError, ValueError):
            return pl.Series(values, dtype=pl.String)
    if isinstance(first, int) and (whole := np.asarray(values)).dtype.kind in "biu":
        return pl.Series(whole)
    import pyarrow as pa

    if hasattr(first, "__array__") and not isinstance(first, np.generic):  # such as tensors
        values = [np.asarray(x)[()] for x in values]
    return pl.Series(pa.array(values, from_pandas=True))


def _of_text(array: Any) -> pl.Series:
    """Each distinct value is decoded only once."""
    import numpy as np
    import pyarrow as pa

    def part(start: int) -> pl.Series:
        rows = np.ascontiguousarray(array[start : start + TEXT_ROWS])
        buffers = [None, pa.py_buffer(rows.view(np.uint8))]
        coded = pa.Array.from_buffers(pa.binary(rows.itemsize), len(rows), buffers)
        coded = coded.dictionary_encode()
        distinct = np.frombuffer(coded.dictionary.buffers()[1], rows.dtype, len(coded.dictionary))
        return pl.Series(distinct).gather(pl.Series(coded.indices))

    with ThreadPoolExecutor(threads()) as pool:
        return pl.concat(pool.map(part, range(0, len(array), TEXT_ROWS)))
