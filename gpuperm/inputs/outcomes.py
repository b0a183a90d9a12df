"""Outcome arguments: one column of numbers, or many."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from gpuperm.backends.arrays import Array, beside, module_of, moved_to
from gpuperm.inputs import checks
from gpuperm.inputs.columns import Column, check_shape
from gpuperm.inputs.matching import places_of
from gpuperm.inputs.numbers import read_numbers, refuse_infinity
from gpuperm.inputs.wide import Wide
from gpuperm.limits import require_memory

StatisticName = str | Callable[..., Any]

RANK_BASED = ("rank", "ks", "spearman", "kendall", "friedman")
ANY_SHAPE = 32
"""Axes, which is more than any map has."""


def check_statistic(statistic: object, names: Collection[str], context: str = "") -> None:
    if not callable(statistic):
        checks.choice(statistic, f"statistic{context}, if not a function,", names)


def read(data: Any, name: str, statistic: object, nan_policy: str, max_ndim: int = ANY_SHAPE) -> Column:
    """A user's function may combine the columns, so only for a built-in statistic has each its own rows."""
    if isinstance(data, Column):  # from `pairwise`, which has read it already
        return data
    ranked = isinstance(statistic, str) and statistic in RANK_BASED
    stored = _as_stored(data, name) if max_ndim > 1 else None
    if stored is None:
        column = read_numbers(data, name, max_ndim=max_ndim, ranked=ranked)
    else:
        check_shape(stored, name, max_ndim)
        if not ranked:
            refuse_infinity(stored.data if scipy.sparse.issparse(stored) else stored, name)
        column = Column(name, stored)
    if not column.shape:
        return column

    wide = Wide(**vars(column))
    if callable(statistic) or math.prod(wide.shape) == 1:
        require_memory(wide.values.dtype.itemsize * math.prod(wide.values.shape), f"all of {name} as one array")
        return replace(column, values=wide.tile(slice(None)).reshape(wide.values.shape))
    return replace(wide, patchy=nan_policy == "omit" and bool(wide.missing().any()))


def _as_stored(data: Any, name: str) -> Any:
    """A sparse matrix or a plain array of many outcomes, whose numbers need no conversion. None for other data."""
    if isinstance(data, np.ndarray):
        is_plain = data.ndim > 1 and data.dtype.kind in "biuf" and data.itemsize <= 8 and not np.ma.is_masked(data)
        return np.asarray(data) if is_plain else None
    if not scipy.sparse.issparse(data):
        return None
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        raise TypeError(f"a sparse {name} must be a matrix of real numbers, not {data.shape} of {data.dtype}")
    return scipy.sparse.csc_array(data)


def with_same_columns(x: Column, y: Column) -> tuple[Column, Column]:
    """x and y, with their outcomes in x's order."""
    if {x.shape, y.shape} == {(), (1,)}:
        x, y = (replace(column, values=column.values.reshape(-1)) for column in (x, y))
    if x.shape != y.shape:
        raise ValueError(f"x and y must have the same columns, but have shapes {x.values.shape} and {y.values.shape}")
    if x.dimensions != y.dimensions and set(x.dimensions) == set(y.dimensions):
        raise ValueError(f"x has the dimensions {x.dimensions}, but y has {y.dimensions}. Transpose one of them.")
    if x.headers and y.headers and x.headers != y.headers and math.prod(x.shape) > 1:
        places = places_of(x.headers, y.headers, "the columns of x and y")
        if places is not None:
            scales = y.scales and tuple(y.scales[place] for place in places)
            y = replace(y, values=y.values[:, beside(y.values, places)], scales=scales)
    if x.scales != y.scales:
        raise ValueError("x and y must have the same ordered categories, or neither have any")
    return x, y


def for_users(*parts: Column) -> list[Array]:
    """With observations last, and all on the GPU if any is."""
    xp = module_of(*(part.values for part in parts))
    return [xp.ascontiguousarray(xp.moveaxis(moved_to(xp, part.values), 0, -1)) for part in parts]
