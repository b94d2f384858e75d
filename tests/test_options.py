"""A bad option is refused through every door, in the same words."""

import json
import math
import re

import duckdb
import polars as pl
import pytest

import hitmiss as hm
from tests import doors
from tests.oracle import assert_same

FRAME = pl.DataFrame(
    {"y": [-1, 1, 1, -1, 1], "p": [-1, 1, -1, -1, 1], "s": [0.1, 0.4, 0.8, 0.6, 0.9], "w": 1.0}
)


def cost_weighted(c, ops):
    return c.fp + 2 * c.fn


def test_confidence_is_not_ignored(verbs):
    with pytest.raises(Exception, match="only proportions"):
        verbs("summary", FRAME, "y", "p", metrics=["f1_macro"], confidence=0.95)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": -2}, "beta must be a finite number"),
        ({"beta": math.inf}, "beta must be a finite number"),
        ({"labels": [1, 0.5]}, "A class is text, a whole number or a boolean"),
        ({"positive": 0.5, "metrics": ["fbeta"]}, "A class is text, a whole number or a boolean"),
        ({"zero_division": 2}, "zero_division"),
    ],
)
def test_bad_options_for_labels(scorer, options, message):
    with pytest.raises(Exception, match=message):
        scorer("summary", FRAME, "y", "p", **{"metrics": ["fbeta_macro"]} | options)


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        ("threshold_curve", {"bins": 0}, "Use 1 to 1,000,000 bins"),
        ("threshold_curve", {"bins": 4, "thresholds": [0.5]}, "bins or thresholds, not both"),
        ("calibration", {"bins": -2}, "Use 1 to 1,000,000 bins"),
        ("score_summary", {"bins": 2.5}, "Use 1 to 1,000,000 bins"),
        ("score_summary", {"positive": 0.5}, "A class is text"),
        ("best_threshold", {"min_recall": 95}, "must be from 0 to 1"),
        ("best_threshold", {"fp_cost": -1, "fn_cost": 1}, "must be finite, and 0 or more"),
        ("best_threshold", {"fp_cost": 1}, "give both fp_cost and fn_cost"),
    ],
)
def test_bad_options_for_scores(verbs, verb, options, message):
    with pytest.raises(Exception, match=message):
        verbs(verb, FRAME, "y", "s", **{"positive": 1} | options)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT hm_accuracy('y', 'p') FROM {}", "without single quotes"),
        ("FROM hm_summary({}, 'y', 'p')", "without single quotes"),
        ("FROM hm_per_class({}, y, p, by := 'w')", "without single quotes"),
        ("FROM hm_score_summary({}, 'y', s, '1')", "without single quotes"),
        ("FROM hm_summary({}, y, p, labels := [])", "at least one class"),
        ("FROM hm_score_summary({}, y, s, NULL)", "needs `positive`"),
        ("FROM hm_threshold_curve({}, y, s, 1, thresholds := [])", "Use 1 to"),
        ("FROM hm_score_per_class({}, y, [s], labels := [1, -1])", "one score for each"),
        ("SELECT hm_argmax([s], [1, -1]) FROM {}", "one score for each"),
        ("SELECT hm_top_k_accuracy(y, [s], [1, -1], 1) FROM {}", "one score for each"),
        ("SELECT hm_top_k_accuracy(y, [s, w], [1, -1], 0) FROM {}", "k must be a whole number"),
        ("SELECT hm_at_threshold(s, 'NaN'::DOUBLE) FROM {}", "cannot be NaN"),
        ("SELECT hm_at_threshold(s, 0.5, 1) FROM {}", "Give `negative`"),
        ("SELECT hm_at_threshold(s, 0.5, 1, 1) FROM {}", "Give `negative`"),
    ],
)
def test_mistakes_that_only_macros_allow(duck, query, message):
    with pytest.raises(Exception, match=message):
        duck.query(query.format(duck.load(FRAME)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hm.evaluate(FRAME, "y", score="s", positive=1, negative=1), "Give `negative`"),
        (lambda: hm.evaluate(FRAME, "y", "p", negative=-1), "need one score column"),
        (lambda: hm.evaluate(FRAME, "y", "p", positive=0), 'no class "0".*list it in labels'),
        (lambda: hm.evaluate(FRAME.drop("p"), "y", score="s", positive=0), 'no class "0"'),
        (lambda: hm.compare(FRAME, "y", "p", "y", positive=0), 'no class "0"'),
        (lambda: hm.evaluate(FRAME, "y", "p", labels=1), "must be a list"),
        (lambda: hm.evaluate(FRAME, "y", "p", matrix="yes"), 'no matrix "yes"'),
        (lambda: hm.evaluate(FRAME, "y", "p", where=["y = 1"]), "one SQL condition"),
        (lambda: hm.evaluate(FRAME, "y", "p", resamples=100.5), "resamples"),
        (lambda: hm.count(FRAME, "y", "p", positive=1), "where they are scored"),
        (lambda: hm.evaluate(hm.count(FRAME, "y", "p", weight="w"), weight="s"), 'of "w", not'),
        (lambda: sum(hm.count(FRAME, "y", "p", weight=x) for x in "ws"), "weight column"),
        (lambda: hm.at_threshold("s", 0.5, positive=1), "Give `negative`"),
        (lambda: hm.install(duckdb.connect(), metrics=cost_weighted), "Rename the metric"),
        (lambda: hm.expression("f1_macro", "y", "p", average="micro"), "names its average"),
        (lambda: hm.to_sql("per_class", "t", "y", "p", negative=0), "Give both, or neither"),
    ],
)
def test_options_that_would_be_ignored_or_misread(call, message):
    with pytest.raises(hm.HitmissError, match=message):
        call()


