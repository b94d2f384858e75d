"""Example mistakes: their time beside a confusion matrix's, and their memory as rows grow."""

import subprocess
import sys
from functools import partial

import duckdb
import numpy as np
import polars as pl

import hitmiss as hm
from tests.benchmarks.data import Shape, saved
from tests.benchmarks.harness import alone, heading, ms, race, row, times


def _table(*, correct=0.85, wide=False):
    """20M rows with an id and a score. Wide ones have a line of text and six more numbers."""

    def make():
        frame = Shape(correct=correct).frame()
        frame = frame.select(
            pl.row_index("id"), "y", "p", s=np.random.default_rng(1).random(len(frame))
        )
        more = {f"x{i}": pl.col("s") * i for i in range(2, 8)}
        text = pl.format("Ticket {} says that the parcel did not come, and asks why", "id")
        return frame.with_columns(text=text, **more) if wide else frame

    return str(saved(f"mistakes-{correct}-{wide}", make))


def _tables():
    return {
        "4 columns": _table(),
        "most rows wrong": _table(correct=0),
        "11 columns": _table(wide=True),
    }


def _command(*arguments):
    subprocess.run([sys.executable, "-m", "hitmiss", *arguments], check=True, capture_output=True)


def _doors(path, db):
    """For each way in: a confusion matrix, and mistakes given a score or None."""
    scan, flags = pl.scan_parquet(path), [path, "--truth=y", "--prediction=p", "--format=json"]
    return {
        "verb": (
            lambda: hm.confusion_matrix(scan, "y", "p").collect(),
            lambda score: hm.mistakes(scan, "y", "p", score=score).collect(),
        ),
        "batch job": (
            lambda: hm.evaluate(path, "y", "p", matrix=True),
            lambda score: hm.mistakes(path, "y", "p", score=score),
        ),
        "macro": (
            lambda: db.sql(f"FROM hm_confusion_matrix('{path}', y, p)").fetchall(),
            lambda score: db.sql(
                f"FROM hm_mistakes('{path}', y, p, score := {score or 'NULL'})"
            ).fetchall(),
        ),
        "command": (
            lambda: _command("report", *flags, "--matrix"),
            lambda score: _command("mistakes", *flags, *["--score=s"] * bool(score)),
        ),
    }


def mistakes():
    heading("20M rows of Parquet", "Table", "By", "Matrix, ms", "Mistakes", "With a score")
    hm.install(db := duckdb.connect())
    for name, path in _tables().items():
        for door, (matrix, find) in _doors(path, db).items():
            contenders = {
                "matrix": matrix,
                "plain": partial(find, None),
                "scored": partial(find, "s"),
            }
            base, *others = race(contenders, rounds=2)[0].values()
            row(name, door, ms(base), *(times(x / base) for x in others))


def mistakes_memory():
    heading("Peak MB of mistakes", "Table", "By", "20M rows", "60M rows")
    doors = {
        "verb": "hm.mistakes(pl.scan_parquet({}), 'y', 'p', score='s').collect()",
        "verb, no score": "hm.mistakes(pl.scan_parquet({}), 'y', 'p').collect()",
        "macro": "import duckdb; hm.install(db := duckdb.connect()); db.execute("
        '"SET enable_progress_bar = false; CREATE VIEW t AS FROM read_parquet({})"); '
        "db.sql(\"FROM hm_mistakes('t', y, p, score := s)\").fetchall()",
    }
    for name, path in {"4 columns": _table(), "11 columns": _table(wide=True)}.items():
        for door, code in doors.items():
            row(name, door, *(f"{alone(code.format([path] * x))[0]:,.0f}" for x in (1, 3)))
