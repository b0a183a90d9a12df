"""The effect over rows of an x that whole clusters trade, with the cluster sandwich as its variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled, ClusterLabels
from gpuperm.arrangements.scheme import Cost, product_cost
from gpuperm.backends.arrays import Array, beside, column_sums, to_host
from gpuperm.backends.blas import serial_blas
from gpuperm.statistics.form import Form
from gpuperm.statistics.moving_x import MovingX
from gpuperm.statistics.residuals import Residuals
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.studentized import correction, terms
from gpuperm.statistics.studentized.correction import FLOOR_DEGREES, robust_t, with_floor


@serial_blas()
def statistic(y: Sample, signs: np.ndarray | None = None, *, x: MovingX) -> terms.Term:
    model = x.model
    scheme = x.scheme
    residuals = Residuals.of(y, model, signs)
    coordinates = x.coordinates(residuals.values)
    sums = _Sandwich(x, coordinates, coordinates[:, 0] ** 2)
    count, depth, width = coordinates.shape
    cost = x.cost + product_cost(count * depth, width, 3 * len(x.table)) + Cost(2, 16) * (count * width * (depth > 1))
    totals = scheme.clusters.sums(residuals.values * beside(residuals.values, model.intercepts.roots[:, None]))
    squares = residuals.pooled(totals * totals)
    # Totals that are only rounding must not be studentized up to ordinary size.
    variance = null_variance(to_host(column_sums(squares)) + residuals.floor * scheme.clusters.sizes.max(), scheme)
    if model.slope is None:
        floor_of_f = correction.floor_share(squares, x.leverages()) * len(x.table) * variance
        return terms.several(sums, residuals.squares, floor_of_f / residuals.squares, residuals, model, scheme, cost)

    floor = correction.floor_totals(totals, np.sqrt(x.leverages()), variance)
    form = Form.of(sums, robust_t, *floor, derive=with_floor, degrees=(1, 2, *FLOOR_DEGREES), unit=residuals.scale)
    return terms.single(form, None, residuals, model, scheme, cost)


def null_variance(squares: Any, scheme: ClusterLabels) -> Any:
    """About that of the effect along one direction, given the sum of the clusters' squared totals."""
    count = len(scheme.clusters)
    return squares / len(scheme.clusters.codes) * count / max(count - len(scheme.strata), 1)


@dataclass(frozen=True)
class _Sandwich:
    """What x explains, and the sum over clusters of their squared scores, as products with the outcomes."""

    x: MovingX
    coordinates: Array
    """[cluster, coordinate, outcome]: of the reduced model's residuals."""
    first_squares: Array

    def __call__(self, batch: ClusterLabelled) -> Array:
        xp = batch.backend.xp
        coordinates = batch.backend.constant(self.coordinates)
        directions = self.x.directions(batch)

        def along(direction: Array) -> Array:
            return direction.reshape(len(direction), -1).dot(coordinates.reshape(-1, coordinates.shape[2]))

        def overlap(first: Array, second: Array) -> Array:
            depth = first.shape[2]
            return batch.backend.row_dots(first.reshape(-1, depth), second.reshape(-1, depth)).reshape(len(first), -1)

        # A cluster's score is its product with a direction, less the effects times their overlaps with that.
        effects = [along(direction) for direction in directions]
        overlaps = [[overlap(first, second) for second in directions] for first in directions]
        variance = self._squared_products(batch, directions, overlaps)
        joined = [xp.hstack(own) for own in overlaps]
        for effect, own, own_joined in zip(effects, overlaps, joined, strict=True):
            crossed = along(sum(h[:, :, None] * direction for h, direction in zip(own, directions, strict=True)))
            fitted = sum(
                other * batch.backend.row_dots(own_joined, theirs)[:, None]
                for other, theirs in zip(effects, joined, strict=True)
            )
            variance += effect * (fitted - 2 * crossed)
        explained = sum(effect * effect for effect in effects) if self.x.model.slope is None else effects[0]
        return xp.stack([explained, variance])

    def _squared_products(self, batch: ClusterLabelled, directions: list[Array], overlaps: list[list[Array]]) -> Array:
        coordinates = batch.backend.constant(self.coordinates)
        if coordinates.shape[1] == 1:
            shares: Array = sum(own[j] for j, own in enumerate(overlaps))
            return shares.dot(batch.backend.constant(self.first_squares))
        return sum(((direction.swapaxes(0, 1) @ coordinates) ** 2).sum(axis=0) for direction in directions)
