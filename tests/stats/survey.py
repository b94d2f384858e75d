"""A seeded survey of 2,000 users, for figures that other libraries have worked out."""

import numpy as np
import polars as pl


def survey():
    """Hard rows weigh more, and each user is easy or hard for both models."""
    random = np.random.RandomState(0)  # whose stream never changes
    user = np.arange(2000).repeat(random.geometric(0.05, 2000))
    size, ease = len(user), random.beta(6, 2, 2000)[user]
    y = random.choice(3, size, p=[0.6, 0.3, 0.1])
    p, q = (
        np.where(random.rand(size) < ease + gain, y, random.choice(3, size)) for gain in (0, 0.01)
    )
    w = random.lognormal(0, 0.8, size) * (2 - ease)
    return pl.DataFrame({"user": user, "y": y, "p": p, "q": q, "w": w})
