"""Lines up arguments that describe the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuperm.inputs.columns import Column


def match(columns: Sequence[Column], nan_policy: str = "raise") -> list[Column]:
    """The columns in one row order, less any incomplete rows if `nan_policy` is "omit"."""
    first = columns[0]
    for column in columns:
        if len(column) != len(first):
            raise ValueError(
                f"{first.name} and {column.name} must have the same length, "
                f"but have {len(first)} and {len(column)} rows"
            )
    leader = next((column for column in columns if column.index is not None), first)
    columns = [_in_order_of(column, leader) for column in columns]

    incomplete = np.zeros(len(first), dtype=bool)
    for column in columns:
        missing = column.missing()
        if nan_policy != "omit" and missing.any():
            hint = "; nan_policy='omit' drops incomplete rows" if nan_policy == "raise" else ""
            raise ValueError(
                f"{column.name} has missing values (NaN, None or masked) in {missing.sum()} of its rows, "
                f"first at position {missing.argmax()}{hint}"
            )
        incomplete |= missing
    if incomplete.all():
        raise ValueError(f"{first.name} is empty once the rows with missing values are dropped")
    return [column.take(np.flatnonzero(~incomplete)) for column in columns] if incomplete.any() else columns


def aligned(arguments: dict[str, Any]) -> dict[str, Any]:
    """Any pandas objects among the arguments, in the order of the first of them."""
    labelled = {name: data for name, data in arguments.items() if hasattr(data, "iloc")}
    dimensions = {data.ndim for data in labelled.values()}
    if len(dimensions) > 1:
        raise ValueError(
            f"{' and '.join(labelled)} mix a frame and a series, which could match its rows or its columns. "
            "Pass the series as an array, shaped to broadcast."
        )
    for axis in range(max(dimensions, default=0)):
        places = [Column(name, np.arange(data.shape[axis]), index=data.axes[axis]) for name, data in labelled.items()]
        labelled = {own.name: labelled[own.name].take(own.values, axis) for own in match(places)}
    return arguments | labelled


def _in_order_of(column: Column, leader: Column) -> Column:
    if column.index is None or column.index.equals(leader.index):
        return column
    if column.index.is_unique and leader.index.is_unique:
        rows = column.index.get_indexer(leader.index)
        if (rows >= 0).all():
            return column.take(rows)
    raise ValueError(
        f"{leader.name} and {column.name} have different pandas index labels, or repeated ones in "
        "another order. Align them, or pass .to_numpy() to match their rows by position."
    )
