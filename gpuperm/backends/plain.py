"""The primitives in plain array code. Each back end speeds some up, and is checked against these."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import scipy

from gpuperm.backends import bits, inversions, maps, metrics
from gpuperm.backends.arrays import Array, ArrayModule, ceil_div, moved_to, to_host
from gpuperm.backends.maps import Graph
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream, halves, key_bytes, mix, steps
from gpuperm.backends.unfinished import Comparison, Tallied, Unfinished
from gpuperm.limits import memory_limit

T = TypeVar("T")
Cache = dict[tuple[object, ...], tuple[object, Any]]

DEFAULT_MEMORY = 2**29
FEW_COLUMNS = 4
"""Up to this many columns are summed straight from indices; more go through a GEMM."""
MASKED_COLUMNS = 16
"""The same for masks, whose sums are look-ups."""
PLAIN_VALUES = 2**18
"""The plain primitives work on about this many values at a time, since each takes tens of bytes."""


class Backend:
    """One run's view of an array module. It lives as long as the run, and so do its caches."""

    name = "numpy"
    batch_bytes = 2**25
    """The most working memory that a batch gains from."""
    cached_bytes = 2**22
    """A batch keeps within this, so as to stay in cache, unless it would then be too short to be efficient."""
    batch_work = 2e8
    """The most work in a batch, in CPU nanoseconds, so that an interrupt is noticed soon."""
    batches_per_step = 1
    """How many batches run between two reports of progress."""
    tile_columns = 512
    tile_values = 2**21
    """Many outcomes are cut into tiles of at most so many columns, and about so many values."""
    whole_dtype: type = float
    """Of labels' indicators and of signs, in matrix products."""
    sorted_values = 2**18
    """Permutations that are only summed are made about this many keys at a time."""
    sorted_together = 1
    """And a multiple of this many resamples at a time."""
    gathered_values = 2**17
    """A long gather is done about this many values at a time."""

    def __init__(self, xp: ArrayModule = np) -> None:
        self.xp = xp
        self._cache: Cache = {}
        self._passing: dict[int, Cache] = {}
        """By thread: what `once` has computed inside a `briefly` block."""

    def once(self, derive: Callable[..., T], *sources: object) -> T:
        """`derive(*sources)`, computed once per run for these very objects."""
        key = (derive, *map(id, sources))
        cache = self._cache if key in self._cache else self._passing.get(threading.get_ident(), self._cache)
        if key not in cache:
            cache[key] = (sources, derive(*sources))  # held, so that their ids stay theirs
        result: T = cache[key][1]
        return result

    @contextmanager
    def briefly(self) -> Iterator[Cache]:
        """What this thread computes `once` inside the block is let go of at its end."""
        self._passing[threading.get_ident()] = {}
        try:
            yield self._passing[threading.get_ident()]
        finally:
            del self._passing[threading.get_ident()]

    def adopt(self, array: Array) -> Array:
        """The array, in this back end's memory."""
        return moved_to(self.xp, array)

    def constant(self, array: Array) -> Array:
        """The same for an array that every batch needs: it is copied only once."""
        return self.once(self.adopt, array)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Brackets a run."""
        try:
            with self.allocating():
                yield
        finally:
            self.close()

    @contextmanager
    def allocating(self) -> Iterator[None]:
        """Brackets one thread's part in a run."""
        yield

    def close(self) -> None:
        """Lets go of all that the run has kept."""
        self._cache.clear()
        self.release()

    def default_memory(self) -> int:
        """Bytes of working memory for a run, unless the user says otherwise."""
        return int(min(DEFAULT_MEMORY, memory_limit() / 4))

    def room_for_outcomes(self) -> float:
        """Bytes of prepared outcomes that a run keeps between batches, unless the user says otherwise."""
        return self.default_memory() / 2

    def release(self) -> None:
        """Hands back memory that is pooled but unused."""

    def expect(self, nanoseconds: float) -> None:
        """Hears of work that is about to run."""

    def fell_short(self, error: BaseException) -> bool:
        """Whether the error means that this back end lacks something that NumPy may have."""
        return False

    # Preparation

    def distances(self, points: Array, metric: str) -> Array:
        """The square matrix of distances between rows, for any metric that SciPy's `pdist` knows."""
        if metric not in metrics.SUMMED:
            return self.square_form(self.adopt(scipy.spatial.distance.pdist(to_host(points), metric)))
        return metrics.SUMMED[metric](points)

    def square_form(self, condensed: Array) -> Array:
        """The symmetric matrix that has these entries above its diagonal of zeros."""
        size = metrics.rows_of_condensed(len(condensed))
        upper = self.xp.zeros((size, size), dtype=condensed.dtype)
        upper[metrics.above_diagonal(self.xp, size)] = condensed
        return upper + upper.T

    # Arrangements

    def argsort(self, stream: Stream, segments: Segments) -> Array:
        """(resamples, positions): the positions of each segment, by increasing key."""
        parts = in_parts(stream.count, segments.total)
        return self.xp.concatenate([self._argsort(stream.part(part), segments) for part in parts])

    def _argsort(self, stream: Stream, segments: Segments) -> Array:
        xp = self.xp
        size = segments.total
        digits = key_bytes(stream.seeds(xp), size)[::-1].transpose(2, 3, 1, 0)
        keys = xp.ascontiguousarray(digits).reshape(stream.count, -1).view(np.uint64)[:, :size]
        order = xp.argsort(keys, axis=1)
        if len(segments) == 1:
            return order
        segment_first = self.constant(segments.index_at)[order] * size + xp.arange(size)
        return xp.take_along_axis(order, xp.argsort(segment_first, axis=1), axis=1)

    def select(self, stream: Stream, segments: Segments, wanted: np.ndarray) -> Array:
        """Masks of the `wanted[s]` smallest keys of each segment s."""
        limits = (self.constant(segments.bounds)[:-1] + self.constant(wanted))[self.constant(segments.index_at)]
        orders = (self.argsort(stream.part(part), segments) for part in in_parts(stream.count, segments.total))
        return self.xp.concatenate([bits.pack(self.invert(order) < limits) for order in orders], axis=1)

    def arranged(self, unit_order: Array, starts: Array, unit_at: Array) -> Array:
        """(resamples, positions): the permutation that a reordering of a tree's units amounts to.

        Units begin at `starts`. `unit_at` has a row for each level, with the unit around each position,
        or the number of units for none. Units that trade places have one shape, so the levels' moves add up.
        """
        moves = self.xp.zeros((len(unit_order), len(starts) + 1), dtype=np.int32)
        moves[:, :-1] = starts.take(unit_order) - starts
        sources = self.xp.arange(unit_at.shape[1], dtype=np.int32)
        for units in unit_at:
            sources = sources + moves.take(units, axis=1)
        return sources

    def leading_bits(self, stream: Stream, size: int) -> Array:
        """Masks of the keys whose first bit is set. Bits past `size` mean nothing."""
        words = self.xp.arange(ceil_div(size, 64), dtype=np.uint64)
        return mix(steps(words)[:, None] + stream.seeds(self.xp))

    def draws(self, stream: Stream, bounds: np.ndarray) -> Array:
        """(resamples, positions): uniform integers below each position's bound (Lemire 2019)."""
        xp = self.xp
        seeds = stream.seeds(self.xp)
        scale, threshold = map(self.constant, self.once(draw_limits, bounds))
        size = len(bounds)
        products = halves(seeds[:, None], xp.arange(ceil_div(size, 2)), 0)[:, :size].astype(np.uint64)
        products *= scale
        rows, places = xp.divmod(xp.flatnonzero(products.astype(np.uint32) < threshold), size)
        attempt = 0
        while len(rows):  # the few that would be biased are drawn again
            attempt += 1
            again = halves(seeds[rows], places // 2, attempt)[2 * xp.arange(len(rows)) + places % 2] * scale[places]
            products[rows, places] = again
            biased = again.astype(np.uint32) < threshold[places]
            rows = rows[biased]
            places = places[biased]
        products >>= np.uint64(32)
        return products.view(np.int64)

    def cycled(self, places: Array, steps: Array, segments: Segments) -> Array:
        """The positions that lie so many steps on from these places in each one's segment, going round its end.

        Both are uint32, and they add up to less than twice the segment's size.
        """
        moved = places + steps
        # A remainder without a division: below the size, the unsigned difference wraps round and is the larger.
        self.xp.minimum(moved, moved - self.constant(segments.size_at), out=moved)
        positions = moved.view(np.int32)
        positions += self.constant(segments.start_at)
        return positions

    def invert(self, permutations: Array) -> Array:
        xp = self.xp
        rows, size = permutations.shape
        inverse = xp.empty(rows * size, dtype=permutations.dtype)
        inverse[permutations + xp.arange(0, rows * size, size)[:, None]] = xp.arange(size)
        return inverse.reshape(rows, size)

    def count_rows(self, drawn: Array) -> Array:
        """How often each position occurs in each row of positions, as floats."""
        xp = self.xp
        counts = self.xp.zeros(drawn.size)
        xp.add.at(counts, (drawn + xp.arange(0, drawn.size, drawn.shape[1])[:, None]).ravel(), 1.0)
        return counts.reshape(drawn.shape)

    # Reductions. They use `dot`, since NumPy's `@` holds the GIL when its result is small.

    def masked_sums(self, masks: Array, values: Array) -> Array:
        """(resamples, columns): the sum of the rows of `values` in each mask."""
        parts = (bits.unpack(masks[:, part], len(values)) for part in in_parts(masks.shape[1], len(values)))
        return self.xp.concatenate([members.astype(float).dot(values) for members in parts])

    def whole_product(self, matrix: Array, values: Array) -> Array:
        """``matrix @ values``, for indicators or for signs in `whole_dtype`, and values that every batch shares."""
        return matrix.astype(float, copy=False).dot(values)

    def moved_sums(self, permutations: Array, weights: Array, values: Array) -> Array:
        """(terms, resamples): for each term t, the sum over j of ``weights[t, j] * values[t, p[j]]``."""
        terms = zip(weights, values, strict=True)
        return self.xp.stack([moving.take(permutations).dot(fixed) for fixed, moving in terms])

    def sorted_sums(self, stream: Stream, segments: Segments, weights: Array, values: Array) -> Array:
        """`moved_sums` of the argsort, which need never be stored whole."""
        parts = in_parts(stream.count, segments.total, self.sorted_values, self.sorted_together)
        sums = [self.moved_sums(self.argsort(stream.part(part), segments), weights, values) for part in parts]
        return self.xp.concatenate(sums, axis=1)

    def drawn_sums(self, stream: Stream, segments: Segments, values: Array) -> Array:
        """(columns, resamples): sums of (columns, positions) values, redrawn within segments."""
        sums = self.xp.empty((len(values), stream.count))
        for part in in_parts(stream.count, segments.total):
            drawn = self.redraw(stream.part(part), segments)
            sums[:, part] = self.xp.stack([column.take(drawn).sum(axis=1) for column in values])
        return sums

    def redraw(self, stream: Stream, segments: Segments) -> Array:
        """(resamples, positions): for each position, a random one of its segment."""
        drawn = self.draws(stream, segments.size_at)
        if len(segments) > 1:
            drawn += self.constant(segments.start_at)
        return drawn

    def pair_sums(self, indices: Array, fixed: Array, moving: Array) -> Array:
        """(resamples,): the sum over i < j of ``fixed[i, j] * moving[p[i], p[j]]``, for each row p."""
        places = indices.T.astype(np.int64, order="C")
        starts = places * len(moving)
        sums = self.xp.zeros(len(indices))
        for i in range(len(fixed) - 1):
            sums += fixed[i, i + 1 :].dot(moving.take(places[i + 1 :] + starts[i]))
        return sums

    def permuted_pair_sums(self, permutations: Array, fixed: Array, moving: Array) -> Array:
        """`pair_sums`, where each row of indices is a permutation."""
        return self.pair_sums(permutations, fixed, moving)

    def group_forms(self, labels: Array, n_groups: int, panels: list[Array]) -> Array:
        """(groups, resamples): the sum of a symmetric matrix over all pairs in each group. Its rows sum to zero.

        Each panel is a band of its columns from the diagonal down, and is doubled below the diagonal block.
        """
        parts = in_parts(len(labels), n_groups * labels.shape[1], self.tile_values)
        return self.xp.concatenate([self._group_forms(labels[part], n_groups, panels) for part in parts], axis=1)

    def _group_forms(self, labels: Array, n_groups: int, panels: list[Array]) -> Array:
        """A product for each group but the last, whose sum is that of all the others taken as one."""
        count, size = labels.shape
        leading = self.xp.arange(n_groups - 1, dtype=labels.dtype)[:, None, None]
        members = (labels == leading).astype(self.whole_dtype).reshape(-1, size)
        others = labels < n_groups - 1
        forms = self.xp.zeros((n_groups, count))
        for panel in panels:
            start = size - len(panel)
            band = slice(start, start + panel.shape[1])
            products = self.whole_product(members[:, start:], panel)
            forms[:-1] += self.row_dots(products, members[:, band]).reshape(-1, count)
            forms[-1] += self.row_dots(products.reshape(n_groups - 1, count, -1).sum(axis=0), others[:, band])
        return forms

    def nth_members(self, masks: Array, order: Array, inverted: Array, ranks: tuple[int, int]) -> Array:
        """[2, resample, column]: where the members with these ranks, from 0, stand in each column's order.

        `order` lists positions, as (columns, length). One is a member if its bit differs from `inverted` there.
        """
        found = []
        for part in in_parts(masks.shape[1], order.size):
            members = bits.unpack(masks[:, part], 64 * len(masks)).take(order, axis=1) ^ inverted
            running = members.cumsum(axis=2, dtype=np.int32)
            found.append(self.xp.stack([(running <= rank).sum(axis=2) for rank in ranks]))
        return self.xp.concatenate(found, axis=1)

    def running_gaps(self, masks: Array, order: Array, counted: Array, members: int) -> Array:
        """[2, resample, column]: the most by which the members lead the others along each column's order, and trail.

        That is the gap between their distribution functions, times both their numbers to keep it
        whole. It is read only at the places that are `counted`.
        """
        size = order.shape[1]
        found = []
        for part in in_parts(masks.shape[1], order.size):
            running = bits.unpack(masks[:, part], size).take(order, axis=1).cumsum(axis=2, dtype=np.int64)
            gaps = (running * size - self.xp.arange(1, size + 1) * members) * counted
            found.append(self.xp.stack([gaps.max(axis=2), -gaps.min(axis=2)]))
        return self.xp.concatenate(found, axis=1).astype(float)

    def inversions(self, sequences: Array) -> Array:
        """For each row of numbers below its length, the pairs i < j with s[i] > s[j]."""
        return inversions.by_merging(sequences)

    def row_dots(self, left: Array, right: Array) -> Array:
        """The inner product of each row with its counterpart. CuPy's `einsum` would make each a GEMM."""
        return (left * right).sum(axis=1)

    def neighbours_in_order(self, values: Array, ranks: tuple[int, int]) -> tuple[Array, Array]:
        """The values with these ranks, which are equal or consecutive, along the last axis. That is reordered."""
        values.sort(axis=-1)
        return values[..., ranks[0]], values[..., ranks[1]]

    # Tallies

    def finish(self, scores: Unfinished) -> Array:
        """(resamples, outcomes)."""
        return scores.formula(*scores.sums, *scores.constants)

    def tail_sums(self, scores: Array, limits: Array) -> Array:
        """Four totals per column of `scores`, given its (lower, upper, origin) in `limits`.

        They are the number at most `lower`, the number at least `upper` (NaN counts as both),
        and the sum and the sum of squares about `origin`.
        """
        lower, upper, origin = limits
        centred = scores - origin
        terms = [~(scores > lower), ~(scores < upper), centred, centred * centred]
        return self.xp.stack([term.sum(axis=0, dtype=float) for term in terms])

    def tally(self, scores: Unfinished, limits: Array, comparison: Comparison | None = None) -> Tallied:
        """Finishes a tile, counts its tails, and compares its outcomes if asked to."""
        finished = self.finish(scores)
        totals = self.tail_sums(finished, limits)
        if comparison is None:
            return Tallied(totals)
        return Tallied(totals, *self.compare(finished, comparison))

    def compare(self, scores: Array, comparison: Comparison) -> tuple[Array, Array]:
        """The last two fields of `Tallied`."""
        xp = self.xp
        centre, factor = comparison.scaling
        scaled = (scores - centre) * factor
        sides = xp.stack([scaled, -scaled])
        xp.copyto(sides, np.inf, where=scaled != scaled)
        xp.copyto(sides, -np.inf, where=factor == 0)
        if comparison.earlier is not None:
            sides[:, :, 0] = xp.maximum(sides[:, :, 0], comparison.earlier)
        if comparison.thresholds is None:
            return sides.max(axis=2), xp.zeros(len(factor))
        running = self.running_maxima(sides)
        upwards, downwards = running >= comparison.thresholds[:, None]
        return running[:, :, -1].copy(), (upwards | downwards).sum(axis=0, dtype=float)

    def running_maxima(self, values: Array) -> Array:
        """Along the last axis, in place, by doubling: CuPy has no `maximum.accumulate`."""
        for step in (2**i for i in range((values.shape[-1] - 1).bit_length())):
            values[..., step:] = self.xp.maximum(values[..., step:], values[..., :-step])
        return values

    # Maps. Each row of scores becomes the heights of a graph's nodes, by `scaling` as in a `Comparison`.

    def largest_clusters(self, scores: Array, scaling: Array, graph: Graph, threshold: float, by_mass: bool) -> Array:
        """(2, resamples): the largest mass or size of any cluster beyond the threshold, upwards and downwards."""
        heights = maps.heights_of(scores, scaling)
        return self.adopt(maps.extremes([maps.cluster_values(own, graph, threshold, by_mass) for own in heights]))

    def largest_tfce(self, scores: Array, scaling: Array, graph: Graph, powers: tuple[float, float]) -> Array:
        """(2, resamples): the largest TFCE of any node, upwards and downwards. The powers are E and H."""
        return self.adopt(maps.extremes([maps.tfce(own, graph, *powers) for own in maps.heights_of(scores, scaling)]))


def in_parts(count: int, size: int, at_once: int = PLAIN_VALUES, multiple: int = 1) -> Iterator[slice]:
    """Equal runs of resamples of this size, with about so many values in each."""
    step = multiple * ceil_div(count, multiple * ceil_div(count, ceil_div(at_once, size)))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def draw_limits(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds as factors, and their thresholds: a product whose low half is below its own would be biased."""
    scale = bounds.astype(np.uint64)
    return scale, (2**32 % scale).astype(np.uint32)
