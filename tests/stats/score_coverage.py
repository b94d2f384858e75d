"""How often the 95% intervals of score metrics hold the truth, and how often tests cry wolf.

`python -m tests.stats.score_coverage [single differences alarms averages]` prints the tables.
Each trial is one group of a single job.
"""

import sys
import zlib
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr, ndtri, softmax

import hitmiss as hm

METRICS = ["roc_auc", "average_precision", "log_loss", "brier"]
MACRO, WEIGHTED = ([f"{x}_{average}" for x in METRICS] for average in ("macro", "weighted"))
AVERAGES = [*MACRO, *WEIGHTED, "top_3_accuracy"]


class Design(NamedTuple):
    """How rows are drawn. Weights are lognormal, and so are the sizes of clusters.

    A cluster's rows share 20% of the variance behind their truth, and 40% of that of their scores.
    """

    rows: int
    trials: int
    weighted: bool = False
    clusters: int = 0

    def __str__(self):
        parts = [f"{self.rows:,} rows", *["weights"] * self.weighted]
        return ", ".join(parts + [f"{self.clusters:,} clusters"] * bool(self.clusters))

    def frame(self, random):
        size = self.rows * self.trials
        columns = {"trial": np.arange(self.trials, dtype=np.int32).repeat(self.rows)}
        if self.weighted:
            columns["weight"] = random.lognormal(size=size)
        if self.clusters:
            shares = softmax(random.normal(0, 0.8, (self.trials, self.clusters)), 1)
            sizes = 1 + random.multinomial(self.rows - self.clusters, shares)
            columns["cluster"] = np.tile(np.arange(self.clusters), self.trials).repeat(
                sizes.ravel()
            )
        return pl.DataFrame(columns)

    def noise(self, random, frame, shared, kind=0, columns=1):
        """Standard normal. The rows of one cluster and `kind` have a `shared` part."""
        own = random.standard_normal((len(frame), columns))
        if not self.clusters:
            return own
        cell = (frame["trial"] * self.clusters + frame["cluster"]).to_numpy() * 2 + kind
        common = random.standard_normal((self.trials * self.clusters * 2, columns))[cell]
        return shared**0.5 * common + (1 - shared) ** 0.5 * own

    @property
    def options(self):
        given = {"weight": self.weighted, "cluster": self.clusters}
        return {"by": "trial", "confidence": 0.95} | {k: k for k, x in given.items() if x}


class Model(NamedTuple):
    """Normal scores as probabilities. The positives' may be twice as "wide", or all be "tied"."""

    auc: float
    prevalence: float
    shape: str

    @property
    def deviation(self):
        return 2 if self.shape == "wide" else 1

    @property
    def gap(self):
        return ndtri(self.auc) * np.hypot(1, self.deviation)

    def scores(self, noise, actual):
        return self._probability(np.where(actual, self.gap + self.deviation * noise, noise))

    def _probability(self, x):
        x = x - self.gap / 2
        x = np.round(1.5 * x).clip(-4, 4) / 1.5 if self.shape == "tied" else x
        return expit(self.gap * x + logit(self.prevalence))

    def truth(self):
        """The metrics of the population, as a fine grid of weighted rows."""
        edges = np.linspace(-12, 22, 17_001)
        negatives, positives = np.diff(ndtr([edges, (edges - self.gap) / self.deviation]))
        grid = {
            "y": np.repeat([0, 1], len(positives)),
            "s": np.tile(self._probability(edges[1:] - 0.001), 2),
            "w": np.r_[negatives * (1 - self.prevalence), positives * self.prevalence],
        }
        return hm.score_summary(pl.DataFrame(grid), "y", "s", positive=1, weight="w").row(
            0, named=True
        )


def drawn(design, models):
    """Rows with a column for each model. Their noise has a correlation of 0.8."""
    random = np.random.default_rng(zlib.crc32(repr((design, models[0])).encode()))
    frame = design.frame(random)
    actual = design.noise(random, frame, 0.2)[:, 0] < ndtri(models[0].prevalence)
    first, *other = design.noise(random, frame, 0.4, actual, len(models)).T
    noises = [first, *(0.8 * first + 0.6 * x for x in other)]
    scores = {k: x.scores(noise, actual) for k, x, noise in zip("ab", models, noises, strict=False)}
    return frame.with_columns(y=actual, **scores)


def held(table, name, truth):
    """The share of the trials with bounds in which they hold, or None if most have none."""
    holds = (table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])
    return holds.mean() if 2 * holds.count() > len(holds) else None


def single(design, model):
    options = {"score": "a", "positive": True, "metrics": METRICS, **design.options}
    found, truth = hm.evaluate(drawn(design, [model]), "y", **options).summary, model.truth()
    return {name: held(found, name, truth[name]) for name in METRICS}


