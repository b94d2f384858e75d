"""The rows that each table brings to a join: keys that compare, and fields under private names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hitmiss.fields import Field, Scan
from hitmiss.sources.conditions import Condition
from hitmiss.sources.joins.by_position import POSITION, in_order
from hitmiss.sources.joins.filters import drop_losers
from hitmiss.sources.joins.keys import Key, Keys
from hitmiss.sources.joins.sides import Owners, Side
from hitmiss.sources.source import duckdb_table
from hitmiss.sources.text import nested
from hitmiss.sql.dialects import DUCKDB


class Lookup(NamedTuple):
    """A side's `columns` that are the same in all rows that match `on`, and so in one it lacks."""

    role: str
    table: str
    on: str
    columns: Sequence[str]


class Tables(NamedTuple):
    """Each side's rows, and the keys that they meet on. Only long tables have the rest."""

    rows: Mapping[str, str]
    keys: Keys
    lookups: Sequence[Lookup] = ()
    # What messages call each model, by its number.
    models: Mapping[int, str] = {}


class Reader:
    """Each side's `rows`, for one scan. With no key to join `on`, a row's key is its number."""

    def __init__(
        self,
        sides: Mapping[str, Side],
        on: Sequence[str],
        scan: Scan,
        owners: Owners,
        condition: Condition,
    ) -> None:
        self.sides, self.scan, self.owners, self.condition = sides, scan, owners, condition
        self.work, self._on = next(iter(sides.values())).source.work, on
        self.keys = Keys(self.work, on or ["row"])
        self.rows = {role: self._read(side) for role, side in sides.items()}
        self._types = {role: duckdb_table(self.work, x).schema() for role, x in self.rows.items()}

    def value(self, field: Field) -> str:
        return f"hm_value_{list(self.owners).index(field)}"

    def tested(self, field: Field) -> str:
        """The column that holds a field as the filter sees it."""
        return f"hm_tested_{list(self.owners).index(field)}"

    def copy(self, field: Field, column: str, role: str, table: str = "") -> Key:
        """A side's `value` or `tested` column, in its own rows or in a `table` made from them."""
        here = Field((table or role, column), field.name)
        return self.sides[role].column(here, self._types[role][column])

    def choices(self, role: str) -> dict[str, list[str]]:
        """The parts of the filter that test only this model's table, and the items they read."""
        return {
            part.sql: nested({x: self.tested(x) for x in part.fields})
            for part in self.condition.parts()
            if part.fields and all(self.is_of_model(x, role) for x in part.fields)
        }

    def is_of_model(self, field: Field, role: str) -> bool:
        """Whether this side has the field, and the table of truths does not."""
        return role in self.owners[field] and "truth" not in self.owners[field]

    def tables(self) -> Tables:
        """The filter chooses among a key's rows here, so the chosen model owes every truth."""
        chosen = dict(self.rows)
        for role, rows in self.rows.items() if self._on else ():
            if (choices := self.choices(role)) and self.keys.repeated(rows):
                chosen[role] = self.work.stored(rows)
                drop_losers(self.work, chosen[role], self.keys, choices)
        return Tables(chosen, self.keys)

    def _read(self, side: Side) -> str:
        source, scan = side.source, self.scan
        keys = {name: side.key(name) for name in self._on}
        own = {field: x[side.role] for field, x in self.owners.items() if side.role in x}
        needs = Scan(
            tuple(dict.fromkeys([*(key.field for key in keys.values()), *own.values()])),
            numbers=tuple(own[field] for field in scan.numbers if field in own),
            times=tuple(own[field] for field in scan.times if field in own),
        )
        table = source.joinable(needs) if keys else in_order(side, needs)

        others = [x for x in self.sides.values() if x is not side]
        matched = [key.against(x.key(name) for x in others) for name, key in keys.items()]
        items = dict(zip(self.keys.columns, matched or [f"{POSITION} + 1"], strict=True))
        for field, here in own.items():
            items[self.value(field)] = value = DUCKDB.identifier(*here.path)
            if field in self.condition.fields:
                if here not in (*needs.numbers, *needs.times):
                    value = source.compared(table, here, self.condition.literals(field))
                items[self.tested(field)] = value
        listed = ", ".join(f"{x} AS {name}" for name, x in items.items())
        rows = f"(SELECT {listed}, true AS hm_here FROM {table.source})"
        return self.work.stored(rows) if source.is_text and keys else rows
