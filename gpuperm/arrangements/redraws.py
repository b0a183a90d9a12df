"""Draws with replacement, for the bootstrap."""

from dataclasses import dataclass, replace

import numpy as np

from gpuperm.arrangements.scheme import Cost, Scheme
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, beside, module_of
from gpuperm.backends.plain import FEW_COLUMNS
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream

DRAW = Cost(3, 48)
LOST_POSITIONS = 2**32
"""The branch of the stream that the bootknife uses, beyond any that other schemes take."""
STORED_DRAW = Cost(0, 0, more_on_gpu=24)
"""For statistics that need the drawn positions. A kernel that only sums them stores none."""


class Redraws(Scheme):
    """Every position is redrawn from its own segment."""

    def __init__(self, segments: Segments) -> None:
        self.segments = segments
        self.cost = replace(DRAW, more_on_gpu=-DRAW.bytes) * segments.total

    def batch(self, backend: Backend, source: Stream) -> "Redrawn":
        return Redrawn(self.segments, backend, source)


class Redrawn:
    """A batch of draws with replacement."""

    def __init__(self, segments: Segments, backend: Backend, stream: Stream) -> None:
        self.segments = segments
        self.backend = backend
        self.stream = stream

    def positions(self) -> Array:
        return self.backend.redraw(self.stream, self.segments)

    def sums(self, values: Array) -> Array:
        """(columns, resamples), of (columns, positions) values."""
        if len(values) <= FEW_COLUMNS:
            return self.backend.drawn_sums(self.stream, self.segments, self.backend.constant(values))
        return self._counted_sums(values)

    def _counted_sums(self, values: Array) -> Array:
        return self.backend.constant(values).dot(self.backend.count_rows(self.positions()).T)


class Bootknife(Redraws):
    """Each segment first loses one position at random (Hesterberg 2004).

    Drawing m from m loses 1/m of the variance, which is half of it for pairs. This restores it.
    """

    def __init__(self, segments: Segments) -> None:
        super().__init__(segments)
        self.cost = DRAW * (2 * segments.total)
        self.sizes = segments.sizes.astype(np.uint32)
        self.remaining = np.maximum(segments.size_at, 2) - np.uint32(1)

    def batch(self, backend: Backend, source: Stream) -> "Knifed":
        return Knifed(self, backend, source)


class Knifed(Redrawn):
    """A batch of draws that each avoid their segment's lost position."""

    def __init__(self, scheme: Bootknife, backend: Backend, stream: Stream) -> None:
        super().__init__(scheme.segments, backend, stream)
        self.scheme = scheme

    def positions(self) -> Array:
        constant = self.backend.constant
        lost = self.backend.draws(self.stream.fork(LOST_POSITIONS), self.scheme.sizes)
        drawn = self.backend.draws(self.stream, self.scheme.remaining)
        steps = (lost.astype(np.uint32) + np.uint32(1)).take(constant(self.segments.index_at), axis=1)
        return self.backend.cycled(drawn.astype(np.uint32), steps, self.segments)

    def sums(self, values: Array) -> Array:
        if len(values) > FEW_COLUMNS:
            return self._counted_sums(values)
        placed = self.backend.constant(values)
        return self.backend.moved_sums(self.positions(), self.backend.once(self.backend.xp.ones_like, placed), placed)


class Blocks(Redraws):
    """Each segment is a series, and is made anew from blocks of itself that may wrap round its end."""

    def __init__(self, segments: Segments, length: int) -> None:
        super().__init__(segments)
        self.steps = (segments.place_at % length).astype(np.uint32)
        """Of each position, from the start of its block."""
        self.block_at = (self.steps == 0).cumsum() - 1
        firsts = np.flatnonzero(self.steps == 0)
        self.lengths = np.diff(firsts, append=segments.total)
        self.sizes = segments.size_at[firsts]
        self.starts = segments.start_at[firsts].astype(np.int64)
        self.cost = DRAW * (3 * len(firsts))

    def batch(self, backend: Backend, source: Stream) -> "Blocked":
        return Blocked(self, backend, source)


class Blocked(Redrawn):
    """A batch of blocks, each given by where in its series it starts."""

    def __init__(self, scheme: Blocks, backend: Backend, stream: Stream) -> None:
        super().__init__(scheme.segments, backend, stream)
        self.scheme = scheme

    def positions(self) -> Array:
        constant = self.backend.constant
        firsts = self.backend.draws(self.stream, self.scheme.sizes).astype(np.uint32)
        at_positions = firsts.take(constant(self.scheme.block_at), axis=1)
        return self.backend.cycled(at_positions, constant(self.scheme.steps), self.segments)

    def sums(self, values: Array) -> Array:
        constant = self.backend.constant
        running = constant(self.backend.once(_running_totals, self.segments, values))
        firsts = self.backend.draws(self.stream, self.scheme.sizes) + 2 * constant(self.scheme.starts)
        ends = firsts + constant(self.scheme.lengths)
        return self.backend.xp.stack([(own.take(ends) - own.take(firsts)).sum(axis=1) for own in running])


def _running_totals(segments: Segments, values: Array) -> Array:
    """From 0, along each series listed twice over. A block's sum is then the difference of two."""
    xp = module_of(values)
    twice = np.tile(np.arange(segments.total), 2)[np.tile(segments.index_at, 2).argsort(kind="stable")]
    return xp.hstack([xp.zeros((len(values), 1)), values.take(beside(values, twice), axis=1).cumsum(axis=1)])


class Picks(Scheme):
    """One position from each segment."""

    def __init__(self, segments: Segments) -> None:
        self.starts = segments.bounds[:-1]
        self.sizes = segments.sizes.astype(np.uint32)
        self.cost = DRAW * len(segments)

    def batch(self, backend: Backend, source: Stream) -> "Chosen":
        return Chosen(backend, backend.draws(source, self.sizes) + backend.constant(self.starts))


class Jackknife(Scheme):
    """Resample b leaves out position b."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.cost = Cost(1, 16) * size

    def batch(self, backend: Backend, source: Stream) -> "Chosen":
        kept = backend.xp.arange(self.size - 1)
        return Chosen(backend, kept + (kept >= backend.xp.arange(source.first, source.first + source.count)[:, None]))


@dataclass(frozen=True)
class Chosen:
    """A batch that is no more than its positions."""

    backend: Backend
    positions: Array
    """A row for each resample."""
