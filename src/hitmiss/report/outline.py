"""What a report says, as titled tables of text that every visual format can lay out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from hitmiss.frames.columns import column
from hitmiss.frames.labels import classes_in
from hitmiss.frames.scales import in_order
from hitmiss.options import DEFAULT_CONFIDENCE
from hitmiss.report import shown
from hitmiss.report.findings import Findings

_SIDE_BY_SIDE = 4  # groups that get a column, and a confusion matrix, each
_MATRIX_CLASSES = 12
_TOP = 10


class Section(NamedTuple):
    """The first `keys` columns name the row. The others hold numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    keys: int
    note: str = ""
    is_matrix: bool = False


def facts(findings: Findings) -> str:
    if findings.outline:
        return findings.outline[0]
    counts = findings.tables["changes" if findings.is_comparison else "summary"]
    counts = findings.tables.get("searched", counts)
    if findings.ranked_by:  # where every model has the same rows, and its own abstentions
        counts = counts.filter(pl.col("model") == pl.col("model").first()).drop("abstained")
    counts = _filled(counts.drop(findings.by), "rows")
    kinds = (x for x in ("unlabelled", "abstained", "fixed", "broken") if x in counts)
    parts = [f"{counts['rows'].sum():,} rows scored", *(f"{counts[x].sum():,} {x}" for x in kinds)]
    for role in ("baseline", "candidate"):
        if f"only_{role}" in counts and (rows := counts[f"only_{role}"].sum()):
            parts.append(f"{rows:,} only in the {role}")
    if findings.confidence:
        parts.append(f"{findings.confidence * 100:g}% intervals in brackets")
    return ", ".join(parts)


def _filled(table: pl.DataFrame, *kept: str) -> pl.DataFrame:
    """Without the columns that are all null, as `fixed` is where only scores are compared."""
    return pl.DataFrame([x for x in table if x.name in kept or x.count() or table.is_empty()])


def sections(findings: Findings, most: int, *, matrices: bool = True) -> list[Section]:
    """No table has more than `most` rows."""
    if findings.outline:
        return findings.outline[1](most)
    if findings.is_comparison:
        return _comparison(findings, most)
    if findings.ranked_by:
        return _leaderboard(findings, most)
    if findings.is_search:
        return _search(findings, most)
    by, tables = list(findings.by), findings.tables
    found = [_summary(tables["summary"], by, most), _per_class(tables["per_class"], by, most)]
    if "change" in tables:
        found.insert(1, _change(findings, most))
    if findings.matrix:
        found += _confusion(findings.matrix(), findings, matrices=matrices)
    if findings.slices:
        found.append(_slices(*findings.slices(), by))
    if "best_threshold" in tables:
        found.insert(0, _best_threshold(tables["best_threshold"], by, most))
    if "calibration" in tables:
        errors = tables["calibration"].select(*map(column, by), "ece").unique(maintain_order=True)
        found.append(_section("Expected calibration error", errors, by, most))
    return [section for section in found if section.rows]


def _section(
    title: str, table: pl.DataFrame, keys: Sequence[str], most: int, note: str = ""
) -> Section:
    bounds = {f"{name}_{end}" for name in table.columns for end in ("low", "high")}
    values = [name for name in table.columns if name not in keys and name not in bounds]

    def value(row: dict[str, float | None], name: str) -> str:
        low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
        interval = "" if low is None or high is None else f" [{low:.3f}, {high:.3f}]"
        return shown.number(row[name], name) + interval

    rows = [
        [*(shown.name(row[key]) for key in keys), *(value(row, name) for name in values)]
        for row in table.head(most).iter_rows(named=True)
    ]
    if len(table) > most and not note:
        note = f"The first {most} of {len(table):,} rows. JSON and CSV have them all."
    return Section(title, [shown.name(x) for x in (*keys, *values)], rows, len(keys), note)


