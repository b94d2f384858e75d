"""Counts are folded and scored in NumPy or in Polars, and nobody can tell which."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from hitmiss.results import array_tables
from hitmiss.tally import choice
from tests import oracle
from tests.oracle import assert_rows, spelled

METRICS = [*oracle.OVERALL, *oracle.PER_CLASS, *oracle.COUNTS]
TEXT = ["b", "B", "", "é", "z" * 20, "\U0001f600", "\uff5e", "a\0"]
LABELS = [
    pl.Series(TEXT),
    pl.Series(TEXT, dtype=pl.Categorical),
    pl.Series(TEXT, dtype=pl.Enum([*TEXT, "unused"])),
    pl.Series([True, False]),
    pl.Series([127, -128, 0], dtype=pl.Int8),
    pl.Series([2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
    pl.Series([2**53 - 2, 2**53 - 1]),
    pl.Series([2**63 - 1, -(2**63), 5]),
    pl.Series([3, -3, 2**100], dtype=pl.Int128),
    pl.Series([3, -3], dtype=pl.Int128),
    pl.Series([2.0, -0.0, 0.0, float("nan"), -1.0], dtype=pl.Float32),
    pl.Series([Decimal(3), Decimal(-1)]),
]
GROUPS = [
    *LABELS,
    pl.Series([0.5, float("inf"), float("nan"), -2.5]),
    pl.Series([dt.date(2020, 1, 2), dt.date(1960, 1, 1)]),
    pl.Series([dt.datetime(2020, 1, x, tzinfo=dt.UTC) for x in (2, 1)]),
    pl.Series([dt.time(9), dt.time(8)]),
    pl.Series([dt.timedelta(1), dt.timedelta(-1)]),
    pl.Series([b"b", b"\xff", b"a"]),
    pl.Series([1.5, -1.0], dtype=pl.Float16),
    pl.Series([None]),
]


@pytest.fixture
def in_numpy(monkeypatch):
    """Has an item for each time that NumPy has scored."""
    calls, score = [], array_tables.array_tables
    monkeypatch.setattr(array_tables, "array_tables", lambda *x: calls.append(x) or score(*x))
    return calls


def drawn(values, rows, seed):
    at = np.random.default_rng(seed).integers(0, len(values) + 1, rows)
    return values.extend_constant(None, 1).gather(at)


def check(frame, matrix=True, **options):
    """The tables are the verbs', in columns, types, order and nulls."""
    result = hm.evaluate(frame, "y", "p", matrix=matrix, **options)
    close = {"rel_tol": 1e-11, "abs_tol": 1e-11}
    assert_frame_equal(result.summary, hm.summary(frame, "y", "p", **options), **close)
    if "positive" not in options:
        options["metrics"] = options.get("metrics") and oracle.PER_CLASS
        assert_frame_equal(result.per_class, hm.per_class(frame, "y", "p", **options), **close)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("zero_division", [None, 0, 1, "skip"])
@pytest.mark.parametrize("labels", [None, [2, -4, 99]])
def test_against_scikit_learn(in_numpy, weight, zero_division, labels):
    frame = oracle.predictions(1, 200, 20)
    options = {"by": ["h"], "weight": weight, "labels": labels, "zero_division": zero_division}
    result = hm.evaluate(frame, metrics=METRICS, beta=oracle.BETA, **options)
    assert_rows(result.summary, oracle.summary(frame, **options))
    assert_rows(result.per_class, oracle.per_class(frame, **options))
    assert in_numpy


@pytest.mark.parametrize("values", LABELS, ids=lambda x: str(x.dtype)[:8])
@pytest.mark.parametrize("groups", [1, 300])
def test_every_type_of_label(in_numpy, values, groups):
    frame = pl.DataFrame({x: drawn(values, 2000, i) for i, x in enumerate("yp")})
    check(frame.with_columns(g=pl.int_range(2000) % groups), by="g", matrix=groups > 1)
    assert in_numpy


@pytest.mark.parametrize("values", GROUPS, ids=lambda x: str(x.dtype)[:8])
@pytest.mark.parametrize("rows", [40, 3000])
def test_every_type_of_group(in_numpy, values, rows):
    frame = oracle.predictions(2, rows, 30).with_columns(k=drawn(values, rows, 0))
    check(frame, by=["g", "k", "h"])
    assert in_numpy


