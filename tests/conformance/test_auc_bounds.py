"""The AUC's standard error and bounds, through every interface."""

import math

import numpy as np
import polars as pl
import pytest

import hitmiss as hm
from tests import doors, oracle
from tests.conformance.test_score_sql import awkward
from tests.oracle import assert_rows

INTERVAL = ["roc_auc_se", "roc_auc_low", "roc_auc_high"]
COLUMNS = ["roc_auc", *INTERVAL]
# Ties, missing scores, zero weights, and groups with one class, no score or no label.
FRAME = awkward(1).with_columns(w=pl.col("w") * 0.7)
ASKED = {"metrics": ["roc_auc"], "confidence": 0.9, "by": "g"}
BINARY = ASKED | {"positive": 1}


def direct(part, weight=None, score="s", positive=1):
    """DeLong's estimate from every pair of rows. A missing score is under all others."""
    part = part.drop_nulls("y")
    ranks = part[score].fill_nan(None).rank("dense").fill_null(0).cast(pl.Float64).to_numpy()
    weights = part[weight].to_numpy() if weight else np.ones(len(part))
    actual = (part["y"] == positive).to_numpy()
    wins = (np.sign(ranks[actual, None] - ranks[None, ~actual]) + 1) / 2
    up, down = weights[actual], weights[~actual]
    if not (up.any() and down.any()):
        return dict.fromkeys(COLUMNS)
    auc, variance = up @ wins @ down / up.sum() / down.sum(), 0.0
    for w, placements in ((up, wins @ down / down.sum()), (down, up @ wins / up.sum())):
        if np.count_nonzero(w) < 2:
            return dict.fromkeys(COLUMNS) | {"roc_auc": auc}
        variance += (w**2 @ (placements - auc) ** 2) / (w.sum() ** 2 - w @ w)
    return {"roc_auc": auc, "roc_auc_se": math.sqrt(variance)}


def assert_close(found, wanted):
    """The root of a variance that rounding left just over 0 is about 1e-9."""
    wanted = wanted.to_dicts() if isinstance(wanted, pl.DataFrame) else wanted
    assert len(found) == len(wanted)
    for row, other in zip(found.to_dicts(), wanted, strict=True):
        for name in set(COLUMNS) & set(other):
            slack = 1e-7 if name == "roc_auc_se" and (other[name] or 0) < 1e-7 else 1e-11
            assert row[name] == pytest.approx(other[name], abs=slack), (name, row)


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_group_against_every_pair_of_its_rows(ranker, weight):
    found = ranker("score_summary", FRAME, "y", "s", weight=weight, **BINARY)
    assert found.columns[-4:] == COLUMNS
    assert_close(found, [direct(part, weight) for _, part in oracle.groups(FRAME, ["g"])])
    assert_close(found, hm.score_summary(FRAME, "y", "s", weight=weight, **BINARY))
    known = found.drop_nulls("roc_auc_se")
    assert len(known) >= 5
    assert known.select(pl.col("roc_auc").is_between("roc_auc_low", "roc_auc_high").all()).item()
    assert known["roc_auc_low"].min() >= 0
    assert known["roc_auc_high"].max() <= 1


def test_against_mlstatkit(ranker):
    random = np.random.default_rng(5)
    y = (random.random(500) < 0.3).astype(int)
    frame = pl.DataFrame({"y": y, "s": np.round(random.normal(y * 1.2), 1)})
    found = ranker("score_summary", frame, "y", "s", **BINARY | {"by": None})
    # From MLstatkit 0.1.91: Delong_test's AUC, and half of its interval over the normal quantile.
    assert_rows(found, [{"roc_auc": 0.8058060827385234, "roc_auc_se": 0.020765395162367088}])


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_class_against_the_rest(ranker, weight):
    random = np.random.default_rng(2)
    frame = oracle.predictions(2, 200, classes=3).drop("p")
    scores = {-4: "a", -1: "b", 2: "c"}
    frame = frame.with_columns(
        (pl.Series(random.random(200)) + 0.3 * pl.col("y").eq_missing(k)).round(1).alias(name)
        for k, name in scores.items()
    )
    found = ranker("score_per_class", frame, "y", scores, weight=weight, **ASKED)
    parts = [part for _, part in oracle.groups(frame, ["g"])]
    assert_close(found, [direct(x, weight, name, k) for x in parts for k, name in scores.items()])
    assert_close(found, hm.score_per_class(frame, "y", scores, weight=weight, **ASKED))


