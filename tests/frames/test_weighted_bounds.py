"""Wilson bounds of weighted rows, in the verbs."""

import polars as pl
import pytest

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_same

FRAME = oracle.predictions(4, rows=400)
w = pl.col("w")


@hm.metric(needs="pairs", proportion=True)
def answered(pairs, ops):
    return pairs.mean(lambda pair: ops.known(pair.prediction))


@pytest.fixture(
    params=[
        (hm.summary, {"metrics": ["accuracy", "recall", "specificity"], "positive": -4}),
        (hm.summary, {"metrics": ["accuracy", answered]}),
        (hm.per_class, {"metrics": ["precision", "recall", "specificity"], "labels": [-4, 2, 99]}),
    ],
    ids=["summary", "pairs", "per_class"],
)
def bounds(request):
    verb, options = request.param

    def table(frame, **more):
        found = verb(frame, "y", "p", by="g", confidence=0.95, **options, **more)
        return found.lazy().select(pl.col("^.*_(low|high)$")).collect()

    return table


def test_the_scale_of_weights_changes_nothing(bounds):
    assert_same(bounds(FRAME, weight=w * 1000), bounds(FRAME, weight="w"))


def test_equal_weights_give_the_unweighted_bounds(bounds):
    assert_same(bounds(FRAME, weight=w * 0 + 7), bounds(FRAME))


def test_frequencies_are_repeated_rows(bounds):
    frame = FRAME.with_columns(w.cast(pl.Int64) + 1)
    repeated = frame.with_columns(w.repeat_by(w)).explode("w")
    assert_same(bounds(frame, weight="w", weight_kind="frequency"), bounds(repeated))


def test_either_way_of_counting(bounds):
    by_sides = FRAME.lazy().sort("w")  # a plan whose size cannot be told
    assert_same(bounds(by_sides, weight="w"), bounds(FRAME, weight="w"))


def test_uneven_weights_widen_them():
    plain, weighted = (hm.summary(FRAME, "y", "p", confidence=0.95, weight=x) for x in (None, w**4))
    width = pl.col("accuracy_high") - pl.col("accuracy_low")
    assert weighted.select(width).item() > 1.3 * plain.select(width).item()


@pytest.mark.parametrize("verb", [hm.summary, hm.per_class])
def test_squares_are_counted_only_for_bounds(verb):
    assert "squares" not in verb(FRAME.lazy(), "y", "p", weight="w").explain()
    with pytest.raises(hm.HitmissError, match="weight_kind"):
        verb(FRAME, "y", "p", weight_kind="frequency")
