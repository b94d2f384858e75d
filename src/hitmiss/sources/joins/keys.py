"""The keys of a join. Those of different types match exactly, or are an error."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss.errors import HitmissError, text_against_numbers
from hitmiss.fields import Field
from hitmiss.frames.labels import is_number, is_text
from hitmiss.sources.text_cells import unless_missing
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

# Up to these, a float holds every whole number.
_EXACT: dict[pl.DataType, int] = {pl.Float16(): 2**11, pl.Float32(): 2**24, pl.Float64(): 2**53}


class Key(NamedTuple):
    """A key column in one table. `nulls` is None unless that table is a text file.

    Other columns that two tables share must match in the same way. Errors call them by `noun`.
    """

    field: Field
    dtype: pl.DataType
    nulls: Sequence[str] | None
    noun: str = "key"

    def against(self, others: Iterable[Key]) -> str:
        """SQL for this key, in a type in which it compares exactly with `others`."""
        x, other = DUCKDB.identifier(*self.field.path), max(others, key=Key._strictness)
        if self.nulls is not None or (other.nulls is not None and is_text(self.dtype)):
            return self._as_written(x, other)
        if self.dtype.is_float():
            x = f"CASE WHEN {DUCKDB('not_nan', x)} THEN {x} END"
        # Floats of two widths agree only on whole numbers.
        is_alike = _kind(self.dtype) == _kind(other.dtype) != "float" or self.dtype == other.dtype
        if other.nulls is None and not is_alike:
            return self._converted(x, other)
        return x

    def is_written(self, other: Key) -> bool:
        """Whether the two are matched as text, though one is from a file without types."""
        is_untyped = self.nulls is not None or other.nulls is not None
        return is_untyped and is_text(self.dtype) and is_text(other.dtype)

    def _strictness(self) -> tuple[bool, ...]:
        """Of several keys, the strictest says how the others are read."""
        has_type = self.dtype not in (pl.Null, pl.Unknown)
        is_typed = has_type and not is_text(self.dtype)
        return _kind(self.dtype) == "whole", is_typed, self.nulls is not None, has_type

    def _as_written(self, x: str, other: Key) -> str:
        """7 in one file is 7.0 in another, but 007 is a different key."""
        raw, kind = f"CAST({x} AS TEXT)", _kind(other.dtype)
        plain = rf"regexp_replace(trim({raw}), '^(-?\d+)\.0+$', '\1')"
        x = f"CASE WHEN contains({raw}, '.') THEN {plain} ELSE trim({raw}) END"
        x = unless_missing(x, self.nulls or ())
        if not (target := _NARROWER.get(other.dtype.base_type()) or _TYPES.get(kind)):
            return x

        def exactly(text: str) -> str:
            value = f"TRY_CAST({text} AS {target})"
            return f"CASE WHEN CAST({value} AS TEXT) = {text} THEN {value} END"

        if kind in ("whole", "Date"):  # to which DuckDB would round, or cut, what does not fit
            # Most keys need no tidying, which takes far longer than the cast.
            untidied = exactly(unless_missing(raw, self.nulls or ()))
            return f"coalesce({untidied}, {self._or_error(exactly(x), x, other)})"
        value = f"TRY_CAST({x} AS {target})"
        if kind == "float":
            value = (
                f"CASE WHEN NOT regexp_matches({x}, '^-?0[0-9]|^-?[0-9]{{16}}') THEN {value} END"
            )
        return self._or_error(value, x, other)

    def _converted(self, x: str, other: Key) -> str:
        kinds = {_kind(self.dtype), _kind(other.dtype)}
        if pl.Null in (self.dtype, other.dtype) or pl.Unknown in (self.dtype, other.dtype):
            return x
        if "text" in kinds and (is_number(self.dtype) or is_number(other.dtype)):
            name = f'"{self.field.name}" of one table'
            raise HitmissError(text_against_numbers(name, "that of the other"))
        if not kinds <= {"whole", "float"}:
            raise HitmissError(
                f'The {self.noun} "{self.field.name}" is {self.dtype} in one table and '
                f"{other.dtype} in the other. Cast one of them."
            )
        if _kind(self.dtype) == "whole":
            return x
        is_exact = f"{x} = floor({x}) AND abs({x}) < {_EXACT.get(self.dtype, 2**63)}"
        return self._or_error(f"CASE WHEN {is_exact} THEN CAST({x} AS BIGINT) END", x, other)

    def _or_error(self, value: str, x: str, other: Key) -> str:
        start = DUCKDB.literal(f'The {self.noun} "{self.field.name}" is "')
        end = DUCKDB.literal(
            f"\" in one table, which is not exactly a value of the other table's {other.dtype}. "
            f"Give the {self.noun} one type and one spelling in both."
        )
        return f"coalesce({value}, CASE WHEN {x} NOTNULL THEN error({start} || {x} || {end}) END)"


# The type in which text is read, to match each kind of key.
_TYPES = {
    "whole": "HUGEINT",
    "float": "DOUBLE",
    "Boolean": "BOOLEAN",
    "Date": "DATE",
    "time": "TIMESTAMPTZ",
}
_NARROWER: dict[object, str] = {
    pl.Float32: "FLOAT",
    **dict.fromkeys((pl.Int8, pl.Int16, pl.Int32, pl.Int64), "BIGINT"),
    **dict.fromkeys((pl.UInt8, pl.UInt16, pl.UInt32), "BIGINT"),
}


class Keys:
    """The key columns as they are in scratch tables, and the checks on them.

    Rows must also match in any `hidden` columns, which are never null and which no message shows.
    """

    def __init__(self, work: Workspace, names: Sequence[str], *hidden: str) -> None:
        self._work, self.names, self.hidden = work, names, hidden
        self.columns = [f"hm_key_{i}" for i in range(len(names))]
        self.listed = ", ".join([*self.columns, *hidden])
        self.known = " AND ".join(f"{key} IS NOT NULL" for key in self.columns)

    def first(self, rows: str, *values: str) -> list[str]:
        """One row's key as messages show it, and its `values` as text. Empty if there is no row."""
        shown = ", ".join(f"CAST({x} AS TEXT)" for x in (*self.columns, *values))
        for row in self._work.duckdb.execute(f"SELECT {shown} FROM {rows} LIMIT 1").fetchall():
            key = ", ".join(f"{name} = {x}" for name, x in zip(self.names, row, strict=False))
            return [key, *row[len(self.names) :]]
        return []

    def repeated(self, rows: str, *within: str) -> list[str]:
        """As `first`, of a key that occurs twice with the same values `within`."""
        cell = ", ".join([self.listed, *within])
        return self.first(f"{rows} WHERE {self.known} GROUP BY {cell} HAVING count(*) > 1", *within)

    def refuse_near_misses(self, left_over: str, what: str) -> None:
        """Keys are matched as text, but 007 and 7, both left over, may be meant for each other.

        In `left_over`, `hm_sides` has a bit for each table or model (`what`) that has the key.
        """
        written = f"concat_ws(', ', {', '.join(self.columns)})"
        query = f"""
            SELECT min({written}), max({written}) FROM {left_over} WHERE {self.known}
            GROUP BY {", ".join([*map(_loosely, self.columns), *self.hidden])}
            HAVING bit_count(bit_and(hm_sides)) = 0 AND count(*) > 1 LIMIT 1
        """
        for one, other in self._work.duckdb.execute(query).fetchall():
            raise HitmissError(
                f'The key "{one}" of one {what} and "{other}" of another match nothing, and '
                "differ only in spelling. Give the key one type and one spelling in both."
            )


def _loosely(x: str) -> str:
    """SQL for a key with one spelling for each whole number and each time."""
    text = f"CAST({x} AS TEXT)"
    number = rf"regexp_replace({text}, '^\+?(-?)0*(\d+)$', '\1\2')"
    return f"coalesce(CAST(TRY_CAST({text} AS TIMESTAMPTZ) AS TEXT), {number})"


def _kind(dtype: pl.DataType) -> str:
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        return "whole"
    if dtype.is_numeric():
        return "float"
    return "text" if is_text(dtype) else "time" if dtype == pl.Datetime else str(dtype.base_type())
