"""Counting by cluster. The units are held against a plain group-by of the rows."""

import numpy as np
import polars as pl
import pytest

import hitmiss as hm
from tests import oracle
from tests.conformance import routes
from tests.oracle import assert_same

user = pl.col("user")


def with_users(frame, users=40):
    random = np.random.default_rng(0)
    return frame.with_columns(
        user=random.integers(0, users, len(frame)),
        s=random.random(len(frame)),
        q=pl.col("p").shuffle(0),
    )


FRAME = with_users(oracle.predictions(3, rows=300))


def assert_units(counts, frame=FRAME, weight=None, labels=("y", "p")):
    by, cells = list(counts.how.by), counts.cells.select(counts.how.cell).rows()
    assert len(set(cells)) == len(cells)
    scored = frame.drop_nulls("y").with_columns(amount=weight or pl.lit(1))
    units = scored.sort(*by, "user", nulls_last=True).partition_by(*by, "user")
    expected = np.zeros((len(units), len(cells)))
    for i, rows in enumerate(units):
        for *cell, amount in rows.select(*by, *labels, "amount").rows():
            expected[i, cells.index(tuple(cell))] += amount
    np.testing.assert_allclose(counts.units().toarray(), expected)
    assert counts.units().has_canonical_format
    assert counts.scored_clusters == scored["user"].n_unique()


@pytest.mark.parametrize("weight", [None, "w"])
def test_every_engine(source, weight):
    options = {"by": ["g", "h"], "weight": weight}
    counts = hm.count(**source(FRAME), cluster="user", **options)
    assert counts.how.cluster == "user"
    assert_units(counts, weight=weight)
    for by in (["h"], []):
        assert_units(counts.roll_up(by), weight=weight)
    plain = hm.count(FRAME, **options)
    assert_same(counts.cells.sort(counts.how.cell), plain.cells.sort(counts.how.cell))
    assert_same(counts.by_class().table, plain.by_class().table)


def test_two_predictions(source):
    counts = hm.count(**source(FRAME), baseline="p", candidate="q", by="h", cluster="user")
    assert_units(counts, labels=("y", "p", "q"))


@pytest.mark.parametrize("kind", [*routes.FILES, *routes.IN_MEMORY])
@pytest.mark.parametrize("ids", [user * 10**12, "u" + user.cast(pl.String)], ids=["int", "text"])
def test_every_source(tmp_path, as_if_big, kind, ids):
    frame = FRAME.with_columns(user=ids)
    counts = hm.count(routes.stored(frame, kind, tmp_path, files=2), by="g", cluster="user")
    assert_units(counts, frame)


