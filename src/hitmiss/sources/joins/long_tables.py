"""A join of a long table, which has a row for each model and key.

The model's number becomes part of the key, and a table that names no models is repeated for each.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from hitmiss.fields import Bucket, Field
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.joins.filters import drop_losers, passing
from hitmiss.sources.joins.keys import Keys
from hitmiss.sources.joins.models import choosers, differing
from hitmiss.sources.joins.reader import Lookup, Reader, Tables
from hitmiss.sources.naming import Schema, find, find_group
from hitmiss.sources.source import duckdb_table
from hitmiss.sources.truths import group_alike
from hitmiss.sql.dialects import DUCKDB
from hitmiss.sql.query import as_sql

MODEL = "hm_model"


class LongJoin:
    def __init__(self, reader: Reader, request: Request, schema: Schema) -> None:
        self._reader, self._work, scan = reader, reader.work, reader.scan
        self._keys = Keys(self._work, reader.keys.names, MODEL)
        self._is_owed = request.unanswered != "ignore"
        groups = (find_group(x, schema) for x in several(request.by))
        self._groups = {
            f"hm_group_{i}": x for i, x in enumerate(groups) if x.inputs[0] in scan.groups
        }
        self._carried = [
            find(x, schema) for x in (request.weight, request.cluster) if isinstance(x, str)
        ]

    def may_be_one_model(self) -> bool:
        """Whether some group has a single value in the rows that pass the filter."""
        for role, rows in self._reader.rows.items():
            values = [self._value(role, x) for x in self._own_groups(role)]
            passed = f"{passing(rows, self._reader.choices(role))} AS {role}"
            if differing(self._work, passed, values) != values:
                return True
        return False

    def tables(self) -> Tables | None:
        """None unless groups tell a key's predictions apart."""
        reader = self._reader
        own = {role: x for role in reader.sides if (x := self._own_groups(role))}
        grouped = {role: self._grouped(role, x) for role, x in own.items()}
        passed = {role: passing(x, reader.choices(role)) for role, x in grouped.items()}
        found = {role: self._choosers(role, x, passed[role]) for role, x in grouped.items()}
        chosen = [x for x in self._groups if any(x in each for each in found.values())]
        naming = [role for role, x in own.items() if x.keys() & chosen]
        if not chosen or any(x not in own[role] for role in naming for x in chosen):
            return None

        models = self._numbered([passed[role] for role in naming], chosen)
        match = " AND ".join(f"own.{x} IS NOT DISTINCT FROM models.{x}" for x in chosen)
        rows, lookups = {}, list[Lookup]()
        for role, table in {**reader.rows, **grouped}.items():
            on = match if role in naming else "true"
            rows[role] = f"(SELECT own.*, {MODEL} FROM {table} own JOIN {models} models ON {on})"
            if (choices := reader.choices(role)) or role in naming:
                rows[role] = self._work.stored(rows[role])
                drop_losers(self._work, rows[role], self._keys, choices)
            if role in naming:
                lookups += self._lookups(role, table if found[role] else None, rows[role])
        return Tables(rows, self._keys, lookups, self._names(models, chosen))

    def _choosers(self, role: str, rows: str, passed: str) -> list[str]:
        """The groups that name a side's models, of which the filter may have left only one."""
        side, keys, groups = self._reader.sides[role], self._reader.keys, self._own_groups(role)
        if found := choosers(side, keys, passed, groups, is_owed=self._is_owed):
            return found
        varying = differing(self._work, f"{rows} WHERE {keys.known}", list(groups), keys.listed)
        return [x for x in varying if not differing(self._work, passed, [x])]

    def _own_groups(self, role: str) -> dict[str, str]:
        """The columns for the groups that are this model's table's, and what they are called."""
        groups = self._groups.items()
        return {name: x.name for name, x in groups if self._reader.is_of_model(x.inputs[0], role)}

    def _grouped(self, role: str, columns: Mapping[str, str]) -> str:
        items = ", ".join(f"{self._value(role, x)} AS {x}" for x in columns)
        return self._work.stored(f"(SELECT *, {items} FROM {self._reader.rows[role]} AS {role})")

    def _value(self, role: str, column: str) -> str:
        """SQL for a group's column in a side's rows, with one spelling for each of its values."""
        reader, group = self._reader, self._groups[column]
        if isinstance(group, Bucket):
            return as_sql(DUCKDB, group._replace(field=Field((reader.value(group.field),))))
        copies = {x: reader.copy(group, reader.value(group), x) for x in reader.owners[group]}
        own = copies.pop(role)
        if own.nulls is None or copies:
            return own.against(copies.values() or [own])
        rows = duckdb_table(self._work, reader.rows[role])
        return group_alike(reader.sides[role].source, rows, reader.value(group))

    def _numbered(self, tables: Sequence[str], columns: Sequence[str]) -> str:
        listed = ", ".join(columns)
        models = " UNION ".join(f"SELECT DISTINCT {listed} FROM {x}" for x in tables)
        number = f"CAST(row_number() OVER (ORDER BY {listed}) AS INTEGER)"
        return self._work.stored(f"(SELECT *, {number} AS {MODEL} FROM ({models}))")

    def _names(self, models: str, columns: Sequence[str]) -> dict[int, str]:
        query = f"SELECT {MODEL}, {', '.join(f'CAST({x} AS TEXT)' for x in columns)} FROM {models}"
        names = [self._groups[x].name for x in columns]
        return {
            number: " and ".join(f"{name} = {x}" for name, x in zip(names, values, strict=True))
            for number, *values in self._work.duckdb.execute(query).fetchall()
        }

    def _lookups(self, role: str, repeating: str | None, numbered: str) -> Iterator[Lookup]:
        """What describes a key, such as its region, or else a model, such as its family.

        Only rows whose keys are `repeating` can show the first.
        """
        keys, work, waiting = self._reader.keys, self._work, self._facts(role)
        for table, on in ((repeating, keys.listed), (numbered, MODEL)):
            if table is None:
                continue
            rows = f"{table} WHERE {keys.known}"
            varying = differing(work, rows, list(waiting.values()), on)
            if same := [name for name, x in waiting.items() if x not in varying]:
                firsts = f"{table} WHERE rowid IN (SELECT min(rowid) FROM {rows} GROUP BY {on})"
                found = work.stored(f"(SELECT {on}, {', '.join(same)}, hm_here FROM {firsts})")
                yield Lookup(role, found, on, same)
            waiting = {name: x for name, x in waiting.items() if x in varying}

    def _facts(self, role: str) -> dict[str, str]:
        """The columns that hold no answer, with SQL for what counts of each, such as its day."""
        reader, scan = self._reader, self._reader.scan
        own = [x for x in reader.owners if reader.is_of_model(x, role) and x not in scan.predicted]
        own = [x for x in own if x in self._carried or x not in scan.numbers]
        facts = {reader.tested(x): reader.tested(x) for x in own if x in reader.condition.fields}
        for field in own:
            parts = [x for x in self._own_groups(role) if self._groups[x].inputs == [field]]
            if parts := parts or [reader.value(field)] * (field in self._carried):
                facts[reader.value(field)] = f"row({', '.join(parts)})"
        return facts
