"""The subcommands. Each passes its flags on to the Python function that does the work."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl
import typer

from hitmiss import api
from hitmiss.cli import flags as f
from hitmiss.cli.running import exit_status, patiently
from hitmiss.engines.limits import MAX_DISTINCT
from hitmiss.errors import HitmissError
from hitmiss.frames.labels import classes_in
from hitmiss.gates import Gate, GateFailure
from hitmiss.report import formats
from hitmiss.tally import spelling
from hitmiss.writing import check_output, write_whole

if TYPE_CHECKING:
    from hitmiss.results.comparison import Comparison
    from hitmiss.results.evaluation import Evaluation

app = typer.Typer(
    help="Classification metrics where the data already is. "
    "Exit status: 0 done, 1 a gate failed, 2 bad input or usage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def report(
    files: f.Files,
    truth: f.Truth = None,
    prediction: f.Prediction = None,
    by: f.By = None,
    overall: f.Overall = False,
    weight: f.Weight = None,
    metrics: f.Metrics = None,
    labels: f.Labels = None,
    positive: f.Positive = None,
    zero_division: f.ZeroDivision = None,
    beta: f.Beta = None,
    confidence: f.Confidence = None,
    resamples: f.Resamples = None,
    seed: f.Seed = None,
    score: f.Score = None,
    threshold: f.Threshold = None,
    negative: f.Negative = None,
    bins: f.Bins = None,
    thresholds: f.Thresholds = None,
    top_k: f.TopK = None,
    optimize: f.Optimize = None,
    min_precision: f.MinPrecision = None,
    min_recall: f.MinRecall = None,
    fp_cost: f.FpCost = None,
    fn_cost: f.FnCost = None,
    where: f.Where = None,
    input_format: f.InputFormat = None,
    table: f.Table = None,
    encoding: f.Encoding = None,
    null: f.Null = None,
    case: f.Case = None,
    truth_from: f.TruthFrom = None,
    on: f.On = None,
    engine: f.Engine = "auto",
    max_distinct: f.MaxDistinct = MAX_DISTINCT,
    matrix: f.Matrix = None,
    require: f.Require = None,
    format: f.Format = None,
    output: f.Output = None,
) -> None:
    """Score predictions, or saved counts."""
    flags = dict(locals())
    with exit_status():
        kind, gates = _output_format(flags), [Gate.parse(text) for text in require or ()]
        if matrix is None and any(gate.bound for gate in gates):
            matrix = True
        elif matrix is None and kind in ("json", "csv"):
            matrix = False
        options = f.keywords(flags | {"matrix": matrix})
        options.setdefault("matrix", None)
        result = patiently(lambda: api.evaluate(files, **options))
        _check_case(result.counts.cells, result.counts.how.labels, flags)
        _deliver(result, kind, flags)


@app.command()
def count(
    files: f.Files,
    output: f.CountsOutput,
    truth: f.Truth = None,
    prediction: f.Prediction = None,
    by: f.By = None,
    overall: f.Overall = False,
    weight: f.Weight = None,
    score: f.Score = None,
    positive: f.Positive = None,
    threshold: f.Threshold = None,
    negative: f.Negative = None,
    where: f.Where = None,
    input_format: f.InputFormat = None,
    table: f.Table = None,
    encoding: f.Encoding = None,
    null: f.Null = None,
    case: f.Case = None,
    truth_from: f.TruthFrom = None,
    on: f.On = None,
    engine: f.Engine = "auto",
    max_distinct: f.MaxDistinct = MAX_DISTINCT,
    matrix: f.Matrix = None,
) -> None:
    """Save a small table of counts, to merge and score later with `report`."""
    flags = dict(locals())
    with exit_status():
        check_output(output, files)
        counts = patiently(lambda: api.count(files, **f.keywords(flags)))
        _check_case(counts.cells, counts.how.labels, flags)
        counts.save(output)


@app.command()
def compare(
    files: f.Files,
    baseline: f.Baseline,
    candidate: f.Candidate,
    truth: f.Truth = None,
    by: f.By = None,
    metrics: f.Metrics = None,
    labels: f.Labels = None,
    positive: f.Positive = None,
    zero_division: f.ZeroDivision = None,
    beta: f.Beta = None,
    confidence: f.Confidence = None,
    resamples: f.Resamples = None,
    seed: f.Seed = None,
    where: f.Where = None,
    input_format: f.InputFormat = None,
    table: f.Table = None,
    encoding: f.Encoding = None,
    null: f.Null = None,
    case: f.Case = None,
    truth_from: f.TruthFrom = None,
    on: f.On = None,
    engine: f.Engine = "auto",
    max_distinct: f.MaxDistinct = MAX_DISTINCT,
    require: f.RequireDrop = None,
    format: f.Format = None,
    output: f.Output = None,
) -> None:
    """Test whether one prediction column is really better than another."""
    flags = dict(locals())

    with exit_status():
        kind, options = _output_format(flags), f.keywords(flags)
        options.setdefault("truth", None)
        result = patiently(lambda: api.compare_in_detail(files, **options))
        _check_case(result.cells, ["truth", "baseline", "candidate"], flags)
        _deliver(result, kind, flags)


@app.command()
def sql(
    verb: Annotated[
        str, typer.Argument(help="summary, per_class, confusion_matrix or another verb.")
    ],
    table: Annotated[str, typer.Argument(help="A table's name, or a query.")],
    truth: Annotated[str, typer.Option(metavar="COLUMN", help="The true class.")],
    prediction: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The predicted class.")
    ] = None,
    dialect: Annotated[
        str, typer.Option(help="duckdb, postgres, spark, clickhouse, bigquery, snowflake or trino.")
    ] = "duckdb",
    text_labels: Annotated[
        bool, typer.Option("--text-labels", help="Write a class like 7 or true as text.")
    ] = False,
    by: f.By = None,
    weight: f.Weight = None,
    metrics: f.Metrics = None,
    labels: f.Labels = None,
    positive: f.Positive = None,
    zero_division: f.ZeroDivision = None,
    beta: f.Beta = None,
    confidence: f.Confidence = None,
    normalize: f.Normalize = None,
    score: f.Score = None,
    threshold: f.Threshold = None,
    negative: f.Negative = None,
    bins: f.Bins = None,
    thresholds: f.Thresholds = None,
    top_k: f.TopK = None,
    optimize: f.Optimize = None,
    min_precision: f.MinPrecision = None,
    min_recall: f.MinRecall = None,
    fp_cost: f.FpCost = None,
    fn_cost: f.FnCost = None,
) -> None:
    """Print a verb as one SELECT for a warehouse."""
    flags = {name: value for name, value in locals().items() if name != "text_labels"}
    from hitmiss.sql.export import VERBS, to_sql

    def literal(text: str) -> object:
        return text if text_labels else spelling.resolve(text, pl.Int64(), inferred=True)

    with exit_status():
        if (prediction is None) == (score is None):
            raise HitmissError("Give one of --prediction and --score.")
        names = {"score": "prediction", "top_k": "k", "optimize": "metric"}
        options = {names.get(name, name): x for name, x in f.keywords(flags, literal).items()}
        if score and len(score) == 1 and "threshold" in VERBS.get(verb, ()):
            options.setdefault("threshold", api.DEFAULT_THRESHOLD)
        print(to_sql(**options))


def _output_format(flags: Mapping[str, Any]) -> formats.Format:
    if flags["output"]:
        check_output(flags["output"], flags["files"])
    kind: formats.Format | None = flags["format"]
    return kind or (formats.format_of(flags["output"]) if flags["output"] else "table")


def _check_case(cells: pl.DataFrame, columns: list[str], flags: Mapping[str, Any]) -> None:
    if flags["case"] is None and (twins := spelling.case_twins(classes_in(cells, columns))):
        raise HitmissError(
            f'The labels "{twins[0]}" and "{twins[1]}" differ only by letter case. Add '
            "--ignore-case if they are one class, or --match-case if they are two."
        )


def _deliver(
    result: "Evaluation | Comparison", kind: formats.Format, flags: Mapping[str, Any]
) -> None:
    """Gates are checked first, so that a misspelt one leaves no report. A failed one does."""
    failure = None
    try:
        patiently(lambda: result.require(*flags["require"] or ()))
    except GateFailure as failed:
        failure = failed
    # A gate on a bound also keeps the matrix, but only the flag asks to see it.
    findings = patiently(result.findings)._replace(lists_matrix=bool(flags.get("matrix")))
    if kind == "table" and sys.stdout.isatty() and not flags["output"]:
        from rich.console import Console

        from hitmiss.report.terminal import show

        show(findings, Console())
    else:
        content = patiently(lambda: formats.write(findings, kind)).encode()
        if flags["output"]:
            write_whole(flags["output"], content, findings.inputs)
        else:
            sys.stdout.buffer.write(content)
            sys.stdout.flush()
    if failure:
        raise failure
