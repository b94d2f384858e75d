"""Delta and Iceberg tables."""

import datetime as dt
import json
import shutil
import sys
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from hitmiss.sources.workspace import Workspace
from tests import lakes, oracle

FRAME = oracle.predictions(0, text=True).with_row_index("id").cast({"id": pl.Int64})
OLD = oracle.predictions(1, text=True).with_columns(id=FRAME["id"]).select(FRAME.columns)


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch, as_if_big):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def catalog(tmp_path):
    yield (made := lakes.catalog(tmp_path))
    made.close()


@pytest.fixture
def check(monkeypatch):
    """Every engine finds these rows: in the data files if `plain`, and otherwise in a copy."""
    made, path = [], Workspace.path
    monkeypatch.setattr(Workspace, "path", lambda work, end: made.append(end) or path(work, end))

    def check(source, rows, *, plain, by=("g",)):
        expected = hm.per_class(rows, "y", "p", by=by, weight="w")
        for engine in ("auto", "polars", "duckdb"):
            made.clear()
            found = hm.evaluate(source, "y", "p", by=by, weight="w", engine=engine)
            assert_frame_equal(found.per_class, expected)
            if engine == "auto":
                assert (found.plan.engine == "native") == plain
                assert (".parquet" not in made) == plain

    return check


def test_delta_counts_only_its_current_version(check):
    lakes.delta("t", OLD)
    lakes.delta("t", FRAME[:70], mode="overwrite")
    table = lakes.delta("t", FRAME[70:], mode="append")
    table.delete("id < 10")
    table.create_checkpoint()
    table.update(new_values={"p": "2c"}, predicate="id > 110")
    rows = FRAME[10:].with_columns(p=pl.when(pl.col("id") > 110).then(pl.lit("2c")).otherwise("p"))
    check("t", rows, plain=True)
    for source in (table, Path("t"), ["t/"], Path("t").absolute().as_uri()):
        oracle.assert_same(hm.evaluate(source).summary, hm.summary(rows, "y", "p"))
    table.load_as_version(0)
    check(table, OLD, plain=True)
    table.load_as_version(4)
    table.delete()
    assert hm.evaluate("t").summary["rows"].item() == 0


@pytest.mark.parametrize(
    "values",
    [
        ["007", "7", None, "NULL", "a/b=%41 *é"],
        [1, -2, None],
        [True, False],
        [dt.date(2027, 1, 2), None],
    ],
    ids=repr,
)
def test_delta_partitions_have_the_values_and_types_of_the_log(check, values):
    rows = FRAME.with_columns(g=pl.Series(values).gather(FRAME["id"] % len(values)))
    lakes.delta("run=1/t x", rows, partition_by=["g", "h"])
    check("run=1/t x", rows, plain=True, by=["g", "h"])
    found = hm.evaluate("run=1/t x", where="h = 1").summary
    oracle.assert_same(found, hm.summary(rows.filter(h=1), "y", "p"))


@pytest.mark.parametrize("plain", [True, False])
def test_an_empty_delta_partition_is_null(check, plain):
    rows = FRAME.with_columns(g=pl.Series(["a", "", None]).gather(FRAME["id"] % 3))
    settings = {} if plain else {"delta.columnMapping.mode": "name"}
    lakes.delta("t", rows, partition_by="g", configuration=settings)
    check("t", rows.with_columns(pl.col("g").replace("", None)), plain=plain)


def test_delta_partitioned_by_its_truth():
    lakes.delta("t", FRAME, partition_by="y")
    oracle.assert_same(hm.evaluate("t").summary, hm.summary(FRAME, "y", "p"))


@pytest.mark.parametrize("lacking", ["g", "p"])
def test_a_column_that_delta_added_is_null_in_older_rows(check, lacking):
    lakes.delta("t", FRAME[:50].drop(lacking))
    lakes.delta("t", FRAME[50:], mode="append", schema_mode="merge")
    rows = FRAME.with_columns(pl.when(pl.col("id") >= 50).then(lacking))
    check("t", rows, plain=False)
    if lacking == "g":
        check("t", rows, plain=True, by=[])


