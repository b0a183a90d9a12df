"""Analysis of variance on distances."""

from dataclasses import replace
from functools import partial
from typing import Any, cast, get_args, overload

import numpy as np

from gpuperm.backends import Backend, open_backend
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks, formulas, grouping
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.formulas import Term
from gpuperm.inputs.matrices import read_points
from gpuperm.pipeline import distances, terms
from gpuperm.pipeline.linear_model import LinearTest, Question
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.running import run_test
from gpuperm.pipeline.terms import By
from gpuperm.results.result import PermanovaResult, Result
from gpuperm.results.table import Table
from gpuperm.statistics import multivariate
from gpuperm.statistics.coordinates import Coordinates
from gpuperm.statistics.permanova import classical
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.studentized.distances import robust_f

EQUAL_CENTROIDS = "the groups' centroids are equal"


@overload
def permanova(data: Any, groups: Any, *, metric: str, formula: str, **options: Any) -> Table: ...
@overload
def permanova(data: Any, groups: Any, *, metric: str, formula: None = None, **options: Any) -> PermanovaResult: ...
@documented  # type: ignore[misc]  # the overloads do not list the options again
def permanova(
    data: Any,
    groups: Any,
    *,
    metric: str,
    formula: str | None = None,
    by: By = "margin",
    statistic: str = "studentized",
    n_resamples: float = 9999,
    stop_after: int | None = None,
    alternative: Alternative = "two-sided",
    two_sided: TwoSided | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    backend: str | None = None,
) -> PermanovaResult | Table:
    """Analysis of variance on distances, for groups or for the terms of a formula.

    Parameters
    ----------
    data : array-like, (rows,) or (rows, features)
    groups : array-like, (rows,), or frame
        Each row's group, or the frame of the formula's variables.
    %(metric)s
    formula : str, optional
        The right side of a formula, as for `anova`, such as ``"site * depth"``.
    %(by)s
    statistic : {"studentized", "classical"}
        "studentized" allows for unequal dispersions, and is taken within the design's strata.
        "classical" is the usual pseudo-F, with the raw rows permuted as in vegan. The two F's are equal
        in a balanced design.
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, backend)s

    Returns
    -------
    PermanovaResult or Table
        A `Result` that also has `r_squared`. With a formula, a table with one of those for each term.

    References
    ----------
    %(Anderson 2001, Anderson 2017)s

    Examples
    --------
    >>> round(gp.permanova([[1, 0], [2, 1], [0, 5], [1, 6]], list("aabb"), metric="euclidean").r_squared, 3)
    0.929
    """
    options = Options.of(locals())
    checks.choice(statistic, "statistic", ("studentized", "classical"))
    checks.choice(by, "by", get_args(By))
    studentized = statistic == "studentized"
    if formula is not None:
        model = formulas.read(formula, groups, "groups", has_response=False)
        rows = Rows.of(options, read_points(data, "data", metric), *model.variables)
        return terms.tabulated("PERMANOVA", by, _by_term(options, rows, metric, model.terms, by, studentized))
    rows = distances.read_grouped(options, data, groups, metric)
    labels = grouping.ordered(rows.columns[1])
    if studentized and rows.needs_flips(labels.values):
        rows = replace(rows, columns=[rows.columns[0], labels])
        (result,) = _by_term(options, rows, metric, [(labels.name,)], by, studentized).values()
        n_groups = f"{len(labels.levels or ())} groups"
        description = replace(result.description, hypothesis=EQUAL_CENTROIDS, contrast=n_groups, freedom=None)
        return cast(PermanovaResult, replace(result, description=description))
    points, scheme, description = distances.grouped(rows, "PERMANOVA", studentized)
    if studentized:
        description = replace(description, hypothesis=EQUAL_CENTROIDS)

    def prepare(backend: Backend) -> Statistic:
        return (robust_f if studentized else classical)(distances.measured(backend, points, metric), scheme)

    test = replace(distances.prepared(scheme, prepare, len(points), multivariate.FORM), result=PermanovaResult)
    return cast(PermanovaResult, run_test(options, test, description))


def _by_term(
    options: Options, rows: Rows, metric: str, model: list[Term], by: By, studentized: bool
) -> dict[Term, Result]:
    """The linear model of `anova`, fitted to all the principal coordinates together."""
    ask = partial(Question, studentized=studentized, is_raw=not studentized)
    tests = {term: terms.test_of(term, model, by, rows, partial(ask, name=terms.name_of(term))) for term in model}
    coordinates = Coordinates.of(distances.measured(open_backend("numpy"), rows.columns[0], metric))

    def run(term: Term, test: LinearTest) -> Result:
        sample = test.arranged(coordinates.sample)

        def prepare(backend: Backend) -> Statistic:
            placed = Sample(backend.adopt(sample.values), backend.adopt(sample.error))
            statistic = test.statistic(placed, coordinates.signs)
            return replace(
                statistic, details={"r_squared": _share(test.model.added.directions, sample, coordinates.signs)}
            )

        name = "robust pseudo-F" if studentized else "pseudo-F"
        description = test.described(rows.described("PERMANOVA", terms.hypothesis(term, by), statistic=name))
        work = len(test.model.basis) * multivariate.FORM * len(coordinates.signs) / len(rows)
        prepared = distances.prepared(test.scheme, prepare, len(rows), work)
        result = run_test(options, replace(prepared, result=PermanovaResult), description)
        if not test.is_fixed:
            return result
        note = f"the design never changes {terms.name_of(term)}, so it has no p-value"
        return replace(result, pvalue=np.nan, description=result.description.noting(note))

    return {term: run(term, test) for term, test in tests.items()}


def _share(directions: np.ndarray, coordinates: Sample, signs: np.ndarray) -> float:
    """Of the total sum of squares, along these directions."""
    unit = coordinates.values / (abs(coordinates.values).max() or 1)
    return float(((directions @ unit) ** 2).sum(axis=0) @ signs / ((unit**2).sum(axis=0) @ signs or 1))
