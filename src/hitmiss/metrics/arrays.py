"""Formulas on NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class NumpyOps:
    """NaN stands for null."""

    def ratio(self, top: Any, bottom: Any) -> Any:
        return top / _replaced(bottom, bottom == 0, np.nan)

    def sqrt(self, x: Any) -> Any:
        return np.sqrt(np.where(x < 0, np.nan, x))

    def log(self, x: Any) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(x)

    def least(self, x: Any, y: Any) -> Any:
        return np.minimum(x, y)

    def greatest(self, x: Any, y: Any) -> Any:
        return np.maximum(x, y)

    def fill(self, x: Any, default: Any) -> Any:
        return _replaced(x, np.isnan(x), default)

    def known(self, x: Any) -> Any:
        return 1.0 - np.isnan(x)


def _replaced(x: Any, where: Any, value: Any) -> Any:
    """Most arrays have nothing to replace, and looking is far quicker than copying."""
    return np.where(where, value, x) if np.count_nonzero(where) else x


OPS = NumpyOps()
