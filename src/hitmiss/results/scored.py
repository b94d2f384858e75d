"""One model's counts and scores, from which the table of any metric can be had."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from hitmiss import gates
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError
from hitmiss.frames.ops import joined
from hitmiss.metrics import METRICS
from hitmiss.metrics.outputs import Output, every_output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import DEFAULT_CONFIDENCE, ROW_COLUMNS, Label, MetricOptions
from hitmiss.request import Request
from hitmiss.results.chosen import Chosen
from hitmiss.results.label_tables import label_tables
from hitmiss.stats.needs import check_clusters
from hitmiss.tally import storage
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.engines.scores import ScoreTables

# The column that bounds the error of each binned metric.
BINNING_ERRORS = {
    x.name: Output(x.metric.binning_error, x.average).name
    for x in every_output(METRICS.values())
    if x.metric.binning_error
}


class Tables(NamedTuple):
    """The groups have their standard names, `key_1` and so on."""

    summary: pl.DataFrame
    per_class: pl.DataFrame


class Scored:
    """`tables` are those that the request asks for. Making others may add to the `notes`."""

    def __init__(
        self,
        counts: Tally,
        request: Request,
        plan: Plan | Merge,
        scores: ScoreTables | None,
        undecided: str | None,
    ) -> None:
        self.counts, self.by, self.scores = counts, list(counts.how.by), scores
        self.chosen, self.is_merged = None, isinstance(plan, Merge)
        self.is_relabelled, self._request = request.relabel is not None, request
        # Whose scores these are, whether or not the counts hold them.
        self.origin = counts.how.scores or _origin(counts, request, plan, scores)
        if isinstance(plan, Plan) and plan.chooses_threshold:
            assert scores
            assert scores.best_threshold is not None
            self.chosen = Chosen(scores.best_threshold, counts.how.keys)
            undecided = self.chosen.undecided
        self.undecided = undecided
        self.notes = [undecided] if undecided else self.chosen.notes if self.chosen else []
        self._resampling, self._ignore_case = request.resampling, bool(request.ignore_case)
        self.decided, options = counts.decided(), request.of_labels
        check_clusters(counts)
        if counts.how.cutoff and options.positive is None:
            options = options._replace(positive=counts.how.cutoff.positive)
        self.options = options.resolved(self.named)
        if options.positive is not None:
            named = counts.named(options.positive, ignore_case=self._ignore_case)
            gates.check_class(counts.classes, named, self.options.labels)
        cutoff = counts.how.cutoff
        if cutoff and cutoff.negative is not None and counts.classes.to_list() != [cutoff.positive]:
            gates.check_class(counts.classes, cutoff.negative, self.options.labels)

        self.tables = self.with_scores(self._tables(self.decided, self.options))
        self.notes += scores.notes if scores else ()

    def inherit(self, earlier: Scored, now: Scored, *, is_filtered: bool) -> None:
        """Take what the counts do not say from the evaluation that they came from.

        Its exact scores hold only for the same rows, groups and classes. The histograms give the
        metrics and the bounds that it lacks.
        """
        self.undecided = earlier.undecided
        is_alike = self._subject == earlier._subject and not (is_filtered or self._request.relabel)
        if is_alike and (exact := earlier.scores):
            is_too_narrow = now.counts.how.cluster and not self.counts.how.cluster
            if earlier.level() != now.level() or is_too_narrow:
                exact = _unbounded(exact)
            if binned := self.scores:
                keys, per_class = self.counts.how.keys, exact.per_class
                if per_class is not None and binned.per_class is not None:
                    per_class = _filled(per_class, binned.per_class, [*keys, "label"])
                summary = _filled(exact.summary, binned.summary, keys)
                exact = exact._replace(summary=summary, per_class=per_class)
            self.scores, self.origin = exact, earlier.origin
        self.tables = self.with_scores(self._tables(self.decided, self.options))

    @property
    def _subject(self) -> object:
        return self.by, self.options.labels, self.options.positive, self._ignore_case

    @cached_property
    def classes(self) -> pl.Series:
        return self.decided.classes

    @property
    def score_names(self) -> list[str]:
        """The columns of the scores' tables."""
        return _names(self.scores) if self.scores else []

    def is_of_scores(self, name: str) -> bool:
        """Whether it names a metric of scores, be it measured or not."""
        built_in = every_output(x for x in METRICS.values() if x.is_of_scores)
        return name in (*self.score_names, *(x.name for x in built_in))

    def is_better_higher(self, name: str) -> bool:
        """Of a row count, or of a column of the scores' tables."""
        of_scores = every_output([*METRICS.values(), *(self.scores.metrics if self.scores else ())])
        lower = (x.name for x in of_scores if not x.metric.higher_is_better)
        return name not in ("unlabelled", "abstained", *lower)

    def named(self, label: Label) -> Label:
        is_relabelled = self.decided.dtype != self.counts.dtype and self.decided.dtype == pl.String
        return self.decided.named(
            str(label) if is_relabelled else label, ignore_case=self._ignore_case
        )

    def level(self) -> float:
        """That of the intervals, where they are wanted."""
        return self.options.confidence or DEFAULT_CONFIDENCE

    def with_scores(self, tables: Tables, *, bounds: bool = False) -> Tables:
        """Tables of labels, of all the groups, with the scores' columns beside them.

        Without `confidence`, the scores' `bounds` are only for a change.
        """
        if not (scores := self.scores):
            return tables
        is_bounded = bounds or self.options.confidence
        return _beside(tables, scores if is_bounded else _unbounded(scores), self.counts.how.keys)

    def of_labels(
        self, wanted: Sequence[Output], by: Sequence[str], confidence: float | None, **changes: Any
    ) -> Tables:
        """The tables of the same counts, for other metrics or fewer groups."""
        options = self.options._replace(metrics=tuple(wanted), confidence=confidence, **changes)
        return self._tables(self.decided.roll_up(by), options)

    def holding(self, gate: gates.Gate, by: list[str], level: float) -> Tables:
        """The `tables`, or others of the same counts that have the gate's column."""
        if self.is_of_scores(gate.metric):
            return self._holding_scores(gate, by, level)
        # One class is scored afresh, so that it is listed in the groups that lack it.
        if self._has(self.tables, gate) and by == self.by and gate.one_class is None:
            return self.tables
        if gate.label is None and gate.column in ROW_COLUMNS:
            return self.of_labels([self.options.output_named("accuracy")], by, None)

        wanted = self.options.output_named(gate.metric)
        if gate.label is None:
            self.check_single(wanted)
        elif not wanted.is_of_one_class:
            raise HitmissError(f'"{wanted.name}" has no value per class. Leave out the [class].')
        if gate.bound and wanted.metric.is_count:
            raise HitmissError(f"{wanted.name} is a count, and has no interval.")
        labels = self.options.labels if gate.one_class is None else (self.named(gate.one_class),)
        return self.of_labels([wanted], by, level if gate.bound else None, labels=labels)

    def _holding_scores(self, gate: gates.Gate, by: list[str], level: float) -> Tables:
        tables = self.tables
        if self.scores and gate.bound and not self._has(tables, gate):
            tables = self.with_scores(self.of_labels([], self.by, None), bounds=True)
        if by == self.by and self._has(tables, gate):
            return tables
        if self.is_merged:
            tables = self._of_histograms(gate, by, level)
            if self._has(tables, gate):
                return tables
        if gate.metric not in self.score_names and not self.is_merged:
            why = "must be measured with the rows. Give `score`, and have it in `metrics`"
        elif by != self.by and not self.is_merged:
            why = "does not add up over groups. Evaluate without `by`"
        elif not self._has(tables, gate._replace(bound=None)):
            why = "has a value for each class only with a score for each, and one for the group "
            why += "only as an average or with `positive`"
        else:
            why = "has an interval here only if its rows are evaluated with `confidence`"
        raise HitmissError(f"Cannot gate on {gate.text}: a metric of scores {why}.")

    def _of_histograms(self, gate: gates.Gate, by: list[str], level: float) -> Tables:
        from hitmiss.engines.saved import why_no_scores
        from hitmiss.engines.saved_scores import tables_of

        if why := why_no_scores(self.counts, self._request):
            raise HitmissError(f"Cannot gate on {gate.text}. {why}")
        counts, confidence = self.counts.roll_up(by), level if gate.bound else None
        metrics = [gate.metric.removesuffix("_se").removesuffix("_error")]
        scores = tables_of(counts, replace(self._request, metrics=metrics, confidence=confidence))
        return _beside(self.of_labels([], by, None), scores, counts.how.keys)

    def _has(self, tables: Tables, gate: gates.Gate) -> bool:
        table = tables.summary if gate.label is None else tables.per_class
        return gate.column in table and gate.column not in (*self.counts.how.keys, "label")

    def check_single(self, wanted: Output) -> None:
        if wanted.is_of_one_class and self.options.positive is None:
            name = wanted.name
            raise HitmissError(
                f"{name} is a per-class metric. Use {name}_macro, {name}[CLASS] or {name}[*]."
            )

    def _tables(self, counts: Tally, options: MetricOptions) -> Tables:
        *tables, notes = label_tables(counts, options, self._resampling)
        self.notes += [note for note in notes if note not in self.notes]
        return Tables(*(self._where_decided(table, counts.how.keys) for table in tables))

    def _where_decided(self, table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        """With nulls for all that depends on a prediction, where none was made."""
        if not (self.undecided or self.chosen):
            return table
        lacks = self.chosen.lacks(table, keys) if self.chosen else pl.lit(True)
        others = pl.exclude(*keys, *ROW_COLUMNS, "label", "support")
        return table.with_columns(pl.when(~lacks).then(others).name.keep())


def _origin(
    counts: Tally, request: Request, plan: Plan | Merge, scores: ScoreTables | None
) -> storage.SavedScores | None:
    if not scores or isinstance(plan, Merge):
        return None
    given, ignore_case = plan.roles.scores, bool(request.ignore_case)
    return storage.SavedScores(
        columns=tuple(x.name for x in given.values()),
        classes=tuple(counts.named(x, ignore_case=ignore_case) for x in given),
        per_class=scores.per_class is not None,
        logits=request.logits,
    )


def _beside(tables: Tables, scores: ScoreTables, keys: list[str]) -> Tables:
    summary, per_class = tables
    if scores.per_class is not None:
        per_class = joined(per_class, scores.per_class, [*keys, "label"])
    return Tables(joined(summary, scores.summary, keys), per_class)


def _unbounded(scores: ScoreTables) -> ScoreTables:
    bounds = [f"{name}_{x}" for name in _names(scores) for x in ("se", *BOUNDS)]
    per_class = scores.per_class
    return scores._replace(
        summary=scores.summary.drop(bounds, strict=False),
        per_class=None if per_class is None else per_class.drop(bounds, strict=False),
    )


def _names(scores: ScoreTables) -> list[str]:
    return [name for x in (scores.summary, scores.per_class) if x is not None for name in x.columns]


def _filled(exact: pl.DataFrame, binned: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    """With the columns that only `binned` has, but for the errors of values that are replaced."""
    known = {*exact.columns, *(BINNING_ERRORS.get(x) for x in exact.columns)}
    fresh = [x for x in binned.columns if x not in known]
    return joined(exact, binned[[*on, *fresh]], on) if fresh else exact
