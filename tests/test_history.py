"""A present against its history, and the groups that are too small to judge."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sk

import hitmiss as hm
from tests.stats.coverage import Case, held


def log(seed, right, *days):
    random, size = np.random.default_rng(seed), 600
    y = random.integers(3, size=size)
    return pl.DataFrame(
        {
            "day": [date(2026, 3, x) for x in random.choice(days, size)],
            "g": pl.Series(random.integers(1, 4, size)).replace(3, None),
            "y": y,
            "p": np.where(random.random(size) < right, y, random.integers(3, size=size)),
            "s": np.where(y == 1, right, 0) / 2 + random.random(size) / 2,
            "w": random.random(size),
        }
    )


THEN, NOW = log(0, 0.9, 1, 2), log(1, 0.6, 3, 4)
SCORED = {"score": "s", "positive": 1, "threshold": 0.5}


def value(result, column, metric="accuracy"):
    return result.change.filter(metric=metric)[column].item()


@pytest.mark.parametrize("kind", ["rows", "counts", "saved", "classes", "evaluation", "csv"])
def test_each_day_is_judged_against_all_of_its_groups_history(kind, tmp_path):
    by, path = ["day", "g"], tmp_path / ("old.csv" if kind == "csv" else "old.parquet")
    counts = hm.count(THEN, by=by, matrix=kind != "classes")
    THEN.write_csv(path) if kind == "csv" else counts.save(path)
    kinds = {"rows": THEN, "saved": path, "csv": path, "evaluation": hm.evaluate(THEN, by=by)}
    result = hm.evaluate(NOW, by=by, against=kinds.get(kind, counts))
    assert result.summary.equals(hm.evaluate(NOW, by=by).summary)
    assert bool(result.notes) == (kind == "classes")
    rows = result.change.filter(metric="f1_macro").rows()
    assert len(rows) == 6
    for day, g, _, then, now, difference, low, high in rows:
        sides = [x.filter(pl.col("g").eq_missing(g)) for x in (THEN, NOW.filter(day=day))]
        old, new = (sk.f1_score(x["y"], x["p"], average="macro") for x in sides)
        assert (then, now, difference) == pytest.approx((old, new, new - old))
        assert low is None if kind == "classes" else low < difference < high


def test_the_interval_of_two_proportions_is_newcombes():
    """56 of 70 against 48 of 80, from SciPy's Wilson intervals."""
    now, then = ({"y": [1] * n, "p": [1] * k + [0] * (n - k)} for k, n in [(56, 70), (48, 80)])
    new, old = (binomtest(*x).proportion_ci(method="wilson") for x in [(56, 70), (48, 80)])
    result = hm.evaluate(now, against=then)
    assert value(result, "difference_low") == pytest.approx(
        0.2 - np.hypot(0.8 - new.low, old.high - 0.6)
    )
    assert value(result, "difference_high") == pytest.approx(
        0.2 + np.hypot(new.high - 0.8, 0.6 - old.low)
    )


def test_a_history_without_the_clusters_gives_no_interval():
    now = NOW.with_row_index("user")
    result = hm.evaluate(now, cluster="user", confidence=0.9, against=hm.count(THEN))
    assert value(result, "difference_low") is None
    assert "without `cluster`" in result.notes[0]


@pytest.mark.parametrize("rows", [(40, 40), (2000, 60)])
def test_intervals_hold(rows):
    old, new = Case((4, 3, 2, 1), rows[0], 0.85), Case((4, 3, 2, 1), rows[1], 0.7)
    then, now = old.samples(400, 0, p=old.right), new.samples(400, 1, p=new.right)
    change = hm.evaluate(now, by="trial", metrics=["f1_macro"], against=then).change
    true = new.truth().summary["f1_macro"][0] - old.truth().summary["f1_macro"][0]
    assert 0.92 < held(change, "difference", true) < 0.99


def test_drop_gates():
    result = hm.evaluate(NOW, by="g", costs={(0, 1): 1}, against=THEN)
    result.require("recall_drop[*]<0.5", "overall accuracy_drop_low>0.1", "recall_drop[1]>0")
    result.require("overall mean_cost_drop_low>0", "overall mcc_drop_high>0.2")
    drop = sk.recall_score(THEN["y"], THEN["p"], average=None)[2]
    drop -= sk.recall_score(NOW["y"], NOW["p"], average=None)[2]
    with pytest.raises(hm.GateFailure, match=f"{drop:.6g} for label=2"):
        result.require("overall recall_drop[*]<=0.01")
    with pytest.raises(hm.HitmissError, match="against"):
        hm.evaluate(NOW).require("accuracy_drop<=1")
    assert hm.evaluate(NOW).change is None


@pytest.mark.parametrize("history", [THEN, hm.evaluate(THEN, confidence=0.95, **SCORED)])
def test_scores(history):
    result = hm.evaluate(NOW, against=history, confidence=0.95, **SCORED)
    assert value(result, "then", "roc_auc") == pytest.approx(
        sk.roc_auc_score(THEN["y"] == 1, THEN["s"])
    )
    result.require("roc_auc_drop_low>0", "brier_drop_low>0")


