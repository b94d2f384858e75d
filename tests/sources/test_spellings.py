"""One group or cluster, which two files or tables spell differently."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm

RANDOM, N = np.random.default_rng(3), 240
TRUTH = RANDOM.integers(2, size=N)
ROWS = pl.DataFrame(
    {
        "id": np.arange(N),
        "y": TRUTH,
        "old": np.where(RANDOM.random(N) < 0.7, TRUTH, 0),
        "new": np.where(RANDOM.random(N) < 0.8, TRUTH, 1),
        "s": RANDOM.random(N),
        "g": np.arange(N) % 2,
        "user": np.arange(N) % 40,
    }
)
FLOATS = ROWS.cast({"g": pl.Float64, "user": pl.Float64})


@pytest.fixture
def stored(tmp_path):
    def store(frame, kind="csv"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        getattr(frame, f"write_{kind}")(path)
        return path

    return store


@pytest.mark.parametrize("kind", ["csv", "ndjson"])
def test_whole_numbers_with_and_without_a_point(stored, engine, kind):
    files, both = [stored(ROWS, kind), stored(FLOATS, kind)], pl.concat([ROWS, ROWS])
    options = {"by": "g", "cluster": "user", "engine": engine}
    parts = [hm.count(x, "y", "old", **options) for x in files]
    for counts in (hm.count(files, "y", "old", **options), sum(parts)):
        assert counts.scored_clusters == 40
        assert_frame_equal(counts.table, hm.count(both, "y", "old", **options).table)
    options |= {"score": "s", "positive": 1, "metrics": "roc_auc", "confidence": 0.95}
    assert_frame_equal(*(hm.evaluate(x, "y", **options).summary for x in (files, both)))


@pytest.mark.parametrize(
    ("one", "other", "groups"),
    [
        (["7", "007"], ["7.0", "7.00"], {"007": 1, "7": 3}),
        (["1.0", "1.1"], ["1.0", "1.10"], {"1.0": 2, "1.1": 1, "1.10": 1}),
        (["True", "False"], ["true", "false"], {"false": 2, "true": 2}),
        (["True", "Cat"], ["True", "cat"], {"Cat": 1, "True": 2, "cat": 1}),
    ],
)
def test_a_group_is_respelled_only_to_keep_it_whole(stored, one, other, groups):
    files = [stored(pl.DataFrame({"y": 1, "p": 1, "g": x})) for x in (one, other)]
    for source in (files, sum(hm.count(x, by="g") for x in files)):
        assert dict(hm.evaluate(source, by="g").summary.select("g", "rows").rows()) == groups


def test_ids_held_as_text_merge_with_those_of_a_text_file(stored):
    shards = [FLOATS.cast({"user": pl.String}), stored(FLOATS)]
    assert sum(hm.count(x, "y", "old", cluster="user") for x in shards).scored_clusters == 40


def test_folders_with_and_without_a_point(tmp_path):
    for name in ("g=7", "g=7.0"):
        (tmp_path / name).mkdir()
        ROWS.select("y", p="old").write_parquet(tmp_path / name / "a.parquet")
    assert hm.evaluate(tmp_path, by="g").summary.select("g", "rows").rows() == [(7, 2 * N)]


@pytest.mark.parametrize("kinds", ["csv parquet", "parquet csv", "csv csv", "parquet parquet"])
@pytest.mark.parametrize("tables", [(ROWS, FLOATS), (FLOATS, ROWS)], ids=["ints", "floats"])
def test_a_cluster_and_a_group_in_both_tables(stored, engine, kinds, tables):
    options = {"by": "g", "cluster": "user", "metrics": "accuracy", "engine": engine}
    old, new = map(stored, (tables[0][60:], tables[1]), kinds.split(), strict=True)
    found = hm.compare(old, "y", "old", "new", candidate_from=new, on="id", **options)
    together = ROWS.with_columns(old=pl.when(pl.col("id") >= 60).then("old"))
    expected = hm.compare(together, "y", "old", "new", **options)
    assert_frame_equal(found, expected, check_dtypes=False)


def groups_of(stored, one, other, kinds, **options):
    """`one` has the groups of the first keys, and `other` those of all the keys."""
    answers = pl.DataFrame({"p": 1, "g": one}).with_row_index("id")
    truths = pl.DataFrame({"y": 1, "g": other}).with_row_index("id")
    answers, truths = map(stored, (answers, truths), kinds.split(), strict=True)
    found = hm.evaluate(answers, truth_from=truths, on="id", by="g", unanswered="miss", **options)
    return dict(found.summary.select("g", "rows").rows())


NOON = datetime(2027, 1, 31, 12)


@pytest.mark.parametrize(
    ("one", "other", "kinds", "sizes"),
    [
        (["True", "False"], [True, False, True], "csv parquet", [1, 2]),
        ([True, False], ["True", "False", "True"], "parquet csv", [1, 2]),
        (["1.50"], [1.5, 1.5], "csv parquet", [2]),
        (["2027-01-31T12:00:00.000"], [NOON, NOON], "csv parquet", [2]),
        ([NOON.date()], ["2027-01-31"] * 2, "parquet csv", [2]),
        (pl.Series([1], dtype=pl.Int8), [1, 1, 300], "parquet csv", [2, 1]),
        (pl.Series(["a"], dtype=pl.Enum(["a"])), ["a", "a", "b"], "parquet parquet", [2, 1]),
        ([None], ["a", "a"], "parquet parquet", [2]),
        ([1, 2], ["x1", "x2"], "parquet csv", [1, 1]),
        (["x1", "x2"], [1, 2], "csv parquet", [1, 1]),
        ([2**60, 2**60 + 1], [0.5, 0.5], "parquet parquet", [1, 1]),
    ],
)
def test_groups_of_two_types(stored, engine, one, other, kinds, sizes):
    assert list(groups_of(stored, one, other, kinds, engine=engine).values()) == sizes


@pytest.mark.parametrize(
    ("one", "other", "kinds", "message"),
    [
        ([1], [1, 1.5], "parquet csv", 'The column "g" is "1.5" in one table'),
        ([1], ["1", "x1"], "parquet csv", 'The column "g" is "x1" in one table'),
        (["007"], [7, 7], "csv parquet", 'The column "g" is "007" in one table'),
        ([1], ["1", "1.5"], "parquet parquet", "text and the other is numbers"),
        (pl.Series([0.1], dtype=pl.Float32), [0.1, 0.1], "parquet parquet", 'The column "g" is'),
        ([date(2027, 1, 31)], [NOON, NOON], "parquet parquet", "Cast one of them"),
    ],
)
def test_groups_that_cannot_agree(stored, engine, one, other, kinds, message):
    one, other = (pl.Series(x, strict=False) for x in (one, other))
    with pytest.raises(hm.HitmissError, match=message):
        groups_of(stored, one, other, kinds, engine=engine)


def test_a_filter_does_not_round_the_second_table(stored):
    answers, truths = pl.DataFrame({"id": [0], "p": 1, "g": 2}), {"id": [0, 1], "y": 1}
    truths = stored(pl.DataFrame(truths | {"g": [2.0, 1.5]}))
    with pytest.raises(hm.HitmissError, match=r'The column "g" is "1\.5"'):
        hm.evaluate(answers, truth_from=truths, on="id", where="g = '2'")


def test_a_long_table_in_a_file_for_each_model(stored, engine):
    files = [
        stored(table.select("id", "y", "g", "user", model=pl.lit(name), p=name))
        for table, name in ((ROWS, "old"), (FLOATS, "new"))
    ]
    options = {"by": "g", "cluster": "user", "engine": engine}
    assert_frame_equal(
        hm.leaderboard(files, model="model", on="id", **options),
        hm.leaderboard(ROWS, "y", ["new", "old"], **options),
    )
