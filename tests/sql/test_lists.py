"""In SQL too, a list of scores is the same scores in columns, and logits are probabilities."""

import math

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import hitmiss as hm
from tests import doors
from tests.oracle import assert_rows, assert_same

NAMES = ["neg", "it's {0}", "pos"]
COLUMNS = {name: f"p{i}" for i, name in enumerate(NAMES)}


def _frame(rows=40):
    random = np.random.default_rng(0)
    ids = random.integers(0, 3, rows)
    logits = random.normal(size=(rows, 3)) + np.eye(3)[ids]
    probs = softmax(logits, 1)
    scores = {"probs": probs.tolist(), "logits": logits.tolist(), "q": expit(logits[:, 2])}
    scores |= {f"{x}{i}": each[:, i] for x, each in (("p", probs), ("z", logits)) for i in range(3)}
    frame = pl.DataFrame({"ids": ids, "y": np.take(NAMES, ids), **scores})
    place = pl.int_range(pl.len())
    return frame.with_columns(
        pl.when(place != 0).then(pl.col(*scores)).name.keep(),
        pl.when(place != 1).then(pl.col("ids", "y")).name.keep(),
        g=place % 2,
        w=random.integers(1, 4, rows) / 2,
    )


FRAME = _frame()
SHARED = {"by": "g", "weight": "w"}


@pytest.mark.parametrize("verb", ["score_summary", "score_per_class"])
@pytest.mark.parametrize(
    ("truth", "score", "logits"),
    [("y", "probs", False), ("ids", "logits", True), ("y", "columns", True)],
)
def test_a_score_for_each_class(verbs, verb, truth, score, logits):
    given = {"classes": NAMES}
    if score == "columns":
        score, given = {name: f"z{i}" for i, name in enumerate(NAMES)}, {}
    found = verbs(verb, FRAME, truth, score, logits=logits, **given, **SHARED)
    assert_same(found, getattr(hm, verb)(FRAME, "y", COLUMNS, **SHARED))


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("score_summary", {}),
        ("threshold_curve", {"bins": 5}),
        ("best_threshold", {"max_flagged": 6}),
        ("calibration", {}),
    ],
)
def test_one_score_from_a_list_or_a_logit(verbs, verb, options):
    options = options | SHARED | {"positive": "pos"}
    found = verbs(verb, FRAME, "ids", "logits", classes=NAMES, logits=True, **options)
    assert_same(found, getattr(hm, verb)(FRAME, "y", "p2", **options))
    found = verbs(verb, FRAME, "y", "z2", logits=True, **options)
    assert_same(found, getattr(hm, verb)(FRAME, "y", "q", **options))


@pytest.mark.parametrize("count", [2, 3])
def test_a_bare_loss_is_that_of_all_classes(verbs, count):
    frame = FRAME.drop_nulls().filter(pl.col("ids") < count)
    probs, y, w = softmax(np.stack(frame["logits"])[:, :count], 1), frame["ids"], frame["w"]
    options = {"classes": list(range(count)), "weight": "w", "metrics": ["brier", "log_loss"]}
    frame = frame.with_columns(probs=pl.Series(probs.tolist()))
    found = verbs("score_summary", frame, "ids", "probs", **options)
    expected = {
        "brier": sk.brier_score_loss(y, probs, sample_weight=w),
        "log_loss": sk.log_loss(y, probs, sample_weight=w),
    }
    assert found.columns[3:6] == [*expected, "brier_macro"]
    assert_rows(found, [expected])


@pytest.mark.parametrize("door", [doors.select, doors.table_macro])
def test_hand_and_tills_auc_is_refused(duck, door):
    with pytest.raises(Exception, match="roc_auc_ovo is only in the verbs and in batch jobs"):
        door(duck)("score_summary", FRAME, "y", COLUMNS, metrics=["roc_auc", "roc_auc_ovo"])


def test_classes_come_in_order(verbs):
    order = ["pos", "other", *NAMES[:2]]
    found = verbs("score_per_class", FRAME, "y", "probs", classes=NAMES, order=order, by="g")
    assert found["label"].to_list() == ["pos", *NAMES[:2]] * 2
    with pytest.raises(Exception, match="not in `order`"):
        verbs("score_per_class", FRAME, "y", "probs", classes=NAMES, order=NAMES[:2])


def test_the_highest_score_and_the_top_k(database):
    select, given = doors.select(database), {"classes": NAMES, "logits": True, **SHARED}
    expected = hm.summary(FRAME, "y", hm.argmax(COLUMNS), **SHARED)
    assert_same(select("summary", FRAME, "ids", "logits", **given), expected)
    expected = FRAME.group_by("g").agg(hm.top_k_accuracy("y", COLUMNS, k=2, weight="w")).sort("g")
    assert_same(select("top_k_accuracy", FRAME, "y", "logits", k=2, **given), expected)
    cut = {"positive": 2, "negative": 0, "threshold": 0.4}
    expected = hm.summary(FRAME, "ids", hm.at_threshold("p2", **cut), positive=2)
    assert_same(select("summary", FRAME, "ids", "probs", classes=[0, 1, 2], **cut), expected)


