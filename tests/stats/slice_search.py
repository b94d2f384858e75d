"""How often faults are found, and noise gives a slice: `python -m tests.stats.slice_search`."""

import sys

import duckdb
import numpy as np
import polars as pl

import hitmiss as hm

ROWS, WORDS = 200_000, pl.Series(list("abcdefghij"))
FEATURES = [*(f"word_{i}" for i in range(5)), *(f"number_{i}" for i in range(5))]


def features(random, rows):
    words = {f"word_{i}": WORDS.gather(random.integers(0, 10, rows)) for i in range(5)}
    numbers = {f"number_{i}": random.normal(50 * i, 1 + i, rows) for i in range(5)}
    return pl.DataFrame(words | numbers)


def like_a_log(random, rows):
    """Ten features, some of them skewed, correlated, or with gaps."""
    shares = 1 / np.arange(1, 60)  # of all but the last value, which has 1%
    shares = np.append(0.99 * shares / shares.sum(), 0.01)
    frame = features(random, rows).select("word_0", "word_1", "number_0")
    return frame.with_columns(
        digit_0=random.integers(0, 10, rows),
        digit_1=random.integers(0, 10, rows),
        city=pl.Series([f"city {i}" for i in range(60)]).gather(random.choice(60, rows, p=shares)),
        shop=random.integers(0, 100, rows),
        amount=random.lognormal(4, 1.5, rows).round(2),
        ts=pl.Series(random.integers(0, 90 * 86_400_000, rows)).cast(pl.Datetime("ms")),
    ).with_columns(fee=pl.when(pl.col("digit_0") > 0).then(pl.col("amount") + pl.col("shop")))


def with_errors(frame, random, rates):
    truth = random.integers(0, 2, len(frame))
    return frame.with_columns(y=truth, p=truth ^ (random.random(len(frame)) < rates))


def _band(name, share, start):
    """Anywhere among the values, and so seldom at a cut. `start` is from 0 to 1."""
    low = start * (1 - share)
    return (pl.col(name).rank() / pl.len()).is_between(low, low + share)


def _word(name, random):
    return pl.col(name) == random.choice(WORDS)


def _whole(name, values, random):
    return pl.col(name) == random.integers(values)


# Faults in categories must be found exactly.
EXACT = {
    "Two words": lambda r: _word("word_0", r) & _word("word_1", r),
    "Two digits": lambda r: _whole("digit_0", 10, r) & _whole("digit_1", 10, r),
    "A rare word": lambda r: pl.col("city") == "city 59",
    "One of 100 whole numbers": lambda r: _whole("shop", 100, r),
}
FAULTS = EXACT | {
    "A word and a range": lambda r: _word("word_1", r) & _band("number_0", 0.1, r.random()),
    "A word and a tail": lambda r: _word("word_0", r) & _band("amount", 0.1, 1),
    "Two ranges": lambda r: _band("number_0", 0.1, r.random()) & _band("ts", 0.1, r.random()),
    "A tail": lambda r: _band("amount", 0.01, 1),
    "A narrow range": lambda r: _band("number_0", 0.01, r.random()),
}


def planted(fault, seed, rows=ROWS, table=like_a_log):
    """A table with 20% errors in the 1% of its rows that are `planted`, and 10% elsewhere."""
    random = np.random.default_rng([seed, list(FAULTS).index(fault)])
    frame = table(random, rows).with_columns(planted=FAULTS[fault](random))
    return with_errors(frame, random, np.where(frame["planted"], 0.2, 0.1))


def overlap(frame, condition, column="planted"):
    """The rows in both the slice and the fault, as a share of those in either."""
    found = f"COALESCE({condition}, FALSE)"
    shared = f"count_if({found} AND {column}) / count_if({found} OR {column})"
    return duckdb.from_arrow(frame.to_arrow()).aggregate(shared).fetchall()[0][0]


def _slices(frame, **options):
    names = [x for x in frame.columns if x not in ("y", "p", "w", "planted")]
    return hm.find_slices(frame, "y", "p", **{"features": names} | options)["slice"]


def first_is_planted(fault, seed):
    """Whether the first slice is the fault, and how many slices came."""
    found = _slices(frame := planted(fault, seed))
    shared = overlap(frame, found[0]) if len(found) else 0
    return shared >= (1 if fault in EXACT else 2 / 3), len(found)


def _uneven(frame, random):
    return frame.with_columns(w=random.lognormal(0, 2, len(frame)))


def _few_right(frame, random):
    """Every mistake was kept, and one in a hundred of the other rows."""
    return frame.with_columns(w=pl.when(pl.col("y") == pl.col("p")).then(100).otherwise(1))


# The rows, the rate of errors, and what gives the weights.
NOISE = {
    "10% errors": (5000, 0.1, None),
    "Rare errors": (5000, 0.002, None),
    "Tiny slices": (100, 0.3, None),
    "Uneven weights": (5000, 0.1, _uneven),
    "Mistakes oversampled": (2000, 0.5, _few_right),
}


def false_alarm(seed, rows, rate, weighed, **options):
    random = np.random.default_rng(seed)
    frame = with_errors(like_a_log(random, rows), random, rate)
    frame, weight = (weighed(frame, random), "w") if weighed else (frame, None)
    return len(_slices(frame, weight=weight, **options)) > 0


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 20
    for fault in FAULTS:
        first, found = zip(*(first_is_planted(fault, seed) for seed in range(runs)), strict=True)
        more = sum(x > 1 for x in found)
        print(f"{fault}: first in {sum(first)} of {runs}, more slices in {more}", flush=True)
    cases = {"Noise in 200,000 rows": (10 * runs, (ROWS, 0.1, None))}
    for name, (count, case) in (cases | {x: (runs, y) for x, y in NOISE.items()}).items():
        alarms = sum(false_alarm(seed, *case) for seed in range(count))
        print(f"{name}: a slice in {alarms} of {count}", flush=True)
