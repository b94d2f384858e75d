"""A type that has an order of its own gives the classes their places."""

import duckdb
import pandas as pd
import pytest

import hitmiss as hm

SCALE = ["low", "mid", "high", "top"]
ROWS = pd.DataFrame({"y": ["low", "high", "mid"], "p": ["high", "high", None]})
ORDERED = ROWS.astype(pd.CategoricalDtype(SCALE, ordered=True))


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
@pytest.mark.parametrize("kind", ["pandas", "relation", "file"])
def test_in_a_batch_job(kind, engine, tmp_path):
    with duckdb.connect(path := tmp_path / "grades.duckdb") as db:
        db.from_df(ORDERED).create("grades")
    source = {"pandas": ORDERED, "relation": duckdb.connect().from_df(ORDERED), "file": path}[kind]
    result = hm.evaluate(source, "y", "p", metrics="mean_absolute_error", engine=engine)
    assert result.summary["mean_absolute_error"].item() == pytest.approx(4 / 3)
    assert result.per_class["label"].to_list() == SCALE[:3]


def test_a_categorical_is_a_scale_only_if_it_is_ordered():
    assert hm.summary(ORDERED, "y", "p", metrics="within_one")["within_one"][0] == 1 / 3
    with pytest.raises(hm.HitmissError, match="no distances"):
        hm.summary(ROWS.astype(pd.CategoricalDtype(SCALE)), "y", "p", metrics="within_one")
