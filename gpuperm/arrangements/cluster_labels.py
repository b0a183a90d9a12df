"""Labels that whole clusters trade, whatever their sizes. The number of rows with each label then varies."""

import numpy as np

from gpuperm.arrangements.permutations import Permutations
from gpuperm.arrangements.scheme import Cost, Scheme, Source
from gpuperm.arrangements.selections import relabellings
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array
from gpuperm.layouts.partition import Partition


class ClusterLabels(Scheme):
    """The rows stay where they are. Any values that are constant in each cluster can be given as labels."""

    def __init__(self, clusters: Partition, moves: Permutations, labels: np.ndarray) -> None:
        """`moves` permutes the clusters, and `labels` are codes for the rows."""
        layout = moves.layout
        self.clusters = Partition(layout.position_of[clusters.codes])
        """The rows, with the clusters numbered stratum by stratum."""
        self.strata = layout.orbits
        self.labels = Partition(labels)
        self.inner = relabellings(moves, labels[self.clusters.first])
        self.cost = self.inner.cost + Cost(2, 16) * len(clusters)

    @property
    def row_strata(self) -> Partition:
        return Partition(self.strata.codes[self.clusters.codes])

    def batch(self, backend: Backend, source: Source) -> "ClusterLabelled":
        return ClusterLabelled(self, backend, source)

    @property
    def enumeration_cost(self) -> Cost:
        return self.cost + self.inner.enumeration_cost

    def log_count(self) -> float:
        return self.inner.log_count()

    def count(self) -> int:
        return self.inner.count()

    def by_label(self, values: np.ndarray) -> np.ndarray:
        """Values of the rows, which go with their labels, as a table by label."""
        return values[self.labels.first]


class ClusterLabelled:
    """A batch of the clusters' new labels."""

    def __init__(self, scheme: ClusterLabels, backend: Backend, source: Source) -> None:
        self.scheme = scheme
        self.backend = backend
        self.by_cluster = scheme.inner.batch(backend, source)

    def labels(self) -> Array:
        """(resamples, rows)."""
        return self.by_cluster.labels().take(self.backend.constant(self.scheme.clusters.codes), axis=1)

    def moved(self, values: np.ndarray) -> Array:
        """(resamples, rows): values that go with the labels, after the move."""
        return self.backend.constant(self.backend.once(self.scheme.by_label, values)).take(self.labels())

    def indicators(self) -> Array:
        """[label, resample, cluster]: 1 where the cluster has that label."""
        labels = self.backend.xp.arange(len(self.scheme.labels))
        return (self.by_cluster.labels() == labels[:, None, None]).astype(float)

    def sizes(self) -> Array:
        """[label, resample]: how many rows have each label."""
        backend = self.backend
        sizes = backend.once(_as_column, self.scheme.clusters.sizes)
        return self.by_cluster.group_sums(sizes, backend.once(np.sum, sizes, 0))[:, :, 0]

    def group_sums(self, values: np.ndarray, totals: Array) -> Array:
        """[label, resample, column], of (rows, columns) values, given each column's total."""
        return self.by_cluster.group_sums(self.backend.once(self.scheme.clusters.sums, values), totals)


def _as_column(sizes: np.ndarray) -> np.ndarray:
    return sizes[:, None].astype(float)
