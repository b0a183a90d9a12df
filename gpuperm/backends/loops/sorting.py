"""A segmented argsort of 32-bit words, each of which packs a key's leading bits over an index."""

from typing import Any

import numpy as np

from gpuperm.backends.arrays import Array
from gpuperm.backends.loops.buckets import sort_in_buckets
from gpuperm.backends.loops.common import U, aligned, loop, offset_of, step
from gpuperm.backends.loops.keys import fill, settle_last
from gpuperm.backends.loops.networks import LANES, sort_columns
from gpuperm.backends.loops.vectors import any_at_most, load, store
from gpuperm.backends.plain import Backend
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream

MOST_KEY_BITS = 32
SPARE_BITS = 10
"""Key bits beyond those of the index, past which ties are too rare to be worth more planes."""
PIECE = 512
"""Short segments are packed about this many positions at a time."""


def argsort(cpu: Backend, stream: Stream, segments: Segments, *, in_buckets: bool) -> Array:
    order = np.empty((stream.count, segments.total), dtype=np.intp)
    key_bits = min(segments.largest.bit_length() + SPARE_BITS, MOST_KEY_BITS)
    sort = sort_in_buckets if in_buckets else _sort_side_by_side
    sort(cpu, stream.seeds(np), segments, key_bits, order)
    return order


def arranged(cpu: Backend, unit_order: Array, starts: Array, unit_at: Array) -> Array:
    sources = np.empty((len(unit_order), unit_at.shape[1]), dtype=np.intp)
    moves = np.zeros(len(starts) + 1, dtype=np.intp)
    _arrange(np.ascontiguousarray(unit_order, np.intp), starts, unit_at, moves, sources)
    return sources


def _sort_side_by_side(cpu: Backend, seeds: Array, segments: Segments, key_bits: int, order: Array) -> None:
    pieces, longest = cpu.once(_pieces, segments)
    index_bits = (longest - 1).bit_length()
    # A piece may begin and end within a word of the stream, and the network needs one row after it.
    words = aligned(63 + longest + 64, LANES, np.uint32).ravel()
    padded = np.concatenate([seeds, np.zeros(LANES, np.uint64)])
    mask = U((1 << index_bits) - 1)
    _across_resamples(padded, segments.bounds, pieces, min(key_bits, 32 - index_bits), mask, words, order)


def _pieces(segments: Segments) -> tuple[np.ndarray, int]:
    """The segments at which pieces begin and end, and the length of the longest."""
    pieces = np.flatnonzero(np.diff(segments.bounds[:-1] // PIECE, prepend=-1, append=-1))
    return pieces, int(np.diff(segments.bounds[pieces]).max())


@loop
def _across_resamples(
    seeds: Array, bounds: Array, pieces: Array, key_bits: int, mask: Any, words: Array, order: Array
) -> None:
    """Eight resamples are the columns. Row 0 is position `origin`, and an index counts from the piece's start."""
    for first in range(0, len(order), LANES):
        lanes = min(len(order) - first, LANES)
        for piece in range(len(pieces) - 1):
            start = bounds[pieces[piece]]
            stop = bounds[pieces[piece + 1]]
            origin = start - start % 64
            for word in range(start // 64, (stop + 63) // 64):
                fill(words, 64 * word - origin, load(LANES, seeds, first) + offset_of(0, word), key_bits)
            for row in range(start - origin, stop - origin):
                store(words, LANES * row, load(LANES, words, LANES * row) | (row + origin - start))
            for segment in range(pieces[piece], pieces[piece + 1]):
                sort_columns(words, bounds[segment] - origin, bounds[segment + 1] - origin)
            for lane in range(lanes):
                for position in range(U(start), U(stop)):
                    packed = words[U(LANES) * (position - U(origin)) + U(lane)]
                    order[first + lane, position] = np.intp(packed & mask) + start
            for segment in range(pieces[piece], pieces[piece + 1]):
                top = bounds[segment] - origin
                for row in range(top + 1, bounds[segment + 1] - origin):
                    if not _has_tie(words, row, mask):
                        continue
                    for lane in range(lanes):
                        found = order[first + lane, origin + top : origin + row + 1]
                        settle_last(seeds[first + lane], key_bits, mask, words[LANES * top + lane :: LANES], found)


@step
def _has_tie(words: Array, row: int, mask: Any) -> bool:
    """With the row before, in any column."""
    return any_at_most(load(LANES, words, LANES * row) ^ load(LANES, words, LANES * (row - 1)), mask)


@loop
def _arrange(unit_order: Array, starts: Array, unit_at: Array, moves: Array, sources: Array) -> None:
    for row in range(len(unit_order)):
        for unit in range(len(starts)):
            moves[unit] = starts[U(unit_order[row, unit])] - starts[unit]
        for position in range(unit_at.shape[1]):
            source = position
            for level in range(len(unit_at)):
                source += moves[U(unit_at[level, position])]
            sources[row, position] = source
