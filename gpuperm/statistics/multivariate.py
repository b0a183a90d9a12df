"""Statistics of distances. Each is the inner product of a fixed centred matrix with one that moves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gpuperm.arrangements.permutations import Permuted
from gpuperm.arrangements.relabellings import Relabelled
from gpuperm.arrangements.scheme import Cost
from gpuperm.backends.arrays import Array, beside, module_of, to_host
from gpuperm.backends.blas import serial_blas
from gpuperm.layouts.partition import Partition
from gpuperm.statistics.distances import Distances, double_centred
from gpuperm.statistics.form import Form
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import EPSILON, Rounding

FEW_VALUES = 16
"""Up to this many labels, a matrix product for each beats a gather of every pair."""
PAIR = 0.2
FORM = 1 / 36
"""Nanoseconds for each entry of a matrix: in a gather of its pairs, and in one quadratic form."""


@dataclass(frozen=True)
class Product:
    """A batch's sums over i and j of ``fixed[i, j] * moving[i, j]``, as one column."""

    score: Callable[[Any], Array]
    cost: Cost


def pair_product(fixed: Array, moving: Array, codes: np.ndarray | None = None) -> Product:
    """`moving` has a zero diagonal, and a row for each position or else for each of their `codes`."""
    return Product(partial(_pair_sums, fixed, moving, codes), Cost(PAIR * fixed.size, 32 * len(fixed)))


def label_product(fixed: Array, between: np.ndarray, codes: np.ndarray) -> Product:
    """Where ``moving[i, j]`` is ``between[codes[i], codes[j]]``. `fixed` has rows that sum to zero."""
    size = len(fixed)
    if len(between) > FEW_VALUES:
        # Adding a[i] + a[j] changes no sum, and clears the diagonal.
        margins = between.diagonal() / 2
        return pair_product(fixed, between - margins - margins[:, None], codes)
    weights, vectors = np.linalg.eigh(double_centred(between))
    real = np.abs(weights) > 64 * EPSILON * np.abs(weights).max()
    score = partial(_quadratic_forms, upper_panels(fixed), weights[real], vectors.T[real].copy(), codes)
    return Product(score, form_cost(size) * max(real.sum(), 1))


def form_cost(size: int) -> Cost:
    return Cost(FORM * size**2 + 2 * size, 24 * size)


@serial_blas()
def distance_correlation(name: str, x: Distances, y: Distances, codes: np.ndarray | None, bias: bool) -> Statistic:
    """With `codes`, y holds the distances between the few distinct values that they stand for."""
    fixed = double_centred(x.matrix, not bias)
    moving = (
        y.matrix if codes is None else y.matrix.take(beside(fixed, codes), axis=0).take(beside(fixed, codes), axis=1)
    )
    norms = norm_of(fixed, x.matrix, x.noise) * norm_of(double_centred(moving, not bias), moving, y.noise)
    fixed *= 1 / norms if norms else 0
    product = pair_product(fixed, moving) if codes is None else label_product(fixed, to_host(y.matrix), codes)
    noise = (x.noise + y.noise) * (length_of(moving) * length_of(x.matrix) / norms if norms else 1)
    statistic = Statistic(name, product.score, "upper", Rounding(noise, unit=1 / len(x)), product.cost)
    if not bias:
        return statistic
    square = max(_inner(fixed, moving), 0)
    slack = statistic.rounding.tolerance(np.array(square))
    rounding = Rounding(absolute=np.sqrt(square + slack) - np.sqrt(np.maximum(square - slack, 0)))
    return replace(statistic, score=partial(_root, product.score), rounding=rounding)


@serial_blas()
def mantel(name: str, x: Distances, y: Distances, free: bool) -> Statistic:
    product = pair_product(_standardised(x), _standardised(y))
    rounding = Rounding(x.noise + y.noise, unit=1 / np.sqrt(len(x)))
    return Statistic(name, product.score, "centred" if free else "anywhere", rounding, product.cost)


