"""Parquet as different writers make it, through every engine."""

import datetime as dt
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from hitmiss.engines.native import counter
from tests import oracle
from tests.oracle import assert_same

ROWS = 300_000


def by_duckdb(frame, path):
    duckdb.from_arrow(frame.to_arrow()).to_parquet(str(path))


WRITERS = {
    "pyarrow": lambda frame, path: pq.write_table(frame.to_arrow(), path, row_group_size=70_001),
    "plain pages": lambda frame, path: pq.write_table(frame.to_arrow(), path, use_dictionary=False),
    "fallback": lambda frame, path: pq.write_table(
        frame.to_arrow(), path, dictionary_pagesize_limit=64
    ),
    "polars": pl.DataFrame.write_parquet,
    "duckdb": by_duckdb,
}
labels = pl.col("y", "p")
SHAPES = {
    "negative ids": (5, lambda x: x),
    "many ids, sorted": (400, lambda x: x.sort("y", descending=True)),
    "sparse ids": (200, lambda x: x.with_columns(labels * 97)),
    "scattered ids": (200, lambda x: x.with_columns(labels * 10**15, h=pl.col("h") * 10**9)),
    "few scattered ids, sorted": (5, lambda x: x.with_columns(labels * 10**6).sort("p")),
    "floats": (40, lambda x: x.with_columns((labels * 1.0).fill_null(float("nan")))),
    "nothing right": (400, lambda x: x.with_columns(p=pl.col("y") + 1).drop_nulls("y")),
    "dates for groups": (5, lambda x: x.with_columns(h=(pl.col("h") + 20_000).cast(pl.Date))),
    "narrow ids": (
        40,
        lambda x: x.with_columns(pl.col("y").cast(pl.Int8), pl.col("p").abs().cast(pl.UInt16)),
    ),
    "booleans": (2, lambda x: x.with_columns(labels == -4)),
    "text": (5, lambda x: x.with_columns(labels.cast(pl.String))),
    "much text, sorted": (400, lambda x: x.with_columns(labels.cast(pl.String)).sort("g", "p")),
    "categorical": (400, lambda x: x.with_columns(labels.cast(pl.String).cast(pl.Categorical))),
    "late predictions": (
        400,
        lambda x: x.with_columns(p=pl.when(pl.int_range(pl.len()) > 150_000).then("p")),
    ),
}


def check(source, frame, counted_by=None, **options):
    result = hm.evaluate(source, "y", "p", **options)
    assert counted_by in (None, result.plan.engine)
    shared = {name: options[name] for name in ("by", "weight") if name in options}
    for verb in ("summary", "per_class", *(["confusion_matrix"] * options.get("matrix", False))):
        found, expected = getattr(result, verb), getattr(hm, verb)(frame, "y", "p", **shared)
        assert_frame_equal(
            found, expected, rel_tol=1e-11, check_dtypes=False, categorical_as_str=True
        )


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_native_engine_agrees_with_the_verbs(tmp_path, writer, shape):
    classes, change = SHAPES[shape]
    frame, path = change(oracle.predictions(1, ROWS, classes)), tmp_path / "t.parquet"
    WRITERS[writer](frame, path)
    frame = pl.read_parquet(path)
    check(path, frame, "native", by=["g", "h"], weight="w")
    check(path, frame, "native", matrix=shape != "sparse ids")


@pytest.mark.parametrize("shape", [x for x in SHAPES if "text" not in x and x != "categorical"])
@pytest.mark.parametrize("threads", [1, 3])
def test_frames_in_memory_take_the_native_engine(monkeypatch, shape, threads):
    monkeypatch.setattr("hitmiss.sources.kinds.frames.FEW_ROWS", 0)
    monkeypatch.setattr(counter, "threads", lambda: threads)
    classes, change = SHAPES[shape]
    parts = [oracle.predictions(seed, ROWS + seed, classes) for seed in (1, 2)]
    frame = change(pl.concat(parts, rechunk=False)).with_columns(g=pl.col("g") == "north")[3:]
    before = frame.hash_rows()
    check(frame, frame, "native", by=["g", "h"], weight="w")
    check(frame, frame, "native", by="h")
    assert frame.hash_rows().equals(before)


def test_types_that_pandas_hides_are_checked(monkeypatch):
    monkeypatch.setattr("hitmiss.sources.kinds.frames.FEW_ROWS", 0)
    frame = pl.DataFrame({"y": [0, 1], "p": [0, 1], "w": [dt.date(2027, 1, 1)] * 2})
    with pytest.raises(hm.HitmissError, match=r'"w".* must be numbers'):
        hm.evaluate(frame.to_pandas(), "y", "p", weight="w")


