"""Tables that are already open: Polars, pandas, Arrow and DuckDB."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from hitmiss.errors import HitmissError, listing, unknown
from hitmiss.fields import IntoColumn
from hitmiss.frames.columns import column, described
from hitmiss.sources.plan import Plan, Schema, find, find_group, matching
from hitmiss.sources.source import SMALL, Source, Table, filtered
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

if TYPE_CHECKING:
    import duckdb


class Frame(Source):
    def __init__(self, work: Workspace, frame: pl.DataFrame | pl.LazyFrame) -> None:
        super().__init__(work)
        self._frame, self.is_in_memory = frame, isinstance(frame, pl.DataFrame)

    @cached_property
    def schema(self) -> Schema:
        return self._frame.collect_schema()

    @property
    def is_small(self) -> bool:
        return isinstance(self._frame, pl.DataFrame) and len(self._frame) <= SMALL

    def read(self, plan: Plan) -> pl.LazyFrame:
        return self._frame.lazy()


def with_expressions(
    source: Source, columns: Mapping[str, IntoColumn | None], by: list[IntoColumn], where: object
) -> tuple[Source, dict[str, str], list[str]]:
    """A source in which the caller's Polars expressions are plain columns, and their names."""
    computed: dict[str, pl.Expr] = {}
    names = {role: x for role, x in columns.items() if isinstance(x, str)}
    for role, x in columns.items():
        if x is not None and role not in names:
            names[role] = f"{described(column(x)).strip(chr(34))} ({role})"
            computed[names[role]] = column(x)
    groups = [x for x in by if not isinstance(x, str)]
    conditions = [where] if isinstance(where, pl.Expr) else []
    if not (computed or groups or conditions):
        return source, names, [str(x) for x in by]
    if source.is_text:
        raise HitmissError(
            "Polars expressions need typed columns. Pass pl.scan_csv(...) or the like."
        )

    used = {
        root
        for x in (*computed.values(), *groups, *conditions)
        for root in column(x).meta.root_names()
    }
    used |= {
        find_group(x, source.schema).inputs[0].path[0]
        for x in (*columns.values(), *by)
        if isinstance(x, str)
    }
    if any(x.meta.has_multiple_outputs() for x in groups):
        used |= set(source.schema)
    first, *rest = (find(name, source.schema) for name in used)
    rows = source.frame(
        Plan(first, {}, tuple(rest), where=where if isinstance(where, str) else None)
    )
    rows = rows.filter(conditions) if conditions else rows
    expanded = [[x] if isinstance(x, str) else rows.select(x).collect_schema().names() for x in by]
    result = Frame(source.work, rows.with_columns(*groups, **computed))
    return result, names, [name for group in expanded for name in group]


class PandasFrame(Source):
    """Converted only as far as it is needed: its other columns may hold any Python object."""

    is_in_memory = True

    def __init__(self, work: Workspace, frame: Any) -> None:
        super().__init__(work)
        self._frame = frame.reset_index() if any(frame.index.names) else frame

    @property
    def schema(self) -> Schema:
        return {str(name): pl.Unknown() for name in self._frame.columns}

    @property
    def is_small(self) -> bool:
        return len(self._frame) <= SMALL

    def read(self, plan: Plan) -> pl.LazyFrame:
        needed = self.needed(plan)
        return pl.LazyFrame([self._converted(name) for name in self._frame if str(name) in needed])

    def _converted(self, name: object) -> pl.Series:
        try:
            return pl.Series(str(name), pl.from_pandas(self._frame[name]))
        except (TypeError, ValueError) as error:
            raise HitmissError(
                f'Column "{name}" must be one column, of one type: {error}'
            ) from error


class ArrowStream(Source):
    """A stream can be read only once, so the columns that are needed go to a scratch file."""

    def __init__(self, work: Workspace, stream: Any) -> None:
        super().__init__(work)
        self._rows = pl.scan_arrow_c_stream(stream)
        self._copy: pl.LazyFrame | None = None

    @cached_property
    def schema(self) -> Schema:
        return self._rows.collect_schema()

    def read(self, plan: Plan) -> pl.LazyFrame:
        if self._copy is None:
            path = self.work.path(".parquet")
            self._rows.select(map(column, self.needed(plan))).sink_parquet(path, compression="lz4")
            self._copy = pl.scan_parquet(path, glob=False)
        return self._copy


class Relation(Source):
    """A DuckDB relation, counted on its own connection."""

    engine = "duckdb"

    def __init__(self, work: Workspace, relation: duckdb.DuckDBPyRelation) -> None:
        super().__init__(work)
        self._relation = relation

    @cached_property
    def schema(self) -> Schema:
        return pl.DataFrame(self._relation.limit(0)).schema

    def open_table(self, plan: Plan) -> Table:
        name = "hitmiss_relation"

        def run(sql: str) -> pl.DataFrame:
            return pl.DataFrame(self._relation.query(name, sql))

        if plan.where:
            self.work.expect_nan(run)
        return Table(DUCKDB, filtered(name, plan.where), run)


class DuckDBFile(Source):
    engine = "duckdb"

    def __init__(self, work: Workspace, files: list[str], table: str | None) -> None:
        super().__init__(work, files)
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
        return self.in_duckdb(self._name).run(f"FROM {self._name} LIMIT 0").schema

    def open_table(self, plan: Plan) -> Table:
        return self.in_duckdb(self._name, plan.where)
