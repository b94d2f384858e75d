"""Any verb as one self-contained SELECT."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from hitmiss.errors import HitmissError, broken, no_threshold, unscored_class
from hitmiss.fields import ArgMax, Bucket, Field, Recipe, Roles, quoted, split_unit
from hitmiss.keywords import SqlKeywords
from hitmiss.options import Label, MetricLike, MetricOptions, label_output, one_of, several
from hitmiss.request import Request
from hitmiss.score_classes import are_names, has_class_scores, own_names, score_columns, two_classes
from hitmiss.score_options import BUDGETS, Grid, ScoreOptions
from hitmiss.sql import label_queries, mistake_queries, score_queries
from hitmiss.sql.dialects import dialect_named
from hitmiss.sql.label_queries import Predicted
from hitmiss.sql.mistake_queries import Confidence
from hitmiss.sql.query import Query, as_score, as_sql
from hitmiss.sql.score_columns import by_name, stages_of, with_scores, without_lists
from hitmiss.unpacking import unpacked

_FROM_SCORE = {"threshold", "positive", "negative"}
_CLASSES = {"labels", "order"}
_OF_METRICS = {"metrics", "zero_division", "beta"}
_INTERVALS = {"confidence", "weight_kind"}
_CURVE = {"positive", "bins", "thresholds", *_OF_METRICS}
_GOAL = {"optimize", "min_precision", "min_recall", "fp_cost", "fn_cost", *BUDGETS}
VERBS = {
    "per_class": {*_CLASSES, *_INTERVALS, *_OF_METRICS, *_FROM_SCORE},
    "summary": {*_CLASSES, "costs", *_INTERVALS, *_OF_METRICS, *_FROM_SCORE},
    "confusion_matrix": {*_CLASSES, "normalize", *_FROM_SCORE},
    "mistakes": {"n", *_FROM_SCORE},
    "threshold_curve": _CURVE,
    "best_threshold": {*_CURVE, *_GOAL},
    "calibration": {"positive", "bins"},
    "score_summary": {"positive", "metrics", "bins", *_INTERVALS},
    "score_per_class": {"order", "metrics", "bins", *_INTERVALS},
    "top_k_accuracy": {"top_k"},
}
_OF_EVERY_VERB = {"truth", "prediction", "score", "by", "weight", "classes", "logits"}


def to_sql(
    verb: str,
    table: str,
    truth: str,
    prediction: str | Sequence[str] | Mapping[Label, str],
    *,
    dialect: str = "duckdb",
    metric: MetricLike | None = None,
    k: int | None = None,
    score: str | Sequence[str] | Mapping[Label, str] | None = None,
    **options: Unpack[SqlKeywords],
) -> str:
    """One SELECT that gives a verb's columns and scans `table` once. The options are the verb's.

    `table` is a name, which may be qualified, or a query. For the verbs of scores, `prediction`
    is the score. For those of labels, a score with a `threshold`, or a score column per class,
    stands for the class that it predicts. `classes` says that the score is a list. Only
    "mistakes" takes a `score` beside the prediction.

    >>> import duckdb
    >>> sql = hm.to_sql("summary", "SELECT 1 AS y, 1 AS p", "y", "p", metrics="accuracy")
    >>> duckdb.sql(sql).fetchall()
    [(1, 0, 0, 1.0)]
    """
    named = {"optimize": metric, "top_k": k, "score": score}
    given = {k: x for k, x in (options | named).items() if x is not None}
    if "negative" in given and "threshold" not in given:
        raise HitmissError("`negative` is what a `threshold` predicts. Give both, or neither.")
    return select(verb, table, dialect, given | {"truth": truth, "prediction": prediction})


def select(verb: str, table: str, dialect: str, options: dict[str, Any]) -> str:
    one_of("verb", verb, list(VERBS))
    if stray := set(options) - VERBS[verb] - _OF_EVERY_VERB:
        raise HitmissError(f"{verb} does not take {', '.join(sorted(stray))}.")
    is_of_scores = verb in score_queries.TABLES
    has_both = {"prediction", "score"} <= options.keys()
    if has_both and verb != "mistakes":
        raise HitmissError(f"{verb} takes a prediction or a score, but not both.")
    request = Request(**options if has_both else _one_answer(options, is_score=is_of_scores))
    # Beside a prediction, one score for no class is the confidence in it.
    is_lone, d = _is_for_no_class(options), dialect_named(dialect)
    for asked in request.score_metrics or ():
        if not score_queries.is_in_sql(asked.metric):
            raise score_queries.not_in_sql(asked.metric)
    if request.weight_kind and request.weight is None:
        raise broken("weight_kind")
    roles = Roles(
        _field(request.truth),
        by=[_group(name) for name in several(request.by)],
        weight=None if request.weight is None else _field(request.weight),
        scores={label: _field(name) for label, name in request.scores.items()},
    )
    source = d.table(table)
    if isinstance(request.score, str) and not request.class_names:
        source = without_lists(d, source, _field(request.score))
    lists = dict.fromkeys(roles.scores.values() if request.class_names else ())
    recipes: list[Recipe] = []
    if not is_lone:
        is_for_one = is_of_scores or has_both
        roles, request, recipes = unpacked(request, roles, lists, is_for_one=is_for_one)
    classes, named = request.class_names or (), {}
    if are_names(classes):
        named = {"hm_truth": by_name(d, roles.truth, classes)}
        roles = roles._replace(truth=Field(("hm_truth",), roles.truth.name))
    if named and has_both:
        named["hm_said"] = by_name(d, said := _field(request.prediction), classes)
        roles = roles._replace(predictions={"prediction": Field(("hm_said",), said.name)})
    query = Query(d, with_scores(d, source, recipes, named), roles, classes)
    if is_of_scores:
        return score_queries.TABLES[verb](query, _score_options(verb, request))

    for asked in request.score_metrics or ():
        label_output(asked)  # which refuses it
    predicted, of_labels = _prediction(query, request), request.of_labels
    if verb == "mistakes":
        stages = stages_of(d, recipes, named)
        ranked, predicted = _confidence(query, request, predicted, is_lone=is_lone)
        return mistake_queries.mistakes(
            query._replace(source=source), stages, predicted, ranked, request.n
        )
    if verb == "confusion_matrix":
        return label_queries.confusion_matrix(query, predicted, of_labels, request.normalize)
    if verb == "per_class":
        return label_queries.per_class(query, predicted, of_labels._replace(positive=None))
    return label_queries.summary(query, predicted, of_labels)


def _one_answer(options: dict[str, Any], *, is_score: bool) -> dict[str, Any]:
    """The options, with the prediction as the score if that is what it stands for."""
    is_score |= bool(options.keys() & {"threshold", "classes"} or options.get("logits"))
    if "prediction" in options and (is_score or has_class_scores(options["prediction"])):
        options = options | {"prediction": None, "score": options["prediction"]}
    if _is_for_no_class(options):
        raise HitmissError(
            "A score column needs `positive`: the class that high scores point to. If it is a list "
            "of scores, give `classes`: the class of each position, as SQL cannot see its length."
        )
    return options


def _is_for_no_class(options: dict[str, Any]) -> bool:
    return isinstance(options.get("score"), str) and not options.keys() & {"positive", "classes"}


def _score_options(verb: str, request: Request) -> ScoreOptions:
    per_class = request.has_class_scores
    score_columns(request.score, request.positive)  # refuses `positive` beside class scores
    if per_class and verb in ("threshold_curve", "best_threshold", "calibration"):
        raise HitmissError(f"{verb} needs one score column, and its `positive` class.")
    if verb == "calibration":
        return ScoreOptions(grid=Grid.of_calibration(request.bins))
    if verb == "top_k_accuracy" and not request.top_k:
        raise broken("k")
    if "thresholds" not in VERBS[verb]:
        options = ScoreOptions.of(
            request.metrics,
            request.bins,
            per_class=per_class,
            confidence=request.confidence,
            weighted=request.weight is not None,
            weight_kind=request.weight_kind,
        )
        return options.with_intervals(verb)._replace(k=request.top_k, order=request.of_labels.order)
    of_curve = MetricOptions.of(
        metrics=request.metrics, zero_division=request.zero_division, beta=request.beta
    )
    grid = Grid.of(request.bins, request.curve_grid.thresholds)
    return ScoreOptions((), grid, of_curve, request.goal)


def _field(name: object) -> Field:
    if not isinstance(name, str):
        raise HitmissError(
            f"to_sql takes a column's name, not {type(name).__name__}. "
            "To compute a column, pass a query as the table."
        )
    return Field((name,))


def _group(name: str) -> Field | Bucket:
    column, unit = split_unit(_field(name).name)
    return Bucket(_field(column), unit) if unit else _field(column)


def _prediction(query: Query, request: Request) -> Predicted:
    d = query.dialect
    if request.prediction is not None:
        given = query.roles.predictions.get("prediction") or _field(request.prediction)
        return Predicted(as_sql(d, given), given.name)
    if request.has_class_scores:
        best = ArgMax(dict(query.roles.scores))
        names = own_names(request.score)
        fault = unscored_class(quoted(query.roles.truth), names)
        return Predicted(as_sql(d, best), best.name, names, fault)
    if not query.roles.scores:
        raise HitmissError("Name the prediction's column.")
    [score] = query.roles.scores.values()
    others = [x for x in query.list_classes if x != request.positive]
    negative = others[0] if request.negative is None and len(others) == 1 else request.negative
    cut, classes = request.cut(score), two_classes(request.positive, negative)
    yes, no = map(d.literal, classes)
    passed = as_sql(d, cut._replace(is_assumed=False))
    sql = f"CASE {passed} WHEN TRUE THEN {yes} WHEN FALSE THEN {no} END"
    if cut.is_assumed:
        column, truth = as_sql(d, score), as_sql(d, query.roles.truth)
        fault = f"({truth} IS NOT NULL AND {as_score(d, column)} NOT BETWEEN 0 AND 1)"
        fail = d("fail", d.literal(no_threshold(quoted(score))), column, fault)
        sql = f"CASE WHEN CASE WHEN {fault} THEN {fail} ELSE TRUE END THEN {sql} END"
    return Predicted(sql, score.name, classes if negative is None else (), str(broken("negative")))


def _confidence(
    query: Query, request: Request, predicted: Predicted, *, is_lone: bool
) -> tuple[Confidence, Predicted]:
    """With a score for each class, the truth must then keep to those classes."""
    scores = query.roles.scores
    if len(scores) > 1:
        fault = unscored_class(quoted(query.roles.truth), own_names(request.score))
        return Confidence(scores), predicted._replace(assumed_classes=list(scores), otherwise=fault)
    score = next(iter(scores.values()), None)
    return Confidence(lone=score) if is_lone else Confidence(scores, score), predicted
