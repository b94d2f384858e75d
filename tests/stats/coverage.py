"""How often 95% intervals hold the truth, and tests cry wolf: `python -m tests.stats.coverage`."""

from typing import NamedTuple

import numpy as np
import polars as pl

import hitmiss as hm

SUMMARY = ["accuracy", "f1_macro", "precision_macro", "recall_macro", "f1_weighted", "mcc", "kappa"]
PER_CLASS = ["precision", "recall", "f1"]
EVEN, LONG_TAIL = np.ones(77), 1 / np.arange(1, 78)


class Case(NamedTuple):
    """A model keeps the share `right` of each class, and guesses the rest by the classes' `shares`.

    Weights are log-normal with the spread `skew`. So are the sizes of `clusters`, with a spread of
    1. Each has its own rate of mistakes, and the share `loyal` of its rows are of one class.
    """

    shares: tuple
    rows: int
    right: float = 0.75
    skew: float = 0
    clusters: int = 0
    loyal: float = 0

    @property
    def options(self):
        weight, cluster = "w" if self.skew else None, "user" if self.clusters else None
        return {"by": "trial", "metrics": SUMMARY, "weight": weight, "cluster": cluster}

    def truth(self):
        shares = np.array(self.shares) / sum(self.shares)
        cells = shares[:, None] * (self.right * np.eye(len(shares)) + (1 - self.right) * shares)
        y, p = np.indices(cells.shape).reshape(2, -1)
        frame = pl.DataFrame({"y": y, "p": p, "w": cells.ravel()})
        return hm.evaluate(frame, "y", "p", weight="w", metrics=SUMMARY)

    def samples(self, trials, seed, **models):
        """Each of the `models` has its own share that is right."""
        random, size = np.random.default_rng(seed), trials * self.rows
        shares, trial = np.array(self.shares) / sum(self.shares), np.arange(size) // self.rows
        columns = {"trial": trial, "y": random.choice(len(shares), size, p=shares)}
        if self.clusters:
            sizes = random.lognormal(0, 1, (trials, self.clusters))
            spare = random.multinomial(self.rows - self.clusters, sizes / sizes.sum(1)[:, None])
            columns["user"] = np.arange(sizes.size).repeat(1 + spare.ravel())
            own = random.choice(len(shares), sizes.size, p=shares)[columns["user"]]
            columns["y"] = np.where(random.random(size) < self.loyal, own, columns["y"])
        for name, right in models.items():
            if self.clusters:
                right = random.beta(4 * right, 4 * (1 - right), sizes.size)[columns["user"]]
            guess = random.choice(len(shares), size, p=shares)
            columns[name] = np.where(random.random(size) < right, columns["y"], guess)
        return pl.DataFrame(columns | {"w": random.lognormal(0, self.skew, size)})


def held(table, name, value):
    """The share of the intervals that hold `value`, or None if most are null."""
    holds = (table[f"{name}_low"] <= value) & (value <= table[f"{name}_high"])
    return holds.mean() if 2 * holds.count() > len(holds) else None


def coverage(case, trials, seed=0):
    """Per-class figures are those of the last class, in the samples where they are defined."""
    frame, true = case.samples(trials, seed, p=case.right), case.truth()
    found = hm.evaluate(frame, "y", "p", confidence=0.95, **case.options)
    last = found.per_class.filter(label=len(case.shares) - 1)
    return {x: held(found.summary, x, true.summary[x][0]) for x in SUMMARY} | {
        x: held(last.drop_nulls(x), x, true.per_class[x][-1]) for x in PER_CLASS
    }


def compared(case, trials, gain, seed=0):
    frame = case.samples(trials, seed, p=case.right, q=case.right + gain)
    return hm.compare(frame, "y", "p", "q", **case.options).partition_by("metric", as_dict=True)


def false_alarms(case, trials):
    return {x: (part["p_value"] < 0.05).mean() for (x,), part in compared(case, trials, 0).items()}


def coverage_of_differences(case, trials, gain):
    before, after = (x.truth().summary for x in (case, case._replace(right=case.right + gain)))
    return {
        x: held(part, "difference", after[x][0] - before[x][0])
        for (x,), part in compared(case, trials, gain).items()
    }


CASES = {
    "2 classes, 70:30, 300 rows": Case((70, 30), 300),
    "2 classes, 98:2, 1,000 rows": Case((98, 2), 1000),
    "3 classes, the last of 3 rows in 300": Case((60, 39, 1), 300),
    "10 even classes, 100 rows": Case((1,) * 10, 100),
    "10 even classes, 1,000 rows, 98% right": Case((1,) * 10, 1000, 0.98),
    **{
        f"77 {name} classes, {rows:,} rows": Case(shares, rows)
        for name, shares in [("even", EVEN), ("long-tailed", LONG_TAIL)]
        for rows in (60, 200, 1000, 10_000)
    },
    **{
        f"4 classes, {rows:,} rows, weights of spread {skew}": Case((4, 3, 2, 1), rows, skew=skew)
        for rows, skew in [(200, 1), (1000, 1), (1000, 1.5), (10_000, 2)]
    },
    "77 even classes, 2,000 rows, weights of spread 1": Case(EVEN, 2000, skew=1),
    **{
        f"4 classes, {rows:,} rows in {n:,} clusters": Case((4, 3, 2, 1), rows, clusters=n)
        for rows, n in [(300, 30), (3000, 30), (3000, 100), (10_000, 1000)]
    },
    "77 even classes, 2,000 rows in 100 clusters": Case(EVEN, 2000, clusters=100),
    "4 classes, 3,000 rows in 100 clusters, each mostly of one": Case(
        (4, 3, 2, 1), 3000, clusters=100, loyal=0.8
    ),
    "4 classes, 3,000 rows in 100 clusters, weighted": Case((4, 3, 2, 1), 3000, 0.75, 1, 100),
}


def _span(shares):
    known = [100 * x for x in shares if x is not None]
    return f"{min(known):.1f} to {max(known):.1f}" if known else "null"


if __name__ == "__main__":
    macro = [x for x in SUMMARY if x.endswith("_macro")]
    others = [x for x in SUMMARY[1:] if x not in macro]
    print(
        "| Held the truth, % | Accuracy | Macro F1, precision, recall | Weighted F1, MCC, kappa "
        "| The last class's F1, precision, recall | Differences | Most false alarms, % |"
    )
    print("|---|" + "--:|" * 6)
    for name, case in CASES.items():
        found = coverage(case, 2000)
        spans = (_span(found[x] for x in names) for names in (macro, others, PER_CLASS))
        gains = _span(coverage_of_differences(case, 2000, gain=0.015).values())
        alarms = max(false_alarms(case, 2000).values())
        cells = name, f"{100 * found['accuracy']:.1f}", *spans, gains, f"{100 * alarms:.1f}"
        print("|", " | ".join(cells), "|", flush=True)
