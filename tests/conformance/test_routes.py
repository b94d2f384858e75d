"""No result depends on the route: on the engine, the size, the format or the writer."""

import math
from concurrent.futures import ThreadPoolExecutor
from random import Random
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from hitmiss.engines.native import counter
from tests import oracle
from tests.conformance import routes
from tests.oracle import AVERAGED, BETA, OVERALL, assert_rows

ENGINES = {"native": "auto", "polars": "polars", "sql": "duckdb"}


def with_nan(frame):
    """Half of the missing labels are NaN."""
    is_nan = pl.int_range(pl.len()) % 2 == 0
    return frame.with_columns(
        pl.col("y", "p").cast(pl.Float64).fill_null(pl.when(is_nan).then(math.nan))
    )


def check(result, frame, **options):
    """Against the verbs, which test_agreement.py holds to scikit-learn."""
    for verb in ("summary", "per_class"):
        expected = getattr(hm, verb)(frame, "y", "p", **options)
        assert_frame_equal(getattr(result, verb).select(expected.columns), expected, rel_tol=1e-10)


def has_pairs(result):
    return result.counts.how.layout == "pairs"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("writer", routes.PARQUET)
@pytest.mark.parametrize("labels", ["integers", "floats", "text"])
def test_every_engine_on_every_writers_parquet(tmp_path, as_if_big, engine, writer, labels):
    frame = oracle.predictions(0, text=labels == "text")
    source = routes.stored(with_nan(frame) if labels == "floats" else frame, writer, tmp_path)
    names, options = [*OVERALL, *AVERAGED], {"by": ["g", "h"], "weight": "w"}
    result = hm.evaluate(source, engine=ENGINES[engine], metrics=names, beta=BETA, **options)
    assert result.plan.engine == engine
    assert_rows(result.summary, oracle.summary(frame, **options))


@pytest.mark.parametrize(
    ("kind", "rows", "files", "options", "engine"),
    [
        ("pyarrow", 200_000, 1, {}, "polars"),
        ("pyarrow", 200_001, 1, {}, "native"),
        ("pyarrow", 200_000, 1, {"by": "float"}, "polars"),
        ("pyarrow", 200_001, 1, {"by": "float"}, "polars"),
        ("pyarrow", 200_000, 1, {"by": "float", "matrix": True}, "polars"),
        ("pyarrow", 200_001, 1, {"by": "float", "matrix": True}, "sql"),
        ("pyarrow", 200_001, 1, {"by": "float", "matrix": None}, "sql"),
        ("polars", 1000, 16, {}, "polars"),
        ("polars", 1000, 17, {}, "native"),
        ("frame", 2_000_000, 1, {}, "polars"),
        ("frame", 2_000_001, 1, {}, "native"),
        ("csv", 100_000, 1, {}, "sql"),
        ("csv", 500_000, 1, {}, "sql"),  # over 10 MB, so its first rows are probed
    ],
)
def test_both_sides_of_a_switch_by_size(tmp_path, kind, rows, files, options, engine):
    frame = oracle.predictions(1, rows).with_columns(float=pl.col("h") / 2)
    result = hm.evaluate(routes.stored(frame, kind, tmp_path, files), weight="w", **options)
    assert result.plan.engine == engine
    check(result, frame, weight="w", by=options.get("by"))
    assert has_pairs(result)


