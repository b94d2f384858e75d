"""The kinds of source. A module in `kinds` adds itself with one of these decorators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from hitmiss.request import Request
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace

Opener = Callable[[Workspace, Any, Request], Source]


class FileFormat(NamedTuple):
    open: Opener
    starts: tuple[bytes, ...]


FORMATS: dict[str, FileFormat] = {}
ENDINGS: dict[str, str] = {}
OBJECTS: list[tuple[Callable[[Any], bool], Opener]] = []


def reads_files[F: Opener](
    name: str, *endings: str, starts: tuple[bytes, ...] = ()
) -> Callable[[F], F]:
    """Files with these endings or, failing that, first bytes. The opener gets a list of them."""

    def register(opener: F) -> F:
        FORMATS[name] = FileFormat(opener, starts)
        ENDINGS.update(dict.fromkeys((name, *endings), name))
        return opener

    return register


def reads_tables[F: Opener](name: str) -> Callable[[F], F]:
    """Tables with a log, which `listing` recognises. The opener gets a list of one location."""

    def register(opener: F) -> F:
        FORMATS[name] = FileFormat(opener, ())
        return opener

    return register


def reads[F: Opener](recognises: Callable[[Any], bool]) -> Callable[[F], F]:
    """Whatever the caller passed that `recognises` accepts."""

    def register(opener: F) -> F:
        OBJECTS.append((recognises, opener))
        return opener

    return register


def made_by(library: str, having: str) -> Callable[[Any], bool]:
    """Recognises a library's objects by an attribute, without importing the library."""

    def recognises(given: Any) -> bool:
        modules = (kind.__module__.partition(".")[0].lstrip("_") for kind in type(given).__mro__)
        return library in modules and hasattr(type(given), having)

    return recognises
