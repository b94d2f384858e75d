"""The intervals of weighted proportions, through every interface."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import hitmiss as hm
from hitmiss.metrics.arrays import OPS
from hitmiss.metrics.proportions import BOUNDS, Weighed
from tests import doors, oracle
from tests.oracle import assert_rows, spelled

FRAME = oracle.predictions(3, 300)
POSITIVE = -1
# The rows that are on top of each proportion, and the other rows that are under it.
PARTS = {
    "precision": ("tp", "fp"),
    "recall": ("tp", "fn"),
    "specificity": ("tn", "fp"),
    "npv": ("tn", "fn"),
    "false_positive_rate": ("fp", "tn"),
    "false_negative_rate": ("fn", "tp"),
    "jaccard": ("tp", "wrong"),
}
NAMES = ["accuracy", *PARTS]
SUMMARY = {"positive": POSITIVE, "metrics": NAMES, "by": "g", "confidence": 0.9}


def bounds_of(names):
    return [f"{name}_{bound}" for name in names for bound in BOUNDS]


def expected(part, label, names):
    """Each proportion's own rows, picked out one by one and handed to the formula."""
    part = part.drop_nulls("y")
    is_true, is_given = part["y"] == label, part["p"].eq_missing(label)
    cells = {
        "tp": is_true & is_given,
        "fp": ~is_true & is_given,
        "fn": is_true & ~is_given,
        "tn": ~is_true & ~is_given,
        "wrong": is_true != is_given,
    }
    right = part["y"].eq_missing(part["p"])
    found = {}
    for name in names:
        hit, miss = (right, ~right) if name == "accuracy" else (cells[x] for x in PARTS[name])
        w = part["w"]
        sums = [np.float64(x.filter(rows).sum()) for x in (w, w**2) for rows in (hit, hit | miss)]
        # A side's typical row is one of the same truth: in the class, or outside it.
        typical = []
        for side in PARTS.get(name, ("wrong", "wrong")):
            alike = w.filter({"tp": is_true, "fn": is_true, "wrong": w >= 0}.get(side, ~is_true))
            alike = alike if alike.sum() else w.filter(hit | miss)
            typical.append(OPS.ratio(np.float64((alike**2).sum()), np.float64(alike.sum())))
        weighed = Weighed(*sums, *typical)
        share = weighed.share.in_rows(weighed.row_weight(OPS), OPS)
        found |= {f"{name}_{x}": float(share.bound(x, norm.ppf(0.95), OPS)) for x in BOUNDS}
    return found


def test_a_summary(tables):
    found = tables("summary", FRAME, "y", "p", weight="w", **SUMMARY)
    groups = oracle.groups(FRAME, ["g"])
    assert_rows(found, [key | expected(part, POSITIVE, NAMES) for key, part in groups])
    assert_rows(found, oracle.summary(FRAME, ["g"], "w"), ["rows", "abstained", "accuracy"])


def test_each_class(tables):
    labels = [-4, POSITIVE, 99]
    options = {"labels": labels, "metrics": list(PARTS), "by": "g", "confidence": 0.9}
    wanted = [
        key | {"label": label} | expected(part, label, PARTS)
        for key, part in oracle.groups(FRAME, ["g"])
        for label in labels
    ]
    assert_rows(tables("per_class", FRAME, "y", "p", weight="w", **options), wanted)


@pytest.mark.parametrize("scale", [1e3, 1e-100, 1e100])
def test_the_scale_of_sampling_weights_changes_no_bound(tables, scale):
    found = tables(
        "summary", FRAME.with_columns(pl.col("w") * scale), "y", "p", weight="w", **SUMMARY
    )
    assert_rows(found, [expected(part, POSITIVE, NAMES) for _, part in oracle.groups(FRAME, ["g"])])


def test_equal_weights_give_the_unweighted_bounds(tables):
    found = tables("summary", FRAME.with_columns(w=0.37), "y", "p", weight="w", **SUMMARY)
    assert_rows(found, hm.summary(FRAME, "y", "p", **SUMMARY).to_dicts(), bounds_of(NAMES))


