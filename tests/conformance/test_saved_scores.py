"""Counts that hold their scores, made by every engine, against scikit-learn on the rows."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import hitmiss as hm
from tests.oracle import assert_same

SCORED = {"score": "s", "positive": "spam"}


def scored(seed=0, rows=3000, dtype=pl.Float64):
    """Continuous scores, with some on the edges of bins, and groups that lack labels or scores."""
    random = np.random.default_rng(seed)
    is_spam = random.random(rows) < 0.3
    score = expit(random.normal(is_spam * 1.5 - 1, 1.5))
    score[::7], score[:4] = score[::7].round(2), [0, 1, 0.5, 0.7]
    row = pl.int_range(pl.len())
    return pl.DataFrame(
        {
            "y": np.where(is_spam, "spam", "ham"),
            "p": np.where(score > 0.6, "spam", "ham"),
            "s": pl.Series(score).cast(dtype),
            "g": random.integers(0, 4, rows),
            "w": random.integers(0, 40, rows) / 8,
        }
    ).with_columns(
        pl.when(row % 50 != 9, pl.col("g") != 3).then("y"),
        pl.when((row % 20 != 0) | (pl.col("g") != 2)).then("s"),
        pl.col("g").replace(0, None),
    )


def assert_like_rows(counted, rows, *, bounds=1e-4):
    """The AUC is within its bound, other bounds are close, and the rest is equal."""
    found, exact = counted.summary, rows.summary.drop("^average_precision.*$")
    assert found.drop("roc_auc_error").columns == exact.columns
    gap = (found["roc_auc"] - exact["roc_auc"]).abs()
    assert gap.count() == exact["roc_auc"].count() > 0
    assert (gap <= found["roc_auc_error"] + 1e-12).all()
    near = pl.selectors.matches("^roc_auc|^(log_loss|brier)_")
    assert_same(found.drop(near), exact.drop(near))
    for x in exact.select(near):
        room = found["roc_auc_error"] * 2 * x.name.startswith("roc") + bounds
        assert ((found[x.name] - x).abs() <= room).all(), x.name
        assert found[x.name].null_count() == x.null_count()
    assert_same(counted.curve, rows.curve)
    assert_same(counted.calibration, rows.calibration)


@pytest.mark.parametrize("weight", [None, "w"])
def test_saved_scores_give_what_the_rows_do(source, tmp_path, weight):
    frame = scored(dtype=pl.Float32 if weight else pl.Float64)
    options = {"by": "g", "weight": weight, **SCORED} | ({"threshold": 0.3} if weight else {})
    for i, shard in enumerate(frame.sort("y").iter_slices(2500)):
        hm.count(**source(shard), **options).save(tmp_path / f"{i}.parquet")
    for by in ("g", []):
        counted = hm.evaluate(tmp_path, by=by, confidence=0.95)
        rows = hm.evaluate(frame, **options | {"by": by}, confidence=0.95)
        assert_like_rows(counted, rows, bounds=1e-3)

    whole = frame.filter(g=1).drop_nulls()
    y, s, w = whole["y"] == "spam", whole["s"].cast(pl.Float64), weight and whole[weight]
    [row] = hm.evaluate(tmp_path, where="g = 1").summary.to_dicts()
    assert abs(row["roc_auc"] - sk.roc_auc_score(y, s, sample_weight=w)) <= row["roc_auc_error"]
    assert row["log_loss"] == pytest.approx(sk.log_loss(y, s, sample_weight=w), rel=1e-12)
    assert row["brier"] == pytest.approx(sk.brier_score_loss(y, s, sample_weight=w), rel=1e-12)


def test_every_engine_fills_the_same_bins(source, tmp_path):
    random = np.random.default_rng(1)
    edges = np.arange(101) / 100
    score = [edges, np.nextafter(edges, -1)[1:], expit(random.normal(0, 15, 300))]
    score += [random.normal(0, 30, 300), [-np.inf, np.inf, 1e-200, 1e305, -1e-30, np.nan]]
    frame = pl.DataFrame({"s": np.concatenate(score)}).with_columns(y=pl.int_range(pl.len()) % 2)
    options = {"score": "s", "positive": 1, "threshold": 0}

    def bins(counts):
        counts.save(tmp_path / "counts.parquet")
        lists = pl.read_parquet(tmp_path / "counts.parquet")["scores"].drop_nulls().struct.unnest()
        return lists.drop("^.*_sums?$").to_dicts()

    expected = bins(hm.count(frame, **options))
    assert bins(hm.count(**source(frame), **options)) == expected
    evaluated = hm.evaluate(**source(frame), **options, metrics="roc_auc")
    assert bins(evaluated.counts) == expected


def test_a_score_for_each_class(source, tmp_path):
    random = np.random.default_rng(2)
    y = random.integers(0, 3, 900)
    scores = softmax(random.normal(size=(900, 3)) + np.eye(3)[y], axis=1)
    frame = pl.DataFrame(scores, schema=list("abc")).with_columns(y=y, g=y * np.arange(900) % 2)
    options = {"score": dict(enumerate("abc")), "by": "g"}
    for i, shard in enumerate(frame.sort("y").iter_slices(500)):
        hm.count(**source(shard), **options).save(tmp_path / f"{i}.parquet")
    result = hm.evaluate(tmp_path, by=[])
    [row] = result.summary.to_dicts()
    exact = sk.roc_auc_score(y, scores, multi_class="ovr")
    assert abs(row["roc_auc_macro"] - exact) <= row["roc_auc_error_macro"] < 0.001
    assert row["log_loss"] == pytest.approx(sk.log_loss(y, scores), rel=1e-12)
    assert row["brier"] == pytest.approx(sk.brier_score_loss(y, scores), rel=1e-12)
    each = sk.roc_auc_score(y, scores, multi_class="ovr", average=None)
    assert ((result.per_class["roc_auc"] - each).abs() <= result.per_class["roc_auc_error"]).all()


def test_a_true_class_with_no_score_is_counted_and_gives_no_auc(source):
    frame = pl.DataFrame({"y": list("abc"), "pa": [0.9, 0.2, 0.6], "pb": [0.1, 0.8, 0.4]})
    counts = hm.count(**source(frame), score={"a": "pa", "b": "pb"})
    assert hm.evaluate(counts).summary["accuracy"].item() == pytest.approx(2 / 3)
    with pytest.raises(hm.HitmissError, match='the true class "c" has no score'):
        hm.evaluate(counts, metrics="log_loss")


def test_the_tiniest_probability_has_its_losses(source):
    frame = pl.DataFrame({"y": [0, 1], "s": [1e-200, 1e-200]})
    options = {"score": "s", "positive": 1}
    for given in (source(frame) | options, {"source": hm.count(**source(frame), **options)}):
        assert hm.evaluate(**given).summary["brier"].item() == 0.5


def test_a_bad_weight_is_refused(source):
    frame = scored().with_columns(w=pl.when(pl.int_range(pl.len()) != 4).then("w"), y=pl.lit("ham"))
    with pytest.raises(hm.HitmissError, match='"w"'):
        hm.count(**source(frame), weight="w", **SCORED)
