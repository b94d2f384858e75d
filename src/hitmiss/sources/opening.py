"""Recognising what the caller passed as a source."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.sources import tables
from hitmiss.sources.failures import reading
from hitmiss.sources.parquet import ArrowFiles, ParquetFiles
from hitmiss.sources.paths import Format, downloaded, is_url, list_files
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace


class Access(NamedTuple):
    """How to get at a source's rows. `wanted` are the columns that the caller named."""

    wanted: Collection[str] = ()
    format: Any = None
    table: str | None = None
    encoding: str | None = None
    nulls: Sequence[str] = ()
    connection: Any = None
    dialect: str | None = None


def open_source(work: Workspace, source: Any, access: Access) -> Source:
    if isinstance(source, list | tuple) and len(source) == 1:
        [source] = source
    library = type(source).__module__.partition(".")[0].lstrip("_")
    is_postgres = isinstance(source, str) and source.startswith(("postgres://", "postgresql://"))
    if access.connection is not None or is_postgres or library == "pyspark":
        from hitmiss.sources import warehouses

        if access.connection is not None:
            return warehouses.connected(work, access.connection, source, access.dialect)
        if is_postgres:
            return warehouses.postgres(work, source, access.table)
        return warehouses.spark(work, source)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return tables.Frame(work, source)
    if library == "pandas" and hasattr(source, "columns"):
        return tables.PandasFrame(work, source)
    if library == "duckdb" and hasattr(source, "limit"):
        return tables.Relation(work, source)
    if library == "pyarrow" and hasattr(source, "scanner"):
        # PyArrow would answer a filter from statistics that leave NaN out.
        return tables.Frame(work, pl.scan_pyarrow_dataset(source, allow_pyarrow_filter=False))
    if library == "pyarrow" and hasattr(source, "num_rows"):
        return tables.Frame(work, pl.DataFrame(pl.from_arrow(source, rechunk=False)))
    if hasattr(source, "__arrow_c_stream__"):
        return tables.ArrowStream(work, source)
    paths = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        files, kind = list_files(work, [os.fspath(path) for path in paths], access.format)
        return open_files(work, files, kind, access)
    raise HitmissError(
        f"Cannot read a {type(source).__name__}. Pass a path, a glob, a folder, a list of paths, "
        "a Polars, pandas, Arrow, DuckDB or Spark table, or counts from hm.count."
    )


def open_files(work: Workspace, files: list[str], kind: Format, access: Access) -> Source:
    if kind in ("parquet", "arrow"):
        return (ParquetFiles if kind == "parquet" else ArrowFiles)(work, files)
    if kind in ("duckdb", "xlsx") and any(map(is_url, files)):
        raise HitmissError(f"Download the {kind} file first: it cannot be read from a URL.")
    if kind == "duckdb":
        return tables.DuckDBFile(work, files, access.table)

    from hitmiss.sources import text_formats as formats
    from hitmiss.sources.spreadsheets import sheet_as_csv
    from hitmiss.sources.text import TextFile, TextFiles

    opened: list[TextFile] = []
    for file in files:
        with reading(work, file):
            path = downloaded(work, file) if is_url(file) else file
            if kind == "xlsx":
                path = sheet_as_csv(work, path, access.table, access.wanted)
            elif access.encoding or (kind == "csv" and formats.has_untidy_lines(path)):
                path = formats.tidied(work, path, access.encoding or "utf-8")
            if kind == "jsonl":
                opened.append(formats.JsonLines(work, path, access.wanted))
            else:
                like = opened[-1] if opened and isinstance(opened[-1], formats.Csv) else None
                opened.append(formats.Csv(work, path, access.wanted, like))
    # Python writes a float NaN into JSON as a bare NaN.
    return TextFiles(work, files, opened, [*access.nulls, *(["NaN"] if kind == "jsonl" else [])])
