"""The ways to enhance a map, as users write them for `adjust`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuperm.arrangements.scheme import Cost
from gpuperm.backends import Backend, maps
from gpuperm.backends.arrays import Array
from gpuperm.backends.maps import Graph
from gpuperm.docstrings import documented
from gpuperm.inputs import checks
from gpuperm.maps.neighbourhood import Neighbourhood

LARGEST_POWER = 8
ON_THE_THRESHOLD = 1e-9
"""A height within this share of the threshold is not beyond it, whichever way a back end has rounded it."""


@dataclass(frozen=True, eq=False, repr=False)
class Enhancement:
    """From a map of heights to each outcome's enhanced value. Made by `cluster_mass`, `cluster_extent` or `tfce`."""

    name: str
    neighbourhood: Neighbourhood

    def cost(self, graph: Graph) -> Cost:
        raise NotImplementedError

    def largest(self, backend: Backend, scores: Array, scaling: Array, graph: Graph) -> Array:
        """(2, resamples): each map's largest enhanced value, upwards and downwards."""
        raise NotImplementedError

    def enhanced(self, heights: np.ndarray, graph: Graph) -> np.ndarray:
        raise NotImplementedError

    def clusters(self, heights: np.ndarray, graph: Graph) -> np.ndarray:
        """A number for each outcome, which those that are judged as one share."""
        return np.arange(len(graph))

    @property
    def degree(self) -> float:
        """Scaling all heights scales the enhanced values by this power of the factor."""
        raise NotImplementedError

    def alone(self, height: float) -> float:
        """The enhanced value of an outcome without neighbours."""
        return height**self.degree / max(self.degree, 1)

    def clear_of(self, noise: float) -> "Enhancement":
        """So that heights which are 0 but for this much rounding form no clusters."""
        return self

    def __repr__(self) -> str:
        return f"<{self.name}>"


@dataclass(frozen=True, eq=False, repr=False)
class ClusterForming(Enhancement):
    """An outcome takes the mass or the size of its cluster."""

    threshold: float
    by_mass: bool

    def cost(self, graph: Graph) -> Cost:
        return Cost(2, 0, more_on_gpu=24) * len(graph)

    def largest(self, backend: Backend, scores: Array, scaling: Array, graph: Graph) -> Array:
        return backend.largest_clusters(scores, scaling, graph, self.threshold, self.by_mass)

    def enhanced(self, heights: np.ndarray, graph: Graph) -> np.ndarray:
        return maps.cluster_values(heights, graph, self.threshold, self.by_mass)

    def clusters(self, heights: np.ndarray, graph: Graph) -> np.ndarray:
        return maps.clusters(heights, graph, self.threshold)

    @property
    def degree(self) -> float:
        return float(self.by_mass)

    def clear_of(self, noise: float) -> Enhancement:
        return replace(self, threshold=max(self.threshold, noise))


@dataclass(frozen=True, eq=False, repr=False)
class ThresholdFree(Enhancement):
    """An outcome takes an integral, over the thresholds below it, of its cluster's size and the threshold."""

    powers: tuple[float, float]

    def cost(self, graph: Graph) -> Cost:
        return Cost(15, 0, more_on_gpu=88) * len(graph) + Cost(2, 0) * len(graph.neighbours)

    def largest(self, backend: Backend, scores: Array, scaling: Array, graph: Graph) -> Array:
        return backend.largest_tfce(scores, scaling, graph, self.powers)

    def enhanced(self, heights: np.ndarray, graph: Graph) -> np.ndarray:
        return maps.tfce(heights, graph, *self.powers)

    @property
    def degree(self) -> float:
        return self.powers[1] + 1


@documented
def cluster_mass(neighbours: Any = None, *, threshold: float, mask: Any = None, connectivity: int = 1) -> Enhancement:
    """For `adjust`: judge each cluster of neighbouring outcomes by the sum of its `standardized` values.

    Parameters
    ----------
    %(neighbourhood, threshold)s

    Returns
    -------
    Enhancement

    References
    ----------
    %(Maris 2007)s

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=(12, 30))
    >>> y[:, 10:18] += 2
    >>> result = gp.paired_test(y, adjust=gp.cluster_mass(threshold=2.5))
    >>> np.flatnonzero(result.cluster_labels == 1).tolist()
    [10, 11, 12, 13, 14, 15, 16, 17]
    """
    return ClusterForming("cluster mass", Neighbourhood.of(neighbours, mask, connectivity), _raised(threshold), True)


@documented
def cluster_extent(neighbours: Any = None, *, threshold: float, mask: Any = None, connectivity: int = 1) -> Enhancement:
    """For `adjust`: judge each cluster of neighbouring outcomes by its size.

    Parameters
    ----------
    %(neighbourhood, threshold)s

    Returns
    -------
    Enhancement

    References
    ----------
    %(Maris 2007)s

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=(12, 30))
    >>> y[:, 10:18] += 2
    >>> float(gp.paired_test(y, adjust=gp.cluster_extent(threshold=2.5)).enhanced.max())
    8.0
    """
    return ClusterForming("cluster extent", Neighbourhood.of(neighbours, mask, connectivity), _raised(threshold), False)


@documented
def tfce(
    neighbours: Any = None,
    *,
    mask: Any = None,
    connectivity: int = 1,
    E: float = 0.5,  # noqa: N803 - the names that the field uses
    H: float = 2,  # noqa: N803
) -> Enhancement:
    """For `adjust`: threshold-free cluster enhancement. The integral is exact, so there is no step to choose.

    Parameters
    ----------
    %(neighbourhood)s
    E, H : float
        An outcome's enhanced value is the integral of ``extent(h)**E * h**H`` from 0 to its
        `standardized` value, where extent(h) is the size of its cluster at the threshold h.

    Returns
    -------
    Enhancement

    References
    ----------
    %(Smith 2009)s

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=(10, 6, 6))
    >>> y[:, :2, :3] += 3
    >>> int((gp.paired_test(y, adjust=gp.tfce()).pvalue_adjusted <= 0.05).sum())
    6
    """
    powers = checks.real(E, "E"), checks.real(H, "H")
    if not all(0 <= power <= LARGEST_POWER for power in powers):
        raise ValueError(f"E and H must lie between 0 and {LARGEST_POWER}, not {E} and {H}")
    return ThresholdFree("TFCE", Neighbourhood.of(neighbours, mask, connectivity), powers)


def _raised(threshold: object) -> float:
    height = checks.real(threshold, "threshold")
    if not 0 <= height < math.inf:
        raise ValueError(f"threshold must be finite and not negative, but is {height}. `alternative` chooses the side.")
    return height * (1 + ON_THE_THRESHOLD)