def test_a_metric_that_the_history_lacks_is_left_out():
    result = hm.evaluate(NOW, "y", "p", score="s", positive=1, against=hm.count(THEN))
    assert "roc_auc" not in result.change["metric"]
    assert "leaves out roc_auc" in "".join(result.notes)
    with pytest.raises(hm.HitmissError, match="for roc_auc, the history"):
        result.require("roc_auc_drop<=1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": NOW}, "source itself"),
        ({"against": hm.count(THEN), "weight": "w"}, "no weights"),
        ({"against": hm.count(THEN), "by": "g"}, 'no group "g"'),
        ({"against": hm.count(THEN, **SCORED | {"threshold": 0.4}), **SCORED}, "threshold of 0.4"),
        ({"against": THEN, "score": "s", "positive": 1, "optimize": "f1"}, "would flatter"),
        ({"against": THEN.cast(pl.String)}, "one is text"),
        ({"against": THEN.drop("g"), "where": "g = 1"}, "lacks g"),
        ({"against": THEN.filter(g=2), "where": "g = 1"}, "no scored row that meets g = 1"),
        ({"against_where": "g = 1"}, "Name it with `against`"),
        ({"min_rows": 1.5}, "whole number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(hm.HitmissError, match=message):
        hm.evaluate(NOW, **options)


@pytest.mark.parametrize("kind", ["frame", "csv", "expression"])
def test_a_filter_on_time_only_chooses_the_present(kind, tmp_path):
    NOW.write_csv(tmp_path / "new.csv")
    where = "g = 1 AND day >= '2026-03-04'"
    if kind == "expression":
        where = (pl.col("g") == 1) & (pl.col("day") >= date(2026, 3, 4))
    source = tmp_path / "new.csv" if kind == "csv" else NOW
    result, then = hm.evaluate(source, where=where, against=THEN), THEN.filter(g=1)
    assert value(result, "then") == pytest.approx(sk.accuracy_score(then["y"], then["p"]))
    assert "no group g" in hm.evaluate(source, where=where, against=hm.count(THEN)).notes[0]


def test_a_log_against_its_own_past():
    both = pl.concat([THEN, NOW])
    options = {"by": "day", "where": "day >= '2026-03-03'", "against": both}
    result = hm.evaluate(both, against_where="day < '2026-03-03'", **options)
    assert result.change.equals(hm.evaluate(NOW, by="day", against=THEN).change)
    assert result.notes == []
    assert (
        "1 of the present's 2"
        in hm.evaluate(both, against_where="day <= '2026-03-03'", **options).notes[0]
    )
    assert hm.evaluate(both, **options).change.equals(result.change)


@pytest.mark.parametrize("kind", ["frame", "expression", "files", "counts"])
def test_a_time_filter_alone_leaves_the_history_the_other_rows(kind, tmp_path):
    both, where = pl.concat([THEN, NOW]), "day >= '2026-03-03' AND g = 1"
    source = history = hm.count(both, by=["day", "g"]) if kind == "counts" else both
    if kind == "expression":
        where = (pl.col("g") == 1) & (pl.col("day") >= date(2026, 3, 3))
    if kind == "files":
        both[:100].write_csv(tmp_path / "early.csv")
        both[100:].write_csv(source := tmp_path / "late.csv")
        history = tmp_path / "*.csv"
    result, then = hm.evaluate(source, by=[], where=where, against=history), THEN.filter(g=1)
    assert value(result, "then") == pytest.approx(sk.accuracy_score(then["y"], then["p"]))
    assert result.notes == []


@pytest.mark.parametrize("kind", ["rows", "recoded", "saved", "counts"])
def test_the_history_leaves_out_the_presents_own_part(kind, tmp_path):
    parts = history = [hm.count(x) for x in (THEN, NOW)]
    options = {"encoding": "utf-16"} if kind == "recoded" else {}
    if kind != "counts":
        ending = "csv" if options else "parquet"
        paths, history = [tmp_path / f"{x}.{ending}" for x in "ab"], tmp_path / f"*.{ending}"
        for rows, counts, path in zip((THEN, NOW), parts, paths, strict=True):
            rows.write_parquet(path) if kind == "rows" else counts.save(path)
            if options:
                path.write_text(rows.write_csv(), "utf-16")
        parts = paths
    result = hm.evaluate(parts[1], against=history, **options)
    assert value(result, "then") == pytest.approx(sk.accuracy_score(THEN["y"], THEN["p"]))
    assert "leaves out what the present has too" in result.notes[0]
    with pytest.raises(hm.HitmissError, match="a part of it"):
        hm.evaluate(history, against=parts[0], **options)


@pytest.mark.parametrize("is_saved", [True, False])
def test_the_history_leaves_out_the_counts_of_the_presents_rows(is_saved, tmp_path):
    history = [hm.count(x, by="day", weight="w") for x in (THEN, NOW)]
    for i, counts in enumerate(history):
        counts.save(tmp_path / f"{i}.parquet")
    result = hm.evaluate(NOW, weight="w", against=tmp_path if is_saved else history)
    then = sk.accuracy_score(THEN["y"], THEN["p"], sample_weight=THEN["w"])
    assert value(result, "then") == pytest.approx(then)
    assert "leaves out what the present has too" in result.notes[0]
    assert hm.evaluate(NOW, against=[hm.count(x) for x in (THEN, NOW, NOW)]).notes == []


def test_groups_that_come_and_go():
    now = NOW.with_columns(pl.col("g").replace(2, 9))
    result = hm.evaluate(now, by="g", against=THEN)
    assert [x.rpartition(": ")[2] for x in result.notes] == ["9.", "2."]
    with pytest.raises(hm.GateFailure, match="null for g=9"):
        result.require("accuracy_drop<=1")
    result.require("accuracy_drop<=1", "recall_drop[*]<=1", min_rows=10)
    assert "1 of 3 groups has fewer than 10 scored rows in the history" in result.notes[-1]


def test_the_command(cli):
    NOW.write_csv("new.csv")
    for day in (1, 2):
        hm.count(THEN.filter(day=date(2026, 3, day))).save(f"old{day}.parquet")
    command = ["report", "new.csv", "--input-format", "csv", "--against", "old*.parquet"]
    run = cli(*command, "--format", "json", "--require", "accuracy_drop<=0.01", "--min-rows", 5)
    assert run.exit_code == 1
    assert json.loads(run.stdout)["change"][0]["then"] == (THEN["y"] == THEN["p"]).mean()
    for kind in ("table", "csv", "markdown"):
        assert "difference" in cli(*command, "--format", kind).stdout
    assert "one of the inputs" in cli(*command, "--format", "csv", "-o", "old1.parquet").stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "new.parquet --against old1.parquet old2.parquet",
        "new.parquet --against new.parquet old1.parquet old2.parquet",
        "--beta 1 --against old1.parquet old2.parquet --overall new.parquet",
        "--against old1.parquet --against old2.parquet new.parquet",
    ],
)
def test_a_glob_that_the_shell_has_expanded(arguments, cli):
    for name, rows in (("old1", THEN[:100]), ("old2", THEN[100:]), ("new", NOW)):
        hm.count(rows).save(f"{name}.parquet")
    found = json.loads(cli("report", *arguments.split(), "--format", "json").stdout)["change"][0]
    assert [found["then"], found["now"]] == [(x["y"] == x["p"]).mean() for x in (THEN, NOW)]


