"""The scores of a tally, and what can be asked of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from hitmiss import gates
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError, unknown
from hitmiss.frames.columns import renamed
from hitmiss.frames.ops import joined
from hitmiss.frames.tables import confusion_table
from hitmiss.metrics.outputs import Output, every_output
from hitmiss.options import (
    DEFAULT_CONFIDENCE,
    ROW_COLUMNS,
    Label,
    MetricLike,
    MetricOptions,
    output_named,
)
from hitmiss.report.findings import Findings
from hitmiss.request import Request
from hitmiss.results.chosen import Chosen
from hitmiss.results.label_tables import NO_PAIRS, label_tables
from hitmiss.results.reportable import Reportable
from hitmiss.stats.needs import check_clusters, lacks_squares
from hitmiss.stats.slices import largest_gap, worst_first
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.engines.scores import ScoreTables


class _Tables(NamedTuple):
    summary: pl.DataFrame
    per_class: pl.DataFrame
    by: Sequence[str]


class Evaluation(Reportable):
    """What `hm.evaluate` returns. It prints as a report, and displays as one in a notebook.

    `summary` and `per_class` are the verbs' tables, `counts` can be saved and merged, and
    `plan` says how they were made. `notes` has a sentence on each thing that could mislead.
    """

    def __init__(
        self,
        counts: Tally,
        request: Request,
        plan: Plan | Merge,
        scores: ScoreTables | None,
        undecided: str | None,
        doubts: Iterable[str],
    ) -> None:
        self._counts, self.by, self.plan = counts, list(counts.how.by), plan
        self._chosen = None
        if isinstance(plan, Plan) and plan.chooses_threshold:
            assert scores
            assert scores.best_threshold is not None
            self._chosen = Chosen(scores.best_threshold, counts.how.keys)
            undecided = self._chosen.undecided
        self._undecided, self._doubts = undecided, doubts
        self._notes = [undecided] if undecided else self._chosen.notes if self._chosen else []
        self._resampling, self._scores = request.resampling, scores
        self._ignore_case, self._decided = bool(request.ignore_case), counts.decided()
        self._with_matrix, options = request.asks_for_matrix, request.of_labels
        check_clusters(counts)
        if counts.how.cutoff and options.positive is None:
            options = options._replace(positive=counts.how.cutoff.positive)
        self._options = options.resolved(self._named)
        if options.positive is not None:
            named = counts.named(options.positive, ignore_case=self._ignore_case)
            gates.check_class(counts.classes, named, self._options.labels)
        cutoff = counts.how.cutoff
        if cutoff and cutoff.negative is not None and counts.classes.to_list() != [cutoff.positive]:
            gates.check_class(counts.classes, cutoff.negative, self._options.labels)

        summary, per_class = self._tables(self._decided, self._options)
        if scores:
            self._notes += scores.notes
            summary = joined(summary, scores.summary, counts.how.keys)
        if scores and scores.per_class is not None:
            per_class = joined(per_class, scores.per_class, [*counts.how.keys, "label"])
        self.summary, self.per_class = renamed(summary, self.by), renamed(per_class, self.by)

    @property
    def notes(self) -> list[str]:
        return [*self._doubts, *self._notes]

    @property
    def counts(self) -> Tally:
        if why := self._undecided or (self._chosen and self._chosen.no_counts):
            raise HitmissError(why)
        return self._counts

    @cached_property
    def confusion_matrix(self) -> pl.DataFrame:
        how, cells = self._decided.how, self._decided.cells
        if self._undecided or how.layout == "classes":
            raise HitmissError(self._undecided or f"The confusion matrix {NO_PAIRS}")
        cells = cells.filter(~self._chosen.lacks(cells, how.keys)) if self._chosen else cells
        return confusion_table(
            cells.lazy(), how.by, None, self._options, weighted=how.weighted
        ).collect()

    @property
    def curve(self) -> pl.DataFrame | None:
        """With one `score` column, its `threshold_curve`, by default in 100 steps."""
        return self._score_table("curve")

    @property
    def calibration(self) -> pl.DataFrame | None:
        """With one `score` column of probabilities, its `calibration`."""
        return self._score_table("calibration")

    @property
    def best_threshold(self) -> pl.DataFrame | None:
        """With one `score` column and something to optimise, its `best_threshold`."""
        return self._score_table("best_threshold")

    def slices(self, metric: MetricLike = "accuracy") -> pl.DataFrame:
        """The groups with their size and interval, the surely worst first.

        A group with no interval is not ranked, and comes last. Counts rank by their value, as do
        metrics of scores that were evaluated without `confidence`.
        """
        if not self.by:
            raise HitmissError("Slices are groups: evaluate with `by`.")
        name, higher = self._ranked_by(metric)
        if name in (*ROW_COLUMNS, *self._score_names()):
            return worst_first(self.summary, self.by, name, higher)
        wanted = self._options.output_named(metric)
        table = self._with(wanted, bounds=not wanted.metric.is_count).summary
        return worst_first(table, self.by, name, higher)

    def gap(self, metric: MetricLike = "accuracy") -> pl.DataFrame:
        """The best and the worst group, and the gap between them."""
        return largest_gap(self.slices(metric), *self._ranked_by(metric))

    def require(self, *conditions: str | Sequence[str]) -> None:
        """Raise `GateFailure`, an AssertionError, unless every condition holds in every group.

        >>> result = hm.evaluate("data/digits.parquet", "label", "predicted", by="model")
        >>> result.require("accuracy_low>=0.8", "recall[*]>=0.6", "overall f1_macro>=0.9")
        """
        gates.require(conditions, self._failures, lambda: self.notes)

    def _failures(self, gate: gates.Gate) -> list[str]:
        gates.check_labels(self.classes, self._options.labels or ())
        result = self._holding(gate)
        table = result.summary if gate.label is None else result.per_class
        return gate.failures(table, result.summary, result.by, self._named)

    def _holding(self, gate: gates.Gate) -> _Tables:
        """This evaluation's tables, or others of the same counts that have the gate's column."""
        by = [] if gate.overall else self.by
        table = self.summary if gate.label is None else self.per_class
        # One class is scored afresh, so that it is listed in the groups that lack it.
        is_one_class = gate.label not in (None, gates.EVERY_CLASS)
        of_scores = gate.metric in self._score_names()
        is_here = gate.column in table and gate.column not in (*self.by, "label") and by == self.by
        if is_here and (of_scores or not is_one_class):
            return _Tables(self.summary, self.per_class, by)
        if of_scores:
            why = "has an interval only if it is evaluated with `confidence`"
            why = why if by == self.by else "does not add up over groups. Evaluate without `by`"
            raise HitmissError(f"Cannot gate on {gate.text}: a metric of scores {why}.")
        if gate.label is None and gate.column in ROW_COLUMNS:
            return self._with(output_named("accuracy"), bounds=False, by=by)

        wanted = self._options.output_named(gate.metric)
        if gate.label is None:
            self._check_single(wanted)
        elif not wanted.is_of_one_class:
            raise HitmissError(f'"{wanted.name}" has no value per class. Leave out the [class].')
        if gate.bound and wanted.metric.is_count:
            raise HitmissError(f"{wanted.name} is a count, and has no interval.")
        labels = self._options.labels
        if gate.label is not None and is_one_class:
            labels = (self._named(gate.label),)
            if len(self.classes) and labels[0] not in self.classes.to_list():
                raise unknown("class", gate.label, self.classes)
        return self._with(wanted, bounds=bool(gate.bound), by=by, labels=labels)

    @cached_property
    def classes(self) -> pl.Series:
        return self._decided.classes

    def _score_names(self) -> list[str]:
        tables = (self._scores.summary, self._scores.per_class) if self._scores else ()
        return [name for table in tables if table is not None for name in table.columns]

    def _named(self, label: Label) -> Label:
        is_relabelled = (
            self._decided.dtype != self._counts.dtype and self._decided.dtype == pl.String
        )
        return self._decided.named(
            str(label) if is_relabelled else label, ignore_case=self._ignore_case
        )

    def _ranked_by(self, metric: MetricLike) -> tuple[str, bool]:
        """The name of a summary's column, and whether it is better when higher."""
        name = metric if isinstance(metric, str) else output_named(metric).name
        if name in self.summary and name in (*ROW_COLUMNS, *self._score_names()):
            of_scores = every_output(self._scores.metrics if self._scores else ())
            lower = (x.name for x in of_scores if not x.metric.higher_is_better)
            return name, name not in ("unlabelled", "abstained", *lower)
        self._check_single(wanted := self._options.output_named(metric))
        return wanted.name, wanted.metric.higher_is_better

    def _check_single(self, wanted: Output) -> None:
        if wanted.is_of_one_class and self._options.positive is None:
            name = wanted.name
            raise HitmissError(
                f"{name} is a per-class metric. Use {name}_macro, {name}[CLASS] or {name}[*]."
            )

    def _with(
        self, wanted: Output, *, bounds: bool, by: Sequence[str] | None = None, **changes: Any
    ) -> _Tables:
        """The tables of the same counts, for one metric."""
        confidence = (self._options.confidence or DEFAULT_CONFIDENCE) if bounds else None
        options = self._options._replace(metrics=(wanted,), confidence=confidence, **changes)
        by = self.by if by is None else by
        summary, per_class = self._tables(self._decided.roll_up(by), options)
        return _Tables(renamed(summary, by), renamed(per_class, by), by)

    def _tables(self, counts: Tally, options: MetricOptions) -> list[pl.DataFrame]:
        *tables, notes = label_tables(counts, options, self._resampling)
        self._notes += [note for note in notes if note not in self._notes]
        return [self._where_decided(table, counts.how.keys) for table in tables]

    def _where_decided(self, table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        """With nulls for all that depends on a prediction, where none was made."""
        if not (self._undecided or self._chosen):
            return table
        lacks = self._chosen.lacks(table, keys) if self._chosen else pl.lit(True)
        others = pl.exclude(*keys, *ROW_COLUMNS, "label", "support")
        return table.with_columns(pl.when(~lacks).then(others).name.keep())

    def _score_table(self, name: str) -> pl.DataFrame | None:
        table = getattr(self._scores, name, None)
        return None if table is None else renamed(table, self.by)

    def _title(self) -> str:
        how, cut, origin = self._counts.how, "", ""
        if how.cutoff and not self._undecided:
            is_shared = not (self._chosen and self._chosen.no_counts)
            cut = f" >= {how.cutoff.threshold:g}" if is_shared else " >= each group's threshold"
            origin = ", chosen on these rows" if self._chosen else ""
        return f"{how.truth} (truth) against {how.prediction}{cut} (prediction){origin}"

    def findings(self) -> Findings:
        how = self._counts.how
        has_slices = len(self.summary) > 2 and not lacks_squares(how) and not self._undecided
        has_matrix = how.layout == "pairs" and not self._undecided
        return Findings(
            title=self._title(),
            by=self.by,
            confidence=self._options.confidence,
            tables={
                "summary": self.summary,
                "per_class": self.per_class,
                **{
                    name: table
                    for name in ("best_threshold", "curve", "calibration")
                    if (table := self._score_table(name)) is not None
                },
            },
            matrix=(lambda: self.confusion_matrix) if has_matrix else None,
            slices=(lambda: (self.slices(), self.gap())) if has_slices else None,
            inputs=self._counts.inputs,
            notes=self.notes,
            lists_matrix=self._with_matrix,
            order=self._options.order,
        )
