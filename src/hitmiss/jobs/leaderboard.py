"""A leaderboard: each model's evaluation, and then its comparison with the best.

No job counts more than two models together, since their combinations could be as many as the rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import polars as pl

from hitmiss.engines.binding import bind, with_plain_scores
from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Passes, quoted
from hitmiss.frames.columns import column
from hitmiss.frames.labels import is_text
from hitmiss.frames.ops import joined
from hitmiss.jobs.best_answers import BEST, with_best_answers
from hitmiss.jobs.doubts import Doubts, Review, accept, unused_notes
from hitmiss.jobs.notes import Notes, attributed
from hitmiss.jobs.notes.model import Model
from hitmiss.jobs.opening import blaming, opened
from hitmiss.jobs.steps import Outcome, measured
from hitmiss.metrics.outputs import Output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import ROW_COLUMNS, check_group_names, several
from hitmiss.request import Request
from hitmiss.results.comparison import Comparison
from hitmiss.results.evaluation import Evaluation
from hitmiss.results.leaderboard import Leaderboard, Rounds
from hitmiss.sources.copies import copied, needs_copy
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.naming import type_of
from hitmiss.sources.pivot import LongTable
from hitmiss.sources.source import Source
from hitmiss.stats import leaderboard
from hitmiss.tally import spelling

# If more models than this lead some group, their answers are first gathered in one column.
FEW_BESTS = 2
_LACKING = (
    "No row for {:,} of the keys. That counts as abstaining, which lowers accuracy but can raise "
    "precision or AUC."
)
_IGNORED = "No row for {:,} of the keys. They are scored for no model, and count as unlabelled."
_OWN_COLUMNS = ("model", "rank", "p_value", "p_adjusted", "tied_with_best")


def rank(given: Any, request: Request, review: Review = accept) -> Leaderboard:
    with _rows(given, request) as source:
        result, doubts = _ranked(source, request)
    for each in doubts:
        review(each)
    return result


def explain(given: Any, request: Request) -> Rounds:
    with _rows(given, request) as source:
        return _planned(source, request)[1]


@contextmanager
def _rows(given: Any, request: Request) -> Iterator[Source]:
    with opened(given, request) as source:
        if isinstance(source, SavedCounts):
            raise HitmissError(
                "A leaderboard needs rows, not saved counts: its tests pair the best model's "
                "answer on each row with every other's, and counts do not keep those pairs."
            )
        with blaming(source, request, _ranked):
            yield source


def _planned(given: Source, request: Request) -> tuple[Source, Rounds, Request]:
    source, roles, where = bind(request, given)
    names = [*_OWN_COLUMNS, *ROW_COLUMNS]
    if (metric := request.ranked_by.name) in names:
        raise HitmissError(f'Two output columns would be called "{metric}". Rename the metric.')
    check_group_names([x.name for x in roles.by], [*names, metric])
    if request.pairing:
        [answer] = (roles.scores or roles.predictions).values()
        shared = roles._replace(predictions={}, scores={}).scan().fields
        if answer in shared:
            raise HitmissError(f"The models' answers, {quoted(answer)}, have another role too.")
    source, roles, request = with_plain_scores(source, roles, where, request)
    is_copied = bool(request.pairing) or needs_copy(source, where)
    return source, Rounds(str(given), roles, where, request.pairing, is_copied), request


def _ranked(given: Source, asked: Request) -> tuple[Leaderboard, list[Doubts]]:
    source, plan, request = _planned(given, asked)
    contest, keys, metric = _Contest(source, plan, request), plan.roles.keys, request.ranked_by
    table = pl.concat(map(contest.evaluated, contest.models))
    table = leaderboard.ranked(table, keys, metric.name, higher=metric.metric.higher_is_better)

    table = contest.tested(table)
    assert request.of_labels.confidence
    table = leaderboard.corrected(table, keys, request.of_labels.confidence)
    plan = plan._replace(engines=contest.engines)
    first = [*sorted(given.work.notes), *unused_notes(contest.unused, asked), *contest.notes()]
    best_first = table["model"].unique(maintain_order=True)
    notes = Notes(first, {name: contest.counted[name] for name in best_first})
    result = Leaderboard(
        table, request, plan, contest.classes(), notes, given.files, contest.counts
    )
    return result, contest.doubts


class _Contest:
    """The jobs on one table with a column for each model. Their groups are `key_1` and so on."""

    def __init__(self, source: Source, plan: Rounds, request: Request) -> None:
        self._request, self._roles = request, plan.roles
        self._notes: dict[str, list[str]] = {}
        self._classes: list[pl.Series] = []
        self._spellings: spelling.Spellings = {}
        self.unused = list(request.relabel or ())
        self.engines: list[str] = []
        self.doubts: list[Doubts] = []
        self.counted: dict[str, Model] = {}

        roles, scan = plan.roles, plan.roles.scan(plan.where)
        columns = cast(list[Field], [*(roles.scores or roles.predictions).values()])
        if plan.pairing:
            long = LongTable(source, scan, columns[0], request)
            self.models, self._source = long.columns, long.wide()
            note = _IGNORED if request.unanswered == "ignore" else _LACKING
            for name, keys in long.lacking().items():
                self._notes.setdefault(note.format(keys), []).append(name)
        else:
            self.models = _named(columns, several(request.models))
            self._source = source
            if plan.is_copied:
                self._source = copied(source, source.frame(scan).select(map(column, scan.columns)))
        self._where = None if plan.is_copied else plan.where

    def evaluated(self, name: str) -> pl.DataFrame:
        request, found = self._measured(self._source, self.models[name])
        self.doubts.append(doubts := Doubts(found.tally, request))
        self.counted[name] = Model(found, request, doubts)
        self.unused = [x for x in self.unused if x in found.unused]
        result = Evaluation(found.tally, request, found.plan, found.ranked, found.undecided, doubts)
        self._classes.append(result.classes)
        self._spellings, self.counts = found.spellings or {}, found.tally
        metric = self._request.ranked_by.name
        columns = [*ROW_COLUMNS, metric, *(f"{metric}_{bound}" for bound in BOUNDS)]
        table = self._summary(result, name, *columns)
        for note in _unranked(table, self._request.ranked_by, has_groups=bool(self._roles.by)):
            self._notes.setdefault(note, []).append(name)
        return table

    def tested(self, ranked: pl.DataFrame) -> pl.DataFrame:
        """With each model's `p_value` against the best of its group."""
        keys, source, best = self._roles.keys, self._source, pl.col("hm_best")
        table = ranked.with_columns(hm_best=leaderboard.against(keys))
        groups, columns = table.select(*keys, best).drop_nulls(["hm_best"]).unique(), self.models
        if groups["hm_best"].n_unique() > FEW_BESTS and self._may_share_a_column():
            source = with_best_answers(source, self._roles, self.models, groups, self._spellings)
            table = table.with_columns(hm_best=pl.when(best.is_not_null()).then(pl.lit(BEST.name)))
            columns = {BEST.name: BEST}

        tests = []
        pairs = table.select("model", best).drop_nulls().unique(maintain_order=True)
        for name, rival in pairs.rows():
            request, found = self._measured(source, columns[rival], self.models[name])
            result = Comparison(found.tally, request, found.plan, found.ranked)
            tests.append(self._summary(result, name, pl.lit(rival).alias("hm_best"), "p_value"))
        if not tests:
            return ranked.with_columns(p_value=pl.lit(None, pl.Float64))
        return joined(table, pl.concat(tests), [*keys, "model", "hm_best"]).drop("hm_best")

    def classes(self) -> pl.Series:
        """Of all the models."""
        frames = (x.to_frame("label") for x in self._classes)
        return pl.concat(frames, how="vertical_relaxed").to_series().unique().sort()

    def notes(self) -> list[str]:
        return attributed(self._notes, self.models)

    def _may_share_a_column(self) -> bool:
        """Until they are relabelled, some models' answers may be text and others' numbers."""
        types = (type_of(x, self._source.schema) or pl.Null() for x in self.models.values())
        is_mixed = self._request.relabel and len(set(map(is_text, types))) > 1
        return self._source.home != "warehouse" and not is_mixed

    def _measured(self, source: Source, *columns: Field) -> tuple[Request, Outcome]:
        request = self._request.of_models(*(x.name for x in columns))
        # With scores and no labels, the counts say who has a score.
        values = [Passes(x, -math.inf) if request.scores else x for x in columns]
        roles = self._roles._replace(
            predictions=dict(zip(request.predictions, values, strict=True)),
            scores=dict(zip(request.scores, columns, strict=False)),
        )
        found = measured(source, roles, self._where, request)
        self.engines.append(found.plan.engine)
        return request, found

    def _summary(
        self, result: Evaluation | Comparison, model: str, *columns: str | pl.Expr
    ) -> pl.DataFrame:
        keys = (pl.nth(i).alias(key) for i, key in enumerate(self._roles.keys))
        table = result.summary.select(*keys, pl.lit(model).alias("model"), *columns)
        for note in result.notes:
            self._notes.setdefault(note, []).append(model)
        return table


