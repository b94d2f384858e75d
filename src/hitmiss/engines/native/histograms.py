"""Adding rows to the cells of a table. This is the native engine's inner loop."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hitmiss.sources.batches import BATCH_ROWS
from hitmiss.sources.buffers import Floats, Ints, copied, narrowest, pooled

# A table of rows and, if they are weighted, one of weights and perhaps one of their squares.
Tables = Sequence[NDArray[Any]]
# A scratch table pays if it has at least this many rows to each cell.
ROWS_PER_CELL = 8
_ONES = np.ones(BATCH_ROWS, np.int32)
_LANES = 4
_LANE_CELLS = BATCH_ROWS // ROWS_PER_CELL + 8  # uneven, or lanes would collide in the cache
_LANE_STARTS = np.tile(np.arange(_LANES, dtype=np.int32) * _LANE_CELLS, BATCH_ROWS // _LANES)
_SAMPLE = 256
# Importing SciPy takes as long as its loop saves in about this many calls.
_CALLS_WORTH_SCIPY = 200
_calls = count()


def cells_at(indices: Sequence[Ints], shape: Sequence[int]) -> Ints:
    """As `np.ravel_multi_index`, but unchecked and in the narrowest type."""
    cells, size = indices[0], shape[0]
    for index, length in zip(indices[1:], shape[1:], strict=True):
        dtype = narrowest(size := size * length)
        cells = np.multiply(cells, length, out=pooled(len(cells), dtype), dtype=dtype)
        cells += index
    return cells


def add_rows(tables: Tables, cells: Ints, weights: Sequence[Floats]) -> None:
    """Add each row to its cell, which must be within the flat `tables`."""
    if not weights and _may_square(len(tables[0]), cells):
        return _count_in_twos(tables[0], cells)
    amounts: Tables = [_ONES, *weights]
    if _are_repetitive(cells):
        low, high = int(cells.min()), int(cells.max()) + 1
        if (high - low) * ROWS_PER_CELL <= len(cells):
            return _add_in_lanes(tables, cells, amounts, slice(low, high))
    for table, each in zip(tables, amounts, strict=True):
        _scatter(table, cells, each)


def _may_square(size: int, cells: Ints) -> bool:
    return size > 1 and size * size * ROWS_PER_CELL <= len(cells)


def _count_in_twos(table: Ints, cells: Ints) -> None:
    """Two rows are counted as one, in a table of this one's size squared."""
    half, both = len(cells) // 2, np.zeros((len(table), len(table)), np.int32)
    twos = cells_at([cells[:half], cells[half : 2 * half]], both.shape)
    if _may_square(both.size, twos):
        _count_in_twos(both.ravel(), twos)
    else:
        _scatter(both.ravel(), twos, _ONES)
    table += (both + both.T).sum(0, np.int32)
    if len(cells) % 2:
        table[cells[-1]] += 1


def _are_repetitive(cells: Ints) -> bool:
    """Whether a row's cell is often its neighbour's, as when they are sorted or skewed."""
    step = len(cells) // _SAMPLE + 1
    return bool(np.count_nonzero(cells[:-1:step] == cells[1::step]) > _SAMPLE // 16)


def _add_in_lanes(tables: Tables, cells: Ints, amounts: Tables, used: slice) -> None:
    """Neighbouring rows go to different copies of a cell, so that no sum waits for the last."""
    cells = np.add(cells, _LANE_STARTS[: len(cells)], out=pooled(len(cells), np.int32))
    if used.start:
        cells -= used.start
    for table, each in zip(tables, amounts, strict=True):
        scratch = pooled(_LANES * _LANE_CELLS, each.dtype)
        lanes = scratch.reshape(_LANES, -1)[:, : used.stop - used.start]
        lanes.fill(0)
        _scatter(scratch, cells, each)
        table[used] += lanes.sum(0, each.dtype)


def _scatter(table: NDArray[Any], cells: Ints, amounts: NDArray[Any]) -> None:
    is_worth_scipy = "scipy.sparse" in sys.modules or next(_calls) >= _CALLS_WORTH_SCIPY
    if not (is_worth_scipy and (add := _scipy_loop())):
        return np.add.at(table, cells, amounts[: len(cells)])
    cells = cells if cells.dtype == np.int32 else copied(cells, np.int32)
    add(1, len(table), np.array([0, len(cells)], np.int32), cells, amounts, table)


@cache
def _scipy_loop() -> Callable[..., None] | None:
    """It adds a sparse row to a dense one, twice as fast as NumPy, and lets other threads run.

    SciPy does not promise to keep it, and its public calls would copy the table for each batch.
    """
    loops = getattr(import_module("scipy.sparse"), "_sparsetools", None)
    return getattr(loops, "csr_todense", None)
