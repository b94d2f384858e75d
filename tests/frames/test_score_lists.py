"""The expressions take a list of scores, and logits, as they take columns of probabilities."""

import os

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from sklearn import metrics as sk

import hitmiss as hm
from tests.conformance.test_score_lists import BINARY, COLUMNS, NAMES, ROWS, uneven, without

DTYPES = pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 3)])
NAN = float("nan")


@DTYPES
def test_argmax_and_top_k(dtype):
    frame = without(ROWS, 0, "^(p_|z_|probs|logits).*$").cast({"probs": dtype, "logits": dtype})

    def found(truth, scores, **how):
        top = hm.top_k_accuracy(truth, scores, k=2, weight="w", **how)
        return frame.group_by("g").agg(hm.argmax(scores, **how), top).sort("g")

    expected = found("y", COLUMNS)
    assert_frame_equal(found("y", "probs", classes=NAMES), expected)
    assert_frame_equal(found("ids", "logits", classes=NAMES, logits=True), expected)
    assert_frame_equal(found("y", {x: f"z_{x}" for x in NAMES}, logits=True), expected)
    assert_frame_equal(found("ids", "probs"), found("ids", dict(enumerate(COLUMNS.values()))))
    top = ROWS.select(hm.top_k_accuracy("ids", "probs", k=2)).item()
    assert top == pytest.approx(sk.top_k_accuracy_score(ROWS["ids"], ROWS["probs"].to_list(), k=2))


def test_ties_and_missing_scores_in_long_lists():
    rng = np.random.default_rng(0)
    scores = rng.choice([0, 1, -np.inf, NAN], (200, 40))
    scores[0] = NAN
    frame = pl.DataFrame(scores).with_columns(s=scores, y=rng.integers(0, 40, 200))
    columns = dict(enumerate(frame.columns[:40]))
    found, expected = (
        frame.select(hm.argmax(x), hm.top_k_accuracy("y", x, k=7)) for x in ("s", columns)
    )
    assert_frame_equal(found, expected)


def test_at_threshold():
    frame = BINARY.with_columns(q=expit(BINARY["z_spam"].to_numpy()))
    both = {"positive": "spam", "negative": "ham"}
    for given, plain in [
        (hm.at_threshold("probs", 0.3, positive="spam", classes=["ham", "spam"]), "p_spam"),
        (hm.at_threshold("logits", 0.3, **both, classes=["ham", "spam"], logits=True), "p_spam"),
        (hm.at_threshold("z_spam", 0.3, **both, logits=True), "q"),
    ]:
        assert_frame_equal(frame.select(given), frame.select(hm.at_threshold(plain, 0.3, **both)))
    assert_frame_equal(*(frame.select(hm.at_threshold(x, 0.3)) for x in ("probs", "p_spam")))


@DTYPES
@pytest.mark.parametrize("metric", [hm.roc_auc, hm.log_loss])
def test_a_metric_of_one_class(metric, dtype):
    frame = ROWS.cast({"probs": dtype})
    found, expected = (
        frame.group_by("g").agg(metric("ids", x, positive=2)).sort("g") for x in ("probs", "p_pos")
    )
    assert_frame_equal(found, expected)
    named = metric("y", "logits", positive="pos", classes=NAMES, logits=True)
    assert_frame_equal(frame.group_by("g").agg(named).sort("g"), expected)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (lambda: hm.argmax("probs"), "uneven length"),
        (lambda: hm.argmax("logits", classes=["a", "b"]), "not as long as `classes`"),
        (lambda: hm.argmax("p_neg"), "holds no lists"),
        (lambda: hm.argmax(["p_neg", "p_pos"], classes=[0, 1]), "holds no list"),
        (lambda: hm.accuracy("y", hm.argmax("logits")), "`classes`"),
        (lambda: hm.top_k_accuracy("y", "logits", k=1), "--classes"),
        (lambda: hm.top_k_accuracy("key", "logits", k=1), "no place in the list"),
        (lambda: hm.top_k_accuracy("key", "logits", k=1, classes=NAMES), "positions"),
        (lambda: hm.top_k_accuracy("ids", "probs", k=1), "uneven length"),
        (lambda: hm.brier("ids", "probs", positive=0), "uneven length"),
        (lambda: hm.roc_auc("ids", "probs", positive=0), "uneven length"),
        (lambda: hm.at_threshold("probs", 0.5, positive=1, negative=0), "uneven length"),
        (lambda: hm.at_threshold("logits", 0.5, positive=3, negative=0), "no place 3"),
        (lambda: hm.roc_auc("key", "logits", positive=1), "no place in the list"),
    ],
)
def test_refusals(expression, message):
    with pytest.raises((hm.HitmissError, pl.exceptions.InvalidOperationError), match=message):
        uneven(ROWS).select(expression())


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize(
    ("truth", "last", "message"),
    [
        (7, None, '"7", which has no place'),
        (-1, None, "no place"),
        (2, [0.5, 0.5], "uneven length"),
    ],
)
def test_a_truth_beyond_its_own_list(engine, truth, last, message):
    rows = pl.LazyFrame({"y": [0, truth], "s": [[0.7, 0.2, 0.1], last]})
    for metric in (hm.top_k_accuracy("y", "s", k=1), hm.brier("y", "s", positive=1)):
        with pytest.raises(pl.exceptions.InvalidOperationError, match=message):
            rows.select(metric).collect(engine=engine)


@pytest.mark.parametrize("order", [[2, None, 3], [3, None, 2]])
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_uneven_lists_are_refused_across_batches_and_missing_rows(order, engine):
    parts = (
        pl.LazyFrame({"s": [width and [0.5] * width]}, {"s": pl.List(pl.Float64)})
        for width in order
    )
    with pytest.raises(pl.exceptions.InvalidOperationError, match="uneven length"):
        pl.concat(parts).select(hm.argmax("s")).collect(engine=engine)


@pytest.mark.parametrize(
    ("expression", "waits"),
    [
        (lambda: hm.argmax("probs"), "reduce"),
        (lambda: hm.at_threshold("probs", 0.5, positive=1, negative=0), "reduce"),
        (lambda: hm.argmax("probs", classes=NAMES), "zip"),
        (lambda: hm.top_k_accuracy("ids", "probs", k=2), "zip"),
        (lambda: hm.log_loss("ids", "probs", positive=1, logits=True), "zip"),
    ],
)
def test_no_row_waits_for_the_length_of_the_last(expression, waits):
    query = ROWS.lazy().select(expression())
    plan = query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    assert f'label="{waits}' not in plan


@pytest.mark.parametrize(
    ("width", "own", "during"), [(15, None, None), (16, None, "32768"), (16, 7, "7")]
)
def test_wide_rows_stream_in_small_morsels_and_leave_the_setting_as_it_was(width, own, during):
    def noting(truth):
        seen.add(os.environ.get("POLARS_IDEAL_MORSEL_SIZE"))
        return truth

    seen, frame = set(), pl.LazyFrame({"y": [0, 1], "s": np.eye(2, width)})
    with pl.Config(streaming_chunk_size=own):
        before = pl.Config.state()
        truth = pl.col("y").map_batches(noting, pl.Int64, is_elementwise=True)
        hm.score_summary(frame, truth, "s").collect()
        assert (seen, pl.Config.state()) == ({during}, before)
