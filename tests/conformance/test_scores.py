"""Thresholds, curves, AUC and calibration, against scikit-learn, on every engine."""

import math

import numpy as np
import polars as pl
import pytest
from sklearn import calibration
from sklearn import metrics as sk

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_rows, assert_same

NAN, INF = math.nan, math.inf
RANKING = ["roc_auc", "average_precision"]
CLASSES = {"a": "s0", "b": "s1", "c": "s2"}


def scored(seed, rows=150, dtype=pl.Float64, missing=0.0):
    """Scores with ties, some on the edges of bins."""
    random = np.random.default_rng([seed, 1])
    frame = oracle.predictions(seed, rows, classes=2).drop("p")
    score = (
        random.random(rows) * 0.7 + 0.3 * (frame["y"] == -1).fill_null(False).to_numpy()
    ).round(2)
    score[random.random(rows) < missing] = NAN
    return frame.with_columns(s=pl.Series(score).cast(dtype))


def per_class_scores(seed, rows=90):
    random = np.random.default_rng(seed)
    columns = dict(zip(CLASSES.values(), random.dirichlet([1, 1, 1], rows).T, strict=True))
    return pl.DataFrame(
        {"y": random.choice(list(CLASSES), rows), "w": random.random(rows), **columns}
    )


def expected_scores(actual, score, weight):
    functions = (sk.roc_auc_score, sk.average_precision_score, sk.log_loss, sk.brier_score_loss)
    values = (function(actual, score, sample_weight=weight) for function in functions)
    return dict(zip([*RANKING, "log_loss", "brier"], values, strict=True))


def small(truth, scores, **more):
    return pl.DataFrame(
        {"y": [int(c) for c in truth], "s": pl.Series(scores, dtype=pl.Float64), **more}
    )


@pytest.mark.parametrize(
    ("seed", "by", "weight"), [(0, [], None), (1, ["g"], "w"), (2, ["g", "h"], None), (3, [], "w")]
)
def test_score_metrics(scorer, seed, by, weight):
    frame, expected = scored(seed), []
    for key, part in oracle.groups(frame.drop_nulls("y"), by):
        expected.append(key | expected_scores(part["y"] == -1, part["s"], weight and part[weight]))
    metrics = [*RANKING, "log_loss", "brier"]
    assert_rows(
        scorer(
            "score_summary", frame, "y", "s", positive=-1, by=by, weight=weight, metrics=metrics
        ),
        expected,
    )


@pytest.mark.parametrize(
    ("truth", "scores", "expected"),
    [
        ("01101", [0.8, 0.8, 0.8, 0.2, 0.2], {"roc_auc": 7 / 12}),
        ("10110", [0.2, 0.2, 0.8, 0.8, 0.8], {"roc_auc": 7 / 12}),
        ("10000", [0.5] * 5, {"average_precision": 0.2}),
        ("0101", [40, 50, 0.9, 2], {"roc_auc": 0.75}),
        ("000", [0.1, 0.5, 0.9], {"roc_auc": None, "average_precision": None}),
        ("111", [0.1, 0.5, 0.9], {"roc_auc": None, "average_precision": None}),
        ("0101", [-INF, INF, INF, 0], {"roc_auc": 0.625}),
        ("01", [0.0, -0.0], {"roc_auc": 0.5}),
        ("1001", [0.9, NAN, 0.1, 0.8], {"roc_auc": 1, "log_loss": None, "brier": None}),
        ("1001", [NAN, None, -INF, 0.8], {"roc_auc": 0.625, "average_precision": 0.75}),
        ("10", [0.0, 0.0], {"log_loss": -math.log(2**-52) / 2, "brier": 0.5}),
    ],
)
def test_edges(scorer, truth, scores, expected):
    found = scorer(
        "score_summary", small(truth, scores), "y", "s", positive=1, metrics=list(expected)
    )
    assert_rows(found, [expected])


