"""The test of counts against given proportions."""

from typing import Any

import numpy as np

from gpuperm.docstrings import documented
from gpuperm.inputs import checks, containers
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.counts import count_column, unless_a_dict
from gpuperm.inputs.matching import match
from gpuperm.inputs.numbers import read_numbers
from gpuperm.pipeline.counts import resampled, with_cells
from gpuperm.pipeline.options import Options
from gpuperm.results.fields import Description
from gpuperm.results.result import CountResult
from gpuperm.statistics import tables
from gpuperm.statistics.tables import Discrepancy


@documented
def goodness_of_fit_test(
    counts: Any,
    expected: Any = None,
    *,
    statistic: str = "chi2",
    n_resamples: float = 9999,
    stop_after: int | None = None,
    rng: Rng = None,
) -> CountResult:
    """Test whether counts fit given proportions, against random multinomial counts.

    Parameters
    ----------
    counts : array-like, (categories,)
    expected : array-like, optional
        Proportions or baseline counts, taken as known. By default all are equal.
    statistic : {"chi2", "g"}
    %(n_random, stop_after, rng)s

    Returns
    -------
    CountResult
        A `Result` that also has `pvalue_asymptotic`, `pvalue_yates`, `cramers_phi`, `expected` and `contributions`.

    References
    ----------
    %(Hope 1968)s

    Examples
    --------
    >>> round(gp.goodness_of_fit_test([30, 70], expected=[400, 600]).statistic, 3)
    4.167
    """
    checks.choice(statistic, "statistic", ("chi2", "g"))
    options = Options(n_resamples, stop_after=stop_after, rng=rng)
    given = count_column(counts, "counts", 1)
    baseline = read_numbers(
        np.ones(len(given)) if expected is None else unless_a_dict(expected, "expected"), "expected"
    ).on_host()
    whole, weights = (column.values for column in match([given, baseline], "forbid"))
    used = weights > 0
    if (weights < 0).any() or whole[~used].any():
        raise ValueError("expected must not be negative, nor zero for a category that has counts")
    if used.sum() < 2:
        raise ValueError("counts must have at least two categories that are expected to occur")
    weights = containers.as_typed(weights[used]).astype(float)
    observed = whole[used]
    shares = weights / weights.sum()
    discrepancy = Discrepancy(statistic, shares * observed.sum())
    description = Description(
        "Goodness-of-fit test", "the counts arise in the expected proportions", "total fixed", int(observed.sum())
    )
    result = resampled(options, observed, discrepancy, tables.with_total(observed.sum(), shares), description)
    return with_cells(result, counts, used, observed, discrepancy, len(shares) - 1, len(shares) - 1)
