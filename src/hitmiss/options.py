"""The options that every interface shares, checked once, and the columns they ask for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args

from hitmiss.errors import MAX_EXAMPLES, HitmissError, broken, name_taken, unknown
from hitmiss.metrics import METRICS, Metric, metric
from hitmiss.metrics.algebra import N, Ops
from hitmiss.metrics.outputs import (
    AVERAGES,
    Calculator,
    Output,
    averages_of,
    every_output,
    with_bounds,
)
from hitmiss.metrics.proportions import BOUNDS

Label = str | int | float | bool
Labels = Iterable[Label] | Literal["truth"]
# The price of each (truth, prediction) pair. A prediction of None is an abstention.
Costs = Mapping[tuple[Any, Any], float]
MetricLike = str | Metric | Output | Callable[..., Any]
Metrics = MetricLike | Sequence[MetricLike]
ZeroDivision = Literal[0, 1, "skip"] | None
WeightKind = Literal["sampling", "frequency"]
Normalize = Literal["truth", "prediction", "all"]

ROW_COLUMNS = ("rows", "unlabelled", "abstained")
DEFAULT_CONFIDENCE = 0.95
DEFAULT_EXAMPLES = 5
COUNT_OUTPUTS = tuple(Output(m) for m in METRICS.values() if m.is_count)
_HEADLINES = tuple(METRICS[name] for name in ("precision", "recall", "f1"))


class Price(NamedTuple):
    truth: Label
    prediction: Label | None
    cost: float


class MetricOptions(NamedTuple):
    """How to score counts. Build it with `MetricOptions.of`, which checks every value."""

    labels: tuple[Label, ...] | None = None
    positive: Label | None = None
    metrics: tuple[Output, ...] | None = None
    zero_division: ZeroDivision = None
    beta: float = 1.0
    confidence: float | None = None
    # Whether there are weights, and a row does not stand for that many rows.
    sampled: bool = False
    # Whether labels="truth": a group lists and averages only the classes of its own truths.
    truth_only: bool = False
    order: tuple[Label, ...] | None = None
    prices: tuple[Price, ...] | None = None

    @classmethod
    def of(
        cls,
        *,
        labels: Labels | None = None,
        order: Iterable[Label] | None = None,
        costs: Costs | None = None,
        positive: Label | None = None,
        metrics: Metrics | None = None,
        zero_division: ZeroDivision = None,
        beta: float = 1.0,
        confidence: float | None = None,
        weighted: bool = False,
        weight_kind: WeightKind | None = None,
    ) -> MetricOptions:
        one_of("zero_division", zero_division, (None, 0, 1, "skip"))
        outputs = tuple(label_output(x, bounds=True) for x in outputs_named(metrics))
        if confidence is None and any(output.bound for output in outputs):
            confidence = DEFAULT_CONFIDENCE
        if not 0 <= beta < math.inf:
            raise broken("beta", beta)
        if confidence is not None and not 0 < confidence < 1:
            raise HitmissError(f"confidence must be between 0 and 1, like 0.95, not {confidence}.")
        one_of("weight_kind", weight_kind, (None, *get_args(WeightKind)))
        if costs is None and any(output.metric.priced for output in outputs):
            raise broken("no_costs")
        truth_only = isinstance(labels, str) and labels == "truth"
        return cls(
            None if labels is None or truth_only else checked_labels(labels),
            None if positive is None else checked_labels([positive])[0],
            None if metrics is None else outputs,
            zero_division,
            float(beta),
            confidence,
            weighted and weight_kind != "frequency",
            truth_only,
            None if order is None else checked_sequence("order", order),
            None if costs is None else _checked_prices(costs),
        )

    @property
    def named_classes(self) -> tuple[Label, ...]:
        """The classes that the caller named, which exist even where no row has them."""
        positive = () if self.positive is None else (self.positive,)
        return tuple(dict.fromkeys((*(self.labels or ()), *positive)))

    @property
    def needs_pairs(self) -> bool:
        return bool(self.prices) or any(x.metric.needs == "pairs" for x in self.metrics or ())

    @property
    def costs(self) -> dict[tuple[Label, Label | None], float]:
        """Every price that is not 0 by default. Unless listed, abstaining costs a truth's most."""
        listed = {(x.truth, x.prediction): x.cost for x in self.prices or ()}
        if len(listed) < len(set(self.prices or ())):
            raise HitmissError("costs has two prices for one pair, spelled in two ways.")
        by_price = sorted(listed, key=listed.__getitem__)
        return {(truth, None): listed[truth, given] for truth, given in by_price} | listed

    @property
    def priced_classes(self) -> list[Label]:
        return list(dict.fromkeys(x for pair in self.costs for x in pair if x is not None))

    @property
    def needs_squares(self) -> bool:
        """Whether there are bounds that need sums of squared weights."""
        return self.sampled and self.confidence is not None

    @property
    def fills_empty_groups(self) -> bool:
        """Whether a group with no scored rows could get scores, which must then be made null."""
        return self.zero_division in (0, 1) or bool(self.named_classes)

    def resolved(self, spell: Callable[[Label], Label]) -> MetricOptions:
        """These options, with their classes spelled as some counts spell them."""

        def unless_none(label: Label | None) -> Label | None:
            return None if label is None else spell(label)

        prices = (Price(spell(t), unless_none(p), cost) for t, p, cost in self.prices or ())
        return self._replace(
            labels=self.labels and tuple(map(spell, self.labels)),
            positive=unless_none(self.positive),
            order=self.order and checked_sequence("order", map(spell, self.order)),
            prices=self.prices and tuple(prices),
        )

    def output_named(self, asked: MetricLike) -> Output:
        """As the function of this name, but it also knows the caller's own metrics by name."""
        own = {x.name: x for x in every_output(x.metric for x in self.metrics or ())}
        found = own.get(asked) if isinstance(asked, str) else None
        found = found or label_output(asked, bounds=True)._replace(bound=None)
        if found.metric.priced and not self.prices:
            raise broken("no_costs")
        return found

    def calculator(self, ops: Ops[N]) -> Calculator[N]:
        z = normal_quantile(self.confidence)
        if self.zero_division == "skip":
            return Calculator(ops, None, None, self.beta, z)
        return Calculator(ops, self.zero_division, self.zero_division or 0, self.beta, z)

    def summary_columns(self) -> list[Output]:
        """A bare per-class name means the positive class if there is one, else every average."""
        priced = [Output(m) for m in METRICS.values() if m.priced and self.prices]
        if self.metrics is None:
            chosen = [] if self.positive is None else [Output(m) for m in _HEADLINES]
            averaged = [Output(m, average) for average in AVERAGES for m in _HEADLINES]
            return self._finish([Output(METRICS["accuracy"]), *chosen, *averaged, *priced])
        columns = []
        for column in self.metrics:
            if not column.is_of_one_class or self.positive is not None:
                columns.append(column)
            else:
                columns += [Output(column.metric, a) for a in averages_of(column.metric)]
        return self._finish([*columns, *priced])

    def class_columns(self, *, strict: bool = True) -> list[Output]:
        """The counts, then the metrics. Unless `strict`, what only a summary has is left out."""
        asked = [Output(m) for m in _HEADLINES] if self.metrics is None else self.metrics
        for column in asked if strict else ():
            if not column.is_of_one_class:
                raise HitmissError(f'"{column.name}" has no value per class. Ask summary for it.')
        per_class = [Output(column.metric) for column in asked if not column.metric.overall]
        return self._finish([*COUNT_OUTPUTS, *per_class])

    def with_intervals(self, columns: list[Output]) -> list[Output]:
        """For an engine that has only Wilson's interval: `columns`, if `confidence` is of use."""
        lacks_one = any(x.bound and not x.is_proportion for x in self.metrics or ())
        if lacks_one or (self.confidence and not any(column.bound for column in columns)):
            raise broken("no_proportion")
        return columns

    def _finish(self, columns: list[Output]) -> list[Output]:
        distinct = list(dict.fromkeys(column._replace(bound=None) for column in columns))
        finished = with_bounds(distinct) if self.confidence else distinct
        names = [*ROW_COLUMNS, "label", *(column.name for column in finished)]
        if len(set(names)) < len(names):
            twice = max(names, key=names.count)
            raise HitmissError(f'Two output columns would be called "{twice}". Rename the metric.')
        return finished


