"""A text file as a local one in UTF-8, which DuckDB can read."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.sources.compression import unpacked
from hitmiss.sources.paths import is_url
from hitmiss.sources.workspace import Workspace

_TAIL_BYTES = 1 << 20
_SPACED_CELL = re.compile(r'(?:"[^"]*"|\S)+')


def plain_text(work: Workspace, file: str, encoding: str | None) -> str:
    path = _downloaded(work, file) if is_url(file) else unpacked(work, file)
    return tidied(work, path, encoding) if encoding else path


def tidied(work: Workspace, path: str, encoding: str) -> str:
    """A copy in UTF-8, with one kind of line end and no lines of spaces."""
    try:
        return _rewritten(work, path, encoding, lambda x: "" if x.isspace() else x.rstrip("\r\n"))
    except LookupError:
        raise HitmissError(f'There is no encoding "{encoding}". Try cp1252 or utf-16.') from None


def unaligned(work: Workspace, path: str) -> str:
    """A copy with one space between cells that were padded into columns."""
    return _rewritten(work, path, "utf-8-sig", lambda line: " ".join(_SPACED_CELL.findall(line)))


def _rewritten(work: Workspace, path: str, encoding: str, change: Callable[[str], str]) -> str:
    copy = work.path(".txt")
    with (
        Path(path).open(encoding=encoding, newline="") as text,
        Path(copy).open("w", encoding="utf-8", newline="") as out,
    ):
        out.writelines(change(line) + "\n" for line in text)
    work.aliases[copy] = path
    return copy


def first_lines(path: str, count: int) -> list[str]:
    with Path(path).open(encoding="utf-8-sig", newline="") as text:
        return list(islice(text, count))


def has_line(path: str, line: str, start: int) -> bool:
    """Whether the file has this line, after its first `start`."""
    with Path(path).open(encoding="utf-8-sig") as text:
        return line.strip() in map(str.strip, islice(text, start, None))


def without_blank_end(work: Workspace, path: str) -> str:
    """The file or, if it ends in blank lines, a copy that does not."""
    with Path(path).open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        tail = file.read()
        if len(tail[(end := len(tail.rstrip())) :].splitlines()) < 2:
            return path
        file.seek(0)
        copy = work.copied(file, path)
    os.truncate(copy, start + end)
    return copy


def _downloaded(work: Workspace, url: str) -> str:
    path = work.path(".txt")
    pl.scan_lines(url, glob=False).sink_csv(path, include_header=False, quote_style="never")
    work.aliases[path] = url
    return path
