"""A source for a job that reads its rows many times."""

from __future__ import annotations

from functools import cache

from hitmiss.fields import Field, Scan
from hitmiss.frames.columns import column
from hitmiss.sources.kinds.frames import InMemory
from hitmiss.sources.kinds.parquet import ParquetFiles
from hitmiss.sources.paths import is_url
from hitmiss.sources.source import Source
from hitmiss.sources.typed_files import TypedFiles


def needs_copy(source: Source, where: str | None) -> bool:
    """Whether each read would parse, filter, compute or fetch the rows again."""
    is_at_hand = isinstance(source, InMemory | TypedFiles) and not any(map(is_url, source.files))
    return source.home != "warehouse" and bool(where or not is_at_hand)


class Copy(ParquetFiles):
    """One scan of another source, in a scratch file. Its text is still to be typed."""

    def __init__(self, origin: Source, scan: Scan) -> None:
        path = origin.work.path(".parquet")
        rows = origin.frame(scan).select(map(column, scan.columns))
        rows.sink_parquet(path, compression="lz4", maintain_order=False)
        super().__init__(origin.work, [path])
        self.is_text, self.nulls = origin.is_text, origin.nulls
        self._check_missing = cache(origin.check_missing)

    def check_missing(self, field: Field) -> None:
        self._check_missing(field)
