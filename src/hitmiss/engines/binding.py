"""The request's columns, found in a source's schema and given their roles."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from hitmiss.errors import HitmissError, no_position, not_labels, unlisted_class
from hitmiss.fields import ArgMax, Bucket, Field, IntoColumn, Passes, Roles, Value, quoted
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import column, described, named_groups
from hitmiss.frames.score_columns import is_list, item_type
from hitmiss.options import Label, several
from hitmiss.request import Request
from hitmiss.score_classes import are_names, has_class_scores
from hitmiss.sources.computed import with_expressions
from hitmiss.sources.joins import Joined
from hitmiss.sources.naming import (
    Schema,
    conventional,
    find,
    find_group,
    is_usual,
    matching,
    type_of,
    usual_names,
)
from hitmiss.sources.score_lists import WithScores, holds_lists, known_type, list_length
from hitmiss.sources.source import Source
from hitmiss.tally.counts import Tally
from hitmiss.unpacking import unpacked

# As the prediction, this asks for the class with the highest score, unless a column has the name.
ARGMAX = "argmax"
_SAME_COLUMN = (
    "The baseline and the candidate are both {}, so they cannot differ. Several files are read "
    "as one table, end to end. To compare two files, join them on a key, as in: hitmiss compare "
    "old.parquet --candidate-from new.parquet --on id"
)


def bind(
    request: Request, source: Source, also: Sequence[Field] = ()
) -> tuple[Source, Roles, str | None]:
    """The source, with any expressions worked into it, its roles, and the filter that is left."""
    request.check_scored()
    finder = _Finder(source)
    roles, where = finder.roles(request), request.where
    if finder.computed or isinstance(where, pl.Expr):
        kept = [x for x in (*also, *roles.scan().fields) if x.path[0] not in finder.computed]
        kept += (find(x, source.schema) for x in request.pairing)
        source, where = with_expressions(source, kept, finder.computed, where), None
    if source.is_text:
        _check_cells(roles, source.schema)
    else:
        _check_types(roles, source.schema, request)
    return source, roles, where


def with_plain_scores(
    source: Source, roles: Roles, where: str | None, request: Request, *, is_for_one: bool = False
) -> tuple[Source, Roles, Request]:
    """The same, with lists of scores and logits as plain score columns."""
    if not roles.scores:
        return source, roles, request
    lone = () if has_class_scores(request.score) else roles.scores.values()
    is_meant = request.has_class_scores or bool(request.class_names)
    lists = [x for x in lone if holds_lists(source, x, if_empty=is_meant)]
    widths = {x: list_length(source, x, roles.scan(where)) for x in lists}
    roles, request, recipes = unpacked(request, roles, widths, is_for_one=is_for_one)
    if request.class_names:
        request = _with_names(source, roles, request, request.class_names)
    return WithScores(source, recipes) if recipes else source, roles, request


def _with_names(
    source: Source, roles: Roles, request: Request, classes: Sequence[Label]
) -> Request:
    """Labels that are whole numbers are positions in `classes`, if those are names."""
    if source.is_text:
        has_numbers = True
    else:
        fields = [x for x in (roles.truth, *roles.predictions.values()) if isinstance(x, Field)]
        types = [known_type(source, x) for x in fields]
        has_numbers = any(map(rules.is_number, types))
        if rules.is_text(types[0]) and not (isinstance(classes[0], str) or request.relabel):
            raise HitmissError(unlisted_class(quoted(roles.truth), classes))
    if not (has_numbers and are_names(classes)):
        return request
    own = request.relabel or {}
    names = {place: own.get(x, str(x)) for place, x in enumerate(classes)}
    return replace(request, relabel={**names, **own})


def check_classes(tally: Tally, roles: Roles, request: Request) -> None:
    """Refuse a true class that has no place in a list of scores, and a position beyond its end."""
    if not (listed := request.class_names):
        return
    named = partial(tally.named, ignore_case=bool(request.ignore_case))
    known, truths = set(map(named, listed)), set(tally.true_classes)
    for label in tally.classes:
        if label in known:
            continue
        column = roles.truth if label in truths else next(iter(roles.predictions.values()))
        if are_names(listed) and isinstance(label, str) and re.fullmatch(r"-?\d+", label):
            raise HitmissError(no_position(quoted(column), len(listed), label))
        if label in truths:
            raise HitmissError(unlisted_class(quoted(column), listed, label))


class _Finder:
    def __init__(self, source: Source) -> None:
        self._schema = source.schema
        self._join = source if isinstance(source, Joined) else None
        # The join, if each of two models has a table of its own.
        self._pair = source if isinstance(source, Joined) and "candidate" in source.sides else None
        # Expressions travel under private names, so that none takes the place of a column.
        self.computed: dict[str, pl.Expr] = {}

    def roles(self, request: Request) -> Roles:
        given = {"truth": request.truth, **request.predictions}
        given |= {"weight": request.weight, "cluster": request.cluster}
        fields = {role: self._given(x, role, request) for role, x in given.items()}
        scores = {
            label: self._own(x, label) or self._field(x, f"score {i}")
            for i, (label, x) in enumerate(request.scores.items())
        }
        by = [group for x in several(request.by) for group in self._groups(x)]
        taken = [field.name for field in (*fields.values(), *scores.values()) if field]
        taken += request.pairing
        truth = fields["truth"] or self._only("truth", request) or self._usual("truth", taken)
        if (
            self._join
            and "truth" in self._join.sides
            and truth in (fields.get("prediction"), *scores.values())
        ):
            truth = self._join.pinned("truth", truth.name)  # each table has its own of that name
        if scores:  # so a prediction is optional, and no column that has another role is one
            read = (name for x in self.computed.values() for name in x.meta.root_names())
            taken += [*read, *(group.name for group in by), *several(request.on)]
        predictions = {
            role: fields[role] or self._prediction(role, request, scores, [truth.name, *taken])
            for role in request.predictions
        }
        roles = Roles(truth, predictions, by, fields["weight"], scores, fields["cluster"])
        self._check_apart(roles)
        if request.metric is not None and not request.pairing:
            self._check_models(roles)
        return roles

    def _check_apart(self, roles: Roles) -> None:
        """Refuse one column in two roles that make no sense together."""
        if "baseline" in roles.predictions and not (self._pair and self._pair.has_two_tables):
            for pair in ([*roles.predictions.values()], [*roles.scores.values()]):
                if pair and self._same(*pair):
                    raise HitmissError(_SAME_COLUMN.format(quoted(pair[0])))
        judged = [("the truth", roles.truth), *(("a score", x) for x in roles.scores.values())]
        for role, value in [*judged, *(("a prediction", x) for x in roles.predictions.values())]:
            if roles.cluster and self._same(roles.cluster, value):
                raise HitmissError(
                    f"The cluster {quoted(roles.cluster)} is also {role}. A cluster is what rows "
                    "were sampled by, such as a user. To see each of its values apart, use `by`."
                )

    def _check_models(self, roles: Roles) -> None:
        if any(self._same(roles.truth, x) for x in (roles.scores or roles.predictions).values()):
            raise HitmissError(
                f"The truth {quoted(roles.truth)} is also one of the models, and would always win. "
                "Leave it out or, if two tables have a column of that name, rename one."
            )

    def _given(self, given: IntoColumn | None, role: str, request: Request) -> Field | None:
        may_ask = role == "prediction" and request.score is not None and isinstance(given, str)
        if given is None or (may_ask and given == ARGMAX and ARGMAX not in self._schema):
            return None
        return self._own(given, role) or self._field(given, role)

    def _own(self, given: IntoColumn, role: Label) -> Field | None:
        """A model's column, if the model has its own table."""
        if self._pair and isinstance(given, str) and role in ("baseline", "candidate"):
            return self._pair.pinned(role, given)
        return None

    def _prediction(
        self, role: str, request: Request, scores: dict[Label, Field], taken: list[str]
    ) -> Value:
        """A column with a usual name comes before the scores, unless the request says otherwise."""
        if request.paired_scores:  # with no labels to compare, the counts say who has a score
            return Passes(scores[role], -math.inf)
        if not scores and (only := self._only(role if self._pair else "predictions", request)):
            return only
        if self._pair:
            return self._pair.pinned(role, conventional(role, self._pair.sides[role].schema, taken))
        said = (request.prediction, request.threshold, request.negative, request.goal)
        is_open = all(x is None for x in said)
        if scores:  # a list beside them is more scores, whatever it is called
            usual = (x for x in self._schema if is_usual(x, ["prediction"]))
            taken = [*taken, *(x for x in usual if is_list(self._schema[x]))]
        if not scores or (is_open and usual_names("prediction", self._schema, taken)):
            return self._usual("prediction", taken)
        if request.has_class_scores or request.prediction is not None:
            return ArgMax(dict(enumerate(scores.values())))
        return request.cut(*scores.values())

    def _same(self, *values: Value) -> bool:
        """Whether these are two fields, and one column or expression."""
        fields = (x for x in values if isinstance(x, Field))
        found = [self.computed.get(x.path[0], column(x.name)).meta.undo_aliases() for x in fields]
        return len(found) == 2 and found[0].meta.eq(found[1])

    def _only(self, side: str, request: Request) -> Field | None:
        """A joined table's only column, apart from its keys, which needs no name."""
        if not (self._join and side in self._join.sides):
            return None
        schema = self._join.sides[side].schema
        keys = {matching(x, schema) for x in several(request.on)}
        names = [x for x in schema if x not in keys]
        if len(names) != 1 or isinstance(schema[names[0]], pl.Struct):
            return None
        # A prediction in the truth's table means that the two were given the wrong way round.
        is_swapped = side == "truth" and is_usual(names[0], ["prediction"])
        return None if is_swapped else self._join.pinned(side, names[0])

    def _usual(self, role: str, taken: list[str]) -> Field:
        return find(conventional(role, self._schema, taken), self._schema)

    def _field(self, given: IntoColumn, role: str) -> Field:
        if isinstance(given, str):
            return find(given, self._schema)
        return self._computed(column(given), f"{described(given)[1:-1]} ({role})")

    def _groups(self, given: IntoColumn) -> list[Field | Bucket]:
        if isinstance(given, str):
            return [find_group(given, self._schema)]
        is_plain = not column(given).meta.has_multiple_outputs()
        read = given.meta.root_names() if is_plain else self._schema
        empty = pl.LazyFrame(schema={x: self._schema[find(x, self._schema).name] for x in read})
        return [self._computed(x, name) for name, x in named_groups(empty, given)]

    def _computed(self, expression: pl.Expr, name: str) -> Field:
        private = f"hm_computed_{len(self.computed)}"
        self.computed[private] = expression
        return Field((private,), name)


