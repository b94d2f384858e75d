"""The order of scores within lanes.

NumPy sorts plain integers five times as fast as it finds their order. So each row becomes one
integer that holds its lane, the leading bits of its score, and its place.
"""

from __future__ import annotations

import numpy as np

from hitmiss.metrics.arrays import Array

_BELOW_THE_SIGN = (1 << 63) - 1


def order(lane: Array, score: Array) -> tuple[Array, Array, Array]:
    """The places of the rows by lane and then score, and their lanes and scores in that order."""
    bits = score.view(np.int64)
    if bits.min() >= 0:
        places, lane, bits = _order(lane, bits)
        return places, lane, bits.view(np.float64)
    places, lane, bits = _order(lane, _flipped(bits))
    return places, lane, _flipped(bits).view(np.float64)


def _flipped(bits: Array) -> Array:
    """Negative floats run backwards as integers. This turns them round, and back again."""
    flipped: Array = bits >> 63
    flipped &= _BELOW_THE_SIGN
    flipped ^= bits
    return flipped


def _order(lane: Array, key: Array) -> tuple[Array, Array, Array]:
    low, first_lane = key.min(), lane.min()
    key_bits = (int(key.max()) - int(low)).bit_length()
    lane_bits, place_bits = int(lane.max() - first_lane).bit_length(), (len(key) - 1).bit_length()
    lost = max(lane_bits + key_bits + place_bits - 64, 0)

    packed = (key - low).view(np.uint64)
    packed >>= lost
    packed <<= place_bits
    packed |= np.arange(len(key), dtype=np.uint32)
    if lane_bits:
        packed |= np.left_shift(
            lane - first_lane, 64 - lane_bits, dtype=np.uint64, casting="unsafe"
        )
    packed.sort()

    last_place = np.uint64((1 << place_bits) - 1)
    places = (packed & last_place).view(np.int64)
    key = key.take(places, mode="wrap")  # which never happens, and is quicker than a check
    if lane_bits:
        lane = (packed >> (64 - lane_bits)).astype(lane.dtype) + first_lane
    if lost and len(falls := np.flatnonzero((key[1:] < key[:-1]) & (lane[1:] == lane[:-1]))):
        # These differ only in the bits that were lost. Each stretch of them is a lane to sort.
        leads = np.unique(packed[falls] & ~last_place)
        starts = packed.searchsorted(leads)
        lengths = packed.searchsorted(leads | last_place, "right") - starts
        stretch = np.arange(len(leads)).repeat(lengths)
        at = np.arange(len(stretch)) + (starts - lengths.cumsum() + lengths)[stretch]
        again = at[_order(stretch, (key[at] - low) & ((1 << lost) - 1))[0]]
        places[at], key[at] = places[again], key[again]
    return places, lane, key
