"""Arguments with a row and a column for each thing: distances, and a graph's links."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuperm.backends.arrays import beside, to_host
from gpuperm.backends.metrics import rows_of_condensed
from gpuperm.inputs import frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.matching import places_of
from gpuperm.inputs.numbers import read_numbers
from gpuperm.limits import require_memory

MATRICES = 6
"""How many n x n matrices a test holds at its peak."""


def as_square(column: Column) -> Column:
    """From a square matrix, a condensed one, or a series labelled by pair."""
    values = column.values
    name = column.name
    if values.ndim == 1 and _is_by_pair(column.index):
        return _from_pairs(column)
    size = rows_of_condensed(len(values)) if values.ndim == 1 else len(values)
    if values.shape == (size * (size - 1) // 2,):
        # Whatever labels it has are those of pairs, which name no row.
        return Column(name, values, headers=None if column.index is None else (column.index,), square=True)
    if values.shape != (size, size):
        raise ValueError(f"{name} must be a square matrix or a condensed one, but has shape {values.shape}")
    if column.headers is None or len(column.headers) != size:
        return replace(column, square=True)
    places = None if column.index is None else places_of(column.index, column.headers, f"{name}'s rows and columns")
    if places is not None:
        return replace(column, values=values[:, beside(values, places)], square=True)
    if column.index is not None and column.index.tolist() != list(range(size)):
        return replace(column, square=True)
    return replace(column, index=None, ids=column.headers, square=True)  # only its columns name the rows


def require_same_pairs(first: Column, second: Column) -> None:
    """Two condensed matrices can only be matched by position, so any labels must agree with that."""
    labels = [column.headers[0] for column in (first, second) if column.is_condensed and column.headers]
    if len(labels) == 2 and not labels[0].equals(labels[1]):
        raise ValueError(
            f"{first.name} and {second.name} have different pandas index labels, or the same ones in another order. "
            "Label each distance by its pair of rows, in a MultiIndex, or pass .to_numpy() to match them by position."
        )


def _is_by_pair(index: Any) -> bool:
    return index is not None and all(isinstance(label, tuple) and len(label) == 2 for label in index)


def _from_pairs(column: Column) -> Column:
    place: dict[Any, int] = {}
    pairs = [[place.setdefault(thing, len(place)) for thing in frames.tidied(pair)] for pair in column.index]
    first, second = np.transpose(pairs)
    size = len(place)
    values = to_host(column.values)
    given = np.zeros((size, size), dtype=int)
    np.add.at(given, (first, second), 1)
    lacking = (given + given.T == 0) & ~np.eye(size, dtype=bool)
    for fault, where in (("no entry", lacking), ("several entries", given > 1)):
        if where.any():
            pair = tuple(list(place)[row] for row in np.argwhere(where)[0])
            raise ValueError(f"{column.name} is labelled by pair, but has {fault} for {pair!r}")
    matrix = np.zeros((size, size), dtype=values.dtype)
    matrix[second, first] = values
    matrix[first, second] = values  # last, so that two entries that disagree leave it asymmetric
    row_by_row = (np.diff(first * size + second) > 0).all()
    return Column(column.name, matrix, square=True, ids=tuple(place), unordered=not row_by_row)


def read_points(data: Any, name: str, metric: object) -> Column:
    """Rows to be measured by the metric, or the matrix itself if that is "precomputed"."""
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name that scipy's pdist knows, or 'precomputed', not {metric!r}")
    if isinstance(data, Column):  # from `pairwise`, which has read it already
        return data
    column = read_numbers(data, name, max_ndim=2, infinite=metric == "precomputed")
    condensed = metric == "precomputed" and column.values.ndim == 1
    size = rows_of_condensed(len(column)) if condensed else len(column)
    require_memory(MATRICES * 8 * size**2, f"the distances between the {size:,} rows of {name}")
    if metric == "precomputed":
        return as_square(column)
    column = column.on_host()
    if _looks_like_distances(column.values):
        raise ValueError(f"{name} looks like a distance matrix; if it is one, pass metric='precomputed'")
    return column


def _looks_like_distances(values: np.ndarray) -> bool:
    if values.ndim != 2 or not len(values) == values.shape[1] > 2:
        return False
    # Distances got from inner products keep only half their digits.
    slack = np.sqrt(np.finfo(values.dtype).eps) * np.nanmax(values, initial=0) if values.dtype.kind == "f" else 0
    is_hollow = np.abs(values.diagonal()).max() <= 4 * slack and values.min() >= -slack
    return bool(is_hollow and values.any() and (values <= values.T + slack).all())
