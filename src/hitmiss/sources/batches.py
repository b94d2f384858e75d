"""A source's columns as Arrow batches, which several threads can draw on at once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hitmiss.fields import Bucket
from hitmiss.frames import labels as rules
from hitmiss.sources.buckets import bucket_numbers, bucket_starts, share_a_bucket
from hitmiss.sources.buffers import repeated
from hitmiss.sources.naming import Schema, find_group
from hitmiss.sources.source import Declined
from hitmiss.sources.typed_files import MANY_FILES, TypedFiles, go_together
from hitmiss.sources.workspace import threads

Batch = list[pa.Array]
# Big batches save Python, which threads cannot share. Small ones stay in the processor's cache.
BATCH_ROWS = 1 << 18
# Rows are read this many at a time if their dictionaries take more room than their indices.
_LONG_ROWS = 1 << 20
# Shorter batches are joined.
_SHORT_ROWS = BATCH_ROWS // 3
# Fewer timestamps are decoded in the time it takes to look at their statistics.
_FEW_TIMES = 1 << 13
_READ_BUFFER = 1 << 20


class _Columns:
    """The columns of some names. A time bucket, such as "created:day", comes as its number."""

    def __init__(self, schema: Schema, names: list[str]) -> None:
        found = {name: find_group(name, schema) for name in names}
        self._names = names
        self._buckets = {name: x for name, x in found.items() if isinstance(x, Bucket)}
        self._columns = list(dict.fromkeys(x.inputs[0].name for x in found.values()))
        # Every type that each column has had, in any file.
        self.types = {name: {schema[name]} for name in self._columns}

    def restored(self, name: str, values: pl.Series) -> pl.Series:
        """A column's own values, from those that its batches held."""
        if name in self._buckets:
            return bucket_starts(values, self._buckets[name].unit)
        return values.cast(rules.widest(self.types[name]))

    def _batch(self, column: Callable[[str], pa.Array]) -> Batch:
        return [
            bucket_numbers(column(x.field.name), x.unit)
            if (x := self._buckets.get(name))
            else column(name)
            for name in self._names
        ]


class FrameBatches(_Columns):
    def __init__(self, frame: pl.DataFrame, names: list[str]) -> None:
        super().__init__(frame.schema, names)
        self._frame, self._starts = frame, iter(range(0, len(frame), BATCH_ROWS))

    def __iter__(self) -> Iterator[Batch]:
        for start in self._starts:
            rows = {x: self._frame[x].slice(start, BATCH_ROWS) for x in self._columns}
            yield self._batch(
                {name: x.rechunk().to_arrow() for name, x in rows.items()}.__getitem__
            )


class _Task(NamedTuple):
    """Some row groups of a file, or all of them."""

    file: int
    metadata: pq.FileMetaData | None = None
    row_groups: range | None = None


