"""Classification metrics where the data already is. Use it as `import hitmiss as hm`."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from hitmiss.errors import HitmissError
from hitmiss.frames import functions as _functions
from hitmiss.frames import namespace as _namespace  # noqa: F401 (registers `.hm`)
from hitmiss.frames.curves import best_threshold, calibration, threshold_curve
from hitmiss.frames.expressions import expression
from hitmiss.frames.functions import *  # noqa: F403 (a function for each declared metric)
from hitmiss.frames.predictions import argmax, at_threshold, top_k_accuracy
from hitmiss.frames.score_verbs import score_per_class, score_summary
from hitmiss.frames.verbs import confusion_matrix, per_class, summary
from hitmiss.metrics import METRICS, Metric, metric
from hitmiss.metrics.algebra import Classes, Counts, Ops

# These need DuckDB, PyArrow, NumPy or Jinja, so they load on first use.
_LAZY = {
    "Comparison": "results.comparison",
    "Evaluation": "results.evaluation",
    "GateFailure": "gates",
    "Leaderboard": "results.leaderboard",
    "Slices": "results.slices",
    "Tally": "tally.counts",
    "compare": "api",
    "compare_in_detail": "api",
    "count": "api",
    "evaluate": "api",
    "find_slices": "api",
    "find_slices_in_detail": "api",
    "install": "sql.macros",
    "leaderboard": "api",
    "leaderboard_in_detail": "api",
    "mistakes": "api",
    "to_sql": "sql.export",
}

if _TYPE_CHECKING:
    from hitmiss.api import (
        compare,
        compare_in_detail,
        count,
        evaluate,
        find_slices,
        find_slices_in_detail,
        leaderboard,
        leaderboard_in_detail,
        mistakes,
    )
    from hitmiss.gates import GateFailure
    from hitmiss.results.comparison import Comparison
    from hitmiss.results.evaluation import Evaluation
    from hitmiss.results.leaderboard import Leaderboard
    from hitmiss.results.slices import Slices
    from hitmiss.sql.export import to_sql
    from hitmiss.sql.macros import install
    from hitmiss.tally.counts import Tally
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'hitmiss' has no attribute {name!r}")
        return getattr(_import_module(f"hitmiss.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "METRICS",
    "Classes",
    "Comparison",
    "Counts",
    "Evaluation",
    "GateFailure",
    "HitmissError",
    "Leaderboard",
    "Metric",
    "Ops",
    "Slices",
    "Tally",
    "argmax",
    "at_threshold",
    "best_threshold",
    "calibration",
    "compare",
    "compare_in_detail",
    "confusion_matrix",
    "count",
    "evaluate",
    "expression",
    "find_slices",
    "find_slices_in_detail",
    "install",
    "leaderboard",
    "leaderboard_in_detail",
    "metric",
    "mistakes",
    "per_class",
    "score_per_class",
    "score_summary",
    "summary",
    "threshold_curve",
    "to_sql",
    "top_k_accuracy",
]
__all__ += _functions.__all__