@pytest.mark.parametrize("verb", ["summary", "per_class"])
def test_frequency_weights_give_the_bounds_of_repeated_rows(tables, verb):
    frame = FRAME.with_columns(pl.col("w").ceil().cast(pl.Int64))
    repeated = frame[np.repeat(np.arange(len(frame)), frame["w"])]
    options = {"metrics": list(PARTS), "labels": [-4, POSITIVE], "by": "g", "confidence": 0.9}
    options = SUMMARY if verb == "summary" else options
    found = tables(verb, frame, "y", "p", weight="w", weight_kind="frequency", **options)
    wanted = getattr(hm, verb)(repeated, "y", "p", **options)
    assert_rows(found, wanted.to_dicts(), bounds_of(options["metrics"]))


def test_groups_that_are_perfect_hopeless_weightless_or_unlabelled(tables):
    frame = spelled("aabaabab__", "aabbbaabab")
    frame = frame.with_columns(
        g=pl.Series([0, 0, 0, 1, 1, 1, 2, 2, 3, 3]),
        w=pl.Series([0.1, 0.7, 0.2, 0.1, 0.7, 0.2, 0, 0, None, -1]),
    )
    found = tables("summary", frame, "y", "p", weight="w", **SUMMARY | {"positive": "a"})
    wanted = [expected(part, "a", NAMES) for _, part in oracle.groups(frame, ["g"])]
    assert_rows(found, wanted)
    assert (found["accuracy_high"][0], found["accuracy_low"][1]) == (1, 0)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_weights_that_cannot_be_squared_give_no_wrong_bound(verbs, scale):
    frame = FRAME.with_columns(pl.col("w") * scale)
    found = verbs("summary", frame, "y", "p", weight="w", metrics=["accuracy"], confidence=0.9)
    wanted = pytest.approx(tuple(expected(FRAME, POSITIVE, ["accuracy"]).values()))
    assert found.select(bounds_of(["accuracy"])).row(0) in [(None, None), wanted]


@hm.metric(needs="pairs", proportion=True)
def exact(pairs, ops):
    def hit(p):
        return 1 - ops.least((p.truth - p.prediction) * (p.truth - p.prediction), 1)

    return ops.ratio(pairs.sum(lambda p: hit(p) * ops.known(p.prediction)), pairs.rows)


@hm.metric(proportion=True)
def found_share(c, ops):
    return ops.ratio(c.tp, c.support)


@pytest.mark.parametrize("kind", ["eager", "select", "table_macro"])
def test_a_proportion_of_ones_own(duck, kind):
    own = [exact, found_share]
    hm.install(duck.connection, metrics=own)
    door = doors.eager if kind == "eager" else getattr(doors, kind)(duck)
    options = SUMMARY | {"metrics": [x.name for x in own] if kind == "table_macro" else own}
    found = door("summary", FRAME, "y", "p", weight="w", **options)
    hm.install(duck.connection)
    same = dict(
        zip(bounds_of(["exact", "found_share"]), bounds_of(["accuracy", "recall"]), strict=True)
    )
    wanted = [expected(x, POSITIVE, ["accuracy", "recall"]) for _, x in oracle.groups(FRAME, ["g"])]
    assert_rows(found.rename(same), wanted)


@pytest.mark.parametrize("verb", ["summary", "per_class"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_kind": "frequency"}, "Give a `weight` too"),
        ({"weight_kind": "sampling", "confidence": 0.9}, "Give a `weight` too"),
        ({"weight": "w", "weight_kind": "survey"}, 'no weight_kind "survey"'),
    ],
)
def test_a_weight_kind_needs_a_weight_and_a_known_value(verbs, verb, options, message):
    with pytest.raises(Exception, match=message):
        verbs(verb, FRAME, "y", "p", **options)


def test_true_negatives_that_are_only_rounding_move_no_bound(tables):
    """They come by subtraction, and here every row is of the positive class or was given to it."""
    random, rows = np.random.default_rng(0), 1500
    others = random.integers(0, 3, rows)
    is_missed = random.random(rows) < 0.5
    frame = pl.DataFrame(
        {
            "y": np.where(is_missed, POSITIVE, others),
            "p": np.where(is_missed, others, POSITIVE),
            "g": np.arange(rows) // 10,
            "w": random.lognormal(0, 2, rows),
        }
    )
    names = ["specificity", "npv"]
    found = tables("summary", frame, "y", "p", weight="w", **SUMMARY | {"metrics": names})
    wanted = pl.DataFrame([expected(x, POSITIVE, names) for _, x in oracle.groups(frame, ["g"])])
    np.testing.assert_allclose(found.select(wanted.columns), wanted, atol=1e-5)
