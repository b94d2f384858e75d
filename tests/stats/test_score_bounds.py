"""Bounds and paired tests of score metrics in batch jobs."""

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import hitmiss as hm
from hitmiss.frames.score_reader import ScoreReader
from tests.conformance.test_ranking import SCORES, in_batches, rows  # noqa: F401
from tests.stats import score_coverage as simulated
from tests.stats.score_coverage import METRICS, Classes, Design, Model
from tests.stats.test_auc_interval import placements, standard_error, with_gaps

BOUNDS = [f"{name}_{end}" for name in METRICS for end in ("low", "high")]
TESTS = ["difference_low", "difference_high", "p_value"]
CLASS_SCORES = {0: "t", 1: "s"}


def both(kind="distinct"):
    """With a second score `t`, an `id`, and 100 clusters `user`."""
    frame, noise = rows(kind).with_row_index("id"), pl.Series(np.random.default_rng(1).random(1500))
    return frame.with_columns(t=(rows()["s"] + noise / 2) / 1.5, user=pl.col("id") * 7 % 100)


def evaluated(source, **options):
    options = {"score": "s", "positive": 1, "confidence": 0.95, "metrics": METRICS} | options
    return hm.evaluate(source, "y", **options)


def compared(source, **options):
    options = {"baseline_score": "s", "candidate_score": "t", "positive": 1} | options
    return hm.compare_in_detail(source, "y", **options)


def assert_close(one, other, names=BOUNDS, rtol=1e-7):
    np.testing.assert_allclose(
        one[names].to_numpy(), other[names].to_numpy(), rtol, equal_nan=False
    )


@pytest.fixture
def in_pieces(monkeypatch):
    monkeypatch.setattr("hitmiss.ranking.row_influence._PIECE", 100)
    monkeypatch.setattr("hitmiss.ranking.order._PIECE", 100)


@pytest.fixture(params=["frame", "parquet", "csv", "duckdb", "connection"])
def source(request, tmp_path):
    """`both()`, and the options that it needs."""
    frame, kind = both(), request.param
    if kind == "connection":
        (db := duckdb.connect()).register("scored", frame.to_arrow())
        return "scored", {"connection": db}
    if kind in ("parquet", "csv"):
        getattr(frame, f"write_{kind}")(path := tmp_path / f"scored.{kind}")
        return path, {}
    return frame, {"engine": "duckdb"} if kind == "duckdb" else {}


@pytest.mark.parametrize("options", [{}, {"by": "few", "weight": "w", "cluster": "user"}])
def test_every_source_gives_the_same(source, options):
    source, more = source
    for job, names in ((evaluated, BOUNDS), (compared, TESTS)):
        assert_close(job(source, **options, **more).summary, job(both(), **options).summary, names)


def test_the_columns_and_their_order():
    found = evaluated(both(), metrics=["brier", "roc_auc_se"], confidence=None).summary
    assert found.columns[3:] == [
        *("brier", "brier_low", "brier_high"),
        *("roc_auc", "roc_auc_se", "roc_auc_low", "roc_auc_high"),
    ]


def test_one_column_keeps_no_row(monkeypatch):
    monkeypatch.delattr(ScoreReader, "_keep")
    found = evaluated(both(), weight="w", by="few").summary
    for name in METRICS:
        assert (found[f"{name}_low"] < found[name]).all()
        assert (found[name] < found[f"{name}_high"]).all()


@pytest.mark.usefixtures("in_batches", "in_pieces")
@pytest.mark.parametrize(
    ("kind", "weight"), [*zip(SCORES, ["w", None, None] * 2, strict=True), ("distinct", None)]
)
def test_sums_and_kept_rows_agree(kind, weight):
    names = METRICS[:2] if kind == "of either sign" else METRICS
    options = {"metrics": names, "weight": weight, "by": "few"}
    frame = both(kind) if weight else with_gaps(both(kind))
    from_sums = evaluated(frame, **options).summary
    from_rows = evaluated(frame, score=CLASS_SCORES, **options).summary
    assert_close(from_sums, from_rows, BOUNDS[: 2 * len(names) if weight else 4])


def test_what_weights_mean():
    frame = both().with_columns(n=pl.col("few") + 1, one=pl.lit(7.0))
    repeated = frame[np.arange(len(frame)).repeat(frame["n"])]
    for job, names in ((evaluated, BOUNDS), (compared, TESTS)):
        same = [
            (job(frame, weight="one"), job(frame)),
            (job(frame, weight=pl.col("w") * 1000), job(frame, weight="w")),
            (job(frame, weight="n", weight_kind="frequency"), job(repeated)),
        ]
        for one, other in same:
            assert_close(one.summary, other.summary, names)


