"""Files without types, which DuckDB reads as text.

Labels and groups stay text until they are counted. Weights, scores, timestamps and the columns
of a filter are parsed here, strictly: a cell that does not parse is an error, never a null.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl

from hitmiss.errors import HitmissError, not_labels
from hitmiss.fields import Field, Scan
from hitmiss.frames.labels import is_text
from hitmiss.sources.conditions import Condition
from hitmiss.sources.naming import Schema, find, lookup, type_of
from hitmiss.sources.partitions import partitions, with_partitions
from hitmiss.sources.paths import exactly
from hitmiss.sources.source import Source, Table, duckdb_table
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

_SMALL_BYTES = 10_000_000
# What a filter's column may turn out to be, given all of its cells; the first that fits.
_FILTER_TYPES = {
    "BIGINT": "regexp_full_match({0}, '-?[0-9]{{1,18}}')",
    "DOUBLE": "TRY_CAST({1} AS DOUBLE) IS NOT NULL",
    "BOOLEAN": "lower({0}) IN ('true', 'false')",
    "TIMESTAMPTZ": "regexp_matches({0}, '^[0-9]{{4}}') AND TRY_CAST({0} AS TIMESTAMPTZ) NOTNULL",
}
# Beside ISO 8601, the spellings that have one reading. 01/02/2027 has two, and is refused.
_DATE_SPELLINGS = [
    day + time
    for day in ("%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]


class TextFile:
    """One file's columns. Files with an equal `layout` can be read together."""

    kind: str
    layout: object
    schema: Schema
    decimal_comma = False
    may_have_empty_rows = False

    def __init__(self, path: str) -> None:
        self.path = path

    def select(self, paths: Sequence[str], fields: Mapping[str, Field], *, whole_rows: bool) -> str:
        """A query of `paths` with each of `fields` as text under its alias, and `hm_file`."""
        raise NotImplementedError

    def other_spelling(self, work: Workspace, field: Field) -> str | None:
        """A name that some rows have in the field's place, in another letter case."""
        return None


