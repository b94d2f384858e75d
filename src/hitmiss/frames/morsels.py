"""Streaming wide rows in little memory.

In front of a slow consumer Polars queues some tens of morsels, each of 100,000 rows however wide
they are. Their size is a setting of the whole process, which changes no result.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

# Rows with so many scores would fill gigabytes of that queue.
WIDE = 16
_SETTING = "POLARS_IDEAL_MORSEL_SIZE"
_choosing = threading.Lock()


@contextmanager
def morsels_of(rows: int) -> Iterator[None]:
    """Unless the caller, or another thread, has chosen a size."""
    with _choosing:
        if is_ours := _SETTING not in os.environ:
            pl.Config.set_streaming_chunk_size(rows)
    try:
        yield
    finally:
        if is_ours:
            pl.Config.set_streaming_chunk_size(None)
