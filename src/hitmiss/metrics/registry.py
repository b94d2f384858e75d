"""What a metric is, and the one registry of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, overload

Formula = Callable[..., Any]


class Metric(NamedTuple):
    """A formula with what every interface needs to know about it."""

    name: str
    formula: Formula
    meaning: str
    higher_is_better: bool = True
    overall: bool = False
    proportion: bool = False
    is_count: bool = False

    @property
    def takes_beta(self) -> bool:
        return "beta" in (getattr(self.formula, "__kwdefaults__", None) or ())


@overload
def metric(formula: Formula, /) -> Metric: ...
@overload
def metric(
    *, higher_is_better: bool = ..., overall: bool = ..., proportion: bool = ...
) -> Callable[[Formula], Metric]: ...
def metric(formula: Formula | None = None, /, **traits: bool) -> Any:
    """Declare a metric of your own, to pass in `metrics=`. It takes the function's name.

    A per-class formula receives `Counts` and `Ops`; with `overall=True` it receives `Classes`.
    `proportion=True` says that it is one ratio of rows to rows, which has a Wilson interval.

    >>> @hm.metric(higher_is_better=False, proportion=True)
    ... def false_discovery_rate(c, ops):
    ...     return ops.ratio(c.fp, c.tp + c.fp)
    >>> df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
    >>> df.hm.per_class("y", "p", metrics=[false_discovery_rate])["false_discovery_rate"].to_list()
    [0.0, 0.5]
    """

    def declare(formula: Formula) -> Metric:
        meaning = (formula.__doc__ or "").strip().partition("\n")[0]
        return Metric(formula.__name__, formula, meaning, **traits)

    return declare(formula) if formula else declare


METRICS: dict[str, Metric] = {}


def built_in(**traits: bool) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        METRICS[formula.__name__] = metric(**traits)(formula)
        return formula

    return register
