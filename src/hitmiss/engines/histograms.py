"""The histograms that a tally keeps of its scores, from whichever engine counted them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from hitmiss.engines.limits import too_many_bins
from hitmiss.engines.plan import Plan
from hitmiss.frames.columns import Selection
from hitmiss.frames.group_numbers import GroupNumbers
from hitmiss.frames.labels import as_label, label_type, literal
from hitmiss.metrics.arrays import Array
from hitmiss.ranking.histograms import Binned, summed
from hitmiss.ranking.steps import SIDES, SQUARES, Steps
from hitmiss.request import Request
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally
from hitmiss.tally.histogram_arrays import table_of
from hitmiss.tally.storage import SavedScores

# The keys of each group, and what is kept of their scores.
type Found = tuple[pl.DataFrame, Binned]


def with_histograms(
    tally: Tally, found: Found | None, plan: Plan, request: Request, are_whole: bool = True
) -> Tally:
    """Nothing is `found` if there are too many bins, which only an evaluation goes on from."""
    if found is None:
        if request.is_for_counts or request.histogram:
            raise too_many_bins(plan)
        return tally.without_scores(
            f"they fill more than {plan.most_bins:,} bins, which takes `count` or histogram=True"
        )
    named, scores = partial(tally.named, ignore_case=bool(request.ignore_case)), plan.roles.scores
    scored = SavedScores(
        columns=tuple(x.name for x in scores.values()),
        classes=tuple(map(named, scores)),
        per_class=request.has_class_scores,
        logits=request.logits,
        are_whole=are_whole,
    )
    how, (groups, binned) = tally.how._replace(scores=scored), found
    groups = groups.cast({key: tally.cells.schema[key] for key in how.keys})
    return replace(tally, how=how, histograms=table_of(groups, binned, how))


def of_cells(
    cells: pl.DataFrame, tally: Tally, spellings: spelling.Spellings, plan: Plan, request: Request
) -> Found:
    """From raw counts that an SQL engine has kept apart by `step`, for one score column."""
    own = {name: x for name, x in spellings.items() if name in ("truth", *tally.how.keys)}
    cells = cells.with_columns(spelling.apply(own))
    positive = tally.named(next(iter(plan.roles.scores)), ignore_case=bool(request.ignore_case))
    dtype = label_type(
        {f'"{tally.how.truth}"': tally.dtype} if tally.scored_rows else {}, [positive]
    )
    truth = as_label(pl.col("truth"), cells.schema["truth"], dtype)
    cells = cells.with_columns(actual=truth == literal(positive, dtype)).drop_nulls("actual")
    actual, amount = pl.col("actual"), pl.col("weight" if tally.how.weighted else "rows")
    sums = dict(zip(SIDES, (amount * actual, amount * ~actual), strict=True))
    if "squares" in cells:
        squares = (pl.when(x).then("squares").otherwise(0) for x in (actual, ~actual))
        sums |= dict(zip(SQUARES.values(), squares, strict=True))
    for name in (x.removesuffix("_if_0") for x in cells.columns if x.endswith("_if_0")):
        sums[name] = pl.when(actual).then(f"{name}_if_1").otherwise(f"{name}_if_0")
    return of_steps(cells.with_columns(**sums, hm_position=0, n="rows"), plan)


def of_steps(table: pl.DataFrame, plan: Plan) -> Found:
    """From a row for each group, `hm_position` and `step`, in which a null step is no score."""
    keys, classes = plan.roles.keys, len(plan.roles.scores)
    table = Selection.of(table.lazy(), table.schema, keys).rows.collect(engine="in-memory")
    numbers = GroupNumbers(pl.Schema({key: table.schema[key] for key in keys}))
    group = numbers.of(table) if len(table) else np.empty(0, np.int8)
    lane = group.astype(np.int64) * classes + table["hm_position"].cast(pl.Int64).to_numpy()
    is_scored = table["step"].is_not_null().to_numpy()

    def column(name: str, dtype: type[pl.DataType] = pl.Float64) -> Array:
        return table[name].cast(dtype).fill_null(0).to_numpy()

    def total(x: Array, where: Array) -> Array:
        return np.bincount(lane[where], x[where], len(numbers) * classes)

    amounts = pl.Float64 if plan.roles.weight else pl.Int64
    sums = {x: column(x, amounts) for x in (*SIDES, *SQUARES.values()) if x in table}
    totals = {f"{name}_unscored": total(x, ~is_scored) for name, x in sums.items()}
    totals |= {x: total(column(x), is_scored) for x in table.columns if x.endswith("_sum")}
    totals["abstained"] = total(rows := column("n", pl.Int64), ~is_scored)
    sums |= {"rows": rows} if plan.roles.weight else {}
    sums |= {"expected": column("expected")} if "expected" in table else {}
    steps = Steps(lane, column("step", pl.Int32), sums)[np.flatnonzero(is_scored)]
    return numbers.groups, Binned(summed(steps), totals)
