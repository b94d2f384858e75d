"""The scores that counts hold: their error, their size, and what they refuse."""

import functools
import itertools
import json
import operator
import re
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from sklearn import metrics as sk

import hitmiss as hm
from tests.conformance.test_saved_scores import SCORED, assert_like_rows, scored
from tests.oracle import assert_rows, assert_same

FRAME = scored()
FIXTURES = Path(__file__).parent / "fixtures"
SHAPES = {
    "uniform": lambda z: expit(1.7 * z),
    "weak": lambda z: expit(z / 3),
    "rare": lambda z: expit(z - 9),
    "one in a million": lambda z: expit(z - 14),
    "nearly sure": lambda z: expit(z + 9),
    "overconfident": lambda z: expit(8 * z),
    "logits": lambda z: 3 * z,
    "rare logits": lambda z: z - 9,
    "points": lambda z: 600 + 80 * z,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_bound_is_true_and_small_and_so_is_the_file(tmp_path, shape):
    random = np.random.default_rng(3)
    y = random.random(300_000) < 0.1
    s = SHAPES[shape](random.normal(y * 0.5))
    hm.count(truth=y, score=s, positive=True).save(path := tmp_path / "counts.parquet")
    [row] = hm.evaluate(path).summary.to_dicts()
    assert abs(row["roc_auc"] - sk.roc_auc_score(y, s)) <= row["roc_auc_error"] < 0.001
    assert path.stat().st_size < 50_000


def test_the_bound_holds_where_one_bin_hides_a_perfect_ranking():
    counts = hm.count(truth=[0, 1], score=[0.30001, 0.30002], positive=1)
    assert_rows(hm.evaluate(counts).summary, [{"roc_auc": 0.5, "roc_auc_error": 0.5}])


def test_any_order_of_merging_gives_one_pass(tmp_path):
    shards = [
        hm.count(x, by="g", **SCORED) for x in (FRAME[:0], FRAME[:9], FRAME[9:700], FRAME[700:])
    ]
    whole = hm.evaluate(hm.count(FRAME, by="g", **SCORED))
    for order in list(itertools.permutations(shards))[::5]:
        functools.reduce(operator.add, order).save(tmp_path / "sum.parquet")
        for merged in (hm.evaluate(list(order)), hm.evaluate(tmp_path / "sum.parquet")):
            assert_same(merged.summary, whole.summary)
            assert_same(merged.curve, whole.curve)


@pytest.mark.parametrize("groups", [1, 3, 2000])
def test_many_rows_in_few_or_many_groups(groups):
    """These fill a table of bins, or are sorted, in several batches and blocks."""
    frame = scored(rows=700_000).with_columns(g=pl.int_range(pl.len()) % groups)
    rows = hm.evaluate(frame, by="g", **SCORED)
    assert_like_rows(hm.evaluate(hm.count(frame, by="g", **SCORED)), rows)
    assert_like_rows(hm.evaluate(rows.counts, by=[]), hm.evaluate(frame, **SCORED))


@pytest.mark.parametrize(
    ("options", "route"),
    [
        ({}, "binned by the query that counts"),
        ({"engine": "polars"}, "binned in a second read"),
    ],
)
def test_text_files_are_spelled_first(cli, options, route):
    frame = FRAME.with_columns(pl.col("y", "p").replace({"spam": "1", "ham": "0"}))
    frame[:1000].write_csv("a.csv")
    frame[1000:].with_columns(pl.col("y", "g").cast(pl.Float64)).write_csv("b.csv")
    flags = ["--by=g", "--score=s", "--positive=1", *(f"--{k}={x}" for k, x in options.items())]
    for name in "ab":
        assert cli("count", f"{name}.csv", *flags, "-o", f"{name}.parquet").exit_code == 0
    assert route in cli("count", "a.csv", *flags, "-o", "x.parquet", "--explain").stdout
    rows = hm.evaluate(["a.csv", "b.csv"], by="g", score="s", positive=1)
    assert_like_rows(hm.evaluate(["a.parquet", "b.parquet"]), rows)
    assert (
        cli(
            "report", "a.parquet", "b.parquet", "--require", "roc_auc>=0.6", "--where", "g = 1"
        ).exit_code
        == 0
    )
    assert (
        cli(
            "report", "a.parquet", "b.parquet", "--require", "roc_auc_low>=0.9", "--overall"
        ).exit_code
        == 1
    )


def test_logits_and_lists():
    frame = FRAME.drop_nulls().with_columns(z=pl.col("s") * 8 - 4)
    for score in ("z", pl.concat_list(-pl.col("z"), "z")):
        classes = {} if isinstance(score, str) else {"classes": ["ham", "spam"]}
        options = {"score": score, "positive": "spam", "logits": True, **classes}
        assert_like_rows(hm.evaluate(hm.count(frame, **options)), hm.evaluate(frame, **options))


def test_no_threshold_is_assumed_once_any_shard_has_other_scores(tmp_path):
    frame = FRAME.drop("p").with_columns(pl.col("s") * (1 + 9 * (pl.int_range(pl.len()) > 2000)))
    for i, shard in enumerate(frame.iter_slices(2000)):
        hm.count(shard, **SCORED).save(tmp_path / f"{i}.parquet")
    merged, rows = hm.evaluate(tmp_path), hm.evaluate(frame, **SCORED)
    assert merged.summary["accuracy"].item() is None
    assert "log_loss" not in merged.summary
    assert merged.notes == rows.notes
    assert merged.summary["roc_auc"].item() == pytest.approx(rows.summary["roc_auc"][0], abs=0.002)
    with pytest.raises(hm.HitmissError, match="no threshold is assumed"):
        hm.count(frame, histogram=False, **SCORED)


def test_a_group_of_probabilities_keeps_its_metrics_beside_one_of_other_scores():
    frame = FRAME.drop("p").with_columns(pl.col("s") * (1 + 9 * pl.col("g").eq_missing(2)))
    counts = hm.count(frame, by="g", **SCORED)
    rows = hm.evaluate(frame, by="g", where="g = 1", **SCORED)
    assert_like_rows(hm.evaluate(counts, where="g = 1"), rows)


@pytest.mark.parametrize(
    "options",
    [
        {"thresholds": [0.0123456, 0.25, 0.777]},
        {"bins": 7},
        {"min_recall": 0.9},
        {"optimize": "f1"},
    ],
)
def test_the_counts_at_every_threshold_shown_are_exact(options):
    result = hm.evaluate(hm.count(FRAME, **SCORED), **options)
    table = result.curve if result.best_threshold is None else result.best_threshold
    exact = hm.threshold_curve(FRAME, "y", "s", positive="spam", thresholds=table["threshold"])
    assert_same(table, exact)
    if "thresholds" in options:
        assert table["threshold"].to_list() == pytest.approx(options["thresholds"], rel=0.003)
    if result.best_threshold is not None:
        best = hm.evaluate(FRAME, "y", "p", **SCORED, **options).best_threshold
        assert table["f1"].item() == pytest.approx(best["f1"].item(), abs=0.002)


def test_version_1_merges_with_scores_and_says_what_is_lost():
    old = hm.evaluate(FIXTURES / "v1_threshold.parquet")
    how = old.counts.how
    rows = pl.DataFrame({how.truth: old.classes, how.prediction: [0.2, 0.9]})
    cut = {"positive": how.cutoff.positive, "threshold": how.cutoff.threshold}
    both = old.counts + hm.count(rows, how.truth, score=how.prediction, **cut)
    result = hm.evaluate(both)
    assert result.summary["rows"].item() == old.summary["rows"].item() + 2
    assert "roc_auc" not in result.summary
    assert any("v1_threshold.parquet, where no scores" in note for note in result.notes)
    assert not any("AUC" in note for note in old.notes)
    for counts, why in ((both, "were merged with"), (old.counts, "format version 1")):
        for asked in ({"metrics": "roc_auc"}, {"min_recall": 0.5}, {"bins": 10}):
            with pytest.raises(hm.HitmissError, match=f"give no AUC.*{why}"):
                hm.evaluate(counts, **asked)


def test_stored_scores_open():
    """These files are never made again: every later release must read them as they are."""
    result = hm.evaluate(FIXTURES / "v2_scores.parquet", by=[], thresholds=[0.35])
    y, s = [1, 0, 1, 0, 1], [0.9, 0.35, 0.2, 0.001, 0.6]
    expected = {"roc_auc": sk.roc_auc_score(y, s), "log_loss": sk.log_loss(y, s), "unlabelled": 1}
    assert_rows(result.summary, [expected])
    assert result.curve.select("tp", "fp").rows() == [(2, 1)]
    assert hm.evaluate(FIXTURES / "v2_scores.parquet", by="ts:month").summary["rows"].to_list() == [
        3,
        2,
    ]
    [row] = hm.evaluate(FIXTURES / "v2_class_scores_weighted.parquet").summary.to_dicts()
    scores = [[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.25, 0.4, 0.35], [0.1, 0.8, 0.1]]
    y, weights = list("abcb"), {"sample_weight": [1, 2, 0.5, 4]}
    assert row["log_loss"] == pytest.approx(sk.log_loss(y, scores, **weights))
    assert row["roc_auc_macro"] == pytest.approx(
        sk.roc_auc_score(y, scores, multi_class="ovr", **weights)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "average_precision"}, "but not average_precision"),
        ({"top_k": 2}, "but not top_2_accuracy"),
        ({"metrics": "roc_auc", "positive": "ham"}, 'their score points to "spam"'),
        ({"metrics": "brier", "relabel": {"ham": None}}, "made missing"),
        ({"metrics": "brier", "relabel": {"ham": "spam"}}, "merged with another"),
        ({**SCORED, "threshold": 0.2}, "`threshold` and `negative` belong"),
        ({**SCORED, "score": "other"}, 'counts of "s", not of "other"'),
        ({**SCORED, "logits": True}, "`logits` belongs"),
    ],
)
def test_what_saved_scores_cannot_give(options, message):
    with pytest.raises(hm.HitmissError, match=message):
        hm.evaluate(hm.count(FRAME, **SCORED), **options)


