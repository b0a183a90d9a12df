"""The CUDA back end: a kernel where one fits, and otherwise the plain path on CuPy."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuperm.backends import device, known_answers, launch
from gpuperm.backends.arrays import Array, ArrayModule, ceil_div
from gpuperm.backends.launchers import draws, limbs, maps, selection, sorting, sums, tallies
from gpuperm.backends.launchers import order as ordering
from gpuperm.backends.maps import Graph
from gpuperm.backends.plain import Backend
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream
from gpuperm.backends.unfinished import Comparison, Subsets, Tallied, Unfinished, as_summed

DEFAULT_MEMORY = 2**31
SLOW_FLOAT64 = 16
"""Where float32 is this many times as fast, five products in it beat one in float64."""
CACHED_MATRIX = 512
"""A pair of matrices with up to this many rows stays in the L2 cache of any GPU."""
WORTH_FUSING = 2**20


class Cuda(Backend):
    """The primitives on the current GPU."""

    name = "cuda"
    batch_bytes = 2**32
    cached_bytes = 2**32
    batches_per_step = 16
    batch_work = 5e9
    tile_columns = 2**14
    tile_values = 2**24
    sorted_values = 2**24
    gathered_values = 2**26

    def __init__(self, cupy: ArrayModule) -> None:
        super().__init__(cupy)
        self._device = cupy.cuda.Device().id
        if cupy.cuda.Device().attributes["SingleToDoublePrecisionPerfRatio"] >= SLOW_FLOAT64:
            self.whole_dtype = np.float32
        self._users_pool = cupy.get_default_memory_pool()
        # A pool of the run's own can be emptied afterwards without touching the user's.
        self._pool = cupy.cuda.MemoryPool()
        if limit := self._users_pool.get_limit():
            self._pool.set_limit(max(limit - self._users_pool.used_bytes(), 1))

    def default_memory(self) -> int:
        return max(min(DEFAULT_MEMORY, self._available() // 2), 1)

    def room_for_outcomes(self) -> float:
        return self._available() / 8  # limbs can take up three times as much again

    def _available(self) -> int:
        idle = self._pool.free_bytes() + self._users_pool.free_bytes()
        available = int(self.xp.cuda.Device().mem_info[0]) + idle
        if limit := self._pool.get_limit():
            available = min(available, limit - self._pool.used_bytes())
        return available

    @contextmanager
    def allocating(self) -> Iterator[None]:
        allocator = self.xp.cuda.get_allocator()
        # One that the user has installed, such as RMM's, may hold most of the device, and so stays in charge.
        with self.xp.cuda.using_allocator(self._allocate if allocator == self._users_pool.malloc else allocator):
            try:
                yield
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt) or self.fell_short(error):
                    # A notebook keeps the traceback, and with it the batch that was under way.
                    traceback.clear_frames(error.__traceback__)
                raise

    def _allocate(self, size: int) -> Any:
        try:
            return self._pool.malloc(size)
        except MemoryError:
            self._users_pool.free_all_blocks()
        return self._pool.malloc(size)

    def release(self) -> None:
        self._pool.free_all_blocks()

    def fell_short(self, error: BaseException) -> bool:
        # CuPy loads cuBLAS on its first use, and a missing library is then an ImportError.
        lacks_library = isinstance(error, ImportError) or type(error).__name__ == "CUBLASError"
        return lacks_library or device.status_of(error) == device.OUT_OF_MEMORY

    def _passes(self, primitive: str, launcher: Callable[..., Array], **variant: Any) -> bool:
        return known_answers.passes(self.xp, self._device, primitive, launcher, **variant)

    def _run(self, primitive: str, launcher: Callable[..., Array], *arguments: object, **variant: Any) -> Array:
        if self._passes(primitive, launcher, **variant):
            return launcher(self, *arguments, **variant)
        return getattr(super(), primitive)(*arguments)

    def argsort(self, stream: Stream, segments: Segments) -> Array:
        return self._run("argsort", sorting.argsort, stream, segments, wide=segments.total > sorting.SHORT_ROW)

    def select(self, stream: Stream, segments: Segments, wanted: np.ndarray) -> Array:
        variants = self.once(selection.variants, segments)
        if all(self._passes("select", selection.select, **variant._asdict()) for variant in variants):
            return selection.select(self, stream, segments, wanted)
        return super().select(stream, segments, wanted)

    def arranged(self, unit_order: Array, starts: Array, unit_at: Array) -> Array:
        return self._run("arranged", ordering.arranged, unit_order, starts, unit_at)

    def leading_bits(self, stream: Stream, size: int) -> Array:
        return self._run("leading_bits", selection.leading_bits, stream, size)

    def draws(self, stream: Stream, bounds: np.ndarray) -> Array:
        return self._run("draws", draws.draws, stream, bounds)

    def masked_sums(self, masks: Array, values: Array) -> Array:
        return self._run("masked_sums", sums.masked_sums, masks, values)

    def whole_product(self, matrix: Array, values: Array) -> Array:
        if self.whole_dtype is float:
            return super().whole_product(matrix, values)
        return self._run("whole_product", limbs.whole_product, matrix, values)

    def moved_sums(self, permutations: Array, weights: Array, values: Array) -> Array:
        return self._run("moved_sums", sums.moved_sums, permutations, weights, values)

    def sorted_sums(self, stream: Stream, segments: Segments, weights: Array, values: Array) -> Array:
        if segments.total > sorting.SHORT_ROW:
            return super().sorted_sums(stream, segments, weights, values)
        return self._run("sorted_sums", sorting.sorted_sums, stream, segments, weights, values, terms=len(weights))

    def drawn_sums(self, stream: Stream, segments: Segments, values: Array) -> Array:
        return self._run("drawn_sums", draws.drawn_sums, stream, segments, values)

    def pair_sums(self, indices: Array, fixed: Array, moving: Array) -> Array:
        return self._run("pair_sums", sums.pair_sums, indices, fixed, moving)

    def permuted_pair_sums(self, permutations: Array, fixed: Array, moving: Array) -> Array:
        if not CACHED_MATRIX < len(moving) <= 2**16:  # the kernel's indices are that narrow
            return super().permuted_pair_sums(permutations, fixed, moving)
        return self._run("permuted_pair_sums", sums.permuted_pair_sums, permutations, fixed, moving)

    def nth_members(self, masks: Array, order: Array, inverted: Array, ranks: tuple[int, int]) -> Array:
        return self._run("nth_members", ordering.nth_members, masks, order, inverted, ranks)

    def running_gaps(self, masks: Array, order: Array, counted: Array, members: int) -> Array:
        return self._run("running_gaps", ordering.running_gaps, masks, order, counted, members)

    def inversions(self, sequences: Array) -> Array:
        return self._run("inversions", ordering.inversions, sequences)

    def finish(self, scores: Unfinished) -> Array:
        if scores.formula is as_summed:
            return scores.sums[0]
        return self._run("finish", tallies.finish, scores, signature=scores.signature)

    def tally(self, scores: Unfinished, limits: Array, comparison: Comparison | None = None) -> Tallied:
        variant: dict[str, Any] = {"signature": scores.signature}
        tallied: Tallied
        if comparison:
            variant["stepwise"] = comparison.thresholds is not None
            tallied = self._run("tally", tallies.tally_and_compare, scores, limits, comparison, **variant)
        elif (subsets := scores.subsets) and _fuses(subsets):
            variant |= {"size": 4 * ceil_div(len(subsets.values), 4), "flips": subsets.wanted is None}
            tallied = self._run("tally", tallies.subset_tally, scores, limits, **variant)
        else:
            tallied = self._run("tally", tallies.tally, scores, limits, **variant)
        return tallied

    def largest_clusters(self, scores: Array, scaling: Array, graph: Graph, threshold: float, by_mass: bool) -> Array:
        return self._run("largest_clusters", maps.largest_clusters, scores, scaling, graph, threshold, by_mass)

    def largest_tfce(self, scores: Array, scaling: Array, graph: Graph, powers: tuple[float, float]) -> Array:
        return self._run("largest_tfce", maps.largest_tfce, scores, scaling, graph, powers)


def _fuses(subsets: Subsets) -> bool:
    """Whether the tables fit in shared memory, and the batch repays a kernel that is compiled for its size."""
    size, n_terms = subsets.values.shape
    fits = size <= 64 * selection.HELD_WORDS[-1] and 128 * ceil_div(size, 4) * n_terms <= launch.SHARED_BYTES
    return fits and subsets.stream.count >= WORTH_FUSING
