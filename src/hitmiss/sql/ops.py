"""Formulas as SQL text."""

from __future__ import annotations

import math
from collections.abc import Callable

from hitmiss.metrics.algebra import Classes, Counts

_SUM, _PRODUCT, _ATOM = range(3)


class Sql:
    """An SQL expression that does arithmetic, adding only the parentheses it needs."""

    def __init__(self, text: str, binding: int = _ATOM) -> None:
        self._text, self._binding = text, binding

    def __str__(self) -> str:
        return self._text

    def __add__(self, other: Sql | float) -> Sql:
        return _binary(self, "+", other)

    def __radd__(self, other: float) -> Sql:
        return _binary(other, "+", self)

    def __sub__(self, other: Sql | float) -> Sql:
        return _binary(self, "-", other)

    def __rsub__(self, other: float) -> Sql:
        return _binary(other, "-", self)

    def __mul__(self, other: Sql | float) -> Sql:
        return _binary(self, "*", other)

    def __rmul__(self, other: float) -> Sql:
        return _binary(other, "*", self)

    def __rtruediv__(self, other: float) -> Sql:
        """Only for what is never 0. Metrics use `ratio`."""
        return _binary(other, "/", self)


def _binary(left: Sql | float, operator: str, right: Sql | float) -> Sql:
    binding = _SUM if operator in "+-" else _PRODUCT

    def side(x: Sql | float, needs: int) -> str:
        return f"({x})" if isinstance(x, Sql) and x._binding < needs else text(x)

    return Sql(f"{side(left, binding)} {operator} {side(right, binding + 1)}", binding)


def text(x: Sql | float) -> str:
    """An expression or a finite number. An exponent makes engines read a double, not a decimal."""
    if isinstance(x, Sql):
        return str(x)
    assert math.isfinite(x)
    if x == int(x) and abs(x) < 2**31:
        return str(int(x))
    return repr(float(x)) + ("" if "e" in repr(float(x)) else "e0")


class SqlOps:
    def ratio(self, top: Sql, bottom: Sql) -> Sql:
        return _binary(top, "/", Sql(f"NULLIF({bottom}, 0)"))

    def sqrt(self, x: Sql) -> Sql:
        return Sql(f"SQRT({x})")

    def log(self, x: Sql) -> Sql:
        return Sql(f"LN({x})")

    def least(self, x: Sql, y: Sql | float) -> Sql:
        return Sql(f"LEAST({x}, {text(y)})")

    def greatest(self, x: Sql, y: Sql | float) -> Sql:
        return Sql(f"GREATEST({x}, {text(y)})")

    def fill(self, x: Sql, default: Sql | float) -> Sql:
        return Sql(f"COALESCE({x}, {text(default)})")

    def known(self, x: Sql) -> Sql:
        return Sql(f"CASE WHEN {x} IS NULL THEN 0 ELSE 1 END")


OPS = SqlOps()
SQUARES = "_squares"
COUNTS = Counts(*map(Sql, ("tp", "fp", "fn", "tn", "fn_abstained")))


def counts(twin: str) -> Counts[Sql]:
    """A class's columns, or with `SQUARES` their twins, which add up squared weights."""
    return Counts(*(Sql(f"{name}{twin}") for name in COUNTS))


def classes_where(condition: str | None, twin: str = "") -> Classes[Sql]:
    """The rows of a table of class counts that meet `condition`."""

    def aggregate(function: str) -> Callable[[Sql], Sql]:
        if condition is None:
            return lambda x: Sql(f"{function}({x})")
        return lambda x: Sql(f"{function}(CASE WHEN {condition} THEN {x} END)")

    return Classes(OPS, [counts(twin)], aggregate("SUM"), aggregate("AVG"))
