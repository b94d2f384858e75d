"""The options for a model's scores, checked once: metrics, grids of thresholds, and goals."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from hitmiss.errors import MAX_THRESHOLDS, HitmissError, broken, unknown
from hitmiss.metrics import METRICS, Metric, metric, needing
from hitmiss.metrics.algebra import Counts, N, Ops
from hitmiss.metrics.delong import AUC, AUC_INTERVAL
from hitmiss.metrics.outputs import SCORE_AVERAGES, Output
from hitmiss.options import (
    COUNT_OUTPUTS,
    DEFAULT_CONFIDENCE,
    Label,
    MetricLike,
    MetricOptions,
    Metrics,
    WeightKind,
    label_output,
    output_named,
    outputs_named,
)

CALIBRATION_BINS = 10
# What the histograms of saved counts give.
SAVED_METRICS = (AUC, "log_loss", "brier")
CALIBRATION = ("low", "high", "rows", "mean_score", "observed", "abstained", "ece")


def score_outputs(metrics: Metrics | None, bins: int | None) -> tuple[Output, ...]:
    """What a table of scores shows. A binned ranking metric comes with its worst-case error."""

    def fits(metric: Metric) -> bool:
        is_ranked = metric.needs != "losses"
        return metric.is_of_scores and not (bins and is_ranked and not metric.binning_error)

    available = list(filter(fits, METRICS.values()))
    errors = [metric.binning_error for metric in available if metric.binning_error]
    usual, outputs = [x for x in available if not x.overall], []
    for output in outputs_named(usual if metrics is None else metrics, "support"):
        if not (bins if output.metric in errors else fits(output.metric)):
            kind = "binned metric" if bins else "score metric"
            raise unknown(kind, output.name, (metric.name for metric in available))
        outputs.append(output)
        if bins and output.metric.binning_error:
            outputs.append(Output(output.metric.binning_error, output.average))
    return tuple(dict.fromkeys(outputs))


def checked_threshold(threshold: float) -> float:
    if math.isnan(threshold):
        raise broken("threshold")
    return float(threshold)


def are_probabilities(low: float, high: float) -> bool:
    return low >= 0 and high <= 1


def checked_k(k: int) -> int:
    if not isinstance(k, int) or k < 1:
        raise broken("k", k)
    return k


class Grid(NamedTuple):
    """The thresholds to count at: `bins` equal steps from 0 to 1, a list, or every score."""

    bins: int | None = None
    thresholds: tuple[float, ...] | None = None

    @classmethod
    def of(cls, bins: int | None = None, thresholds: Iterable[float] | None = None) -> Grid:
        if bins is not None and thresholds is not None:
            raise broken("one_grid")
        listed = None if thresholds is None else sorted(set(map(checked_threshold, thresholds)))
        size = bins if listed is None else len(listed)
        if size is not None and not (isinstance(size, int) and 1 <= size <= MAX_THRESHOLDS):
            raise broken("grid", size)
        return cls(bins, None if listed is None else tuple(listed))

    @classmethod
    def of_calibration(cls, bins: int | None) -> Grid:
        return cls.of(CALIBRATION_BINS if bins is None else bins)

    @property
    def values(self) -> tuple[float, ...]:
        if self.bins:
            return tuple(step / self.bins for step in range(self.bins + 1))
        return self.thresholds or ()


CURVE_COUNTS = COUNT_OUTPUTS[:4]
CURVE_METRICS = ("precision", "recall", "f1", "false_positive_rate", "false_negative_rate")


def curve_columns(options: MetricOptions, *also: Output) -> list[Output]:
    asked = map(label_output, CURVE_METRICS if options.metrics is None else options.metrics)
    return list(dict.fromkeys([*CURVE_COUNTS, *asked, *also]))


def flagged(c: Counts[N], ops: Ops[N]) -> N:
    return c.predicted


def flagged_share(c: Counts[N], ops: Ops[N]) -> N:
    return ops.ratio(c.predicted, c.predicted + c.fn + c.tn)


def flagged_negatives(c: Counts[N], ops: Ops[N]) -> N:
    """The false positive rate, which is within any budget if there are no negatives."""
    return ops.fill(ops.ratio(c.fp, c.fp + c.tn), 0)


# What each option caps, and the most that it can be.
BUDGETS = {
    "max_flagged": (Output(metric(flagged)), math.inf),
    "max_flagged_share": (Output(metric(flagged_share)), 1),
    "max_fpr": (Output(metric(flagged_negatives)), 1),
}


class Goal(NamedTuple):
    """What makes a threshold the best: a metric or a cost, within floors and a budget's caps."""

    column: Output | None
    floors: tuple[tuple[Output, float], ...]
    costs: tuple[float, float] | None
    prefer_lowest: bool
    caps: tuple[tuple[Output, float], ...] = ()

    @classmethod
    def of(
        cls,
        metric: MetricLike | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        **budget: float | None,
    ) -> Goal:
        asked = {"precision": min_precision, "recall": min_recall}
        floors = tuple((output_named(name), x) for name, x in asked.items() if x is not None)
        if not all(0 <= floor <= 1 for _, floor in floors):
            raise broken("floors")
        given = [(*BUDGETS[name], x) for name, x in budget.items() if x is not None]
        if not all(0 <= cap <= most and cap < math.inf for _, most, cap in given):
            raise broken("budget")
        caps = tuple((column, float(cap)) for column, _, cap in given)
        # Among equally precise thresholds, the lowest finds the most.
        prefer_lowest = min_recall is not None and not caps
        if fp_cost is None and fn_cost is None:
            # Within a budget, tp ranks thresholds as recall does, and is defined with no positives.
            default = "recall" if floors else "tp" if caps else "f1"
            default = "precision" if prefer_lowest else default
            return cls(label_output(metric or default), floors, None, prefer_lowest, caps)
        if metric is not None or fp_cost is None or fn_cost is None:
            raise broken("both_costs")
        if not all(0 <= cost < math.inf for cost in (fp_cost, fn_cost)):
            raise broken("costs")
        return cls(None, floors, (float(fp_cost), float(fn_cost)), prefer_lowest, caps)

    @property
    def columns(self) -> list[Output]:
        """Those that are shown. What a budget caps follows from the counts."""
        return [*([self.column] if self.column else []), *(column for column, _ in self.floors)]

    @property
    def target(self) -> str:
        return self.column.name if self.column else "cost"

    @property
    def higher_is_better(self) -> bool:
        return bool(self.column and self.column.metric.higher_is_better)


