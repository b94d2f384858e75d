"""DuckDB's macros for scores add up along sorted rows. These are the ways that could go wrong."""

import json
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import hitmiss as hm
from tests import doors, oracle
from tests.oracle import assert_rows, assert_same

NAN, INF = math.nan, math.inf
RANKING = ["roc_auc", "average_precision"]
CUT_METRICS = [name for name, x in hm.METRICS.items() if x.needs in ("class", "classes")]
AVERAGED = ["f1_macro", "precision_weighted", "recall_micro", "fn_micro"]


def awkward(seed, rows=400):
    """Ties across groups, missing values everywhere, and groups that lack a class or a score."""
    random = np.random.default_rng(seed)

    def among(*values):
        return pl.Series([values[i] for i in random.integers(0, len(values), rows)])

    frame = pl.DataFrame(
        {
            "y": among(0, 0, 1, 1, 2, None),
            "s": among(0.0, -0.0, 0.1, 0.25, 0.7, 1.0, -3.0, INF, -INF, NAN, None),
            "w": among(0.0, 0.5, 1.0, 3.0),
            "g": among(*"abcdefg", None),
            "h": among(1.0, 2.0, NAN),
        }
    )
    y, s, g = map(pl.col, "ysg")
    return frame.with_columns(
        y=pl.when(g == "a").then(0).when(g == "c").then(1).when(g.ne_missing("d")).then(y),
        s=pl.when(g == "f").then(s.clip(0, 1)).when(g.ne_missing("e")).then(s),
    )


@pytest.fixture(params=[doors.table_macro, doors.parquet_macro], ids=["table", "parquet"])
def macro(request, duck):
    return request.param(duck)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("by", [None, "g", ["h", "g"]])
@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("score_summary", {"metrics": RANKING}),
        ("threshold_curve", {}),
        ("threshold_curve", {"bins": 4}),
        ("threshold_curve", {"thresholds": [0.7, 0.2, 0.7, INF]}),
        ("threshold_curve", {"thresholds": [-INF, 0.1]}),
        ("best_threshold", {}),
        ("best_threshold", {"bins": 4, "min_recall": 0.25}),
        ("best_threshold", {"thresholds": [0.2, 0.7], "min_precision": 0.5}),
        ("best_threshold", {"fp_cost": 3, "fn_cost": 1}),
    ],
)
def test_a_group_starts_afresh(macro, verb, options, by, weight):
    frame, options = awkward(0), options | {"positive": 1, "by": by, "weight": weight}
    found = macro(verb, frame, "y", "s", **options)
    assert_same(found, getattr(hm, verb)(frame, "y", "s", **options))


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_binned_auc_is_that_of_the_thresholds_passed(macro, weight):
    frame, options = awkward(0), {"positive": 1, "by": "g", "weight": weight, "metrics": "roc_auc"}
    passed = frame.with_columns((pl.col("s") * 4).floor().clip(-1, 4))
    found = macro("score_summary", frame, "y", "s", bins=4, **options)
    assert_same(found.drop("roc_auc_error"), hm.score_summary(passed, "y", "s", **options))


@pytest.mark.parametrize("zero_division", [None, 1, "skip"])
def test_every_metric_on_a_curve(duck, zero_division):
    options = {"metrics": CUT_METRICS + AVERAGED, "zero_division": zero_division, "beta": 2}
    options |= {"positive": 1, "by": "g"}
    found = doors.table_macro(duck)("threshold_curve", awkward(1), "y", "s", **options)
    assert_same(found, hm.threshold_curve(awkward(1), "y", "s", **options))


def test_a_light_group_is_not_lost_after_a_heavy_one(macro):
    rows = {"y": [1, 0, 1, 0], "s": [0.9, 0.8, 0.7, 0.1]}
    frame = pl.concat(pl.DataFrame(rows | {"g": i, "w": w}) for i, w in enumerate([1e20, 1e-20]))
    options = {"positive": 1, "by": "g", "weight": "w"}
    assert_rows(macro("score_summary", frame, "y", "s", **options), [{"roc_auc": 0.75}] * 2)
    assert_rows(macro("best_threshold", frame, "y", "s", **options), [{"f1": 0.8, "fn": 0}] * 2)