def _summary(summary: pl.DataFrame, by: list[str], most: int) -> Section:
    section = _section("Summary", summary, by, most)
    if not 0 < len(summary) <= _SIDE_BY_SIDE:
        return section
    header = [
        ", ".join(section.header[: len(by)]),
        *(", ".join(row[: len(by)]) or "score" for row in section.rows),
    ]
    rows = [list(row) for row in zip(section.header, *section.rows, strict=True)][len(by) :]
    return Section("Summary", header, rows if by else rows[3:], 1)


def _change(findings: Findings, most: int) -> Section:
    table, cut = findings.tables["change"], ""
    if len(table) > most:
        cut = f"The {most} of {len(table):,} rows that most surely moved. JSON and CSV have all."
        surely = pl.max_horizontal("difference_low", -pl.col("difference_high"))
        moved = pl.coalesce(surely, pl.col("difference").abs())
        table = table.sort(moved, descending=True, nulls_last=True, maintain_order=True)
    section = _section("Change", table, [*findings.by, "metric"], most, cut)
    note = (
        f"Now minus then, with its {100 - 100 * _level(findings):g}% interval. "
        f"The history is {shown.printable(str(findings.history))}."
    )
    return section._replace(note=f"{section.note} {note}".strip())


def _best_threshold(table: pl.DataFrame, by: list[str], most: int) -> Section:
    """To fit one line, without what recall and the summary already say."""
    return _section("Best threshold", table.drop("abstained", "false_negative_rate"), by, most)


def _per_class(table: pl.DataFrame, by: list[str], most: int) -> Section:
    note = ""
    if len(table) > most:
        rank, words = ("f1", "lowest F1") if "f1" in table else (-pl.col("fn"), "most misses")
        note = f"The {most} of {len(table):,} rows with the {words}. JSON and CSV have them all."
        table = table.sort(rank, -pl.col("support"), nulls_last=True, maintain_order=True)
    return _section("Per class", table, [*by, "label"], most, note)


def confusion_by_group(matrix: pl.DataFrame, by: Sequence[str]) -> dict[str, pl.DataFrame]:
    """A matrix for each of a few groups, or one for all of many, by what to add to its title."""
    if by and matrix.select(map(column, by)).n_unique() <= _SIDE_BY_SIDE:
        parts = matrix.partition_by(by, as_dict=True, include_key=False)
        return {f": {', '.join(map(shown.name, key))}": part for key, part in parts.items()}
    pooled = matrix.group_by("truth", "prediction").agg(pl.col("count").sum())
    return {": all groups" if by else "": pooled.sort("truth", "prediction", nulls_last=True)}


def _confusion(matrix: pl.DataFrame, findings: Findings, *, matrices: bool) -> list[Section]:
    found, listed = [], findings.tables["per_class"]["label"].unique()
    for suffix, part in confusion_by_group(matrix, findings.by).items():
        classes = in_order(classes_in(part, ["truth", "prediction"]), findings.order)
        fits = len(classes) <= _MATRIX_CLASSES and sum(len(shown.name(x)) for x in classes) <= 72
        if fits and matrices:
            found.append(_matrix(f"Confusion matrix{suffix}", part, classes.to_list(), listed))
        elif len(classes) > 2:
            wrong = part.with_columns(
                share_of_truth=pl.col("count") / pl.col("count").sum().over("truth")
            )
            wrong = wrong.filter(
                pl.col("truth").ne_missing(pl.col("prediction")), pl.col("count") > 0
            )
            worst = wrong.sort("count", descending=True, maintain_order=True).head(_TOP)
            found.append(
                _section(f"Most confused pairs{suffix}", worst, ["truth", "prediction"], _TOP)
            )
    return found


