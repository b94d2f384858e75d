"""Intervals, slices and gates."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_rows, assert_same, spelled
from tests.stats.coverage import Case, coverage

FRAME = oracle.predictions(0, text=True)


def wilson(name, hits, rows):
    low, high = stats.binomtest(int(hits), int(rows)).proportion_ci(0.9, "wilson")
    return {f"{name}_low": low, f"{name}_high": high}


def test_proportions_have_wilsons_interval(tables):
    classes = oracle.per_class(FRAME)
    expected = [
        wilson("recall", c["tp"], c["support"]) | wilson("npv", c["tn"], c["tn"] + c["fn"])
        for c in classes
    ]
    assert_rows(
        tables("per_class", FRAME, "y", "p", metrics=["recall", "npv"], confidence=0.9), expected
    )
    overall = wilson("accuracy", sum(c["tp"] for c in classes), sum(c["support"] for c in classes))
    assert_rows(tables("summary", FRAME, "y", "p", confidence=0.9), [overall])


def test_the_bootstrap_ignores_engine_and_row_order(source):
    options = {"by": "g", "confidence": 0.95, "metrics": ["f1", "mcc"]}
    expected = hm.evaluate(FRAME, **options)
    found = hm.evaluate(**source(FRAME.reverse()), **options)
    assert_same(found.summary, expected.summary)
    assert_same(found.per_class, expected.per_class)
    assert found.summary.columns[4:7] == ["f1_macro", "f1_macro_low", "f1_macro_high"]
    assert not hm.evaluate(FRAME, seed=1, **options).summary.equals(expected.summary)


@pytest.mark.parametrize(("truth", "prediction"), [("aabb", "aabb"), ("aaa", "aaa"), ("ab", "ba")])
def test_no_interval_has_zero_width(truth, prediction):
    result = hm.evaluate(spelled(truth, prediction), confidence=0.95)
    for table in (result.summary, result.per_class):
        for name in (x.removesuffix("_low") for x in table.columns if x.endswith("_low")):
            assert (table[f"{name}_high"] - table[f"{name}_low"] > 0.1).all(), name
            assert table[name].is_between(table[f"{name}_low"], table[f"{name}_high"]).all()


def test_an_undefined_score_has_no_interval():
    result = hm.evaluate(spelled("aa_", "aaa", g=[1, 1, 2]), by="g", metrics="mcc", confidence=0.95)
    assert result.summary.select("mcc", "mcc_low", "mcc_high").rows() == [(None,) * 3] * 2


@pytest.mark.parametrize("shares", [[70, 30], [4, 3, 2, 1]])
def test_95_percent_intervals_cover_93_to_97_percent(shares):
    found = coverage(Case(shares, 300), trials=1500)
    assert {name: x for name, x in found.items() if not 0.93 <= x <= 0.97} == {}


def test_a_tiny_group_does_not_rank_worst_by_noise():
    sizes = {"tiny": (2, 1), "bad": (400, 240), "good": (400, 380)}
    frame = pl.concat(
        pl.DataFrame({"y": True, "p": np.arange(n) < hits, "g": g})
        for g, (n, hits) in sizes.items()
    )
    result = hm.evaluate(frame, by="g")
    assert result.slices().select("g", "rows").rows() == [("bad", 400), ("tiny", 2), ("good", 400)]
    assert_rows(result.gap(), [{"g": "good", "gap": 0.45}, {"g": "tiny", "gap": 0.45}])


GATED = hm.evaluate(spelled("aaaabbbbc", "aaaabbbaa", g=list("xxyyxxyyy")), by="g", matrix=True)


@pytest.mark.parametrize(
    "gate",
    [
        "accuracy>=0.6",
        "overall accuracy > .77",
        "recall[a]>=1",
        "fn[*]<=1",
        "accuracy_low>0.2",
        "f1_macro_high<=1",
        "rows>3",
        "overall abstained<=0",
        "overall mcc>0.6",
    ],
)
def test_gates_that_hold(gate):
    GATED.require(gate)


@pytest.mark.parametrize(
    ("gate", "failures"),
    [
        ("accuracy>0.6", ["0.6 for g=y"]),
        ("overall accuracy>=0.8", ["0.777778"]),
        ("recall[*]>=0.6", ["0.5 for g=y, label=b", "0 for g=y, label=c"]),
        ("recall[c]>=0", ["null for g=x, label=c"]),
        ("precision[*]>=0", ["null for g=y, label=c"]),
        ("recall_low[a]>0.4", ["0.34238 for g=x, label=a", "0.34238 for g=y, label=a"]),
    ],
)
def test_gates_that_fail_name_the_place(gate, failures):
    with pytest.raises(AssertionError) as caught:
        GATED.require(gate)
    assert caught.value.failures == [f"{gate} failed: {x}" for x in failures]


@pytest.mark.parametrize(
    "gate",
    ["f1_marco>0", "recall[z]>0", "recall>0", "accuracy[a]>0", "accuracy=1", "roc_auc>0", "g>0"],
)
def test_a_misspelt_gate_is_an_error(gate):
    with pytest.raises(hm.HitmissError):
        GATED.require("accuracy>1", gate)


@pytest.mark.parametrize(
    "gate",
    [
        "accuracy>=0",
        "recall[*]>=0",
        "recall[a]>=0",
        "abstained<=0",
        "fn_micro<=0",
        "rows>=0",
        "unlabelled<=0",
    ],
)
@pytest.mark.parametrize("by", [None, "g"])
def test_no_rows_pass_no_gate(gate, by):
    with pytest.raises(hm.GateFailure, match="no scored rows"):
        hm.evaluate(spelled("", "", g=[]), by=by).require(gate)


@pytest.mark.parametrize("gate", ["abstained<=0", "fn_micro<=0"])
def test_a_group_with_no_scored_rows_fails_a_gate_on_a_count(gate):
    result = hm.evaluate(spelled("a_", "aa", g=[1, 2]), by="g")
    result.require("unlabelled<=1", f"overall {gate}")
    with pytest.raises(hm.GateFailure, match="null for g=2"):
        result.require(gate)


def test_a_class_that_no_row_has_is_refused_even_if_all_rows_are_alike():
    frame = pl.DataFrame({"y": "ham", "answer": "ham", "s": [0.1, 0.2]})
    for options in ({"score": "s"}, {"prediction": "answer"}):
        with pytest.raises(hm.HitmissError, match='no class "spm"'):
            hm.evaluate(frame, "y", positive="spm", **options)
        listed = hm.evaluate(frame, "y", positive="spm", labels=["ham", "spm"], **options)
        assert listed.summary["accuracy"].item() == 1
    with pytest.raises(hm.HitmissError, match='no class "hm"'):
        hm.evaluate(frame, "y", score="s", positive="spam", negative="hm", labels=["spam"])


def test_a_group_with_no_classes_fails_a_gate_on_every_class():
    with pytest.raises(hm.GateFailure, match="null for g=2"):
        hm.evaluate(spelled("a_", "aa", g=[1, 2]), by="g").require("recall[*]>=0")


@pytest.mark.parametrize("options", [{"positive": "Spam"}, {"labels": ["ham", "spma"]}])
def test_a_misspelt_class_passes_no_gate(options):
    frame = pl.DataFrame({"y": ["spam", "ham"], "p": "ham"})
    with pytest.raises(hm.HitmissError, match='Did you mean "spam"'):
        hm.evaluate(frame, **options).require("fn[*]<=0")
    with pytest.raises(hm.HitmissError, match='Did you mean "spam"'):
        hm.compare_in_detail(frame, "y", "y", "p", **options).require("accuracy_drop<=1")


@pytest.mark.parametrize("others", [0, 50])
def test_resampling_keeps_the_abstentions(others):
    def answered_recall(c, ops):
        return ops.ratio(c.tp, c.support - c.abstained)

    frame = spelled("a" * 50 + "b" * others, "a" * 30 + "_" * 20 + "b" * others)
    result = hm.evaluate(frame, metrics=[answered_recall], positive="a", confidence=0.95)
    for table in (result.summary, result.per_class):
        assert 0.88 < table["answered_recall_low"][0] < 0.97
