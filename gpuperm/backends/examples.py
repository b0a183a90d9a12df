"""Arguments for the first-use checks: small, but crossing words, warps, blocks and segments."""

from typing import Any

import numpy as np

from gpuperm.backends import bits
from gpuperm.backends.arrays import Array
from gpuperm.backends.maps import Graph
from gpuperm.backends.plain import Backend
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream
from gpuperm.backends.unfinished import Comparison, Subsets, Unfinished

STREAM = Stream(key=0xF00D_FACE_DEAD_BEEF, first=2**32 - 2, count=5)
SIZE = 140


class Examples:
    """The same numbers in any back end's memory, sized for a variant. Each method is named for its primitive."""

    def __init__(self, backend: Backend, **variant: Any) -> None:
        self.backend = backend
        self.variant = variant
        self.rng = np.random.default_rng(0)

    def arguments(self, primitive: str) -> tuple[object, ...]:
        arguments: tuple[object, ...] = getattr(self, primitive)()
        return arguments

    def argsort(self) -> tuple[object, ...]:
        return STREAM, _segments(9000 if any(self.variant.values()) else 700)

    def select(self) -> tuple[object, ...]:
        """A kernel's longest segment fills its threads' words. A loop's is long enough for either of its ways."""
        words = self.variant.get("words", 60) or 259
        segments = _segments(64 * words * self.variant.get("team", 1) - 9)
        return STREAM, segments, segments.sizes * 2 // 3

    def arranged(self) -> tuple[object, ...]:
        starts = self.rng.integers(SIZE, size=50, dtype=np.int32)
        return (
            self._permutations(50),
            self._put(starts),
            self._put(self.rng.integers(51, size=(2, SIZE), dtype=np.int32)),
        )

    def leading_bits(self) -> tuple[object, ...]:
        return STREAM, SIZE

    def draws(self) -> tuple[object, ...]:
        return STREAM, self.rng.integers(1, 2**31, 601, dtype=np.uint32)

    def masked_sums(self) -> tuple[object, ...]:
        return self._masks(self.variant.get("count", 5)), self._reals(SIZE, self.variant.get("columns", 2))

    def whole_product(self) -> tuple[object, ...]:
        return self._put(self.rng.choice([-1, 1], (5, SIZE)).astype(np.float32)), self._reals(SIZE, 70)

    def moved_sums(self) -> tuple[object, ...]:
        return self._permutations(SIZE), self._reals(3, SIZE), self._reals(3, SIZE)

    def sorted_sums(self) -> tuple[object, ...]:
        segments = _segments(700)
        return STREAM, segments, *self._reals(2, self.variant["terms"], segments.total)

    def drawn_sums(self) -> tuple[object, ...]:
        segments = _segments(700)
        return STREAM, segments, self._reals(3, segments.total)

    def pair_sums(self) -> tuple[object, ...]:
        return self._permutations(70), self._reals(70, 70), self._reals(70, 70)

    permuted_pair_sums = pair_sums

    def group_forms(self) -> tuple[object, ...]:
        factors = self.rng.normal(size=(SIZE, 3))
        factors -= factors.mean(axis=0)
        matrix = factors @ factors.T
        panels = [np.r_[matrix[:70, :70], 2 * matrix[70:, :70]], matrix[70:, 70:].copy()]
        return self.rng.integers(5, size=(3, SIZE), dtype=np.uint8), 5, panels

    def nth_members(self) -> tuple[object, ...]:
        return self._masks(40), self._order(), self._flags(), (30, 31)

    def running_gaps(self) -> tuple[object, ...]:
        counted = self._put(self.rng.random((2, SIZE)) < 0.7).view(np.uint8)
        masks = self._put(bits.pack(self.rng.random((40, SIZE)).argsort() < 50))
        return masks, self._order(), counted, 50

    def inversions(self) -> tuple[object, ...]:
        return (self._put(self.rng.integers(600, size=(3, 600), dtype=np.int32)),)

    def finish(self) -> tuple[object, ...]:
        return (self._unfinished(70, self._width()),)

    def tail_sums(self) -> tuple[object, ...]:
        return self._reals(70, self._width()), self._reals(3, self._width())

    def compare(self) -> tuple[object, ...]:
        return self._reals(70, SIZE), self._comparison(70, SIZE)

    def tally(self) -> tuple[object, ...]:
        if "size" in self.variant:
            return self._from_subsets(), self._reals(3, 1)
        if "stepwise" in self.variant:
            return self._unfinished(70, SIZE), self._reals(3, SIZE), self._comparison(70, SIZE)
        return self._unfinished(70, 3), self._reals(3, 3)

    def largest_clusters(self) -> tuple[object, ...]:
        return *self._maps(), 0.4, True

    def largest_tfce(self) -> tuple[object, ...]:
        return *self._maps(), (0.5, 2.0)

    def _maps(self) -> tuple[object, ...]:
        graph = Graph.of(self.rng.random((SIZE, SIZE)) < 0.03)
        return self._reals(3, SIZE), self._scaling(SIZE), graph

    def _scaling(self, width: int) -> Array:
        return self._put(self.rng.normal(size=(2, width)) * (np.arange(width) % 9 > 0))

    def _width(self) -> int:
        return 3 if self.variant.get("narrow") else 21

    def _unfinished(self, count: int, width: int) -> Unfinished:
        formula, n_sums, n_constants = self.variant["signature"]
        return Unfinished.of_sums(self._reals(n_sums, count, width), formula, self._constants(n_constants, width))

    def _from_subsets(self) -> Unfinished:
        formula, n_sums, n_constants = self.variant["signature"]
        size = self.variant["size"]
        stream = Stream(STREAM.key, STREAM.first, 300)
        values = self.rng.normal(size=(size, n_sums)) / size
        wanted = None if self.variant["flips"] else size // 3

        def sums() -> Array:
            host = Backend()
            masks = (
                host.leading_bits(stream, size)
                if wanted is None
                else host.select(stream, Segments.of(size), np.array([wanted]))
            )
            return self._put((values.sum(axis=0) - 2 * host.masked_sums(masks, values)).T[:, :, None])

        subsets = Subsets(stream, wanted, self._put(values), -2, adds_total=True)
        return Unfinished(sums, formula, self._constants(n_constants, 1), subsets)

    def _comparison(self, count: int, width: int) -> Comparison:
        thresholds = 2 + abs(self._reals(2, width)) if self.variant["stepwise"] else None
        return Comparison(self._scaling(width), self._reals(2, count), thresholds)

    def _constants(self, count: int, width: int) -> Array:
        """Positive, since some are floors."""
        return self._put(0.5 + self.rng.random((count, width))) if count else np.empty((0, 0))

    def _masks(self, count: int) -> Array:
        return self._put(Backend().leading_bits(Stream(1, 0, count), SIZE))

    def _order(self) -> Array:
        return self._put(self.rng.random((2, SIZE)).argsort().astype(np.int32))

    def _flags(self) -> Array:
        return self._put(self.rng.integers(2, size=(2, SIZE), dtype=np.uint8))

    def _permutations(self, size: int) -> Array:
        return self._put(self.rng.random((3, size)).argsort())

    def _reals(self, *shape: int) -> Array:
        return self._put(self.rng.normal(size=shape))

    def _put(self, array: np.ndarray) -> Array:
        return self.backend.adopt(array)


def _segments(longest: int) -> Segments:
    return Segments.of(3, 1, longest, 5, 31)