@pytest.mark.parametrize(
    "ids",
    [
        user / 7,
        user > 20,
        user.cast(pl.Date),
        user.cast(pl.Datetime("ns", "UTC")),
        user.cast(pl.Decimal(20, 2)),
        user.cast(pl.UInt64) + 2**63,
        user.cast(pl.String).cast(pl.Categorical),
        user.cast(pl.String).cast(pl.Binary),
        pl.struct(a=user // 5, b=user % 5),
        pl.concat_list(user // 5, user % 5),
    ],
    ids=range(10),
)
def test_ids_of_any_type(tmp_path, as_if_big, engine, ids):
    (frame := FRAME.with_columns(user=ids)).write_parquet(path := tmp_path / "rows.parquet")
    hm.count(path, cluster="user", engine=engine).save(path := tmp_path / "counts.parquet")
    assert_units(hm.count(path), frame)


def test_a_struct_field_and_an_expression(engine):
    frame = FRAME.select("y", "p", who=pl.struct(id="user"))
    for cluster in ("who.id", pl.col("who").struct["id"] + 1):
        assert_units(hm.count(frame, cluster=cluster, engine=engine))


def test_ids_from_text_keep_leading_zeros_but_not_a_point(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,p,user\n1,1,007\n1,1,7\n1,0, 7\n1.0,0,7.0\n,1,\n")
    (other := tmp_path / "b.csv").write_text("y,p,user\n1,1,7\n1,1,8\n")
    one, two = (hm.count(x, cluster="user") for x in (path, other))
    assert one.units().sum(axis=1).tolist() == [1, 3]
    assert (one + two).units().sum(axis=1).tolist() == [1, 4, 1]


def test_with_scores_and_at_a_threshold(engine):
    frame = FRAME.with_columns(y=(pl.col("y") < 0).cast(pl.Int64))
    cut = frame.with_columns(p=(pl.col("s") >= 0.5).cast(pl.Int64))
    for threshold in (None, 0.5):
        options = {"score": "s", "positive": 1, "threshold": threshold, "engine": engine}
        result = hm.evaluate(frame.drop("p"), "y", cluster="user", **options)
        assert_units(result.counts.decided(), cut)


def test_ignoring_case():
    frame = with_users(oracle.predictions(3, rows=300, text=True))
    mixed = frame.with_columns(
        y=pl.when(pl.col("h") == 0).then(pl.col("y").str.to_uppercase()).otherwise("y")
    )
    assert_units(hm.count(mixed, cluster="user", ignore_case=True), frame)
    assert_units(hm.count(hm.count(mixed, cluster="user"), ignore_case=True), frame)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_user_in_two_shards_is_one_cluster(tmp_path, weight):
    shards = [FRAME.clear(), *FRAME.sort("y").iter_slices(110)]
    shards[1] = shards[1].cast({"user": pl.Int8, "y": pl.Int8, "p": pl.Int8})
    parts = [hm.count(x, by="g", weight=weight, cluster="user") for x in shards]
    for i, part in enumerate(parts):
        part.save(tmp_path / f"{i}.parquet")
    whole = hm.count(FRAME, by="g", weight=weight, cluster="user")
    for total in (sum(parts), hm.count(tmp_path, cluster="user")):
        assert_units(total, weight=weight)
        assert_same(total.table, whole.table)
    assert parts[0].units().shape == (0, 0)


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_a_scored_row_needs_its_cluster(source, tmp_path, missing):
    ids = user if missing is None else user / 2
    fine = FRAME.with_columns(
        pl.when(pl.col("y").is_null()).then(missing).otherwise(x).alias(name)
        for name, x in {"user": ids, "w": pl.col("w")}.items()
    )
    marked = source if missing is None else lambda frame: {"source": frame}
    hm.count(**marked(fine), cluster="user", weight="w").save(path := tmp_path / "counts.parquet")
    assert_units(hm.count(path), weight="w")
    with pytest.raises(hm.HitmissError, match='"user" is missing on a row that has a truth'):
        hm.count(**marked(fine.with_columns(pl.col("y").fill_null(2))), cluster="user")


def test_a_bad_weight_is_refused(source):
    frame = FRAME.with_columns(w=pl.when(user == 3).then(-1.0).otherwise("w"))
    with pytest.raises(hm.HitmissError, match='"w"'):
        hm.count(**source(frame), cluster="user", weight="w")


def test_limits(source, monkeypatch):
    assert_units(hm.count(**source(FRAME), cluster="user", max_distinct=10))
    monkeypatch.setattr("hitmiss.engines.limits.MAX_CLUSTERED", 50)
    with pytest.raises(hm.HitmissError, match="more than 50 combinations of cluster"):
        hm.count(**source(FRAME), cluster="user")


def test_saved_counts_keep_their_cluster():
    clustered, plain = hm.count(FRAME, cluster="user"), hm.count(FRAME)
    for other in (plain, hm.count(FRAME, cluster="h")):
        with pytest.raises(hm.HitmissError, match="differ in cluster"):
            clustered + other
    with pytest.raises(hm.HitmissError, match='counts of "user", not of "h"'):
        hm.evaluate(clustered, cluster="h")
    with pytest.raises(hm.HitmissError, match="have no clusters"):
        hm.evaluate(plain, cluster="user")


def test_the_plan_shows_it():
    result = hm.evaluate(FRAME, cluster="user", matrix=False)
    assert "cluster user" in str(result.plan)
    assert_units(result.counts)
