"""One scheme's resamples, shared among outcomes that each have only some of its rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.flips import Flips
from gpuperm.arrangements.relabellings import Relabellings
from gpuperm.arrangements.scheme import Borrowed, Cost, Scheme, Source
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array
from gpuperm.backends.stream import Stream
from gpuperm.layouts.partition import Partition

RESTRICTING = Cost(12, 48)
"""Of a position, for each set of rows that a permutation is restricted to."""


@dataclass(frozen=True)
class Keys:
    """The flips or the one segmented sort beneath a scheme, and the position whose key each row goes by."""

    scheme: Flips | Shuffles
    of_row: np.ndarray

    @classmethod
    def of(cls, scheme: Scheme, clusters: Partition | None) -> "Keys | None":
        """`clusters` are the scheme's units, if the rows were averaged. None if blocks move."""
        moves = scheme.inner if isinstance(scheme, ClusterLabels) else scheme
        moves = moves.moves if isinstance(moves, Relabellings) else moves
        if isinstance(moves, Flips):
            positions = moves.units.codes
        elif isinstance(moves, Shuffles) and moves.layout.is_flat:
            positions = scheme.clusters.codes if isinstance(scheme, ClusterLabels) else moves.layout.position_of
        else:
            return None
        return cls(moves, positions if clusters is None else positions[clusters.codes])


class Sharing(Scheme):
    """Its batches hold the shared keys' arrangement, of which each `Share` takes its part."""

    def __init__(self, keys: Keys | None) -> None:
        self.keys = keys
        self.cost = keys.scheme.cost if keys else Cost(0, 8)

    def batch(self, backend: Backend, source: Source) -> "Shared":
        return Shared(self, backend, source)

    def log_count(self) -> float:
        return self.keys.scheme.log_count() if self.keys else math.inf

    def count(self) -> Any:
        return self.keys.scheme.count() if self.keys else math.inf


class Shared:
    """A batch of the shared arrangements."""

    def __init__(self, scheme: Sharing, backend: Backend, source: Source) -> None:
        self.backend = backend
        self.source = source
        self.whole: Any = scheme.keys and scheme.keys.scheme.batch(backend, source)


class Share:
    """The scheme of some of the rows, drawing on the shared batch.

    Its units keep the order, or the signs, that they have there. So group sizes stay fixed, and the
    outcomes stay as dependent as they are. Where blocks move, it draws from the stream by itself.
    """

    def __init__(self, scheme: Scheme, own: Keys | None, shared: Keys | None, rows: np.ndarray) -> None:
        self.scheme = scheme
        self._is_whole = shared is not None and len(rows) == len(shared.of_row)
        self._in_shared: np.ndarray | None = None
        """For each of its own positions, the shared one."""
        if own is None or shared is None:
            return
        if type(own.scheme) is not type(shared.scheme):
            raise ValueError("what is tested varies within clusters, but not in an outcome's own rows")
        self._in_shared = np.empty(own.of_row.max() + 1, dtype=np.intp)
        self._in_shared[own.of_row] = shared.of_row[rows]
        if isinstance(own.scheme, Shuffles):
            self._own = np.full(shared.of_row.max() + 1, -1, dtype=np.int32)
            self._own[self._in_shared] = np.arange(len(self._in_shared))
            # Its strata may come in another order than the shared ones.
            self._by_stratum = own.scheme.layout.segments.index_at[self._own[self._own >= 0]].argsort(kind="stable")

    def batch(self, shared: Shared) -> Any:
        source = shared.source
        if self._in_shared is not None and source is not None and not (self._is_whole and isinstance(source, Stream)):
            source = Borrowed(self._restricted(shared))
        return self.scheme.batch(shared.backend, source)

    def _restricted(self, shared: Shared) -> Array:
        constant = shared.backend.constant
        if isinstance(self.scheme, Flips):
            return shared.whole.units_flipped().take(constant(self._in_shared), axis=1)
        order = constant(self._own).take(shared.whole.permutations())
        return order[order >= 0].reshape(len(order), -1).take(constant(self._by_stratum), axis=1)
