"""Every kind of source gives the same answer."""

import datetime as dt
import gzip
import zoneinfo

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import hitmiss as hm
from tests import oracle
from tests.databases import utc
from tests.oracle import assert_rows, assert_same, spelled

FRAME = oracle.predictions(0, text=True)


def _database(frame, path):
    with duckdb.connect(path) as db:
        db.from_arrow(frame.to_arrow()).create("predictions")


WRITERS = {
    "t.parquet": pl.DataFrame.write_parquet,
    "t.csv": pl.DataFrame.write_csv,
    "t.tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "t.csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "t.jsonl": pl.DataFrame.write_ndjson,
    "t.ndjson.gz": lambda frame, path: path.write_bytes(
        gzip.compress(frame.write_ndjson().encode())
    ),
    "t.arrow": pl.DataFrame.write_ipc,
    "t.arrows": pl.DataFrame.write_ipc_stream,
    "t.xlsx": pl.DataFrame.write_excel,
    "t.duckdb": _database,
}
OBJECTS = {
    "lazy": pl.DataFrame.lazy,
    "pandas": lambda frame: frame.to_pandas().assign(junk=[object()] * len(frame)),
    "arrow": pl.DataFrame.to_arrow,
    "dataset": lambda frame: pa.dataset.dataset(frame.to_arrow()),
    "stream": lambda frame: frame.to_arrow().to_reader(),
    "relation": lambda frame: duckdb.connect().from_arrow(frame.to_arrow()),
}


@pytest.fixture(params=[*WRITERS, *OBJECTS])
def stored(request, tmp_path):
    def store(frame):
        if request.param in OBJECTS:
            return OBJECTS[request.param](frame)
        WRITERS[request.param](frame, tmp_path / request.param)
        return tmp_path / request.param

    return store


def test_every_source(stored, engine):
    frame = FRAME.with_columns(pl.col("w").round(3))
    found = hm.evaluate(
        stored(frame), "y", "p", by="g", weight="w", where="h = 1 AND w < 2.5", engine=engine
    )
    assert_same(
        found.per_class,
        hm.per_class(frame.filter(pl.col("w") < 2.5, h=1), "y", "p", by="g", weight="w"),
    )


def test_scores_from_every_source(stored):
    frame = spelled("abab", "abab", s=[0.1, 0.9, 0.6, 0.4], g=[1, 1, 1, 1]).drop("p")
    found = hm.evaluate(stored(frame), "y", score="s", positive="b", by="g")
    assert_rows(found.summary, [{"g": 1, "accuracy": 0.5, "roc_auc": 0.75}])


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.jsonl", "t.parquet", "t.arrows"])
def test_standard_input(process, tmp_path, name):
    WRITERS[name](FRAME, tmp_path / name)
    with (tmp_path / name).open("rb") as file:
        piped = process("report", "-", stdin=file).communicate()
    assert piped == (f"{hm.evaluate(FRAME, matrix=True)}", "")


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.arrow", "t.duckdb"])
def test_struct_fields(tmp_path, engine, name):
    frame = FRAME.select("y", out=pl.struct(best=pl.struct(label="p"), g="g"))
    WRITERS[name](frame, tmp_path / name)
    found = hm.evaluate(tmp_path / name, "y", "out.best.label", by="out.g", engine=engine)
    assert_same(found.summary, hm.summary(FRAME, "y", "p", by=pl.col("g").alias("out.g")))


MOMENTS = [utc("2027-01-03 23:30"), utc("2027-01-04 00:10"), utc("2026-12-31 23:59:59.9"), None]
BUCKETS = {
    "hour": ["2026-12-31 23:00:00", "2027-01-03 23:00:00", "2027-01-04 00:00:00", "None"],
    "day": ["2026-12-31", "2027-01-03", "2027-01-04", "None"],
    "week": ["2026-12-28", "2027-01-04", "None"],
    "month": ["2026-12-01", "2027-01-01", "None"],
}


