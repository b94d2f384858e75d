"""Files without types, which DuckDB reads as text.

Labels and groups stay text until they are counted. Weights, scores, timestamps and the columns
of a filter are parsed as they are read, by `text_cells`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.conditions import Condition
from hitmiss.sources.naming import Schema, find, lookup
from hitmiss.sources.partitions import partitions, with_partitions
from hitmiss.sources.paths import exactly
from hitmiss.sources.source import Source, Table, duckdb_table
from hitmiss.sources.text_cells import Kind, TextCells
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

_SMALL_BYTES = 10_000_000
IF_EMPTY = "Check that the job that wrote it finished or, if it is rightly empty, leave it out."


class TextFile:
    """One file's columns. Files with an equal `layout` can be read together."""

    kind: str
    layout: object
    schema: Schema
    nulls: Sequence[str] = ()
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
        self, work: Workspace, names: Sequence[str], files: Sequence[TextFile], request: Request
    ) -> None:
        super().__init__(work, names)
        self._files, self._in_order = files, request.by_position
        self.kind, self.nulls = files[0].kind, [*several(request.nulls), *files[0].nulls]
        self.may_have_empty_rows = any(file.may_have_empty_rows for file in files)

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
        condition = Condition(self.work, scan.where, self.schema) if scan.where else None
        tested = condition.fields if condition else []
        alias = {f: f"hm_{i}" for i, f in enumerate(dict.fromkeys([*scan.fields, *tested]))}
        names = {x: field.name for field, x in alias.items()}
        rows = duckdb_table(self.work, self._rows(alias, whole_rows=scan.whole_rows))
        cells, source = self._cells(rows), rows.source

        kinds: dict[str, Kind] = {alias[field]: "number" for field in scan.numbers}
        parsed = cells.parsed(kinds | {alias[field]: "time" for field in scan.times}, names)
        if condition:
            typed = cells.as_compared({alias[f]: condition.literals(f) for f in tested}, names)
            items = [*names, "hm_comma", *nested({f: typed[alias[f]] for f in tested})]
            source = (
                rows._replace(source=f"(SELECT {', '.join(items)} FROM {source})")
                .filtered(scan.where)
                .source
            )
        wanted = nested({field: parsed.get(alias[field], alias[field]) for field in scan.fields})
        return rows._replace(source=f"(SELECT {', '.join(wanted)}, hm_comma FROM {source})")

    def compared(self, table: Table, field: Field, literals: Sequence[str]) -> str:
        cell = DUCKDB.identifier(*field.path)
        return self._cells(table).as_compared({cell: literals}, {cell: field.name})[cell]

    def _cells(self, rows: Table) -> TextCells:
        return TextCells(rows, self.nulls, has_commas=any(x.decimal_comma for x in self._files))

    def _rows(self, alias: Mapping[Field, str], *, whole_rows: bool) -> str:
        keys = {f: x for f, x in alias.items() if f.path[0] in self._partitions.columns}
        selects = []
        files = self._files if self._in_order else sorted(self._files, key=lambda x: str(x.layout))
        for _, (first, *others) in groupby(files, lambda file: file.layout):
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
