"""How often each small integer occurs. This is the native engine's inner loop."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hitmiss.engines.native.buffers import Floats, Ints, copied

MOST_ROWS = 1 << 21
_ONES = np.ones(MOST_ROWS, np.int32)
_MOST_SQUARED = 1 << 14


def histogram(cells: Ints, size: int, weights: Floats | None = None) -> NDArray[Any]:
    """The number or weight of each cell's rows. `cells` are int32, and must be below `size`.

    They are summed as a sparse column with an entry for each row. That is quicker than NumPy's
    ways of counting, and unlike them it lets the other threads run.
    """
    # As plain buffers: SciPy would copy a slice of a much longer array.
    amounts = _ONES if weights is None else weights
    data: NDArray[Any] = np.frombuffer(amounts.data, amounts.dtype, len(cells))
    rows, ends = np.frombuffer(cells.data, np.int32), np.array([0, len(cells)], np.int32)
    column = sparse.csc_array((data, rows, ends), (size, 1))
    sums: NDArray[Any] = column @ _ONES[:1]
    return sums


def histogram_of_few(cells: Ints, size: int) -> Ints:
    """The same for uint16 cells, which it overwrites to count two rows as one."""
    if size * size > _MOST_SQUARED or len(cells) < _MOST_SQUARED:
        return histogram(copied(cells, np.int32), size).astype(np.int64)
    half = len(cells) // 2
    cells[:half] *= size
    cells[:half] += cells[half : 2 * half]
    both = histogram_of_few(cells[:half], size * size).reshape(size, size)
    counts: Ints = both.sum(0) + both.sum(1)
    counts[cells[2 * half :]] += 1
    return counts