def test_below_a_threshold_is_the_other_of_two_classes(database):
    frame = pl.DataFrame({"y": list("abb"), "s": [[0.4, 0.6], [0.5, 0.5], [0.8, 0.2]]})
    found = doors.select(database)(
        "confusion_matrix", frame, "y", "s", classes=["a", "b"], positive="b"
    )
    assert found.rows() == [("a", "b", 1), ("b", "a", 1), ("b", "b", 1)]


def test_the_same_as_aggregate_macros(duck):
    names, table = doors.literal(NAMES), duck.load(FRAME)
    top = FRAME.select(hm.top_k_accuracy("y", COLUMNS, k=2)).item()
    best = FRAME.select(hm.accuracy("y", hm.argmax(COLUMNS))).item()
    one = FRAME.drop_nulls().select(
        hm.roc_auc("y", "p2", positive="pos"),
        hm.brier("y", "q", positive="pos"),
        hm.log_loss("ids", "p1", positive=1),
        (pl.col("p2") >= 0.4).sum(),
    )
    calls = {
        f"hm_roc_auc(ids, logits, 'pos', classes := {names}, logits := true)": one[0, 0],
        "hm_brier(y, z2, 'pos', logits := true)": one[0, 1],
        "hm_log_loss(ids, probs, 1)": one[0, 2],
        f"count_if(hm_at_threshold(probs, 0.4, 'pos', 'neg', {names}) = 'pos')": one[0, 3],
    }
    for call, expected in calls.items():
        found = duck.query(f"SELECT {call} FROM {table} WHERE y NOTNULL AND q NOTNULL").item()
        assert found == pytest.approx(expected), call
    calls = {
        "hm_top_k_accuracy(ids, probs, k := 2)": top,
        f"hm_top_k_accuracy(ids, logits, k := 2, classes := {names}, logits := true)": top,
        "hm_accuracy(ids, hm_argmax(probs))": best,
        f"hm_accuracy(y, hm_argmax(logits, classes := {names}, logits := true))": best,
        "max(abs(hm_softmax(logits)[3] - p2))": 0,
        "max(abs(hm_sigmoid(z2) - q))": 0,
    }
    for call, expected in calls.items():
        assert duck.query(f"SELECT {call} FROM {table}").item() == pytest.approx(expected), call


@pytest.mark.parametrize("door", [doors.table_macro, doors.parquet_macro])
@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 3)])
def test_a_macro_numbers_the_classes_itself(duck, door, dtype):
    frame = FRAME.cast({"probs": dtype, **dict.fromkeys(COLUMNS.values(), dtype.inner)})
    columns = dict(enumerate(COLUMNS.values()))
    for verb in ("score_summary", "score_per_class"):
        found = door(duck)(verb, frame, "ids", "probs", by="g")
        assert_same(found, getattr(hm, verb)(frame, "ids", columns, by="g"))
    found = door(duck)("threshold_curve", frame, "ids", "probs", positive=1)
    assert_same(found, hm.threshold_curve(frame, "ids", "p1", positive=1))


def test_a_macro_reads_a_stream_of_lists_once(duck):
    duck.connection.register("lists", FRAME.to_arrow().to_reader(max_chunksize=8))
    assert duck.query("FROM hm_score_summary('lists', ids, probs)")["rows"].item() == 39


def test_a_narrow_float_passes_its_own_threshold(verbs):
    frame = pl.DataFrame({"y": [0, 1], "s": [[0.9, 0.1], [0.3, 0.7]]})
    options = {"classes": [0, 1], "positive": 1, "thresholds": [0.7]}
    found = verbs("threshold_curve", frame.cast({"s": pl.List(pl.Float32)}), "y", "s", **options)
    assert found["tp"].item() == 1


def test_extreme_logits(verbs):
    inf, nan = math.inf, math.nan
    sure = [[1000.0, 0.0], [-inf, -5000.0], [inf, 3.0], [1e4, 1e4], [-400.0, 0.0]]
    unsure = [[nan, 1.0], [-inf, -inf], [1.0, None]]
    frame = pl.DataFrame({"y": [0, 1, 0, *[1] * 5], "s": sure + unsure, "g": [0] * 5 + [1] * 3})
    options = {"classes": [0, 1], "positive": 1, "logits": True, "by": "g"}
    found = verbs("score_summary", frame, "y", "s", **options)
    assert_rows(found, [{"abstained": 0, "brier": 0.25 / 5}, {"abstained": 3, "brier": None}])


