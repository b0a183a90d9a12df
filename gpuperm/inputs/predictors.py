"""Regressors and covariates: columns of numbers or of labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpuperm.inputs import containers
from gpuperm.inputs.columns import Column
from gpuperm.inputs.labels import read_numbers_or_labels
from gpuperm.inputs.numbers import read_numbers

MANY_LEVELS = 16


def read(data: Any, name: str) -> list[Column]:
    if data is None and name == "covariates":
        return []
    found = [read_numbers_or_labels(*column).on_host() for column in containers.split(data, name)]
    if not found:
        raise ValueError(f"{name} has no columns")
    return found


def read_weights(data: Any) -> list[Column]:
    if data is None:
        return []
    column = read_numbers(data, "weights").on_host()
    if (column.values < 0).any():
        raise ValueError("weights must not be negative")
    return [replace(column, values=column.values.astype(float))]


def widest_factor(predictors: Sequence[Column], at_least: int) -> Column | None:
    """The column of labels with the most levels, if it has so many that dummy columns would be slow."""
    widest = max(predictors, key=lambda column: len(column.levels or ()), default=None)
    return widest if widest and len(widest.levels or ()) > max(MANY_LEVELS, at_least) else None


def contrast(x: Sequence[Column]) -> str:
    levels = x[0].levels
    return f"{levels[1]} - {levels[0]}" if len(x) == 1 and levels is not None and len(levels) == 2 else "x"
