"""Time buckets as integers: the number of hours, days, weeks or months since 1970, in UTC."""

from __future__ import annotations

import numpy as np
import polars as pl
import pyarrow as pa

from hitmiss.sources.buffers import (
    Ints,
    as_arrow,
    filled,
    gather,
    pooled,
    validity,
    values_of,
)
from hitmiss.sources.source import Declined

_TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_FIRST_MONDAY = 4
_FIRST_YEAR, _LAST_YEAR = np.datetime64("0001"), np.datetime64("9999")


def bucket_numbers(times: pa.Array, unit: str) -> pa.Array:
    if times.null_count == len(times):
        return times
    per_day = _ticks_per_day(times.type)
    ticks = values_of(times, f"i{times.type.byte_width}")
    if (valid := validity(times)) is not None:
        ticks = filled(ticks, valid)
    if per_day == 1:
        numbers = ticks * np.int64(24 if unit == "hour" else 1)
    else:
        step = per_day // 24 if unit == "hour" else per_day
        # In 32 bits, no number of a finer type can wrap round to a year that is accepted.
        numbers = pooled(len(ticks), np.int64 if times.type.unit == "ms" else np.int32)
        np.floor_divide(ticks, step, out=numbers, casting="unsafe")
    if unit == "week":
        numbers = (numbers - _FIRST_MONDAY) // 7
    return as_arrow(_months(numbers) if unit == "month" else numbers, valid)


def bucket_starts(numbers: pl.Series, unit: str) -> pl.Series:
    """When each of these buckets starts."""
    given = numbers.fill_null(0).to_numpy().astype(np.int64)
    if unit == "week":
        given = given * 7 + _FIRST_MONDAY
    starts = given.astype({"hour": "M8[h]", "month": "M8[M]"}.get(unit, "M8[D]"))
    if starts.min() < _FIRST_YEAR or starts.max().astype("M8[Y]") > _LAST_YEAR:
        raise Declined  # such as infinity
    found = pl.Series(starts.astype("M8[us]" if unit == "hour" else "M8[D]"))
    return found.set(numbers.is_null(), None) if numbers.has_nulls() else found


def share_a_bucket(first: int, last: int, dtype: pa.DataType, unit: str) -> bool:
    """Whether these two times are of one hour or, for any longer unit, of one day."""
    scale, per_day = 24 if unit == "hour" else 1, _ticks_per_day(dtype)
    return first * scale // per_day == last * scale // per_day


def _ticks_per_day(dtype: pa.DataType) -> int:
    if pa.types.is_date32(dtype):
        return 1
    if pa.types.is_timestamp(dtype) and dtype.unit in _TICKS_PER_DAY:
        return _TICKS_PER_DAY[dtype.unit]
    raise Declined


def _months(days: Ints) -> Ints:
    """The calendar is slow, so it is consulted for each day and not for each row."""
    first, last = int(days.min()), int(days.max())
    if last - first > len(days):
        return _months_of(days)
    return gather(_months_of(np.arange(first, last + 1)), days - first)


def _months_of(days: Ints) -> Ints:
    return days.astype("M8[D]").astype("M8[M]").view(np.int64)
