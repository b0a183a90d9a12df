"""Counts."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuperm.backends.arrays import to_host
from gpuperm.inputs import columns, containers
from gpuperm.limits import MAX_COUNT, require_at_most


def count_array(data: Any, name: str) -> np.ndarray:
    """Of any shape, as int64."""
    values = to_host(containers.real_array(data, name)).astype(float)
    for fault, found in {
        "missing or infinite": ~np.isfinite(values),
        "negative": values < 0,
        "fractional": values != np.floor(values),
    }.items():
        if found.any():
            raise ValueError(f"{name} must hold counts, but has a {fault} value: {values[found][0]}")
    require_at_most(int(values.max(initial=0)), MAX_COUNT, f"the largest count in {name}")
    return values.astype(np.int64)


def count_column(data: Any, name: str, ndim: int) -> columns.Column:
    column = columns.numbers(data, name, max_ndim=ndim)
    if column.values.ndim != ndim:
        raise ValueError(f"{name} must be two-dimensional; goodness_of_fit_test takes a single row of counts")
    counts = count_array(column.values, name)
    require_at_most(int(counts.sum(dtype=float)), MAX_COUNT, f"the total of {name}")
    if not counts.any():
        raise ValueError(f"{name} is empty: all its counts are zero")
    return replace(column, values=counts)
