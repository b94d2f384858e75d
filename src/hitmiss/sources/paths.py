"""From what the user typed to a list of files, and the format they share."""

from __future__ import annotations

import glob
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.options import one_of
from hitmiss.sources.registry import FORMATS
from hitmiss.sources.workspace import Workspace


def is_url(path: str) -> bool:
    return "://" in path


def is_gzipped(path: str) -> bool:
    return _head(path).startswith(b"\x1f\x8b")


def list_files(
    work: Workspace, patterns: Sequence[str], stated: str | None
) -> tuple[list[str], str]:
    """Expand globs, folders and "-" for standard input. A file listed twice counts twice."""
    one_of("format", stated, (None, *FORMATS))
    if not patterns:
        raise HitmissError("The list of files is empty.")
    files = [file for pattern in patterns for file in _expand(work, pattern, stated)]
    formats = {stated or _format(file): file for file in reversed(files)}
    if len(formats) > 1:
        kinds = " and ".join(f"{name} ({file})" for name, file in formats.items())
        raise HitmissError(f"The inputs mix {kinds}. Name files of one format, as in 'dir/*.csv'.")
    return files, next(iter(formats))


def local(files: list[str], kind: str) -> list[str]:
    if any(map(is_url, files)):
        raise HitmissError(f"Download the {kind} file first: it cannot be read from a URL.")
    return files


def exactly(path: str) -> str:
    """A path for DuckDB, which reads every path as a glob."""
    return glob.escape(path)


def downloaded(work: Workspace, url: str) -> str:
    """A local copy of a remote text file, fetched by Polars."""
    path = work.path(".txt")
    lines = pl.scan_lines(url, glob=False)
    lines.sink_csv(path, include_header=False, quote_style="never")
    work.aliases[path] = url
    return path


def _expand(work: Workspace, pattern: str, stated: str | None) -> list[str]:
    if pattern == "-":
        return [_spooled(work, sys.stdin.buffer, "standard input")]
    if is_url(pattern):
        return _remote(pattern, stated)
    if os.path.isfile(pattern):  # noqa: PTH113 (quicker, over thousands of files)
        return [pattern]
    path = Path(pattern).expanduser()
    if path.is_dir():
        return _inside(path, stated)
    if path.exists() and not path.is_file():  # a pipe, which can be read only once
        with path.open("rb") as stream:
            return [_spooled(work, stream, pattern)]
    matches = sorted(glob.glob(os.fspath(path), recursive=True))  # noqa: PTH207 (may be absolute)
    is_file = dict(zip(matches, map(os.path.isfile, matches), strict=True))
    files = [x for x in matches if is_file[x] and _is_data(x.rpartition(os.sep)[2])]
    folders = [] if "**" in pattern else [x for x in matches if not is_file[x] and Path(x).is_dir()]
    files += [file for folder in folders for file in _inside(Path(folder), stated)]
    if not files:
        is_glob = glob.escape(pattern) != pattern
        raise HitmissError(
            f"No file matches {pattern}." if is_glob else f"{pattern} does not exist."
        )
    return files


def _is_data(name: str) -> bool:
    """Spark and Hive keep their bookkeeping in hidden and underscored files."""
    return not name.startswith((".", "_"))


def _inside(folder: Path, stated: str | None) -> list[str]:
    def refuse(error: OSError) -> None:
        raise error

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if logs := {"_delta_log", ".hoodie"}.intersection(folders):
            raise HitmissError(
                f"{parent} is a table with a log ({min(logs)}), so some of its files may be out of "
                "date. Read it with its own reader, such as pl.scan_delta, and pass that."
            )
        folders[:] = [name for name in folders if _is_data(name) or "=" in name]
        for name in filter(_is_data, names):
            _refuse_packed(f"{parent}{os.sep}{name}")
            kind = _by_ending(name)
            if "." not in name or (kind and stated in (None, kind)):
                files.append(f"{parent}{os.sep}{name}")
    if not files:
        raise HitmissError(f"The folder {folder} has no data files.")
    return sorted(files)


def _remote(url: str, stated: str | None) -> list[str]:
    kind = stated or _by_ending(urlsplit(url).path)
    if url.startswith("http") or (kind and "*" not in url and not url.endswith("/")):
        return [url]
    if "*" not in url:
        url = f"{url.rstrip('/')}/**/*.{kind or 'parquet'}"
    if kind in (None, "parquet"):
        scan = pl.scan_parquet(
            url,
            include_file_paths="file",
            schema={},
            extra_columns="ignore",
            hive_partitioning=False,
        )
    else:
        scan = (pl.scan_ipc if kind == "arrow" else pl.scan_lines)(url, include_file_paths="file")
    files: list[str] = scan.select("file").unique().collect().to_series().sort().to_list()
    if not files:
        raise HitmissError(f"No file matches {url}.")
    return files


def _spooled(work: Workspace, stream: BinaryIO, name: str) -> str:
    path = work.path("")
    with Path(path).open("wb") as file:
        shutil.copyfileobj(stream, file)
    work.aliases[path] = name
    return path


def _by_ending(name: str) -> str | None:
    ending = name.lower().removesuffix(".gz").rpartition(".")[2]
    return next((kind for kind, known in FORMATS.items() if ending in known.endings), None)


def _refuse_packed(file: str) -> None:
    stem, _, ending = file.lower().rpartition(".")
    if ending in ("bz2", "xz", "zst", "zip", "lz4") and _by_ending(stem):
        raise HitmissError(f"{file} is compressed with {ending}. Unpack it, or use gzip.")


def _format(file: str) -> str:
    if is_url(file):
        return _by_ending(urlsplit(file).path) or "parquet"
    _refuse_packed(file)
    if known := _by_ending(file):
        return known
    head = _head(file)
    if is_gzipped(file):
        import gzip

        with gzip.open(file) as stream:
            head = stream.read(8)
    return next((kind for kind, known in FORMATS.items() if head.startswith(known.starts)), "csv")


def _head(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(8)