class ParquetBatches(_Columns):
    """Text is read as dictionary indices, so no string is ever built, unless it holds `ids`.

    A Hive partition key comes as the number of the first file that has its value.
    """

    def __init__(self, source: TypedFiles, names: list[str], ids: str | None = None) -> None:
        super().__init__(source.schema, names)
        self._source = source
        self._stored = [name for name in self._columns if name in source.stored]
        self._text = [name for name in self._stored if rules.is_text(source.stored[name])]
        self._text = [name for name in self._text if name != ids or names.count(name) > 1]
        self._constants = {
            name: _first_places(source.partitions[name])
            for name in self._columns
            if name not in self._stored
        }
        # The columns that matter only for their buckets, and the finest unit of each.
        finest_last = sorted(self._buckets.values(), key=lambda x: x.unit == "hour")
        self._grains = {x.field.name: x.unit for x in finest_last if x.field.name not in names}
        self._first = pq.read_metadata(source.files[0])
        self._usual = self._first.schema, self._first.metadata
        self._usual_places = self._places(self._first)
        # A lone row group has only its columns to share among the threads.
        self._is_alone = len(source.files) == 1 and self._first.num_row_groups == 1
        self._read_rows = self._rows_to_read()
        self._tasks, self._lock = self._divide(), threading.Lock()

    def __iter__(self) -> Iterator[Batch]:
        files = groupby(iter(self._next, None), attrgetter("file", "metadata"))
        read = (batch for file, tasks in files for batch in self._read(*file, tasks))
        return (self._batch(batch.column) for batch in _evened(read))

    def restored(self, name: str, values: pl.Series) -> pl.Series:
        if name in self._constants:
            return self._source.partitions[name].gather(values)
        return super().restored(name, values)

    def _rows_to_read(self) -> int:
        if not (self._text or self._is_alone):
            return BATCH_ROWS // 2  # numbers are twice as wide as indices
        places = [self._usual_places[name] for name in self._text if self._first.num_rows]
        chunks = (self._first.row_group(0).column(i) for i in places)
        # Arrow builds each batch's dictionary anew, so a long one is best shared by more rows.
        is_long = any(x.total_uncompressed_size > 4 * x.num_values for x in chunks)
        return _LONG_ROWS if is_long else BATCH_ROWS

    def _next(self) -> _Task | None:
        with self._lock:
            return next(self._tasks, None)

    def _divide(self) -> Iterator[_Task]:
        files, done = self._source.files, 0.0
        self._source.work.progress = lambda: done / len(files)
        for number, path in enumerate(files):
            if len(files) >= MANY_FILES and self._first.num_rows < _LONG_ROWS:
                done = number
                yield _Task(number)
                continue
            metadata = pq.read_metadata(path) if number else self._first
            count, rows = metadata.num_row_groups, max(metadata.num_rows, 1)
            step = max(min(self._read_rows * count // rows, count // threads()), 1)
            for start in range(0, count, step):
                done = number + start / count
                yield _Task(number, metadata, range(count)[start : start + step])

    def _read(
        self, file: int, metadata: pq.FileMetaData | None, tasks: Iterable[_Task]
    ) -> Iterator[pa.RecordBatch]:
        """A file stays open for as long as this thread's tasks are in it."""
        path, reader = self._source.files[file], pq.ParquetReader()
        try:
            reader.open(
                path,
                metadata=metadata,
                read_dictionary=self._text,
                pre_buffer=False,
                buffer_size=_READ_BUFFER,
                coerce_int96_timestamp_unit="us",
            )
        except KeyError:  # a column is missing, which the fallback will say
            raise Declined from None
        with closing(reader):
            metadata = reader.metadata
            is_usual = (metadata.schema, metadata.metadata) == self._usual
            places = self._usual_places if is_usual else self._learn(path, metadata)
            keys = [(name, x[file], pa.int32()) for name, x in self._constants.items()]
            for task in tasks:
                row_groups = task.row_groups or range(metadata.num_row_groups)
                for times, run in groupby(row_groups, partial(self._stand_ins, reader, places)):
                    known = [*keys, *times]
                    unknown = [i for name, i in places.items() if all(name != x[0] for x in times)]
                    for batch in reader.iter_batches(
                        self._read_rows, list(run), unknown, use_threads=self._is_alone
                    ):
                        for name, value, dtype in known:
                            batch = batch.append_column(name, repeated(value, len(batch), dtype))
                        yield batch

    def _stand_ins(
        self, reader: pq.ParquetReader, places: dict[str, int], row_group: int
    ) -> list[tuple[str, int, pa.DataType]]:
        """Times that all lie in one bucket need not be read: the first stands for them all."""
        found = []
        for name, unit in self._grains.items():
            chunk = reader.metadata.row_group(row_group).column(places[name])
            is_worthwhile = chunk.num_values >= _FEW_TIMES and chunk.physical_type != "INT96"
            known = chunk.statistics if is_worthwhile else None
            if known is not None and known.has_min_max and known.null_count == 0:
                dtype = reader.schema_arrow.field(name).type
                if share_a_bucket(known.min_raw, known.max_raw, dtype, unit):
                    found.append((name, known.min_raw, dtype))
        return found

    def _learn(self, path: str, metadata: pq.FileMetaData) -> dict[str, int]:
        """Note the types of a file that is unlike the first, and find its columns."""
        with self._lock:  # it may take the workspace's one DuckDB connection
            schema = self._source.schema_of(path)
        for name in self._stored:
            first = self._source.stored[name]
            if name not in schema or not go_together(first, schema[name]):
                raise Declined
            if schema[name] not in (first, pl.Null) and (first == pl.Null or first.is_temporal()):
                raise Declined  # this file's type has yet to be checked
            self.types[name].add(schema[name])
        return self._places(metadata)

    def _places(self, metadata: pq.FileMetaData) -> dict[str, int]:
        """The columns' places among a file's leaves. A struct's field is not its own path."""
        leaves = {x.path: i for i, x in enumerate(metadata.schema) if x.path == x.name}
        if not leaves.keys() >= set(self._stored):
            raise Declined
        return {name: leaves[name] for name in self._stored}


def _first_places(values: pl.Series) -> list[int]:
    first: dict[object, int] = {}
    return [first.setdefault(value, i) for i, value in enumerate(values)]


def _evened(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Big batches cut to size, and small ones joined, since each batch costs some Python."""
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        if len(batch) >= _SHORT_ROWS:
            yield from (batch.slice(i, BATCH_ROWS) for i in range(0, len(batch), BATCH_ROWS))
            continue
        if waiting and (rows + len(batch) > BATCH_ROWS or batch.schema != waiting[0].schema):
            yield _joined(waiting)
            waiting, rows = [], 0
        waiting.append(batch)
        rows += len(batch)
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    # Arrow merges dictionaries without a look at the indices, which a corrupt page can spoil.
    for column in pa.Table.from_batches(batches).columns:
        if pa.types.is_dictionary(column.type):
            column.validate(full=True)
    return pa.concat_batches(batches)
