"""A formula's terms as columns, and the question that each of them asks."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import permutations, product
from typing import Literal, TypeAlias

import numpy as np

from gpuperm.inputs.columns import Column
from gpuperm.inputs.formulas import Term
from gpuperm.limits import require_memory
from gpuperm.pipeline.linear_model import LinearTest, Question
from gpuperm.pipeline.rows import Rows
from gpuperm.results.result import Result
from gpuperm.results.table import Table, bare
from gpuperm.statistics.model import Computed, NothingToTestError, centred

By: TypeAlias = Literal["margin", "terms"]

INTERCEPT: Term = ()


def name_of(term: Term) -> str:
    return ":".join(term)


def test_of(term: Term, terms: Sequence[Term], by: By, rows: Rows, ask: Callable[..., Question]) -> LinearTest:
    """The rows' columns include the terms' variables, by name. `ask` makes a question of the columns."""
    variables = {column.name: column for column in rows.columns[1:]}
    place = terms.index(term) if term else 0
    others = [own for own in terms if own != term]
    given = others if by == "margin" else others[:place]

    def columns(some: Sequence[Term]) -> list[Column]:
        # Beside an intercept, any coding of a main effect spans the same columns.
        return [variables[own[0]] if term and len(own) == 1 else _coded(own, terms, variables) for own in some]

    question = ask(
        columns([term] if term else []),
        columns(given),
        later=columns(others[len(given) :]),
        as_several=True,
        is_one_of_several=bool(others),
    )
    try:
        return LinearTest(rows, question)
    except NothingToTestError as error:
        empty = next(filter(None, (_empty_cell(own, variables) for own in terms if {*term} <= {*own})), None)
        if empty is None:
            raise
        alternative = ", or pass by='terms'" * (by == "margin")
        raise ValueError(f"{error}. No row has {empty}; drop that interaction{alternative}.") from None


def tabulated(title: str, by: By, results: Mapping[Term, Result]) -> Table:
    """A term can be looked up with its variables in any order."""
    given = "all the others" if by == "margin" else "those before it"
    aliases = {bare(name_of(order)): name_of(term) for term in results for order in permutations(term)}
    by_name = {name_of(term): result for term, result in results.items()}
    return Table(f"{title}, of each term given {given}", by_name, aliases)


def hypothesis(term: Term, by: By) -> str:
    return f"{name_of(term)} has no effect, given the {'other' if by == 'margin' else 'earlier'} terms"


def cell_name(factors: Sequence[Column], codes: Sequence[int]) -> str:
    levels = ((factor.name, (factor.levels or ())[code]) for factor, code in zip(factors, codes, strict=True))
    return " and ".join(f"{name} = {level!r}" for name, level in levels)


def _coded(term: Term, terms: Sequence[Term], variables: Mapping[str, Column]) -> Column:
    """As in R, a factor has contrasts if the rest of the term is in the model already, and else every level."""
    earlier = [INTERCEPT, *terms[: terms.index(term)]]
    parts = [variables[name] for name in term]
    width = math.prod(len(part.levels) if part.levels else math.prod(part.shape) for part in parts)
    require_memory(48 * len(parts[0]) * width, f"coding {name_of(term)} as {width:,} columns")

    def of_part(part: Column) -> Computed:
        if part.levels is None:
            return centred(part)
        columns = 1.0 * (part.matrix == np.arange(len(part.levels)))
        if any({*term} - {part.name} <= {*own} for own in earlier):
            columns = columns[:, : max(len(part.levels) - 1, 1)] - columns[:, -1:]
        return Computed(part.name, columns, error=np.zeros(columns.shape))

    return reduce(Computed.crossed, map(of_part, parts))


def _empty_cell(term: Term, variables: Mapping[str, Column]) -> str | None:
    factors = [variables[name] for name in term if variables[name].levels]
    present = set(zip(*(factor.values.tolist() for factor in factors), strict=True))
    cells = product(*(range(len(factor.levels or ())) for factor in factors))
    return next((cell_name(factors, cell) for cell in cells if cell not in present), None)
