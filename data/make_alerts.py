"""Make up four days of scored payments: `python data/make_alerts.py`. No real model gave them."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

PAYMENTS_EACH_DAY = (4000, 5000, 4500, 8000)

if __name__ == "__main__":
    random = np.random.default_rng(0)
    day = np.repeat(range(len(PAYMENTS_EACH_DAY)), PAYMENTS_EACH_DAY)
    hour = np.sort(24 * day + random.integers(24, size=len(day)))
    is_fraud = random.random(len(day)) < 0.05
    log_odds = random.normal(-5.5 + 5 * is_fraud, 2.2)
    pl.select(
        ts=datetime(2026, 3, 2) + pl.duration(hours=pl.Series(hour)),
        label=pl.Series(np.where(is_fraud, "fraud", "ok")),
        risk=pl.Series(1 / (1 + np.exp(-log_odds))).round(3),
    ).write_parquet(Path(__file__).parent / "alerts.parquet")
