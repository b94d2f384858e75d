"""What a metric is, and the one registry of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, get_args, overload

from hitmiss.errors import unknown

Formula = Callable[..., Any]
# What a formula receives: one class's `Counts`, all `Classes`, all `Pairs`, a `Step` of the ranked
# scores, or a row's `Outcome`, of which it gives the loss. A "balanced" metric is the mean over the
# classes of a ranking metric, with the rows weighted so that every class weighs the same.
Needs = Literal["class", "classes", "pairs", "ranking", "losses", "balanced"]
# Those of one score column.
OF_SCORES: tuple[Needs, ...] = ("ranking", "losses")


class Traits(TypedDict, total=False):
    needs: Needs
    higher_is_better: bool
    range: tuple[float, float]
    proportion: bool
    priced: bool


class Metric(NamedTuple):
    """A formula with what every interface needs to know about it.

    A ranking metric can be had from binned scores if a metric gives its `binning_error`. A metric
    of pairs that is `priced` takes their `cost`, and any other takes their places on a scale.
    A loss has a form for all classes together if `multiclass` gives each class's part in it.
    """

    name: str
    formula: Formula
    meaning: str
    needs: Needs = "class"
    higher_is_better: bool = True
    range: tuple[float, float] = (-math.inf, math.inf)
    proportion: bool = False
    priced: bool = False
    is_count: bool = False
    binning_error: Metric | None = None
    multiclass: Formula | None = None

    @property
    def is_of_scores(self) -> bool:
        return self.needs in (*OF_SCORES, "balanced")

    @property
    def overall(self) -> bool:
        """Whether it is about all classes together, and so has no value per class."""
        return self.needs in ("classes", "pairs", "balanced")

    @property
    def is_ordinal(self) -> bool:
        return self.needs == "pairs" and not self.priced

    @property
    def takes_beta(self) -> bool:
        return "beta" in (getattr(self.formula, "__kwdefaults__", None) or ())


METRICS: dict[str, Metric] = {}


@overload
def metric(formula: Formula, /) -> Metric: ...
@overload
def metric(*, overall: bool = ..., **traits: Unpack[Traits]) -> Callable[[Formula], Metric]: ...
def metric(formula: Formula | None = None, /, *, overall: bool = False, **traits: Any) -> Any:
    """Declare a metric of your own, to pass in `metrics=`. It takes the function's name.

    A per-class formula receives `Counts` and `Ops`; with `overall=True` it receives `Classes`.
    `proportion=True` says that it is one ratio of rows to rows, which has a Wilson interval.
    docs/own-metrics.md shows what else a formula `needs`.

    >>> @hm.metric(higher_is_better=False, proportion=True)
    ... def false_discovery_rate(c, ops):
    ...     return ops.ratio(c.fp, c.tp + c.fp)
    >>> df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
    >>> df.hm.per_class("y", "p", metrics=[false_discovery_rate])["false_discovery_rate"].to_list()
    [0.0, 0.5]
    """
    if (needs := traits.setdefault("needs", "classes" if overall else "class")) not in get_args(
        Needs
    ):
        raise unknown("need", needs, get_args(Needs))

    def declare(formula: Formula) -> Metric:
        meaning = (formula.__doc__ or "").strip().partition("\n")[0]
        return Metric(formula.__name__, formula, meaning, **traits)

    return declare(formula) if formula else declare


def built_in(
    *,
    is_count: bool = False,
    binning_error: Metric | None = None,
    multiclass: Formula | None = None,
    **traits: Unpack[Traits],
) -> Callable[[Formula], Metric]:
    """Declare a metric in the registry. Unless it says otherwise, it runs from 0 to 1."""
    traits.setdefault("range", (0, math.inf if is_count else 1))

    def register(formula: Formula) -> Metric:
        declared = metric(**traits)(formula)._replace(
            is_count=is_count, binning_error=binning_error, multiclass=multiclass
        )
        return METRICS.setdefault(declared.name, declared)

    return register


def needing(metrics: Iterable[Metric], *needs: Needs) -> list[Metric]:
    return [metric for metric in metrics if metric.needs in needs]


def of_labels(metrics: Iterable[Metric]) -> list[Metric]:
    return [metric for metric in metrics if not metric.is_of_scores]
