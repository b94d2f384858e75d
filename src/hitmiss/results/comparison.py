"""Is the candidate really better than the baseline, on the same rows?"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from hitmiss import gates
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError
from hitmiss.frames.columns import renamed
from hitmiss.frames.labels import label_type
from hitmiss.frames.ops import aggregate, joined
from hitmiss.metrics.outputs import Output
from hitmiss.options import (
    Label,
    MetricOptions,
    key_names,
)
from hitmiss.report.findings import Findings
from hitmiss.request import Request
from hitmiss.results.reportable import Reportable
from hitmiss.stats import paired
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.engines.scores import ScoreTables


class Comparison(Reportable):
    """What `hm.compare_in_detail` returns. `p_adjusted` is corrected for the number of tests."""

    def __init__(
        self,
        counts: Tally,
        request: Request,
        plan: Plan | Merge,
        scores: ScoreTables | None = None,
        unmatched: pl.DataFrame | None = None,
        options: MetricOptions | None = None,
    ) -> None:
        self.cells, self.by, self.plan = counts.cells, list(counts.how.by), plan
        self.notes: list[str] = []
        self._scores, self._unmatched = scores, unmatched
        self._counts, self._request, self._options = counts, request, options or request.of_labels

    @cached_property
    def summary(self) -> pl.DataFrame:
        """A row per group and metric. Each metric is corrected for the number of groups."""
        return self._tidy(self._differences.summary)

    @cached_property
    def per_class(self) -> pl.DataFrame:
        """A row per group, metric and class, from the largest fall to the largest rise."""
        return self._tidy(self._differences.per_class, "metric", "difference", "label")

    @cached_property
    def changes(self) -> pl.DataFrame:
        """A row per group: the rows that only the candidate gets right, and only the baseline."""
        before, after = (pl.col(role).eq_missing(pl.col("truth")) for role in paired.ROLES)
        scored, keys = pl.col("truth").is_not_null(), key_names(len(self.by))
        kinds = {
            "rows": scored,
            "unlabelled": ~scored,
            "fixed": scored & after & ~before,
            "broken": scored & before & ~after,
        }
        table = aggregate(
            self.cells.lazy(), keys, **{k: (pl.col("rows") * x).sum() for k, x in kinds.items()}
        )
        changes = (table.sort(keys, nulls_last=True) if keys else table).collect()
        if self._unmatched is not None:
            changes = joined(changes, self._unmatched, keys)
        return renamed(changes, self.by)

    def require(self, *conditions: str | Sequence[str]) -> None:
        """Raise `GateFailure` unless the candidate is not worse by more than each condition allows.

        "f1_macro_drop<=0.01" bounds the loss that was measured, "f1_macro_drop_high<=0.01" the
        largest loss in its interval, and "recall_drop[*]<=0.05" that of every class.
        """
        gates.require(conditions, self._failures)

    def _failures(self, gate: gates.Gate) -> list[str]:
        gates.check_labels(self.classes, self._resolved.labels or ())
        if not gate.metric.endswith("_drop"):
            raise HitmissError(f'A comparison gates on a drop, as in "{gate.metric}_drop<=0.01".')
        wanted = self._options.output_named(gate.metric.removesuffix("_drop"))
        has_class = gate.label is not None or self._options.positive is not None
        if not (has_class if wanted.is_of_one_class else gate.label is None):
            raise HitmissError(
                f'Gate on an average, as in "f1_macro_drop", or on classes, as in '
                f'"f1_drop[*]", not "{gate.text}".'
            )
        counts = self._counts.roll_up([]) if gate.overall else self._counts
        other = Comparison(
            counts, self._request, self.plan, options=self._options._replace(metrics=(wanted,))
        )
        table = other.summary if gate.label is None else other.per_class
        sign = -1 if wanted.metric.higher_is_better else 1
        # Where a drop is minus the difference, its high bound comes from the difference's low one.
        end = "difference_high" if (gate.bound == "high") == (sign > 0) else "difference_low"
        drop = sign * pl.col(end if gate.bound else "difference") + 0.0
        return gate.failures(
            table.with_columns(drop.alias(gate.column)), other.changes, other.by, self._named
        )

    @cached_property
    def _resolved(self) -> MetricOptions:
        options = self._options.resolved(self._named)
        if options.positive is not None:
            gates.check_class(self.classes, options.positive, options.labels)
        return options

    @cached_property
    def classes(self) -> pl.Series:
        return self._counts.classes

    def _named(self, label: Label) -> Label:
        return self._counts.named(label, ignore_case=bool(self._request.ignore_case))

    @cached_property
    def _differences(self) -> paired.Differences:
        options = self._resolved
        dtype = label_type(
            {f'"{self._counts.how.truth}"': self.cells.schema["truth"]}, options.named_classes
        )
        cells = self.cells.cast(dict.fromkeys(("truth", *paired.ROLES), dtype))
        overall = [column for column in options.summary_columns() if not column.bound]
        per_class = list(dict.fromkeys(Output(c.metric) for c in overall if not c.metric.overall))
        found = paired.differences(
            cells, key_names(len(self.by)), overall, per_class, options, self._request.resampling
        )
        return found._replace(summary=self._with_unscored(found.summary, overall))

    def _with_unscored(self, summary: pl.DataFrame, columns: Sequence[Output]) -> pl.DataFrame:
        """A group with no scored rows still has its rows, all null."""
        keys = key_names(len(self.by))
        every = pl.DataFrame({"metric": [column.name for column in columns]})
        if keys:
            every = (
                self.cells.select(keys)
                .unique()
                .join(every, how="cross", maintain_order="left_right")
            )
        return joined(every, summary, [*keys, "metric"])

    def _tidy(self, table: pl.DataFrame, *order: str) -> pl.DataFrame:
        table = table.with_columns(p_adjusted=paired.holm(pl.col("p_value")).over("metric"))
        if columns := [*key_names(len(self.by)), *order]:
            table = table.sort(columns, nulls_last=True, maintain_order=True)
        return renamed(table, self.by)

    def findings(self) -> Findings:
        how = self._counts.how
        return Findings(
            title=f"{how.prediction} (candidate) against {how.baseline} (baseline), "
            f"on {how.truth} (truth)",
            by=self.by,
            confidence=self._options.confidence,
            tables={"summary": self.summary, "per_class": self.per_class, "changes": self.changes},
            inputs=self._counts.inputs,
        )
