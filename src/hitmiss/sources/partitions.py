"""The columns that `key=value` folders stand for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from urllib.parse import unquote
from uuid import uuid4

import polars as pl

from hitmiss.sources.workspace import Workspace
from hitmiss.tally.spelling import read_group

_HIVE_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def partitions(files: Sequence[str]) -> pl.DataFrame:
    """The `key=value` folders in each file's path, as typed columns with a row per file."""
    found = [
        dict(re.findall(r"([^/\\=?]+)=([^/\\]*)(?=[/\\])", file)) if "=" in file else {}
        for file in files
    ]
    keys = [key for key in found[0] if all(key in other for other in found)]
    columns = {}
    for key in keys:
        text = pl.Series([unquote(values[key]) for values in found])
        raw, read = read_group(text, _HIVE_NULLS)
        if read.dtype == pl.String and read.str.contains(r"^\d{4}-\d\d-\d\d$").all():
            dates = read.str.to_date("%Y-%m-%d", strict=False)
            read = dates if dates.null_count() == read.null_count() else read
        columns[unquote(key)] = text.replace_strict(raw, read)
    return pl.DataFrame(columns)


def with_partitions(work: Workspace, rows: str, values: pl.DataFrame, paths: Sequence[str]) -> str:
    """SQL `rows` that name their `hm_file`, with the row of `values` for each of `paths`."""
    name = f"hm_partitions_{uuid4().hex}"
    work.duckdb.register(name, values.with_columns(hm_file=pl.Series(paths)).unique().to_arrow())
    return f"(FROM {rows} JOIN {name} USING (hm_file))"
