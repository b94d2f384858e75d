"""With a criterion and no threshold, the label metrics are those at the chosen threshold."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import hitmiss as hm
from hitmiss.engines import thresholds
from tests.conformance.routes import stored

pytestmark = pytest.mark.not_native


@pytest.fixture(scope="module")
def alerts():
    random, n = np.random.default_rng(0), 400
    y = random.integers(0, 2, n)
    frame = pl.DataFrame({"y": y, "s": (random.normal(size=n) + 2 * y).round(1), "p": 1 - y})
    row = pl.int_range(n)
    return frame.with_columns(
        s=pl.when(row % 50 > 0).then("s"),
        g=pl.when(row % 3 > 0).then(row % 3),
        w=random.random(n),
        user=row % 40,
        three=pl.when(row % 7 == 0).then(2).when(row % 11 > 0).then("y"),
    )


@pytest.fixture
def recounts(monkeypatch):
    """Whether each job had to count its rows a second time."""
    seen, derive = [], thresholds._from_curve

    def watched(*arguments):
        seen.append((found := derive(*arguments)) is None)
        return found

    monkeypatch.setattr(thresholds, "_from_curve", watched)
    return seen


def assert_each_group_is_at_its_threshold(result, frame, **options):
    for key, threshold in result.best_threshold.select("g", "threshold").rows():
        is_own = pl.col("g").eq_missing(key)
        alone = hm.evaluate(frame.filter(is_own), threshold=threshold, **options)
        for name in ("summary", "per_class", "confusion_matrix"):
            found, expected = getattr(result, name).filter(is_own), getattr(alone, name)
            assert_frame_equal(found, expected, check_dtypes=False)


@pytest.mark.parametrize(
    ("options", "is_recounted"),
    [
        ({"truth": "y"}, False),
        ({"truth": "three", "negative": 0}, True),
        ({"truth": "y", "weight": "w", "cluster": "user", "confidence": 0.9}, True),
    ],
)
def test_each_group_has_its_own_threshold(source, alerts, recounts, options, is_recounted):
    options = {"score": "s", "positive": 1, "by": "g", "metrics": ["recall", "mcc"]} | options
    result = hm.evaluate(**source(alerts), max_flagged=25, **options)
    assert recounts == [is_recounted]
    assert result.best_threshold["threshold"].n_unique() > 1
    assert_each_group_is_at_its_threshold(result, alerts, **options)
    assert "each group's threshold (prediction), chosen on these rows" in result.report()
    with pytest.raises(hm.HitmissError, match="do not share one"):
        _ = result.counts


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "goal",
    [
        {"optimize": "f1"},
        {"min_precision": 0.9},
        {"min_recall": 0.9, "thresholds": [0.1, 0.7]},
        {"fp_cost": 1, "fn_cost": 5},
        {"max_flagged_share": 0.1},
        {"max_fpr": 0.05},
        {"max_flagged": 0},
    ],
)
def test_every_criterion(alerts, goal, weight):
    frame = alerts.drop_nulls("s").cast({"s": pl.Float32})
    options = {"score": "s", "positive": 1, "weight": weight}
    result = hm.evaluate(frame, **goal, **options)
    threshold = result.best_threshold["threshold"].item()
    flagged = frame["s"].to_numpy() >= np.float32(threshold)
    expected = sk.f1_score(
        frame["y"], flagged, average="macro", sample_weight=weight and frame["w"]
    )
    assert result.summary["f1_macro"].item() == pytest.approx(expected)
    counts = hm.count(frame, threshold=threshold, **options)
    assert_frame_equal(result.counts.table, counts.table)
    assert result.counts.how == counts.how
    *others, note = result.notes
    assert "chosen on these rows" in note
    assert ["never predicted" in x for x in others] == [True] * (not flagged.any())


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("kind", ["csv", "stream", "join"])
def test_other_sources(alerts, tmp_path, kind, weight):
    options = {"score": "s", "positive": "yes", "by": "g", "weight": weight, "max_fpr": 0.1}
    clean = alerts.with_columns(y=pl.col("y").replace_strict({0: "no", 1: "yes"}))
    if kind == "join":
        rows = alerts.with_row_index("id")
        given = {"source": rows.drop("y"), "truth_from": rows[["id", "y"]], "on": "id"}
    else:
        given = {"source": stored(alerts, kind, tmp_path / "rows")}
    result = hm.evaluate(**given, relabel={0: "no", 1: "yes"}, **options)
    assert_frame_equal(result.summary, hm.evaluate(clean, **options).summary)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_group_with_no_threshold(source, weight):
    rows = {"g": [*"aabbc"], "y": [1, 0, 0, 1, None], "s": [0.9, 0.1, 0.9, 0.1, 0.5], "w": 2.0}
    frame = pl.DataFrame(rows)[: 5 if weight else 4]
    options = {"score": "s", "positive": 1, "min_precision": 0.9, "weight": weight}
    result = hm.evaluate(**source(frame), by="g", **options)
    assert result.summary.select("rows", "recall", "roc_auc").rows()[:2] == [
        (2, 1, 1),
        (2, None, 0),
    ]
    assert result.per_class.filter(g="b")["tp"].count() == 0
    assert set(result.confusion_matrix["g"]) == {"a"}
    assert "No threshold meets the criterion in 1 of the 2 groups" in result.notes[1]
    for gate in ("recall>=0", "recall[1]>=0", "overall recall>=0", "mcc_low>=-1"):
        with pytest.raises(hm.GateFailure, match=r"(?s)failed: null.*No threshold meets"):
            result.require(gate)
    alone = hm.evaluate(frame.filter(g="b"), **options)
    assert alone.summary["accuracy"].item() is None
    with pytest.raises(hm.HitmissError, match="No threshold meets"):
        _ = alone.counts


def test_a_named_prediction_or_threshold_stands(alerts):
    options = {"score": "s", "positive": 1, "optimize": "f1"}
    assert hm.evaluate(alerts, **options).summary["accuracy"].item() > 0.8
    assert hm.evaluate(alerts, prediction="p", **options).summary["accuracy"].item() == 0
    given = hm.evaluate(alerts, threshold=9, **options)
    assert given.summary["recall"].item() == 0
    assert given.notes == hm.evaluate(alerts, threshold=9, score="s", positive=1).notes
    assert "chosen" not in given.report()


def test_the_command_line(cli, alerts, tmp_path):
    alerts.write_csv(tmp_path / "rows.csv")
    command = ("report", "rows.csv", "--score=s", "--positive=1", "--min-recall=0.9")
    assert "s >= its best threshold" in cli(*command, "--explain").stdout
    found = cli(*command, "--require=recall>=0.9", "--format=json")
    tables = json.loads(found.stdout)
    assert found.exit_code == 0
    assert tables["summary"][0]["precision"] == tables["best_threshold"][0]["precision"]
    for format in ("table", "markdown", "html"):
        text = cli(*command, "--by=g", "--format", format).stdout
        assert text.index("Best threshold") < text.index("Per class")


def test_many_days_of_narrow_scores(source, alerts):
    day = pl.date(2026, 1, 1) + pl.duration(days=pl.int_range(len(alerts)) % 60)
    frame = alerts.with_columns(day=day, s=(pl.col("s") + pl.col("w")).cast(pl.Float32))
    result = hm.evaluate(**source(frame), score="s", positive=1, by="day", weight="w", max_fpr=0.3)
    counts = result.per_class.filter(label=1).select("day", "tp", "fp")
    assert_frame_equal(counts, result.best_threshold.select(counts.columns), check_dtypes=False)


def test_infinite_scores_that_exceed_a_budget_are_named_as_the_cause():
    frame = pl.DataFrame({"y": [1, 0, 1], "s": [np.inf, np.inf, 0.2]})
    result = hm.evaluate(frame, "y", score="s", positive=1, max_flagged=1)
    assert result.best_threshold["threshold"].to_list() == [None]
    assert any("infinite scores exceed a budget" in x for x in result.notes)
