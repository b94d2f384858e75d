"""What does the arithmetic on a table of counts: NumPy, or one of Polars' two engines."""

from __future__ import annotations

import itertools
import sys
from typing import cast

import polars as pl

from hitmiss.frames.labels import is_number, is_text
from hitmiss.frames.ops import at_once, barely_optimised
from hitmiss.tally.storage import HowCounted

# Beyond this many, Polars folds pairs in less memory.
MOST_PAIRS = 500_000
_MANY_CLASSES, _SAMPLE = 3000, 1500
_FEW_CELLS = 4000
# A product of four larger sums would overflow to NaN, which NumPy's formulas take for null.
_MOST_WEIGHT = 1e70
# Importing NumPy takes as long as it saves in this many small steps, or in one on this many cells.
_STEPS_WORTH_NUMPY, _CELLS_WORTH_NUMPY = 60, 1_000_000
_steps = itertools.count()


def collected(query: pl.LazyFrame, cells: int) -> pl.DataFrame:
    """Run a query on a table of this many counts."""
    if cells < _FEW_CELLS:
        return at_once(query)
    return query.collect(engine="streaming", optimizations=barely_optimised())


def _is_numpy_worth_it(cells: int) -> bool:
    """A process that runs one small job is done sooner if it never imports NumPy."""
    return (
        "numpy" in sys.modules or cells >= _CELLS_WORTH_NUMPY or next(_steps) >= _STEPS_WORTH_NUMPY
    )


def suits_arrays(cells: pl.DataFrame, how: HowCounted) -> bool:
    types = {name: pl.Float64 if x else pl.Int64 for name, x in how.amounts.items()}
    scored = (name for name in types if name not in how.squares)
    return (
        (how.layout == "classes" or len(cells) <= MOST_PAIRS)
        and all(cells[name].dtype == dtype for name, dtype in types.items())
        and not (how.weighted and any(float(cells[name].sum()) > _MOST_WEIGHT for name in scored))
        and all(_is_plain(cells[key].dtype) for key in how.keys)
        and not _is_mostly_sorting(cells[how.labels[0]], how)
        and _is_numpy_worth_it(len(cells))
    )


def _is_plain(dtype: pl.DataType) -> bool:
    return is_text(dtype) or is_number(dtype) or dtype.is_temporal() or dtype == pl.Null


def _is_mostly_sorting(labels: pl.Series, how: HowCounted) -> bool:
    """Whether the work is to put very many classes in order, which Polars does in one step."""
    if labels.count() <= _MANY_CLASSES:
        return False
    if how.layout == "classes" and not how.by:
        return True
    if isinstance(labels.dtype, pl.Categorical | pl.Enum):
        return False
    if labels.dtype.is_integer() and cast(int, labels.max()) - cast(int, labels.min()) < len(
        labels
    ):
        return False
    some = labels.gather_every(min(len(labels) // _SAMPLE, 31))
    return 2 * some.n_unique() > len(some)