def test_delta_deletion_vectors(check):
    lakes.delta("t", FRAME, configuration={"delta.enableDeletionVectors": "true"})
    check("t", FRAME, plain=True)
    lakes.delta_deletion_vector("t", gone := [0, 3, *range(50, 90)])
    check("t", FRAME.filter(~pl.col("id").is_in(gone)), plain=False)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_column_mapping(check, mode):
    lakes.delta("t", FRAME, partition_by="g", configuration={"delta.columnMapping.mode": mode})
    check("t", FRAME, plain=False)


def test_delta_columns_that_swapped_names(check):
    """A table that turns on column mapping keeps its first names in its files."""
    lakes.delta("t", FRAME)
    [about], swap = lakes.delta_actions("t", "metaData"), {"y": "p", "p": "y"}
    schema = json.loads(about["schemaString"])
    for i, field in enumerate(schema["fields"], 1):
        name = field["name"]
        mapping = {"delta.columnMapping.id": i, "delta.columnMapping.physicalName": name}
        field |= {"name": swap.get(name, name), "metadata": mapping}
    settings = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": str(i)}
    about |= {"schemaString": json.dumps(schema), "configuration": settings}
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    lakes.delta_commit("t", {"protocol": protocol}, {"metaData": about})
    check("t", FRAME.rename(swap), plain=False)


@pytest.mark.parametrize(
    "protocol",
    [
        {"minReaderVersion": 3, "readerFeatures": ["future"], "writerFeatures": ["future"]},
        {"minReaderVersion": 4},
    ],
)
def test_a_delta_feature_of_the_future_is_refused(protocol):
    lakes.delta("t", FRAME)
    writer = 7 if "writerFeatures" in protocol else 2
    lakes.delta_commit("t", {"protocol": protocol | {"minWriterVersion": writer}})
    with pytest.raises(hm.HitmissError, match="Cannot read this as a Delta table"):
        hm.evaluate("t")


def test_two_versions_of_a_delta_table_compare():
    old = lakes.delta("t", FRAME)
    lakes.delta("t", FRAME.with_columns(p="y"), mode="overwrite")
    found = hm.compare(old, "y", "p", candidate_from="t", on="id", metrics="accuracy")
    assert found["baseline"].item() < found["candidate"].item() == 1


def test_iceberg_counts_only_its_current_snapshot(catalog, check):
    table = lakes.iceberg(catalog, OLD, partition="g")
    first = table.metadata_location
    table.overwrite(FRAME.to_arrow())
    table.delete("id < 10")
    check(table, FRAME[10:], plain=True)
    check(table.metadata_location, FRAME[10:], plain=True)
    check(Path(first.removeprefix("file://")).relative_to(Path.cwd()), OLD, plain=True)
    table.delete()
    assert hm.evaluate(table).summary["rows"].item() == 0


def test_iceberg_position_deletes(catalog, check):
    table = lakes.iceberg(catalog, FRAME)
    lakes.iceberg_deletes(table, positions=(gone := [0, 3, *range(50, 90)]))
    check(table, FRAME.filter(~pl.col("id").is_in(gone)), plain=False)


def test_iceberg_equality_deletes_are_refused(catalog):
    table = lakes.iceberg(catalog, FRAME)
    lakes.iceberg_deletes(table, equal=FRAME[:5].select("id"))
    with pytest.raises(hm.HitmissError, match="equality deletes"):
        hm.evaluate(table)


def test_iceberg_columns_go_by_their_ids(catalog, check):
    table = lakes.iceberg(catalog, FRAME)
    table.update_schema().delete_column("h").commit()
    check(table, FRAME, plain=True)
    with pytest.raises(hm.HitmissError, match=r'"h" not found'):
        hm.evaluate(table, where="h = 1")
    table.update_schema().union_by_name(pa.schema({"h": pa.int64()})).commit()
    check(table, FRAME.with_columns(h=pl.lit(None, pl.Int64)), plain=False, by=["h"])
    table = lakes.iceberg(catalog, FRAME, name="swapped")
    for old, new in (("y", "x"), ("p", "y"), ("x", "p")):
        table.update_schema().rename_column(old, new).commit()
    check(table, FRAME.rename({"y": "p", "p": "y"}), plain=False)