def test_a_class_with_no_weight_is_absent(scorer):
    frame = small("101", [0.9, 0.5, 0.1], w=[1.0, 0.0, 1.0])
    found = scorer("score_summary", frame, "y", "s", positive=1, weight="w", metrics=RANKING)
    assert_rows(found, [dict.fromkeys(RANKING)])


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (small("01", [0.5, 1.5]), {"metrics": ["brier"]}, "outside 0 to 1"),
        (small("01", [-INF, 0.5]), {"metrics": ["log_loss"]}, "outside 0 to 1"),
        (
            small("01", [0.5, 0.5], w=[1.0, -1.0]),
            {"metrics": ["roc_auc"], "weight": "w"},
            "negative weight",
        ),
        (
            pl.DataFrame({"y": [0.5, 1], "s": [0.1, 0.2]}),
            {"metrics": ["roc_auc"]},
            "holds fractions",
        ),
    ],
)
def test_bad_scores_are_errors(scorer, frame, options, message):
    with pytest.raises(Exception, match=message):
        scorer("score_summary", frame, "y", "s", positive=1, **options)


def test_rows_are_accounted_for(verbs):
    frame = pl.DataFrame({"y": [1, 0, None, 1], "s": [0.9, NAN, None, None]})
    found = verbs("score_summary", frame, "y", "s", positive=1)
    assert found.columns == ["rows", "unlabelled", "abstained", *RANKING, "log_loss", "brier"]
    assert_rows(found, [{"rows": 3, "unlabelled": 1, "abstained": 2}])
    assert_rows(
        verbs("score_summary", frame.clear(), "y", "s", positive=1), [{"rows": 0, "roc_auc": None}]
    )


def test_a_binned_auc_is_within_its_error(verbs):
    frame = scored(4, missing=0.05)
    options = {"positive": -1, "by": "g", "weight": "w", "metrics": ["roc_auc"]}
    exact = hm.score_summary(frame, "y", "s", **options)["roc_auc"]
    binned = verbs("score_summary", frame, "y", "s", bins=8, **options)
    assert ((binned["roc_auc"] - exact).abs() <= binned["roc_auc_error"]).all()
    assert binned["roc_auc_error"].is_between(0.01, 0.15).all()
    options["metrics"] = ["log_loss", "brier"]
    assert_same(
        verbs("score_summary", scored(4), "y", "s", bins=8, **options),
        hm.score_summary(scored(4), "y", "s", **options),
    )


def test_an_infinite_score_is_in_the_last_bin(verbs):
    frame, options = small("10", [1.0, INF]), {"positive": 1, "bins": 4}
    summary = verbs("score_summary", frame, "y", "s", metrics=["roc_auc"], **options)
    assert_rows(summary, [{"roc_auc": 0.5, "roc_auc_error": 0.5}])
    costs = {"fp_cost": 5, "fn_cost": 1}
    assert_rows(verbs("best_threshold", frame, "y", "s", **options, **costs), [{"cost": 1}])
    assert_rows(verbs("best_threshold", frame, "y", "s", positive=1, **costs), [{"cost": 5}])


def test_the_exact_curve_is_the_roc_curve(verbs):
    frame = scored(5).drop_nulls("y")
    fpr, tpr, thresholds = sk.roc_curve(frame["y"] == -1, frame["s"], drop_intermediate=False)
    rows = zip(thresholds[:0:-1], fpr[:0:-1], tpr[:0:-1], strict=True)
    expected = [{"threshold": t, "false_positive_rate": x, "recall": y} for t, x, y in rows]
    assert_rows(verbs("threshold_curve", frame, "y", "s", positive=-1), expected)


@pytest.mark.parametrize(
    ("dtype", "grid", "weight"),
    [
        (pl.Float64, {"bins": 10}, None),
        (pl.Float32, {"bins": 10}, "w"),
        (pl.Float32, {"thresholds": [0.7, -1.0, 0.35, 2.0]}, None),
    ],
)
def test_a_curve_has_the_scores_of_its_thresholds(verbs, dtype, grid, weight):
    frame, metrics = scored(6, dtype=dtype, missing=0.1), ["precision", "npv", "accuracy", "mcc"]
    options = {"positive": -1, "by": "g", "weight": weight}
    found = verbs("threshold_curve", frame, "y", "s", metrics=metrics, **grid, **options)
    expected = []
    for key, part in oracle.groups(frame, ["g"]):
        for threshold in sorted(grid.get("thresholds") or [i / 10 for i in range(11)]):
            score = part["s"].to_numpy()
            passed = pl.Series(np.where(np.isnan(score), NAN, np.where(score >= threshold, -1, -4)))
            decided = part.with_columns(p=passed.fill_nan(None).cast(pl.Int64))
            names = ["tp", "fp", "fn", "tn", *metrics]
            row = hm.summary(decided, "y", "p", positive=-1, weight=weight, metrics=names)
            expected.append(
                key | {"threshold": threshold} | row.drop("rows", "unlabelled").row(0, named=True)
            )
    assert_rows(found, expected)