@pytest.mark.parametrize(
    "change",
    [
        pl.when(pl.int_range(pl.len()) < ROWS - 3000).then("y").otherwise(pl.col("w").hash() // 4),
        pl.when(pl.col("y") > 0).then(pl.lit(2**64 - 1, pl.UInt64)).otherwise(1),
    ],
)
def test_the_native_engine_hands_over_what_it_cannot_count(tmp_path, change):
    frame = oracle.predictions(2, ROWS).with_columns(labels.abs().cast(pl.UInt64))
    (frame := frame.with_columns(y=change)).write_parquet(path := tmp_path / "t.parquet")
    check(path, frame, "polars")


def test_long_dictionaries_and_tiny_row_groups(tmp_path):
    frame = oracle.predictions(5, ROWS, 20_000, text=True).with_columns(labels + "-" * 200)
    for rows in (ROWS, 999):
        pq.write_table(frame.to_arrow(), path := tmp_path / "t.parquet", row_group_size=rows)
        check(path, frame, "native", by="g")


def test_a_thousand_small_files(tmp_path, engine):
    frame = oracle.predictions(3, 20_000, text=True)
    for i, part in enumerate(frame.iter_slices(20)):
        part.write_parquet(tmp_path / f"{i:04}.parquet")
    check(tmp_path, frame, by="g", engine=engine)
    frame[:20].cast({"p": pl.Categorical}).select(frame.columns[::-1]).write_parquet(
        tmp_path / "0000.parquet"
    )
    check(tmp_path, frame, by="g", engine=engine)
    frame.drop("p").write_parquet(tmp_path / "0899.parquet")
    with pytest.raises(hm.HitmissError, match=r'0899.parquet: There is no column "p"'):
        hm.evaluate(tmp_path, "y", "p", engine=engine)


@pytest.mark.parametrize("rows", [100, ROWS])
def test_hive_partitions_and_differing_files(tmp_path, engine, rows):
    parts = []
    for i, (day, region) in enumerate(
        [("2027-01-01", "a%20b"), ("2027-01-02", "__HIVE_DEFAULT_PARTITION__")]
    ):
        part = (
            oracle.predictions(i, rows)
            .cast({"y": [pl.Int8, pl.Int64][i]})
            .with_columns(pl.col("y") * 100**i)
        )
        folder = tmp_path / "[x]" / f"day={day}" / f"region={region}"
        folder.mkdir(parents=True)
        part.select(part.columns[:: 1 - 2 * i]).write_parquet(folder / "part.parquet")
        (folder / "_SUCCESS").touch()
        parts.append(
            part.with_columns(
                day=dt.date.fromisoformat(day), region=pl.lit(["a b", None][i], pl.String)
            )
        )
    frame = pl.concat(parts, how="vertical_relaxed")
    check(tmp_path / "[x]", frame, by=["day", "region", "h"], engine=engine)
    check(
        f"{tmp_path}/**/*.parquet",
        frame.filter(region="a b", h=1),
        where="region = 'a b' AND h = 1",
        engine=engine,
    )


@pytest.mark.parametrize("rows", [100, ROWS])
def test_the_file_at_fault_is_named(tmp_path, engine, rows):
    frame = oracle.predictions(4, rows)
    for name in "abcde":
        frame.write_parquet(tmp_path / f"{name}.parquet")
    faults = {
        "negative weight": frame.with_columns(w=-1.0),
        "is String here": frame.cast({"p": pl.String}),
        "holds fractions": frame.with_columns(p=0.5),
    }
    for message, bad in faults.items():
        bad.write_parquet(tmp_path / "d.parquet")
        with pytest.raises(hm.HitmissError, match=f"d.parquet.*{message}"):
            hm.evaluate(tmp_path, "y", "p", weight="w", engine=engine)
    whole = (tmp_path / "a.parquet").read_bytes()
    for broken in (whole[:-20], whole[:4] + bytes(60) + whole[64:]):
        (tmp_path / "d.parquet").write_bytes(broken)
        with pytest.raises(hm.HitmissError, match=r"d\.parquet"):
            hm.evaluate(tmp_path, "y", "p", engine=engine)


@pytest.mark.parametrize("rows", [2000, ROWS])
def test_an_id_column_is_refused(tmp_path, engine, rows):
    frame = pl.DataFrame({"id": np.arange(rows), "y": 1, "p": 1})
    frame.write_parquet(path := tmp_path / "t.parquet")
    for columns in ({"truth": "id"}, {"truth": "y", "by": "id"}):
        with pytest.raises(
            hm.HitmissError, match=r'"id".* more than 1,000 distinct.*--max-distinct'
        ):
            hm.evaluate(path, prediction="p", max_distinct=1000, engine=engine, **columns)
    assert_same(hm.evaluate(path, "id", "p", engine=engine).summary, hm.summary(frame, "id", "p"))


def written(folder, *files):
    for i, columns in enumerate(files):
        pl.DataFrame(columns).write_parquet(folder / f"{i}.parquet")
    return folder


ORDER = pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"]))
BIG = pl.Series([2**62 + i * 1_000_003 for i in range(3000)])


@pytest.mark.parametrize(
    ("files", "by"),
    [
        ([{"y": [2**53 + 1, 2**53], "p": 2.0**53}], None),
        ([{"y": [1], "p": 1, "g": dt.date(2020, 1, 1)}, {"y": [1], "p": 1, "g": None}], "g"),
        ([{"y": [None], "p": 1}, {"y": BIG, "p": BIG}, {"y": BIG.cast(pl.UInt64), "p": BIG}], None),
        ([{"y": ORDER, "p": ORDER}, {"p": ORDER, "y": ORDER}], None),
    ],
)
def test_files_of_odd_types_count_alike(tmp_path, as_if_big, files, by):
    auto, polars = (
        hm.evaluate(written(tmp_path, *files), "y", "p", by=by, matrix=True, engine=engine)
        for engine in ("auto", "polars")
    )
    assert_frame_equal(auto.per_class, polars.per_class)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([{"y": [None, 1, 1], "p": 1, "w": [float("nan"), -1.0, 5.0]}], "negative weight"),
        ([{"y": [None], "p": 1, "w": None}, {"y": [1], "p": 1, "w": "3"}], "must be numbers"),
        (
            [{"y": [x], "p": x, "w": 1.0} for x in (None, "a", 7)],
            r"is Int\d+ here, but String in .*1.parquet",
        ),
    ],
)
def test_a_fault_does_not_hide_behind_missing_values(tmp_path, as_if_big, files, message):
    with pytest.raises(hm.HitmissError, match=message):
        hm.evaluate(written(tmp_path, *files), "y", "p", weight="w")


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_what_the_native_engine_cannot_decode_another_does(tmp_path, encoding):
    frame, path = oracle.predictions(6, ROWS, text=True), tmp_path / "t.parquet"
    pq.write_table(
        frame.to_arrow(), path, use_dictionary=False, column_encoding=dict.fromkeys("yp", encoding)
    )
    check(path, frame, "polars")
    check(path, frame, "sql", matrix=True)