def test_metrics_of_ones_own_get_bounds():
    @hm.metric(needs="ranking", range=(0, 1))
    def own_precision(step, all_negatives, ops):
        return ops.ratio(step.tp, step.tp + step.fp)

    @hm.metric(needs="ranking")
    def percent(step, all_negatives, ops):
        return 100 * ops.sqrt(ops.ratio(all_negatives - step.fp, all_negatives))

    @hm.metric(needs="losses", higher_is_better=False)
    def own_brier(row, ops):
        return (row.actual - row.probability) * (row.actual - row.probability)

    metrics = [*METRICS, own_precision, percent, own_brier]
    found = evaluated(both(), metrics=metrics).summary.row(0, named=True)
    for end in ("low", "high"):
        assert found[f"own_precision_{end}"] == pytest.approx(found[f"average_precision_{end}"])
        assert found[f"own_brier_{end}"] == pytest.approx(found[f"brier_{end}"])
    random, options = np.random.default_rng(0), {"positive": 1, "metrics": percent, "by": "draw"}
    draws = both()[random.integers(0, 1500, 1500 * 300)].with_columns(
        draw=np.arange(450_000) // 1500
    )
    spread = hm.score_summary(draws, "y", "s", **options)["percent"].std()
    assert found["percent_high"] - found["percent_low"] == pytest.approx(3.92 * spread, rel=0.15)
    assert compared(both(), metrics=metrics).summary["p_value"].null_count() == 0


def test_the_auc_under_another_name_is_the_auc():
    @hm.metric(needs="ranking")
    def own(step, all_negatives, ops):
        return 1 - ops.ratio(step.fp - 0.5 * step.negatives, all_negatives)

    for options in ({}, {"weight": "w"}, {"cluster": "user"}):
        options["metrics"] = [own, "roc_auc"]
        first, second = compared(both(), **options).summary[TESTS].rows()
        assert first == pytest.approx(second)
        found = evaluated(both(), **options).summary
        assert found["own_low"].item() == pytest.approx(found["roc_auc_low"].item())


def test_log_loss_allows_for_a_wrong_score_of_zero():
    frame = pl.DataFrame({"y": [0] * 80 + [0, 1] * 10, "s": [0.0] * 80 + [0.5] * 20})
    found = evaluated(frame).summary
    assert found["log_loss_high"].item() > found["log_loss"].item() + 36 / 100


def test_clusters_give_obuchowskis_standard_error():
    frame = both("tied").drop("w")
    y, user, added = frame["y"].to_numpy() == 1, frame["user"].to_numpy(), 0
    for x, users in zip(placements(frame), (user[y], user[~y]), strict=True):
        added = added + np.bincount(users, x - x.mean(), 100) / len(x)
    found = evaluated(frame, cluster="user").summary
    assert found["roc_auc_se"].item() == pytest.approx((added @ added * 100 / 99) ** 0.5)


def test_copies_of_a_row_in_its_cluster_add_nothing():
    copies = pl.concat([both()] * 4)
    assert_close(evaluated(copies, cluster="id").summary, evaluated(both()).summary, rtol=2e-3)
    assert_close(*(compared(x, cluster="id").summary for x in (copies, both())), TESTS)


def test_a_group_with_few_clusters_has_no_bounds():
    options = {"cluster": "user", "by": (pl.col("user") < 9).alias("few")}
    assert evaluated(both(), **options).summary[BOUNDS].null_count().row(0) == (1,) * 8
    assert compared(both(), **options).summary["p_value"].null_count() == 4


def test_classes_that_mirror_each_other_average_to_one_of_them():
    frame = both().with_columns(t=1 - pl.col("s"))
    found = evaluated(frame, score=CLASS_SCORES, top_k=1, metrics=["brier", "accuracy"]).summary
    found = found.row(0, named=True)
    for end in ("low", "high"):
        assert found[f"brier_macro_{end}"] == pytest.approx(found[f"brier_{end}"])
        assert found[f"top_1_accuracy_{end}"] == pytest.approx(found[f"accuracy_{end}"])


def test_labels_choose_the_classes_of_an_average():
    found = evaluated(both(), score=CLASS_SCORES, labels=[1]).summary.row(0, named=True)
    for name in METRICS:
        assert found[f"{name}_macro_low"] == pytest.approx(found[f"{name}_low"], abs=0.002)


@pytest.mark.parametrize("options", [{}, {"cluster": "user"}, {"score": CLASS_SCORES}])
def test_binned_bounds_hold_the_binned_and_the_exact_auc(options):
    found = evaluated(both(), bins=2, metrics=None, **options).summary.row(0, named=True)
    for auc in (found["roc_auc"], sk.roc_auc_score(both()["y"], both()["s"])):
        assert found["roc_auc_low"] <= auc <= found["roc_auc_high"]
    assert "roc_auc_error_low" not in found


def test_one_positive_gives_nulls_and_a_note():
    frame = pl.concat([both().filter(y=0), both().filter(y=1).head(1)])
    result, paired = evaluated(frame), compared(frame)
    assert [x is None for x in result.summary[BOUNDS].row(0)] == [True] * 4 + [False] * 4
    assert paired.summary["p_value"].is_null().to_list() == [True, True, False, False]
    for notes in (result.notes, paired.notes):
        assert "roc_auc, average_precision are null" in " ".join(notes)
    assert not evaluated(both()).notes


