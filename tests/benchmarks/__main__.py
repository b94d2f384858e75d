"""Run the benchmarks, or the named ones: `python -m tests.benchmarks [core shapes ...]`."""

import sys

from tests.benchmarks import counting, features, files, libraries, warehouses

SUITES = [
    *(
        counting.core,
        counting.shapes,
        counting.unseen,
        features.features,
        libraries.labels,
        libraries.ranking,
        libraries.intervals,
    ),
    *(files.text, warehouses.warehouses, libraries.startup, files.memory, files.spill),
]
BY_NAME = {suite.__name__: suite for suite in SUITES}

for name in sys.argv[1:] or BY_NAME:
    BY_NAME[name]()
