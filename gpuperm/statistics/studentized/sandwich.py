"""The part of a robust variance that depends only on the linear model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuperm.backends.arrays import Array, beside
from gpuperm.layouts.partition import Partition
from gpuperm.statistics.model import Model
from gpuperm.statistics.studentized import correction

NO_RESIDUAL = 1e-9
"""A row whose leverage is this near to 1 has no residual, so the pooled variance stands in for it."""


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The part of the variance that depends only on the model: HC3 for one column of x, and HC2 for several."""

    model: Model
    clusters: Partition | None = None
    """Sets of positions whose errors may be correlated."""

    @property
    def tested(self) -> int:
        return len(self.added)

    @property
    def added(self) -> np.ndarray:
        return self.model.added.directions

    def unfitted(self, values: Array) -> Array:
        """For each column, the variance if nothing were fitted. No flip of the signs changes it."""
        if self.clusters is None:
            return (beside(values, self.weights.T) * values * values).sum(axis=0)
        scores = (self.clusters.sums(beside(values, own[:, None]) * values) for own in self.added)
        return sum((score * score).sum(axis=0) for score in scores)

    @cached_property
    def _shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each row: its share in what x explains, and the share of its variance that its residual keeps."""
        return (self.added**2).sum(axis=0), 1 - self.model.leverages

    def pooling(self, squares: Array) -> np.ndarray:
        """For `robust_f`, given the reduced model's squared residuals."""
        explained, _ = self._shares
        return correction.floor_share(squares, explained) * self.tested / self.model.freedom

    @cached_property
    def pooled(self) -> float:
        """The weight of the residual sum of squares."""
        explained, kept = self._shares
        return float(explained[kept <= NO_RESIDUAL].sum()) / self.model.freedom

    @cached_property
    def weights(self) -> np.ndarray:
        """(1, rows): of each squared residual."""
        explained, kept = self._shares
        power = 1 if self.model.slope is None else 2
        return (explained / np.where(kept > NO_RESIDUAL, kept, np.inf) ** power + self.pooled)[None]

    @cached_property
    def projections(self) -> np.ndarray:
        """The basis, and then a partner for each direction.

        The weighted sum of squared residuals is that of the squared values, plus the product of the
        values' sums along each direction and along its partner. So too for the clusters' squared scores.
        """
        basis = self.model.basis
        if self.clusters:
            weighted = sum(own * self.clusters.sums((basis * own).T).T[:, self.clusters.codes] for own in self.added)
        else:
            weighted = basis * self.weights
        return np.vstack([basis, (weighted @ basis.T) @ basis - 2 * weighted])
