"""The subcommands. Each makes a request of its flags, and hands it to a job."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl
import typer
from typer import Argument, Option

from hitmiss import jobs
from hitmiss.cli import flags
from hitmiss.cli.arguments import MaskingGroup, unmasked
from hitmiss.cli.running import exit_status, patiently
from hitmiss.errors import HitmissError
from hitmiss.gates import Gate, GateFailure
from hitmiss.jobs.doubts import Doubts
from hitmiss.keywords import (
    CompareKeywords,
    CountKeywords,
    EvaluateKeywords,
    LeaderboardKeywords,
    MistakesKeywords,
    SliceKeywords,
    SqlKeywords,
)
from hitmiss.metrics import METRICS
from hitmiss.options import DEFAULT_CONFIDENCE
from hitmiss.report import formats
from hitmiss.report.findings import Findings
from hitmiss.report.shown import printable
from hitmiss.request import COUNTING, DEFAULT_METRIC, Request
from hitmiss.tally import spelling
from hitmiss.writing import check_output, write_whole

if TYPE_CHECKING:
    from hitmiss.results.comparison import Comparison
    from hitmiss.results.evaluation import Evaluation
    from hitmiss.results.leaderboard import Leaderboard

app = typer.Typer(
    help="Classification metrics where the data already is. "
    "Exit status: 0 done, 1 a gate failed, 2 bad input or usage.",
    cls=MaskingGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _output(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel="Output", metavar=metavar, show_default=False)


def _gates(example: str) -> Any:
    return _output(f'Exit with 1 unless this holds, as in "{example}". Repeatable.', metavar="GATE")


Given = dict[str, Any]
Files = Annotated[
    list[str],
    Argument(help="Files, globs, folders or URLs of predictions or counts; - for standard input."),
]
Overall = Annotated[bool, _output("Add up all the groups of saved counts.", "--overall")]
Explain = Annotated[bool, _output("Print the plan, and count nothing.", "--explain")]
Format = Annotated[formats.Format | None, _output("By default a table, or what --output ends in.")]
Output = Annotated[Path | None, _output("Write here, whole or not at all.", "--output", "-o")]


def _command(*options: str) -> Callable[[Callable[..., None]], None]:
    """Add a subcommand with flags for `options`. Its first argument gets those that were given."""

    def add(function: Callable[..., None]) -> None:
        _, *own = inspect.signature(function).parameters.values()

        def run(context: typer.Context, **parsed: Any) -> None:
            values = {name: unmasked(x, context.obj) for name, x in parsed.items()}
            arguments = {parameter.name: values.pop(parameter.name) for parameter in own}
            given = {k.removeprefix("of_"): x for k, x in values.items() if x is not None}
            with exit_status(list(context.obj.values())):
                function(given, **arguments)

        context = inspect.signature(run).parameters["context"]
        own = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own]
        vars(run)["__signature__"] = inspect.Signature([context, *flags.parameters(options), *own])
        app.command(function.__name__, help=function.__doc__)(run)

    return add


@_command("truth", "prediction", *EvaluateKeywords.__annotations__.keys() - {"histogram"})
def report(
    given: Given,
    files: Files,
    overall: Overall = False,
    require: Annotated[list[str] | None, _gates("f1_macro>=0.9")] = None,
    format: Format = None,
    output: Output = None,
    explain: Explain = False,
) -> None:
    """Score predictions, or saved counts."""
    kind = _output_format(format, output, [*files, *given.get("against", ())])
    gates = list(map(Gate.parse, require or ()))
    for_people = None if kind not in ("json", "csv") else "few"
    matrix = True if any(gate.bound for gate in gates) else for_people
    needed = {"confidence": DEFAULT_CONFIDENCE} if any(map(_is_of_score_interval, gates)) else {}
    request = _request(
        {"matrix": matrix, "histogram": False} | needed | given, overall=overall, gates=gates
    )
    if explain:
        return _explain(lambda: jobs.explain(files, request), require)
    result = patiently(lambda: jobs.evaluate(files, request, Doubts.refuse))
    # A gate on a bound also keeps the matrix, but only the flag asks to see it.
    _deliver(result, require, kind, output, lists_matrix=bool(given.get("matrix")))


@_command("truth", "prediction", *CountKeywords.__annotations__)
def count(
    given: Given,
    files: Files,
    output: Annotated[Path, _output("The Parquet file to write.", "--output", "-o")],
    overall: Overall = False,
    explain: Explain = False,
) -> None:
    """Save a small table of counts, to merge and score later with `report`."""
    check_output(output, files)
    request = replace(_request({"matrix": True} | given, overall=overall), **COUNTING)
    if explain:
        return _explain(lambda: jobs.explain(files, request))
    patiently(lambda: jobs.count(files, request, _warn)).save(output)


@_command("truth", "baseline", "candidate", *CompareKeywords.__annotations__)
def compare(
    given: Given,
    files: Files,
    require: Annotated[list[str] | None, _gates("f1_macro_drop<=0.01")] = None,
    format: Format = None,
    output: Output = None,
    explain: Explain = False,
) -> None:
    """Test whether one model's labels or scores are really better than another's."""
    kind, request = _output_format(format, output, files), _request(given)
    if explain:
        return _explain(lambda: jobs.explain(files, request, is_paired=True), require)
    result = patiently(lambda: jobs.compare(files, request, Doubts.refuse))
    _deliver(result, require, kind, output)


@_command("truth", "models", *LeaderboardKeywords.__annotations__)
def leaderboard(
    given: Given,
    files: Files,
    require: Annotated[list[str] | None, _gates("tied_with_best[new]>=1")] = None,
    format: Format = None,
    output: Output = None,
    explain: Explain = False,
) -> None:
    """Rank many models, and test which of them are really behind the best."""
    from hitmiss.jobs import leaderboard as job

    kind = _output_format(format, output, files)
    request = _request({"metric": DEFAULT_METRIC} | given)
    if explain:
        return _explain(lambda: job.explain(files, request), require)
    result = patiently(lambda: job.rank(files, request, Doubts.refuse))
    _deliver(result, require, kind, output)


@_command("truth", "prediction", "n", *MistakesKeywords.__annotations__)
def mistakes(given: Given, files: Files, format: Format = None, output: Output = None) -> None:
    """Show whole rows of each confused pair: with --score, the most confident."""
    from hitmiss.jobs.mistakes import findings

    kind, request = _output_format(format, output, files), _request(given)
    _write(patiently(lambda: findings(files, request, kind)), kind, output)


@_command("truth", "prediction", *SliceKeywords.__annotations__)
def slices(
    given: Given,
    files: Files,
    format: Format = None,
    output: Output = None,
    explain: Explain = False,
) -> None:
    """Find the rows in which a model does worse than elsewhere, as SQL conditions."""
    from hitmiss.jobs import slices as job

    kind = _output_format(format, output, files)
    options = flags.options(given)
    request = Request(metrics=options.pop("metric", None), **options)
    if explain:
        return _explain(lambda: job.explain(files, request))
    _write(patiently(lambda: job.find(files, request, Doubts.refuse)).findings(), kind, output)


@_command("truth", "prediction", "score", "top_k", "optimize", *SqlKeywords.__annotations__)
def sql(
    given: Given,
    verb: Annotated[str, Argument(help="summary, per_class, confusion_matrix or another verb.")],
    table: Annotated[str, Argument(help="A table's name, or a query.")],
    dialect: Annotated[str, Option(help="Such as postgres, spark or bigquery.")] = "duckdb",
    text_labels: Annotated[
        bool, Option("--text-labels", help="Write a class like 7 or true as text.")
    ] = False,
) -> None:
    """Print a verb as one SELECT for a warehouse."""
    from hitmiss.sql.export import select

    def literal(text: str) -> object:
        return text if text_labels else spelling.resolve(text, pl.Int64(), inferred=True)

    answers = len(given.keys() & {"prediction", "score"})
    if "truth" not in given or not 1 <= answers <= 1 + (verb == "mistakes"):
        raise HitmissError("Give --truth, and one of --prediction and --score.")
    print(select(verb, table, dialect, flags.options(given, literal)))


def _request(given: Given, *, overall: bool = False, gates: Sequence[Gate] = ()) -> Request:
    if overall and "by" in given:
        raise HitmissError("Give --overall or --by, not both.")
    options = flags.options(given | {"by": []} if overall else given)
    return Request(**options, gated=[gate.dropped or gate.metric for gate in gates])


def _is_of_score_interval(gate: Gate) -> bool:
    """A label metric's bounds follow from the counts, but a score metric's need the rows."""
    names = (name for name, metric in METRICS.items() if metric.is_of_scores)
    return (bool(gate.bound) or gate.metric.endswith("_se")) and gate.metric.startswith(
        (*names, "top_")
    )


def _explain(plan: Callable[[], object], gates: list[str] | None = None) -> None:
    if gates:
        raise HitmissError("--explain counts nothing, so it cannot check a gate. Leave one out.")
    for line in str(patiently(plan)).splitlines():
        print(printable(line))


def _output_format(
    kind: formats.Format | None, output: Path | None, files: list[str]
) -> formats.Format:
    if output:
        check_output(output, files)
    return kind or (formats.format_of(output) if output else "table")


def _warn(doubts: Doubts) -> None:
    """Counts have no report to carry their notes."""
    doubts.refuse()
    for note in doubts:
        print(printable(f"Note: {note}"), file=sys.stderr)


def _deliver(
    result: Evaluation | Comparison | Leaderboard,
    gates: list[str] | None,
    kind: formats.Format,
    output: Path | None,
    *,
    lists_matrix: bool = False,
) -> None:
    """Gates are checked first, so that a misspelt one leaves no report. A failed one does."""
    failure = None
    try:
        patiently(lambda: result.require(*gates or ()))
    except GateFailure as failed:
        failure = failed
    _write(patiently(result.findings)._replace(lists_matrix=lists_matrix), kind, output)
    if failure:
        raise failure


def _write(findings: Findings, kind: formats.Format, output: Path | None) -> None:
    if kind == "table" and sys.stdout.isatty() and not output:
        from rich.console import Console

        from hitmiss.report.terminal import show

        show(findings, Console())
    else:
        content = patiently(lambda: formats.write(findings, kind)).encode()
        if output:
            write_whole(output, content, findings.inputs)
        else:
            sys.stdout.buffer.write(content)
            sys.stdout.flush()
