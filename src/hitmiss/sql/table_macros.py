"""DuckDB's table macros: the verbs' queries, with options that are known only when called."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from hitmiss.metrics import METRICS, OF_SCORES, Metric, needing, of_labels
from hitmiss.metrics.outputs import AVERAGES, Average, Calculator, Output, every_output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import COUNT_OUTPUTS, ROW_COLUMNS, MetricOptions, Normalize, WeightKind
from hitmiss.score_options import CURVE_METRICS, score_outputs
from hitmiss.sql import label_queries, pairs, score_macros, score_queries, wilson
from hitmiss.sql.dialects import DUCKDB as D
from hitmiss.sql.macro_parts import ONE_KEY, SHARED, by_labels, name_list, name_of, table
from hitmiss.sql.ops import COUNTS, OPS, Sql
from hitmiss.sql.query import Context, render

_IS_COUNT, _IS_SUM = "name IN hm__counts()", "name[:-7] IN hm__counts()"
_COLUMNS = "source, truth_column, prediction_column"
_PAIRS = f'FROM hm__pairs({_COLUMNS}, "by", weight, confidence)'


def context(metrics: Sequence[Metric]) -> Context:
    return {
        "row_columns": ROW_COLUMNS,
        "of_pairs": name_list(m.name for m in needing(metrics, "pairs")),
        "weight_kinds": name_list(get_args(WeightKind)),
        "row_totals": label_queries.row_totals(D),
        "names": _name_lists(metrics),
        "columns": {
            "class": _class_patterns(),
            "group": _group_patterns(metrics),
            "cut": _cut_patterns(metrics),
        },
        "class_counts": {
            'confidence "NULL"': _class_counts("labels", squares=False),
            "confidence": _class_counts("labels", squares=True),
        },
        "scaled_counts": _scaled_counts(metrics),
        "shares": {
            "class": _shares(needing(metrics, "class"), label_queries.of_class, "options.{}"),
            "group": _shares(of_labels(metrics), label_queries.of_group, "min(options.{})"),
        },
        "wilson": _wilson(),
        **score_macros.context(),
        "tables": [_confusion_matrix(), *score_macros.tables(metrics)],
    }


def _name_lists(metrics: Sequence[Metric]) -> dict[str, list[str]]:
    every = every_output(of_labels(metrics))
    lists: dict[str, Iterable[str | Output]] = {
        "metrics": every,
        "class_metrics": map(Output, needing(metrics, "class")),
        "counts": COUNT_OUTPUTS,
        "ordinal_metrics": (m.name for m in metrics if m.is_ordinal),
        "priced_metrics": (m.name for m in metrics if m.priced),
        "proportions": (c for c in every if c.is_proportion),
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
    return {name: list(map(name_of, names)) for name, names in lists.items()}


def _class_patterns() -> dict[str, str]:
    """For each kind of column name, its SQL, with "?" for the metric."""
    counts = ", ".join(map(str, COUNTS))
    return {
        _IS_COUNT: _as_count(f"hm__?({counts}, 1)", "options.zero"),
        "true": f"coalesce(hm__?({counts}, options.beta), options.undefined)",
    }


def _group_patterns(metrics: Sequence[Metric]) -> dict[str, str]:
    """As aggregates. Inside one, an option is a column, and outside it needs an aggregate too."""
    undefined = label_queries.if_any_class("min(options.undefined)")
    inside = Calculator(OPS, undefined, Sql("options.in_mean"), Sql("options.beta"), 0)
    outside = inside._replace(beta=Sql("min(options.beta)"))

    def of(calculator: Calculator[Sql], column: Output) -> str:
        return str(calculator.of_group(column, label_queries.group_for(column, {})))

    count, zero = _any_metric(outside.beta)._replace(is_count=True), "min(options.zero)"
    return {
        **{f"name = '{m.name}'": of(outside, Output(m)) for m in metrics if m.overall},
        _IS_COUNT: _as_count(of(outside, Output(count)), zero),
        _IS_SUM: _as_count(of(outside, Output(count, "micro")), zero),
        "ends_with(name, '_macro')": of(inside, Output(_any_metric(inside.beta), "macro")),
        "ends_with(name, '_weighted')": of(inside, Output(_any_metric(inside.beta), "weighted")),
        "ends_with(name, '_micro')": of(outside, Output(_any_metric(outside.beta), "micro")),
        "true": of(outside, Output(_any_metric(outside.beta))),
    }


def _cut_patterns(metrics: Sequence[Metric]) -> dict[str, str]:
    """On a row that has the fields of a `Cut`."""
    calculator = Calculator(
        OPS, Sql("options.undefined"), Sql("options.in_mean"), Sql("options.beta"), 0
    )
    any_metric = _any_metric(calculator.beta)
    count = any_metric._replace(is_count=True)

    def of(metric: Metric, average: Average | None = None) -> str:
        return score_queries.at_cut(Output(metric, average), calculator)

    return {
        **{f"name = '{m.name}'": of(m) for m in needing(metrics, "classes")},
        f"name IN {name_list(m.name for m in needing(metrics, 'pairs'))}": (
            "error(''? needs predicted labels, which a curve lacks.'')"
        ),
        _IS_COUNT: _as_count(of(count), "options.zero"),
        _IS_SUM: _as_count(of(count, "micro"), "options.zero"),
        **{f"ends_with(name, '_{average}')": of(any_metric, average) for average in AVERAGES},
        "true": of(any_metric),
    }


def _shares(metrics: Sequence[Metric], counted: label_queries.Counted, option: str) -> Context:
    """The columns that a proportion's bounds start from. `option` has a hole for a name."""
    calculator = MetricOptions().calculator(OPS)._replace(beta=Sql(option.format("beta")))
    shares = label_queries.shares([Output(m) for m in metrics], calculator, counted)
    return {
        "options": ", ".join(f"{option.format(x)} AS hm_{x}" for x in ("z", "sampled")),
        "parts": {
            name: ", ".join(f"{x} AS {k}" for k, x in parts) for name, parts in shares.items()
        },
    }


