"""The CPU back end: a compiled loop where there is one, and otherwise the plain path on NumPy."""

import ctypes
import platform
import warnings
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import scipy

from gpuperm.backends import known_answers
from gpuperm.backends.arrays import Array
from gpuperm.backends.maps import Graph
from gpuperm.backends.plain import Backend
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream
from gpuperm.backends.unfinished import Comparison, Unfinished, as_summed

WORTH_COMPILING = 4e6
"""Nanoseconds of compiled work that take the plain path about as long as loading Numba does."""
LEAST_RUN = 5e4
"""What even the smallest run counts for, so that a long loop of them is compiled too."""
FEW = 32
"""Fewer resamples than this do not repay a table of sums for each of many columns."""
LONGEST_SORTED = 8192
"""A longer segment is dealt into buckets before it is sorted, as are long rows of very few resamples."""
LOOKED_UP_GROUPS = 5
"""From this many, looking up each row's own group beats a product for every group."""
MANY = 512
"""From this many resamples, tables of 256 sums repay their making. Below it they have 16."""
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
NARROW = 8
"""With fewer outcomes than this, loops run along the resamples instead."""


class Cpu(Backend):
    """The primitives on a CPU. Numba is not imported until the process has had enough work to repay that."""

    whole_dtype = np.int8
    sorted_together = 8
    work_so_far = 0.0
    """In this process."""

    def expect(self, nanoseconds: float) -> None:
        _keep_freed_pages()
        Cpu.work_so_far += max(nanoseconds, LEAST_RUN)

    def _run(self, primitive: str, *arguments: object, **variant: Any) -> Array:
        if Cpu.work_so_far >= WORTH_COMPILING and (loops := _loops()):
            loop = getattr(loops, primitive)
            if known_answers.passes(np, 0, primitive, loop, **variant):
                return loop(self, *arguments, **variant)
        return getattr(super(), primitive)(*arguments)

    def distances(self, points: Array, metric: str) -> Array:
        return self.square_form(scipy.spatial.distance.pdist(points, metric))

    def square_form(self, condensed: Array) -> Array:
        return scipy.spatial.distance.squareform(condensed)

    def row_dots(self, left: Array, right: Array) -> Array:
        return np.vecdot(left, right) if left.shape[1] > 64 else np.einsum("ij,ij->i", left, right)

    def neighbours_in_order(self, values: Array, ranks: tuple[int, int]) -> tuple[Array, Array]:
        low, high = ranks
        values.partition(high, axis=-1)  # for one place only: NumPy is far slower for two
        return values[..., low] if low == high else values[..., :high].max(axis=-1), values[..., high]

    def argsort(self, stream: Stream, segments: Segments) -> Array:
        longest = segments.largest if stream.count > 2 else segments.total
        in_buckets = longest > LONGEST_SORTED
        return self._run("argsort", stream, segments, in_buckets=in_buckets)

    def select(self, stream: Stream, segments: Segments, wanted: np.ndarray) -> Array:
        return self._run("select", stream, segments, wanted)

    def arranged(self, unit_order: Array, starts: Array, unit_at: Array) -> Array:
        return self._run("arranged", unit_order, starts, unit_at)

    def draws(self, stream: Stream, bounds: np.ndarray) -> Array:
        return self._run("draws", stream, bounds)

    def masked_sums(self, masks: Array, values: Array) -> Array:
        return self._run(
            "masked_sums", masks, values, columns=values.shape[1], count=1 if masks.shape[1] < MANY else MANY
        )

    def whole_product(self, matrix: Array, values: Array) -> Array:
        if len(matrix) < FEW:
            return super().whole_product(matrix, values)
        return self._run("whole_product", matrix, values)

    def moved_sums(self, permutations: Array, weights: Array, values: Array) -> Array:
        return self._run("moved_sums", permutations, weights, values)

    def drawn_sums(self, stream: Stream, segments: Segments, values: Array) -> Array:
        return self._run("drawn_sums", stream, segments, values)

    def pair_sums(self, indices: Array, fixed: Array, moving: Array) -> Array:
        if len(moving) > 2**16:  # the loop's indices are that narrow
            return super().pair_sums(indices, fixed, moving)
        return self._run("pair_sums", indices, fixed, moving)

    def group_forms(self, labels: Array, n_groups: int, panels: list[Array]) -> Array:
        if n_groups < LOOKED_UP_GROUPS or len(labels) < FEW:
            return super().group_forms(labels, n_groups, panels)
        return self._run("group_forms", labels, n_groups, panels)

    def nth_members(self, masks: Array, order: Array, inverted: Array, ranks: tuple[int, int]) -> Array:
        return self._run("nth_members", masks, order, inverted, ranks)

    def running_gaps(self, masks: Array, order: Array, counted: Array, members: int) -> Array:
        return self._run("running_gaps", masks, order, counted, members)

    def inversions(self, sequences: Array) -> Array:
        return self._run("inversions", sequences)

    def finish(self, scores: Unfinished) -> Array:
        if scores.formula is as_summed:
            return scores.sums[0]
        return self._run("finish", scores, signature=scores.signature, narrow=scores.sums.shape[2] < NARROW)

    def tail_sums(self, scores: Array, limits: Array) -> Array:
        return self._run("tail_sums", scores, limits, narrow=scores.shape[1] < NARROW)

    def compare(self, scores: Array, comparison: Comparison) -> tuple[Array, Array]:
        return self._run("compare", scores, comparison, stepwise=comparison.thresholds is not None)

    def largest_clusters(self, scores: Array, scaling: Array, graph: Graph, threshold: float, by_mass: bool) -> Array:
        return self._run("largest_clusters", scores, scaling, graph, threshold, by_mass)

    def largest_tfce(self, scores: Array, scaling: Array, graph: Graph, powers: tuple[float, float]) -> Array:
        return self._run("largest_tfce", scores, scaling, graph, powers)


@cache
def _keep_freed_pages() -> None:
    """Moves glibc's thresholds to where it would move them itself after freeing 32 MB (see mallopt(3)).

    Below them, as on Dask's workers, every batch faults its pages in afresh, which triples its time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**26)


@cache
def _loops() -> Any:
    try:
        return import_module("gpuperm.backends.loops")
    except (ImportError, OSError) as error:
        message = f"Numba cannot be loaded ({error}). Plain NumPy takes over, with the same results but slower."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None
