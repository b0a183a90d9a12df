"""Distance matrices: checked, scaled and centred once."""

from dataclasses import dataclass

import numpy as np
import scipy

from gpuperm.statistics.ranks import mid_ranks
from gpuperm.statistics.sample import Sample, power_of_two
from gpuperm.statistics.ties import EPSILON, relative_noise


@dataclass(frozen=True)
class Distances:
    matrix: np.ndarray
    """Of about unit size, and never the user's own."""
    scale: float
    noise: float

    @classmethod
    def between(cls, points: np.ndarray, metric: str, name: str) -> "Distances":
        sample = Sample.pooled([points]) if metric == "euclidean" else Sample.of(points)
        scale = power_of_two(np.abs(sample.values).max()) if metric == "euclidean" else 1.0
        values = sample.values / scale
        try:
            condensed = scipy.spatial.distance.pdist(values, metric)
        except ValueError as cause:
            raise ValueError(f"metric={metric!r} cannot measure {name}: {cause}") from None
        if not np.isfinite(condensed).all():
            raise ValueError(f"metric={metric!r} gives NaN distances between rows of {name}, such as rows of zeros")
        spread = np.sqrt(values.var(axis=0).sum())
        error = np.linalg.norm(sample.error.max(axis=0) / scale) / spread if spread else 0
        return cls._from(scipy.spatial.distance.squareform(condensed), float(scale), float(relative_noise(error, 0, 0)))

    @classmethod
    def given(cls, matrix: np.ndarray, name: str, ranked: bool = False) -> "Distances":
        symmetric = scipy.linalg.issymmetric(matrix) if matrix.dtype in (np.float32, float) else False
        if fault := _fault(matrix, symmetric):
            raise ValueError(f"{name} is not a distance matrix: {fault}")
        if ranked or not symmetric:
            condensed = scipy.spatial.distance.squareform(matrix, checks=False)
            condensed = mid_ranks(Sample.of(condensed[:, None])).values[:, 0] if ranked else condensed
            matrix = scipy.spatial.distance.squareform(condensed)
        # A few dozen rows show the noise well enough.
        rows = Sample.of(matrix[:: len(matrix) // 64 + 1].reshape(-1, 1)).centred
        return cls._from(matrix, 1, float(rows.noise[0]))

    @classmethod
    def _from(cls, matrix: np.ndarray, scale: float, noise: float) -> "Distances":
        rescale = float(power_of_two(matrix.max().astype(float)))
        scaled = np.divide(matrix, rescale, dtype=float, order="C")
        np.fill_diagonal(scaled, 0)
        return cls(scaled, scale * rescale, noise + float(relative_noise(0, 16 * EPSILON, matrix.size)))

    def __len__(self) -> int:
        return len(self.matrix)

    def gaussian(self, counts: np.ndarray | None = None) -> "Distances":
        """One less a Gaussian kernel, whose bandwidth is the median distance.

        `counts` says how many rows each point stands for.
        """
        apart = scipy.spatial.distance.squareform(self.matrix, checks=False)
        if counts is not None:
            pairs = scipy.spatial.distance.squareform(np.outer(counts, counts), checks=False)
            apart = np.append(apart, 0).repeat(np.append(pairs, (counts * (counts - 1) // 2).sum()))
        bandwidth = np.median(apart) or (np.median(apart[apart > 0]) if apart.any() else 1)
        return Distances(-np.expm1(-0.5 * (self.matrix / bandwidth) ** 2), 1, 2 * self.noise)


def looks_like_distances(values: np.ndarray) -> bool:
    return len(values) > 2 and not _fault(values) and bool(values.any())


def double_centred(matrix: np.ndarray, unbiased: bool = False) -> np.ndarray:
    """Rows and columns that sum to zero. `unbiased` is U-centring (Szekely and Rizzo 2014)."""
    size, sums = len(matrix), matrix.sum(axis=0)
    margins = (sums - sums.sum() / (2 * (size - unbiased))) / (size - 2 * unbiased)
    centred = matrix - margins
    centred -= margins[:, None]
    if unbiased:
        np.fill_diagonal(centred, 0)
    return centred


def _fault(matrix: np.ndarray, known_symmetric: bool = False) -> str | None:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        return f"it is not square, but has shape {matrix.shape}"
    if np.isnan(largest := matrix.max()):
        return "it has missing values (NaN)"
    # Distances got from inner products keep only half their digits.
    slack = np.sqrt(np.finfo(matrix.dtype).eps) * largest if matrix.dtype.kind == "f" else 0
    if np.abs(matrix.diagonal()).max() > 4 * slack:
        return "its diagonal is not zero"
    if matrix.min() < -slack:
        return "it has negative entries"
    if not known_symmetric and (matrix > matrix.T + slack).any():
        return "it is not symmetric"
    return None
