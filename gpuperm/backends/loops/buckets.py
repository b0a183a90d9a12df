"""The argsort of long rows. Keys are dealt into buckets by their leading bits, and eight buckets are sorted at once.

Bucket b is column b % 8 of a band of rows, which is as deep as its fullest bucket.
"""

from typing import Any

import numpy as np

from gpuperm.backends.arrays import Array, ceil_div
from gpuperm.backends.loops.common import GAMMA, U, aligned, loop, offset_of, step
from gpuperm.backends.loops.keys import fill, settle_last
from gpuperm.backends.loops.networks import GREATEST, LANES, sort_columns
from gpuperm.backends.loops.vectors import load, low_halves, store
from gpuperm.backends.plain import Backend
from gpuperm.backends.segments import Segments

BUCKET = 224
"""The most keys that a bucket holds on average."""


def sort_in_buckets(cpu: Backend, seeds: Array, segments: Segments, key_bits: int, order: Array) -> None:
    keys = aligned(64 * ceil_div(segments.total, 64 * LANES), LANES, np.uint32).ravel()
    steps = np.arange(LANES, dtype=np.uint64) * GAMMA
    _across_buckets(seeds, segments.bounds, *cpu.once(_buckets, segments), steps, key_bits, keys, order)


def _buckets(segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """The leading bits that tell each segment's buckets apart, and the number of buckets before it."""
    bits = np.ceil(np.log2(segments.sizes.clip(min=BUCKET) / BUCKET)).astype(np.int64)
    return bits, np.concatenate([[0], (1 << bits).cumsum()])


@loop
def _across_buckets(
    seeds: Array, bounds: Array, bits: Array, firsts: Array, steps: Array, key_bits: int, keys: Array, order: Array
) -> None:
    n_bands = (firsts[-1] + LANES - 1) // LANES
    sizes = np.empty(LANES * n_bands, np.uint32)
    cursors = np.empty(LANES * n_bands, np.uint64)
    tops = np.empty(n_bands + 1, np.int64)
    for resample in range(len(seeds)):
        for top in range(0, len(keys) // LANES, 64):
            fill(keys, top, load(LANES, steps, 0) + (seeds[resample] + offset_of(0, LANES * top // 64)), key_bits)
        _count(keys, bounds, bits, firsts, sizes)
        tops[0] = 0
        deepest = 1
        for band in range(n_bands):
            depth = 0
            for lane in range(LANES):
                cursors[LANES * band + lane] = LANES * tops[band] + lane
                depth = max(depth, sizes[LANES * band + lane])
            tops[band + 1] = tops[band] + depth
            deepest = max(deepest, depth)
        dealt = np.empty(LANES * tops[-1], np.uint64)
        _deal(keys, bounds, bits, firsts, cursors, dealt)
        words = np.empty(LANES * (deepest + 1), np.uint32)
        _sort_bands(seeds[resample], key_bits, dealt, sizes, tops, words, order[resample])


@loop
def _count(keys: Array, bounds: Array, bits: Array, firsts: Array, sizes: Array) -> None:
    for bucket in range(len(sizes)):
        sizes[bucket] = 0
    for segment in range(len(bits)):
        first = U(firsts[segment])
        shift = U(32 - bits[segment])
        for position in range(U(bounds[segment]), U(bounds[segment + 1])):
            sizes[first + (_key_at(keys, position) >> shift)] += 1


@loop
def _deal(keys: Array, bounds: Array, bits: Array, firsts: Array, cursors: Array, dealt: Array) -> None:
    """An entry has a key's position in its high half, and in its low half the bits that follow its bucket's."""
    for place in range(len(dealt)):
        dealt[place] = GREATEST
    for segment in range(len(bits)):
        first = U(firsts[segment])
        shift = U(bits[segment])
        for position in range(U(bounds[segment]), U(bounds[segment + 1])):
            shifted = _key_at(keys, position) << shift
            bucket = first + (shifted >> U(32))
            place = cursors[bucket]
            cursors[bucket] = place + U(LANES)
            dealt[place] = position << U(32) | shifted & GREATEST


@loop
def _sort_bands(
    seed: Array, key_bits: int, dealt: Array, sizes: Array, tops: Array, words: Array, found: Array
) -> None:
    """An index is a row of the band, so the empty rows of a bucket sort last."""
    index_bits = 0
    while len(words) > LANES << index_bits:
        index_bits += 1
    mask = U((1 << index_bits) - 1)
    start = U(0)
    for band in range(len(tops) - 1):
        top = tops[band]
        for row in range(tops[band + 1] - top):
            store(words, LANES * row, low_halves(load(LANES, dealt, LANES * (top + row))) & ~mask | row)
        sort_columns(words, 0, tops[band + 1] - top)
        for lane in range(LANES):
            size = U(sizes[LANES * band + lane])
            column = U(LANES * top + lane)
            for row in range(size):
                found[start + row] = dealt[column + U(LANES) * (words[U(LANES) * row + U(lane)] & mask)] >> U(32)
            for row in range(U(1), size):
                place = U(LANES) * row + U(lane)
                if words[place] ^ words[place - U(LANES)] <= mask:
                    known = min(key_bits, 32 - index_bits)
                    settle_last(seed, known, mask, words[lane::LANES], found[start : start + row + U(1)])
            start += size


@step
def _key_at(keys: Array, position: Any) -> Any:
    """Eight neighbouring words of the stream fill the eight columns."""
    word = position // U(64)
    row = word // U(LANES) * U(64) + position % U(64)
    return U(keys[U(LANES) * row + word % U(LANES)])
