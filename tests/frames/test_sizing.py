"""Which way the lazy verbs count a table, and that every way gives the same answer."""

import io
import re

import polars as pl
import pytest

import hitmiss as hm
from hitmiss.frames import sizing
from tests import oracle

FRAME = oracle.predictions(0)  # with nulls: 6 truths, 6 predictions and 3 groups
PAIRS = 6 * 6 * 3


@pytest.fixture
def counted(monkeypatch):
    """The query that counts a verb's rows, which is a query of its own if they were sampled."""
    queries, cheaper = [], sizing.cheaper

    def noted(build):
        return lambda rows: queries.append(build(rows)) or queries[-1]

    def spy(rows, keys, by_pairs, flat):
        return cheaper(rows, keys, noted(by_pairs), noted(flat))

    def of(query):
        if "PYTHON" not in (plan := query.explain()) or "UNPIVOT" in plan:
            return query
        query.collect()
        return queries[-1]

    monkeypatch.setattr("hitmiss.frames.counting.cheaper", spy)
    return of


@pytest.fixture
def route(counted):
    def of(query):
        inner = counted(query)
        return "sampled " * (inner is not query) + (
            "flat" if "UNPIVOT" in inner.explain() else "pairs"
        )

    return of


@pytest.fixture
def path(tmp_path):
    FRAME.write_parquet(path := tmp_path / "t.parquet")
    return path


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(sizing, "SMALL_BYTES", 0)


@pytest.fixture(params=["pairs", "sampled pairs", "sampled flat"])
def way(request, monkeypatch):
    if "sampled" in request.param:
        request.getfixturevalue("large")
    if "flat" in request.param:
        monkeypatch.setattr(sizing, "FEW_PAIRS", 0)
    return request.param


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("by", [[], ["g", "h"]])
@pytest.mark.parametrize("labels", [None, [-4, 2, 99]])
def test_every_way_agrees_with_scikit_learn(path, route, way, by, weight, labels):
    options = {"by": by, "weight": weight, "labels": labels}
    for verb, expected, metrics in (
        (hm.per_class, oracle.per_class, ["recall", "npv"]),
        (hm.summary, oracle.summary, ["mcc", "f1_macro"]),
    ):
        query = verb(pl.scan_parquet(path), "y", "p", metrics=metrics, **options)
        assert route(query) == way
        oracle.assert_rows(found := query.collect(), expected(FRAME, **options), found.columns)
        assert query.collect_schema() == found.schema


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize(("size", "slices"), [(50, 3), (60, 3), (120, 2), (121, 1)])
@pytest.mark.parametrize("weight", [None, "w"])
def test_many_classes_are_counted_a_slice_at_a_time(path, monkeypatch, size, slices, weight):
    taken, slice_ = [], pl.LazyFrame.slice
    monkeypatch.setattr(sizing, "FEW_PAIRS", 0)
    monkeypatch.setattr(sizing, "SLICE_ROWS", size)
    query = hm.summary(pl.scan_parquet(path), "y", "p", by="g", weight=weight, metrics="mcc")
    monkeypatch.setattr(pl.LazyFrame, "slice", lambda *x: taken.append(x[-1]) or slice_(*x))
    found = query.collect()
    oracle.assert_rows(found, oracle.summary(FRAME, ["g"], weight), found.columns)
    assert taken.count(size) == slices


def test_the_limits(path, route, monkeypatch):
    size = len(FRAME) * (8 + 8 + 16)
    for small, few, expected in (
        (size, 0, "pairs"),
        (size - 1, PAIRS, "sampled pairs"),
        (size - 1, PAIRS - 1, "sampled flat"),
    ):
        monkeypatch.setattr(sizing, "SMALL_BYTES", small)
        monkeypatch.setattr(sizing, "FEW_PAIRS", few)
        assert route(hm.per_class(pl.scan_parquet(path), "y", "p", by="g")) == expected


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (lambda rows: rows.with_columns(p=pl.col("p") + 0), "sampled pairs"),
        (lambda _: FRAME.lazy(), "pairs"),
        (lambda rows: rows.filter(pl.col("w") >= 0), "flat"),
        (lambda rows: rows.with_columns(p=pl.col("p").first().over("g", "h", "w", "p")), "flat"),
        (lambda rows: rows.select(pl.col("y", "p").repeat_by(1).explode()), "flat"),
        (lambda rows: rows.sort("w"), "flat"),
        (lambda rows: rows.join(pl.LazyFrame({"h": [0]}), on="h", how="left"), "flat"),
        (lambda _: pl.scan_csv(io.BytesIO(FRAME.write_csv().encode())), "flat"),
        (lambda _: pl.defer(lambda: FRAME, schema=FRAME.schema), "flat"),
    ],
)
def test_only_a_table_whose_first_rows_are_cheap_is_sampled(path, route, before, expected):
    query = hm.per_class(before(pl.scan_parquet(path)), "y", "p")
    assert route(query) == expected
    oracle.assert_same(query.collect(), hm.per_class(FRAME, "y", "p"))


def test_no_row_is_read_before_the_query_runs(path, way):
    query = hm.per_class(pl.scan_parquet(path), "y", "p", by="g")
    path.unlink()
    assert "recall" in query.collect_schema()
    with pytest.raises(FileNotFoundError):
        query.collect()


def test_the_result_is_an_ordinary_query(path, counted, way):
    query = hm.summary(pl.scan_parquet(path), "y", "p", by="g")
    north = query.filter(pl.col("g") == "north").select("rows")
    assert re.search(r"PROJECT [23]/5 COLUMNS", counted(north).explain())
    assert north.collect().item() == FRAME.filter(g="north")["y"].count()
    assert query.select(pl.len()).collect().item() == 3
    copy = pl.LazyFrame.deserialize(io.BytesIO(query.serialize()))
    oracle.assert_same(copy.collect(engine="in-memory"), query.collect())


@pytest.mark.parametrize("verb", [hm.summary, hm.per_class])
def test_one_result_can_be_filtered_in_several_ways(path, way, verb):
    query, whole = verb(pl.scan_parquet(path), "y", "p", by="g"), verb(FRAME, "y", "p", by="g")
    parts = [query.filter(g="north"), query.filter(g="south"), query]
    expected = [whole.filter(g="north"), whole.filter(g="south"), whole]
    oracle.assert_same(pl.concat(parts).collect(), pl.concat(expected))
    for found, wanted in zip(pl.collect_all(parts), expected, strict=True):
        oracle.assert_same(found, wanted)


@pytest.mark.parametrize("labels", [None, [2]])
def test_one_pipeline_reads_and_counts_the_rows(path, counted, way, labels):
    query = hm.summary(pl.scan_parquet(path), "y", "p", by="g", weight="w", labels=labels)
    plan = counted(query).show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    names = dict(re.findall(r'(\d+) \[label="([\w-]+)', plan))
    edges = dict(re.findall(r"(\d+) -> (\d+)", plan))
    [node] = (node for node, name in names.items() if name == "multi-scan")
    while names[node := edges[node]] != "group-by":
        assert names[node] not in ("multiplexer", "in-memory-map")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": "w"}, "holds fractions"),
        ({"prediction": "p", "weight": -pl.col("w")}, "weight"),
    ],
)
def test_every_way_checks_its_input(path, way, options, message):
    with pytest.raises(pl.exceptions.InvalidOperationError, match=f"hitmiss: .*{message}"):
        hm.summary(pl.scan_parquet(path), "y", by="g", **options).select("rows").collect()
