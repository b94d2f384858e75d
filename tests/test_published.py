"""Figures published by the yardstick project, on its own prediction tables.

The tables are not part of this repository. HITMISS_PUBLISHED names a folder that holds them.
"""

import os
from pathlib import Path

import polars as pl
import pytest

import hitmiss as hm
from tests.conftest import ROOT

FOLDER = Path(os.environ.get("HITMISS_PUBLISHED", ROOT.parent / "shared/published"))
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the published tables are absent")
NAMES = {
    "f_meas": "f1",
    "ROC AUC": "roc_auc",
    "ROC AUC (pROC)": "roc_auc",
    "sensitivity": "recall",
    "PPV": "precision",
    "one-vs-rest macro AUC": "roc_auc_macro",
}
TABLES = {
    "two_class_example": ("truth", "predicted", {"positive": "Class1"}),
    "hpc_cv": ("obs", "pred", {}),
    "pathology": ("pathology", "scan", {"positive": "abnorm"}),
}


def figures(*, of_scores):
    for file, figure, value, tolerance, _ in pl.read_csv(FOLDER / "expected.csv").rows():
        if "Hand-Till" in figure or ("AUC" in figure) != of_scores:
            continue
        name, _, weighted = figure.partition(", ")
        first, _, second = name.partition(" ")
        if first in ("macro", "micro", "weighted"):
            metric = f"{NAMES.get(second, second)}_{first}"
        else:
            metric = NAMES.get(name) or NAMES.get(first, first.lower())
        frame = pl.read_parquet(FOLDER / f"{file}.parquet")
        yield (
            file,
            frame,
            metric,
            "weight" if weighted else None,
            pytest.approx(value, abs=tolerance),
        )


def test_label_figures(door):
    checked = 0
    for file, frame, metric, weight, expected in figures(of_scores=False):
        truth, prediction, options = TABLES[file]
        found = door(
            "summary", frame, truth, prediction, weight=weight, metrics=[metric], **options
        )
        assert found[metric].item() == expected, (file, metric)
        checked += 1
    assert checked == 36


def test_auc_figures(verbs):
    checked = 0
    for file, frame, metric, weight, expected in figures(of_scores=True):
        truth, _, options = TABLES[file]
        score = options.get("positive") or {x: x for x in frame[truth].unique()}
        found = verbs(
            "score_summary", frame, truth, score, weight=weight, metrics=["roc_auc"], **options
        )
        assert found[metric].item() == expected, (file, metric)
        checked += 1
    assert checked == 4


def test_hand_and_till():
    frame = pl.read_parquet(FOLDER / "hpc_cv.parquet").filter(pl.col("Resample") >= "Fold06")
    options = {"truth": "obs", "score": ["VF", "F", "M", "L"], "metrics": "roc_auc_ovo"}
    for found in (hm.score_summary(frame, **options), hm.evaluate(frame, **options).summary):
        assert found["roc_auc_ovo"].item() == pytest.approx(0.827387699597311, abs=1e-14)
