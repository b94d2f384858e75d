"""A baseline in one table, and a candidate in another."""

import json
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from tests.oracle import assert_rows

RANDOM, N = np.random.default_rng(13), 120
TRUTH = RANDOM.integers(3, size=N)
WIDE = pl.DataFrame(
    {
        "id": np.arange(N) // 2,
        "part": ["a", "b"] * (N // 2),
        "region": RANDOM.choice(["north", "south"], N),
        "y": TRUTH,
        "old": np.where(RANDOM.random(N) < 0.6, TRUTH, 0),
        "new": np.where(RANDOM.random(N) < 0.8, TRUTH, 1),
    }
)
KEY, ROW = ["id", "part"], pl.int_range(pl.len())
# Each table lacks some rows, which in one table would be abstentions.
OLD = WIDE[3:].select(*KEY, "region", "y", pred="old")
NEW = WIDE[:-5].select(*KEY, "region", "y", pred="new").reverse()
TOGETHER = WIDE.with_columns(
    old=pl.when(ROW >= 3).then("old"), new=pl.when(ROW < N - 5).then("new")
)


def changes(old, new, *columns, **options):
    found = hm.compare_in_detail(
        old, *columns, candidate_from=new, metrics="accuracy", **{"on": "id"} | options
    )
    return found.changes.hstack(found.summary.select("baseline", "candidate"))


@pytest.mark.parametrize(
    "kinds", ["parquet csv", "csv ndjson", "polars relation", "pandas ipc", "csv parquet"]
)
def test_two_tables_give_what_one_would(stored, kinds):
    old, new = map(stored, (OLD, NEW), kinds.split(), strict=True)
    found = hm.compare_in_detail(old, candidate_from=new, on=KEY, by="region")
    assert_frame_equal(
        found.summary, hm.compare_in_detail(TOGETHER, "y", "old", "new", by="region").summary
    )
    lacking = TOGETHER.group_by("region").agg(pl.col("new", "old").null_count()).sort("region")
    assert (
        found.changes.select("region", "only_baseline", "only_candidate").rows() == lacking.rows()
    )


def test_every_engine_counts_two_tables(engine):
    found = changes(OLD, NEW, "y", "pred", "pred", on=KEY, engine=engine)
    assert_rows(found, [{"rows": N, "only_baseline": 5, "only_candidate": 3}])


@pytest.mark.parametrize(
    ("old", "new", "more", "rows", "unlabelled"),
    [
        (OLD, NEW.drop("y"), {}, N - 3, 3),
        (OLD.drop("y"), NEW, {}, N - 5, 5),
        (OLD.with_columns(y=None), NEW.rename({"y": "Y"}), {}, N - 5, 5),
        (
            OLD.drop("y"),
            NEW.with_columns(y=9),
            {"truth_from": WIDE[:-1].select(*KEY, "y")},
            N - 1,
            1,
        ),
    ],
)
def test_the_truth_is_wherever_it_is(old, new, more, rows, unlabelled):
    expected = {"rows": rows, "unlabelled": unlabelled, "only_baseline": 5, "only_candidate": 3}
    assert_rows(changes(old, new, on=KEY, **more), [expected])


def test_a_truth_that_neither_model_has_counts_against_both(stored):
    truths = stored(pl.DataFrame({"id": [1, 2, 3, 4], "y": 1}), "csv")
    old, new = (pl.DataFrame({"id": ids, "p": 1}) for ids in ([1, 2, 3], [1.0]))
    expected = {"rows": 4, "baseline": 0.75, "candidate": 0.25, "only_baseline": 2}
    assert_rows(changes(old, new, truth_from=truths, unanswered="miss"), [expected])


def test_columns_are_found_in_their_own_tables():
    old = pl.DataFrame({"id": [1, 2], "label": 1, "mine": [1, 0], "theirs": 0})
    new = pl.DataFrame({"id": [1, 2], "mine": 0, "theirs": 1})
    assert_rows(changes(old, new, "label", "mine", "theirs"), [{"baseline": 0.5, "candidate": 1}])
    assert_rows(changes(old, new, "label", "mine"), [{"baseline": 0.5, "candidate": 0}])
    submission = new.select("id", label="theirs")
    assert_rows(changes(old, submission, "label", "mine", "label"), [{"candidate": 1}])
    with pytest.raises(hm.HitmissError, match=r"Name the baseline column \(--baseline\)"):
        changes(old, new)
    with pytest.raises(hm.HitmissError, match='In the candidate table: There is no column "mine"'):
        changes(old, submission, "label", "mine")


@pytest.mark.parametrize(
    ("where", "rows", "only_baseline"),
    [
        ("day = 1", 3, 1),
        ("sure", 3, 1),  # which the row that the candidate lacks cannot fail
        ("day = 1 AND NOT sure", 2, 1),
        ("day = 2 OR sure", 3, 1),
        ("id > 3", 1, 0),
    ],
)
def test_a_filter_never_excuses_a_missing_row(where, rows, only_baseline):
    old = pl.DataFrame({"id": [1, 2, 3, 4], "y": 1, "p": 1, "day": [1, 1, 1, 2]})
    new = pl.DataFrame({"id": [2, 3, 4], "p": 1, "sure": [True, False, True]})
    found = changes(old, new, where=where, unanswered="miss")
    assert_rows(found, [{"rows": rows, "only_baseline": only_baseline}])


def test_a_filter_chooses_among_each_table_s_rows(stored):
    old = pl.DataFrame({"id": [1, 1, 2, 2], "run": [1, 2] * 2, "y": 1, "p": [0, 1, 0, 1]})
    new = stored(old[:3].with_columns(p=pl.Series([1, 0, 1])), "csv")
    expected = {"rows": 2, "baseline": 1, "candidate": 0, "only_baseline": 1}
    assert_rows(changes(old, new, where="run = 2", unanswered="miss"), [expected])


@pytest.mark.parametrize(
    ("one", "kind", "other", "options", "outcome"),
    [
        ([1, 0], "parquet", [1.0, 0.0], {}, 2),
        ([True, False], "parquet", [1, 0], {}, 2),
        (["1.0", " 0"], "csv", [1, 0], {}, 2),
        (["TRUE", "false"], "csv", [True, False], {}, 2),
        ([math.nan, 0.0], "parquet", [1, None], {}, 2),
        (["NA", " "], "csv", [1.0, math.nan], {"nulls": "NA"}, 1),
        (["Cat", "dog"], "csv", ["cat", "DOG"], {"ignore_case": True}, 2),
        (["Cat", "dog"], "parquet", ["cat", "DOG"], {"ignore_case": True}, 2),
        (["a", "Cat"], "parquet", ["a", "cat"], {}, "If they are one class, give --ignore-case"),
        ([1, 0], "parquet", [1, 1], {}, 'for id = 2: "[01]" in the baseline .* "[01]" in the'),
        (["1.0", "01"], "csv", [1, 1], {}, "The truths disagree for id = 2"),
        (["1", "0"], "parquet", [1, 0], {}, "text and the other is numbers"),
    ],
)
@pytest.mark.parametrize("swapped", [False, True])
def test_truths_agree_by_the_label_rules(stored, one, kind, other, options, outcome, swapped):
    tables = [
        stored(pl.DataFrame({"id": [1, 2], "y": y, "p": None}), x)
        for y, x in ((one, kind), (other, "polars"))
    ]
    tables = tables[:: -1 if swapped else 1]
    if not isinstance(outcome, str):
        assert_rows(changes(*tables, **options), [{"rows": outcome}])
    else:
        with pytest.raises(hm.HitmissError, match=outcome):
            changes(*tables, **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([1, 2, 2], [1, 2], r"Duplicate key in the baseline table \(.*csv\): id = 2"),
        ([1, 2], [1, 3, 3], "Duplicate key in the candidate table .*: id = 3"),
        ([1] * 50_000, [1] * 50_000, "Duplicate key in the baseline table"),
        ([1], [2], "No key is in both tables: the baseline .* id = 1, and the candidate .* id = 2"),
        (["1", "007"], ["1", "7"], "differ only in spelling"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_keys_that_cannot_pair_rows_are_an_error(stored, old, new, message):
    tables = (stored(pl.DataFrame({"id": x, "y": 1, "p": 1}), "csv") for x in (old, new))
    with pytest.raises(hm.HitmissError, match=message):
        changes(*tables)


def test_what_cannot_be_a_second_table(stored):
    path = stored(OLD, "parquet")
    with pytest.raises(hm.HitmissError, match="cannot differ"):
        changes(path, str(path), on=KEY)
    with pytest.raises(hm.HitmissError, match="candidate table holds counts"):
        changes(path, hm.count(NEW), on=KEY)
    with pytest.raises(hm.HitmissError, match="with --on"):
        changes(OLD, NEW, on=None)


def test_the_command_shows_the_rows_that_one_table_has(cli):
    OLD.write_parquet("a.parquet")
    NEW.write_csv("b.csv")
    command = ("compare", "a.parquet", "--candidate-from=b.csv", "--on=id", "--on=part")
    [found] = json.loads(cli(*command, "--format=json").stdout)["changes"]
    assert (found["only_baseline"], found["only_candidate"]) == (5, 3)
    assert "5 only in the baseline, 3 only in the candidate" in cli(*command).stdout
    assert "Parquet joined to CSV" in cli(*command, "--explain").stdout
    assert cli(*command, "--output=b.csv").exit_code == 2


@pytest.mark.parametrize("labels", [(), ("pred",)])
def test_scores_weights_and_clusters_in_two_tables(stored, labels):
    random = np.random.default_rng(0)
    s, t = (pl.Series((TRUTH == 1) * skill + random.random(N)) / 2 for skill in (0.3, 0.6))
    both = WIDE.with_columns(s=s, t=pl.when(ROW > 0).then(t), w=ROW % 3 + 0.5)
    old = both.select(*KEY, "y", "w", "s", pred="old")
    new = stored(both[1:].select(*KEY, "w", s="t", pred="new"), "csv")
    options = {"positive": 1, "weight": "w", "cluster": "id", "baseline_score": "s"}
    columns = ("old", pl.when(ROW > 0).then("new")) if labels else ()
    assert_frame_equal(
        hm.compare(old, "y", *labels, candidate_from=new, on=KEY, **options),
        hm.compare(both, "y", *columns, candidate_score="t", **options),
    )


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_truths_agree_once_they_are_relabelled(stored, kind):
    old = pl.DataFrame({"id": [1, 2], "y": ["Y", "no"], "p": "yes", "model": "old"})
    new = pl.DataFrame({"id": [1, 2], "y": ["yes", "no"], "p": ["Y", "no"], "model": "new"})
    options = {"on": "id", "relabel": {"Y": "yes"}}
    found = changes(stored(old, kind), new, **options)
    assert_rows(found, [{"baseline": 0.5, "candidate": 1}])
    board = hm.leaderboard(stored(pl.concat([old, new]), kind), model="model", **options)
    assert board["accuracy"].to_list() == [1, 0.5]


def test_a_connection_cannot_hold_a_frame():
    connection = duckdb.connect()
    connection.sql("CREATE TABLE t AS SELECT 1 AS id, 1 AS p")
    with pytest.raises(hm.HitmissError, match="a name or a query"):
        hm.evaluate("t", connection=connection, truth_from=pl.DataFrame({"id": 1, "y": 1}), on="id")