def test_scores_follow_a_class_that_is_renamed():
    counts = hm.count(FRAME, **SCORED)
    swapped = hm.evaluate(counts, relabel={"spam": "ham", "ham": "spam"}, positive="ham")
    assert_same(swapped.summary, hm.evaluate(counts).summary)
    loud = hm.count(
        FRAME.with_columns(pl.col("y", "p").str.to_uppercase()), score="s", positive="SPAM"
    )
    assert_same(hm.evaluate(loud, ignore_case=True).summary, swapped.summary)


def test_other_scores_do_not_merge_into_one_histogram():
    other = hm.count(FRAME, score="s", positive="ham")
    with pytest.raises(hm.HitmissError, match="differ in their score columns or classes"):
        hm.evaluate(hm.count(FRAME, **SCORED) + other, metrics="roc_auc")


@pytest.mark.parametrize(("positive", "merges"), [("A", False), ("a", True)])
def test_classes_that_differ_in_case_are_other_classes(positive, merges):
    frame = pl.DataFrame({"y": ["A", "a"], "p": ["A", "a"], "s": [0.1, 0.9]})
    both = hm.count(frame, score="s", positive="a") + hm.count(frame, score="s", positive=positive)
    assert ("roc_auc" in hm.evaluate(both).summary) == merges


