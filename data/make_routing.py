"""Make up six weeks of routed tickets: `python data/make_routing.py`. No real model routed them."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

TICKETS, WEEKS, MINUTES_A_WEEK = 24_000, 6, 7 * 24 * 60
QUEUES = {"billing": 0.36, "technical": 0.3, "account": 0.2, "shipping": 0.14}
RANDOM = np.random.default_rng(0)


def drawn(shares):
    return pl.Series(list(shares)).gather(RANDOM.choice(len(shares), TICKETS, p=[*shares.values()]))


def chance(share):
    return pl.Series(RANDOM.random(TICKETS) < share)


def tickets():
    minute = pl.Series(np.sort(RANDOM.integers(WEEKS * MINUTES_A_WEEK, size=TICKETS)))
    label = drawn(QUEUES)
    features = {
        "region": drawn({"north": 0.3, "south": 0.25, "east": 0.2, "west": 0.2, None: 0.05}),
        "channel": drawn({"chat": 0.42, "email": 0.38, "phone": 0.2}),
        "language": drawn({"en": 0.45, "de": 0.33, "fr": 0.12, "es": 0.1}),
        "app_version": drawn({"v4.1": 0.2, "v4.2": 0.45, "v5.0": 0.35}),
        "words": pl.Series(np.ceil(RANDOM.lognormal(3.5, 0.7, TICKETS)).astype(np.int64)),
        "is_new_customer": chance(0.25),
    }

    # The model is right as often as it says, whatever the features are.
    confidence = pl.Series(0.3 + 0.69 * RANDOM.beta(7, 0.9, TICKETS))
    others = {queue: [x for x in QUEUES if x != queue] for queue in QUEUES}
    wrong = pl.Series([RANDOM.choice(others[queue]).item() for queue in label])
    predicted = label.zip_with(chance(confidence.to_numpy()), wrong)

    is_last_week = minute >= (WEEKS - 1) * MINUTES_A_WEEK
    is_german_chat = (features["channel"] == "chat") & (features["language"] == "de")
    fault = pl.when(is_last_week & is_german_chat & (label == "billing") & chance(0.95))
    return pl.select(
        id=pl.int_range(1, TICKETS + 1),
        ts=datetime(2026, 11, 2) + pl.duration(minutes=minute),
        label=pl.when(chance(0.97)).then(label),
        predicted=fault.then(pl.lit("technical")).otherwise(predicted),
        confidence=fault.then(pl.Series(RANDOM.uniform(0.97, 0.999, TICKETS)))
        .otherwise(confidence)
        .round(3),
        **features,
    )


if __name__ == "__main__":
    tickets().write_parquet(Path(__file__).parent / "routing.parquet", compression_level=19)
