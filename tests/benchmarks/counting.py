"""evaluate, the verbs and the table macros, against hand-written counting queries.

Every contender returns the weight of the correct rows, so that their results can be compared.
"""

import glob
import os
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq

import hitmiss as hm
from tests.benchmarks.data import Shape, drawn
from tests.benchmarks.harness import heading, mean_row, ms, race, row, times

CORE = [
    Shape(classes=k, labels=x, groups=g)
    for g in (1, 100)
    for k in (10, 1000)
    for x in ("integer", "string")
]
M = 1_000_000
OTHERS = [
    Shape(1000, 5, "string"),
    Shape(100_000, 30),
    Shape(M, 2),
    Shape(M, 50, "string", 12, writer="Polars"),
    Shape(10 * M, 100, "long string", correct=0.5, writer="DuckDB"),
    Shape(10 * M, 30, "Categorical", 7, 0.99, writer="Polars"),
    Shape(10 * M, 200, "string", 20, nulls=True, weighted=True),
    Shape(10 * M, 300, "integer", 50, ordered=True, writer="DuckDB"),
    Shape(10 * M, 50, "sparse", nulls=True),
    Shape(10 * M, 20, "string", 5, writer="Spark"),
    Shape(10 * M, 100_000),
    Shape(10 * M, 100_000, "string", correct=0.99),
    Shape(10 * M, 3, "integer", 100_000),
    Shape(10 * M, 10, "string", files=2000),
    Shape(100 * M, 5, correct=0.99, writer="Polars"),
]

# The group, for each value of a shape's `bucket`.
IN_POLARS = {None: "g", "day": pl.col("g").dt.date(), "hour": pl.col("g").dt.truncate("1h")}
IN_SQL = {None: "g", "day": "g::DATE", "hour": "date_trunc('hour', g)"}


def by_hand_in_polars(rows, shape):
    by = [IN_POLARS[shape.bucket] for _ in shape.by]
    y, p, amount = pl.col("y"), pl.col("p"), pl.col("w") if shape.weighted else None
    n = (amount.sum() if shape.weighted else pl.len()).alias("n")

    def pairs():
        return rows().group_by(*by, y, p).agg(n).collect().filter(y == p)["n"].sum()

    def marginals():
        hits = ((y == p) * amount if shape.weighted else y == p).sum().alias("hits")
        queries = [rows().group_by(*by, y).agg(n, hits), rows().group_by(*by, p).agg(n)]
        return pl.collect_all(queries)[0]["hits"].sum()

    return {"Polars pairs": pairs, "Polars marginals": marginals}


def by_hand_in_duckdb(db, table, shape):
    g = f"{IN_SQL[shape.bucket]}, " * bool(shape.by)
    n = "sum(w)" if shape.weighted else "count(*)"
    hits = "sum(w * (y = p)::INT)" if shape.weighted else "sum((y = p)::INT)::BIGINT"

    def pairs():
        return (
            db.sql(f"SELECT {g} y, p, {n} AS n FROM {table} GROUP BY ALL")
            .pl()
            .filter(pl.col("y") == pl.col("p"))["n"]
            .sum()
        )

    def two_scans():
        sides = (
            f"SELECT {g} {x}, {n}, {h} AS hits FROM {table} GROUP BY ALL"
            for x, h in (("y", hits), ("p", 0))
        )
        return db.sql(" UNION ALL ".join(sides)).pl()["hits"].sum()

    def grouping_sets():
        sets = f"GROUPING SETS (({g} y), ({g} p))"
        query = f"SELECT {g} y, p, {n}, {hits} AS hits FROM {table} GROUP BY {sets}"
        return db.sql(query).pl()["hits"].sum() / 2

    return {
        "DuckDB pairs": pairs,
        "DuckDB two scans": two_scans,
        "DuckDB grouping sets": grouping_sets,
    }


def decode_only(path):
    def read(task):
        with pq.ParquetFile(task[0], read_dictionary=["y", "p"], pre_buffer=False) as file:
            for _ in file.iter_batches(
                1 << 18, range(task[1], file.num_row_groups, task[2]), use_threads=False
            ):
                pass

    files, threads = glob.glob(path), pl.thread_pool_size()  # noqa: PTH207
    parts = threads if len(files) < threads else 1
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, [(file, i, parts) for file in files for i in range(parts)]))


def measure(shape, db):
    path, weight = shape.parquet(), shape.weight
    by = f"g:{shape.bucket}" if shape.bucket else shape.by
    keys = [IN_POLARS[shape.bucket] for _ in shape.by]
    in_polars = by_hand_in_polars(lambda: pl.scan_parquet(path), shape)
    in_duckdb = by_hand_in_duckdb(db, f"'{path}'", shape)
    grouped = f", by := {IN_SQL[shape.bucket]}" * bool(shape.by)
    arguments = f"'{path}', y, p{grouped}{', weight := w' * shape.weighted}"
    ours = {
        "evaluate": lambda: hm.evaluate(path, "y", "p", by=by, weight=weight).per_class["tp"].sum(),
        "verb": lambda: (
            hm.per_class(pl.scan_parquet(path), "y", "p", by=keys, weight=weight)
            .collect()["tp"]
            .sum()
        ),
        "macro": lambda: db.sql(f"FROM hm_per_class({arguments})").pl()["tp"].sum(),
    }
    took, results = race(
        ours | in_polars | in_duckdb | {"decode": lambda: decode_only(path)}, rounds=10, budget=12
    )
    del results["decode"]
    np.testing.assert_allclose(list(results.values()), results["evaluate"], rtol=1e-9)
    polars, sql = (min(took[name] for name in rivals) for rivals in (in_polars, in_duckdb))
    ratios = min(polars, sql) / took["evaluate"], polars / took["verb"], sql / took["macro"]
    ratios = (took["evaluate"] / took["decode"], *ratios)
    row(shape, *map(ms, (polars, sql, took["evaluate"])), *map(times, ratios))
    return ratios


def table(title, shapes):
    db = duckdb.connect()
    hm.install(db)
    columns = (
        "Polars ms",
        "DuckDB ms",
        "`evaluate` ms",
        "Time over decoding",
        "`evaluate`",
        "Verb",
        "Table macro",
    )
    heading(title, "Parquet", *columns)
    mean_row(zip(*[measure(shape, db) for shape in shapes], strict=True), before=3)


def core():
    table("Counting: the main shapes", CORE)


def shapes():
    table("Counting: other shapes", OTHERS)


def unseen():
    """Sixteen shapes. To draw others, set HITMISS_SEED to the first one's seed."""
    first = int(os.environ.get("HITMISS_SEED", "700"))
    table("Counting: shapes drawn at random", map(drawn, range(first, first + 16)))
