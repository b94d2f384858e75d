"""Tables of predictions, and one of truths, joined on a key by DuckDB."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan
from hitmiss.frames.labels import is_text, label_type
from hitmiss.sources import truths
from hitmiss.sources.conditions import Condition
from hitmiss.sources.join_columns import are_alike, first_known, kept_apart, reconciled
from hitmiss.sources.join_filters import drop_losers
from hitmiss.sources.join_keys import Key, Keys
from hitmiss.sources.naming import Schema, find, lookup, matching, type_of
from hitmiss.sources.source import Source, Table, duckdb_table
from hitmiss.sources.text import nested
from hitmiss.sql.dialects import DUCKDB

# For each field, the sides that it is read from, and what it is there.
Owners = dict[Field, dict[str, Field]]


def presence(side: str) -> Field:
    """A join's column that says whether this side has the row."""
    return Field((f"hm_in_{side}",))


class _Columns(ChainMap[str, pl.DataType]):
    """Of several tables. Label in one and label in the next are listed as one column."""

    def __iter__(self) -> Iterator[str]:
        for i, names in enumerate(self.maps):
            yield from (x for x in names if not any(matching(x, y) for y in self.maps[:i]))


class Joined(Source):
    """A full join: a prediction with no truth is unlabelled, a truth with none an abstention.

    The sides are "predictions", or "baseline" and "candidate", and may end with "truth". A column
    that several have is the first one's. Keys are unique, unless predictions `may_repeat` them.

    A filter leaves out the rows that it excludes, truth and all, but never a truth for lack of a
    prediction to test. Where a key has several predictions, the part of the filter that chooses
    among them runs before the join, so the chosen model still owes every truth.
    """

    home = "duckdb"

    def __init__(
        self,
        sides: Mapping[str, Source],
        on: Sequence[str],
        *,
        ignore_case: bool,
        may_repeat: bool = False,
    ) -> None:
        sources = list(sides.values())
        super().__init__(sources[0].work, [file for x in sources for file in x.files])
        if not on:
            raise HitmissError("Name the key that joins the tables, with --on.")
        if any(x.home == "warehouse" for x in sources):
            raise HitmissError("To join in a warehouse, pass a query as the table.")
        self.sides, self._keys, self._ignore_case = sides, Keys(self.work, on), ignore_case
        self._models = [side for side in sides if side != "truth"]
        self._unique = ["truth"] if may_repeat else list(sides)
        self._pinned: Owners = {}
        self.kind = " joined to ".join(x.kind for x in sources)
        self.is_text = any(x.is_text for x in sources)
        self.nulls = [null for x in sources for null in x.nulls]

    @property
    def schema(self) -> Schema:
        pinned = {
            field.path[0]: type_of(own, self.sides[side].schema)
            for field, origin in self._pinned.items()
            for side, own in origin.items()
        }
        return _Columns(*(x.schema for x in self.sides.values()), pinned)  # type: ignore[arg-type]

    @property
    def has_two_tables(self) -> bool:
        """Whether the two models' tables are not one and the same."""
        one, other = (self.sides[side] for side in self._models)
        paths = [set(map(os.path.realpath, x.files)) for x in (one, other)]
        return one is not other and (not one.files or paths[0] != paths[1])

    def pinned(self, side: str, name: str) -> Field:
        """One side's column, under a private name, since another side may have its namesake."""
        own = self._find(name, side)
        field = Field((f"hm_pinned_{len(self._pinned)}",), own.name)
        self._pinned[field] = {side: own}
        return field

    def types(self, scan: Scan) -> Schema:
        """Of the columns whose tables agree on one."""
        found: dict[str, set[pl.DataType]] = {}
        for field, origins in self._owners(scan).items():
            for side, own in origins.items():
                top = own if field in self._pinned else Field(own.path[:1])
                found.setdefault(field.path[0], set()).add(self._type(top, side))
        return {name: types.pop() for name, types in found.items() if len(types) == 1}

    def check_missing(self, field: Field) -> None:
        for side, own in (self._pinned.get(field) or dict.fromkeys(self.sides, field)).items():
            self.sides[side].check_missing(own)

    def open_table(self, scan: Scan) -> Table:
        """The tables are joined once, into a scratch table that later scans and checks read."""
        wanted = set(scan.fields) - set(map(presence, self.sides))
        for earlier, table in self._tables.items():
            if earlier.where == scan.where and wanted <= set(earlier.fields):
                return table
        condition = Condition(self.work, scan.where or "true", self.schema)
        owners = self._owners(scan, condition.fields)
        tables = {side: self._store(side, scan, owners, condition) for side in self.sides}
        return self._join(tables, scan, owners, condition)

    def joinable(self, scan: Scan) -> Table:
        return self.table(scan)

    def _owners(self, scan: Scan, tested: Sequence[Field] = ()) -> Owners:
        def among(field: Field, sides: Sequence[str]) -> dict[str, Field]:
            having = [x for x in sides if lookup(field.name, self.sides[x].schema)]
            return {side: self._find(field.name, side) for side in having or sides[:1]}

        flags = list(map(presence, self.sides))
        fields = [x for x in dict.fromkeys([*scan.fields, *tested]) if x not in flags]
        owners = {
            x: self._pinned.get(x)
            or among(x, self._models if x in scan.predicted else [*self.sides])
            for x in fields
        }
        if truth := scan.truth if scan.truth in owners else None:
            taken = [x for field in scan.predicted for x in owners[field].items()]
            found = among(truth, ["truth"] if "truth" in self.sides else self._models)
            owners[truth] = {side: x for side, x in found.items() if (side, x) not in taken}
            if truth in scan.predicted or not owners[truth]:
                raise HitmissError(f'Truth and prediction are both "{truth.name}". Rename one.')
        return owners

    def _find(self, name: str, side: str) -> Field:
        try:
            return find(name, self.sides[side].schema)
        except HitmissError as error:
            raise HitmissError(f"In the {side} table: {error}") from None

    def _type(self, field: Field, side: str) -> pl.DataType:
        return type_of(field, self.sides[side].types(Scan((field,)))) or pl.Null()

    def _key(self, name: str, side: str) -> Key:
        source, field = self.sides[side], self._find(name, side)
        return Key(field, self._type(field, side), source.nulls if source.is_text else None)

    def _store(self, side: str, scan: Scan, owners: Owners, condition: Condition) -> Table:
        """One side's keys and fields, after any choice among a key's predictions."""
        source, others = self.sides[side], [x for x in self.sides if x != side]
        keys = {name: self._key(name, side) for name in self._keys.names}
        own = {field: origins[side] for field, origins in owners.items() if side in origins}
        needs = Scan(
            tuple(dict.fromkeys([*(key.field for key in keys.values()), *own.values()])),
            numbers=tuple(own[field] for field in scan.numbers if field in own),
            times=tuple(own[field] for field in scan.times if field in own),
        )
        table = source.joinable(needs)

        items = [
            f"{keys[name].against(self._key(name, x) for x in others)} AS {column}"
            for name, column in zip(self._keys.names, self._keys.columns, strict=True)
        ]
        tested = {}
        for field, here in own.items():
            value, place = DUCKDB.identifier(*here.path), list(owners).index(field)
            items.append(f"{value} AS hm_value_{place}")
            if field in condition.fields:
                if here not in (*needs.numbers, *needs.times):
                    value = source.compared(table, here, condition.literals(field))
                tested[field] = f"hm_tested_{place}"
                items.append(f"{value} AS {tested[field]}")
        rows = f"(SELECT {', '.join(items)}, true AS hm_here FROM {table.source})"

        choices = {
            part.sql: nested({x: tested[x] for x in part.fields})
            for part in condition.parts()
            if part.fields and all(x in own and "truth" not in owners[x] for x in part.fields)
        }
        if source.is_text or choices:
            rows = self.work.stored(rows)
        if choices and self._keys.repeated(rows):
            drop_losers(self.work, rows, self._keys, choices)
        return duckdb_table(self.work, rows)

    def _join(
        self, tables: Mapping[str, Table], scan: Scan, owners: Owners, condition: Condition
    ) -> Table:
        keys, types = self._keys, {side: table.schema() for side, table in tables.items()}

        def copies(prefix: str, field: Field) -> list[Key]:
            name, found = f"hm_{prefix}_{list(owners).index(field)}", []
            for side in owners[field]:
                source, dtype = self.sides[side], types[side][name]
                nulls = source.nulls if source.is_text and is_text(dtype) else None
                found.append(Key(Field((side, name), field.name), dtype, nulls, "column"))
            return found

        values = {x: f"hm_{i}" for i, x in enumerate(scan.fields) if x in owners}
        items, unlike = {}, {}
        for field, name in values.items():
            each = copies("value", field)
            is_alike = are_alike(each, is_amount=field in scan.numbers)
            if field == scan.truth or field in scan.times or is_alike:
                items[name] = first_known(each)
            else:
                unlike[field], apart = kept_apart(each, name)
                items |= apart
        bits = (f"{x}.hm_here NOTNULL" for x in self.sides)
        mask = " + ".join(f"if({bit}, {1 << i}, 0)" for i, bit in enumerate(bits))
        # Only the checks need a key, and only where something may be amiss.
        is_odd = f"{mask} <> {(1 << len(self.sides)) - 1}"
        if is_twice := scan.truth in owners and len(owners[scan.truth]) > 1:
            one, other = self._both_truths(scan.truth, list(owners).index(scan.truth), types)
            items |= {values[scan.truth]: one, "hm_other": other}
            is_odd += f" OR {one} <> {other}"
        items |= {key: f"CASE WHEN {is_odd} THEN {key} END" for key in keys.columns}
        items["hm_sides"] = f"CAST({mask} AS UTINYINT)"

        tested = nested({field: first_known(copies("tested", field)) for field in condition.fields})
        selected = ", ".join([*(f"{x} AS {name}" for name, x in items.items()), *tested])
        first, *others = (f"{table.source} AS {side}" for side, table in tables.items())
        joined = first + "".join(f" FULL JOIN {x} USING ({keys.listed})" for x in others)
        sizes = {
            side: x.run(f"SELECT count(*) FROM {x.source}").item() for side, x in tables.items()
        }
        # Only duplicates reach the limit, which keeps them from multiplying without end.
        rows = self.work.stored(
            f"(SELECT {', '.join(items)}, {self._passing(condition, owners)} AS hm_passes "
            f"FROM (SELECT {selected} FROM {joined} LIMIT {sum(sizes.values()) + 1}))"
        )
        self._check_keys(rows, tables, sizes)

        passed = duckdb_table(self.work, f"(FROM {rows} WHERE hm_passes)")
        if scan.truth and is_twice:
            values[scan.truth] = self._one_truth(passed, scan.truth, values[scan.truth])
        values |= {field: reconciled(passed, each) for field, each in unlike.items()}
        values |= {presence(side): self._has(side) for side in self.sides}
        return passed._replace(source=f"(SELECT {', '.join(nested(values))} FROM {passed.source})")

    def _has(self, side: str) -> str:
        return f"(hm_sides & {1 << list(self.sides).index(side)} > 0)"

    def _passing(self, condition: Condition, owners: Owners) -> str:
        tests = []
        for part in condition.parts():
            origins = {tuple(owners[field]) for field in part.fields}
            lacks = [f"NOT ({' OR '.join(map(self._has, x))})" for x in origins if "truth" not in x]
            is_unanswered = " OR ".join(lacks) or "false"
            tests.append(
                f"({is_unanswered} OR {part.sql})"
                if len(origins) == 1
                else f"coalesce({part.sql}, {is_unanswered})"
            )
        return " AND ".join(tests)

    def _named(self, truth: Field) -> list[str]:
        return [f'"{truth.name}" of the {side} table' for side in self._models]

    def _both_truths(self, truth: Field, place: int, types: Mapping[str, Schema]) -> list[str]:
        dtypes = [types[side][f"hm_value_{place}"] for side in self._models]
        if not self.is_text:
            label_type(dict(zip(self._named(truth), dtypes, strict=True)))
        return [
            truths.comparable(f"{side}.hm_value_{place}", dtype, as_text=self.is_text)
            for side, dtype in zip(self._models, dtypes, strict=True)
        ]

    def _one_truth(self, rows: Table, truth: Field, column: str) -> str:
        """SQL for whichever model's table has a truth, once they are known to agree."""
        raw = dict(zip(self._named(truth), (column, "hm_other"), strict=True))
        one, other = truths.spelled_alike(self, rows, raw, ignore_case=self._ignore_case)
        if found := self._keys.first(f"{rows.source} WHERE {one} <> {other}", *raw.values()):
            raise truths.disagreement(found[0], found[1:], list(map(self._called, self._models)))
        return f"coalesce({one}, {other})"

    def _called(self, side: str) -> str:
        files = self.sides[side].files
        return f"the {side} table" + (f" ({files[0]})" if len(files) == 1 else "")

    def _check_keys(self, rows: str, tables: Mapping[str, Table], sizes: Mapping[str, int]) -> None:
        """Refuse keys that repeat, or that have nothing in common, from their joined `rows`."""
        keys, db = self._keys, self.work.duckdb
        counts = db.execute(f"SELECT hm_sides, count(*) FROM {rows} GROUP BY ALL").fetchall()

        def having(*sides: str) -> int:
            mask = sum(1 << list(self.sides).index(side) for side in sides)
            return sum(n for found, n in counts if found & mask == mask)

        # A duplicate either multiplies another side's row, or is among those left alone.
        for side in self._unique:
            alone = f"(FROM {rows} WHERE hm_sides = {1 << list(self.sides).index(side)})"
            multiplies = any(having(x) > sizes[x] for x in self.sides if x != side)
            if twice := keys.repeated(tables[side].source if multiplies else alone):
                raise HitmissError(f"Duplicate key in {self._called(side)}: {twice[0]}.")
        for pair in combinations(self.sides, 2):
            if not having(*pair):
                examples = {x: keys.first(f"{tables[x].source} WHERE {keys.known}") for x in pair}
                if all(examples.values()):
                    one, other = (f"{self._called(x)} has {y[0]}" for x, y in examples.items())
                    raise HitmissError(f"No key is in both tables: {one}, and {other}.")
        if any(
            self._key(name, one).is_written(self._key(name, other))
            for name in keys.names
            for one, other in combinations(self.sides, 2)
        ):
            left_over = f"(FROM {rows} WHERE bit_count(hm_sides) < {len(self.sides)})"
            keys.refuse_near_misses(left_over, "table")