@pytest.mark.parametrize("unit", BUCKETS)
@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.not_native
def test_time_buckets_are_in_utc(source, unit, zone):
    times = (
        pl.Series(MOMENTS).dt.convert_time_zone(zone)
        if zone
        else pl.Series(MOMENTS).dt.replace_time_zone(None)
    )
    found = hm.evaluate(**source(spelled("aaaa", "aaaa", t=times)), by=f"t:{unit}")
    assert list(map(str, found.summary[f"t_{unit}"])) == BUCKETS[unit]


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize("kind", ["pandas", "t.parquet", "relation"])
def test_time_buckets_of_nanoseconds(tmp_path, duck, engine, zone, kind):
    last = pl.Series([-1, 20_000 * 86_400 * 10**9 - 1]).cast(pl.Datetime("ns", zone and "UTC"))
    frame = spelled("aa", "aa", t=last.dt.convert_time_zone(zone) if zone else last)
    frame.to_pandas().to_parquet(path := tmp_path / "t.parquet")
    source = OBJECTS[kind](frame) if kind in OBJECTS else path
    exported = duck.query(hm.to_sql("summary", f"'{path}'", "y", "p", by="t:day"))
    for found in (hm.evaluate(source, by="t:day", engine=engine).summary, exported):
        assert list(map(str, found["t_day"])) == ["1969-12-31", "2024-10-03"]


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
@pytest.mark.parametrize(
    "folders",
    [
        ["2027-01-03 23%3A30%3A00", "2027-01-04 00%3A10%3A00"],
        ["2027-01-03%2023%3A30%3A00.000000", "2027-01-04 00%3A10%3A00.5"],
        ["2027-01-03T23:30:00Z", "2027-01-04T00:10:00Z"],
        ["2027-01-04 05%3A00%3A00%2B05%3A30", "2027-01-04 05%3A40%3A00%2B05%3A30"],
    ],
)
def test_timestamps_in_folder_names(tmp_path, engine, name, folders):
    for folder in folders:
        (tmp_path / f"t={folder}").mkdir()
        WRITERS[name](spelled("a", "a"), tmp_path / f"t={folder}" / name)
    found = hm.evaluate(tmp_path, by="t:day", engine=engine).summary
    assert list(map(str, found["t_day"])) == ["2027-01-03", "2027-01-04"]
    late = hm.evaluate(tmp_path, where="t > '2027-01-04T00:00:00'", engine=engine).summary
    assert late["rows"].item() == 1


def test_time_buckets_of_text_ignore_the_machines_zone(process, tmp_path):
    there = [x and x.astimezone(zoneinfo.ZoneInfo("America/Lima")).isoformat() for x in MOMENTS]
    spelled("aaaa", "aaaa", t=[there[0], "2027-01-04 00:10", *there[2:]]).write_csv(
        tmp_path / "t.csv"
    )
    out, _ = process(
        "report", "t.csv", "--by", "t:day", "--format", "csv", env={"TZ": "Asia/Tokyo"}
    ).communicate()
    assert [line.split(",")[1] or "None" for line in out.splitlines()[1:5]] == BUCKETS["day"]


@pytest.mark.parametrize("truths", ["t.parquet", "t.csv", "t.jsonl"])
def test_truth_from_another_table(stored, tmp_path, truths):
    path = tmp_path / f"truth-{truths}"
    predictions = pl.DataFrame({"id": [1, 2, 3, 9], "p": [1, 0, 1, 1]})
    WRITERS[truths](
        pl.DataFrame({"id": [3, 2, 1, 4, 5], "y": [1, 1, 1, 0, 0], "age": [9, 9, 9, 9, 10]}), path
    )
    options = {"truth_from": path, "on": "id", "where": "age IS NULL OR age < 10"}
    found = hm.evaluate(stored(predictions), "y", "p", **options)
    assert_rows(found.summary, [{"rows": 4, "unlabelled": 1, "abstained": 1, "accuracy": 0.5}])


def test_usual_names_are_used_only_if_one_pair_fits():
    frame = pl.DataFrame({"Actual": [1], "y_pred": [1], "other": [2]})
    assert str(hm.evaluate(frame)).startswith("Actual (truth) against y_pred (prediction)")
    with pytest.raises(hm.HitmissError, match=r"could be Actual or label.*Actual, y_pred, label"):
        hm.evaluate(frame.rename({"other": "label"}))


def test_a_filter_means_the_same_in_every_engine(stored, engine):
    frame = spelled("aa", "ab", n=[7, 6], t=[dt.date(2027, 1, 2)] * 2)
    found = hm.evaluate(stored(frame), where="n / 2 > 3 AND t >= '2027-01-02'", engine=engine)
    assert_rows(found.summary, [{"rows": 1, "accuracy": 1}])


def test_columns_that_differ_only_by_case(tmp_path, engine):
    pl.DataFrame({"Y": [0], "y": [1], "p": [1]}).write_parquet(path := tmp_path / "t.parquet")
    assert hm.evaluate(path, "y", "p", engine=engine).summary["accuracy"].item() == 1
    with pytest.raises(hm.HitmissError, match="cannot tell the columns Y and y apart"):
        hm.evaluate(path, "Y", "y", engine="duckdb")
