"""The change in the metrics of scores, where either side may be counts."""

import csv
import io
import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import hitmiss as hm
from tests.test_history import value


def log(seed, skill, *days):
    random, size = np.random.default_rng(seed), 500
    y = random.integers(3, size=size)
    odds = np.exp(random.normal(size=(size, 3)) + skill * np.eye(3)[y])
    shares = odds / odds.sum(axis=1, keepdims=True)
    days = [date(2026, 3, x) for x in random.choice(days, size)]
    columns = {"day": days, "g": random.choice(["u", "v"], size), "y": y}
    return pl.DataFrame(columns | dict(zip("abc", shares.T, strict=True)))


THEN, NOW = log(0, 2, 2, 3), log(1, 1, 9, 10)
ONE, EACH = {"score": "b", "positive": 1}, {"score": {0: "a", 1: "b", 2: "c"}}
ORACLES = {"roc_auc": sk.roc_auc_score, "log_loss": sk.log_loss, "brier": sk.brier_score_loss}


def exact(metric, rows):
    return ORACLES[metric](rows["y"] == 1, rows["b"])


def counts(rows, scores=ONE, **more):
    return hm.count(rows, "y", by=["day", "g"], **scores, **more)


@pytest.mark.parametrize(
    ("now", "then"),
    [("rows", "counts"), ("counts", "counts"), ("counts", "rows"), ("rows", "evaluation")],
)
@pytest.mark.parametrize("scores", [ONE, EACH], ids=["one", "each"])
def test_each_week_against_its_groups_history(now, then, scores):
    sides = {"rows": THEN, "counts": counts(THEN, scores)}
    history = sides[then] if then in sides else hm.evaluate(THEN, by=["day", "g"], **scores)
    source, options = (NOW, scores) if now == "rows" else (counts(NOW, scores), {})
    result = hm.evaluate(source, by=["day:week", "g"], against=history, **options)
    assert result.summary.equals(hm.evaluate(source, by=["day:week", "g"], **options).summary)
    table = result.change if scores is ONE else result.change_per_class.filter(label=1)
    for metric in ORACLES:
        [row] = table.filter(g="u", metric=metric).to_dicts()
        expected = [exact(metric, x.filter(g="u")) for x in (THEN, NOW)]
        near = 1e-3 if metric == "roc_auc" else 1e-9
        assert [row["then"], row["now"]] == pytest.approx(expected, abs=near)
        if scores is ONE or metric == "roc_auc":
            assert row["difference_low"] < expected[1] - expected[0] < row["difference_high"]
    gates = ["roc_auc_drop_low>0", "log_loss_drop_low>0", "brier_drop>0"]
    result.require(gates if scores is ONE else ["roc_auc_drop_low[*]>0", "roc_auc_macro_drop>0"])


@pytest.mark.parametrize("kind", ["counts", "bins"])
def test_the_error_of_bins_widens_the_interval_once(kind):
    def sides(*rows):
        return [x if kind == "bins" else hm.count(x, "y", **ONE) for x in rows]

    rounded = [x.with_columns(pl.col("b").round(1)) for x in (NOW, THEN)]
    options, (now, then) = ONE | {"bins": 10} if kind == "bins" else {}, sides(*rounded)
    new, old = (
        hm.evaluate(x, confidence=0.95, **options).summary.row(0, named=True) for x in (now, then)
    )
    result = hm.evaluate(now, against=then, **options)
    reach = np.hypot(new["roc_auc"] - new["roc_auc_low"], old["roc_auc_high"] - old["roc_auc"])
    assert value(result, "difference_low", "roc_auc") == pytest.approx(
        new["roc_auc"] - old["roc_auc"] - reach
    )
    assert f"off by up to {old['roc_auc_error']:.3f}" in result.notes[-1]


def test_intervals_are_those_of_confidence_without_its_columns():
    plain, bounded = (hm.evaluate(NOW, against=THEN, confidence=x, **ONE) for x in (None, 0.95))
    assert plain.change.equals(bounded.change)
    assert plain.change.null_count().sum_horizontal().item() == 0
    assert plain.summary.columns == hm.evaluate(NOW, **ONE).summary.columns


def test_an_evaluation_keeps_its_exact_values_and_takes_bounds_from_its_bins():
    result = hm.evaluate(NOW, against=hm.evaluate(THEN, **ONE), **ONE)
    assert value(result, "then", "roc_auc") == pytest.approx(exact("roc_auc", THEN), abs=1e-12)
    result.require("roc_auc_drop_low>0", "average_precision_drop>0")
    other = hm.evaluate(NOW, against=hm.evaluate(THEN, positive=0, **EACH), positive=1, **EACH)
    assert value(other, "then", "roc_auc") == pytest.approx(exact("roc_auc", THEN), abs=1e-3)


