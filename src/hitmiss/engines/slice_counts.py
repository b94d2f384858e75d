"""Right and wrong rows in each cross of bins: in the warehouse, or in NumPy by batches."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np
import polars as pl

from hitmiss.engines import slice_sql
from hitmiss.engines.wrong_rows import WRONG
from hitmiss.fields import Roles
from hitmiss.frames.columns import Selection
from hitmiss.metrics.arrays import Array
from hitmiss.sources.source import Source, Table
from hitmiss.sql.dialects import DUCKDB
from hitmiss.sql.query import as_sql, squared
from hitmiss.stats.features import Grid
from hitmiss.stats.slice_search import Cross, Region
from hitmiss.tally import spelling

_BATCH_ROWS = 1 << 16
# Spark takes 64 columns in the grouping sets of one query.
_CROSSES_A_QUERY = 48


class BinCounter:
    """`table` has `WRONG` and the features. `groups` has the tally's keys, a row for each."""

    def __init__(
        self,
        source: Source,
        table: Table,
        roles: Roles,
        groups: pl.DataFrame,
        spellings: spelling.Spellings,
        *,
        has_squares: bool,
    ) -> None:
        d = table.dialect
        self._source, self._table, self._keys = source, table, roles.keys
        self._groups, self._powers = groups, 1 + has_squares
        self._spellings = {key: x for key, x in spellings.items() if key in roles.keys}
        self._items = {"wrong": WRONG} | {key: as_sql(d, x) for key, x in roles.groups.items()}
        if roles.weight:
            self._items["amount"] = d("double", as_sql(d, roles.weight))

    def count(self, region: Region, crosses: Sequence[Cross]) -> list[Array]:
        """For each cross, an array with axes for the group, the sums, and each grid."""
        shapes = [[grid.size for grid in cross] for cross in crosses]
        groups = len(self._groups) if self._keys else 1
        sums = [np.zeros((self._powers, groups * 2 * math.prod(x))) for x in shapes]
        add_up = self._in_warehouse if self._source.home == "warehouse" else self._in_batches
        for i, places, amounts in add_up(region, crosses):
            for total, weights in zip(sums[i], amounts, strict=True):
                if len(total) > len(places):  # as with many groups
                    np.add.at(total, places, 1.0 if weights is None else weights)
                else:
                    total += np.bincount(places, weights, len(total))
        return [
            x.reshape(len(x), groups, 2, *shape).swapaxes(0, 1).reshape(groups, 2 * len(x), *shape)
            for x, shape in zip(sums, shapes, strict=True)
        ]

    def errors(self, region: Region) -> Array:
        """The amounts that are right and wrong, with a row for each group."""
        return self.count(region, [()])[0][:, :2]

    def _in_batches(
        self, region: Region, crosses: Sequence[Cross]
    ) -> Iterator[tuple[int, Array, list[Array | None]]]:
        names = _names(crosses)
        # Numbers are binned here. A feature's grids share one column.
        columns = {x: name if _is_text(x) else x.feature.alias for x, name in names.items()}
        values = {name: _for_batches(grid) for grid, name in columns.items()}
        rows: Any = self._source.work.duckdb.sql(self._select(values, region))
        most = max(math.prod(grid.size for grid in cross) for cross in crosses)
        narrowest = np.min_scalar_type(2 * max(len(self._groups), 1) * most)
        for batch in map(pl.DataFrame, rows.to_arrow_reader(_BATCH_ROWS)):
            bins = {grid: _bin_numbers(grid, batch[x].to_numpy()) for grid, x in columns.items()}
            amounts: list[Array | None] = [None]
            if "amount" in batch:
                amounts = [batch["amount"].to_numpy() ** (i + 1) for i in range(self._powers)]
            first = (self._group_numbers(batch) * 2 + batch["wrong"].to_numpy()).astype(narrowest)
            for i, cross in enumerate(crosses):
                places = first
                for grid in cross:
                    places = places * grid.size + bins[grid]
                yield i, places, amounts

    def _in_warehouse(
        self, region: Region, crosses: Sequence[Cross]
    ) -> Iterator[tuple[int, Array, list[Array | None]]]:
        for chunk in batched(enumerate(crosses), _CROSSES_A_QUERY, strict=False):
            cells = self._table.run(self._grouped(region, dict(chunk)))
            for i, cross in chunk:
                own = cells.filter(pl.col(f"cross_{i}").cast(pl.Int64) > 0)
                size = 2 * math.prod(grid.size for grid in cross)
                places = (
                    self._group_numbers(own) * size
                    + own[f"cross_{i}"].cast(pl.Int64).to_numpy()
                    - 1
                )
                sums = ("total", "squares")[: self._powers]
                yield i, places, [own[x].cast(pl.Float64).to_numpy() for x in sums]

    def _grouped(self, region: Region, crosses: dict[int, Cross]) -> str:
        """Each cross's cells are numbered from 1, since ClickHouse has 0 where others have null."""
        d = self._table.dialect
        names = _names(crosses.values())
        bins = self._select({x: slice_sql.bin_number(d, grid) for grid, x in names.items()}, region)
        places = {}
        for i, cross in crosses.items():
            place = d("bigint", "wrong")
            for grid in cross:
                place = f"({place} * {grid.size} + {names[grid]})"
            places[f"cross_{i}"] = f"{place} + 1"
        items = ", ".join([*self._items, *(f"{x} AS {name}" for name, x in places.items())])
        sums = ["SUM(amount) AS total" if "amount" in self._items else "COUNT(*) AS total"]
        sums += [f"SUM({squared(d, 'amount')}) AS squares"] * (self._powers - 1)
        sets = ", ".join(f"({', '.join([*self._keys, x])})" for x in places)
        return (
            f"SELECT {', '.join([*self._keys, *places, *sums])} "
            f"FROM (SELECT {items} FROM ({bins}{d('fence')}) AS binned) AS placed "
            f"GROUP BY GROUPING SETS ({sets}) {d('ending')}"
        )

    def _select(self, values: dict[str, str], region: Region) -> str:
        items = ", ".join(f"{x} AS {name}" for name, x in (self._items | values).items())
        tests = [f"{WRONG} IS NOT NULL", *slice_sql.tests_of(self._table.dialect, region)]
        return f"SELECT {items} FROM {self._table.source} WHERE {' AND '.join(tests)}"

    def _group_numbers(self, rows: pl.DataFrame) -> Array:
        if not self._keys or rows.is_empty():
            return np.zeros(len(rows), np.intp)
        keys = rows.select(self._keys).with_columns(spelling.apply(self._spellings))
        keys = keys.cast(self._groups.schema)
        found = Selection.of(keys.lazy(), keys.schema, self._keys).rows.join(
            self._groups.lazy().with_row_index("number"),
            self._keys,
            "left",
            nulls_equal=True,
            maintain_order="left",
        )
        return found.collect()["number"].cast(pl.Int64).to_numpy()


