"""Arrow IPC files and streams."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from hitmiss.request import Request
from hitmiss.sources.paths import is_url
from hitmiss.sources.registry import reads_files
from hitmiss.sources.source import Source
from hitmiss.sources.typed_files import TypedFiles
from hitmiss.sources.workspace import Workspace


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
        """The file itself or, for the streaming format, a copy that has a footer."""
        if is_url(file):
            return file
        for copy, original in self.work.aliases.items():
            if original == file:
                return copy
        with Path(file).open("rb") as stream:
            if stream.read(6) == b"ARROW1":
                return file
        import pyarrow as pa

        copy = self.work.path(".arrow")
        with pa.ipc.open_stream(file) as batches:
            pl.scan_arrow_c_stream(batches).sink_ipc(copy)
        self.work.aliases[copy] = file
        return copy
