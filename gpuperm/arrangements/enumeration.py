"""Exact tests: every arrangement has a rank, and any range of ranks can be decoded at once."""

import math
from dataclasses import dataclass
from itertools import count

import numpy as np

from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, ArrayModule
from gpuperm.backends.segments import Segments

GOLDEN_MILLIONTHS = 618_034


@dataclass(frozen=True)
class Enumeration:
    """Arrangements `first` to `first + count - 1` of `total`."""

    total: int
    first: int
    count: int
    digit: tuple[int, int] | None = None
    """(place value, base), for one of several schemes that are enumerated together."""

    def ranks(self, xp: ArrayModule) -> Array:
        """Steps of about 0.618 of the total visit every rank, and make any prefix a fair sample."""
        step = next(s for s in count(self.total * GOLDEN_MILLIONTHS // 10**6 + 1) if math.gcd(s, self.total) == 1)
        ranks = xp.arange(self.count, dtype=np.int64)
        ranks *= step
        ranks += self.first * step % self.total
        if self.total.bit_count() == 1:
            ranks &= self.total - 1
        else:
            ranks %= self.total
        if self.digit is None:
            return ranks
        place_value, base = self.digit
        return ranks // place_value % base


@dataclass(frozen=True)
class _Choice:
    """Where one label goes, among the places of its segment that are still open."""

    label: int
    ways: int
    binomials: np.ndarray
    """[i, c] is C(c, i + 1)."""


class Assignments:
    """The distinct reorderings of `labels` within segments, by the combinatorial number system."""

    def __init__(self, segments: Segments, labels: np.ndarray) -> None:
        self.background = labels.astype(np.min_scalar_type(labels.max()))
        self.choices: dict[int, list[_Choice]] = {}
        varies = labels != labels[segments.start_at]
        for segment in np.unique(segments.index_at[varies]):
            start, stop = segments.bounds[segment : segment + 2].tolist()
            distinct, counts = np.unique(labels[start:stop], return_counts=True)
            *placed, commonest = counts.argsort(kind="stable")
            self.background[start:stop] = distinct[commonest]
            self.choices[start], still_open = [], stop - start
            for which in placed:
                self.choices[start].append(_choice(int(distinct[which]), still_open, int(counts[which])))
                still_open -= int(counts[which])

    def decode(self, backend: Backend, source: Enumeration) -> Array:
        """(arrangements, positions): the label at each position."""
        xp = backend.xp
        size = len(self.background)
        ranks = source.ranks(xp)
        labels = xp.tile(backend.constant(self.background), source.count)
        row_starts = xp.arange(0, labels.size, size)
        for start, choices in self.choices.items():
            places = xp.empty((0, source.count), dtype=np.int32)
            placed = []
            for choice in choices[::-1]:
                quotient = ranks // choice.ways
                chosen = _combination(backend, ranks - quotient * choice.ways, choice)
                for place in chosen:  # later labels counted only the places that these left open
                    places += places >= place
                places = xp.concatenate([places, chosen])
                ranks = quotient
                placed += [choice.label] * len(chosen)
            for place, label in zip(places, placed, strict=True):
                labels[row_starts + (place + start)] = label
        return labels.reshape(source.count, size)


def _choice(label: int, places: int, count: int) -> _Choice:
    binomials = np.zeros((count, places), dtype=np.int64)
    binomials[0] = np.arange(places)
    for i in range(1, count):
        binomials[i, 1:] = binomials[i - 1, :-1].cumsum()
    return _Choice(label, math.comb(places, count), binomials)


def _combination(backend: Backend, ranks: Array, choice: _Choice) -> Array:
    """(count, arrangements): the chosen places, ascending."""
    xp = backend.xp
    binomials = backend.constant(choice.binomials)
    chosen = xp.empty((len(binomials), len(ranks)), dtype=np.int32)
    for i in range(len(binomials) - 1, 0, -1):
        chosen[i] = place = xp.searchsorted(binomials[i], ranks, side="right") - 1
        ranks -= binomials[i].take(place)
    chosen[0] = ranks
    return chosen
