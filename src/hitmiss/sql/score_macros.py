"""The table macros that take scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hitmiss.errors import not_probabilities
from hitmiss.metrics import Metric, needing
from hitmiss.metrics.cuts import Cut, cost
from hitmiss.metrics.delong import AUC, AUC_INTERVAL
from hitmiss.metrics.outputs import SCORE_AVERAGES, Output, every_output
from hitmiss.options import DEFAULT_CONFIDENCE, ROW_COLUMNS, MetricOptions
from hitmiss.score_options import BUDGETS, CALIBRATION_BINS, ScoreOptions
from hitmiss.sql import auc_interval, score_queries
from hitmiss.sql.dialects import DUCKDB as D
from hitmiss.sql.macro_parts import ONE_KEY, SHARED, by_labels, name_list, table
from hitmiss.sql.ops import OPS, Sql
from hitmiss.sql.query import Context, render
from hitmiss.sql.score_queries import sides

_LIST = "classes := NULL, logits := NULL"
_INTERVAL = "confidence := NULL, weight_kind := NULL"
# The rows that show whether scores repeat. No file of more rows than its square counts as distinct.
_SAMPLE = 2**14
_CUT = Cut(*map(Sql, Cut._fields))


def context() -> Context:
    positive, _ = _CUT.classes()
    return {
        "needs_positive": D.literal(
            "One score needs `positive`: the class that high scores point to. Or give a list."
        ),
        "cost": cost(positive.fp, positive.fn, Sql("fp_cost"), Sql("fn_cost")),
        "budgets": {
            name: score_queries.at_cut(column, MetricOptions().calculator(OPS))
            for name, (column, _) in BUDGETS.items()
        },
        "auc": [AUC, *AUC_INTERVAL],
        "cuts": _cuts(_binary("thresholds")),
        "sums": _sums(),
        "sample": _SAMPLE,
        "bin_step": score_queries.bin_step(D, "bins"),
    }


def _rows(positive: str, labels: str, is_valid: str) -> Context:
    columns = 'source, truth_column, score_column, "by", weight'
    options = f"{positive}, {labels}, classes, logits, {is_valid}"
    return {
        "checked": f"FROM hm__score_rows({columns}, {options})",
        "sides": {x: f"hm__{x}(actual, amount)" for x in sides(D, weighted=False)},
        "faults": {"probabilities": D.literal(not_probabilities(None))},
        "sampled": "hm__as_list(score_column)",
    }


def _binary(thresholds: str = "NULL") -> Context:
    checked = _rows(
        "positive", "NULL", f"hm__is_class(positive) AND hm__is_grid(bins, {thresholds})"
    )
    return checked | {
        "positive": "positive",
        "score": "hm__score_of(scores, list_classes, positive)",
    }


def _each_class() -> Context:
    return _rows("NULL", "labels", "hm__is_grid(bins, NULL)") | {
        "step_keys": ["key_1", "label"],
        "each_class": "(SELECT *, unnest(hm__each_class(list_classes)) AS item, "
        "unnest(hm__as_list(scores)) AS own_score FROM checked)",
        "positive": "item",
        "score": "hm__score(own_score)",
    }


def _cuts(binary: Context) -> str:
    edges = "[CAST(_i AS DOUBLE) / bins FOR _i IN range(CAST(bins AS BIGINT) + 1)]"
    options = {
        "step": "hm__step(score, is_single, bins, thresholds)",
        "grid": f"list_concat({edges}, hm__doubles(thresholds))",
        "is_exact": "bins IS NULL AND thresholds IS NULL",
        "listed": "CASE WHEN bins IS NOT NULL THEN step >= 0 "
        "WHEN thresholds IS NOT NULL THEN step >= list_min(hm__doubles(thresholds)) ELSE true END",
    }
    return render("duckdb_scores", "cuts", ONE_KEY | binary | options)


def _sums() -> str:
    amounts = {"counted": sides(D, weighted=False), "weighed": sides(D, weighted=True)}
    return render("duckdb_scores", "sums", ONE_KEY | amounts | {"step_keys": ["place"]})


def _calibration(binary: Context) -> Context:
    options = binary | score_queries.calibration_context(D, "bins")
    return table("scores", "calibration", options, score_queries.calibration_columns(D, "bins")) | {
        "meaning": "The reliability table, with each group's expected calibration error.",
        "parameters": f"score_column, positive, {SHARED}, bins := {CALIBRATION_BINS}, {_LIST}",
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


def tables(metrics: Sequence[Metric]) -> list[Context]:
    binary, each_class = _binary(), _each_class()
    ranked = [x for m in needing(metrics, "ranking") for x in (m, m.binning_error) if x]
    losses = needing(metrics, "losses")
    every = ScoreOptions(tuple(map(Output, [*ranked, *losses])))
    bounded = every._replace(confidence=DEFAULT_CONFIDENCE)
    names = bounded.names()

    def asks_for(kind: list[Metric]) -> str:
        """It stands in every row's way, so it has no lambda, which DuckDB would not fold."""
        return f"(metrics IS NULL OR list_has_any(metrics, {name_list(every_output(kind))}))"

    scored: Context = score_queries.metric_context(every.metrics) | {
        "step": f"CASE WHEN {asks_for(ranked)} THEN hm__step(score, is_single, bins, NULL) "
        f"ELSE {score_queries.ONE_STEP} END",
        "is_exact": f"bins IS NULL AND {asks_for(ranked)}",
        "probabilities": f"{asks_for(losses)} AND {score_queries.NOT_PROBABILITY}",
    }

    interval = _auc_interval(scored["sums"])

    def of(rows: Context, **more: object) -> Context:
        return rows | {"scored": render("duckdb_scores", "scored", ONE_KEY | rows | scored | more)}

    options = f"{SHARED}, metrics := NULL, bins := NULL"
    per_class = score_queries.one_vs_rest_columns(D, bounded, lambda x: f"hm__count({x}, {x})")
    parts, averages = _over_classes(every)
    wholes = name_list(x.name for x in losses if x.multiclass)
    bare = "hm__score_metrics([x FOR x IN metrics IF x = hm__bare(x)], bins)"
    plain = "hm__with_auc_interval(hm__of_one_class(metrics, bins), confidence)"
    having = "[x FOR x IN metrics IF x IN (hm__bare(x), hm__bare(x) || '_{}')]"
    each = f"hm__score_metrics({having}, bins)"
    means = " || ".join(f"[x || '_{a}' FOR x IN {each.format(a)}]" for a in SCORE_AVERAGES)
    return [
        _calibration(binary),
        table(
            "scores",
            "score_summary",
            of(binary, **interval),
            score_queries.binary_columns(D, bounded),
        )
        | {
            "name": "_class_summary",
            "meaning": "The summary of one class's score.",
            "parameters": f"score_column, positive, {options}, {_INTERVAL}, {_LIST}",
            "names": f"{name_list(ROW_COLUMNS)} || {plain}",
            "is_summary": True,
        },
        table("scores", "score_per_class", of(each_class, **interval), per_class)
        | {
            "meaning": "The same for each class against the rest, from a list of scores.",
            "parameters": f"score_column, labels := NULL, {options}, {_INTERVAL}, {_LIST}, "
            '"order" := NULL',
            "names": f"{name_list(x for x in per_class if x not in names)} || {plain}",
            "ordering": by_labels("label"),
            "has_order": True,
            "condition": 'hm__is_order("order") AND hm__in_order(label, NULL, "order", NULL)',
        },
        table("scores", "score_summary", of(each_class, **parts), averages)
        | {
            "name": "score_averages",
            "meaning": "The multiclass losses, and the macro and weighted means of each class's.",
            "parameters": f"score_column, labels := NULL, {options}, {_LIST}",
            "names": f"{name_list(ROW_COLUMNS)} || [x FOR x IN {bare} IF x IN {wholes}] || {means}",
            "is_summary": True,
        },
    ]
