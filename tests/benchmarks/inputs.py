"""Arrays against scikit-learn's report, and a Delta table against its own files."""

import subprocess
import sys
import time
from functools import partial

import numpy as np
from sklearn.metrics import classification_report

import hitmiss as hm
from tests.benchmarks.data import FOLDER, Shape
from tests.benchmarks.harness import heading, ms, race, row, times

_NAMES = np.array([f"{i}_class" for i in range(10)])
SPELLINGS = {
    "integers": lambda codes: codes,
    "NumPy text": lambda codes: _NAMES[codes],
    "object text": lambda codes: _NAMES[codes].astype(object),
}


def arrays(sizes=(1000, 10_000_000), spellings=SPELLINGS):
    heading("Arrays", "Labels", "hitmiss, ms", "`classification_report`, ms", "Speed")
    for size in sizes:
        frame = Shape(size).frame()
        for name in spellings:
            y, p = (SPELLINGS[name](x.to_numpy()) for x in frame)

            def ours(y=y, p=p):
                result = hm.evaluate(truth=y, prediction=p)
                return result.per_class, result.summary["f1_macro"].item()

            theirs = partial(classification_report, y, p, output_dict=True)
            if size < 1_000_000:
                took, found = race({"ours": ours, "theirs": theirs}, rounds=20)
            else:  # one of its runs takes many seconds
                took, found = race({"ours": ours})
                start = time.perf_counter()
                found["theirs"], took["theirs"] = theirs(), time.perf_counter() - start
            np.testing.assert_allclose(found["ours"][1], found["theirs"]["macro avg"]["f1-score"])
            speed = times(took["theirs"] / took["ours"])
            row(f"{size:,} {name}", ms(took["ours"]), ms(took["theirs"]), speed)


def delta_table(shape, commits):
    """Its folder, and one with hard links to its data files."""
    from deltalake import DeltaTable, write_deltalake

    name = f"delta-{shape.rows}-{shape.labels}-{shape.groups}-{commits}"
    table, plain = FOLDER / name, FOLDER / f"{name}-plain"
    if not plain.exists():
        for i, part in enumerate(shape.frame().iter_slices(-(-shape.rows // commits))):
            write_deltalake(table, part, partition_by=shape.by, mode="append" if i else "overwrite")
        for file in DeltaTable(table).file_uris():
            link = plain / file.removeprefix(f"{table}/")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(file)
    return str(table), str(plain)


SHAPES = (Shape(), Shape(labels="string"), Shape(labels="string", groups=100))
# deltalake writes a checkpoint at every hundredth commit, so 99 is the most that it replays.
TABLES = (*((x, 1) for x in SHAPES), *((x, 99) for x in SHAPES[:2]))


def delta(tables=TABLES):
    heading("Delta", "Table", "From", "Delta, ms", "Its files as Parquet, ms", "Time ratio")
    for shape, commits in tables:

        def in_python(path, by=shape.by):
            return hm.evaluate(path, by=by).summary.rows()

        def by_command(path, by=shape.by):
            flags = ["--format", "json", *(f"--by={x}" for x in by)]
            return subprocess.check_output(
                [sys.executable, "-m", "hitmiss", "report", path, *flags]
            )

        table, plain = delta_table(shape, commits)
        title = f"{shape}, {commits} commits" if commits > 1 else shape
        for door, run in {"Python": in_python, "the CLI": by_command}.items():
            took, found = race({x: partial(run, x) for x in (table, plain)}, rounds=9, budget=4)
            assert found[table] == found[plain]
            row(title, door, ms(took[table]), ms(took[plain]), times(took[table] / took[plain]))
