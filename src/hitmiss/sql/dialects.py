"""Where SQL dialects differ, as data.

The queries are portable SQL apart from the fragments here. Each is written once, for DuckDB, and
translated by sqlglot. A dialect lists only those that sqlglot cannot translate faithfully.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

from hitmiss.errors import HitmissError, extra
from hitmiss.metrics.algebra import EXACT_BELOW
from hitmiss.options import Label, one_of
from hitmiss.redaction import masked
from hitmiss.sql.ops import text

DialectName = Literal["duckdb", "postgres", "spark", "clickhouse", "bigquery", "snowflake", "trino"]
DIALECTS: tuple[DialectName, ...] = get_args(DialectName)


def _type_matches(type_name: str, function: str) -> dict[str, str]:
    """Tests on a value's type, for engines that can name it and match a regular expression."""

    def test(pattern: str) -> str:
        return f"{function}(LOWER({type_name}), '^(nullable[(]|lowcardinality[(])*({pattern})$')"

    return {
        "is_float": test("(float|double|real|decimal|numeric|bignumeric|number).*"),
        "is_nested": test("(array|struct|row|map|tuple|object).*"),
        "no_scale": test("(string|fixedstring|varchar|char|text|enum).*"),
    }


_PORTABLE = {
    "double": "CAST({0} AS DOUBLE)",
    "single": "CAST(CAST({0} AS FLOAT) AS DOUBLE)",
    "bigint": "CAST({0} AS BIGINT)",
    "text": "CAST({0} AS TEXT)",
    "as_number": "TRY_CAST(CAST({0} AS TEXT) AS DOUBLE)",  # compiles for a value of any type
    "place": "CASE CAST({0} AS TEXT) WHEN 'true' THEN 1 WHEN 'false' THEN 0 "
    "ELSE CAST(CAST({0} AS TEXT) AS DOUBLE) END",
    "flag": "CASE WHEN {0} THEN 1 WHEN NOT ({0}) THEN 0 END",
    "count_if": "COUNT(CASE WHEN {0} THEN 1 END)",
    "infinity": "CAST('Infinity' AS DOUBLE)",
    # Some engines rank NaN above infinity and the others compare it false: neither passes `<=`.
    "not_nan": "{0} <= CAST('Infinity' AS DOUBLE)",
    "is_finite": "ABS({0}) < CAST('Infinity' AS DOUBLE)",
    "hour": "DATE_TRUNC('HOUR', {0})",
    "day": "CAST({0} AS DATE)",
    "week": "CAST(DATE_TRUNC('WEEK', {0}) AS DATE)",
    "month": "CAST(DATE_TRUNC('MONTH', {0}) AS DATE)",
}

