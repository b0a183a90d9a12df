"""Analysis of variance from a formula, with any factors within and between subjects."""

from dataclasses import replace
from functools import partial
from typing import Any, get_args

from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.adjustment import Adjust
from gpuperm.inputs import checks, containers, formulas
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.columns import Column
from gpuperm.inputs.formulas import Term
from gpuperm.inputs.labels import read_labels
from gpuperm.inputs.matching import in_one_order
from gpuperm.inputs.outcomes import read as read_outcomes
from gpuperm.pipeline import terms
from gpuperm.pipeline.linear_model import Question
from gpuperm.pipeline.missing import Built, run_on_rows
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.repeated import RepeatedMeasures
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.terms import By
from gpuperm.results.table import Table


@documented
def anova(
    formula: str,
    data: Any,
    *,
    subject: Any = None,
    by: By = "margin",
    outcomes: Any = None,
    statistic: str = "studentized",
    n_resamples: float | None = None,
    stop_after: int | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    adjust: Adjust = "max-t",
    backend: str | None = None,
) -> Table:
    """Test each term of a linear model, by permuting what the other terms leave unexplained.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ a * b + age"``. Text, Booleans and categoricals are factors with sum contrasts, and
        numbers are centred. ``C(dose)`` makes a factor of numbers, and names with spaces go in backticks.
    data : frame or dict
    subject : str or array-like, optional
        The column that names the subjects, for repeated measures. Factors that vary within subjects are found
        from the data. Repeats in a cell are averaged, and every subject must have every cell.
    %(by)s
    outcomes : array-like, (rows,) or (rows, ...), optional
        In place of the formula's left side. Each term's outcomes are adjusted for each other.
    statistic : {"studentized", "classical"}
        An F that allows for unequal spreads, or the textbook F. They are equal in a balanced design.
    %(n_resamples, stop_after, design, rng, nan_policy, keep_null, adjust, backend)s

    Returns
    -------
    %(table)s

    References
    ----------
    %(Freedman 1983)s

    Examples
    --------
    >>> data = {"y": [3, 4, 6, 8, 4, 5, 12, 15], "a": list("xxxxyyyy"), "b": list("uuvvuuvv")}
    >>> round(gp.anova("y ~ a * b", data, rng=1)["a:b"].statistic, 2)
    8.07
    """
    options = Options.of(locals())
    checks.choice(statistic, "statistic", ("studentized", "classical"))
    checks.choice(by, "by", get_args(By))
    model = formulas.read(formula, data, "data", subject)
    given = [_outcome(model.responses, outcomes, nan_policy), *model.variables]
    if isinstance(subject, str):
        given.append(
            read_labels(formulas.column_named(subject, formulas.columns_by_name(data, "data"), "data"), subject)
        )
    elif subject is not None:
        given.append(read_labels(subject, "subject"))
    rows = Rows.of(options, *given)
    repeated = None if subject is None else RepeatedMeasures.of(rows, model.terms, by)
    title = "Repeated-measures ANOVA" if repeated else "ANOVA"

    def build(term: Term, rows: Rows) -> Built:
        ask = partial(Question, studentized=statistic == "studentized", name=terms.name_of(term))
        name = "robust F" if statistic == "studentized" else "F"
        description = rows.described(title, terms.hypothesis(term, by), statistic=name, names=rows.columns[0].headers)
        if repeated:
            return repeated.build(term, rows, ask, description)
        test = terms.test_of(term, model.terms, by, rows, ask)
        return test.of(rows.columns[0]), test.described(description)

    built = {term: build(term, rows) for term in model.terms}  # all of them, so that none is refused after a wait
    results = {term: run_on_rows(options, rows, partial(build, term), whole=built[term]) for term in model.terms}
    return terms.tabulated(title, by, results)


def _outcome(responses: list[Column], outcomes: Any, nan_policy: str) -> Column:
    if bool(responses) == (outcomes is not None):
        raise ValueError("give the outcome either on the formula's left, as in 'y ~ a', or as outcomes=, but not both")
    if not responses:
        return read_outcomes(outcomes, "outcomes", None, nan_policy)
    if labels := [column.name for column in responses if column.levels is not None]:
        raise TypeError(f"{labels[0]} is the outcome, so it must hold numbers, not labels")
    if len(responses) == 1:
        return responses[0]
    names = tuple(column.name for column in responses)
    index = next((column.index for column in responses if column.index is not None), None)
    values = containers.stacked([column.values for column in in_one_order(responses)])
    return replace(read_outcomes(values, " + ".join(names), None, nan_policy), index=index, headers=names)
