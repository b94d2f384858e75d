"""Small operations on a table of counts, which need no tally around it."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from hitmiss.frames import labels as rules
from hitmiss.options import Label
from hitmiss.tally.storage import HowCounted


def most_pairs(rows: int, groups: int, classes: int) -> int:
    """The size of a confusion matrix, as far as it can be told without counting its pairs."""
    return min(rows, groups * classes * classes)


def most_pairs_in(cells: pl.DataFrame, keys: Sequence[str]) -> int:
    """`most_pairs` of counts in either layout."""
    scored = scored_cells(cells)
    labels = scored["label"] if "label" in cells else scored["truth"].append(scored["prediction"])
    classes = labels.n_unique() - labels.has_nulls()
    groups = cells[keys[0]].n_unique() if len(keys) == 1 else cells.n_unique(keys) if keys else 1
    return most_pairs(int(cells["rows"].sum()), groups, classes)


def scored_cells(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.drop_nulls("truth") if "truth" in cells and cells["truth"].has_nulls() else cells


def unlabelled_cleared(cells: pl.DataFrame, how: HowCounted) -> pl.DataFrame:
    """Of rows that have lost their truth, only the number is kept."""
    is_scored = pl.col(how.labels[0]).is_not_null()
    return cells.with_columns(pl.col(x) * is_scored for x in how.amounts if x != "rows")


def either(condition: pl.Expr, yes: Label, no: Label, dtype: pl.DataType) -> pl.Expr:
    return (
        pl.when(condition)
        .then(rules.literal(yes, dtype))
        .when(~condition)
        .then(rules.literal(no, dtype))
    )


def with_types(cells: pl.DataFrame, types: dict[str, pl.DataType]) -> pl.DataFrame:
    changed = {key: dtype for key, dtype in types.items() if cells[key].dtype != dtype}
    return (
        cells.with_columns(pl.col(key).cast(t) for key, t in changed.items()) if changed else cells
    )
