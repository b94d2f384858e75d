"""Parquet files."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Scan
from hitmiss.request import Request
from hitmiss.sources.failures import reading
from hitmiss.sources.kinds.counts import read_counts
from hitmiss.sources.partitions import with_partitions
from hitmiss.sources.paths import exactly, is_url, local
from hitmiss.sources.registry import reads_files
from hitmiss.sources.source import Batches, Source, Table, duckdb_table, repeated
from hitmiss.sources.typed_files import MANY_FILES, TypedFiles
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB
from hitmiss.tally.spelling import case_twins
from hitmiss.tally.storage import METADATA_KEY

# Up to this many rows, Polars is done before the native engine has loaded PyArrow.
FEW_ROWS = 200_000


@reads_files("parquet", "pq", "parq", starts=(b"PAR1",))
def _open(work: Workspace, files: list[str], request: Request) -> Source:
    with reading(work, files[0]):
        holds_counts = METADATA_KEY in (_metadata(files[0]) or ())
    return read_counts(work, files) if holds_counts else ParquetFiles(work, files)


def _scan(files: Sequence[str]) -> pl.LazyFrame:
    return pl.scan_parquet(list(files), glob=False, hive_partitioning=False)


def _metadata(file: str) -> dict[str, str] | None:
    """None if the file has a type that Polars does not know, such as GEOMETRY."""
    try:
        return pl.read_parquet_metadata(file)
    except pl.exceptions.ComputeError as error:
        if is_url(file) or "LogicalType" not in str(error):
            raise
        return None


class ParquetFiles(TypedFiles):
    kind = "Parquet"

    def __init__(self, work: Workspace, files: Sequence[str]) -> None:
        super().__init__(work, files)
        self._schemas: dict[str, pl.Schema] = {}
        self._needs_duckdb = False

    def lazy(self, files: Sequence[str]) -> pl.LazyFrame:
        return self._first if list(files) == self.files[:1] else _scan(files)

    @cached_property
    def _first(self) -> pl.LazyFrame:
        """One scan serves for the schema, the size and the rows, so its footer is parsed once."""
        return _scan(self.files[:1])

    def schema_of(self, file: str) -> pl.Schema:
        if (metadata := _metadata(file)) is None:
            return self._by_duckdb(file)
        if METADATA_KEY in metadata:
            raise HitmissError(
                f"{file}: This file holds counts, but others hold rows. "
                "Run `hitmiss count` on those too."
            )
        # Most writers store the schema as text as well, which is far quicker to compare.
        key = metadata.get("ARROW:schema", file)
        if key not in self._schemas:
            try:
                self._schemas[key] = super().schema_of(file)
            except pl.exceptions.DuplicateError:
                import pyarrow.parquet as pq

                self.repeated = {
                    *self.repeated,
                    *repeated(pq.read_schema(*local([file], "Parquet")).names),
                }
                self._schemas[key] = self._by_duckdb(file)
        return self._schemas[key]

    def _by_duckdb(self, file: str) -> pl.Schema:
        self._needs_duckdb = True
        rows = f"read_parquet({DUCKDB.literal(exactly(file))}, hive_partitioning = false)"
        return duckdb_table(self.work, rows).schema()

    @cached_property
    def is_small(self) -> bool:
        if len(self.files) >= MANY_FILES or self._is_beyond_polars:
            return False
        return all(rows <= FEW_ROWS for rows in accumulate(map(self._rows_in, self.files)))

    def _rows_in(self, file: str) -> int:
        """PyArrow tells ten times as fast as a Polars query, but is not worth importing for it."""
        if "pyarrow.parquet" in sys.modules and not is_url(file):
            import pyarrow as pa
            import pyarrow.parquet as pq

            with suppress(pa.ArrowException, OSError):
                return int(pq.read_metadata(file).num_rows)
        return int(self.lazy([file]).select(pl.len()).collect(engine="in-memory").item())

    def read(self, scan: Scan) -> pl.LazyFrame:
        return self.through_duckdb(scan) if self._is_beyond_polars else super().read(scan)

    @property
    def _is_beyond_polars(self) -> bool:
        _ = self.stored, self.unlike  # which reads every footer
        return self._needs_duckdb

    @cached_property
    def suits_duckdb(self) -> bool:
        """DuckDB needs an extension for URLs, and takes the columns y and Y for one."""
        return not any(map(is_url, self.files)) and not case_twins(pl.Series(list(self.schema)))

    def has_batches(self, scan: Scan) -> bool:
        """A group may be a partition key or a time bucket, or else must have small codes."""
        groups = [x for x in scan.groups if x not in scan.times]
        stored = (self.stored[x.name] for x in groups if x.name in self.stored)
        return (
            not any(map(is_url, self.files))
            and all(x.name in self.stored for x in scan.fields if x not in groups)
            and not any(x.is_float() or isinstance(x, pl.Datetime | pl.Decimal) for x in stored)
        )

    def batches(self, scan: Scan, names: list[str]) -> Batches:
        from hitmiss.sources.batches import ParquetBatches

        return ParquetBatches(self, names, scan.cluster and scan.cluster.name)

    def open_table(self, scan: Scan) -> Table:
        if not (self.suits_duckdb or self._is_beyond_polars):
            return super().open_table(scan)
        self.types(scan)  # DuckDB would cast a file of other types in silence
        paths = ", ".join(DUCKDB.literal(exactly(file)) for file in self.files)
        options = f"hive_partitioning = false, union_by_name = {bool(self.unlike)}"
        rows = f"read_parquet([{paths}], {options})"
        if self.partitions.width:
            rows = f"read_parquet([{paths}], {options}, filename = 'hm_file')"
            rows = with_partitions(self.work, rows, self.partitions, self.files)
        return duckdb_table(self.work, rows).filtered(scan.where)
