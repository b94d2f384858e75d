"""Tables that are already open: Polars, pandas, Arrow, and a dict of columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Scan
from hitmiss.frames.columns import column
from hitmiss.request import Request
from hitmiss.sources.arrays import as_series, is_array, side_by_side
from hitmiss.sources.naming import Schema
from hitmiss.sources.registry import made_by, reads
from hitmiss.sources.source import Batches, Source, named_twice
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
    def values(name: str) -> Any:
        if table.column_names.count(name) > 1:
            raise named_twice(name)
        return pl.from_arrow(table.column(name), rechunk=False)

    return Columns(work, table.column_names, values, len(table))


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

    def __init__(self, work: Workspace, frame: pl.DataFrame) -> None:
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
        return self._frame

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
def _pandas(work: Workspace, frame: Any, request: Request) -> Source:
    levels = [x for x in frame.index.names if x is not None and x not in frame.columns]

    def values(name: Any) -> Any:
        return frame.index.get_level_values(name).to_series() if name in levels else frame[name]

    return Columns(work, [*levels, *frame.columns], values, len(frame))


def of_mapping(work: Workspace, columns: Mapping[Any, Any]) -> Source:
    rows = max(
        (len(x) for x in columns.values() if isinstance(x, Sized) and is_array(x)), default=0
    )
    return Columns(work, columns, columns.__getitem__, rows)


class Columns(InMemory):
    """Converted only as far as they are needed: the others may hold any Python object."""

    def __init__(
        self, work: Workspace, names: Iterable[Any], values: Callable[[Any], Any], rows: int
    ) -> None:
        super().__init__(work, pl.DataFrame(height=rows))
        self.schema = self._converted = _Converted(names, values)

    def columns(self, names: list[str]) -> pl.DataFrame:
        return side_by_side(list(map(self._converted.series, names)))


class _Converted(Mapping[str, pl.DataType]):
    """The types of some columns, each found by converting its column when it is asked for."""

    def __init__(self, names: Iterable[Any], values: Callable[[Any], Any]) -> None:
        self._names, self._values = {str(name): name for name in names}, values
        self._done: dict[str, pl.Series] = {}

    def series(self, name: str) -> pl.Series:
        if name not in self._done:
            self._done[name] = as_series(name, self._values(self._names[name]))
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


def of_other_library(work: Workspace, given: Any) -> Source | None:
    """A frame of any other kind that Narwhals knows, such as Dask's."""
    import narwhals as nw

    frame = nw.from_native(given, pass_through=True)
    return (
        OtherFrame(work, frame.lazy()) if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None
    )


class OtherFrame(Source):
    """The columns that are needed are brought into memory."""

    kind = "a frame"
    has_order = False

    def __init__(self, work: Workspace, frame: Any) -> None:
        super().__init__(work)
        self._frame = frame

    @cached_property
    def schema(self) -> Schema:
        return dict(self._frame.head(0).collect("polars").to_native().schema)

    def read(self, scan: Scan) -> pl.LazyFrame:
        return pl.LazyFrame(self._frame.select(self.needed(scan)).collect("polars").to_native())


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
