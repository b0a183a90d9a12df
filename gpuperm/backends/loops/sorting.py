"""A segmented argsort as NumPy's own sort of words that pack (segment, leading key bits, index)."""

from dataclasses import dataclass

import numpy as np

from gpuperm.backends.arrays import Array, ceil_div
from gpuperm.backends.loops.common import GAMMA, NEXT_PLANE, U, aligned, loop, mix, offset_of, step
from gpuperm.backends.plain import Backend, in_parts
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream

LANES = 64
"""Words whose planes are turned upright side by side."""
MOST_KEY_BITS = 32
SPARE_BITS = 14
"""Key bits beyond those of the index, past which ties are too rare to be worth more planes."""
LONGEST_PIECE = 2**14
"""Positions of several segments that are sorted as one row."""


@dataclass(frozen=True)
class _Piece:
    """Some neighbouring segments, and how their keys are packed. Narrow words sort three times as fast as wide ones."""

    start: int
    start_at: np.ndarray
    key_bits: int
    index_bits: int
    frame: np.ndarray
    """The words without their keys, as [position % 32, position // 32], from the first word of planes that it touches.

    Positions that are not its own sort last.
    """

    @classmethod
    def of(cls, segments: Segments, start: int) -> "_Piece":
        segment_bits, index_bits = segments.place_bits
        dtype = np.dtype(np.uint32 if segments.fits_32_bits else np.uint64)
        key_bits = min(8 * dtype.itemsize - segment_bits - index_bits, index_bits + SPARE_BITS, MOST_KEY_BITS)
        own = slice(start % 64, start % 64 + segments.total)
        frame = np.full(32 * ceil_div(own.stop, 32), 256**dtype.itemsize - 1, dtype)
        frame[own] = segments.place_at
        frame[own] |= segments.index_at.astype(dtype) << (key_bits + index_bits)
        return cls(
            start, segments.start_at + start, key_bits, index_bits, np.ascontiguousarray(frame.reshape(-1, 32).T)
        )


def _pieces(segments: Segments) -> list[_Piece]:
    """Only a segment that is too long for narrow words by itself gets wide ones."""
    pieces = []
    first = 0
    while first < len(segments):
        start = int(segments.bounds[first])
        count = max(int(np.searchsorted(segments.bounds, start + LONGEST_PIECE, side="right")) - 1 - first, 1)
        while not (own := Segments(segments.sizes[first : first + count])).fits_32_bits and count > 1:
            count //= 2
        pieces.append(_Piece.of(own, start))
        first += count
    return pieces


def argsort(cpu: Backend, stream: Stream, segments: Segments, *, wide: bool) -> Array:
    """`wide` says whether it may need words of 64 bits, so that those are checked too."""
    seeds = stream.seeds(np)
    order = np.empty((stream.count, segments.total), dtype=np.intp)
    planes = aligned(33, LANES, np.uint64)
    for piece in cpu.once(_pieces, segments):
        bits = (piece.key_bits, piece.index_bits)
        for part in in_parts(stream.count, len(piece.start_at), cpu.sorted_values):
            words = aligned(part.stop - part.start, piece.frame.size, piece.frame.dtype)
            _pack(seeds[part], piece.start // 64, *bits, piece.frame, planes, planes.view(np.uint32), words)
            words.sort(axis=1)
            _unpack(seeds[part], piece.start, *bits, piece.start_at, words, order[part])
    return order


def arranged(cpu: Backend, unit_order: Array, starts: Array, unit_at: Array) -> Array:
    sources = np.empty((len(unit_order), unit_at.shape[1]), dtype=np.intp)
    moves = np.zeros(len(starts) + 1, dtype=np.intp)
    _arrange(np.ascontiguousarray(unit_order, np.intp), starts, unit_at, moves, sources)
    return sources


@loop
def _pack(
    seeds: Array,
    first_word: int,
    key_bits: int,
    index_bits: int,
    frame: Array,
    planes: Array,
    halves: Array,
    words: Array,
) -> None:
    """`planes` has a row for each of 32 planes and one for their states. `halves` is the same memory."""
    n_halves = frame.shape[1]
    n_words = (n_halves + 1) // 2
    span = min(n_words, LANES)
    together = LANES // span
    states = planes[32]
    for first in range(0, len(seeds), together):
        n_rows = min(together, len(seeds) - first)
        for base in range(0, n_words, span):
            for row in range(n_rows):
                for word in range(span):
                    states[row * span + word] = seeds[first + row] + U(first_word + base + word + 1) * GAMMA
            for bit in range(32):
                plane = planes[bit]
                offset = U(key_bits - 1 - bit) * NEXT_PLANE
                if bit < key_bits:
                    for lane in range(LANES):
                        plane[lane] = mix(states[lane] + offset)
                else:
                    for lane in range(LANES):
                        plane[lane] = 0
            _transpose(planes)
            length = U(min(2 * span, n_halves - 2 * base))
            for row in range(n_rows):
                packed = words[first + row]
                for place in range(32):
                    source = U(2 * row * span)
                    target = U(place * n_halves + 2 * base)
                    for half in range(length):
                        key = U(halves[place, source + half]) << U(index_bits)
                        packed[target + half] = key | U(frame[place, U(2 * base) + half])


@step
def _transpose(planes: Array) -> None:
    """Of the 32 x 32 bit matrices that have a row in each half of each lane (Warren, Hacker's Delight)."""
    distance = 16
    keep = U(0x0000FFFF0000FFFF)
    while distance:
        for pair in range(16):
            # Were the rows to step evenly, the compiler would take them to overlap, and not vectorise.
            row = pair + (pair & -distance)
            upper = planes[row]
            lower = planes[row + distance]
            for lane in range(LANES):
                swapped = ((upper[lane] >> U(distance)) ^ lower[lane]) & keep
                lower[lane] ^= swapped
                upper[lane] ^= swapped << U(distance)
        distance >>= 1
        keep ^= keep << U(distance)


@loop
def _unpack(
    seeds: Array, start: int, key_bits: int, index_bits: int, start_at: Array, words: Array, order: Array
) -> None:
    """Neighbours whose packed bits agree are put in order by insertion, from their later planes."""
    index_mask = (U(1) << U(index_bits)) - U(1)
    size = len(start_at)
    for row in range(len(seeds)):
        packed = words[row]
        found = order[row, start : start + size]
        for rank in range(size):
            found[rank] = np.intp(packed[rank] & index_mask) + start_at[rank]
        for block in range(1, size, 128):
            ranks = range(U(block), U(min(block + 128, size)))
            n_ties = 0
            for rank in ranks:
                n_ties += (packed[rank] ^ packed[rank - U(1)]) <= index_mask
            if not n_ties:
                continue
            for rank in range(block, min(block + 128, size)):
                place = rank
                while place and (packed[place] ^ packed[place - 1]) <= index_mask:
                    if not _precedes(seeds[row], key_bits, found[place], found[place - 1]):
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
