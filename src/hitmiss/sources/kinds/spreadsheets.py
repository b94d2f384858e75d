"""A worksheet as CSV, so that the rules for text apply to it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError, extra, listing, unknown
from hitmiss.request import Request
from hitmiss.sources.kinds.delimited import open_delimited
from hitmiss.sources.naming import CONVENTIONAL_NAMES, is_usual, matching
from hitmiss.sources.paths import local
from hitmiss.sources.registry import reads_files
from hitmiss.sources.source import Source
from hitmiss.sources.text_layout import HEADER_ROWS
from hitmiss.sources.workspace import Workspace


@reads_files("xlsx", "xlsm", starts=(b"PK\x03\x04",))
def _open(work: Workspace, files: list[str], request: Request) -> Source:
    def as_csv(file: str) -> str:
        return _as_csv(work, file, request.table, request.named_columns)

    source = open_delimited(work, local(files, "xlsx"), request, as_csv)
    source.takes_table = True
    return source


def _as_csv(work: Workspace, path: str, sheet: str | None, wanted: Collection[str]) -> str:
    from zipfile import is_zipfile

    if not is_zipfile(path):
        raise HitmissError(
            "This is not a whole xlsx workbook: it is empty, cut short, locked with a password or "
            "of another format. Save it again, as .xlsx or CSV."
        )
    book = extra("fastexcel", "xlsx").read_excel(path)
    name = _chosen(book, sheet, wanted)
    text, numbers = (
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes=x).to_polars()
        for x in ("string", "float")
    )
    # As text, a number is cut to nine decimals.
    exact = (
        pl.when(shown.cast(pl.Float64, strict=False) != value)
        .then(value.cast(pl.String))
        .otherwise(shown)
        .alias(shown.name)
        for shown, value in zip(text, numbers, strict=True)
    )
    copy = work.path(".csv")
    pl.select(exact).write_csv(copy, include_header=False)
    work.aliases[copy] = path
    return copy


def _chosen(book: Any, sheet: str | None, wanted: Collection[str]) -> str:
    """The sheet that was named, or the only one with the columns, or with any cells."""
    names: dict[str, None] = dict.fromkeys(book.sheet_names)
    if sheet is not None:
        if found := matching(sheet, names):
            return found
        raise unknown("sheet", sheet, names)

    def cells(name: str) -> set[str]:
        top = book.load_sheet(
            name, header_row=None, n_rows=HEADER_ROWS, dtypes="string"
        ).to_polars()
        return {cell.strip().casefold() for column in top for cell in column.drop_nulls()}

    if len(names) == 1:
        return next(iter(names))
    tops = {name: top for name in names if (top := cells(name))}
    common = {x.casefold() for x in (*wanted, *CONVENTIONAL_NAMES)}
    fitting = (
        [name for name, top in tops.items() if len(top & common) > 1]
        or [name for name, top in tops.items() if sum(x in common or is_usual(x) for x in top) > 1]
        or list(tops)
    )
    if len(fitting) != 1:
        raise HitmissError(f"Choose a sheet with --table, from: {listing(fitting or list(names))}.")
    return fitting[0]
