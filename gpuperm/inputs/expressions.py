"""A formula's expressions, such as ``log(x)`` and ``C(dose)``, worked out on the columns that they name."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gpuperm.backends.arrays import to_host
from gpuperm.inputs import containers, frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.labels import read_labels
from gpuperm.inputs.matching import in_one_order
from gpuperm.inputs.numbers import read_numbers

_NAME = re.compile(
    r"""`(?P<ticked>[^`]+)` | Q\(\s*['"](?P<quoted>.+?)['"]\s*\) | '[^']*' | "[^"]*"
    | (?<![\w.]) (?P<plain>[^\W\d]\w*) \b (?! \s* (?: \( | =(?!=) ) )""",
    re.VERBOSE,
)
"""A name that an expression may read from the frame: not text, a function, an attribute or a keyword argument."""

_CALL = re.compile(r"(\w+)\s*\(")
_COMPARISON = re.compile(r"[<>]|[=!]=")
_LABELS_AS_THEY_ARE = re.compile(r"C\(\s*(`[^`]+`|Q\([^()]+\)|\w+)\s*[,)]")

_ABOUT_GAPS = {"fillna", "nan_to_num", "combine_first", "fmax", "fmin", "isna", "isnull", "notna", "notnull", "isnan"}
_ACROSS_ROWS = {"lag", "shift", "diff", "pct_change", "roll", "rolling", "ewm", "ffill", "bfill", "interpolate"}
"""Calls of either kind need the incomplete rows too."""
_KEEPING_GAPS = {"I", "Q", "C", "log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "where", "groupby", "mean"}
"""Other calls that make no value of a missing one, as a comparison does."""


def evaluate(factor: Any, columns: Mapping[Any, Any], name: str) -> tuple[Column, bool]:
    """The expression's numbers or labels, and whether it is a comparison's True and False."""
    data, index = _frame_for(factor.expr, columns)
    rows = _usable_rows(factor.expr, data, name)
    matrix = _matrix(factor, data[rows], name)
    if contrasts := matrix.model_spec.factor_contrasts.get(factor):
        indicators = matrix.to_numpy()
        levels = np.array(contrasts.levels, object)
        labels = np.full(len(data), None)
        labels[rows] = np.where(indicators.any(axis=1), levels[indicators.argmax(axis=1)], None)
        return replace(read_labels(labels, factor.expr, declared=True), index=index), False

    numbers = np.full((len(data), matrix.shape[1]), np.nan)
    numbers[rows] = matrix.to_numpy(float)
    column = replace(read_numbers(numbers, factor.expr, max_ndim=min(matrix.shape[1], 2)), index=index)
    # formulaic turns True and False into whole numbers, and all else that it is given is floats.
    is_whole = matrix.shape[1] == 1 and matrix.to_numpy().dtype.kind in "bi"
    return column, is_whole and bool(matrix.isin((0, 1)).all(axis=None))


def _frame_for(expression: str, columns: Mapping[Any, Any]) -> tuple[Any, Any]:
    """A pandas frame of the columns that it names, in one row order, and that order's index if they have one."""
    import pandas as pd

    names = dict.fromkeys(match[match.lastgroup] for match in _NAME.finditer(expression) if match.lastgroup)
    used = {own: columns[own] for own in names if own in columns} or dict(islice(columns.items(), 1))
    places = [Column(str(own), np.arange(len(data)), index=frames.row_labels(data)) for own, data in used.items()]
    aligned = zip(used.items(), in_one_order(places), strict=True)
    as_labels = bool(_LABELS_AS_THEY_ARE.match(expression))
    data = {own: _values(column, own, as_labels)[place.values] for (own, column), place in aligned}
    return pd.DataFrame(data), next((place.index for place in places if place.index is not None), None)


def _values(column: Any, name: str, as_labels: bool) -> Any:
    """Numbers become floats, so that a square cannot overflow, unless they are only to be labels."""
    import pandas as pd

    values = to_host(containers.as_array(column, name))
    if frames.is_ordered(column):
        return pd.Categorical(values, frames.categories(column), ordered=True)
    if not containers.holds_numbers(values) or values.dtype == bool:
        return values
    numbers = containers.as_typed(containers.real_array(values, name))
    if as_labels and numbers.dtype.kind in "iu":
        return numbers if numbers.itemsize == 8 else numbers.astype(np.int64)
    return numbers.astype(float)


def _usable_rows(expression: str, data: Any, name: str) -> np.ndarray:
    """The complete ones, since a missing value spoils a median and is False in a comparison. A lag needs them all."""
    complete = data.notna().all(axis=1).to_numpy()
    calls = set(_CALL.findall(expression))
    needing_gaps = _ABOUT_GAPS | _ACROSS_ROWS
    if complete.all() or not calls & needing_gaps:
        return complete
    handles_its_gaps = data.shape[1] == 1 and not calls & _ACROSS_ROWS
    if handles_its_gaps or (calls <= needing_gaps | _KEEPING_GAPS and not _COMPARISON.search(expression)):
        return np.ones(len(data), dtype=bool)
    raise ValueError(
        f"formula's {expression} needs the rows where {data.columns[data.isna().any()][0]} is missing, "
        f"and could turn those gaps into values. Work it out as a column of {name} first."
    )


def _matrix(factor: Any, data: Any, name: str) -> Any:
    import formulaic

    alone = formulaic.SimpleFormula([formulaic.parser.types.Term([factor])])
    try:
        with np.errstate(all="ignore"):
            return alone.get_model_matrix(data, context={}, na_action="ignore", ensure_full_rank=False)
    except Exception as error:  # the user's expression can fail in any way
        raise ValueError(
            f"formula's {factor.expr} cannot be worked out from {name}: {error.__cause__ or error}. "
            "If it makes labels, put it inside C()."
        ) from error