def test_files_that_may_be_either_side_are_refused(cli):
    run = cli("report", "--against", "old1.parquet", "old2.parquet", "new.parquet")
    assert (run.exit_code, "Name the present first" in run.stderr) == (2, True)


SMALL = pl.DataFrame({"g": [None] * 4 + ["b"], "y": [0, 1, 0, 1, 1], "p": [0, 1, 0, 1, 0]})
SMALL = SMALL.with_columns(q="y", w=10)


@pytest.mark.parametrize(
    ("job", "gate"),
    [
        (lambda **x: hm.evaluate(SMALL, "y", "p", **x), "accuracy>=1"),
        (lambda **x: hm.evaluate(SMALL, "y", "p", **x), "recall[*]>=1"),
        (lambda **x: hm.compare_in_detail(SMALL, "y", "q", "p", **x), "accuracy_drop<=0"),
        (lambda **x: hm.leaderboard_in_detail(SMALL, "y", ["p", "q"], **x), "rank[p]<=1"),
    ],
)
def test_min_rows(job, gate):
    result = job(by="g", min_rows=4)
    result.require(gate)
    assert "1 of 2 groups has fewer than 4" in result.notes[-1]
    with pytest.raises(hm.GateFailure, match="g=b"):
        result.require(gate, min_rows=0)
    with pytest.raises(hm.GateFailure, match="only 4 scored rows"):
        result.require(gate, min_rows=5)
    with pytest.raises(hm.GateFailure, match="rows>=2 failed: 1"):
        result.require("rows>=2")
    job(by="g", weight="w", weight_kind="frequency").require(gate, min_rows=11)
    with pytest.raises(hm.GateFailure, match="only 50 scored rows"):
        job(weight="w", weight_kind="frequency").require(gate, min_rows=51)


@pytest.mark.service
def test_a_filter_is_split_in_a_warehouses_own_dialect(postgres):
    now, then = postgres.source(NOW), postgres.source(THEN)
    where = "g BETWEEN 1 AND 1 AND (day >= '2026-03-04' AND y::text LIKE '_')"
    result, kept = hm.evaluate(**now, where=where, against=then["source"]), THEN.filter(g=1)
    assert value(result, "then") == pytest.approx(sk.accuracy_score(kept["y"], kept["p"]))
