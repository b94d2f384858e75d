"""The scores of a tally, and what can be asked of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from hitmiss import gates
from hitmiss.errors import HitmissError, broken, unknown
from hitmiss.frames.columns import renamed
from hitmiss.frames.labels import classes_in, label_type
from hitmiss.frames.ops import barely_optimised, joined
from hitmiss.frames.tables import ClassTable, confusion_table
from hitmiss.metrics.outputs import Output
from hitmiss.options import (
    DEFAULT_CONFIDENCE,
    ROW_COLUMNS,
    Label,
    MetricLike,
    MetricOptions,
    Resampling,
    output_named,
)
from hitmiss.report.findings import Findings
from hitmiss.results.reportable import Reportable
from hitmiss.stats.slices import largest_gap, worst_first
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.engines.scores import ScoreTables

_NO_PAIRS = "needs counts of (truth, prediction) pairs. Evaluate, or count, with matrix=True."


class Evaluation(Reportable):
    """What `hm.evaluate` returns. It prints as a report, and displays as one in a notebook.

    `summary` and `per_class` are the verbs' tables, and `counts` can be saved and merged.
    """

    def __init__(
        self,
        counts: Tally,
        options: MetricOptions,
        resampling: Resampling,
        scores: ScoreTables | None = None,
        *,
        ignore_case: bool = False,
        with_matrix: bool = False,
    ) -> None:
        self.counts, self.by = counts, list(counts.how.by)
        self._resampling, self._scores = resampling, scores
        self._ignore_case, self._decided = ignore_case, counts.decided()
        how = self._decided.how
        if options.confidence and how.weighted:
            raise broken("weighted_intervals")
        if counts.how.cutoff and options.positive is None:
            options = options._replace(positive=counts.how.cutoff.positive)
        self._options, self._with_matrix = options.resolved(self._named), with_matrix
        if options.positive is not None:
            named = counts.named(options.positive, ignore_case=ignore_case)
            gates.check_positive(
                classes_in(counts.cells, counts.how.labels), named, self._options.labels
            )
        self.summary, self.per_class = self._tables()

    @cached_property
    def confusion_matrix(self) -> pl.DataFrame:
        how = self._decided.how
        if how.layout == "classes":
            raise HitmissError(f"The confusion matrix {_NO_PAIRS}")
        return confusion_table(
            self._decided.cells.lazy(), how.by, None, weighted=how.weighted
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
        """The groups with their size and interval, the surely worst first."""
        if not self.by:
            raise HitmissError("Slices are groups: evaluate with `by`.")
        wanted = self._single(metric)
        return worst_first(self._with(wanted, bounds=True).summary, self.by, wanted)

    def gap(self, metric: MetricLike = "accuracy") -> pl.DataFrame:
        """The best and the worst group, and the gap between them."""
        return largest_gap(self.slices(metric), self._single(metric))

    def require(self, *conditions: str | Sequence[str]) -> None:
        """Raise `GateFailure`, an AssertionError, unless every condition holds in every group.

        >>> result = hm.evaluate("data/digits.parquet", "label", "predicted", by="model")
        >>> result.require("accuracy_low>=0.8", "recall[*]>=0.6", "overall f1_macro>=0.9")
        """
        gates.require(conditions, self._failures)

    def _failures(self, gate: gates.Gate) -> list[str]:
        gates.check_labels(self.classes, self._options.labels or ())
        result = self._holding(gate)
        table = result.summary if gate.label is None else result.per_class
        return gate.failures(table, result.summary, result.by, self._named)

    def _holding(self, gate: gates.Gate) -> Evaluation:
        """This evaluation, or one of the same counts that has the gate's column."""
        by = [] if gate.overall else self.by
        table = self.summary if gate.label is None else self.per_class
        # One class is scored afresh, so that it is listed in the groups that lack it.
        is_one_class = gate.label not in (None, gates.EVERY_CLASS)
        of_scores = gate.metric in self._score_names()
        is_here = gate.column in table and gate.column not in (*self.by, "label") and by == self.by
        if is_here and (of_scores or not is_one_class):
            return self
        if of_scores:
            raise HitmissError(
                f"Cannot gate on {gate.text}: a metric of scores has no interval, and does not "
                "add up over groups. Gate on it as it is shown."
            )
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
            if labels[0] not in self.classes.to_list():
                raise unknown("class", gate.label, self.classes)
        return self._with(wanted, bounds=bool(gate.bound), by=by, labels=labels)

    @cached_property
    def classes(self) -> pl.Series:
        return classes_in(self._decided.cells, self._decided.how.labels)

    def _score_names(self) -> list[str]:
        tables = (self._scores.summary, self._scores.per_class) if self._scores else ()
        return [name for table in tables if table is not None for name in table.columns]

    def _named(self, label: Label) -> Label:
        is_relabelled = (
            self._decided.dtype != self.counts.dtype and self._decided.dtype == pl.String
        )
        return self._decided.named(
            str(label) if is_relabelled else label, ignore_case=self._ignore_case
        )

    def _single(self, metric: MetricLike) -> Output:
        self._check_single(wanted := self._options.output_named(metric))
        return wanted

    def _check_single(self, wanted: Output) -> None:
        if wanted.is_of_one_class and self._options.positive is None:
            name = wanted.name
            raise HitmissError(
                f"{name} is a per-class metric. Use {name}_macro, {name}[CLASS] or {name}[*]."
            )

    def _with(
        self, wanted: Output, *, bounds: bool, by: Sequence[str] | None = None, **changes: Any
    ) -> Evaluation:
        confidence = (self._options.confidence or DEFAULT_CONFIDENCE) if bounds else None
        options = self._options._replace(metrics=(wanted,), confidence=confidence, **changes)
        counts = self._decided if by is None else self._decided.roll_up(by)
        return Evaluation(counts, options, self._resampling)

    def _tables(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        options, how = self._options, self._decided.how
        dtype = label_type({f'"{how.truth}"': self._decided.dtype}, options.named_classes)
        counts = self._decided.as_type(dtype)
        overall, of_classes = options.summary_columns(), options.class_columns(strict=False)
        table = ClassTable(
            counts.by_class().cells.lazy(), how.keys, dtype, options, weighted=how.weighted
        )
        queries = table.summary(overall), table.per_class(of_classes)
        summary, per_class = pl.collect_all(
            queries, engine="in-memory", optimizations=barely_optimised()
        )

        if options.confidence:
            from hitmiss.stats import intervals

            if columns := intervals.needs_bootstrap(overall):
                if how.layout == "classes":
                    raise HitmissError(f"An interval for {columns[0].name} {_NO_PAIRS}")
                bounds = intervals.summary_bounds(
                    counts.cells, how.keys, columns, options, self._resampling
                )
                summary = intervals.around(
                    joined(summary, bounds, how.keys), [c.name for c in columns]
                )
            if columns := intervals.needs_bootstrap(of_classes):
                bounds = intervals.class_bounds(per_class, columns, options, self._resampling)
                per_class = intervals.around(per_class.hstack(bounds), [c.name for c in columns])
        if self._scores:
            summary = joined(summary, self._scores.summary, how.keys)
        if self._scores and self._scores.per_class is not None:
            per_class = joined(per_class, self._scores.per_class, [*how.keys, "label"])
        return renamed(summary, self.by), renamed(per_class, self.by)

    def _score_table(self, name: str) -> pl.DataFrame | None:
        table = getattr(self._scores, name, None)
        return None if table is None else renamed(table, self.by)

    def findings(self) -> Findings:
        how = self.counts.how
        prediction = (
            f"{how.prediction} >= {how.cutoff.threshold:g}" if how.cutoff else how.prediction
        )
        has_slices = len(self.summary) > 2 and not how.weighted
        return Findings(
            title=f"{how.truth} (truth) against {prediction} (prediction)",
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
            matrix=(lambda: self.confusion_matrix) if how.layout == "pairs" else None,
            slices=(lambda: (self.slices(), self.gap())) if has_slices else None,
            inputs=self.counts.inputs,
            lists_matrix=self._with_matrix,
        )
