"""NaN in Parquet, whose statistics leave it out, through everything that reads the file."""

import math

import duckdb
import polars as pl
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import hitmiss as hm
from tests import doors
from tests.oracle import assert_rows

NAN = math.nan
ROWS = pl.DataFrame(
    {
        "y": [1, 0, 1, 0],
        "s": [0.9, 0.1, NAN, 0.2],
        "other": [0.1, 0.9, 0.3, 0.8],
        "one": [1.0, 1.0, NAN, 1.0],
    }
)


@pytest.fixture(params=["pyarrow", "polars"])
def path(request, tmp_path):
    frame = pl.concat([ROWS] * 70_000, rechunk=True)
    if request.param == "pyarrow":
        pq.write_table(frame.to_arrow(), tmp_path / "t.parquet")
    else:
        frame.write_parquet(tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


@pytest.fixture(params=["auto", "polars", "duckdb", "relation", "connection", "dataset"])
def source(request, path):
    with duckdb.connect() as db:
        yield {
            "relation": {"source": db.read_parquet(str(path))},
            "connection": {"source": f"FROM '{path}'", "connection": db},
            "dataset": {"source": pyarrow.dataset.dataset(path)},
        }.get(request.param, {"source": path, "engine": request.param})
        assert db.sql("SELECT current_setting('parquet_can_have_nan')").fetchall() == [(False,)]


@pytest.fixture
def in_place(duck, path, monkeypatch):
    """DuckDB, reading the file where a door would load a table."""
    duck.connection.execute(f"CREATE OR REPLACE VIEW in_place AS FROM '{path}'")
    monkeypatch.setattr(duck, "load", lambda frame: "in_place")
    return duck


def test_a_batch_job(source):
    def summary(truth="y", **options):
        return hm.evaluate(**source, truth=truth, **options).summary

    expected = {"accuracy": 0.75, "abstained": 70_000}
    assert_rows(summary(score="s", positive=1), [expected | {"roc_auc": 0.5, "brier": None}])
    assert_rows(summary(score={1: "s", 0: "other"}), [{"accuracy": 0.75, "roc_auc_macro": 0.75}])
    assert_rows(summary(prediction="one"), [expected | {"accuracy": 0.25}])
    assert_rows(summary("one", prediction="y"), [{"unlabelled": 70_000, "accuracy": 1 / 3}])
    for where in ("isnan(s)", "one <> 1", "s > 1"):
        assert_rows(summary(prediction="y", where=where), [{"rows": 70_000}])
    with pytest.raises(hm.HitmissError, match="negative weight"):
        summary(prediction="y", weight="one")


def test_a_filter_on_a_dataset(path):
    rows = pyarrow.dataset.dataset(path)
    assert hm.evaluate(rows, "y", "y", where=pl.col("s") > 1).summary["rows"].item() == 70_000


@pytest.mark.parametrize("door", [doors.select, doors.table_macro, doors.aggregate_macro])
def test_sql(in_place, door):
    def check(verb, truth, second, expected, **options):
        found = door(in_place)(verb, ROWS, truth, second, metrics=list(expected), **options)
        assert_rows(found, [expected])

    check("score_summary", "y", "s", {"roc_auc": 0.5, "brier": None}, positive=1)
    check("summary", "y", "one", {"accuracy": 0.25, "recall_macro": 0.25})
    check("summary", "y", "one", {"tp": 70_000, "fn": 70_000}, positive=1)
    check("summary", "one", "y", {"accuracy": 1 / 3, "recall_macro": 1 / 6})
    with pytest.raises(duckdb.Error, match="negative weight"):
        check("summary", "y", "y", {"accuracy": 1}, weight="one")
    with pytest.raises(duckdb.Error, match="negative weight"):
        check("score_summary", "y", "s", {"roc_auc": 1}, positive=1, weight="one")


def test_predictions_made_in_sql(in_place):
    classes = {1: "s", 0: "other"}
    queries = [
        hm.to_sql("summary", "in_place", "y", "s", positive=1, threshold=0.5),
        hm.to_sql("summary", "in_place", "y", classes),
        hm.to_sql("top_k_accuracy", "in_place", "y", classes, k=1),
        "SELECT hm_accuracy(y, hm_at_threshold(s, 0.5, 1, 0)) AS accuracy FROM in_place",
        "SELECT hm_accuracy(y, hm_argmax([s, other], [1, 0])) AS accuracy FROM in_place",
        "SELECT hm_top_k_accuracy(y, [s, other], [1, 0], 1) AS accuracy FROM in_place",
    ]
    found = [in_place.query(sql).select(pl.col("^.*accuracy$")).item() for sql in queries]
    assert found == [0.75] * len(queries)
