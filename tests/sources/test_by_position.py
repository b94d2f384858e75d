"""Two tables paired row by row."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import accuracy_score

import hitmiss as hm
from tests.oracle import assert_rows

RANDOM, N = np.random.default_rng(3), 90
Y = RANDOM.integers(4, size=N)
ROWS = pl.DataFrame({"y": Y, "p": np.where(RANDOM.random(N) < 0.8, Y, 0), "w": RANDOM.random(N)})
ROWS = ROWS.with_columns(g=pl.int_range(N) % 3, q=pl.col("p").reverse())
TRUTHS, ANSWERS = ROWS.select("y", "w"), ROWS.select("p", "g")


def summary(answers, truths=TRUTHS, **options):
    return hm.evaluate(answers, "y", "p", truth_from=truths, by_position=True, **options).summary


@pytest.mark.parametrize("kinds", ["parquet csv", "ndjson ipc", "polars pandas", "lazy stream"])
def test_two_tables_give_what_one_would(stored, kinds):
    options = {"by": "g", "weight": "w", "where": "g > 0 AND w < 0.8"}
    found = summary(*map(stored, (ANSWERS, TRUTHS), kinds.split(), strict=True), **options)
    assert_frame_equal(found, hm.evaluate(ROWS, "y", "p", **options).summary)


def test_every_engine(engine):
    assert_rows(summary(ANSWERS, engine=engine), [{"accuracy": accuracy_score(Y, ROWS["p"])}])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("folder", ["{}", "part={}"])
def test_big_files_keep_the_order_of_their_list(tmp_path, kind, folder):
    labels = pl.DataFrame({"y": np.random.default_rng(0).integers(50, size=450_000)})
    paths = [tmp_path / folder.format(x) / f"rows.{kind}" for x in "cab"]
    for path, part in zip(paths, labels.iter_slices(200_000), strict=True):
        path.parent.mkdir()
        getattr(part.select(p="y", wide=pl.lit("." * 60)), f"write_{kind}")(path)
    found = summary(paths, labels, by="part" if "=" in folder else None)
    assert (found["rows"].sum(), found["accuracy"].min()) == (len(labels), 1)


def test_two_files_of_one_label_a_line(cli, tmp_path):
    (tmp_path / "pred.txt").write_text("cat\n\ndog\ncat\ndog\n")
    (tmp_path / "gold.txt").write_text("cat\ncat\ndog\n\ndog\n\n")
    command = "report pred.txt --truth-from gold.txt --by-position --no-header --format json"
    [found] = json.loads(cli(*command.split()).stdout)["summary"]
    assert [found[x] for x in ("rows", "unlabelled", "abstained", "accuracy")] == [4, 1, 1, 0.75]


def test_a_row_of_empty_cells_keeps_its_place(stored):
    answers = pl.DataFrame({"p": [None, 1, 2, 3], "g": None})
    truths = pl.DataFrame({"y": [0, 1, 2, None], "w": None})
    found = summary(stored(answers, "csv"), stored(truths, "csv"))
    assert_rows(found, [{"rows": 3, "unlabelled": 1, "accuracy": 2 / 3}])


def test_comparisons_counts_and_leaderboards(stored):
    old, new = (stored(ROWS.select(label=x), "csv") for x in "pq")
    options = {"truth_from": ROWS.select(label="y"), "by_position": True}
    assert_frame_equal(hm.compare(old, candidate_from=new, **options), hm.compare(ROWS, *"ypq"))
    assert hm.evaluate(hm.count(old, **options)).summary.equals(summary(ANSWERS))
    found = hm.leaderboard(ROWS.select("p", "q"), None, ["p", "q"], **options)
    assert_frame_equal(found, hm.leaderboard(ROWS, "y", ["p", "q"]))


def test_truths_that_disagree_name_the_row():
    old, new = (pl.DataFrame({"y": y, "p": 1}) for y in ([1, 0, 1], [1, 1, 1]))
    with pytest.raises(hm.HitmissError, match="The truths disagree for row = 2"):
        hm.compare(old, candidate_from=new, by_position=True)


def test_what_is_refused(stored, tmp_path):
    with pytest.raises(hm.HitmissError, match=r"0.csv\) has 89 and .*1.parquet\) has 90\. If a"):
        summary(stored(ANSWERS[1:], "csv"), stored(TRUTHS, "parquet"), where="g = 0")
    with pytest.raises(hm.HitmissError, match=r"truth table have no order.* a DuckDB relation"):
        summary(ANSWERS, stored(TRUTHS, "relation"))
    with pytest.raises(hm.HitmissError, match="not both"):
        summary(ANSWERS, on="g")
    for number, part in zip((2, 10), ANSWERS.iter_slices(N // 2), strict=True):
        part.write_csv(tmp_path / f"part-{number}.csv")
    with pytest.raises(hm.HitmissError, match=r"part-10.csv would be read before .*part-2.csv"):
        summary(tmp_path / "part-*.csv")
    assert summary([tmp_path / f"part-{x}.csv" for x in (2, 10)]).equals(summary(ANSWERS))
