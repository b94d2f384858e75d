"""Finding the caller's columns, and naming the results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import polars as pl

from hitmiss.errors import HitmissError, unknown
from hitmiss.fields import By, IntoColumn
from hitmiss.forks import check_not_forked
from hitmiss.frames.guards import plain_errors
from hitmiss.options import check_group_names, key_names, several

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def column(name: IntoColumn) -> pl.Expr:
    """A column by its exact name, even one that Polars would read as a pattern."""
    if isinstance(name, pl.Expr):
        return name
    if not isinstance(name, str):
        raise HitmissError(f"A column is a name or a Polars expression, not {type(name).__name__}.")
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


def described(name: IntoColumn) -> str:
    """A column as error messages call it."""
    if isinstance(name, pl.Expr):
        name = next(iter(name.meta.root_names()), "expression")
    return f'"{name}"'


class Selection(NamedTuple):
    """The columns that a verb needs, under standard names."""

    rows: pl.LazyFrame
    schema: pl.Schema
    by: list[str]

    @classmethod
    def of(cls, rows: pl.LazyFrame, schema: pl.Schema, by: list[str]) -> Selection:
        """A group key that is NaN is missing, like one that is null."""
        floats = [key for key in key_names(len(by)) if schema[key].is_float()]
        return cls(rows.with_columns(pl.col(floats).fill_nan(None)) if floats else rows, schema, by)

    @property
    def keys(self) -> list[str]:
        return key_names(len(self.by))


def select(frame: pl.DataFrame | pl.LazyFrame, by: By, **wanted: IntoColumn | None) -> Selection:
    lazy, groups = frame.lazy(), several(by)
    names = frame.collect_schema().names()
    for asked in (*wanted.values(), *groups):
        if isinstance(asked, str) and asked not in names:
            raise unknown("column", asked, names)

    keys = [key for group in groups for key in named_groups(lazy, group)]
    rows = lazy.select(
        *(key.alias(name) for name, (_, key) in zip(key_names(len(keys)), keys, strict=True)),
        *(column(asked).alias(name) for name, asked in wanted.items() if asked is not None),
    )
    return Selection.of(rows, rows.collect_schema(), [name for name, _ in keys])


def named_groups(frame: pl.LazyFrame, group: IntoColumn) -> list[tuple[str, pl.Expr]]:
    """The name and the expression of each group that one item of `by` stands for."""
    if isinstance(group, str):
        return [(group, column(group))]
    if len(outputs := frame.select(column(group)).collect_schema().names()) == 1:
        return [(outputs[0], group)]
    if group.meta.is_column_selection():
        return [(name, column(name)) for name in outputs]
    raise HitmissError(f"Give each computed group its own expression, not {group}.")


def tidy(
    table: pl.LazyFrame, by: Sequence[str], outputs: Sequence[str], order: Sequence[IntoColumn] = ()
) -> pl.LazyFrame:
    """Sort by group, then by `order` or as they stand, and give the groups their own names back."""
    check_group_names(by, outputs)
    keys = key_names(len(by))
    if keys or order:
        table = table.sort(*keys, *order, nulls_last=True, maintain_order=not order)
    return table.select(
        *(pl.col(k).alias(name) for k, name in zip(keys, by, strict=True)), *outputs
    )


def renamed(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """A table that starts with its groups, under their own names."""
    rest = table.columns[len(by) :]
    check_group_names(by, rest)
    table = table.clone()
    table.columns = [*by, *rest]
    return table


def like[F: (pl.DataFrame, pl.LazyFrame)](frame: F, result: pl.LazyFrame) -> F:
    """Lazy for a LazyFrame, collected for a DataFrame."""
    if isinstance(frame, pl.LazyFrame):
        return result
    check_not_forked()
    with plain_errors():
        return result.collect()
