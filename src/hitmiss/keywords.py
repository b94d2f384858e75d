"""The options of a `Request` that each job takes, for editors, type checkers and the flags."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import polars as pl

from hitmiss.fields import By, ClassScores, IntoColumn
from hitmiss.options import (
    Costs,
    Label,
    Labels,
    MetricLike,
    Metrics,
    Normalize,
    WeightKind,
    ZeroDivision,
)
from hitmiss.request import Engine, Matrix, Names, Renames, Unanswered

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# A column of the source or, with no source, its values.
type Column = IntoColumn | ArrayLike


class _ColumnKeywords(TypedDict, total=False):
    weight_kind: WeightKind | None
    positive: Label | None


class _BatchColumnKeywords(_ColumnKeywords, total=False):
    by: By | Column | Mapping[Any, Column]
    weight: Column | None
    cluster: Column | None


class _ReadingKeywords(TypedDict, total=False):
    where: str | pl.Expr | None
    format: str | None
    table: str | None
    encoding: str | None
    header: bool | None
    nulls: Names
    ignore_case: bool | None
    relabel: Renames | None
    truth_from: object
    on: Names
    by_position: bool
    unanswered: Unanswered | None
    connection: object
    dialect: str | None
    engine: Engine
    max_distinct: int


class _ScoringKeywords(TypedDict, total=False):
    labels: Labels | None
    order: Iterable[Label] | None
    costs: Costs | None
    zero_division: ZeroDivision
    beta: float | None
    confidence: float | None


class _MetricKeywords(_ScoringKeywords, total=False):
    metrics: Metrics | None


class _GateKeywords(TypedDict, total=False):
    min_rows: int | None


class _ResamplingKeywords(TypedDict, total=False):
    resamples: int
    seed: int


class _ScoreKeywords(TypedDict, total=False):
    classes: Iterable[Label] | None
    logits: bool


class _CutKeywords(_ScoreKeywords, total=False):
    threshold: float | None
    negative: Label | None


class _CurveKeywords(TypedDict, total=False):
    bins: int | None
    thresholds: Iterable[float] | None
    min_precision: float | None
    min_recall: float | None
    fp_cost: float | None
    fn_cost: float | None
    max_flagged: float | None
    max_flagged_share: float | None
    max_fpr: float | None


class _TallyKeywords(_BatchColumnKeywords, _CutKeywords, _ReadingKeywords, total=False):
    score: Column | ClassScores | Mapping[Any, Column] | None
    matrix: Matrix
    histogram: bool | None


class CountKeywords(_TallyKeywords, total=False):
    baseline: Column | None
    candidate: Column | None


class EvaluateKeywords(
    _TallyKeywords, _MetricKeywords, _ResamplingKeywords, _CurveKeywords, _GateKeywords, total=False
):
    top_k: int | None
    optimize: MetricLike | None
    against: object
    against_where: str | pl.Expr | None


class CompareKeywords(
    _BatchColumnKeywords,
    _MetricKeywords,
    _ResamplingKeywords,
    _ScoreKeywords,
    _ReadingKeywords,
    _GateKeywords,
    total=False,
):
    baseline_score: Column | None
    candidate_score: Column | None
    candidate_from: object


class LeaderboardKeywords(
    _BatchColumnKeywords,
    _ScoringKeywords,
    _ResamplingKeywords,
    _ScoreKeywords,
    _ReadingKeywords,
    _GateKeywords,
    total=False,
):
    metric: MetricLike
    model: str | None


class MistakesKeywords(_CutKeywords, _ReadingKeywords, total=False):
    by: By | Column | Mapping[Any, Column]
    weight: Column | None
    score: Column | ClassScores | Mapping[Any, Column] | None
    positive: Label | None


class SliceKeywords(_BatchColumnKeywords, _CutKeywords, _ReadingKeywords, total=False):
    features: str | Sequence[str] | Column | Mapping[Any, Column] | None
    depth: int
    metric: MetricLike
    score: Column | ClassScores | Mapping[Any, Column] | None
    confidence: float | None


class SqlKeywords(_ColumnKeywords, _MetricKeywords, _CutKeywords, _CurveKeywords, total=False):
    by: By
    weight: IntoColumn | None
    normalize: Normalize | None
    n: int
