"""Ordered classes, prices and stray answers mean the same through every interface."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import hitmiss as hm
from tests import doors, oracle
from tests.oracle import assert_rows, spelled

ORDINAL = ["kappa_linear", "kappa_quadratic", "mean_absolute_error", "within_one"]
WORDS = ["poor", "fair", "good", "very good", "excellent", "perfect"]


def grades(seed, rows=150, values=(1, 2, 3, 5, 6)):
    """No row has a 4, so a class's rank is not its value."""
    random = np.random.default_rng(seed)
    truth = random.integers(0, len(values), rows)
    given = (truth + random.choice([-2, -1, 0, 0, 0, 1, 3], rows)).clip(0, len(values) - 1)
    frame = pl.DataFrame({"y": np.take(values, truth), "p": np.take(values, given)})
    return frame.with_columns(
        pl.when(pl.Series(random.random(rows) > 0.05)).then("y"),
        g=pl.Series(["north", "south", None]).gather(random.integers(0, 3, rows)),
        w=random.random(rows) * (random.random(rows) > 0.1),
    )


def in_words(frame, dtype=pl.String):
    words = dict(enumerate(WORDS, 1))
    return frame.with_columns(pl.col("y", "p").replace_strict(words, return_dtype=dtype))


def of_sklearn(frame, weight):
    for key, part in oracle.groups(frame.drop_nulls("y"), ["g"]):
        y, p, options = part["y"], part["p"], {"sample_weight": weight and part[weight]}
        kappas = {
            f"kappa_{x}": sk.cohen_kappa_score(y, p, labels=range(1, 7), weights=x, **options)
            for x in ("linear", "quadratic")
        }
        yield (
            key
            | kappas
            | {
                "mean_absolute_error": sk.mean_absolute_error(y, p, **options),
                "within_one": np.average((y - p).abs() <= 1, weights=weight and part[weight]),
            }
        )


@pytest.mark.parametrize("weight", [None, "w"])
def test_integers_are_as_far_apart_as_their_values(door, weight):
    found = door("summary", grades(0), "y", "p", by="g", weight=weight, metrics=ORDINAL)
    assert_rows(found, list(of_sklearn(grades(0), weight)))


@pytest.mark.parametrize("weight", [None, "w"])
def test_order_gives_text_its_places(door, weight):
    options = {"by": "g", "weight": weight, "metrics": ORDINAL, "order": WORDS}
    found = door("summary", in_words(grades(1)), "y", "p", **options)
    assert_rows(found, list(of_sklearn(grades(1), weight)))


def test_order_comes_before_the_values_of_integers(door):
    frame = grades(2, values=(1, 2, 3, 4, 5, 6))
    order = [30, -7, 1000, 4, 0, 2]
    shuffled = frame.with_columns(pl.col("y", "p").replace(dict(enumerate(order, 1))))
    found = door("summary", shuffled, "y", "p", by="g", metrics=ORDINAL, order=order)
    assert_rows(found, list(of_sklearn(frame, None)))


def test_an_enum_has_its_positions(engine, tmp_path):
    frame, expected = in_words(grades(3), pl.Enum(WORDS)), list(of_sklearn(grades(3), None))
    frame.write_parquet(path := tmp_path / "grades.parquet")
    for source in (frame, path):
        found = hm.evaluate(source, "y", "p", by="g", metrics=ORDINAL, engine=engine).summary
        assert_rows(found, expected)
    assert_rows(hm.summary(frame, "y", "p", by="g", metrics=ORDINAL), expected)
    each = (getattr(hm, name)("y", "p") for name in ORDINAL)
    assert_rows(frame.group_by("g").agg(each).sort("g", nulls_last=True), expected)


def of_table(table, scale=1):
    cells = [(i, j, n * scale) for i, row in enumerate(table) for j, n in enumerate(row) if n]
    return pl.DataFrame(cells, ["y", "p", "n"], orient="row")


SAS = [[0, 4, 1], [0, 8, 0], [0, 1, 5]]


def test_the_linear_kappa_that_sas_gives(door):
    found = door("summary", of_table(SAS), "y", "p", weight="n", metrics=["kappa_linear"])
    assert found["kappa_linear"].item() == pytest.approx(0.4701, abs=5e-5)


def test_its_interval_tends_to_the_standard_error_that_sas_gives():
    """That error is a large-sample one, so the table is taken a million times."""
    options = {"weight": "n", "weight_kind": "frequency", "metrics": "kappa_linear_low"}
    row = hm.evaluate(of_table(SAS, 10**6), "y", "p", **options).summary
    width = (row["kappa_linear_high"] - row["kappa_linear_low"]).item()
    assert width / (2 * 1.959964) * 1000 == pytest.approx(0.1457, abs=5e-5)


