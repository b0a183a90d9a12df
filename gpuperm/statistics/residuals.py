"""What a reduced model leaves of the outcomes. That is what moves (Freedman and Lane 1983)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gpuperm.backends.arrays import Array, beside, to_host
from gpuperm.statistics import linear
from gpuperm.statistics.model import Model
from gpuperm.statistics.sample import Sample

Sums: TypeAlias = Callable[[Any], Array]
"""From a batch to [term, resample, column]."""


@dataclass(frozen=True)
class Residuals:
    """They are in units of `scale`. All but the values have an entry for each outcome."""

    values: Array
    scale: np.ndarray
    varies: np.ndarray
    squares: np.ndarray
    """1 where nothing is left."""
    floor: np.ndarray
    """A residual sum of squares got by subtraction is noise below this."""
    blur: np.ndarray
    """The length of the residuals that rounding alone could leave."""
    signs: np.ndarray | None = None
    """If each outcome has several parts, such as contrasts or principal coordinates: how their squares add up.

    The values then have a column for each part of each outcome, part by part.
    """

    @classmethod
    def of(cls, y: Sample, model: Model, signs: np.ndarray | None = None, *, raw: bool = False) -> "Residuals":
        """`raw` takes off only the intercepts."""
        data = y.scaled(model.intercepts)
        values = data.values.copy() if raw else model.reduced.residuals(data.values)
        squares = to_host((values**2).sum(axis=0))
        length = np.sqrt(data.divisor)
        blur = (data.noise * length + model.reduced.leak(data.values, length)) / 4
        varies = squares > blur**2  # or else the covariates explain y entirely
        values *= beside(values, varies)
        squares = np.where(varies, squares, 1)
        alone = cls(values, data.scale, varies, squares, linear.residual_floor(data) * squares / data.divisor, blur)
        return alone if signs is None else alone._as_parts(signs)

    def _as_parts(self, signs: np.ndarray) -> "Residuals":
        """The parts of an outcome are brought to one scale."""
        by_part = (len(signs), -1)
        scales = (self.scale * self.varies).reshape(by_part)
        scale = np.where(scales.any(axis=0), scales.max(axis=0), 1)
        shares = (scales / scale) ** 2
        squares = signs @ (self.squares.reshape(by_part) * shares)
        varies = squares > 0
        floor = np.where(varies, (self.floor.reshape(by_part) * shares).sum(axis=0), self.floor[: len(scale)])
        blur = np.sqrt((self.blur.reshape(by_part) ** 2 * shares).sum(axis=0))
        values = self.values * beside(self.values, (scales / scale * varies).ravel())
        return Residuals(values, scale, varies, np.where(varies, squares, 1), floor, blur, signs)

    def noise(self, model: Model) -> np.ndarray:
        return model.noise + 4 * self.blur / np.sqrt(self.squares)

    def pooled(self, squares: Array) -> Array:
        """Squares with the columns along the last axis, added up for each outcome."""
        return squares if self.signs is None else _added(beside(squares, self.signs), squares)

    def pooling(self, sums: Sums) -> Sums:
        """The same for each batch's sums of squares."""
        return sums if self.signs is None else partial(_added_sums, self.signs, sums)


def _added(signs: Array, squares: Array) -> Array:
    if squares.shape[-1] == len(signs):
        return squares.reshape(-1, len(signs)).dot(signs).reshape(*squares.shape[:-1], 1)
    return (squares.reshape(*squares.shape[:-1], len(signs), -1) * signs[:, None]).sum(axis=-2)


def _added_sums(signs: np.ndarray, sums: Sums, batch: Any) -> Array:
    return _added(batch.backend.constant(signs), sums(batch))