@pytest.mark.parametrize("verb", ["score_summary", "score_per_class"])
def test_every_class_starts_afresh(macro, verb):
    frame = awkward(6).with_columns(a=pl.col("s").clip(0, 1), b=pl.col("w") / 3, c=0.5)
    scores = dict(enumerate("abc"))
    found = macro(verb, frame, "y", scores, by="g")
    assert_same(found, getattr(hm, verb)(frame, "y", scores, by="g"))


def test_a_filter_on_the_result_leaves_the_sums_alone(duck):
    frame, kept = awkward(8), "g = 'f' AND threshold < 0.5"
    expected = hm.threshold_curve(frame, "y", "s", positive=1, by="g").filter(pl.sql_expr(kept))
    for source in (duck.load(frame), duck.parquet(frame)):
        query = f"FROM hm_threshold_curve('{source}', y, s, 1, by := g) WHERE {kept}"
        assert_same(duck.query(query), expected)


def operators(duck, query, kind):
    """The operators of one kind in a query's plan, after it has run."""

    def under(node):
        yield node
        for child in node.get("children", []):
            yield from under(child)

    [(_, plan)] = duck.connection.execute(f"EXPLAIN (ANALYZE, FORMAT json) {query}").fetchall()
    return [node for node in under(*json.loads(plan)["operator"]) if node["type"] == kind]


@pytest.mark.parametrize(("digits", "is_grouped"), [(4, True), (6, False)])
@pytest.mark.parametrize("verb", ["score_summary", "threshold_curve", "best_threshold"])
def test_a_files_scores_are_grouped_if_they_repeat(duck, verb, digits, is_grouped):
    random = np.random.default_rng(7)
    columns = {name: random.integers(0, 2, 100_000) for name in "yg"}
    frame = pl.DataFrame(columns).with_columns(s=random.random(100_000).round(digits))
    query = f"FROM hm_{verb}('{duck.parquet(frame)}', y, s, 1, by := g)"
    sizes = [x["intermediate_rows"] for x in operators(duck, query, "HASH_GROUP_BY")]
    assert (frame.n_unique(["g", "s"]) in sizes) == is_grouped
    assert_same(duck.query(query), getattr(hm, verb)(frame, "y", "s", positive=1, by="g"))


@pytest.mark.parametrize("verb", ["score_summary", "threshold_curve", "best_threshold"])
@pytest.mark.parametrize("weight", ["NULL", "w"])
def test_only_counts_are_added_along_the_sorted_rows(duck, verb, weight):
    call = f"hm_{verb}({duck.load(awkward(2))}, y, s, 1, by := g, weight := {weight})"
    [(_, plan)] = duck.connection.execute(f"EXPLAIN (FORMAT json) FROM {call}").fetchall()
    assert ("PARTITION BY" in plan) == (weight == "w")


@pytest.fixture(scope="module")
def large():
    random, rows = np.random.default_rng(3), 300_000
    actual = random.integers(0, 2, rows)
    score = (0.8 * random.random(rows) + 0.2 * actual).round(6)
    return pl.DataFrame({"y": actual, "s": score, "g": random.integers(0, 3, rows)})


