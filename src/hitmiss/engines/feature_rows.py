"""The rows of a slice search in an SQL engine, with each feature typed as a filter would see it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from hitmiss.engines.slice_sql import value
from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Roles, Scan
from hitmiss.sources.naming import Schema
from hitmiss.sources.row_order import order_kept
from hitmiss.sources.source import Source, Table, duckdb_table
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB, Dialect
from hitmiss.sql.query import as_sql
from hitmiss.stats.features import Feature

SAMPLE = 20_000
_OWN_COLUMN = re.compile(r"(?i)hm_(wrong|slice|judged_(truth|prediction)|feature_\d+)")


class Rows(Source):
    """The `table` that a `scan` of `origin` gave, for a job that reads it many times."""

    def __init__(self, origin: Source, scan: Scan, table: Table) -> None:
        super().__init__(origin.work, origin.files)
        self._origin, self._scan, self.rows = origin, scan, table
        self.home = "warehouse" if origin.home == "warehouse" else "duckdb"
        self.dialect, self.is_text, self.nulls = origin.dialect, origin.is_text, origin.nulls

    @property
    def schema(self) -> Schema:
        return self._origin.schema

    @property
    def is_small(self) -> bool:
        return self._origin.is_small

    def types(self, scan: Scan) -> Schema:
        return self._origin.types(self._scan)

    def check_missing(self, field: Field) -> None:
        self._origin.check_missing(field)

    def compared(self, table: Table, field: Field, literals: Sequence[str]) -> str:
        return self._origin.compared(table, field, literals)

    def table(self, scan: Scan) -> Table:
        return self.rows

    def with_columns(self, columns: Mapping[str, str]) -> Rows:
        return Rows(self._origin, self._scan, _extended(self.rows, columns))


def head(source: Source, scan: Scan) -> Rows:
    """As many rows as a sample has, which are quick to read however many follow."""
    table = source.table(scan)
    table = table._replace(source=f"(SELECT * FROM {table.source} LIMIT {SAMPLE}) AS head")
    if source.home == "warehouse":
        return Rows(source, scan, table)
    with order_kept(source):
        return Rows(source, scan, _copied(source.work, table))


def group_count(table: Table, roles: Roles) -> int:
    if not roles.keys:
        return 1
    keys = ", ".join(f"{as_sql(table.dialect, x)} AS {key}" for key, x in roles.groups.items())
    return len(table.run(f"SELECT DISTINCT {keys} FROM {table.source}"))


def with_features(source: Source, stored: Source, scan: Scan, names: Mapping[Field, str]) -> Rows:
    """Each of these fields gets a typed column. `stored` is `source` without its made scores."""
    if taken := [x for x in source.schema if _OWN_COLUMN.fullmatch(x)]:
        raise HitmissError(f'A search makes a column called "{taken[0]}" itself. Rename yours.')
    table = source.table(scan)
    columns = {name: table.dialect.identifier(*field.path) for field, name in names.items()}
    if stored.is_text:
        unparsed = [x for x in names if x not in (*scan.numbers, *scan.times)]
        typed = dict(_typed_cells(stored, unparsed))
        columns |= {names[field]: sql for field, (sql, _) in typed.items()}
        if "hm_comma" not in table.schema():  # which a join leaves behind
            table = _extended(table, {"hm_comma": str(any(x for _, x in typed.values()))})
    table = _extended(table, columns)
    return Rows(source, scan, _copied(source.work, table) if source.home == "duckdb" else table)


def _typed_cells(source: Source, fields: list[Field]) -> Iterator[tuple[Field, tuple[str, bool]]]:
    """SQL for each field that is held as text, and whether its file has decimal commas.

    A filter types a column by all of its file's cells, also those in rows that are left out.
    """
    holders = {field: source.holder(field) for field in fields}
    for side in {side for side, _ in holders.values() if side.is_text}:
        held = {field: own for field, (holder, own) in holders.items() if holder is side}
        cells = _copied(source.work, side.table(Scan(tuple(held.values()))))
        padded = (
            f"bool_or(regexp_matches({DUCKDB.identifier(*x.path)}, '^ *0[0-9]+ *$'))"
            for x in held.values()
        )
        query = f"SELECT bool_or(hm_comma), [{', '.join(padded)}] FROM {cells.source}"
        has_commas, are_codes = cells.run(query).row(0)
        for (field, own), is_code in zip(held.items(), are_codes, strict=True):
            sql = side.compared(cells, own, [])
            if is_code:  # '01' is not '1', and a filter that quotes them knows it
                sql = f"CASE WHEN {sql} IS NOT NULL THEN {side.compared(cells, own, ['01'])} END"
            yield field, (sql, has_commas)


def _extended(table: Table, columns: Mapping[str, str]) -> Table:
    items = "".join(f", {sql} AS {name}" for name, sql in columns.items())
    return table._replace(source=f"(SELECT *{items} FROM {table.source}) AS extended")


def _copied(work: Workspace, table: Table) -> Table:
    path = DUCKDB.literal(work.path(".parquet"))
    table.run(f"COPY (SELECT * FROM {table.source}) TO {path} (COMPRESSION lz4)")
    return duckdb_table(work, f"read_parquet({path})")


def type_in(table: Table, column: str) -> pl.DataType:
    """A driver shows a type only by a value of it. Where there is none, the type is Null."""
    query = f"SELECT {column} AS hm_value FROM {table.source}"
    if (dtype := table.run(f"{query} LIMIT 0").dtypes[0]) != pl.Null:
        return dtype
    return table.run(f"{query} WHERE {column} IS NOT NULL LIMIT 1").dtypes[0]


def with_gaps(table: Table, features: Sequence[Feature]) -> list[Feature]:
    """The features, which now say whether any row has a null or a NaN."""
    d, tests = table.dialect, []
    for x in features:
        is_nan = f"NOT ({d('not_nan', x.alias)})" if x.dtype.is_float() else "1 = 0"
        tests += [f"{x.alias} IS NULL", is_nan]
    counts = ", ".join(f"{d('count_if', x)} AS n_{i}" for i, x in enumerate(tests))
    found = table.run(f"SELECT {counts} FROM {table.source}").row(0)
    return [
        x._replace(has_nulls=bool(nulls), has_nan=bool(nan))
        for x, nulls, nan in zip(features, found[::2], found[1::2], strict=True)
    ]


def sampled(table: Table, features: Sequence[Feature], rows: int) -> dict[Feature, pl.DataFrame]:
    """For each feature, each `value` in a sample of the table's `rows`, in order, with its `rows`.

    A row is chosen by the hash of its features, so the order of the rows changes nothing. Equal
    rows then come together: if that leaves few distinct ones, more of them are taken.
    """
    d, names = table.dialect, ", ".join(x.alias for x in features)
    items = ", ".join(f"{value(d, x)} AS {x.alias}" for x in features)
    values, every = f"(SELECT {items} FROM {table.source}) AS features", max(rows // SAMPLE, 1)
    while True:
        chosen = f"WHERE MOD({d('hash', names)}, {every}) = 0" * (every > 1)
        query = f"SELECT {names}, COUNT(*) AS n FROM {values} {chosen} GROUP BY {names}"
        sample = table.run(f"{query} {d('ending')}").cast({"n": pl.Int64})
        if every == 1 or len(sample) >= SAMPLE // 4:
            break
        every = max(every * (len(sample) + 10) // SAMPLE, 1)
    if every > 1:  # or one much repeated row would stand for all that were passed over
        sample = sample.with_columns(pl.col("n").clip(0, pl.col("n").quantile(0.99).cast(pl.Int64)))
    counts = pl.collect_all((_distinct(d, sample, x) for x in features), engine="in-memory")
    return dict(zip(features, counts, strict=True))


def _distinct(d: Dialect, sample: pl.DataFrame, feature: Feature) -> pl.LazyFrame:
    x = pl.col(feature.alias)
    if feature.kind == "text":
        x = x.cast(pl.String)
        is_usable = ~x.str.contains("\0", literal=True)  # SQL has no way to write that
    else:
        if feature.kind == "time":
            x = x.cast(pl.Datetime("ms")).dt.epoch("s")
        elif feature.dtype == pl.Float32 and d.name == "duckdb":  # where 0.699999988 equals 0.7
            x = x.cast(pl.Float32).cast(pl.String)
        x = x.cast(pl.Float64)
        is_usable = x.is_finite()
    counts = sample.lazy().filter(is_usable).group_by(value=x).agg(rows=pl.col("n").sum())
    return counts.sort("value")
