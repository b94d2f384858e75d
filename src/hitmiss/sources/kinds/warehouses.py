"""Tables in a warehouse or a cluster. The counting runs there, and only counts come back."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError, extra
from hitmiss.fields import Scan
from hitmiss.request import Request
from hitmiss.sources.naming import Schema
from hitmiss.sources.registry import made_by, reads
from hitmiss.sources.source import Source, Table
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DIALECTS, dialect_named

_DRIVERS = {
    "postgres": ("psycopg", "pg8000"),
    "spark": ("databricks",),
    "clickhouse": ("chdb",),
}


class Warehouse(Source):
    home = "warehouse"
    has_order = False

    def __init__(
        self, work: Workspace, dialect: str, table: str, run: Callable[[str], pl.DataFrame]
    ) -> None:
        super().__init__(work)
        self.dialect = dialect_named(dialect)
        self._table = Table(self.dialect, self.dialect.table(table), run)
        self.kind = f"a table in {self.dialect.name}"

    @cached_property
    def schema(self) -> Schema:
        found = self._table.schema()
        return {name: pl.Unknown() if dtype == pl.Null else dtype for name, dtype in found.items()}

    def frame(self, scan: Scan) -> pl.LazyFrame:
        raise HitmissError("A warehouse's rows stay in the warehouse: use plain column names.")

    def types(self, scan: Scan) -> Schema:
        """Those of the counts that come back are true of every row."""
        return {}

    def open_table(self, scan: Scan) -> Table:
        if scan.where and self.dialect.name == "duckdb":
            self.work.expect_nan(self._table.run)
        return self._table.filtered(scan.where)


def connected(work: Workspace, connection: Any, table: str, dialect: str | None) -> Warehouse:
    """A table, or a query, behind a DB-API connection."""
    dialect = dialect or _dialect_of(connection)

    def fetch(cursor: Any, sql: str) -> pl.DataFrame:
        try:
            cursor.execute(sql)
            rows, names = cursor.fetchall(), [column[0] for column in cursor.description or ()]
        except Exception as error:  # each driver has its own classes
            raise HitmissError(f"The database refused the query: {error}") from error
        if not rows:
            return pl.DataFrame(schema=names)
        return pl.DataFrame(rows, names, orient="row", infer_schema_length=None)

    def run(sql: str) -> pl.DataFrame:
        if dialect == "duckdb":  # whose cursor is a new connection, without the temporary tables
            return pl.DataFrame(connection.sql(sql))
        with closing(connection.cursor()) as cursor:
            return fetch(cursor, sql)

    return Warehouse(work, dialect, table, run)


@reads(lambda given: isinstance(given, str) and given.startswith(("postgres://", "postgresql://")))
def postgres(work: Workspace, url: str, request: Request) -> Warehouse:
    if (table := request.table) is None:
        raise HitmissError("Name the table, or a query, with --table.")
    psycopg = extra("psycopg", "postgres")
    try:
        connection = psycopg.connect(url)
    except psycopg.ProgrammingError:
        raise HitmissError(
            "The PostgreSQL URL is malformed. Percent-encode the password."
        ) from None
    except psycopg.Error as error:
        raise HitmissError(f"Cannot connect: {error}") from None
    connection.read_only = True
    work.callback(connection.close)
    work.cancel = connection.cancel
    source = connected(work, connection, table, "postgres")
    source.takes_table = True
    return source


@reads(made_by("pyspark", "sparkSession"))
def spark(work: Workspace, frame: Any, request: Request) -> Warehouse:
    view, session = f"hitmiss_{uuid.uuid4().hex}", frame.sparkSession
    # Under a filter, or dropping the view would also uncache the caller's frame.
    frame.where("true").createTempView(view)
    work.callback(session.catalog.dropTempView, view)

    def run(sql: str) -> pl.DataFrame:
        try:
            return pl.DataFrame(session.sql(sql).toArrow())
        except Exception as error:  # PySpark and Py4J share no base class
            raise HitmissError(f"Spark refused the query: {error}") from error

    return Warehouse(work, "spark", view, run)


def _dialect_of(connection: object) -> str:
    module = type(connection).__module__
    for name in DIALECTS:
        if any(word in module for word in (name, *_DRIVERS.get(name, ()))):
            return name
    raise HitmissError(f"Say which SQL {module} speaks, with dialect=: {', '.join(DIALECTS)}.")