@pytest.mark.parametrize("source", ["t", "t.parquet"])
def test_the_order_holds_on_many_threads(large, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    large.write_parquet("t.parquet", row_group_size=20_000)
    expected = []
    for key, part in oracle.groups(large, ["g"]):
        precision, recall, _ = sk.precision_recall_curve(part["y"], part["s"])
        f1 = np.max(2 * precision * recall / (precision + recall))
        expected.append(key | {"roc_auc": sk.roc_auc_score(part["y"], part["s"]), "f1": f1})
    with duckdb.connect(config={"threads": 8, "preserve_insertion_order": False}) as db:
        hm.install(db)
        db.from_arrow(large.to_arrow()).create("t")
        call = f"'{source}', y, s, 1, by := g"
        auc = db.sql(f"FROM hm_score_summary({call}, metrics := ['roc_auc'])").pl()
        best = db.sql(f"FROM hm_best_threshold({call})").pl()
    assert_rows(auc.join(best, "g", maintain_order="left"), expected)


@pytest.mark.parametrize("weight", ["NULL", "1"])
@pytest.mark.parametrize("verb", ["score_summary", "threshold_curve", "best_threshold"])
def test_a_correlated_call_is_right_or_refused(duck, large, verb, weight):
    frame = large.head(3000)
    for source in (duck.load(frame), duck.parquet(frame)):
        call = f"hm_{verb}('{source}', y, s / k, 1, by := g, weight := {weight})"
        try:
            found = duck.query(f"FROM range(1, 9) AS scales(k), {call} ORDER BY ALL")
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            if weight == "NULL" and "did not keep the scores in order" in str(error):
                continue
            raise
        for k in (1, 2, 8):
            scaled = frame.with_columns(pl.col("s") / k)
            expected = getattr(hm, verb)(scaled, "y", "s", positive=1, by="g")
            assert_same(found.filter(k=k).drop("k"), expected)


@pytest.mark.parametrize("verb", ["score_summary", "best_threshold", "calibration"])
def test_a_stream_is_read_once(verb):
    frame = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.8, 0.7, 0.1]})
    with duckdb.connect() as db:
        hm.install(db)
        db.register("stream", frame.to_arrow().to_reader())
        found = db.sql(f"FROM hm_{verb}('stream', y, s, 1)").pl()
    assert_same(found, getattr(hm, verb)(frame, "y", "s", positive=1))


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("by", [None, "g"])
def test_the_aggregates_on_awkward_groups(duck, by, weight):
    options = {"positive": 1, "by": by, "weight": weight, "metrics": RANKING}
    found = doors.aggregate_macro(duck)("score_summary", awkward(4), "y", "s", **options)
    assert_same(found, hm.score_summary(awkward(4), "y", "s", **options).select(found.columns))


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_aggregates_find_the_start_of_a_tie_of_any_length(duck, weight):
    rows = [
        (size, actual, score)
        for size in (*range(20), 31, 32, 33, 700)
        for score in (3, 2, 1)
        for actual in [0] * size + [1] * score
    ]
    frame = pl.DataFrame([*rows, (0, 0, 2.5)], ["g", "y", "s"], orient="row")
    frame = frame.with_columns(w=np.random.default_rng(5).random(len(frame)))
    functions = dict(zip(RANKING, (sk.roc_auc_score, sk.average_precision_score), strict=True))
    expected = [
        {k: f(x["y"], x["s"], sample_weight=weight and x["w"]) for k, f in functions.items()}
        for _, x in oracle.groups(frame, ["g"])
    ]
    options = {"positive": 1, "by": "g", "weight": weight, "metrics": RANKING}
    assert_rows(doors.aggregate_macro(duck)("score_summary", frame, "y", "s", **options), expected)


@pytest.mark.parametrize("verb", ["score_summary", "threshold_curve", "best_threshold"])
@pytest.mark.parametrize("by", ["NULL", "g"])
def test_no_join_holds_the_scores(duck, large, verb, by):
    """A hash table cannot spill one large group, as a sort can."""
    for source in (duck.load(large), duck.parquet(large)):
        joins = operators(duck, f"FROM hm_{verb}('{source}', y, s, 1, by := {by})", "HASH_JOIN")
        assert max(x["children"][1]["intermediate_rows"] for x in joins) < len(large) / 10


def test_a_metric_of_ones_own_may_be_called_loss():
    @hm.metric(higher_is_better=False)
    def loss(c, _ops):
        return c.fp + 2 * c.fn

    frame = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.8, 0.7, 0.1]})
    with duckdb.connect() as db:
        hm.install(db, metrics=[loss])
        db.register("t", frame.to_arrow())
        found = db.sql("FROM hm_best_threshold('t', y, s, 1, metric := 'loss')").pl()
    assert_rows(found, [{"threshold": 0.7, "loss": 1}])
