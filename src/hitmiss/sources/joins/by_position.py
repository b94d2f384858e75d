"""Tables that are paired by position: reading each in its order, and comparing their lengths."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hitmiss.errors import HitmissError
from hitmiss.fields import Scan
from hitmiss.frames.columns import column
from hitmiss.sources.joins.sides import Side
from hitmiss.sources.row_order import order_kept
from hitmiss.sources.source import Table, duckdb_table
from hitmiss.sql.dialects import DUCKDB

# A row's place in its table, from 0.
POSITION = "hm_position"
_OFF_BY_ONE = (
    " If a file has no header, give --no-header, and name the column of any that has one. In a "
    "file of one column a blank line is a row, unless it is at the end."
)


def in_order(side: Side, scan: Scan) -> Table:
    """A scratch copy of the rows, with their `POSITION`."""
    source, work = side.source, side.source.work
    _check_order(side)
    scan = scan._replace(whole_rows=False)  # a row of empty cells keeps its place
    with order_kept(source):
        if source.home == "duckdb":
            rows = work.stored(source.table(scan).source)
            return duckdb_table(work, f"(SELECT *, rowid AS {POSITION} FROM {rows})")
        path = work.path(".parquet")
        frame = source.frame(scan).select(map(column, scan.columns))
        frame.sink_parquet(path, compression="lz4", statistics=False)
    rows = f"read_parquet({DUCKDB.literal(path)})"
    return duckdb_table(work, f"(SELECT *, file_row_number AS {POSITION} FROM {rows})")


def check_lengths(sides: Mapping[str, Side], sizes: Mapping[str, int]) -> None:
    if len(set(sizes.values())) == 1:
        return
    lengths = " and ".join(f"{side} has {sizes[role]:,}" for role, side in sides.items())
    is_close = max(sizes.values()) - min(sizes.values()) == 1
    hint = _OFF_BY_ONE if is_close and any(x.source.is_text for x in sides.values()) else ""
    raise HitmissError(f"Tables paired by position need as many rows each, but {lengths}.{hint}")


def _check_order(side: Side) -> None:
    if not side.source.has_order:
        raise HitmissError(
            f"The rows of {side} have no order to pair them by: it is {side.source.kind}. Join on "
            "a key with --on, or pass a frame that you have sorted."
        )
    # A glob, a shell and a folder all put part-10 before part-2.
    if (files := side.source.files) == sorted(files):
        for one, other in zip(files, sorted(files, key=_by_number), strict=True):
            if one != other:
                raise HitmissError(
                    f"In {side}, {one} would be read before {other}. List the files in the order "
                    "of their numbers, or pad those with zeros."
                )


def _by_number(name: str) -> list[str | int]:
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"(\d+)", name))]