# `fail` is a condition that raises the message {0}. It may mention the column {1}, or repeat the
# fault {2}, so that it is not evaluated early. `alike` makes the label {0} a float if the other
# label column is one ({1}), where the two have no common type. `is_text` is needed only where
# text and numbers compare without an error. `series` is a table of `i` from 0 to {0}.
# `utc` is a timestamp without a zone. `once` keeps a CTE's columns from being computed anew
# wherever they are mentioned, and `fence` does so at the end of a subquery. `item` is the value at
# {1} of the list {0}, counted from 1, and does not fail past the end. A missing list has no
# `length`. `place` is a label as a point on a scale, unless the truth {0} and the prediction {1}
# have `no_scale`. `last_place` is where the scale ends, if the label's type says so.
# `row` is a whole row of the table {0} as one value, by whose `row_order` any rows can be sorted.
# `columns` selects those of that `row` {0}, or else all but the columns {1}, which were added.
# A `squarable` probability is not so small that its square raises an error.
# `hash` is an integer made from the columns {0}. `timestamp` is the quoted time {0} as something to
# compare with, and `offset` ends that text where it is in UTC.
_USUAL = {"alike": "{0}", "squarable": "{0}", "item": "{0}[{1}]", "partition": "{0}"}
_USUAL |= {"row": "{0}", "row_order": "{0}", "columns": "{0}.*"}
_USUAL |= {"hash": "HASH({0})", "timestamp": "{0}", "offset": "+00:00"}
_USUAL |= dict.fromkeys(("is_text", "last_place", "once", "fence", "ending"), "")
# enum_code() does not compile for any other type, so an ENUM's values are read from its type.
_ENUM_VALUES = "regexp_extract_all(typeof({0}), $$'(?:[^']|'')*'$$)"
_SPECIFIC: dict[DialectName, dict[str, str]] = {
    "duckdb": {
        "as_number": "TRY_CAST({0} AS DOUBLE)",
        "flag": "CAST({0} AS INTEGER)",
        "count_if": "COALESCE(CAST(count_if({0}) AS BIGINT), 0)",
        # Parquet's statistics leave NaN out, and DuckDB answers isnan() and comparisons from them.
        "not_nan": "(isfinite({0}) OR isinf({0}))",
        "is_finite": "isfinite({0})",
        "is_float": "regexp_matches(typeof({0}), '^(FLOAT|DOUBLE|DECIMAL)')",
        "is_single": "typeof({0}) = 'FLOAT'",
        "is_text": "regexp_matches(typeof({0}), '^(VARCHAR|ENUM|BLOB)')",
        "is_nested": "regexp_matches(typeof({0}), '^(STRUCT|MAP|DATE|TIME)|]$')",
        "no_scale": "(typeof({0}) IN ('VARCHAR', 'BLOB') "
        "OR typeof({0}) LIKE 'ENUM%' AND typeof({0}) <> typeof({1}))",
        "place": f"CASE WHEN typeof({{0}}) LIKE 'ENUM%' THEN list_position({_ENUM_VALUES}, "
        "$$'$$ || replace(CAST({0} AS TEXT), $$'$$, $$''$$) || $$'$$) - 1 "
        "ELSE TRY_CAST({0} AS DOUBLE) END",
        "last_place": f"NULLIF(len({_ENUM_VALUES}), 0) - 1",
        "fail": "error({0})",
        "length": "len({0})",
        "series": "generate_series(0, {0}) AS series(i)",
        # Only epoch() takes every kind of timestamp, and a cast would round nanoseconds up.
        "utc": "make_timestamp(CAST(floor(epoch({0})) AS BIGINT) * 1000000)",
    },
    "postgres": {
        "as_number": "CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION)",
        "is_float": "pg_typeof({0}) IN ('real', 'double precision', 'numeric')",
        "is_single": "pg_typeof({0}) = CAST('real' AS regtype)",
        "is_nested": "CAST(pg_typeof({0}) AS TEXT) LIKE '%]'",
        "no_scale": "pg_typeof({0}) NOT IN "
        "('smallint', 'integer', 'bigint', 'real', 'double precision', 'numeric', 'boolean')",
        "fail": "CAST({0} || LEFT(CAST({1} AS TEXT), 0) AS BOOLEAN)",
        # Inlined, the stages of an interval take its JIT compiler many seconds.
        "once": "MATERIALIZED ",
        "length": "cardinality({0})",
        "item": "({0})[array_lower({0}, 1) + {1} - 1]",
        "squarable": "CASE WHEN {0} < 1e-140 THEN 0 ELSE {0} END",
        "fence": " OFFSET 0",
        "row_order": 'CAST({0} AS TEXT) COLLATE "C"',
        "columns": "({0}).*",
        "hash": "hashtextextended(CAST(ROW({0}) AS TEXT), 0)",
        "series": "generate_series(0, {0}) AS series(i)",
        "utc": "TIMESTAMP 'epoch' + FLOOR(EXTRACT(EPOCH FROM {0})) * INTERVAL '1 second'",
    },
    "spark": {
        **_type_matches("typeof({0})", "regexp_like"),
        "is_single": "typeof({0}) = 'float'",
        "place": "TRY_CAST({0} AS DOUBLE)",
        "is_text": "regexp_like(typeof({0}), '^(string|varchar|char)')",
        "fail": "raise_error({0})",
        "row": "struct({0}.*)",
        "row_order": "to_json({0})",
        "hash": "xxhash64({0})",
        "length": "array_size({0})",
        "item": "try_element_at({0}, {1})",
        "series": "range(0, {0} + 1) AS series(i)",
        "utc": "CASE WHEN typeof({0}) = 'timestamp' THEN timestampadd(SECOND, "
        "unix_seconds(CAST({0} AS TIMESTAMP)), TIMESTAMP_NTZ '1970-01-01 00:00:00') "
        "ELSE CAST({0} AS TIMESTAMP_NTZ) END",
        # date_trunc would pass through the session's time zone.
        "hour": "timestampadd(HOUR, hour({0}), CAST(CAST({0} AS DATE) AS TIMESTAMP_NTZ))",
        "week": "trunc(CAST({0} AS DATE), 'WEEK')",
        "month": "trunc(CAST({0} AS DATE), 'MONTH')",
    },
    "clickhouse": {
        **_type_matches("toTypeName({0})", "match"),
        "as_number": "toFloat64OrNull(toString({0}))",
        "is_single": "toTypeName({0}) LIKE '%Float32%'",
        "place": "ifNull(toFloat64OrNull(toString({0})), accurateCastOrNull({0}, 'Float64'))",
        "fail": "throwIf(ifNull({2}, 0), {0})",
        "alike": "accurateCast({0}, if({1}, 'Nullable(Float64)', toTypeName({0})))",
        "length": "nullIf(length({0}), 0)",  # its arrays cannot be NULL
        "series": "(SELECT number AS i FROM numbers({0} + 1)) AS series",
        "hash": "cityHash64(toString(tuple({0})))",
        "offset": "",  # it reads a time in the column's own zone
        "utc": "toDateTime64({0}, 6, 'UTC')",
        "hour": "toStartOfHour({0})",
        "day": "toDate({0})",
        "row": "toString(tuple({0}.*))",
        "columns": "* EXCEPT ({1})",
        "week": "toMonday({0})",
        "month": "toStartOfMonth({0})",
        # Otherwise the alias in `SUM(tp) AS tp` would replace every other `tp` of its SELECT.
        "ending": "SETTINGS prefer_column_name_to_alias = 1, join_use_nulls = 1, "
        "use_variant_as_common_type = 0",
    },
    "bigquery": {
        **_type_matches("TYPEOF({0})", "REGEXP_CONTAINS"),
        "is_single": "FALSE",
        "fail": "ERROR({0})",
        "partition": "TO_JSON_STRING({0})",  # it cannot partition by a float
        "row_order": "TO_JSON_STRING({0})",
        "hash": "FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({0})))",
        "length": "NULLIF(ARRAY_LENGTH({0}), 0)",
        "item": "{0}[SAFE_ORDINAL({1})]",
        "series": "UNNEST(GENERATE_ARRAY(0, {0})) AS i",
        "utc": "DATETIME(CAST({0} AS TIMESTAMP))",
        "hour": "DATETIME_TRUNC({0}, HOUR)",
        "week": "DATE_TRUNC(CAST({0} AS DATE), ISOWEEK)",
        "month": "DATE_TRUNC(CAST({0} AS DATE), MONTH)",
    },
    "snowflake": {
        **_type_matches("TYPEOF(TO_VARIANT({0}))", "REGEXP_LIKE"),
        "infinity": "CAST('inf' AS DOUBLE)",
        "not_nan": "{0} <= CAST('inf' AS DOUBLE)",
        "is_finite": "ABS({0}) < CAST('inf' AS DOUBLE)",
        "is_single": "FALSE",
        "is_text": "IS_VARCHAR(TO_VARIANT({0}))",
        "fail": "CAST({0} || LEFT(CAST({1} AS TEXT), 0) AS BOOLEAN)",
        "length": "ARRAY_SIZE({0})",
        "row": "HASH({0}.*)",
        "columns": "* EXCLUDE ({1})",
        "item": "GET({0}, {1} - 1)",
        "series": "(SELECT index AS i FROM TABLE(FLATTEN(ARRAY_GENERATE_RANGE(0, {0} + 1))))",
        "utc": "TO_TIMESTAMP_NTZ(DATE_PART(EPOCH_SECOND, {0}))",
        # DATE_TRUNC would follow the session's WEEK_START.
        "week": "DATEADD(DAY, 1 - DAYOFWEEKISO({0}), CAST({0} AS DATE))",
    },
    "trino": {
        **_type_matches("typeof({0})", "regexp_like"),
        "is_single": "typeof({0}) = 'real'",
        "fail": "fail({0})",
        "row": "(SELECT {0}.*)",
        "columns": "IF(TRUE, {0}).*",  # it would take a bare name for a table's
        "hash": "from_big_endian_64(xxhash64(to_utf8(json_format(CAST(ROW({0}) AS JSON)))))",
        "timestamp": "TIMESTAMP {0}",
        "length": "cardinality({0})",
        "item": "element_at({0}, {1})",
        "series": "(SELECT sequential_number AS i FROM TABLE(sequence(start => 0, stop => {0})))",
        # A plain TIMESTAMP has three decimals, and casting to it rounds.
        "utc": "CASE WHEN typeof({0}) LIKE '%zone' THEN CAST(CAST({0} AS TIMESTAMP(12) WITH TIME "
        "ZONE) AT TIME ZONE 'UTC' AS TIMESTAMP(12)) ELSE CAST({0} AS TIMESTAMP(12)) END",
        "hour": "CAST(DATE_TRUNC('HOUR', {0}) AS TIMESTAMP)",
    },
}


