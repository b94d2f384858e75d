"""The metrics of all classes' scores together, against scikit-learn."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import hitmiss as hm
from tests import doors

ALL = ["log_loss", "brier", "roc_auc_ovo"]


def table(classes=4, rows=160):
    """With ties, uneven classes, and weights that scikit-learn can have as repeated rows."""
    rng = np.random.default_rng(classes)
    y = rng.choice(classes, rows, p=softmax(np.arange(classes) / 2))
    probs = softmax(rng.integers(0, 3, (rows, classes)) + np.eye(classes)[y], 1)
    columns = {f"p{i}": x for i, x in enumerate(probs.T)}
    return pl.DataFrame({"y": y, "g": np.arange(rows) % 2, "w": rng.integers(0, 4, rows)} | columns)


def scores_of(frame):
    return dict(enumerate(x for x in frame.columns if x.startswith("p")))


def expected(frame, weight=None):
    frame = frame[np.arange(len(frame)).repeat(frame[weight] if weight else 1)]
    y, probs = frame["y"], frame[list(scores_of(frame).values())].to_numpy()
    auc = sk.roc_auc_score(y, probs if probs.shape[1] > 2 else probs[:, 1], multi_class="ovo")
    return pytest.approx([sk.log_loss(y, probs), sk.brier_score_loss(y, probs), auc])


def assert_by_group(door, frame, weight):
    found = door("score_summary", frame, "y", scores_of(frame), by="g", weight=weight, metrics=ALL)
    for row, part in zip(found[ALL].rows(), frame.partition_by("g"), strict=True):
        assert list(row) == expected(part, weight)


@pytest.mark.parametrize(("classes", "weight"), [(2, None), (4, None), (4, "w")])
def test_batch_jobs(source, classes, weight):
    assert_by_group(doors.batch(source), table(classes), weight)


@pytest.mark.parametrize("door", [doors.eager, doors.lazy])
@pytest.mark.parametrize(("classes", "weight"), [(2, "w"), (4, None), (4, "w")])
def test_the_verbs(door, classes, weight):
    assert_by_group(door, table(classes), weight)


def test_many_runs_in_a_file(monkeypatch):
    monkeypatch.setattr("hitmiss.ranking.runs.RUN_STEPS", 64)
    monkeypatch.setattr("hitmiss.ranking.scratch.MOST_BYTES_IN_MEMORY", 0)
    assert_by_group(doors.lazy, table(), "w")


FRAME = table()
SCORES = scores_of(FRAME)


def test_the_losses_come_by_default_and_before_the_averages():
    verb, job = hm.score_summary(FRAME, "y", SCORES), hm.evaluate(FRAME, "y", score=SCORES)
    assert verb.columns[3:6] == ["log_loss", "brier", "roc_auc_macro"]
    assert job.summary.columns[-10:] == verb.columns[3:]
    assert job.per_class.columns[-4:] == ["roc_auc", "average_precision", "log_loss", "brier"]
    assert not any("add up" in x for x in job.notes)
    only = hm.score_summary(FRAME, "y", SCORES, metrics="brier_macro")
    assert only.columns[3:] == ["brier_macro"]


def test_labels_leave_them_alone_and_positive_keeps_its_own_losses():
    how = {"truth": "y", "score": SCORES, "metrics": ALL}
    assert list(hm.evaluate(FRAME, **how, labels=[0, 1]).summary[ALL].row(0)) == expected(FRAME)
    found = hm.evaluate(FRAME, **how, positive=1).summary
    assert found["brier"].item() == pytest.approx(sk.brier_score_loss(FRAME["y"] == 1, FRAME["p1"]))
    assert found["roc_auc_ovo"].item() == pytest.approx(expected(FRAME).expected[2])


def test_a_class_with_no_row_is_in_no_pair_and_a_missing_score_ranks_last():
    frame = FRAME.filter(pl.col("y") > 1)
    frame = frame.with_columns(p3=pl.when(pl.int_range(pl.len()) > 0).then("p3"))
    pair = [sk.roc_auc_score(frame["y"] == i, frame[f"p{i}"].fill_null(-1)) for i in (2, 3)]
    found = hm.score_summary(frame, "y", SCORES, metrics=ALL)[ALL].row(0)
    assert found == (None, None, pytest.approx(np.mean(pair)))
    for few in (FRAME.filter(y=1), FRAME.clear(), FRAME.with_columns(y=None)):
        assert hm.score_summary(few, "y", SCORES, metrics=ALL)["roc_auc_ovo"].item() is None
    assert hm.score_summary(FRAME.clear(), "y", SCORES)[ALL[:2]].row(0) == (None, None)


def test_scores_that_do_not_add_up_are_taken_as_they_are_with_a_note():
    frame = FRAME.with_columns(pl.col("^p.$") / 2)
    result = hm.evaluate(frame, "y", score=SCORES)
    assert result.summary["log_loss"].item() == pytest.approx(
        expected(FRAME).expected[0] + np.log(2)
    )
    assert "do not add up to 1" in result.notes[-1]


@pytest.mark.parametrize("cluster", [None, "c"])
def test_bounds(cluster):
    frame = table(rows=4000).with_columns(c=pl.int_range(pl.len()))
    result = hm.evaluate(frame, "y", score=SCORES, metrics=ALL, confidence=0.95, cluster=cluster)
    row, probs = result.summary.row(0, named=True), frame[list(SCORES.values())].to_numpy()
    actual = np.eye(4)[frame["y"]]
    each = {"log_loss": -actual * np.log(probs), "brier": (actual - probs) ** 2}
    for name, losses in each.items():
        reach = 1.96 * losses.sum(1).std() / len(frame) ** 0.5
        sides = [row[name] - row[f"{name}_low"], row[f"{name}_high"] - row[name]]
        assert sides == pytest.approx([reach, reach], rel=0.15)
    assert row["roc_auc_ovo_low"] is None
    assert result.notes == ["roc_auc_ovo has no interval, so its bounds are null."]


def test_gates(cli, tmp_path):
    FRAME.write_parquet(tmp_path / "t.parquet")
    command = ["report", "t.parquet", "--format=json", *doors.flags({"score": SCORES})]
    gates = ("log_loss<2", "brier<1", "log_loss_high<2", "roc_auc_ovo>0.6", "roc_auc_ovo>0.999")
    runs = [cli(*command, "--require", gate) for gate in gates]
    assert [x.exit_code for x in runs] == [0, 0, 0, 0, 1], [x.stderr for x in runs]
    assert "roc_auc_ovo" in json.loads(runs[3].stdout)["summary"][0]
    with pytest.raises(hm.HitmissError, match="metrics"):
        hm.evaluate(FRAME, "y", score=SCORES).require("roc_auc_ovo>0.6")
    slices = hm.evaluate(FRAME, "y", score=SCORES, metrics=ALL, by="g").slices("log_loss")
    assert slices["log_loss"].is_sorted(descending=True)


OVO = {"metrics": "roc_auc_ovo"}
PAIR = {"baseline_score": "p0", "candidate_score": "p1", "positive": 1}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hm.score_summary(FRAME, "y", "p1", positive=1, **OVO), "for each class"),
        (lambda: hm.evaluate(FRAME, "y", score="p1", positive=1, **OVO), "for each class"),
        (lambda: hm.score_per_class(FRAME, "y", SCORES, **OVO), "Ask a summary"),
        (lambda: hm.score_summary(FRAME, "y", SCORES, bins=9, **OVO), "no binned metric"),
        (lambda: hm.compare(FRAME, "y", **PAIR, **OVO), "for each class"),
        (lambda: hm.leaderboard(FRAME, "y", ["p0", "p1"], metric="roc_auc_ovo"), "each class"),
        (lambda: hm.expression("roc_auc_ovo", "y", "p1"), "hm.score_summary"),
        (lambda: hm.to_sql("score_summary", "t", "y", SCORES, **OVO), "only in the verbs"),
    ],
)
def test_where_there_is_no_ovo(call, message):
    with pytest.raises(hm.HitmissError, match=message):
        call()


def test_a_warehouse_gives_only_so_many_rows(duck, monkeypatch):
    monkeypatch.setattr("hitmiss.engines.score_sql.MOST_FETCHED_SCORES", 9)
    with pytest.raises(hm.HitmissError, match="roc_auc_ovo needs every row"):
        hm.evaluate(**duck.source(FRAME), score=SCORES, **OVO)


def test_only_the_true_classes_of_a_group_are_listed_and_averaged(source):
    frame = FRAME.filter((pl.col("g") == 0) | (pl.col("y") > 0))
    result = hm.evaluate(**source(frame), score=SCORES, by="g", labels="truth")
    assert result.per_class.filter(g=1)["label"].to_list() == [1, 2, 3]
    means = result.per_class.group_by("g", maintain_order=True).mean()
    for name in ("roc_auc", "brier"):
        assert result.summary[f"{name}_macro"].to_list() == pytest.approx(means[name].to_list())


def test_order():
    order, usual = [3, 1, 2, 0], hm.score_per_class(FRAME, "y", SCORES)
    assert hm.score_per_class(FRAME, "y", SCORES, order=order).equals(usual[order])
    job = hm.evaluate(FRAME, "y", score=SCORES, order=order).per_class
    assert job["label", "roc_auc"].equals(usual[order]["label", "roc_auc"])
    with pytest.raises(hm.HitmissError, match="not in `order`"):
        hm.score_per_class(FRAME, "y", SCORES, order=order[:3])
    absent = hm.score_per_class(FRAME.filter(pl.col("y") > 0), "y", SCORES, order=order)
    assert absent["label"].to_list() == order
