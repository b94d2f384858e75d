"""Each feature through each interface, from Parquet, against the fastest rival of its own engine.

Macros meet DuckDB queries, verbs and expressions Polars and the libraries, and `evaluate` all.
Every contender returns one number for each group, in the groups' order.
"""

import json
import subprocess
import sys
from typing import NamedTuple

import duckdb
import numpy as np
import polarbearings as pb
import polars as pl
import polars_ds as pds
import rapidstats.metrics as rs
from sklearn import metrics as sk

import hitmiss as hm
from tests.benchmarks import score_sql
from tests.benchmarks.data import Shape, saved, scores
from tests.benchmarks.harness import heading, ms, race, row, times
from tests.doors import macro_arguments

DOORS = ("Expression", "Verb", "Aggregate macro", "Table macro", "`evaluate`")
y, p, s, n = map(pl.col, "ypsn")


class Feature(NamedTuple):
    """`verb` gives `column`. By hand, `polars` and each of `sql` give x for each group g."""

    title: str
    path: str
    verb: str
    column: str
    options: dict
    sql: dict
    polars: object
    aggregate: tuple | None = None
    libraries: tuple = ()

    @property
    def second(self):
        return "p" if self.verb in ("summary", "confusion_matrix") else "s"

    def result(self, table, column=None):
        sums = table.group_by("g").agg(pl.col(column or self.column).fill_nan(None).sum())
        return sums.sort("g").to_series(1).to_numpy()

    def in_polars(self):
        rows = pl.scan_parquet(self.path)
        queries = {"Polars": self.polars(rows)} | {
            name: rows.group_by("g").agg(x=x)
            for name, x in self.libraries
            if isinstance(x, pl.Expr)
        }
        functions = {name: x for name, x in self.libraries if not isinstance(x, pl.Expr)}
        return {name: lambda q=q: self.result(q.collect(), "x") for name, q in queries.items()} | {
            name: lambda f=f: self._each_group(f) for name, f in functions.items()
        }

    def in_duckdb(self, db):
        return {
            name: lambda sql=sql: self.result(db.sql(sql.format(self.path)).pl(), "x")
            for name, sql in self.sql.items()
        }

    def _each_group(self, function):
        parts = pl.read_parquet(self.path).partition_by("g", as_dict=True)
        return [function(part["y"], part[self.second]) for _, part in sorted(parts.items())]

    def doors(self, db):
        columns, options = ("y", self.second), self.options | {"by": "g"}
        call = f"hm_{self.verb}('{self.path}', y, {self.second}{macro_arguments(options)})"
        doors = {
            "Verb": lambda: getattr(hm, self.verb)(
                pl.scan_parquet(self.path), *columns, **options
            ).collect(),
            "Table macro": lambda: db.sql(f"FROM {call}").pl(),
            "`evaluate`": lambda: getattr(hm.evaluate(self.path, "y", **self.batch), self.table),
        }
        if self.aggregate:
            name, own = self.aggregate
            macro = f"hm_{name}(y, {self.second}{macro_arguments(own)}) AS {self.column}"
            doors |= {
                "Expression": lambda: (
                    pl.scan_parquet(self.path)
                    .group_by("g")
                    .agg(getattr(hm, name)(*columns, **own))
                    .collect()
                ),
                "Aggregate macro": lambda: db.sql(
                    f"SELECT g, {macro} FROM '{self.path}' GROUP BY g"
                ).pl(),
            }
        return {name: lambda run=run: self.result(run()) for name, run in doors.items()}

    @property
    def table(self):
        return {"score_summary": "summary", "threshold_curve": "curve"}.get(self.verb, self.verb)

    @property
    def batch(self):
        more = {"confusion_matrix": {"matrix": True}, "best_threshold": {"optimize": "f1"}}
        second = {"prediction": "p"} if self.second == "p" else {"score": "s"}
        return second | self.options | more.get(self.verb, {}) | {"by": "g"}

    def processes(self, rival):
        """The command, and a script that runs the hand-written SQL named `rival`."""
        flags = [f"--{k}" if v is True else f"--{k}={v}" for k, v in self.batch.items()]
        command = ["-m", "hitmiss", "report", self.path, "--truth=y", "--format=json", *flags]
        sql = self.sql[rival].format(self.path)
        query = f"SELECT sum(x)::DOUBLE FROM ({sql}) GROUP BY g ORDER BY g"
        script = f"import duckdb; print([x for (x,) in duckdb.sql({query!r}).fetchall()])"

        def run(*arguments):
            return json.loads(subprocess.check_output([sys.executable, *arguments]))

        return {
            "CLI": lambda: self.result(pl.DataFrame(run(*command)[self.table])),
            "script": lambda: run("-c", script),
        }


def macro_f1(shape):
    def by_hand(rows):
        pairs = rows.group_by("g", y, p).agg(n=pl.len().cast(pl.Int64))
        sides = pl.concat(pairs.select("g", n, label=x, hits=n * (y == p)) for x in (y, p))
        f1 = sides.group_by("g", "label").agg(x=pl.col("hits").sum() / n.sum())
        return f1.group_by("g").agg(pl.col("x").mean())

    sql = """WITH pairs AS (SELECT g, y, p, count(*) AS n FROM '{}' GROUP BY ALL),
        sides AS (SELECT g, unnest([y, p]) AS label, n, n * (y = p)::INT AS hits FROM pairs)
        SELECT g, avg(f1) AS x
        FROM (SELECT g, sum(hits) / sum(n) AS f1 FROM sides GROUP BY g, label) GROUP BY g"""
    options, aggregate = {"metrics": "f1_macro"}, ("f1", {"average": "macro"})
    return Feature(
        f"Macro F1: {shape}",
        shape.parquet(),
        "summary",
        "f1_macro",
        options,
        {"pairs": sql},
        by_hand,
        aggregate,
    )


