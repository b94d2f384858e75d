"""A result's charts, in Altair. Labels reach them only as data, never inside an expression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from hitmiss.frames.labels import classes_in
from hitmiss.frames.scales import in_order
from hitmiss.options import Label
from hitmiss.report import shown
from hitmiss.report.findings import Findings
from hitmiss.report.outline import confusion_by_group

_HEAT_MAP_CLASSES = 25
_MOST_BARS = 20
_MOST_LINES = 10
_MOST_POINTS = 4000
_SIZE = 320
_INK = "#2563eb"


def charts(findings: Findings) -> dict[str, alt.TopLevelMixin]:
    by, tables = list(findings.by), findings.tables
    found: dict[str, Any] = {}
    if findings.outline:
        return found
    if findings.ranked_by:
        chart = _intervals(tables["summary"], [*by, "model"], findings.ranked_by)
        return {} if chart is None else {"Models": chart}
    if findings.is_search:
        table = tables["summary"]
        chart = _intervals(table, [*by, "slice"], table.columns[len(by) + 2])
        return {} if chart is None else {"Slices": chart}
    if findings.is_comparison:
        classes = tables["per_class"].drop_nulls("difference")
        classes = classes.filter(metric="f1") if "f1" in classes["metric"] else classes
        moved = classes.sort(pl.col("difference").abs(), descending=True).head(_MOST_BARS)
        found["Candidate minus baseline"] = _intervals(
            tables["summary"], [*by, "metric"], "difference"
        )
        found["Classes that moved most"] = _intervals(
            moved.sort("difference"), [*by, "label", "metric"], "difference"
        )
    if findings.matrix:
        for suffix, matrix in confusion_by_group(findings.matrix(), by).items():
            found[f"Confusion{suffix}"] = _heat_map(matrix, findings.order)
    if findings.slices:
        slices = findings.slices()[0]
        found["Worst groups"] = _intervals(slices, by, slices.columns[len(by) + 1])
    times = [name for name in by if tables["summary"].schema[name] in (pl.Date, pl.Datetime)]
    if times and not findings.is_comparison:
        found["Trend"] = _trend(tables["summary"], by, times[0])
    if (curve := findings.curve()) is not None:
        found["ROC curve"] = _lines(curve, by, "false_positive_rate", "recall", "threshold")
        found["Precision and recall"] = _lines(curve, by, "recall", "precision", "threshold")
    if "calibration" in tables:
        found["Calibration"] = _lines(tables["calibration"], by, "mean_score", "observed", "low")
    return {title: chart for title, chart in found.items() if chart is not None}


def _chart(rows: list[dict[str, Any]]) -> Any:
    return alt.Chart({"values": rows})


def _names(table: pl.DataFrame, keys: Sequence[str]) -> list[str]:
    columns = [table[key] for key in keys]
    return [", ".join(map(shown.name, row)) for row in zip(*columns, strict=True)] or ["all"] * len(
        table
    )


def _intervals(table: pl.DataFrame, keys: Sequence[str], score: str) -> Any:
    table = table.drop_nulls(score).head(_MOST_BARS)
    if table.is_empty():
        return None
    values = table.select(value=score, low=f"{score}_low", high=f"{score}_high")
    base = _chart(values.with_columns(name=pl.Series(_names(table, keys))).to_dicts()).encode(
        y=alt.Y("name:N", sort=None, title=None, axis=alt.Axis(labelLimit=240)),
        tooltip=["name:N", *(alt.Tooltip(f"{x}:Q", format=".4f") for x in values.columns)],
    )
    scale = alt.Scale(zero=score == "difference")
    bars = base.mark_rule(color=_INK).encode(
        x=alt.X("low:Q", title=score, scale=scale), x2="high:Q"
    )
    return (bars + base.mark_circle(color=_INK, size=60, opacity=1).encode(x="value:Q")).properties(
        width=_SIZE
    )


def _heat_map(matrix: pl.DataFrame, scale: Sequence[Label] | None) -> Any:
    if matrix.is_empty():
        return None
    truth, prediction, count = map(pl.col, ("truth", "prediction", "count"))
    matrix = matrix.with_columns(share=(count / count.sum().over("truth")).fill_nan(None))
    classes, subtitle = classes_in(matrix, ["truth", "prediction"]), ""
    if len(classes) > _HEAT_MAP_CLASSES:
        subtitle = f"The {_HEAT_MAP_CLASSES} most confused of {len(classes):,} classes"
        worst = matrix.sort(truth.eq_missing(prediction), -count, maintain_order=True)
        involved = worst.select(pl.concat_list(truth, prediction)).to_series().explode()
        classes = involved.drop_nulls().unique(maintain_order=True).head(_HEAT_MAP_CLASSES)
        kept = classes.implode()
        matrix = matrix.filter(truth.is_in(kept), prediction.is_in(kept).fill_null(True))
    order = [shown.name(label) for label in in_order(classes, scale)]
    named = matrix.with_columns(
        **{x: pl.Series(_names(matrix, [x])) for x in ("truth", "prediction")}
    )
    columns = [*order, *([shown.name(None)] if matrix["prediction"].has_nulls() else [])]
    base = _chart(named.to_dicts()).encode(
        x=alt.X(
            "prediction:N",
            scale=alt.Scale(domain=columns),
            axis=alt.Axis(labelAngle=0 if sum(map(len, columns)) < 40 else -60),
        ),
        y=alt.Y("truth:N", scale=alt.Scale(domain=order)),
        tooltip=[
            "truth:N",
            "prediction:N",
            alt.Tooltip("count:Q", format=","),
            alt.Tooltip("share:Q", format=".1%"),
        ],
    )
    colours = alt.Scale(range=["#f4f8ff", "#1d4ed8"], interpolate="rgb", type="sqrt", domain=[0, 1])
    chart = base.mark_rect().encode(
        color=alt.Color("share:Q", scale=colours, title="share of truth")
    )
    if len(classes) <= 12:
        ink = alt.when(alt.datum.share > 0.3).then(alt.value("white")).otherwise(alt.value("black"))
        chart += base.mark_text().encode(text=alt.Text("count:Q", format=".3~s"), color=ink)
    side = min(max(36 * len(classes), 180), 400)
    return chart.properties(width=side, height=side, title=alt.Title(subtitle, fontWeight="normal"))


def _series(table: pl.DataFrame, by: Sequence[str], **columns: str | pl.Expr) -> Any:
    """A line for each of the first few groups."""
    table = table.with_columns(hm_group=pl.Series(_names(table, by), dtype=pl.String))
    first = table["hm_group"].unique(maintain_order=True).head(_MOST_LINES)
    table = table.filter(pl.col("hm_group").is_in(first.implode()))
    table = table.select(group="hm_group", **columns).drop_nulls(["x", "y"])
    if table.is_empty():
        return None
    chart = _chart(table.gather_every(1 + len(table) // _MOST_POINTS).to_dicts())
    title = ", ".join(map(shown.name, by))
    return chart.encode(color=alt.Color("group:N", title=title) if by else alt.value(_INK))


def _lines(table: pl.DataFrame, by: Sequence[str], x: str, y: str, order: str) -> Any:
    base = _series(table, by, x=x, y=y, at=pl.col(order).clip(-1e300, 1e300))
    unit = alt.Scale(domain=[0, 1])
    return base and base.mark_line(point=len(table) < 50).encode(
        x=alt.X("x:Q", title=x, scale=unit),
        y=alt.Y("y:Q", title=y, scale=unit),
        order="at:Q",
        tooltip=[
            alt.Tooltip(f"{k}:Q", title=v, format=".4f")
            for k, v in (("at", order), ("x", x), ("y", y))
        ],
    ).properties(width=_SIZE, height=_SIZE)


def _trend(summary: pl.DataFrame, by: Sequence[str], time: str) -> Any:
    score = next((x for x in summary.columns[len(by) + 3 :]), "rows")
    bounds = {end: f"{score}_{end}" for end in ("low", "high") if f"{score}_{end}" in summary}
    moment = pl.nth(summary.columns.index(time)).cast(pl.Datetime("ms")).cast(pl.Int64)
    base = _series(summary, [name for name in by if name != time], x=moment, y=score, **bounds)
    if base is None:
        return None
    base = base.encode(x=alt.X("x:T", title=shown.name(time), scale=alt.Scale(type="utc")))
    y = alt.Y("y:Q", title=score, scale=alt.Scale(zero=False))
    chart = base.mark_line(point=len(summary) < 200).encode(
        y=y, tooltip=[alt.Tooltip("y:Q", title=score, format=".4f")]
    )
    if bounds:
        chart = base.mark_area(opacity=0.15).encode(y="low:Q", y2="high:Q") + chart
    return chart.properties(width=2 * _SIZE, height=_SIZE * 0.7)