def test_a_shard_of_na_adds_nothing_to_the_bins(tmp_path):
    (tmp_path / "a.csv").write_text("y,s\n1,.9\n0,.1\n1,.2\n0,.5\n")
    (tmp_path / "b.csv").write_text("y,s\nNA,.95\nNA,.96\n")
    both = sum(hm.count(tmp_path / f"{x}.csv", score="s", positive=1) for x in "ab")
    assert_rows(hm.evaluate(both).summary, [{"roc_auc": 0.75, "unlabelled": 2}])


def test_a_shard_with_no_label_or_no_positive_row(engine):
    frame, options = FRAME.drop_nulls(), {"engine": engine, "score": "s", "positive": 1}
    unlabelled = hm.count(frame.with_columns(y=None, p=1), **options)
    assert hm.evaluate(unlabelled).summary["unlabelled"].item() == len(frame)
    quiet = hm.count(frame.with_columns(y=0, p=0), **options)
    assert_rows(hm.evaluate(quiet).summary, [{"accuracy": 1.0, "roc_auc": None}])


def test_groups_of_128_bits_are_saved(tmp_path):
    counts = hm.count(FRAME.cast({"g": pl.Int128}), by="g", **SCORED)
    counts.save(tmp_path / "counts.parquet")
    assert_same(hm.evaluate(tmp_path).summary, hm.evaluate(counts).summary)