@serial_blas()
def partial_mantel(name: str, x: Distances, y: Distances, z: Distances, free: bool) -> Statistic:
    """x moves against z, and against what z leaves of y."""
    moving = _standardised(x)
    given = _standardised(z)
    beyond = _standardised(y)
    beyond -= _inner(beyond, given) * given
    noise = x.noise + y.noise + z.noise
    left = length_of(beyond)
    least = min(16 * noise, 1e-6)
    beyond *= 1 / left if left > least else 0
    products = [pair_product(fixed, moving) for fixed in (beyond, given)]
    score = Form.of(partial(_stacked, [product.score for product in products]), _partial_correlation, least)
    rounding = Rounding(noise / max(left, least), unit=1 / np.sqrt(len(x)), growth=(1, 2))
    return Statistic(name, score, "centred" if free else "anywhere", rounding, products[0].cost * 2)


def _stacked(scores: list[Callable[[Any], Array]], batch: Permuted) -> Array:
    return batch.backend.xp.stack([score(batch) for score in scores])


def _partial_correlation(with_residuals: Array, with_given: Array, least: Array) -> Array:
    """It is 0 where the given distances explain x entirely."""
    left = 1 - with_given * with_given
    return with_residuals * (least < left) / np.sqrt(np.maximum(left, least))


def energy(name: str, distances: Distances, groups: Partition) -> Statistic:
    """The sum over pairs of groups of n1 * n2 / (n1 + n2) times their energy distance (Szekely and Rizzo 2004)."""
    sizes = groups.sizes.astype(float)
    weights = np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    between = (weights - np.diag(weights.sum(axis=0))) / np.outer(sizes, sizes)
    product = label_product(double_centred(distances.matrix), between, groups.codes)
    rounding = Rounding(distances.noise, unit=float(distances.matrix.mean()) * len(sizes))
    return Statistic(name, product.score, "upper", rounding, product.cost, scale=distances.scale)


def _inner(first: Array, second: Array) -> float:
    return float(first.ravel().dot(second.ravel()))


def length_of(matrix: Array) -> float:
    return _inner(matrix, matrix) ** 0.5


def norm_of(centred: Array, matrix: Array, noise: float) -> float:
    """0 if centring has left only rounding."""
    norm = length_of(centred)
    return norm if norm > min(noise, 1e-9) * length_of(matrix) else 0.0


def _standardised(distances: Distances) -> Array:
    size = len(distances)
    centred = distances.matrix - distances.matrix.sum() / (size * (size - 1))
    module_of(centred).fill_diagonal(centred, 0)
    norm = norm_of(centred, distances.matrix, distances.noise)
    centred *= 1 / norm if norm else 0
    return centred


def upper_panels(symmetric: Array) -> list[Array]:
    """Bands of rows from the diagonal rightwards, doubled off it: about half the work of the whole."""
    edges = np.linspace(0, len(symmetric), min(len(symmetric) // 128 + 1, 12) + 1).astype(int)
    return [module_of(symmetric).hstack([symmetric[a:b, a:b], 2 * symmetric[a:b, b:]]) for a, b in pairwise(edges)]


def _labels(codes: np.ndarray, batch: Permuted | Relabelled) -> Array:
    return batch.labels() if isinstance(batch, Relabelled) else batch.moved(codes)


def _pair_sums(fixed: Array, moving: Array, codes: np.ndarray | None, batch: Permuted | Relabelled) -> Array:
    backend = batch.backend
    matrices = backend.constant(fixed), backend.constant(moving)
    if codes is None:
        return 2 * backend.permuted_pair_sums(batch.permutations(), *matrices)[:, None]
    return 2 * backend.pair_sums(_labels(codes, batch), *matrices)[:, None]


def _quadratic_forms(
    panels: list[np.ndarray], weights: np.ndarray, vectors: np.ndarray, codes: np.ndarray, batch: Permuted | Relabelled
) -> Array:
    xp = batch.backend.xp
    constant = batch.backend.constant
    labels = _labels(codes, batch)
    count, size = labels.shape
    if not len(weights):
        return xp.zeros((count, 1))
    rows = constant(vectors).take(labels, axis=1).reshape(-1, size)
    forms = xp.zeros(len(rows))
    for panel in map(constant, panels):
        right = rows[:, size - panel.shape[1] :]
        forms += batch.backend.row_dots(right @ panel.T, right[:, : len(panel)])
    return (constant(weights) @ forms.reshape(-1, count))[:, None]


def _root(squares: Callable[[Any], Array], batch: Permuted | Relabelled) -> Array:
    return batch.backend.xp.sqrt(batch.backend.xp.maximum(squares(batch), 0))
