"""Iceberg tables, through PyIceberg."""

from __future__ import annotations

import os
import re
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError, extra
from hitmiss.request import Request
from hitmiss.sources.kinds.snapshots import Snapshot, asking
from hitmiss.sources.paths import ICEBERG_METADATA
from hitmiss.sources.registry import made_by, reads, reads_tables
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace

_KIND = "an Iceberg table"
# Every other reader takes these from the environment, but PyIceberg must be told.
_SETTINGS = {
    "s3.endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "s3.region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
}


@reads_tables("iceberg")
def _at(work: Workspace, paths: list[str], request: Request) -> Source:
    [path] = paths
    settings = {
        key: os.environ[name]
        for key, names in _SETTINGS.items()
        for name in reversed(names)
        if os.environ.get(name)
    }
    if "s3.endpoint" in settings:  # or PyIceberg would ask Amazon where another's bucket is
        settings.setdefault("s3.region", "us-east-1")
    with asking(_KIND):
        tables = extra("pyiceberg.table", "iceberg")
        path = path if path.endswith(ICEBERG_METADATA) else _current(path, settings)
        return _open(work, tables.StaticTable.from_metadata(path, settings), request)


@reads(made_by("pyiceberg", "current_snapshot"))
def _open(work: Workspace, table: Any, request: Request) -> Source:
    def stream(names: list[str]) -> pl.LazyFrame:
        return pl.scan_arrow_c_stream(scan.select(*names).to_arrow_batch_reader())

    with asking(_KIND):
        scan, schema = table.scan(), pl.DataFrame(table.schema().as_arrow().empty_table()).schema
        source = Snapshot(work, _KIND, table.metadata_location, schema, stream)
        tasks = list(scan.plan_files())
        is_whole = all(x.file.file_format == "PARQUET" and not x.delete_files for x in tasks)
        if is_whole and _has_kept_its_names(table):
            files = [x.file.file_path.removeprefix("file:").replace("///", "/", 1) for x in tasks]
            source.use_files(files, pl.DataFrame())
        return source


def _has_kept_its_names(table: Any) -> bool:
    """Iceberg finds a column by its id. Has each name always gone with one id, and no other?"""
    from pyiceberg.schema import index_by_name

    schemas = table.schemas()
    pairs = {pair for schema in schemas.values() for pair in index_by_name(schema).items()}
    has_all_schemas = sorted(schemas) == list(range(len(schemas)))
    return has_all_schemas and len(pairs) == len(dict(pairs)) == len({id_ for _, id_ in pairs})


def _current(folder: str, settings: dict[str, str]) -> str:
    """A folder's current metadata file. Only a table with no catalog commits by naming it v7."""
    from pyarrow.fs import FileSelector
    from pyiceberg.io.pyarrow import PyArrowFileIO

    io, folder = PyArrowFileIO(settings), f"{folder.rstrip('/')}/metadata"
    scheme, host, path = io.parse_location(folder)
    names = (x.base_name for x in io.fs_by_scheme(scheme, host).get_file_info(FileSelector(path)))
    found = [
        x for name in names if (x := re.fullmatch(r"(v?)(\d+).*\.metadata\.json(\.gz)?", name))
    ]
    if not found:
        raise HitmissError(f"{folder} has no file that ends in {ICEBERG_METADATA}.")
    newest = f"{folder}/{max(found, key=lambda x: int(x[2]))[0]}"
    if not all(x[1] for x in found):
        raise HitmissError(
            "Only this Iceberg table's catalog knows its current version, since a commit that "
            "failed leaves its files too. Pass catalog.load_table(...), or the metadata_location "
            f"that the catalog holds. The file with the highest number is {newest}"
        )
    return newest