def test_a_class_that_is_listed_may_be_absent(cli):
    result = hm.evaluate(FRAME, "y", "p", positive=0, labels=[-1, 0, 1])
    assert result.summary["recall"].item() is None
    FRAME.select(pl.format("class{}", x).alias(x) for x in "yp").write_csv("t.csv")
    arguments = ("report", "t.csv", "--labels", "class1,class2")
    assert cli(*arguments).exit_code == 0
    assert "Did you mean" in cli(*arguments, "--require", "accuracy>=0").stderr


def test_a_query_does_not_invent_the_negative_class(database):
    door, options = doors.select(database), {"positive": 1, "threshold": 0.5}
    with pytest.raises(Exception, match="Give `negative`"):
        door("summary", FRAME, "y", "s", **options)
    expected = hm.evaluate(FRAME, "y", score="s", metrics="accuracy", **options).summary
    for frame, negative in ((FRAME, -1), (FRAME.with_columns(pl.col("y").clip(0)), None)):
        found = door("summary", frame, "y", "s", negative=negative, metrics="accuracy", **options)
        assert_same(found, expected)


def test_the_sql_command_takes_probabilities_at_a_half(cli, database):
    def run(frame, *more):
        flags = ("--truth=y", "--score=s", "--positive=1", "--negative=-1", *more)
        command = cli("sql", "summary", database.load(frame), "--dialect", database.dialect, *flags)
        return database.query(command.stdout)["accuracy"].item()

    logits = FRAME.with_columns(pl.col("s") * 2)
    assert run(FRAME) == run(logits, "--threshold=1") == 0.6
    with pytest.raises(Exception, match="no threshold is assumed"):
        run(logits)


@pytest.mark.not_native
def test_a_batch_job_passes_its_options_to_the_best_threshold(source):
    options = {"positive": 1, "beta": 0.1, "zero_division": 1}
    logits = FRAME.with_columns(pl.col("s") * 10)
    found = hm.evaluate(**source(logits), score="s", optimize="fbeta", metrics="f1", **options)
    assert_same(
        found.best_threshold, hm.best_threshold(logits, "y", "s", metric="fbeta", **options)
    )
    assert found.summary.columns[3:] == ["f1"]


@pytest.mark.not_native
def test_an_unlabelled_score_does_not_matter(source):
    frame = pl.concat([FRAME, pl.DataFrame({"s": [-1.0]})], how="diagonal")
    found = hm.evaluate(**source(frame.drop("p")), score="s", positive=1).summary
    assert found["accuracy"].item() == 0.6
    expected = hm.score_summary(FRAME, "y", "s", positive=1)
    assert_same(found.select("log_loss", "brier"), expected.select("log_loss", "brier"))


@pytest.mark.parametrize("matrix", [True, None])
def test_json_has_the_matrix_if_it_was_asked_for(matrix):
    tables = json.loads(hm.evaluate(FRAME, "y", "p", matrix=matrix).report("json"))
    assert ("confusion_matrix" in tables) == bool(matrix)


def test_a_gate_does_not_add_the_matrix_to_json(cli):
    FRAME.write_parquet("t.parquet")
    result = cli("report", "t.parquet", "--format", "json", "--require", "f1_macro_low>=0")
    assert list(json.loads(result.stdout)) == ["summary", "per_class"]


@pytest.mark.parametrize(
    "query",
    [
        "FROM hm_score_summary({}, y, big, 1)",
        "FROM hm_calibration({}, y, big, 1)",
        "FROM hm_score_per_class({}, y, [big, s], [1, -1])",
        "FROM hm_score_averages({}, y, [s, w], [1, 7])",
        "FROM hm_threshold_curve({}, s, big, 1)",
        "FROM hm_best_threshold({}, y, big, 'a')",
        "FROM hm_summary({}, y, s)",
        "SELECT hm_brier(y, big, 1) AS hm_x FROM {}",
        "SELECT hm_roc_auc(s, big, 1) AS hm_x FROM {}",
        "SELECT hm_top_k_accuracy(y, [s, w], [1, 7], 1) AS hm_x FROM {}",
    ],
)
def test_a_macros_error_names_the_callers_column_or_none(duck, query):
    with pytest.raises(duckdb.Error, match=r"Column|There are scores|Cannot compare") as caught:
        duck.query(query.format(duck.load(FRAME.with_columns(big=2.0))))
    assert set(re.findall(r'"(\w*)"', str(caught.value))) <= {"y", "s", "big"}
