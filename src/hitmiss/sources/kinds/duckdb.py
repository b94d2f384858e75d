"""DuckDB's own tables: a relation, or a database file."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from hitmiss.errors import HitmissError, listing, unknown
from hitmiss.fields import Scan
from hitmiss.request import Request
from hitmiss.sources.naming import Schema, matching
from hitmiss.sources.paths import local
from hitmiss.sources.registry import made_by, reads, reads_files
from hitmiss.sources.source import Source, Table, duckdb_table, repeated
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

if TYPE_CHECKING:
    import duckdb


@reads(made_by("duckdb", "limit"))
class Relation(Source):
    """A DuckDB relation, counted on its own connection."""

    kind, home = "a DuckDB relation", "duckdb"
    has_order = False

    def __init__(
        self, work: Workspace, relation: duckdb.DuckDBPyRelation, request: Request
    ) -> None:
        super().__init__(work)
        self._relation, self.repeated = relation, repeated(relation.columns)

    @cached_property
    def schema(self) -> Schema:
        return _schema(self._relation)

    def open_table(self, scan: Scan) -> Table:
        name = "hitmiss_relation"

        def run(sql: str) -> pl.DataFrame:
            return pl.DataFrame(self._relation.query(name, sql))

        if scan.where:
            self.work.expect_nan(run)
        return Table(DUCKDB, name, run).filtered(scan.where)


@reads_files("duckdb", "ddb", "db")
class DuckDBFile(Source):
    kind, home = "DuckDB", "duckdb"
    takes_table = True
    has_order = False

    def __init__(self, work: Workspace, files: list[str], request: Request) -> None:
        super().__init__(work, local(files, "duckdb"))
        table = request.table
        if len(files) > 1:
            raise HitmissError("Name one DuckDB file at a time.")
        db, catalog = work.duckdb, f"hm_{id(self)}"
        db.execute(f"ATTACH {DUCKDB.literal(files[0])} AS {catalog} (TYPE duckdb, READ_ONLY)")
        db.execute(f"USE {catalog}")
        found = db.execute(
            "SELECT table_schema, table_name FROM information_schema.tables "
            "WHERE table_catalog = ?",
            [catalog],
        ).fetchall()
        tables = {name if at == "main" else f"{at}.{name}": (at, name) for at, name in found}
        if table is None and len(tables) != 1:
            raise HitmissError(f"Choose a table with --table. There are: {listing(list(tables))}.")
        chosen = (
            next(iter(tables)) if table is None else matching(table.removeprefix("main."), tables)
        )
        if chosen is None:
            raise unknown("table", table, tables)
        self._name = ".".join(map(DUCKDB.identifier, (catalog, *tables[chosen])))

    @cached_property
    def schema(self) -> Schema:
        return _schema(self.work.duckdb.sql(f"FROM {self._name}"))

    def open_table(self, scan: Scan) -> Table:
        return duckdb_table(self.work, self._name).filtered(scan.where)


def _schema(relation: duckdb.DuckDBPyRelation) -> Schema:
    """By way of Arrow, an ENUM would lose its order."""
    empty = pl.DataFrame(relation.limit(0))
    enums = {
        name: x for name, x in zip(empty.columns, relation.types, strict=True) if x.id == "enum"
    }
    return empty.cast({name: pl.Enum(x.children[0][1]) for name, x in enums.items()}).schema  # type: ignore[arg-type]
