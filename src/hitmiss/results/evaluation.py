"""The scores of a tally, and what can be asked of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import polars as pl

from hitmiss import gates
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError, unknown
from hitmiss.frames.columns import renamed
from hitmiss.frames.tables import confusion_table
from hitmiss.options import ROW_COLUMNS, MetricLike, output_named
from hitmiss.report.findings import Findings
from hitmiss.request import Request
from hitmiss.results.label_tables import NO_PAIRS
from hitmiss.results.reportable import Reportable
from hitmiss.results.scored import Scored
from hitmiss.stats.needs import lacks_squares
from hitmiss.stats.worst_groups import largest_gap, worst_first
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.engines.scores import ScoreTables
    from hitmiss.results.change import Change, History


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
        self.scored = Scored(counts, request, plan, scores, undecided)
        self.by, self.plan, self.doubts = self.scored.by, plan, doubts
        self._with_matrix, self._judge = request.asks_for_matrix, gates.Judge(request.min_rows)
        self.summary, self.per_class = (renamed(x, self.by) for x in self.scored.tables)
        self._change: Change | None = None

    def beside(self, history: History) -> Self:
        from hitmiss.results.change import Change

        self._change = Change(self.scored, history)
        return self

    @property
    def change(self) -> pl.DataFrame | None:
        """With `against`, a row per group and metric: then, now, and now minus then."""
        return self._change.summary if self._change else None

    @property
    def change_per_class(self) -> pl.DataFrame | None:
        """As `change`, with a row per group, class and metric."""
        return self._change.per_class if self._change else None

    @property
    def notes(self) -> list[str]:
        of_change = self._change.notes(self._judge, self._sizes) if self._change else []
        return [*self.doubts, *self.scored.notes, *self._judge.notes(self._sizes), *of_change]

    @property
    def counts(self) -> Tally:
        scored = self.scored
        if why := scored.undecided or (scored.chosen and scored.chosen.no_counts):
            raise HitmissError(why)
        return replace(scored.counts, inputs=self._inputs) if self._change else scored.counts

    @property
    def classes(self) -> pl.Series:
        return self.scored.classes

    @cached_property
    def confusion_matrix(self) -> pl.DataFrame:
        scored = self.scored
        how, cells = scored.decided.how, scored.decided.cells
        if scored.undecided or how.layout == "classes":
            raise HitmissError(scored.undecided or f"The confusion matrix {NO_PAIRS}")
        cells = cells.filter(~scored.chosen.lacks(cells, how.keys)) if scored.chosen else cells
        return confusion_table(
            cells.lazy(), how.by, None, scored.options, weighted=how.weighted
        ).collect()

    @cached_property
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
        scored, (name, higher) = self.scored, self._ranked_by(metric)
        if name in (*ROW_COLUMNS, *scored.score_names):
            return worst_first(self.summary, self.by, name, higher)
        wanted = scored.options.output_named(metric)
        level = None if wanted.metric.is_count else scored.level()
        table = scored.of_labels([wanted], self.by, level).summary
        return worst_first(renamed(table, self.by), self.by, name, higher)

    def gap(self, metric: MetricLike = "accuracy") -> pl.DataFrame:
        """The best and the worst group, and the gap between them."""
        return largest_gap(self.slices(metric), *self._ranked_by(metric))

    def require(self, *conditions: str | Sequence[str], min_rows: int | None = None) -> None:
        """Raise `GateFailure`, an AssertionError, unless every condition holds in every group.

        Groups with fewer scored rows than `min_rows` are not judged. With `against`, a gate may be
        on a drop, as in "f1_macro_drop<=0.01".

        >>> result = hm.evaluate("data/digits.parquet", "label", "predicted", by="model")
        >>> result.require("accuracy_low>=0.8", "recall[*]>=0.6", "overall f1_macro>=0.9")
        """
        self._judge.require(conditions, min_rows, self._evidence, lambda: self.notes)

    def _evidence(self, gate: gates.Gate) -> gates.Evidence:
        if gate.dropped is None or gate.metric in self.summary.columns + self.per_class.columns:
            return self._of_present(gate)
        if not self._change:
            raise HitmissError(
                f"Cannot gate on {gate.text}: a drop is from a history. Give one with `against` "
                "(--against), or use `compare` for two models on the same rows."
            )
        plain = gate._replace(metric=gate.dropped)
        return self._change.evidence(gate, plain, self._of_present(plain))

    def _of_present(self, gate: gates.Gate) -> gates.Evidence:
        scored, by, label = self.scored, [] if gate.overall else self.by, gate.one_class
        gates.check_labels(self.classes, scored.options.labels or ())
        tables = scored.holding(gate, by, scored.level())
        known = [] if label is None or scored.is_of_scores(gate.metric) else self.classes.to_list()
        if known and label is not None and scored.named(label) not in known:
            raise unknown("class", label, known)
        summary, per_class = (renamed(x, by) for x in tables)
        table, sizes = (
            summary if gate.label is None else per_class,
            gates.sizes_of(summary, scored.counts, by),
        )
        return gates.Evidence(table, summary, by, sizes, scored.named)

    @property
    def _inputs(self) -> tuple[str, ...]:
        return (*self.scored.counts.inputs, *(self._change.history.inputs if self._change else ()))

    @cached_property
    def _sizes(self) -> pl.Series:
        return gates.sizes_of(self.summary, self.scored.counts, self.by)

    def _ranked_by(self, metric: MetricLike) -> tuple[str, bool]:
        """The name of a summary's column, and whether it is better when higher."""
        scored, name = self.scored, metric if isinstance(metric, str) else output_named(metric).name
        if name in self.summary and name in (*ROW_COLUMNS, *scored.score_names):
            return name, scored.is_better_higher(name)
        scored.check_single(wanted := scored.options.output_named(metric))
        return wanted.name, wanted.metric.higher_is_better

    def _score_table(self, name: str) -> pl.DataFrame | None:
        table = getattr(self.scored.scores, name, None)
        return None if table is None else renamed(table, self.by)

    def _title(self) -> str:
        how, chosen, cut, origin = self.scored.counts.how, self.scored.chosen, "", ""
        if how.cutoff and not self.scored.undecided:
            is_shared = not (chosen and chosen.no_counts)
            cut = f" >= {how.cutoff.threshold:g}" if is_shared else " >= each group's threshold"
            origin = ", chosen on these rows" if chosen else ""
        return f"{how.truth} (truth) against {how.prediction}{cut} (prediction){origin}"

    def findings(self) -> Findings:
        scored, how = self.scored, self.scored.counts.how
        has_slices = len(self.summary) > 2 and not lacks_squares(how) and not scored.undecided
        has_matrix = how.layout == "pairs" and not scored.undecided
        return Findings(
            title=self._title(),
            by=self.by,
            confidence=scored.options.confidence,
            tables={
                "summary": self.summary,
                "per_class": self.per_class,
                **{
                    name: table
                    for name in (
                        "change",
                        "change_per_class",
                        "best_threshold",
                        "calibration",
                    )
                    if (table := getattr(self, name)) is not None
                },
            },
            curve=lambda: self.curve,
            matrix=(lambda: self.confusion_matrix) if has_matrix else None,
            slices=(lambda: (self.slices(), self.gap())) if has_slices else None,
            inputs=self._inputs,
            history=self._change.history.name if self._change else None,
            notes=self.notes,
            lists_matrix=self._with_matrix,
            order=scored.options.order,
        )
