"""One scan of a join, which DuckDB runs into a scratch table."""

from __future__ import annotations

from collections.abc import Mapping

from hitmiss.fields import Field, quoted
from hitmiss.frames.labels import label_type
from hitmiss.request import Request
from hitmiss.sources import truths
from hitmiss.sources.joins.by_position import check_lengths
from hitmiss.sources.joins.checks import DuplicateKey, Matches, check_answered
from hitmiss.sources.joins.keys import Key
from hitmiss.sources.joins.long_tables import MODEL, LongJoin
from hitmiss.sources.joins.reader import Reader, Tables
from hitmiss.sources.joins.shared_columns import are_alike, first_known, kept_apart, reconciled
from hitmiss.sources.joins.sides import presence
from hitmiss.sources.source import Source, Table, duckdb_table
from hitmiss.sources.text import nested


def joined_rows(joined: Source, request: Request, reader: Reader) -> Table:
    """Keys are taken to be unique, which costs nothing to check, until one turns out not to be."""
    tables, long = reader.tables(), LongJoin(reader, request, joined.schema)
    if request.model:  # a leaderboard sorts out the models itself
        return _Join(joined, request, reader, tables).table()
    has_chosen = tables.rows != reader.rows  # which the filter does if keys repeat
    if has_chosen and long.may_be_one_model():
        return _Join(joined, request, reader, long.tables() or tables).table()
    try:
        return _Join(joined, request, reader, tables).table()
    except DuplicateKey:
        if not (by_model := long.tables()):
            raise
    return _Join(joined, request, reader, by_model).table()


