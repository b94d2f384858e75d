"""The rules of docs/rules.md, and small cases with known answers, on every engine."""

import math

import polars as pl
import pytest

from tests.oracle import assert_rows, spelled

NAN = math.nan
KNOWN = [
    ("1100", "0010", {"positive": "1"}, {"f1": 0}),
    ("1110", "0000", {"positive": "1"}, {"precision": None, "recall": 0, "f1": 0}),
    ("aabb", "abbb", {}, {"f1_macro": 11 / 15}),
    ("aabb", "abbb", {"labels": ["a", "b", "c"]}, {"f1_macro": 22 / 45, "accuracy": 0.75}),
    ("aaabb", "aacbb", {}, {"recall_macro": 5 / 9, "balanced_accuracy": 5 / 6}),
    ("aaaab", "abbbb", {}, {"f1_macro": 0.4}),
    ("aaaab", "aaaaa", {}, {"f1_weighted": 32 / 45, "f1_macro": 4 / 9, "mcc": None}),
    ("aabbc", "acbac", {"labels": ["a", "b"]}, {"f1_micro": 4 / 7, "accuracy": 0.6}),
    ("abba", "a_aa", {}, {"accuracy": 0.5, "precision_micro": 2 / 3, "recall_micro": 0.5}),
    ("000", "000", {}, {"accuracy": 1, "mcc": None, "kappa": None}),
    ("a_b", "azb", {}, {"f1_macro": 1}),
    ("ab", "aa", {}, {"precision_macro": 0.25}),
    ("ab", "aa", {"zero_division": 1}, {"precision_macro": 0.75, "mcc": 1}),
    ("ab", "aa", {"zero_division": "skip"}, {"precision_macro": 0.5, "precision_weighted": 0.5}),
    ("ab", "aa", {"zero_division": 0, "positive": "b"}, {"precision": 0}),
    ("aa", "aa", {"positive": "z", "labels": ["z"]}, {"tn": 2, "recall": None, "specificity": 1}),
    ("ab", "__", {}, {"accuracy": 0, "precision_micro": None, "f1_macro": 0}),
]


@pytest.mark.parametrize(("truth", "prediction", "options", "expected"), KNOWN)
def test_known_answers(door, truth, prediction, options, expected):
    found = door("summary", spelled(truth, prediction), "y", "p", metrics=list(expected), **options)
    assert_rows(found, [expected])


def test_each_group_has_its_own_classes_and_a_missing_key_is_a_group(door):
    frame = spelled("aabc", "aabb", g=[1, 1, None, None])
    found = door("summary", frame, "y", "p", by="g", metrics=["f1_macro"])
    assert_rows(found, [{"g": 1, "f1_macro": 1}, {"g": None, "f1_macro": 1 / 3}])


def test_unlabelled_and_abstained_rows_are_counted(tables):
    frame = pl.DataFrame({"y": [1, 2, None, NAN, 2], "p": [1, None, 7, 7, NAN]}, strict=False)
    found = tables("summary", frame, "y", "p")
    assert_rows(found, [{"rows": 3, "unlabelled": 2, "abstained": 2, "accuracy": 1 / 3}])
    assert tables("per_class", frame, "y", "p").select("label", "fp", "fn").rows() == [
        (1, 0, 0),
        (2, 0, 2),
    ]


def test_nan_is_missing_but_the_word_is_a_label(door):
    floats = pl.DataFrame({"y": [1.0, NAN, 2.0], "p": [1.0, NAN, NAN]})
    words = pl.DataFrame({"y": ["nan", "NaN x"], "p": ["nan", "nan"]})
    metrics = ["accuracy", "recall_macro"]
    for frame in (floats, words):
        assert_rows(
            door("summary", frame, "y", "p", metrics=metrics), [dict.fromkeys(metrics, 0.5)]
        )


@pytest.mark.parametrize("truth", ["", "__"])
@pytest.mark.parametrize("options", [{}, {"zero_division": 1, "labels": ["a"]}])
def test_no_scored_rows_give_null_scores(door, truth, options):
    metrics = ["accuracy", "f1_macro", "recall_micro", "f1_weighted", "mcc"]
    found = door("summary", spelled(truth, "a" * len(truth)), "y", "p", metrics=metrics, **options)
    assert_rows(found, [dict.fromkeys(metrics)])


