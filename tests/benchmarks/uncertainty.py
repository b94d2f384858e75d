"""Comparisons and clusters on 20M rows of Parquet, against work that only counts."""

import duckdb
import numpy as np
import polars as pl

import hitmiss as hm
from tests.benchmarks.data import Shape, saved
from tests.benchmarks.harness import heading, ms, row, times, versus

TWO_MODELS = [
    Shape(classes=k, labels=x, groups=g)
    for g in (1, 100)
    for k in (2, 10, 30, 100, 1000)
    for x in ("integer", "string")
]
USERS = [(ids, order) for ids in ("integer", "text") for order in ("shuffled", "sorted")]
y, p, q, n = map(pl.col, "ypqn")


def two_models(shape):
    """The candidate is right on 87% of the rows, whether or not the baseline is."""

    def frame():
        return shape.frame().with_columns(q=_answers(shape, 1)["m0"])

    return saved(f"two-models-{shape.classes}-{shape.labels}-{shape.groups}", frame)


def users(ids, order, rows=20_000_000):
    """There are 20 rows to a user, on average."""

    def frame():
        table = Shape(rows).frame()
        table = table.with_columns(user=np.random.default_rng(1).integers(0, rows // 20, rows))
        if ids == "text":
            table = table.with_columns(user="user_" + pl.col("user").hash().cast(pl.String))
        return table.sort("user") if order == "sorted" else table

    return saved(f"users-{rows}-{ids}-{order}", frame)


def only_counting(path, columns, result, among=True):
    """The fastest group-by of each engine. `result` is an aggregate of some counts `n`."""
    sql = f"SELECT {', '.join(columns)}, count(*) AS n FROM '{path}' GROUP BY ALL"
    query = pl.scan_parquet(path).group_by(columns).agg(n=pl.len())
    return {
        "Polars": lambda: query.collect().filter(among).select(result).item(),
        "DuckDB": lambda: duckdb.sql(sql).pl().filter(among).select(result).item(),
    }


def _measure(title, ours, rivals, **options):
    took, rival, theirs = versus(ours, rivals, **options)
    row(title, ms(took), f"{ms(theirs)} ({rival})", times(theirs / took))


def comparisons():
    heading("`compare`, against only counting", "Parquet", "hitmiss, ms", "Rival, ms", "Speed")
    for shape in TWO_MODELS:
        path = two_models(shape)

        def gain(path=path, by=shape.by):
            return hm.compare(path, "y", "p", "q", by=by)["difference"][0]

        first = pl.col("g") == 0 if shape.by else pl.lit(True)
        net = (n * first * ((y == q) * 1.0 - (y == p))).sum() / (n * first).sum()
        _measure(shape, gain, only_counting(path, [*shape.by, *"ypq"], net))


def several_models():
    heading("Two files, and a leaderboard", "Parquet", "hitmiss, ms", "Rival, ms", "Speed")
    shape = Shape(10_000_000)
    old = saved("keyed-old", lambda: shape.frame().with_row_index("id"))
    new = saved(
        "keyed-new",
        lambda: _answers(shape, 1).with_row_index("id").sample(fraction=1, shuffle=True, seed=0),
    )
    join = f"SELECT a.y, p, m0, count(*) AS n FROM '{old}' a JOIN '{new}' USING (id) GROUP BY ALL"

    def fixed():
        result = hm.compare_in_detail(old, "y", "p", "m0", candidate_from=new, on="id")
        assert len(result.summary)
        return result.changes["fixed"].item()

    def by_hand():
        return duckdb.sql(join).pl().select((n * ((y == pl.col("m0")) & (y != p))).sum()).item()

    _measure("Two files of 10M rows, against a join that only counts", fixed, {"DuckDB": by_hand})

    path, names = saved("ten-models", lambda: _answers(Shape(), 10)), [f"m{i}" for i in range(10)]
    each = [pl.scan_parquet(path).select((y == pl.col(x)).mean()) for x in names]
    _measure(
        "Ten models on 20M rows, against their accuracies alone",
        lambda: hm.leaderboard(path, "y", names)["accuracy"][0],
        {"Polars": lambda: max(x.collect().item() for x in each)},
    )


def _answers(shape, models):
    def answer(seed):
        is_right = pl.Series(np.random.default_rng(seed).random(shape.rows) < 0.87)
        return pl.when(is_right).then(y).otherwise(y.shuffle(seed))

    return shape.frame().select(y, **{f"m{i}": answer(i + 1) for i in range(models)})


def clusters():
    heading("Intervals with 1M clusters", "20M rows, ids", "hitmiss, ms", "Rival, ms", "Speed")
    for ids, order in USERS:
        path = users(ids, order)

        def ours(path=path):
            result = hm.evaluate(path, "y", "p", cluster="user", confidence=0.95)
            return result.summary["accuracy"].item()

        rivals = only_counting(path, ["user", *"yp"], (n * (y == p)).sum() / n.sum())
        _measure(f"{ids}, {order}", ours, rivals)
