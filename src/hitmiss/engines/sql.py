"""The SQL engine: one GROUP BY, in DuckDB or in the warehouse that holds the rows."""

from __future__ import annotations

import math
from collections.abc import Iterable

import polars as pl

from hitmiss.engines import limits
from hitmiss.engines.plan import CodedCounts, Plan, RawCounts, Route
from hitmiss.engines.polars import bucket_type
from hitmiss.errors import HitmissError, not_labels
from hitmiss.fields import Bucket, Field, Passes, Roles, Scan, Value, quoted
from hitmiss.frames.counting import add_up
from hitmiss.options import Label
from hitmiss.sources.naming import Schema, type_of
from hitmiss.sources.source import Declined, Source, Table, restored
from hitmiss.sql import histograms, label_queries
from hitmiss.sql.query import Query, as_sql


def count(source: Source, plan: Plan, route: Route) -> RawCounts:
    roles, table = plan.roles, source.table(route.scan)
    if not (source.is_small or source.home == "warehouse"):
        limits.probe(lambda rows: _distinct(table, plan, rows), plan)
    may_decline = route.layout == "either" and plan.fallback and route is plan.route
    most = limits.FEW_PAIRS if may_decline else limits.most_counts(plan)
    schema = source.types(route.scan)
    query = Query(table.dialect, table.source, with_rounded_thresholds(roles, schema))
    is_binned = plan.ranking == "by the query that counts"
    more = histograms.beside_cells(query) if is_binned else {}
    most = plan.most_bins if is_binned else most
    cells = table.run(label_queries.cells(query, most + 1, more, squares="squares" in plan.weights))
    if may_decline and len(cells) > most:
        raise Declined
    if is_binned and len(cells) > most:
        raise limits.too_many_bins(plan)

    for role, value in roles.cell.items():
        if f"{role}_is_nested" in cells and cells[f"{role}_is_nested"].cast(pl.Int8).max():
            raise HitmissError(not_labels(quoted(value)))
    weights = {x: pl.col("amount" if x == "weight" else x).cast(pl.Float64) for x in plan.weights}
    of_bins = (pl.col(x).cast(pl.Float64) for x in ["step", *more["sums"]]) if is_binned else ()
    rows = pl.col("n").cast(pl.Int64)
    pairs = cells.lazy().select(*roles.counted, *of_bins, rows=rows, **weights)
    found = as_read(pairs, roles, schema).collect(engine="in-memory")
    if not is_binned:
        return found
    # A null stands for a bad weight, and must not drop out of a sum.
    whole = found.lazy().with_columns(pl.col(plan.weights).fill_null(math.nan))
    return CodedCounts(add_up(whole, list(roles.counted), plan.weights).collect(), by_bin=found)


def with_rounded_thresholds(roles: Roles, schema: Schema) -> Roles:
    return roles._replace(predictions={k: rounded(x, schema) for k, x in roles.predictions.items()})


def as_read(cells: pl.LazyFrame, roles: Roles, schema: Schema) -> pl.LazyFrame:
    """Groups and labels from a query, in the types that Polars gives them."""
    made = {name: dtype for name, x in roles.counted.items() if (dtype := _made_type(x))}
    read = {name: type_of(x, schema) for name, x in roles.counted.items() if isinstance(x, Field)}
    return restored(cells, read).cast(pl.Schema(made))


def with_column(source: Source, name: str, cases: Iterable[tuple[str, Label]]) -> Source:
    """A warehouse's table, with a column that has the value of the first condition that holds."""
    d = source.dialect
    branches = " ".join(f"WHEN {test} THEN {d.literal(value)}" for test, value in cases)
    return _Extended(source, f"CASE {branches} END AS {name}")


class _Extended(Source):
    home = "warehouse"

    def __init__(self, origin: Source, item: str) -> None:
        super().__init__(origin.work)
        self.dialect, self._origin, self._item = origin.dialect, origin, item

    def types(self, scan: Scan) -> Schema:
        return self._origin.types(scan)

    def open_table(self, scan: Scan) -> Table:
        table = self._origin.table(scan)
        return table._replace(source=f"(SELECT *, {self._item} FROM {table.source}) AS extended")


def with_truth_respelled(
    source: Source, plan: Plan, raw: pl.Series, read: pl.Series
) -> tuple[Source, Plan]:
    """So that a warehouse ranks its scores against the classes that counting found."""
    d, roles = source.dialect, plan.roles
    truth, known = as_sql(d, roles.truth), read.is_not_null()
    cases = zip(raw.filter(known), read.filter(known), strict=True)
    tests = [(f"{truth} = {d.literal(old)}", new) for old, new in cases]
    source = with_column(source, "hm_truth", tests or [("1 = 0", next(iter(roles.scores)))])
    return source, plan._replace(roles=roles._replace(truth=Field(("hm_truth",), roles.truth.name)))


def _distinct(table: Table, plan: Plan, rows: int) -> pl.DataFrame:
    values = (f"{as_sql(table.dialect, x)} AS {name}" for name, x in plan.roles.cell.items())
    head = f"SELECT {', '.join(values)} FROM {table.source} LIMIT {rows}"
    return table.run(f"SELECT count(DISTINCT COLUMNS(*)) FROM ({head})")


def rounded(value: Value, schema: Schema) -> Value:
    """DuckDB widens a Float16 score, so it cannot round the threshold to match."""
    if isinstance(value, Passes) and type_of(value.field, schema) == pl.Float16:
        return value._replace(threshold=pl.Series([value.threshold]).cast(pl.Float16).item())
    return value


def _made_type(value: Value) -> pl.DataType | None:
    """Drivers differ in the type that they give a bucket or a comparison."""
    if isinstance(value, Bucket):
        return bucket_type(value.unit)
    if isinstance(value, Passes):
        return pl.Int8() if value.is_assumed else pl.Boolean()
    return None