def test_the_scale_of_sampling_weights_changes_nothing(ranker):
    scaled = FRAME.with_columns(pl.col("w") * 1000)
    found = ranker("score_summary", scaled, "y", "s", weight="w", **BINARY)
    assert_close(found, hm.score_summary(FRAME, "y", "s", weight="w", **BINARY))


def test_equal_weights_give_the_unweighted_interval(ranker):
    found = ranker("score_summary", FRAME.with_columns(w=0.37), "y", "s", weight="w", **BINARY)
    assert_close(found, hm.score_summary(FRAME, "y", "s", **BINARY))


def test_frequency_weights_give_the_interval_of_repeated_rows(ranker):
    frame = FRAME.with_columns(pl.col("w").ceil().cast(pl.Int64))
    repeated = frame[np.repeat(np.arange(len(frame)), frame["w"])]
    found = ranker("score_summary", frame, "y", "s", weight="w", weight_kind="frequency", **BINARY)
    assert_close(found, hm.score_summary(repeated, "y", "s", **BINARY))


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_perfect_a_reversed_and_a_tiny_group(ranker, weight):
    frame = pl.DataFrame(
        {
            "g": [0] * 5 + [1] * 5 + [2] * 3,
            "y": [0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0],
            "s": np.linspace(0, 1, 13),
            "w": np.linspace(0.1, 2, 13),
        }
    )
    found = ranker("score_summary", frame, "y", "s", weight=weight, **BINARY)
    assert_close(found, [direct(part, weight) for _, part in oracle.groups(frame, ["g"])])
    assert_close(found, hm.score_summary(frame, "y", "s", weight=weight, **BINARY))
    assert found["roc_auc_low"][0] < 0.9
    assert found["roc_auc_high"][1] > 0.1


@pytest.mark.parametrize("weight", [None, "w"])
def test_binned_bounds_allow_for_the_binning(ranker, weight):
    frame = FRAME.with_columns(pl.col("s").clip(0, 1))
    options = BINARY | {"weight": weight, "bins": 3}
    found = ranker("score_summary", frame, "y", "s", **options)
    assert found.columns[-5:] == [*COLUMNS, "roc_auc_error"]
    assert_close(found, hm.score_summary(frame, "y", "s", **options))


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_other_metrics_stay_as_they_were(verbs, weight):
    frame = FRAME.with_columns(pl.col("s").clip(0, 1))
    options = {"positive": 1, "by": "g", "weight": weight}
    found = verbs("score_summary", frame, "y", "s", confidence=0.95, **options)
    oracle.assert_same(found.drop(INTERVAL), hm.score_summary(frame, "y", "s", **options))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_weights_that_cannot_be_squared_give_no_wrong_interval(verbs, scale):
    options = BINARY | {"weight": "w", "by": None}
    found = verbs("score_summary", FRAME.with_columns(pl.col("w") * scale), "y", "s", **options)
    wanted = hm.score_summary(FRAME, "y", "s", **options).select(INTERVAL).row(0)
    assert found.select(INTERVAL).row(0) in [(None, None, None), pytest.approx(wanted)]


def test_no_rows(verbs):
    found = verbs("score_summary", FRAME.clear(), "y", "s", **BINARY | {"by": None})
    assert_rows(found, [{"rows": 0, **dict.fromkeys(COLUMNS)}])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_kind": "frequency"}, "Give a `weight` too"),
        ({"weight": "w", "weight_kind": "survey"}, 'no weight_kind "survey"'),
        ({"metrics": ["average_precision"]}, "only the roc_auc"),
        ({"confidence": 95}, "confidence must be"),
    ],
)
def test_bad_options(verbs, options, message):
    with pytest.raises(Exception, match=message):
        verbs("score_summary", FRAME, "y", "s", **BINARY | options)


@pytest.mark.parametrize("kind", ["select", "table_macro"])
def test_many_rows_that_are_nearly_all_ranked_rightly(duck, kind):
    """Only the two middle rows change places, so the variance is known exactly."""
    half = 200_000
    y = np.repeat([0, 1], half)
    y[[half - 1, half]] = 1, 0
    frame = pl.DataFrame({"y": y, "s": np.arange(2.0 * half)})
    found = getattr(doors, kind)(duck)("score_summary", frame, "y", "s", **BINARY | {"by": None})
    assert found["roc_auc_se"].item() == pytest.approx(math.sqrt(2) / half**2, rel=1e-6, abs=0)
