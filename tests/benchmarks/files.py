"""Text files, saved counts, and peak memory."""

from pathlib import Path

import duckdb
import polars as pl

import hitmiss as hm
from tests.benchmarks.data import FOLDER, Shape
from tests.benchmarks.harness import alone, heading, row
from tests.benchmarks.libraries import against, start


def text_file(kind, copies=1):
    """10M rows, or that many times over, with an id and a score beside the labels."""
    path = FOLDER / f"text-{copies}.{kind}"
    if not path.exists():
        frame = (
            Shape(10_000_000, labels="string")
            .frame()
            .with_row_index("id")
            .with_columns(s=pl.col("id") % 997 / 1000)
        )
        rows = pl.concat([frame.lazy()] * copies)
        FOLDER.mkdir(exist_ok=True)
        (rows.sink_csv if kind == "csv" else rows.sink_ndjson)(path)
    return str(path)


def text():
    start("Text files and saved counts")
    for kind in ("csv", "jsonl"):
        path = text_file(kind)

        def by_hand(path=path):
            with duckdb.connect() as db:
                pairs = db.sql(f"SELECT y, p, count(*) FROM '{path}' GROUP BY ALL").fetchall()
            return sum(n for y, p, n in pairs if y == p)

        against(
            f"{kind}, 10M rows",
            lambda path=path: hm.evaluate(path, "y", "p").per_class["tp"].sum(),
            {"DuckDB by hand": by_hand},
        )

    (folder := FOLDER / "counts").mkdir(exist_ok=True)
    for i, shard in enumerate(
        Shape(2_000_000, labels="string", groups=5).frame().iter_slices(2000)
    ):
        hm.count(shard, by="g").save(folder / f"{i}.parquet")
    files = sorted(folder.iterdir())

    def merged():
        return hm.count(files).table["rows"].sum()

    against(
        "Merging 1,000 count files",
        merged,
        {"one Polars scan of all": lambda: pl.read_parquet(files)["rows"].sum()},
    )
    against(
        "The same",
        merged,
        {"reading each in turn": lambda: sum(pl.read_parquet(x)["rows"].sum() for x in files)},
    )


def linked(shape, copies):
    """As code, a glob of that many hard links to a shape's one file."""
    [file] = Path(shape.parquet()).parent.glob("*.parquet")
    (folder := FOLDER / f"{file.parent.name}-{copies}").mkdir(exist_ok=True)
    for link in (folder / f"{i}.parquet" for i in range(copies)):
        link.unlink(missing_ok=True)
        link.hardlink_to(file)
    return repr(f"{folder}/*.parquet")


def memory():
    heading(
        "Peak memory of the whole process",
        "Work",
        "MB at 100M rows",
        "MB at 1B rows",
        "Growth",
        "Seconds at 1B",
    )
    calls = {
        "`evaluate`": "hm.evaluate({}, 'y', 'p')",
        "`summary` verb": "hm.summary(pl.scan_parquet({}), 'y', 'p').collect()",
    }
    for shape in (Shape(classes=k, labels=x) for k in (10, 1000) for x in ("integer", "string")):
        for name, call in calls.items():
            (small, _), (large, seconds) = (alone(call.format(linked(shape, n))) for n in (5, 50))
            row(
                f"{name}, {shape.classes:,} {shape.labels} classes",
                f"{small:.0f}",
                f"{large:.0f}",
                f"{large / small:.2f}x",
                f"{seconds:.1f}",
            )

    heading("Peak memory of other jobs", "Work", "MB", "Seconds")
    jobs = {
        f"{kind}, {n}0M rows": f"hm.evaluate({text_file(kind, n)!r})"
        for kind in ("csv", "jsonl")
        for n in (1, 10)
    }
    jobs["100,000 classes, 100M rows"] = f"hm.evaluate({linked(Shape(10_000_000, 100_000), 10)})"
    jobs["Intervals, 1,000 classes, 20M rows"] = (
        f"hm.evaluate({Shape(classes=1000).parquet()!r}, confidence=0.95)"
    )
    grouped = Shape(classes=1000, groups=100)
    for name, call in calls.items():
        for n in (5, 15):
            code = call.replace("'p'", "'p', by='g'").format(linked(grouped, n))
            jobs[f"{name}, 1,000 classes in 100 groups, {20 * n}M rows"] = code
    for work, code in jobs.items():
        row(work, *(f"{x:,.{i}f}" for i, x in enumerate(alone(code))))


def expressions():
    heading('`hm.f1(..., average="macro")` with unknown classes', "Work", "MB", "Seconds")
    f1 = "hm.f1('y', 'p', average='macro')"
    for labels in ("integer", "string"):
        queries = {
            "200M rows": (Shape(labels=labels), 10, "select"),
            "60M rows in 100 groups": (Shape(labels=labels, groups=100), 3, "group_by('g').agg"),
        }
        for work, (shape, copies, context) in queries.items():
            size, took = alone(
                f"pl.scan_parquet({linked(shape, copies)}).{context}({f1}).collect()"
            )
            row(f"{work}, 10 {labels} classes", f"{size:,.0f}", f"{took:.1f}")
