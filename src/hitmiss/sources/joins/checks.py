"""What a join on a key refuses: keys that repeat or never meet, and truths mostly unanswered."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

from hitmiss.errors import HitmissError
from hitmiss.sources.joins.keys import Keys
from hitmiss.sources.joins.sides import Side
from hitmiss.sources.workspace import Workspace

_BY_MODEL = (
    "If a key has a row for each model, group by a column of this table alone that names them "
    "(--by), or choose one (--where)."
)


class DuplicateKey(HitmissError):
    def __init__(self, side: Side, key: str, advice: str = _BY_MODEL) -> None:
        super().__init__(f"Duplicate key in {side}: {key}." + f" {advice}" * (side.role != "truth"))


class Matches:
    """Which tables have each of the joined `rows`, whose `hm_sides` has a bit for each."""

    def __init__(self, work: Workspace, keys: Keys, sides: Mapping[str, Side], rows: str) -> None:
        self._keys, self._sides, self._rows = keys, sides, rows
        query = f"SELECT hm_sides, count(*) FROM {rows} GROUP BY ALL"
        self._counts = work.duckdb.execute(query).fetchall()

    @property
    def are_complete(self) -> bool:
        """Whether every model has every row."""
        return self._having() == self._having(*(x for x in self._sides if x != "truth"))

    def check_unique(self, role: str, table: str, sizes: Mapping[str, int]) -> None:
        """A duplicate either multiplies another side's row, or is among those left alone."""
        alone = f"(FROM {self._rows} WHERE hm_sides = {self._mask(role)})"
        multiplies = any(self._having(x) > sizes[x] for x in self._sides if x != role)
        if twice := self._keys.repeated(table if multiplies else alone):
            raise DuplicateKey(self._sides[role], twice[0])

    def check_shared(self, tables: Mapping[str, str]) -> None:
        """Refuse keys that have nothing in common, or that miss each other by their spelling."""
        keys, sides = self._keys, self._sides
        for pair in combinations(sides, 2):
            if not self._having(*pair):
                examples = {x: keys.first(f"{tables[x]} WHERE {keys.known}") for x in pair}
                if all(examples.values()):
                    one, other = (f"{sides[x]} has {y[0]}" for x, y in examples.items())
                    raise HitmissError(f"No key is in both tables: {one}, and {other}.")
        if any(
            one.key(name).is_written(other.key(name))
            for name in keys.names
            for one, other in combinations(sides.values(), 2)
        ):
            left_over = f"(FROM {self._rows} WHERE bit_count(hm_sides) < {len(sides)})"
            keys.refuse_near_misses(left_over, "table")

    def _mask(self, *roles: str) -> int:
        return sum(1 << list(self._sides).index(role) for role in roles)

    def _having(self, *roles: str) -> int:
        mask = self._mask(*roles)
        return sum(n for found, n in self._counts if found & mask == mask)


def check_answered(lacking: int, owed: int, where: str) -> None:
    """With `unanswered` unset, a model that lacks half of the truths was hardly meant for all."""
    if lacking and 2 * lacking >= owed:
        raise HitmissError(
            f"{lacking:,} of the {owed:,} truths have no row {where}. To leave them out, give "
            'unanswered="ignore" (--unanswered ignore). To count them as misses, give '
            'unanswered="miss" (--unanswered miss).'
        )
