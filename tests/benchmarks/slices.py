"""A search of 10 features at depth 2: against sliceline, and on more rows than fit in memory."""

import os

import numpy as np
import polars as pl

import hitmiss as hm
from tests.benchmarks.data import FOLDER, saved
from tests.benchmarks.harness import alone, heading, ms, race, row, times
from tests.stats.slice_search import FEATURES, features, planted

ROWS = 10**6


def _without_noise():
    """Each row ten times, with exactly its share of errors. Copies would make noise significant."""
    rows = planted("Two words", seed=0, rows=ROWS // 10, table=features).join(
        pl.DataFrame({"copy": range(10)}), how="cross"
    )
    is_wrong = pl.col("copy") <= pl.col("planted")
    return rows.with_columns(p=pl.col("y") + is_wrong).sample(fraction=1, shuffle=True, seed=0)


def slices():
    from sliceline.slicefinder import Slicefinder

    frame = planted("Two words", seed=0, rows=ROWS, table=features)

    def ours():
        return hm.find_slices(frame, "y", "p", features=FEATURES)["rows"][0]

    def theirs():
        """It takes only categories, so each number goes in ten bins.

        With a lower `alpha`, it finds no slice as small as this one.
        """
        codes = frame.select(
            pl.col("^word_.*$").rank("dense"), pl.col("^number_.*$").rank() * 10 // (ROWS + 1)
        )
        errors = (frame["y"] != frame["p"]).cast(pl.Float64).to_numpy()
        finder = Slicefinder(alpha=0.999, k=1, max_l=2, min_sup=100, verbose=False)
        finder.fit(codes.cast(pl.Int64).to_numpy(), errors)
        return int(finder.top_slices_statistics_[0]["slice_size"])

    heading("1M rows in memory", "Search", "hitmiss, ms", "sliceline, ms", "Speed")
    (own, found), (other, rival) = race({"run": ours}, rounds=3), race({"run": theirs}, rounds=1)
    np.testing.assert_array_equal([found["run"], rival["run"]], frame["planted"].sum())
    row("5 words and 5 numbers", ms(own["run"]), ms(other["run"]), times(other["run"] / own["run"]))

    heading("From Parquet, in a process of its own", "Rows", "Peak, MB", "Seconds")
    path = saved("slices-exact-1m", _without_noise)
    for files in (10, 100):
        (folder := FOLDER / f"slices-exact-{files}m").mkdir(exist_ok=True)
        for link in (folder / f"{i}.parquet" for i in range(files)):
            if not link.exists():
                os.link(path, link)
        megabytes, seconds = alone(f"hm.find_slices({str(folder)!r}, features={FEATURES})")
        row(f"{files}M", f"{megabytes:,.0f}", f"{seconds:.1f}")
    too_large = f"hm.find_slices({str(folder)!r}, features={FEATURES}, by='number_0')"
    megabytes, seconds = alone(
        f"try: {too_large}\nexcept hm.HitmissError as error: assert 'would try' in str(error)"
    )
    row(f"{files}M, refused for its groups", f"{megabytes:,.0f}", f"{seconds:.1f}")
