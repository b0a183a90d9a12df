"""Any scheme that permutes the rows. A new one needs only `permutations`, and `count` if it can be enumerated."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gpuperm.arrangements.enumeration import Enumeration
from gpuperm.arrangements.scheme import SORTED_KEY, Borrowed, Scheme, Source
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array
from gpuperm.backends.plain import FEW_COLUMNS
from gpuperm.backends.stream import Stream
from gpuperm.layouts.layout import Layout

Weighting: TypeAlias = tuple[np.ndarray, Array]
"""(k, positions) weights that stay, and (positions, columns) values that move."""


class Permutations(Scheme):
    """Permutations of the positions of a layout."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.cost = SORTED_KEY * layout.size

    def permutations(self, backend: Backend, source: Stream | Enumeration) -> Array:
        """(resamples, positions): the position whose row each position receives."""
        raise NotImplementedError

    def batch(self, backend: Backend, source: Source) -> "Permuted":
        return Permuted(self, backend, source)


class Permuted:
    """A batch of permutations, and the reductions that follow from them alone."""

    def __init__(self, scheme: Permutations, backend: Backend, source: Source) -> None:
        self.scheme = scheme
        self.backend = backend
        self.source = source
        # Not cached_property, which locks across threads.
        self._permutations: Array = None
        self._inverse: Array = None
        self._moved_weights: dict[int, tuple[np.ndarray, Array]] = {}

    def permutations(self) -> Array:
        """(resamples, positions): the position whose row each position receives."""
        if self._permutations is None:
            self._permutations = self._permute()
        return self._permutations

    def _permute(self) -> Array:
        if self.source is None:
            return self.backend.xp.arange(self.scheme.layout.size)[None]
        if isinstance(self.source, Borrowed):
            return self.source.values
        return self.scheme.permutations(self.backend, self.source)

    def inverse(self) -> Array:
        """(resamples, positions): the position that each position's row goes to."""
        if self._inverse is None:
            self._inverse = self.backend.invert(self.permutations())
        return self._inverse

    def moved(self, values: Array) -> Array:
        """(resamples, positions): one value per position, after the move."""
        return self.backend.constant(values).take(self.permutations())

    def rearranged(self, values: Array) -> Array:
        """(columns * resamples, positions): each of (columns, positions) values, after each move."""
        return self.backend.constant(values).take(self.permutations(), axis=1).reshape(-1, values.shape[1])

    def weighted_sums(self, weightings: Sequence[Weighting]) -> Array:
        """[k, resample, column]: the sum over j of ``weights[k, j] * values[p[j], column]``.

        The first axis runs through the weights of each weighting in turn.
        """
        if weightings[0][1].shape[1] == 1 and sum(len(weights) for weights, _ in weightings) <= FEW_COLUMNS:
            return self._few_sums(*self.backend.once(_term_by_term, self.backend, weightings))[:, :, None]
        sums = [self._weighted(weights, self.backend.constant(values)) for weights, values in weightings]
        return sums[0] if len(sums) == 1 else self.backend.xp.concatenate(sums)

    def _few_sums(self, weights: Array, values: Array) -> Array:
        return self.backend.moved_sums(self.permutations(), weights, values)

    def _weighted(self, weights: np.ndarray, values: Array) -> Array:
        placed = self.backend.constant(weights)
        if values.shape[1] <= FEW_COLUMNS:
            sums = [placed.dot(column.take(self.permutations()).T) for column in values.T]
            return self.backend.xp.stack(sums, axis=2)
        if id(weights) not in self._moved_weights:  # the weights move instead, once for all tiles
            moved = placed.take(self.inverse(), axis=1).reshape(-1, len(values))
            self._moved_weights[id(weights)] = (weights, moved)  # held, so that their id stays theirs
        return self._moved_weights[id(weights)][1].dot(values).reshape(len(weights), -1, values.shape[1])


def _term_by_term(backend: Backend, weightings: Sequence[Weighting]) -> tuple[Array, Array]:
    """(terms, positions) weights, and the values that go with each."""
    values = [backend.adopt(values)[:, 0] for weights, values in weightings for _ in weights]
    return backend.adopt(np.vstack([weights for weights, _ in weightings])), backend.xp.stack(values)
