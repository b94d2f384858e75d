"""DuckDB's table macros: the verbs' queries, with options that are known only when called."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from hitmiss.errors import not_probabilities
from hitmiss.metrics import METRICS, OF_SCORES, Metric, needing, of_labels
from hitmiss.metrics.cuts import Cut, cost
from hitmiss.metrics.outputs import (
    AVERAGES,
    SCORE_AVERAGES,
    Calculator,
    Output,
    every_output,
    with_bounds,
)
from hitmiss.options import COUNT_OUTPUTS, ROW_COLUMNS, MetricOptions, Normalize
from hitmiss.score_options import CALIBRATION_BINS, CURVE_METRICS, ScoreOptions, score_outputs
from hitmiss.sql import label_queries, score_queries
from hitmiss.sql.aggregate_macros import as_struct, averaged
from hitmiss.sql.dialects import DUCKDB as D
from hitmiss.sql.ops import COUNTS, OPS, Sql
from hitmiss.sql.query import Context, render

_IS_COUNT, _IS_SUM = "name IN hm__counts()", "name[:-7] IN hm__counts()"
_IS_BOUND = "name IN hm__bounds()"
_SHARED = '"by" := NULL, weight := NULL'
_ONE_KEY = {"d": dict(D.fragments), "group_keys": ["key_1"], "step_keys": ["key_1"], "sums": {}}
_PAIRS = {"pairs": 'FROM hm__pairs(source, truth_column, prediction_column, "by", weight)'}


def context(metrics: Sequence[Metric]) -> Context:
    def rows(*checks: str) -> Context:
        arguments = ", ".join(['source, truth_column, score_column, "by", weight', *checks])
        return {
            "checked": f"FROM hm__score_rows({arguments})",
            "faults": {"probabilities": D.literal(not_probabilities(None))},
        }

    def binary(thresholds: str = "NULL") -> Context:
        checked = rows("[positive]", "NULL", f"hm__is_grid(bins, {thresholds})", "true")
        return checked | {"positive": "positive", "score": "hm__score(scores)"}

    checks = "hm__is_grid(bins, NULL)", "hm__one_each(score_column, labels)"
    each_class = rows("labels", "labels", *checks) | {
        "step_keys": ["key_1", "label"],
        "each_class": "SELECT unnest(labels) AS item, generate_subscripts(labels, 1) AS i",
        "positive": "item",
        "score": "hm__score(scores[i])",
    }
    return {
        "row_columns": ROW_COLUMNS,
        "row_totals": label_queries.row_totals(D),
        "cost": cost(*map(Sql, ("c.fp", "c.fn", "fp_cost", "fn_cost"))),
        "names": _name_lists(metrics),
        "columns": {
            "class": _class_patterns(),
            "group": _group_patterns(metrics),
            "cut": _cut_patterns(),
        },
        "class_counts": _class_counts(metrics),
        "cuts": _cuts(binary("thresholds")),
        "two_classes": [as_struct(c) for c in Cut(*map(Sql, Cut._fields)).classes()],
        "tables": [
            _confusion_matrix(),
            _calibration(binary()),
            *_score_tables(metrics, binary(), each_class),
        ],
    }


def _name(x: str | Output) -> str:
    return x if isinstance(x, str) else x.name


def _list(names: Iterable[str | Output]) -> str:
    return f"[{', '.join(D.literal(_name(x)) for x in names)}]"


def _name_lists(metrics: Sequence[Metric]) -> dict[str, list[str]]:
    every = every_output(of_labels(metrics))
    lists: dict[str, Iterable[str | Output]] = {
        "metrics": every,
        "class_metrics": map(Output, needing(metrics, "class")),
        "counts": COUNT_OUTPUTS,
        "proportions": (c for c in every if c.is_proportion),
        "bounds": (c for c in with_bounds(every) if c.bound),
        "lower_is_better": (c for c in every if not c.metric.higher_is_better),
        "class_defaults": MetricOptions().class_columns(),
        "summary_defaults": MetricOptions().summary_columns(),
        "positive_defaults": MetricOptions(positive=True).summary_columns(),
        "curve_defaults": CURVE_METRICS,
        "score_defaults": score_outputs(None, None),
        "exact_metrics": map(Output, needing(metrics, *OF_SCORES)),
        "binned_defaults": (x for x in score_outputs(None, 1) if x.name in METRICS),
        "binned_metrics": (m.name for m in metrics if m.needs == "losses" or m.binning_error),
        "with_binning_error": (m.name for m in metrics if m.binning_error),
    }
    return {name: list(map(_name, names)) for name, names in lists.items()}


def _class_patterns() -> dict[str, str]:
    """For each kind of column name, its SQL, with "?" for the metric."""
    counts = ", ".join(map(str, COUNTS))
    return {
        _IS_COUNT: _as_count(f"hm__?({counts}, 1)", "options.zero"),
        _IS_BOUND: f"hm__?({counts}, options.beta, options.z)",
        "true": f"coalesce(hm__?({counts}, options.beta), options.undefined)",
    }


def _group_patterns(metrics: Sequence[Metric]) -> dict[str, str]:
    """As aggregates. Inside one, an option is a column, and outside it needs an aggregate too."""
    undefined = label_queries.if_any_class("min(options.undefined)")
    inside = Calculator(OPS, undefined, Sql("options.in_mean"), Sql("options.beta"), 0)
    outside = inside._replace(beta=Sql("min(options.beta)"), z=Sql("min(options.z)"))

    def any_metric(calculator: Calculator[Sql], *more: Sql | float) -> Metric:
        arguments = "".join(f", {x}" for x in (calculator.beta, *more))
        return Metric("?", lambda c, ops: Sql(f"hm__?({', '.join(map(str, c))}{arguments})"), "")

    def of(calculator: Calculator[Sql], column: Output) -> str:
        return str(calculator.of_group(column, label_queries.group_for(column, {})))

    count, zero = any_metric(outside)._replace(is_count=True), "min(options.zero)"
    return {
        **{
            f"name = '{c.name}'": of(outside, c)
            for c in with_bounds(Output(m) for m in metrics if m.overall)
        },
        _IS_COUNT: _as_count(of(outside, Output(count)), zero),
        _IS_SUM: _as_count(of(outside, Output(count, "micro")), zero),
        _IS_BOUND: of(outside, Output(any_metric(outside, outside.z)._replace(is_count=True))),
        "ends_with(name, '_macro')": of(inside, Output(any_metric(inside), "macro")),
        "ends_with(name, '_weighted')": of(inside, Output(any_metric(inside), "weighted")),
        "ends_with(name, '_micro')": of(outside, Output(any_metric(outside), "micro")),
        "true": of(outside, Output(any_metric(outside))),
    }


def _cut_patterns() -> dict[str, str]:
    """These read the positive class `c`, and the list of both `classes`."""
    one = f"hm__?({', '.join(f'c.{name}' for name in COUNTS)}, options.beta)"
    means = {a: averaged("?", a, "options.beta", "options.in_mean") for a in AVERAGES}
    counts = {_IS_COUNT: one, _IS_SUM: means["micro"]}
    scores = {
        "name IN hm__class_metrics()": one,
        **{f"ends_with(name, '_{average}')": x for average, x in means.items()},
        "true": "hm__?(classes, options.beta)",
    }
    return {test: _as_count(x, "options.zero") for test, x in counts.items()} | {
        test: f"coalesce({x}, options.undefined)" for test, x in scores.items()
    }


def _as_count(x: str, like: str) -> str:
    return f"cast_to_type(coalesce({x}, 0), {like})"


def _class_counts(metrics: Sequence[Metric]) -> str:
    named = "list_append(labels, positive)"
    options = {
        "pair_sums": label_queries.pair_sums(map(Output, metrics), MetricOptions().calculator(OPS)),
        "named": True,
        "named_rows": f"SELECT unnest(range(1, len({named}) + 1)) AS item",
        "named_value": f"{named}[item]",
        "classes_table": "query_table(if(labels ISNULL AND positive ISNULL, 'classes', 'padded'))",
        "marks": {
            "listed": "label IS NOT NULL AND (labels IS NULL OR list_contains(labels, label))",
            "is_positive": "label = positive",
        },
        "tn": label_queries.tn_formula(weighted=True),
    }
    return render("labels", "class_counts", _ONE_KEY | _PAIRS | options)


def _cuts(binary: Context) -> str:
    listed = "[hm__double(t) FOR t IN thresholds]"
    passed = f"list_max([t FOR t IN {listed} IF score >= hm__edge(t, is_single)])"
    exact = "bins IS NULL AND thresholds IS NULL"
    options = {
        "step": f"CASE WHEN {exact} OR score IS NULL THEN score"
        f" WHEN bins IS NULL THEN coalesce({passed}, -{D('infinity')})"
        f" ELSE {score_queries.bin_step(D, 'bins')} END",
        "grid": f"{score_queries.bin_grid(D, 'bins')} UNION ALL SELECT unnest({listed})"
        f" UNION ALL SELECT {D('infinity')} WHERE beyond",
        "steps_table": f"query(if({exact} AND NOT beyond,"
        " 'SELECT *, false AS was_named FROM steps', 'FROM padded'))",
        "can_look_ahead": True,
        "listed": f"was_named OR {exact} AND step IS NOT NULL",
    }
    return render("scores", "cuts", _ONE_KEY | binary | options)


def _table(template: str, verb: str, options: Context, columns: Mapping[str, str]) -> Context:
    quoted = {D.identifier(name): value for name, value in columns.items()}
    outputs = {"by": ["key_1"], "columns": quoted, "unsorted": True}
    query = render(template, verb, _ONE_KEY | options | outputs)
    return {"name": verb, "query": query, "names": _list(columns)}


def _confusion_matrix() -> Context:
    side = "CASE normalize WHEN 'truth' THEN truth WHEN 'prediction' THEN prediction END"
    columns = label_queries.matrix_columns(lambda x: f"hm__count({x}, {x})")
    columns["share"] = label_queries.share(D, f"key_1, {side}")
    known = f"hm__known([normalize], {_list(get_args(Normalize))}, 'normalize')"
    return _table("labels", "confusion_matrix", _PAIRS, columns) | {
        "meaning": "A row per group and pair that occurs. `normalize` adds its share.",
        "parameters": f"prediction_column, {_SHARED}, normalize := NULL",
        "names": f"{_list(columns)}[:3 + list_count({known})]",
        "ordering": ", truth ASC, prediction ASC NULLS LAST",
    }


def _calibration(binary: Context) -> Context:
    options = binary | score_queries.calibration_context(D, "bins")
    return _table(
        "scores", "calibration", options, score_queries.calibration_columns(D, "bins")
    ) | {
        "meaning": "The reliability table, with each group's expected calibration error.",
        "parameters": f"score_column, positive, {_SHARED}, bins := {CALIBRATION_BINS}",
        "ordering": ", low ASC",
    }


def _score_tables(metrics: Sequence[Metric], binary: Context, each_class: Context) -> list[Context]:
    ranked = [x for m in needing(metrics, "ranking") for x in (m, m.binning_error) if x]
    losses = needing(metrics, "losses")
    every = ScoreOptions(tuple(map(Output, [*ranked, *losses])))
    names = every.names()

    def asks_for(kind: list[Metric]) -> str:
        """It stands in every row's way, so it has no lambda, which DuckDB would not fold."""
        return f"(metrics IS NULL OR list_has_any(metrics, {_list(every_output(kind))}))"

    scored = score_queries.metric_context(every.metrics) | {
        "step": f"CASE WHEN NOT {asks_for(ranked)} THEN 0 "
        f"WHEN bins IS NULL THEN score ELSE {score_queries.bin_step(D, 'bins')} END",
        "probabilities": f"{asks_for(losses)} AND {score_queries.NOT_PROBABILITY}",
    }
    options = f"{_SHARED}, metrics := NULL, bins := NULL"
    per_class = score_queries.one_vs_rest_columns(D, every, lambda x: f"hm__count({x}, {x})")
    averages = score_queries.averaged_columns(D, every)
    plain = "hm__of_one_class(metrics, bins)"
    having = "[x FOR x IN metrics IF x IN (hm__bare(x), hm__bare(x) || '_{}')]"
    each = f"hm__score_metrics({having}, bins)"
    means = " || ".join(f"[x || '_{a}' FOR x IN {each.format(a)}]" for a in SCORE_AVERAGES)
    return [
        _table("scores", "score_summary", binary | scored, score_queries.binary_columns(D, every))
        | {
            "meaning": "A row per group with roc_auc, average_precision, log_loss and brier.",
            "parameters": f"score_column, positive, {options}",
            "names": f"{_list(ROW_COLUMNS)} || {plain}",
            "is_summary": True,
        },
        _table("scores", "score_per_class", each_class | scored, per_class)
        | {
            "meaning": "The same for each of `labels` against the rest, from a list of scores.",
            "parameters": f"score_column, labels, {options}",
            "names": f"{_list(x for x in per_class if x not in names)} || {plain}",
            "ordering": ", label ASC",
        },
        _table("scores", "score_summary", each_class | scored, averages)
        | {
            "name": "score_averages",
            "meaning": "The macro and weighted means of hm_score_per_class.",
            "parameters": f"score_column, labels, {options}",
            "names": f"{_list(ROW_COLUMNS)} || {means}",
            "is_summary": True,
        },
    ]
