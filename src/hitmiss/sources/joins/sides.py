"""One table of a join: its columns, and what messages call it."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan
from hitmiss.frames.labels import is_text
from hitmiss.sources.joins.keys import Key
from hitmiss.sources.naming import find, type_of
from hitmiss.sources.source import Source

# For each field, the sides that it is read from, and what it is there.
Owners = dict[Field, dict[str, Field]]


def presence(side: str) -> Field:
    """A join's column that says whether this side has the row."""
    return Field((f"hm_in_{side}",))


class Side(NamedTuple):
    role: str
    source: Source

    def __str__(self) -> str:
        files = self.source.files
        return f"the {self.role} table" + (f" ({files[0]})" if len(files) == 1 else "")

    def find(self, name: str) -> Field:
        try:
            return find(name, self.source.schema)
        except HitmissError as error:
            raise HitmissError(f"In the {self.role} table: {error}") from None

    def type(self, field: Field) -> pl.DataType:
        return type_of(field, self.source.types(Scan((field,)))) or pl.Null()

    def key(self, name: str) -> Key:
        field = self.find(name)
        return Key(field, self.type(field), self.source.nulls if self.source.is_text else None)

    def column(self, field: Field, dtype: pl.DataType) -> Key:
        """One of its other columns, once that is read as `field` and has this type."""
        is_untyped = self.source.is_text and is_text(dtype)
        return Key(field, dtype, self.source.nulls if is_untyped else None, "column")
