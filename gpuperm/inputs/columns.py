"""One row-wise argument, once it has been read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from gpuperm.backends.arrays import Array, beside, to_host
from gpuperm.backends.metrics import rows_of_condensed
from gpuperm.limits import MAX_OUTCOMES, MAX_ROWS, require_at_most


@dataclass(frozen=True)
class Column:
    """An argument's rows: numbers (NaN where missing), or codes into `levels` (-1 where missing)."""

    name: str
    values: Array
    levels: Sequence[Any] | None = None
    index: Any = None
    """The pandas index, if it came with one."""
    headers: tuple[Any, ...] | None = None
    square: bool = False
    """Whether its columns stand for the rows too, as in a distance matrix."""
    ids: tuple[Any, ...] | None = None
    """Names for the rows that, unlike an index, count only if another argument uses the same ones."""
    unordered: bool = False
    """Whether its rows came in no order of their own, and can only be matched by their ids."""
    patchy: bool = False
    """Whether each column keeps its own complete rows, so that a row is missing only if all of it is."""
    dimensions: tuple[Any, ...] = ()
    """xarray's names for its axes."""
    scales: tuple[Any, ...] | None = None
    """For each column, the categories that its numbers count through, if it was an ordered categorical."""

    def __len__(self) -> int:
        return rows_of_condensed(len(self.values)) if self.is_condensed else len(self.values)

    @property
    def is_condensed(self) -> bool:
        """Whether a square matrix is held as the entries above its diagonal."""
        return self.square and self.values.ndim == 1

    @property
    def matrix(self) -> Array:
        return self.values.reshape(len(self), -1)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row."""
        return tuple(self.values.shape[1:])

    def tile(self, columns: slice | np.ndarray) -> Array:
        """(rows, columns): some of the columns, counted in C order."""
        return self.matrix[:, columns if isinstance(columns, slice) else beside(self.values, columns)]

    def missing(self) -> np.ndarray:
        if self.levels is not None:
            return np.asarray(self.values < 0)
        if self.square or self.values.dtype.kind != "f":
            return np.zeros(len(self), dtype=bool)
        return np.isnan(to_host(self.matrix.min(axis=1) if self.values.ndim > 1 else self.values))

    def gaps(self) -> np.ndarray:
        """(rows, columns): where a number is missing."""
        return to_host(self.matrix != self.matrix)

    def of_columns(self, columns: np.ndarray) -> "Column":
        return Column(self.name, self.tile(columns), index=self.index)

    def take(self, rows: np.ndarray) -> "Column":
        if len(rows) == len(self) and (np.diff(rows) == 1).all():
            return replace(self, index=None, ids=None)
        if self.is_condensed:
            return replace(self, values=scipy.spatial.distance.squareform(to_host(self.values))).take(rows)
        values = self.values[beside(self.values, rows)]
        if self.levels is None:
            return replace(
                self, values=values[:, beside(values, rows)] if self.square else values, index=None, ids=None
            )
        used = np.unique(values[values >= 0])
        codes = np.where(values < 0, -1, np.searchsorted(used, values))
        return replace(self, values=codes, levels=[self.levels[i] for i in used], index=None, ids=None)

    def on_host(self) -> "Column":
        return replace(self, values=to_host(self.values))


def check_shape(values: Array, name: str, max_ndim: int) -> None:
    if not 1 <= values.ndim <= max_ndim:
        wanted = "one-dimensional" if max_ndim == 1 else "one- or two-dimensional"
        raise ValueError(f"{name} must be {wanted}, but has shape {values.shape}")
    if 0 in values.shape:
        raise ValueError(f"{name} is empty")
    require_at_most(values.shape[0], MAX_ROWS, f"the number of rows in {name}")
    require_at_most(math.prod(values.shape[1:]), MAX_OUTCOMES, f"the number of columns in {name}")
