"""Reading a source's rows in their own order, which DuckDB otherwise gives up for speed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from hitmiss.sources.partitions import partitions
from hitmiss.sources.source import Source


@contextmanager
def order_kept(source: Source) -> Iterator[None]:
    db = source.work.duckdb
    [(threads,)] = db.execute("SELECT current_setting('threads')").fetchall()
    db.execute("SET preserve_insertion_order = true")
    if source.files and partitions(source.files).width:
        # The folders' columns are joined on, which keeps the order only as written, on one thread.
        db.execute("SET threads = 1; SET disabled_optimizers = 'join_order,build_side_probe_side'")
    try:
        yield
    finally:
        db.execute(
            f"SET preserve_insertion_order = false; SET threads = {threads}; "
            "RESET disabled_optimizers"
        )
