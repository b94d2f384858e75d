"""From what the user typed to the files that are the data: each once, and nothing else."""

from __future__ import annotations

import glob
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.options import one_of
from hitmiss.sources.paths import ICEBERG_METADATA, format_by_ending, format_of, is_url
from hitmiss.sources.registry import FORMATS
from hitmiss.sources.workspace import Workspace

Lstat = Callable[[str], os.stat_result]
HasEntry = Callable[[str, str], bool]
# Spark and Hive keep their bookkeeping, and unfinished output, under such names.
_HIDDEN = (".", "_")
_STRAY = re.compile(r"(?:^|[/\\])(_temporary|\.ipynb_checkpoints|\.\w+-staging[^/\\]*)(?:$|[/\\])")
# A table with a log keeps the files of its earlier versions: the log's folder, a file in it, and
# how to read only those that are current.
_LOGS = {
    "Delta": ("_delta_log", "*.json", "Pass that folder alone, and choose rows with `where`"),
    "Iceberg": (
        "metadata",
        "[0-9v]*.metadata.json*",
        "Pass its metadata.json alone, or its PyIceberg table",
    ),
    "Hudi": (".hoodie", "*", "Read it with Spark, and pass that DataFrame"),
}
_TABLES = ("delta", "iceberg")


def list_files(
    work: Workspace, patterns: Sequence[str], stated: str | None
) -> tuple[list[str], str]:
    """Expand globs, folders and "-" for standard input. Also gives the files' one format."""
    one_of("format", stated, (None, *FORMATS))
    if not patterns:
        raise HitmissError("The list of files is empty.")
    has_entry = cache(_has_entry)  # in an object store, each look is a request
    if len(patterns) == 1 and (table := _table_at(_plain(patterns[0]), stated, has_entry)):
        return [_plain(patterns[0])], table
    if stated in _TABLES:
        raise HitmissError("Name one table at a time.")
    _refuse_unfinished(patterns)
    lstat = cache(os.lstat)  # over thousands of files, a second look is felt
    found = [x for each in dict.fromkeys(patterns) for x in _expanded(work, each, stated, lstat)]
    if found != list(patterns[:1]):
        _refuse_tables(dict.fromkeys(file.rpartition("/")[0] for file in found), has_entry)
    files = _distinct(work, found, lstat)
    formats = {stated or format_of(file): file for file in reversed(files)}
    if len(formats) > 1:
        kinds = " and ".join(f"{name} ({file})" for name, file in formats.items())
        raise HitmissError(f"The inputs mix {kinds}. Name files of one format, as in 'dir/*.csv'.")
    return files, next(iter(formats))


def _plain(pattern: str) -> str:
    if pattern.startswith("file:///"):
        return unquote(pattern.removeprefix("file://"))
    return os.path.expanduser(pattern)  # noqa: PTH111


def _table_at(path: str, stated: str | None, has_entry: HasEntry) -> str | None:
    """The format of the table with a log that is just here, if there is one."""
    if stated is not None:
        return stated if stated in _TABLES else None
    if not (os.path.exists(path) or (is_url(path) and "*" not in path)):  # noqa: PTH110
        return None
    if path.endswith(ICEBERG_METADATA):
        return "iceberg"
    if path.startswith("http") or (is_url(path) and format_by_ending(path)):
        return None
    logs = ((name, *_LOGS[name.title()]) for name in _TABLES)
    return next(
        (x for x, log, entry, _ in logs if has_entry(f"{path.rstrip('/')}/{log}", entry)), None
    )


def _expanded(work: Workspace, pattern: str, stated: str | None, lstat: Lstat) -> list[str]:
    if pattern == "-":
        return [work.copied(sys.stdin.buffer, "standard input")]
    if is_url(pattern := _plain(pattern)):
        return _remote(pattern, stated)
    if os.path.isfile(pattern):  # noqa: PTH113 (quicker, over thousands of files)
        return [pattern]
    path = Path(pattern)
    if path.is_dir():
        return _inside(path, stated)
    if path.exists() and not path.is_file():  # a pipe, which can be read only once
        with path.open("rb") as stream:
            return [work.copied(stream, pattern)]
    matches = _visible(glob.glob(os.fspath(path), recursive=True), os.fspath(path))  # noqa: PTH207
    is_file = {x: stat.S_ISREG(lstat(x).st_mode) or Path(x).is_file() for x in matches}
    files = [x for x in matches if is_file[x]]
    folders = [] if "**" in pattern else [x for x in matches if not is_file[x] and Path(x).is_dir()]
    files += [file for folder in folders for file in _inside(Path(folder), stated)]
    if not files:
        is_glob = glob.escape(pattern) != pattern
        raise HitmissError(
            f"No file matches {pattern}." if is_glob else f"{pattern} does not exist."
        )
    return files


