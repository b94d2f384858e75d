"""Which files are the data: each once, in one version, and nothing else."""

import os
from pathlib import Path

import polars as pl
import pytest

import hitmiss as hm
from hitmiss.engines import limits
from tests.oracle import spelled

ROWS = spelled("ab", "aa")
WRITERS = {"parquet": ROWS.write_parquet, "csv": ROWS.write_csv}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        WRITERS.get(path.suffix[1:], Path.touch)(path)


def rows(source):
    return hm.evaluate(source).summary["rows"].item()


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    "source", ["job", "job/**/*.{}", "job/*", "job/*/*.{}", "*/*/*", "./job/**"]
)
def test_unfinished_and_hidden_files_are_skipped(source, kind):
    names = ("_id=1/a", "_id=1/_b", "_temporary/0/a", "_temporary/a", ".staging/a")
    write(*(f"job/{name}.{kind}" for name in names), "job/_SUCCESS")
    assert rows(source.format(kind)) == 2


def test_a_hidden_folder_is_read_if_it_is_asked_for():
    write("_runs/_a/1.csv", "_runs/_b/1.csv", "_runs/_a/_temporary/1.csv")
    assert (rows("_runs/_a"), rows("_runs/_a/**/*.csv"), rows("_runs/_*/*.csv")) == (2, 2, 4)


@pytest.mark.parametrize("folder", ["_temporary", ".ipynb_checkpoints", ".hive-staging_1"])
def test_unfinished_files_that_a_shell_listed_are_refused(folder):
    write(*(names := ["job/a.parquet", f"job/{folder}/0/a.parquet"]))
    for listed in (names, [names[0], f"job/{folder}"]):
        with pytest.raises(hm.HitmissError, match="unfinished output"):
            rows(listed)


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        ("_delta_log/00000000000000000000.json", "Pass that folder alone"),
        ("metadata/00001-a1.metadata.json", "Pass its metadata.json alone"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_the_files_of_a_table_with_a_log_are_refused(log, advice):
    files = ["lake/t/data/day=1/old.parquet", "lake/t/data/day=1/new.parquet"]
    write(*files, f"lake/t/{log}")
    for source in ("lake", "lake/*", "lake/t/data/day=1", "lake/**/*.parquet", files):
        with pytest.raises(hm.HitmissError, match=advice):
            rows(source)
    os.chdir("lake/t/data/day=1")
    with pytest.raises(hm.HitmissError, match=advice):
        rows("*.parquet")
    assert rows("new.parquet") == 2


def test_a_folder_is_read_whole_or_not_at_all():
    write("a.csv", "b.csv.zip")
    with pytest.raises(hm.HitmissError, match="compressed with zip"):
        rows(".")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_reached_twice_counts_once(tmp_path, kind):
    write(name := f"data/a.{kind}")
    Path(f"link.{kind}").symlink_to(name)
    Path("alias").symlink_to("data")
    others = (
        name,
        "data",
        "*/a*",
        tmp_path / name,
        f"link.{kind}",
        f"alias/../alias/a.{kind}",
        (tmp_path / name).as_uri(),
    )
    assert [rows([name, other]) for other in others] == [2] * len(others)
    Path(f"data/b.{kind}").hardlink_to(name)
    assert rows("data") == 4


def test_saved_counts_that_are_reached_twice_count_once():
    hm.count(ROWS).save("counts.parquet")
    assert rows(["counts.parquet", "*.parquet"]) == 2


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("in_place", [True, False])
def test_a_file_that_is_replaced_during_a_run(monkeypatch, engine, kind, in_place):
    def save(scores, path):
        getattr(pl.DataFrame({"y": [0, 1], "s": scores}), f"write_{kind}")(path)

    def check_then_replace(*arguments, check=limits.check):
        check(*arguments)
        save([0.95, 0.1], name if in_place else "next")
        if not in_place:
            Path("next").replace(name)

    save([0.1, 0.9], name := f"t.{kind}")
    os.utime(name, (0, 0))
    monkeypatch.setattr(limits, "check", check_then_replace)
    with pytest.raises(hm.HitmissError, match=f"{name} changed while it was being read"):
        hm.evaluate(name, score="s", positive=1, engine=engine)


def test_a_lazy_frame_that_changes_during_a_run():
    sizes = iter(range(2, 100))
    frame = pl.defer(
        lambda: pl.DataFrame({"y": 1, "s": [0.5] * next(sizes)}),
        schema={"y": pl.Int32, "s": pl.Float64},
    )
    once = hm.evaluate(frame, score="s", positive=1)
    assert once.summary["rows"].item() == once.calibration["rows"].item() == 2
    with pytest.raises(hm.HitmissError, match="changed between one reading and the next"):
        hm.evaluate(frame, score="s", positive=1, ignore_case=True)
