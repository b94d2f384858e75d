"""Saved counts in coarser groups, or in some of their groups, against the same job on the rows."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import hitmiss as hm
from tests.conformance.test_saved_scores import SCORED, assert_like_rows, scored
from tests.oracle import assert_same

_START = datetime(2026, 12, 20, tzinfo=UTC)
LOG = scored().with_columns(
    ts=pl.Series([_START + timedelta(minutes=17 * i) if i % 99 else None for i in range(3000)]),
    region=pl.Series(["north", "it's", None] * 1000),
    user=pl.int_range(pl.len()) % 200,
)
LOG = LOG.with_columns(pl.col("ts").dt.convert_time_zone("Asia/Tokyo"), day=pl.col("ts").dt.date())


@pytest.mark.parametrize(
    ("counted", "asked"),
    [
        ("ts:day", "ts:week"),
        ("ts:day", "ts:month"),
        ("ts:hour", "ts:day"),
        ("ts:hour", "TS:week"),
        ("ts:week", "ts:week"),
        ("ts", "ts:day"),
        ("day", "day:month"),
    ],
)
def test_days_roll_up(tmp_path, counted, asked):
    for i, shard in enumerate(LOG.iter_slices(1100)):
        hm.count(shard, by=[counted, "region"], **SCORED).save(tmp_path / f"{i}.parquet")
    rows = hm.evaluate(LOG, by=["region", asked], **SCORED)
    assert_like_rows(hm.evaluate(tmp_path, by=["region", asked]), rows)


def test_weeks_are_saved_and_merge_with_weeks_of_rows(cli):
    hm.count(LOG[:2000], by=["ts:day", "region"], **SCORED).save("days.parquet")
    assert cli("count", "days.parquet", "--by", "ts:week", "-o", "a.parquet").exit_code == 0
    hm.count(LOG[2000:], by="ts:week", **SCORED).save("b.parquet")
    rows = hm.evaluate(LOG, by="ts:week", **SCORED)
    assert_like_rows(hm.evaluate(["a.parquet", "b.parquet"]), rows)


@pytest.mark.parametrize("spelled", ["%Y-%m-%d", "%d/%m/%Y"])
def test_dates_that_were_counted_as_text(tmp_path, spelled):
    LOG.drop("ts").write_csv(path := tmp_path / "log.csv", date_format=spelled)
    counts = hm.count(path, by="day")
    for options in ({"by": "day:week"}, {"by": [], "where": "day >= '2027-01-04'"}):
        assert_same(hm.evaluate(counts, **options).summary, hm.evaluate(path, **options).summary)


@pytest.mark.parametrize(
    ("counted", "asked", "message"),
    [
        ("ts:week", "ts:month", "a week does not lie within one month"),
        ("ts:month", "ts:day", "a month does not lie within one day"),
        ("ts:day", "ts:hour", "Count by ts:hour"),
        ("region", "region:week", "only a timestamp has buckets"),
        ("region", "ts:week", "counted group"),
    ],
)
def test_buckets_that_the_counts_cannot_give(counted, asked, message):
    with pytest.raises(hm.HitmissError, match=message):
        hm.evaluate(hm.count(LOG, by=counted), by=asked)


@pytest.mark.parametrize("options", [{}, {"cluster": "user"}, {"weight": "w", "matrix": False}])
@pytest.mark.parametrize(
    ("where", "of_rows"),
    [
        ("ts_day >= '2027-01-04' AND region <> 'it''s'", "ts >= '2027-01-04' AND region = 'north'"),
        ("region IS NULL -- a comment", "region IS NULL"),
        (pl.col("ts_day") < date(2027, 1, 1), "ts < '2027-01-01'"),
        ("region = 'west'", "region = 'west'"),
    ],
)
def test_where_chooses_among_groups(where, of_rows, options):
    counts = hm.count(LOG, by=["ts:day", "region"], **options, **SCORED)
    asked = {
        "by": "ts:month",
        "metrics": ["accuracy_low" if "cluster" in options else "f1", "brier"],
    }
    found = hm.evaluate(counts, where=where, **asked).summary
    rows = hm.evaluate(LOG, where=of_rows, **asked, **options, **SCORED).summary
    assert_same(found, rows.select(found.columns))


@pytest.mark.parametrize("where", ["ts >= '2027-01-04'", "rows > 1", pl.col("y") == "spam"])
def test_where_names_the_groups_that_there_are(where):
    with pytest.raises(hm.HitmissError, match="among their groups: ts_day, region"):
        hm.evaluate(hm.count(LOG, by=["ts:day", "region"]), where=where)
    with pytest.raises(hm.HitmissError, match="no groups to choose among"):
        hm.evaluate(hm.count(LOG), where=where)
