"""Comparing two predictions of the same rows."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_rows, assert_same, spelled
from tests.stats.coverage import EVEN, LONG_TAIL, Case, false_alarms

FRAME = oracle.predictions(0, text=True).with_columns(
    q=pl.when(pl.int_range(pl.len()) % 3 == 0)
    .then("y")
    .when(pl.int_range(pl.len()) % 11 > 0)
    .then("p")
)


def test_scores_and_mcnemar(source):
    found = hm.compare(**source(FRAME.reverse()), truth="y", baseline="p", candidate="q", by="g")
    assert found.columns == [
        "g",
        "metric",
        "baseline",
        "candidate",
        "difference",
        "difference_low",
        "difference_high",
        "p_value",
    ]
    expected = []
    for key, part in oracle.groups(FRAME, ["g"]):
        [before], [after] = oracle.summary(part), oracle.summary(part.with_columns(p="q"))
        for name in ("accuracy", "precision_macro", "recall_macro", "f1_macro"):
            expected.append(
                key
                | {
                    "metric": name,
                    "baseline": before[name],
                    "difference": after[name] - before[name],
                }
            )
        scored = part.drop_nulls("y")
        old, new = (scored[x].eq_missing(scored["y"]) for x in "pq")
        expected[-4]["p_value"] = stats.binomtest((new & ~old).sum(), (new ^ old).sum()).pvalue
    assert_rows(found, expected)
    assert_same(found, hm.compare(FRAME, "y", "p", "q", by="g"))


def test_classes_and_changed_rows():
    result = hm.compare_in_detail(
        spelled("aaabbb_", "abbbbba", q=list("aaabbaa")), "y", "p", "q", metrics="recall"
    )
    assert result.changes.to_dicts() == [{"rows": 6, "unlabelled": 1, "fixed": 2, "broken": 1}]
    assert_rows(
        result.per_class,
        [{"label": "b", "difference": -1 / 3}, {"label": "a", "difference": 2 / 3}],
    )


def test_equal_models_are_flagged_at_the_stated_rate_and_not_after_correction():
    random, size = np.random.default_rng(0), 1000 * 300
    truth = random.integers(0, 3, size)
    p, q = (np.where(random.random(size) < 0.8, truth, random.integers(0, 3, size)) for _ in "pq")
    frame = pl.DataFrame({"y": truth, "p": p, "q": q, "g": np.arange(size) // 300})
    found = hm.compare_in_detail(frame, "y", "p", "q", by="g", metrics="f1_macro").summary
    assert 0.93 <= ((found["difference_low"] <= 0) & (found["difference_high"] >= 0)).mean() <= 0.97
    assert 0.03 <= (found["p_value"] < 0.05).mean() <= 0.07
    assert found["p_adjusted"].min() == pytest.approx(min(1, 1000 * found["p_value"].min()))
    assert (found["p_adjusted"] < 0.05).sum() == 0


def test_gates_bound_the_drop():
    result = hm.compare_in_detail(spelled("aaaab", "aaaab", q=list("aaabb")), "y", "p", "q")
    result.require("accuracy_drop<=0.2", "recall_drop[b]<=0", "accuracy_drop_low<0.2")
    for gate in (
        "accuracy_drop<=0.1",
        "recall_drop[*]<=0.2",
        "accuracy_drop_high<=0.3",
        "false_positive_rate_drop[b]<=0.1",
    ):
        with pytest.raises(hm.GateFailure):
            result.require(gate)
    for gate in ("accuracy>=0", "acuracy_drop<=1", "recall_drop[z]<=1", "recall_drop<=1"):
        with pytest.raises(hm.HitmissError):
            result.require(gate)


def test_a_class_that_one_model_never_predicts_does_not_widen_the_interval():
    frame = pl.DataFrame({"y": ["a", "b"] * 500, "new": "a"})
    frame = frame.with_columns(
        old=pl.when(pl.int_range(1000) < 900).then("y").otherwise(pl.col("y").reverse())
    )
    found = hm.compare(frame, "y", "old", "new", metrics="precision_macro").row(0, named=True)
    assert -0.69 < found["difference_low"] < found["difference"] < found["difference_high"] < -0.61


def test_a_column_is_not_compared_with_itself(cli):
    for name in ("a.parquet", "b.parquet"):
        FRAME.write_parquet(name)
    flags = ("--baseline=p", "--candidate=P", "--require=accuracy_drop<=0")
    result = cli("compare", "a.parquet", "b.parquet", *flags)
    assert result.exit_code == 2
    assert "To compare two files, join them" in result.stderr
    with pytest.raises(hm.HitmissError, match="cannot differ"):
        hm.compare(FRAME, "y", pl.col("p").fill_null("x"), pl.col("p").fill_null("x"))


def test_one_statistic_gets_one_p_value():
    frame = spelled(
        "aaabbbccc" * 3, "bbbaacccc" + "aaabbbccc" * 2, q=list("aaabbcccc" + "aaabbbccc" * 2)
    )
    alike = ["accuracy", "f1_micro", "precision_micro", "recall_micro", "recall_weighted"]
    assert hm.compare(frame, "y", "p", "q", metrics=alike)["p_value"].to_list() == [0.0625] * 5
    result = hm.compare_in_detail(
        frame, "y", "p", "q", metrics=["recall", "false_negative_rate"], positive="a"
    )
    assert result.summary["p_value"].to_list() == [0.25] * 2
    assert result.per_class.filter(label="a")["p_value"].to_list() == [0.25] * 2


def test_models_that_are_wrong_on_the_same_rows_do_not_differ():
    frame = Case(EVEN, 20_000).samples(1, 0, p=0.5)
    other = pl.when(pl.col("p") == pl.col("y")).then("y").otherwise((pl.col("y") + 1) % 77)
    found = hm.compare(frame.with_columns(q=other), "y", "p", "q", metrics=["accuracy", "f1_micro"])
    assert found["p_value"].to_list() == [1, 1]


@pytest.mark.parametrize(
    "case",
    [
        Case(EVEN, 60),
        Case(LONG_TAIL, 200),
        Case((4, 3, 2, 1), 300, skew=1.5),
        Case((4, 3, 2, 1), 600, clusters=30),
    ],
)
def test_equal_models_are_rarely_told_apart(case):
    found = false_alarms(case, trials=1000)
    assert {name: x for name, x in found.items() if x > 0.06} == {}


def test_equal_precision_is_no_difference_though_one_model_flags_far_more():
    random, size = np.random.default_rng(0), 1000 * 600
    frame = pl.DataFrame(
        {"y": random.random(size) < 0.5, "luck": random.random(size), "g": np.arange(size) // 600}
    )
    frame = frame.with_columns(p=pl.col("luck") < 0.9, q=pl.col("luck") < 0.1)
    found = hm.compare(frame, "y", "p", "q", by="g", positive=True, metrics="precision")
    assert 0.02 < (found["p_value"] < 0.05).mean() <= 0.06


def test_an_interval_leaves_out_0_only_if_the_test_does():
    case = Case((2, 1), 150, 0.85)
    found = hm.compare(case.samples(500, 0, p=0.85, q=0.92), "y", "p", "q", **case.options)
    sure = found.filter((pl.col("difference_low") >= 0) | (pl.col("difference_high") <= 0))
    assert len(sure) > 100
    assert sure["p_value"].max() <= 0.05


def test_gates_on_scores_and_on_changed_rows():
    frame = spelled("aaaabbbb", "aaabbbbb", q=list("aabbbbbb"), g=[1, 2] * 4)
    frame = frame.with_columns(
        s=pl.Series([8, 7, 6, 5, 4, 3, 2, 1]), t=pl.Series([8, 7, 6, 3, 4, 5, 2, 1])
    )
    scores = {"baseline_score": "s", "candidate_score": "t", "positive": "a"}
    result = hm.compare_in_detail(frame, "y", "p", "q", by="g", **scores)
    result.require("roc_auc_drop<=0.25", "broken<=1", "overall broken>=1", "accuracy_drop<=0.25")
    with pytest.raises(hm.GateFailure) as caught:
        result.require("roc_auc_drop<=0.2", "broken<=0")
    assert caught.value.failures == [
        "roc_auc_drop<=0.2 failed: 0.25 for g=2",
        "broken<=0 failed: 1 for g=1",
    ]
    with pytest.raises(hm.HitmissError, match="does not add up over groups"):
        result.require("overall roc_auc_drop<=1")
    alone = hm.compare_in_detail(frame, "y", **scores)
    with pytest.raises(hm.GateFailure, match="null"):
        alone.require("overall broken<=0")
    with pytest.raises(hm.HitmissError, match="needs predicted labels"):
        alone.require("accuracy_drop<=1")


def test_a_class_that_only_the_candidate_invents_lowers_its_macro_average():
    frame = spelled("aaaaab", "aaaaab", q=list("aaabab"), g=[1, 1, 1, 1, 2, 2])
    found = hm.compare(frame, "y", "p", "q", by="g", positive="b", metrics="f1_macro")
    assert_rows(found, [{"baseline": 1, "candidate": 3 / 7}, {"baseline": 1, "candidate": 1}])


def test_frequencies_count_as_rows_that_are_fixed_and_broken():
    frame = spelled("aab", "bab", q=list("aaa"), w=[30, 5, 12])
    result = hm.compare_in_detail(frame, "y", "p", "q", weight="w", weight_kind="frequency")
    assert result.changes.select("fixed", "broken").row(0) == (30, 12)


def test_a_metric_that_the_columns_cannot_give_is_an_error():
    frame = spelled("aabb", "abab", q=list("aabb"), s=[4, 2, 3, 1], t=[4, 3, 2, 1])
    scores = {"baseline_score": "s", "candidate_score": "t", "positive": "a"}
    with pytest.raises(hm.HitmissError, match="accuracy needs predicted labels"):
        hm.compare(frame, "y", metrics=["accuracy", "roc_auc"], **scores)
    result = hm.compare_in_detail(frame, "y", "p", "q")
    with pytest.raises(hm.HitmissError, match="Give baseline_score and candidate_score"):
        result.require("roc_auc_drop<=0")
    with pytest.raises(hm.HitmissError, match="or on rows, unlabelled, fixed, broken"):
        result.require("p_value<=0.05")


def test_a_perfect_model_surely_beats_one_that_never_answers():
    frame = spelled("ab" * 20, "_" * 40, q=list("ab" * 20))
    assert (hm.compare(frame, "y", "p", "q")["p_value"] < 1e-4).to_list() == [True] * 4
