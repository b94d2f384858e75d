"""Counting once, merging, and scoring later."""

import json
from pathlib import Path

import duckdb
import polars as pl
import pytest

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_rows, assert_same, spelled

FRAME = oracle.predictions(0, text=True).sort("y")  # so that each shard lacks some classes
FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("weight", [None, "w"])
def test_saved_shards_equal_one_pass(source, tmp_path, weight):
    for i, shard in enumerate(FRAME.iter_slices(45)):
        by = ["g", "h"][:: 1 - 2 * (i % 2)]
        hm.count(**source(shard), by=by, weight=weight, matrix=i != 1).save(
            tmp_path / f"{i}.parquet"
        )
    for by in (None, ["h"], []):
        groups = ["g", "h"] if by is None else by
        result = hm.evaluate(tmp_path, by=by)
        assert_same(result.summary, hm.summary(FRAME, "y", "p", by=groups, weight=weight))
        assert_same(result.per_class, hm.per_class(FRAME, "y", "p", by=groups, weight=weight))


def test_adding_batch_after_batch():
    total = hm.count(FRAME.clear(), by="g")
    for batch in FRAME.iter_slices(7):
        total += hm.evaluate(batch, by="g", matrix=True).counts
    assert_same(hm.evaluate(total).confusion_matrix, hm.confusion_matrix(FRAME, "y", "p", by="g"))


def test_shards_of_text_merge_like_the_whole(tmp_path):
    shards = {"a.csv": "1,1.0,7\n2,2,7.0\n", "b.csv": "1,word,x\n2.0,2,7\n", "c.csv": ",1,\n"}
    for name, rows in shards.items():
        (tmp_path / name).write_text(f"y,p,g\n{rows}")
    merged = hm.evaluate([hm.count(tmp_path / name, by="g") for name in shards])
    assert_same(merged.per_class, hm.evaluate(tmp_path, by="g").per_class)


def test_shards_at_a_threshold_merge_when_one_has_only_positives(tmp_path):
    frame, options = (
        spelled("aabb", "aabb", s=[0.9, 0.1, 0.8, 0.2]),
        {"score": "s", "positive": "a", "threshold": 0.5},
    )
    for i, shard in enumerate(frame.iter_slices(2)):
        hm.count(shard, "y", **options).save(tmp_path / f"{i}.parquet")
    assert_same(hm.evaluate(tmp_path).per_class, hm.evaluate(frame, "y", **options).per_class)
    assert hm.evaluate(tmp_path).per_class["label"].to_list() == ["a", "b"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: hm.count(FRAME, by="h"), "differ in groups"),
        (lambda: hm.count(FRAME, weight="w"), "differ in weighting"),
        (
            lambda: hm.count(FRAME, "y", score="w", positive="2c", threshold=0.5),
            "differ in threshold",
        ),
        (lambda: hm.count(FRAME, "p", "y"), "differ in columns"),
        (lambda: hm.count(oracle.predictions(0)), "one is text and the other is numbers"),
    ],
)
def test_incompatible_counts(tmp_path, other, message):
    hm.count(FRAME).save(tmp_path / "a.parquet")
    other().save(tmp_path / "b.parquet")
    with pytest.raises(hm.HitmissError, match=rf"a\.parquet.*b\.parquet.*{message}"):
        hm.evaluate(tmp_path)


@pytest.mark.parametrize("order", [1, -1])
def test_counts_do_not_mix_with_rows(tmp_path, engine, order):
    hm.count(FRAME).save(counts := tmp_path / "counts.parquet")
    FRAME.select(truth="y", prediction="p", rows=pl.lit(1, pl.Int64)).write_parquet(
        rows := tmp_path / "rows.parquet"
    )
    with pytest.raises(hm.HitmissError, match="but others hold"):
        hm.evaluate([counts, rows][::order], engine=engine)


def test_a_newer_version_is_refused(tmp_path):
    metadata = {"hitmiss": json.dumps({"version": 3})}
    pl.DataFrame({"anything": [1]}).write_parquet(path := tmp_path / "t.parquet", metadata=metadata)
    with pytest.raises(hm.HitmissError, match=r"format version 3.*Upgrade"):
        hm.evaluate(path)


def test_version_1_files_open():
    """These files are never made again: every later release must read them as they are."""
    expected = [
        {"g": "x", "rows": 3, "abstained": 1, "accuracy": 1 / 3},
        {"g": None, "rows": 1, "unlabelled": 1},
    ]
    assert_rows(hm.evaluate(FIXTURES / "v1_pairs.parquet").summary, expected)
    weighted = hm.evaluate(FIXTURES / "v1_classes_weighted.parquet").per_class
    assert weighted.select("label", "tp", "fp", "fn").rows() == [("a", 1, 0, 2), ("b", 5, 2, 3)]
    assert_rows(
        hm.evaluate(FIXTURES / "v1_threshold.parquet").summary, [{"precision": 0.5, "recall": 0.5}]
    )
    assert duckdb.sql(f"SELECT sum(rows) FROM '{FIXTURES}/v1_pairs.parquet'").fetchall() == [(5,)]


def test_counts_are_exact_past_32_bits():
    total = hm.count(spelled("1111000100", "1111000011"))
    for _ in range(30):
        total += total
    result = hm.evaluate(total, metrics="mcc")
    assert result.per_class["tp"].to_list() == [3 * 2**30, 4 * 2**30]
    assert result.summary["mcc"].item() == pytest.approx(0.408248, abs=1e-6)
