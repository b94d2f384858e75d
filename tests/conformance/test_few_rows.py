"""The Polars engine counts few rows at once, and streams the rest."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from hitmiss.engines import polars as engine
from tests import oracle
from tests.oracle import assert_rows, assert_same, spelled


@pytest.fixture
def at_once(monkeypatch):
    """Has an item for each time that rows were counted without streaming."""
    calls, count = [], engine._pairs_of_few
    monkeypatch.setattr(engine, "_pairs_of_few", lambda *x: calls.append(x) or count(*x))
    return calls


@pytest.mark.parametrize("more", [0, 1])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_either_side_of_the_limit(at_once, more, weight, missing):
    frame = oracle.predictions(0, engine.FEW_ROWS + more, text=True, missing=missing)
    result = hm.evaluate(frame, by="g", weight=weight)
    expected = oracle.per_class(frame, ["g"], weight)
    assert_rows(result.per_class, expected, ["g", "label", "tp", "fp", "fn", "f1"])
    assert result.counts.table["rows"].dtype == pl.Int64
    assert bool(at_once) != bool(more)


@pytest.mark.parametrize(
    ("rows", "columns", "is_few"),
    [(100, "ypw", True), (10_000, "ypw", False), (engine.FEW_ROWS + 1, "yp", False)],
)
def test_a_file_is_read_at_once_only_if_it_is_tiny(at_once, tmp_path, rows, columns, is_few):
    frame = oracle.predictions(1, rows, text=True)
    frame.select(*columns).write_parquet(path := tmp_path / "t.parquet")
    assert_rows(hm.evaluate(path).per_class, oracle.per_class(frame), ["label", *oracle.COUNTS])
    assert bool(at_once) == is_few


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (pl.Int8, -126, 127),
        (pl.Int8, -127, 127),
        (pl.UInt16, 65_530, 65_535),
        (pl.Int64, -(2**61) - 3, -(2**61) + 3),
        (pl.Int64, 0, 2**16),
        (pl.UInt64, 2**64 - 2, 2**64 - 1),
        (pl.Int128, 0, 1),
    ],
)
@pytest.mark.parametrize("alike", [0, 2000])
def test_the_ends_of_a_range(dtype, low, high, alike):
    ends = {"y": [low, high, high, None], "p": [high, high, None, low]}
    frame = pl.DataFrame(
        {k: [low] * alike + x for k, x in ends.items()}, dict.fromkeys("yp", dtype)
    )
    result = hm.evaluate(frame)
    assert_same(result.per_class, hm.per_class(frame, "y", "p"))
    assert result.per_class["label"].dtype == dtype


@pytest.mark.parametrize("dtype", [pl.Categorical(pl.Categories("few")), pl.Enum(["b", "a"])])
def test_codes_stand_for_their_values(dtype):
    frame = spelled("aab_b", "ab_ba", g=[True, False, None, True, True], day=[3, -1, 3, None, 3])
    frame = frame.cast({"y": dtype, "p": dtype, "day": pl.Date})
    by = ["g", "day"]
    assert_frame_equal(hm.evaluate(frame, by=by).per_class, hm.per_class(frame, "y", "p", by=by))


@pytest.mark.parametrize("weights", [[-1, 2], [None, 2], [float("nan"), 2], [1e308, 1e308]])
def test_bad_weights_of_few_rows(weights):
    frame = pl.DataFrame({"y": [1, 1], "p": [0, 0], "w": pl.Series(weights, dtype=pl.Float64)})
    with pytest.raises(hm.HitmissError, match='"w"'):
        hm.evaluate(frame, weight="w")
