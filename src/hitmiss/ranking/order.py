"""The order of scores within lanes.

NumPy sorts plain integers five times as fast as it finds their order. So each row becomes one
integer that holds its lane, the leading bits of its score, and a tag: its place, or a flag.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hitmiss.metrics.arrays import Array

_BELOW_THE_SIGN = (1 << 63) - 1
_BELOW_EVERY_SCORE = -_BELOW_THE_SIGN
_PIECE = 1 << 16


class Order:
    """Its methods give the rows' lanes, scores and tags, by lane and then by score.

    The scores are floats, or integers that are in the same order.
    """

    def __init__(self, lane: Array, score: Array) -> None:
        self._lane, self._key = lane, score.view(np.int64)
        self._dtype, self._low, self._first_lane = score.dtype, self._key.min(), lane.min()
        self._has_negatives = self._low < 0 and score.dtype.kind == "f"
        if self._has_negatives:
            self._key = _flipped(self._key)
            self._low = self._key.min()
        self._key_bits = (int(self._key.max()) - int(self._low)).bit_length()
        self._lane_bits = int(lane.max() - self._first_lane).bit_length()
        self._place_bits = (len(lane) - 1).bit_length()
        # The bits of a score that must make way for a place.
        self._lost = max(self._lane_bits + self._key_bits + self._place_bits - 64, 0)

    @property
    def has_room_for_a_flag(self) -> bool:
        return self._lane_bits + self._key_bits < 64

    def with_flags(self, flags: Array) -> tuple[Array, Array, Array]:
        """No bit of a score is lost, so nothing has to be fetched from its place."""
        packed = self._packed(slice(None), flags.view(np.uint8), 1, lost=0)
        packed.sort()
        lane, flags = self._lanes(packed), packed.astype(np.int8) & 1
        packed &= (2 << self._key_bits) - 1
        packed >>= 1
        key = packed.view(np.int64)
        key += self._low
        return lane, self._scores(key), flags

    def with_places(self) -> tuple[Array, Array, Array]:
        packed = self._placed(0, len(self._key))
        packed.sort()
        return self._unpacked(packed)

    def in_pieces(self, size: int) -> Iterator[tuple[Array, Array, Array]]:
        """The same for about `size` rows at a time, in 8 bytes a row. No tie is split."""
        packed = np.empty(rows := len(self._key), np.uint64)
        for start in range(0, rows, size):
            packed[start : start + size] = self._placed(start, min(start + size, rows))
        packed.sort()
        last_place = np.uint64((1 << self._place_bits) - 1)
        stops = packed.searchsorted(packed[size - 1 :: size] | last_place, "right")
        for start, stop in pairwise(np.unique([0, *stops, rows])):
            yield self._unpacked(packed[start:stop])

    def _placed(self, start: int, stop: int) -> Array:
        places = np.arange(start, stop, dtype=np.uint32)
        return self._packed(slice(start, stop), places, self._place_bits, self._lost)

    def _unpacked(self, packed: Array) -> tuple[Array, Array, Array]:
        last_place, lost = np.uint64((1 << self._place_bits) - 1), self._lost
        lane, places = self._lanes(packed), (packed & last_place).view(np.int64)
        key = self._key.take(places, mode="wrap")  # which never happens, and saves a check
        if lost and len(falls := np.flatnonzero((key[1:] < key[:-1]) & (lane[1:] == lane[:-1]))):
            # These differ only in the bits that were lost. Each stretch of them is a lane to sort.
            leads = np.unique(packed[falls] & ~last_place)
            starts = packed.searchsorted(leads)
            lengths = packed.searchsorted(leads | last_place, "right") - starts
            stretch = np.arange(len(leads)).repeat(lengths)
            at = np.arange(len(stretch)) + (starts - lengths.cumsum() + lengths)[stretch]
            *_, again = Order(stretch, (key[at] - self._low) & ((1 << lost) - 1)).with_places()
            places[at], key[at] = places[at[again]], key[at[again]]
        return lane, self._scores(key), places

    def _packed(self, rows: slice, tags: Array, tag_bits: int, lost: int) -> Array:
        packed: Array = (self._key[rows] - self._low).view(np.uint64)
        if lost:
            packed >>= lost
        packed <<= tag_bits
        packed |= tags
        if self._lane_bits:
            lanes = (self._lane[rows] - self._first_lane).astype(np.uint64)
            lanes <<= 64 - self._lane_bits
            packed |= lanes
        return packed

    def _lanes(self, packed: Array) -> Array:
        if not self._lane_bits:
            return self._lane[: len(packed)]
        lanes: Array = (packed >> (64 - self._lane_bits)).astype(self._lane.dtype)
        lanes += self._first_lane
        return lanes

    def _scores(self, key: Array) -> Array:
        return (_flipped(key) if self._has_negatives else key).view(self._dtype)


def as_keys(score: Array) -> Array:
    """Turn scores, in place, into integers of the same order and ties. NaN is the lowest."""
    keys = score.view(np.int64)
    for start in range(0, len(score), _PIECE):
        piece = score[start : start + _PIECE]
        is_missing, key = np.isnan(piece), _flipped((piece + 0.0).view(np.int64))
        key[is_missing] = _BELOW_EVERY_SCORE
        keys[start : start + _PIECE] = key
    return keys


def _flipped(bits: Array) -> Array:
    """Negative floats run backwards as integers. This turns them round, and back again."""
    flipped: Array = bits >> 63
    flipped &= _BELOW_THE_SIGN
    flipped ^= bits
    return flipped
