"""The Polars engine counts few rows at once, and streams more."""

import polars as pl
import pytest

import hitmiss as hm
from hitmiss.engines import polars as engine
from tests import oracle
from tests.oracle import assert_rows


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
    frame = oracle.predictions(1, rows)
    frame.select(*columns).write_parquet(path := tmp_path / "t.parquet")
    assert_rows(hm.evaluate(path).per_class, oracle.per_class(frame), ["label", *oracle.COUNTS])
    assert bool(at_once) == is_few
