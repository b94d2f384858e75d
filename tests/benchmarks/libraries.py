"""Frames in memory, against other metrics libraries."""

import compileall
import subprocess
import sys

import duckdb
import polarbearings as pb
import polars as pl
import polars_ds as pds
import pycm
import rapidstats.metrics as rs
from sklearn import metrics as sk

import hitmiss as hm
from tests.benchmarks.counting import by_hand_in_polars
from tests.benchmarks.data import Shape, saved, scores
from tests.benchmarks.harness import heading, ms, race, row, times, versus
from tests.conftest import ROOT

BINARY = ("precision", "recall", "f1")


def start(title):
    heading(title, "Work", "Rival", "Rival ms", "hitmiss ms", "Speed")


def against(work, ours, rivals, **options):
    took, rival, theirs = versus(ours, rivals, **options)
    row(work, rival, ms(theirs), ms(took), times(theirs / took))


def aggregated(frame, by, *expressions, fields=()):
    def run():
        rows = frame.lazy()
        query = (
            rows.group_by(by).agg(expressions).sort(by).drop(by) if by else rows.select(expressions)
        )
        result = query.collect()
        return (result.to_series().struct.unnest()[list(fields)] if fields else result).to_numpy()

    return run


def labels():
    start("Labels in memory")
    frame = Shape(classes=2, groups=100).frame()
    ours = [hm.accuracy("y", "p"), *(getattr(hm, name)("y", "p", positive=1) for name in BINARY)]
    bearings = [f("y", "p") for f in (pb.accuracy, pb.precision, pb.recall, pb.f1_score)]
    matrix = aggregated(
        frame,
        None,
        pds.query_confusion_matrix("y", "p", all_metrics=True),
        fields=("acc", "precision", "tpr", "f1"),
    )
    work = "4 binary expressions, 20M rows"
    for rival in ({"polarbearings": aggregated(frame, None, *bearings)}, {"polars-ds": matrix}):
        against(work, aggregated(frame, None, *ours), rival)
    # polars-ds 0.13 panics when this query is grouped.
    against(
        "The same in 100 groups",
        aggregated(frame, "g", *ours),
        {"polarbearings": aggregated(frame, "g", *bearings)},
    )

    for shape in (Shape(10_000_000), Shape(10_000_000, 200, "string", 20)):
        rows = shape.frame()
        against(
            f"`per_class` on a DataFrame, {shape}",
            lambda rows=rows, shape=shape: hm.per_class(rows, "y", "p", by=shape.by)["tp"].sum(),
            by_hand_in_polars(rows.lazy, shape),
        )
    for shape in (Shape(1000), Shape(1000, labels="string"), Shape(10_000_000)):
        _full_report(shape)

    frame, db = Shape(5_000_000, 50, groups=20).frame(), duckdb.connect()
    hm.install(db)
    db.from_arrow(frame.to_arrow()).create("t")
    parts = [
        (part["y"].to_numpy(), part["p"].to_numpy()) for part in frame.sort("g").partition_by("g")
    ]
    rival = {"scikit-learn": lambda: [[sk.f1_score(*part, average="macro")] for part in parts]}
    work = "Macro F1, 5M rows, 50 unknown classes, 20 groups"
    against(f"{work}: expression", aggregated(frame, "g", hm.f1("y", "p", average="macro")), rival)
    query = "SELECT hm_f1(y, p, average := 'macro') FROM t GROUP BY g ORDER BY g"
    against("The same: aggregate macro", lambda: db.sql(query).fetchall(), rival)
    by_hand = "SELECT count_if(y = 1 AND p = 1) / count_if(y = 1) FROM t GROUP BY g ORDER BY g"
    macro = "SELECT hm_recall(y, p, positive := 1) FROM t GROUP BY g ORDER BY g"
    against(
        "One class's recall: aggregate macro",
        lambda: db.sql(macro).fetchall(),
        {"hand-written": lambda: db.sql(by_hand).fetchall()},
    )


def _full_report(shape):
    frame = shape.frame()
    y, p = (frame[x].to_numpy() for x in "yp")
    rivals = {
        "scikit-learn": lambda: sk.classification_report(y, p, output_dict=True)["macro avg"][
            "f1-score"
        ]
    }
    if shape.rows > 1000:
        rivals["PyCM"] = lambda: pycm.ConfusionMatrix(y, p).F1_Macro
    for name, rival in rivals.items():
        ours = lambda: hm.evaluate(frame, "y", "p").summary["f1_macro"].item()  # noqa: E731
        against(
            f"Full report, {shape}", ours, {name: rival}, rounds=5 if shape.rows > 1000 else 200
        )


def ranking():
    start("Scores in memory, 20M rows")
    frame = scores(20_000_000)
    for by in ([], ["g"]):
        _ranking(frame, by, "100 groups" if by else "ungrouped")