def _wilson() -> Context:
    """The columns of each stage, and the bounds, with "?" for the proportion."""

    def listed(columns: Mapping[str, str]) -> str:
        return "".join(f", {x} AS {name}" for name, x in columns.items()).format("?")

    bounds = {f'"?_{x}"': wilson.bound("?", x, Sql("hm_z")) for x in BOUNDS}
    return {"stages": list(map(listed, wilson.stages("hm_sampled"))), "bounds": listed(bounds)}


def _any_metric(beta: Sql | float) -> Metric:
    """A call of the macro that has a per-class formula, with "?" for its name."""
    return Metric("?", lambda c, ops: Sql(f"hm__?({', '.join(map(str, [*c, beta]))})"), "")


def _as_count(x: str, like: str) -> str:
    return f"cast_to_type(coalesce({x}, 0), {like})"


def _class_counts(labels: str, **more: object) -> str:
    named, unnamed = f"list_append({labels}, positive)", f"{labels} ISNULL AND positive ISNULL"
    options = {
        "pairs": _PAIRS,
        "named": True,
        "named_rows": f"SELECT unnest(range(1, len({named}) + 1)) AS item",
        "named_value": f"{named}[item]",
        "classes_table": f"query_table(if({unnamed}, 'classes', 'padded'))",
        "marks": _marks("if(labels IS NULL, occurs > 0, list_contains(labels, label))"),
        "tn": label_queries.tn_formula(weighted=True),
    }
    return render("labels", "class_counts", ONE_KEY | options | more)


def _marks(is_listed: str) -> dict[str, str]:
    return {"listed": f"label IS NOT NULL AND {is_listed}", "is_positive": "label = positive"}


def _scaled_counts(metrics: Sequence[Metric]) -> str:
    """The class counts, with all that `order`, `costs`, labels := 'truth' and pairs add to them."""
    scale = {name: f'hm__scale_{name}({{0}}, "order")' for name in ("place", "last_place")}
    listed = "hm__listed(labels)"
    return _class_counts(
        listed,
        squares=True,
        d=dict(D.fragments) | scale,
        pairs=f'{_PAIRS} WHERE n = 0 OR hm__in_order(truth, prediction, "order", labels) '
        'AND (NOT is_ordinal OR hm__has_scale(truth, prediction, "order"))',
        pair_sums=label_queries.pair_sums(map(Output, metrics), MetricOptions().calculator(OPS)),
        gap=pairs.GAP,
        crossed=pairs.crossed(),
        price="hm__pair_price(truth, prediction, costs)",
        marks=_marks(
            "CASE WHEN hm__is_truth(labels) THEN members > 0 WHEN labels IS NULL THEN occurs > 0 "
            f"ELSE list_contains({listed}, label) END"
        ),
    )


def _confusion_matrix() -> Context:
    side = "CASE normalize WHEN 'truth' THEN truth WHEN 'prediction' THEN prediction END"
    columns = label_queries.matrix_columns(lambda x: f"hm__count({x}, {x})")
    columns["share"] = label_queries.share(D, f"key_1, {side}")
    known = f"hm__known([normalize], {name_list(get_args(Normalize))}, 'normalize')"
    counted = {"pairs": f'FROM hm__matrix_pairs({_COLUMNS}, "by", weight, "order", labels)'}
    return table("labels", "confusion_matrix", counted, columns) | {
        "meaning": "A row per group and pair that occurs. `normalize` adds its share.",
        "parameters": f"prediction_column, {SHARED}, normalize := NULL, "
        'labels := NULL, "order" := NULL',
        "names": f"{name_list(columns)}[:3 + list_count({known})]",
        "ordering": by_labels("truth", "prediction"),
        "has_order": True,
    }
