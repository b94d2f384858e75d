"""Scores in many batches, in memory and in a scratch file, against scikit-learn."""

import datetime as dt
import math
import tempfile

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import hitmiss as hm
from tests import oracle
from tests.conformance import routes
from tests.conformance.test_routes import cycling, has_pairs
from tests.oracle import assert_rows, assert_same

ROWS = 1500
SCORES = {
    "distinct": lambda x: x,
    "tied": lambda x: x.round(1),
    "one heavy tie": lambda x: np.where(x < 0.8, 0.25, x),
    "narrow": lambda x: x.astype(np.float32),
    "apart in their last bits": lambda x: np.where(x < 0.1, x**60, 1 - (1 - x) * 1e-13),
    "of either sign": lambda x: np.where(abs(x - 0.5) < 0.05, (x - 0.5) * 0, (x - 0.5) * 1e300),
}
GROUPS = {"none": [], "few": ["few"], "many": ["many"], "text": ["text", "few"]}


def rows(kind="distinct", seed=0):
    random = np.random.default_rng(seed)
    actual = random.random(ROWS) < 0.4
    return pl.DataFrame(
        {
            "y": actual.astype(int),
            "s": SCORES[kind]((random.random(ROWS) + 0.3 * actual) / 1.3),
            "w": random.random(ROWS),
            "few": random.choice(3, ROWS, p=[0.8, 0.15, 0.05]),
            "many": np.arange(ROWS) // 60 * 10**9,
            "text": random.choice(["a", "b", None], ROWS).tolist(),
        }
    )


@pytest.fixture(params=["in memory", "partly in a file", "in a file"])
def in_batches(request, monkeypatch):
    """Sort 128 scores at a time. The test fails unless they were kept where it says."""
    most = {"in memory": 10**9, "partly in a file": 1000, "in a file": 0}[request.param]
    files, new_file = [], tempfile.TemporaryFile

    def noted(**options):
        files.append(new_file(**options))
        return files[-1]

    monkeypatch.setattr("hitmiss.ranking.runs.RUN_STEPS", 128)
    monkeypatch.setattr("hitmiss.ranking.runs._SAMPLES", 16)
    monkeypatch.setattr("hitmiss.ranking.tables.PIECE", 50)
    monkeypatch.setattr("hitmiss.ranking.scratch._PAGE", 8)
    monkeypatch.setattr("hitmiss.ranking.steps._LONG_LANE", 20)
    monkeypatch.setattr("hitmiss.ranking.scratch.MOST_BYTES_IN_MEMORY", most)
    monkeypatch.setattr(tempfile, "TemporaryFile", noted)
    yield
    assert bool(files) == (request.param != "in memory")
    assert all(file.closed for file in files)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("kind", "groups"),
    [*((x, "none") for x in SCORES if x != "tied"), *zip(SCORES, [*GROUPS][1:] * 2, strict=True)],
)
def test_every_table_of_many_batches(in_batches, kind, groups, weight):
    frame, by = rows(kind), GROUPS[groups]
    options = {"positive": 1, "by": by, "weight": weight}
    result = hm.evaluate(frame, score="s", optimize="f1", **options)
    summary, best, curve = [], [], []
    for key, part in oracle.groups(frame, by):
        scores = part["s"].cast(float)  # scikit-learn counts in the precision of the scores
        given = {"y_true": part["y"], "y_score": scores, "sample_weight": weight and part["w"]}
        auc, precision = sk.roc_auc_score(**given), sk.average_precision_score(**given)
        summary.append(key | {"roc_auc": auc, "average_precision": precision})
        p, r, thresholds = sk.precision_recall_curve(
            *list(given.values())[:2], sample_weight=given["sample_weight"]
        )
        best.append(key | {"f1": (2 * p * r / np.maximum(p + r, 1e-300)).max()})
        steps = zip(thresholds.tolist(), p, r, strict=False)
        curve += [key | {"threshold": t, "precision": x, "recall": y} for t, x, y in steps]
    assert_rows(result.summary, summary)
    assert_rows(result.best_threshold, best)
    assert_rows(hm.threshold_curve(frame.lazy(), "y", "s", **options).collect(), curve)


