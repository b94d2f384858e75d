"""What a file's name, or its first bytes, say about it."""

from __future__ import annotations

import glob
from urllib.parse import urlsplit

from hitmiss.errors import HitmissError
from hitmiss.sources import compression
from hitmiss.sources.registry import ENDINGS, FORMATS
from hitmiss.sources.unreadable import refuse_unreadable

ICEBERG_METADATA = ".metadata.json"


def is_url(path: str) -> bool:
    return "://" in path


def local(files: list[str], kind: str) -> list[str]:
    if any(map(is_url, files)):
        raise HitmissError(f"Download the {kind} file first: it cannot be read from a URL.")
    return files


def exactly(path: str) -> str:
    """A path for DuckDB, which reads every path as a glob."""
    return glob.escape(path)


def format_by_ending(name: str) -> str | None:
    stem, _, ending = name.lower().rpartition(".")
    if ending in compression.ENDINGS:
        ending = stem.rpartition(".")[2]
    elif ending in ("xz", "zip") and format_by_ending(stem):
        raise HitmissError(f"{name} is compressed with {ending}. Unpack it, or use gzip or zstd.")
    return ENDINGS.get(ending)


def format_of(file: str) -> str:
    if is_url(file):
        return format_by_ending(urlsplit(file).path) or "parquet"
    if by_ending := format_by_ending(file):
        return by_ending
    with compression.unpacking(file) as stream:
        head = stream.read(8)
    refuse_unreadable(file, head)
    return next((kind for kind, known in FORMATS.items() if head.startswith(known.starts)), "csv")