def _compared(design, *models):
    options = {"baseline_score": "a", "candidate_score": "b", "positive": True, **design.options}
    found = hm.compare(drawn(design, models), "y", metrics=METRICS, **options)
    return {name: found.filter(metric=name) for name in METRICS}


def differences(design, model):
    """Against a model whose gap between the classes is a fifth smaller."""
    worse = model._replace(auc=ndtr(0.8 * ndtri(model.auc)))
    before, after, found = model.truth(), worse.truth(), _compared(design, model, worse)
    return {name: held(x, "difference", after[name] - before[name]) for name, x in found.items()}


def alarms(design, model):
    """Against a model that is just as good."""
    return {k: (x["p_value"] < 0.05).mean() for k, x in _compared(design, model, model).items()}


class Classes(NamedTuple):
    """Softmax scores. A long tail has shares of 1 / rank, and the later classes are the harder."""

    count: int
    has_tail: bool

    def __str__(self):
        return f"{self.count} {'long-tailed' if self.has_tail else 'even'} classes"

    @property
    def shares(self):
        return softmax(-np.log(np.arange(self.count) + 1) * self.has_tail)

    def frame(self, truth, noise):
        gaps = np.linspace(3, 2, self.count)
        noise[np.arange(len(truth)), truth] += gaps[truth]
        scores = softmax(gaps * noise - gaps**2 / 2 + np.log(self.shares), 1)
        return pl.DataFrame(scores, orient="row").with_columns(y=truth)

    def summary(self, frame, **options):
        score = {i: f"column_{i}" for i in range(self.count)}
        return hm.evaluate(frame, "y", score=score, metrics=METRICS, top_k=3, **options).summary


@cache
def _truth(classes, rows):
    """From a large sample, in which the rare classes have more than their share of rows."""
    counts = (rows * (classes.shares + 1 / classes.count) / 2).astype(int)
    truth = np.arange(classes.count).repeat(counts)
    noise = np.random.default_rng(1).standard_normal((len(truth), classes.count))
    frame = classes.frame(truth, noise).with_columns(w=(classes.shares / counts)[truth])
    return classes.summary(frame, weight="w").row(0, named=True)


def averages(design, classes, population=500_000):
    random = np.random.default_rng(0)
    frame = design.frame(random)
    truth = classes.shares.cumsum()[:-1].searchsorted(ndtr(design.noise(random, frame, 0.2)[:, 0]))
    scores = classes.frame(truth, design.noise(random, frame, 0.4, columns=classes.count))
    found, true = (
        classes.summary(frame.hstack(scores), **design.options),
        _truth(classes, population),
    )
    return {name: held(found, name, true[name]) for name in AVERAGES}


def binary_cases():
    sizes = [(20, 60, 0), (20, 1000, 0), (20, 10_000, 0), (100, 1000, 0), (3000, 10_000, 0)]
    sizes += [(90, 300, 30), (200, 1000, 30), (200, 1000, 100), (500, 5000, 1000)]
    kinds = [("plain", False), ("wide", False), ("tied", False), ("plain", True)]
    for (positives, rows, clusters), auc, (shape, weighted) in product(
        sizes, (0.6, 0.85, 0.99), kinds
    ):
        if rows >= 5000 and shape != "plain":
            continue
        design = Design(
            rows, 4000 if rows < 1000 else 2000 if rows < 5000 else 1000, weighted, clusters
        )
        yield (
            f"{design}, {positives:,} positives, AUC {auc}, {shape}",
            design,
            Model(auc, positives / rows, shape),
        )


def class_cases():
    many = [Design(60, 1000), Design(200, 1000), Design(1000, 500), Design(10_000, 150)]
    few = [
        Design(60, 2000),
        Design(200, 2000),
        Design(1000, 2000),
        Design(1000, 2000, weighted=True),
    ]
    few += [Design(1000, 2000, clusters=30), Design(5000, 500, clusters=1000)]
    for (count, designs), has_tail in product([(10, few), (77, many)], (False, True)):
        for design in designs:
            yield f"{Classes(count, has_tail)}, {design}", design, Classes(count, has_tail)


TABLES = {
    single: ("Intervals that held the truth, %", binary_cases, METRICS),
    differences: ("Intervals of a difference that held the truth, %", binary_cases, METRICS),
    alarms: ("Tests that rejected with no real difference, %", binary_cases, METRICS),
    averages: ("Intervals of averages that held the truth, %", class_cases, AVERAGES),
}


def line(name, shares):
    cells = ("null" if x is None else f"{100 * x:.1f}" for x in shares.values())
    return f"| {name} | {' | '.join(cells)} |"


if __name__ == "__main__":
    for simulate, (title, cases, names) in TABLES.items():
        if simulate.__name__ in (sys.argv[1:] or [simulate.__name__]):
            print(f"\n### {title}\n\n| Case | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
            for name, *case in cases():
                print(line(name, simulate(*case)), flush=True)
