"""The columns that `key=value` folders stand for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote
from uuid import uuid4

import polars as pl

from hitmiss.sources.workspace import Workspace
from hitmiss.tally.spelling import read_group

_HIVE_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_DATE, _TIMESTAMP = r"^\d{4}-\d\d-\d\d$", r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d"


def partitions(files: Sequence[str]) -> pl.DataFrame:
    """The `key=value` folders in each file's path, as typed columns with a row per file.

    The readers of Polars and PyArrow would take g=007 and g=7 for one group.
    """
    if "=" not in files[0]:
        return pl.DataFrame()
    found = [dict(re.findall(r"([^/\\=?]+)=([^/\\]*)(?=[/\\])", file)) for file in files]
    keys = [key for key in found[0] if all(key in other for other in found)]
    columns = {}
    for key in keys:
        text = pl.Series([unquote(values[key]) for values in found])
        raw, read = read_group(text, _HIVE_NULLS)
        columns[unquote(key)] = text.replace_strict(raw, _as_times(read))
    return pl.DataFrame(columns)


def _as_times(values: pl.Series) -> pl.Series:
    """Dates, or timestamps, if all the values are."""
    if values.dtype != pl.String or not values.count():
        return values
    with suppress(pl.exceptions.PolarsError):  # such as the 31st of February
        if values.str.contains(_DATE).all():
            return values.str.to_date()
        if values.str.contains(_TIMESTAMP).all():
            has_zone = values.str.contains(r"(Z|[+-]\d\d(:?\d\d)?)$").any()
            return values.str.to_datetime(time_zone="UTC" if has_zone else None)
    return values


def with_partitions(work: Workspace, rows: str, values: pl.DataFrame, paths: Sequence[str]) -> str:
    """SQL `rows` that name their `hm_file`, with the row of `values` for each of `paths`."""
    name = f"hm_partitions_{uuid4().hex}"
    work.duckdb.register(name, values.with_columns(hm_file=pl.Series(paths)).unique().to_arrow())
    return f"(FROM {rows} JOIN {name} USING (hm_file))"
