"""A source of rows, which Polars or an SQL engine can read."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple
from uuid import uuid4

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import ArgMax, Bucket, Field, Passes, Value
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import column
from hitmiss.frames.predictions import argmax, passes
from hitmiss.sources.plan import Plan, Schema, type_of
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB, Dialect
from hitmiss.tally.spelling import case_twins

if TYPE_CHECKING:
    from hitmiss.sql.query import Query

# Below this many rows, any engine finishes at once and in little memory.
SMALL = 2_000_000
_EVERY = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}


class Table(NamedTuple):
    """Rows inside an SQL engine: the text after FROM, and a way to run a query there."""

    dialect: Dialect
    source: str
    run: Callable[[str], pl.DataFrame]

    def query(self, plan: Plan) -> Query:
        from hitmiss.sql.query import Query

        return Query(self.dialect, self.source, plan.truth, plan.by, plan.weight)


class Source:
    """A subclass implements `read`, or `open_table`, or both."""

    engine: Literal["polars", "duckdb", "warehouse"] = "polars"
    # Whether label and group cells arrive as text, to be typed once they are counted.
    is_text = False
    is_in_memory = False
    nulls: Sequence[str] = ()

    def __init__(self, work: Workspace, files: Sequence[str] = ()) -> None:
        self.work, self.files = work, list(files)
        self._tables: dict[object, Table] = {}
        self._frames: dict[object, pl.LazyFrame] = {}

    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    @property
    def is_small(self) -> bool:
        return False

    def read(self, plan: Plan) -> pl.LazyFrame:
        """At least the `needed` columns, unfiltered, if the engine is Polars."""
        raise NotImplementedError

    def open_table(self, plan: Plan) -> Table:
        rows = self.read(plan).select(map(column, self.needed(plan)))
        return self.in_duckdb(spilled(self.work, rows).source, plan.where)

    def skip_empty_rows(self) -> bool:
        """From now on, leave out rows in which every cell is empty. False if nothing changes."""
        return False

    def check_missing(self, field: Field) -> None:
        """Refuse a field that only seems to be missing from some rows."""

    def needed(self, plan: Plan) -> list[str]:
        tested = (name for name in self.schema if plan.where and mentions(plan.where, name))
        return list(dict.fromkeys([*plan.columns, *tested]))

    def table(self, plan: Plan) -> Table:
        """The rows that pass the plan's filter, for an SQL engine."""
        key = (*plan.fields, plan.where)
        if key not in self._tables:
            twins = case_twins(pl.Series(plan.columns))
            if twins and self.engine != "warehouse":
                raise HitmissError(
                    f"DuckDB cannot tell the columns {' and '.join(twins)} apart. Rename one."
                )
            self._tables[key] = self.open_table(plan)
        return self._tables[key]

    def frame(self, plan: Plan) -> pl.LazyFrame:
        """The same for Polars. A filter always runs in DuckDB, so that it has one meaning."""
        key = (*plan.fields, plan.where)
        if key not in self._frames and self.engine == "polars" and not plan.where:
            self._frames[key] = self.read(plan)
        elif key not in self._frames:
            table, path = self.table(plan), self.work.path(".parquet")
            names = ", ".join(map(DUCKDB.identifier, plan.columns))
            table.run(f"COPY (SELECT {names} FROM {table.source}) TO {DUCKDB.literal(path)}")
            self._frames[key] = pl.scan_parquet(path, glob=False)
        return self._frames[key]

    def with_partitions(self, rows: str, values: pl.DataFrame, paths: Sequence[str]) -> str:
        """SQL `rows` that name their `hm_file`, with the row of `values` for each of `paths`."""
        by_file, name = (
            values.with_columns(hm_file=pl.Series(paths)),
            f"hm_partitions_{uuid4().hex}",
        )
        self.work.duckdb.register(name, by_file.unique().to_arrow())
        return f"(FROM {rows} JOIN {name} USING (hm_file))"

    def in_duckdb(self, source: str, where: str | None = None) -> Table:
        return duckdb_table(self.work, filtered(source, where))


def duckdb_table(work: Workspace, source: str) -> Table:
    return Table(DUCKDB, source, lambda sql: pl.DataFrame(work.duckdb.sql(sql)))


def spilled(work: Workspace, frame: pl.LazyFrame) -> Table:
    """A frame for DuckDB, by way of a file, so that it can be read twice in flat memory."""
    path = work.path(".parquet")
    frame.sink_parquet(path, compression="lz4", statistics=False, maintain_order=False)
    return duckdb_table(work, f"read_parquet({DUCKDB.literal(path)})")


def filtered(source: str, where: str | None) -> str:
    # The line break ends any comment in the caller's condition.
    return f"(SELECT * FROM {source} WHERE ({where}\n)) AS filtered" if where else source


def mentions(where: str, name: str) -> bool:
    """Whether an SQL condition may use a column."""
    outside_text = re.sub(r"'[^']*'", "", where)
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", outside_text, re.IGNORECASE))


def standard_rows(frame: pl.LazyFrame, values: Mapping[str, Value]) -> pl.LazyFrame:
    schema = frame.collect_schema()
    return frame.select(_as_polars(x, schema).alias(name) for name, x in values.items())


def _as_polars(value: Value, schema: Schema) -> pl.Expr:
    match value:
        case Field(path):
            x = column(path[0])
            for name in path[1:]:
                x = x.struct.field(name)
            return x
        case Bucket(field, unit):
            x, dtype = _as_polars(field, schema), type_of(field, schema)
            if isinstance(dtype, pl.Datetime) and dtype.time_zone:
                x = x.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return x.cast(bucket_type("hour")).dt.truncate(_EVERY[unit]).cast(bucket_type(unit))
        case Passes(field, threshold):
            return passes(_as_polars(field, schema), threshold)
        case ArgMax(scores):
            return argmax({label: _as_polars(field, schema) for label, field in scores.items()})


def bucket_type(unit: str) -> pl.DataType:
    return pl.Datetime("us") if unit == "hour" else pl.Date()


def check_types(plan: Plan, schema: Schema) -> None:
    """Refuse wrong types before any engine casts them its own way."""

    def typed(fields: Sequence[Value]) -> dict[str, pl.DataType]:
        types = {f'"{x.name}"': type_of(x, schema) for x in fields if isinstance(x, Field)}
        return {name: t for name, t in types.items() if t is not None and t != pl.Unknown}

    rules.label_type(typed([plan.truth, *plan.predictions.values()]))
    for name, dtype in typed(plan.numbers).items():
        rules.check_number(dtype, name, "weights and scores")
    for name, dtype in typed([x.field for x in plan.by if isinstance(x, Bucket)]).items():
        if not isinstance(dtype, pl.Datetime | pl.Date):
            raise HitmissError(f"Column {name} holds {dtype}, but only a timestamp has buckets.")
