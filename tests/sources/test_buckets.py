"""Time buckets, as the native engine counts them."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from hitmiss.sources import batches
from tests import oracle
from tests.conformance import routes

EVERY = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}
DAY = 86_400_000


def timed(rows, days, dtype=None, missing=0.0):
    """Times on both sides of 1970, many of them on the edge of an hour."""
    random = np.random.default_rng(0)
    ticks = random.integers(-days * DAY // 2, days * DAY // 2, rows)
    ticks[::3] = ticks[::3] // 3_600_000 * 3_600_000 - random.integers(0, 2, len(ticks[::3]))
    t = pl.when(pl.Series(random.random(rows) >= missing)).then(pl.Series(ticks))
    t = t.cast(pl.Datetime("ms")).cast(dtype or pl.Datetime("us"))
    return oracle.predictions(0, rows).with_columns(t=t)


def check(source, frame, *units, engine="native"):
    result = hm.evaluate(source, by=[f"t:{unit}" for unit in units], weight="w")
    assert result.plan.engine == engine
    in_utc = pl.col("t").cast(pl.Datetime("us"))
    by = [
        in_utc.dt.truncate(EVERY[x]).cast(pl.Datetime if x == "hour" else pl.Date).alias(f"t_{x}")
        for x in units
    ]
    expected = hm.per_class(frame, "y", "p", by=by, weight="w")
    assert_frame_equal(result.per_class, expected, rel_tol=1e-10)


@pytest.mark.parametrize("unit", EVERY)
@pytest.mark.parametrize("kind", ["pyarrow", "polars", "duckdb", "frame"])
@pytest.mark.parametrize(
    "dtype", [pl.Datetime("ms"), pl.Datetime("ns", "Asia/Kolkata"), pl.Date], ids=str
)
def test_every_unit_of_every_type(tmp_path, monkeypatch, as_if_big, unit, kind, dtype):
    monkeypatch.setattr("hitmiss.sources.kinds.frames.FEW_ROWS", -1)
    frame = timed(1000, 90, dtype, missing=0.1)
    check(routes.stored(frame, kind, tmp_path), frame, unit)


def test_months_that_are_far_apart(tmp_path, as_if_big):
    frame = timed(100, 90_000)
    check(routes.stored(frame, "pyarrow", tmp_path), frame, "month")


@pytest.mark.parametrize(
    ("units", "options", "is_skipped"),
    [
        (["day"], {}, True),
        (["month", "week"], {"coerce_timestamps": "ms"}, True),
        (["day", "hour"], {}, False),
        (["day"], {"write_statistics": False}, False),
        (["day"], {"use_deprecated_int96_timestamps": True}, False),
    ],
)
@pytest.mark.parametrize("dtype", [pl.Datetime("ns"), pl.Datetime("us", "UTC")], ids=str)
def test_a_row_group_within_one_bucket_is_not_read(
    tmp_path, monkeypatch, as_if_big, units, options, is_skipped, dtype
):
    skipped, repeated = [], batches.repeated
    monkeypatch.setattr(batches, "repeated", lambda *x: skipped.append(x) or repeated(*x))
    frame = timed(120_000, 4, dtype, missing=0.001).sort("t")
    pq.write_table(frame.to_arrow(), path := tmp_path / "t.parquet", 9000, **options)
    check(path, frame, *units)
    assert bool(skipped) == is_skipped


def test_files_of_different_units_are_handed_over(tmp_path, as_if_big):
    frame = timed(100, 9)
    frame.write_parquet(tmp_path / "a.parquet")
    frame.cast({"t": pl.Datetime("ms")}).write_parquet(tmp_path / "b.parquet")
    check(tmp_path, pl.concat([frame] * 2), "day", engine="polars")


def test_a_column_of_no_times(tmp_path, as_if_big):
    frame = timed(100, 9, missing=1)
    for unit in EVERY:
        check(routes.stored(frame, "pyarrow", tmp_path), frame, unit)
