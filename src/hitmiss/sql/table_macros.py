"""DuckDB's table macros: the verbs' queries, with options that are known only when called."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from hitmiss.errors import not_probabilities
from hitmiss.metrics import METRICS, OF_SCORES, Metric, needing, of_labels
from hitmiss.metrics.cuts import Cut, cost
from hitmiss.metrics.delong import AUC, AUC_INTERVAL
from hitmiss.metrics.outputs import (
    AVERAGES,
    SCORE_AVERAGES,
    Average,
    Calculator,
    Output,
    every_output,
)
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import (
    COUNT_OUTPUTS,
    DEFAULT_CONFIDENCE,
    ROW_COLUMNS,
    MetricOptions,
    Normalize,
    WeightKind,
)
from hitmiss.score_options import (
    BUDGETS,
    CALIBRATION_BINS,
    CURVE_METRICS,
    ScoreOptions,
    score_outputs,
)
from hitmiss.sql import auc_interval, label_queries, pairs, score_queries, wilson
from hitmiss.sql.dialects import DUCKDB as D
from hitmiss.sql.ops import COUNTS, OPS, Sql
from hitmiss.sql.query import Context, render
from hitmiss.sql.score_queries import sides

_IS_COUNT, _IS_SUM = "name IN hm__counts()", "name[:-7] IN hm__counts()"
_SHARED = '"by" := NULL, weight := NULL'
_LIST = "classes := NULL, logits := NULL"
_INTERVAL = "confidence := NULL, weight_kind := NULL"
_ONE_KEY = {"d": dict(D.fragments), "group_keys": ["key_1"], "step_keys": ["key_1"], "sums": {}}
# The rows that show whether scores repeat. No file of more rows than its square counts as distinct.
_SAMPLE = 2**14
_CUT = Cut(*map(Sql, Cut._fields))
_COLUMNS = "source, truth_column, prediction_column"
_PAIRS = f'FROM hm__pairs({_COLUMNS}, "by", weight, confidence)'


def context(metrics: Sequence[Metric]) -> Context:
    def rows(positive: str, labels: str, is_valid: str) -> Context:
        columns = 'source, truth_column, score_column, "by", weight'
        options = f"{positive}, {labels}, classes, logits, {is_valid}"
        return {
            "checked": f"FROM hm__score_rows({columns}, {options})",
            "sides": {x: f"hm__{x}(actual, amount)" for x in sides(D, weighted=False)},
            "faults": {"probabilities": D.literal(not_probabilities(None))},
            "sampled": "hm__as_list(score_column)",
        }

    def binary(thresholds: str = "NULL") -> Context:
        checked = rows(
            "positive", "NULL", f"hm__is_class(positive) AND hm__is_grid(bins, {thresholds})"
        )
        return checked | {
            "positive": "positive",
            "score": "hm__score_of(scores, list_classes, positive)",
        }

    each_class = rows("NULL", "labels", "hm__is_grid(bins, NULL)") | {
        "step_keys": ["key_1", "label"],
        "each_class": "(SELECT *, unnest(hm__each_class(list_classes)) AS item, "
        "unnest(hm__as_list(scores)) AS own_score FROM checked)",
        "positive": "item",
        "score": "hm__score(own_score)",
    }
    positive, _ = _CUT.classes()
    return {
        "needs_positive": D.literal(
            "One score needs `positive`: the class that high scores point to. Or give a list."
        ),
        "row_columns": ROW_COLUMNS,
        "of_pairs": _list(m.name for m in needing(metrics, "pairs")),
        "weight_kinds": _list(get_args(WeightKind)),
        "row_totals": label_queries.row_totals(D),
        "cost": cost(positive.fp, positive.fn, Sql("fp_cost"), Sql("fn_cost")),
        "budgets": {
            name: score_queries.at_cut(column, MetricOptions().calculator(OPS))
            for name, (column, _) in BUDGETS.items()
        },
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
        "auc": [AUC, *AUC_INTERVAL],
        "cuts": _cuts(binary("thresholds")),
        "sums": _sums(),
        "sample": _SAMPLE,
        "bin_step": score_queries.bin_step(D, "bins"),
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
    return {name: list(map(_name, names)) for name, names in lists.items()}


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
        f"name IN {_list(m.name for m in needing(metrics, 'pairs'))}": (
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
    return render("labels", "class_counts", _ONE_KEY | options | more)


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


def _cuts(binary: Context) -> str:
    edges = "[CAST(_i AS DOUBLE) / bins FOR _i IN range(CAST(bins AS BIGINT) + 1)]"
    options = {
        "step": "hm__step(score, is_single, bins, thresholds)",
        "grid": f"list_concat({edges}, hm__doubles(thresholds))",
        "is_exact": "bins IS NULL AND thresholds IS NULL",
        "listed": "CASE WHEN bins IS NOT NULL THEN step >= 0 "
        "WHEN thresholds IS NOT NULL THEN step >= list_min(hm__doubles(thresholds)) ELSE true END",
    }
    return render("duckdb_scores", "cuts", _ONE_KEY | binary | options)


def _sums() -> str:
    amounts = {"counted": sides(D, weighted=False), "weighed": sides(D, weighted=True)}
    return render("duckdb_scores", "sums", _ONE_KEY | amounts | {"step_keys": ["place"]})


def _table(template: str, verb: str, options: Context, columns: Mapping[str, str]) -> Context:
    quoted = {D.identifier(name): value for name, value in columns.items()}
    outputs = {"by": ["key_1"], "columns": quoted, "unsorted": True}
    query = render(template, verb, _ONE_KEY | options | outputs)
    return {"name": verb, "query": query, "names": _list(columns)}


def _by_labels(*columns: str) -> str:
    return " || ".join(f"hm__sorting('{name}', \"order\")" for name in columns)


def _confusion_matrix() -> Context:
    side = "CASE normalize WHEN 'truth' THEN truth WHEN 'prediction' THEN prediction END"
    columns = label_queries.matrix_columns(lambda x: f"hm__count({x}, {x})")
    columns["share"] = label_queries.share(D, f"key_1, {side}")
    known = f"hm__known([normalize], {_list(get_args(Normalize))}, 'normalize')"
    counted = {"pairs": f'FROM hm__matrix_pairs({_COLUMNS}, "by", weight, "order", labels)'}
    return _table("labels", "confusion_matrix", counted, columns) | {
        "meaning": "A row per group and pair that occurs. `normalize` adds its share.",
        "parameters": f"prediction_column, {_SHARED}, normalize := NULL, "
        'labels := NULL, "order" := NULL',
        "names": f"{_list(columns)}[:3 + list_count({known})]",
        "ordering": _by_labels("truth", "prediction"),
        "has_order": True,
    }


def _calibration(binary: Context) -> Context:
    options = binary | score_queries.calibration_context(D, "bins")
    return _table(
        "scores", "calibration", options, score_queries.calibration_columns(D, "bins")
    ) | {
        "meaning": "The reliability table, with each group's expected calibration error.",
        "parameters": f"score_column, positive, {_SHARED}, bins := {CALIBRATION_BINS}, {_LIST}",
        "ordering": "', low ASC'",
    }


def _auc_interval(sums: Mapping[str, str]) -> Context:
    square = "hm__square_if({}, amount, weight_kind, confidence)"
    error = Sql(f"if(bins IS NULL, 0, {auc_interval.ERROR})")
    return {
        "sums": {**sums, **{k: square.format(x) for k, x in auc_interval.SQUARES.items()}},
        "placements": auc_interval.sums(D, squares=True) | {"quantile": "hm__z(confidence)"},
        "stages": auc_interval.stages(Sql("quantile"), error),
    }


def _over_classes(options: ScoreOptions) -> tuple[Context, dict[str, str]]:
    """The sums and the columns of a summary over classes. A loss may differ if there are two."""
    many, two = (options._replace(per_class=True).with_parts(count) for count in (3, 2))
    renamed = {whole: x._replace(name=f"{x.name}_of_two") for whole, x in two.parts.items()}
    two = two._replace(parts=renamed)
    sums = score_queries.metric_context([*many.metrics, *renamed.values()])
    columns, of_two = (score_queries.averaged_columns(D, x) for x in (many, two))
    for name in (whole.name for whole in renamed):
        columns[name] = f"if(count(*) = 2, {of_two[name]}, {columns[name]})"
    return {key: sums[key] for key in ("sums", "losses")}, columns


def _score_tables(metrics: Sequence[Metric], binary: Context, each_class: Context) -> list[Context]:
    ranked = [x for m in needing(metrics, "ranking") for x in (m, m.binning_error) if x]
    losses = needing(metrics, "losses")
    every = ScoreOptions(tuple(map(Output, [*ranked, *losses])))
    bounded = every._replace(confidence=DEFAULT_CONFIDENCE)
    names = bounded.names()

    def asks_for(kind: list[Metric]) -> str:
        """It stands in every row's way, so it has no lambda, which DuckDB would not fold."""
        return f"(metrics IS NULL OR list_has_any(metrics, {_list(every_output(kind))}))"

    scored: Context = score_queries.metric_context(every.metrics) | {
        "step": f"CASE WHEN {asks_for(ranked)} THEN hm__step(score, is_single, bins, NULL) "
        f"ELSE {score_queries.ONE_STEP} END",
        "is_exact": f"bins IS NULL AND {asks_for(ranked)}",
        "probabilities": f"{asks_for(losses)} AND {score_queries.NOT_PROBABILITY}",
    }

    interval = _auc_interval(scored["sums"])

    def of(rows: Context, **more: object) -> Context:
        return rows | {"scored": render("duckdb_scores", "scored", _ONE_KEY | rows | scored | more)}

    options = f"{_SHARED}, metrics := NULL, bins := NULL"
    per_class = score_queries.one_vs_rest_columns(D, bounded, lambda x: f"hm__count({x}, {x})")
    parts, averages = _over_classes(every)
    wholes = _list(x.name for x in losses if x.multiclass)
    bare = "hm__score_metrics([x FOR x IN metrics IF x = hm__bare(x)], bins)"
    plain = "hm__with_auc_interval(hm__of_one_class(metrics, bins), confidence)"
    having = "[x FOR x IN metrics IF x IN (hm__bare(x), hm__bare(x) || '_{}')]"
    each = f"hm__score_metrics({having}, bins)"
    means = " || ".join(f"[x || '_{a}' FOR x IN {each.format(a)}]" for a in SCORE_AVERAGES)
    return [
        _table(
            "scores",
            "score_summary",
            of(binary, **interval),
            score_queries.binary_columns(D, bounded),
        )
        | {
            "name": "_class_summary",
            "meaning": "The summary of one class's score.",
            "parameters": f"score_column, positive, {options}, {_INTERVAL}, {_LIST}",
            "names": f"{_list(ROW_COLUMNS)} || {plain}",
            "is_summary": True,
        },
        _table("scores", "score_per_class", of(each_class, **interval), per_class)
        | {
            "meaning": "The same for each class against the rest, from a list of scores.",
            "parameters": f"score_column, labels := NULL, {options}, {_INTERVAL}, {_LIST}, "
            '"order" := NULL',
            "names": f"{_list(x for x in per_class if x not in names)} || {plain}",
            "ordering": _by_labels("label"),
            "has_order": True,
            "condition": 'hm__is_order("order") AND hm__in_order(label, NULL, "order", NULL)',
        },
        _table("scores", "score_summary", of(each_class, **parts), averages)
        | {
            "name": "score_averages",
            "meaning": "The multiclass losses, and the macro and weighted means of each class's.",
            "parameters": f"score_column, labels := NULL, {options}, {_LIST}",
            "names": f"{_list(ROW_COLUMNS)} || [x FOR x IN {bare} IF x IN {wholes}] || {means}",
            "is_summary": True,
        },
    ]
