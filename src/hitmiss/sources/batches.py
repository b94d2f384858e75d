"""A source's columns as Arrow batches, which several threads can draw on at once."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hitmiss.frames import labels as rules
from hitmiss.sources.source import Declined
from hitmiss.sources.typed_files import MANY_FILES, TypedFiles, go_together
from hitmiss.sources.workspace import threads

Batch = list[pa.Array]
# Big batches save Python, which threads cannot share. Small ones stay in the processor's cache.
BATCH_ROWS = 1 << 18
# A thread takes about this many rows at a time.
_TASK_ROWS = 1 << 20
_READ_BUFFER = 1 << 20


class FrameBatches:
    def __init__(self, frame: pl.DataFrame, names: list[str]) -> None:
        self.types = {name: {frame.schema[name]} for name in names}
        self._columns = [frame[name] for name in names]
        self._starts = iter(range(0, len(frame), BATCH_ROWS))

    def __iter__(self) -> Iterator[Batch]:
        for start in self._starts:
            yield [x.slice(start, BATCH_ROWS).rechunk().to_arrow() for x in self._columns]

    def restored(self, name: str, values: pl.Series) -> pl.Series:
        return values


class _Task(NamedTuple):
    """Some row groups of a file, or all of them."""

    file: int
    metadata: pq.FileMetaData | None = None
    row_groups: range | None = None


class ParquetBatches:
    """Text is read as dictionary indices, so no string is ever built.

    A Hive partition key comes as the number of the first file that has its value.
    """

    def __init__(self, source: TypedFiles, names: list[str]) -> None:
        self._source, self._names = source, names
        # Every type that each column has had, in any file.
        self.types = {name: {source.schema[name]} for name in names}
        self._stored = [name for name in self.types if name in source.stored]
        self._text = [name for name in self._stored if rules.is_text(source.stored[name])]
        self._constants = {
            name: _first_places(source.partitions[name])
            for name in names
            if name not in self._stored
        }
        self._first = pq.read_metadata(source.files[0])
        self._usual = self._first.schema, self._first.metadata
        self._usual_places = self._places(self._first)
        # Arrow builds each batch's dictionary anew, so a long one is best shared by more rows.
        self._read_rows = _TASK_ROWS if self._has_long_dictionaries() else BATCH_ROWS
        self._tasks, self._lock = self._divide(), threading.Lock()

    def __iter__(self) -> Iterator[Batch]:
        read = (batch for task in iter(self._next, None) for batch in self._read(task))
        for batch in _evened(read):
            yield [batch.column(name) for name in self._names]

    def restored(self, name: str, values: pl.Series) -> pl.Series:
        """A column's own values, from those that its batches held."""
        return self._source.partitions[name].gather(values) if name in self._constants else values

    def _has_long_dictionaries(self) -> bool:
        """Whether text takes more room than its indices would."""
        columns = zip(self._stored, self._usual_places, strict=True)
        places = [i for name, i in columns if name in self._text and self._first.num_rows]
        chunks = (self._first.row_group(0).column(i) for i in places)
        return any(x.total_uncompressed_size > 4 * x.num_values for x in chunks)

    def _next(self) -> _Task | None:
        with self._lock:
            return next(self._tasks, None)

    def _divide(self) -> Iterator[_Task]:
        files, done = self._source.files, 0.0
        self._source.work.progress = lambda: done / len(files)
        for number, path in enumerate(files):
            if len(files) >= MANY_FILES and self._first.num_rows < _TASK_ROWS:
                done = number
                yield _Task(number)
                continue
            metadata = pq.read_metadata(path) if number else self._first
            count, rows = metadata.num_row_groups, max(metadata.num_rows, 1)
            step = max(min(_TASK_ROWS * count // rows, count // threads()), 1)
            for start in range(0, count, step):
                done = number + start / count
                yield _Task(number, metadata, range(count)[start : start + step])

    def _read(self, task: _Task) -> Iterator[pa.RecordBatch]:
        path, reader = self._source.files[task.file], pq.ParquetReader()
        # A lone row group has only its columns to share among the threads.
        is_alone = len(self._source.files) == 1 and self._first.num_row_groups == 1
        try:
            reader.open(
                path,
                metadata=task.metadata,
                read_dictionary=self._text,
                pre_buffer=False,
                buffer_size=_READ_BUFFER,
            )
        except KeyError:  # a column is missing, which the fallback will say
            raise Declined from None
        with closing(reader):
            metadata = reader.metadata
            is_usual = (metadata.schema, metadata.metadata) == self._usual
            places = self._usual_places if is_usual else self._learn(path, metadata)
            row_groups = task.row_groups or range(metadata.num_row_groups)
            for batch in reader.iter_batches(
                self._read_rows, row_groups, places, use_threads=is_alone
            ):
                for name, numbers in self._constants.items():
                    constant = pa.py_buffer(np.full(len(batch), numbers[task.file], np.int32))
                    batch = batch.append_column(
                        name, pa.Array.from_buffers(pa.int32(), len(batch), [None, constant])
                    )
                yield batch

    def _learn(self, path: str, metadata: pq.FileMetaData) -> list[int]:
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

    def _places(self, metadata: pq.FileMetaData) -> list[int]:
        """The columns' places among a file's leaves. A struct's field is not its own path."""
        leaves = {x.path: i for i, x in enumerate(metadata.schema) if x.path == x.name}
        if not leaves.keys() >= set(self._stored):
            raise Declined
        return [leaves[name] for name in self._stored]


def _first_places(values: pl.Series) -> list[int]:
    first: dict[object, int] = {}
    return [first.setdefault(value, i) for i, value in enumerate(values)]


def _evened(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Big batches cut to size, and small ones joined, since each batch costs some Python."""
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        if len(batch) >= BATCH_ROWS // 8:
            yield from (batch.slice(i, BATCH_ROWS) for i in range(0, len(batch), BATCH_ROWS))
            continue
        if waiting and (rows + len(batch) > BATCH_ROWS or batch.schema != waiting[0].schema):
            yield pa.concat_batches(waiting)
            waiting, rows = [], 0
        waiting.append(batch)
        rows += len(batch)
    if waiting:
        yield pa.concat_batches(waiting)