def test_every_bin_edge_is_exact(verbs):
    edges = np.arange(1001) / 1000
    scores = np.concatenate([edges, np.nextafter(edges[1:], 0), [-1.0, 2.0]])
    found = verbs(
        "threshold_curve", pl.DataFrame({"y": 1, "s": scores}), "y", "s", positive=1, bins=1000
    )
    assert found["threshold"].to_list() == edges.tolist()
    assert found["tp"].to_list() == [int((scores >= edge).sum()) for edge in edges]


@pytest.mark.parametrize(
    ("goal", "merit"),
    [
        ({}, pl.col("f1")),
        ({"metric": "mcc"}, pl.col("mcc")),
        ({"metric": "false_negative_rate"}, -pl.col("false_negative_rate")),
        ({"min_recall": 0.8}, pl.when(pl.col("recall") >= 0.8).then("precision")),
        ({"min_precision": 0.6}, pl.when(pl.col("precision") >= 0.6).then("recall")),
        ({"fp_cost": 1, "fn_cost": 4}, -pl.col("fp") - 4 * pl.col("fn")),
    ],
)
def test_the_best_threshold_is_best_and_reproduces_its_scores(verbs, goal, merit):
    frame = scored(7, dtype=pl.Float32, missing=0.05)
    names = ["precision", "recall", "f1", "mcc", "false_negative_rate"]
    best = verbs("best_threshold", frame, "y", "s", positive=-1, by="h", metrics=names, **goal)
    assert len(best) == 2
    for row, (_, part) in zip(best.iter_slices(1), oracle.groups(frame, ["h"]), strict=True):
        curve = hm.threshold_curve(part, "y", "s", positive=-1, metrics=names)
        assert row.select(merit).item() == pytest.approx(
            curve.select(merit.max()).item(), abs=1e-12
        )
        prediction = hm.at_threshold("s", row["threshold"].item(), positive=-1, negative=-4)
        applied = hm.summary(part, "y", prediction, positive=-1, metrics=["tp", "fp", *names])
        assert row.select("tp", "fp", *names).row(0) == applied.select("tp", "fp", *names).row(0)


def test_an_unreachable_floor_gives_null_and_doing_nothing_can_be_cheapest(verbs):
    frame = small("10", [0.1, 0.9])
    none = verbs("best_threshold", frame, "y", "s", positive=1, min_precision=0.9)
    assert_rows(none, [{"threshold": None, "recall": None}])
    cheapest = verbs("best_threshold", frame, "y", "s", positive=1, fp_cost=5, fn_cost=1)
    assert_rows(cheapest, [{"threshold": INF, "cost": 1}])


def test_calibration(verbs):
    frame = scored(8).drop_nulls("y").with_columns(pl.col("s") * 0.999 + 1e-4)
    observed, mean = calibration.calibration_curve(
        frame["y"] == -1, frame["s"], n_bins=5, strategy="uniform"
    )
    found = verbs("calibration", frame, "y", "s", positive=-1, bins=5)
    ece = np.average(np.abs(observed - mean), weights=np.histogram(frame["s"], 5, (0, 1))[0])
    assert_rows(
        found,
        [
            {"low": i / 5, "observed": observed[i], "mean_score": mean[i], "ece": ece}
            for i in range(5)
        ],
    )


def test_calibration_with_groups_weights_and_abstentions(verbs):
    frame = small("1011", [1.0, 0.6, 0.2, NAN], g=[1, 1, 2, 2], w=[3.0, 1.0, 1.0, 1.0])
    found = verbs("calibration", frame, "y", "s", positive=1, bins=2, by="g", weight="w")
    expected = [
        {"g": 1, "high": 1, "rows": 2, "mean_score": 0.9, "observed": 0.75, "ece": 0.15},
        {"g": 2, "high": 0.5, "abstained": 1, "ece": None},
    ]
    assert_rows(found, expected)