def _names(crosses: Iterable[Cross]) -> dict[Grid, str]:
    grids = dict.fromkeys(grid for cross in crosses for grid in cross)
    return {grid: f"bin_{i}" for i, grid in enumerate(grids)}


def _is_text(grid: Grid) -> bool:
    return grid.feature.kind == "text"


def _for_batches(grid: Grid) -> str:
    """A number as it is, a time in seconds, and text as its bin, which spares handing it over."""
    feature, x = grid.feature, slice_sql.value(DUCKDB, grid.feature)
    if not _is_text(grid):
        return f"epoch({feature.alias})" if feature.kind == "time" else x
    words = ", ".join(map(DUCKDB.literal, grid.points))
    code = f"enum_code(TRY_CAST({x} AS ENUM({words})))" if words else "NULL"
    other = f"CASE WHEN {x} IS NULL THEN {grid.missing} ELSE {grid.size - 1} END"
    return f"CAST(COALESCE({code}, {other}) AS UTINYINT)"


def _bin_numbers(grid: Grid, x: Array) -> Array:
    """What `slice_sql.bin_number` gives, many times as fast. A grid's bins fit in a byte."""
    if _is_text(grid):
        return x
    bins = np.zeros(len(x), np.uint8)
    points = np.array(grid.points, np.float32 if grid.feature.dtype == pl.Float32 else np.float64)
    for point in points:  # for so few, quicker than a binary search
        bins += (x >= point if grid.has_ranges else x > point).view(np.uint8)
    if not grid.has_ranges:
        bins[np.append(points, np.nan)[bins] != x] = grid.size - 1
    bins[np.isnan(x)] = grid.missing
    return bins
