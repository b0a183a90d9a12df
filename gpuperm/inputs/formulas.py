"""A formula and a frame, as terms and the columns that they are made of. formulaic parses and evaluates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any, TypeAlias

import numpy as np

from gpuperm.backends.arrays import Array, to_host
from gpuperm.inputs import containers, frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.labels import read_labels, read_numbers_or_labels
from gpuperm.inputs.matching import in_one_order
from gpuperm.inputs.numbers import read_numbers

Term: TypeAlias = tuple[str, ...]
"""The names of the variables whose interaction it is."""

_NAME = re.compile(
    r"""`(?P<ticked>[^`]+)` | Q\(\s*['"](?P<quoted>.+?)['"]\s*\) | '[^']*' | "[^"]*"
    | (?<![\w.]) (?P<plain>[^\W\d]\w*) \b (?! \s* (?: \( | =(?!=) ) )""",
    re.VERBOSE,
)
"""A name that an expression may read from the frame: not text, a function, an attribute or a keyword argument."""


@dataclass(frozen=True)
class Formula:
    """A variable is one of the frame's columns, or an expression of them such as ``log(x)``."""

    responses: list[Column]
    variables: list[Column]
    terms: list[Term]
    """By degree, and then as written."""


def read(formula: Any, frame: Any, name: str, subject: object = None) -> Formula:
    """A dot stands for the other columns, but for the one named `subject`."""
    try:
        import formulaic
    except ImportError:
        raise ImportError("formulas need formulaic: install gpuperm's 'formula' extra, or formulaic") from None
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text, such as 'y ~ a * b', not {type(formula).__name__}")
    columns = columns_by_name(frame, name)
    others = [own for own in columns if not isinstance(subject, str) or own != subject]
    try:
        parsed = formulaic.Formula(formula, _context={"__formulaic_variables_available__": others})
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"formula cannot be read: {str(error).splitlines()[0]}") from None

    left = getattr(parsed, "lhs", formulaic.SimpleFormula())
    right = getattr(parsed, "rhs", parsed)
    if not isinstance(left, formulaic.SimpleFormula) or not isinstance(right, formulaic.SimpleFormula):
        raise ValueError("formula cannot have parts after '|'. For repeated measures, name the subjects in subject=.")
    before_tilde = takewhile(lambda token: token != "~", formulaic.parser.algos.tokenize(formula))
    if hasattr(parsed, "lhs") and any(token.kind.name == "OPERATOR" and token != "+" for token in before_tilde):
        raise ValueError("formula's left side only lists outcomes, with '+'. For arithmetic, write I(post - pre).")
    if "1" not in right:
        raise ValueError("formula must keep its intercept; remove the '0 +' or '- 1'")
    terms = [term for term in right if term != "1"]
    if not terms:
        raise ValueError("formula has no term to test")

    factors = {factor.expr: factor for term in terms for factor in term.factors}
    return Formula(
        [_evaluated(factor, columns, name) for term in left for factor in term.factors],
        [_as_variable(_evaluated(factor, columns, name)) for factor in factors.values()],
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
        given = column_named(factor.expr, columns, name)
        column = read_numbers_or_labels(given, factor.expr).on_host()
        return _flagged(column) if column.levels is None and _is_boolean(containers.as_array(given, name)) else column

    import pandas as pd

    names = dict.fromkeys(match[match.lastgroup] for match in _NAME.finditer(factor.expr) if match.lastgroup)
    used = {own: columns[own] for own in names if own in columns} or dict(islice(columns.items(), 1))
    places = [Column(str(own), np.arange(len(data)), index=frames.row_labels(data)) for own, data in used.items()]
    index = next((place.index for place in places if place.index is not None), None)
    aligned = zip(used.items(), in_one_order(places), strict=True)
    data = pd.DataFrame({own: _for_expressions(column, own)[place.values] for (own, column), place in aligned})

    # An expression sees only complete rows, or x > 2 would be false for a missing x, and scale(x) all NaN.
    complete = data.notna().all(axis=1).to_numpy()
    matrix = _matrix(factor, data[complete], name)
    if contrasts := matrix.model_spec.factor_contrasts.get(factor):
        indicators = matrix.to_numpy()
        levels = np.array([_whole(level) for level in contrasts.levels], object)
        labels = np.full(len(data), None)
        labels[complete] = np.where(indicators.any(axis=1), levels[indicators.argmax(axis=1)], None)
        return replace(read_labels(labels, factor.expr, declared=True), index=index)
    numbers = np.full((len(data), matrix.shape[1]), np.nan)
    numbers[complete] = matrix.to_numpy(float)
    column = replace(read_numbers(numbers, factor.expr, max_ndim=min(matrix.shape[1], 2)), index=index)
    # formulaic turns a comparison into whole numbers, and all else that it is given here is floats.
    is_comparison = (
        not column.shape and matrix.to_numpy().dtype.kind in "bi" and np.isin(numbers[complete], (0, 1)).all()
    )
    return _flagged(column) if is_comparison else column


class _Flags(Column):
    """True and False, which are numbers as an outcome and, as in R, a factor as a variable."""


def _flagged(column: Column) -> Column:
    return _Flags(**vars(column))


def _as_variable(column: Column) -> Column:
    if not isinstance(column, _Flags):
        return column
    return replace(read_labels(column.values, column.name), index=column.index)


def _whole(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _is_boolean(values: Array) -> bool:
    if values.dtype != object:
        return bool(values.dtype == bool)
    return all(isinstance(item, bool | np.bool_) or containers.is_missing(item) for item in values.flat)


def _for_expressions(column: Any, name: str) -> Any:
    """Numbers become floats, so that a square cannot overflow. Ordered categories keep their order."""
    import pandas as pd

    values = to_host(containers.as_array(column, name))
    if frames.is_ordered(column):
        return pd.Categorical(values, frames.categories(column), ordered=True)
    if not containers.holds_numbers(values) or values.dtype == bool:
        return values
    return containers.as_typed(containers.real_array(values, name)).astype(float)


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
