"""The robust pseudo-F of distances (Anderson et al. 2017), under strata, trees and clusters.

It is the robust F of a linear model, with the Gower-centred matrix in place of the outcomes' products.
"""

from functools import partial

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled, ClusterLabels
from gpuperm.arrangements.relabellings import Relabelled, Relabellings
from gpuperm.arrangements.scheme import Cost
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, module_of, to_host
from gpuperm.backends.blas import serial_blas
from gpuperm.layouts.partition import Partition
from gpuperm.statistics import permanova
from gpuperm.statistics.distances import Distances
from gpuperm.statistics.intercepts import Intercepts
from gpuperm.statistics.model import Model, dummies
from gpuperm.statistics.moving_x import MovingX
from gpuperm.statistics.multivariate import FORM
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.studentized.clusters import null_variance
from gpuperm.statistics.studentized.correction import floor_share
from gpuperm.statistics.studentized.many_groups import pooling, variance_weights
from gpuperm.statistics.studentized.sandwich import Sandwich

NAME = "robust pseudo-F"


@serial_blas()
def robust_f(distances: Distances, scheme: Relabellings | ClusterLabels) -> Statistic:
    if isinstance(scheme, ClusterLabels):
        return _of_clusters(distances, scheme)
    if scheme.layout.is_free:
        permanova.require_freedom(scheme.groups)
        means = Backend(module_of(distances.matrix)).row_dots(distances.matrix, distances.matrix) / len(distances)
        to_floor = pooling((means - means.mean() / 2)[:, None], scheme.groups).item()  # the Gower matrix's diagonal
        return permanova.from_within(NAME, distances, scheme, variance_weights(scheme.groups.sizes), to_floor)
    strata = scheme.layout.orbits
    indicators = dummies(scheme.labels)
    sandwich = Sandwich(Model(indicators, None, Intercepts(strata), as_several=True))
    gower = _gower(distances, strata)
    diagonal = gower.diagonal().copy()
    sums = partial(_row_sums, gower, diagonal, sandwich.weights[0], _against_groups(sandwich, indicators.values))
    cost = scheme.moves.cost + Cost(FORM * gower.size, 32 * len(gower)) * (len(scheme.groups) - 1)
    return permanova.statistic(
        NAME, sums, distances, scheme, cost, sandwich.pooling(diagonal[:, None]).item(), float(diagonal.sum())
    )


def _of_clusters(distances: Distances, scheme: ClusterLabels) -> Statistic:
    x = dummies(scheme.labels.codes)
    moving = MovingX(x, Model(x, None, Intercepts(scheme.row_strata), as_several=True), scheme)
    of_rows = _gower(distances, scheme.row_strata)
    gower = moving.coordinates(moving.coordinates(of_rows)[:, 0].T)[:, 0]
    totals = to_host(gower.diagonal()) * scheme.clusters.sizes
    floor = (
        floor_share(totals[:, None], moving.leverages()).item()
        * len(moving.table)
        * null_variance(totals.sum(), scheme)
    )
    total = float(of_rows.diagonal().sum())
    cost = moving.cost + Cost(FORM * 2 * gower.size, 32 * len(gower)) * len(moving.table)
    return permanova.statistic(
        NAME, partial(_cluster_sums, gower, moving), distances, scheme, cost, floor / (total or 1), total
    )


def _gower(distances: Distances, strata: Partition) -> Array:
    """The inner products of the rows about their strata's centroids, as shares of the total sum of squares."""
    squares = distances.matrix**2
    total = float(squares.sum()) / (2 * len(squares))
    squares *= -0.5 / total if total else 0
    return module_of(squares).ascontiguousarray(strata.centre(strata.centre(squares).T))


def _against_groups(sandwich: Sandwich, indicators: np.ndarray) -> np.ndarray:
    """[directions or partners, group, row]: `projections`, for products with indicators in place of directions.

    The directions are combinations of the groups' indicators, centred within strata as the Gower matrix already is.
    """
    directions, partners = np.split(sandwich.projections, 2)
    combinations = np.linalg.pinv(directions @ indicators)
    return np.array([combinations @ directions, combinations @ partners])


def _row_sums(gower: Array, diagonal: Array, weights: np.ndarray, against: np.ndarray, batch: Relabelled) -> Array:
    backend = batch.backend
    constant = backend.constant
    inverse = batch.inverse()
    products = batch.indicator_sums(gower).reshape(-1, len(gower))

    def total(own: Array) -> Array:
        moved = own.take(inverse, axis=1).reshape(products.shape)
        return backend.row_dots(products, moved).reshape(len(own), -1).sum(axis=0)

    directions, partners = constant(against)
    variance = constant(weights).take(inverse).dot(constant(diagonal)) + total(partners)
    return backend.xp.stack([total(directions), variance])[:, :, None]


def _cluster_sums(gower: Array, moving: MovingX, batch: ClusterLabelled) -> Array:
    backend = batch.backend
    matrix = backend.constant(gower)
    directions = [direction[:, :, 0] for direction in moving.directions(batch)]
    products = [direction.dot(matrix) for direction in directions]
    residuals = matrix.diagonal()  # each cluster's squared distance from its fitted centroid
    for direction, product in zip(directions, products, strict=True):
        fitted = sum(other * backend.row_dots(other, product)[:, None] for other in directions)
        residuals = residuals + direction * (fitted - 2 * product)
    explained = sum(map(backend.row_dots, directions, products))
    variance = backend.row_dots(sum(direction * direction for direction in directions), residuals)
    return backend.xp.stack([explained, variance])[:, :, None]
