"""What the answers should be, according to scikit-learn, and seeded tables to ask about."""

import math
import warnings

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

PER_CLASS = [
    *("precision", "recall", "f1", "fbeta", "specificity", "npv"),
    *("false_positive_rate", "false_negative_rate", "jaccard"),
]
OVERALL = ["accuracy", "balanced_accuracy", "mcc", "kappa"]
OF_SCORES = ["roc_auc", "average_precision", "log_loss", "brier"]
AVERAGED = [f"{name}_{average}" for name in PER_CLASS for average in ("macro", "micro", "weighted")]
COUNTS = ["tp", "fp", "fn", "tn", "support"]
BETA = 2


def spelled(truth, prediction, **more):
    """One character is one label, and _ is missing."""
    columns = {
        k: [None if c == "_" else c for c in x] for k, x in (("y", truth), ("p", prediction))
    }
    return pl.DataFrame(columns, {"y": pl.String, "p": pl.String}).with_columns(
        pl.Series(name, values) for name, values in more.items()
    )


def predictions(seed, rows=120, classes=5, *, text=False, missing=0.08):
    """Skewed classes, missing labels, a null group key, and weights that include zeros."""
    random = np.random.default_rng(seed)
    odds = 1 / np.arange(1, classes + 1) ** 1.5
    truth, guess = random.choice(classes, (2, rows), p=odds / odds.sum()) * 3 - 4
    frame = pl.DataFrame(
        {
            "y": truth,
            "p": np.where(random.random(rows) < 0.6, truth, guess),
            "g": pl.Series(["north", "south", None]).gather(random.integers(0, 3, rows)),
            "h": random.integers(0, 2, rows),
            "w": random.random(rows) * (random.random(rows) > 0.1) * 3,
        }
    )
    frame = frame.with_columns(
        pl.when(pl.Series(random.random(rows) > missing)).then(x).alias(x) for x in "yp"
    )
    return frame.with_columns(pl.col("y", "p").cast(pl.String) + "c") if text else frame


def groups(frame, by):
    if not by:
        return [({}, frame)]
    parts = frame.sort(by, nulls_last=True).partition_by(by, as_dict=True)
    return [(dict(zip(by, key, strict=True)), part) for key, part in parts.items()]


class Group:
    """One group's scored rows as integer codes. An abstention is a class that is never listed."""

    def __init__(self, frame, weight, labels):
        scored = frame.drop_nulls("y")
        seen = sorted({*scored["y"].unique(), *scored["p"].drop_nulls().unique()})
        self.labels = sorted(labels) if labels else seen
        self.code = {label: i for i, label in enumerate(dict.fromkeys([*seen, *self.labels]))}
        self.y, self.p = (scored[x].replace_strict(self.code, default=-1).to_numpy() for x in "yp")
        self.weight = scored[weight].to_numpy() if weight else None
        self.rows = {
            "rows": len(scored),
            "unlabelled": len(frame) - len(scored),
            "abstained": scored["p"].null_count(),
        }

    def call(self, function, **options):
        with warnings.catch_warnings(action="ignore"):
            return function(self.y, self.p, sample_weight=self.weight, **options)

    def scores(self, labels, average, fill):
        """Each per-class metric. Those that scikit-learn lacks come from its counts."""
        options = {"labels": [self.code[label] for label in labels]}
        tn, fp, fn, tp = self.call(sk.multilabel_confusion_matrix, **options).reshape(-1, 4).T
        tn, support = np.round(tn, 13), tp + fn
        if average == "micro":
            tn, fp, fn, tp = (x.sum(keepdims=True) for x in (tn, fp, fn, tp))

        def ratio(top, bottom):
            values = np.array(
                [a / b if b else fill for a, b in zip(top, bottom, strict=True)], float
            )
            if average is None:
                return values
            shares = (support if average == "weighted" else np.ones(len(values))) * ~np.isnan(
                values
            )
            return np.nansum(values * shares) / shares.sum() if shares.sum() else np.nan

        options |= {"average": average, "zero_division": fill}
        precision, recall, f1, _ = self.call(sk.precision_recall_fscore_support, **options)
        return {
            **dict(zip(COUNTS, (tp, fp, fn, tn, support), strict=True)),
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "fbeta": self.call(sk.fbeta_score, beta=BETA, **options),
            "specificity": ratio(tn, tn + fp),
            "npv": ratio(tn, tn + fn),
            "false_positive_rate": ratio(fp, fp + tn),
            "false_negative_rate": ratio(fn, fn + tp),
            "jaccard": ratio(tp, tp + fp + fn)
            if math.isnan(fill)
            else self.call(sk.jaccard_score, **options),
        }


def per_class(frame, by=(), weight=None, labels=None, zero_division=None):
    fill, records = zero_division if zero_division in (0, 1) else np.nan, []
    for key, part in groups(frame, list(by)):
        group = Group(part, weight, labels)
        scores = group.scores(group.labels, None, fill)
        for i, label in enumerate(group.labels):
            records.append(key | {"label": label} | {name: x[i] for name, x in scores.items()})
    return records


def summary(frame, by=(), weight=None, labels=None, zero_division=None):
    in_mean = {None: 0, "skip": np.nan}.get(zero_division, zero_division)
    records = []
    for key, part in groups(frame, list(by)):
        group = Group(part, weight, labels)
        functions = (
            sk.accuracy_score,
            sk.balanced_accuracy_score,
            sk.matthews_corrcoef,
            sk.cohen_kappa_score,
        )
        record = (
            key | group.rows | {n: group.call(f) for n, f in zip(OVERALL, functions, strict=True)}
        )
        for average in ("macro", "micro", "weighted"):
            scores = group.scores(group.labels, average, in_mean)
            record |= {f"{name}_{average}": scores[name] for name in PER_CLASS}
        records.append(record)
    return records


def assert_rows(table, expected, names=None):
    """The table has these rows in this order, to 1e-12. NaN in `expected` stands for null."""
    found = table.to_dicts()
    assert len(found) == len(expected)
    for row, wanted in zip(found, expected, strict=True):
        for name in names or wanted:
            value = wanted[name]
            if isinstance(value, float):
                value = None if math.isnan(value) else pytest.approx(value, rel=1e-12, abs=1e-12)
            assert row[name] == value, (name, row)


def assert_same(table, other):
    assert table.columns == other.columns
    assert_rows(table, other.to_dicts())
