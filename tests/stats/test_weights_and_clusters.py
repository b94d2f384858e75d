"""Intervals and tests of labels, for rows that are weighted or come in clusters."""

import numpy as np
import polars as pl
import pytest

import hitmiss as hm
from hitmiss.stats import clusters, columns
from tests.oracle import assert_same
from tests.stats.coverage import EVEN, Case, coverage, held
from tests.stats.survey import survey

SURVEY = survey()
SMALL = Case((4, 3, 2, 1), 300, skew=1, clusters=20).samples(3, 0, p=0.75, q=0.8)
OPTIONS = {"by": "trial", "positive": 3, "confidence": 0.95}
# The standard errors of accuracy, macro recall and class 2's recall, by statsmodels' robust WLS;
# of that class's F1, as a ratio in svy; and statsmodels' for the gain in accuracy, with its p.
REFERENCE = {
    (None, None): [0.001860, 0.002407, 0.005912, 0.005427, 0.002519, 0.004916],
    (None, "user"): [0.003439, 0.003706, 0.006634, 0.007119, 0.002400, 0.003154],
    ("w", None): [0.002687, 0.003445, 0.008405, 0.007647, 0.003675, 0.140909],
    ("w", "user"): [0.004035, 0.004571, 0.009150, 0.008990, 0.003550, 0.127440],
}


def standard_error(table, name):
    return (table[f"{name}_high"][0] - table[f"{name}_low"][0]) / 2 / 1.959964


def tables(frame, **options):
    one = hm.evaluate(frame, "y", "p", **OPTIONS | options)
    both = hm.compare_in_detail(frame, "y", "p", "q", **OPTIONS | options)
    bounds = pl.col("^.*_(low|high)$", "^p_value$")
    return [x.select(bounds) for x in (one.summary, one.per_class, both.summary, both.per_class)]


