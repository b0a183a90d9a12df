"""An x that whole clusters, or single rows, trade while the outcomes stay.

Each resample's x is partialled on the covariates again. Within a cluster, all such x lie in the
span of a constant and the covariates, so a cluster needs only that many coordinates, whatever its size.
"""

from itertools import pairwise

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled, ClusterLabels
from gpuperm.arrangements.scheme import Cost
from gpuperm.backends.arrays import Array, beside, module_of
from gpuperm.backends.blas import serial_blas
from gpuperm.layouts.partition import Partition
from gpuperm.statistics.model import Model
from gpuperm.statistics.sample import Sample

NOTHING_LEFT = 1e-11
"""A column of x that keeps less than this share of its sum of squares is explained by the others."""


class MovingX:
    """x in each resample, as orthonormal directions beyond the reduced model.

    The model's intercepts must be constant in each cluster.
    """

    @serial_blas()
    def __init__(self, x: Sample, model: Model, scheme: ClusterLabels) -> None:
        clusters = scheme.clusters
        self.model = model
        self.scheme = scheme
        self.table = np.ascontiguousarray(scheme.by_label(x.centred.values).T)
        """[column, label]."""
        self.intercepts = Partition(model.intercepts.sets.codes[clusters.first])
        self.weights = np.bincount(clusters.codes, model.intercepts.weights)
        """Of the clusters. Without weights, these are their sizes."""
        self.shares = self.weights / model.intercepts.totals[self.intercepts.codes]
        self.axes = _axes(model.intercepts.roots, model.reduced.directions, clusters)
        """[row, coordinate]: orthonormal within each cluster."""
        self.constant = clusters.sums(self.axes * model.intercepts.roots[:, None])
        self.covariates = self.coordinates(model.reduced.directions.T).reshape(self.constant.size, -1)

    @property
    def cost(self) -> Cost:
        return Cost(4 + self.covariates.shape[1] / 8, 40) * (self.constant.size * len(self.table) ** 2)

    def leverages(self) -> np.ndarray:
        """Each cluster's part in x, counting all clusters alike. Trading labels only reorders them."""
        centred = self.scheme.strata.centre(self.table.T[self.scheme.inner.labels])
        return np.asarray((centred * np.linalg.pinv(centred).T).sum(axis=1).clip(0))

    def coordinates(self, values: Array) -> Array:
        """[cluster, coordinate, column], of (rows, columns) values."""
        if not values.shape[1]:
            return np.empty((*self.constant.shape, 0))
        sums = [self.scheme.clusters.sums(beside(values, axis[:, None]) * values) for axis in self.axes.T]
        return module_of(values).stack(sums, axis=1)

    def directions(self, batch: ClusterLabelled) -> list[Array]:
        """For each column of x, [resample, cluster, coordinate]. A column that adds nothing gives zeros."""
        backend = batch.backend
        constant = backend.constant
        found: list[Array] = []
        for values in constant(self.table):
            by_cluster = values.take(batch.by_cluster.labels())
            whole = backend.row_dots(by_cluster * constant(self.weights), by_cluster)
            means = self.intercepts.sums_along(backend, by_cluster * constant(self.shares))
            by_cluster -= means.take(constant(self.intercepts.codes), axis=1)
            column = (by_cluster[:, :, None] * constant(self.constant)).reshape(len(by_cluster), -1)
            if self.covariates.size:
                column -= column.dot(constant(self.covariates)).dot(constant(self.covariates).T)
            for earlier in found:
                column -= earlier * backend.row_dots(earlier, column)[:, None]
            left = backend.row_dots(column, column)
            column /= backend.xp.where(left > NOTHING_LEFT * whole, backend.xp.sqrt(left), np.inf)[:, None]
            found.append(column)
        return [column.reshape(-1, *self.constant.shape) for column in found]


def _axes(roots: np.ndarray, covariates: np.ndarray, clusters: Partition) -> np.ndarray:
    """For each cluster's rows, orthonormal columns that span a constant and the covariates. Some may be zero."""
    if not len(covariates) or clusters.sizes.max() == 1:
        return (roots / np.sqrt(np.bincount(clusters.codes, roots * roots))[clusters.codes])[:, None]
    columns = np.c_[roots, covariates.T]
    axes = np.zeros((len(columns), min(columns.shape[1], clusters.sizes.max())))
    for start, stop in pairwise(clusters.segments.bounds.tolist()):
        rows = clusters.order[start:stop]
        own = np.linalg.qr(columns[rows])[0]
        axes[rows, : own.shape[1]] = own
    return axes