def _ranking(frame, by, shape):
    def each(function):
        def run():
            parts = frame.partition_by(by, as_dict=True) if by else {(): frame}
            return [[function(part["y"], part["s"])] for _, part in sorted(parts.items())]

        return run

    def verb():
        return (
            hm.score_summary(frame, "y", "s", positive=1, by=by, metrics="roc_auc")
            .select("roc_auc")
            .to_numpy()
        )

    bearings = {"polarbearings": aggregated(frame, by, pb.roc_auc("y", "s"))}
    peers = bearings | {
        "polars-ds": aggregated(frame, by, pds.query_roc_auc("y", "s")),
        "rapidstats": each(rs.roc_auc),
    }
    against(f"Exact AUC, `score_summary`, {shape}", verb, peers, rounds=2)
    against("The same", verb, {"scikit-learn": each(sk.roc_auc_score)}, rounds=2)
    against(
        f"Exact AUC, expression, {shape}",
        aggregated(frame, by, hm.roc_auc("y", "s", positive=1)),
        bearings,
        rounds=2,
    )

    def curve():
        return (
            hm.threshold_curve(frame, "y", "s", positive=1, by=by, bins=1000)
            .filter(threshold=0)["tp"]
            .sum()
        )

    def by_hand():
        bins = (pl.col("s") * 1000).cast(pl.Int32)
        return (
            frame.lazy().group_by(*by, bins).agg(pl.len(), pl.col("y").sum()).collect()["y"].sum()
        )

    against(f"1,000-bin curve, {shape}", curve, {"one group-by": by_hand})


def intervals():
    from rapidstats import Bootstrap

    start("Intervals")
    frame = Shape(1_000_000, 2).frame()

    def ours():
        return hm.evaluate(frame, "y", "p", positive=1, confidence=0.95).summary["f1"].item()

    def theirs():
        found = Bootstrap(1000, seed=0).confusion_matrix(frame["y"] == 1, frame["p"] == 1)
        return found.fbeta[1]

    ours()
    against("1,000 resamples, 1M binary rows", ours, {"rapidstats": theirs}, rounds=1)
    for shape in (
        Shape(),
        Shape(groups=100),
        *(Shape(classes=1000, labels=x) for x in ("integer", "string")),
    ):
        path = shape.parquet()

        def evaluate(path=path, shape=shape, **options):
            return lambda: hm.evaluate(path, "y", "p", by=shape.by, **options).summary["f1_macro"]

        against(
            f"Parquet, {shape}", evaluate(confidence=0.95), {"no intervals": evaluate()}, rounds=15
        )
    _comparison()


def _comparison():
    def frame():
        return (
            Shape(classes=30, labels="string")
            .frame()
            .with_columns(q=pl.col("p").shift(fill_value="0_class"))
        )

    path = saved("two-models", frame)
    query = f"SELECT y, p, q, count(*) AS n FROM '{path}' GROUP BY ALL"

    def gain(cells):
        y, p, q, n = map(pl.col, "ypqn")
        return cells.select((n * ((y == q) * 1.0 - (y == p))).sum() / n.sum()).item()

    rivals = {
        "Polars, only counting": lambda: gain(
            pl.scan_parquet(path).group_by("y", "p", "q").agg(n=pl.len()).collect()
        ),
        "DuckDB, only counting": lambda: gain(duckdb.sql(query).pl()),
    }
    against(
        "`compare`, Parquet, 20M rows, 30 string classes",
        lambda: hm.compare(path, "y", "p", "q")["difference"][0],
        rivals,
    )


def startup():
    def python(*arguments):
        return lambda: subprocess.run(
            [sys.executable, *arguments], cwd=ROOT, check=True, capture_output=True
        )

    script = (
        "import pandas as pd; from sklearn.metrics import classification_report as report\n"
        "t = pd.read_{0}('data/{1}.{0}'); print(report(t.label, t.predicted))"
    )
    compileall.compile_dir(ROOT / "src", quiet=1)  # as pip does for every other package
    start("Whole processes")
    cases = {
        "`import hitmiss`": (
            python("-c", "import hitmiss"),
            "`import polars`",
            python("-c", "import polars"),
        )
    }
    for kind, name in {"parquet": "digits", "csv": "breast_cancer"}.items():
        ours = python("-m", "hitmiss", "report", f"data/{name}.{kind}")
        cases[f"`hitmiss report`, small {kind}"] = (
            ours,
            "pandas and scikit-learn",
            python("-c", script.format(kind, name)),
        )
    for work, (ours, name, theirs) in cases.items():
        took, _ = race({"ours": ours, "theirs": theirs}, rounds=20)
        row(work, name, ms(took["theirs"]), ms(took["ours"]), times(took["theirs"] / took["ours"]))
