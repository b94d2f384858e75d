"""The order of scores within lanes.

NumPy sorts plain integers five times as fast as it finds their order. So each row becomes one
integer that holds its lane, the leading bits of its score, and a tag: its place, or a flag.
"""

from __future__ import annotations

import numpy as np

from hitmiss.metrics.arrays import Array

_BELOW_THE_SIGN = (1 << 63) - 1


class Order:
    """Its methods give the rows' lanes, scores and tags, by lane and then by score."""

    def __init__(self, lane: Array, score: Array) -> None:
        self._lane, self._key = lane, score.view(np.int64)
        self._has_negatives = (low := self._key.min()) < 0
        if self._has_negatives:
            self._key = _flipped(self._key)
        self._low, self._first_lane = self._key.min() if low < 0 else low, lane.min()
        self._key_bits = (int(self._key.max()) - int(self._low)).bit_length()
        self._lane_bits = int(lane.max() - self._first_lane).bit_length()

    @property
    def has_room_for_a_flag(self) -> bool:
        return self._lane_bits + self._key_bits < 64

    def with_flags(self, flags: Array) -> tuple[Array, Array, Array]:
        """No bit of a score is lost, so nothing has to be fetched from its place."""
        packed = self._sorted(flags.view(np.uint8), 1, lost=0)
        lane, flags = self._lanes(packed), packed.astype(np.int8) & 1
        packed &= (2 << self._key_bits) - 1
        packed >>= 1
        key = packed.view(np.int64)
        key += self._low
        return lane, self._scores(key), flags

    def with_places(self) -> tuple[Array, Array, Array]:
        place_bits = (len(self._key) - 1).bit_length()
        lost = max(self._lane_bits + self._key_bits + place_bits - 64, 0)
        packed = self._sorted(np.arange(len(self._key), dtype=np.uint32), place_bits, lost)
        last_place = np.uint64((1 << place_bits) - 1)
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

    def _sorted(self, tags: Array, tag_bits: int, lost: int) -> Array:
        packed: Array = (self._key - self._low).view(np.uint64)
        if lost:
            packed >>= lost
        packed <<= tag_bits
        packed |= tags
        if self._lane_bits:
            lanes = (self._lane - self._first_lane).astype(np.uint64)
            lanes <<= 64 - self._lane_bits
            packed |= lanes
        packed.sort()
        return packed

    def _lanes(self, packed: Array) -> Array:
        if not self._lane_bits:
            return self._lane
        lanes: Array = (packed >> (64 - self._lane_bits)).astype(self._lane.dtype)
        lanes += self._first_lane
        return lanes

    def _scores(self, key: Array) -> Array:
        return (_flipped(key) if self._has_negatives else key).view(np.float64)


def _flipped(bits: Array) -> Array:
    """Negative floats run backwards as integers. This turns them round, and back again."""
    flipped: Array = bits >> 63
    flipped &= _BELOW_THE_SIGN
    flipped ^= bits
    return flipped
