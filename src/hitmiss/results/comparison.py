"""Is the candidate really better than the baseline, on the same rows?"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from hitmiss import gates
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError, listing
from hitmiss.frames.columns import renamed
from hitmiss.frames.ops import aggregate, joined
from hitmiss.metrics import METRICS, Metric
from hitmiss.metrics.outputs import Output
from hitmiss.options import (
    Label,
    key_names,
)
from hitmiss.report.findings import Findings
from hitmiss.request import Request
from hitmiss.results.named_classes import as_named, check_named, unpriced
from hitmiss.results.reportable import Reportable
from hitmiss.stats import paired
from hitmiss.stats.needs import check_clusters
from hitmiss.stats.sample import Sample
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.engines.scores import ScoreTables


_NO_LABELS = "{} needs predicted labels: give a baseline and a candidate, as well as their scores."
_UNMATCHED = "{:,} rows are only in the baseline's table, and {:,} only in the candidate's. {}"
_IGNORED = "They are scored for neither model, and count as unlabelled."
_MISSED = (
    "The other model counts as abstaining on them, which lowers its accuracy but can raise its "
    "precision or AUC."
)


class Comparison(Reportable):
    """What `hm.compare_in_detail` returns. `p_adjusted` is corrected for the number of tests."""

    def __init__(
        self,
        counts: Tally,
        request: Request,
        plan: Plan | Merge,
        scores: ScoreTables | None = None,
        unmatched: pl.DataFrame | None = None,
        doubts: Iterable[str] = (),
    ) -> None:
        check_clusters(counts)
        self.by, self.plan, self._keys = list(counts.how.by), plan, counts.how.keys
        self._counts, self._request = counts, request
        self._scores, self._unmatched, self._doubts = scores, unmatched, doubts
        # With scores alone, the counts say only which rows have one.
        self._has_labels = not counts.how.cutoff
        self._options = request.of_labels.resolved(self._named)
        if self._options.positive is not None:
            gates.check_class(self.classes, self._options.positive, self._options.labels)
        if not self._has_labels and request.metrics is not None and self._options.metrics:
            raise HitmissError(_NO_LABELS.format(self._options.metrics[0].name))
        if not self._has_labels and self._options.prices:
            raise HitmissError(_NO_LABELS.format("mean_cost"))
        if self._has_labels:
            check_named(counts, self._options)
        self._samples: dict[tuple[str, ...], Sample] = {}
        self._judge = gates.Judge(request.min_rows)

    @property
    def counts(self) -> Tally:
        """To save, add to others, and compare later."""
        if not self._has_labels:
            raise HitmissError("Scores do not add up, so a comparison of them has no counts.")
        return self._counts

    @cached_property
    def summary(self) -> pl.DataFrame:
        """A row per group and metric. Each metric is corrected for the number of groups."""
        tables = [paired.of_groups(self._sample(self.by), self._columns)]
        tables += [self._scores.summary] if self._scores else []
        return _tidy(pl.concat(tables, how="vertical_relaxed"), self.by)

    @cached_property
    def per_class(self) -> pl.DataFrame:
        """A row per group, metric and class, from the largest fall to the largest rise."""
        columns = dict.fromkeys(Output(x.metric) for x in self._columns if not x.metric.overall)
        table = paired.of_classes(self._sample(self.by), list(columns))
        return _tidy(table, self.by, "metric", "difference", "label")

    @cached_property
    def changes(self) -> pl.DataFrame:
        """A row per group: the rows that only the candidate gets right, and only the baseline."""
        scored = pl.col("truth").is_not_null()
        sums = {"rows": pl.col("rows") * scored, "unlabelled": pl.col("rows") * ~scored}
        sums = {name: x.sum() for name, x in sums.items()}
        sums |= dict.fromkeys(("fixed", "broken"), pl.lit(None, pl.Int64))
        if self._has_labels:
            before, after = (pl.col(role).eq_missing(pl.col("truth")) for role in paired.ROLES)
            rows = pl.col("weight" if self._counts.how.weight_kind == "frequency" else "rows")
            sums["fixed"] = (rows * (scored & after & ~before)).sum()
            sums["broken"] = (rows * (scored & before & ~after)).sum()
        table = aggregate(self._counts.cells.lazy(), self._keys, **sums)
        changes = (table.sort(self._keys, nulls_last=True) if self._keys else table).collect()
        if self._unmatched is not None:
            changes = joined(changes, self._unmatched, self._keys)
        return renamed(changes, self.by)

    @property
    def notes(self) -> list[str]:
        """A sentence on each thing that could mislead."""
        _ = self.summary
        found = [*self._doubts, *(x for sample in self._samples.values() for x in sample.notes)]
        found += unpriced(self._counts, self._options)
        if self._unmatched is not None and any(
            only := self._unmatched.drop(self._keys).sum().row(0)
        ):
            effect = _IGNORED if self._request.unanswered == "ignore" else _MISSED
            found.append(_UNMATCHED.format(*only, effect))
        found += self._scores.notes if self._scores else ()
        if self._judge.min_rows:
            found += self._judge.notes(gates.sizes_of(self.changes, self._counts, self.by))
        return list(dict.fromkeys(found))

    @cached_property
    def classes(self) -> pl.Series:
        return self._counts.classes

    def require(self, *conditions: str | Sequence[str], min_rows: int | None = None) -> None:
        """Raise `GateFailure` unless the candidate is not worse by more than each condition allows.

        "f1_macro_drop<=0.01" bounds the loss that was measured, "f1_macro_drop_high<=0.01" the
        largest loss in its interval, and "recall_drop[*]<=0.05" that of every class. A column of
        `changes` is a name too, as in "broken<=20". Groups with fewer scored rows than `min_rows`
        are not judged.
        """
        self._judge.require(conditions, min_rows, self._evidence, lambda: self.notes)

    def _evidence(self, gate: gates.Gate) -> gates.Evidence:
        gates.check_labels(self.classes, self._options.labels or ())
        by, changes = self.by, self.changes
        if gate.overall:
            by, amounts = [], pl.exclude(by)
            changes = changes.select(pl.when(amounts.count() > 0).then(amounts.sum()))
        sizes = gates.sizes_of(changes, self._counts, by)
        if gate.label is None and gate.column in changes and gate.column not in self.by:
            return gates.Evidence(changes, changes, by, sizes)
        if gate.dropped is None:
            columns = listing(changes.columns[len(by) :])
            raise HitmissError(
                f'Cannot gate a comparison on "{gate.text}". Gate on a drop, as in '
                '"f1_macro_drop<=0.01" or, for surely better, "f1_macro_drop_high<0", '
                f"or on {columns}."
            )
        table, metric = self._differences(gate, gate.dropped, by)
        table = gate.with_drop(table, higher_is_better=metric.higher_is_better)
        return gates.Evidence(table, changes, by, sizes, self._named)

    def _differences(
        self, gate: gates.Gate, name: str, by: list[str]
    ) -> tuple[pl.DataFrame, Metric]:
        """Those of the gate's metric, whether or not the summary has it."""
        for metric in self._scores.metrics if self._scores else ():
            if metric.name == name and (by != self.by or gate.label is not None):
                raise HitmissError(
                    f"Cannot gate on {gate.text}: a metric of scores is of the positive class, and "
                    "does not add up over groups."
                )
            if metric.name == name:
                return self.summary.filter(metric=name), metric
        if name in METRICS and METRICS[name].is_of_scores:
            raise HitmissError(
                f"{name} was not compared. Give baseline_score and candidate_score, and do not "
                "leave it out of `metrics`."
            )
        wanted = self._options.output_named(name)
        if not self._has_labels:
            raise HitmissError(_NO_LABELS.format(name))
        has_class = gate.label is not None or self._options.positive is not None
        if not (has_class if wanted.is_of_one_class else gate.label is None):
            raise HitmissError(
                f'Gate on an average, as in "f1_macro_drop", or on classes, as in '
                f'"f1_drop[*]", not "{gate.text}".'
            )
        compared = paired.of_groups if gate.label is None else paired.of_classes
        order = () if gate.label is None else ("difference", "label")
        return _tidy(compared(self._sample(by), [wanted]), by, *order), wanted.metric

    @property
    def _columns(self) -> list[Output]:
        return [x for x in self._options.summary_columns() if self._has_labels and not x.bound]

    def _sample(self, by: list[str]) -> Sample:
        if tuple(by) not in self._samples:
            counts = as_named(self._counts.roll_up(by), self._options)
            self._samples[tuple(by)] = Sample(counts, self._options)
        return self._samples[tuple(by)]

    def _named(self, label: Label) -> Label:
        return self._counts.named(label, ignore_case=bool(self._request.ignore_case))

    def findings(self) -> Findings:
        how = self._counts.how
        new, old = how.prediction, how.baseline
        if self._unmatched is not None:
            new, old = f"the second table's {new}", f"the first's {old}"
        return Findings(
            title=f"{new} (candidate) against {old} (baseline), on {how.truth} (truth)",
            by=self.by,
            confidence=self._options.confidence,
            tables={"summary": self.summary, "per_class": self.per_class, "changes": self.changes},
            inputs=self._counts.inputs,
            notes=self.notes,
        )


def _tidy(table: pl.DataFrame, by: list[str], *order: str) -> pl.DataFrame:
    table = table.with_columns(p_adjusted=paired.holm(pl.col("p_value")).over("metric"))
    if columns := [*key_names(len(by)), *order]:
        table = table.sort(columns, nulls_last=True, maintain_order=True)
    return renamed(table, by)
