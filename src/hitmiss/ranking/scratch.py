"""Arrays put aside: in memory up to a budget, and then in a file."""

from __future__ import annotations

import tempfile
import threading
from contextlib import ExitStack
from functools import cached_property
from typing import IO, cast

import numpy as np

from hitmiss.errors import no_room
from hitmiss.metrics.arrays import Array

MOST_BYTES_IN_MEMORY = 200_000_000


class Scratch(ExitStack):
    """The file has no name, so it is gone however the process ends."""

    def __init__(self) -> None:
        super().__init__()
        self._lock, self._held, self._written = threading.Lock(), 0, 0

    def keep(self, values: Array) -> Array:
        """The values or, if they went to the file, a stand-in that can only be sliced."""
        with self._lock:
            if self._held + values.nbytes <= MOST_BYTES_IN_MEMORY:
                self._held += values.nbytes
                return values
            kept = _InFile(self, self._written, values.dtype, len(values))
            try:
                left = np.ascontiguousarray(values).data.cast("B")
                while left:
                    left = left[self._file.write(left) :]
            except OSError as error:
                raise no_room(error.strerror) from None
            self._written += values.nbytes
            return cast(Array, kept)

    def read(self, offset: int, into: Array) -> Array:
        with self._lock:
            self._file.seek(offset)
            if self._file.readinto(into) != into.nbytes:  # type: ignore[attr-defined]
                raise OSError("A scratch file was cut short.")
        return into

    @cached_property
    def _file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile(buffering=0, prefix="hitmiss-"))


class _InFile:
    def __init__(self, scratch: Scratch, offset: int, dtype: np.dtype, length: int) -> None:
        self._scratch, self._offset, self._dtype, self._length = scratch, offset, dtype, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, span: slice) -> Array:
        start, stop, _ = span.indices(self._length)
        offset = self._offset + start * self._dtype.itemsize
        return self._scratch.read(offset, np.empty(stop - start, self._dtype))
