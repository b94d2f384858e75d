"""A batch job with scores: against libraries that give only the AUC, and as the rows grow."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import rapidstats.metrics as rs
import scors
from sklearn import metrics as sk

import hitmiss as hm
from tests.benchmarks.data import FOLDER, saved, scores
from tests.benchmarks.harness import alone, heading, row, times
from tests.benchmarks.libraries import against, start

EVERY_TABLE = {"score": "s", "positive": 1, "optimize": "f1"}
M = 1_000_000


def wide(rows=50_000, classes=1000):
    random = np.random.default_rng(0)
    truth, odds = random.integers(0, classes, rows), random.random((rows, classes))
    odds[np.arange(rows), truth] += random.random(rows)
    return pl.DataFrame(odds / odds.sum(1, keepdims=True), orient="row").with_columns(y=truth)


def batch_scores():
    start("`evaluate` with scores, from Parquet")
    frame = pl.read_parquet(path := saved("scores-20m", lambda: scores(20 * M)))
    actual, score = frame["y"].cast(pl.UInt8).to_numpy(), frame["s"].to_numpy()
    against(
        "Every table and the best threshold, 20M rows",
        lambda: hm.evaluate(path, "y", **EVERY_TABLE).summary["roc_auc"].item(),
        {
            "rapidstats": lambda: rs.roc_auc(frame["y"], frame["s"]),
            "scors": lambda: scors.roc_auc(actual, score),
        },
        rounds=3,
        budget=20,
    )
    frame = pl.read_parquet(path := saved("scores-wide", wide))
    columns, matrix = dict(enumerate(frame.columns[:-1])), frame.drop("y").to_numpy(order="c")
    against(
        "1,000 score columns, 50,000 rows",
        lambda: hm.evaluate(path, "y", score=columns).summary["roc_auc_macro"].item(),
        {"scikit-learn": lambda: sk.roc_auc_score(frame["y"], matrix, multi_class="ovr")},
        rounds=2,
    )


def files(millions):
    """So many million distinct scores, in files of 2M, with groups, weights and tied scores."""
    (folder := FOLDER / "many-scores").mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{i:03}.parquet" for i in range(millions // 2)]
    for i, path in enumerate(paths):
        if not path.exists():
            weights = pl.Series(np.random.default_rng(i).random(2 * M), dtype=pl.Float32)
            frame = scores(2 * M, seed=i).with_columns(w=weights, tied=pl.col("s").round(3))
            frame.write_parquet(draft := path.with_suffix(".draft"), compression="snappy")
            draft.rename(path)
    return list(map(os.fspath, paths))


def _paired(rows, seed=0):
    """A second model `t`, which is about as good."""
    frame, noise = scores(rows, seed), np.random.default_rng([seed, 1]).normal(0, 0.001, rows)
    return frame.select("y", "s", t=(pl.col("s") + pl.Series(noise)).abs() / 1.01)


def paired_scores():
    from MLstatkit import Delong_test

    start("DeLong's paired test, 1M rows in memory")
    frame, columns = _paired(M), {"baseline_score": "s", "candidate_score": "t", "positive": 1}
    arrays = [x.to_numpy() for x in frame]
    for work, metrics in (("The AUC", "roc_auc"), ("All four metrics, against the AUC", None)):
        against(
            work,
            lambda metrics=metrics: round(
                hm.compare(frame, "y", metrics=metrics, **columns)["p_value"][0], 6
            ),
            {"MLstatkit": lambda: round(Delong_test(*arrays)[1], 6)},
            rounds=2,
        )
    heading("Paired tests of 100M rows, from Parquet", "Metrics", "Bytes a row", "Seconds")
    paths = [os.fspath(saved(f"paired-{i}", lambda i=i: _paired(10 * M, i))) for i in range(10)]
    for name, metrics in (("The AUC", "roc_auc"), ("All four", None)):
        size, took = alone(f"hm.compare({paths!r}, 'y', metrics={metrics!r}, **{columns!r})")
        row(name, f"{size / 100:.1f}", f"{took:.0f}")


def repeated(paths, copies):
    links = [(path, f"{path}.{i}.parquet") for path in paths for i in range(copies)]
    for path, link in links:
        if not Path(link).exists():
            Path(link).hardlink_to(path)
    return [link for _, link in links]


def _job(paths, rounds=2, **options):
    """The most megabytes and the least seconds of some fresh processes."""
    options = EVERY_TABLE | options
    code = (
        "import numpy; start = time.perf_counter()\n"
        f"result = hm.evaluate({paths!r}, 'y', **{options!r})\n"
        "assert abs(result.summary['roc_auc'].mean() - 0.85558) < 2e-3"  # Phi(1.5 / sqrt(2))
    )
    megabytes, seconds = zip(*(alone(code) for _ in range(rounds)), strict=True)
    return max(megabytes), min(seconds)


def growth():
    columns = ("MB", "Seconds", "Over 20M", "With `where`: MB", "Seconds")
    heading("Every table of scores as the rows grow", "Distinct scores", *columns)
    _, usual = _job(files(20), rounds=3)
    for millions in (2, 10, 20, 24, 26, 50, 100, 200):
        (size, took), filtered = _job(files(millions)), _job(files(millions), where="g >= 0")
        cells = f"{size:.0f}", f"{took:.2f}", times(took / usual), f"{filtered[0]:.0f}"
        row(f"{millions}M", *cells, f"{filtered[1]:.2f}")


def beyond_memory():
    heading("Every table of scores, beyond memory", "Rows", "MB", "Seconds")
    paths = files(200)
    jobs = {
        "200M, with weights": (paths, {"weight": "w"}),
        "200M, in 100 groups": (paths, {"by": "g"}),
        "200M, with both": (paths, {"weight": "w", "by": "g"}),
        "200M, of 1,001 distinct scores": (paths, {"score": "tied"}),
        "200M, with `bins=1000`": (paths, {"bins": 1000}),
        "1B, each score five times": (repeated(paths, 5), {}),
    }
    for name, (paths, options) in jobs.items():
        size, took = _job(paths, rounds=1, **options)
        row(name, f"{size:.0f}", f"{took:.1f}")