def test_one_class_against_the_rest(verbs):
    frame = per_class_scores(9)
    expected = [
        {"label": label} | expected_scores(frame["y"] == label, frame[name], frame["w"])
        for label, name in CLASSES.items()
    ]
    assert_rows(verbs("score_per_class", frame, "y", CLASSES, weight="w"), expected)
    scores, options = (
        frame.select(CLASSES.values()),
        {"multi_class": "ovr", "sample_weight": frame["w"]},
    )
    means = {
        f"roc_auc_{x}": sk.roc_auc_score(frame["y"], scores, average=x, **options)
        for x in ("macro", "weighted")
    }
    assert_rows(verbs("score_summary", frame, "y", CLASSES, weight="w"), [{"rows": 90} | means])
    with pytest.raises(Exception, match="no score column"):
        verbs("score_summary", frame, "y", {"a": "s0", "b": "s1"})


TIES = pl.DataFrame(
    {
        "y": list("abbcc"),
        "s0": [0.4, 0.4, NAN, None, 0.3],
        "s1": [0.4, 0.4, 0.1, None, 0.3],
        "s2": [0.2, 0.2, None, None, 0.3],
    }
)


@pytest.mark.parametrize(("k", "expected"), [(1, 0.4), (2, 0.6), (3, 0.8)])
def test_top_k_ties_go_to_the_first_class(database, duck, k, expected):
    sql = hm.to_sql(
        "top_k_accuracy", database.load(TIES), "y", CLASSES, k=k, dialect=database.dialect
    )
    macro = (
        f"SELECT hm_top_k_accuracy(y, [s0, s1, s2], ['a', 'b', 'c'], {k}) FROM {duck.load(TIES)}"
    )
    found = (
        database.query(sql),
        duck.query(macro),
        TIES.select(hm.top_k_accuracy("y", CLASSES, k=k)),
    )
    assert [x.item() for x in found] == [expected] * 3


@pytest.mark.not_native
def test_top_k_leaves_out_unlabelled_rows(source):
    frame = pl.concat([TIES.clear(1), TIES]).with_columns(pl.col("s0").fill_null(0.1))
    expected = frame[1:].select(hm.top_k_accuracy("y", CLASSES, k=2)).item()
    assert frame.select(hm.top_k_accuracy("y", CLASSES, k=2)).item() == expected == 0.6
    found = hm.evaluate(**source(frame), score=CLASSES, top_k=2).summary
    assert_rows(found, [{"unlabelled": 1, "top_2_accuracy": expected}])


def test_argmax(database, duck):
    predicted = ["a", "a", "b", None, "a"]
    assert TIES.select(hm.argmax(CLASSES)).to_series().to_list() == predicted
    macro = f"SELECT hm_argmax([s0, s1, s2], ['a', 'b', 'c']) FROM {duck.load(TIES)}"
    assert duck.query(macro).to_series().to_list() == predicted
    sql = hm.to_sql("per_class", database.load(TIES), "y", CLASSES, dialect=database.dialect)
    assert_same(database.query(sql), hm.per_class(TIES, "y", pl.lit(pl.Series(predicted))))


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_score_that_equals_the_threshold_passes_and_nan_abstains(database, duck, dtype):
    frame = small("1001", [0.9, NAN, 0.1, 0.7]).cast({"s": dtype})
    options = {"positive": 1, "metrics": ["precision", "recall"]}
    sql = hm.to_sql(
        "summary",
        database.load(frame),
        "y",
        "s",
        threshold=0.7,
        dialect=database.dialect,
        **options,
    )
    macro = f"FROM hm_summary({duck.load(frame)}, y, hm_at_threshold(s, 0.7, 1, 0), positive := 1)"
    verb = hm.summary(frame, "y", hm.at_threshold("s", 0.7, positive=1, negative=0), **options)
    for found in (database.query(sql), duck.query(macro), verb):
        assert_rows(found, [{"precision": 1, "recall": 1, "abstained": 1}])


