"""Every interface and engine gives scikit-learn's numbers."""

import numpy as np
import polars as pl
import pytest

import hitmiss as hm
from tests import doors, oracle
from tests.conformance.test_grades import ORDINAL
from tests.oracle import AVERAGED, BETA, COUNTS, OF_SCORES, OVERALL, PER_CLASS, assert_rows

SETTINGS = [
    {},
    {"by": ["g", "h"], "weight": "w"},
    {"by": ["g"], "labels": [-4, 2, 99], "zero_division": 1},
    {"weight": "w", "labels": [-1, -4, 77], "zero_division": "skip"},
    {"by": ["h", "g"], "zero_division": 0},
]


def case(seed):
    settings, text = dict(SETTINGS[seed % len(SETTINGS)]), seed % 2
    if text and "labels" in settings:
        settings["labels"] = [f"{label}c" for label in settings["labels"]]
    return oracle.predictions(seed, text=text), settings


def test_the_oracle_knows_every_metric():
    known = [*COUNTS, *PER_CLASS, *OVERALL, *OF_SCORES, *ORDINAL, "mean_cost"]
    assert sorted(hm.METRICS) == sorted([*known, "roc_auc_ovo"])


@pytest.mark.parametrize("seed", range(5))
def test_averages(door, seed):
    frame, settings = case(seed)
    names = [*(["accuracy"] if "labels" in settings else OVERALL), *AVERAGED]
    found = door("summary", frame, "y", "p", metrics=names, beta=BETA, **settings)
    assert_rows(found, oracle.summary(frame, **settings), [*settings.get("by", ()), *names])


@pytest.mark.parametrize("seed", range(5, 10))
def test_per_class(tables, seed):
    frame, settings = case(seed)
    found = tables("per_class", frame, "y", "p", metrics=PER_CLASS, beta=BETA, **settings)
    assert found.columns == [*settings.get("by", ()), "label", *COUNTS, *PER_CLASS]
    assert_rows(found, oracle.per_class(frame, **settings))


@pytest.mark.parametrize("weight", [None, "w"])
def test_one_positive_class(door, weight):
    frame, names = oracle.predictions(10), [*COUNTS, *PER_CLASS]
    found = door(
        "summary", frame, "y", "p", positive=2, metrics=names, beta=BETA, by="g", weight=weight
    )
    assert_rows(found, oracle.per_class(frame, ["g"], weight, [2]), ["g", *names])


def test_default_summary(tables):
    frame = oracle.predictions(11)
    found = tables("summary", frame, "y", "p", by="g")
    scores = [f"{m}_{a}" for a in doors.AVERAGES for m in ("precision", "recall", "f1")]
    assert found.columns == ["g", "rows", "unlabelled", "abstained", "accuracy", *scores]
    assert_rows(found, oracle.summary(frame, ["g"]), found.columns)


@pytest.mark.parametrize("weight", [None, "w"])
def test_confusion_matrix(tables, weight):
    frame = oracle.predictions(12)
    expected = {}
    for y, p, g, _, w in frame.drop_nulls("y").sort("g", "y", "p", nulls_last=True).rows():
        expected[g, y, p] = expected.get((g, y, p), 0) + (w if weight else 1)
    found = tables("confusion_matrix", frame, "y", "p", by="g", weight=weight)
    names = ["g", "truth", "prediction", "count"]
    assert_rows(found, [dict(zip(names, (*k, n), strict=True)) for k, n in expected.items()])


@pytest.mark.parametrize(
    ("ours", "theirs"), [("truth", "true"), ("prediction", "pred"), ("all", "all")]
)
def test_normalized_matrix(verbs, ours, theirs):
    frame = oracle.predictions(13, missing=0)
    shares = oracle.sk.confusion_matrix(frame["y"], frame["p"], normalize=theirs)
    found = verbs("confusion_matrix", frame, "y", "p", normalize=ours)
    assert found["share"].to_list() == pytest.approx(shares[shares > 0].tolist(), abs=1e-12)


def test_a_metric_of_ones_own(duck):
    @hm.metric
    def miss_odds(c, ops):
        return ops.ratio(c.fn, c.tp + 1)

    frame, db = oracle.predictions(14), duck.connection.cursor()
    hm.install(db, metrics=[miss_odds])
    table = duck.load(frame)
    found = [
        hm.summary(frame, "y", "p", metrics=[miss_odds]),
        hm.evaluate(frame, "y", "p", metrics=[miss_odds], engine="duckdb").summary,
        frame.select(hm.expression(miss_odds, "y", "p", average="macro")),
        db.sql(hm.to_sql("summary", table, "y", "p", metrics=[miss_odds])).pl(),
        db.sql(f"FROM hm_summary({table}, y, p, metrics := ['miss_odds'])").pl(),
        db.sql(
            f"SELECT hm_miss_odds(y, p, average := 'macro') AS miss_odds_macro FROM {table}"
        ).pl(),
    ]
    expected = np.mean([c["fn"] / (c["tp"] + 1) for c in oracle.per_class(frame)])
    assert [x["miss_odds_macro"].item() for x in found] == pytest.approx([expected] * 6, abs=1e-12)


@pytest.fixture(scope="module")
def millions():
    frame = oracle.predictions(15, rows=2_000_000, classes=300, missing=0.01).select("y", "p")
    group = oracle.Group(frame, None, None)
    f1 = group.call(oracle.sk.f1_score, labels=list(group.code.values()), average="macro")
    return frame, {"f1_macro": f1, "mcc": group.call(oracle.sk.matthews_corrcoef)}


def test_millions_of_rows(door, millions):
    frame, expected = millions
    assert_rows(door("summary", frame, "y", "p", metrics=list(expected)), [expected])


def test_100_000_classes(door):
    ids = np.arange(300_000)
    frame = pl.DataFrame({"y": ids // 3, "p": (ids + 1) // 3 % 100_000})
    found = door("summary", frame, "y", "p", metrics=["f1_macro", "specificity_macro"])
    # A plain sum of 100,000 doubles, as in PostgreSQL, is good to about ten digits.
    assert found.row(0)[-2:] == pytest.approx((2 / 3, 1 - 1 / 299_997), abs=1e-10)


def test_a_metric_of_ones_own_is_never_stale(duck):
    def priced(c, ops):
        return price * c.fn

    frame, db = oracle.spelled("aab", "abb"), duck.connection.cursor()
    table, options = duck.load(frame), {"metrics": [priced], "positive": "a"}
    for price in (2, 5):
        hm.install(db, metrics=[priced])
        found = [
            hm.summary(frame, "y", "p", **options),
            hm.per_class(frame, "y", "p", metrics=[priced])[:1],
            hm.evaluate(frame, **options).summary,
            frame.select(hm.expression(priced, "y", "p", positive="a")),
            db.sql(hm.to_sql("summary", table, "y", "p", **options)).pl(),
            db.sql(f"SELECT hm_priced(y, p, positive := 'a') AS priced FROM {table}").pl(),
        ]
        assert [x["priced"].item() for x in found] == [price] * 6
