"""Counts that hold scores: making them in each engine, and reporting on a year of them."""

import subprocess
import sys
from datetime import date, timedelta
from functools import partial

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
from scipy.special import expit

import hitmiss as hm
from tests import databases, servers
from tests.benchmarks.data import FOLDER
from tests.benchmarks.harness import alone, heading, ms, race, row, times

SCORED = {"truth": "y", "score": "s", "positive": 1}
_BIN = "floor(256 * ln(s / (1 - s)))"
_SUMS = "sum(s), sum(-ln(CASE WHEN y = 1 THEN s ELSE 1 - s END)), sum((y - s) * (y - s))"


def _rows(size, seed, groups=50):
    random = np.random.default_rng(seed)
    score = expit(random.normal(-1, 2, size))
    truth = (random.random(size) < score).astype(np.int64)
    return pl.DataFrame({"y": truth, "s": score, "g": random.integers(0, groups, size)})


def _parquet(size):
    if not (path := FOLDER / f"scored-{size}.parquet").exists():
        FOLDER.mkdir(exist_ok=True)
        pq.write_table(_rows(size, size).to_arrow(), path)
    return str(path)


def _in_polars(path, by, *, sums):
    s, y = pl.col("s"), pl.col("y")
    given = pl.when(y == 1).then(s).otherwise(1 - s)
    terms = {"loss": -given.log(), "brier": (y - s) * (y - s)} if sums else {}
    rows = pl.scan_parquet(path).with_columns(bin=(256 * (s / (1 - s)).log()).floor(), **terms)
    added = [pl.sum("s", *terms)] * sums
    return rows.group_by(*by, "y", pl.col("bin").cast(pl.Int32)).agg(pl.len(), *added).collect()


def _in_sql(run, table, by, *, sums):
    keys = ", ".join([*by, "y", _BIN])
    added = [f"{x} AS sum_{i}" for i, x in enumerate(_SUMS.split(", ") * sums)]
    return run(f"SELECT {', '.join([keys, 'count(*)', *added])} FROM {table} GROUP BY {keys}")


def _against(name, ours, by_hand):
    for by in ([], ["g"]):
        found, _ = race(
            {
                "ours": lambda by=by: hm.count(**ours, **SCORED, by=by),
                "same": lambda by=by: by_hand(by, sums=True),
                "bare": lambda by=by: by_hand(by, sums=False),
            },
            rounds=4,
        )
        speeds = (times(found[x] / found["ours"]) for x in ("same", "bare"))
        row(name + ", 50 groups" * bool(by), ms(found["ours"]), *speeds)


def _start(title):
    heading(title, "Engine", "`count` ms", "With the same sums", "Only counting")


def saved_scores():
    _start("Counting 20M scores")
    path = _parquet(20_000_000)

    def in_duckdb(by, sums):
        return _in_sql(lambda sql: duckdb.sql(sql).pl(), f"'{path}'", by, sums=sums)

    _against(
        "Default, against Polars",
        {"source": path},
        lambda by, sums: _in_polars(path, by, sums=sums),
    )
    _against("Default, against DuckDB", {"source": path}, in_duckdb)
    _against("DuckDB", {"source": path, "engine": "duckdb"}, in_duckdb)

    heading("Memory of counting scores in 50 groups", "Rows", "Default MB", "DuckDB MB")
    for copies in (1, 10):
        links = [FOLDER / f"scored-copy-{i}.parquet" for i in range(copies)]
        for link in links:
            link.unlink(missing_ok=True)
            link.hardlink_to(path)
        calls = (
            f"hm.count({list(map(str, links))}, by='g', engine={x!r}, **{SCORED})"
            for x in ("auto", "duckdb")
        )
        row(f"{20 * copies}M", *(f"{alone(call)[0]:,.0f}" for call in calls))


def saved_scores_in_warehouses():
    import psycopg
    from chdb import dbapi

    def against(database, table, **source):
        source = source or {"source": table, "connection": database.connection}
        _against(
            database.dialect, source, lambda by, sums: _in_sql(database.query, table, by, sums=sums)
        )

    _start("Counting 5M scores in a warehouse")
    path = _parquet(5_000_000)
    against(databases.ClickHouse(dbapi.connect(), FOLDER), f"file('{path}')")
    with servers.postgres_server() as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE UNLOGGED TABLE t (y bigint, s double precision, g bigint)")
        with connection.cursor().copy("COPY t FROM STDIN CSV HEADER") as copy:
            copy.write(pl.read_parquet(path).write_csv())
        connection.execute("VACUUM ANALYZE t")
        against(databases.Postgres(connection, FOLDER), "t")
    with servers.spark_session() as spark:
        (frame := spark.read.parquet(path)).createTempView("t")
        against(databases.Spark(spark, FOLDER), "t", source=frame)


def _year(rows_a_day, **options):
    folder = FOLDER / f"year-{rows_a_day}-{len(options)}"
    for i in range(0 if folder.exists() else 365):
        folder.mkdir(parents=True, exist_ok=True)
        day = _rows(rows_a_day, i).with_columns(ts=date(2026, 1, 1) + timedelta(i))
        hm.count(day, by=["ts:day", "g"], **SCORED, **options).save(folder / f"{i}.parquet")
    return folder


def year():
    """In Python, with its report as text, and then the whole command from its start."""
    views = {"Each day": None, "By week": ["ts:week", "g"], "By group": ["g"]}
    title = "A year of daily counts in 50 groups, ms"
    heading(title, "Rows a day", "KB a group", *views, "The command")
    for size, options in ((50_000, {"histogram": False}), (5_000, {}), (50_000, {}), (500_000, {})):
        folder = _year(size, **options)
        command = [sys.executable, "-m", "hitmiss", "report", folder]
        runs = {name: partial(_report, folder, by) for name, by in views.items()}
        runs["command"] = partial(subprocess.run, command, check=True, capture_output=True)
        found, _ = race(runs, rounds=3)
        kilobytes = sum(x.stat().st_size for x in folder.iterdir()) / 365 / 50 / 1000
        name = f"{size:,}" + ", no scores" * bool(options)
        row(name, f"{kilobytes:.2f}", *map(ms, found.values()))


def _report(folder, by):
    return hm.evaluate(folder, by=by).report()