@pytest.mark.parametrize("score", ["s", CLASS_SCORES])
def test_a_group_with_no_labelled_row(score):
    frame = both().with_columns(pl.when(pl.col("few") > 0).then("y"))
    assert evaluated(frame, by="few", score=score).summary[BOUNDS].null_count().row(0) == (1,) * 8
    assert compared(frame, by="few").summary["p_value"].null_count() == 4


@pytest.mark.parametrize(
    "limit", ["ranking.kept.MOST_ROWS", "engines.score_sql.MOST_FETCHED_SCORES"]
)
def test_too_many_rows(monkeypatch, limit):
    monkeypatch.setattr(f"hitmiss.{limit}", 1000)
    (db := duckdb.connect()).register("scored", both().to_arrow())
    source, more = (both(), {}) if "kept" in limit else ("scored", {"connection": db})
    result = evaluated(source, score=CLASS_SCORES, **more)
    assert result.summary["roc_auc_macro_low"].item() is None
    assert result.per_class["roc_auc_low"].null_count() == 0
    assert "no more than 1,000" in " ".join(result.notes)
    for job in (evaluated, compared):
        with pytest.raises(hm.HitmissError, match="need every row, but no more than 1,000"):
            job(source, cluster="user", **more)


@pytest.mark.parametrize(
    ("kind", "p_value"), [("distinct", 1.4072672142938167e-05), ("tied", 1.0405081055715258e-05)]
)
def test_the_p_value_is_mlstatkits(kind, p_value):
    """The figures are those of `Delong_test` in MLstatkit 0.1.91."""
    found = compared(both(kind), metrics="roc_auc").summary
    assert found["p_value"].item() == pytest.approx(p_value, rel=1e-8)


@pytest.mark.usefixtures("in_pieces")
@pytest.mark.parametrize("kind", SCORES)
def test_a_comparison_against_every_pair(kind):
    frame = with_gaps(both(kind))
    found = compared(frame, weight="w", by="few", metrics=METRICS[:2]).summary
    for role, score in (("baseline", "s"), ("candidate", "t")):
        alone = evaluated(frame, score=score, weight="w", by="few", metrics=METRICS[:2]).summary
        np.testing.assert_allclose(found[role], alone[METRICS[:2]].to_numpy().ravel(), 1e-10)
    own, auc = frame.filter(few=0), found.row(0, named=True)
    changes = map(np.subtract, placements(own, "t"), placements(own, "s"), strict=True)
    nearer = min(
        auc["difference"] - auc["difference_low"], auc["difference_high"] - auc["difference"]
    )
    assert nearer == pytest.approx(1.965 * standard_error(own, changes), rel=0.01)


@pytest.mark.usefixtures("in_pieces")
@pytest.mark.parametrize("weight", [None, "w"])
def test_identical_rankings_do_not_differ(weight):
    found = compared(both("tied"), candidate_score=pl.col("s") * 9 - 4, weight=weight).summary
    assert found.select("metric", "difference", "p_value").rows() == [
        (x, 0, 1) for x in METRICS[:2]
    ]


def test_a_comparison_refuses_what_it_cannot_give():
    with pytest.raises(hm.HitmissError, match="0 to 1"):
        compared(both(), candidate_score=pl.col("t") * 9, metrics="brier")
    with pytest.raises(hm.HitmissError, match="average over classes"):
        compared(both(), metrics="roc_auc_macro")


@pytest.mark.parametrize("simulate", [simulated.single, simulated.differences, simulated.alarms])
@pytest.mark.parametrize(
    ("design", "model"),
    [
        (Design(60, 3000), Model(0.99, 1 / 3, "wide")),
        (Design(60, 3000, weighted=True), Model(0.6, 1 / 3, "tied")),
        (Design(300, 1500, clusters=30), Model(0.85, 0.3, "plain")),
    ],
)
def test_simulations(simulate, design, model):
    shares = simulate(design, model).values()
    assert max(shares) <= 0.06 if simulate is simulated.alarms else min(shares) >= 0.93


def test_simulated_averages():
    shares = simulated.averages(Design(200, 600), Classes(10, has_tail=True), 100_000)
    assert min(shares.values()) >= 0.93


@pytest.mark.service
@pytest.mark.parametrize("name", ["postgres", "clickhouse", "spark"])
def test_rows_are_fetched_from_a_warehouse(request, name):
    frame, options = both().cast({"id": int, "user": int}), {"by": "few", "cluster": "user"}
    there = request.getfixturevalue(name).source(frame) | options | {"weight": "w"}
    for job, names in ((evaluated, BOUNDS), (compared, TESTS)):
        assert_close(job(**there).summary, job(frame, weight="w", **options).summary, names)
