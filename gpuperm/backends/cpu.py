"""The NumPy back end."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gpuperm.backends import bits
from gpuperm.backends.arrays import Array, ceil_div
from gpuperm.backends.packed_sort import PackedSort
from gpuperm.backends.plain import Backend
from gpuperm.backends.segments import Segments
from gpuperm.backends.sliced_select import SlicedSelect
from gpuperm.backends.stream import Stream

TABLE_VALUES = 2**13
"""Beyond this many values, look-up tables outgrow the cache and a matrix product is faster."""
UNPACKED_WORDS = 2**13
"""Masks are unpacked about this many words at a time, so that the result stays in cache."""


class Cpu(Backend):
    @contextmanager
    def running(self) -> Iterator[None]:
        _keep_freed_pages()
        with super().running(), _serial_blas.held():
            yield

    def argsort(self, stream: Stream, segments: Segments) -> Array:
        return self.once(PackedSort, segments)(stream.seeds(np))

    def select(self, stream: Stream, segments: Segments, wanted: np.ndarray) -> Array:
        return self.once(SlicedSelect, segments)(stream.seeds(np), wanted)

    def masked_sums(self, masks: Array, values: Array) -> Array:
        if values.size > TABLE_VALUES or masks.shape[1] < 256:
            parts = np.array_split(masks, ceil_div(masks.size, UNPACKED_WORDS), axis=1)
            return np.concatenate([Backend.masked_sums(self, part, values) for part in parts if part.size])
        table, starts = self.once(_byte_table, values)
        octets = np.ascontiguousarray(masks).view(np.uint8).reshape(len(masks), -1, 8)
        entries = octets.transpose(0, 2, 1).astype(np.intp, order="C").reshape(-1, masks.shape[1])
        entries = entries[: len(starts)]
        entries += starts
        return table.take(entries, axis=0).sum(axis=0)

    def middles(self, values: Array) -> tuple[Array, Array]:
        half, odd = divmod(values.shape[-1], 2)
        values.partition(half, axis=-1)  # for one place only: NumPy is far slower for two
        return values[..., half] if odd else values[..., :half].max(axis=-1), values[..., half]

    def tail_sums(self, scores: Array, limits: Array) -> Array:
        lower, upper, origin = limits
        if scores.shape[1] < 32:
            scores = np.asfortranarray(scores)  # NumPy is slow along a short axis
        centred = scores - origin if origin.any() else scores
        counter = np.min_scalar_type(len(scores))
        inside = [np.add.reduce(a.view(np.uint8), dtype=counter) for a in (scores > lower, scores < upper)]
        squares = np.einsum("ij,ij->j", centred, centred)
        return np.array([len(scores) - inside[0], len(scores) - inside[1], centred.sum(axis=0), squares])

    def row_maxima(self, scores: Array, scaling: Array, fold: bool) -> Array:
        centre, factor = scaling
        if scores.shape[1] < 32:
            scores = np.asfortranarray(scores)
        if centre.any() or not factor.all():
            return super().row_maxima(scores, scaling, fold)
        scaled = scores if (factor == 1).all() else scores * factor
        return np.maximum(scaled.max(axis=1), -scaled.min(axis=1)) if fold else scaled.max(axis=1)

    def running_maxima(self, scores: Array) -> Array:
        return np.maximum.accumulate(scores, axis=1, out=scores)


def _byte_table(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum for every value of every byte of a mask, and where each byte's entries start."""
    table = bits.subset_sums(values, 8).reshape(-1, values.shape[1])
    return table, 256 * np.arange(ceil_div(len(values), 8))[:, None]


@cache
def _keep_freed_pages() -> None:
    """glibc returns large blocks to the system until it has seen a larger one freed (see mallopt(3)).

    Without this, every batch faults its pages in afresh, which can take longer than its work.
    """
    np.empty(31 * 2**20, dtype=np.uint8)


class _SerialBlas:
    """Holds BLAS to one thread while any run is going, since batches already use every core.

    The limit is process-wide, so only the last of several overlapping runs may lift it.
    """

    def __init__(self) -> None:
        self._before: list[tuple[Any, int]] = []
        self.reset()

    def reset(self) -> None:
        self._lock, self._runs = threading.Lock(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._runs:
                self._before = [(library, library.get_num_threads()) for library in _blas_libraries()]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._runs += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                for library, threads in () if self._runs else self._before:
                    library.set_num_threads(threads)


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.reset)
