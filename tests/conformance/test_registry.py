"""One declaration, of any kind, works through every interface."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import hitmiss as hm
from tests import doors, oracle
from tests.oracle import assert_rows, spelled

FRAME = oracle.predictions(0).with_columns(s=(pl.col("w") / 3).round(1), q=pl.col("y") + 1)


@hm.metric(needs="pairs", higher_is_better=False)
def gap(pairs, ops):
    return pairs.mean(lambda p: ops.greatest(p.truth - p.prediction, p.prediction - p.truth))


@hm.metric(needs="pairs", proportion=True)
def answered(pairs, ops):
    return ops.ratio(pairs.sum(lambda p: ops.known(p.prediction)), pairs.rows)


@hm.metric(needs="losses", higher_is_better=False)
def miss(row, ops):
    return ops.greatest(row.actual - row.probability, row.probability - row.actual)


@hm.metric(needs="ranking")
def sharpness(step, all_negatives, ops):
    return ops.ratio(step.tp, step.tp + step.fp)


OWN = (gap, answered, miss, sharpness)


def expected(weight):
    for key, part in oracle.groups(FRAME.drop_nulls("y"), ["g"]):
        both, amounts, actual = part.drop_nulls("p"), weight and part[weight], part["y"] == -4
        yield key | {
            "gap": sk.mean_absolute_error(
                both["y"], both["p"], sample_weight=weight and both[weight]
            ),
            "answered": np.average(part["p"].is_not_null(), weights=amounts),
            "miss": sk.mean_absolute_error(actual, part["s"], sample_weight=amounts),
            "sharpness": sk.average_precision_score(actual, part["s"], sample_weight=amounts),
        }


@pytest.fixture(scope="module")
def installed(duck):
    hm.install(duck.connection, metrics=OWN)
    yield duck
    hm.install(duck.connection)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "kind", ["eager", "lazy", "select", "expression", "table_macro", "aggregate_macro"]
)
def test_every_kind_of_metric(installed, kind, weight):
    def door(verb, second, metrics, **options):
        options |= {"by": "g", "weight": weight}
        if kind == "expression":
            each = (
                hm.expression(x, "y", second, weight=weight, positive=options.get("positive"))
                for x in metrics
            )
            return FRAME.group_by("g").agg(each).sort("g", nulls_last=True)
        if kind == "aggregate_macro":
            own = doors.macro_arguments(options | {"by": None})
            calls = ", ".join(f"hm_{x.name}(y, {second}{own}) AS {x.name}" for x in metrics)
            return installed.query(
                f"SELECT g, {calls} FROM {installed.load(FRAME)} GROUP BY g ORDER BY g"
            )
        run = getattr(doors, kind) if kind in ("eager", "lazy") else getattr(doors, kind)(installed)
        names = [x.name for x in metrics] if kind == "table_macro" else list(metrics)
        return run(verb, FRAME, "y", second, metrics=names, **options)

    assert_rows(door("summary", "p", OWN[:2]), list(expected(weight)), ["gap", "answered"])
    found = door("score_summary", "s", OWN[2:], positive=-4)
    assert_rows(found, list(expected(weight)), ["miss", "sharpness"])


@pytest.mark.parametrize("weight", [None, "w"])
def test_every_kind_in_a_batch_job(source, weight):
    job = {"truth": "y", "prediction": "p", "score": "s", "positive": -4, "labels": [-4, 99]}
    found = hm.evaluate(**source(FRAME), **job, by="g", weight=weight, metrics=OWN, matrix=False)
    assert_rows(found.summary, list(expected(weight)))


def test_pairs_in_every_dialect(database):
    options = {"metrics": OWN[:2], "by": "g", "labels": [99]}
    found = doors.select(database)("summary", FRAME, "y", "p", **options)
    assert_rows(found, list(expected(None)), ["gap", "answered"])


def test_intervals_tests_and_gates_of_pairs():
    frame = oracle.predictions(1, 5000, missing=0).with_columns(q=pl.col("y") + 1)
    gaps = (frame["y"] - frame["p"]).abs()
    result = hm.evaluate(frame, metrics=[gap], confidence=0.95)
    error = 1.96 * gaps.std() / len(gaps) ** 0.5
    bounds = result.summary.select("gap_low", "gap_high").row(0)
    assert bounds == pytest.approx((gaps.mean() - error, gaps.mean() + error), abs=error / 5)
    result.require(f"gap_high<={gaps.mean() + 2 * error}")
    found = hm.compare(frame, "y", "p", "q", metrics=[gap])
    assert_rows(found, [{"baseline": gaps.mean(), "candidate": 1.0}])


def test_pairs_need_numbers_and_only_when_asked(installed):
    words = spelled("ab", "aa")
    for call in (hm.summary, hm.evaluate):
        with pytest.raises(hm.HitmissError, match="text have no distances"):
            call(words, "y", "p", metrics=[gap])
    with pytest.raises(hm.HitmissError, match="matrix=True"):
        hm.evaluate(hm.count(FRAME, "y", "p", matrix=False), metrics=[gap])
    with pytest.raises(hm.HitmissError, match="a curve lacks"):
        hm.threshold_curve(FRAME, "y", "s", positive=-4, metrics=[gap])
    assert doors.table_macro(installed)("summary", words, "y", "p")["accuracy"].item() == 0.5


EXPRESSED = {name: x for name, x in hm.METRICS.items() if x.needs != "balanced"}


@pytest.mark.parametrize("metric", EXPRESSED.values(), ids=list(EXPRESSED))
def test_a_metric_keeps_to_its_range_and_its_direction(metric):
    frame = FRAME.drop_nulls().with_columns(y=pl.col("y") == -4, p=pl.col("p") == -4)
    options = {} if metric.overall else {"positive": True}
    options |= {"costs": {(True, False): 3}} if metric.priced else {}
    second = "s" if metric.is_of_scores else "p"
    some, perfect = (
        frame.select(getattr(hm, metric.name)("y", x, **options)).item() for x in (second, "y")
    )
    assert metric.range[0] <= min(some, perfect) <= max(some, perfect) <= metric.range[1]
    assert perfect >= some if metric.higher_is_better else perfect <= some


@pytest.mark.parametrize("name", ["lane", "label", "rows", "threshold", "tp"])
def test_a_metric_cannot_take_a_name_that_a_table_of_scores_needs(name):
    own = hm.metric(lambda c, ops: c.fp)._replace(name=name)
    with pytest.raises(hm.HitmissError, match=f'"{name}"'):
        hm.threshold_curve(FRAME, "y", "s", positive=-4, metrics=[own])


@pytest.mark.parametrize("by", [None, "g"])
def test_a_loss_may_be_a_constant(by):
    @hm.metric(needs="losses")
    def two(row, ops):
        return 2.0

    found = hm.score_summary(FRAME, "y", "s", positive=-4, by=by, metrics=[two])
    assert found["two"].unique().to_list() == [2]