def test_an_iceberg_folder_is_read_only_if_it_says_which_version_is_current(catalog, check):
    table = lakes.iceberg(catalog, OLD)
    versions = [table.metadata_location]
    table.overwrite(FRAME.to_arrow())
    versions.append(table.metadata_location)
    catalog.drop_table("ns.t")
    table = catalog.register_table("ns.t", versions[0])  # as if the last commit had failed
    with pytest.raises(hm.HitmissError, match=r"catalog knows its current version.*/00002-"):
        hm.evaluate("ns/t")
    check(table, OLD, plain=True)

    (folder := Path("hadoop/metadata")).mkdir(parents=True)
    for number, version in zip((9, 10), versions, strict=True):
        shutil.copy(version.removeprefix("file://"), folder / f"v{number}.metadata.json")
    (folder / "version-hint.text").write_text("9")  # which is written after the commit, if at all
    check("hadoop", FRAME, plain=True)


@pytest.fixture(params=["delta", "iceberg"])
def stored(request):
    """From a frame to the path of a table that once held other rows."""

    def stored(frame):
        if request.param == "delta":
            lakes.delta("t", frame.reverse().head(3))
            lakes.delta("t", frame, mode="overwrite")
            return "t"
        table = lakes.iceberg(request.getfixturevalue("catalog"), frame.reverse().head(3))
        table.overwrite(frame.to_arrow())
        return table.metadata_location

    return stored


def test_nan_is_seen_though_statistics_leave_it_out(stored, engine):
    path = stored(pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.1, float("nan"), 0.2]}))
    options = {"score": "s", "positive": 1, "threshold": 0.5, "engine": engine}
    assert hm.evaluate(path, **options).summary.select("abstained", "accuracy").row(0) == (1, 0.75)
    for where in ("isnan(s)", "s > 2", pl.col("s").is_nan(), pl.col("s") > 2):
        assert hm.evaluate(path, where=where, **options).summary["rows"].item() == 1


def test_the_command_line_and_a_join(stored, cli):
    path = stored(FRAME)
    FRAME.select("id", answer="p").write_csv("answers.csv")
    joined = ["answers.csv", "--prediction", "answer", "--truth-from", path, "--on", "id"]
    for arguments in ([path], joined):
        result = cli("report", *arguments, "--truth", "y", "--format", "json")
        oracle.assert_rows(hm.summary(FRAME, "y", "p"), json.loads(result.stdout)["summary"])


def test_struct_fields_time_buckets_and_a_leaderboard(stored):
    times = (pl.col("id") * 3_600_000_000).cast(pl.Datetime("us", "UTC"))
    rows = FRAME.with_columns(out=pl.struct(q=pl.col("p").reverse()), at=times)
    path = stored(rows)
    for job in (
        lambda x: hm.evaluate(x, "y", "p", by="at:day").summary,
        lambda x: hm.leaderboard(x, "y", ["p", "out.q"]),
    ):
        assert_frame_equal(job(path), job(rows))


def test_a_missing_file_or_library_is_named(stored, monkeypatch):
    path = stored(FRAME)
    for file in Path().glob("**/*.parquet"):
        file.unlink()
    with pytest.raises(hm.HitmissError, match=r"\.parquet"):
        hm.evaluate(path)
    for module in ("deltalake", "pyiceberg.table"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(hm.HitmissError, match=r'pip install "hitmiss\[(delta|iceberg)\]"'):
        hm.evaluate(path)


def test_table_is_refused_where_there_is_none_to_choose(catalog):
    FRAME.write_parquet("t.parquet")
    for source in (lakes.delta("t", FRAME), "t", lakes.iceberg(catalog, FRAME), "t.parquet", FRAME):
        with pytest.raises(hm.HitmissError, match=r"table \(--table\) chooses among"):
            hm.evaluate(source, table="other")
