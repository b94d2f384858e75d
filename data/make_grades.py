"""Make up a judge's grades: `python data/make_grades.py`. No real model or person gave them."""

from pathlib import Path

import numpy as np
import polars as pl

ANSWERS = 400

if __name__ == "__main__":
    random = np.random.default_rng(0)
    reference = random.choice([1, 2, 3, 4, 5], ANSWERS, p=[0.1, 0.15, 0.25, 0.3, 0.2])
    slip = random.choice([-2, -1, 0, 1, 2], ANSWERS, p=[0.01, 0.1, 0.65, 0.21, 0.03])
    judge = (reference + slip).clip(1, 5)
    reply = judge.astype(object)
    reply[random.choice(ANSWERS, 4, replace=False)] = ["N/A", "4/5", "Grade: 3", "I cannot say"]
    columns = {"id": range(ANSWERS), "reference": reference, "judge": judge}
    pl.DataFrame(columns | {"reply": list(map(str, reply))}).write_csv(
        Path(__file__).parent / "grades.csv"
    )
