"""A source for a job that reads its rows many times."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import polars as pl

from hitmiss.fields import Field, Scan
from hitmiss.sources.kinds.frames import InMemory
from hitmiss.sources.kinds.parquet import ParquetFiles
from hitmiss.sources.kinds.snapshots import Snapshot
from hitmiss.sources.paths import is_url
from hitmiss.sources.source import Source
from hitmiss.sources.typed_files import TypedFiles


def needs_copy(source: Source, where: str | None) -> bool:
    """Whether each read would parse, filter, compute or fetch the rows again."""
    is_at_hand = isinstance(source, InMemory | TypedFiles) and not any(map(is_url, source.files))
    is_at_hand |= isinstance(source, Snapshot) and source.is_plain
    return source.home != "warehouse" and bool(where or not is_at_hand)


def copied(source: Source, rows: pl.LazyFrame) -> Copy:
    """`rows` were read from `source`."""
    path = source.work.path(".parquet")
    rows.sink_parquet(path, compression="lz4", maintain_order=False)
    return Copy(source, [path], source.check_missing)


class Copy(ParquetFiles):
    """Another source's rows, in scratch files. Its text is still to be typed."""

    def __init__(
        self, origin: Source, files: Sequence[str], check_missing: Callable[[Field], None]
    ) -> None:
        super().__init__(origin.work, files)
        self.is_text, self.nulls = origin.is_text, origin.nulls
        self._check_missing = cache(check_missing)

    def check_missing(self, field: Field) -> None:
        self._check_missing(field)

    def has_batches(self, scan: Scan) -> bool:
        """Batches are asked for by name, and a computed column may go by another's."""
        return not any(x.alias for x in scan.fields) and super().has_batches(scan)