@pytest.mark.parametrize("order", ["as drawn", "s", "y"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_missing_values_in_many_batches(in_batches, duck, order, weight):
    frame = rows().with_columns(
        y=pl.when(pl.col("w") > 0.1).then("y"),
        s=pl.when(pl.col("w") < 0.9).then("s").when(pl.col("w") < 0.95).then(math.nan),
    )
    frame = frame if order == "as drawn" else frame.sort(order)
    options, table = {"positive": 1, "by": "few", "weight": weight}, duck.load(frame)
    for verb, more in {
        "score_summary": {},
        "threshold_curve": {"metrics": ["npv", "mcc"]},
        "best_threshold": {"min_recall": 0.6},
    }.items():
        expected = duck.query(hm.to_sql(verb, table, "y", "s", **options, **more))
        assert_same(getattr(hm, verb)(frame, "y", "s", **options, **more), expected)


@pytest.mark.parametrize("grid", [{"bins": 5}, {"bins": 7}, {"bins": 400, "thresholds": [0.3, 2]}])
@pytest.mark.parametrize("groups", GROUPS)
@pytest.mark.parametrize("weight", [None, "w"])
def test_binned_scores_in_many_batches_need_no_file(monkeypatch, duck, grid, groups, weight):
    monkeypatch.setattr("hitmiss.ranking.runs.RUN_STEPS", 400)
    monkeypatch.setattr("hitmiss.ranking.scratch.MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    frame, options = rows("narrow"), {"positive": 1, "by": GROUPS[groups], "weight": weight}
    result, table = (
        hm.evaluate(frame, score="s", optimize="f1", **grid, **options),
        duck.load(frame),
    )

    def in_sql(verb, **more):
        return duck.query(hm.to_sql(verb, table, "y", "s", **options, **more))

    of_curve = dict([list(grid.items())[-1]])
    assert_rows(result.summary, in_sql("score_summary", bins=grid["bins"]).to_dicts())
    assert_same(result.curve, in_sql("threshold_curve", **of_curve))
    assert_same(result.best_threshold, in_sql("best_threshold", **of_curve))
    assert_same(result.calibration, in_sql("calibration"))


def test_small_weights_are_not_lost_beside_huge_ones(in_batches):
    frame = rows()
    is_huge = (pl.col("s") > 0.7) | (pl.col("few") == 0)
    frame = frame.with_columns(w=pl.when(is_huge).then(1e30).otherwise("w"))
    curve = hm.threshold_curve(frame, "y", "s", positive=1, by="few", weight="w")
    for row in curve.gather_every(37).iter_rows(named=True):
        below = frame.filter(pl.col("s") < row["threshold"], few=row["few"], y=0)
        assert row["tn"] == pytest.approx(below["w"].sum(), rel=1e-12, abs=0)


@pytest.mark.parametrize("weight", [None, "w"])
def test_many_classes_in_many_batches(in_batches, weight):
    random, names = np.random.default_rng(1), [f"c{i:03}" for i in range(130)]
    scores, truth = random.dirichlet(np.ones(130), 260), names * 2
    frame = pl.DataFrame(scores, names).with_columns(y=pl.Series(truth), w=random.random(260))
    given = {"y_true": truth, "y_score": scores, "sample_weight": weight and frame["w"]}
    expected = {
        "roc_auc_macro": sk.roc_auc_score(**given, multi_class="ovr"),
        "top_9_accuracy": sk.top_k_accuracy_score(**given, k=9),
    }
    assert_rows(hm.evaluate(frame, score=names, top_k=9, weight=weight).summary, [expected])


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([-128, 127, None], dtype=pl.Int8),
        pl.Series([2**64 - 1, 2**64 - 3, None], dtype=pl.UInt64),
        pl.Series([-(2**63), 2**63 - 1, 0]),
        pl.Series([2**100, 1, None], dtype=pl.Int128),
        pl.Series([True, False, None]),
        pl.Series([dt.date(2027, 1, 1), dt.date(2027, 2, 1), None]),
        pl.Series(["z", "a", None], dtype=pl.Categorical),
        pl.Series(["z", "a", None], dtype=pl.Enum(["z", "m", "a"])),
        pl.Series([0.5, -1.0, None]),
        pl.Series([None] * 3),
    ],
    ids=lambda x: str(x.dtype),
)
def test_groups_of_any_type_in_many_batches(monkeypatch, keys):
    monkeypatch.setattr("hitmiss.ranking.runs.RUN_STEPS", 400)
    frame = rows().with_columns(g=pl.lit(keys).gather(pl.col("few")))
    expected = frame.group_by("g").agg(hm.roc_auc("y", "s", positive=1)).sort("g", nulls_last=True)
    for ordered in (frame, frame.sort("few")):
        found = hm.score_summary(ordered, "y", "s", positive=1, by="g")
        assert found["g"].dtype == keys.dtype
        assert_rows(found, expected.to_dicts())


@pytest.mark.parametrize("options", [{"optimize": "f1"}, {"bins": 10, "where": "few < 9"}])
def test_a_batch_job_reads_each_row_once(options):
    seen = []

    def noted(batch):
        seen.append(len(batch))
        return batch

    source = rows().lazy().map_batches(noted, streamable=True)
    result = hm.evaluate(source, score="s", positive=1, by="few", **options)
    assert result.calibration["rows"].sum() == sum(seen) == ROWS


@pytest.mark.parametrize(
    ("kind", "options", "ranking"),
    [
        *((x, {}, "as the rows are counted") for x in ("pyarrow", "arrow", *routes.IN_MEMORY)),
        ("pyarrow", {"where": "few < 9"}, "as the rows are counted"),
        ("pyarrow", {"engine": "duckdb"}, "in a second read"),
        ("pyarrow", {"ignore_case": True}, "in a second read"),
        ("csv", {}, "in a second read"),
        ("jsonl", {"where": "few < 9"}, "in a second read"),
    ],
)
def test_each_way_to_the_scores(tmp_path, monkeypatch, kind, options, ranking):
    monkeypatch.setattr("hitmiss.ranking.runs.RUN_STEPS", 500)
    frame = rows()
    result = hm.evaluate(routes.stored(frame, kind, tmp_path), score="s", positive=1, **options)
    assert f"scores   ranked {ranking}" in str(result.plan)
    expected = {
        "roc_auc": sk.roc_auc_score(frame["y"], frame["s"]),
        "f1": sk.f1_score(frame["y"], frame["s"] >= 0.5),
    }
    assert_rows(result.summary, [expected])


@pytest.mark.parametrize(("matrix", "is_kept"), [("few", False), (None, True), (True, True)])
def test_many_pairs_beside_a_score(monkeypatch, matrix, is_kept):
    monkeypatch.setattr("hitmiss.ranking.runs.RUN_STEPS", 30_000)
    ids = pl.int_range(pl.len())
    frame = cycling(500).with_columns(p=ids // 500, s=ids / pl.len(), w=ids % 3)
    result = hm.evaluate(frame, score="s", positive=1, weight="w", matrix=matrix)
    assert has_pairs(result) == is_kept
    assert_rows(result.per_class, hm.per_class(frame, "y", "p", weight="w").to_dicts())


def test_an_id_is_refused_beside_a_score():
    with pytest.raises(hm.HitmissError, match='"many" has more than 9 distinct'):
        hm.evaluate(rows(), score="s", positive=1, by="many", max_distinct=9)


def test_a_lazy_verb_reads_only_when_collected(tmp_path):
    rows().write_parquet(path := tmp_path / "t.parquet")
    query = pl.scan_parquet(path).filter(few=1).hm.calibration("y", "s", positive=1)
    both = pl.concat([query, query.filter(pl.col("low") > 0.45)]).select("rows")
    whole = rows().filter(few=1)
    assert both.collect()["rows"].sum() == len(whole) + (whole["s"] >= 0.5).sum()
    path.unlink()
    with pytest.raises(FileNotFoundError):
        query.collect()