class ScoreOptions(NamedTuple):
    """What any one table of scores is made with, in either engine.

    `per_class` says that there is a score column for each class. `sampled` says that there are
    weights, and that a row does not stand for that many rows. `bounds` were asked for by name.
    `has_spreads` asks for the sums that the bounds of the `spread_metrics` need.
    `parts` has, for each metric of all classes together, what is measured of each class for it.
    """

    outputs: tuple[Output, ...] = ()
    grid: Grid = Grid()
    of_curve: MetricOptions = MetricOptions()
    goal: Goal | None = None
    k: int | None = None
    per_class: bool = False
    confidence: float | None = None
    sampled: bool = False
    bounds: tuple[Output, ...] = ()
    has_spreads: bool = False
    order: tuple[Label, ...] | None = None
    parts: Mapping[Metric, Metric] = {}

    @classmethod
    def of(
        cls,
        metrics: Metrics | None,
        bins: int | None,
        *,
        per_class: bool,
        confidence: float | None = None,
        weighted: bool = False,
        weight_kind: WeightKind | None = None,
        is_binned: bool = False,
    ) -> ScoreOptions:
        outputs = score_outputs(metrics, bins or is_binned)
        bounds = tuple(x for x in outputs if x.bound)
        checked = MetricOptions.of(
            confidence=DEFAULT_CONFIDENCE if bounds and confidence is None else confidence,
            weighted=weighted,
            weight_kind=weight_kind,
        )
        return cls(
            tuple(dict.fromkeys(x._replace(bound=None) for x in outputs)),
            Grid.of(bins),
            per_class=per_class,
            confidence=checked.confidence,
            sampled=checked.sampled,
            bounds=bounds,
        )

    def with_parts(self, classes: int) -> ScoreOptions:
        """For a summary over so many classes, in which a bare name may mean them all together."""
        parts = {}
        for whole in (x.metric for x in self.outputs if self.per_class and not x.average):
            if whole.overall:
                parts[whole] = whole._replace(name=f"{whole.name}_part")
            elif whole.multiclass:
                formula = partial(whole.multiclass, classes=classes)
                parts[whole] = whole._replace(name=f"{whole.name}_part", formula=formula)
        return self._replace(parts=parts)

    @property
    def has_auc_interval(self) -> bool:
        return bool(self.confidence) and METRICS[AUC] in self.metrics

    @property
    def bounded(self) -> list[Metric]:
        """The metrics that `confidence` gives bounds in a batch job."""
        others = [*(x.binning_error for x in self.metrics), *self.parts.values()]
        return [x for x in self.metrics if self.confidence and x not in others]

    @property
    def spread_metrics(self) -> list[Metric]:
        return [x for x in self.bounded if self.has_spreads and x is not METRICS[AUC]]

    @property
    def needs_squares(self) -> bool:
        """Whether there are bounds that need sums of squared weights."""
        return self.sampled and self.confidence is not None

    def with_intervals(self, verb: str) -> ScoreOptions:
        """For a verb, which has only one class's AUC interval: these, if `confidence` is of use."""
        is_averaged = self.per_class and verb == "score_summary"
        lacks_one = any(Output(x.metric, x.average).name != AUC for x in self.bounds)
        if self.confidence and (is_averaged or lacks_one or not self.has_auc_interval):
            raise broken("no_auc")
        return self

    def columns_of(self, metric: Metric) -> list[str]:
        """The metric's name, and those of its interval if a verb has one."""
        has_interval = self.has_auc_interval and metric is METRICS[AUC]
        return [metric.name, *(AUC_INTERVAL if has_interval else ())]

    @property
    def metrics(self) -> list[Metric]:
        """Those to measure of each class."""
        asked = (output.metric for output in self.outputs if not output.metric.overall)
        return list(dict.fromkeys([*asked, *self.parts.values()]))

    @property
    def exact_metrics(self) -> list[Metric]:
        """Those that need every score in order."""
        return [] if self.grid.bins else needing(self.metrics, "ranking")

    @property
    def curve_columns(self) -> list[Output]:
        return curve_columns(self.of_curve, *(self.goal.columns if self.goal else ()))

    def names(self) -> list[str]:
        """The columns of one class against the rest."""
        for output in self.outputs:
            if not output.is_of_one_class:
                raise HitmissError(
                    f"{output.name} is an average over classes. Ask a summary for it, with a "
                    "score column for each class."
                )
        return [name for metric in self.metrics for name in self.columns_of(metric)]

    def averages(self) -> list[Output]:
        """The columns of a summary over classes, in which a bare name means every average."""
        for output in self.outputs:
            if output.metric.overall and output.metric not in self.parts:
                raise HitmissError(f"{output.name} is only in the verbs and in batch jobs.")
        means = (
            output._replace(average=average)
            for average in SCORE_AVERAGES
            for output in self.outputs
            if output.average in (None, average) and not output.metric.overall
        )
        return list(dict.fromkeys(means))


def saved_losses(classes: int, *, per_class: bool) -> list[Metric]:
    """Those whose sums are kept beside a histogram."""
    options = ScoreOptions.of(SAVED_METRICS, None, per_class=per_class).with_parts(classes)
    return needing(options.metrics, "losses")


# The tables that are wanted of some scores, by their verbs.
Asked = Mapping[str, ScoreOptions]


def needs_every_score(asked: Asked) -> bool:
    """Whether the scores must be sorted, and not only counted between thresholds."""
    curves = (asked[verb] for verb in ("threshold_curve", "best_threshold") if verb in asked)
    return any(x.exact_metrics for x in asked.values()) or not all(any(x.grid) for x in curves)
