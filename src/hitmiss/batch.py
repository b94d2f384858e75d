"""The batch job: count a source once, and score the counts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

from hitmiss.errors import HitmissError
from hitmiss.evaluation import Evaluation
from hitmiss.fields import Passes
from hitmiss.frames.columns import By, IntoColumn
from hitmiss.frames.predictions import ClassScores
from hitmiss.job import Job, Reading, Wanted
from hitmiss.metrics.of_scores import SCORE_METRICS
from hitmiss.options import (
    Label,
    MetricLike,
    MetricOptions,
    Metrics,
    Resampling,
    ZeroDivision,
    several,
)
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
from hitmiss.sources.engines import Cells
from hitmiss.tally import Counted, Cutoff, Tally

if TYPE_CHECKING:
    from hitmiss.sources.scores import ScoreTables

DEFAULT_THRESHOLD = 0.5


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
    asked = several(metrics)
    of_scores = [m for m in asked if isinstance(m, str) and m in SCORE_METRICS]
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
            from hitmiss.sources.scores import score_tables

            classes = [tally.named(label, ignore_case=ignore_case) for label in job.plan.scores]

            def attempt(source: Any) -> ScoreTables:
                return score_tables(source, job.plan, classes, cells, method, request)

            with job.blaming(attempt):
                scores = attempt(job.source)
    return Evaluation(
        tally, options, resampling, scores, ignore_case=ignore_case, with_matrix=bool(matrix)
    )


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
    how = Counted(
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
