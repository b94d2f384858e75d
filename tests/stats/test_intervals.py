"""Intervals, slices and gates."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_rows, assert_same, spelled
from tests.stats.coverage import EVEN, LONG_TAIL, Case, coverage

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


def test_bounds_ignore_engine_and_row_order(source):
    options = {"by": "g", "confidence": 0.95, "metrics": ["f1", "mcc"]}
    expected = hm.evaluate(FRAME, **options)
    found = hm.evaluate(**source(FRAME.reverse()), **options)
    assert_same(found.summary, expected.summary)
    assert_same(found.per_class, expected.per_class)
    assert found.summary.select("^.*_(low|high)$").equals(
        expected.summary.select("^.*_(low|high)$")
    )
    assert found.summary.columns[4:7] == ["f1_macro", "f1_macro_low", "f1_macro_high"]


@pytest.mark.parametrize(("copies", "is_drawn"), [(1, True), (100, False)])
def test_only_small_counts_are_drawn(copies, is_drawn):
    frame = spelled("aaaabbbb" * copies, "aaabbbba" * copies)
    one, other = (hm.evaluate(frame, confidence=0.95, positive="a", seed=x) for x in (0, 1))
    assert one.per_class.equals(other.per_class) != is_drawn
    assert one.summary["f1_low"][0] == one.per_class["f1_low"][0]


def test_macro_f1_has_the_published_interval():
    """Takahashi and others (2022), by the delta method."""
    matrix = np.array(
        [
            [5022, 577, 188, 19, 395],
            [407, 2468, 989, 4, 965],
            [130, 630, 27254, 1021, 763],
            [13, 0, 1236, 6399, 5],
            [103, 258, 609, 0, 9611],
        ]
    )
    y, p = (x.ravel().repeat(matrix.ravel()) for x in np.indices(matrix.shape))
    found = hm.evaluate(pl.DataFrame({"y": y, "p": p}), metrics="f1_macro", confidence=0.95)
    assert found.summary.row(0)[3:] == pytest.approx((0.805029, 0.801152, 0.808907), abs=1e-5)


@pytest.mark.parametrize("shares", [EVEN, LONG_TAIL])
@pytest.mark.parametrize("rows", [60, 200, 1000])
def test_77_classes_get_bounds_that_hold_or_none(shares, rows):
    found = coverage(Case(shares, rows), trials=1200)
    assert {name: x for name, x in found.items() if x is not None and x < 0.93} == {}
    assert found["f1_macro"] <= 0.98 if rows == 1000 else found["recall_macro"] is None


def test_thin_classes_have_a_note_and_neither_pass_a_gate_nor_rank():
    sizes = {"thin": 60, "good": 3000, "bad": 3000}
    frame = pl.concat(
        Case(EVEN, rows).samples(1, 0, p=0.6 if g == "bad" else 0.8).with_columns(g=pl.lit(g))
        for g, rows in sizes.items()
    )
    result = hm.evaluate(frame, "y", "p", by="g", confidence=0.95)
    thin = result.summary.row(by_predicate=pl.col("g") == "thin", named=True)
    assert (thin["f1_macro_low"], thin["f1_macro_high"]) == (None, None)
    assert thin["f1_micro_low"] < thin["f1_micro"] < thin["f1_micro_high"]
    [note] = result.notes
    assert "f1_macro" in note
    assert "in 1 of 3 groups: most classes have under 10 rows" in note
    assert result.slices("f1_macro")["g"].to_list() == ["bad", "good", "thin"]
    assert result.gap("f1_macro")["g"].to_list() == ["good", "bad"]
    with pytest.raises(hm.GateFailure, match=r"(?s)null for g=thin.*most classes have under"):
        hm.evaluate(frame, "y", "p", by="g").require("f1_macro_low>=0")


def test_a_stray_answer_does_not_sink_a_lower_bound():
    frame = spelled("ab" * 2000 + "a", "ab" * 1800 + "ba" * 200 + "z")
    found = hm.evaluate(frame, metrics=["f1_macro", "balanced_accuracy"], confidence=0.95).summary
    for name in ("f1_macro", "balanced_accuracy"):
        assert 0.003 < found[name][0] - found[f"{name}_low"][0] < 0.015


def test_own_metrics_get_the_bounds_of_the_built_in_ones_that_they_restate():
    def dice(c, ops):
        return 1 - ops.ratio(c.fp + c.fn, c.support + c.predicted)

    @hm.metric(overall=True)
    def mean_recall(classes, ops):
        return classes.mean(lambda c: ops.ratio(c.tp, c.support))

    @hm.metric(needs="pairs")
    def agreement(pairs, ops):
        return pairs.mean(
            lambda p: 1 - ops.least((p.truth - p.prediction) * (p.truth - p.prediction), 1)
        )

    frame = Case((4, 3, 2, 1), 5000, skew=1, clusters=200).samples(1, 0, p=0.75)
    same = {"dice_macro": "f1_macro", "mean_recall": "recall_macro", "agreement": "accuracy"}
    metrics = [dice, mean_recall, agreement, *same.values()]
    found = hm.evaluate(
        frame, "y", "p", weight="w", cluster="user", metrics=metrics, confidence=0.9
    )
    for own, built_in in same.items():
        for end in ("low", "high"):
            ours, theirs = (found.summary[f"{x}_{end}"][0] for x in (own, built_in))
            assert ours == pytest.approx(theirs, abs=2e-3 if own == "agreement" else 1e-6)


def test_a_proportion_may_be_a_mean_of_pairs_but_must_be_one_ratio():
    @hm.metric(needs="pairs", proportion=True)
    def answered(pairs, ops):
        return pairs.mean(lambda p: ops.known(p.prediction))

    @hm.metric(proportion=True)
    def missed(c, ops):
        return 1 - ops.ratio(c.tp, c.support)

    frame = pl.DataFrame({"y": 1, "p": [1, 1, 1, None]})
    assert_rows(
        hm.evaluate(frame, metrics=[answered], confidence=0.9).summary, [wilson("answered", 3, 4)]
    )
    with pytest.raises(hm.HitmissError, match="must return one ratio"):
        hm.evaluate(frame, metrics=[missed], positive=1, confidence=0.9)


@pytest.mark.parametrize(("truth", "prediction"), [("aabb", "aabb"), ("aaa", "aaa"), ("ab", "ba")])
def test_no_interval_has_zero_width(truth, prediction):
    result = hm.evaluate(spelled(truth, prediction), confidence=0.95)
    for table in (result.summary, result.per_class):
        for name in (x.removesuffix("_low") for x in table.columns if x.endswith("_low")):
            assert (table[f"{name}_high"] - table[f"{name}_low"] > 0.1).all(), name
            assert table[name].is_between(table[f"{name}_low"], table[f"{name}_high"]).all()


def test_a_value_that_no_row_could_change_has_no_interval_and_a_note():
    result = hm.evaluate(spelled("aaa", "___"), metrics="kappa", confidence=0.95)
    assert result.summary.select("kappa", "kappa_low", "kappa_high").row(0) == (0, None, None)
    assert "no row could have changed the value" in result.notes[0]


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
