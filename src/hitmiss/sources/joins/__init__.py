"""Tables of predictions, and one of truths, as one source: which table has which column."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Scan
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.conditions import Condition
from hitmiss.sources.joins.sides import Owners, Side, presence
from hitmiss.sources.naming import Schema, lookup, matching, type_of
from hitmiss.sources.source import Source, Table
from hitmiss.sources.workspace import threads

__all__ = ["Joined", "presence"]

# A join spills to the scratch folder beyond this, on any number of cores.
MEGABYTES = 1000
# More would each have too little of that to work in.
_MOST_THREADS = 8


class _Columns(ChainMap[str, pl.DataType]):
    """Of several tables. Label in one and label in the next are listed as one column."""

    def __iter__(self) -> Iterator[str]:
        for i, names in enumerate(self.maps):
            yield from (x for x in names if not any(matching(x, y) for y in self.maps[:i]))


class Joined(Source):
    """A full join: a prediction with no truth is unlabelled, a truth with none an abstention.

    The sides are "predictions", or "baseline" and "candidate", and may end with "truth". A column
    that several have is the first one's.
    """

    home = "duckdb"

    def __init__(self, sides: Mapping[str, Source], request: Request) -> None:
        sources = list(sides.values())
        super().__init__(sources[0].work, [file for x in sources for file in x.files])
        if not (request.on or request.by_position):
            raise HitmissError(
                "Name the key that joins the tables, with --on. If they have none, but their rows "
                "are in the same order, give --by-position."
            )
        if any(x.home == "warehouse" for x in sources):
            raise HitmissError("To join in a warehouse, pass a query as the table.")
        self.sides, self._request = sides, request
        self._sides = {role: Side(role, x) for role, x in sides.items()}
        self._models = [side for side in sides if side != "truth"]
        self._columns = _Columns(*(x.schema for x in sources))  # type: ignore[arg-type]
        self._pinned: Owners = {}
        self.kind = " joined to ".join(x.kind for x in sources)
        self.is_text = any(x.is_text for x in sources)
        self.nulls = [null for x in sources for null in x.nulls]

    @property
    def schema(self) -> Schema:
        pinned = {
            field.path[0]: type_of(own, self.sides[side].schema)
            for field, origin in self._pinned.items()
            for side, own in origin.items()
        }
        return _Columns(*self._columns.maps, pinned)  # type: ignore[arg-type]

    @property
    def has_two_tables(self) -> bool:
        """Whether the two models' tables are not one and the same."""
        one, other = (self.sides[side] for side in self._models)
        paths = [set(map(os.path.realpath, x.files)) for x in (one, other)]
        return one is not other and (not one.files or paths[0] != paths[1])

    def pinned(self, side: str, name: str) -> Field:
        """One side's column, under a private name, since another side may have its namesake."""
        own = self._sides[side].find(name)
        field = Field((f"hm_pinned_{len(self._pinned)}",), own.name)
        self._pinned[field] = {side: own}
        return field

    def types(self, scan: Scan) -> Schema:
        """Of the columns whose tables agree on one."""
        found: dict[str, set[pl.DataType]] = {}
        for field, origins in self._owners(scan).items():
            for side, own in origins.items():
                top = own if field in self._pinned else Field(own.path[:1])
                found.setdefault(field.path[0], set()).add(self._sides[side].type(top))
        return {name: types.pop() for name, types in found.items() if len(types) == 1}

    def holder(self, field: Field) -> tuple[Source, Field]:
        [(side, own), *_] = self._owners(Scan((field,)))[field].items()
        return self.sides[side], own

    def check_missing(self, field: Field) -> None:
        for side, own in (self._pinned.get(field) or dict.fromkeys(self.sides, field)).items():
            self.sides[side].check_missing(own)

    def open_table(self, scan: Scan) -> Table:
        """The tables are joined once, into a scratch table that later scans and checks read."""
        from hitmiss.sources.joins.query import joined_rows
        from hitmiss.sources.joins.reader import Reader

        wanted = set(scan.fields) - set(map(presence, self.sides))
        for earlier, table in self._tables.items():
            if earlier.where == scan.where and wanted <= set(earlier.fields):
                return table
        condition = Condition(self.work, scan.where or "true", self._columns)
        owners = self._owners(scan, condition.fields)
        self.work.duckdb.execute(
            f"SET threads = {min(threads(), _MOST_THREADS)}; SET memory_limit = '{MEGABYTES}MB'"
        )
        reader = Reader(self._sides, several(self._request.on), scan, owners, condition)
        return joined_rows(self, self._request, reader)

    def joinable(self, scan: Scan) -> Table:
        return self.table(scan)

    def _owners(self, scan: Scan, tested: Sequence[Field] = ()) -> Owners:
        def among(field: Field, sides: Sequence[str]) -> dict[str, Field]:
            having = [x for x in sides if lookup(field.name, self.sides[x].schema)]
            return {side: self._sides[side].find(field.name) for side in having or sides[:1]}

        flags = list(map(presence, self.sides))
        fields = [x for x in dict.fromkeys([*scan.fields, *tested]) if x not in flags]
        owners = {
            x: self._pinned.get(x)
            or among(x, self._models if x in scan.predicted else [*self.sides])
            for x in fields
        }
        if truth := scan.truth if scan.truth in owners else None:
            taken = [x for field in scan.predicted for x in owners[field].items()]
            found = among(truth, ["truth"] if "truth" in self.sides else self._models)
            owners[truth] = {side: x for side, x in found.items() if (side, x) not in taken}
            if truth in scan.predicted or not owners[truth]:
                raise HitmissError(f'Truth and prediction are both "{truth.name}". Rename one.')
        return owners
