"""A search for the slices of rows in which a model does worse than elsewhere."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import duckdb
import polars as pl

from hitmiss.engines import feature_rows, slice_sql
from hitmiss.engines.binding import bind, with_plain_scores
from hitmiss.engines.slice_counts import BinCounter
from hitmiss.engines.wrong_rows import WRONG, Judge, check_metric
from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Roles, quoted
from hitmiss.frames.labels import check_weight_kind
from hitmiss.frames.ops import joined
from hitmiss.jobs.doubts import Doubts, Review, accept
from hitmiss.jobs.feature_choice import Choice
from hitmiss.jobs.opening import blaming, opened
from hitmiss.jobs.slice_limits import MOST_CELLS, check_combinations, check_size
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
from hitmiss.stats.features import FINENESS, Feature
from hitmiss.stats.slice_search import MOST_FOUND, Cross, Found, Region, Search, Slice

_FOUND = {"slice": pl.String, "excess_errors": pl.Float64, "p_adjusted": pl.Float64}
_ALL_WRONG = (
    "A slice has nothing but errors. If its column only records whether the model was right, it "
    "hides every other slice: name the `features` (--features) without it."
)


def find(given: Any, request: Request, review: Review = accept) -> Slices:
    """The one metric is in `metrics`, since a search's counts are an evaluation's."""
    with _rows(given, request := _checked(request)) as source:
        return _Job(source, request).run(review)


def explain(given: Any, request: Request) -> SearchPlan:
    with _rows(given, request := _checked(request)) as source:
        return _Job(source, request).plan


def _checked(request: Request) -> Request:
    """With the defaults of a search."""
    metrics = several(DEFAULT_METRIC if request.metrics is None else request.metrics)
    if len(metrics) != 1:
        raise HitmissError("Slices are found for one metric.")
    check_metric(output := output_named(metrics[0]), request.positive)
    if type(request.depth) is not int or request.depth not in FINENESS:
        raise HitmissError(f"`depth` is 1, 2 or 3 features in a slice, not {request.depth!r}.")
    if request.cluster is not None:
        raise HitmissError(
            "The tests for slices take rows as independent, so they cannot allow for `cluster`. "
            "Search one row of each cluster, or check a slice with `evaluate` and `cluster`."
        )
    return replace(request, metrics=[output], confidence=request.confidence or DEFAULT_CONFIDENCE)


@contextmanager
def _rows(given: Any, request: Request) -> Iterator[Source]:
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
        check_combinations(len(choice.fields), asked.depth)
        self._stored_roles = roles
        self._source, self._roles, request = with_plain_scores(self._stored, roles, where, asked)
        self._request, self._asked = replace(request, matrix=True), asked
        engine = f"sql ({given.dialect.name})" if given.home == "warehouse" else "native"
        names = [x.name for x in choice.fields]
        self.plan = SearchPlan(str(given), self._roles, where, names, asked.depth, engine)

    def run(self, review: Review) -> Slices:
        choice, roles, request = self._choice, self._roles, self._request
        foreseen = self._foreseen()
        scan = choice.scan(roles, self.plan.where)
        rows = feature_rows.with_features(self._source, self._stored, scan, choice.aliases)
        features = choice.typed(rows.rows)
        choice.check_any()

        outcome = measured(rows, roles, None, request)
        if outcome.undecided:
            raise HitmissError(outcome.undecided)
        tally, spellings = outcome.tally, outcome.spellings or {}
        review(doubts := Doubts(tally, self._asked, outcome.unused, sorted(rows.work.notes)))
        if foreseen and roles.keys:
            check_size(foreseen, tally.cells.n_unique(roles.keys))
        whole, own_notes = self._summary(outcome, roles)
        named = partial(tally.named, ignore_case=bool(request.ignore_case))
        table = Judge(roles, tally, spellings, named).marked(
            rows.rows, rows.types(scan), self._output.metric, request.positive
        )

        samples: dict[Feature, pl.DataFrame] = {}
        if tally.scored_rows:
            features = feature_rows.with_gaps(rows.rows, features)
            counted = table.filtered(f"{WRONG} IS NOT NULL")
            samples = choice.fitting(feature_rows.sampled(counted, features, tally.scored_rows))
            choice.check_any()
        search, groups = self._search(samples, len(whole)), whole.select(roles.keys)
        counter = BinCounter(
            rows, table, roles, groups, spellings, has_squares=tally.how.has_squares
        )
        self._check_errors(errors := counter.errors(Region()), whole)
        found = _found(search, counter, len(whole))

        parts = [whole.clear().hstack(pl.DataFrame(schema=_FOUND))]
        parts += (
            self._described(*x, rows, counter, whole, errors) for x in _by_slice(found).items()
        )
        slices = pl.concat(parts, how="diagonal_relaxed").filter(pl.col("excess_errors") > 0)
        slices = slices.sort("excess_errors", descending=True, maintain_order=True)
        notes = [*doubts, *own_notes, *choice.notes(), *_notes(samples, found)]
        if (slices[self._output.name] == int(not self._output.metric.higher_is_better)).any():
            notes.append(_ALL_WRONG)
        plan = self.plan._replace(features=[x.name for x in choice.fields])
        return Slices(slices, whole, search.slices, request, plan, notes, rows.files)

    def _summary(self, outcome: Outcome, roles: Roles) -> tuple[pl.DataFrame, list[str]]:
        """Each group's rows, metric and bounds, as `evaluate` gives them, and its notes."""
        result = Evaluation(outcome.tally, self._request, outcome.plan, None, None, ())
        keys = (pl.nth(i).alias(key) for i, key in enumerate(roles.keys))
        values = (self._output._replace(bound=x).name for x in (None, "low", "high"))
        return result.summary.select(*keys, *ROW_COLUMNS, *values), result.notes

    def _foreseen(self) -> Search | None:
        """The search that a large source's first rows call for, to refuse it before the rest."""
        if self._stored.is_small or self._request.other_tables:
            return None
        choice, roles = deepcopy(self._choice), self._stored_roles
        # These rows may not settle how to read a date, say. The whole source then decides.
        with suppress(duckdb.Error):
            head = feature_rows.head(self._stored, scan := choice.scan(roles, self.plan.where))
            table = feature_rows.with_features(head, head, scan, choice.aliases).rows
            if features := choice.typed(table):
                samples = choice.fitting(feature_rows.sampled(table, features, feature_rows.SAMPLE))
                return self._search(samples, feature_rows.group_count(table, roles))
        return None

    def _search(self, samples: dict[Feature, pl.DataFrame], groups: int) -> Search:
        confidence = self._request.of_labels.confidence
        assert confidence
        search = Search(samples, self._request.depth, groups, 1 - confidence)
        check_size(search, groups)
        return search

    def _check_errors(self, errors: Array, whole: pl.DataFrame) -> None:
        """The rows that were marked as wrong must give the metric that was evaluated."""
        (right, wrong), rows = errors.T, errors.sum(1)
        hits = right if self._output.metric.higher_is_better else wrong
        if (
            abs(hits - whole[self._output.name].fill_null(0).to_numpy() * rows) > 1e-9 * rows
        ).any():
            raise HitmissError("The source changed between one reading and the next. Run again.")

    def _described(
        self,
        terms: Slice,
        p_values: dict[int, float],
        rows: feature_rows.Rows,
        counter: BinCounter,
        whole: pl.DataFrame,
        errors: Array,
    ) -> pl.DataFrame:
        """A whole slice, with any rows that it shares, in the groups where it was found."""
        roles, d, groups = self._roles, rows.dialect, list(p_values)
        inside = counter.errors(Region(terms))[groups]
        outside = errors[groups] - inside
        own = whole[groups].select(
            *roles.keys,
            slice=pl.lit(slice_sql.condition(d, terms, partial(_name, rows))),
            excess_errors=inside[:, 1] - inside.sum(1) * outside[:, 1] / outside.sum(1),
            p_adjusted=pl.Series(list(p_values.values())),
        )
        marked = roles._replace(by=[*roles.by, Field(("hm_slice",))])
        rows, flag = rows.with_columns({"hm_slice": slice_sql.flag(d, terms)}), marked.keys[-1]
        table, _ = self._summary(measured(rows, marked, None, self._request), marked)
        return joined(own, table.filter(pl.col(flag).cast(pl.Int8) == 1).drop(flag), roles.keys)


