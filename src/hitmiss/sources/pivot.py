"""A table with a row for each model and key, as one with a column for each model."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan, quoted
from hitmiss.request import MOST_MODELS, check_model_count
from hitmiss.sources import truths
from hitmiss.sources.join import Joined, presence
from hitmiss.sources.join_keys import Key, Keys
from hitmiss.sources.naming import Schema, find, type_of
from hitmiss.sources.source import Source, Table, duckdb_table
from hitmiss.sources.text import nested
from hitmiss.sql.dialects import DUCKDB
from hitmiss.tally import spelling


class Pivoted(Source):
    """A row for each key. A model that has no row for it has a null there, an abstention.

    `answer` is the field of `scan` that the models differ in. They must agree on all the others.
    `pairing` names the model's column, and then the key's. The filter runs first.
    """

    home = "duckdb"

    def __init__(
        self, long: Source, scan: Scan, answer: Field, pairing: Sequence[str], *, ignore_case: bool
    ) -> None:
        super().__init__(long.work, long.files)
        if long.home == "warehouse":
            raise HitmissError("In a warehouse, pass a query that has a column for each model.")
        self.is_text, self.nulls = long.is_text, long.nulls
        self._long, self._answer, self._keys = long, answer, Keys(self.work, pairing[1:])
        self._model, *key = (find(name, long.schema) for name in pairing)
        self._shared = {x: f"hm_{i}" for i, x in enumerate(scan.fields) if x != answer}
        if answer == scan.truth or answer in scan.times or self._model in scan.fields:
            raise HitmissError("The model's name, and its answer, cannot have another role too.")
        self._types = long.types(scan)

        rows = self._long_rows(scan, key, ignore_case=ignore_case)
        numbers = self._numbered(rows)
        names = list(dict.fromkeys(numbers.values()))
        # Each model's column, by its name.
        self.models = {x: Field((f"hm_model_{i}",), x) for i, x in enumerate(names)}
        places = ", ".join(f"({DUCKDB.literal(x)}, {names.index(y)})" for x, y in numbers.items())
        rows = f"{rows} LEFT JOIN (VALUES {places}) AS places(hm_name, hm_place) USING (hm_name)"
        self._rows = self.work.stored(self._by_key(rows))
        self._check(rows, scan)

    @property
    def schema(self) -> Schema:
        answers = {x.path[0]: type_of(self._answer, self._types) for x in self.models.values()}
        return {name: x for name, x in {**self._types, **answers}.items() if x is not None}

    def open_table(self, scan: Scan) -> Table:
        values = self._shared | {x: x.path[0] for x in self.models.values()}
        return duckdb_table(self.work, f"(SELECT {', '.join(nested(values))} FROM {self._rows})")

    def check_missing(self, field: Field) -> None:
        self._long.check_missing(field if field in self._shared else self._answer)

    def lacking(self) -> dict[str, int]:
        """For each model that has no row for some keys, their number."""
        counts = (f"count(*) - count_if({self._has(i)})" for i in range(len(self.models)))
        [found] = self.work.duckdb.execute(
            f"SELECT {', '.join(counts)} FROM {self._rows}"
        ).fetchall()
        return {name: n for name, n in zip(self.models, found, strict=True) if n}

    def _has(self, place: int) -> str:
        return f"get_bit(hm_sides, {place}) = 1"

    def _long_rows(self, scan: Scan, key: Sequence[Field], *, ignore_case: bool) -> str:
        """The long table under our names. `hm_name` is null only for a truth with no prediction."""
        long, keys = self._long, self._keys
        answered = [presence("predictions")] if isinstance(long, Joined) else []
        fields = dict.fromkeys([*scan.fields, self._model, *key, *answered])
        table = long.joinable(scan._replace(fields=tuple(fields)))
        types = table.schema()

        def sql(field: Field) -> str:
            return DUCKDB.identifier(*field.path)

        def plain(field: Field) -> str:
            return truths.comparable(sql(field), type_of(field, types) or pl.Null(), as_text=False)

        nulls = self.nulls if self.is_text else None
        parts = [Key(x, type_of(x, types) or pl.Null(), nulls) for x in key]
        self._is_written = any(x.is_written(x) for x in parts)
        name = f"coalesce(CAST({plain(self._model)} AS TEXT), '')"
        items = {name: plain(field) for field, name in self._shared.items()}
        items |= {name: x.against([x]) for name, x in zip(keys.columns, parts, strict=True)}
        items["hm_name"] = f"CASE WHEN {sql(*answered) if answered else 'true'} THEN {name} END"
        items["hm_answer"] = sql(self._answer)
        rows = f"(SELECT {', '.join(f'{x} AS {k}' for k, x in items.items())} FROM {table.source})"
        rows = self.work.stored(rows) if self.is_text else rows

        assert scan.truth
        truth = self._shared[scan.truth]
        [meant] = truths.spelled_alike(
            self,
            duckdb_table(self.work, rows),
            {quoted(scan.truth): truth},
            ignore_case=ignore_case,
        )
        return f"(SELECT * REPLACE ({meant} AS {truth}) FROM {rows})"

    def _numbered(self, rows: str) -> dict[str, str]:
        """Each way in which a model's name is written, and the name, in the names' order."""
        query = f"SELECT DISTINCT hm_name FROM {rows} WHERE hm_name NOTNULL LIMIT {MOST_MODELS + 1}"
        written = pl.DataFrame(self.work.duckdb.sql(query)).to_series()
        check_model_count(len(written))
        if written.is_empty():
            raise HitmissError("There are no rows, and so no models to rank.")
        raw, names = spelling.read_group(written, self.nulls)
        for blank in raw.filter(names.is_null()):
            key, *_ = self._keys.first(f"{rows} WHERE hm_name = {DUCKDB.literal(blank)}")
            raise HitmissError(f"A row has no model name in {quoted(self._model)}: {key}.")
        order = names.arg_sort()
        return dict(zip(raw.gather(order), names.gather(order).cast(pl.String), strict=True))

    def _by_key(self, rows: str) -> str:
        """Only the checks need a key, and only where something may be amiss."""
        count, keys = len(self.models), self._keys
        items = {name: f"min({name})" for name in self._shared.values()}
        items |= {
            x.path[0]: f"any_value(CASE WHEN hm_place = {i} THEN hm_answer END)"
            for i, x in enumerate(self.models.values())
        }
        sides = f"bitstring_agg(hm_place, 0, {count - 1})"
        items["hm_sides"] = f"coalesce({sides}, bitstring('0', {count}))"
        differ = (f"min({x}) <> max({x})" for x in self._shared.values())
        faults = [f"count(hm_place) > bit_count({sides})", f"NOT ({keys.known})", *differ]
        items["hm_is_faulty"] = " OR ".join(faults)
        is_odd = f"count(hm_place) <> {count} OR {items['hm_is_faulty']}"
        items |= {key: f"CASE WHEN {is_odd} THEN {key} END" for key in keys.columns}
        selected = ", ".join(f"{x} AS {name}" for name, x in items.items())
        grouped = ", ".join(f"long.{key}" for key in keys.columns)
        return f"(SELECT {selected} FROM (FROM {rows}) AS long GROUP BY {grouped})"

    def _check(self, rows: str, scan: Scan) -> None:
        keys, names, wide = self._keys, list(self.models), self._rows
        if keys.first(f"{wide} WHERE hm_is_faulty AND NOT ({keys.known})"):
            raise HitmissError(f"Some rows have no {' or '.join(keys.names)}, to pair them by.")
        if keys.first(f"{wide} WHERE hm_is_faulty"):
            one = f"(SELECT {keys.listed} FROM {wide} WHERE hm_is_faulty LIMIT 1)"
            of_key = self.work.stored(f"(FROM {rows} SEMI JOIN {one} USING ({keys.listed}))")
            raise self._fault(of_key, scan)
        if self._is_written:
            left_over = f"(FROM {wide} WHERE bit_count(hm_sides) BETWEEN 1 AND {len(names) - 1})"
            keys.refuse_near_misses(left_over, "model")
        query = f"SELECT CAST(bit_or(hm_sides) AS TEXT) FROM {wide} WHERE bit_count(hm_sides) > 1"
        [(paired,)] = self.work.duckdb.execute(query).fetchall()
        if len(names) > 1 and (alone := (paired or "0").find("0")) >= 0:
            key, *_ = keys.first(f"{wide} WHERE {self._has(alone)}")
            raise HitmissError(
                f'The model "{names[alone]}" has no key in common with any other. It has {key}.'
            )

    def _fault(self, of_key: str, scan: Scan) -> HitmissError:
        """What is wrong with these rows of one key."""
        keys = self._keys
        if twice := keys.repeated(of_key, "hm_place"):
            name = list(self.models)[int(twice[1])]
            return HitmissError(f'Duplicate key for the model "{name}": {twice[0]}.')
        for field, x in self._shared.items():
            ends = (f"min({x})", f"max({x})", f"arg_min(hm_name, {x})", f"arg_max(hm_name, {x})")
            split = f"{of_key} GROUP BY {keys.listed} HAVING {ends[0]} <> {ends[1]}"
            if found := keys.first(split, *ends):
                key, values, places = found[0], found[1:3], [f'the row of "{x}"' for x in found[3:]]
                if field == scan.truth:
                    return truths.disagreement(key, values, places)
                break
        return HitmissError(
            f'The models\' rows for {key} differ in {quoted(field)}: "{values[0]}" and '
            f'"{values[1]}". A group, weight or cluster must be the same for every model.'
        )
