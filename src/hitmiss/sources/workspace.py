"""What a job borrows while it reads: scratch files, a DuckDB connection, a progress gauge."""

from __future__ import annotations

import math
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.options import several

if TYPE_CHECKING:
    import duckdb

# DuckDB spills to the scratch folder beyond this.
_MEGABYTES_PER_THREAD = 500


def threads() -> int:
    return pl.thread_pool_size()


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_ino, status.st_mtime_ns


class Workspace(ExitStack):
    # The open workspaces, for a caller that shows progress or gives up from another thread.
    active: ClassVar[set[Workspace]] = set()

    def __init__(self, *inputs: object) -> None:
        super().__init__()
        # Their passwords and signatures are kept out of messages.
        self.urls = [
            x for each in inputs for x in several(each) if isinstance(x, str) and "://" in x
        ]
        self.active.add(self)
        self.callback(self.active.discard, self)
        self.progress: Callable[[], float | None] = lambda: None
        self.cancel: Callable[[], object] = lambda: None  # stops work that runs elsewhere
        self._numbers = count()
        self._versions: dict[str, tuple[int, ...]] = {}
        self.scratch: Path | None = None
        # What to call each scratch file that stands in for one of the inputs.
        self.aliases: dict[str, str] = {}
        # What a source had to assume, for the result's notes.
        self.notes: set[str] = set()

    def watch(self, file: str, status: os.stat_result) -> None:
        self._versions.setdefault(file, _version(status))

    def size_of(self, files: Iterable[str]) -> float:
        """Their bytes, or infinity if one of them is not watched, as a URL is not."""
        return sum(self._versions[x][0] if x in self._versions else math.inf for x in files)

    def check_unchanged(self) -> None:
        """A file is opened many times in a job, and must have been the same one each time."""
        for file, version in self._versions.items():
            try:
                is_same = _version(os.stat(file)) == version  # noqa: PTH116
            except FileNotFoundError:
                is_same = False
            if not is_same:
                name = self.aliases.get(file, file)
                raise HitmissError(f"{name} changed while it was being read. Run again.")

    def path(self, suffix: str) -> str:
        """A new file name, in a private folder that is removed with the workspace."""
        if self.scratch is None:
            from tempfile import TemporaryDirectory

            self.scratch = Path(self.enter_context(TemporaryDirectory(prefix="hitmiss-")))
        return os.fspath(self.scratch / f"{next(self._numbers)}{suffix}")

    def copied(self, stream: BinaryIO, name: str) -> str:
        """A scratch file with the stream's bytes, which messages call `name`."""
        path = self.path("")
        self.aliases[path] = name
        with Path(path).open("wb") as file:
            shutil.copyfileobj(stream, file, 1 << 20)
        return path

    @cached_property
    def duckdb(self) -> duckdb.DuckDBPyConnection:
        import duckdb

        settings: dict[str, Any] = {
            "temp_directory": self.path(".spill"),
            "threads": threads(),
            "memory_limit": f"{_MEGABYTES_PER_THREAD * max(threads(), 2)}MB",
            "preserve_insertion_order": False,
            "enable_external_file_cache": False,
        }
        db = self.enter_context(duckdb.connect(config=settings))
        db.execute(
            "SET TimeZone = 'UTC'; SET enable_progress_bar = true; "
            "SET enable_progress_bar_print = false; SET parquet_can_have_nan = true"
        )
        self.progress = lambda: percent / 100 if (percent := db.query_progress()) >= 0 else None
        return db

    def stored(self, rows: str) -> str:
        """The name of a new DuckDB table with these rows. It spills to the scratch folder."""
        name = f"hm_stored_{next(self._numbers)}"
        self.duckdb.execute(f"CREATE TEMP TABLE {name} AS FROM {rows}")
        return name

    def expect_nan(self, run: Callable[[str], pl.DataFrame]) -> None:
        """Until the job ends, keep the caller's own DuckDB from skipping rows that hold NaN.

        Parquet's statistics leave NaN out, and by default DuckDB answers filters from them.
        """
        if not run("SELECT current_setting('parquet_can_have_nan')").item():
            run("SET SESSION parquet_can_have_nan = true")
            self.callback(run, "RESET SESSION parquet_can_have_nan")
