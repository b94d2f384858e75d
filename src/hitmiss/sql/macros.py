"""The DuckDB macro library."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from hitmiss import errors
from hitmiss.metrics import METRICS, Metric
from hitmiss.metrics.outputs import AVERAGES, Output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import DEFAULT_EXAMPLES, MetricOptions, Metrics, output_named, several
from hitmiss.sql import aggregate_macros, table_macros
from hitmiss.sql.dialects import DUCKDB as D
from hitmiss.sql.ops import OPS, text
from hitmiss.sql.query import environment
from hitmiss.sql.score_queries import NOT_PROBABILITY, is_in_sql, not_in_sql

if TYPE_CHECKING:
    import duckdb

_UNEVEN = (
    "The lists of scores are of uneven length, or not as long as `classes`: give one score for "
    "each class. A row with no scores takes a null in place of a list."
)
_CONFIDENCE_LEVELS = (0.8, 0.9, 0.95, 0.98, 0.99, 0.999)


def install(connection: duckdb.DuckDBPyConnection, *, metrics: Metrics | None = None) -> None:
    """Define the `hm_*` macros on a DuckDB connection, with `metrics` of your own among them.

    The macros are temporary: the database is not changed, and may be read-only.

    >>> import duckdb
    >>> db = duckdb.connect()
    >>> hm.install(db)
    >>> db.sql("SELECT hm_accuracy(y, p) FROM VALUES (1, 1), (1, 0) AS t(y, p)").fetchall()
    [(0.5,)]
    """
    own = [output_named(metric).metric for metric in several(metrics)]
    if lacking := [metric for metric in own if not is_in_sql(metric)]:
        raise not_in_sql(lacking[0])
    every = tuple(dict.fromkeys([*METRICS.values(), *own]))
    MetricOptions(
        metrics=tuple(map(Output, every))
    ).summary_columns()  # refuses two metrics of one name
    for metric in every[len(METRICS) :]:
        is_taken = re.search(rf"MACRO hm__?{metric.name}\b", library(), re.IGNORECASE)
        if is_taken or metric.name.endswith(tuple(f"_{x}" for x in (*AVERAGES, *BOUNDS))):
            raise errors.HitmissError(
                f'The macros need the name "{metric.name}". Rename the metric.'
            )
    connection.execute(_library(every) if own else library())


@cache
def library() -> str:
    return _library(tuple(METRICS.values()))


def _library(metrics: tuple[Metric, ...]) -> str:
    lacking = {x.name: D.literal(str(not_in_sql(x))) for x in metrics if not is_in_sql(x)}
    metrics = tuple(filter(is_in_sql, metrics))
    faults = {
        role: {
            "nested": _message(errors.not_labels, f"{role}_name"),
            "fraction": _message(errors.fractional_labels, f"{role}_name"),
        }
        for role in ("truth", "prediction")
    }
    messages = {
        "mixed": _message(errors.text_against_numbers, "truth_name", "prediction_name"),
        "named": _message(
            lambda x: errors.text_against_numbers(x, "the class named"), "truth_name"
        ),
        "weight": D.literal(errors.bad_weight("`weight`")),
        "unscored": _message(errors.unscored_class, "truth_name"),
        "uneven": D.literal(_UNEVEN),
        "unlisted": "format({}, truth_name, classes)".format(
            D.literal(errors.unlisted_class('"{}"', ["{}"]))
        ),
        "stray": {x: _message(errors.not_in_order, x) for x in ("truth", "prediction")},
        "probabilities": _message(errors.not_probabilities, "score_name"),
    }
    context = aggregate_macros.context(metrics) | {
        "rules": {"d": dict(D.fragments), "weight": True, "faults": faults | messages},
        "broken": {rule: D.literal(str(errors.broken(rule))) for rule in errors.RULES},
        "lacking": lacking,
        "max_thresholds": errors.MAX_THRESHOLDS,
        "default_examples": DEFAULT_EXAMPLES,
        "max_examples": errors.MAX_EXAMPLES,
        "needs_score": D.literal("`classes` says how to read scores, and there is no `score`."),
        "quantiles": quantiles(),
        "not_probability": NOT_PROBABILITY,
        "name_taken": _message(errors.name_taken, "key_type"),
        **table_macros.context(metrics),
    }
    return environment().get_template("duckdb.sql.jinja").render(m=context).strip() + "\n"


def quantiles() -> dict[float, str]:
    """SQL has no normal quantile function, so the macros know the usual levels by heart."""
    return {x: text(MetricOptions(confidence=x).calculator(OPS).z) for x in _CONFIDENCE_LEVELS}


def _message(wording: Callable[..., str], *names: str) -> str:
    """A message with the names of the caller's columns filled in by DuckDB."""
    template = wording(*['"{}"'] * len(names))
    return f"format({D.literal(template)}, {', '.join(names)})"
