"""Which parts of the present's `where` a history is held to as well."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from hitmiss.errors import HitmissError, extra, listing
from hitmiss.fields import Field, Scan
from hitmiss.frames.labels import is_text
from hitmiss.results.matching import are_times
from hitmiss.sources.conditions import Condition
from hitmiss.sources.failures import reading
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.naming import Schema, lookup, type_of
from hitmiss.sources.source import Source

type Filter = str | pl.Expr | None
_SAMPLE = 100
_OWN_FILTER = "give the history a filter of its own, with `against_where` (--against-where)"


class _Part(NamedTuple):
    condition: str | pl.Expr
    fields: list[Field]


def chooses_a_time(where: Filter, source: Source) -> bool:
    parts = [] if where is None else _parts(where, source)
    return any(_is_time(field, source) for part in parts for field in part.fields)


def carried_over(
    where: Filter, present: Source, history: Source, *, is_shared: bool
) -> tuple[Filter, list[str]]:
    """The history's filter, and notes on what it lacks.

    The parts on time only choose the present. A history that `is_shared` gets the other rows.
    """
    if where is None:
        return None, []
    parts, kept, of_time, notes = _parts(where, present), [], [], []
    for part in parts:
        others = [x.name for x in part.fields if not _is_time(x, present)]
        lacking = listing([x for x in others if not lookup(x, schema_of(history))])
        if len(others) < len(part.fields):
            of_time.append(part.condition)
            notes += [
                f"A part of `where` tests {listing(others)} together with a time, so the history "
                f"is not held to it. If the two must be alike in that, {_OWN_FILTER}."
            ] * bool(others)
        elif not lacking:
            kept.append(part.condition)
        elif isinstance(history, SavedCounts):
            notes.append(
                f"The history's counts have no group {lacking}, so that part of `where` is not "
                "applied to them. They are comparable only if they were counted with it."
            )
        else:
            raise HitmissError(
                f"The history lacks {lacking}, which `where` tests. Add it, or {_OWN_FILTER}."
            )
    if len(kept) == len(parts):
        return where, notes
    if is_shared:
        chosen = _all(of_time)
        if isinstance(chosen, pl.Expr):
            kept.append(~chosen)
        else:
            kept.append(f"NOT ({chosen})" if len(of_time) > 1 else f"NOT {chosen}")
    return _all(kept) if kept else None, notes


def _all(conditions: list[str | pl.Expr]) -> str | pl.Expr:
    if isinstance(conditions[0], str):
        return " AND ".join(map(str, conditions))
    return pl.all_horizontal(conditions)


def spoken(where: Filter) -> str:
    """On one line."""
    return " ".join(str(where).replace("\n)", ")").split())


def schema_of(source: Source) -> Schema:
    """Of counts, only the groups."""
    if not isinstance(source, SavedCounts):
        return source.schema
    how, cells = source.tallies[0].how, source.tallies[0].cells
    return {name: cells.schema[key] for name, key in zip(how.by, how.keys, strict=True)}


def _parts(where: str | pl.Expr, source: Source) -> list[_Part]:
    schema = schema_of(source)

    def found(names: list[str]) -> list[Field]:
        return [field for name in dict.fromkeys(names) if (field := lookup(name, schema))]

    if isinstance(where, pl.Expr):
        return [_Part(x, found(x.meta.root_names())) for x in _conjuncts(where)]
    if (dialect := source.dialect.name) == "duckdb":
        return [_Part(x.sql, x.fields) for x in Condition(source.work, where, schema).parts()]
    sqlglot = extra("sqlglot", "sql")
    try:
        whole = sqlglot.parse_one(where, dialect).unnest()
    except sqlglot.errors.SqlglotError:
        raise HitmissError(f"Cannot tell the parts of `where` apart, so {_OWN_FILTER}.") from None
    return [
        _Part(
            f"({part.sql(dialect, comments=False)})",
            found([".".join(x.name for x in c.parts) for c in part.find_all(sqlglot.exp.Column)]),
        )
        for part in (whole.flatten() if isinstance(whole, sqlglot.exp.And) else [whole])
    ]


def _conjuncts(condition: pl.Expr) -> list[pl.Expr]:
    inputs = condition.meta.pop()
    for sides in (inputs, inputs[::-1]):
        forms = [pl.all_horizontal(sides)] if sides else []
        forms += [sides[0] & sides[1]] if len(sides) == 2 else []
        if any(map(condition.meta.eq, forms)):
            return [part for side in sides for part in _conjuncts(side)]
    return [condition]


def _is_time(field: Field, source: Source) -> bool:
    """By its type or, if that is text, by its first values."""
    if isinstance(source, SavedCounts):
        how, cells = source.tallies[0].how, source.tallies[0].cells
        return are_times(cells[how.keys[how.by.index(field.name)]])
    source, field = source.holder(field)
    dtype, scan = type_of(field, source.schema) or pl.Null(), Scan((field,))
    if not (is_text(dtype) or dtype == pl.Unknown):
        return isinstance(dtype, pl.Date | pl.Datetime)
    with reading(source.work, ""):
        if source.home == "polars":
            from hitmiss.engines.polars import standard_rows

            rows = standard_rows(source.read(scan), {"x": field}).drop_nulls().head(_SAMPLE)
            return are_times(rows.collect().to_series())
        table = source.table(scan)
        x = table.dialect.identifier(*field.path)
        found = table.run(f"SELECT {x} FROM {table.source} WHERE {x} IS NOT NULL LIMIT {_SAMPLE}")
        return are_times(found.to_series())
