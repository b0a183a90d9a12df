"""Principal coordinates, which turn any distances into columns, and each row's distance from its group's centre."""

from dataclasses import dataclass

import numpy as np
import scipy

from gpuperm.backends.blas import serial_blas
from gpuperm.layouts.partition import Partition
from gpuperm.statistics.distances import Distances, double_centred
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.ties import EPSILON

MOST_STEPS = 2000
SETTLED = 1e-12
"""A spatial median is found when a step moves it by less than this share of the points' spread."""


@dataclass(frozen=True)
class Coordinates:
    """A squared distance is the sum over the axes of their sign times the squared difference."""

    points: np.ndarray
    signs: np.ndarray
    """Distances that are not Euclidean need some negative ones."""
    error: float

    @classmethod
    def of(cls, distances: Distances) -> "Coordinates":
        gower = double_centred(distances.matrix**2)
        gower *= -0.5
        squares, axes = scipy.linalg.eigh(gower, overwrite_a=True, check_finite=False, driver="evd")
        real = abs(squares) >= len(squares) * EPSILON * abs(squares).max()
        points = axes[:, real] * (np.sqrt(abs(squares[real])) * distances.scale)
        typical = np.sqrt(abs(squares).sum() / points.size) * distances.scale
        return cls(np.ascontiguousarray(points), np.sign(squares[real]), distances.noise * typical / 8)

    @property
    def sample(self) -> Sample:
        return Sample(self.points, np.full(self.points.shape, self.error))

    @serial_blas()
    def from_centres(self, groups: Partition, by_median: bool) -> np.ndarray:
        """The part on the negative axes is taken off, and what is then below zero counts as zero (Anderson 2006)."""
        squares = np.zeros(len(self.points))
        for rows in np.split(groups.order, groups.segments.bounds[1:-1]):
            for sign in (1, -1):
                own = self.points[rows][:, self.signs == sign]
                own -= own.mean(axis=0)
                if by_median:
                    own -= _spatial_median(own)
                squares[rows] += sign * (own * own).sum(axis=1)
        return np.sqrt(squares.clip(min=0))


def _spatial_median(points: np.ndarray) -> np.ndarray:
    """Of centred points: the place whose distances to them have the least sum, by Weiszfeld's steps."""
    place = np.zeros(points.shape[1])
    near = SETTLED * np.linalg.norm(points)
    for _ in range(MOST_STEPS if near else 0):
        apart = np.linalg.norm(points - place, axis=1)
        # The steps only creep towards a median that is one of the points, so the nearest is tried outright.
        nearest = points[apart.argmin()]
        from_nearest = np.linalg.norm(points - nearest, axis=1)
        elsewhere = from_nearest > near
        pull = (1 / from_nearest[elsewhere]) @ (points[elsewhere] - nearest)
        if np.linalg.norm(pull) < np.count_nonzero(~elsewhere) - 1e-9:
            return nearest
        weights = 1 / apart.clip(min=near) * (apart > near)
        step = weights @ (points - place) / weights.sum()
        place += step
        if np.linalg.norm(step) < near:
            break
    return place
