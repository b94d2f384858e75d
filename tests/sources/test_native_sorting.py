"""The native engine where it sorts keys: for clusters, and for more cells than an array holds."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from hitmiss import jobs
from hitmiss.engines.native import sparse, tallying
from hitmiss.request import Request

ROWS, user = 6000, pl.col("user")


def predictions(classes):
    random = np.random.default_rng(0)
    truth, *guesses = random.integers(0, classes, (3, ROWS))
    given = [np.where(random.random(ROWS) < 0.7, truth, x) for x in guesses]
    frame = pl.DataFrame(dict(zip("ypq", (truth, *given), strict=True))).with_columns(
        g=random.integers(0, 4, ROWS), w=random.random(ROWS), user=random.integers(0, 1500, ROWS)
    )
    return frame.with_columns(
        pl.when(pl.Series(random.random(ROWS) > 0.05)).then(x).alias(x) for x in "ypqg"
    )


@pytest.fixture(params=[1 << 27, 4000], ids=["at once", "in parts"])
def counted(request, tmp_path, as_if_big, monkeypatch):
    """Counts a frame in many batches, checks it against Polars, and gives the engine's name."""
    monkeypatch.setattr("hitmiss.sources.batches.BATCH_ROWS", 500)
    monkeypatch.setattr("hitmiss.sources.batches._SHORT_ROWS", 1)
    monkeypatch.setattr(sparse, "_WAITING_BYTES", request.param)
    monkeypatch.setattr(sparse, "_SORTED_ALONE", 1000)

    def count(frame, **options):
        pq.write_table(frame.to_arrow(), path := tmp_path / "rows.parquet", row_group_size=1000)
        ours, theirs = (
            jobs._run(path, Request("y", matrix=True, engine=x, **options))
            for x in ("auto", "polars")
        )
        assert_frame_equal(ours.tally.table, theirs.tally.table)
        assert ours.tally.classes.equals(theirs.tally.classes)
        for role, rows in ours.tally.arrays().rows_of.items():
            labels = ours.tally.arrays().names()[-1].extend_constant(None, 1)[rows]
            scored = ours.tally.cells["truth"].is_not_null()
            assert labels.filter(scored).equals(ours.tally.cells[role].filter(scored))
        return ours.plan.engine

    return count


@pytest.mark.parametrize(
    "options",
    [
        {"prediction": "p"},
        {"baseline": "p", "candidate": "q", "by": "g"},
        {"baseline": "p", "candidate": "q", "weight": "w"},
    ],
    ids=["one", "groups", "weights"],
)
@pytest.mark.parametrize("layout", ["shuffled", "sorted", "text"])
@pytest.mark.parametrize("classes", [20, 3000])
def test_many_cells(counted, monkeypatch, classes, layout, options):
    frame, sorts, sort = predictions(classes), [], sparse._counted
    monkeypatch.setattr(sparse, "_counted", lambda rows: sorts.append(1) or sort(rows))
    if layout != "shuffled":  # so that the classes come a few at a time
        frame = frame.sort(pl.max_horizontal(*"ypq"))
    if layout == "text":
        frame = frame.cast(dict.fromkeys("ypq", pl.String))
    assert counted(frame, **options) == "native"
    assert bool(sorts) == (classes == 3000)


def test_a_model_that_is_never_wrong(counted):
    frame = predictions(3000).drop_nulls()
    assert counted(frame.with_columns(p="y"), prediction="p", weight="w") == "native"


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(
    "ids",
    [user, user + 2**35, -1 - user, (user + 1) * 2**50, user.cast(pl.Int16), user.cast(pl.String)],
    ids=["small", "large", "negative", "huge", "narrow", "text"],
)
def test_clusters(counted, ids, is_sorted):
    frame = predictions(30).sort("user") if is_sorted else predictions(30)
    frame = frame.with_columns(user=pl.when(pl.col("y").is_not_null()).then(ids))
    assert counted(frame, prediction="p", cluster="user", by="g", weight="w") == "native"


def test_a_cluster_that_is_also_a_group(counted):
    frame = predictions(3).with_columns(user.cast(pl.String))
    assert counted(frame, prediction="p", cluster="user", by="user") == "native"


@pytest.mark.parametrize(
    ("classes", "ids"),
    [(3, pl.when(pl.int_range(ROWS) < ROWS - 1).then(user).otherwise(-1)), (3000, user + 2**35)],
    ids=["a late negative id", "too many bits"],
)
def test_what_is_left_to_the_fallback(counted, classes, ids):
    frame = predictions(classes).with_columns(user=ids)
    assert counted(frame, baseline="p", candidate="q", cluster="user") == "polars"


def test_text_ids_in_memory(monkeypatch):
    monkeypatch.setattr("hitmiss.sources.kinds.frames.FEW_ROWS", 0)
    frame = predictions(3).with_columns(user.cast(pl.String))
    ours, theirs = (hm.evaluate(x, "y", "p", cluster="user") for x in (frame, frame.lazy()))
    assert (ours.plan.engine, theirs.plan.engine) == ("native", "polars")
    assert_frame_equal(ours.counts.table, theirs.counts.table)


def test_too_many_cells_are_refused(tmp_path, as_if_big, monkeypatch):
    monkeypatch.setattr(tallying.limits, "MAX_PAIRS", 100)
    predictions(3000).write_parquet(path := tmp_path / "rows.parquet")
    with pytest.raises(hm.HitmissError, match="more than 100 combinations"):
        hm.count(path, "y", "p")