@pytest.mark.parametrize("truth", ["", "__"])
def test_no_scored_rows_give_a_summary_row_and_no_classes(tables, truth):
    frame = spelled(truth, "a" * len(truth))
    assert_rows(
        tables("summary", frame, "y", "p"), [{"rows": 0, "unlabelled": len(truth), "abstained": 0}]
    )
    assert tables("per_class", frame, "y", "p", labels=["a"]).is_empty()
    counts = tables("summary", frame, "y", "p", positive="a", metrics=["tp", "fn_micro"])
    assert_rows(counts, [{"tp": 0, "fn_micro": 0}])


@pytest.mark.parametrize(
    ("truth", "prediction"),
    [
        (pl.Series([0, 1, 1]), pl.Series([0.0, 1.0, 0.0])),
        (pl.Series([0, 1, 1], dtype=pl.Int8), pl.Series([0, 1, 0], dtype=pl.UInt32)),
        (pl.Series([False, True, True]), pl.Series([False, True, False])),
        (
            pl.Series(list("nyy"), dtype=pl.Enum(["n", "y"])),
            pl.Series(list("nyn"), dtype=pl.Enum(["y", "n"])),
        ),
        (pl.Series(list("nyy"), dtype=pl.Categorical), pl.Series(list("nyn"))),
        (pl.Series([2**62, 2**62 + 1, 2**62 + 1]), pl.Series([2**62, 2**62 + 1, 2**62])),
    ],
)
def test_labels_compare_by_value(door, truth, prediction):
    found = door(
        "summary",
        pl.DataFrame({"y": truth, "p": prediction}),
        "y",
        "p",
        metrics=["accuracy", "f1_macro"],
    )
    assert_rows(found, [{"accuracy": 2 / 3, "f1_macro": 2 / 3}])


def test_sparse_ids(door):
    frame = pl.DataFrame({"y": [7, 999999, 42], "p": [7, 999999, 7]})
    assert_rows(door("summary", frame, "y", "p", metrics=["f1_macro"]), [{"f1_macro": 5 / 9}])


@pytest.mark.parametrize(
    ("truth", "prediction", "message"),
    [
        (["1", "2", "01"], [1, 2, 1], r"(?i)text|varchar|string"),
        ([0, 1, 1], [0.0, 0.73, 1.0], r'Column \\?"p\\?" holds fractions'),
        ([0.5, 1.0], [0, 1], r'Column \\?"y\\?" holds fractions'),
        ([0, 1], [0.0, math.inf], "holds fractions"),
        ([[0], [1]], [[0], [1]], "Multilabel|for types Array"),
    ],
)
@pytest.mark.not_native
def test_wrong_types_are_errors(door, truth, prediction, message):
    with pytest.raises(Exception, match=message):
        door("summary", pl.DataFrame({"y": truth, "p": prediction}), "y", "p", metrics=["accuracy"])


@pytest.mark.parametrize("weight", [None, NAN, math.inf, -0.5])
def test_a_bad_weight_is_an_error_only_on_a_scored_row(door, weight):
    weights = pl.Series([2.0, 1.0, weight])
    options = {"weight": "w", "metrics": ["accuracy"]}
    found = door("summary", spelled("ab_", "aaa", w=weights), "y", "p", **options)
    assert_rows(found, [{"accuracy": 2 / 3}])
    with pytest.raises(Exception, match="negative weight"):
        door("summary", spelled("aba", "aaa", w=weights), "y", "p", **options)


def test_weights_add_up_as_doubles(door):
    frame = spelled("aa", "aa", w=pl.Series([2**24, 1], dtype=pl.Float32))
    found = door("summary", frame, "y", "p", weight="w", positive="a", metrics=["support"])
    assert found["support"].item() == 16_777_217


def test_rounded_weights_leave_undefined_scores_null(door):
    frame = spelled("abcabcabc", "aaaaaaaaa", w=[0.1, 0.7, 0.2, 0.3, 1e-3, 0.9, 0.6, 1 / 3, 0.11])
    found = door("summary", frame, "y", "p", weight="w", positive="a", metrics=["npv", "tn", "mcc"])
    assert found.select("npv", "tn", "mcc").row(0) == (None, 0, None)


