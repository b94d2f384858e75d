"""Numbers and times as people write them, read in DuckDB's SQL.

A cell such as 1,200 or 01/02/2027 has two readings. The other cells of its column choose between
them, and if they do not, it is an error: never a guess, and never a null.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple

from hitmiss.sources.source import Table
from hitmiss.sql.dialects import DUCKDB

Kind = Literal["number", "time"]
# The first rows settle nearly every question, which the rest then need not be asked.
_EVER_MORE = ("LIMIT 2048", "")
# Spaces and apostrophes, which stand between thousands in any convention.
_THOUSANDS = r" \xA0\x{202F}\x27\x{2019}"
_TIMES = ("", " %H:%M", " %H:%M:%S")
# Beside ISO 8601, the spellings that have one reading.
_PLAIN_DAYS = ("%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
# How R, spreadsheets, databases and Python write that a number or a time is missing.
_NO_VALUE = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "NULL", "null", "\\N", "None")
_ADVICE = {
    "number": (
        "a number, written like the others",
        "Save the file with commas between its cells, and points before decimals",
    ),
    "time": ("a timestamp such as 2027-01-31 09:30:00", "Write dates like 2027-01-31"),
}


class Conventions(NamedTuple):
    """SQL for a cell's value in each of two conventions, and whether the choice can matter."""

    usual: str
    other: str
    is_open: str


def unless_missing(x: str, nulls: Sequence[str]) -> str:
    """SQL for text, which is null where it is empty or one of `nulls`."""
    return f"CASE WHEN {x} NOT IN ({', '.join(map(DUCKDB.literal, ['', *nulls]))}) THEN {x} END"


class TextCells:
    """The cells of `rows`, in which `hm_comma` marks the files that may have decimal commas."""

    def __init__(self, rows: Table, nulls: Sequence[str], *, has_commas: bool) -> None:
        self._rows, self._nulls, self._has_commas = rows, nulls, has_commas

    def text(self, x: str, missing: Sequence[str] = _NO_VALUE) -> str:
        return unless_missing(f"trim({x})", [*self._nulls, *missing])

    def parsed(self, kinds: Mapping[str, Kind], names: Mapping[str, str]) -> dict[str, str]:
        """SQL for each column's values. `names` are what errors call the columns."""
        conventions = {x: _CONVENTIONS[kind](x) for x, kind in kinds.items()}
        chosen = {
            x: conventions[x].usual for x in kinds if kinds[x] == "number" and not self._has_commas
        }
        for limit in _EVER_MORE:
            if waiting := {x: each for x, each in conventions.items() if x not in chosen}:
                chosen |= self._choices(waiting, kinds, limit)
        return {x: self._strictly(x, chosen[x], conventions[x], kinds[x], names[x]) for x in kinds}

    def as_compared(
        self, literals: Mapping[str, Sequence[str]], names: Mapping[str, str]
    ) -> dict[str, str]:
        """Each column as a filter sees it: in the first type that fits all of its cells.

        `literals` has the quoted text that each is tested against. That is matched as text, so
        '01' is not 1, unless the column holds booleans or times.
        """
        tests = {x: self._type_tests(x, quoted) for x, quoted in literals.items()}
        # As among labels, NA is missing unless it stands among words, or is asked for.
        cells = {
            x: self.text(x, [] if "NA" in quoted else ["NA"]) for x, quoted in literals.items()
        }
        for limit in _EVER_MORE:
            tests |= self._passed({x: each for x, each in tests.items() if each}, cells, limit)
        types: dict[str, Any] = {x: next(iter(each), "VARCHAR") for x, each in tests.items()}
        parsed = self.parsed({x: kind for x, kind in types.items() if kind in _CONVENTIONS}, names)
        cells |= {x: self.text(x, []) for x, kind in types.items() if kind == "VARCHAR"}
        return {x: parsed.get(x) or f"CAST({cells[x]} AS {kind})" for x, kind in types.items()}

    def _each(self, aggregates: Mapping[str, Iterable[str]], limit: str) -> dict[str, list[Any]]:
        """Some aggregates for each column, in one query."""
        lists = ", ".join(f"[{', '.join(each)}]" for each in aggregates.values())
        query = f"SELECT [{lists}] FROM (FROM {self._rows.source} {limit})"
        return dict(zip(aggregates, self._rows.run(query).row(0)[0], strict=True)) if lists else {}

    def _passed(
        self, tests: Mapping[str, dict[str, str]], cells: Mapping[str, str], limit: str
    ) -> dict[str, dict[str, str]]:
        """Each column's tests that none of these rows fails."""
        aggregates = {
            x: [f"bool_and({test}) FILTER ({cells[x]} NOTNULL)" for test in each.values()]
            for x, each in tests.items()
        }
        return {
            # Cells that are all missing rule nothing out, but have no type in the end.
            x: dict(compress(tests[x].items(), (bool(limit) if y is None else y for y in holds)))
            for x, holds in self._each(aggregates, limit).items()
        }

    def _type_tests(self, x: str, quoted: Sequence[str]) -> dict[str, str]:
        cell, number, time = f"trim({x})", _number(x), _time(x)
        tests = {
            "BIGINT": f"regexp_full_match({cell}, '-?[0-9]{{1,18}}')",
            "HUGEINT": f"regexp_full_match({cell}, '-?[0-9]{{1,38}}')",
            "number": f"coalesce({number.usual}, {number.other}) IS NOT NULL",
        }
        tests = {} if quoted else tests
        tests["BOOLEAN"] = f"lower({cell}) IN ('true', 'false')"
        tests["time"] = f"coalesce({time.usual}, {time.other}) IS NOT NULL"
        if not all(text[:4].isdigit() and text[4:5] == "-" for text in quoted):
            tests["time"] = f"{_iso(x)} IS NOT NULL"
        return tests

    def _choices(
        self, conventions: Mapping[str, Conventions], kinds: Mapping[str, Kind], limit: str
    ) -> dict[str, str]:
        """The reading of each column that these rows settle."""

        def evidence(x: str) -> list[str]:
            usual, other, is_open = conventions[x]
            tests = (
                f"{usual} NOTNULL AND {other} ISNULL",
                f"{usual} ISNULL AND {other} NOTNULL",
                f"{usual} <> {other} AND contains({x}, '.')",
                "true",
            )
            counts = (f"count(*) FILTER (CASE WHEN {is_open} THEN {test} END)" for test in tests)
            return [*counts, f"count({self.text(x)})"]

        found = self._each({x: evidence(x) for x in conventions}, limit)
        chosen = {}
        for x, (only_usual, only_other, pointed, open_cells, cells) in found.items():
            usual, other, is_open = conventions[x]
            if only_usual or only_other:
                chosen[x] = usual if only_usual >= only_other else other
            elif not limit and pointed == cells:
                chosen[x] = usual  # three decimals in every cell are a program's doing
            elif not limit or (kinds[x] == "time" and cells and not open_cells):
                differs = f"CASE WHEN {is_open} THEN {usual} IS DISTINCT FROM {other} END"
                chosen[x] = f"CASE WHEN {differs} THEN NULL ELSE {usual} END"
        return chosen

    def _strictly(self, x: str, value: str, conventions: Conventions, kind: Kind, name: str) -> str:
        expected, fix = _ADVICE[kind]
        holds = DUCKDB.literal(f'Column "{name}" holds "') + f" || {self.text(x)}"
        problem = (
            f"CASE WHEN {conventions.usual} <> {conventions.other} "
            f"THEN '\", which can be read in two ways. {fix}.' "
            f"ELSE '\", which is not {expected}.' END"
        )
        cell, fault = self.text(x), f"error({holds} || {problem})"
        if self._nulls:  # one of which may look like a value
            value = f"CASE WHEN {cell} NOTNULL THEN {value} END"
        return f"coalesce({value}, CASE WHEN {cell} NOTNULL THEN {fault} END)"


