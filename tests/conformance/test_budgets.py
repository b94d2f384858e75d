"""The best threshold within a budget, on every interface, against a search of all thresholds."""

import math

import duckdb
import numpy as np
import polars as pl
import pytest

import hitmiss as hm
from tests import doors, oracle
from tests.oracle import assert_rows

_random = np.random.default_rng(3)
_ROWS = oracle.predictions(3, 200)
# Scores tie and some are missing. Weights are quarters, so that their sums are exact.
FRAME = _ROWS.with_columns(
    s=pl.when(pl.Series(_random.random(200) > 0.05)).then(
        (0.3 * (pl.col("y") == -4).fill_null(False) + 0.7 * pl.Series(_random.random(200))).round(2)
    ),
    w=(pl.col("w") * 4).round() / 4,
)


def search(part, weight, bins, budget):
    part = part.drop_nulls("y")
    actual, scores = (part["y"] == -4).to_numpy(), part["s"].to_numpy()
    amounts = part[weight].to_numpy() if weight else np.ones(len(part))
    cuts = [i / bins for i in range(bins + 1)] if bins else part["s"].drop_nulls()
    allowed = []
    for threshold in {*cuts, math.inf}:
        tp, fp = (amounts[(scores >= threshold) & side].sum() for side in (actual, ~actual))
        spent = {
            "max_flagged": tp + fp,
            "max_flagged_share": (tp + fp) / amounts.sum(),
            "max_fpr": fp / amounts[~actual].sum(),
        }
        if all(spent[name] <= cap for name, cap in budget.items()):
            allowed.append((tp, threshold, fp))
    return dict(zip(("tp", "threshold", "fp"), max(allowed), strict=True))


@pytest.mark.parametrize(
    ("budget", "weight", "bins"),
    [
        ({"max_flagged": 17}, None, None),
        ({"max_flagged_share": 0.45}, "w", None),
        ({"max_fpr": 0.2}, None, 20),
        ({"max_flagged": 50.5, "max_flagged_share": 0.6, "max_fpr": 0.1}, "w", 10),
    ],
)
def test_the_best_recall_within_a_budget(ranker, budget, weight, bins):
    options = {"positive": -4, "by": "g", "weight": weight, "bins": bins}
    found = ranker("best_threshold", FRAME, "y", "s", **options, **budget)
    expected = [key | search(x, weight, bins, budget) for key, x in oracle.groups(FRAME, ["g"])]
    assert_rows(found, expected)
    assert found.columns == hm.threshold_curve(FRAME, "y", "s", **options).columns


TIED = pl.DataFrame({"y": [1, 1, 0, 1, 0, 1], "s": [0.9, 0.9, 0.7, 0.5, 0.5, 0.1]})


@pytest.mark.parametrize(
    ("goal", "threshold"),
    [
        ({"max_flagged": 1}, math.inf),
        ({"max_flagged": 4}, 0.9),
        ({"max_flagged": 5, "min_recall": 0.25}, 0.5),
        ({"max_flagged": 4, "min_recall": 0.75}, None),
        ({"max_flagged": 5, "fp_cost": 1, "fn_cost": 3}, 0.5),
        ({"max_fpr": 1, "metric": "precision"}, 0.9),
    ],
)
def test_a_tie_is_never_split_and_a_budget_combines_with_other_aims(verbs, goal, threshold):
    found = verbs("best_threshold", TIED, "y", "s", positive=1, **goal)
    assert found["threshold"].to_list() == [threshold]


def test_with_no_negatives_any_false_positive_rate_is_met(verbs):
    found = verbs("best_threshold", TIED.filter(y=1), "y", "s", positive=1, max_fpr=0)
    assert_rows(found, [{"threshold": 0.1, "recall": 1.0}])


def test_with_no_positives_nothing_is_flagged(ranker):
    frame = TIED.with_columns(g=pl.col("s") == 0.7)
    found = ranker("best_threshold", frame, "y", "s", positive=1, by="g", max_flagged=2)
    assert found.select("threshold", "fp").rows() == [(0.9, 0), (math.inf, 0)]


@pytest.mark.parametrize(
    "budget",
    [{"max_flagged": -1}, {"max_flagged": math.inf}, {"max_flagged_share": 5}, {"max_fpr": -0.1}],
)
def test_a_budget_out_of_range_is_refused(duck, budget):
    for door in (doors.eager, doors.select(duck), doors.table_macro(duck)):
        with pytest.raises((hm.HitmissError, duckdb.Error), match="max_flagged must be 0 or more"):
            door("best_threshold", TIED, "y", "s", positive=1, **budget)


def test_the_command_prints_a_budget(duck, cli):
    options = {"truth": "y", "score": "s", "positive": 1, "max_flagged": 5}
    printed = cli("sql", "best_threshold", duck.load(TIED), *doors.flags(options)).stdout
    assert duck.query(printed)["threshold"].item() == 0.5


def test_none_of_the_listed_thresholds_fits():
    frame = pl.DataFrame({"y": [0, 1], "s": [1.0, 1.0]})
    best = hm.best_threshold(frame, "y", "s", positive=1, max_flagged=1, thresholds=[0.5])
    assert best["threshold"].to_list() == [None]