@pytest.mark.parametrize("options", [{}, {"zero_division": 1}, {"labels": ["a", "x"]}])
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("matrix", [True, False])
@pytest.mark.parametrize("rows", [slice(0), slice(2), slice(None)])
def test_groups_with_nothing_to_score(in_numpy, options, by, matrix, rows):
    frame = spelled("__ab_a", "a_a_cc", g=[2, 2, 1, 3, 3, 1])[rows]
    check(frame, matrix, by=by, metrics=METRICS, **options)
    assert in_numpy


@pytest.mark.parametrize("options", [{}, {"positive": -1}, {"labels": [2, 5], "weight": "w"}])
@pytest.mark.parametrize(("classes", "groups"), [(3, 200), (60, 5)])
def test_blocks_end_with_a_group(in_numpy, monkeypatch, options, classes, groups):
    monkeypatch.setattr(array_tables, "_BLOCK_ROWS", 25)
    frame = oracle.predictions(3, 3000, classes).with_columns(k=pl.int_range(3000) % groups)
    check(frame, by="k", metrics=METRICS, **options)
    assert in_numpy


def test_groups_too_varied_to_multiply(in_numpy):
    ids = {f"k{i}": (pl.int_range(600).hash(i) % 10**12).cast(pl.String) for i in range(9)}
    check(oracle.predictions(4, 600).with_columns(**ids), by=list(ids))
    assert in_numpy


@pytest.mark.parametrize("most", [0, choice.MOST_PAIRS])
@pytest.mark.parametrize("weight", [None, "w"])
def test_pairs_fold_alike(monkeypatch, most, weight):
    frame = oracle.predictions(5, text=True)
    pairs = hm.count(frame, by="g", weight=weight)
    monkeypatch.setattr(choice, "MOST_PAIRS", most)
    assert choice.suits_arrays(pairs.cells, pairs.how) == bool(most)
    expected = oracle.per_class(frame, ["g"], weight)
    assert_rows(hm.evaluate(pairs.by_class()).per_class, expected, ["g", "label", *oracle.COUNTS])


@pytest.mark.parametrize(
    ("labels", "by", "is_numpy"),
    [
        (pl.int_range(8000), "g", True),
        (pl.int_range(8000) * 1000, "g", False),
        (pl.int_range(8000).cast(pl.String), "g", False),
        (pl.int_range(8000).cast(pl.String).cast(pl.Categorical), "g", True),
        (pl.int_range(8000), None, False),
    ],
)
def test_very_many_classes(in_numpy, labels, by, is_numpy):
    frame = pl.select(y=labels, p=labels.shuffle(0), g=pl.int_range(8000) % 2)
    check(frame, matrix=False, by=by)
    assert bool(in_numpy) == is_numpy


def test_nested_groups_stay_in_polars(in_numpy):
    check(oracle.predictions(6).with_columns(k=pl.struct("g", "h")), by="k")
    assert not in_numpy


def test_a_formula_of_ones_own_keeps_its_nan(in_numpy):
    def surprise(c, ops):
        return c.tp * ops.log(c.tp)

    result = hm.evaluate(spelled("ab", "aa"), metrics=[surprise])
    assert result.per_class["surprise"].is_nan().to_list() == [False, True]
    assert not in_numpy


def test_numpy_is_imported_only_once_it_pays():
    script = """
import sys, polars as pl, hitmiss as hm
frame = pl.DataFrame({"y": [0, 1, 1], "p": [0, 1, 0]})
first = hm.evaluate(frame)
assert "numpy" not in sys.modules
last = [hm.evaluate(frame) for _ in range(50)][-1]
assert "numpy" in sys.modules and first.per_class.equals(last.per_class)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_weights_that_overflow_are_not_taken_for_zero_over_zero(in_numpy):
    frame = spelled("abb", "aba", w=[1e200] * 3)
    options = {"weight": "w", "metrics": ["mcc", "kappa"], "zero_division": 1}
    assert_frame_equal(
        hm.evaluate(frame, **options).summary, hm.summary(frame, "y", "p", **options)
    )
    assert not in_numpy