@pytest.mark.parametrize("order", [None, [0, 1, 2, 3, 4, 5, 6]])
def test_an_abstention_is_as_far_off_as_the_scale_allows(door, order):
    frame = pl.DataFrame({"y": [1, 2, 5, 5], "p": [1, None, 4, 5]})
    far = 3 if order is None else 4
    by_chance = sum(abs(y - p) for y in frame["y"] for p in (1, 4, 5)) / 4
    expected = {"mean_absolute_error": (far + 1) / 4, "within_one": 0.75}
    expected["kappa_linear"] = 1 - (far + 1) / by_chance
    found = door("summary", frame, "y", "p", metrics=list(expected), order=order)
    assert_rows(found, [expected])


@pytest.mark.parametrize("seed", range(4))
def test_an_abstention_never_improves_a_metric(seed):
    """Each group abstains on one more row than the last, and the answers are poor to start with."""
    random, rows = np.random.default_rng(seed), 12
    y, p = random.choice([1, 1, 1, 2, 3, 5], rows), random.integers(1, 6, rows)
    frame = pl.DataFrame({"y": y, "p": p, "w": random.random(rows)}).with_row_index()
    frame = frame.join(pl.DataFrame({"g": range(rows + 1)}), how="cross")
    frame = frame.with_columns(pl.when(pl.col("index") >= pl.col("g")).then("p"))
    costs = {(a, b): random.random() for a in range(1, 6) for b in range(1, 6)}
    options = {"by": "g", "weight": "w", "order": range(1, 6), "costs": costs}
    table = hm.summary(frame, "y", "p", metrics=ORDINAL, **options)
    for name in (*ORDINAL, "mean_cost"):
        metric, values = hm.METRICS[name], table[name].to_numpy()
        assert (np.diff(values) * (1 if metric.higher_is_better else -1) <= 1e-12).all()
        assert metric.range[0] <= values.min() <= values.max() <= metric.range[1]


def test_one_class_has_no_kappa_whatever_the_weights(door):
    frame = spelled("ccc", "ccc", w=[0.1, 0.7, 1 / 3])
    found = door("summary", frame, "y", "p", weight="w", order=list("abcde"), metrics=ORDINAL)
    assert_rows(found, [dict(zip(ORDINAL, [None, None, 0.0, 1.0], strict=True))])


def test_text_needs_an_order(door):
    with pytest.raises(Exception, match="lowest to highest in `order`"):
        door("summary", spelled("ab", "aa"), "y", "p", metrics=["kappa_linear"])


# NumPy casts NaN to the second prediction.
HUGE = [([2**53, 2**53 + 1], [2**53 + 1, 2**53]), ([1, 2], [1, -(2**63) + 1])]


@pytest.mark.parametrize(("truth", "prediction"), HUGE)
@pytest.mark.parametrize("metric", ["mean_absolute_error", "kappa_linear"])
def test_classes_too_large_for_exact_distances_are_refused(door, truth, prediction, metric):
    with pytest.raises(Exception, match="too large to measure distances"):
        door("summary", pl.DataFrame({"y": truth, "p": prediction}), "y", "p", metrics=[metric])


def test_so_they_are_in_a_comparison():
    frame = pl.DataFrame(dict(zip("yp", HUGE[0], strict=True))).with_columns(q="y")
    with pytest.raises(hm.HitmissError, match="too large to measure distances"):
        hm.compare(frame, "y", "p", "q", metrics="mean_absolute_error")
    with pytest.raises(hm.HitmissError, match="too large to measure distances"):
        hm.evaluate(frame, "y", "p", metrics="within_one")


def test_large_classes_below_that_or_in_an_order_are_exact(door):
    for start, order in ((2**53 - 3, None), (2**60, [2**60 + x for x in range(3)])):
        frame = pl.DataFrame({"y": [0, 1, 2, None], "p": [1, 1, 0, 2**61]}) + start
        found = door("summary", frame, "y", "p", metrics=["mean_absolute_error"], order=order)
        assert_rows(found, [{"mean_absolute_error": 1.0}])


@pytest.mark.parametrize(("truth", "prediction"), [("abz", "aba"), ("aba", "abz")])
def test_a_class_that_order_lacks_is_refused(door, truth, prediction):
    with pytest.raises(Exception, match="not in `order`"):
        door("summary", spelled(truth, prediction), "y", "p", order=["b", "a"], metrics=ORDINAL)


@pytest.mark.parametrize("verb", ["summary", "per_class", "confusion_matrix"])
def test_also_where_only_rows_are_ordered(tables, verb):
    with pytest.raises(Exception, match="not in `order`"):
        tables(verb, spelled("abz", "aba"), "y", "p", order=["b", "a"], labels="truth")


