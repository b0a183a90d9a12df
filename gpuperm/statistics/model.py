"""A linear model as orthonormal bases: what the covariates explain, and what x adds to that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gpuperm.backends.arrays import Array, beside, to_host
from gpuperm.backends.blas import serial_blas
from gpuperm.inputs.columns import Column
from gpuperm.inputs.predictors import MANY_LEVELS
from gpuperm.limits import require_memory
from gpuperm.statistics.intercepts import Intercepts
from gpuperm.statistics.sample import Sample, Scaled
from gpuperm.statistics.ties import EPSILON

SVD_ROUNDING = 1e-13
MAGNIFIED = 1e-5
"""The most that collinear columns are taken to magnify their rounding to, as a share of a column's length.

Beyond that they count as given. To keep a direction that is only rounding costs a degree of freedom,
but to blame a real one on rounding would hide an effect.
"""


class NothingToTestError(ValueError):
    """x adds nothing to the rest of the model."""


class NoFreedomError(ValueError):
    """The model leaves no residual."""


@dataclass(frozen=True)
class Basis:
    """Orthonormal directions that span some columns."""

    directions: np.ndarray
    """(directions, rows)."""
    noise: np.ndarray
    """How far the columns' rounding may have turned each."""

    def __add__(self, other: "Basis") -> "Basis":
        return Basis(np.vstack([self.directions, other.directions]), np.r_[self.noise, other.noise])

    def residuals(self, values: Array) -> Array:
        if not len(self.directions):
            return values.copy()
        directions = beside(values, self.directions)
        return values - directions.T @ (directions @ values)

    def leak(self, values: Array, lengths: np.ndarray | float) -> np.ndarray:
        """For each column of these lengths, how much of what it shares with the basis could stay in its residuals."""
        if not len(self.directions):
            return np.zeros(values.shape[1])
        shared = np.abs(to_host(beside(values, self.directions) @ values))
        return np.minimum(self.noise @ shared, MAGNIFIED * 4 * lengths)


class Model:
    """The regression of any outcome on x, the covariates and the intercepts.

    `later` columns are fitted too, but only for what they add to x. `as_several` gives even one column of x
    an F, and no slope. Errors call x by `name`, and `advice` ends the one for an x that the intercepts explain.
    """

    @serial_blas()
    def __init__(
        self,
        x: Sample,
        covariates: Sample | None,
        intercepts: Intercepts,
        *,
        later: Sample | None = None,
        as_several: bool = False,
        name: str = "x",
        advice: str = "",
    ) -> None:
        self.intercepts = intercepts
        nothing = Basis(np.empty((0, len(x))), np.empty(0))
        tested = x.scaled(intercepts)
        others = None if covariates is None else covariates.scaled(intercepts)
        self.reduced = nothing if others is None else _basis(others, nothing, MAGNIFIED)
        self.added = _basis(tested, self.reduced, np.inf)
        if later is not None:
            self.reduced += _basis(later.scaled(intercepts), self.reduced + self.added, MAGNIFIED)
        self.freedom = len(x) - len(intercepts) - len(self.added.directions) - len(self.reduced.directions)

        if len(intercepts) and not x.centred.varies.any():
            raise NothingToTestError(f"{name} is constant, so it has no effect to test")
        if not tested.varies.any() and advice:
            raise ValueError(f"{name} is constant among the rows that the design lets trade places. {advice}")
        if not len(self.added.directions):
            raise NothingToTestError(
                f"{name} is explained by the {'covariates' if name == 'x' else 'other terms'} and the design, "
                "so it has no effect of its own to test"
            )
        if self.freedom < 1:
            raise NoFreedomError(
                f"too few degrees of freedom: {len(x)} rows cannot fit {name}, the covariates and "
                f"the intercepts ({len(x) - self.freedom} coefficients) and leave a residual"
            )

        self.slope: float | None = None
        """For a single x: its coefficient, per unit of y's projection on `added`."""
        if x.values.shape[1] == 1 and not as_several:
            length = self.added.directions[0] @ tested.values[:, 0]
            self.added.directions[0] *= np.sign(length)
            self.slope = 1 / (abs(length) * tested.scale[0])

        self.basis = np.vstack([self.added.directions, self.reduced.directions])
        """The added directions, then the reduced model's, and then any intercepts that are best fitted this way."""
        self.leverages = (self.basis**2).sum(axis=0) + intercepts.entries**2
        self.factor = intercepts if intercepts.are_disturbed and len(intercepts) > MANY_LEVELS else None
        """The intercepts, if each resample must be centred on them."""
        if intercepts.are_disturbed and not self.factor:
            self.basis = np.vstack([self.basis, intercepts.directions()])

        own = max(data.noise[data.varies].max(initial=0) for data in (tested, others) if data)
        self.noise = float(min(max(self.added.noise.max(), self.reduced.noise.max(initial=0)), max(own, MAGNIFIED)))
        """How far rounding may have turned the basis, for the tie rule."""


def _basis(data: Scaled, known: Basis, most_error: float) -> Basis:
    """The directions that the columns add to those known, beyond their rounding or `most_error` if that is less."""
    columns = data.values[:, data.varies] / np.sqrt(data.squares[data.varies])
    errors = data.noise[data.varies] + known.leak(columns, 1)
    directions, lengths, mixtures = np.linalg.svd(known.residuals(known.residuals(columns)), full_matrices=False)
    errors = np.abs(mixtures) @ errors
    real = lengths > np.minimum(errors / 4, most_error) + SVD_ROUNDING
    return Basis(directions[:, real].T.copy(), errors[real] / lengths[real])


@dataclass(frozen=True)
class Computed(Column):
    """Columns that were worked out from the user's. They keep those ones' rounding, or it could pass for an effect."""

    error: np.ndarray = field(kw_only=True)

    def crossed(self, other: "Computed") -> "Computed":
        """Each of these columns times each of the other's."""

        def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return (left[:, :, None] * right[:, None]).reshape(len(left), -1)

        error = products(self.error, abs(other.values)) + products(abs(self.values), other.error)
        return Computed(f"{self.name}:{other.name}", products(self.values, other.values), error=error)


def _as_sample(predictor: Column) -> Sample:
    if isinstance(predictor, Computed):
        return Sample(predictor.values, predictor.error)
    if predictor.levels is None:
        return Sample.pooled([predictor.matrix])
    return Sample.of(predictor.matrix == np.arange(1, max(len(predictor.levels), 2)))


def coded(predictors: Sequence[Column]) -> Sample:
    """Numbers as they are, and labels as dummy columns against their first level. At least one column."""
    size = len(predictors[0])
    width = sum(math.prod(p.shape) if p.levels is None else len(p.levels) for p in predictors)
    require_memory(48 * size * width, f"coding {', '.join(p.name for p in predictors)} as {width:,} columns")
    parts = list(map(_as_sample, predictors))
    return Sample(np.hstack([part.values for part in parts]), np.hstack([part.error for part in parts]))


def centred(predictor: Column) -> Computed:
    """As columns of numbers with a mean of 0."""
    sample = coded([predictor])
    data = sample.centred
    return Computed(predictor.name, data.values, error=sample.error / data.scale + EPSILON * abs(data.values))


def dummies(groups: np.ndarray) -> Sample:
    """A column for each group but the last. With two groups, its coefficient is the first less the second."""
    require_memory(48 * len(groups) * int(groups.max()), f"coding {int(groups.max()) + 1:,} groups")
    return Sample.of(groups[:, None] == np.arange(groups.max()))
