"""A search for the slices of rows in which a model does worse than elsewhere."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import polars as pl

from hitmiss.engines import feature_rows, slice_sql
from hitmiss.engines.binding import bind, with_plain_scores
from hitmiss.engines.limits import OverLimit
from hitmiss.engines.mistaken import WRONG, Mistakes, check_metric
from hitmiss.engines.slice_counts import BinCounter
from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Roles, quoted
from hitmiss.frames.labels import check_weight_kind
from hitmiss.frames.ops import joined
from hitmiss.jobs.doubts import Doubts, Review, accept
from hitmiss.jobs.feature_choice import Choice
from hitmiss.jobs.opening import blaming, opened
from hitmiss.jobs.steps import Outcome, measured
from hitmiss.metrics.arrays import Array
from hitmiss.metrics.outputs import Output
from hitmiss.options import (
    DEFAULT_CONFIDENCE,
    ROW_COLUMNS,
    check_group_names,
    output_named,
    several,
)
from hitmiss.request import DEFAULT_METRIC, Request
from hitmiss.results.evaluation import Evaluation
from hitmiss.results.slices import SearchPlan, Slices, columns_of_slices
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.source import Source
from hitmiss.stats.features import FINENESS, Feature, grid_of
from hitmiss.stats.slice_search import MOST_FOUND, Cross, Found, Region, Search, Slice

MOST_CROSSES, MOST_CELLS, MOST_SLICES = 5_000, 10_000_000, 1_000_000_000
_NARROWING = "Name fewer `features` (--features), or lower `depth` (--depth)"


def as_metrics(options: dict[str, Any]) -> dict[str, Any]:
    """A search's options with its `metric` as `metrics`, since its counts are an evaluation's."""
    options = {name: x for name, x in options.items() if x is not None}
    if len(asked := several(options.pop("metric", DEFAULT_METRIC))) != 1:
        raise HitmissError("Slices are found for one metric.")
    check_metric(output := output_named(asked[0]), options.get("positive"))
    return {"confidence": DEFAULT_CONFIDENCE, **options, "metrics": [output]}


def find(given: Any, request: Request, review: Review = accept) -> Slices:
    with _rows(given, request) as source:
        return _Job(source, request).run(review)


def explain(given: Any, request: Request) -> SearchPlan:
    with _rows(given, request) as source:
        return _Job(source, request).plan


@contextmanager
def _rows(given: Any, request: Request) -> Iterator[Source]:
    if type(request.depth) is not int or request.depth not in FINENESS:
        raise HitmissError(f"`depth` is 1, 2 or 3 features in a slice, not {request.depth!r}.")
    if request.cluster is not None:
        raise HitmissError(
            "The tests for slices take rows as independent, so they cannot allow for `cluster`. "
            "Search one row of each cluster, or check a slice with `evaluate` and `cluster`."
        )
    if request.engine == "polars":
        raise HitmissError('A slice is SQL, so an SQL engine reads it. Leave out engine="polars".')
    with opened(given, request) as source:
        if isinstance(source, SavedCounts):
            raise HitmissError(
                "A search for slices needs rows, not saved counts, which have no features. To "
                "rank the groups that were counted, use `evaluate` and its `slices`."
            )
        with blaming(source, request, lambda *each: _Job(*each).run(accept)):
            yield source


class _Job:
    """Making one reads no more than the source's metadata. Groups are `key_1` and so on."""

    def __init__(self, given: Source, asked: Request) -> None:
        self._choice = choice = Choice(given, asked)
        self._stored, roles, where = bind(asked, given, list(choice.fields))
        choice.without_roles(roles, asked)
        choice.check_any()
        check_weight_kind(asked.weight_kind, weighted=bool(roles.weight))
        self._output: Output = several(asked.metrics)[0]
        check_group_names([x.name for x in roles.by], columns_of_slices(self._output.name))
        count, sizes = len(choice.fields), range(1, asked.depth + 1)
        if (crosses := sum(math.comb(count, size) for size in sizes)) > MOST_CROSSES:
            raise OverLimit(
                f"{count:,} features at depth {asked.depth} make {crosses:,} combinations, and a "
                f"search takes up to {MOST_CROSSES:,}. {_NARROWING}."
            )
        self._source, self._roles, request = with_plain_scores(self._stored, roles, where, asked)
        self._request, self._asked = replace(request, matrix=True), asked
        engine = f"sql ({given.dialect.name})" if given.home == "warehouse" else "native"
        names = [x.name for x in choice.fields]
        self.plan = SearchPlan(str(given), self._roles, where, names, asked.depth, engine)

    def run(self, review: Review) -> Slices:
        choice, roles, request = self._choice, self._roles, self._request
        aliases = {field: f"hm_feature_{i}" for i, field in enumerate(choice.fields)}
        scan = roles._replace(by=[*roles.by, *aliases]).scan(self.plan.where)
        rows = feature_rows.with_features(self._source, self._stored, scan, aliases)
        outcome = measured(rows, roles, None, request)
        if outcome.undecided:
            raise HitmissError(outcome.undecided)
        tally, spellings = outcome.tally, outcome.spellings or {}
        review(doubts := Doubts(tally, self._asked, outcome.unused, sorted(rows.work.notes)))
        whole, intervals_notes = self._summary(outcome, roles)

        named = partial(tally.named, ignore_case=bool(request.ignore_case))
        table = Mistakes(roles, tally, spellings, named).marked(
            rows.rows, rows.types(scan), self._output.metric, request.positive
        )
        groups = whole.select(roles.keys)
        counter = BinCounter(
            rows, table, roles, groups, spellings, has_squares=tally.how.has_squares
        )
        features = choice.typed(
            {field: (x, feature_rows.type_in(rows.rows, x)) for field, x in aliases.items()}
        )
        choice.check_any()
        samples: dict[Feature, pl.DataFrame] = {}
        if tally.scored_rows:
            features = feature_rows.with_gaps(rows.rows, features)
            counted = table.filtered(f"{WRONG} IS NOT NULL")
            drawn = feature_rows.sampled(counted, features, tally.scored_rows)
            samples = choice.fitting(dict(zip(features, drawn, strict=True)))
            choice.check_any()
        search = self._search(samples, len(whole))
        found = self._found(search, counter, whole)

        notes = [*doubts, *intervals_notes, *choice.notes(), *_notes(samples, found)]
        plan = self.plan._replace(features=[x.name for x in choice.fields])
        slices = self._described(found, rows, counter, whole)
        return Slices(slices, whole, search.slices, request, plan, notes, rows.files)

    def _summary(self, outcome: Outcome, roles: Roles) -> tuple[pl.DataFrame, list[str]]:
        """Each group's rows, metric and bounds, as `evaluate` gives them, and its notes."""
        result = Evaluation(outcome.tally, self._request, outcome.plan, None, None, ())
        keys = (pl.nth(i).alias(key) for i, key in enumerate(roles.keys))
        values = (self._output._replace(bound=x).name for x in (None, "low", "high"))
        return result.summary.select(*keys, *ROW_COLUMNS, *values), result.notes

    def _search(self, samples: dict[Feature, pl.DataFrame], groups: int) -> Search:
        sizes, confidence = range(1, self._request.depth + 1), self._request.of_labels.confidence
        grids = {n: [grid_of(*each, FINENESS[n]) for each in samples.items()] for n in sizes}
        assert confidence
        search = Search(grids, groups, 1 - confidence)
        slices, cells = search.slices * groups, search.cells * groups
        if slices > MOST_SLICES or cells > MOST_CELLS:
            raise OverLimit(
                f"This search would try {slices:,} slices on {cells:,} counts, and one takes up to "
                f"{MOST_SLICES:,} on {MOST_CELLS:,}. {_NARROWING}"
                + f", or use fewer groups than these {groups:,}" * (groups > 1)
                + "."
            )
        return search

    def _found(self, search: Search, counter: BinCounter, whole: pl.DataFrame) -> list[list[Found]]:
        """For each group. One read counts a region in all groups, which often share a fault."""
        if not search.crosses:
            return []
        count = lru_cache(min(MOST_CELLS // (search.cells * len(whole)), 64))(counter.count)

        def in_group(group: int, region: Region, crosses: tuple[Cross, ...]) -> list[Array]:
            return [x[group] for x in count(region, crosses)]

        first = counter.count(Region(), search.crosses)
        self._totals = first[0][:, :2].reshape(len(whole), 2, -1).sum(2)
        self._check_errors(whole)
        return [search.run(partial(in_group, i), [x[i] for x in first]) for i in range(len(whole))]

    def _check_errors(self, whole: pl.DataFrame) -> None:
        right, wrong = self._totals.T
        hits = right if self._output.metric.higher_is_better else wrong
        expected = whole[self._output.name].fill_null(0).to_numpy() * (right + wrong)
        if not np.allclose(hits, expected, rtol=1e-9, atol=1e-9 * (right + wrong)):
            raise HitmissError("The source changed between one reading and the next. Run again.")

    def _described(
        self,
        found: list[list[Found]],
        rows: feature_rows.Rows,
        counter: BinCounter,
        whole: pl.DataFrame,
    ) -> pl.DataFrame:
        """Each slice as a whole, with the rows that it shares with others."""
        roles, d, name = self._roles, rows.dialect, partial(_name, rows)
        marked = roles._replace(by=[*roles.by, Field(("hm_slice",))])
        places: dict[Slice, dict[int, float]] = {}
        for group, each in enumerate(found):
            for x in each:
                places.setdefault(x.terms, {})[group] = x.p_adjusted
        texts: dict[str, pl.DataType] = {
            "slice": pl.String(),
            "excess_errors": pl.Float64(),
            "p_adjusted": pl.Float64(),
        }
        parts = [whole.clear().with_columns(pl.lit(None, t).alias(x) for x, t in texts.items())]
        for terms, p_values in places.items():
            groups = list(p_values)
            inside = counter.count(Region(terms), [()])[0][groups, :2]
            outside = self._totals[groups] - inside
            own = whole[groups].select(
                *roles.keys,
                slice=pl.lit(slice_sql.condition(d, terms, name)),
                excess_errors=inside[:, 1] - inside.sum(1) * outside[:, 1] / outside.sum(1),
                p_adjusted=pl.Series(list(p_values.values())),
            )
            flagged = rows.with_columns({"hm_slice": slice_sql.flag(d, terms)})
            table, _ = self._summary(measured(flagged, marked, None, self._request), marked)
            table = table.filter(pl.col(marked.keys[-1]).cast(pl.Int8) == 1).drop(marked.keys[-1])
            parts.append(joined(own, table, roles.keys))
        table = pl.concat(parts, how="diagonal_relaxed").filter(pl.col("excess_errors") > 0)
        return table.sort("excess_errors", descending=True, maintain_order=True)


def _name(source: Source, feature: Feature) -> str:
    """Without quotes where DuckDB needs none."""
    d, path = source.dialect, feature.field.path
    is_plain = d.name == "duckdb" and all(re.fullmatch(r"[a-z_][a-z0-9_]*", x) for x in path)
    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
    is_plain = is_plain and not {(x,) for x in path} & {
        *source.work.duckdb.execute(query).fetchall()
    }
    return ".".join(path) if is_plain else d.identifier(*path)


def _notes(samples: dict[Feature, pl.DataFrame], found: Sequence[Sequence[Found]]) -> Iterator[str]:
    most = FINENESS[1].words
    for feature, counts in samples.items():
        if feature.kind == "text" and len(counts) > most:
            yield f"Only the {most} commonest values of {quoted(feature.field)} were tried."
    if any(len(x) >= MOST_FOUND for x in found):
        yield (
            f"A search stops at {MOST_FOUND} separate slices, so there may be more. To look "
            "further, leave these out with `where`."
        )
