"""The truth from a second table: its keys, and what a filter does to it."""

import datetime as dt
import math

import polars as pl
import pytest

import hitmiss as hm
from tests.oracle import assert_rows


def test_a_duplicate_key_is_an_error():
    once, twice = (
        pl.DataFrame({"id": [1, 2], "y": 1, "p": 1}),
        pl.DataFrame({"id": [2, 2], "y": 1, "p": 1}),
    )
    for side, (one, other) in {"truth": (once, twice), "predictions": (twice, once)}.items():
        with pytest.raises(hm.HitmissError, match=f"Duplicate key in the {side} table: id = 2"):
            hm.evaluate(one, "y", "p", truth_from=other, on="id")


def test_a_filter_on_the_predictions_keeps_the_abstentions():
    predictions = pl.DataFrame({"id": [1, 1, 2], "p": 1, "model": ["a", "b", "b"]})
    truths = pl.DataFrame({"id": [1, 2, 3], "y": 1, "age": 9})
    found = hm.evaluate(
        predictions, truth_from=truths, on="id", where="model = 'a'", unanswered="miss"
    )
    assert_rows(found.summary, [{"rows": 3, "abstained": 2}])
    found = hm.evaluate(
        predictions[1:], truth_from=truths, on="id", where="model = 'b' AND age = 9"
    )
    assert_rows(found.summary, [{"rows": 3, "abstained": 1}])
    with pytest.raises(hm.HitmissError, match="No key is in both"):
        hm.evaluate(predictions[:1], truth_from=truths[1:], on="id")


TRUTHS = pl.DataFrame({"id": [1, 2, 3, 4, 5], "y": 1, "age": [9, 9, 9, 9, 10]})
ONE_EACH = pl.DataFrame({"id": [1, 2, 3, 4], "p": 1, "day": [1, 1, 1, 2], "model": "a"})
TWO_MODELS = pl.concat([ONE_EACH[1:], ONE_EACH.with_columns(model=pl.lit("b"), p=pl.col("p") * 0)])
LATER_MODEL = pl.concat(
    [ONE_EACH, ONE_EACH.with_columns(model=pl.lit("b"), day=pl.lit(2, pl.Int64))]
)


@pytest.mark.parametrize("kind", ["polars", "csv", "parquet"])
@pytest.mark.parametrize(
    ("predictions", "where", "rows", "abstained"),
    [
        (ONE_EACH, "day = 1 AND id < 5", 3, 0),
        (ONE_EACH, "day = 1", 4, 1),
        (ONE_EACH, "day IS NOT NULL", 5, 1),
        (ONE_EACH, "day = 1 AND age = 9", 3, 0),
        (ONE_EACH, "day = 2 OR age = 10", 2, 1),
        (pl.concat([ONE_EACH, ONE_EACH[3:]]), "day = 1", 4, 1),
        (LATER_MODEL, "day = 1 AND model = 'a'", 4, 1),
        (LATER_MODEL, "model = 'a' AND day = 1", 4, 1),
        (TWO_MODELS, "model = 'a'", 5, 2),
        (TWO_MODELS, "model = 'a' AND age = 9 -- a comment", 4, 1),
        (TWO_MODELS, "day = 1 AND (model = 'a' AND id < 5)", 3, 1),
    ],
)
def test_a_row_that_is_excluded_is_not_scored(stored, kind, predictions, where, rows, abstained):
    options = {"on": "id", "where": where, "unanswered": "miss"}
    found = hm.evaluate(stored(predictions, kind), truth_from=TRUTHS, **options).summary
    assert_rows(found, [{"rows": rows, "abstained": abstained, "accuracy": 1 - abstained / rows}])


def test_an_expression_cannot_say_which_table_it_means():
    with pytest.raises(hm.HitmissError, match="not Polars expressions"):
        hm.evaluate(ONE_EACH, truth_from=TRUTHS, on="id", where=pl.col("day") == 1)


def test_a_joined_group_keeps_its_type(engine):
    ages = TRUTHS.with_columns(pl.col("age").cast(pl.String).cast(pl.Enum(["9", "10"])))
    found = hm.evaluate(ONE_EACH, truth_from=ages, on="id", by="age", engine=engine).summary
    assert found["age"].to_list() == ["9", "10"]


def test_a_time_bucket_of_joined_text(stored):
    predictions = stored(ONE_EACH.with_columns(t=pl.lit("31.01.2027")), "csv")
    found = hm.evaluate(predictions, truth_from=TRUTHS, on="id", by="t:day").summary
    assert found.select("t_day", "rows").rows() == [(dt.date(2027, 1, 31), 4), (None, 1)]


DAY, NOON = dt.date(2027, 1, 2), dt.datetime(2027, 1, 2, 12)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("one", "kind", "other", "outcome"),
    [
        (["007", "8"], "csv", [7, 8], '"007" in one table'),
        (["x", "8"], "csv", [7, 8], '"x" in one table'),
        (["7.5", "8"], "csv", [7, 8], '"7.5" in one table'),
        (["007", "8"], "csv", [7.0, 8.0], '"007" in one table'),
        (["7.0", " 8"], "csv", [7, 8], 2),
        (["7", "8.50"], "csv", [7.0, 8.5], 2),
        (["007", "8"], "csv", ["7", "8"], "differ only in spelling"),
        (["2027-01-02", "8"], "csv", ["2027-01-02T00:00:00", "8"], "differ only in spelling"),
        (["007", "7"], "csv", ["7", "8"], 1),
        (["0.1", "8"], "csv", pl.Series([0.1, 8], dtype=pl.Float32), 2),
        ([0.1, 8.0], "parquet", pl.Series([0.1, 8], dtype=pl.Float32), "not exactly a value"),
        (["2027-01-02T12:00:00"], "csv", [NOON], 1),
        (["2027-01-02 12:00"], "csv", [DAY], "not exactly a value"),
        (["007", "8"], "pandas", [7, 8], "text and the other is numbers"),
        (["007", "8"], "parquet", [7, 8], "text and the other is numbers"),
        ([7.0, math.nan], "parquet", [7, 8], 1),
        ([math.nan, 8.0], "parquet", [math.nan, 8.0], 1),
        ([2.0**53, 8.0], "parquet", [2**53 + 1, 8], "not exactly a value"),
        ([DAY], "parquet", [NOON], "Cast one of them"),
    ],
)
def test_keys_of_different_types_match_or_are_an_error(stored, one, kind, other, outcome, swapped):
    def matches():
        columns = ({"p": 1}, {"y": 1})[:: -1 if swapped else 1]
        tables = (
            stored(pl.DataFrame({"id": one} | columns[0]), kind),
            pl.DataFrame({"id": other} | columns[1]),
        )
        predictions, truths = tables[:: -1 if swapped else 1]
        found = hm.evaluate(predictions, truth_from=truths, on="id", unanswered="miss")
        return found.per_class["tp"].item()

    if isinstance(outcome, str):
        with pytest.raises(hm.HitmissError, match=outcome):
            matches()
    else:
        assert matches() == outcome
