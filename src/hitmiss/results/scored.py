"""One model's counts and scores, from which the table of any metric can be had."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from hitmiss import gates
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError
from hitmiss.frames.ops import joined
from hitmiss.metrics.outputs import Output, every_output
from hitmiss.options import DEFAULT_CONFIDENCE, ROW_COLUMNS, Label, MetricOptions
from hitmiss.request import Request
from hitmiss.results.chosen import Chosen
from hitmiss.results.label_tables import label_tables
from hitmiss.stats.needs import check_clusters
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.engines.scores import ScoreTables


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
        self.is_relabelled = request.relabel is not None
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

    def inherit(self, earlier: Scored, *, is_filtered: bool) -> None:
        """Take what the counts do not say from the evaluation that they came from.

        Its exact scores hold only for the same rows, groups and classes.
        """
        ours, theirs = self.options, earlier.options
        self.undecided = earlier.undecided
        is_alike = (self.by, ours.labels) == (earlier.by, theirs.labels) and not is_filtered
        if is_alike and (scores := earlier.scores):
            if ours.confidence != theirs.confidence:
                unbounded = pl.exclude("^.*_(low|high)$")
                per_class = None if scores.per_class is None else scores.per_class.select(unbounded)
                scores = scores._replace(
                    summary=scores.summary.select(unbounded), per_class=per_class
                )
            self.scores = scores
        self.tables = self.with_scores(self._tables(self.decided, ours))

    @cached_property
    def classes(self) -> pl.Series:
        return self.decided.classes

    @property
    def score_names(self) -> list[str]:
        """The columns of the scores' tables."""
        tables = (self.scores.summary, self.scores.per_class) if self.scores else ()
        return [name for table in tables if table is not None for name in table.columns]

    def is_better_higher(self, name: str) -> bool:
        """Of a row count, or of a column of the scores' tables."""
        of_scores = every_output(self.scores.metrics if self.scores else ())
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

    def with_scores(self, tables: Tables) -> Tables:
        """Tables of labels, of all the groups, with the scores' columns beside them."""
        (summary, per_class), keys = tables, self.counts.how.keys
        if self.scores:
            summary = joined(summary, self.scores.summary, keys)
        if self.scores and self.scores.per_class is not None:
            per_class = joined(per_class, self.scores.per_class, [*keys, "label"])
        return Tables(summary, per_class)

    def of_labels(
        self, wanted: Sequence[Output], by: Sequence[str], confidence: float | None, **changes: Any
    ) -> Tables:
        """The tables of the same counts, for other metrics or fewer groups."""
        options = self.options._replace(metrics=tuple(wanted), confidence=confidence, **changes)
        return self._tables(self.decided.roll_up(by), options)

    def holding(self, gate: gates.Gate, by: list[str], level: float) -> Tables:
        """The `tables`, or others of the same counts that have the gate's column."""
        table = self.tables.summary if gate.label is None else self.tables.per_class
        of_scores = gate.metric in self.score_names
        is_here = gate.column in table and gate.column not in (*self.counts.how.keys, "label")
        # One class is scored afresh, so that it is listed in the groups that lack it.
        if is_here and by == self.by and (of_scores or gate.one_class is None):
            return self.tables
        if of_scores:
            why = "has an interval only if it is evaluated with `confidence`"
            why = why if by == self.by else "does not add up over groups. Evaluate without `by`"
            raise HitmissError(f"Cannot gate on {gate.text}: a metric of scores {why}.")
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
