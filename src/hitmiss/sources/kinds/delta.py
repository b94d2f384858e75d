"""Delta tables, through deltalake."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

import polars as pl

from hitmiss.errors import extra
from hitmiss.frames.columns import column
from hitmiss.request import Request
from hitmiss.sources.kinds.snapshots import Snapshot, asking
from hitmiss.sources.registry import made_by, reads, reads_tables
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace

_KIND = "a Delta table"
# With no other features, and the first two unused, the data files can be read as they are.
_KNOWN = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}


@reads_tables("delta")
def _at(work: Workspace, paths: list[str], request: Request) -> Source:
    with asking(_KIND):
        return _open(work, extra("deltalake", "delta").DeltaTable(*paths), request)


@reads(made_by("deltalake", "file_uris"))
def _open(work: Workspace, table: Any, request: Request) -> Source:
    def stream(names: list[str]) -> pl.LazyFrame:
        """By the protocol an empty partition value is null, but deltalake's scan keeps it."""
        keys = (x for x in about.partition_columns if x in names and schema[x] == pl.String)
        rows = pl.scan_arrow_c_stream(table.scan(names))
        return rows.with_columns(column(x).replace("", None) for x in keys)

    with asking(_KIND):
        name = f"{table.table_uri.removeprefix('file://').rstrip('/')}@v{table.version()}"
        schema, about = pl.Schema(table.schema()), table.metadata()
        source = Snapshot(work, _KIND, name, schema, stream)
        features = set(table.protocol().reader_features or ())
        is_mapped = about.configuration.get("delta.columnMapping.mode", "none") != "none"
        if is_mapped or features - _KNOWN:
            return source
        if not about.partition_columns and "deletionVectors" not in features:
            source.use_files(table.file_uris(), pl.DataFrame())
            return source
        files, added = table.file_uris(), pl.DataFrame(table.get_add_actions())
        if not files or ("deletionVectors" in features and added["deletion_vector"].count()):
            return source
        # Folders need not be named after partitions, so their values come from the log.
        if all(x.endswith(unquote(path)) for x, path in zip(files, added["path"], strict=True)):
            values = added["partition"].struct.unnest() if about.partition_columns else None
            source.use_files(files, pl.DataFrame(values))
        return source
