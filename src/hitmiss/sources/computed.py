"""A source with the caller's Polars expressions worked into it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan
from hitmiss.sources.joins import Joined
from hitmiss.sources.kinds.frames import Frame
from hitmiss.sources.naming import find
from hitmiss.sources.source import Source


def with_expressions(
    source: Source, kept: Iterable[Field], computed: Mapping[str, pl.Expr], where: object
) -> Source:
    """The rows that pass `where`, with the `kept` fields and the `computed` columns."""
    if source.is_text:
        raise HitmissError(
            "Polars expressions need typed columns. Pass pl.scan_csv(...) or the like."
        )
    if isinstance(source, Joined):
        raise HitmissError(
            "With a second table, give column names and an SQL `where`, not Polars expressions. "
            "Compute the columns on either table first."
        )
    conditions = [where] if isinstance(where, pl.Expr) else []
    expressions = [*computed.values(), *conditions]
    names = [name for x in expressions for name in x.meta.root_names()]
    if any(x.meta.has_multiple_outputs() for x in expressions):
        names += source.schema
    fields = dict.fromkeys([*kept, *(find(name, source.schema) for name in names)])
    scan = Scan(tuple(fields), where=where if isinstance(where, str) else None)
    rows = source.frame(scan)
    rows = rows.filter(conditions) if conditions else rows
    return Frame(source.work, rows.with_columns(**computed), source.files, source.kind)
