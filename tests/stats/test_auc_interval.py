"""The AUC's standard error and bounds in the verbs, against DeLong's sums over every pair."""

import numpy as np
import polars as pl
import pytest

import hitmiss as hm
from tests.conformance.test_ranking import in_batches, rows  # noqa: F401

INTERVAL = ["roc_auc", "roc_auc_se", "roc_auc_low", "roc_auc_high"]


def interval(frame, **options):
    options = {"positive": 1, "metrics": "roc_auc", "confidence": 0.95} | options
    return hm.score_summary(frame, "y", "s", **options)


def placements(frame, score="s"):
    """For the positives and then the negatives: each row's share of pairs in the right order."""
    s, w = frame[score].rank("dense").fill_null(0).to_numpy(), weights(frame)
    y = frame["y"].to_numpy() == 1
    right = (s[y, None] > s[~y]) + (s[y, None] == s[~y]) / 2
    return np.average(right, 1, w[~y]), np.average(right, 0, w[y])


def weights(frame):
    return frame["w"].to_numpy() if "w" in frame else np.ones(len(frame))


def standard_error(frame, of_sides):
    y, variance = frame["y"].to_numpy() == 1, 0
    for x, w in zip(of_sides, (weights(frame)[y], weights(frame)[~y]), strict=True):
        variance += (w**2 * (x - np.average(x, weights=w)) ** 2).sum() / (w.sum() ** 2 - w @ w)
    return variance**0.5


def with_gaps(frame):
    return frame.with_columns(pl.when(pl.int_range(pl.len()) % 17 > 0).then("s"))


@pytest.mark.usefixtures("in_batches")
@pytest.mark.parametrize("kind", ["distinct", "tied", "one heavy tie"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_the_standard_error_is_delongs(kind, weight):
    frame = with_gaps(rows(kind)).drop([] if weight else "w")
    for found in interval(frame, by="few", weight=weight).iter_rows(named=True):
        own = frame.filter(few=found["few"])
        assert found["roc_auc_se"] == pytest.approx(standard_error(own, placements(own)), 1e-10)
        assert 0 < found["roc_auc_low"] < found["roc_auc"] < found["roc_auc_high"] < 1


@pytest.mark.parametrize("bins", [None, 10])
def test_what_weights_mean(bins):
    frame = with_gaps(rows("tied")).with_columns(n=pl.col("few") + 1, one=pl.lit(7.0))

    def found(frame, **options):
        return interval(frame, bins=bins, **options).select(INTERVAL).row(0)

    assert found(frame, weight="one") == pytest.approx(found(frame))
    assert found(frame, weight=pl.col("w") * 1000) == pytest.approx(found(frame, weight="w"))
    repeated = frame[np.arange(len(frame)).repeat(frame["n"])]
    assert found(frame, weight="n", weight_kind="frequency") == pytest.approx(found(repeated))


@pytest.mark.parametrize("scores", [[0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]])
@pytest.mark.parametrize("copies", [1, 10_000])
def test_bounds_have_a_width_with_no_spread(scores, copies):
    frame = pl.DataFrame({"y": [0, 0, 1, 1] * copies, "s": scores * copies})
    auc, error, low, high = interval(frame).select(INTERVAL).row(0)
    assert error == 0
    assert 0 <= low <= auc <= high <= 1
    assert low < high


@pytest.mark.parametrize("truth", [[0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, 0]])
@pytest.mark.parametrize("weight", [None, "s"])
def test_a_side_needs_two_rows(truth, weight):
    frame = pl.DataFrame({"y": truth, "s": [0.1, 0.7, 0.3, 0.6]})
    assert interval(frame, weight=weight).select(INTERVAL[1:]).row(0) == (None,) * 3


@pytest.mark.parametrize("scale", [1e-200, 1e-161, 1e-130, 1e130, 1e152, 1e200])
def test_weights_that_cannot_be_squared_give_nulls(scale):
    usual, found = (
        interval(rows(), weight=pl.col("w") * x).select(INTERVAL[1:]).row(0) for x in (1, scale)
    )
    assert found == (pytest.approx(usual) if 1e-140 < scale < 1e140 else (None,) * 3)


def test_many_rows_give_the_normal_interval():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200_000)
    found = interval(pl.DataFrame({"y": y, "s": random.normal(y)}), confidence=0.9)
    auc, error, low, high = found.select(INTERVAL).row(0)
    assert [auc - low, high - auc] == pytest.approx([1.645 * error] * 2, rel=0.01)


@pytest.mark.parametrize("bins", [1, 4, 100])
def test_binned_bounds_allow_for_the_bins(bins):
    exact, binned = interval(rows()), interval(rows(), bins=bins)
    assert binned.columns[3:] == [*INTERVAL, "roc_auc_error"]
    assert binned["roc_auc_low"][0] < exact["roc_auc_low"][0]
    assert binned["roc_auc_high"][0] > exact["roc_auc_high"][0]


def test_each_class_has_its_interval():
    frame = rows().with_columns(other=1 - pl.col("s"))
    found = hm.score_per_class(frame.lazy(), "y", {0: "other", 1: "s"}, confidence=0.95).collect()
    assert found.columns[3:] == [*INTERVAL, "average_precision", "log_loss", "brier"]
    for row in found.select(INTERVAL).rows():
        assert row == pytest.approx(interval(frame).select(INTERVAL).row(0))


def test_a_verb_refuses_bounds_that_it_lacks():
    with pytest.raises(hm.HitmissError, match="only the roc_auc of one class"):
        interval(rows(), metrics="brier")
    with pytest.raises(hm.HitmissError, match="only the roc_auc of one class"):
        hm.score_summary(rows(), "y", {0: "w", 1: "s"}, confidence=0.95)
    with pytest.raises(hm.HitmissError, match="between 0 and 1"):
        interval(rows(), confidence=95)
    with pytest.raises(hm.HitmissError, match="weight_kind"):
        interval(rows(), weight_kind="frequency")