def _matrix(title: str, part: pl.DataFrame, classes: list[Any], listed: pl.Series) -> Section:
    """A class that is neither true of any row nor `listed` has only a column."""
    counts = {(truth, prediction): n for truth, prediction, n in part.iter_rows()}
    shown_as_true = {*part["truth"], *listed}
    predicted = [*classes, *([None] if part["prediction"].has_nulls() else [])]
    rows = [
        [
            shown.name(t),
            *(shown.number(counts[t, p]) if (t, p) in counts else "·" for p in predicted),
        ]
        for t in classes
        if t in shown_as_true
    ]
    note = "Rows are the truth, columns the prediction."
    return Section(title, ["", *map(shown.name, predicted)], rows, 1, note, is_matrix=True)


def _slices(slices: pl.DataFrame, gap: pl.DataFrame, by: list[str]) -> Section:
    note = "Ranked by the best score that each interval allows."
    if slices[:, -1].has_nulls():
        note += " A group with no interval is not ranked."
    if len(gap) == 2:
        best, worst = (", ".join(map(shown.name, row[: len(by)])) for row in gap.rows())
        note += f" The largest gap is {gap['gap'][0]:.4f}, between {best} and {worst}"
        beyond = gap["gap_beyond_intervals"][0]
        note += "." if beyond is None else f"; {beyond:.4f} of it lies beyond their intervals."
    return _section("Worst groups", slices, by, _TOP // 2, note)


def _leaderboard(findings: Findings, most: int) -> list[Section]:
    by, table = list(findings.by), findings.tables["summary"]
    hidden = ["p_value", "unlabelled", *([] if by else ["rows"])]
    section = _section("Leaderboard", table.drop(hidden), [*by, "model"], most)
    note = (
        f"A model is tied unless it differs from the best at {_level(findings):.3g}, corrected for "
        f"every pair of models{' in every group' * bool(by)}."
    )
    return [section._replace(note=f"{section.note} {note}".strip())] if section.rows else []


def _search(findings: Findings, most: int) -> list[Section]:
    by, table = list(findings.by), findings.tables["summary"]
    section = _section("Slices", table, [*by, "slice"], most)
    for row, condition in zip(section.rows, table["slice"], strict=False):
        row[len(by)] = shown.printable(condition)  # in full, to be copied
    note = f"Each is significant at {_level(findings):.3g}, corrected for all that were tried."
    whole = findings.tables["searched"].drop("unlabelled", "abstained", "slices_tried")
    found = [section._replace(note=f"{section.note} {note}".strip())]
    return [x for x in (*found, _section("All rows", whole, by, most)) if x.rows]


def _level(findings: Findings) -> float:
    return 1 - (findings.confidence or DEFAULT_CONFIDENCE)


def _comparison(findings: Findings, most: int) -> list[Section]:
    by, tables = list(findings.by), findings.tables
    level = _level(findings)

    def section(title: str, table: pl.DataFrame, keys: list[str], rows: int) -> Section:
        found = _section(title, table.drop("p_value"), [*by, *keys], rows)
        for row, p in zip(found.rows, table["p_adjusted"], strict=False):
            row[-1] += " *" if p is not None and p < level else "  "
        return found

    classes, changes = tables["per_class"], _filled(tables["changes"], *by)
    if len(classes):
        metric = "f1" if "f1" in classes["metric"] else classes["metric"][0]
        classes = classes.filter(metric=metric).sort("difference", maintain_order=True)
    summary = section("Scores", tables["summary"], ["metric"], most)
    flagged = (
        f"A star is significant at {level:.3g}, corrected for the number of groups and classes."
    )
    found = [
        summary._replace(note=f"{summary.note} {flagged}".strip()),
        _section("Rows fixed and broken" if "fixed" in changes else "Rows", changes, by, most),
        section(
            "Classes that rose most",
            classes.filter(pl.col("difference") > 0).reverse(),
            ["label", "metric"],
            _TOP,
        )._replace(note=""),
        section(
            "Classes that fell most",
            classes.filter(pl.col("difference") < 0),
            ["label", "metric"],
            _TOP,
        )._replace(note=""),
    ]
    return [x for x in found if x.rows]
