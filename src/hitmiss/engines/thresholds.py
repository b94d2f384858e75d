"""The counts at each group's best threshold, which is known only once the scores are ranked."""

from __future__ import annotations

import math
from dataclasses import replace

import polars as pl

from hitmiss.engines import planner, tallies
from hitmiss.engines.plan import CodedCounts, Plan
from hitmiss.engines.polars import pairs, standard_rows
from hitmiss.fields import Field, Passes
from hitmiss.frames.columns import Selection
from hitmiss.frames.counting import add_up
from hitmiss.frames.predictions import in_precision_of
from hitmiss.frames.score_columns import as_score
from hitmiss.request import Request
from hitmiss.sources.source import Source
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally

_truth, _prediction, _rows = map(pl.col, ("truth", "prediction", "rows"))


def at_best(
    source: Source, plan: Plan, request: Request, counted: tallies.Counted, best: pl.DataFrame
) -> Tally:
    """In the first counts every score passes. So it does here, in a group with no threshold."""
    first, cut = counted.tally, plan.roles.predictions["prediction"]
    assert isinstance(cut, Passes)
    assert first.how.cutoff
    thresholds = best["threshold"].drop_nulls().unique().sort()
    if thresholds.is_empty():
        return first
    tally = _from_curve(first, first.how.cutoff.positive, best)
    if tally is None:
        limits = best.select(*plan.roles.keys, pl.col("threshold").fill_null(-math.inf))
        count = _in_warehouse if source.home == "warehouse" else _in_polars
        raw = count(source, plan, cut, limits, counted.spellings)
        tally = tallies.under_rules(raw, source, plan, request).tally
        first.check_unchanged(tally.scored_rows)
    if len(thresholds) > 1:
        return tally
    cutoff = first.how.cutoff._replace(threshold=thresholds[0])
    return replace(tally, how=tally.how._replace(cutoff=cutoff))


def _from_curve(first: Tally, positive: object, best: pl.DataFrame) -> Tally | None:
    """Plain rows of two classes need no second read: the curve has their `tp` and `fp`."""
    cells, how = first.cells, first.how
    classes = cells.filter(_prediction)["truth"].unique()
    others = [x for x in classes if x != positive]
    if how.weighted or how.cluster or len(others) > 1 or None in others:
        return None
    is_other = _truth.is_in(pl.Series(others, dtype=classes.dtype).implode())
    flagged = pl.when(is_other).then("fp").otherwise("tp").cast(pl.Int64).fill_null(_rows)
    scored = _beside(cells.lazy().filter(_prediction), best.select(*how.keys, "tp", "fp"), how.keys)
    parts = [
        scored.with_columns(rows=flagged),
        scored.with_columns(rows=_rows - flagged, prediction=False),
        cells.lazy().filter(_prediction.is_null()),
    ]
    split = pl.concat(x.select(cells.columns) for x in parts).filter(_rows > 0)
    return replace(first, cells=split.collect(engine="in-memory"))


def _in_polars(
    source: Source, plan: Plan, cut: Passes, limits: pl.DataFrame, spellings: spelling.Spellings
) -> pl.DataFrame:
    roles = plan.roles
    weight = {"weight": roles.weight} if roles.weight else {}
    values = roles.counted | weight | {"prediction": cut.field}
    rows = standard_rows(source.frame(plan.taken.scan), values)
    rows = rows.with_columns(
        spelling.apply({k: x for k, x in spellings.items() if k in roles.keys})
    )
    dtype = rows.collect_schema()["prediction"]
    passed = as_score(_prediction, dtype, "") >= in_precision_of(pl.col("threshold"), dtype)
    return pairs(_beside(rows, limits, roles.keys).with_columns(prediction=passed), plan).collect()


def _in_warehouse(
    source: Source, plan: Plan, cut: Passes, limits: pl.DataFrame, spellings: spelling.Spellings
) -> pl.DataFrame:
    """Rows are counted by the highest of all groups' thresholds that they reach.

    So no group's key, which may be of any type, has to be written in SQL.
    """
    from hitmiss.engines.sql import with_column
    from hitmiss.sql.query import as_sql

    roles, steps = plan.roles, pl.Series(sorted({-math.inf, *limits["threshold"]}))
    tests = [(as_sql(source.dialect, Passes(cut.field, x)), i) for i, x in enumerate(steps)]
    reached = roles._replace(predictions={"prediction": Field(("hm_reached",))})
    source = with_column(source, "hm_reached", reversed(tests))
    cells = CodedCounts.of(planner.count(source, plan._replace(roles=reached))[0]).cells
    cells = cells.with_columns(prediction=steps.gather(cells["prediction"].cast(pl.Int64)))
    passed = _beside(cells.lazy(), limits, roles.keys).with_columns(
        _prediction >= pl.col("threshold")
    )
    return add_up(passed, list(roles.counted), plan.weights).collect(engine="in-memory")


def _beside(rows: pl.LazyFrame, groups: pl.DataFrame, keys: list[str]) -> pl.LazyFrame:
    """`rows`, with the other columns of their group."""
    if not keys:
        return rows.with_columns(pl.lit(x.item(), x.dtype).alias(x.name) for x in groups)
    schema = rows.collect_schema()
    own = groups.lazy().cast({key: schema[key] for key in keys})
    return Selection.of(rows, schema, keys).rows.join(own, keys, "left", nulls_equal=True)
