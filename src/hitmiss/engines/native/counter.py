"""The threads of the native engine. It only counts: the label rules are applied afterwards."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa

from hitmiss.engines.native.tallying import ByCell, ByCluster, Entries
from hitmiss.engines.plan import CodedCounts, Plan, Route
from hitmiss.fields import Bucket, Roles, Value
from hitmiss.frames import labels as rules
from hitmiss.metrics.algebra import EXACT_BELOW
from hitmiss.sources.source import Batches, Declined, Source
from hitmiss.sources.workspace import threads
from hitmiss.tally.arrays import Codes


def count(source: Source, plan: Plan, route: Route) -> pl.DataFrame | CodedCounts:
    roles = plan.roles
    names = [_name(x) for x in (*roles.counted.values(), roles.weight) if x]
    # Counting makes many short calls, and threads that do so at once trade the interpreter lock
    # at each. So half of them count while the others decode, which hardly needs that lock.
    turn = threading.Semaphore((threads() + 1) // 2 if source.files else threads())
    most_pairs = plan.most_pairs if route.layout == "either" else None
    counts = ByCluster(plan, turn) if roles.cluster else ByCell(plan, turn, most_pairs)
    try:
        batches = source.batches(roles.counted_scan(), names)
        found = _count(batches, counts)
    except pa.ArrowException, OSError:  # the fallback reads it, or says what is wrong with it
        raise Declined from None
    if not len(found.sums["rows"]):
        raise Declined  # with no values, there is nothing to tell the types by
    values = _typed([book.values() for book in counts.books], batches, roles)
    decoded = {name: values[name][places] for name, places in found.places.items()}
    cells = pl.DataFrame(decoded | found.sums)
    if "label" in cells and roles.weight_name:
        return cells.filter(rules.sound_weights(pl.col("tp") + pl.col("fn"), roles.weight_name))
    if roles.cluster and (clusters := found.clusters):
        ids = batches.restored(roles.cluster.name, clusters.ids)
        return CodedCounts(cells, clusters=clusters.with_ids(ids))
    return cells if "label" in cells else CodedCounts(cells, Codes(cells, values, found.places))


def _name(value: Value) -> str:
    """As `by` would be given it."""
    return f"{value.field.name}:{value.unit}" if isinstance(value, Bucket) else value.name


@np.errstate(over="ignore")  # an infinite weight is refused later
def _count(batches: Batches, counts: ByCell | ByCluster) -> Entries:
    stop = threading.Event()

    @np.errstate(over="ignore")
    def work() -> None:
        add = counts.adder()
        try:
            for batch in batches:
                if stop.is_set():
                    break
                add(batch)
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(threads()) as pool:
        try:
            helpers = [pool.submit(work) for _ in range(threads() - 1)]
            work()
            for helper in helpers:
                helper.result()
        finally:
            stop.set()
    return counts.entries()


def _typed(values: list[pl.Series], batches: Batches, roles: Roles) -> dict[str, pl.Series]:
    """The values of the groups' codes and of the labels', in the types of their columns."""
    names = (x.name for x in (roles.truth, *roles.predictions.values()))
    dtype = rules.label_type({name: rules.widest(batches.types[name]) for name in names})
    if dtype.is_float() and not values[-1].is_between(-EXACT_BELOW, EXACT_BELOW).all():
        raise Declined  # as floats, some of these integers would be one class
    groups = zip(roles.keys, map(_name, roles.by), values, strict=False)
    typed = {key: batches.restored(name, x) for key, name, x in groups}
    return typed | dict.fromkeys(("label", "truth", *roles.predictions), values[-1].cast(dtype))