class Dialect(NamedTuple):
    """Quoting and fragments. DuckDB, in which the fragments are written, needs no sqlglot."""

    name: DialectName
    fragments: Mapping[str, str]

    def __call__(self, fragment: str, *arguments: object) -> str:
        return self.fragments[fragment].format(*arguments)

    def identifier(self, *path: str) -> str:
        """A quoted name, or a struct's name and those of the fields inside it."""
        return ".".join(map(self._quoted, path))

    def _quoted(self, name: str) -> str:
        if self.name == "duckdb":
            return '"' + name.replace('"', '""') + '"'
        return self._write(_sqlglot().exp.to_identifier(name, quoted=True))

    def literal(self, value: Label) -> str:
        if isinstance(value, bool):
            return str(value).upper()
        if not isinstance(value, str):
            return str(int(value))
        if self.name == "duckdb":
            return "'" + value.replace("'", "''") + "'"
        return self._write(_sqlglot().exp.Literal.string(value))

    def double(self, value: float) -> str:
        if math.isinf(value):
            return ("-" if value < 0 else "") + self("infinity")
        return self("double", text(value))

    def table(self, table: str) -> str:
        """A FROM item for a table's name, which may be qualified, or for one query."""
        if self.name == "duckdb" and re.fullmatch(r"hitmiss_\w+", table):
            return table  # a relation's own view, for which sqlglot need not be installed
        sqlglot = _sqlglot()
        is_query = re.match(r"[\s(]*(SELECT|WITH|FROM|VALUES)\s", table, re.IGNORECASE)
        try:
            statements = sqlglot.parse(table if is_query else f"SELECT * FROM {table}", self.name)
        except sqlglot.errors.SqlglotError:
            statements = []
        if len(statements) == 1 and isinstance(query := statements[0], sqlglot.exp.Query):
            if is_query:
                return f"({table.strip().rstrip(';')}\n) AS source_table"
            source = query.find(sqlglot.exp.From)
            if {key for key, value in query.args.items() if value} == {"expressions", "from_"}:
                return self._write(source.this)
        raise HitmissError(
            f"{masked(table)!r} is neither a table's name nor a single query in {self.name}. "
            f"Quote a name with unusual characters, as in {self.identifier('my table')}."
        )

    def _write(self, node: Any) -> str:
        return str(node.sql(self.name, comments=False))


@cache
def dialect_named(name: str) -> Dialect:
    found: Any = {"databricks": "spark", "postgresql": "postgres"}.get(name, name)
    one_of("dialect", found, DIALECTS)
    specific = _SPECIFIC[found]
    portable = {key: _translate(x, found) for key, x in _PORTABLE.items() if key not in specific}
    fragments = _USUAL | portable | specific
    return Dialect(found, fragments | {"off_scale": f"ABS({fragments['place']}) >= {EXACT_BELOW}"})


def _translate(fragment: str, dialect: DialectName) -> str:
    if dialect == "duckdb":
        return fragment
    translated: str = _sqlglot().transpile(fragment.format("hole"), "duckdb", dialect)[0]
    return translated.replace("hole", "{0}")


def _sqlglot() -> Any:
    return extra("sqlglot", "sql")


DUCKDB = dialect_named("duckdb")