def test_clusters_give_the_scores_no_bounds():
    frame = FRAME.with_columns(user=pl.int_range(pl.len()) // 10)
    result = hm.evaluate(hm.count(frame, cluster="user", **SCORED), confidence=0.95)
    assert {"roc_auc", "accuracy_low"} <= set(result.summary.columns)
    assert "roc_auc_low" not in result.summary
    assert any("each cluster's scores" in note for note in result.notes)


def test_without_a_histogram_the_file_is_of_version_1(tmp_path):
    path = tmp_path / "counts.parquet"
    for source, options in ((FRAME, SCORED), (hm.count(FRAME, **SCORED), {})):
        hm.count(source, histogram=False, **options).save(path)
        assert json.loads(pl.read_parquet_metadata(path)["hitmiss"])["version"] == 1
        assert pl.read_parquet(path).columns == ["truth", "prediction", "rows"]


def test_too_many_bins(monkeypatch, engine):
    monkeypatch.setattr("hitmiss.engines.planner._MOST_BINS", {False: 10, True: 20})
    with pytest.raises(hm.HitmissError, match=r"more than 20 bins.*--no-histogram"):
        hm.count(FRAME, engine=engine, **SCORED)
    with pytest.raises(hm.HitmissError, match="more than 10 bins"):
        hm.evaluate(hm.evaluate(FRAME, engine=engine, **SCORED).counts, metrics="roc_auc")


@pytest.mark.parametrize("key", [pl.Enum(["b", "a"]), pl.Categorical, pl.String])
def test_sql_reads_the_same_counts_beside_a_group_called_scores(tmp_path, key):
    frame = FRAME.with_columns(scores=pl.col("y").replace({"spam": "a", "ham": "b"}).cast(key))
    counts = hm.count(frame, by="scores", **SCORED)
    counts.save(path := tmp_path / "counts.parquet")
    assert_same(pl.read_parquet(path).drop("_scores"), counts.table)
    assert hm.evaluate(path).summary.schema["scores"] == key
    total = "sum(list_sum(_scores.positives) + _scores.positives_unscored[1])"
    assert duckdb.sql(f"SELECT {total} FROM '{path}'").fetchall() == [
        ((FRAME["y"] == "spam").sum(),)
    ]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("bins", lambda x: x.list.slice(1), "wrong length"),
        ("bins", lambda x: x * 1000, "out of range"),
        ("positives", lambda x: x - 1, "does not hold counts"),
        ("positives", lambda x: x.list.shift(1), "has a null"),
        ("positives", lambda x: x * 0.5, "does not have the lists"),
    ],
)
def test_damaged_histograms(tmp_path, name, change, message):
    hm.count(FRAME, **SCORED).save(path := tmp_path / "counts.parquet")
    metadata = {"hitmiss": pq.read_metadata(path).metadata[b"hitmiss"].decode()}
    changed = pl.col("scores").struct.with_fields(change(pl.field(name)))
    pl.read_parquet(path).with_columns(changed).write_parquet(path, metadata=metadata)
    with pytest.raises(hm.HitmissError, match=f"damaged.*{re.escape(message)}"):
        hm.evaluate(path)