def _number(x: str) -> Conventions:
    """With a decimal point, or with a decimal comma."""

    def grouped(separator: str, mark: str) -> str:
        gap = f"[{separator}{_THOUSANDS}]"
        pattern = f"[+-]?[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+([{mark}][0-9]*)?"
        digits = f"replace(regexp_replace({x}, '{gap}', '', 'g'), ',', '.')"
        return (
            f"CASE WHEN regexp_full_match(trim({x}), '{pattern}') THEN CAST({digits} AS DOUBLE) END"
        )

    point = f"coalesce(TRY_CAST({x} AS DOUBLE), {grouped(',', '.')})"
    plain = f"CASE WHEN NOT contains({x}, '.') THEN TRY_CAST(replace({x}, ',', '.') AS DOUBLE) END"
    comma = f"CASE WHEN hm_comma THEN coalesce({plain}, {grouped('.', ',')}) ELSE {point} END"
    return Conventions(point, comma, f"hm_comma AND (contains({x}, '.') OR contains({x}, ','))")


def _time(x: str) -> Conventions:
    """With the month first, or the day."""

    def spelled(*days: str) -> str:
        formats = [day + time for day in (*_PLAIN_DAYS, *days) for time in _TIMES]
        others = f"try_strptime(trim({x}), {formats})::TIMESTAMPTZ"
        has_year = f"regexp_matches({x}, '[^0-9][0-9]{{4}}')"  # or 27 would be the year 27
        return f"coalesce({_iso(x)}, CASE WHEN {has_year} THEN {others} END)"

    is_open = f"regexp_matches({x}, '^ *[0-9]{{1,2}}[/-][0-9]')"
    return Conventions(spelled("%m/%d/%Y", "%m-%d-%Y"), spelled("%d/%m/%Y", "%d-%m-%Y"), is_open)


def _iso(x: str) -> str:
    has_year = f"regexp_matches({x}, '^ *[0-9]{{4}}')"
    return f"CASE WHEN {has_year} THEN TRY_CAST(trim({x}) AS TIMESTAMPTZ) END"


_CONVENTIONS: dict[str, Callable[[str], Conventions]] = {"number": _number, "time": _time}
