"""Parquet files."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Scan
from hitmiss.request import Request
from hitmiss.sources.failures import reading
from hitmiss.sources.kinds.counts import read_counts
from hitmiss.sources.partitions import with_partitions
from hitmiss.sources.paths import exactly, is_url
from hitmiss.sources.registry import reads_files
from hitmiss.sources.source import Batches, Source, Table, duckdb_table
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
        holds_counts = METADATA_KEY in pl.read_parquet_metadata(files[0])
    return read_counts(work, files) if holds_counts else ParquetFiles(work, files)


class ParquetFiles(TypedFiles):
    kind = "Parquet"

    def lazy(self, files: Sequence[str]) -> pl.LazyFrame:
        return pl.scan_parquet(list(files), glob=False, hive_partitioning=False)

    def schema_of(self, file: str) -> pl.Schema:
        schema = super().schema_of(file)
        if "rows" in schema and METADATA_KEY in pl.read_parquet_metadata(file):
            raise HitmissError(
                f"{file}: This file holds counts, but others hold rows. "
                "Run `hitmiss count` on those too."
            )
        return schema

    @cached_property
    def is_small(self) -> bool:
        sizes = (self.lazy([x]).select(pl.len()).collect(engine="in-memory") for x in self.files)
        totals = accumulate(size.item() for size in sizes)
        return len(self.files) < MANY_FILES and all(rows <= FEW_ROWS for rows in totals)

    @cached_property
    def suits_duckdb(self) -> bool:
        """DuckDB needs an extension for URLs, and takes the columns y and Y for one."""
        return not any(map(is_url, self.files)) and not case_twins(pl.Series(list(self.schema)))

    def has_batches(self, scan: Scan) -> bool:
        """A group may be a partition key, or else must be of a type that has small codes."""
        stored = (self.stored[x.name] for x in scan.groups if x.name in self.stored)
        return (
            not any(map(is_url, self.files))
            and all(x.name in self.stored for x in scan.fields if x not in scan.groups)
            and not any(x.is_float() or isinstance(x, pl.Datetime | pl.Decimal) for x in stored)
        )

    def batches(self, scan: Scan, names: list[str]) -> Batches:
        from hitmiss.sources.batches import ParquetBatches

        return ParquetBatches(self, names)

    def open_table(self, scan: Scan) -> Table:
        if not self.suits_duckdb:
            return super().open_table(scan)
        self.types(scan)  # DuckDB would cast a file of other types in silence
        paths = ", ".join(DUCKDB.literal(exactly(file)) for file in self.files)
        options = f"hive_partitioning = false, union_by_name = {bool(self.unlike)}"
        rows = f"read_parquet([{paths}], {options})"
        if self.partitions.width:
            rows = f"read_parquet([{paths}], {options}, filename = 'hm_file')"
            rows = with_partitions(self.work, rows, self.partitions, self.files)
        return duckdb_table(self.work, rows).filtered(scan.where)
