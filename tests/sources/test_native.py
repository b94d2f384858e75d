"""The native engine's ways of adding rows up."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from hitmiss.engines.native import dense, histograms
from tests import oracle
from tests.sources.test_parquet import check


@pytest.fixture(autouse=True)
def frames_are_big(monkeypatch):
    monkeypatch.setattr("hitmiss.sources.kinds.frames.FEW_ROWS", 0)


@pytest.mark.parametrize("classes", [2, 9, 30, 300])
@pytest.mark.parametrize("order", ["w", "y"])
@pytest.mark.parametrize("setting", ["usual", "without SciPy's loop", "over 32 bits"])
def test_few_or_many_cells_in_any_order(monkeypatch, classes, order, setting):
    if setting == "without SciPy's loop":
        monkeypatch.setattr(histograms, "_scipy_loop", lambda: None)
    if setting == "over 32 bits":
        monkeypatch.setattr(dense, "_MOST_NARROW_ROWS", 280_000)
    frame = oracle.predictions(0, 600_001, classes).with_columns((pl.col("y", "p") + 4) // 3)
    frame = frame.sort(order)
    check(frame, frame, "native")
    check(frame, frame, "native", by="h", weight="w")


@pytest.mark.parametrize("classes", [14, 15, 16, 254, 255, 256, 65_534, 65_535, 65_536])
def test_both_sides_of_each_width_of_code(classes):
    ids = np.arange(70_000)
    frame = pl.DataFrame({"y": ids % classes, "p": np.where(ids % 3, ids, ids // 3) % classes})
    frame = frame.with_columns(p=pl.when(pl.int_range(pl.len()) % 11 > 0).then("p"))
    check(frame, frame, "native", matrix=classes < 1000)


@pytest.mark.parametrize("hidden", [0, 7, -(2**63), 10**15])
@pytest.mark.parametrize("spread", [1, 10**9])
def test_what_stands_in_a_null_slot_is_no_class(hidden, spread):
    values = (np.arange(1003) % 3 + 5) * spread
    is_null = np.arange(1003) % 5 == 0
    bits = pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    data = pa.py_buffer(np.where(is_null, hidden, values))
    holed = pl.Series(pa.Array.from_buffers(pa.int64(), 1003, [bits, data]))
    frame = pl.DataFrame({"y": holed[3:], "p": holed[:-3], "g": holed[1:-2]})
    check(frame, frame, "native", by="g", matrix=True)
