"""Expressions that find the classes by themselves."""

import re

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import hitmiss as hm
from tests import oracle

FRAME = oracle.predictions(3, rows=200, classes=6)
CLASSES = [-4, -1, 2, 5, 8, 11]
METRICS = ["f1_macro", "specificity_weighted", "precision_micro", "mcc", "kappa"]
F1 = hm.f1("y", "p", average="macro")
TEXT = ["", " ", "a b", "a", "b", "é" * 20]


def first_step(query):
    """The streaming engine's first step that forks the rows, holds them or adds them up."""
    plan = query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    labels = dict(re.findall(r'(\d+) \[label="(.*)', plan))
    edges = dict(re.findall(r"(\d+) -> (\d+)", plan))
    [node] = (node for node, label in labels.items() if label.startswith("in-memory-source"))
    while labels[node := edges[node]].startswith(("select", "with-columns")):
        pass
    return labels[node]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
@pytest.mark.parametrize("zero_division", [None, 0])
def test_rows_are_counted_as_they_pass_or_kept_as_codes(dtype, zero_division):
    frame = FRAME.lazy().cast({"y": dtype, "p": dtype})
    metric = hm.f1("y", "p", average="macro", zero_division=zero_division)
    assert re.match(r"group-by.*len\(\)", first_step(frame.select(metric)))
    assert re.match(r"group-by.*implode", first_step(frame.group_by("g").agg(metric)))


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([-129, -128, 0, 46_210, 46_211, 46_212]),
        pl.Series([-(2**63), 2**63 - 1, 2**31 - 1, -(2**31), 2**32, 0]),
        pl.Series([2**64 - 1, 2**63, 0, 1, 2, 3], dtype=pl.UInt64),
        pl.Series([2**100, -(2**100), 0, 1, 2, 3], dtype=pl.Int128),
        pl.Series([-128, 127, 0, 1, 2, 3], dtype=pl.Int8),
        pl.Series([1e300, 2.0**53, 2.0**53 + 2, -0.0, 1, -200]),
        pl.Series([2.0**24, 2.0**24 + 2, 1e30, 0, 1, -200], dtype=pl.Float32),
        pl.Series([10**15, -(10**15), 0, 1, 2, -3]).cast(pl.Decimal(20, 2)),
        pl.Series(TEXT),
        pl.Series(TEXT, dtype=pl.Categorical),
        pl.Series(TEXT, dtype=pl.Enum(TEXT)),
        pl.Series(TEXT, dtype=pl.Enum([*TEXT[:3], *map(str, range(50_000)), *TEXT[3:]])),
    ],
    ids=lambda x: str(x.dtype.base_type()),
)
def test_labels_of_any_type_and_size(labels, weight):
    frame = FRAME.with_columns(pl.col("y", "p").replace_strict(CLASSES, labels))
    metrics = [hm.expression(name, "y", "p", weight=weight) for name in METRICS]
    whole, by_g = (oracle.summary(FRAME, by, weight) for by in ([], ["g"]))
    oracle.assert_rows(frame.select(metrics), whole, METRICS)
    for found in (
        frame.group_by("g").agg(metrics),
        frame.group_by(key="g").agg(metrics).rename({"key": "g"}),
        frame.select("g", *(x.over("g") for x in metrics)).unique("g"),
    ):
        oracle.assert_rows(found.sort("g", nulls_last=True), by_g, METRICS)


def test_many_listed_text_labels():
    frame = oracle.predictions(1, text=True)
    labels = ["-4c", "5c", *map(str, range(40))]
    metric = hm.recall("y", "p", average="macro", labels=labels, zero_division=1)
    expected = oracle.summary(frame, labels=labels, zero_division=1)
    for found in (frame.select(metric), frame.with_columns(h=0).group_by("h").agg(metric)):
        oracle.assert_rows(found, expected, ["recall_macro"])


def test_fractions_are_refused_unless_their_row_is_unlabelled():
    frame = pl.DataFrame({"y": [1, None], "p": [1, 0.5], "g": 0}, strict=False)
    for run in (lambda rows: rows.select(F1), lambda rows: rows.group_by("g").agg(F1)):
        assert run(frame)["f1_macro"].item() == 1
        with pytest.raises(pl.exceptions.InvalidOperationError, match="holds fractions"):
            run(frame.fill_null(0))


def test_tables_with_no_rows_or_no_other_columns():
    assert FRAME.clear().select(F1, hm.tp("y", "p", average="micro")).row(0) == (None, 0)
    weighted = hm.f1("y", "p", average="macro", weight="w")
    assert FRAME.clear().rolling("h", period="2i").agg(weighted).shape == (0, 2)
    for key in ("h", pl.col("h") % 2):
        assert FRAME.clear().group_by(k=key).agg(F1, w=weighted).shape == (0, 3)
    pairs = oracle.spelled("ab", "aa").group_by("y", "p").agg(F1)
    assert pairs.sort("y")["f1_macro"].to_list() == [1, 0]
    same = pl.lit(pl.Series([1, 2]))
    assert pl.select(hm.f1(same, same, average="macro")).item() == 1


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_many_batches_and_more_classes_than_fit_in_a_digit(dtype):
    random = np.random.default_rng(0)
    truth, guess = random.integers(0, 60_000, (2, 400_000))
    prediction = np.where(random.random(len(truth)) < 0.9, truth, guess)
    frame = (
        pl.LazyFrame({"y": truth, "p": prediction})
        .cast(dtype)
        .with_columns(g=pl.col("y") == pl.col("y"))
    )
    expected = pytest.approx(sk.f1_score(truth, prediction, average="macro"), abs=1e-12)
    for query in (frame.select(F1), frame.group_by("g").agg(F1)):
        assert query.collect()["f1_macro"].item() == expected
