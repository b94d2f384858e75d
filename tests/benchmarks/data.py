"""Seeded prediction tables of many shapes. Files are kept between runs in the temporary folder."""

import hashlib
import tempfile
from pathlib import Path
from random import Random
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tests.servers import spark_session

FOLDER = Path(tempfile.gettempdir(), "hitmiss-benchmarks")
_MICROSECONDS = {"hour": 3_600_000_000, "day": 86_400_000_000}


class Shape(NamedTuple):
    """Class k is as likely as 1/k. A row that is not `correct` draws another label.

    With a `bucket`, the groups are the hours or days of a timestamp.
    """

    rows: int = 20_000_000
    classes: int = 10
    labels: str = "integer"
    groups: int = 1
    correct: float = 0.85
    ordered: bool = False
    nulls: bool = False
    weighted: bool = False
    writer: str = "PyArrow"
    files: int = 1
    bucket: str | None = None

    def __str__(self):
        usual, size = Shape(), f"{self.rows // 10**6}M" if self.rows >= 10**6 else f"{self.rows:,}"
        extras = {
            "groups": f"{self.groups:,} {self.bucket or 'group'}s",
            "correct": f"{self.correct:.0%} correct",
            "ordered": "sorted",
            "nulls": "nulls",
            "weighted": "weights",
            "writer": f"by {self.writer}",
            "files": f"{self.files:,} files",
        }
        unusual = (
            text for name, text in extras.items() if getattr(self, name) != getattr(usual, name)
        )
        return ", ".join([f"{size} rows", f"{self.classes:,} {self.labels} classes", *unusual])

    @property
    def by(self):
        return ["g"] * (self.groups > 1)

    @property
    def weight(self):
        return "w" if self.weighted else None

    def frame(self):
        random, odds = np.random.default_rng(0), 1 / np.arange(1, self.classes + 1)
        truth, guess = (random.choice(self.classes, self.rows, p=odds / odds.sum()) for _ in "yp")
        frame = pl.DataFrame(
            {"y": truth, "p": np.where(random.random(self.rows) < self.correct, truth, guess)}
        )
        if self.bucket:
            step = _MICROSECONDS[self.bucket]
            times = 20_000 * _MICROSECONDS["day"] + random.integers(
                0, self.groups * step, self.rows
            )
            frame = frame.with_columns(g=pl.Series(times).cast(pl.Datetime("us")))
        elif self.by:
            frame = frame.with_columns(g=random.integers(0, self.groups, self.rows))
        if self.weighted:
            frame = frame.with_columns(w=random.random(self.rows))
        if self.nulls:
            frame = frame.with_columns(
                pl.when(pl.Series(random.random(self.rows) > 0.03)).then(x).alias(x) for x in "yp"
            )
        if self.ordered:
            frame = frame.sort(*self.by, "y")
        labels = pl.col("y", "p")
        text = labels.cast(pl.String) + "_class"
        spelled = {
            "integer": labels,
            "sparse": labels * 1_000_003,
            "string": text,
            "long string": text + "/electronics/computers/accessories/cables/usb",
            "Categorical": text.cast(pl.Categorical),
        }
        return frame.with_columns(spelled[self.labels])

    def parquet(self):
        """A glob of this shape's files."""
        name = repr(self).replace(", bucket=None", "")
        folder = FOLDER / hashlib.sha1(name.encode()).hexdigest()[:12]
        if not (folder / "_SUCCESS").exists():
            folder.mkdir(parents=True, exist_ok=True)
            for i, part in enumerate(self.frame().iter_slices(self.rows // self.files)):
                _WRITERS[self.writer](part, folder / f"{i:04}.parquet")
            (folder / "_SUCCESS").touch()
        return f"{folder}/*.parquet"


def drawn(seed):
    """A shape that nobody chose."""
    pick = Random(seed).choice
    classes = pick([2, 3, 7, 25, 90, 400, 3000, 20_000])
    shape = Shape(
        rows=pick([5, 8, 10, 15, 30]) * 1_000_000,
        classes=classes,
        labels=pick(["integer", "integer", "string", "long string", "Categorical"]),
        groups=pick([x for x in (1, 1, 4, 30, 500, 10_000) if x * classes <= 500_000]),
        correct=pick([0.5, 0.85, 0.99]),
        ordered=pick([False, False, True]),
        nulls=pick([False, False, True]),
        weighted=pick([False, False, True]),
        writer=pick(["PyArrow", "Polars", "DuckDB"]),
        files=pick([1, 1, 8, 200]),
    )
    return shape._replace(bucket=pick([None, None, "day", "hour"])) if shape.by else shape


def _by_pyarrow(frame, path):
    table = frame.to_arrow()
    fields = [f.with_type(pa.string()) if f.type == pa.large_string() else f for f in table.schema]
    pq.write_table(table.cast(pa.schema(fields)), path)


def _by_spark(frame, path):
    frame.write_parquet(draft := path.parent.with_suffix(".draft"))
    with spark_session() as spark:
        spark.read.parquet(str(draft)).write.mode("overwrite").parquet(str(path.parent))
    draft.unlink()


_WRITERS = {
    "PyArrow": _by_pyarrow,
    "Polars": pl.DataFrame.write_parquet,
    "DuckDB": lambda frame, path: duckdb.from_arrow(frame.to_arrow()).to_parquet(str(path)),
    "Spark": _by_spark,
}


def scores(rows, seed=0):
    """30% positives, with distinct Float64 probabilities, in 100 groups."""
    random = np.random.default_rng(seed)
    truth = random.random(rows) < 0.3
    score = 1 / (1 + np.exp(1 - random.normal(size=rows) - 1.5 * truth))
    return pl.DataFrame(
        {"y": truth.astype(np.int64), "s": score, "g": random.integers(0, 100, rows)}
    )


def saved(name, frame):
    """The path of a Parquet file that holds `frame()`."""
    if not (path := FOLDER / f"{name}.parquet").exists():
        FOLDER.mkdir(exist_ok=True)
        _by_pyarrow(frame(), draft := path.with_suffix(".draft"))
        draft.rename(path)
    return str(path)
