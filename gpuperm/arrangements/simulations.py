"""Resamples that are not rearrangements: they are simulated on the host, in fixed chunks."""

from collections.abc import Callable

import numpy as np

from gpuperm.arrangements.scheme import Cost, Scheme
from gpuperm.backends import Backend
from gpuperm.backends.stream import Stream


class Simulations(Scheme):
    """Chunk c is ``simulate(generator of (seed, c), chunk)``, so no run setting changes a draw."""

    def __init__(self, simulate: Callable[[np.random.Generator, int], np.ndarray], cost: Cost) -> None:
        """`simulate` returns an array with the resamples on its last axis."""
        self.simulate, self.cost = simulate, cost
        self.chunk = int(np.clip(2**22 // cost.bytes, 1, 2500))

    def batch(self, backend: Backend, source: Stream) -> np.ndarray:
        first, skipped = divmod(source.first, self.chunk)
        chunks = range(first, (source.first + source.count - 1) // self.chunk + 1)
        parts = [self.simulate(np.random.default_rng([source.key, chunk]), self.chunk) for chunk in chunks]
        return np.concatenate(parts, axis=-1)[..., skipped : skipped + source.count]
