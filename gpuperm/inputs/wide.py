"""Many outcomes, left as the user holds them. They are read a tile at a time, and never copied whole."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy

from gpuperm.backends.arrays import Array, beside, module_of, to_host
from gpuperm.inputs.columns import Column


@dataclass(frozen=True)
class Wide(Column):
    """Its values are an array of any shape and layout, which may be memory-mapped, or a sparse CSC matrix."""

    rows: np.ndarray | None = None
    """The rows of the values that it stands for, if not all of them in order."""

    def __len__(self) -> int:
        return int(self.values.shape[0]) if self.rows is None else len(self.rows)

    def take(self, rows: np.ndarray) -> Column:
        own = rows if self.rows is None else self.rows[rows]
        is_whole = len(own) == self.values.shape[0] and (np.diff(own) == 1).all()
        return replace(self, rows=None if is_whole else own, index=None, ids=None)

    def tile(self, columns: slice | np.ndarray) -> Array:
        values = self.values
        if scipy.sparse.issparse(values):
            tile = values[:, columns].toarray()
        elif values.ndim == 2 or values.flags.c_contiguous:
            matrix = values.reshape(len(values), -1)
            tile = matrix[:, columns if isinstance(columns, slice) else beside(values, columns)]
        else:  # which a reshape would copy
            numbers = np.arange(*columns.indices(math.prod(self.shape))) if isinstance(columns, slice) else columns
            tile = values[:, *(beside(values, along) for along in np.unravel_index(numbers, self.shape))]
        return self._own_rows(tile).astype(tile.dtype.newbyteorder("="), copy=False)

    def missing(self) -> np.ndarray:
        values = self.values
        if values.dtype.kind != "f":
            return np.zeros(len(self), dtype=bool)
        if self.patchy:
            return np.asarray(self.gaps().all(axis=1))
        if scipy.sparse.issparse(values):
            return self._own_rows(np.isin(np.arange(values.shape[0]), values.indices[np.isnan(values.data)]))
        return self._own_rows(np.isnan(to_host(values.min(axis=tuple(range(1, values.ndim))))))

    def gaps(self) -> np.ndarray:
        gaps = self.values != self.values
        dense = gaps.toarray() if scipy.sparse.issparse(gaps) else to_host(gaps)
        return self._own_rows(dense.reshape(len(dense), -1))

    def _own_rows(self, values: Array) -> Array:
        return values if self.rows is None else module_of(values).take(values, beside(values, self.rows), axis=0)
