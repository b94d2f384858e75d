"""The fixed bins of saved scores. Stored counts depend on these numbers, so they never change.

A probability's bin is its step of log-odds plus its whole hundredths, so that each hundredth is an
edge too. Any other score lies in the steps `BEYOND` those, by its distance from 0 or from 1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hitmiss.metrics.algebra import Ops

HUNDREDTHS = 100
BEYOND = 16_000
# No bin's number is this far from 0.
FARTHEST = 1 << 22
# Either kind of step is 1/512 wide at first. They widen, so that no score needs very many.
_STEPS, _HALFWAY = 16_384, 32
_STRETCH, _NEAR = 4_096, 8
_LEAST, _MOST = 1e-300, 1e300


def odds_step(doubt: Any, ops: Ops[Any]) -> Any:
    """How many steps a probability is from 0.5. `doubt` is how far it is from 0 or from 1."""
    log_odds = ops.log(1 / ops.greatest(doubt, _LEAST) - 1)
    return _STEPS - _STEPS * _HALFWAY / (_HALFWAY + log_odds)


def doubt_at(step: Any, exp: Callable[[Any], Any]) -> Any:
    return 1 / (1 + exp(_HALFWAY * step / (_STEPS - step)))


def distance_step(distance: Any, ops: Ops[Any]) -> Any:
    return _STRETCH * ops.log(1 + ops.least(distance, _MOST) * (1 / _NEAR))


def distance_at(step: Any, exp: Callable[[Any], Any]) -> Any:
    return _NEAR * (exp(step / _STRETCH) - 1)
