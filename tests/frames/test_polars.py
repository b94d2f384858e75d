"""What is particular to Polars: laziness, streaming, contexts and error messages."""

import datetime as dt
import re
import subprocess
import sys

import polars as pl
import pytest

import hitmiss as hm
from tests import oracle
from tests.oracle import spelled

FRAME = oracle.predictions(0).with_columns(s=pl.col("w") / 3)


def streams(query):
    plan = query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    return not re.search("in-memory-(map|join)", plan)


@pytest.mark.parametrize(
    "expression",
    [
        hm.accuracy("y", "p", weight="w"),
        hm.tn("y", "p", positive=2),
        hm.f1("y", "p", positive=2, weight="w", zero_division=0),
        hm.f1("y", pl.col("p").cast(pl.Float64), average="weighted", labels=[-4, 2]),
        hm.mcc("y", "p", labels=[-4, -1, 2, 5, 8]),
        hm.recall("y", hm.at_threshold("s", 0.5, positive=2, negative=5), positive=2),
        hm.log_loss("y", "s", positive=2, weight="w"),
    ],
)
def test_expressions_stream(expression):
    assert streams(FRAME.lazy().select(expression))
    assert streams(FRAME.lazy().group_by("g").agg(expression))


def test_the_streaming_check_can_fail():
    assert not streams(FRAME.lazy().select(hm.f1("y", "p", average="macro", weight="w")))


def test_listed_classes_give_the_same_mcc_or_say_that_one_is_missing():
    both = FRAME.select(hm.mcc("y", "p"), listed=hm.mcc("y", "p", labels=[-4, -1, 2, 5, 8, 99]))
    assert both["listed"].item() == pytest.approx(both["mcc"].item(), abs=1e-12)
    with pytest.raises(Exception, match="not in labels"):
        FRAME.select(hm.mcc("y", "p", labels=[-4]))


def test_a_long_list_of_labels():
    labels = list(range(-4, 60))
    expected = hm.summary(FRAME, "y", "p", labels=labels, by="h")["f1_macro"].to_list()
    found = FRAME.group_by("h").agg(hm.f1("y", "p", average="macro", labels=labels)).sort("h")
    assert found["f1_macro"].to_list() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("verb", [hm.summary, hm.per_class, hm.confusion_matrix])
def test_verbs_stay_lazy_and_push_down(verb, tmp_path):
    FRAME.write_parquet(path := tmp_path / "t.parquet")
    query = pl.scan_parquet(path).filter(pl.col("h") == 1).pipe(verb, "y", "p", by="g")
    plan = query.explain()
    assert "PROJECT 4/6 COLUMNS" in plan
    assert re.search(r'SELECTION: .*col\("h"\)', plan)
    path.unlink()  # had the verb collected, the query would no longer need the file
    with pytest.raises(FileNotFoundError):
        query.collect()


@pytest.mark.parametrize(
    "metric",
    [
        hm.f1("y", "p", average="macro"),
        hm.recall("y", "p", positive=-4),
        hm.roc_auc("y", "s", positive=-4),
    ],
)
def test_expressions_work_in_windows(metric):
    frame = FRAME.with_columns(
        t=pl.datetime(2027, 1, 1) + pl.duration(hours=pl.int_range(pl.len()))
    )
    days = [frame.slice(i, 24).select(metric).item() for i in range(0, 120, 24)]
    over = frame.select(metric.over(pl.col("t").dt.date())).to_series()[::24]
    dynamic = frame.group_by_dynamic("t", every="1d").agg(metric).to_series(1)
    rolling = frame.rolling("t", period=dt.timedelta(days=1)).agg(metric).to_series(1)[23::24]
    for found in (over, dynamic, rolling):
        assert found.to_list() == pytest.approx(days, abs=1e-12)


def test_groups_can_be_expressions_and_keep_their_type():
    frame = spelled(
        "abab", "abba", n=[1, 2, 11, 12], k=pl.Series(list("zzxx"), dtype=pl.Enum(["z", "x"]))
    )
    frame = frame.cast({"y": pl.Enum(["b", "a"]), "p": pl.Enum(["b", "a"])})
    by = [(pl.col("n") // 10).alias("tens"), pl.selectors.enum() - pl.selectors.by_name("y", "p")]
    for found in (
        frame.hm.per_class("y", "p", by=by),
        hm.evaluate(frame, "y", "p", by=by).per_class,
    ):
        assert found.select("tens", "k", "label").rows()[:2] == [(0, "z", "b"), (0, "z", "a")]
        assert found.dtypes[1:3] == [frame["k"].dtype, frame["y"].dtype]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: hm.summary(FRAME.rename({"y": "truth"}), "trut", "p"),
            'no column "trut". Did you mean "truth"',
        ),
        (lambda: hm.f1("y", "p"), "exactly one of positive"),
        (lambda: hm.f1("y", "p", positive=1, average="macro"), "exactly one of positive"),
        (lambda: hm.f1("y", "p", average="marco"), 'Did you mean "macro"'),
        (lambda: hm.per_class(FRAME, "y", "p", metrics="mcc"), "Ask summary"),
        (lambda: hm.summary(FRAME, "y", "p", labels=["a"]), "one is text and the other is numbers"),
        (lambda: hm.summary(FRAME, "y", "p", weight="g"), '"g" holds String, but weights'),
        (lambda: hm.summary(FRAME, "y", "s"), '^Column "s" holds fractions'),
        (lambda: hm.summary(FRAME, "y", "p", zero_division="warn"), "no zero_division"),
        (lambda: hm.summary(FRAME, "y", "p", metrics=[lambda c, ops: c.tp]), "needs a def"),
        (lambda: hm.summary(FRAME.to_dicts(), "y", "p"), "use hm.evaluate"),
        (lambda: hm.at_threshold("s", 0.5, positive="spam"), "Give `negative`"),
        (lambda: hm.evaluate(FRAME, "y", "p", wehre="h = 1"), 'Did you mean "where"'),
    ],
)
def test_errors_name_the_fault_and_the_fix(call, message):
    with pytest.raises(hm.HitmissError, match=message):
        call()


def test_importing_loads_no_other_engine():
    heavy = {"duckdb", "pyarrow", "numpy", "jinja2", "rich"}
    code = f"import hitmiss, sys; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "verb",
    [
        lambda rows: hm.summary(rows, "y", "p", by="g", weight="w", labels=[2]),
        lambda rows: hm.per_class(rows, "y", "p"),
    ],
)
def test_rows_go_down_one_pipeline(verb):
    """Polars buffers every row that feeds two branches, so any fork must come after counting."""
    plan = verb(FRAME.lazy().filter(pl.col("h") == 1)).show_graph(
        engine="streaming", plan_stage="physical", raw_output=True
    )
    names = dict(re.findall(r'(\d+) \[label="([\w-]+)', plan))
    edges = dict(re.findall(r"(\d+) -> (\d+)", plan))
    for node in (node for node, name in names.items() if name == "in-memory-source"):
        if "cols: y" in plan[plan.index(f"{node} [") :].partition("];")[0]:
            while names[node] != "group-by":
                node = edges[node]
                assert names[node] not in ("multiplexer", "in-memory-map")
            return
    pytest.fail("The rows' source is not in the plan")
