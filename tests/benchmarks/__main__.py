"""Run the benchmarks, or the named ones: `python -m tests.benchmarks [core shapes ...]`."""

import sys

from tests.benchmarks import (
    counting,
    decisions,
    features,
    files,
    history,
    inputs,
    joins,
    libraries,
    mistakes,
    other_frames,
    ranking,
    score_lists,
    slices,
    uncertainty,
    warehouses,
)

SUITES = [
    *(counting.core, counting.shapes, counting.unseen, features.features),
    *(ranking.batch_scores, ranking.growth, ranking.beyond_memory, ranking.paired_scores),
    *(libraries.labels, libraries.ranking, libraries.intervals, libraries.startup),
    *(uncertainty.comparisons, uncertainty.clusters, uncertainty.several_models),
    *(files.text, files.memory, files.expressions, warehouses.warehouses),
    *(inputs.arrays, inputs.delta, other_frames.other_frames, other_frames.in_spark),
    *(score_lists.score_lists, decisions.decisions, joins.joins),
    *(history.saved_scores, history.saved_scores_in_warehouses, history.year),
    *(mistakes.mistakes, mistakes.mistakes_memory, slices.slices),
]
BY_NAME = {suite.__name__: suite for suite in SUITES}

for name in sys.argv[1:] or BY_NAME:
    BY_NAME[name]()
