"""The verbs for a model's scores, as SQL."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from hitmiss import errors
from hitmiss.fields import quoted
from hitmiss.metrics import Metric
from hitmiss.metrics.algebra import Outcome, Step
from hitmiss.metrics.cuts import Bin, Cut, cost
from hitmiss.metrics.outputs import Calculator, Output, class_average, of_all_classes
from hitmiss.options import ROW_COLUMNS, MetricOptions, normal_quantile
from hitmiss.score_options import CALIBRATION, Goal, Grid, ScoreOptions, curve_columns
from hitmiss.sql import auc_interval
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.label_queries import Cast, count_type
from hitmiss.sql.ops import OPS, Sql, text
from hitmiss.sql.query import Context, Query, as_score, as_sql, in_precision, render, squared

NOT_PROBABILITY = "(score < 0 OR score > 1)"
ONE_STEP = "CASE WHEN score IS NOT NULL THEN 0 END"
_UNSCORED = "COALESCE(SUM(CASE WHEN step IS NULL THEN n END), 0)"
_ROW_TOTALS = dict(zip(ROW_COLUMNS, ("labelled", "ignored", "unanswered"), strict=True))


def score_summary(query: Query, options: ScoreOptions) -> str:
    d, options = query.dialect, options.with_parts(len(query.roles.scores))
    columns = averaged_columns(d, options) if options.per_class else binary_columns(d, options)
    return query.finish("scores", "score_summary", _summary_context(query, options), columns)


def score_per_class(query: Query, options: ScoreOptions) -> str:
    columns = one_vs_rest_columns(query.dialect, options, count_type(query))
    return query.finish("scores", "score_per_class", _summary_context(query, options), columns)


def threshold_curve(query: Query, options: ScoreOptions) -> str:
    d, calculator = query.dialect, options.of_curve.calculator(OPS)
    columns = cut_columns(d, curve_columns(options.of_curve), calculator, count_type(query))
    context = score_context(query, options) | _grid(d, options.grid, beyond=False)
    return query.finish("scores", "threshold_curve", context, columns)


def best_threshold(query: Query, options: ScoreOptions) -> str:
    d, grid, goal = query.dialect, options.grid, options.goal or Goal.of()
    wanted = curve_columns(options.of_curve, *goal.columns)
    calculator = options.of_curve.calculator(OPS)
    columns = cut_columns(d, wanted, calculator, count_type(query))
    if goal.costs:
        fp, fn = (Sql(f"({columns[name]})") for name in ("fp", "fn"))
        columns["cost"] = d("double", cost(fp, fn, *goal.costs))
    floors = [f"{columns[column.name]} >= {text(floor)}" for column, floor in goal.floors]
    caps = [f"{at_cut(column, calculator)} <= {text(cap)}" for column, cap in goal.caps]
    context = score_context(query, options) | _grid(d, grid, beyond=not grid.thresholds)
    context |= {
        "allowed": " AND ".join([*floors, *caps]) or "TRUE",
        "loss": f"{'-' if goal.higher_is_better else ''}({columns[goal.target]})",
        "tie": "step" if goal.prefer_lowest else "step DESC",
    }
    return query.finish("scores", "best_threshold", context, if_reachable(columns))


def calibration(query: Query, options: ScoreOptions) -> str:
    d, bins = query.dialect, str(options.grid.bins)
    context = score_context(query, options) | calibration_context(d, bins)
    return query.finish("scores", "calibration", context, calibration_columns(d, bins))


def top_k_accuracy(query: Query, options: ScoreOptions) -> str:
    hits = f"SUM(CASE WHEN own_score IS NOT NULL AND ahead < {options.k} THEN amount ELSE 0 END)"
    rows = "SUM(CASE WHEN truth IS NOT NULL THEN amount END)"
    columns = {
        f"top_{options.k}_accuracy": str(OPS.ratio(Sql(query.dialect("double", hits)), Sql(rows)))
    }
    return query.finish("scores", "top_k_accuracy", score_context(query, options), columns)


def extent(query: Query, options: ScoreOptions) -> str:
    """The lowest and highest score of each column, among the labelled rows."""
    d, scores = query.dialect, query.roles.scores
    scored = render(
        "labels", "scored", {"d": dict(d.fragments), "truth": as_sql(d, query.roles.truth)}
    )
    values = [f"CASE WHEN {scored} THEN {as_score(d, as_sql(d, x))} END" for x in scores.values()]
    ends = (f"MIN({x}) AS low_{i}, MAX({x}) AS high_{i}" for i, x in enumerate(values))
    return f"SELECT {', '.join(ends)} FROM {query.source}"


_VERBS = (score_summary, score_per_class, threshold_curve, best_threshold, calibration)
TABLES = {table.__name__: table for table in (*_VERBS, top_k_accuracy, extent)}


def sides(d: Dialect, *, weighted: bool) -> dict[str, str]:
    """How much of a step is positive, and how much negative."""
    if weighted:
        amounts = (f"SUM(CASE WHEN actual = {x} THEN amount ELSE 0 END)" for x in (1, 0))
        return dict(zip(("positives", "negatives"), amounts, strict=True))
    positives = d("count_if", "actual = 1")
    return {"positives": positives, "negatives": f"COUNT(actual) - {positives}"}


def metric_context(metrics: Sequence[Metric], probability: str = "score") -> Context:
    """What the template needs to compute `metrics`."""
    step = Step(*map(Sql, Step._fields))
    sums, ranking, losses = {}, {}, {}
    for metric in metrics:
        name = metric.name
        if metric.needs == "ranking":
            terms = step.positives * metric.formula(step, Sql("all_negatives"), OPS)
            mean = OPS.ratio(Sql(f"SUM({terms})"), Sql("SUM(positives)"))
            ranking[name] = f"CASE WHEN MAX(all_negatives) > 0 THEN {mean} END"
        else:
            loss = Sql("amount") * metric.formula(Outcome(Sql("actual"), Sql(probability)), OPS)
            sums[f"{name}_sum"] = f"CASE WHEN score IS NOT NULL THEN {loss} END"
            mean = OPS.ratio(Sql(f"SUM({name}_sum)"), Sql("SUM(positives + negatives)"))
            losses[name] = f"CASE WHEN {_UNSCORED} = 0 THEN {mean} END"
    return {
        "sums": sums,
        "ranking": ranking,
        "losses": losses,
        "probabilities": NOT_PROBABILITY if losses else "",
        "keep_unlabelled": True,
    }


def binary_columns(d: Dialect, options: ScoreOptions) -> dict[str, str]:
    return {name: d("bigint", x) for name, x in _ROW_TOTALS.items()} | {
        n: n for n in options.names()
    }


def one_vs_rest_columns(d: Dialect, options: ScoreOptions, count: Cast) -> dict[str, str]:
    counts = {"support": count("members"), "abstained": d("bigint", "unanswered")}
    return {"label": "label"} | counts | {name: name for name in options.names()}


def averaged_columns(d: Dialect, options: ScoreOptions) -> dict[str, str]:
    columns = {name: d("bigint", f"COALESCE(MAX({x}), 0)") for name, x in _ROW_TOTALS.items()}
    members = Sql(d("double", "members"))
    for whole, part in options.parts.items():
        columns[whole.name] = str(of_all_classes(part, Sql(part.name), members, _total, OPS))
    for output in options.averages():
        mean = class_average(output, Sql(output.metric.name), members, _total, OPS)
        columns[output.name] = str(mean)
    return columns


def _total(x: Sql) -> Sql:
    return Sql(f"SUM({x})")


def is_in_sql(metric: Metric) -> bool:
    return not (metric.is_of_scores and metric.overall)


def not_in_sql(metric: Metric) -> errors.HitmissError:
    return errors.HitmissError(f"{metric.name} is only in the verbs and in batch jobs, not in SQL.")


def at_cut(column: Output, calculator: Calculator[Sql]) -> str:
    """A column, on a row that has the fields of a `Cut`."""
    return str(calculator.of_group(column, Cut(*map(Sql, Cut._fields)).group(OPS)))


def cut_columns(
    d: Dialect, columns: Sequence[Output], calculator: Calculator[Sql], count: Cast
) -> dict[str, str]:
    scores = {c: at_cut(c, calculator) for c in columns}
    return {"threshold": "step", "abstained": d("bigint", "unanswered")} | {
        c.name: count(score) if c.metric.is_count else score for c, score in scores.items()
    }


def if_reachable(columns: Mapping[str, str]) -> dict[str, str]:
    return {name: f"CASE WHEN loss IS NOT NULL THEN {x} END" for name, x in columns.items()}


def calibration_context(d: Dialect, bins: str) -> Context:
    return {
        "step": f"CASE WHEN score >= 1 THEN {bins} - 1 ELSE {bin_place(d, bins)} END",
        "sums": {"expected": "amount * score"},
        "probabilities": NOT_PROBABILITY,
        "ece": str(_bin(d).ece(lambda x: Sql(f"SUM({x}) {{0}}"), OPS)),
    }


def _bin(d: Dialect) -> Bin[Sql]:
    return Bin(Sql(d("double", "positives")), Sql("negatives"), Sql("expected"))


def calibration_columns(d: Dialect, bins: str) -> dict[str, str]:
    sums = _bin(d)
    values = (
        f"step / {bins}",
        f"(step + 1) / {bins}",
        d("bigint", "n"),
        str(sums.mean_score(OPS)),
        str(sums.observed(OPS)),
        d("bigint", "unanswered"),
        "CASE WHEN unanswered = 0 THEN mean_gap END",
    )
    return dict(zip(CALIBRATION, values, strict=True))


def bin_place(d: Dialect, bins: str, score: str = "score") -> str:
    """For a score from 0 to 1, the largest i with score >= i / bins; as a double."""
    nearest = d("double", f"FLOOR({score} * {bins} + 0.5e0)")
    exact = f"{nearest} / {bins}"
    edge = f"CASE WHEN is_single THEN {d('single', exact)} ELSE {exact} END"
    return f"({nearest} - {d('flag', f'{edge} > {score}')})"


def bin_step(d: Dialect, bins: str) -> str:
    """Scores under 0 pass no threshold."""
    return (
        f"CASE WHEN score < 0 THEN -1 WHEN score > 1 THEN 1 ELSE {bin_place(d, bins)} / {bins} END"
    )


def bin_grid(d: Dialect, bins: str) -> str:
    return f"SELECT {d('double', 'i')} / {bins} AS item FROM {d('series', bins)}"


def _step(d: Dialect, grid: Grid) -> str:
    if grid.bins:
        return bin_step(d, str(grid.bins))
    if not grid.thresholds:
        return "score"
    cases = (
        f"WHEN score >= {in_precision(d, threshold, 'is_single')} THEN {d.double(threshold)}"
        for threshold in reversed(grid.thresholds)
    )
    return f"CASE {' '.join(cases)} WHEN score IS NOT NULL THEN {d.double(-math.inf)} END"


def _grid(d: Dialect, grid: Grid, *, beyond: bool) -> Context:
    listed = [*(grid.thresholds or ()), *([math.inf] if beyond else [])]
    selects = [f"SELECT {d.double(threshold)} AS item" for threshold in listed]
    if grid.bins:
        selects.insert(0, bin_grid(d, str(grid.bins)))
    exact = grid == Grid()
    return {
        "grid": " UNION ALL ".join(selects),
        "listed": "step IS NOT NULL" if exact else "was_named",
    }


def score_context(query: Query, options: ScoreOptions) -> Context:
    d, scores = query.dialect, query.roles.scores
    columns = [as_sql(d, field) for field in scores.values()]
    inputs = {f"score_{i}": as_score(d, column) for i, column in enumerate(columns)}
    inputs["is_single"] = " AND ".join(d("is_single", column) for column in columns)
    context = query.context(inputs, list(scores), MetricOptions(order=options.order))
    names = " or ".join(list(dict.fromkeys(map(quoted, scores.values())))[:3])
    context["faults"]["probabilities"] = d.literal(errors.not_probabilities(names))
    classes = context["named"]
    context |= {"step": _step(d, options.grid), "sums": {}, "step_keys": context["group_keys"]}
    context["sides"] = sides(d, weighted=bool(query.roles.weight))
    if not options.per_class:
        return context | {"positive": classes[0], "score": "score_0"}
    places = range(len(classes))
    each = " UNION ALL ".join(f"SELECT {i} AS i, {classes[i]} AS item" for i in places)
    return context | {
        "classes": classes,
        "step_keys": [*context["group_keys"], "label"],
        "each_class": f"checked CROSS JOIN ({each}) AS classes",
        "positive": "item",
        "score": f"CASE i {' '.join(f'WHEN {i} THEN score_{i}' for i in places)} END",
    }


def _summary_context(query: Query, options: ScoreOptions) -> Context:
    context = score_context(query, options)
    context |= metric_context(options.metrics, query.dialect("squarable", "score"))
    if options.has_auc_interval:
        context |= _interval_context(query.dialect, options, context)
    return context if context["ranking"] else context | {"step": ONE_STEP}


def squares_of_sides(d: Dialect, names: Iterable[str] = auc_interval.SQUARES) -> dict[str, str]:
    """What adds up the squared weights of the positive rows, and of the negative ones."""
    square, sides = squared(d, "amount"), zip(names, auc_interval.SQUARES.values(), strict=True)
    return {name: f"CASE WHEN {x} THEN {square} ELSE 0 END" for name, x in sides}


def _interval_context(d: Dialect, options: ScoreOptions, context: Context) -> Context:
    return {
        "sums": context["sums"] | (squares_of_sides(d) if options.needs_squares else {}),
        "ranking": context["ranking"] | auc_interval.sums(d, squares=options.needs_squares),
        "stages": auc_interval.stages(
            normal_quantile(options.confidence), auc_interval.ERROR if options.grid.bins else None
        ),
    }
