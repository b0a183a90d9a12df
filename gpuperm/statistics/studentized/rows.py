"""The robust t and F of a linear model whose residuals are permuted or flipped (Freedman and Lane 1983)."""

from dataclasses import dataclass

import numpy as np

from gpuperm.arrangements.flips import Flipped, Flips
from gpuperm.arrangements.permutations import Permuted
from gpuperm.arrangements.scheme import Cost, Scheme, product_cost
from gpuperm.backends.arrays import Array, beside, module_of
from gpuperm.backends.blas import serial_blas
from gpuperm.statistics.form import Form, WeightedSums
from gpuperm.statistics.residuals import Residuals, Sums
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.studentized import correction, terms
from gpuperm.statistics.studentized.correction import FLOOR_DEGREES, robust_t, with_floor
from gpuperm.statistics.studentized.sandwich import Sandwich

ROWS_PER_PART = 8
"""With more, the rows' inner products would take far more room than the parts do."""

ROUNDING_FLOOR = 1e-9
"""As a share of the usual floor."""


@serial_blas()
def statistic(y: Sample, signs: np.ndarray | None = None, *, sandwich: Sandwich, scheme: Scheme) -> terms.Term:
    model = sandwich.model
    residuals = Residuals.of(y, model, signs)
    values = residuals.values
    cost = product_cost(len(y), values.shape[1], len(sandwich.projections) + 1)
    flips = isinstance(scheme, Flips)
    if signs is not None and not flips and (pairs := _ByPairs.of(sandwich, residuals)):
        sums: Sums = pairs
        cost += Cost(3, 32) * len(pairs.weights)
    elif model.factor or (sandwich.clusters and not flips):
        sums = _FromResiduals(sandwich, module_of(values).ascontiguousarray(values.T))
        cost += Cost(10, 40) * values.size
    elif flips:
        sums = _FromSums(sandwich, WeightedSums([(sandwich.projections, values)]), sandwich.unfitted(values))
    else:
        sums = _FromSums(sandwich, WeightedSums([(sandwich.projections, values), (sandwich.weights, values * values)]))
    # The wild cluster bootstrap is the textbook one, so its only floor is that of rounding.
    has_floor = not (flips and sandwich.clusters)
    if model.slope is None:
        pooling = has_floor * sandwich.pooling(residuals.pooled(values * values))
        return terms.several(sums, residuals.squares, pooling, residuals, model, scheme, cost)

    null_variance = residuals.squares * residuals.varies / (model.freedom + 1)
    null_variance *= 1 if has_floor else ROUNDING_FLOOR
    floor = correction.floor_totals(values, model.added.directions[0], null_variance)
    if isinstance(sums, _FromSums) and len(model.basis) == 1 and not flips:
        form = Form.of(
            sums.weighted, _simple_t, *floor, derive=with_floor, degrees=(1, 1, 2, *FLOOR_DEGREES), unit=residuals.scale
        )
        return terms.single(form, _simple_terms, residuals, model, scheme, cost)
    form = Form.of(sums, robust_t, *floor, derive=with_floor, degrees=(1, 2, *FLOOR_DEGREES), unit=residuals.scale)
    return terms.single(form, None, residuals, model, scheme, cost)


def _simple_terms(effect: Array, partner: Array, squares: Array, floor: Array) -> tuple[Array, Array, Array]:
    """Without covariates, three sums go straight into the formula."""
    return effect, squares + effect * partner, floor


def _simple_t(*arguments: Array) -> Array:
    return robust_t(*_simple_terms(*arguments))


def _explained(sandwich: Sandwich, coefficients: Array) -> Array:
    """The signed effect of one column of x, or the sum of squares that several explain."""
    return (coefficients[: sandwich.tested] ** 2).sum(axis=0) if sandwich.model.slope is None else coefficients[0]


@dataclass(frozen=True)
class _FromSums:
    """What x explains and its variance, from two sums for each direction of the model and one more."""

    sandwich: Sandwich
    weighted: WeightedSums
    unfitted: Array = None
    """The last sum, if no resample changes it."""

    def __call__(self, batch: Permuted | Flipped) -> Array:
        sums = self.weighted(batch)
        coefficients, partners = batch.backend.xp.split(sums[: len(self.sandwich.projections)], 2)
        variance = (coefficients * partners).sum(axis=0)
        variance += sums[-1] if self.unfitted is None else batch.backend.constant(self.unfitted)
        return batch.backend.xp.stack([_explained(self.sandwich, coefficients), variance])


@dataclass(frozen=True)
class _ByPairs:
    """For one outcome of many parts. Its clusters' squared scores need only the inner products of their rows."""

    fitted: _FromSums
    """All of the variance but those squares."""
    products: Array
    rows: np.ndarray
    """(2, pairs): the positions that share a cluster."""
    weights: np.ndarray

    @classmethod
    def of(cls, sandwich: Sandwich, residuals: Residuals) -> "_ByPairs | None":
        """None if the parts are too few for that to be the quicker way."""
        clusters = sandwich.clusters
        values = residuals.values
        signs = residuals.signs
        assert signs is not None
        has_many_parts = values.shape[1] == len(signs) and ROWS_PER_PART * len(signs) >= len(values)
        if not clusters or sandwich.model.factor or not has_many_parts:
            return None
        first, second = np.nonzero(np.triu(clusters.codes[:, None] == clusters.codes))
        weights = (sandwich.added[:, first] * sandwich.added[:, second]).sum(axis=0) * (2 - (first == second))
        fitted = _FromSums(sandwich, WeightedSums([(sandwich.projections, values)]), unfitted=np.zeros(1))
        # They will be added to the first part's variance, and so take its sign.
        return cls(fitted, (values * beside(values, signs * signs[0])) @ values.T, np.array([first, second]), weights)

    def __call__(self, batch: Permuted) -> Array:
        constant = batch.backend.constant
        first, second = (batch.permutations().take(own, axis=1) for own in constant(self.rows))
        sums = self.fitted(batch)
        pairs = constant(self.products).take(first.astype(np.int64) * len(self.products) + second)
        _, variances = sums
        variances[:, 0] += pairs.dot(constant(self.weights))
        return sums


@dataclass(frozen=True)
class _FromResiduals:
    """The same from each resample's residuals, which a factor of many levels and clusters need."""

    sandwich: Sandwich
    values: Array
    """(outcomes, rows)."""

    def __call__(self, batch: Permuted | Flipped) -> Array:
        backend = batch.backend
        sandwich = self.sandwich
        basis = backend.constant(sandwich.model.basis)
        residuals = batch.rearranged(self.values)
        coefficients = basis.dot(residuals.T)
        residuals -= coefficients.T.dot(basis)
        if factor := sandwich.model.factor:
            residuals -= factor.fitted(backend, residuals)
        if clusters := sandwich.clusters:
            scores = (clusters.sums_along(backend, residuals * direction) for direction in basis[: sandwich.tested])
            variance = sum(backend.row_dots(score, score) for score in scores)
        else:
            variance = (residuals * residuals).dot(backend.constant(sandwich.weights)[0])
        found = backend.xp.stack([_explained(sandwich, coefficients), variance])
        return found.reshape(2, len(self.values), -1).swapaxes(1, 2)
