"""The batch job: count a source once, and score the counts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

from hitmiss.engines.planner import Cells
from hitmiss.errors import HitmissError
from hitmiss.fields import Passes
from hitmiss.frames.columns import By, IntoColumn
from hitmiss.frames.predictions import ClassScores
from hitmiss.job import Job, Reading, Wanted
from hitmiss.options import (
    DEFAULT_CONFIDENCE,
    Label,
    MetricLike,
    MetricOptions,
    Metrics,
    Resampling,
    ZeroDivision,
    output_named,
    several,
)
from hitmiss.results.evaluation import Evaluation
from hitmiss.score_options import (
    Goal,
    Grid,
    ScoreRequest,
    checked_k,
    checked_threshold,
    has_class_scores,
    score_columns,
    two_classes,
)
from hitmiss.tally.counts import Tally
from hitmiss.tally.storage import Cutoff, HowCounted

if TYPE_CHECKING:
    import polars as pl

    from hitmiss.engines.scores import ScoreTables
    from hitmiss.results.comparison import Comparison

DEFAULT_THRESHOLD = 0.5
_DEFAULT_METRICS = ("accuracy", "precision_macro", "recall_macro", "f1_macro")


def count(
    source: Any,
    truth: IntoColumn | None = None,
    prediction: IntoColumn | None = None,
    *,
    by: By = None,
    weight: IntoColumn | None = None,
    score: IntoColumn | ClassScores | None = None,
    positive: Label | None = None,
    negative: Label | None = None,
    threshold: float | None = None,
    matrix: bool = True,
    **reading: Unpack[Reading],
) -> Tally:
    """Count a source's rows, to add to other counts, save, or score later with `evaluate`.

    With `matrix=False` the counts stay linear in the number of classes, but give no confusion
    matrix and no intervals.

    >>> shard = pl.DataFrame({"y": ["a", "b"], "p": ["a", "a"]})
    >>> hm.evaluate(hm.count(shard, "y", "p") + hm.count(shard, "y", "p")).summary["rows"].item()
    4
    """
    if positive is not None and score is None:
        raise HitmissError("Counts are of every class. Give `positive` where they are scored.")
    wanted = _wanted(truth, prediction, by, weight, score, (positive, negative), threshold)
    with Job(source, wanted, reading) as job:
        tally = job.open() or _tally(job, job.count(job.method(pairs=matrix)), positive, negative)
    return tally if matrix or tally.how.cutoff else tally.by_class()


def evaluate(
    source: Any,
    truth: IntoColumn | None = None,
    prediction: IntoColumn | None = None,
    *,
    by: By = None,
    weight: IntoColumn | None = None,
    labels: Iterable[Label] | None = None,
    positive: Label | None = None,
    metrics: Metrics | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
    matrix: bool | None = False,
    confidence: float | None = None,
    resamples: int = 1000,
    seed: int = 0,
    score: IntoColumn | ClassScores | None = None,
    threshold: float | None = None,
    negative: Label | None = None,
    bins: int | None = None,
    thresholds: Iterable[float] | None = None,
    top_k: int | None = None,
    optimize: MetricLike | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    **reading: Unpack[Reading],
) -> Evaluation:
    """Evaluate files, a table or saved counts, in memory that does not grow with the rows.

    `matrix=True` keeps the confusion matrix, which can cost classes squared; None keeps it if it
    is small. `confidence` adds intervals. `score` adds AUC, curves and calibration, and without
    a `prediction` it makes one. `optimize`, the floors and the costs are `best_threshold`'s.

    >>> result = hm.evaluate("data/digits.parquet", "label", "predicted", by="model")
    >>> result.summary.select("model", "rows").rows()
    [('logistic', 1797), ('naive_bayes', 1797)]
    """
    asked = list(map(output_named, several(metrics)))
    of_scores = [m for m in asked if m.metric.is_of_scores]
    options = MetricOptions.of(
        labels=labels,
        positive=positive,
        metrics=None if metrics is None else [m for m in asked if m not in of_scores],
        zero_division=zero_division,
        beta=beta,
        confidence=confidence,
        weighted=weight is not None,
    )
    resampling = Resampling.of(resamples, seed)
    aims = (optimize, min_precision, min_recall, fp_cost, fn_cost)
    request = ScoreRequest(
        per_class=has_class_scores(score),
        metrics=None if metrics is None else of_scores,
        bins=Grid.of(bins).bins,
        thresholds=Grid.of(None, thresholds).thresholds,
        top_k=None if top_k is None else checked_k(top_k),
        goal=Goal.of(*aims) if any(aim is not None for aim in aims) else None,
        of_curve=MetricOptions(zero_division=options.zero_division, beta=options.beta),
    ).checked(has_score=score is not None)

    wanted = _wanted(truth, prediction, by, weight, score, (positive, negative), threshold)
    ignore_case = reading.get("ignore_case", False)
    scores: ScoreTables | None = None
    with Job(source, wanted, reading) as job:
        if not (tally := job.open()):
            method = job.method(pairs=True if confidence else matrix)
            cells = job.count(method)
            tally = _tally(job, cells, positive, negative)
        if score is not None and request.is_needed:
            from hitmiss.engines.scores import score_tables

            classes = [tally.named(label, ignore_case=ignore_case) for label in job.plan.scores]

            def attempt(source: Any) -> ScoreTables:
                return score_tables(source, job.plan, classes, cells, method, request)

            with job.blaming(attempt):
                scores = attempt(job.source)
    return Evaluation(
        tally, options, resampling, scores, ignore_case=ignore_case, with_matrix=bool(matrix)
    )


def compare(
    source: Any,
    truth: IntoColumn | None,
    baseline: IntoColumn,
    candidate: IntoColumn,
    *,
    by: By = None,
    labels: Iterable[Label] | None = None,
    positive: Label | None = None,
    metrics: Metrics | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
    confidence: float = DEFAULT_CONFIDENCE,
    resamples: int = 1000,
    seed: int = 0,
    weight: IntoColumn | None = None,
    **reading: Unpack[Reading],
) -> pl.DataFrame:
    """A row per group and metric: both scores, candidate minus baseline, its interval, a p-value.

    The p-value is the exact McNemar test for accuracy, and from a paired bootstrap otherwise.
    `compare_in_detail` takes the same arguments, and also corrects for the number of groups.

    >>> both = "data/digits_side_by_side.parquet"
    >>> table = hm.compare(both, "label", "naive_bayes", "logistic", metrics="accuracy")
    >>> table["difference_low"].item() > 0
    True
    """
    arguments = {name: value for name, value in locals().items() if name != "reading"}
    return compare_in_detail(**arguments, **reading).summary.drop("p_adjusted")


def compare_in_detail(
    source: Any,
    truth: IntoColumn | None,
    baseline: IntoColumn,
    candidate: IntoColumn,
    *,
    by: By = None,
    labels: Iterable[Label] | None = None,
    positive: Label | None = None,
    metrics: Metrics | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
    confidence: float = DEFAULT_CONFIDENCE,
    resamples: int = 1000,
    seed: int = 0,
    weight: IntoColumn | None = None,
    **reading: Unpack[Reading],
) -> Comparison:
    """`compare`, with the classes that gained and lost, the rows fixed and broken, and gates.

    >>> both = "data/digits_side_by_side.parquet"
    >>> result = hm.compare_in_detail(both, "label", "naive_bayes", "logistic")
    >>> result.require("f1_macro_drop<=0.01", "recall_drop[*]<=0.05")
    """
    from hitmiss.results.comparison import Comparison
    from hitmiss.stats import paired

    chosen = () if positive is None else ("precision", "recall", "f1")
    options = MetricOptions.of(
        labels=labels,
        positive=positive,
        metrics=[*_DEFAULT_METRICS, *chosen] if metrics is None else metrics,
        zero_division=zero_division,
        beta=beta,
        confidence=DEFAULT_CONFIDENCE if confidence is None else confidence,
        weighted=weight is not None,
    )
    resampling = Resampling.of(resamples, seed)
    wanted = Wanted(truth, dict(zip(paired.ROLES, (baseline, candidate), strict=True)), by)
    with Job(source, wanted, reading) as job:
        if job.open():
            raise HitmissError("A comparison needs both predictions of each row, not saved counts.")
        cells = job.count(job.method(pairs=True)).table
    names = [job.plan.truth.name, *(x.name for x in job.plan.predictions.values())]
    spell = {"inferred": job.source.is_text, "ignore_case": reading.get("ignore_case", False)}
    groups = [group.name for group in job.plan.by]
    return Comparison(cells, groups, names, options, resampling, spell, tuple(job.source.files))


def _wanted(
    truth: IntoColumn | None,
    prediction: IntoColumn | None,
    by: By,
    weight: IntoColumn | None,
    score: IntoColumn | ClassScores | None,
    classes: tuple[Label | None, Label | None],
    threshold: float | None,
) -> Wanted:
    positive, negative = classes
    is_binary = score is not None and not has_class_scores(score)
    decides = is_binary and prediction is None
    if (threshold is not None or negative is not None) and not decides:
        raise HitmissError(
            "A threshold, and `negative`, need one score column in the prediction's place."
        )
    if negative is not None:
        two_classes(positive, negative)
    scores = {} if score is None else score_columns(score, positive if is_binary else None)
    limit = DEFAULT_THRESHOLD if threshold is None else checked_threshold(threshold)
    return Wanted(truth, {"prediction": prediction}, by, weight, scores, limit if decides else None)


def _tally(job: Job, cells: Cells, positive: Label | None, negative: Label | None) -> Tally:
    plan, prediction = job.plan, job.plan.predictions["prediction"]
    how = HowCounted(
        by=tuple(group.name for group in plan.by),
        truth=plan.truth.name,
        prediction=prediction.name,
        layout="classes" if "label" in cells.table else "pairs",
        weighted=plan.weight is not None,
        weight=plan.weight and plan.weight.name,
        from_text=job.source.is_text,
    )
    tally = Tally(cells.table, how, tuple(job.source.files))
    if not isinstance(prediction, Passes):
        return tally
    assert positive is not None
    ignore_case = job.method(pairs=None).ignore_case
    yes, no = (
        x if x is None else tally.named(x, ignore_case=ignore_case) for x in (positive, negative)
    )
    assert yes is not None
    return Tally(
        cells.table, how._replace(cutoff=Cutoff(prediction.threshold, yes, no)), tally.inputs
    )
