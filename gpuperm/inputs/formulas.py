"""A formula and a frame, as terms and the columns that they are made of. formulaic parses and evaluates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from gpuperm.inputs import containers, frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.labels import read_labels, read_numbers_or_labels
from gpuperm.inputs.numbers import read_numbers

Term: TypeAlias = tuple[str, ...]
"""The names of the variables whose interaction it is."""


@dataclass(frozen=True)
class Formula:
    """A variable is one of the frame's columns, or an expression of them such as ``log(x)``."""

    responses: list[Column]
    variables: list[Column]
    terms: list[Term]
    """By degree, and then as written."""


def read(formula: Any, frame: Any, name: str) -> Formula:
    try:
        import formulaic
    except ImportError:
        raise ImportError("formulas need formulaic: install gpuperm's 'formula' extra, or formulaic") from None
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text, such as 'y ~ a * b', not {type(formula).__name__}")
    columns = columns_by_name(frame, name)
    try:
        parsed = formulaic.Formula(formula, _context={"__formulaic_variables_available__": list(columns)})
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"formula cannot be read: {str(error).splitlines()[0]}") from None

    left = getattr(parsed, "lhs", formulaic.SimpleFormula())
    right = getattr(parsed, "rhs", parsed)
    if not isinstance(left, formulaic.SimpleFormula) or not isinstance(right, formulaic.SimpleFormula):
        raise ValueError("formula cannot have parts after '|'. For repeated measures, name the subjects in subject=.")
    if "1" not in right:
        raise ValueError("formula must keep its intercept; remove the '0 +' or '- 1'")
    terms = [term for term in right if term != "1"]
    if not terms:
        raise ValueError("formula has no term to test")

    factors = {factor.expr: factor for term in terms for factor in term.factors}
    return Formula(
        [_evaluated(factor, columns, name) for term in left for factor in term.factors],
        [_evaluated(factor, columns, name) for factor in factors.values()],
        [tuple(factor.expr for factor in term.factors) for term in terms],
    )


def columns_by_name(frame: Any, name: str) -> dict[Any, Any]:
    if not isinstance(frame, Mapping) and not frames.is_frame(frame):
        raise TypeError(f"{name} must be a frame or a dict of columns for a formula, not {type(frame).__name__}")
    names, columns = zip(*frames.columns_of(frame), strict=True) if frames.headers(frame) else ((), ())
    if repeated := [own for own in set(names) if names.count(own) > 1]:
        raise ValueError(f"{name} has several columns named {repeated[0]!r}")
    return dict(zip(frames.tidied_names(names), columns, strict=True))


def column_named(wanted: str, columns: Mapping[Any, Any], name: str) -> Any:
    if frames.tidied(wanted) not in columns:
        listed = ", ".join(map(repr, list(columns)[:20])) + ", ..." * (len(columns) > 20)
        raise ValueError(f"{name} has no column {wanted!r}. Its columns are {listed}.")
    return columns[frames.tidied(wanted)]


def _evaluated(factor: Any, columns: Mapping[Any, Any], name: str) -> Column:
    if factor.eval_method.name == "LITERAL":
        raise ValueError(f"formula has the constant {factor.expr} in a term")
    if factor.eval_method.name == "LOOKUP":
        return read_numbers_or_labels(column_named(factor.expr, columns, name), factor.expr).on_host()

    import pandas as pd

    # An expression sees only complete rows, or x > 2 would be false for a missing x, and scale(x) all NaN.
    mentioned = [own for own in columns if str(own) in factor.expr]
    data = pd.DataFrame({own: _for_expressions(columns[own], own) for own in mentioned})
    used = sorted(_matrix(factor, data.dropna(), name).model_spec.variables_by_source.get("data", ()))
    complete = data[[own for own in mentioned if own in used or str(own) in (v.root for v in used)]].notna().all(axis=1)
    matrix = _matrix(factor, data[complete], name)
    index = next((frames.row_labels(column) for column in columns.values()), None)

    if contrasts := matrix.model_spec.factor_contrasts.get(factor):
        indicators = matrix.to_numpy()
        labels = np.full(len(data), None)
        labels[complete] = np.where(
            indicators.any(axis=1), np.array(contrasts.levels, object)[indicators.argmax(1)], None
        )
        return replace(read_labels(labels, factor.expr, declared=True), index=index)
    numbers = np.full((len(data), matrix.shape[1]), np.nan)
    numbers[complete] = matrix.to_numpy(float)
    column = read_numbers(numbers, factor.expr, max_ndim=min(matrix.shape[1], 2))
    return replace(column, index=index)


def _for_expressions(column: Any, name: str) -> np.ndarray:
    values = containers.as_array(column, name)
    return containers.real_array(values, name) if containers.holds_numbers(values) else values


def _matrix(factor: Any, data: Any, name: str) -> Any:
    import formulaic

    alone = formulaic.SimpleFormula([formulaic.parser.types.Term([factor])])
    try:
        with np.errstate(all="ignore"):
            return alone.get_model_matrix(data, context={}, na_action="ignore", ensure_full_rank=False)
    except formulaic.errors.FormulaicError as error:
        raise ValueError(
            f"formula's {factor.expr} cannot be worked out from {name}: {error.__cause__ or error}"
        ) from None
