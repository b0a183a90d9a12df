"""A formula and a frame, as terms and the columns that they are made of. formulaic parses and evaluates."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, TypeAlias

import numpy as np

from gpuperm.backends.arrays import Array
from gpuperm.inputs import containers, expressions, frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.labels import read_labels, read_numbers_or_labels

Term: TypeAlias = tuple[str, ...]
"""The names of the variables whose interaction it is."""

_USE_SUBJECT = "For repeated measures, name the subjects in anova's subject=."


@dataclass(frozen=True)
class Formula:
    """A variable is one of the frame's columns, or an expression of them such as ``log(x)``."""

    responses: list[Column]
    variables: list[Column]
    terms: list[Term]
    """By degree, and then as written."""


def read(formula: Any, frame: Any, name: str, subject: object = None, *, has_response: bool = True) -> Formula:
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
        reason = str(error).splitlines()[0]
        raise ValueError(f"formula cannot be read: {reason}" + f" {_USE_SUBJECT}" * ("`|`" in reason)) from None

    left = getattr(parsed, "lhs", formulaic.SimpleFormula())
    right = getattr(parsed, "rhs", parsed)
    if not isinstance(left, formulaic.SimpleFormula) or not isinstance(right, formulaic.SimpleFormula):
        raise ValueError(f"formula cannot have parts after '|'. {_USE_SUBJECT}")
    if len(left) and not has_response:
        raise ValueError("formula must have no left side, since data is the outcome. Write it as 'a * b'.")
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
        [_evaluated(factor, columns, name, is_outcome=True) for term in left for factor in term.factors],
        [_evaluated(factor, columns, name) for factor in factors.values()],
        [tuple(factor.expr for factor in term.factors) for term in terms],
    )


def columns_by_name(frame: Any, name: str) -> dict[Any, Any]:
    if not frames.is_frame_or_dict(frame):
        raise TypeError(f"{name} must be a frame or a dict of columns for a formula, not {type(frame).__name__}")
    names, columns = zip(*frames.columns_of(frame), strict=True) if frames.headers(frame) else ((), ())
    if repeated := [own for own, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{name} has several columns named {repeated[0]!r}")
    return dict(zip(frames.tidied_names(names), columns, strict=True))


def column_named(wanted: str, columns: Mapping[Any, Any], name: str) -> Any:
    if frames.tidied(wanted) not in columns:
        listed = ", ".join(map(repr, list(columns)[:20])) + ", ..." * (len(columns) > 20)
        raise ValueError(f"{name} has no column {wanted!r}. Its columns are {listed}.")
    return columns[frames.tidied(wanted)]


def _evaluated(factor: Any, columns: Mapping[Any, Any], name: str, *, is_outcome: bool = False) -> Column:
    """True and False are numbers in an outcome, and otherwise a factor, as in R."""
    if factor.eval_method.name == "LITERAL":
        raise ValueError(f"formula has the constant {factor.expr} in a term")
    if factor.expr.startswith("Error("):
        raise ValueError(f"formula cannot have an Error() term. {_USE_SUBJECT}")
    if factor.eval_method.name == "LOOKUP":
        given = column_named(factor.expr, columns, name)
        column = read_numbers_or_labels(given, factor.expr).on_host()
        is_boolean = column.levels is None and _is_boolean(containers.as_array(given, name))
    else:
        column, is_boolean = expressions.evaluate(factor, columns, name)
    if is_outcome or not is_boolean:
        return column
    return replace(read_labels(column.values, column.name), index=column.index)


def _is_boolean(values: Array) -> bool:
    if values.dtype != object:
        return bool(values.dtype == bool)
    return all(isinstance(item, bool | np.bool_) or containers.is_missing(item) for item in values.flat)
