"""A long formula as a chain of SELECTs, each of which names a few of its steps."""

from __future__ import annotations

import re

from hitmiss.sql.ops import Sql


class Stages:
    """Named columns, each in the first SELECT that has all that it mentions.

    `spell` has a hole for a step's name. Everything is NULL unless each of the sums of `squares`
    fits a double, since otherwise the formula would be wrong, or make some engines raise.
    """

    def __init__(self, spell: str, *squares: Sql) -> None:
        self.selects: list[dict[str, str]] = []
        self._spell = spell
        self._fits = " AND ".join(f"{x} BETWEEN 1e-280 AND 1e280" for x in squares)

    def add(self, name: str, value: Sql) -> Sql:
        mentioned = set(re.findall(r"[\w{}]+", str(value)))
        needs = (i + 1 for i, columns in enumerate(self.selects) if mentioned & columns.keys())
        if (place := max(needs, default=0)) == len(self.selects):
            self.selects.append({})
        column = self._spell.format(name)
        self.selects[place][column] = (
            str(value) if place else f"CASE WHEN {self._fits} THEN {value} END"
        )
        return Sql(column)
