"""Scores in a warehouse: a query for each table, and its rows for what SQL cannot give."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from hitmiss.engines.plan import Plan
from hitmiss.frames.predictions import score_roles
from hitmiss.score_options import Asked, ScoreOptions
from hitmiss.sources.source import Table

if TYPE_CHECKING:
    from hitmiss.engines.histograms import Found
    from hitmiss.frames.score_reader import ScoreReader

# A driver hands rows over slowly, and all at once.
MOST_FETCHED_SCORES = 10_000_000


class InSql(NamedTuple):
    """`read` takes the table's `rows`, under their standard names, to where they are kept."""

    table: Table
    plan: Plan
    rows: int
    read: Callable[[pl.LazyFrame], ScoreReader]
    per_class: bool
    are_whole: bool = True

    @property
    def extent(self) -> tuple[float, float]:
        ends = [x for x in self._run("extent", ScoreOptions()).row(0) if x is not None] or [0]
        return min(ends), max(ends)

    def tables(self, asked: Asked) -> dict[str, pl.DataFrame]:
        return {verb: self._run(verb, options) for verb, options in asked.items()}

    def histograms(self) -> Found | None:
        from hitmiss.engines.histograms import of_steps
        from hitmiss.sql.histograms import histograms
        from hitmiss.sql.query import Query

        plan, query = self.plan, Query(self.table.dialect, self.table.source, self.plan.roles)
        squares, most = "squares" in plan.weights, plan.most_bins
        found = self.table.run(
            histograms(query, most + 1, per_class=self.per_class, squares=squares)
        )
        return None if len(found) > most else of_steps(found, plan)

    def with_rows(self) -> ScoreReader | str:
        from hitmiss.sql.query import as_score, as_sql

        d, roles = self.table.dialect, self.plan.roles
        if self.rows * len(roles.scores) > MOST_FETCHED_SCORES:
            return (
                f"no more than {MOST_FETCHED_SCORES:,} scores are fetched from a warehouse. "
                "Export the columns to Parquet, or take a sample with `where`"
            )
        labels = {**roles.groups, "truth": roles.truth, "cluster": roles.cluster}
        numbers = {**score_roles(roles.scores), "weight": roles.weight}
        columns = {name: as_sql(d, x) for name, x in labels.items() if x}
        columns |= {name: as_score(d, as_sql(d, x)) for name, x in numbers.items() if x}
        listed = ", ".join(f"{x} AS {d.identifier(name)}" for name, x in columns.items())
        rows = self.table.run(f"SELECT {listed} FROM {self.table.source}\n{d('ending')}")
        return self.read(rows.lazy().cast({x: pl.Float64 for x in numbers if x in columns}))

    def _run(self, verb: str, options: ScoreOptions) -> pl.DataFrame:
        from hitmiss.sql import score_queries
        from hitmiss.sql.query import Query

        query = Query(self.table.dialect, self.table.source, self.plan.roles)
        found = self.table.run(score_queries.TABLES[verb](query, options))
        return found.cast({pl.Null: pl.Float64})  # a driver gives nulls no type