@pytest.mark.parametrize("verb", ["summary", "per_class", "confusion_matrix"])
def test_the_answer_on_a_row_with_no_truth_need_not_be_in_order(tables, verb):
    found = tables(verb, spelled("ab_", "abz"), "y", "p", order=["b", "a"])
    assert len(found) == (1 if verb == "summary" else 2)


def test_the_class_that_order_lacks_is_named():
    for call in (hm.summary, hm.evaluate):
        with pytest.raises(hm.HitmissError, match='The class "z" is not in `order`'):
            call(spelled("aba", "abz"), "y", "p", order=["b", "a"])


@pytest.mark.parametrize("order", [[], ["a", "a"], ["a", 1], "ab", {"a", "b"}, {"b": 2, "a": 1}])
def test_a_bad_order(order):
    with pytest.raises(hm.HitmissError, match="order must name each class once"):
        hm.summary(spelled("ab", "ab"), "y", "p", order=order)


def test_rows_come_in_order(tables):
    frame, order = spelled("abcab_", "aca_bz", g=[2, 2, 2, 1, 1, 1]), list("cxba")
    classes = tables("per_class", frame, "y", "p", by="g", order=order)
    assert classes.select("g", "label").rows() == [(1, "b"), (1, "a"), *((2, x) for x in "cba")]
    pairs = tables("confusion_matrix", frame, "y", "p", order=order)
    expected = [("c", "a"), ("b", "c"), ("b", "b"), ("a", "a"), ("a", None)]
    assert pairs.select("truth", "prediction").rows() == expected


def test_a_stray_answer_is_as_far_off_as_none(door):
    options = {"metrics": ORDINAL, "order": list("cba")}
    found = door("summary", spelled("abcab", "ab?ba"), "y", "p", labels="truth", **options)
    assert_rows(
        found, hm.summary(spelled("abcab", "ab_ba"), "y", "p", **options).to_dicts(), ORDINAL
    )


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("text", [False, True])
def test_only_the_true_classes_are_averaged(door, weight, text):
    frame = oracle.predictions(4, 60, 12, text=text)
    names = ["f1_macro", "precision_micro", "precision_weighted", "recall_macro", "mcc"]
    expected = [
        oracle.summary(part, ["g"], weight, part["y"].drop_nulls().unique().to_list())[0]
        for _, part in oracle.groups(frame, ["g"])
    ]
    assert expected != oracle.summary(frame, ["g"], weight)
    found = door("summary", frame, "y", "p", by="g", weight=weight, labels="truth", metrics=names)
    assert_rows(found, expected, names)


def test_only_the_true_classes_are_listed(tables):
    frame = spelled("aab_b", "axbyc", g=[1, 1, 1, 1, 2], w=[1, 1, 0, 1, 1])
    found = tables("per_class", frame, "y", "p", by="g", weight="w", labels="truth")
    assert found.select("g", "label", "fn").rows() == [(1, "a", 1), (1, "b", 0), (2, "b", 1)]


def test_a_positive_class_is_averaged_only_where_it_is_true(tables):
    frame, options = spelled("aab", "abb", g=[1, 1, 2]), {"labels": "truth", "positive": "b"}
    found = tables("summary", frame, "y", "p", by="g", metrics=["precision", "f1_macro"], **options)
    assert_rows(found, [{"precision": 0.0, "f1_macro": 2 / 3}, {"precision": 1.0, "f1_macro": 1.0}])


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("text", [False, True])
def test_mean_cost(door, weight, text):
    frame = oracle.predictions(5, text=text)
    a, b, c, *_ = frame["y"].drop_nulls().unique().sort()
    costs = {(a, b): 5, (a, c): 0.5, (b, a): 100, (b, b): 0.25, (b, None): 2}
    prices = costs | {(a, None): 5}
    expected = [
        {
            "mean_cost": np.average(
                [prices.get(pair, 0) for pair in part.select("y", "p").rows()],
                weights=weight and part[weight],
            )
        }
        for _, part in oracle.groups(frame.drop_nulls("y"), ["g"])
    ]
    options = {"by": "g", "weight": weight, "costs": costs, "metrics": ["mean_cost"]}
    assert_rows(door("summary", frame, "y", "p", **options), expected)


@pytest.mark.parametrize("metrics", [None, ["accuracy"]])
def test_costs_add_their_metric(tables, metrics):
    found = tables("summary", spelled("ab", "aa"), "y", "p", costs={("b", "a"): 3}, metrics=metrics)
    assert (found.columns[-1], found["mean_cost"].item()) == ("mean_cost", 1.5)


def test_mean_cost_needs_costs(tables):
    with pytest.raises(Exception, match="mean_cost needs `costs`"):
        tables("summary", spelled("ab", "aa"), "y", "p", metrics=["mean_cost"])


