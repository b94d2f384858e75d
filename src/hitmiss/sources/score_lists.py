"""A source whose lists of scores, and logits, are read as plain score columns."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Sequence

import polars as pl

from hitmiss.fields import Field, Recipe, Scan, quoted
from hitmiss.frames import score_columns
from hitmiss.frames.score_columns import is_list, item_type
from hitmiss.sources.naming import Schema, type_of
from hitmiss.sources.source import Batches, Source, Table
from hitmiss.sources.text import nested
from hitmiss.sources.text_cells import unless_missing
from hitmiss.sql.dialects import DUCKDB

# What NumPy and PyTorch print around their numbers.
_WRAPPERS = r"np\.float\d+|array|tensor|dtype=[\w.]+"
_MISSING = ("null", "NULL", "None", "NA", "nan", "NaN")
_ITEM = r'[^\s,\[\](){}"]+'
_OPENING = r"^\s*(array|tensor)?[\[({]"


class WithScores(Source):
    """The rows of `origin`, with the columns that the `recipes` make."""

    def __init__(self, origin: Source, recipes: Sequence[Recipe]) -> None:
        super().__init__(origin.work, origin.files)
        self._origin, self._recipes = origin, recipes
        self._made = {field: recipe for recipe in recipes for field in recipe.made.values()}
        lists = (x.stored[0] for x in recipes if x.width is not None)
        self._written = [x for x in lists if _is_written(origin, x)]
        self.kind, self.home, self.dialect = origin.kind, origin.home, origin.dialect
        self.is_text, self.nulls = origin.is_text, origin.nulls
        self.may_have_empty_rows = origin.may_have_empty_rows

    @property
    def schema(self) -> Schema:
        return self._with_made(self._origin.schema)

    @property
    def is_small(self) -> bool:
        return self._origin.is_small

    @property
    def suits_duckdb(self) -> bool:
        return self._origin.suits_duckdb

    def has_batches(self, scan: Scan) -> bool:
        return self._origin.has_batches(scan)

    def batches(self, scan: Scan, names: list[str]) -> Batches:
        return self._origin.batches(scan, names)

    def types(self, scan: Scan) -> Schema:
        return self._with_made(self._origin.types(self._stored(scan)))

    def check_missing(self, field: Field) -> None:
        for stored in self._inputs([field]):
            self._origin.check_missing(stored)

    def open_table(self, scan: Scan) -> Table:
        from hitmiss.sql.score_columns import with_scores

        table = self._origin.table(stored := self._stored(scan))
        if self._written:
            values = {x: DUCKDB.identifier(*x.path) for x in stored.fields}
            values |= {x: _parsed(x, self.nulls) for x in self._written}
            table = table._replace(
                source=f"(SELECT {', '.join(nested(values))} FROM {table.source})"
            )
        return table._replace(source=with_scores(table.dialect, table.source, self._recipes))

    def frame(self, scan: Scan) -> pl.LazyFrame:
        if not self._written:
            return score_columns.with_scores(self._origin.frame(self._stored(scan)), self._recipes)
        if scan not in self._frames:
            self._frames[scan] = self.through_duckdb(scan)
        return self._frames[scan]

    def _with_made(self, types: Schema) -> Schema:
        made = {}
        for field, recipe in self._made.items():
            if stored := type_of(recipe.stored[0], types):
                is_kept = item_type(stored).is_float() and not recipe.logits
                made[field.path[0]] = item_type(stored) if is_kept else pl.Float64()
        return ChainMap(made, types)  # type: ignore[arg-type]

    def _stored(self, scan: Scan) -> Scan:
        return scan._replace(
            fields=self._inputs([*scan.fields, *self._made]),
            numbers=tuple(x for x in self._inputs(scan.numbers) if x not in self._written),
            predicted=self._inputs(scan.predicted),
        )

    def _inputs(self, fields: Iterable[Field]) -> tuple[Field, ...]:
        each = (self._made[x].stored if x in self._made else [x] for x in fields)
        return tuple(dict.fromkeys(x for stored in each for x in stored))


def holds_lists(source: Source, field: Field, *, if_empty: bool) -> bool:
    """Where a column has no type, its first value tells."""
    dtype, (holder, own) = type_of(field, source.schema), source.holder(field)
    column = holder.dialect.identifier(*own.path)
    if dtype == pl.Unknown and source.home == "warehouse":
        test = source.dialect("flag", source.dialect("is_nested", column))
    elif _is_written(source, field) and not is_list(dtype):
        column = unless_missing(f"trim({column})", [*holder.nulls, *_MISSING])
        test = f"regexp_matches({column}, '{_OPENING}')"
    else:
        return is_list(dtype)
    found = _first(holder.table(Scan((own,), whole_rows=False)), column, test)
    return bool(int(found[0])) if len(found) else if_empty


def known_type(source: Source, field: Field) -> pl.DataType:
    """A driver tells a column's type only by a value."""
    dtype = type_of(field, source.schema) or pl.Unknown()
    if dtype == pl.Unknown and source.home == "warehouse":
        return _first(source.table(Scan((field,))), source.dialect.identifier(*field.path)).dtype
    return dtype


def list_length(source: Source, field: Field, scan: Scan) -> int | None:
    """That of the first list among the rows of `scan`."""
    if isinstance(dtype := type_of(field, source.schema), pl.Array):
        return dtype.size
    if _is_written(source, field):
        # As the job will ask for them, so that a join is made only once.
        lists = {x for x in scan.numbers if x == field or holds_lists(source, x, if_empty=False)}
        scan = scan._replace(numbers=tuple(x for x in scan.numbers if x not in lists))
        values = _parsed(field, source.nulls)
    elif source.home == "polars" and not scan.where:
        return score_columns.first_length(source.frame(scan), field)
    else:
        values = source.dialect.identifier(*field.path)
    found = _first(source.table(scan), source.dialect("length", values))
    return int(found[0]) if len(found) else None


def _first(table: Table, value: str, shown: str = "") -> pl.Series:
    """The first `value` that is not null, or what is `shown` for that row."""
    query = (
        f"SELECT {shown or value} AS hm_first FROM {table.source} WHERE {value} IS NOT NULL LIMIT 1"
    )
    return table.run(query).to_series()


def _is_written(source: Source, field: Field) -> bool:
    """Whether the field's cells are text that is still to be parsed."""
    holder, _ = source.holder(field)
    return holder.is_text and holder.home == "duckdb"


def _parsed(field: Field, nulls: Sequence[str]) -> str:
    """SQL for the numbers of a cell such as [0.1, 0.9] or, as NumPy prints it, [0.1 0.9]."""
    cell = unless_missing(f"trim({DUCKDB.identifier(*field.path)})", [*nulls, *_MISSING])
    items = f"regexp_extract_all(regexp_replace({cell}, '{_WRAPPERS}', '', 'g'), '{_ITEM}')"
    holds = DUCKDB.literal(f'A list in column {quoted(field)} holds "')
    hint = "CASE WHEN x = '...' THEN ' It was cut short when it was printed.' ELSE '' END"
    fault = f"error({holds} || x || '\", which is not a number.' || {hint})"
    missing = unless_missing("x", [*nulls, *_MISSING])
    number = (
        f"coalesce(TRY_CAST({missing} AS DOUBLE), CASE WHEN {missing} NOTNULL THEN {fault} END)"
    )
    return f"list_transform({items}, lambda x: {number})"
