"""The time and memory of joining two big tables, against a join in DuckDB that only counts."""

import duckdb

from tests.benchmarks.data import FOLDER
from tests.benchmarks.harness import alone, heading, row, times

ROWS = 100_000_000
KEYS = {"integer": "k", "uuid": "CAST(CAST(md5(CAST(k AS TEXT)) AS UUID) AS TEXT)"}
# A table's label, and a step that has no factor in common with ROWS, and so visits each key once.
TABLES = {
    "y": ("hash(k)", 337_903),
    "p": ("if(hash(k + 1) % 100 < 85, hash(k), hash(k + 2))", 2_654_435_761),
}


def keyed(keys, column):
    if not (path := FOLDER / f"join-{keys}-{column}.parquet").exists():
        FOLDER.mkdir(exist_ok=True)
        (label, step), draft = TABLES[column], path.with_suffix(".draft")
        duckdb.sql(
            f"SELECT {KEYS[keys]} AS id, CAST({label} % 10 AS BIGINT) AS {column} "
            f"FROM (SELECT (range * {step} + 7) % {ROWS} AS k FROM range({ROWS}))"
        ).write_parquet(str(draft), compression="zstd" if keys == "uuid" else "snappy")
        draft.rename(path)
    return str(path)


def joins():
    columns = ("hitmiss, MB", "DuckDB, MB", "hitmiss, s", "DuckDB, s", "Speed")
    heading("100M rows joined to 100M", "Parquet, keys in unrelated orders", *columns)
    for keys in KEYS:
        truths, answers = (keyed(keys, column) for column in TABLES)
        size, took = alone(f"hm.evaluate({answers!r}, truth_from={truths!r}, on='id')")
        query = f"SELECT y, p, count(*) FROM '{truths}' JOIN '{answers}' USING (id) GROUP BY ALL"
        query = f"SET enable_progress_bar = false; {query}"
        its_size, its_time = alone(f"import duckdb; duckdb.sql({query!r}).fetchall()")
        figures = (f"{size:,.0f}", f"{its_size:,.0f}", f"{took:.1f}", f"{its_time:.1f}")
        row(keys, *figures, times(its_time / took))
