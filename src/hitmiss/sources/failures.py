"""Turning an engine's failure into a short message that names the file and hides credentials."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from hitmiss.errors import HitmissError, no_room
from hitmiss.frames.guards import plain_errors
from hitmiss.redaction import masked, redacted
from hitmiss.sources.workspace import Workspace

_ENGINES = ("polars", "duckdb", "_duckdb", "pyarrow", "fastexcel", "_fastexcel", "_csv")
_ENCODING = (
    "The text is not UTF-8. Name its encoding, as in --encoding cp1252 or --encoding utf-16."
)
# Where an engine stops describing the cause and starts on its plan or its own options.
_TRAILER = re.compile(
    r"\n\s*(LINE \d+:|Possible (fixes|Solution)|Resolved plan|This error occurred|The search space"
    r"|Try |JVM stacktrace|Stack trace|\tat |file = )"
)
_NO_ROOM = re.compile(
    "No space left on device|Disk quota exceeded|File too large|failed to offload data block"
)


class ReadError(HitmissError):
    """A failure whose message already says where it happened."""


def cause(error: BaseException, urls: Sequence[str] = ()) -> str | None:
    """What went wrong, if `error` comes from bad input and not from a bug."""
    if isinstance(error, UnicodeError) or re.search(r"(?i)invalid (unicode|utf-?8)", str(error)):
        return _ENCODING
    if "CSV Parser state machine" in str(error):
        return "Cannot parse the CSV. If it mixes line ends, --encoding utf-8 evens them out."
    ours = isinstance(error, HitmissError | OSError | MemoryError)
    foreign = type(error).__module__.startswith(_ENGINES) or isinstance(
        error, pl.exceptions.PanicException
    )
    if not (ours or foreign):
        return None
    if not isinstance(error, HitmissError) and (found := _NO_ROOM.search(str(error))):
        return str(no_room(found[0]))
    text = _TRAILER.split(redacted(str(error), urls))[0].removeprefix("Invalid Input Error: ")
    return " ".join(text.split())[:1500] or type(error).__name__


@contextmanager
def reading(work: Workspace, name: str | Callable[[BaseException], str] = "") -> Iterator[None]:
    """Raise any failure to read as a `HitmissError` that starts with the input's name."""
    try:
        with plain_errors():
            yield
    except BaseException as error:
        if (text := cause(error, work.urls)) is None:
            raise
        where = (
            "" if isinstance(error, ReadError) else name if isinstance(name, str) else name(error)
        )
        where = redacted(where, work.urls)
        text = f"{where}: {text}" if where and where not in text else text
        for path, alias in reversed(work.aliases.items()):
            text = text.replace(path, masked(alias))
        # Not chained: the engine's own message may hold credentials.
        raise ReadError(text) from None


def culprit(files: Sequence[str], attempt: Callable[[Sequence[str]], object]) -> str:
    """The first file that fails by itself, found by halving. Empty if they fail only together."""

    def fails(some: Sequence[str]) -> bool:
        try:
            attempt(some)
        except BaseException as error:
            if cause(error) is None:
                raise
            return True
        return False

    suspects = files
    if len(suspects) == 1:
        return suspects[0]
    while len(suspects) > 1:
        half = suspects[: len(suspects) // 2]
        suspects = half if fails(half) else suspects[len(half) :]
    return suspects[0] if suspects and fails(suspects) else ""
