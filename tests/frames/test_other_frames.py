"""The verbs on pandas, Arrow, DuckDB and Spark give what they give on Polars, in their own kind."""

import inspect
import pickle
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import hitmiss as hm
from tests.oracle import assert_same

_rng = np.random.default_rng(5)
_scores = _rng.dirichlet([1, 1, 1], 60)
CLASSES = ["a", "b", "{c}"]
ROWS = pl.DataFrame(
    {
        "y": _rng.choice(CLASSES, 60),
        "p": _rng.choice(CLASSES, 60),
        "g {0}": _rng.integers(2, size=60),
        "w": _rng.random(60),
        "all": _scores.tolist(),
        **dict(zip(CLASSES, _scores.T, strict=True)),
    }
)
CALLS = [
    ("summary", "p", {"metrics": ["f1_macro", "mcc"], "labels": CLASSES[1:]}),
    ("summary", "p", {"positive": "{c}", "metrics": "recall", "confidence": 0.9}),
    ("summary", "p", {"order": CLASSES[::-1], "metrics": "kappa_linear", "costs": {("a", "b"): 3}}),
    ("per_class", "p", {"zero_division": 0, "labels": "truth", "order": CLASSES[::-1]}),
    ("confusion_matrix", "p", {"normalize": "truth"}),
    ("threshold_curve", "a", {"positive": "a", "thresholds": np.array([0.2, 0.5])}),
    ("best_threshold", "a", {"positive": "a", "metric": "mcc"}),
    ("best_threshold", "a", {"positive": "a", "max_flagged_share": 0.3}),
    ("calibration", "a", {"positive": "a"}),
    ("score_summary", "a", {"positive": "a"}),
    ("score_per_class", CLASSES, {}),
    ("score_summary", "all", {"classes": CLASSES, "logits": True}),
    ("threshold_curve", "all", {"classes": CLASSES, "positive": "b", "bins": 4}),
]


@pytest.fixture(
    params=["pandas", "arrow", "duckdb", pytest.param("spark", marks=pytest.mark.service)]
)
def kind(request):
    """A function that makes this kind of frame from one of Polars."""
    if request.param == "spark":
        spark = request.getfixturevalue("spark")
        return lambda frame: spark.connection.read.parquet(str(spark.parquet(frame)))
    if request.param == "duckdb":
        return lambda frame: duckdb.connect().from_arrow(frame.to_arrow())
    return getattr(pl.DataFrame, f"to_{request.param}")


def collected(frame):
    return pl.DataFrame(frame.toArrow() if hasattr(frame, "sparkSession") else frame)


@pytest.mark.parametrize(("verb", "second", "options"), CALLS)
def test_the_same_table_in_the_kind_that_was_given(kind, verb, second, options):
    frame, options = kind(ROWS), {"by": "g {0}", "weight": "w", **options}
    found = getattr(hm, verb)(frame, "y", second, **options)
    assert type(found) is type(frame)
    assert_same(collected(found), getattr(hm, verb)(ROWS, "y", second, **options))


def test_against_scikit_learn_with_every_argument_named(kind):
    labels = hm.summary(frame=kind(ROWS), truth="y", prediction="p", labels=iter(CLASSES))
    scores = hm.score_summary(frame=kind(ROWS), truth="y", score="a", positive="a")
    assert collected(labels)["f1_macro"][0] == pytest.approx(
        f1_score(ROWS["y"], ROWS["p"], average="macro")
    )
    assert collected(scores)["roc_auc"][0] == pytest.approx(
        roc_auc_score(ROWS["y"] == "a", ROWS["a"])
    )


def test_only_a_frame_in_memory_shows_the_length_of_its_lists(kind):
    frame = kind(rows := ROWS.with_columns(pl.col("y").replace_strict(CLASSES, [0, 1, 2])))
    expected = hm.score_summary(rows, "y", "all", positive=1)
    found = hm.score_summary(frame, "y", "all", positive=1, classes=range(3))
    assert_same(collected(found), expected)
    if isinstance(frame, pd.DataFrame | pa.Table):
        assert_same(collected(hm.score_summary(frame, "y", "all", positive=1)), expected)
    else:
        with pytest.raises(hm.HitmissError, match="Give `classes`"):
            hm.score_summary(frame, "y", "all", positive=1)


def test_missing_labels(kind):
    rows = pl.DataFrame({"y": [1, 1, None, 0], "p": [1, None, 0, 0]})
    found = collected(hm.summary(kind(rows), "y", "p", metrics="accuracy"))
    assert found.row(0) == (3, 1, 1, pytest.approx(2 / 3))