def normal_quantile(confidence: float | None) -> float:
    """The z of an interval at this level, or 0 if there is none."""
    if not confidence:
        return 0.0
    from statistics import NormalDist

    return NormalDist().inv_cdf((1 + confidence) / 2)


def output_named(asked: MetricLike) -> Output:
    """Resolve "f1", "f1_macro", a declared metric or a plain formula."""
    if isinstance(asked, Output):
        return asked
    if isinstance(asked, str):
        if asked not in _outputs():
            plain = (name for name, x in _outputs().items() if not x.bound)
            raise unknown("metric", asked, sorted(plain, key=lambda name: name not in METRICS))
        return _outputs()[asked]
    declared = asked if isinstance(asked, Metric) else metric(asked)
    if not (declared.name.isidentifier() and declared.name.isascii()):
        raise HitmissError(f"A metric takes its function's name, so {declared.name} needs a def.")
    return Output(declared)


@cache
def _outputs() -> dict[str, Output]:
    """Every column that a built-in metric can give."""
    errors = [x.binning_error for x in METRICS.values() if x.binning_error]
    plain = every_output([*METRICS.values(), *errors])
    bounded = (x for x in plain if not (x.metric.is_count or x.metric in errors))
    bounds = [x._replace(bound=bound) for x in bounded for bound in BOUNDS]
    named = {output.name: output for output in (*plain, *bounds)}
    return named | {"roc_auc_se": named["roc_auc_low"]}  # one name brings the whole interval


