"""Refusing an id column passed as a label or a group, before it fills the memory."""

from __future__ import annotations

import math

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.sources.plan import Plan
from hitmiss.sources.source import Source, standard_rows

MAX_DISTINCT = 1_000_000
# The most combinations of group, truth and prediction that are ever brought into memory,
# and the most that are kept when nothing needs them.
MAX_PAIRS = 20_000_000
FEW_PAIRS = 5_000_000
_FIRST_PROBE = 1 << 14
# Polars adds up about this many keys in place. Rows with other keys wait in memory.
_HOT_KEYS = 1 << 16


class OverLimit(HitmissError):
    """The input as a whole is too varied; no one file is to blame."""


def probe(source: Source, plan: Plan, limit: int) -> bool:
    """Look at ever more of the first rows, for as long as new values keep turning up.

    True if there seem to be few enough pairs for Polars to count them in flat memory.
    """
    if source.is_small or source.engine == "warehouse":
        return source.is_small
    rows, before = _FIRST_PROBE, 0
    while True:
        found = _distinct(source, plan, rows)
        _refuse(found, plan, limit)
        most = max(found.values())
        if most <= rows // 128 or most < 2 * before:
            return math.prod(found.values()) <= _HOT_KEYS
        rows, before = rows * 4, most


def check(counts: pl.DataFrame, plan: Plan, limit: int) -> None:
    if len(counts) > limit:
        found = {
            name: counts[name].n_unique() for name in (*plan.counted, "label") if name in counts
        }
        _refuse(found, plan, limit)


def too_many_pairs() -> OverLimit:
    return OverLimit(
        f"There are more than {MAX_PAIRS:,} combinations of group, truth and prediction. Group by "
        "fewer columns or, for Parquet, leave out the matrix (--no-matrix) and the intervals."
    )


def _distinct(source: Source, plan: Plan, rows: int) -> dict[str, int]:
    if source.engine == "polars" and not plan.where:
        head = standard_rows(source.frame(plan), plan.counted).head(rows)
        return head.select(pl.all().n_unique()).collect().row(0, named=True)
    from hitmiss.sql.query import as_sql

    table = source.table(plan)
    values = ", ".join(f"{as_sql(table.dialect, x)} AS {name}" for name, x in plan.counted.items())
    head_sql = f"SELECT {values} FROM {table.source} LIMIT {rows}"
    return table.run(f"SELECT count(DISTINCT COLUMNS(*)) FROM ({head_sql})").row(0, named=True)


def _refuse(found: dict[str, int], plan: Plan, limit: int) -> None:
    for role, distinct in found.items():
        if distinct > limit:
            values = (
                [plan.counted[role]]
                if role != "label"
                else [plan.truth, *plan.predictions.values()]
            )
            names = " or ".join(f'"{value.name}"' for value in values)
            raise OverLimit(
                f"Column {names} has more than {limit:,} distinct values, so it looks like an id "
                "or a score, not a class or a group. If it is one, raise --max-distinct."
            )
