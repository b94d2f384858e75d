"""What was asked for. Python, the command line and SQL export all make this one value.

To add an option, give `Request` a field, and name it for the jobs that take it in keywords.py.
Its flag follows from the field's type.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

import polars as pl

from hitmiss.errors import HitmissError, unknown
from hitmiss.fields import By, ClassScores, Field, IntoColumn, Passes, split_unit
from hitmiss.metrics import METRICS, needing
from hitmiss.metrics.outputs import Output
from hitmiss.options import (
    DEFAULT_CONFIDENCE,
    DEFAULT_EXAMPLES,
    Costs,
    Label,
    Labels,
    MetricLike,
    MetricOptions,
    Metrics,
    Normalize,
    Resampling,
    WeightKind,
    ZeroDivision,
    check_normalize,
    checked_examples,
    checked_labels,
    checked_min_rows,
    one_of,
    output_named,
    outputs_named,
    several,
)
from hitmiss.score_classes import (
    checked_classes,
    has_class_scores,
    needs_positive,
    score_columns,
    two_classes,
)
from hitmiss.score_options import BUDGETS, Goal, Grid, checked_k, checked_threshold, score_outputs

DEFAULT_THRESHOLD = 0.5
DEFAULT_METRIC = "accuracy"
MOST_MODELS = 300
# With scores for more classes, counts keep histograms only if they are asked to.
MOST_HISTOGRAMS = 50
# What `count` asks for, whatever it is given.
COUNTING: dict[str, Any] = {"metrics": [], "is_for_counts": True}
_COMPARED = ("accuracy", "precision_macro", "recall_macro", "f1_macro")
Engine = Literal["auto", "polars", "duckdb"]
Matrix = bool | Literal["few"] | None
Renames = Mapping[Any, Label | None]
Unanswered = Literal["miss", "ignore"]
Names = str | Sequence[str] | None
# Any source, or an evaluation. On the command line, files.
History = object | Sequence[str]


class Flag(NamedTuple):
    """How an option shows in `--help`. Unless `spelled` otherwise, it has its own name."""

    panel: str
    help: str
    spelled: str = ""
    metavar: str | None = None


_column, _reading, _metric, _score = (
    partial(Flag, panel) for panel in ("Columns", "Reading", "Metrics", "Scores")
)


@dataclass(frozen=True)
class Request:
    """Every option of a job, checked when it is made. It never touches data."""

    truth: Annotated[
        IntoColumn | None, _column("The true class. Found if it has a usual name.")
    ] = None
    prediction: Annotated[IntoColumn | None, _column("The predicted class. Likewise.")] = None
    baseline: Annotated[IntoColumn | None, _column("The prediction to beat.")] = None
    candidate: Annotated[IntoColumn | None, _column("The new prediction.")] = None
    baseline_score: Annotated[IntoColumn | None, _column("The score to beat.")] = None
    candidate_score: Annotated[IntoColumn | None, _column("The new score.")] = None
    models: Annotated[
        By, _column("A model's predictions or, for a score metric, its scores.", "--prediction")
    ] = None
    model: Annotated[
        str | None, _column("In a row for each model and key, the model's name.", metavar="COLUMN")
    ] = None
    by: Annotated[By, _column("A group. COLUMN:hour, :day, :week or :month buckets a time.")] = None
    features: Annotated[By, _column("A column to slice by. By default, all that fit.")] = None
    depth: Annotated[int, _column("The most features in one slice: 1, 2 or 3.")] = 2
    weight: Annotated[IntoColumn | None, _column("Each row's weight.")] = None
    weight_kind: Annotated[
        WeightKind | None, _column("With frequency, a row stands for that many rows.")
    ] = None
    cluster: Annotated[
        IntoColumn | None, _column("Rows that share it, such as a user's, are not independent.")
    ] = None

    where: Annotated[
        str | pl.Expr | None, _reading("Keep the rows that meet it.", metavar="SQL")
    ] = None
    format: Annotated[str | None, _reading("Such as parquet or csv.", "--input-format")] = None
    table: Annotated[str | None, _reading("A database's table or query, or a sheet.")] = None
    encoding: Annotated[str | None, _reading("Of text that is not UTF-8, such as cp1252.")] = None
    header: Annotated[
        bool | None, _reading("Whether a text file names its columns.", "--header/--no-header")
    ] = None
    nulls: Annotated[Names, _reading("Text that means missing, such as NA.", "--null")] = None
    ignore_case: Annotated[
        bool | None, _reading("Whether Cat and cat are one class.", "--ignore-case/--match-case")
    ] = None
    relabel: Annotated[
        Renames | None, _reading("Rename or merge a class. With no NEW it is missing.")
    ] = None
    truth_from: Annotated[object, _reading("Take the truth from this table.")] = None
    candidate_from: Annotated[object, _reading("Take the candidate from this table.")] = None
    on: Annotated[Names, _reading("The key column that says which rows go together.")] = None
    by_position: Annotated[bool, _reading("Or pair the tables' rows in their order.")] = False
    unanswered: Annotated[
        Unanswered | None, _reading("What a truth with no row of predictions is.")
    ] = None
    against: Annotated[History, _reading("Earlier counts or rows. Put a glob in quotes.")] = None
    against_where: Annotated[
        str | pl.Expr | None, _reading("The history's own filter.", metavar="SQL")
    ] = None
    connection: object = None
    dialect: str | None = None
    engine: Annotated[Engine, _reading("What does the counting.")] = "auto"
    max_distinct: Annotated[int, _reading("Refuse a label or group with more values.")] = 1_000_000

    metrics: Annotated[Metrics | None, _metric("Such as accuracy, recall or f1_macro.")] = None
    # What gates will ask for. A metric of scores cannot be added once the rows have been read.
    gated: Sequence[str] = ()
    min_rows: Annotated[int | None, Flag("Output", "No gate judges a smaller group.")] = None
    metric: Annotated[MetricLike | None, _metric("What to rank by: accuracy by default.")] = None
    labels: Annotated[
        Labels | None, _metric("The classes to list and average, or truth for those that are true.")
    ] = None
    order: Annotated[Iterable[Label] | None, _metric("The classes, lowest first.")] = None
    costs: Annotated[Costs | None, _metric("A mistake's price, for mean_cost.")] = None
    positive: Annotated[Label | None, _metric("The class of interest.")] = None
    zero_division: Annotated[ZeroDivision, _metric("What 0/0 counts as.")] = None
    beta: Annotated[float, _metric("For fbeta.")] = 1.0
    confidence: Annotated[float | None, _metric("The level of the intervals, such as 0.95.")] = None
    resamples: Annotated[int, _metric("For the interval of a small class.")] = 1000
    seed: Annotated[int, _metric("For those resamples.")] = 0
    normalize: Annotated[Normalize | None, _metric("Add each pair's share of this.")] = None
    n: Annotated[int, Flag("Output", "Examples of each confused pair.")] = DEFAULT_EXAMPLES
    matrix: Annotated[
        Matrix,
        _metric("Count pairs, for the confusion matrix and intervals.", "--matrix/--no-matrix"),
    ] = "few"

    score: Annotated[
        IntoColumn | ClassScores | None, _score("A score. For one per class, give CLASS=COLUMN.")
    ] = None
    classes: Annotated[
        Iterable[Label] | None, _score("In a list of scores, the class of each position.")
    ] = None
    logits: Annotated[bool, _score("Put the scores through a sigmoid or softmax.")] = False
    threshold: Annotated[float | None, _score("Predict the positive class from here up.")] = None
    negative: Annotated[Label | None, _score("The class to predict below it.")] = None
    bins: Annotated[int | None, _score("Bin the scores from 0 to 1, to stream them.")] = None
    thresholds: Annotated[Iterable[float] | None, _score("The thresholds of the curve.")] = None
    histogram: Annotated[
        bool | None,
        _score("Whether counts keep the scores, in bins.", "--histogram/--no-histogram"),
    ] = None
    # Whether the job is `count`, and whether the scores come from such a histogram.
    is_for_counts: bool = False
    has_saved_scores: bool = False
    # Without `confidence`, the level of those bounds of scores that need no row to be kept.
    change_level: float | None = None
    top_k: Annotated[int | None, _score("Add top-k accuracy.")] = None
    optimize: Annotated[MetricLike | None, _score("Find the best threshold for this.")] = None
    min_precision: Annotated[float | None, _score("Or the best with this precision.")] = None
    min_recall: Annotated[float | None, _score("Or the best with this recall.")] = None
    fp_cost: Annotated[float | None, _score("Or the cheapest: a false positive's price.")] = None
    fn_cost: Annotated[float | None, _score("And a false negative's.")] = None
    max_flagged: Annotated[float | None, _score("Or the best that flags this many rows.")] = None
    max_flagged_share: Annotated[float | None, _score("Or this share of them.")] = None
    max_fpr: Annotated[float | None, _score("Or this share of the negative rows.")] = None

    @classmethod
    def of(cls, keywords: type, options: Mapping[str, Any], **fixed: Any) -> Self:
        """The request of a job that takes `keywords`. None stands for an option's default."""
        for name in options:
            if name not in keywords.__annotations__:
                raise unknown("option", name, keywords.__annotations__)
        return cls(**{k: x for k, x in options.items() if x is not None or k == "matrix"}, **fixed)

    def __post_init__(self) -> None:
        for name in ("metrics", "labels", "order", "classes", "thresholds"):
            if isinstance(given := getattr(self, name), Iterator):  # which a copy would find empty
                object.__setattr__(self, name, tuple(given))
        one_of("engine", self.engine, get_args(Engine))
        one_of("unanswered", self.unanswered, (None, *get_args(Unanswered)))
        one_of("matrix", self.matrix, (True, False, "few", None))
        for name in ("where", "against_where"):
            if not isinstance(getattr(self, name), str | pl.Expr | None):
                raise HitmissError(f"`{name}` is one SQL condition, or one Polars expression.")
        if self.against_where is not None and self.against is None:
            raise HitmissError("`against_where` filters a history. Name it with `against`.")
        if self.min_rows is not None:
            checked_min_rows(self.min_rows)
        check_normalize(self.normalize)
        checked_examples(self.n)
        _check_renames(self.relabel)
        _ = self.of_labels, self.resampling, Grid.of(self.bins), self.curve_grid
        if (self.class_names or self.logits) and not self.scores:
            option = "`logits`" if self.logits else "`classes`"
            raise HitmissError(f"{option} says how to read scores, and there is no `score` column.")
        if self.top_k is not None:
            checked_k(self.top_k)
        if self.threshold is not None:
            checked_threshold(self.threshold)
        if self.needs_one_score and self.score is not None and not has_class_scores(self.score):
            needs_positive(self.positive)
        if (self.threshold is not None or self.negative is not None) and not self.may_cut:
            raise HitmissError(
                "A threshold, and `negative`, need one score column in the prediction's place."
            )
        if self.negative is not None:
            two_classes(self.positive, self.negative)
        if self.has_class_scores and (self.curve_grid.thresholds or self.goal):
            raise HitmissError("Thresholds need one score column, and its `positive` class.")
        if self.paired_scores:
            needs_positive(self.positive)
        self._check_join()
        if self.metric is not None:
            self._check_leaderboard()
        elif self.on and not self.other_tables:
            raise HitmissError(
                "--on joins a second table. Name it with --truth-from or, to compare two tables, "
                "--candidate-from."
            )

    def _check_join(self) -> None:
        if (self.by_position or self.unanswered) and not self.other_tables:
            raise HitmissError(
                f"{'--by-position' if self.by_position else '--unanswered'} is for a join. Name "
                "the second table with --truth-from or, to compare two tables, --candidate-from."
            )
        if self.by_position and (self.on or self.model):
            raise HitmissError("Pair the rows by a key (--on) or --by-position, but not both.")
        if self.by_position and self.unanswered:
            raise HitmissError("With --by-position every truth has a row. Leave out --unanswered.")

    def _check_leaderboard(self) -> None:
        ranked, count = self.ranked_by, len(several(self.models))
        if ranked.bound or ranked.metric.is_count:
            raise HitmissError(f"{ranked.name} has no interval or test to rank by. Name a metric.")
        if self.costs is not None and not ranked.metric.priced:
            raise HitmissError(
                f"`costs` do not change {ranked.name}, which ranks this leaderboard. To rank by "
                'them, give metric="mean_cost" (--metric mean_cost).'
            )
        if ranked.metric.is_of_scores:
            if not ranked.is_of_one_class:
                raise HitmissError(f"{ranked.name} needs a score for each class. A model has one.")
            needs_positive(self.positive)
        elif ranked.is_of_one_class and self.positive is None:
            raise HitmissError(
                f"{ranked.name} is a per-class metric. Use {ranked.name}_macro, or give `positive`."
            )
        if any(
            isinstance(x, pl.Expr) and x.meta.has_multiple_outputs() for x in several(self.models)
        ):
            raise HitmissError("List the models' columns one by one, not in one expression.")
        if self.model is None and (count < 2 or (self.on and not self.other_tables)):
            raise HitmissError(
                "Name a column for each of two or more models, with --prediction. If the table has "
                "a row for each model and key, give --model and --on."
            )
        if self.model is not None and not self.on:
            raise HitmissError("Name the key that pairs the models' rows, with --on.")
        if self.model is not None and (count > 1 or (ranked.metric.is_of_scores and not count)):
            raise HitmissError(
                "With --model, name the one column that holds every model's answers."
            )
        check_model_count(count)

    @cached_property
    def ranked_by(self) -> Output:
        """A leaderboard's metric."""
        if len(several(self.metric)) != 1:
            raise HitmissError("A leaderboard ranks by one metric.")
        return output_named(several(self.metric)[0])

    @property
    def pairing(self) -> list[str]:
        """In a long table, the columns that tell its rows apart: the model, then the key."""
        return [] if self.model is None else [self.model, *several(self.on)]

    def of_models(self, *names: str) -> Self:
        """A leaderboard's request for one model's evaluation, or for a comparison of two."""
        roles = ["prediction"] if len(names) == 1 else ["baseline", "candidate"]
        changes: dict[str, Any] = dict.fromkeys(("models", "model", "metric", "on", "truth_from"))
        changes |= {"by_position": False, "unanswered": None, "histogram": False}
        if self.ranked_by.metric.is_of_scores:
            roles = ["score"] if len(names) == 1 else ["baseline_score", "candidate_score"]
            changes |= {"threshold": -math.inf} if len(names) == 1 else {}
        changes |= dict(zip(roles, names, strict=True))
        changes |= {"confidence": self.of_labels.confidence}
        return replace(self, metrics=[self.ranked_by], **changes)

    def _models(self, *, of_scores: bool) -> dict[Any, Any]:
        """A leaderboard's columns, if they are of this kind. None stands for a usual name."""
        columns = several(self.models) or [None]
        is_of_kind = self.ranked_by.metric.is_of_scores == of_scores
        return {f"model {i}": x for i, x in enumerate(columns, 1) if is_of_kind}

    def check_scored(self) -> None:
        """For rows. Saved counts may hold scores of their own."""
        if not self.scores and (self.names_a_score_table or self.histogram):
            raise HitmissError("Score metrics, curves and thresholds need a `score` column.")

    def check_paired(self) -> None:
        """Refuse a comparison that lacks one of its two models."""
        labels = [x for x in self.predictions.values() if x is not None]
        if self.candidate_from is None and {len(labels), len(self.paired_scores)} - {0} != {2}:
            raise HitmissError(
                "Name the two prediction columns, with --baseline and --candidate, or the two "
                "score columns, with --baseline-score and --candidate-score. If the candidate is "
                "in a second table, give --candidate-from and --on."
            )

    @property
    def other_tables(self) -> dict[str, object]:
        """What is joined to the source, by the role that it holds."""
        given = {"candidate": self.candidate_from, "truth": self.truth_from}
        return {role: x for role, x in given.items() if x is not None}

    @property
    def predictions(self) -> dict[str, IntoColumn | None]:
        """The prediction columns by role."""
        if self.metric is not None:
            return self._models(of_scores=False)
        given = (self.baseline, self.candidate, self.candidate_from, *self.paired_scores)
        if all(x is None for x in given):
            return {"prediction": self.prediction}
        return self._pair(self.baseline, self.candidate)

    @property
    def paired_scores(self) -> dict[Label, IntoColumn]:
        """The score columns of a comparison, by role."""
        given = self._pair(self.baseline_score, self.candidate_score)
        return {role: x for role, x in given.items() if x is not None}

    def _pair(self, one: IntoColumn | None, other: IntoColumn | None) -> dict[str, Any]:
        """With a table each, one name stands for both columns."""
        if self.candidate_from is not None:
            one, other = other if one is None else one, one if other is None else other
        return {"baseline": one, "candidate": other}

    @property
    def has_class_scores(self) -> bool:
        """Whether there is a column for each class, or one that can only be a list of them."""
        is_for_all = self.positive is None or bool(self.top_k)
        return has_class_scores(self.score) or (self.score is not None and is_for_all)

    @cached_property
    def class_names(self) -> tuple[Label, ...] | None:
        return checked_classes(self.classes)

    @property
    def needs_one_score(self) -> bool:
        said = (self.threshold, self.negative, self.thresholds, self.goal)
        return any(x is not None for x in said)

    @cached_property
    def scores(self) -> dict[Label, IntoColumn]:
        """The score columns, by the class that each points to or, in a comparison, by role."""
        if self.metric is not None:
            return self._models(of_scores=True)
        if self.score is None:
            return self.paired_scores
        return score_columns(self.score, None if has_class_scores(self.score) else self.positive)

    @property
    def may_cut(self) -> bool:
        """Whether a threshold could make the prediction."""
        return self.score is not None and not self.has_class_scores and self.prediction is None

    def cut(self, score: Field) -> Passes:
        if self.threshold is None:
            return Passes(score, DEFAULT_THRESHOLD, is_assumed=True)
        return Passes(score, float(self.threshold))

    @property
    def named_columns(self) -> list[str]:
        """The columns that were given by name, by which a text file's header is found."""
        given = (self.truth, *self.predictions.values(), self.weight, self.cluster)
        given += (*self.scores.values(), self.model)
        grouped = (*several(self.by), *several(self.features))
        groups = (split_unit(x)[0] for x in grouped if isinstance(x, str))
        names = [*(x for x in given if isinstance(x, str)), *groups, *several(self.on)]
        return list(dict.fromkeys(names))

    @cached_property
    def _outputs(self) -> list[Output]:
        top = f"top_{self.top_k}_accuracy"
        return outputs_named(self.metrics, top, f"{top}_low", f"{top}_high")

    @property
    def _names_a_bound(self) -> bool:
        return any(x.bound for x in self._outputs)

    @cached_property
    def score_metrics(self) -> list[Output] | None:
        """Those of `metrics` that are metrics of scores."""
        if self.metrics is not None:
            return [x for x in self._outputs if x.metric.is_of_scores]
        rare = [Output(x) for x in needing(METRICS.values(), "balanced") if x.name in self.gated]
        return [*score_outputs(None, self.bins), *rare] if rare else None

    @cached_property
    def of_labels(self) -> MetricOptions:
        metrics: Metrics | None = [x for x in self._outputs if not x.metric.is_of_scores]
        metrics, confidence = None if self.metrics is None else metrics, self.confidence
        if "baseline" in self.predictions:
            chosen = () if self.positive is None else ("precision", "recall", "f1")
            metrics = [*_COMPARED, *chosen] if self.metrics is None else metrics
        has_tests = "baseline" in self.predictions or self.metric is not None
        if confidence is None and (has_tests or self._names_a_bound):
            confidence = DEFAULT_CONFIDENCE
        return MetricOptions.of(
            labels=self.labels,
            order=self.order,
            costs=self.costs,
            positive=self.positive,
            metrics=metrics,
            zero_division=self.zero_division,
            beta=self.beta,
            confidence=confidence,
            weighted=self.weight is not None,
            weight_kind=self.weight_kind,
        )

    @cached_property
    def resampling(self) -> Resampling:
        return Resampling.of(self.resamples, self.seed)

    @cached_property
    def curve_grid(self) -> Grid:
        return Grid.of(self.bins) if self.thresholds is None else Grid.of(None, self.thresholds)

    @cached_property
    def goal(self) -> Goal | None:
        aims = (self.optimize, self.min_precision, self.min_recall, self.fp_cost, self.fn_cost)
        budget = {name: getattr(self, name) for name in BUDGETS}
        is_given = any(aim is not None for aim in (*aims, *budget.values()))
        return Goal.of(*aims, **budget) if is_given else None

    @property
    def asks_for_matrix(self) -> bool:
        return self.matrix != "few" and bool(self.matrix)

    @property
    def needs_pairs(self) -> bool:
        return self.asks_for_matrix or bool(self.of_labels.confidence) or self.of_labels.needs_pairs

    @property
    def names_a_score_table(self) -> bool:
        return any((self.score_metrics, *self.curve_grid, self.top_k, self.goal))

    @property
    def needs_score_tables(self) -> bool:
        return bool(self.scores) and self.would_measure_scores

    @property
    def would_measure_scores(self) -> bool:
        return self.metrics is None or self.names_a_score_table

    @property
    def keeps_histogram(self) -> bool:
        if self.score is None or self.histogram is not None:
            return self.score is not None and bool(self.histogram)
        is_wanted = self.is_for_counts or self.would_measure_scores
        return is_wanted and len(self.scores) <= MOST_HISTOGRAMS


def _check_renames(relabel: object) -> None:
    if not isinstance(relabel, Mapping | None):
        raise HitmissError('relabel maps old classes to new ones, like {"Y": "yes", "N/A": None}.')
    for old, new in (relabel or {}).items():
        checked_labels([0 if isinstance(old, float) else old])  # a 0.5 may be given a class
        checked_labels([0 if new is None else new])


def check_model_count(count: int) -> None:
    if count > MOST_MODELS:
        raise HitmissError(
            f"A leaderboard takes up to {MOST_MODELS} models, and here are more. Choose among "
            "them first: to score any number, evaluate a long table with `by`."
        )
