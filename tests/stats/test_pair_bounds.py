"""The intervals of ordinal metrics and of the mean cost hold their true values."""

import numpy as np
import polars as pl
import pytest

import hitmiss as hm

NAMES = ["kappa_linear", "kappa_quadratic", "mean_absolute_error", "within_one", "mean_cost"]
OPTIONS = {"metrics": NAMES, "weight": "n", "costs": {(2, 0): 10, (3, 2): 1, (1, 2): 2}}
TRIALS = 3000


@pytest.mark.parametrize("rows", [100, 1000])
def test_coverage(rows):
    truth, prediction = np.divmod(np.arange(25), 5)
    odds = np.array([1, 2, 4, 2, 1])[truth] * 0.3 ** abs(truth - prediction)
    cells = pl.DataFrame({"y": truth, "p": prediction, "n": odds / odds.sum()})
    true = hm.summary(cells, "y", "p", **OPTIONS)
    drawn = np.random.default_rng(7).multinomial(rows, cells["n"], TRIALS).ravel()
    trials = pl.DataFrame({"trial": range(TRIALS)}).join(
        cells, how="cross", maintain_order="left_right"
    )
    trials = trials.with_columns(n=drawn).filter(pl.col("n") > 0)
    options = {"by": "trial", "weight_kind": "frequency", "confidence": 0.95}
    found = hm.evaluate(trials, "y", "p", **OPTIONS, **options).summary
    for name in NAMES:
        held = (found[f"{name}_low"] <= true[name]) & (true[name] <= found[f"{name}_high"])
        assert 0.93 <= held.mean() <= 0.98, name
