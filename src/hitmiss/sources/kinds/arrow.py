"""Arrow IPC files and streams."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from hitmiss.request import Request
from hitmiss.sources.paths import is_url
from hitmiss.sources.registry import reads_files
from hitmiss.sources.source import Source, repeated
from hitmiss.sources.typed_files import TypedFiles
from hitmiss.sources.workspace import Workspace

# After the footer come its length and ARROW1.
_TRAILER_BYTES = 10


@reads_files("arrow", "arrows", "feather", "ipc", starts=(b"ARROW1", b"\xff\xff\xff\xff"))
def _open(work: Workspace, files: list[str], request: Request) -> Source:
    return ArrowFiles(work, files)


class ArrowFiles(TypedFiles):
    kind = "Arrow"

    def lazy(self, files: Sequence[str]) -> pl.LazyFrame:
        return pl.scan_ipc(
            [self._seekable(file) for file in files], glob=False, hive_partitioning=False
        )

    def _seekable(self, file: str) -> str:
        """The file itself or a copy for Polars, which needs a footer and no name twice."""
        if is_url(file):
            return file
        for copy, original in self.work.aliases.items():
            if original == file:
                return copy
        with Path(file).open("rb") as stream:
            has_footer = stream.read(6) == b"ARROW1"
        if has_footer and not _may_repeat_a_name(file):
            return file
        import pyarrow as pa

        with (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(file) as reader:
            names = reader.schema.names
            if has_footer and not repeated(names):
                return file
            self.repeated = {*self.repeated, *repeated(names)}
            kept = list(map(names.index, dict.fromkeys(names)))
            batches = (
                map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader
            )
            rows = pa.RecordBatchReader.from_batches(
                pa.schema(map(reader.schema.field, kept)), (x.select(kept) for x in batches)
            )
            pl.scan_arrow_c_stream(rows).sink_ipc(copy := self.work.path(".arrow"))
        self.work.aliases[copy] = file
        return copy


def _may_repeat_a_name(file: str) -> bool:
    """Polars does not tell, and PyArrow is slow to load. A footer has names after their sizes."""
    names = [name.encode() for name in pl.read_ipc_schema(file)]
    with Path(file).open("rb") as stream:
        stream.seek(-_TRAILER_BYTES, os.SEEK_END)
        stream.seek(-_TRAILER_BYTES - int.from_bytes(stream.read(4), "little"), os.SEEK_END)
        footer = stream.read()
    return any(footer.count(len(x).to_bytes(4, "little") + x + b"\0") > 1 for x in names)