def _unranked(table: pl.DataFrame, ranked_by: Output, *, has_groups: bool) -> Iterator[str]:
    """A note for each reason why one model's `table` lacks a value."""
    lacks_scores = (pl.col("abstained") > 0) & (ranked_by.metric.needs == "losses")
    cause = (
        pl.when(pl.col("rows") == 0)
        .then(pl.lit("no row has a truth"))
        .when(lacks_scores)
        .then(pl.lit("some rows have no score"))
        .otherwise(pl.lit("it is 0/0, as when a class never occurs or is never predicted"))
    )
    causes = table.filter(column(ranked_by.name).is_null()).select(cause=cause)
    for why, groups in causes.group_by("cause", maintain_order=True).len().rows():
        where = f" in {groups:,} of the groups" * has_groups
        yield (
            f"No {ranked_by.name}{where}, since {why}. With a model unranked, a gate on any "
            "model's rank or tied_with_best fails."
        )


def _named(columns: list[Field], given: list[str | pl.Expr]) -> dict[str, Field]:
    """A model goes by its column's name, or by its expression's."""
    names = [
        x.meta.output_name() if isinstance(x, pl.Expr) else field.name
        for field, x in zip(columns, given, strict=True)
    ]
    if len(set(names)) < len(names):
        raise HitmissError(f'Two models are called "{max(names, key=names.count)}".')
    return dict(zip(names, columns, strict=True))