def assert_all_same(these, those):
    for one, other in zip(these, those, strict=True):
        assert one.to_numpy() == pytest.approx(other.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(("weight", "cluster"), REFERENCE)
def test_against_statsmodels_and_svy(source, weight, cluster):
    given = source(SURVEY) | {"truth": "y", "weight": weight, "cluster": cluster}
    *errors, of_gain, p = REFERENCE[weight, cluster]
    found = hm.evaluate(**given, prediction="p", positive=2, confidence=0.95).summary
    names = ["accuracy", "recall_macro", "recall", "f1"]
    assert [standard_error(found, x) for x in names] == pytest.approx(errors, rel=0.005)
    gain = hm.compare(**given, baseline="p", candidate="q", metrics="accuracy")
    assert standard_error(gain, "difference") == pytest.approx(of_gain, rel=0.005)
    assert gain["p_value"][0] == pytest.approx(p, rel=0.06)  # ours is corrected for continuity


@pytest.mark.parametrize("cluster", [None, "user"])
@pytest.mark.parametrize("scale", [1000, 1e-9])
def test_the_scale_of_sampling_weights_changes_nothing(cluster, scale):
    scaled = SMALL.with_columns(pl.col("w") * scale)
    assert_all_same(*(tables(x, weight="w", cluster=cluster) for x in (SMALL, scaled)))


@pytest.mark.parametrize("cluster", [None, "user"])
def test_equal_weights_are_as_none_and_frequencies_as_repeated_rows(cluster):
    equal = SMALL.with_columns(w=7.5)
    assert_all_same(tables(equal, weight="w", cluster=cluster), tables(SMALL, cluster=cluster))
    counted = SMALL.with_columns(pl.col("w").ceil().cast(pl.Int64))
    repeated = counted.select(pl.all().gather(pl.int_range(pl.len()).repeat_by("w").explode()))
    as_frequencies = tables(counted, weight="w", weight_kind="frequency", cluster=cluster)
    assert_all_same(as_frequencies, tables(repeated, cluster=cluster))


def test_copies_of_a_row_in_one_cluster_add_nothing():
    rows = SURVEY.head(2000).with_row_index("id")
    copies = pl.concat([rows] * 5)
    once = hm.evaluate(rows, "y", "p", confidence=0.95).summary
    found = hm.evaluate(copies, "y", "p", confidence=0.95, cluster="id").summary
    for name in ("accuracy", "f1_macro"):
        assert standard_error(found, name) == pytest.approx(standard_error(once, name), rel=0.01)
    exact = hm.compare(rows, "y", "p", "q", metrics="accuracy")["p_value"][0]
    found = hm.compare(copies, "y", "p", "q", metrics="accuracy", cluster="id")["p_value"][0]
    assert found == pytest.approx(exact, rel=0.1)  # the correction for continuity is a row's


@pytest.mark.parametrize(
    "case",
    [
        Case((4, 3, 2, 1), 1000, skew=1),
        Case((4, 3, 2, 1), 1000, clusters=30),
        Case((4, 3, 2, 1), 1000, skew=1, clusters=100),
    ],
)
def test_95_percent_intervals_cover_93_to_98_percent(case):
    found = coverage(case, trials=1500)
    assert {name: x for name, x in found.items() if not 0.93 <= x <= 0.98} == {}


def test_too_few_clusters_are_an_error_and_in_a_group_a_note():
    with pytest.raises(
        hm.HitmissError, match=r'"trial" has too few clusters.*3, where at least 10'
    ):
        hm.evaluate(SMALL, "y", "p", cluster="trial")
    with pytest.raises(hm.HitmissError, match="too few clusters"):
        hm.compare(SMALL, "y", "p", "q", cluster="trial")
    options = {"by": "trial", "cluster": "user", "confidence": 0.95, "metrics": "accuracy"}
    frame = SMALL.filter(pl.col("user") < 45)
    one, both = (
        hm.evaluate(frame, "y", "p", **options),
        hm.compare_in_detail(frame, "y", "p", "q", **options),
    )
    for result, name in [(one, "accuracy_low"), (both, "difference_low"), (both, "p_value")]:
        assert result.summary[name].is_null().to_list() == [False, False, True]
        assert result.notes == [
            "There are no intervals or p-values in 1 of 3 groups: "
            '"user" has fewer than 10 clusters there.'
        ]
    assert one.slices()["trial"][-1] == 2
    one.require("overall accuracy_low>=0.5")
    with pytest.raises(hm.GateFailure, match="null for trial=2"):
        one.require("accuracy_low>=0")


def test_gates_and_slices_use_the_weights_and_clusters_of_saved_counts(tmp_path):
    options = {"by": "trial", "weight": "w", "cluster": "user"}
    for i, shard in enumerate([SMALL[::2], SMALL[1::2]]):
        hm.count(shard, "y", "p", **options).save(tmp_path / f"{i}.parquet")
    saved = hm.evaluate(tmp_path)
    expected = hm.evaluate(SMALL, "y", "p", confidence=0.95, **options).summary
    slices = saved.slices("f1_macro").sort("trial")
    assert_same(slices, expected.select(slices.columns))
    low = hm.evaluate(SMALL, "y", "p", confidence=0.95, **options | {"by": None}).summary[
        "f1_macro_low"
    ][0]
    saved.require(f"overall f1_macro_low>={low - 1e-9}", f"overall f1_macro_low<={low + 1e-9}")


def test_weighted_counts_of_version_1_say_why_they_have_no_bounds():
    path = "tests/fixtures/v1_classes_weighted.parquet"
    with pytest.raises(hm.HitmissError, match="sums of their squares"):
        hm.evaluate(path).require("accuracy_low>=0")
    hm.evaluate(path, weight_kind="frequency").require("overall accuracy_low>=0")


@pytest.mark.parametrize(
    ("module", "limit", "route"),
    [(clusters, "_MANY_UNITS", "_products"), (columns, "_MANY_CELLS", "each")],
)
def test_the_routes_for_large_counts_give_the_same(monkeypatch, module, limit, route):
    calls, function = [], getattr(module, route)
    monkeypatch.setattr(module, route, lambda *x: calls.append(x) or function(*x))
    options = {"weight": "w", "cluster": "user", "metrics": ["f1", "specificity", "mcc", "kappa"]}
    expected = tables(SMALL, **options)
    assert not calls
    monkeypatch.setattr(module, limit, 1)
    assert_all_same(tables(SMALL, **options), expected)
    assert calls


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"weight": "w", "cluster": "user"}])
def test_one_statistic_gets_one_interval(options):
    """The last group has an abstention, which sets micro F1 apart from accuracy."""
    frame = SMALL.with_columns(pl.when(pl.int_range(pl.len()) < len(SMALL) - 1).then("p"))
    found = hm.evaluate(frame, "y", "p", **OPTIONS | options).summary
    assert found["recall_weighted_low"].equals(found["accuracy_low"])
    assert (found["f1_micro_low"] == found["accuracy_low"]).to_list() == [True, True, False]


def test_a_few_heavy_rows_that_are_all_right_are_not_taken_at_their_word():
    frame = Case((1,) * 5, 1000).samples(1500, 0, p=0.875)
    is_heavy = np.random.default_rng(0).random(len(frame)) < 0.01
    frame = frame.with_columns(w=np.where(is_heavy, 100, 1))
    found = hm.evaluate(frame, "y", "p", by="trial", weight="w", metrics="accuracy_low").summary
    assert held(found, "accuracy", 0.9) >= 0.93


def test_thinning_one_class_does_not_widen_the_others_part_in_precision():
    """With 500 true alarms, and 50 false ones that weigh 100 each, it is a ratio of counts."""
    cells = pl.DataFrame({"y": [1, 0, 0], "p": [1, 1, 0], "w": [1, 100, 100]})
    frame = cells[np.arange(3).repeat([500, 50, 2000])]
    found = hm.evaluate(frame, weight="w", positive=1, confidence=0.95).summary
    expected = (1 / 11) * (10 / 11) * (1 / 500 + 1 / 50) ** 0.5
    assert standard_error(found, "precision") == pytest.approx(expected, rel=0.05)


def test_one_heavy_row_does_not_sink_the_bounds_of_many_classes():
    case = Case(EVEN, 1000, skew=1.5)
    found = hm.evaluate(case.samples(50, 0, p=0.8), "y", "p", confidence=0.95, **case.options)
    assert (found.summary["f1_macro"] - found.summary["f1_macro_low"]).max() < 0.2