def _check_cells(roles: Roles, schema: Schema) -> None:
    """In a file without types, only a score may be a list, and nothing an object."""
    for field in roles.scan().fields:
        dtype = type_of(field, schema) or pl.String()
        if dtype.is_nested() and (dtype == pl.Struct or field not in roles.scores.values()):
            raise HitmissError(not_labels(f'"{field.name}" ({dtype.base_type()})'))


def _check_types(roles: Roles, schema: Schema, request: Request) -> None:
    """Refuse wrong types before any engine casts them its own way."""

    def typed(*values: Value) -> dict[str, pl.DataType]:
        types = {quoted(x): type_of(x, schema) for x in values if isinstance(x, Field)}
        return {name: t for name, t in types.items() if t is not None and t != pl.Unknown}

    scan = roles.scan()
    labels = [roles.truth, *roles.predictions.values()]
    for together in [[x] for x in labels] if request.relabel or request.class_names else [labels]:
        rules.label_type(typed(*together))
    lists = {} if has_class_scores(request.score) else typed(*roles.scores.values())
    for name, dtype in typed(*scan.numbers).items():
        rules.check_number(item_type(dtype) if name in lists else dtype, name, "weights and scores")
    for name, dtype in typed(*scan.times).items():
        if not isinstance(dtype, pl.Datetime | pl.Date):
            raise HitmissError(f"Column {name} holds {dtype}, but only a timestamp has buckets.")
