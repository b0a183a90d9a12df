"""Keys as 32-bit words in rows of eight, and their order where the bits in those words tie."""

from typing import Any

import numpy as np

from gpuperm.backends.arrays import Array
from gpuperm.backends.loops.common import NEXT_PLANE, U, loop, mix, offset_of, step
from gpuperm.backends.loops.networks import LANES
from gpuperm.backends.loops.vectors import load, low_halves, repeated, store


@loop
def fill(words: Array, top: int, states: Any, key_bits: int) -> None:
    """Gives 64 rows the leading bits of the keys in one word of the stream for each column."""
    for bit in range(32 - key_bits):
        store(words, LANES * (top + bit), repeated(LANES, np.uint32(0)))
        store(words, LANES * (top + bit + 32), repeated(LANES, np.uint32(0)))
    for plane in range(key_bits):
        bits = mix(states + U(plane) * NEXT_PLANE)
        store(words, LANES * (top + 31 - plane), low_halves(bits))
        store(words, LANES * (top + 63 - plane), low_halves(bits >> 32))
    _swap_corners(words, top, 16, 0x0000FFFF)
    _swap_corners(words, top, 8, 0x00FF00FF)
    _swap_corners(words, top, 4, 0x0F0F0F0F)
    _swap_corners(words, top, 2, 0x33333333)
    _swap_corners(words, top, 1, 0x55555555)


@step
def _swap_corners(words: Array, top: int, distance: int, keep: int) -> None:
    """One stage of turning 32 x 32 bit matrices upright (Warren, Hacker's Delight)."""
    for pair in range(32):
        place = LANES * (top + pair + (pair & -distance))
        upper = load(LANES, words, place)
        lower = load(LANES, words, place + LANES * distance)
        swapped = ((upper >> distance) ^ lower) & keep
        store(words, place, upper ^ (swapped << distance))
        store(words, place + LANES * distance, lower ^ swapped)


@loop
def settle_last(seed: Array, first_plane: int, mask: Any, words: Array, found: Array) -> None:
    """Moves the last position found up past those whose packed bits it shares, as their later planes decide."""
    place = len(found) - 1
    while place and U(words[place] ^ words[place - 1]) <= mask:
        if not _precedes(seed, first_plane, found[place], found[place - 1]):
            break
        found[place], found[place - 1] = found[place - 1], found[place]
        place -= 1


@step
def _precedes(seed: Array, first_plane: int, first: int, second: int) -> bool:
    for plane in range(first_plane, 64):
        bit1 = mix(seed + offset_of(plane, first // 64)) >> U(first % 64) & U(1)
        bit2 = mix(seed + offset_of(plane, second // 64)) >> U(second % 64) & U(1)
        if bit1 != bit2:
            return bool(bit2)
    return first < second
