"""Arrays with no source, and a dict of columns."""

from collections import deque

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_rows

FRAME = oracle.predictions(0, missing=0)
Y, P, H, W = (FRAME[name].to_numpy() for name in "yphw")


class Tensor:
    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._values)


KINDS = {
    "numpy": lambda x: np.array(x.to_list()),
    "objects": lambda x: np.array(x.to_list(), object),
    "strided": lambda x: np.repeat(x.to_list(), 2)[::2],
    "one wide": lambda x: np.array(x.to_list())[:, None],
    "one wide, of lists": lambda x: [[value] for value in x],
    "list": pl.Series.to_list,
    "tuple": tuple,
    "polars": lambda x: x,
    "pandas": pl.Series.to_pandas,
    "pandas index": lambda x: pd.Index(x.to_list()),
    "pandas categorical": lambda x: x.to_pandas().astype("category"),
    "arrow": pl.Series.to_arrow,
    "chunked": lambda x: pa.chunked_array([x[:7].to_arrow(), x[7:].to_arrow()]),
    "tensor": lambda x: Tensor(x.to_list()),
    "tensors": lambda x: list(map(Tensor, x)),
    "frame": pl.Series.to_frame,
}


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_array_is_a_column(kind, text):
    frame = oracle.predictions(1, text=text, missing=0)
    y, p, h, w = (KINDS[kind](frame[name]) for name in "yphw")
    expected = hm.summary(frame, "y", "p", by="h", weight="w")
    found = hm.evaluate(truth=y, prediction=p, by={"h": h}, weight=w)
    oracle.assert_same(found.summary, expected)
    found = hm.evaluate({"y": y, "p": p, "h": h, "w": w, "note": object()}, by="h", weight="w")
    oracle.assert_same(found.summary, expected)


def test_arrays_equal_scikit_learn(engine):
    found = hm.evaluate(truth=Y, prediction=P, weight=W, by={"h": H}, engine=engine)
    assert_rows(found.summary, oracle.summary(FRAME, ["h"], "w"), found.summary.columns)


@pytest.mark.parametrize("rows", [7, 1000])
@pytest.mark.parametrize("dtype", ["<U9", ">U9"])
def test_numpy_text_is_the_same_in_parts(monkeypatch, rows, dtype):
    monkeypatch.setattr("hitmiss.sources.arrays.TEXT_ROWS", rows)
    names = np.array(["", "a", "ab", "é猫🐈", "a b ", "nan"], dtype)
    y, p = names[Y % 5], np.repeat(names[P % 6], 2)[::2]
    expected = hm.per_class(pl.DataFrame({"y": y.tolist(), "p": p.tolist()}), "y", "p")
    assert_frame_equal(hm.evaluate(truth=y, prediction=p).per_class, expected)


def test_many_integers_are_counted_natively(monkeypatch):
    monkeypatch.setattr("hitmiss.sources.kinds.frames.FEW_ROWS", len(Y) - 1)
    for found in (hm.evaluate(truth=Y, prediction=P), hm.evaluate({"y": Y, "p": P})):
        assert found.plan.engine == "native"
        assert_rows(found.summary, oracle.summary(FRAME), found.summary.columns)
    assert hm.evaluate({"y": Y[1:], "p": P[1:]}).plan.engine == "polars"


@pytest.mark.parametrize(
    "values",
    [
        *(["a", gap, "b"] for gap in (None, np.nan, pd.NA)),
        *(np.array([gap, "a", "b"], object) for gap in (None, np.nan, pd.NA)),
        *(pd.Series(["a", None, "b"], dtype=x) for x in (object, "string", "category")),
        np.ma.array(["a", "c", "b"], mask=[0, 1, 0]),
        np.ma.array(["a", "c", "b"], object, mask=[0, 1, 0]),
        np.ma.array([[1], [7], [2]], mask=[[0], [1], [0]]),
        [1, np.nan, 2],
        [True, None, False],
        np.array([1, np.nan, 2]),
        pd.array([1, None, 2], "Int64"),
    ],
    ids=repr,
)
def test_every_way_to_be_missing(values):
    found = hm.evaluate(truth=values, prediction=values)
    assert found.summary.select("rows", "unlabelled").row(0) == (2, 1)
    assert len(found.per_class) == 2


def test_series_pair_by_position_whatever_their_indexes():
    y, p = pd.Series(Y), pd.Series(P, index=range(len(P))[::-1])
    found = hm.evaluate(truth=y, prediction=p).summary["accuracy"].item()
    assert found == pytest.approx(metrics.accuracy_score(y, p))


