"""A verb on each kind of frame, beside the same work done in that frame's own engine."""

import duckdb

import hitmiss as hm
from tests.benchmarks.data import Shape
from tests.benchmarks.harness import heading, ms, race, row, times
from tests.servers import spark_session

SHAPES = (Shape(1000), Shape(10_000_000), Shape(10_000_000, labels="string"))


def _own_counts(frame):
    """For each kind: the frame, how its result is read, and its engine's count of pairs."""
    table = frame.to_arrow()
    connection = duckdb.connect()
    connection.from_arrow(table).create("rows")
    y, p = frame.columns
    return {
        "Polars": (frame, len, lambda x: x.lazy().group_by(y, p).len().collect(engine="streaming")),
        "pandas": (frame.to_pandas(), len, lambda x: x.groupby([y, p]).size()),
        "Arrow": (table, len, lambda x: x.group_by([y, p]).aggregate([([], "count_all")])),
        "DuckDB": (
            connection.table("rows"),
            lambda x: x.fetchall(),
            lambda x: x.aggregate(f"{y}, {p}, count(*)").fetchall(),
        ),
    }


def other_frames(shapes=SHAPES):
    heading(
        "Other frames", "Table", "Frame", "`summary`, ms", "Its own count of pairs, ms", "Speed"
    )
    for shape in shapes:
        rows = shape.frame()
        for name, (frame, read, count) in _own_counts(rows).items():
            took, _ = race(
                {
                    "ours": lambda x=frame, read=read, names=rows.columns: read(
                        hm.summary(x, *names)
                    ),
                    "own": lambda x=frame, count=count: count(x),
                }
            )
            row(shape, name, ms(took["ours"]), ms(took["own"]), times(took["own"] / took["ours"]))


def in_spark(shape=SHAPES[1]):
    heading("A Spark frame", "Table", "`summary`, ms", "Its own count of pairs, ms", "Speed")
    with spark_session() as session:
        frame = session.read.parquet(str(shape.parquet()))
        took, _ = race(
            {
                "ours": lambda: hm.summary(frame, *frame.columns).collect(),
                "own": lambda: frame.groupBy(frame.columns).count().collect(),
            },
            budget=20,
        )
    row(shape, ms(took["ours"]), ms(took["own"]), times(took["own"] / took["ours"]))
