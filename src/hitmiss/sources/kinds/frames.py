"""Tables that are already open: Polars, pandas and Arrow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Scan
from hitmiss.frames.columns import column
from hitmiss.request import Request
from hitmiss.sources.naming import Schema
from hitmiss.sources.registry import made_by, reads
from hitmiss.sources.source import Batches, Source
from hitmiss.sources.workspace import Workspace

# Up to this many rows in memory, any engine finishes at once.
FEW_ROWS = 2_000_000


@reads(lambda given: isinstance(given, pl.DataFrame | pl.LazyFrame))
def _polars(work: Workspace, frame: Any, request: Request) -> Source:
    return InMemory(work, frame) if isinstance(frame, pl.DataFrame) else Frame(work, frame)


@reads(made_by("pyarrow", "scanner"))
def _dataset(work: Workspace, dataset: Any, request: Request) -> Source:
    # PyArrow would answer a filter from statistics that leave NaN out.
    return Frame(work, pl.scan_pyarrow_dataset(dataset, allow_pyarrow_filter=False))


@reads(made_by("pyarrow", "num_rows"))
def _arrow(work: Workspace, table: Any, request: Request) -> Source:
    return InMemory(work, pl.DataFrame(pl.from_arrow(table, rechunk=False)))


class Frame(Source):
    def __init__(
        self,
        work: Workspace,
        rows: pl.LazyFrame,
        files: Sequence[str] = (),
        kind: str = "a lazy frame",
    ) -> None:
        super().__init__(work, files)
        self._rows, self.kind = rows, kind

    @cached_property
    def schema(self) -> Schema:
        return self._rows.collect_schema()

    def read(self, scan: Scan) -> pl.LazyFrame:
        return self._rows


class InMemory(Source):
    kind = "a frame in memory"

    def __init__(self, work: Workspace, frame: Any) -> None:
        super().__init__(work)
        self._frame = frame

    @cached_property
    def schema(self) -> Schema:
        return dict(self._frame.schema)

    @property
    def is_small(self) -> bool:
        return len(self._frame) <= FEW_ROWS

    def columns(self, names: list[str]) -> pl.DataFrame:
        """At least these columns."""
        frame: pl.DataFrame = self._frame
        return frame

    def read(self, scan: Scan) -> pl.LazyFrame:
        return self.columns(self.needed(scan)).lazy()

    def has_batches(self, scan: Scan) -> bool:
        """Polars counts text in memory, Categorical too, quicker than it could hand it over."""
        plain = (pl.Float32, pl.Float64, pl.Boolean, pl.Date)
        types = {field: self.schema[field.name] for field in scan.fields if field not in scan.times}
        if scan.cluster and types.get(scan.cluster) == pl.String:
            del types[scan.cluster]  # ids are too many for that
        return not any(self.schema[x.name].is_float() for x in scan.groups) and all(
            x in plain or (x.is_integer() and x not in (pl.Int128, pl.UInt128))
            for x in types.values()
        )

    def batches(self, scan: Scan, names: list[str]) -> Batches:
        from hitmiss.sources.batches import FrameBatches

        return FrameBatches(self.columns(scan.columns), names)


@reads(made_by("pandas", "columns"))
class PandasFrame(InMemory):
    """Converted only as far as it is needed: its other columns may hold any Python object."""

    def __init__(self, work: Workspace, frame: Any, request: Request) -> None:
        super().__init__(work, frame.reset_index() if any(frame.index.names) else frame)
        self.schema = self._converted = _Converted(self._frame)

    def columns(self, names: list[str]) -> pl.DataFrame:
        return pl.DataFrame(list(map(self._converted.series, names)))


class _Converted(Mapping[str, pl.DataType]):
    """The types of a pandas frame, each found by converting its column when it is asked for."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._names = frame, {str(name): name for name in frame.columns}
        self._done: dict[str, pl.Series] = {}

    def series(self, name: str) -> pl.Series:
        try:
            if name not in self._done:
                self._done[name] = pl.Series(name, pl.from_pandas(self._frame[self._names[name]]))
        except (TypeError, ValueError) as error:
            raise HitmissError(
                f'Column "{name}" must be one column, of one type: {error}'
            ) from error
        return self._done[name]

    def __getitem__(self, name: str) -> pl.DataType:
        try:
            return self.series(name).dtype
        except HitmissError:  # which matters only if the column is read
            return pl.Unknown()

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class ArrowStream(Source):
    """A stream can be read only once, so the columns that are needed go to a scratch file."""

    kind = "an Arrow stream"

    def __init__(self, work: Workspace, stream: Any) -> None:
        super().__init__(work)
        self._rows = pl.scan_arrow_c_stream(stream)
        self._copy: pl.LazyFrame | None = None

    @cached_property
    def schema(self) -> Schema:
        return self._rows.collect_schema()

    def read(self, scan: Scan) -> pl.LazyFrame:
        if self._copy is None:
            path = self.work.path(".parquet")
            self._rows.select(map(column, self.needed(scan))).sink_parquet(path, compression="lz4")
            self._copy = pl.scan_parquet(path, glob=False)
        return self._copy
