"""The threads of the native engine. It only counts: the label rules are applied afterwards."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa

from hitmiss.engines.native.codebooks import Codebook
from hitmiss.engines.native.dense import DenseCounts
from hitmiss.engines.plan import Plan, Route
from hitmiss.fields import Bucket, Roles, Value
from hitmiss.frames import labels as rules
from hitmiss.frames.counting import Weights
from hitmiss.sources.buffers import Floats, pooled, validity, values_of
from hitmiss.sources.source import Batches, Declined, Source
from hitmiss.sources.workspace import threads

_EXACT = 1 << 53


def count(source: Source, plan: Plan, route: Route) -> pl.DataFrame:
    roles = plan.roles
    names = [_name(x) for x in (*roles.counted.values(), roles.weight) if x]
    try:
        batches = source.batches(roles.counted_scan(), names)
        most_pairs = plan.most_pairs if route.layout == "either" else None
        counts = _count(batches, plan, most_pairs, decodes=bool(source.files))
    except (pa.ArrowException, OSError):  # the fallback reads it, or says what is wrong with it
        raise Declined from None
    counts.fold_if_many()
    if (cells := counts.frame(roles.keys, ["truth", *roles.predictions])).is_empty():
        raise Declined  # with no values, there is nothing to tell the types by
    cells = _typed(cells, batches, roles)
    if "label" in cells and roles.weight_name:
        return cells.filter(rules.sound_weights(pl.col("tp") + pl.col("fn"), roles.weight_name))
    return cells


def _name(value: Value) -> str:
    """As `by` would be given it."""
    return f"{value.field.name}:{value.unit}" if isinstance(value, Bucket) else value.name


def _count(batches: Batches, plan: Plan, most_pairs: int | None, *, decodes: bool) -> DenseCounts:
    roles = plan.roles
    books = [Codebook(of_labels=False) for _ in roles.by]
    books += [Codebook(of_labels=True)] * (1 + len(roles.predictions))
    stop = threading.Event()
    # Counting makes many short calls, and threads that do so at once trade the interpreter lock
    # at each. So half of them count while the others decode, which hardly needs that lock.
    turn = threading.Semaphore((threads() + 1) // 2 if decodes else threads())

    @np.errstate(over="ignore")  # an infinite weight is refused later
    def work() -> DenseCounts:
        counts = DenseCounts(books, plan.weights, most_pairs)
        try:
            for batch in batches:
                if stop.is_set():
                    break
                with turn:
                    columns = [book.code(x) for book, x in zip(books, batch, strict=False)]
                    counts.add(columns, _amounts(batch[-1], plan.weights))
        except BaseException:
            stop.set()
            raise
        return counts

    with ThreadPoolExecutor(threads()) as pool:
        try:
            helpers = [pool.submit(work) for _ in range(threads() - 1)]
            total, *others = work(), *(x.result() for x in helpers)
        finally:
            stop.set()
    for other in others:
        total.absorb(other)
    return total


def _amounts(array: pa.Array, names: Weights) -> list[Floats]:
    if not names:
        return []
    weights = _weights(array)
    if "squares" not in names:
        return [weights]
    return [weights, np.square(weights, out=pooled(len(weights), np.float64))]


def _weights(array: pa.Array) -> Floats:
    """As `frames.labels.as_weight`: a bad weight becomes NaN."""
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    weights = values_of(array, np.float64)
    if not weights.min() >= 0:  # the least of NaN and anything is NaN
        weights = np.where(weights >= 0, weights, np.nan)
    return weights if (valid := validity(array)) is None else np.where(valid, weights, np.nan)


def _typed(cells: pl.DataFrame, batches: Batches, roles: Roles) -> pl.DataFrame:
    """The groups and labels in the types of their columns."""

    names = (x.name for x in (roles.truth, *roles.predictions.values()))
    dtype = rules.label_type({name: rules.widest(batches.types[name]) for name in names})
    labels = [cells[x] for x in ("label", "truth", *roles.predictions) if x in cells]
    if dtype.is_float() and not all(x.is_between(-_EXACT, _EXACT).all() for x in labels):
        raise Declined  # as floats, some of these integers would be one class
    groups = zip(roles.keys, map(_name, roles.by), strict=True)
    typed = {key: batches.restored(name, cells[key]) for key, name in groups}
    return pl.DataFrame(cells.to_dict() | typed | {x.name: x.cast(dtype) for x in labels})