class TextFiles(Source):
    home = "duckdb"
    is_text = True

    def __init__(
        self, work: Workspace, names: Sequence[str], files: Sequence[TextFile], nulls: Sequence[str]
    ) -> None:
        super().__init__(work, names)
        self._files, self.nulls = files, nulls
        self.kind, self.may_have_empty_rows = files[0].kind, files[0].may_have_empty_rows

    @cached_property
    def _partitions(self) -> pl.DataFrame:
        found = partitions(self.files)
        return found.drop(name for name in found.columns if lookup(name, self._files[0].schema))

    @property
    def schema(self) -> Schema:
        return {**self._files[0].schema, **dict.fromkeys(self._partitions.columns, pl.String())}

    @cached_property
    def is_small(self) -> bool:
        return sum(Path(file.path).stat().st_size for file in self._files) < _SMALL_BYTES

    def check_missing(self, field: Field) -> None:
        for file in self._files:
            own = lookup(field.name, file.schema)
            if own and (other := file.other_spelling(self.work, own)):
                raise HitmissError(
                    f'{file.path}: Some rows have the key "{own.path[-1]}", and others "{other}". '
                    "Spell it one way."
                )

    def open_table(self, scan: Scan) -> Table:
        for field in scan.fields:
            if not is_text(dtype := type_of(field, self.schema) or pl.String()):
                raise HitmissError(not_labels(f'"{field.name}" ({dtype.base_type()})'))
        tested = Condition(self.work, scan.where, self.schema).fields if scan.where else []
        alias = {f: f"hm_{i}" for i, f in enumerate(dict.fromkeys([*scan.fields, *tested]))}
        rows = self._rows(alias, whole_rows=scan.whole_rows)

        kinds = dict.fromkeys(scan.numbers, "DOUBLE")
        kinds |= dict.fromkeys(scan.times, "TIMESTAMPTZ")
        wanted = {f: self._parsed(alias[f], f, kinds.get(f)) for f in scan.fields}
        if scan.where:
            types = self._filter_types(rows, [alias[field] for field in tested])
            typed = {f: self._parsed(alias[f], f, types[alias[f]]) for f in tested}
            carried = ", ".join([*alias.values(), "hm_comma", *nested(typed)])
            rows = f"(FROM (SELECT {carried} FROM {rows}) WHERE ({scan.where}\n))"
        return duckdb_table(self.work, f"(SELECT {', '.join(nested(wanted))} FROM {rows})")

    def compared(self, table: Table, field: Field, condition: Condition) -> str:
        x, rows = DUCKDB.identifier(*field.path), table.source
        kind = self._filter_types(f"(SELECT {x} AS x, false AS hm_comma FROM {rows})", ["x"])["x"]
        return f"CAST({self._cell(x)} AS {kind})"

    def _rows(self, alias: Mapping[Field, str], *, whole_rows: bool) -> str:
        keys = {f: x for f, x in alias.items() if f.path[0] in self._partitions.columns}
        together: dict[object, list[TextFile]] = {}
        for file in self._files:
            together.setdefault(file.layout, []).append(file)
        selects = []
        for first, *others in together.values():
            try:
                own = {x: find(f.name, first.schema) for f, x in alias.items() if f not in keys}
            except HitmissError as error:
                raise HitmissError(f"{first.path}: {error}") from None
            query = first.select(
                [file.path for file in (first, *others)], own, whole_rows=whole_rows
            )
            selects.append(f"SELECT *, {first.decimal_comma} AS hm_comma FROM ({query})")
        rows = f"({' UNION ALL '.join(selects)})"
        if not keys:
            return rows
        by_file = pl.DataFrame(
            {x: self._partitions[f.name].cast(pl.String) for f, x in keys.items()}
        )
        return with_partitions(self.work, rows, by_file, [file.path for file in self._files])

    def _cell(self, x: str) -> str:
        missing = ", ".join(map(DUCKDB.literal, ["", *self.nulls]))
        return f"CASE WHEN trim({x}) NOT IN ({missing}) THEN trim({x}) END"

    def _number(self, x: str) -> str:
        return f"CASE WHEN hm_comma THEN replace({x}, ',', '.') ELSE {x} END"

    def _parsed(self, x: str, field: Field, kind: str | None) -> str:
        if kind is None:
            return x
        if kind == "VARCHAR":
            return self._cell(x)
        expected = "a timestamp such as 2027-01-31 09:30:00" if "TIME" in kind else "a number"
        start = DUCKDB.literal(f'Column "{field.name}" holds "')
        fault = f"error({start} || {self._cell(x)} || '\", which is not {expected}.')"
        value = f"TRY_CAST({self._number(x) if kind == 'DOUBLE' else f'trim({x})'} AS {kind})"
        if kind == "TIMESTAMPTZ":
            spelled = f"try_strptime(trim({x}), {_DATE_SPELLINGS})::TIMESTAMPTZ"
            value = (
                f"CASE WHEN regexp_matches({x}, '^ *[0-9]{{4}}') THEN {value} "
                f"WHEN regexp_matches({x}, '[0-9]{{4}}') THEN {spelled} END"
            )
        return f"coalesce({value}, CASE WHEN {self._cell(x)} IS NOT NULL THEN {fault} END)"

    def _filter_types(self, rows: str, names: Sequence[str]) -> dict[str, str]:
        def kind(x: str) -> str:
            cell, number = self._cell(x), self._number(x)
            tests = (
                f"WHEN bool_and({test.format(cell, number)}) FILTER ({cell} NOTNULL) THEN '{name}'"
                for name, test in _FILTER_TYPES.items()
            )
            return f"CASE {' '.join(tests)} ELSE 'VARCHAR' END AS {x}"

        if not names:
            return {}
        found = duckdb_table(self.work, rows).run(
            f"SELECT {', '.join(map(kind, names))} FROM {rows}"
        )
        return found.row(0, named=True)


def reader(function: str, paths: Iterable[str], options: str) -> str:
    files = ", ".join(DUCKDB.literal(exactly(path)) for path in paths)
    shared = "compression = 'uncompressed', hive_partitioning = false, filename = 'hm_file'"
    return f"{function}([{files}], {options}, {shared})"


def nested(values: Mapping[Field, str]) -> list[str]:
    """SELECT items that put each value back at its path."""

    def branches(level: Mapping[Field, str]) -> dict[str, str]:
        children: dict[str, dict[Field, str]] = {}
        for field, x in level.items():
            children.setdefault(field.path[0], {})[Field(field.path[1:])] = x
        return {
            DUCKDB.identifier(name): inner.get(Field(()))
            or f"struct_pack({', '.join(f'{k} := {x}' for k, x in branches(inner).items())})"
            for name, inner in children.items()
        }

    return [f"{x} AS {name}" for name, x in branches(values).items()]
