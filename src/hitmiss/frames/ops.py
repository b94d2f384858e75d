"""Formulas as Polars expressions."""

from __future__ import annotations

from functools import cache

import polars as pl


class PolarsOps:
    def ratio(self, top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
        return pl.when(bottom != 0).then(top / bottom)

    def sqrt(self, x: pl.Expr) -> pl.Expr:
        return x.sqrt()

    def log(self, x: pl.Expr) -> pl.Expr:
        return x.log()

    def least(self, x: pl.Expr, y: pl.Expr | float) -> pl.Expr:
        return pl.min_horizontal(x, y)

    def greatest(self, x: pl.Expr, y: pl.Expr | float) -> pl.Expr:
        return pl.max_horizontal(x, y)

    def fill(self, x: pl.Expr, default: pl.Expr | float) -> pl.Expr:
        return x.fill_null(default)

    def known(self, x: pl.Expr) -> pl.Expr:
        return x.is_not_null().cast(pl.Float64)


OPS = PolarsOps()


@cache
def byte(value: int) -> pl.Expr:
    """Bytes are quick to make and to group by, and Polars adds them up as Int64."""
    return pl.lit(value, pl.Int8)


def count(condition: pl.Expr) -> pl.Expr:
    """How many rows meet a condition. A sum of booleans wraps at 2^32, and a cast is slow."""
    return pl.when(condition).then(byte(1)).otherwise(byte(0)).sum()


def amount(condition: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    """The number of rows that meet a condition, or their weight."""
    return count(condition) if weight is None else pl.when(condition).then(weight).sum()


def field(name: str) -> pl.Expr:
    """Inside `list.eval`, a field of the list's structs."""
    return pl.element().struct.field(name)


def of_aggregates(formula: pl.Expr, aggregates: dict[str, pl.Expr]) -> pl.Expr:
    """A formula that has them as its `field`s. Else Polars would work one out at each mention."""
    named = pl.struct(x.alias(name) for name, x in aggregates.items())
    return pl.list([named]).list.eval(formula).list.first()


def per_group(x: pl.Expr, keys: list[str]) -> pl.Expr:
    return x.over(keys) if keys else x


def aggregate(frame: pl.LazyFrame, keys: list[str], *x: pl.Expr, **named: pl.Expr) -> pl.LazyFrame:
    """A row per group; without keys, one row even for an empty frame."""
    return frame.group_by(keys).agg(*x, **named) if keys else frame.select(*x, **named)


def barely_optimised() -> pl.QueryOptFlags:
    """For our own plans over tables in memory, where optimising takes longer than it saves."""
    return pl.QueryOptFlags.none(projection_pushdown=True)


def at_once(query: pl.LazyFrame) -> pl.DataFrame:
    """Run a query on rows in memory. The streaming engine takes half a millisecond to start."""
    return query.collect(engine="in-memory", optimizations=barely_optimised())


def joined(left: pl.DataFrame, right: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    """`left` with more columns, from a table that has at most one row for each of its rows."""
    if not on:
        return left.hstack(right)
    right = right.cast({name: left.schema[name] for name in on}, strict=False)
    return left.join(right, on=on, how="left", nulls_equal=True, maintain_order="left")
