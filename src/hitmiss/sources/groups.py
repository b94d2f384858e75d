"""The groups of saved counts, as a filter or a time bucket would see them among rows."""

from __future__ import annotations

import polars as pl

from hitmiss.errors import HitmissError, listing
from hitmiss.fields import Field
from hitmiss.frames.labels import is_text
from hitmiss.sources.conditions import Condition
from hitmiss.sources.source import Table, spilled
from hitmiss.sources.text_cells import TextCells
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB


def passing(
    groups: pl.DataFrame, where: str | pl.Expr, work: Workspace, from_text: bool
) -> pl.Series:
    """Whether each group meets the condition."""
    import duckdb

    try:
        if isinstance(where, pl.Expr):
            found = groups.with_row_index(row := _free(groups)).filter(where)[row]
        else:
            found = _rows_where(groups, where, work, from_text)
    except (duckdb.BinderException, pl.exceptions.ColumnNotFoundError) as error:
        raise HitmissError(
            "These are counts, not rows, so `where` can only choose among their groups: "
            f"{listing(groups.columns)}. {str(error).splitlines()[0]}"
        ) from error
    return pl.int_range(len(groups), dtype=pl.UInt32, eager=True).is_in(found.implode())


def as_times(text: pl.Series, work: Workspace) -> pl.Series:
    """As the timestamps of a text file are read."""
    table = _spilled(work, text.alias("hm_text").to_frame(), "hm_row")
    [time] = _cells(table).parsed({"hm_text": "time"}, {"hm_text": text.name}).values()
    return table.run(f"SELECT {time} FROM {table.source} ORDER BY hm_row").to_series()


def _rows_where(groups: pl.DataFrame, where: str, work: Workspace, from_text: bool) -> pl.Series:
    condition, row = Condition(work, where, groups.schema), _free(groups)
    table = _spilled(work, groups, row)
    fields = {DUCKDB.identifier(name): Field((name,)) for name in groups.columns}
    untyped = {
        x: condition.literals(field)
        for x, field in fields.items()
        if from_text and field in condition.fields and is_text(groups.schema[field.name])
    }
    names = {x: field.name for x, field in fields.items()}
    typed = _cells(table).as_compared(untyped, names)
    columns = ", ".join(f"{typed.get(x, x)} AS {x}" for x in fields)
    kept = table._replace(source=f"(SELECT {row}, {columns} FROM {table.source})").filtered(where)
    return table.run(f"SELECT {row} FROM {kept.source}").to_series()


def _cells(table: Table) -> TextCells:
    return TextCells(table, (), has_commas=False)


def _spilled(work: Workspace, rows: pl.DataFrame, row: str) -> Table:
    """With each row's number, and what `TextCells` asks of it."""
    return spilled(work, rows.with_row_index(row).with_columns(hm_comma=False).lazy())


def _free(groups: pl.DataFrame) -> str:
    return "hm_row" + "_" * max(map(len, groups.columns))
