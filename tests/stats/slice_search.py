"""How often faults are found, and noise gives a slice: `python -m tests.stats.slice_search`."""

import sys

import numpy as np
import polars as pl

import hitmiss as hm

ROWS, WORDS = 200_000, np.array(list("abcdefghij"))
FEATURES = [*(f"word_{i}" for i in range(5)), *(f"number_{i}" for i in range(5))]


def features(random, rows):
    words = {f"word_{i}": pl.Series(WORDS).gather(random.integers(0, 10, rows)) for i in range(5)}
    numbers = {f"number_{i}": random.normal(50 * i, 1 + i, rows) for i in range(5)}
    return pl.DataFrame(words | numbers)


def with_errors(frame, random, rates):
    truth = random.integers(0, 2, len(frame))
    return frame.with_columns(y=truth, p=truth ^ (random.random(len(frame)) < rates))


def _band(name, random, share):
    """Anywhere among the values, and so seldom at a cut."""
    start = random.uniform(0, 1 - share)
    return (pl.col(name).rank() / pl.len()).is_between(start, start + share)


FAULTS = {
    "Two words": lambda random: (pl.col("word_0") == "c") & (pl.col("word_3") == "h"),
    "A word and a range": lambda r: (pl.col("word_1") == "e") & _band("number_2", r, 0.1),
    "Two ranges": lambda r: _band("number_0", r, 0.1) & _band("number_4", r, 0.1),
    "A tail": lambda random: pl.col("number_1") > pl.col("number_1").quantile(0.99),
    "A narrow range": lambda random: _band("number_3", random, 0.01),
}


def planted(fault, seed, rows=ROWS):
    """A table with 20% errors in the 1% of its rows that are `planted`, and 10% elsewhere."""
    random = np.random.default_rng(seed)
    frame = features(random, rows).with_columns(planted=FAULTS[fault](random))
    return with_errors(frame, random, np.where(frame["planted"], 0.2, 0.1))


def overlap(frame, condition, column="planted"):
    """The rows in both the slice and the fault, as a share of those in either."""
    found = frame.select(pl.sql_expr(condition)).to_series()
    return (found & frame[column]).sum() / (found | frame[column]).sum()


def first_is_planted(fault, seed):
    """Whether most rows of the first slice and the fault are shared, and how many slices came."""
    frame = planted(fault, seed)
    found = hm.find_slices(frame, "y", "p", features=FEATURES)["slice"]
    return len(found) > 0 and overlap(frame, found[0]) > 0.5, len(found)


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


def false_alarm(case, seed, names=FEATURES, depth=2):
    (rows, rate, weighed), random = NOISE[case], np.random.default_rng(seed)
    frame = with_errors(features(random, rows), random, rate)
    frame, weight = (weighed(frame, random), "w") if weighed else (frame, None)
    return len(hm.find_slices(frame, "y", "p", features=names, weight=weight, depth=depth)) > 0


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 100)
    for fault in FAULTS:
        first, found = zip(*(first_is_planted(fault, seed) for seed in seeds), strict=True)
        more = sum(x > 1 for x in found)
        print(f"{fault}: first in {sum(first)} of {len(seeds)}, more slices in {more}", flush=True)
    for case in NOISE:
        alarms = sum(false_alarm(case, seed) for seed in seeds)
        print(f"{case}: a slice in {alarms} of {len(seeds)}", flush=True)