@pytest.mark.parametrize("price", [-1, float("inf")])
def test_a_bad_price(scorer, price):
    options = {"costs": {("a", "b"): price}, "metrics": ["mean_cost"]}
    with pytest.raises(Exception, match="finite, and 0 or more"):
        scorer("summary", spelled("ab", "aa"), "y", "p", **options)


def test_a_price_for_a_misspelt_class_is_refused():
    frame, costs = spelled("ab", "aa"), {("B", "a"): 3}
    with pytest.raises(hm.HitmissError, match='no class "B"'):
        hm.evaluate(frame, "y", "p", costs=costs)
    assert (
        hm.evaluate(frame, "y", "p", costs=costs, ignore_case=True).summary["mean_cost"][0] == 1.5
    )
    unpriced = hm.evaluate(frame, "y", "p", costs=costs, labels=["a", "b", "B"])
    assert 'no price for 1 of the mistakes, such as "a" for "b"' in unpriced.notes[0]


def test_comparisons_leaderboards_and_gates():
    frame = grades(6, 3000).with_columns(q=pl.when(pl.col("w") > 0.8).then("y").otherwise("p"))
    words = in_words(frame).with_columns(q=in_words(frame.with_columns(p="q"))["p"])
    options = {"by": "g", "order": WORDS, "costs": {("poor", "fair"): 3}}
    result = hm.compare_in_detail(words, "y", "p", "q", metrics=ORDINAL, **options)
    for role, column in (("baseline", "p"), ("candidate", "q")):
        alone = hm.summary(words, "y", column, metrics=ORDINAL, **options)
        for name in (*ORDINAL, "mean_cost"):
            assert result.summary.filter(metric=name)[role].to_list() == pytest.approx(alone[name])
    result.require("kappa_quadratic_drop_high<0", "overall mean_cost_drop<0")
    board = hm.leaderboard(words, "y", ["p", "q"], metric="mean_absolute_error", order=WORDS)
    assert board.select("model", "tied_with_best").rows() == [("q", True), ("p", False)]
    with pytest.raises(hm.GateFailure, match="kappa_linear_low"):
        hm.evaluate(words, "y", "p", order=WORDS).require("kappa_linear_low>=0.9")


def test_a_report_keeps_the_order():
    result = hm.evaluate(in_words(grades(8)), "y", "p", order=WORDS)
    shown = [x for x in WORDS if x != "very good"]
    assert f"| {' | '.join(shown)} |" in result.report("markdown")
    heat_map = result.charts()["Confusion"].to_dict()
    assert heat_map["layer"][0]["encoding"]["y"]["scale"]["domain"] == shown


def test_a_leaderboard_takes_costs_only_to_rank_by_them():
    frame, costs = spelled("abab", "aaab").with_columns(q="y"), {("b", "a"): 2}
    board = hm.leaderboard(frame, "y", ["p", "q"], metric="mean_cost", costs=costs)
    assert board.select("model", "mean_cost").rows() == [("q", 0), ("p", 0.5)]
    with pytest.raises(hm.HitmissError, match="`costs` do not change accuracy"):
        hm.leaderboard(frame, "y", ["p", "q"], costs=costs)


@pytest.mark.parametrize(("dtype", "pair"), [(pl.Int64, ("2", "1")), (pl.String, (2, 1))])
def test_costs_that_spell_the_classes_another_way(duck, dtype, pair):
    frame = pl.DataFrame({"y": [1, 2], "p": [1, 1]}).cast(dtype)
    in_sql = (x(duck) for x in (doors.select, doors.table_macro, doors.aggregate_macro))
    for door in (doors.eager, doors.batch(lambda x: {"source": x}), *in_sql):
        with pytest.raises(Exception, match="one is text and the other is numbers"):
            door("summary", frame, "y", "p", costs={pair: 3}, metrics=["mean_cost"])


@pytest.mark.parametrize("costs", [{"a": {"b": 5}}, [[0, 1], [5, 0]], {}])
def test_costs_of_another_shape(costs):
    with pytest.raises(hm.HitmissError, match="pairs to prices, like"):
        hm.summary(spelled("ab", "aa"), "y", "p", costs=costs)


@pytest.mark.parametrize(
    ("metric", "options"), [("kappa_linear", {"costs": {(1, 2): 3}}), ("kappa", {"order": [1, 2]})]
)
def test_an_expression_refuses_what_it_would_not_use(metric, options):
    with pytest.raises(hm.HitmissError, match=f"{metric} takes no {next(iter(options))}"):
        hm.expression(metric, "y", "p", **options)


def test_a_metric_of_your_own_may_take_both_the_gap_and_the_cost():
    @hm.metric(needs="pairs")
    def damage(pairs, ops):
        return pairs.mean(lambda p: p.gap * p.cost)

    value = hm.expression(damage, "y", "p", costs={(1, 3): 5})
    assert pl.DataFrame({"y": [1, 1], "p": [3, 1]}).select(value).item() == 5