class _Join:
    """A filter leaves out the rows that it excludes, truth and all, but never a truth for lack of
    a prediction to test."""

    def __init__(self, joined: Source, request: Request, reader: Reader, tables: Tables) -> None:
        self._joined, self._request, self._reader, self._tables = joined, request, reader, tables
        self._work, self._sides, self._keys = joined.work, reader.sides, tables.keys
        self._models = [role for role in self._sides if role != "truth"]
        self._lookups = {f"hm_lookup_{i}": x for i, x in enumerate(tables.lookups)}

    def table(self) -> Table:
        reader, scan, keys = self._reader, self._reader.scan, self._keys
        values = {x: f"hm_{i}" for i, x in enumerate(scan.fields) if x in reader.owners}
        items, unlike = {x: x for x in keys.hidden}, {}
        for field, name in values.items():
            each = self._copies(field, reader.value(field))
            is_alike = are_alike(each, is_amount=field in scan.numbers)
            if field == scan.truth or field in scan.times or is_alike:
                items[name] = first_known(each)
            else:
                unlike[field], apart = kept_apart(each, name)
                items |= apart
        bits = (f"{x}.hm_here NOTNULL" for x in self._sides)
        mask = " + ".join(f"if({bit}, {1 << i}, 0)" for i, bit in enumerate(bits))
        # Only the checks need a key, and only where something may be amiss.
        is_odd = f"{mask} <> {(1 << len(self._sides)) - 1}"
        truth = scan.truth if scan.truth in values else None
        if is_twice := truth is not None and len(reader.owners[truth]) > 1:
            one, other = self._both_truths(truth)
            items |= {values[truth]: one, "hm_other": other}
            is_odd += f" OR {one} <> {other}"
        first = f"{next(iter(self._sides))}." * self._request.by_position
        items |= {key: f"CASE WHEN {is_odd} THEN {first}{key} END" for key in keys.columns}
        items["hm_sides"] = f"CAST({mask} AS UTINYINT)"

        rows, is_complete = self._stored(items)
        passed = duckdb_table(self._work, f"(FROM {rows} WHERE hm_passes)")
        if truth and is_twice:
            values[truth] = self._one_truth(passed, truth, values[truth])
        if truth and not is_complete:
            values[truth] = self._owed(passed, truth, values[truth])
        values |= {field: reconciled(passed, each) for field, each in unlike.items()}
        values |= {presence(side): self._has(side) for side in self._sides}
        return passed._replace(source=f"(SELECT {', '.join(nested(values))} FROM {passed.source})")

    def _stored(self, items: Mapping[str, str]) -> tuple[str, bool]:
        """The joined rows, once they are checked, and whether every model has them all."""
        reader, tables, db = self._reader, self._tables.rows, self._work.duckdb
        sizes = {
            x: db.execute(f"SELECT count(*) FROM {y}").fetchall()[0][0] for x, y in tables.items()
        }
        first, *others = (f"{rows} AS {role}" for role, rows in tables.items())
        if self._request.by_position:
            check_lengths(self._sides, sizes)
            joins = [f"POSITIONAL JOIN {x}" for x in others]
        else:
            joins = [f"FULL JOIN {x} USING ({self._keys.listed})" for x in others]
        joins += (
            f"LEFT JOIN {x.table} AS {name} USING ({x.on})" for name, x in self._lookups.items()
        )

        tested = {
            x: first_known(self._copies(x, reader.tested(x))) for x in reader.condition.fields
        }
        selected = [
            *(f"{x} AS {name}" for name, x in items.items()),
            *(f"{name}.hm_here NOTNULL AS {name}_has" for name in self._lookups),
            *nested(tested),
        ]
        # Only duplicates reach the limit, which keeps them from multiplying without end.
        joined = f"{first} {' '.join(joins)} LIMIT {sum(sizes.values()) + 1}"
        rows = self._work.stored(
            f"(SELECT {', '.join(items)}, {self._passing()} AS hm_passes "
            f"FROM (SELECT {', '.join(selected)} FROM {joined}))"
        )
        if self._request.by_position:
            return rows, True
        matches = Matches(self._work, self._keys, self._sides, rows)
        for role in ["truth"] if self._request.model else self._sides:
            matches.check_unique(role, tables[role], sizes)
        matches.check_shared(tables)
        return rows, matches.are_complete

    def _holders(self, field: Field, column: str) -> dict[str, str]:
        """The joined tables that have a field's column, and the side that each is made from."""
        lookups = {name: x.role for name, x in self._lookups.items() if column in x.columns}
        return {x: x for x in self._reader.owners[field]} | lookups

    def _copies(self, field: Field, column: str) -> list[Key]:
        holders = self._holders(field, column).items()
        return [self._reader.copy(field, column, role, table) for table, role in holders]

    def _has(self, table: str) -> str:
        if table in self._lookups:
            return f"{table}_has"
        return f"(hm_sides & {1 << list(self._sides).index(table)} > 0)"

    def _passing(self) -> str:
        tests = []
        for part in self._reader.condition.parts():
            origins = {tuple(self._holders(x, self._reader.tested(x))) for x in part.fields}
            lacks = [f"NOT ({' OR '.join(map(self._has, x))})" for x in origins if "truth" not in x]
            is_unanswered = " OR ".join(lacks) or "false"
            tests.append(
                f"({is_unanswered} OR {part.sql})"
                if len(origins) == 1
                else f"coalesce({part.sql}, {is_unanswered})"
            )
        if self._request.unanswered == "ignore":
            tests.append(f"({' OR '.join(map(self._has, self._models))})")
        return " AND ".join(tests)

    def _owed(self, rows: Table, truth: Field, value: str) -> str:
        """SQL for the truth that is scored. Two models are scored on the same rows."""
        if self._request.unanswered == "ignore":
            return f"CASE WHEN {' AND '.join(map(self._has, self._models))} THEN {value} END"
        if self._request.unanswered is None and not self._request.model:
            self._check_answered(rows, truth, value)
        return value

    def _check_answered(self, rows: Table, truth: Field, value: str) -> None:
        db, number = self._work.duckdb, MODEL if self._tables.models else "NULL"
        lacks = ", ".join(f"count_if(NOT {self._has(x)})" for x in self._models)
        counts = f"SELECT {number}, count(*), {lacks} FROM {rows.source}"
        # Unless half of some one value lack a row, it does not matter which values are labels.
        halves = f"GROUP BY 1, {value} HAVING 2 * greatest({lacks}) >= count(*)"
        if not db.execute(f"{counts} WHERE {value} NOTNULL {halves} LIMIT 1").fetchall():
            return
        [dtype] = rows.run(f"SELECT {value} FROM {rows.source} LIMIT 0").dtypes
        raw = truths.comparable(value, dtype, as_text=self._joined.is_text)
        [label] = truths.spelled_alike(self._joined, rows, {quoted(truth): raw}, self._request)
        query = f"{counts} WHERE {label} NOTNULL GROUP BY 1 ORDER BY 1"
        for model, owed, *lacking in db.execute(query).fetchall():
            whose = f" for {self._tables.models[model]}" if model else ""
            for role, count in zip(self._models, lacking, strict=True):
                check_answered(count, owed, f"in {self._sides[role]}{whose}")

    def _named(self, truth: Field) -> list[str]:
        return [f'"{truth.name}" of the {role} table' for role in self._models]

    def _both_truths(self, truth: Field) -> list[str]:
        column, is_text = self._reader.value(truth), self._joined.is_text
        dtypes = [x.dtype for x in self._copies(truth, column)]
        if not is_text:
            label_type(dict(zip(self._named(truth), dtypes, strict=True)))
        return [
            truths.comparable(f"{role}.{column}", dtype, as_text=is_text)
            for role, dtype in zip(self._models, dtypes, strict=True)
        ]

    def _one_truth(self, rows: Table, truth: Field, column: str) -> str:
        """SQL for whichever model's table has a truth, once they are known to agree."""
        raw = dict(zip(self._named(truth), (column, "hm_other"), strict=True))
        one, other = truths.spelled_alike(self._joined, rows, raw, self._request)
        if found := self._keys.first(f"{rows.source} WHERE {one} <> {other}", *raw.values()):
            places = [str(self._sides[role]) for role in self._models]
            raise truths.disagreement(found[0], found[1:], places)
        return f"coalesce({one}, {other})"
