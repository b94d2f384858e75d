"""The command line's flags, and how their text becomes the Python options of the same names."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from hitmiss.engines.planner import Engine as EngineName
from hitmiss.errors import HitmissError
from hitmiss.metrics import METRICS
from hitmiss.options import Normalize as Shares
from hitmiss.report.formats import Format as ReportFormat
from hitmiss.sources.paths import Format as FileFormat
from hitmiss.tally.spelling import Spelled


def _flag(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


def _column(text: str, *names: str) -> Any:
    return _flag("Columns", text, *names, metavar="COLUMN")


Files = Annotated[
    list[str],
    Argument(help="Files, globs, folders or URLs of predictions or counts; - for standard input."),
]
Truth = Annotated[str | None, _column("The true class. Found by itself if it has a usual name.")]
Prediction = Annotated[str | None, _column("The predicted class. Likewise.")]
Baseline = Annotated[str, _column("The prediction to beat.")]
Candidate = Annotated[str, _column("The new prediction.")]
By = Annotated[
    list[str] | None,
    _column("Group by this. COLUMN:hour, :day, :week or :month buckets a time. Repeatable."),
]
Overall = Annotated[bool, _flag("Columns", "Add up all the groups of saved counts.", "--overall")]
Weight = Annotated[str | None, _column("Each row's weight.")]

Where = Annotated[
    str | None, _flag("Reading", "Keep the rows that meet this SQL condition.", metavar="SQL")
]
InputFormat = Annotated[FileFormat | None, _flag("Reading", "Where the file's name does not tell.")]
Table = Annotated[
    str | None, _flag("Reading", "A DuckDB file's table, a sheet, or a PostgreSQL table or query.")
]
Encoding = Annotated[str | None, _flag("Reading", "Of text that is not UTF-8, such as cp1252.")]
Null = Annotated[
    list[str] | None, _flag("Reading", "Text that means missing, such as NA. Repeatable.")
]
Case = Annotated[
    bool | None,
    _flag("Reading", "Whether Cat and cat are one class.", "--ignore-case/--match-case"),
]
TruthFrom = Annotated[
    str | None, _flag("Reading", "Take the truth from this table.", metavar="FILE")
]
On = Annotated[
    list[str] | None, _flag("Reading", "The key to join it on. Repeatable.", metavar="COLUMN")
]
Engine = Annotated[EngineName, _flag("Reading", "What does the counting.")]
MaxDistinct = Annotated[
    int, _flag("Reading", "Refuse a label or group with more values than this (1,000,000).")
]

Metrics = Annotated[
    list[str] | None,
    _flag(
        "Scoring",
        f"Any of {', '.join(METRICS)}; f1_macro and the like. Separate with commas.",
        "--metrics",
    ),
]
Labels = Annotated[
    list[str] | None,
    _flag("Scoring", "The classes to list and average. Separate with commas, or repeat."),
]
Positive = Annotated[str | None, _flag("Scoring", "The class of interest.", metavar="CLASS")]
ZeroDivision = Annotated[Literal["0", "1", "skip"] | None, _flag("Scoring", "What 0/0 counts as.")]
Beta = Annotated[float | None, _flag("Scoring", "For fbeta.")]
Confidence = Annotated[float | None, _flag("Scoring", "The level of the intervals, such as 0.95.")]
Resamples = Annotated[int | None, _flag("Scoring", "For the bootstrap (1,000).")]
Seed = Annotated[int | None, _flag("Scoring", "For the bootstrap (0).")]
Normalize = Annotated[Shares | None, _flag("Scoring", "Add each pair's share of this.")]

Score = Annotated[
    list[str] | None,
    _flag(
        "Scores", "A score column. For one per class, repeat it as CLASS=COLUMN.", metavar="COLUMN"
    ),
]
Threshold = Annotated[
    float | None, _flag("Scores", "Predict the positive class from this score up (0.5).")
]
Negative = Annotated[str | None, _flag("Scores", "The class to predict below it.", metavar="CLASS")]
Bins = Annotated[int | None, _flag("Scores", "Bin the scores from 0 to 1, for one streaming pass.")]
Thresholds = Annotated[str | None, _flag("Scores", "The thresholds of the curve, with commas.")]
TopK = Annotated[int | None, _flag("Scores", "Add top-k accuracy.")]
Optimize = Annotated[
    str | None, _flag("Scores", "Find the best threshold for this metric.", metavar="METRIC")
]
MinPrecision = Annotated[
    float | None, _flag("Scores", "Find the best threshold with this precision.")
]
MinRecall = Annotated[float | None, _flag("Scores", "Find the best threshold with this recall.")]
FpCost = Annotated[
    float | None, _flag("Scores", "Find the cheapest threshold: the price of a false positive.")
]
FnCost = Annotated[float | None, _flag("Scores", "And that of a false negative.")]

Format = Annotated[
    ReportFormat | None, _flag("Output", "By default a table, or what --output ends in.")
]
Output = Annotated[
    Path | None, _flag("Output", "Write to this file, whole or not at all.", "--output", "-o")
]
CountsOutput = Annotated[Path, _flag("Output", "The Parquet file to write.", "--output", "-o")]
Matrix = Annotated[
    bool | None,
    _flag("Output", "Count pairs, for the confusion matrix and intervals.", "--matrix/--no-matrix"),
]
Require = Annotated[
    list[str] | None,
    _flag(
        "Output",
        'Exit with 1 unless this holds, as in "f1_macro>=0.9". Repeatable.',
        metavar="GATE",
    ),
]
RequireDrop = Annotated[
    list[str] | None,
    _flag(
        "Output",
        'Exit with 1 unless this holds, as in "f1_macro_drop<=0.01". Repeatable.',
        metavar="GATE",
    ),
]

_RENAMED = {"input_format": "format", "null": "nulls", "case": "ignore_case"}
_OF_THE_SHELL = ("files", "format", "output", "require", "overall")


def keywords(flags: Mapping[str, Any], spell: Any = Spelled) -> dict[str, Any]:
    """The flags that were given, as keyword arguments. `spell` reads a class."""
    given = {
        _RENAMED.get(k, k): v for k, v in flags.items() if v is not None and k not in _OF_THE_SHELL
    }
    readers = {
        "metrics": lambda values: [x.strip() for value in values for x in value.split(",")],
        "labels": lambda values: [
            spell(x) for x in (values[0].split(",") if len(values) == 1 else values)
        ],
        "positive": spell,
        "negative": spell,
        "zero_division": lambda x: x if x == "skip" else int(x),
        "thresholds": _numbers,
        "score": lambda values: _scores(values, spell),
    }
    if flags.get("overall"):
        if flags.get("by"):
            raise HitmissError("Give --overall or --by, not both.")
        given["by"] = []
    return {
        name: readers[name](value) if name in readers else value for name, value in given.items()
    }


def _numbers(text: str) -> list[float]:
    try:
        return [float(x) for x in text.split(",")]
    except ValueError:
        raise HitmissError(
            f'--thresholds takes numbers with commas between, not "{text}".'
        ) from None


def _scores(values: list[str], spell: Any) -> object:
    if len(values) == 1:
        return values[0]
    pairs = (value.partition("=") for value in values)
    return {spell(label): name or label for label, _, name in pairs}