def _found(search: Search, counter: BinCounter, groups: int) -> list[list[Found]]:
    """For each group. One read counts a region in all groups, which often share a fault."""
    if not search.crosses:
        return []
    count = lru_cache(min(MOST_CELLS // (search.cells * groups), 64))(counter.count)

    def in_group(group: int, region: Region, crosses: tuple[Cross, ...]) -> list[Array]:
        return [x[group] for x in count(region, crosses)]

    first = counter.count(Region(), search.crosses)
    return [search.run(partial(in_group, i), [x[i] for x in first]) for i in range(groups)]


def _by_slice(found: Sequence[Sequence[Found]]) -> dict[Slice, dict[int, float]]:
    """Each slice's p-value, by the number of its group."""
    p_values: dict[Slice, dict[int, float]] = {}
    for group, each in enumerate(found):
        for x in each:
            p_values.setdefault(x.terms, {})[group] = x.p_adjusted
    return p_values


def _name(source: Source, feature: Feature) -> str:
    """Without quotes where DuckDB needs none."""
    d, path = source.dialect, feature.field.path
    if d.name == "duckdb" and all(re.fullmatch(r"[a-z_][a-z0-9_]*", x) for x in path):
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        if {x for (x,) in source.work.duckdb.execute(query).fetchall()}.isdisjoint(path):
            return ".".join(path)
    return d.identifier(*path)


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
