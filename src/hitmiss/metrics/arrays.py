"""Formulas on NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class NumpyOps:
    """NaN stands for null."""

    def ratio(self, top: Any, bottom: Any) -> Any:
        return top / np.where(bottom == 0, np.nan, bottom)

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
        return np.where(np.isnan(x), default, x)

    def known(self, x: Any) -> Any:
        return 1.0 - np.isnan(x)


OPS = NumpyOps()