def test_counts_give_a_gate_whatever_it_asks_for():
    options = {"by": "day", "where": "g = 'u'", "metrics": "recall", "against": counts(THEN)}
    result = hm.evaluate(counts(NOW), **options)
    rise = exact("brier", NOW.filter(g="u")) - exact("brier", THEN.filter(g="u"))
    with pytest.raises(hm.GateFailure, match=f"failed: {rise:.6g}$"):
        result.require("overall brier_drop<=0", "overall roc_auc_drop_high>0", "roc_auc_low>0.5")


@pytest.mark.parametrize(
    ("theirs", "difference"),
    [
        ({"score": "a", "positive": 1}, 'the score "a" for "1"'),
        ({"score": "b", "positive": 2}, 'the score "b" for "2"'),
        (ONE | {"logits": True}, 'the logit "b"'),
        (EACH, 'the scores "a" for "0"'),
        ({}, "holds no scores"),
    ],
)
def test_another_score_is_not_compared(theirs, difference):
    now, then = (x.with_columns(p="y") for x in (NOW, THEN))
    result = hm.evaluate(now, "y", "p", against=hm.count(then, "y", "p", **theirs), **ONE)
    assert "accuracy" in result.change["metric"]
    assert "roc_auc" not in result.change["metric"]
    assert any("leaves out roc_auc" in x and difference in x for x in result.notes)
    with pytest.raises(hm.HitmissError, match=difference):
        result.require("roc_auc_drop<=1")


@pytest.mark.parametrize("theirs", [{}, {"score": "c", "positive": 2}])
def test_the_class_of_the_presents_score_is_the_historys_positive_one(theirs):
    now, then = (x.with_columns(p=(pl.col("b") > 0.5).cast(int)) for x in (NOW, THEN))
    result = hm.evaluate(hm.count(now, "y", "p", **ONE), against=hm.count(then, "y", "p", **theirs))
    assert value(result, "then", "recall") == pytest.approx(then.filter(y=1)["p"].mean())


def test_an_evaluation_may_have_another_name_for_the_score():
    history = hm.evaluate(THEN.rename({"b": "old"}), score="old", positive=1, histogram=False)
    result = hm.evaluate(NOW, against=history, **ONE)
    assert value(result, "then", "brier") == pytest.approx(exact("brier", THEN))
    assert any('has the score "old"' in x for x in result.notes)


@pytest.mark.parametrize("gate", ["roc_auc>=0", "roc_auc_low>=0", "overall brier_drop<=1"])
def test_a_gate_on_counts_without_scores(gate, cli):
    for name, rows in (("new", NOW), ("old", THEN)):
        counts(rows, histogram=False).save(f"{name}.parquet")
    with pytest.raises(hm.HitmissError, match="hold no scores"):
        hm.evaluate("new.parquet", against="old.parquet").require(gate)
    run = cli("report", "new.parquet", "--against", "old.parquet", "--require", gate)
    assert (run.exit_code, "hold no scores" in run.stderr) == (2, True)


def test_notes_on_counts_with_scores_and_no_threshold():
    now, then = (counts(x.with_columns(b=-10 * pl.col("b"))) for x in (NOW, THEN))
    result = hm.evaluate(now, by=[], against=then)
    assert any("under 0.5" in x for x in result.notes)
    assert not any("commonest" in x or "never predicted" in x for x in result.notes)
    assert result.change.drop_nulls("difference")["metric"].to_list() == ["roc_auc"]


def test_every_report_has_the_change(cli):
    counts(NOW).save("new.parquet")
    counts(THEN).save("old.parquet")
    command = ["report", "new.parquet", "--overall", "--against", "old.parquet", "--format"]
    [row] = [
        x for x in json.loads(cli(*command, "json").stdout)["change"] if x["metric"] == "brier"
    ]
    assert row["then"] == pytest.approx(exact("brier", THEN))
    cells = csv.DictReader(io.StringIO(cli(*command, "csv").stdout))
    [line] = [x for x in cells if (x["table"], x["metric"]) == ("change", "brier")]
    assert float(line["difference_low"]) == row["difference_low"]
    interval = f"[{row['difference_low']:.3f}, {row['difference_high']:.3f}]"
    for kind in ("table", "markdown", "html"):
        assert interval in cli(*command, kind).stdout


def test_a_short_report_shows_what_has_moved(cli):
    now = pl.concat([THEN.filter(g="u"), NOW.filter(g="v")]).with_columns(p="y")
    now.write_csv("new.csv")
    hm.count(THEN.with_columns(p="y"), by="g", **ONE).save("old.parquet")
    flags = ["--by", "g", "--score", "b", "--positive", "1", "--format", "markdown"]
    run = cli("report", "new.csv", "--against", "old.parquet", *flags)
    assert "| v | brier |" in run.stdout


@pytest.mark.service
def test_a_warehouse_bounds_the_change_in_the_auc(postgres):
    now, then = postgres.source(NOW), postgres.source(THEN)
    found, local = (
        hm.evaluate(**x, **ONE)
        for x in (now | {"against": then["source"]}, {"source": NOW, "against": THEN})
    )
    assert value(found, "difference_low", "roc_auc") == pytest.approx(
        value(local, "difference_low", "roc_auc")
    )
    assert value(found, "difference_low", "brier") is None
