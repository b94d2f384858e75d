"""Predictions in one table and the truth in another, joined on a key by DuckDB."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan
from hitmiss.frames.columns import column
from hitmiss.sources.conditions import Condition
from hitmiss.sources.join_keys import Key, loosely
from hitmiss.sources.naming import Schema, find, lookup, type_of
from hitmiss.sources.source import Source, Table, duckdb_table, spilled
from hitmiss.sources.text import nested
from hitmiss.sql.dialects import DUCKDB

# For each field, the sides that it is read from.
Owners = dict[Field, list[str]]
_OTHER = {"predictions": "truth", "truth": "predictions"}


class Joined(Source):
    """A full join: a prediction with no truth is unlabelled, a truth with none an abstention.

    A filter leaves out the rows that it excludes, truth and all, but never a truth for lack of a
    prediction to test. Where a key has several predictions, the part of the filter that chooses
    among them runs before the join, so the chosen model still owes every truth.
    """

    home = "duckdb"

    def __init__(self, predictions: Source, truths: Source, on: Sequence[str]) -> None:
        super().__init__(predictions.work, [*predictions.files, *truths.files])
        if not on:
            raise HitmissError("Name the key that joins predictions to the truth, with --on.")
        if "warehouse" in (predictions.home, truths.home):
            raise HitmissError("To join in a warehouse, pass a query as the table.")
        self._sides, self._on = {"predictions": predictions, "truth": truths}, on
        self._keys = [f"hm_key_{i}" for i in range(len(on))]
        self.kind = f"{predictions.kind} joined to {truths.kind}"
        self.is_text = predictions.is_text or truths.is_text
        self.nulls = [*predictions.nulls, *truths.nulls]

    @property
    def schema(self) -> Schema:
        return ChainMap(*(side.schema for side in self._sides.values()))  # type: ignore[arg-type]

    def types(self, scan: Scan) -> Schema:
        """Of the columns that only one table has. In the others the two may differ."""
        found: dict[str, pl.DataType] = {}
        for side, source in self._sides.items():
            others = self._sides[_OTHER[side]].schema
            own = [name for name in scan.columns if name in source.schema and name not in others]
            types = source.types(Scan(tuple(x for x in scan.fields if x.path[0] in own)))
            found |= {name: types[name] for name in own}
        return found

    def open_table(self, scan: Scan) -> Table:
        condition = Condition(self.work, scan.where or "true", self.schema)
        owners = self._owners(scan, condition.fields)
        for side in self._sides:
            self._store(side, scan, owners, condition)

        def merged(prefix: str, field: Field) -> str:
            place = list(owners).index(field)
            first, *other = (f"{side}.hm_{prefix}_{place}" for side in owners[field])
            return f"coalesce({first}, cast_to_type({other[0]}, {first}))" if other else first

        tests, of_predictions = [], {}
        for part in condition.parts():
            is_theirs = [owners[field] == ["predictions"] for field in part.fields]
            if is_theirs and all(is_theirs):
                of_predictions[part.sql] = nested({x: merged("tested", x) for x in part.fields})
            else:
                tests.append(f"coalesce({part.sql}, hm_unanswered AND {any(is_theirs)})")
        repeated = {side: self._repeated_key(side) for side in self._sides}
        left = list(of_predictions)
        if left and repeated["predictions"]:
            left = self._choose(of_predictions)
            repeated["predictions"] = self._repeated_key("predictions")
        tests += [f"(hm_unanswered OR {sql})" for sql in left]

        items = [f"{merged('value', field)} AS hm_{i}" for i, field in enumerate(scan.fields)]
        items += nested({field: merged("tested", field) for field in condition.fields})
        items.append("predictions.hm_here IS NULL AS hm_unanswered")
        rows = f"(SELECT {', '.join(items)} FROM {self._matched(repeated)})"
        values = nested({field: f"hm_{i}" for i, field in enumerate(scan.fields)})
        passing = " AND ".join(tests) or "true"
        return duckdb_table(self.work, f"(SELECT {', '.join(values)} FROM {rows} WHERE {passing})")

    def _owners(self, scan: Scan, tested: list[Field]) -> Owners:
        if scan.truth and scan.truth in scan.predicted:
            raise HitmissError(f'Truth and prediction are both "{scan.truth.name}". Rename one.')
        owners = {field: ["predictions"] for field in scan.predicted}
        owners |= {scan.truth: ["truth"]} if scan.truth else {}
        for field in (*scan.fields, *tested):
            having = [side for side, x in self._sides.items() if lookup(field.name, x.schema)]
            owners.setdefault(field, having)
        return owners

    def _find(self, name: str, side: str) -> Field:
        try:
            return find(name, self._sides[side].schema)
        except HitmissError as error:
            raise HitmissError(f"In the {side} table: {error}") from None

    def _key(self, name: str, side: str) -> Key:
        source, field = self._sides[side], self._find(name, side)
        dtype = type_of(field, source.types(Scan((field,))))
        return Key(field, dtype or pl.Null(), source.nulls if source.is_text else None)

    def _store(self, side: str, scan: Scan, owners: Owners, condition: Condition) -> None:
        """Copy one side's keys and fields to a temporary table."""
        source = self._sides[side]
        keys = [(self._key(name, side), self._key(name, _OTHER[side])) for name in self._on]
        own = {field: self._find(field.name, side) for field in owners if side in owners[field]}
        needs = Scan(
            tuple(dict.fromkeys([*(key.field for key, _ in keys), *own.values()])),
            numbers=tuple(own[field] for field in scan.numbers if field in own),
            times=tuple(own[field] for field in scan.times if field in own),
        )
        if source.files:
            table = source.table(needs)
        else:
            table = spilled(self.work, source.frame(needs).select(map(column, needs.columns)))

        items = [f"{key.against(other)} AS hm_key_{i}" for i, (key, other) in enumerate(keys)]
        for field, here in own.items():
            value, place = DUCKDB.identifier(*here.path), list(owners).index(field)
            items.append(f"{value} AS hm_value_{place}")
            if field in condition.fields:
                is_parsed = here in (*needs.numbers, *needs.times)
                value = (
                    value if is_parsed else source.compared(table, here, condition.literals(field))
                )
                items.append(f"{value} AS hm_tested_{place}")
        rows = f"SELECT {', '.join(items)}, true AS hm_here FROM {table.source}"
        self.work.duckdb.execute(f"CREATE TEMP TABLE hm_{side} AS {rows}")

    def _choose(self, tests: Mapping[str, list[str]]) -> list[str]:
        """Drop the predictions that lose to another of their key, and give the tests that are left.

        `tests` has conditions on the predictions alone, each with the SELECT items that it reads.
        The one that keeps the most keys chooses first, so the order of writing does not matter.
        """
        db, keys = self.work.duckdb, ", ".join(self._keys)

        def marked(test: str) -> str:
            items = ", ".join(["rowid AS hm_row", keys, *tests[test]])
            rows = f"SELECT {items} FROM hm_predictions AS predictions WHERE {self._known}"
            return f"(SELECT hm_row, {keys}, {test} IS TRUE AS passes FROM ({rows}))"

        def kept_and_split(test: str) -> tuple[int, ...]:
            by_key = f"SELECT min(passes) AS worst, max(passes) AS best FROM {marked(test)}"
            counts = "count(*) FILTER (best), count(*) FILTER (best <> worst)"
            return db.execute(f"SELECT {counts} FROM ({by_key} GROUP BY {keys})").fetchall()[0]

        left = []
        for test in sorted(tests, key=lambda x: (len(tests) > 1 and -kept_and_split(x)[0], x)):
            losers = f"SELECT hm_row FROM {marked(test)} WHERE NOT passes"
            if not kept_and_split(test)[1]:  # one row stays, to take its truth out with it
                losers += f" QUALIFY row_number() OVER (PARTITION BY {keys}) > 1"
                left.append(test)
            db.execute(f"DELETE FROM hm_predictions WHERE rowid IN ({losers})")
        return left

    @property
    def _known(self) -> str:
        return " AND ".join(f"{key} IS NOT NULL" for key in self._keys)

    def _first_key(self, rows: str) -> str:
        shown = ", ".join(f"CAST({key} AS TEXT)" for key in self._keys)
        found = self.work.duckdb.execute(f"SELECT {shown} FROM {rows} LIMIT 1").fetchall()
        return ", ".join(f"{k} = {x}" for row in found for k, x in zip(self._on, row, strict=True))

    def _repeated_key(self, side: str) -> str:
        by_key = f"hm_{side} WHERE {self._known} GROUP BY {', '.join(self._keys)}"
        return self._first_key(f"{by_key} HAVING count(*) > 1")

    def _matched(self, repeated: Mapping[str, str]) -> str:
        """The join, once the keys are known to be unique and to have something in common."""
        keys, first = ", ".join(self._keys), self._first_key
        for side, source in self._sides.items():
            if twice := repeated[side]:
                origin = f" ({source.files[0]})" if len(source.files) == 1 else ""
                raise HitmissError(f"Duplicate key in the {side} table{origin}: {twice}.")
        examples = [first(f"hm_{side} WHERE {self._known}") for side in self._sides]
        if all(examples) and not first(f"hm_predictions JOIN hm_truth USING ({keys})"):
            raise HitmissError(
                f"No key is in both tables. A prediction has {examples[0]}, "
                f"and a truth has {examples[1]}."
            )
        if any(
            self._key(name, "truth").is_written(self._key(name, "predictions")) for name in self._on
        ):
            self._refuse_near_misses()
        same = " AND ".join(f"predictions.{key} = truth.{key}" for key in self._keys)
        return f"hm_predictions AS predictions FULL JOIN hm_truth AS truth ON {same}"

    def _refuse_near_misses(self) -> None:
        """Keys are matched as text, but 007 and 7, both left over, may be meant for each other."""
        keys = ", ".join(self._keys)
        left_over = " UNION ALL ".join(
            f"SELECT {keys}, '{side}' AS side FROM hm_{side} ANTI JOIN hm_{other} USING ({keys})"
            for side, other in _OTHER.items()
        )
        written = f"concat_ws(', ', {keys})"
        query = f"""
            SELECT min({written}), max({written}) FROM ({left_over}) WHERE {self._known}
            GROUP BY {", ".join(map(loosely, self._keys))} HAVING min(side) <> max(side) LIMIT 1
        """
        for one, other in self.work.duckdb.execute(query).fetchall():
            raise HitmissError(
                f'The key "{one}" of one table and "{other}" of the other match nothing, and '
                "differ only in spelling. Give the key one type and one spelling in both."
            )