def binary_f1(shape):
    return Feature(
        f"One class's F1: {shape}",
        shape.parquet(),
        "summary",
        "f1",
        {"positive": 1, "metrics": "f1"},
        {
            "sums": "SELECT g, 2 * count_if(y = 1 AND p = 1) / (count_if(y = 1) + count_if(p = 1)) "
            "AS x FROM '{}' GROUP BY g"
        },
        lambda rows: rows.group_by("g").agg(
            x=2 * ((y == 1) & (p == 1)).sum() / ((y == 1).sum() + (p == 1).sum())
        ),
        ("f1", {"positive": 1}),
        (("polarbearings", pb.f1_score("y", "p")), ("scikit-learn", sk.f1_score)),
    )


def matrix(shape):
    return Feature(
        f"Confusion matrix: {shape}",
        shape.parquet(),
        "confusion_matrix",
        "count",
        {},
        {"pairs": "SELECT g, y, p, count(*) AS x FROM '{}' GROUP BY ALL"},
        lambda rows: rows.group_by("g", y, p).agg(x=pl.len()),
    )


def of_scores(rows, groups):
    path = saved(f"scores-{rows}-{groups}", lambda: scores(rows).with_columns(pl.col("g") % groups))
    size, one = f"{rows // 10**6}M rows" + f", {groups} groups" * (groups > 1), {"positive": 1}
    positives, negatives, rank = y.sum(), pl.len() - y.sum(), s.rank()
    yield Feature(
        f"Exact AUC: {size}",
        path,
        "score_summary",
        "roc_auc",
        one | {"metrics": "roc_auc"},
        score_sql.AUC,
        lambda x: x.group_by("g").agg(
            x=((rank * y).sum() - positives * (positives + 1) / 2) / (positives * negatives)
        ),
        ("roc_auc", one),
        (
            ("polarbearings", pb.roc_auc("y", "s")),
            ("polars-ds", pds.query_roc_auc("y", "s")),
            ("rapidstats", rs.roc_auc),
        ),
    )
    yield Feature(
        f"Best F1 threshold: {size}",
        path,
        "best_threshold",
        "f1",
        one,
        score_sql.BEST_F1,
        lambda x: x.group_by("g").agg(
            x=(
                2
                * y.sort_by(s, descending=True).cum_sum()
                / (pl.int_range(pl.len()) + 1 + positives)
            ).max()
        ),
    )
    yield Feature(
        f"100-bin curve: {size}",
        path,
        "threshold_curve",
        "tp",
        one | {"bins": 100},
        score_sql.CURVE,
        lambda x: (
            x.group_by("g", n=(s * 100).cast(pl.Int32)).agg(y.sum()).with_columns(x=y * (n + 1))
        ),
    )
    yield Feature(
        f"Calibration: {size}",
        path,
        "calibration",
        "mean_score",
        one,
        score_sql.CALIBRATION,
        lambda x: x.group_by("g", n=(s * 10).cast(pl.Int32)).agg(y.mean(), x=s.mean()),
    )


def check_ties(db):
    """The scores that are timed are distinct, so the DuckDB rivals are first tried on ties."""
    path = saved("scores-tied", lambda: scores(20_000).with_columns(s.round(2)))
    for feature in list(of_scores(2_000_000, 40))[:2]:
        tied = feature._replace(path=path)
        for name, run in tied.in_duckdb(db).items():
            np.testing.assert_allclose(run(), tied.doors(db)["Verb"](), rtol=1e-8, err_msg=name)


def measure(feature, db):
    """A row of the table. Each interface is held against the fastest rival of its own engine."""
    in_polars, in_duckdb = feature.in_polars(), feature.in_duckdb(db)
    took, results = race(in_polars | in_duckdb | feature.doors(db), budget=10)
    polars, duck = (min(rivals, key=took.get) for rivals in (in_polars, in_duckdb))
    whole, printed = race(feature.processes(duck), budget=4)
    for name, result in (results | printed).items():
        np.testing.assert_allclose(result, results["Verb"], rtol=1e-8, err_msg=name)
    rivals = (polars, polars, duck, duck, min(polars, duck, key=took.get))
    speeds = (
        times(took[rival] / took[door]) if door in took else ""
        for door, rival in zip(DOORS, rivals, strict=True)
    )
    fastest = (f"{ms(took[name])} ({name})" for name in (polars, duck))
    return feature.title, *fastest, *speeds, times(whole["script"] / whole["CLI"])


def features():
    db = duckdb.connect()
    hm.install(db)
    check_ties(db)
    rivals = ("Polars or library, ms", "DuckDB, ms")
    heading("Each feature through each interface", "Work", *rivals, *DOORS, "CLI")
    for feature in (
        macro_f1(Shape(8_000_000, 40, "string", 8, writer="Polars")),
        macro_f1(Shape(3_000_000, 2000, groups=3, correct=0.5)),
        binary_f1(Shape(12_000_000, 2, groups=30, writer="DuckDB")),
        matrix(Shape(12_000_000, 25, "long string", 5)),
        *of_scores(2_000_000, 40),
        *of_scores(5_000_000, 1),
    ):
        row(*measure(feature, db))
