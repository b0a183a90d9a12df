"""The CUDA back end: a kernel where one fits, and otherwise the plain path on CuPy."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from gpuperm.backends import known_answers, launch
from gpuperm.backends.arrays import Array, ArrayModule
from gpuperm.backends.plain import Backend
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream


class Cuda(Backend):
    name = "cuda"
    batch_bytes = 2**32
    batches_per_step = 16
    batch_work = 5e9
    tile_columns = 2**14
    tile_values = 2**24

    def __init__(self, cupy: ArrayModule) -> None:
        super().__init__(cupy)
        self._device = cupy.cuda.Device().id

    def default_memory(self) -> int:
        return min(2**31, int(self.xp.cuda.Device().mem_info[0]) // 2)

    @contextmanager
    def running(self) -> Iterator[None]:
        with super().running():
            try:
                yield
            except KeyboardInterrupt as interrupt:
                # A notebook keeps the traceback, and with it the batch that was interrupted.
                traceback.clear_frames(interrupt.__traceback__)
                raise

    def release(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()

    def _run(self, primitive: str, launcher: Callable[..., Array], *arguments: object, **variant: int) -> Array:
        if known_answers.passes(self.xp, self._device, primitive, launcher, **variant):
            return launcher(self, *arguments, **variant)
        return getattr(super(), primitive)(*arguments)

    def argsort(self, stream: Stream, segments: Segments) -> Array:
        short = segments.total <= launch.SHORT_ROW
        return self._run("argsort", launch.sort_short if short else launch.sort_long, stream, segments)

    def select(self, stream: Stream, segments: Segments, wanted: np.ndarray) -> Array:
        widest = segments.words.max()
        words = next((words for words in launch.REGISTER_WORDS if words >= widest), 0)
        return self._run("select", launch.select, stream, segments, wanted, words=words)

    def leading_bits(self, stream: Stream, size: int) -> Array:
        return self._run("leading_bits", launch.leading_bits, stream, size)

    def draws(self, stream: Stream, bounds: np.ndarray) -> Array:
        return self._run("draws", launch.draws, stream, bounds)

    def masked_sums(self, masks: Array, values: Array) -> Array:
        return self._run("masked_sums", launch.masked_sums, masks, values)

    def sorted_sums(self, stream: Stream, segments: Segments, weights: Array, values: Array) -> Array:
        if segments.total > launch.SHORT_ROW:
            return super().sorted_sums(stream, segments, weights, values)
        return self._run("sorted_sums", launch.sorted_sums, stream, segments, weights, values)

    def drawn_sums(self, stream: Stream, segments: Segments, values: Array) -> Array:
        return self._run("drawn_sums", launch.drawn_sums, stream, segments, values)

    def pair_sums(self, indices: Array, fixed: Array, moving: Array) -> Array:
        return self._run("pair_sums", launch.pair_sums, indices, fixed, moving)

    def tail_sums(self, scores: Array, limits: Array) -> Array:
        return self._run("tail_sums", launch.tail_sums, scores, limits)

    def row_maxima(self, scores: Array, scaling: Array, fold: bool) -> Array:
        return self._run("row_maxima", launch.row_maxima, scores, scaling, fold)
