"""A truth or group that a key has more than once: in two tables, or in each model's rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames import labels as rules
from hitmiss.request import Request
from hitmiss.sources.source import Source, Table
from hitmiss.sql.dialects import DUCKDB
from hitmiss.tally import spelling
from hitmiss.tally.renames import Respelling


def comparable(x: str, dtype: pl.DataType, *, as_text: bool = False) -> str:
    """SQL for a value, in a type that another table's can share, with NaN as null."""
    x = f"CASE WHEN {DUCKDB('not_nan', x)} THEN {x} END" if dtype.is_float() else x
    return f"CAST({x} AS TEXT)" if as_text or rules.is_text(dtype) else x


def spelled_alike(
    source: Source, rows: Table, truths: Mapping[str, str], request: Request
) -> list[str]:
    """SQL for some `comparable` truths, with one spelling for each class and null for none.

    `truths` has their SQL, by what errors call them.
    """
    columns = list(truths.values())
    if not (source.is_text or request.ignore_case or request.relabel):
        return columns
    roles = {f"truth_{i}": name for i, name in enumerate(truths)}
    items = ", ".join(f"{x} AS {role}" for role, x in zip(roles, columns, strict=True))
    raw = rows.run(f"SELECT DISTINCT {items} FROM {rows.source}")
    how = Respelling(source.is_text, source.nulls, bool(request.ignore_case), request.relabel)
    return _respelled(source, columns, how.of(raw, roles).values())


def group_alike(source: Source, rows: Table, column: str) -> str:
    """The same for a column of text that holds groups or clusters."""
    raw = rows.run(f"SELECT DISTINCT {column} FROM {rows.source}").to_series()
    return _respelled(source, [column], [spelling.read_group(raw, source.nulls)])[0]


def _respelled(
    source: Source, columns: list[str], found: Iterable[tuple[pl.Series, pl.Series]]
) -> list[str]:
    meanings = [pl.DataFrame({"raw": x, "meant": y}) for x, y in found]
    if not meanings:
        return columns
    chosen = pl.when(pl.col("meant").is_not_null()).then(pl.col("raw").min().over("meant"))
    table = pl.concat(meanings).drop_nulls("raw").unique().select("raw", chosen=chosen)
    if table["raw"].equals(table["chosen"]):
        return columns
    table.write_parquet(path := source.work.path(".parquet"))
    spellings = f"read_parquet({DUCKDB.literal(path)})"
    return [f"(SELECT chosen FROM {spellings} WHERE raw = {x})" for x in columns]


def disagreement(key: str, truths: Sequence[str], places: Sequence[str]) -> HitmissError:
    one, other = truths
    hint = (
        "If they are one class, give --ignore-case."
        if one.casefold() == other.casefold()
        else "Check that the key means the same row in both, or take the truth from one table, "
        "with --truth-from."
    )
    return HitmissError(
        f'The truths disagree for {key}: "{one}" in {places[0]}, and "{other}" in {places[1]}. '
        + hint
    )