@pytest.mark.parametrize("rows", [100, ROWS])
@pytest.mark.parametrize("plain", ["a", "c"])
def test_an_unrelated_geometry_column(tmp_path, engine, rows, plain):
    frame = oracle.predictions(7, rows)
    frame.write_parquet(other := tmp_path / f"{plain}.parquet")
    duckdb.connect().execute(
        f"COPY (SELECT *, 'POINT(1 2)'::GEOMETRY AS place FROM '{other}') "
        f"TO '{tmp_path}/b.parquet' (geoparquet_version 'V2')"
    )
    check(tmp_path / "b.parquet", frame, by="g", engine=engine)
    check(tmp_path, pl.concat([frame] * 2).filter(h=1), where="h = 1", engine=engine)
    check(tmp_path, pl.concat([frame] * 2), engine=engine)
    scored = hm.evaluate(tmp_path, "y", "p", score="w", positive=2, engine=engine).summary
    assert scored["roc_auc"].item() == pytest.approx(
        frame.select(hm.roc_auc("y", "w", positive=2)).item()
    )


@pytest.mark.parametrize("files", [1, 2])
def test_an_index_beyond_its_dictionary_is_refused(tmp_path, as_if_big, files):
    frame = oracle.predictions(8, 5000, text=True, missing=0)
    for i in range(files):
        pq.write_table(frame[i:].to_arrow(), path := tmp_path / f"{i}.parquet", compression=None)
    whole = path.read_bytes()
    path.write_bytes(whole[:500] + b"\xff" * 20 + whole[520:])
    with pytest.raises(hm.HitmissError, match=path.name):
        hm.evaluate(tmp_path, "y", "p")


@pytest.mark.parametrize(("rows", "engine"), [(200_000, "polars"), (200_001, "native")])
def test_a_fresh_process_imports_only_what_the_size_repays(tmp_path, rows, engine):
    (frame := oracle.predictions(9, rows)).write_parquet(path := tmp_path / "t.parquet")
    script = (
        "import sys, hitmiss as hm; found = hm.evaluate(sys.argv[1]); "
        "print(found.plan.engine, found.summary['accuracy'].item(), "
        "*(x for x in ('pyarrow', 'scipy') if x in sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    counted_by, accuracy, *imported = printed.split()
    assert (counted_by, imported) == (engine, ["pyarrow"] * (engine == "native"))
    assert float(accuracy) == pytest.approx(hm.summary(frame, "y", "p")["accuracy"].item())
