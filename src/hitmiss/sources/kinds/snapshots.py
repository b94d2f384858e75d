"""One version of a table that has a log, such as Delta's or Iceberg's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan
from hitmiss.sources.kinds.parquet import ParquetFiles
from hitmiss.sources.naming import Schema
from hitmiss.sources.paths import is_url
from hitmiss.sources.source import Batches, Source, Table
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB
from hitmiss.tally.spelling import case_twins


@contextmanager
def asking(kind: str) -> Iterator[None]:
    try:
        yield
    except HitmissError:
        raise
    except Exception as error:  # these libraries' errors share no base class
        raise HitmissError(f"Cannot read this as {kind}: {error}") from None


class Snapshot(Source):
    """Columns that the data files hold just as the table means them are read from those files.

    For any others, the table's own library applies the deletes and the changes of schema, and
    `stream` gives the result, which goes to a scratch file.
    """

    has_order = False

    def __init__(
        self,
        work: Workspace,
        kind: str,
        name: str,
        schema: Schema,
        stream: Callable[[list[str]], pl.LazyFrame],
    ) -> None:
        super().__init__(work, [name])
        self.kind, self._schema, self._stream = kind, schema, stream
        self._data: ParquetFiles | None = None
        self._copies: list[ParquetFiles] = []

    def use_files(self, files: Sequence[str], partitions: pl.DataFrame) -> None:
        """Declare that every row of these Parquet files counts, and that no column was renamed."""
        if files and not any(map(is_url, files)):
            self._data = data = ParquetFiles(self.work, files)
            data.partitions = pl.DataFrame([x for x in partitions if x.name not in data.stored])

    @property
    def is_plain(self) -> bool:
        return self._data is not None

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def is_small(self) -> bool:
        return self._data is not None and self._data.is_small

    @property
    def suits_duckdb(self) -> bool:
        return not case_twins(pl.Series(list(self.schema)))

    def has_batches(self, scan: Scan) -> bool:
        """Only the first file is looked at here. The native engine declines one that differs."""
        data = self._data
        return bool(data and self._fits(data.schema, scan.columns) and data.has_batches(scan))

    def batches(self, scan: Scan, names: list[str]) -> Batches:
        assert self._data
        return self._data.batches(scan, names)

    def read(self, scan: Scan) -> pl.LazyFrame:
        whole = self._whole(scan)
        return self._holding(whole.columns).read(whole)

    def open_table(self, scan: Scan) -> Table:
        whole = self._whole(scan)
        table = self._holding(whole.columns).table(whole)
        # The filter must not see a column that the table has dropped.
        names = ", ".join(map(DUCKDB.identifier, whole.columns))
        return table._replace(source=f"(SELECT {names} FROM {table.source})").filtered(scan.where)

    def _whole(self, scan: Scan) -> Scan:
        return Scan(tuple(Field((name,)) for name in self.needed(scan)))

    def _fits(self, schema: Schema, names: list[str]) -> bool:
        return all(schema.get(name) == self.schema[name] for name in names)

    def _holding(self, names: list[str]) -> ParquetFiles:
        if (data := self._data) and self._fits(data.schema, names):
            stored = [name for name in names if name in data.stored]
            if all(self._fits(other, stored) for other in data.unlike.values()):
                return data
        for copy in self._copies:
            if copy.schema.keys() >= set(names):
                return copy
        path = self.work.path(".parquet")
        with asking(self.kind):
            self._stream(names).sink_parquet(path, compression="lz4")
        self._copies.append(copy := ParquetFiles(self.work, [path]))
        return copy
