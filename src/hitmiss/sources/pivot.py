"""A table with a row for each model and key, as one with a column for each model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan, quoted
from hitmiss.request import MOST_MODELS, Request, Unanswered, check_model_count
from hitmiss.sources import truths
from hitmiss.sources.copies import Copy
from hitmiss.sources.joins import presence
from hitmiss.sources.joins.checks import check_answered
from hitmiss.sources.joins.keys import Key, Keys
from hitmiss.sources.naming import find, type_of
from hitmiss.sources.source import Source, duckdb_table, restored
from hitmiss.sources.text import nested
from hitmiss.sql.dialects import DUCKDB
from hitmiss.tally import spelling

# About this many answers are put in their columns at a time.
BLOCK_CELLS = 1 << 22


class LongTable:
    """`answer` is the field of `scan` that the models differ in. They must agree on the others.

    The scan's filter runs first.
    """

    def __init__(self, source: Source, scan: Scan, answer: Field, request: Request) -> None:
        if source.home == "warehouse":
            raise HitmissError("In a warehouse, pass a query that has a column for each model.")
        self._source, self._work, self._scan, self._answer = source, source.work, scan, answer
        self._keys = Keys(self._work, request.pairing[1:])
        self._model, *key = (find(name, source.schema) for name in request.pairing)
        self._shared = {x: f"hm_{i}" for i, x in enumerate(scan.fields) if x != answer}

        rows = self._read(key, request)
        spellings = self._names_in(rows)
        self.names = list(dict.fromkeys(spellings.values()))
        places = (f"({DUCKDB.literal(x)}, {self.names.index(y)})" for x, y in spellings.items())
        places_table = f"(VALUES {', '.join(places)}) AS places(hm_name, hm_place)"
        self._rows = f"(FROM {rows} LEFT JOIN {places_table} USING (hm_name))"
        self._by_key = self._work.stored(self._grouped())
        self._check_rows()
        self._check_keys()
        if request.other_tables:
            self._settle_unanswered(request.unanswered)

    @property
    def columns(self) -> dict[str, Field]:
        """Each model's column in the `wide` table."""
        names = [f"{self._answer.name} of {x}" for x in self.names]
        if spelling.case_twins(pl.Series(names)):  # which DuckDB would take for one column
            names = [f"{x} ({i})" for i, x in enumerate(names, 1)]
        return {x: Field((name,)) for x, name in zip(self.names, names, strict=True)}

    def lacking(self) -> dict[str, int]:
        """For each model that has no row for some keys, their number."""
        return self._lacking("true")

    def _lacking(self, among: str) -> dict[str, int]:
        counts = ", ".join(f"count_if(NOT {self._has(name)})" for name in self.names)
        query = f"SELECT {counts} FROM {self._left_over} WHERE {among}"
        [found] = self._work.duckdb.execute(query).fetchall()
        return {name: n for name, n in zip(self.names, found, strict=True) if n}

    def wide(self) -> Source:
        """A row for each key. A model that has no row for it has a null there, an abstention."""
        work, size, folder = self._work, max(BLOCK_CELLS // len(self.names), 1), self._work.path("")
        numbered = f"(SELECT rowid AS hm_row, {self._keys.listed} FROM {self._by_key})"
        work.duckdb.execute(f"""
            COPY (
              SELECT hm_row // {size} AS block, hm_row % {size} AS hm_row, hm_place, hm_answer
              FROM {self._rows} JOIN {numbered} USING ({self._keys.listed}) WHERE hm_place NOTNULL
            ) TO {DUCKDB.literal(folder)} (FORMAT parquet, PARTITION_BY block)
        """)
        [(count,)] = work.duckdb.execute(f"SELECT count(*) FROM {self._by_key}").fetchall()
        parts = sorted(Path(folder).glob("*/*"))
        types = self._source.types(self._scan)
        paths = []
        for block, start in enumerate(range(0, count, size)):
            shared = work.duckdb.sql(
                f"SELECT {', '.join(nested(self._shared))} FROM {self._by_key} "
                f"WHERE rowid BETWEEN {start} AND {start + size - 1} ORDER BY rowid"
            )
            table = pl.DataFrame(shared)
            own = [x for x in parts if x.parent.name == f"block={block}"]
            cells = pl.read_parquet(own or parts[0], glob=False, n_rows=None if own else 0)
            table = table.hstack(self._spread(cells, len(table)))
            known = {x: types.get(x) for x in table.columns}
            known |= {x.name: type_of(self._answer, types) for x in self.columns.values()}
            paths.append(work.path(".parquet"))
            restored(table.lazy(), known).sink_parquet(paths[-1], compression="lz4")
        return Copy(self._source, paths, self._check_missing)

    def _spread(self, cells: pl.DataFrame, rows: int) -> list[pl.Series]:
        """Each model's column. An engine's own pivot takes time for each row times each model."""
        slots = pl.repeat(None, len(self.names) * rows, dtype=pl.UInt32, eager=True)
        places = cells["hm_place"].cast(pl.Int64) * rows + cells["hm_row"]
        slots.scatter(places, pl.int_range(len(cells), dtype=pl.UInt32, eager=True))
        answers, fields = cells["hm_answer"].gather(slots), self.columns.values()
        return [answers.slice(i * rows, rows).alias(x.name) for i, x in enumerate(fields)]

    def _check_missing(self, field: Field) -> None:
        self._source.check_missing(field if field in self._shared else self._answer)

    def _has(self, name: str) -> str:
        return f"get_bit(hm_sides, {self.names.index(name)}) = 1"

    @property
    def _left_over(self) -> str:
        return f"(FROM {self._by_key} WHERE bit_count(hm_sides) < {len(self.names)})"

    def _read(self, key: Sequence[Field], request: Request) -> str:
        """The rows under our names. `hm_name` is null only for a truth with no prediction."""
        source, scan = self._source, self._scan
        answered = [presence("predictions")] if request.other_tables else []
        fields = dict.fromkeys([*scan.fields, self._model, *key, *answered])
        table = source.joinable(scan._replace(fields=tuple(fields)))
        schema, nulls = table.schema(), source.nulls if source.is_text else None
        types = {x: type_of(x, schema) or pl.Null() for x in fields}
        sql = {x: DUCKDB.identifier(*x.path) for x in fields}

        parts = [Key(x, types[x], nulls) for x in key]
        self._is_written = any(x.is_written(x) for x in parts)
        name = truths.comparable(sql[self._model], types[self._model], as_text=True)
        items = {k: truths.comparable(sql[x], types[x]) for x, k in self._shared.items()}
        items |= {k: x.against([x]) for k, x in zip(self._keys.columns, parts, strict=True)}
        is_answered = sql[answered[0]] if answered else "true"
        items["hm_name"] = f"CASE WHEN {is_answered} THEN coalesce({name}, '') END"
        items["hm_answer"] = sql[self._answer]
        rows = f"(SELECT {', '.join(f'{x} AS {k}' for k, x in items.items())} FROM {table.source})"
        rows = self._work.stored(rows) if source.is_text or scan.where else rows

        assert scan.truth
        truth, read = self._shared[scan.truth], duckdb_table(self._work, rows)
        named = {quoted(scan.truth): truth}
        meant = {truth: truths.spelled_alike(source, read, named, request)[0]}
        for field, x in self._shared.items():
            if source.is_text and x != truth and types[field] == pl.String:
                meant[x] = truths.group_alike(source, read, x)
        replaced = ", ".join(f"{x} AS {name}" for name, x in meant.items())
        return f"(SELECT * REPLACE ({replaced}) FROM {rows})"

    def _names_in(self, rows: str) -> dict[str, str]:
        """Each way in which a model's name is written, and the name, in the names' order."""
        query = f"SELECT DISTINCT hm_name FROM {rows} WHERE hm_name NOTNULL LIMIT {MOST_MODELS + 1}"
        written = pl.DataFrame(self._work.duckdb.sql(query)).to_series()
        check_model_count(len(written))
        if written.is_empty():
            raise HitmissError("There are no predictions, and so no models to rank.")
        raw, names = spelling.read_group(written, self._source.nulls)
        for blank in raw.filter(names.is_null()):
            [key] = self._keys.first(f"{rows} WHERE hm_name = {DUCKDB.literal(blank)}")
            raise HitmissError(f"A row has no model name in {quoted(self._model)}: {key}.")
        order = names.arg_sort()
        return dict(zip(raw.gather(order), names.gather(order).cast(pl.String), strict=True))

    def _grouped(self) -> str:
        """A row for each key. `hm_sides` has a bit for each model that has it."""
        count, keys, shared = len(self.names), self._keys.listed, self._shared.values()
        sides = f"bitstring_agg(hm_place, 0, {count - 1})"
        differ = " OR ".join(f"min({x}) <> max({x})" for x in shared)
        return f"""(
            SELECT {keys}, {", ".join(f"min({x}) AS {x}" for x in shared)},
              coalesce({sides}, bitstring('0', {count})) AS hm_sides,
              count(hm_place) > bit_count({sides}) OR {differ} AS hm_is_faulty
            FROM {self._rows} GROUP BY {keys}
        )"""

    def _settle_unanswered(self, unanswered: Unanswered | None) -> None:
        """The models are ranked on the same rows, so a truth is ignored for all or for none."""
        assert self._scan.truth
        db, truth = self._work.duckdb, self._shared[self._scan.truth]
        if unanswered == "ignore":
            is_partial = f"bit_count(hm_sides) < {len(self.names)}"
            db.execute(f"UPDATE {self._by_key} SET {truth} = NULL WHERE {is_partial}")
        elif unanswered is None:
            [(owed,)] = db.execute(f"SELECT count({truth}) FROM {self._by_key}").fetchall()
            for name, lacking in self._lacking(f"{truth} NOTNULL").items():
                check_answered(lacking, owed, f'for the model "{name}"')

    def _check_rows(self) -> None:
        """Refuse the rows of a key that repeat a model, or disagree."""
        keys = self._keys
        if keys.first(f"{self._by_key} WHERE NOT ({keys.known})"):
            raise HitmissError(f"Some rows have no {' or '.join(keys.names)}, to pair them by.")
        if not keys.first(faulty := f"{self._by_key} WHERE hm_is_faulty"):
            return
        one = f"(FROM {faulty} LIMIT 1)"
        rows = self._work.stored(f"(FROM {self._rows} SEMI JOIN {one} USING ({keys.listed}))")
        if twice := keys.repeated(rows, "hm_place"):
            name = self.names[int(twice[1])]
            raise HitmissError(f'Duplicate key for the model "{name}": {twice[0]}.')
        for field, x in self._shared.items():
            ends = (f"min({x})", f"max({x})", f"arg_min(hm_name, {x})", f"arg_max(hm_name, {x})")
            split = f"{rows} GROUP BY {keys.listed} HAVING min({x}) <> max({x})"
            if found := keys.first(split, *ends):
                key, low, high, *names = found
                if field == self._scan.truth:
                    raise truths.disagreement(
                        key, (low, high), [f'the row of "{x}"' for x in names]
                    )
                raise HitmissError(
                    f'The models\' rows for {key} differ in {quoted(field)}: "{low}" and "{high}". '
                    "A group, weight or cluster must be the same for every model."
                )

    def _check_keys(self) -> None:
        if self._is_written:
            left_over = f"(FROM {self._left_over} WHERE bit_count(hm_sides) > 0)"
            self._keys.refuse_near_misses(left_over, "model")
        shared = f"{self._by_key} WHERE bit_count(hm_sides) > 1"
        query = f"SELECT CAST(bit_or(hm_sides) AS TEXT) FROM {shared}"
        [(paired,)] = self._work.duckdb.execute(query).fetchall()
        if len(self.names) > 1 and (alone := (paired or "0").find("0")) >= 0:
            name = self.names[alone]
            [key] = self._keys.first(f"{self._by_key} WHERE {self._has(name)}")
            raise HitmissError(
                f'The model "{name}" has no key in common with any other. It has {key}.'
            )