@pytest.mark.not_native
def test_a_batch_job_with_one_score(source):
    frame, shared = scored(10, dtype=pl.Float32), {"positive": -1, "by": "g", "weight": "w"}
    result = hm.evaluate(
        **source(frame), truth="y", score="s", threshold=0.7, min_recall=0.7, **shared
    )
    labels = hm.summary(frame, "y", hm.at_threshold("s", 0.7, positive=-1, negative=-4), **shared)
    scores = hm.score_summary(frame, "y", "s", **shared).drop(
        "g", "rows", "unlabelled", "abstained"
    )
    assert_same(result.summary, labels.hstack(scores))
    assert_same(result.curve, hm.threshold_curve(frame, "y", "s", bins=100, **shared))
    assert_same(result.calibration, hm.calibration(frame, "y", "s", **shared))
    assert_same(result.best_threshold, hm.best_threshold(frame, "y", "s", min_recall=0.7, **shared))


@pytest.mark.not_native
def test_a_batch_job_with_a_score_per_class(source):
    frame = per_class_scores(11)
    result, scores = (
        hm.evaluate(**source(frame), truth="y", score=CLASSES, top_k=2),
        frame.select(CLASSES.values()),
    )
    expected = {
        "accuracy": sk.top_k_accuracy_score(frame["y"], scores, k=1),
        "top_2_accuracy": sk.top_k_accuracy_score(frame["y"], scores, k=2),
        "roc_auc_macro": sk.roc_auc_score(frame["y"], scores, multi_class="ovr"),
    }
    assert_rows(result.summary, [expected])
    assert_rows(
        result.per_class, hm.score_per_class(frame, "y", CLASSES).drop("abstained").to_dicts()
    )


def test_a_batch_job_ranks_scores_that_are_not_probabilities(engine):
    result = hm.evaluate(small("0101", [40, 50, 0.9, 2]), "y", score="s", positive=1, engine=engine)
    assert result.summary["roc_auc"].item() == 0.75
    assert "log_loss" not in result.summary
    assert result.calibration is None
    assert result.curve["threshold"].gather([0, -1]).to_list() == [0.9, 50]


def test_a_threshold_among_many_classes_is_one_against_the_rest(engine):
    frame = pl.DataFrame({"y": [1, 2, 3], "s": [0.9, 0.8, 0.1]})
    result = hm.evaluate(frame, "y", score="s", positive=1, engine=engine)
    assert result.per_class.select("label", "tp", "fp").rows() == [("1", 1, 1), ("not 1", 1, 0)]
    assert result.summary["precision"].item() == 0.5


def test_many_distinct_scores(scorer):
    random = np.random.default_rng(12)
    actual = random.integers(0, 2, 50_000)
    frame = pl.DataFrame({"y": actual, "s": (random.random(50_000) + 0.2 * actual) / 1.2})
    found = scorer("score_summary", frame, "y", "s", positive=1, metrics=RANKING)
    assert_rows(found, [expected_scores(actual, frame["s"], None)], RANKING)


MISSING_GROUPS = small("0101", [0.1, 0.2, 0.3, 0.4], g=[NAN, None, NAN, None], h=[1] * 4)


@pytest.mark.parametrize("by", [["g"], ["h", "g"]])
def test_scores_have_one_missing_group(verbs, by):
    found = verbs("score_summary", MISSING_GROUPS, "y", "s", positive=1, by=by)
    assert_rows(found, [{"g": None, "rows": 4, "roc_auc": 0.75}])


