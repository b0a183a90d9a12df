"""A test of groups, on each pair of them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any, cast

import numpy as np

from gpuperm.docstrings import documented
from gpuperm.engine import adjustment
from gpuperm.inputs import checks, grouping
from gpuperm.inputs.matrices import read_points
from gpuperm.pipeline.options import DEFAULT_RESAMPLES, Options
from gpuperm.pipeline.rows import Rows
from gpuperm.procedures.dispersion_test import dispersion_test
from gpuperm.procedures.energy_test import energy_test
from gpuperm.procedures.group_test import group_test
from gpuperm.procedures.permanova import permanova
from gpuperm.results.result import Result
from gpuperm.results.table import Table
from gpuperm.statistics import summaries

TESTS: tuple[Callable[..., Any], ...] = (group_test, permanova, energy_test, dispersion_test)

RESAMPLES_PER_PAIR = 200
"""With so many for each pair, the smallest adjusted p-value is at most 0.01."""


@documented
def pairwise(
    test: Callable[..., Any], data: Any, groups: Any, *, adjust: str = "holm", order: Any = None, **options: Any
) -> Table:
    """Run a test on the rows of each pair of groups, and adjust the p-values for the number of pairs.

    Parameters
    ----------
    test : {group_test, permanova, energy_test, dispersion_test}
    data : array-like
        As the test takes it.
    %(groups)s
    adjust : {"holm", "bonferroni", "fdr-bh"}
        The first two control the chance of any false discovery, and the last the expected share of false ones.
        With many outcomes, the first two multiply each pair's max-T p-values by the number of pairs.
    %(order)s
    **options : keyword arguments
        For the test. All pairs use one seed, and a design is restricted to each pair's rows. Beyond 50 pairs,
        `n_resamples` is by default 200 for each pair, so that an adjusted p-value can still be small.

    Returns
    -------
    Table
        It prints, and has `to_frame()`. ``table["a", "b"]`` is that pair's `Result`, with its `pvalue_adjusted`.

    References
    ----------
    %(Holm 1979)s

    Examples
    --------
    >>> table = gp.pairwise(gp.group_test, [1, 2, 3, 4, 2, 3, 4, 6, 11, 12, 13, 15], list("aaaabbbbcccc"))
    >>> table["a", "c"].statistic, round(70 * table["a", "c"].pvalue_adjusted)
    (-10.25, 6)
    """
    if not any(test is known for known in TESTS):
        raise TypeError(f"test must be one of {', '.join(known.__name__ for known in TESTS)}, not {test!r}")
    if "formula" in options:
        raise TypeError("pairwise compares groups, and takes no formula")
    checks.choice(adjust, "adjust", ("holm", "bonferroni", "fdr-bh"))
    shared = Options.of(options)
    if test is group_test:
        column = summaries.read(data, "data", options.get("statistic", "studentized"), shared.nan_policy)
    else:
        column = read_points(data, "data", options.get("metric", "euclidean"))
    rows = Rows.of(shared, column, grouping.read(groups, order))
    labels = grouping.ordered(rows.columns[1], order)
    rows = replace(rows, columns=[rows.columns[0], labels])
    levels = labels.levels or ()
    pairs = list(combinations(range(len(levels)), 2))
    if test is group_test and column.shape and adjust == "fdr-bh":
        options["adjust"] = adjust
    else:
        options.setdefault("n_resamples", max(DEFAULT_RESAMPLES, RESAMPLES_PER_PAIR * len(pairs)))

    def run(pair: tuple[int, int]) -> Result:
        own = rows.take(np.flatnonzero(np.isin(labels.values, pair)))
        try:
            return cast(Result, test(*own.columns, **options | {"design": own.design, "rng": shared.seed}))
        except ValueError as error:
            raise ValueError(f"for the groups {levels[pair[0]]!r} and {levels[pair[1]]!r}: {error}") from error

    results = [run(pair) for pair in pairs]
    keys = [(levels[first], levels[second]) for first, second in pairs]
    adjusted = {
        key: replace(result, pvalue_adjusted=pvalue if np.ndim(pvalue) else float(pvalue), adjust=adjust)
        for key, result, pvalue in zip(keys, results, _adjusted(results, adjust), strict=True)
    }
    notes = (f"{rows.dropped:,} rows with missing values were dropped",) * bool(rows.dropped)
    # A difference has a sign, so only the other tests can be looked up either way round.
    aliases = {} if test is group_test else {key[::-1]: key for key in keys}
    return Table(f"{results[0].description.title}, for each pair ({adjust})", adjusted, aliases, notes)


def _adjusted(results: list[Result], method: str) -> np.ndarray:
    raw = np.array([result.pvalue for result in results])
    if method == "fdr-bh":
        return adjustment.benjamini_hochberg(raw.ravel(), ~np.isnan(raw.ravel())).reshape(raw.shape)
    if raw.ndim == 1 and method == "holm":
        return adjustment.holm(raw)
    within_pairs = raw if raw.ndim == 1 else np.array([result.pvalue_adjusted for result in results])
    return np.minimum(within_pairs * len(results), 1)
