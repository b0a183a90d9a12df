"""t and partial F on permuted residuals of the reduced model (Freedman and Lane 1983)."""

from functools import partial

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled
from gpuperm.arrangements.flips import Flipped
from gpuperm.arrangements.permutations import Permuted, Weighting
from gpuperm.arrangements.scheme import Cost, product_cost
from gpuperm.backends.arrays import Array, beside, module_of, to_host
from gpuperm.backends.blas import serial_blas
from gpuperm.statistics import linear
from gpuperm.statistics.form import Form
from gpuperm.statistics.model import Model
from gpuperm.statistics.moving_x import MovingX
from gpuperm.statistics.residuals import Residuals
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import Rounding


@serial_blas()
def classical(
    y: Sample, model: Model, signs: np.ndarray | None = None, *, raw: bool = False, x: MovingX | None = None
) -> Statistic:
    """`signs` are as in `Residuals`. In place of those, the `raw` outcomes may move, or else `x`."""
    residuals = Residuals.of(y, model, signs)
    moving = Residuals.of(y, model, signs, raw=True) if raw else residuals
    tested = len(model.added.directions)
    signed = model.slope is not None
    effects = to_host(beside(residuals.values, model.added.directions) @ residuals.values)
    left = to_host(residuals.pooled((model.added.residuals(residuals.values) ** 2).sum(axis=0)))
    leak = model.added.leak(residuals.values, np.tile(np.sqrt(residuals.squares), 1 if signs is None else len(signs)))
    blur = residuals.blur + leak.reshape(-1, len(left)).sum(axis=0) / 4
    variance = np.where(left < np.minimum(residuals.floor, blur**2), 0, left / model.freedom)

    if x:
        coordinates = x.coordinates(residuals.values).reshape(x.constant.size, -1)
        sums = partial(_explained_by_moving, x, coordinates)
        cost = x.cost + product_cost(len(coordinates), coordinates.shape[1], tested)
    else:
        by_row = module_of(moving.values).ascontiguousarray(moving.values.T) if model.factor else None
        sums = partial(_explained, model, [(model.basis, moving.values)], by_row)
        cost = product_cost(len(y), moving.values.shape[1], len(model.basis))
        cost += Cost(3, 24) * (moving.values.size if model.factor else 0)
    score = Form.of(
        moving.pooling(sums),
        _t if signed else _f,
        moving.squares,
        moving.floor,
        model.freedom / tested,
        degrees=(1 if signed else 2, 2, 2, 2, 0),
        unit=moving.scale,
    )
    explained = effects[0] if signed else residuals.pooled((effects**2).mean(axis=0))
    return Statistic(
        "t" if signed else "partial F",
        score,
        ("anywhere" if x else "centred") if signed else "upper",
        Rounding((1 if signed else 2) * residuals.noise(model), growth=(tested / model.freedom, 2 if signed else 1)),
        cost,
        spread=residuals.varies,
        unbounded=True,
        value=linear.ratio(explained, np.sqrt(variance) if signed else variance),
        estimate=None if model.slope is None else effects[0] * residuals.scale * model.slope,
    )


def _explained(model: Model, weightings: list[Weighting], by_row: Array, batch: Permuted | Flipped) -> Array:
    """[2, resample, column]: x's signed effect or its sum of squares, and that of the whole model."""
    backend = batch.backend
    sums = batch.weighted_sums(weightings)
    powers = sums * sums
    fitted = powers.sum(axis=0)
    if model.factor:
        coefficients = model.factor.coefficients(backend, batch.rearranged(by_row))
        fitted += backend.row_dots(coefficients, coefficients).reshape(len(by_row), -1).T
    effect = powers[: len(model.added.directions)].sum(axis=0) if model.slope is None else sums[0]
    return backend.xp.stack([effect, fitted])


def _explained_by_moving(x: MovingX, coordinates: Array, batch: ClusterLabelled) -> Array:
    """The residuals stay, so the covariates explain nothing of them."""
    effects = [own.reshape(len(own), -1).dot(batch.backend.constant(coordinates)) for own in x.directions(batch)]
    fitted = sum(effect * effect for effect in effects)
    return batch.backend.xp.stack([fitted if x.model.slope is None else effects[0], fitted])


def _f(effect: Array, fitted: Array, squares: Array, floor: Array, freedom: Array) -> Array:
    """Perfect fits tie, however much of the credit goes to the covariates. If all of it does, they score 0."""
    residual = squares - fitted
    is_perfect = residual < floor
    effect = (1 - is_perfect) * effect + is_perfect * squares * (floor < effect)
    return effect / np.maximum(residual, floor) * freedom


def _t(effect: Array, *others: Array) -> Array:
    return np.copysign(np.sqrt(_f(effect * effect, *others)), effect)