@pytest.mark.not_native
def test_a_batch_job_has_one_missing_group(source):
    frame = MISSING_GROUPS.with_columns(other=0.25)
    found = hm.evaluate(**source(frame), score={1: "s", 0: "other"}, by="g", top_k=1).summary
    assert_rows(found, [{"g": None, "accuracy": 0.5, "top_1_accuracy": 0.5}])


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32])
@pytest.mark.parametrize("where", [None, "y >= 0"])
def test_a_narrow_score_passes_its_own_value(tmp_path, engine, dtype, where):
    frame = small("1101", [0.1, 0.7, 0.05, NAN]).cast({"s": dtype})
    frame.write_parquet(path := tmp_path / "t.parquet")
    options = {"score": "s", "positive": 1, "where": where, "engine": engine}
    for grid in ({"bins": 10}, {"thresholds": [0.1, 0.7]}):
        result = hm.evaluate(path, threshold=0.1, **grid, **options)
        assert_rows(result.summary, [{"accuracy": 0.75, "abstained": 1}])
        for curve in (result.curve, hm.threshold_curve(frame, "y", "s", positive=1, **grid)):
            assert curve.filter(pl.col("threshold").is_in([0.1, 0.7]))["tp"].to_list() == [2, 1]
    assert result.calibration["low"].to_list() == [0, 0.1, 0.7]
    assert frame.select(hm.at_threshold("s", 0.1)).to_series().to_list() == [
        True,
        True,
        False,
        None,
    ]
    assert hm.best_threshold(frame, "y", "s", positive=1)["f1"].item() == 0.8
    assert frame.select(hm.roc_auc("y", "s", positive=1)).item() == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("options", "instead"),
    [
        ({"score": "s", "positive": 1}, {"threshold": 0.5}),
        ({"score": {1: "s", 0: "rest"}}, {"prediction": "argmax"}),
    ],
)
def test_a_prediction_column_that_is_there_is_used(options, instead):
    frame = small("1100", [0.9, 0.8, 0.2, 0.1], predicted=[1, 0, 0, 0], rest=[0.5] * 4)
    for job in (hm.evaluate, lambda *x, **more: hm.evaluate(hm.count(*x, **more))):
        assert job(frame, **options).summary["accuracy"].item() == 0.75
        assert job(frame, **options, **instead).summary["accuracy"].item() == 1
    with pytest.raises(hm.HitmissError, match="could be predicted or y_pred"):
        hm.evaluate(frame.with_columns(y_pred=0), **options)


LOGITS = small("1100", [0.3, 2.5, -0.4, -3])


@pytest.mark.not_native
def test_no_threshold_is_assumed_for_scores_that_are_not_probabilities(source):
    job = {**source(LOGITS), "score": "s", "positive": 1}
    result = hm.evaluate(**job, confidence=0.95)
    assert_rows(result.summary, [{"rows": 4, "roc_auc": 1, "accuracy": None, "f1_low": None}])
    assert result.per_class.select("support", "tp", "recall").rows() == [(2, None, None)] * 2
    [note] = result.notes
    assert "--threshold" in note
    result.require("roc_auc>=1")
    for gate in ("accuracy>=0", "mcc>=-1", "recall[1]>=0", "fn<=9"):
        with pytest.raises(hm.GateFailure):
            result.require(gate)
    saved = hm.evaluate(hm.count(**job))
    assert_rows(saved.summary, [{"rows": 4, "roc_auc": 1, "accuracy": None}])
    for counts in (
        lambda: result.counts,
        lambda: result.confusion_matrix,
        lambda: saved.confusion_matrix,
        lambda: hm.count(**job, histogram=False),
    ):
        with pytest.raises(hm.HitmissError, match="no threshold is assumed"):
            counts()
    decided = hm.evaluate(**job, threshold=0)
    assert (decided.summary["accuracy"].item(), decided.notes) == (1, [])


@pytest.mark.parametrize("format", ["table", "json", "csv", "markdown", "html"])
def test_a_note_is_in_every_format(format):
    result = hm.evaluate(LOGITS, score="s", positive=1)
    assert "no threshold is assumed" in result.report(format)
    assert "no threshold is assumed" in result._repr_html_()


PREFIXED = pl.DataFrame({"y": ["a", "b"], "prob_a": [0.9, 0.2], "prob_b": [0.1, 0.8]})
MAPPING = r"a\\?'+: \\?'+prob_a.*--score a=prob_a --score b=prob_b"


