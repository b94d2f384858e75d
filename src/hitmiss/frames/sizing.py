"""Whether a lazy table's (truth, prediction) pairs can be counted in little memory.

Polars adds up some tens of thousands of keys in place, and rows with other keys wait in memory.
So pairs are for tables that are small, or that have few of them. A table's plan tells which tables
are small and which are cheap to sample. A plan that is not recognised is neither.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

import polars as pl

Query = Callable[[pl.LazyFrame], pl.LazyFrame]
SMALL_BYTES = 1 << 29
FEW_PAIRS = 1 << 15
SAMPLE_ROWS = 1 << 14
SLICE_ROWS = 1 << 25

_PLAIN_STEP = re.compile(
    r"\s*(SELECT |WITH_COLUMNS|\[|FILTER |FROM$|PROJECT |ESTIMATED ROWS|(Parquet|Ipc) SCAN|DF \[)"
)


def cheaper(rows: pl.LazyFrame, keys: Sequence[str], by_pairs: Query, flat: Query) -> pl.LazyFrame:
    """One of two queries over `rows` for the same class counts. No row is read until it runs."""
    plan = rows.explain(optimized=False)
    if ".explode(" in plan or not all(map(_PLAIN_STEP.match, plan.splitlines())):
        return flat(rows)
    if re.search(r"^\s*DF \[", plan, re.MULTILINE):  # in memory anyway
        return by_pairs(rows)
    schema = rows.collect_schema()
    width = sum(16 if schema[x] == pl.String else 8 for x in (*keys, "truth", "prediction"))
    if (size := re.search(r"ESTIMATED ROWS: (\d+)", plan)) and int(size[1]) * width <= SMALL_BYTES:
        return by_pairs(rows)
    sample = rows.head(SAMPLE_ROWS)
    # Behind a filter or a window, the first rows could take as long as all of them.
    if f"SLICE: Positive {{ offset: 0, len: {SAMPLE_ROWS} }}" not in sample.explain():
        return flat(rows)
    distinct = [
        pl.col("truth", "prediction").n_unique(),
        *([pl.struct(keys).n_unique()] if keys else []),
    ]

    def counted() -> pl.DataFrame:
        is_few = math.prod(sample.select(distinct).collect().row(0)) <= FEW_PAIRS
        return by_pairs(rows).collect() if is_few else _in_slices(rows, keys, flat)

    return pl.defer(counted, schema=flat(rows).collect_schema())


def _in_slices(rows: pl.LazyFrame, keys: Sequence[str], count: Query) -> pl.DataFrame:
    """However many classes there are, only one slice's rows can wait in memory."""
    total, done = count(rows.head(SLICE_ROWS)).collect(), SLICE_ROWS
    while total["rows"].sum() == done:
        more = count(rows.slice(done, SLICE_ROWS)).collect()
        total, done = pl.concat([total, more]).group_by(*keys, "label").sum(), done + SLICE_ROWS
    return total
