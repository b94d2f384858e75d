"""The one protocol of a source. It hands rows over, and never counts or measures them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan
from hitmiss.frames.columns import column
from hitmiss.frames.labels import is_text
from hitmiss.redaction import masked
from hitmiss.sources.conditions import Condition
from hitmiss.sources.naming import Schema
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB, Dialect
from hitmiss.tally.spelling import case_twins

if TYPE_CHECKING:
    import pyarrow as pa


class Declined(Exception):
    """The planned route cannot take these rows, so the plan's fallback must."""


class Table(NamedTuple):
    """Rows inside an SQL engine: the text after FROM, and a way to run a query there."""

    dialect: Dialect
    source: str
    run: Callable[[str], pl.DataFrame]

    def schema(self) -> pl.Schema:
        return self.run(f"SELECT * FROM {self.source} LIMIT 0").schema

    def filtered(self, where: str | None) -> Table:
        # The line break ends any comment in the caller's condition.
        rows = f"(SELECT * FROM {self.source} WHERE ({where}\n)) AS filtered"
        return self._replace(source=rows) if where else self


class Batches(Protocol):
    """Some columns as Arrow arrays. Iterating gives the batches that no other thread has taken."""

    # Every type that each column has had so far.
    types: dict[str, set[pl.DataType]]

    def __iter__(self) -> Iterator[list[pa.Array]]: ...

    def restored(self, name: str, values: pl.Series) -> pl.Series:
        """A column's own values, from those that its batches held."""


class Source:
    """A subclass gives `schema`, and `read` if its `home` is Polars or else `open_table`.

    Either engine can then have the rows: by way of a scratch file, if it is not their home.
    """

    kind = "a table"
    home: Literal["polars", "duckdb", "warehouse"] = "polars"
    dialect = DUCKDB
    # Whether labels and groups arrive as text, to be typed once they are counted.
    is_text = False
    # Whether a scan that is not of `whole_rows` may hand over rows that are empty.
    may_have_empty_rows = False
    # Whether the rows have an order, which `read` or `open_table` gives them in.
    has_order = True
    # Whether it is one of several that `table` chooses among.
    takes_table = False
    nulls: Sequence[str] = ()
    # The names that several columns have, which matters only if one of them is needed.
    repeated: Collection[str] = ()

    def __init__(self, work: Workspace, files: Sequence[str] = ()) -> None:
        self.work, self.files = work, list(files)
        self._tables: dict[Scan, Table] = {}
        self._frames: dict[Scan, pl.LazyFrame] = {}

    def __str__(self) -> str:
        files = f"{len(self.files):,} files" if len(self.files) > 1 else "".join(self.files)
        return f"{self.kind}: {masked(self.work.aliases.get(files, files))}" if files else self.kind

    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    @property
    def is_small(self) -> bool:
        """Whether any engine would finish at once, and in little memory."""
        return False

    @property
    def suits_duckdb(self) -> bool:
        """Whether DuckDB can have the rows where they are, with no copy."""
        return self.home == "duckdb"

    def read(self, scan: Scan) -> pl.LazyFrame:
        """At least the `needed` columns, unfiltered."""
        raise NotImplementedError

    def open_table(self, scan: Scan) -> Table:
        rows = self.read(scan).select(map(column, self.needed(scan)))
        return spilled(self.work, rows).filtered(scan.where)

    def holder(self, field: Field) -> tuple[Source, Field]:
        """The table that stores a field, and what the field is there."""
        return self, field

    def has_batches(self, scan: Scan) -> bool:
        """Whether it pays to hand these columns over as `batches`."""
        return False

    def batches(self, scan: Scan, names: list[str]) -> Batches:
        raise NotImplementedError

    def types(self, scan: Scan) -> Schema:
        """The columns' types, in all the source's rows and not only in its first file."""
        return self.schema

    def check_missing(self, field: Field) -> None:
        """Refuse a field that only seems to be missing from some rows."""

    def compared(self, table: Table, field: Field, literals: Sequence[str]) -> str:
        """SQL for a field of this source's `table`, as a filter with these `literals` sees it."""
        return DUCKDB.identifier(*field.path)

    def needed(self, scan: Scan) -> list[str]:
        tested = Condition(self.work, scan.where, self.schema).fields if scan.where else ()
        names = list(dict.fromkeys([*scan.columns, *(field.path[0] for field in tested)]))
        if twice := [name for name in names if name in self.repeated]:
            raise named_twice(twice[0])
        return names

    def table(self, scan: Scan) -> Table:
        """The rows that pass the scan's filter, for an SQL engine."""
        if scan not in self._tables:
            if self.home != "warehouse" and (twins := case_twins(pl.Series(self.needed(scan)))):
                raise HitmissError(
                    f"DuckDB cannot tell the columns {' and '.join(twins)} apart. Rename one."
                )
            self._tables[scan] = self.open_table(scan)
        return self._tables[scan]

    def frame(self, scan: Scan) -> pl.LazyFrame:
        """The same for Polars. A filter always runs in DuckDB, so that it has one meaning."""
        if scan not in self._frames:
            is_here = self.home == "polars" and not scan.where
            self._frames[scan] = self.read(scan) if is_here else self.through_duckdb(scan)
        return self._frames[scan]

    def joinable(self, scan: Scan) -> Table:
        """As `table`, but always in the workspace's own DuckDB, where it can meet other tables."""
        if self.files:
            return self.table(scan)
        return spilled(self.work, self.frame(scan).select(map(column, scan.columns)))

    def through_duckdb(self, scan: Scan) -> pl.LazyFrame:
        table, path = self.table(scan), self.work.path(".parquet")
        names = ", ".join(map(DUCKDB.identifier, scan.columns))
        table.run(f"COPY (SELECT {names} FROM {table.source}) TO {DUCKDB.literal(path)}")
        types = self.types(scan)
        return restored(pl.scan_parquet(path, glob=False), {x: types.get(x) for x in scan.columns})


def repeated(names: Sequence[str]) -> set[str]:
    return {name for name, n in Counter(names).items() if n > 1}


def named_twice(name: str) -> HitmissError:
    return HitmissError(f'Two columns are called "{name}". Rename one.')


def restored(rows: pl.LazyFrame, types: Mapping[str, pl.DataType | None]) -> pl.LazyFrame:
    """`rows` with the `types` that a trip through SQL has lost."""
    found = rows.collect_schema()
    return rows.cast({x: t for x, t in types.items() if t and t != found[x] and _is_lost(t)})


def _is_lost(dtype: pl.DataType) -> bool:
    is_coded = is_text(dtype) and dtype != pl.String
    return is_coded or dtype.is_numeric() or isinstance(dtype, pl.Datetime | pl.Duration | pl.Null)


def duckdb_table(work: Workspace, source: str) -> Table:
    return Table(DUCKDB, source, lambda sql: pl.DataFrame(work.duckdb.sql(sql)))


def spilled(work: Workspace, frame: pl.LazyFrame) -> Table:
    """A frame for DuckDB, by way of a file, so that it can be read twice in flat memory."""
    path = work.path(".parquet")
    frame.sink_parquet(path, compression="lz4", statistics=False, maintain_order=False)
    return duckdb_table(work, f"read_parquet({DUCKDB.literal(path)})")