def test_class_columns_that_name_no_class(database, cli):
    names, mapping = ["prob_a", "prob_b"], {"a": "prob_a", "b": "prob_b"}
    table = database.load(PREFIXED)
    calls = [
        lambda x: hm.summary(PREFIXED, "y", hm.argmax(x)),
        lambda x: hm.summary(PREFIXED.lazy(), "y", hm.argmax(x)).collect(),
        lambda x: PREFIXED.select(hm.accuracy("y", hm.argmax(x))),
        lambda x: hm.evaluate(PREFIXED, "y", hm.argmax(x)).summary,
        lambda x: hm.evaluate(hm.count(**database.source(PREFIXED), score=x)).summary,
        lambda x: database.query(hm.to_sql("summary", table, "y", x, dialect=database.dialect)),
    ]
    for call in calls:
        assert call(mapping)["accuracy"].item() == 1
        with pytest.raises(Exception, match=MAPPING):
            call(names)
    for call in (hm.confusion_matrix, lambda x, y, _: hm.score_summary(x, y, names)):
        with pytest.raises(hm.HitmissError, match=MAPPING):
            call(PREFIXED, "y", hm.argmax(names))
    PREFIXED.write_csv("t.csv")
    assert (
        "--score a=prob_a"
        in cli("count", "t.csv", "--score=prob_a", "--score=prob_b", "-o", "c").stderr
    )


def test_a_mapping_may_leave_a_class_without_a_column():
    found = hm.summary(PREFIXED, "y", hm.argmax({"a": "prob_a", "c": "prob_b"}))
    assert found["accuracy"].item() == 0.5


@pytest.mark.not_native
def test_labels_choose_the_classes_whose_scores_are_averaged(source):
    frame = per_class_scores(13)
    result = hm.evaluate(**source(frame), score=CLASSES, labels=["a", "c"])
    each = [sk.roc_auc_score(frame["y"] == x, frame[CLASSES[x]]) for x in "ac"]
    weighted = np.average(each, weights=[(frame["y"] == x).sum() for x in "ac"])
    assert_rows(result.summary, [{"roc_auc_macro": np.mean(each), "roc_auc_weighted": weighted}])


def test_an_average_of_scores_is_a_name(verbs):
    frame, metrics = per_class_scores(14), ["roc_auc_macro", "brier"]
    found = verbs("score_summary", frame, "y", CLASSES, metrics=metrics)
    assert found.columns[3:] == ["brier", "roc_auc_macro", "brier_macro", "brier_weighted"]
    assert_same(found, hm.score_summary(frame, "y", CLASSES).select(found.columns))
    with pytest.raises(Exception, match="average over classes"):
        verbs("score_summary", frame, "y", "s0", positive="a", metrics=metrics)


@pytest.mark.parametrize(
    "options",
    [
        {"score": CLASSES, "top_k": 2, "confidence": 0.95},
        {"score": CLASSES, "bins": 8},
        {"score": "s0", "positive": "a"},
    ],
)
def test_any_output_column_is_a_name(options):
    frame = per_class_scores(15).with_columns(g=pl.col("w") > 0.5)
    result = hm.evaluate(frame, by="g", **options)
    for name in result.summary.columns[1:]:
        alone = hm.evaluate(frame, by="g", metrics=[name], **options).summary
        assert_same(alone.select(name), result.summary.select(name))
        assert name in result.slices(name)
        assert len(result.gap(name)) == 2
        result.require(f"{name}>=0")


def test_slices_by_a_metric_of_scores():
    frame = small("0101", [0.1, 0.9, 0.9, 0.1], g=["good", "good", "bad", "bad"])
    result = hm.evaluate(frame, score="s", positive=1, by="g")
    assert result.slices("roc_auc").select("g", "roc_auc").rows() == [("bad", 0), ("good", 1)]
    assert result.slices("brier")["g"].to_list() == ["bad", "good"]


@pytest.mark.not_native
def test_a_bare_name_is_also_the_positive_classes_among_class_scores(source):
    frame = per_class_scores(16).rename({"y": "gold"})
    found = hm.evaluate(**source(frame), score=CLASSES, positive="b", metrics="roc_auc").summary
    assert_rows(found, [{"roc_auc": sk.roc_auc_score(frame["gold"] == "b", frame["s1"])}])
    with pytest.raises(hm.HitmissError, match=r'"gold\\?" holds a class that has no score'):
        hm.evaluate(**source(frame), score={"a": "s0", "b": "s1"})


def test_a_column_with_another_role_is_not_the_prediction():
    frame = small("101", [0.9, 0.1, 0.8], pred=[3, -2, 5])
    for options in ({"score": 1 / (1 + (-pl.col("pred")).exp())}, {"score": "s", "by": "pred"}):
        assert hm.evaluate(frame, "y", positive=1, **options).summary["accuracy"].min() == 1