def cycling(classes, rows=250_000, groups=1, spread=1):
    ids = np.arange(rows)
    truth = ids % classes
    frame = pl.DataFrame({"y": truth, "p": np.where(ids % 7, truth, ids // 7 % classes)}) * spread
    return frame.with_columns(g=ids // classes % groups)


@pytest.mark.parametrize(("kind", "engine"), [*(("pyarrow", x) for x in ENGINES), ("csv", "sql")])
@pytest.mark.parametrize(
    ("shape", "is_kept"),
    [
        ({"classes": 141}, True),  # 19,881 pairs
        ({"classes": 142}, False),
        ({"classes": 10, "groups": 200}, True),
        ({"classes": 10, "groups": 201}, False),
        ({"classes": 100, "spread": 9}, True),
        ({"classes": 5, "spread": 20_000}, True),
        ({"classes": 300, "rows": 20_000}, True),
        ({"classes": 300, "rows": 20_001}, False),  # and Polars counts by class
        ({"classes": 3000}, False),  # and so does the native engine
    ],
    ids=str,
)
def test_what_a_result_can_do_does_not_depend_on_the_route(
    tmp_path, as_if_big, kind, engine, shape, is_kept
):
    frame = cycling(**shape)
    result = hm.evaluate(
        routes.stored(frame, kind, tmp_path), by="g", engine=ENGINES[engine], resamples=100
    )
    assert (result.plan.engine, has_pairs(result)) == (engine, is_kept)
    check(result, frame, by="g")
    if is_kept:
        result.require("overall f1_macro_low>=0")
    else:
        with pytest.raises(hm.HitmissError, match="matrix=True"):
            result.require("overall f1_macro_low>=0")


@pytest.mark.parametrize("busy", range(3))
@pytest.mark.parametrize(("rows", "classes"), [(20_000, 300), (20_001, 300), (99_000, 3000)])
def test_it_does_not_matter_which_thread_gets_the_rows(
    tmp_path, monkeypatch, as_if_big, busy, rows, classes
):
    class OneIsBusy(ThreadPoolExecutor):
        submitted = 0

        def submit(self, work):
            """The first worker to run finds every batch. Worker 0 is the caller."""
            self.submitted += 1
            if self.submitted != busy:
                return SimpleNamespace(result=work)
            counts = work()
            return SimpleNamespace(result=lambda: counts)

    monkeypatch.setattr(counter, "threads", lambda: 3)
    monkeypatch.setattr(counter, "ThreadPoolExecutor", OneIsBusy)
    frame = cycling(classes, rows)
    result = hm.evaluate(routes.stored(frame, "pyarrow", tmp_path), by="g")
    assert (result.plan.engine, has_pairs(result)) == ("native", rows == 20_000)
    check(result, frame, by="g")


@pytest.mark.parametrize(
    ("shape", "matrix", "engine"),
    [
        ({"classes": 2047, "spread": 10**6}, False, "native"),
        ({"classes": 2048, "spread": 10**6}, False, "polars"),
        ({"classes": 131_072}, False, "native"),
        ({"classes": 131_073}, False, "polars"),
        ({"classes": 1900}, True, "native"),
        ({"classes": 2100}, True, "native"),
        ({"classes": 2048, "spread": 10**6}, True, "sql"),
        ({"classes": 2100}, None, "polars"),  # the native engine had gone over to classes
    ],
    ids=str,
)
def test_both_sides_of_the_native_engines_limits(tmp_path, shape, matrix, engine):
    frame = cycling(**shape)
    result = hm.evaluate(routes.stored(frame, "pyarrow", tmp_path), matrix=matrix)
    assert (result.plan.route.engine, result.plan.engine) == ("native", engine)
    assert has_pairs(result) == (matrix is not False)
    assert ("declined" in str(result.plan)) == (engine != "native")
    check(result, frame)


@pytest.mark.parametrize(("most", "engine"), [(9, "sql"), (8, "polars")])
def test_both_sides_of_the_pairs_that_sql_fetches(monkeypatch, most, engine):
    monkeypatch.setattr("hitmiss.engines.limits.FEW_PAIRS", most)
    frame = cycling(3, 1000).with_columns(p=pl.int_range(1000) // 3 % 3)
    result = hm.evaluate(frame, where="g = 0", matrix=False)
    assert result.plan.engine == engine
    check(result, frame)


def drawn_job(seed):
    pick = Random(seed).choice
    labels = pick(["integers", "floats", "text", "booleans"])
    frame = oracle.predictions(
        seed, pick([40, 300]), pick([2, 6, 200]), text=labels == "text", missing=pick([0, 0.1, 0.5])
    )
    frame = frame.with_columns(s=(pl.col("w") / 3).round(1).replace(pick([0.5, 7]), math.nan), n=1)
    if labels == "booleans":
        frame = frame.with_columns(pl.col("y", "p") == -4)
    options = {
        "truth": "y",
        "prediction": "p",
        "by": pick([None, "g", ["h", "g"]]),
        "weight": pick([None, "w"]),
        "where": pick([None, None, "h = 1 OR w < 1", "g <> 'north'"]),
        "matrix": pick(["few", True, False, None]),
        "zero_division": pick([None, 1, "skip"]),
    }
    if pick([False, True]):
        positive = frame["y"].drop_nulls().mode().sort()[0]
        options |= {"score": "s", "positive": positive} | pick(
            [{}, {"prediction": None, "threshold": 0.3}]
        )
    return with_nan(frame) if labels == "floats" else frame, options


@pytest.mark.parametrize("seed", range(40))
def test_no_result_depends_on_the_route(tmp_path, monkeypatch, seed):
    frame, options = drawn_job(seed)
    expected, pick = hm.evaluate(frame, **options), Random(seed).choice
    for i in range(5):
        kind = pick([*routes.FILES, *routes.IN_MEMORY])
        monkeypatch.setattr("hitmiss.sources.kinds.parquet.FEW_ROWS", pick([-1, 10**6]))
        monkeypatch.setattr("hitmiss.sources.kinds.frames.FEW_ROWS", pick([-1, 10**6]))
        rows = (
            frame.with_columns(pl.col("y", "p").fill_nan(None))
            if kind == "csv" and frame["y"].dtype.is_float()
            else frame
        )
        source = routes.stored(rows, kind, tmp_path / str(i), pick([1, 3, 20]))
        found = hm.evaluate(source, engine=pick(["auto", "auto", "polars", "duckdb"]), **options)
        assert has_pairs(found) == has_pairs(expected), found.plan
        for name in (
            "summary",
            "per_class",
            "curve",
            "calibration",
            *["confusion_matrix"] * has_pairs(found),
        ):
            if (table := getattr(expected, name)) is not None:
                assert_frame_equal(getattr(found, name), table, check_dtypes=False, rel_tol=1e-10)


@pytest.mark.parametrize("engine", ENGINES.values())
def test_a_computed_group_may_take_a_columns_name(tmp_path, engine):
    frame, halves = pl.DataFrame({"y": [0, 1, 2, 3], "p": [0, 1, 2, 3]}), pl.col("y") // 2
    for source in (frame, routes.stored(frame, "pyarrow", tmp_path)):
        for by in (halves, (pl.col("y") // 2).alias("p")):
            found = hm.evaluate(source, by=by, where="y < 9", engine=engine).summary
            assert found.select(pl.first(), "accuracy").rows() == [(0, 1), (1, 1)]
    assert hm.summary(frame, "y", "p", by=halves)["accuracy"].to_list() == [1, 1]


@pytest.mark.parametrize("engine", ENGINES.values())
@pytest.mark.parametrize(
    "dtype",
    [pl.Duration("us"), pl.Datetime("ms", "Asia/Tokyo"), pl.Date, pl.UInt8, pl.Decimal(9, 2)],
    ids=str,
)
def test_a_group_keeps_its_type(tmp_path, as_if_big, engine, dtype):
    frame = cycling(3, 60, groups=2).cast({"g": dtype})
    source = routes.stored(frame, "pyarrow", tmp_path)
    for where in (None, "y >= 0"):
        check(hm.evaluate(source, by="g", where=where, matrix=True, engine=engine), frame, by="g")


def test_the_plan_is_printed_before_and_after(cli, tmp_path):
    source = routes.stored(cycling(3), "pyarrow", tmp_path / "rows")
    explained = cli("report", source, "--by", "g", "--explain")
    assert explained.exit_code == 0
    assert [line.split()[0] for line in explained.stdout.splitlines()] == [
        "source",
        "columns",
        "engine",
        "fallback",
        "tally",
    ]
    result = hm.evaluate(source, by="g", matrix=None)
    assert set(str(result.plan).splitlines()) < set(explained.stdout.splitlines())
    assert "engine   native" in str(result.plan)
    assert "no row is read" in str(hm.evaluate(result.counts).plan)
    assert cli("count", source, "--explain", "-o", "c.parquet").exit_code == 0
    assert not (tmp_path / "c.parquet").exists()
    assert cli("report", source, "--explain", "--require", "accuracy>=1").exit_code == 2
