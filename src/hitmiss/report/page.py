"""The report as one HTML page that works offline, and as a fragment for notebooks."""

from __future__ import annotations

from typing import Any

import jinja2

from hitmiss.errors import extra
from hitmiss.report.findings import Findings
from hitmiss.report.outline import facts, sections
from hitmiss.report.shown import printable

_PAGE_ROWS = 2000
_NOTEBOOK_ROWS = 20
_HEADLINES = (
    "accuracy",
    "precision",
    "recall",
    "f1",
    "precision_macro",
    "recall_macro",
    "f1_macro",
    "roc_auc",
)


def as_html(findings: Findings) -> str:
    altair, converter = extra("altair", "html"), extra("vl_convert", "html")
    from hitmiss.report.charts import charts

    found = sections(findings, _PAGE_ROWS, matrices=False)
    is_single = bool(found) and not (findings.by or findings.is_comparison or findings.ranked_by)
    version = ".".join(altair.SCHEMA_VERSION.split(".")[:2])
    return _render(
        "page",
        findings,
        sections=found,
        headlines=[row for row in found[0].rows if row[0] in _HEADLINES] if is_single else [],
        charts=[(title, chart.to_dict()) for title, chart in charts(findings).items()],
        library=converter.javascript_bundle(vl_version=version),
    )


def as_fragment(findings: Findings) -> str:
    return _render("fragment", findings, sections=sections(findings, _NOTEBOOK_ROWS))


def _render(template: str, findings: Findings, **context: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("hitmiss.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = pages.get_template(f"{template}.html.jinja")
    notes = list(map(printable, findings.notes))
    return page.render(
        title=printable(findings.title), facts=facts(findings), notes=notes, **context
    )
