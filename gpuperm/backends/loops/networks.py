"""Sorts the columns of words that lie in rows of eight, with a bitonic network (Batcher 1968).

A network makes the same comparisons whatever the data, so one instruction serves all the columns. Eight rows at a time
go through three of its stages in registers. Every comparison puts the lesser word in the earlier row, so
rows past the end can all be one row of the greatest word, which never moves.
"""

from typing import Any

import numpy as np

from gpuperm.backends.arrays import Array
from gpuperm.backends.loops.common import loop, step
from gpuperm.backends.loops.vectors import in_order, load, repeated, store

Four = tuple[Any, Any, Any, Any]

LANES = 8
NO_END = 2**63 - 1
"""As a constant `stop`, it lets the compiler drop the test for rows past the end."""
GREATEST = np.uint32(2**32 - 1)


@loop
def sort_columns(words: Array, start: int, stop: int) -> None:
    """Only these rows are sorted, but the array must have one more after them."""
    following = load(LANES, words, LANES * stop)
    store(words, LANES * stop, repeated(LANES, GREATEST))
    for first in range(start, stop, 8):
        lower = _places(first, 1, stop)
        upper = _places(first + 4, 1, stop)
        _exchange(words, lower, upper, _sorted(_read(words, lower)), _reversed(_sorted(_read(words, upper))))
    half = 8
    while half < stop - start:
        run = half >> 2
        _split_in_eight(words, start, stop, run, True)
        while run > 1:
            run = max(run >> 3, 1)
            _split_in_eight(words, start, stop, run, False)
        half *= 2
    store(words, LANES * stop, following)


@step
def _split_in_eight(words: Array, start: int, stop: int, run: int, is_merge: bool) -> None:
    """Afterwards no word of a run is above any of the next run in its block. A merge begins from sorted halves."""
    for block in range(start, stop, 8 * run):
        if block + 8 * run <= stop:
            _split_block(words, block, NO_END, run, is_merge)
        else:
            _split_block(words, block, stop, run, is_merge)


@step
def _split_block(words: Array, start: int, stop: int, run: int, is_merge: bool) -> None:
    for offset in range(run):
        lower = _places(start + offset, run, stop)
        upper = _places(start + 4 * run + (run - 1 - offset if is_merge else offset), run, stop)
        second = _read(words, upper)
        _exchange(words, lower, upper, _read(words, lower), _reversed(second) if is_merge else second)


@step
def _exchange(words: Array, lower: Four, upper: Four, first: Four, second: Four) -> None:
    """Three stages: the lesser of each pair go to the `lower` places in order, and the greater to the `upper`."""
    a, e = in_order(first[0], second[0])
    b, f = in_order(first[1], second[1])
    c, g = in_order(first[2], second[2])
    d, h = in_order(first[3], second[3])
    _write(words, lower, _merged((a, b, c, d)))
    _write(words, upper, _merged((e, f, g, h)))


@step
def _places(first: int, stride: int, stop: int) -> Four:
    return (
        LANES * min(first, stop),
        LANES * min(first + stride, stop),
        LANES * min(first + 2 * stride, stop),
        LANES * min(first + 3 * stride, stop),
    )


@step
def _read(words: Array, places: Four) -> Four:
    a, b, c, d = places
    return load(LANES, words, a), load(LANES, words, b), load(LANES, words, c), load(LANES, words, d)


@step
def _write(words: Array, places: Four, rows: Four) -> None:
    store(words, places[0], rows[0])
    store(words, places[1], rows[1])
    store(words, places[2], rows[2])
    store(words, places[3], rows[3])


@step
def _reversed(rows: Four) -> Four:
    return rows[3], rows[2], rows[1], rows[0]


@step
def _merged(rows: Four) -> Four:
    """Sorts four that rise and then fall, or are a rotation of such."""
    a, c = in_order(rows[0], rows[2])
    b, d = in_order(rows[1], rows[3])
    return in_order(a, b) + in_order(c, d)


@step
def _sorted(rows: Four) -> Four:
    a, b = in_order(rows[0], rows[1])
    d, c = in_order(rows[2], rows[3])
    return _merged((a, b, c, d))
