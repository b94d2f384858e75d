"""A column that several tables of a join have. A row takes it from the first that has a value."""

from __future__ import annotations

from collections.abc import Sequence

from hitmiss.fields import Field
from hitmiss.frames.labels import is_number, is_text
from hitmiss.sources.joins.keys import Key
from hitmiss.sources.source import Table
from hitmiss.sql.dialects import DUCKDB


def are_alike(copies: Sequence[Key], *, is_amount: bool = False) -> bool:
    """Whether the copies can be mixed as they are. Only an amount may be rounded to a float."""
    types = {x.dtype for x in copies}
    return len(types) == 1 or (is_amount and all(map(is_number, types)))


def first_known(copies: Sequence[Key]) -> str:
    """SQL for the value, in the first copy's type unless all are numbers."""
    first, *others = map(_sql, copies)
    if not all(is_number(x.dtype) for x in copies):
        exact = (_read_as(x, copies[0]) for x in copies[1:])
        others = [f"cast_to_type({x}, {first})" for x in exact]
    return f"coalesce({', '.join([first, *others])})"


def kept_apart(copies: Sequence[Key], name: str) -> tuple[list[Key], dict[str, str]]:
    """A column for each copy, and its SQL by name. It is null where an earlier one has a value."""
    columns, items, is_open = [], {}, "true"
    for i, copy in enumerate(copies):
        items[own := f"{name}_{i}"] = f"CASE WHEN {is_open} THEN {_sql(copy)} END"
        columns.append(copy._replace(field=Field((own,), copy.field.name)))
        is_open += f" AND {_sql(copy)} ISNULL"
    return columns, items


def reconciled(rows: Table, columns: Sequence[Key]) -> str:
    """SQL for the value of columns that were `kept_apart`. Those in use must match as keys do."""
    counts = ", ".join(f"count({_sql(x)})" for x in columns)
    filled = rows.run(f"SELECT {counts} FROM {rows.source}").row(0)
    used = [x for x, count in zip(columns, filled, strict=True) if count] or columns[:1]
    exact = (
        map(_sql, used)
        if are_alike(used)
        else (x.against(y for y in used if y is not x) for x in used)
    )
    return f"coalesce({', '.join(exact)})"


def _read_as(copy: Key, first: Key) -> str:
    """A plain cast would round the text 1.5 to the integer 2."""
    if is_text(copy.dtype) and not is_text(first.dtype):
        return copy._replace(nulls=copy.nulls or ()).against([first])
    return _sql(copy)


def _sql(copy: Key) -> str:
    return DUCKDB.identifier(*copy.field.path)
