"""Steps and arrays put aside: in memory up to a budget, and then in a file."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hitmiss.errors import no_room
from hitmiss.metrics.arrays import Array
from hitmiss.ranking.steps import Steps, end_to_end

MOST_BYTES_IN_MEMORY = 220_000_000
# The file has each column of so many steps, then of the next, so that a slice takes one read.
_PAGE = 256


class InFile(NamedTuple):
    offset: int
    page: np.dtype[Any]


class Stored(NamedTuple):
    """An array, or its offset in the file."""

    held: Array | int
    dtype: np.dtype[Any]
    size: int


class Scratch(ExitStack):
    """The file has no name, so it is gone however the process ends."""

    def __init__(self) -> None:
        super().__init__()
        self._lock, self._held = threading.Lock(), 0

    def keep(self, steps: Steps) -> Steps | InFile:
        columns = {"score": steps.score, "lane": steps.lane, **steps.sums}
        if self._holds(sum(x.nbytes for x in columns.values())):
            return steps
        full, left = divmod(len(steps), _PAGE)
        pages = np.empty(full + 1, [(name, x.dtype, _PAGE) for name, x in columns.items()])
        for name, x in columns.items():
            pages[name][:full] = x[: full * _PAGE].reshape(full, _PAGE)
            pages[name][full, :left] = x[full * _PAGE :]
        return InFile(self._write(pages.view(np.uint8)), pages.dtype)

    def fetch(self, slices: Iterable[tuple[Steps | InFile, int, int]]) -> Steps:
        """From each start to each stop of what was kept, end to end, in any order."""
        parts: list[Steps] = []
        of_page: dict[np.dtype[Any], list[tuple[int, int, int]]] = {}
        for kept, start, stop in slices:
            if isinstance(kept, Steps):
                parts.append(kept[start:stop])
            else:
                of_page.setdefault(kept.page, []).append((kept.offset, start, stop))
        return end_to_end(parts + [self._read(x, *np.array(at).T) for x, at in of_page.items()])

    def put(self, x: Array) -> Stored:
        x = np.ascontiguousarray(x)
        return Stored(
            x if self._holds(x.nbytes) else self._write(x.view(np.uint8)), x.dtype, len(x)
        )

    def get(self, stored: Stored) -> Array:
        if not isinstance(stored.held, int):
            return stored.held
        x = np.empty(stored.size, stored.dtype)
        with self._lock:
            self._read_into(x.view(np.uint8).data, stored.held)
        return x

    def _holds(self, size: int) -> bool:
        """Whether so many more bytes may stay in memory. If so, they are counted."""
        with self._lock:
            if fits := self._held + size <= MOST_BYTES_IN_MEMORY:
                self._held += size
        return fits

    def _read_into(self, room: memoryview, offset: int) -> None:
        self._file.seek(offset)
        if self._file.readinto(room) != len(room):
            raise OSError("A scratch file was cut short.")

    def _write(self, data: Array) -> int:
        try:
            with self._lock:
                offset: int = self._file.seek(0, 2)
                while len(data):
                    data = data[self._file.write(data) :]
        except OSError as error:
            raise no_room(error.strerror) from None
        return offset

    def _read(self, page: np.dtype[Any], offsets: Array, starts: Array, stops: Array) -> Steps:
        (first, before), (last, within) = np.divmod(starts, _PAGE), np.divmod(stops, _PAGE)
        pages = np.empty((last - first + 1).sum(), page)
        left, sizes = pages.view(np.uint8).data, (last - first + 1) * page.itemsize
        with self._lock:
            for at, size in zip(
                (offsets + first * page.itemsize).tolist(), sizes.tolist(), strict=True
            ):
                self._read_into(left[:size], at)
                left = left[size:]
        lengths = np.column_stack([before, stops - starts, _PAGE - within]).ravel()
        is_wanted = np.tile([False, True, False], len(starts)).repeat(lengths)
        columns = {name: pages[name].ravel()[is_wanted] for name in page.names or ()}
        return Steps(columns.pop("lane"), columns.pop("score"), columns)

    @cached_property
    def _file(self) -> Any:
        return self.enter_context(tempfile.TemporaryFile(buffering=0, prefix="hitmiss-"))
