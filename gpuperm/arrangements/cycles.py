"""Cyclic shifts of each series, which keep nearly all of its neighbours in time together."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuperm.arrangements.enumeration import Enumeration
from gpuperm.arrangements.permutations import Permutations
from gpuperm.arrangements.scheme import Cost
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream
from gpuperm.layouts.layout import Layout
from gpuperm.layouts.partition import Partition


@dataclass(frozen=True, eq=False)
class SeriesLayout(Layout):
    """Each series is a run of positions, in time order."""

    segments: Segments

    @property
    def is_even(self) -> bool:
        return True

    @cached_property
    def orbits(self) -> Partition:
        return Partition(self.segments.index_at)


class Cycles(Permutations):
    """Each series is shifted by its own number of steps."""

    def __init__(self, series: Partition) -> None:
        self.segments = series.segments
        super().__init__(SeriesLayout(series.order, self.segments))
        self.cost = Cost(1.5, 24) * self.layout.size
        self._lengths = series.sizes.astype(np.uint32)
        self._times = self.segments.place_at.astype(np.uint32)

    def permutations(self, backend: Backend, source: Stream | Enumeration) -> Array:
        if isinstance(source, Stream):
            steps = backend.draws(source, self._lengths)
        else:
            place_values = backend.constant(backend.once(_place_values, self._lengths))
            steps = source.ranks(backend.xp)[:, None] // place_values % backend.constant(self._lengths)
        steps = steps.astype(np.uint32)
        if len(self.segments) > 1:
            steps = steps.take(backend.constant(self.segments.index_at), axis=1)
        return backend.cycled(backend.constant(self._times), steps, self.segments)

    def log_count(self) -> float:
        return float(np.log(self._lengths).sum())

    def count(self) -> int:
        return math.prod(self._lengths.tolist())


def _place_values(lengths: np.ndarray) -> np.ndarray:
    return np.r_[1, lengths[:-1].astype(np.int64).cumprod()]
