"""Counts of a baseline and a candidate: saved, merged, and as arrays."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_same

FRAME = oracle.predictions(5, rows=400, text=True).with_columns(
    q=pl.when(pl.col("h") == 0).then("y").otherwise(pl.col("p").shuffle(0)),
    user=pl.int_range(pl.len()) % 50,
)
PAIR = {"baseline": "p", "candidate": "q"}
# Bounds take slopes by small steps, which magnify the rounding of sums of weights.
CLOSE = {"rel_tol": 1e-9, "abs_tol": 1e-9}


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "user"}], ids=str)
def test_saved_shards_equal_one_pass(source, tmp_path, options):
    for i, shard in enumerate(FRAME.sort("y").iter_slices(150)):
        hm.count(**source(shard), **PAIR, by="g", **options).save(tmp_path / f"{i}.parquet")
    assert_same(hm.count(tmp_path).table, hm.count(FRAME, **PAIR, by="g", **options).table)
    for by in ("g", []):
        whole = hm.compare(FRAME, "y", "p", "q", by=by, **options)
        assert_frame_equal(hm.compare(tmp_path, by=by), whole, **CLOSE)


def test_a_comparison_has_its_counts(tmp_path):
    result = hm.compare_in_detail(FRAME, "y", "p", "q", weight="w", cluster="user")
    result.counts.save(path := tmp_path / "counts.parquet")
    assert_frame_equal(hm.compare_in_detail(path).per_class, result.per_class, **CLOSE)


def test_counts_of_the_wrong_kind():
    paired, plain = hm.count(FRAME, **PAIR), hm.count(FRAME)
    for run, message in (
        (lambda: hm.evaluate(paired), "Give them to `compare`"),
        (lambda: hm.compare(plain), "needs both predictions"),
        (lambda: hm.compare(plain, "y", "p", "q"), "needs both predictions"),
        (lambda: hm.compare(paired, "y", "q", "p"), 'counts of "p", not of "q"'),
        (lambda: paired + plain, "differ in baseline"),
        (lambda: hm.count(FRAME, **PAIR, matrix=False), "keep their pairs"),
    ):
        with pytest.raises(hm.HitmissError, match=message):
            run()


@pytest.mark.parametrize("named", [(), ("2c", "unseen")])
@pytest.mark.parametrize("by", [[], ["g", "h"], ["w"]], ids=str)
@pytest.mark.not_native
def test_each_cell_has_the_rows_of_its_classes(source, by, named):
    counts = hm.count(**source(FRAME), **PAIR, by=by)
    arrays = counts.arrays(named)
    classes = [*pl.DataFrame(arrays.names()).rows(), "abstained"]
    assert counts.arrays(named) is arrays
    expected = set()
    for i, (*group, truth, baseline, candidate) in enumerate(counts.cells[counts.how.cell].rows()):
        labels = [truth, baseline, candidate] if truth else [None] * 3
        own = [(*group, x) if x or not truth else "abstained" for x in labels]
        assert [classes[rows[i]] for rows in arrays.rows_of.values()] == own
        expected |= {*own, *((*group, x) for x in named if truth)}
    assert sorted(classes, key=str) == sorted(expected, key=str)


@pytest.mark.not_native
def test_scores_alone_count_who_has_one(source):
    frame = FRAME.select("y", a="w", b=-pl.col("w"))
    scores = {"baseline_score": "a", "candidate_score": "b", "positive": "2c"}
    result = hm.compare_in_detail(**source(frame), truth="y", **scores)
    assert result.classes.to_list() == frame["y"].drop_nulls().unique().sort().to_list()
