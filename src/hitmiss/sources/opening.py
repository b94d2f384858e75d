"""From whatever the caller passed to a source."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from hitmiss.errors import HitmissError
from hitmiss.request import Request
from hitmiss.sources import kinds
from hitmiss.sources.kinds import frames, warehouses
from hitmiss.sources.listing import list_files
from hitmiss.sources.registry import FORMATS, OBJECTS
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace

for module in pkgutil.iter_modules(kinds.__path__):
    import_module(f"{kinds.__name__}.{module.name}")


def open_source(work: Workspace, given: Any, request: Request, format: str | None) -> Source:
    if isinstance(given, list | tuple) and len(given) == 1:
        [given] = given
    if request.connection is not None:
        if not isinstance(given, str):
            raise HitmissError(
                "With `connection`, every table is a name or a query there. To join in a "
                "warehouse, pass a query as the table."
            )
        return warehouses.connected(work, request.connection, given, request.dialect)
    for recognises, opener in OBJECTS:
        if recognises(given):
            return opener(work, given, request)
    if isinstance(given, Mapping):
        return frames.of_mapping(work, given)
    is_column = hasattr(type(given), "__array__") and not hasattr(type(given), "columns")
    if hasattr(given, "__arrow_c_stream__") and not is_column:  # last: most tables are streams too
        return frames.ArrowStream(work, given)
    paths = given if isinstance(given, list | tuple) else [given]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        files, kind = list_files(work, [os.fspath(path) for path in paths], format)
        return FORMATS[kind].open(work, files, request)
    if frame := frames.of_other_library(work, given):
        return frame
    raise HitmissError(
        f"Cannot read a {type(given).__name__}. Pass a path, a glob, a folder, a list of paths, "
        "a Polars, pandas, Arrow, DuckDB or Spark table, a dict of columns, or counts from "
        "hm.count. Arrays go by keyword, as in hm.evaluate(truth=y, prediction=p)."
    )
