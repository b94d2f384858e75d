"""What it costs to count at a chosen threshold, and to rename classes."""

from functools import partial

import polars as pl

import hitmiss as hm
from tests.benchmarks.data import Shape, saved, scores
from tests.benchmarks.harness import heading, ms, race, row


def decisions():
    heading("`evaluate` on 10M rows of Parquet", "Option", "Without, ms", "With, ms")
    ranked = saved("scores-weighted-10m", lambda: scores(10**7).with_columns(w=1 + pl.col("g") % 3))
    best = partial(hm.evaluate, ranked, score="s", positive=1, optimize="f1")
    for title, options in {
        "": {},
        ", 100 groups": {"by": "g"},
        ", weights": {"weight": "w"},
        ", weights, 100 groups": {"weight": "w", "by": "g"},
    }.items():
        given, chosen = partial(best, threshold=0.5, **options), partial(best, **options)
        _side_by_side(f"Label metrics at the chosen threshold{title}", given, chosen)
    plain = partial(hm.evaluate, Shape(10**7, labels="string").parquet())
    _side_by_side("`relabel`, 10 classes", plain, partial(plain, relabel={"1_class": "2_class"}))


def _side_by_side(title, without, with_it):
    seconds, _ = race({"without": without, "with": with_it}, rounds=3, budget=2)
    row(title, *map(ms, seconds.values()))
