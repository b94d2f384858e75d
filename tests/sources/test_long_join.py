"""A join of a table that has a row for each model and key."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import accuracy_score

import hitmiss as hm
from tests.oracle import assert_rows

RANDOM, N = np.random.default_rng(8), 60
ID, MODEL = pl.col("id"), pl.col("model")
KEYS = pl.DataFrame(
    {
        "id": range(N),
        "y": RANDOM.integers(2, size=N),
        "region": RANDOM.choice(["north", "south", "west"], N),
        "w": RANDOM.integers(1, 5, N),
        "user": np.arange(N) // 2,
    }
)
TRUTHS = KEYS.select("id", "y")
FULL = KEYS.join(pl.DataFrame({"model": list("abc"), "family": list("xxz")}), how="cross")
FULL = FULL.with_columns(p=RANDOM.integers(2, size=3 * N), s=RANDOM.random(3 * N))
# Each model lacks some keys, but no key is lacked by all.
IS_THERE = MODEL.rank("dense") != ID % 7
LONG = FULL.filter(IS_THERE).drop("y").sample(fraction=1, shuffle=True, seed=0)
PADDED = FULL.with_columns(pl.when(IS_THERE).then(pl.col("p", "s")))


def summary(answers, truths=TRUTHS, **options):
    return hm.evaluate(answers, "y", "p", truth_from=truths, on="id", **options).summary


def test_each_model_owes_every_truth(engine):
    expected = [
        {"model": name, "rows": N, "accuracy": accuracy_score(x["y"], x["p"].fill_null(-1))}
        for (name,), x in PADDED.group_by("model", maintain_order=True)
    ]
    assert_rows(summary(LONG, by="model", engine=engine).sort("model"), expected)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize(
    "options",
    [
        {"by": ["region", "model"]},
        {"by": ["family", "model", "y"]},
        {"by": "model", "weight": "w", "cluster": "user", "confidence": 0.9},
        {"by": "model", "score": "s", "positive": 1},
        {"by": "model", "where": "region = 'north' AND model <> 'b'"},
        {"by": ["model", "region"], "where": "family = 'z'"},
        {"by": ["model", "region"], "where": "family = 'z' OR y = 1"},
    ],
    ids=str,
)
def test_a_missing_row_is_described_by_its_key_and_its_model(stored, kind, options):
    expected = hm.evaluate(PADDED, "y", "p", **options).summary
    assert_frame_equal(summary(stored(LONG, kind), **options), expected)


def test_ignored_truths_leave_each_model_its_own_rows():
    expected = hm.evaluate(FULL.filter(IS_THERE), "y", "p", by=["model", "region"]).summary
    assert_frame_equal(summary(LONG, by=["model", "region"], unanswered="ignore"), expected)


def test_models_that_owe_nothing_may_barely_overlap():
    rows = FULL.filter((MODEL.rank("dense") == ID % 3 + 1) | (ID == 0))
    expected = hm.evaluate(rows, "y", "p", by="model").summary
    assert_frame_equal(summary(rows.drop("y"), by="model", unanswered="ignore"), expected)
    with pytest.raises(hm.HitmissError, match=r"too few keys in common.* --unanswered ignore"):
        summary(rows.drop("y"), by="model", unanswered="miss")


def test_one_odd_key_among_many_keeps_a_column_from_describing_keys():
    truths = pl.DataFrame({"id": range(1000), "y": 1})
    rows = truths.select("id", p=1).join(pl.DataFrame({"model": ["a", "b"]}), how="cross")
    rows = rows.filter((ID > 0) | (MODEL == "a"))
    for odd in (1, 2):
        moved = rows.with_columns(site=(ID == 3) | ((odd == ID) & (MODEL == "a")))
        found = summary(moved, truths, by=["model", "site"])
        assert found.filter(pl.col("site").is_null())["abstained"].to_list() == [1]


def test_a_truth_that_no_model_has_is_each_one_s_abstention():
    truths = pl.concat([TRUTHS, pl.DataFrame({"id": [N, None], "y": [1, 1]})])
    found = summary(LONG, truths, by=["model", "region"]).filter(pl.col("region").is_null())
    assert found.select("model", "abstained").rows() == [(x, 2) for x in "abc"]


def test_a_column_that_describes_one_prediction_multiplies_nothing():
    hour = dt.datetime(2027, 1, 1) + pl.duration(hours=pl.int_range(pl.len()))
    found = summary(LONG.with_columns(t=hour), by=["model", "t:hour"])
    assert found["rows"].sum() == 3 * N
    assert found.filter(pl.col("t_hour").is_null())["abstained"].sum() == 3 * N - len(LONG)


def test_several_columns_or_a_time_may_name_the_models():
    prompt = pl.when(MODEL == "b").then(pl.lit("long"))
    found = summary(LONG.with_columns(prompt=prompt), by=["family", "prompt", "region"])
    assert found.group_by("family", "prompt").agg(pl.sum("rows"))["rows"].to_list() == [N] * 3
    time = dt.datetime(2027, 1, 1) + pl.duration(days=MODEL.rank("dense"), minutes=ID)
    assert summary(LONG.with_columns(t=time), by="t:day")["rows"].to_list() == [N] * 3


def test_a_filter_treats_each_model_as_if_it_were_alone():
    again = LONG.filter(MODEL != "c").with_columns(p=1 - pl.col("p"), run=1)
    runs = pl.concat([again, again[:9].with_columns(model=pl.lit("z")), LONG.with_columns(run=2)])
    assert_frame_equal(summary(runs, by="model", where="run = 2"), summary(LONG, by="model"))
    alone = [summary(LONG.filter(model=x), where="s > 0.3") for x in "abc"]
    assert_frame_equal(summary(LONG, by="model", where="s > 0.3").drop("model"), pl.concat(alone))


def test_unique_keys_owe_nothing_twice():
    found = summary(LONG.filter(model="a"), by="region")
    assert (found["rows"].sum(), found["region"].null_count()) == (N, 1)


ONE = LONG.filter(model="a", region="north")[:1]
DAY = (ID % 2).alias("day")


@pytest.mark.parametrize(
    ("rows", "by", "message"),
    [
        (LONG, None, r"Duplicate key in the predictions table: id = \d+\. If a key has a row for"),
        (
            LONG,
            "region",
            r"Duplicate key in the predictions table: id = \d+\. If a key has a row for",
        ),
        (LONG, "p", "Duplicate key"),
        (pl.concat([LONG, ONE]), "model", f"id = {ONE['id'][0]}. It occurs twice with model = a"),
        (
            pl.concat([LONG.filter(model="a"), ONE.with_columns(region=pl.lit("west"))]),
            "region",
            f'id = {ONE["id"][0]}. Its rows differ in "region", but .* too few keys in common',
        ),
        (
            pl.concat(
                [LONG.with_columns(DAY), ONE.with_columns(1 + DAY).rename({"literal": "day"})]
            ),
            ["model", "day"],
            "Duplicate key.* too few keys in common",
        ),
        (
            LONG.with_columns(day=(ID + MODEL.rank("dense")) % 3),
            ["model", "day"],
            'differ both in "model" and in "day"',
        ),
        (
            LONG.filter((MODEL != "b") | (ID < 9)),
            "model",
            "52 of the 60 truths have no row in the predictions table for model = b",
        ),
    ],
    ids=lambda x: "" if isinstance(x, pl.DataFrame) else str(x)[:20],
)
def test_what_is_refused(rows, by, message):
    with pytest.raises(hm.HitmissError, match=message):
        summary(rows, by=by)


def test_a_truth_still_occurs_once():
    with pytest.raises(hm.HitmissError, match="Duplicate key in the truth table: id = 0"):
        summary(LONG, pl.concat([TRUTHS, TRUTHS[:1]]), by="model")


@pytest.mark.parametrize("names", [["1", "2", "2.0"], ["true", "false", "False"]])
def test_one_model_in_two_spellings_is_one(stored, names):
    rows = pl.DataFrame({"id": [0, 0, 0], "model": names, "p": 1})
    with pytest.raises(hm.HitmissError, match="twice with model"):
        summary(stored(rows, "csv"), by="model")


@pytest.mark.parametrize("has_truths", [False, True])
@pytest.mark.parametrize("is_long", [False, True])
def test_a_comparison_pairs_each_model_s_rows(stored, is_long, has_truths):
    both = PADDED.with_columns(old=(ID + MODEL.rank("dense") * is_long) % 2)
    old = both.select("id", "y", "model", p="old")
    old = old if is_long else old.drop("model").unique()
    options = {"on": "id", "by": "model", "truth_from": TRUTHS if has_truths else None}
    found = hm.compare_in_detail(old, candidate_from=stored(LONG, "csv"), **options)
    assert_frame_equal(
        found.summary, hm.compare_in_detail(both, "y", "old", "p", by="model").summary
    )
    assert found.changes["only_baseline"].sum() == 3 * N - len(LONG)
