"""What a truth is when no row of predictions has its key."""

import json
import math

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, f1_score

import hitmiss as hm
from tests.oracle import assert_rows, assert_same

RANDOM, N = np.random.default_rng(5), 200
ROWS = pl.DataFrame({"id": range(N), "y": RANDOM.integers(3, size=N), "w": RANDOM.random(N)})
ROWS = ROWS.with_columns(p=np.where(RANDOM.random(N) < 0.7, ROWS["y"], 0), g=pl.col("id") // 100)
TRUTHS, ANSWERS = ROWS.select("id", "y", "w", "g"), ROWS.select("id", "p")
BOTH_CHOICES = "--unanswered ignore.*--unanswered miss"


def summary(answers, truths=TRUTHS, **options):
    return hm.evaluate(answers, "y", "p", truth_from=truths, on="id", **options).summary


def test_ignored_truths_are_as_if_they_were_not_there(engine):
    y, p, w = ROWS[:40].select("y", "p", "w")
    expected = {"g": 0, "rows": 40, "unlabelled": 0, "abstained": 0}
    expected["accuracy"] = accuracy_score(y, p, sample_weight=w)
    expected["f1_macro"] = f1_score(y, p, average="macro", sample_weight=w)
    found = summary(ANSWERS[:40], unanswered="ignore", by="g", weight="w", engine=engine)
    assert_rows(found, [expected])


@pytest.mark.parametrize(("unanswered", "rows", "abstained"), [("ignore", 2, 1), ("miss", N, 199)])
def test_a_null_prediction_is_an_abstention_either_way(unanswered, rows, abstained):
    answers = pl.DataFrame({"id": [0, 1, -1], "p": [1, None, 1]})
    expected = {"rows": rows, "abstained": abstained, "unlabelled": 1}
    assert_rows(summary(answers, unanswered=unanswered), [expected])


def test_unset_it_is_a_miss_for_fewer_than_half_of_all_the_truths():
    assert summary(ANSWERS[:101], by="g")["abstained"].to_list() == [0, 99]
    assert summary(ANSWERS.with_columns(p=None)[1:])["abstained"].item() == N
    with pytest.raises(hm.HitmissError, match=f"100 of the 200 truths .*{BOTH_CHOICES}"):
        summary(ANSWERS[:100])


def test_the_half_is_of_the_truths_that_pass_the_filter():
    assert summary(ANSWERS[:60], where="g = 0")["abstained"].item() == 40
    with pytest.raises(hm.HitmissError, match="50 of the 100 truths"):
        summary(ANSWERS[:150], where="g = 1")


@pytest.mark.parametrize(("kind", "none"), [("parquet", math.nan), ("csv", None), ("csv", "?")])
def test_a_row_with_no_label_is_not_owed(stored, kind, none):
    truths = TRUTHS.with_columns(y=pl.when(pl.col("id") < 10).then("y").otherwise(pl.lit(none)))
    nulls = {"nulls": "?"} if kind == "csv" else {}
    assert_rows(summary(ANSWERS[:9], stored(truths, kind), **nulls), [{"rows": 10, "abstained": 1}])


def test_counts_and_scores_leave_out_the_same_rows():
    answers = ROWS[:50].select("id", "p", s="w")
    options = {"truth_from": TRUTHS, "on": "id", "unanswered": "ignore"}
    assert hm.evaluate(hm.count(answers, **options)).summary["rows"].item() == 50
    found = hm.evaluate(answers, score="s", positive=1, **options).summary
    assert_same(found, hm.evaluate(ROWS[:50], score="w", positive=1).summary)


@pytest.mark.parametrize("has_truths", [False, True])
def test_two_models_are_compared_on_the_rows_that_both_have(has_truths):
    old, new = ROWS[:150].select("id", "y", "p"), ROWS[110:160].select("id", "y", p="y")
    options = {"candidate_from": new, "on": "id", "truth_from": TRUTHS if has_truths else None}
    found = hm.compare_in_detail(old, unanswered="ignore", **options)
    assert found.summary.equals(hm.compare_in_detail(ROWS[110:150], "y", "p", "y").summary)
    expected = {"rows": 40, "unlabelled": 120, "only_baseline": 110, "only_candidate": 10}
    assert_rows(found.changes, [expected])
    with pytest.raises(hm.HitmissError, match=f"no row in the candidate table.*{BOTH_CHOICES}"):
        hm.compare(old, **options)


def test_a_leaderboard_ranks_on_the_rows_that_every_model_has():
    wide = ROWS.select("id", "p", q="y")[:120]
    long = wide.unpivot(index="id").filter((pl.col("variable") == "p") | (pl.col("id") < 90))
    options = {"truth_from": TRUTHS, "on": "id"}
    expected = hm.leaderboard(ROWS[:90].with_columns(q="y"), "y", ["p", "q"])
    assert hm.leaderboard(wide[:90], "y", ["p", "q"], unanswered="ignore", **options).equals(
        expected
    )
    options["model"] = "variable"
    assert hm.leaderboard(long, "y", "value", unanswered="ignore", **options).equals(expected)
    board = hm.leaderboard_in_detail(long, "y", "value", unanswered="ignore", **options)
    note, unlabelled = board.notes
    assert unlabelled.startswith("Many rows have no truth (30 of 120, or 25%)")
    assert note.startswith("q: No row for 30 of the keys. They are scored for no model")
    with pytest.raises(
        hm.HitmissError, match='110 of the 200 truths have no row for the model "q"'
    ):
        hm.leaderboard(long, "y", "value", **options)


def test_the_command(cli):
    TRUTHS.write_parquet("labels.parquet")
    ANSWERS[:20].write_csv("today.csv")
    command = ("report", "today.csv", "--truth-from=labels.parquet", "--on=id", "--format=json")
    assert cli(*command).exit_code == 2
    assert json.loads(cli(*command, "--unanswered=ignore").stdout)["summary"][0]["rows"] == 20


def test_it_needs_a_join():
    with pytest.raises(hm.HitmissError, match="--unanswered is for a join"):
        hm.evaluate(ROWS, unanswered="ignore")