UNEVEN = pl.DataFrame({"y": [0, 1, 1], "s": [[0.9, 0.1], [0.2, 0.8], [0.2, 0.7, 0.1]]})


@pytest.mark.parametrize("positive", [None, 1])
@pytest.mark.parametrize(
    ("frame", "classes", "message"),
    [
        (UNEVEN, [0, 1], "uneven length"),
        (UNEVEN.head(2), [0, 1, 2], "`classes`"),
        (UNEVEN.head(2), [1, 2], "no place in the list"),
        (UNEVEN.head(2), [1, 1], "each once"),
    ],
)
def test_a_list_that_does_not_suit_its_classes(verbs, frame, classes, message, positive):
    with pytest.raises(Exception, match=message):
        verbs("score_summary", frame, "y", "s", classes=classes, positive=positive)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("FROM hm_score_summary('{}', y, s)", "uneven length"),
        ("FROM hm_calibration('{}', y, s, positive := 1)", "uneven length"),
        ("SELECT hm_top_k_accuracy(y, s, k := 1) FROM {}", "uneven length"),
        ("SELECT hm_roc_auc(y, s, 1) FROM {}", "uneven length"),
        ("SELECT hm_brier(y + 1, s[:2], 1) FROM {}", "no place"),
        ("SELECT hm_brier(y, s[1], 1, classes := [0, 1]) FROM {}", "is no list"),
        ("FROM hm_score_summary('{}', y::TEXT, s[:2])", r"classes are \[0, 1\]. Name"),
        ("FROM hm_score_summary('{}', y::TEXT, s[:2], '1')", r"classes are \[0, 1\]. Name"),
        ("FROM hm_score_per_class('{}', y, s[:2], ['0', '1'])", "one is text"),
        ("FROM hm_score_summary('{}', y, s[1])", "needs `positive`"),
        ("FROM hm_score_summary('{}', y, s[1], 1, classes := [0, 1])", "is no list"),
        ("FROM hm_score_summary('{}', y, s[:2], 7)", 'no class "7"'),
        ("SELECT hm_brier(y, s[:2], 1, classes := ['a', 'b']) FROM {}", 'no class "1"'),
        ("SELECT hm_roc_auc(y, s[:2], 1, classes := ['a', 'b']) FROM {}", 'no class "1"'),
        (
            "SELECT hm_roc_auc(y / 2, s[:2], 'a', classes := ['a', 'b']) FROM {}",
            "no place|fractions",
        ),
        ("FROM hm_score_summary('{}', y + 1, s[:2], classes := ['a', 'b'])", "no place"),
        ("FROM hm_score_summary('{}', y, s[:2], classes := ['1', '0'])", "one is text"),
        ("FROM hm_score_summary('{}', y, s[:2], confidence := 0.9)", "one class has an interval"),
        ("FROM hm_score_per_class('{}', y, s[:2], [0, 1], classes := [0, 1])", "not both"),
    ],
)
def test_what_a_macro_refuses(duck, call, message):
    with pytest.raises(Exception, match=message):
        duck.query(call.format(duck.load(UNEVEN)))


def test_to_sql_cannot_see_a_list_and_asks_for_its_classes():
    with pytest.raises(hm.HitmissError, match="If it is a list of scores, give `classes`"):
        hm.to_sql("score_summary", "t", "y", "probs")


def test_the_command_takes_a_list_of_logits(duck, cli):
    options = doors.flags({"truth": "ids", "score": "logits", "classes": NAMES, "logits": True})
    printed = cli("sql", "per_class", duck.load(FRAME), *options).stdout
    assert_same(duck.query(printed), hm.per_class(FRAME, "y", hm.argmax(COLUMNS)))


def test_a_macro_predicts_the_other_of_two_classes(duck):
    rows = "FROM VALUES ([0.4, 0.6, 0]), ([0.8, 0.2, 0]) AS t(s)"
    found = duck.query(f"SELECT hm_at_threshold(s[:2], 0.5, 'b', classes := ['a', 'b']) {rows}")
    assert found.to_series().to_list() == ["b", "a"]
    with pytest.raises(Exception, match="Give `negative`"):
        duck.query(f"SELECT hm_at_threshold(s, 0.5, 'b', classes := ['a', 'b', 'c']) {rows}")


@pytest.mark.parametrize(
    ("verb", "options"),
    [("score_summary", {}), ("calibration", {"logits": True}), ("summary", {"threshold": 0.5})],
)
def test_a_list_needs_its_classes(duck, verb, options):
    with pytest.raises(Exception, match=r'"probs" holds lists.*Give `classes`'):
        doors.select(duck)(verb, FRAME, "ids", "probs", positive=1, **options)
