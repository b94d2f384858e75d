"""The report's formats. Each writer's libraries load only when it is asked for."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args

from hitmiss.errors import HitmissError
from hitmiss.options import one_of
from hitmiss.report.findings import Findings

Format = Literal["table", "json", "csv", "markdown", "html"]
_WRITERS = {
    "table": "terminal",
    "json": "data",
    "csv": "data",
    "markdown": "markdown",
    "html": "page",
}
_ENDINGS: dict[str, Format] = {
    ".txt": "table",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
}


def format_of(path: str | os.PathLike[str]) -> Format:
    if found := _ENDINGS.get(Path(path).suffix.lower()):
        return found
    raise HitmissError(
        f"No format goes by the name {path}. Use {', '.join(_ENDINGS)}, or give --format."
    )


def write(findings: Findings, kind: Format) -> str:
    one_of("format", kind, get_args(Format))
    text: str = getattr(import_module(f"hitmiss.report.{_WRITERS[kind]}"), f"as_{kind}")(findings)
    return text