@pytest.mark.parametrize(
    ("by", "names", "groups"),
    [
        (["a", "b", "a"], ["group"], 2),
        ([["a", "b", "a"]], ["group"], 2),
        ([np.array([1, 1, 2]), ["a", "b", "a"]], ["group_1", "group_2"], 3),
        (pd.Series([1, 1, 2], name="fold"), ["fold"], 2),
        (pd.Series([1, 1, 2], name="truth"), ["group"], 2),
        (pd.DataFrame({"a": [1, 1, 2], "b": ["x", "x", "y"]}), ["a", "b"], 2),
        (pa.table({"a": [1, 1, 2]}), ["a"], 2),
        ([], [], 1),
    ],
)
def test_groups_are_values_and_get_names(by, names, groups):
    table = hm.evaluate(truth=[0, 1, 1], prediction=[0, 1, 0], by=by).summary
    assert (table.columns[: table.columns.index("rows")], len(table)) == (names, groups)


def test_every_job_takes_arrays():
    frame = FRAME.with_columns(q=pl.col("p").reverse(), user=pl.int_range(pl.len()) // 3)
    q, user = frame["q"].to_list(), frame["user"]
    counts = hm.count(truth=Y, prediction=P) + hm.count(truth=Y, prediction=q)
    assert hm.evaluate(counts).summary["rows"].item() == 2 * len(Y)
    assert_frame_equal(
        hm.compare(truth=Y, baseline=P, candidate=q, cluster=user),
        hm.compare(frame, "y", "p", "q", cluster="user"),
    )
    assert_frame_equal(
        hm.compare(truth=H, baseline_score=W, candidate_score=W[::-1], positive=1),
        hm.compare(
            {"y": H, "a": W, "b": W[::-1]}, baseline_score="a", candidate_score="b", positive=1
        ),
    )
    expected = hm.leaderboard(frame, "y", ["p", "q"])
    for models in ({"p": P, "q": q}, [frame["p"], frame["q"]], frame.select("p", "q").to_pandas()):
        assert_frame_equal(hm.leaderboard(truth=Y, predictions=models), expected)
    assert hm.leaderboard(truth=Y, predictions=[P, q])["model"].to_list() == ["model_1", "model_2"]


def test_one_score_and_a_score_for_each_class():
    s = W / 3
    expected = pytest.approx(metrics.roc_auc_score(H, s))
    for score in (s, s[:, None], s.tolist()):
        assert hm.evaluate(truth=H, score=score, positive=1).summary["roc_auc"].item() == expected
    found = hm.evaluate(truth=H, score={0: 1 - s, 1: s})
    assert found.summary["roc_auc_macro"].item() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hm.evaluate(Y, P), r"hm.evaluate\(truth=y, prediction=p\)"),
        (lambda: hm.evaluate(["a", "b"], ["a", "a"]), r"hm.evaluate\(truth=y, prediction=p\)"),
        (lambda: hm.evaluate(Y, prediction="p"), r"hm.evaluate\(truth=y, prediction=p\)"),
        (lambda: hm.evaluate(FRAME["y"]), r"hm.evaluate\(truth=y, prediction=p\)"),
        (lambda: hm.compare(Y, P, P), r"hm.compare\(truth=y, baseline=p"),
        (lambda: hm.evaluate(FRAME, "y", P), "`prediction` holds values"),
        (lambda: hm.evaluate(FRAME, by=[H]), "`by` holds values"),
        (lambda: hm.evaluate(), "Give a source, or else arrays"),
        (lambda: hm.evaluate(truth=Y), "no prediction"),
        (lambda: hm.evaluate(truth="y", prediction="p"), "`truth` names a column, but there is no"),
        (lambda: hm.evaluate(truth=Y, prediction=P, by="h"), "`by` names a column"),
        (
            lambda: hm.evaluate(truth=Y, prediction=P[:1]),
            '"truth" has 120 rows, and "prediction" has 1',
        ),
        (lambda: hm.evaluate(truth=Y, prediction=P, by=["g", "h"]), '"group" has 2'),
        (lambda: hm.evaluate({"y": Y, "p": P[:1]}), '"y" has 120 rows, and "p" has 1'),
        (lambda: hm.evaluate({"y": Y, "p": "cat"}), 'Column "p" .* its type is str'),
        (lambda: hm.evaluate(truth=np.eye(3), prediction=[0, 1, 2]), r"one-hot .*argmax\(axis=1\)"),
        (lambda: hm.evaluate(truth=[0, 1], prediction=[[0.1, 0.9]] * 2), "goes in `score`"),
        (lambda: hm.evaluate(truth=np.ones((2, 2, 2)), prediction=[0, 1]), r"shape is \(2, 2, 2\)"),
        (lambda: hm.evaluate(truth=["a", 1], prediction=["a", "1"]), '"truth" .* of one type'),
        (lambda: hm.evaluate(truth=[1, "a"], prediction=["1", "a"]), '"truth" .* of one type'),
        (lambda: hm.evaluate(truth=pd.get_dummies(Y), prediction=P), "one-hot"),
        (lambda: hm.evaluate(truth=Y, prediction=P, by=H * 1j), "complex128"),
        (lambda: hm.leaderboard(truth=Y, predictions=P, model=H, on=W), "in a dict"),
        (lambda: hm.evaluate(truth={0, 1}, prediction=[0, 1]), "its type is set"),
        (lambda: hm.evaluate(truth=[0, 1], prediction=["0", "1"]), "one is text"),
        (lambda: hm.evaluate(truth=Y, prediction=P, by={"truth": H}), "Two columns are called"),
    ],
)
def test_a_mistake_gets_its_cause(call, message):
    with pytest.raises(hm.HitmissError, match=message):
        call()


