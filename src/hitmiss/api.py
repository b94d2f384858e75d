"""The batch jobs. Each makes a request of its arguments, and hands it to a job."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack, cast

from hitmiss import jobs
from hitmiss.keywords import (
    Column,
    CompareKeywords,
    CountKeywords,
    EvaluateKeywords,
    LeaderboardKeywords,
    MistakesKeywords,
    SliceKeywords,
)
from hitmiss.options import DEFAULT_EXAMPLES, ROW_COLUMNS
from hitmiss.request import COUNTING, DEFAULT_METRIC, Request
from hitmiss.sources.arguments import gathered

if TYPE_CHECKING:
    import polars as pl

    from hitmiss.results.comparison import Comparison
    from hitmiss.results.evaluation import Evaluation
    from hitmiss.results.leaderboard import Leaderboard
    from hitmiss.results.slices import Slices
    from hitmiss.tally.counts import Tally


def _listing[F: Callable[..., Any]](keywords: type, **defaults: object) -> Callable[[F], F]:
    """Show a function's `**options` one by one, for `help()` and a notebook's completion."""

    def decorate(function: F) -> F:
        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        options = (
            inspect.Parameter(name, keyword, default=defaults.get(name, getattr(Request, name)))
            for name in keywords.__annotations__
        )
        *named, _ = signature.parameters.values()
        vars(function)["__signature__"] = signature.replace(parameters=[*named, *options])
        return function

    return decorate


def _asked(
    keywords: type, source: Any, options: Mapping[str, Any], **named: Any
) -> tuple[Any, Request]:
    """A job's source and request. `named` are its arguments that are not among the `keywords`."""
    source, given = gathered(source, {**options, **named})
    options = {name: x for name, x in given.items() if name in options or name not in named}
    named = {"models" if x == "predictions" else x: given[x] for x in named}
    return source, Request.of(keywords, options, **named)


@_listing(EvaluateKeywords)
def evaluate(
    source: Any = None,
    truth: Column | None = None,
    prediction: Column | None = None,
    **options: Unpack[EvaluateKeywords],
) -> Evaluation:
    """Evaluate files, a table or saved counts, in memory that does not grow with the rows.

    The confusion matrix is kept if it is small, and with `matrix=True` whatever it costs.
    `confidence` adds intervals. `score` adds AUC, curves and calibration, and where there is no
    prediction it makes one. `optimize`, the floors and the costs are `best_threshold`'s.
    `against` is a history, of counts or rows. It adds `change`, and gates on a drop.

    >>> result = hm.evaluate("data/digits.parquet", "label", "predicted", by="model")
    >>> result.summary.select("model", "rows").rows()
    [('logistic', 1797), ('naive_bayes', 1797)]

    With no source, the columns are arrays, lists or Series, paired by position.

    >>> hm.evaluate(truth=["cat", "dog"], prediction=["cat", "cat"]).summary["accuracy"].item()
    0.5
    """
    columns = {"truth": truth, "prediction": prediction}
    return jobs.evaluate(*_asked(EvaluateKeywords, source, options, **columns))


@_listing(CountKeywords, matrix=True)
def count(
    source: Any = None,
    truth: Column | None = None,
    prediction: Column | None = None,
    **options: Unpack[CountKeywords],
) -> Tally:
    """Count a source's rows, to add to other counts, save, or score later with `evaluate`.

    With `matrix=False` the counts stay linear in the number of classes, but give no confusion
    matrix and no intervals.

    >>> shard = pl.DataFrame({"y": ["a", "b"], "p": ["a", "a"]})
    >>> hm.evaluate(hm.count(shard, "y", "p") + hm.count(shard, "y", "p")).summary["rows"].item()
    4
    """
    options.setdefault("matrix", True)
    columns = {"truth": truth, "prediction": prediction}
    return jobs.count(*_asked(CountKeywords, source, options, **columns, **COUNTING))


@_listing(CompareKeywords, confidence=0.95)
def compare(
    source: Any = None,
    truth: Column | None = None,
    baseline: Column | None = None,
    candidate: Column | None = None,
    **options: Unpack[CompareKeywords],
) -> pl.DataFrame:
    """A row per group and metric: both values, candidate minus baseline, its interval, a p-value.

    The tests are paired: McNemar's for accuracy, DeLong's for AUC, and their like for the rest.
    `compare_in_detail` takes the same arguments, and also corrects for the number of groups.

    >>> both = "data/digits_side_by_side.parquet"
    >>> table = hm.compare(both, "label", "naive_bayes", "logistic", metrics="accuracy")
    >>> table["difference_low"].item() > 0
    True
    """
    detail = compare_in_detail(source, truth, baseline, candidate, **options)
    return detail.summary.drop("p_adjusted")


