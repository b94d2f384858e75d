"""The part of a filter that runs before a join, to choose among a key's predictions."""

from __future__ import annotations

from collections.abc import Mapping

from hitmiss.sources.joins.keys import Keys
from hitmiss.sources.workspace import Workspace


def passing(rows: str, tests: Mapping[str, list[str]]) -> str:
    """The rows that pass all the `tests`, which are as for `drop_losers`."""
    for test, items in tests.items():
        tested = f"(SELECT *, {', '.join(items)} FROM {rows})"
        rows = f"(SELECT COLUMNS('^hm_') FROM {tested} WHERE {test})"
    return rows


def drop_losers(work: Workspace, table: str, keys: Keys, tests: Mapping[str, list[str]]) -> None:
    """Delete the predictions that lose to another of their key.

    `tests` has conditions on this table alone, each with the SELECT items that it reads.
    The one that keeps the most keys chooses first, so the order of writing does not matter.
    """
    db = work.duckdb

    def marked(test: str) -> str:
        items = ", ".join(["rowid AS hm_row", keys.listed, *tests[test]])
        rows = f"SELECT {items} FROM {table} WHERE {keys.known}"
        return f"(SELECT hm_row, {keys.listed}, {test} IS TRUE AS passes FROM ({rows}))"

    def kept_and_split(test: str) -> tuple[int, ...]:
        by_key = f"SELECT min(passes) AS worst, max(passes) AS best FROM {marked(test)}"
        counts = "count(*) FILTER (best), count(*) FILTER (best <> worst)"
        return db.execute(f"SELECT {counts} FROM ({by_key} GROUP BY {keys.listed})").fetchall()[0]

    for test in sorted(tests, key=lambda x: (len(tests) > 1 and -kept_and_split(x)[0], x)):
        losers = f"SELECT hm_row FROM {marked(test)} WHERE NOT passes"
        if not kept_and_split(test)[1]:  # one row stays, to take its truth out with it
            losers += f" QUALIFY row_number() OVER (PARTITION BY {keys.listed}) > 1"
        db.execute(f"DELETE FROM {table} WHERE rowid IN ({losers})")
