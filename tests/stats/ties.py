"""How often a leaderboard unties equal models, and a worse one: `python -m tests.stats.ties`."""

import numpy as np
import polars as pl

import hitmiss as hm
from hitmiss.stats.leaderboard import corrected

CLASSES, SKILL = 4, 0.8


def boards(skills, rows, trials, metric="accuracy", seed=0):
    """A leaderboard for each trial, of models that tend to find the same rows hard.

    The trials are counted together as groups, and then each is corrected by itself.
    """
    random, size = np.random.default_rng(seed), rows * trials
    is_ranking = metric == "roc_auc"
    truth, hardness = random.integers(2 if is_ranking else CLASSES, size=size), random.random(size)

    def answers(skill):
        luck = np.where(random.random(size) < 0.5, hardness, random.random(size))
        if is_ranking:
            return skill * truth + luck
        return np.where(luck < skill, truth, random.integers(CLASSES, size=size))

    models = {f"m{i}": answers(skill) for i, skill in enumerate(skills)}
    table = pl.DataFrame({"trial": np.arange(size) // rows, "y": truth, **models})
    options = {"metric": metric, "by": "trial", "positive": 1 if is_ranking else None}
    found = hm.leaderboard_in_detail(table, "y", list(models), **options).summary
    return pl.concat(corrected(trial, [], 0.95) for trial in found.partition_by("trial"))


def false_alarms(models, rows, trials, metric="accuracy"):
    """The share of trials in which any of some equal models is not tied with the best."""
    found = boards([0.5 if metric == "roc_auc" else SKILL] * models, rows, trials, metric)
    return found.filter(~pl.col("tied_with_best"))["trial"].n_unique() / trials


def detections(models, rows, trials, metric="accuracy"):
    """The share of trials in which a model with a tenth less skill is not tied with the best."""
    skill = 0.5 if metric == "roc_auc" else SKILL
    found = boards([skill - 0.1, *[skill] * (models - 1)], rows, trials, metric)
    return 1 - found.filter(model="m0")["tied_with_best"].mean()


if __name__ == "__main__":
    print("| 1,000 rows | Models | Equal models: any not tied, % | A worse one found, % |")
    print("|---|--:|--:|--:|")
    for metric in ("accuracy", "f1_macro", "roc_auc"):
        for models, trials in ((2, 4000), (5, 1000), (20, 1000)):
            shares = (f(models, 1000, trials, metric) for f in (false_alarms, detections))
            print(f"| {metric} | {models} | {' | '.join(f'{100 * x:.1f}' for x in shares)} |")
