"""What a file's name, or its first bytes, say about it."""

from __future__ import annotations

import glob
from pathlib import Path
from urllib.parse import urlsplit

from hitmiss.errors import HitmissError
from hitmiss.sources.registry import FORMATS


def is_url(path: str) -> bool:
    return "://" in path


def is_gzipped(path: str) -> bool:
    return _head(path).startswith(b"\x1f\x8b")


def local(files: list[str], kind: str) -> list[str]:
    if any(map(is_url, files)):
        raise HitmissError(f"Download the {kind} file first: it cannot be read from a URL.")
    return files


def exactly(path: str) -> str:
    """A path for DuckDB, which reads every path as a glob."""
    return glob.escape(path)


def format_by_ending(name: str) -> str | None:
    stem, _, ending = name.lower().removesuffix(".gz").rpartition(".")
    if ending in ("bz2", "xz", "zst", "zip", "lz4") and format_by_ending(stem):
        raise HitmissError(f"{name} is compressed with {ending}. Unpack it, or use gzip.")
    for kind, known in FORMATS.items():
        if ending in known.endings:
            return kind
    return None


def format_of(file: str) -> str:
    if is_url(file):
        return format_by_ending(urlsplit(file).path) or "parquet"
    if by_ending := format_by_ending(file):
        return by_ending
    head = _head(file)
    if is_gzipped(file):
        import gzip

        with gzip.open(file) as stream:
            head = stream.read(8)
    return next((kind for kind, known in FORMATS.items() if head.startswith(known.starts)), "csv")


def _head(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(8)
