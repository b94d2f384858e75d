"""A list of scores against the same scores in columns."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from tests.benchmarks.data import FOLDER
from tests.benchmarks.harness import alone, heading, row, times

CLASSES, ROW_GROUP = 100, 125_000
FORMS = {
    "columns": lambda scores: pl.DataFrame(scores, [f"s{i}" for i in range(CLASSES)]),
    "List": lambda scores: pl.DataFrame({"s": scores}).cast(pl.List(pl.Float32)),
    "Array": lambda scores: pl.DataFrame({"s": scores}),
}
JOBS = {
    "evaluate": "hm.evaluate({path!r}, 'y', score={score}, logits={logits})",
    "score_summary": "hm.score_summary(pl.scan_parquet({path!r}), 'y', {score}, logits={logits})"
    ".collect()",
    "argmax": "hm.summary(pl.scan_parquet({path!r}), 'y', hm.argmax({score}, logits={logits}))"
    ".collect()",
}


def file(form, rows):
    """Probabilities, which serve as logits too."""
    path = FOLDER / f"scores-{form}-{rows}.parquet"

    def group(seed):
        rng = np.random.default_rng(seed)
        y, scores = rng.integers(0, CLASSES, ROW_GROUP), rng.random((ROW_GROUP, CLASSES), "f")
        scores[np.arange(ROW_GROUP), y] += 0.5
        return FORMS[form](scores / scores.sum(1, keepdims=True)).with_columns(y=y).to_arrow()

    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        with pq.ParquetWriter(part := path.with_suffix(".part"), group(0).schema) as writer:
            for seed in range(rows // ROW_GROUP):
                writer.write_table(group(seed))
        part.rename(path)
    return str(path)


def score_lists(rows=5_000_000, jobs=JOBS, forms=FORMS, logits=(False, True)):
    title = f"{CLASSES} scores on {rows:,} rows"
    heading(title, "Job", "Logits", "Scores in", "Seconds", "Peak MB", "Time ratio")
    for job in jobs:
        for are_logits in logits:
            took = []
            for form in forms:
                score = {i: f"s{i}" for i in range(CLASSES)} if form == "columns" else "'s'"
                code = JOBS[job].format(path=file(form, rows), score=score, logits=are_logits)
                peak, seconds = alone(code)
                took.append(seconds)
                cells = f"{seconds:.1f}", f"{peak:,.0f}", times(seconds / took[0])
                row(f"`{job}`", "yes" * are_logits, form, *cells)
