"""Formulas run once on placeholders, to leave a list of steps in which none repeats or is unused.

Metrics share most of their arithmetic. Polars sees that for itself, and NumPy does not.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple


class Term:
    """What `function` will give for these inputs, each a constant or another term."""

    def __init__(self, function: Callable[..., Any], *inputs: Hashable) -> None:
        self.function, self.inputs = function, inputs

    def __add__(self, other: Any) -> Term:
        return Term(operator.add, self, other)

    def __sub__(self, other: Any) -> Term:
        return Term(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Term:
        return Term(operator.sub, other, self)

    def __mul__(self, other: Any) -> Term:
        return Term(operator.mul, self, other)

    __radd__, __rmul__ = __add__, __mul__


class Deferred:
    """Stands in for some `Ops`, and gives terms."""

    def __init__(self, ops: object) -> None:
        self._ops = ops

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return partial(Term, getattr(self._ops, name))


# The one argument of `Recipe.follow`.
GIVEN = Term(object)


class _Step(NamedTuple):
    place: int
    function: Callable[..., Any]
    inputs: tuple[int, ...]
    last_used: list[int]


class Recipe:
    def __init__(self, outputs: Sequence[Term]) -> None:
        self._start: list[Any] = [None]
        self._steps: list[_Step] = []
        self._places: dict[Hashable, int] = {}
        self._outputs = list(map(self._place, outputs))
        last = {place: step for step in self._steps for place in step.inputs}
        for place in last.keys() - self._outputs:
            last[place].last_used.append(place)

    def follow(self, given: object) -> list[Any]:
        """The value of each output."""
        values = [given, *self._start[1:]]
        for place, function, inputs, last_used in self._steps:
            values[place] = function(*map(values.__getitem__, inputs))
            for spent in last_used:
                values[spent] = None
        return [values[place] for place in self._outputs]

    def _place(self, x: Hashable) -> int:
        if x is GIVEN:
            return 0
        inputs = tuple(map(self._place, x.inputs)) if isinstance(x, Term) else ()
        key = (x.function, inputs) if isinstance(x, Term) else (type(x), x)
        if key not in self._places:
            self._places[key] = place = len(self._start)
            self._start.append(x)
            if isinstance(x, Term):
                self._steps.append(_Step(place, x.function, inputs, []))
        return self._places[key]