def _visible(paths: Iterable[str], pattern: str) -> list[str]:
    """In order, those with no hidden file or folder in them that `pattern` does not ask for."""
    asked = [part for part in pattern.replace(os.sep, "/").split("/") if part.startswith(_HIDDEN)]

    @cache
    def is_visible(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        is_asked = not _is_hidden(name) or any(name == x or fnmatchcase(name, x) for x in asked)
        return is_asked and (not folder or is_visible(folder))

    return sorted(x for x in paths if is_visible(x.replace(os.sep, "/")))


def _is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN) and not (name[0] == "_" and "=" in name)


def _inside(folder: Path, stated: str | None) -> list[str]:
    def refuse(error: OSError) -> None:
        raise error

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        for name in (name for name in names if not name.startswith(_HIDDEN)):
            kind = format_by_ending(name)
            if "." not in name or (kind and stated in (None, kind)):
                files.append(f"{parent}{os.sep}{name}")
    if not files:
        raise HitmissError(f"The folder {folder} has no data files.")
    return sorted(files)


def _remote(url: str, stated: str | None) -> list[str]:
    kind = stated or format_by_ending(urlsplit(url).path)
    if url.startswith("http") or (kind and "*" not in url and not url.endswith("/")):
        return [url]
    if "*" not in url:
        url = f"{url.rstrip('/')}/**/*.{kind or 'parquet'}"
    if kind in (None, "parquet"):
        scan = pl.scan_parquet(
            url,
            hidden_file_prefix=_HIDDEN,
            include_file_paths="file",
            schema={},
            extra_columns="ignore",
            hive_partitioning=False,
        )
    else:
        scan = (pl.scan_ipc if kind == "arrow" else pl.scan_lines)(url, include_file_paths="file")
    if not (files := _visible(scan.select("file").unique().collect().to_series(), url)):
        raise HitmissError(f"No file matches {url}.")
    return files


def _distinct(work: Workspace, files: list[str], lstat: Lstat) -> list[str]:
    """Each file once, whatever path led to it. Hard links are different files."""
    real_folder = cache(os.path.realpath)
    first: dict[object, str] = {}
    for file in files:
        place: object = file
        if not is_url(file):
            status, real = lstat(file), file
            if stat.S_ISLNK(status.st_mode):
                status = os.lstat(real := os.path.realpath(file))
            folder, slash, name = real.rpartition(os.sep)
            place = real_folder(folder + slash), name
            work.watch(file, status)
        first.setdefault(place, file)
    return list(first.values())


def _refuse_unfinished(patterns: Sequence[str]) -> None:
    """A shell expands a glob before we see it, and knows nothing of these folders."""
    strays = [found for pattern in patterns if (found := _STRAY.search(pattern))]
    if 0 < len(strays) < len(patterns):
        raise HitmissError(
            f"{strays[0].string} is unfinished output, or a copy, in {strays[0][1]}. Leave it out, "
            "or pass a glob in quotes, which skips such folders."
        )


def _refuse_tables(folders: Iterable[str], has_entry: HasEntry) -> None:
    for folder in dict.fromkeys(above for x in folders for above in _upwards(x)):
        for kind, (log, entry, advice) in _LOGS.items():
            if has_entry(f"{folder}/{log}", entry):
                raise HitmissError(
                    f"{folder} is a table with a log ({kind}), so some of its files may be out of "
                    f"date. {advice}."
                )


def _upwards(folder: str) -> Iterator[str]:
    """A folder and those above it, other than partitions."""
    if folder.startswith("http"):  # which cannot be listed
        return
    folder = folder if is_url(folder) else os.path.realpath(folder).replace(os.sep, "/")
    while "/" in folder and not folder.endswith("/"):
        above, _, name = folder.rpartition("/")
        if "=" not in name:
            yield folder
        folder = above


def _has_entry(folder: str, pattern: str) -> bool:
    if not is_url(folder):
        return os.path.isdir(folder) and any(Path(folder).glob(pattern))  # noqa: PTH112
    try:
        return not pl.scan_lines(f"{folder}/{pattern}").head(1).collect().is_empty()
    except pl.exceptions.PolarsError, OSError:  # there is none, or we may not look so far up
        return False