def test_products_of_counts_do_not_overflow(door):
    frame = spelled("1010", "1001", w=[4 * 10**9, 3 * 10**9, 10**9, 2 * 10**9])
    found = door("summary", frame, "y", "p", weight="w", metrics=["mcc"])
    assert_rows(found, [{"mcc": 1 / math.sqrt(6)}])


def test_counts_are_int64_unless_weighted(tables):
    frame = spelled("ab", "aa", w=[1, 2])
    assert tables("per_class", frame, "y", "p")["tp"].dtype == pl.Int64
    assert tables("per_class", frame, "y", "p", weight="w")["tp"].dtype == pl.Float64
    assert tables("summary", frame, "y", "p", weight="w")["rows"].to_list() == [2]


@pytest.mark.parametrize(
    "names",
    [
        ("true class", 'a "b"', "x.y", "select"),
        ("*", "^a$", "it's", "a;--"),
        ("label", "count", "key_1", "truth"),
        ("prediction", "truth", "weight", "n"),
        ("c", "e", "x", "classes"),
    ],
)
def test_any_column_name_works(door, names):
    truth, prediction, group, weight = names
    frame = spelled("aab", "abb", g=[1, 1, 1], w=[1.0, 1.0, 1.0])
    frame.columns = list(names)
    found = door("summary", frame, truth, prediction, by=group, weight=weight, metrics=["f1_macro"])
    assert_rows(found, [{group: 1, "f1_macro": 2 / 3}])


def test_labels_stay_text(door):
    labels = ["it's", 'a"b', "back\\slash\\", "'; DROP TABLE t; --", "two\n  lines", "{0} %s é"]
    frame = pl.DataFrame({"y": labels, "p": labels})
    found = door("summary", frame, "y", "p", labels=[*labels, "absent"], metrics=["recall_macro"])
    assert_rows(found, [{"recall_macro": 6 / 7}])


def test_a_group_named_like_an_output_is_an_error(tables):
    with pytest.raises(Exception, match="name of another output column"):
        tables("per_class", spelled("ab", "ab", support=[1, 2]), "y", "p", by="support")


def test_an_unknown_metric_is_an_error(tables):
    with pytest.raises(Exception, match=r'no metric "f1_marco".*f1_macro'):
        tables("summary", spelled("ab", "ab"), "y", "p", metrics=["f1_marco"])


@pytest.mark.not_native
@pytest.mark.parametrize("by", [["g"], ["h", "g"]])
def test_nan_and_null_are_one_missing_group(tables, by):
    frame = spelled("aabb", "abbb", g=[NAN, None, 0.5, NAN], h=['":NaN,'] * 4)
    expected = [{"g": 0.5, "rows": 1}, {"g": None, "rows": 3, "accuracy": 2 / 3}]
    assert_rows(tables("summary", frame, "y", "p", by=by), expected)
    found = tables("confusion_matrix", frame, "y", "p", by=by)
    assert found["g"].to_list() == [0.5, None, None, None]
    assert "h" not in by or set(found["h"]) == {'":NaN,'}


def test_a_lazy_query_takes_a_positive_class_that_no_row_has(scorer):
    expected = {"tn": 2, "recall": None, "specificity": 1}
    found = scorer("summary", spelled("aa", "aa"), "y", "p", positive="z", metrics=list(expected))
    assert_rows(found, [expected])


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_group_that_lacks_the_positive_class_does_not_average_it(tables, weight):
    frame = spelled("aaabaa", "aaabab", g=[1, 1, 2, 2, 3, 3], w=[1.0, 2, 1, 2, 1, 0])
    options = {"by": "g", "positive": "b", "weight": weight, "metrics": ["f1_macro", "tn"]}
    last = 0.5 if weight else 1 / 3  # a false alarm makes it a class, whatever that weighs
    expected = [{"f1_macro": 1, "tn": 3 if weight else 2}, {"f1_macro": 1}, {"f1_macro": last}]
    assert_rows(tables("summary", frame, "y", "p", **options), expected)
