"""Predictions in one table and the truth in another, joined on a key by DuckDB."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence

import polars as pl

from hitmiss.errors import HitmissError, text_against_numbers
from hitmiss.fields import Field, Scan
from hitmiss.frames.labels import is_number, is_text
from hitmiss.sources.conditions import Condition
from hitmiss.sources.naming import Schema, find, lookup, type_of
from hitmiss.sources.source import Source, Table, duckdb_table, spilled
from hitmiss.sources.text import nested
from hitmiss.sql.dialects import DUCKDB

Owners = dict[Field, list[str]]


class Joined(Source):
    """A full join: a prediction with no truth is unlabelled, a truth with none an abstention.

    A filter never hides an abstention for lack of a prediction to test. One that reads only the
    predictions' own columns chooses among them before the join.
    """

    home = "duckdb"

    def __init__(self, predictions: Source, truths: Source, on: Sequence[str]) -> None:
        super().__init__(predictions.work, [*predictions.files, *truths.files])
        if not on:
            raise HitmissError("Name the key that joins predictions to the truth, with --on.")
        if "warehouse" in (predictions.home, truths.home):
            raise HitmissError("To join in a warehouse, pass a query as the table.")
        self._sides, self._on = {"predictions": predictions, "truth": truths}, on
        self._keys = [f"key_{i}" for i in range(len(on))]
        self.kind = f"{predictions.kind} joined to {truths.kind}"
        self.is_text = predictions.is_text or truths.is_text
        self.nulls = [*predictions.nulls, *truths.nulls]

    @property
    def schema(self) -> Schema:
        return ChainMap(*(side.schema for side in self._sides.values()))  # type: ignore[arg-type]

    def types(self, scan: Scan) -> Schema:
        """Only what DuckDB cannot hold is put back: the tables may differ in any other type."""
        return {x: pl.Float16() for x in scan.columns if self.schema[x] == pl.Float16}

    def open_table(self, scan: Scan) -> Table:
        tested = Condition(self.work, scan.where, self.schema).fields if scan.where else []
        owners = self._owners(scan, tested)
        of_predictions = [owners[field] == ["predictions"] for field in tested]
        before = scan.where if tested and all(of_predictions) else None
        after, tested = (None, []) if before else (scan.where, tested)
        self._store("predictions", scan, owners, tested, before)
        self._store("truth", scan, owners, tested, None)
        rows = self._matched()

        def merged(prefix: str, field: Field) -> str:
            first, *other = (
                f"{side}.{prefix}_{list(owners).index(field)}" for side in owners[field]
            )
            return f"coalesce({first}, cast_to_type({other[0]}, {first}))" if other else first

        items = [f"{merged('value', field)} AS hm_{i}" for i, field in enumerate(scan.fields)]
        items += nested({field: merged("tested", field) for field in tested})
        rows = f"(SELECT {', '.join(items)}, predictions.key_0 IS NULL AS hm_unmatched FROM {rows})"
        if after:
            rows += f" WHERE coalesce(({after}\n), hm_unmatched AND {any(of_predictions)})"
        values = nested({field: f"hm_{i}" for i, field in enumerate(scan.fields)})
        return duckdb_table(self.work, f"(SELECT {', '.join(values)} FROM {rows})")

    def _owners(self, scan: Scan, tested: list[Field]) -> Owners:
        """The sides that each field is read from."""
        predicted = scan.predicted
        if scan.truth and scan.truth in predicted:
            raise HitmissError(f'Truth and prediction are both "{scan.truth.name}". Rename one.')
        owners = {field: ["predictions"] for field in predicted}
        owners |= {scan.truth: ["truth"]} if scan.truth else {}
        for field in (*scan.fields, *tested):
            having = [side for side, x in self._sides.items() if lookup(field.name, x.schema)]
            owners.setdefault(field, having)
        return owners

    def _store(
        self, side: str, scan: Scan, owners: Owners, tested: list[Field], where: str | None
    ) -> None:
        """Copy one side's keys and fields to a temporary table."""
        source = self._sides[side]
        fields = {i: field for i, field in enumerate(owners) if side in owners[field]}
        try:
            keys = [find(name, source.schema) for name in self._on]
            own = {i: find(field.name, source.schema) for i, field in fields.items()}
        except HitmissError as error:
            raise HitmissError(f"In the {side} table: {error}") from None
        numbers = {i: own[i] for i, field in fields.items() if field in scan.numbers}
        needs = Scan(
            tuple(dict.fromkeys([*keys, *own.values()])), tuple(numbers.values()), where=where
        )
        table = source.table(needs) if source.files else spilled(self.work, source.frame(needs))

        items = [f"{self._key(key, self._on[i])} AS key_{i}" for i, key in enumerate(keys)]
        for i, field in own.items():
            items.append(f"{(value := DUCKDB.identifier(*field.path))} AS value_{i}")
            if fields[i] in tested:
                if i not in numbers:
                    value = source.compared(
                        table, field, Condition(self.work, scan.where or "", self.schema)
                    )
                items.append(f"{value} AS tested_{i}")
        self.work.duckdb.execute(
            f"CREATE TEMP TABLE hm_{side} AS SELECT {', '.join(items)} FROM {table.source}"
        )

    def _matched(self) -> str:
        """The join, once the keys are known to be unique and to have something in common."""
        db, keys = self.work.duckdb, ", ".join(self._keys)
        known, examples = " AND ".join(f"{key} IS NOT NULL" for key in self._keys), []

        def first(query: str) -> str:
            found = db.execute(f"{query} LIMIT 1").fetchall()
            return ", ".join(
                f"{k} = {x}" for row in found for k, x in zip(self._on, row, strict=True)
            )

        for side, source in self._sides.items():
            keyed = f"SELECT {keys} FROM hm_{side} WHERE {known}"
            if twice := first(f"{keyed} GROUP BY ALL HAVING count(*) > 1"):
                origin = f" ({source.files[0]})" if len(source.files) == 1 else ""
                raise HitmissError(f"Duplicate key in the {side} table{origin}: {twice}.")
            examples.append(first(keyed))
        if all(examples) and not first(
            f"SELECT {keys} FROM hm_predictions JOIN hm_truth USING ({keys})"
        ):
            raise HitmissError(
                f"No key is in both tables. A prediction has {examples[0]}, "
                f"and a truth has {examples[1]}."
            )
        same = " AND ".join(f"predictions.{key} = truth.{key}" for key in self._keys)
        return f"hm_predictions AS predictions FULL JOIN hm_truth AS truth ON {same}"

    def _key(self, field: Field, name: str) -> str:
        x = DUCKDB.identifier(*field.path)
        if self.is_text:  # 7 in one file is 7.0 in another, but 007 is a different key
            x = rf"regexp_replace(trim(CAST({x} AS TEXT)), '^(-?\d+)\.0+$', '\1')"
            missing = ", ".join(map(DUCKDB.literal, ["", *self.nulls]))
            return f"CASE WHEN {x} NOT IN ({missing}) THEN {x} END"
        found = ((lookup(name, side.schema), side.schema) for side in self._sides.values())
        types = [(key and type_of(key, schema)) or pl.Null() for key, schema in found]
        if any(map(is_text, types)) and any(map(is_number, types)):
            raise HitmissError(
                text_against_numbers(f'"{name}" of the predictions', "that of the truth")
            )
        return x
