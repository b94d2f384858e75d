"""The tuned path: counting small codes for the values, a batch of rows to a thread.

It only counts: the label rules and the scoring are Polars' as always.
"""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa

from hitmiss.engines.native.batches import FrameBatches, ParquetBatches
from hitmiss.engines.native.buffers import Floats, null_places, values_of
from hitmiss.engines.native.codebooks import Codebook, Declined
from hitmiss.engines.native.dense import DenseCounts
from hitmiss.frames import labels as rules
from hitmiss.sources.parquet import ParquetFiles
from hitmiss.sources.plan import Plan
from hitmiss.sources.workspace import threads

Batches = FrameBatches | ParquetBatches
_EXACT = 1 << 53


def count_codes(
    rows: ParquetFiles | pl.DataFrame, plan: Plan, *, keep_pairs: bool
) -> pl.DataFrame | None:
    """Counts in either layout of `frames.counting`, or None if another engine should count."""
    names = [x.name for x in (*plan.counted.values(), plan.weight) if x]
    batches: Batches
    try:
        if isinstance(rows, ParquetFiles):
            batches = ParquetBatches(rows, names)
        else:
            batches = FrameBatches(rows, names)
        counts = _count(batches, plan, keep_pairs=keep_pairs)
        if not keep_pairs:
            counts.fold()
        cells = counts.frame(plan.keys, ["truth", *plan.predictions])
        return _typed(cells, batches, plan) if len(cells) else None
    except Declined:
        return None


def _count(batches: Batches, plan: Plan, *, keep_pairs: bool) -> DenseCounts:
    books = [Codebook(of_labels=False) for _ in plan.by]
    books += [Codebook(of_labels=True)] * (1 + len(plan.predictions))
    stop = threading.Event()

    def work() -> DenseCounts:
        counts = DenseCounts(books, weighted=bool(plan.weight), keep_pairs=keep_pairs)
        try:
            for batch in batches:
                if stop.is_set():
                    break
                counts.add(batch[: len(books)], _weights(batch[-1]) if plan.weight else None)
            counts.flush()
        except BaseException:
            stop.set()
            raise
        return counts

    with ThreadPoolExecutor(threads()) as pool:
        try:
            total, *others = (x.result() for x in [pool.submit(work) for _ in range(threads())])
        finally:
            stop.set()
    for other in others:
        total.absorb(other)
    return total


def _weights(array: pa.Array) -> Floats:
    """As `frames.labels.as_weight`: a bad weight becomes NaN."""
    array = array.cast(pa.float64(), safe=False)
    weights = values_of(array, np.float64)
    if array.null_count or not weights.min() >= 0:  # the least of NaN and anything is NaN
        weights = np.where(weights >= 0, weights, np.nan)
    if array.null_count:
        weights[null_places(array)] = np.nan
    return weights


def _typed(cells: pl.DataFrame, batches: Batches, plan: Plan) -> pl.DataFrame:
    """The groups and labels in the types of their columns."""

    def common(*names: str) -> pl.DataType:
        return _common_type({dtype for name in names for dtype in batches.types[name]})

    dtype = common(plan.truth.name, *(x.name for x in plan.predictions.values()))
    labels = [cells[x] for x in ("label", "truth", *plan.predictions) if x in cells]
    if dtype.is_float() and not all(x.is_between(-_EXACT, _EXACT).all() for x in labels):
        raise Declined  # as floats, some of these integers would be one class
    groups = zip(plan.keys, (x.name for x in plan.by), strict=True)
    return cells.with_columns(
        *(batches.restored(name, cells[key]).cast(common(name)).alias(key) for key, name in groups),
        *(x.cast(dtype) for x in labels),
    )


def _common_type(types: set[pl.DataType]) -> pl.DataType:
    first, *others = types - {pl.Null()} or types
    return rules.label_type({str(t): t for t in (first, *others)}) if others else first