def test_mistakes_are_told_at_once(kind):
    with pytest.raises(hm.HitmissError, match=r'no column "why".*Choose from: y, p, g'):
        hm.summary(kind(ROWS), "why", "p")
    with pytest.raises(TypeError, match="threshold"):
        hm.summary(kind(ROWS), "y", "a", threshold=0.5)


def test_a_file_is_not_a_frame():
    with pytest.raises(hm.HitmissError, match=r"not str.*hm\.evaluate"):
        hm.summary("data.parquet", "y", "p")


@pytest.mark.parametrize("keep", [False, True])
def test_pandas_with_objects_and_an_index(keep):
    frame = ROWS.to_pandas().assign(junk=[object(), *range(59)]).set_index("g {0}", drop=not keep)
    found = frame.pipe(hm.summary, "y", "p", by="g {0}")
    assert_same(pl.DataFrame(found), hm.summary(ROWS, "y", "p", by="g {0}"))
    with pytest.raises(hm.HitmissError, match='"junk" must be one column, of one type'):
        frame.pipe(hm.summary, "y", "junk")


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
@pytest.mark.parametrize(
    ("prediction", "by"),
    [
        (hm.argmax(CLASSES), pl.col("w") > 0.5),
        (hm.at_threshold("a", 0.3, positive="a", negative="b"), pl.col("^g.*$")),
        (pl.lit("a"), pl.selectors.integer()),
        (pl.nth(1), None),
    ],
)
def test_expressions_on_frames_in_memory(convert, prediction, by):
    found = hm.summary(convert(ROWS), "y", prediction, by=by)
    assert_same(pl.DataFrame(found), hm.summary(ROWS, "y", prediction, by=by))


def test_a_relation_stays_lazy_and_leaves_nothing_behind():
    connection = duckdb.connect()
    connection.execute("CREATE TEMP TABLE t AS SELECT 1 AS y, 1 AS p")
    first = hm.summary(connection.table("t"), "y", "p", metrics="accuracy")
    second = hm.summary(connection.sql("SELECT 1 AS y, 0 AS p"), "y", "p", metrics="accuracy")
    connection.execute("INSERT INTO t VALUES (1, 0)")
    assert first.union(second).select("accuracy").fetchall() == [(0.5,), (0,)]
    for catalog in ("duckdb_views()", "duckdb_functions()"):
        assert not connection.sql(f"FROM {catalog} WHERE NOT internal").fetchall()
    with pytest.raises(hm.HitmissError, match="not a Polars expression"):
        hm.summary(connection.table("t"), "y", pl.col("p"))


@pytest.mark.service
def test_a_spark_frame_stays_lazy_and_cached_and_leaves_nothing_behind(spark):
    session = spark.connection
    views = session.catalog.listTables()
    frame = session.range(4).selectExpr("id % 2 AS y", "1 AS p").cache()
    found = hm.summary(frame, "y", "p", metrics="accuracy")
    hm.summary(frame.selectExpr("y", "int(raise_error('read')) AS p"), "y", "p")
    assert session.catalog.listTables() == views
    assert frame.storageLevel.useMemory
    assert found.first()["accuracy"] == 0.5


@pytest.mark.service
def test_spark_vectors(spark):
    from pyspark.ml.functions import array_to_vector, vector_to_array

    rows = spark.connection.sql("SELECT 1 AS y, array(0.25D, 0.75D) AS s")
    rows = rows.withColumn("s", array_to_vector("s"))
    with pytest.raises(hm.HitmissError, match="vector_to_array"):
        hm.score_summary(rows, "y", "s", classes=[0, 1])
    rows = rows.withColumn("s", vector_to_array("s"))
    assert hm.score_summary(rows, "y", "s", classes=[0, 1], positive=1).first()["brier"] == 0.0625


def test_the_verbs_keep_their_signatures_and_can_be_sent_to_a_worker():
    assert list(inspect.signature(hm.summary).parameters)[:3] == ["frame", "truth", "prediction"]
    assert pickle.loads(pickle.dumps(hm.summary)) is hm.summary


def test_a_polars_frame_loads_nothing_for_the_others():
    code = (
        "import sys, polars as pl, hitmiss as hm; hm.summary(pl.DataFrame({'y': [1]}), 'y', 'y');"
        "assert not {'hitmiss.other_frames', 'pyarrow', 'duckdb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_classes_for_a_relation_with_no_list():
    with pytest.raises(hm.HitmissError, match='column "s" holds no list'):
        hm.score_summary(duckdb.sql("SELECT 1 AS y, 0.5 AS s"), "y", "s", classes=[0, 1])
