"""The parsers that we wrote give a result or a HitmissError, whatever they are fed."""

import datetime as dt
import json
from collections import Counter
from random import Random

import polars as pl
import pytest

import hitmiss as hm
from tests.oracle import spelled

NOISE = [*"[]*<>=:._-+e019 \t\n\0'\"\\é𝟙²", "1e999", "nan", "9" * 30, "overall ", "_low", "_drop"]
ROWS = spelled(
    "aab_",
    "ab_a",
    t=[dt.datetime(2027, 1, 4)] * 4,
    g=[1, 1, 2, 2],
    s=[0.1, 0.9, 0.4, 0.5],
    w=[1.0] * 4,
)


def mutated(random, texts):
    text = random.choice(texts)
    for _ in range(random.randrange(3)):
        start = random.randrange(len(text) + 1)
        insert = random.choice([*NOISE, "", random.choice(texts)[start:]])
        text = text[:start] + insert + text[start + random.randrange(3) :]
    return text


def outcomes(attempt, times):
    """Both must occur often, or the fuzzing has missed the parser."""
    found = Counter()
    for seed in range(times):
        try:
            attempt(Random(seed))
            found["result"] += 1
        except hm.GateFailure:
            found["result"] += 1
        except hm.HitmissError:
            found["error"] += 1
    assert min(found["result"], found["error"]) > times / 20, found


GATES = [
    *("f1_macro>=0.9", "overall accuracy_low > .5", "recall[a]<=1", "fn[*]<3", "rows>0", "g>0"),
    *("roc_auc>=0.5", "label[1]>0", "tp_micro_high>1", "recall_drop_high[*]<=0.1", "mcc_drop<1e-2"),
]


@pytest.mark.parametrize(
    "result",
    [
        lambda: hm.evaluate(ROWS, by="g", score="s", positive="a", resamples=100),
        lambda: hm.evaluate(ROWS, "g", "g", resamples=100),
        lambda: hm.evaluate(ROWS.select(y=pl.col("g") > 1, s="s"), score="s", positive=True),
        lambda: hm.compare_in_detail(ROWS, "y", "y", "p", resamples=100),
    ],
)
def test_gates(result):
    result = result()
    outcomes(lambda random: result.require(mutated(random, GATES)), 600)


@pytest.mark.parametrize("kind", ["frame", "csv", "counts", "sql"])
def test_time_buckets(tmp_path, kind):
    ROWS.write_csv(tmp_path / "t.csv")
    source = {"frame": ROWS, "csv": tmp_path / "t.csv", "counts": hm.count(ROWS, by=["t:day", "g"])}

    def attempt(random):
        by = mutated(
            random, ["t:day", "t:day", "t:week", "g", "rows", "g:hour", "y:month", "t:day:day"]
        )
        if kind == "sql":
            hm.to_sql("summary", "t", "y", "p", by=[by, "g"])
        else:
            hm.evaluate(source[kind], by=by)

    outcomes(attempt, 60 if kind == "csv" else 300)


VALUES = [
    *(
        None,
        True,
        False,
        0,
        1,
        -1,
        2,
        1.5,
        10**30,
        "",
        "a",
        "y",
        "g",
        "rows",
        "truth",
        "nan",
        "inf",
    ),
    *("pairs", "classes", "paired", [], ["g"], ["g", "g"], ["rows"], ["truth"], [1], [[]], {}),
    {"threshold": "0.5", "positive": "a", "negative": None},
    {"threshold": "0.5", "positive": 1, "negative": "b"},
]


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w", "matrix": False}, {"score": "s", "positive": "a", "threshold": 0.5}],
)
def test_the_metadata_of_counts(tmp_path, options):
    hm.count(ROWS, "y", by="g", **options).save(good := tmp_path / "good.parquet")
    table, text = pl.read_parquet(good), pl.read_parquet_metadata(good)["hitmiss"]

    def attempt(random):
        stored, cells = json.loads(text), table
        part = random.choice([stored, stored["cutoff"] or stored])
        name, damage = random.choice([*part, "other"]), random.randrange(5)
        if damage == 0:
            part.pop(name, None)
        elif damage == 1:
            column = random.choice(table.columns)
            cells = random.choice(
                [
                    table.drop(column),
                    table.with_columns(
                        pl.lit(random.choice([None, -1, "a", 0.5, [1]])).alias(column)
                    ),
                ]
            )
        elif damage < 4:
            part[name] = random.choice(VALUES)
        metadata = mutated(random, [text, "[]", "1"]) if damage == 4 else json.dumps(stored)
        cells.write_parquet(path := tmp_path / "t.parquet", metadata={"hitmiss": metadata})
        hm.evaluate(random.choice([path, [good, path]])).report("json")

    outcomes(attempt, 400)