def test_booleans_among_integers_and_a_sequence_that_cannot_be_sliced():
    found = hm.evaluate(truth=[True, 0, 2], prediction=deque([1, False, 1]))
    assert found.summary["accuracy"].item() == 2 / 3


def test_any_frame_that_narwhals_knows(engine):
    found = hm.evaluate(nw.from_native(FRAME.to_arrow()).lazy(), by="g", engine=engine)
    oracle.assert_same(found.summary, hm.summary(FRAME, "y", "p", by="g"))


def test_no_rows():
    assert hm.evaluate(truth=[], prediction=[]).summary["rows"].item() == 0


@pytest.mark.parametrize(
    "kind", [np.array, np.asfortranarray, np.ndarray.tolist, list, Tensor, pd.DataFrame, pl.Series]
)
def test_rows_of_probabilities(kind):
    random = np.random.default_rng(0)
    y, proba = random.integers(0, 3, 50), random.dirichlet(np.ones(3), 50)
    found = hm.evaluate(truth=y, score=kind(proba)).summary
    assert found["accuracy"].item() == pytest.approx(metrics.accuracy_score(y, proba.argmax(1)))
    expected = metrics.roc_auc_score(y, proba, multi_class="ovr")
    assert found["roc_auc_macro"].item() == pytest.approx(expected)


def test_the_classes_of_rows_of_probabilities():
    names, proba = np.array(["b", "a"]), np.c_[1 - W / 3, W / 3]
    expected = pytest.approx(metrics.roc_auc_score(H, W))
    for scores in (
        {"truth": names[H], "score": proba, "classes": names},
        {"truth": H, "score": np.log(proba + 1e-9), "classes": names, "logits": True},
        {"truth": names[H], "score": pd.DataFrame(proba, columns=names)},
    ):
        assert hm.evaluate(**scores, positive="a").summary["roc_auc"].item() == expected
    with pytest.raises(hm.HitmissError, match="length"):
        hm.evaluate(truth=[0, 1], score=[[0.1, 0.9], [0.2, 0.3, 0.5]])


def test_a_frame_of_scores_keeps_its_names_whatever_the_order_of_classes():
    scores = pd.DataFrame({"b": [0.2, 0.7, 0.9], "a": [0.8, 0.3, 0.1]})
    found = hm.evaluate(truth=["a", "b", "b"], score=scores, classes=np.array(["a", "b"]))
    assert found.summary.select("accuracy", "roc_auc_macro").row(0) == (1, 1)


@pytest.mark.parametrize("kind", [pd.array, pd.Index, pd.Series])
def test_the_types_of_pandas_keep_their_values(kind):
    ids = kind([2**53 + 1, None, 2**53], dtype="Int64")
    months = kind(["2027-01", "2027-01", None], dtype="period[M]")
    found = hm.evaluate(truth=ids, prediction=[2**53] * 3, by=months).summary
    assert found.select("group", "rows", "accuracy").rows() == [("2027-01", 1, 0), (None, 1, 1)]


def test_a_leaderboard_takes_rows_of_probabilities_only_for_a_metric_of_scores():
    given = {"truth": [0, 1], "predictions": {"old": [0.7, 0.2], "new": np.eye(2)}}
    board = hm.leaderboard(**given, metric="roc_auc", positive=1)
    assert board.select("model", "roc_auc").rows() == [("new", 1), ("old", 0)]
    with pytest.raises(hm.HitmissError, match=r'"new".* does not hold class labels'):
        hm.leaderboard(truth=[0, 1], predictions={"old": [0, 1], "new": np.eye(2)})


def test_a_weight_has_one_value_in_a_row():
    with pytest.raises(hm.HitmissError, match=r'"weight" has several values.*x\[:, 1\]'):
        hm.evaluate(truth=[0, 1], prediction=[0, 1], weight=np.eye(2))


@pytest.mark.parametrize("role", ["score", "by"])
def test_a_frame_with_one_name_twice(role):
    frame = pd.DataFrame(np.eye(2), columns=["a", "a"])
    with pytest.raises(hm.HitmissError, match='Two columns are called "a"'):
        hm.evaluate(truth=[0, 1], prediction=[0, 1], **{role: frame})