@_listing(CompareKeywords, confidence=0.95)
def compare_in_detail(
    source: Any = None,
    truth: Column | None = None,
    baseline: Column | None = None,
    candidate: Column | None = None,
    **options: Unpack[CompareKeywords],
) -> Comparison:
    """`compare`, with the classes that gained and lost, the rows fixed and broken, and gates.

    >>> both = "data/digits_side_by_side.parquet"
    >>> result = hm.compare_in_detail(both, "label", "naive_bayes", "logistic")
    >>> result.require("f1_macro_drop<=0.01", "recall_drop[*]<=0.05")
    """
    columns = {"truth": truth, "baseline": baseline, "candidate": candidate}
    return jobs.compare(*_asked(CompareKeywords, source, options, **columns))


@_listing(LeaderboardKeywords, metric=DEFAULT_METRIC, confidence=0.95)
def leaderboard(
    source: Any = None,
    truth: Column | None = None,
    predictions: Column | Iterable[Column] | Mapping[str, Column] | None = None,
    **options: Unpack[LeaderboardKeywords],
) -> pl.DataFrame:
    """A row per group and model, best first, with its interval and a test against the best.

    `predictions` has a column for each model. In a table with a row for each model and key, it is
    one column, and `model` and `on` name those two. For a metric of scores, the columns are scores.

    >>> table = hm.leaderboard("data/digits.parquet", "label", "predicted", model="model", on="id")
    >>> table.select("model", "rank", "tied_with_best").rows()
    [('logistic', 1, True), ('naive_bayes', 2, False)]
    """
    detail = leaderboard_in_detail(source, truth, predictions, **options)
    return detail.summary.drop(*ROW_COLUMNS, "p_value")


@_listing(LeaderboardKeywords, metric=DEFAULT_METRIC, confidence=0.95)
def leaderboard_in_detail(
    source: Any = None,
    truth: Column | None = None,
    predictions: Column | Iterable[Column] | Mapping[str, Column] | None = None,
    **options: Unpack[LeaderboardKeywords],
) -> Leaderboard:
    """`leaderboard`, with row counts, notes, reports and gates.

    >>> both = "data/digits_side_by_side.parquet"
    >>> result = hm.leaderboard_in_detail(both, "label", ["naive_bayes", "logistic"])
    >>> result.require("rank[logistic]<=1", "accuracy_low>=0.8")
    """
    from hitmiss.jobs.leaderboard import rank

    is_listed = isinstance(predictions, Iterable) and not isinstance(predictions, str | Mapping)
    if source is not None and is_listed:
        predictions = list(cast(Any, predictions))  # such as a slice of a pandas frame's columns
    if options.get("metric") is None:
        options["metric"] = DEFAULT_METRIC
    return rank(*_asked(LeaderboardKeywords, source, options, truth=truth, predictions=predictions))


@_listing(MistakesKeywords)
def mistakes(
    frame: Any = None,
    truth: Column | None = None,
    prediction: Column | None = None,
    n: int = DEFAULT_EXAMPLES,
    **options: Unpack[MistakesKeywords],
) -> Any:
    """Up to `n` whole rows for each confused (truth, prediction) pair of each group.

    With `score` the most confident come first, and otherwise they are the same on every run. A
    frame gives its own kind back, and any other source of `evaluate` a Polars DataFrame.

    >>> df = pl.DataFrame({"id": [1, 2, 3], "y": ["a", "a", "b"], "p": ["b", "b", "b"]})
    >>> hm.mistakes(df, "y", "p", n=1).rows()
    [(1, 'a', 'b')]
    """
    from hitmiss.jobs.mistakes_of_frames import of_any

    return of_any(
        *_asked(MistakesKeywords, frame, options, truth=truth, prediction=prediction, n=n)
    )


@_listing(SliceKeywords, metric=DEFAULT_METRIC, confidence=0.95)
def find_slices(
    source: Any = None,
    truth: Column | None = None,
    prediction: Column | None = None,
    **options: Unpack[SliceKeywords],
) -> pl.DataFrame:
    """Where the model does worse than elsewhere, worst first. If nothing stands out, no row.

    Each `slice` is an SQL condition on up to `depth` of the `features`, and works as a `where`.
    With no features named, it uses the columns that fit, and logs which were left out.

    >>> table = hm.find_slices("data/digits.parquet", "label", "predicted", features="model")
    >>> table.select("slice", "rows").rows()
    [("model = 'naive_bayes'", 1797)]
    """
    import logging

    detail = find_slices_in_detail(source, truth, prediction, **options)
    for note in detail.notes:
        logging.getLogger("hitmiss").warning("%s", note)
    return detail.summary


@_listing(SliceKeywords, metric=DEFAULT_METRIC, confidence=0.95)
def find_slices_in_detail(
    source: Any = None,
    truth: Column | None = None,
    prediction: Column | None = None,
    **options: Unpack[SliceKeywords],
) -> Slices:
    """`find_slices`, with notes, reports, and the number of slices that were tried.

    >>> hm.find_slices_in_detail("data/digits.parquet", "label", "predicted").plan.features
    ['model', 'fold']
    """
    from hitmiss.jobs.slices import find

    named = {"truth": truth, "prediction": prediction, "metrics": options.pop("metric", None)}
    return find(*_asked(SliceKeywords, source, options, **named))
