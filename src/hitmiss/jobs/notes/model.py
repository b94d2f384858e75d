"""One model's counts, added up in the ways that the notes need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from hitmiss.frames.labels import is_text, series
from hitmiss.frames.ops import aggregate, at_once
from hitmiss.jobs.doubts import MOST_SHOWN, Doubts, and_more
from hitmiss.jobs.steps import Outcome
from hitmiss.metrics.outputs import Output
from hitmiss.options import Label, MetricOptions, normal_quantile
from hitmiss.report import shown
from hitmiss.request import Request
from hitmiss.results.chosen import Chosen
from hitmiss.results.named_classes import as_named
from hitmiss.tally.counts import Tally

# Fewer rows than these say too little of a group, and of a class or a kind of row.
LEAST_IN_GROUP, LEAST_OF_KIND = 30, 10
# Sums of weights differ in their last digits from one engine to the next.
DIGITS = 9
_CHANCE = 0.01

type Row = dict[str, Any]
_label, _rows, _support = map(pl.col, ("label", "rows", "support"))


class Model:
    """Each table is made when it is first read. Of paired counts, `role` says which model."""

    def __init__(
        self, found: Outcome, request: Request, doubts: Doubts, role: str | None = None
    ) -> None:
        self._found, self._doubts, self._role = found, doubts, role
        self._asked, self._ignore_case = request.of_labels, bool(request.ignore_case)
        self.how, self.keys = found.tally.how, found.tally.how.keys
        self._chosen = None
        if found.ranked and getattr(found.plan, "chooses_threshold", False):
            assert found.ranked.best_threshold is not None
            self._chosen = Chosen(found.ranked.best_threshold, self.keys)
        self.has_another_aim = bool(self._chosen) and request.optimize != "accuracy"

    @cached_property
    def options(self) -> MetricOptions:
        """With their classes spelled as the tables here spell them."""
        options, counts = self._asked, self._counts
        if self.how.cutoff and options.positive is None:
            options = options._replace(positive=self.how.cutoff.positive)
        spell: Callable[[Label], Label] = str if is_text(counts.dtype) else lambda x: x
        return options.resolved(lambda x: counts.named(spell(x), ignore_case=self._ignore_case))

    @cached_property
    def columns(self) -> list[Output]:
        """The label metrics that the result has values of."""
        has_scores_alone = self._role and self.how.cutoff
        if has_scores_alone or self._found.undecided or (self._chosen and self._chosen.undecided):
            return []
        return [x for x in self.options.summary_columns() if not x.bound]

    @property
    def judged(self) -> list[Output]:
        """The same, unless the labels look mixed up, which explains any fault of the answers."""
        return [] if self._doubts.of_classes else self.columns

    @property
    def shows_accuracy(self) -> bool:
        return any(x.name == "accuracy" for x in self.judged)

    @cached_property
    def classes(self) -> pl.DataFrame:
        """A row for each class of each group. `size` is how many rows its truths stand for."""
        cells = as_named(self._counts, self.options).by_class().cells
        support, plain = pl.col("tp") + pl.col("fn"), pl.col(pl.Categorical, pl.Enum)
        table = cells.lazy().with_columns(
            plain.cast(pl.String),  # whose order is the same on every engine
            support=support.cast(pl.Float64),
            size=support if self.how.weight_kind == "frequency" else _rows,
            is_decided=~self._chosen.lacks(cells, self.keys) if self._chosen else True,
        )
        return at_once(table)

    @cached_property
    def decided(self) -> pl.DataFrame:
        """The `classes` that label metrics are made of."""
        return self.classes.filter(_label.is_not_null(), "is_decided")

    @cached_property
    def pooled(self) -> pl.DataFrame:
        """Those, of all the groups together."""
        table = self.decided.select("label", "rows", "size", "support", "tp", "fp")
        return table.group_by("label").sum() if self.keys else table

    @cached_property
    def groups(self) -> pl.DataFrame:
        """A row for each group. Uneven sampling weights make its `effective` size smaller."""
        is_scored, size = _label.is_not_null(), pl.col("size")
        effective = size = (size * is_scored).sum()
        if self.how.has_squares and self.how.weight_kind != "frequency":
            squares = (pl.col("tp_squares") + pl.col("fn_squares")).sum()
            effective = (_support.sum() ** 2 / squares).fill_nan(0).round(3)
        is_positive = self.among([] if self.options.positive is None else [self.options.positive])
        is_commonest = _support >= _support.max() * (1 - 10**-DIGITS)
        sums = {
            "rows": (_rows * is_scored).sum(),
            "unlabelled": (_rows * ~is_scored).sum(),
            "size": size,
            "effective": effective,
            "support": (_support * is_scored).sum(),
            "positives": ((_rows - pl.col("abstained")) * is_positive).sum(),
            "most": (_support * is_scored).max(),
            "commonest": pl.when(is_commonest).then(_label).min(),
            "is_decided": pl.col("is_decided").all(),
        }
        others = pl.sum("abstained", "tp", "fn_abstained")
        return at_once(aggregate(self.classes.lazy(), self.keys, others, **sums))

    @cached_property
    def totals(self) -> Row:
        """Of all the groups together."""
        names = ["rows", "unlabelled", "abstained", "support", "tp", "fn_abstained"]
        return {name: self.groups[name].sum() for name in names}

    @property
    def aucs(self) -> pl.DataFrame | None:
        """Each group's `roc_auc`, if the result has it."""
        if not self._found.ranked:
            return None
        table = self._found.ranked.summary
        if self._role:
            return table.filter(metric="roc_auc").select(*self.keys, roc_auc=self._role)
        return table.select(*self.keys, "roc_auc") if "roc_auc" in table else None

    @property
    def beyond_chance(self) -> float:
        """A number of standard errors that chance seldom gives in any of the groups."""
        return normal_quantile(1 - 2 * _CHANCE / max(len(self.groups), 1))

    def among(self, labels: Sequence[Label]) -> pl.Expr:
        listed = series(labels, self.classes["label"].dtype)
        return _label.is_in(listed.implode()).fill_null(False)

    def worst(self, groups: pl.DataFrame, *badness: pl.Expr) -> list[Row]:
        """The first few of these groups."""
        order = [-x.cast(pl.Float64).round(DIGITS) for x in badness]
        return groups.sort(*order, *self.keys, nulls_last=True).head(MOST_SHOWN).to_dicts()

    def group_name(self, group: Row) -> str:
        pairs = zip(self.how.by, self.keys, strict=True)
        return ", ".join(f"{shown.name(by)} = {shown.name(group[key])}" for by, key in pairs)

    def in_groups(self, worst: list[Row], count: int, figures: Callable[[Row], str]) -> str:
        """Names the worst of `count` groups, and counts the rest."""
        named = "; ".join(f"{self.group_name(x)} ({figures(x)})" for x in worst)
        return f"in {count:,} of {len(self.groups):,} groups: {named}{and_more(count)}"

    @cached_property
    def _counts(self) -> Tally:
        tally = self._found.tally
        if self._role:
            cells = tally.cells.select(
                *self.keys, "truth", *self.how.amounts, prediction=self._role
            )
            how = self.how._replace(layout="pairs", baseline=None, cluster=None)
            tally = Tally(cells, how).summed()
        return tally.decided()
