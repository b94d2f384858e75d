"""Files that have types, and may differ in column order and width."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import polars as pl

from hitmiss.errors import HitmissError, unknown
from hitmiss.fields import Scan
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import column
from hitmiss.sources.naming import Schema, type_of
from hitmiss.sources.partitions import partitions
from hitmiss.sources.source import Source

# From this many files, a look at each one's footer is felt.
MANY_FILES = 17


class TypedFiles(Source):
    def lazy(self, files: Sequence[str]) -> pl.LazyFrame:
        """Files of one schema."""
        raise NotImplementedError

    def schema_of(self, file: str) -> pl.Schema:
        return self.lazy([file]).collect_schema()

    @cached_property
    def stored(self) -> pl.Schema:
        """The first file's columns."""
        return self.schema_of(self.files[0])

    @cached_property
    def unlike(self) -> dict[str, pl.Schema]:
        """The schemas of the files that differ from the first."""
        schemas = ((file, self.schema_of(file)) for file in self.files[1:])
        return {file: x for file, x in schemas if x is not self.stored and x != self.stored}

    @cached_property
    def partitions(self) -> pl.DataFrame:
        """A column stored in the files outranks a folder of its name."""
        return pl.DataFrame([x for x in partitions(self.files) if x.name not in self.stored])

    @cached_property
    def schema(self) -> Schema:
        return {**self.stored, **self.partitions.schema}

    def types(self, scan: Scan) -> Schema:
        """Each column is widened to a type that holds every file's."""
        names = [name for name in self.needed(scan) if name in self.stored]
        # Each field's type, and the first file in which it has one.
        typed = {x: (t, self.files[0]) for x in scan.fields if (t := type_of(x, self.stored))}
        for file, schema in self.unlike.items():
            for name in names:
                if name not in schema:
                    raise HitmissError(f"{file}: {unknown('column', name, schema)}")
            for field, (first, origin) in typed.items():
                if (here := type_of(field, schema)) is None or not go_together(first, here):
                    raise HitmissError(
                        f'{file}: Column "{field.name}" is {here or "missing"} here, but {first} '
                        f"in {origin}."
                    )
                if first == pl.Null:
                    typed[field] = here, file
        every = (self.stored, *self.unlike.values())
        return {**self.schema, **{x: rules.widest({each[x] for each in every}) for x in names}}

    def read(self, scan: Scan) -> pl.LazyFrame:
        names, types = self.needed(scan), self.types(scan)
        keys = pl.DataFrame([x for x in self.partitions if x.name in names])
        values = keys.rows() if keys.width else [()] * len(self.files)
        parts = []
        for (_, row), run in groupby(
            zip(self.files, values, strict=True), lambda x: (self.unlike.get(x[0]), x[1])
        ):
            constants = {
                name: pl.lit(x, types[name]) for name, x in zip(keys.columns, row, strict=True)
            }
            rows = self.lazy([file for file, _ in run])
            rows = rows.with_columns(**constants) if constants else rows
            parts.append(
                rows.select(
                    column(name).cast(types[name]) if self.unlike else column(name)
                    for name in names
                )
            )
        return pl.concat(parts)


def go_together(one: pl.DataType, other: pl.DataType) -> bool:
    if isinstance(one, pl.Datetime) and isinstance(other, pl.Datetime):
        return one.time_zone == other.time_zone
    if pl.Null in (one, other) or one.base_type() == other.base_type():
        return True
    return any(kind(one) and kind(other) for kind in (rules.is_text, rules.is_number))