def outputs_named(metrics: Metrics | None, *always: str) -> list[Output]:
    """`metrics`, without the columns that every table has anyway, or this one has `always`."""
    given = (*ROW_COLUMNS, "label", "threshold", *always)
    return [output_named(x) for x in several(metrics) if x not in given]


def label_output(asked: MetricLike, *, bounds: bool = False) -> Output:
    if (output := output_named(asked)).metric.is_of_scores:
        raise HitmissError(
            f"{output.name} is a metric of scores. Give a batch job `score`, and do not leave it "
            "out of `metrics`, or use score_summary."
        )
    if output.bound and not bounds:
        raise HitmissError(f"There are no intervals here, and so no {output.name}.")
    return output


def checked_labels(labels: Iterable[Any]) -> tuple[Label, ...]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise HitmissError(f"labels must be a list of classes, like [{labels!r}].")
    plain = [label.item() if hasattr(label, "item") else label for label in labels]
    for label in plain:
        if not (isinstance(label, str | int) or (isinstance(label, float) and label.is_integer())):
            raise broken("class", label)
    if len({isinstance(label, str) for label in plain}) != 1:
        raise broken("labels")
    return tuple(dict.fromkeys(plain))


def checked_sequence(rule: str, given: Iterable[Any]) -> tuple[Label, ...]:
    """Classes whose positions mean something, as the `rule` of that name describes them."""
    is_listed = isinstance(given, Iterable) and not isinstance(given, str | Set | Mapping)
    listed = list(given) if is_listed else []
    kinds = {isinstance(label, str) for label in listed}
    if len(kinds) != 1 or len(classes := checked_labels(listed)) < len(listed):
        raise broken(rule)
    return classes


def _checked_prices(costs: Costs) -> tuple[Price, ...]:
    def price(pair: object, cost: object) -> Price:
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise broken("pairs")
        if not (isinstance(cost, Real) and 0 <= float(cost) < math.inf):
            raise broken("prices", cost)
        truth, prediction = (x if x is None else checked_labels([x])[0] for x in pair)
        if truth is None:
            raise broken("class", truth)
        return Price(truth, prediction, float(cost))

    if not (isinstance(costs, Mapping) and costs):
        raise broken("pairs")
    prices = tuple(price(*item) for item in costs.items())
    if len({isinstance(x, str) for *pair, _ in prices for x in pair if x is not None}) > 1:
        raise HitmissError("costs must name its classes all as text or all as numbers.")
    return prices


def several(value: object) -> list[Any]:
    """An argument that takes one item or a list of them, as a list."""
    if value is None:
        return []
    if isinstance(value, Sequence | Set) and not isinstance(value, str | Metric | Output):
        return list(value)
    return [value]


def one_of(option: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise unknown(option, value, choices)


def key_names(count: int) -> list[str]:
    """Group columns travel under these names, so that the caller's cannot clash with ours."""
    return [f"key_{i}" for i in range(1, count + 1)]


def check_group_names(by: Sequence[str], outputs: Iterable[str]) -> None:
    taken = set(outputs)
    for name in by:
        if name in taken:
            raise HitmissError(name_taken(f'"{name}"'))
        taken.add(name)


def checked_min_rows(rows: Any) -> int:
    if isinstance(rows, bool) or not isinstance(rows, Real) or rows < 0 or rows % 1:
        raise HitmissError(f"min_rows must be a whole number, 0 or more, not {rows!r}.")
    return int(float(rows))


def checked_examples(n: Any) -> int:
    if isinstance(n, bool) or not (isinstance(n, Integral) and 1 <= int(n) <= MAX_EXAMPLES):
        raise broken("n", n)
    return int(n)


def check_normalize(normalize: Normalize | None) -> None:
    one_of("normalize", normalize, (None, *get_args(Normalize)))


class Resampling(NamedTuple):
    resamples: int = 1000
    seed: int = 0

    @classmethod
    def of(cls, resamples: int, seed: int) -> Resampling:
        if not 100 <= resamples <= 1_000_000 or seed < 0 or resamples % 1 or seed % 1:
            raise HitmissError("Use 100 to 1,000,000 resamples, and a seed of 0 or more.")
        return cls(int(resamples), int(seed))
