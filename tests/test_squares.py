"""Sums of squared weights, which the bounds of weighted metrics need."""

import json
from pathlib import Path

import polars as pl
import pytest

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_same

FRAME = oracle.predictions(1).with_columns(ww=pl.col("w") ** 2)
FIXTURES = Path(__file__).parent / "fixtures"
OUTCOMES = ("tp", "fp", "fn", "fn_abstained")


def version(path):
    return json.loads(pl.read_parquet_metadata(path)["hitmiss"])["version"]


def assert_squares(counts, frame=FRAME):
    """They are what squared weights add up to."""
    by, is_by_class = list(counts.how.by), counts.how.layout == "classes"
    expected = hm.count(frame, "y", "p", by=by, weight="ww", matrix=not is_by_class).table
    names = {f"{x}_squares": x for x in OUTCOMES} if is_by_class else {"squares": "weight"}
    assert_same(counts.table.select(*names).rename(names), expected.select(*names.values()))


@pytest.mark.parametrize("matrix", [True, False])
def test_every_engine_counts_them(source, matrix):
    counts = hm.count(**source(FRAME), by="g", weight="w", matrix=matrix)
    assert (counts.how.has_squares, counts.how.weight_kind) == (True, "sampling")
    assert_squares(counts)
    assert_squares(counts.roll_up().by_class())


@pytest.mark.parametrize("matrix", [True, False])
def test_frequencies_have_none(source, matrix):
    counts = hm.count(**source(FRAME), weight="w", weight_kind="frequency", matrix=matrix)
    assert not counts.how.has_squares
    assert not any("squares" in name for name in counts.table.columns)


@pytest.mark.parametrize("engine", ["auto", "polars"])
def test_with_many_classes(tmp_path, as_if_big, engine):
    frame = oracle.predictions(2, rows=70_000, classes=3).with_columns(
        pl.col("y", "p") + pl.int_range(pl.len()) % 600, ww=pl.col("w") ** 2
    )
    frame.write_parquet(path := tmp_path / "many.parquet")
    for options in ({}, {"score": "ww", "positive": 5}):
        result = hm.evaluate(path, "y", "p", weight="w", engine=engine, **options)
        assert result.counts.how.layout == "classes"
        assert_squares(result.counts, frame)


def test_folding_in_polars(monkeypatch):
    monkeypatch.setattr("hitmiss.tally.choice.MOST_PAIRS", 0)
    assert_squares(hm.count(FRAME, by="h", weight="w").by_class())


def test_from_text(tmp_path):
    FRAME.write_csv(path := tmp_path / "rows.csv")
    assert_squares(hm.count(path, by="g", weight="w"))


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_squares_that_no_float_holds_are_left_out(source, scale):
    counts = hm.count(**source(FRAME.with_columns(pl.col("w") * scale)), weight="w")
    assert not counts.how.has_squares
    assert_same(hm.evaluate(counts).summary, hm.evaluate(FRAME, weight="w").summary)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 1),
        ({"matrix": False}, 1),
        ({"weight": "w"}, 2),
        ({"weight": "w", "matrix": False}, 2),
        ({"weight": "w", "weight_kind": "frequency"}, 2),
        ({"cluster": "h"}, 2),
    ],
)
def test_a_file_has_the_oldest_version_that_holds_it(tmp_path, options, expected):
    (counts := hm.count(FRAME, by="g", **options)).save(path := tmp_path / "counts.parquet")
    assert version(path) == expected
    loaded = hm.count(path)
    assert loaded.how == counts.how
    assert_same(loaded.table, counts.table)


@pytest.mark.parametrize("matrix", [True, False])
@pytest.mark.parametrize("name", ["squares", "cluster", "tp_squares", "Squares"])
def test_a_group_may_have_the_name_of_a_new_column(tmp_path, name, matrix):
    frame = FRAME.with_columns(pl.col("g").alias(name), _squares="h")
    options = {"by": [name, "_squares"], "weight": "w"}
    counts = hm.count(frame, **options, matrix=matrix, cluster="ww" if matrix else None)
    counts.save(path := tmp_path / "counts.parquet")
    assert_same(hm.evaluate(path).summary, hm.evaluate(frame, **options).summary)
    assert_same(hm.count(path).table, counts.table)


@pytest.mark.parametrize("kind", ["sampling", "frequency"])
def test_version_1_merges_with_either_kind(tmp_path, kind):
    old = FIXTURES / "v1_groups_with_new_names.parquet"
    rows = pl.DataFrame({"y": ["a"], "p": ["b"], "squares": [4], "cluster": ["x"], "w": [2.0]})
    new = hm.count(rows, by=["squares", "cluster"], weight="w", weight_kind=kind)
    new.save(path := tmp_path / "new.parquet")
    total = hm.count([old, path])
    assert (total.how.has_squares, total.how.weight_kind) == (False, kind)
    assert total.table.rows() == [(4, "x", "a", "a", 1, 0.5), (4, "x", "a", "b", 2, 5.0)]
    total.save(path := tmp_path / "total.parquet")
    assert version(path) == (1 if kind == "sampling" else 2)


def test_version_2_files_open():
    """These files are never made again: every later release must read them as they are."""
    classes = hm.count(FIXTURES / "v2_classes_weighted.parquet").table
    assert classes.select("label", "fn", "fn_squares").rows() == [("a", 3, 9), ("b", 0, 0)]
    clustered = hm.count(FIXTURES / "v2_clustered.parquet")
    assert clustered.cells.sort("truth", "prediction")["squares"].to_list() == [5, 9, 16]
    assert clustered.units().sum(axis=1).tolist() == [4, 6]
    paired = hm.count(FIXTURES / "v2_paired.parquet")
    assert paired.table.rows() == [("a", "a", "a", 2), ("a", "b", "a", 1), ("b", "b", "a", 1)]


def test_kinds_of_weights():
    sampled, repeated = (hm.count(FRAME, weight="w", weight_kind=x) for x in (None, "frequency"))
    assert hm.evaluate(sampled, weight_kind="frequency").counts.how.weight_kind == "frequency"
    assert hm.evaluate(repeated).counts.how.weight_kind == "frequency"
    with pytest.raises(hm.HitmissError, match="differ in kind of weights"):
        sampled + repeated
    for unweighted in (FRAME, hm.count(FRAME)):
        with pytest.raises(hm.HitmissError, match="weight_kind"):
            hm.evaluate(unweighted, weight_kind="frequency")
