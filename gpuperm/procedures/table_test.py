"""The test of a table of counts."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuperm.docstrings import documented
from gpuperm.engine.two_by_two import TwoByTwo
from gpuperm.inputs import checks
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.counts import count_column
from gpuperm.pipeline.counts import resampled, with_cells
from gpuperm.pipeline.options import Options
from gpuperm.results.fields import Description, Drawn
from gpuperm.results.result import CountResult, Result
from gpuperm.statistics import tables
from gpuperm.statistics.tables import Discrepancy


@documented
def table_test(
    table: Any, *, statistic: str = "chi2", n_resamples: float = 9999, stop_after: int | None = None, rng: Rng = None
) -> CountResult:
    """Test whether the rows and the columns of a table are independent, with both margins fixed.

    The p-value is exact for 2 x 2, and otherwise from random tables. Empty rows and columns change nothing.

    Parameters
    ----------
    table : array-like or frame, (rows, columns)
        Counts, such as a `pandas.crosstab`, whose labels `expected` and `contributions` keep.
    statistic : {"chi2", "g", "fisher"}
        "fisher" orders tables by their probability, and reports minus its log. Its asymptotic
        p-value and contributions are those of "chi2".
    %(n_random, stop_after, rng)s

    Returns
    -------
    CountResult
        A `Result` that also has `pvalue_asymptotic`, `pvalue_yates`, `cramers_phi`, `expected` and `contributions`.

    References
    ----------
    %(Fisher 1935, Hope 1968)s

    Examples
    --------
    >>> round(gp.table_test([[56, 14], [48, 32]]).cramers_phi, 3)
    0.216
    """
    checks.choice(statistic, "statistic", tables.NAMES)
    options = Options(n_resamples, stop_after=stop_after, rng=rng)
    whole = count_column(table, "table", 2).values
    used = np.outer(whole.any(axis=1), whole.any(axis=0))
    counts = whole[whole.any(axis=1)][:, whole.any(axis=0)]
    if min(counts.shape) < 2:
        raise ValueError("table must have counts in at least two rows and two columns")
    discrepancy = tables.of_table(statistic, counts)
    rows, cols = counts.shape
    description = Description(
        f"Test of a {rows} x {cols} table", "rows and columns are independent", "both margins fixed", int(counts.sum())
    )
    if counts.shape == (2, 2):
        result = _exact(options, counts, discrepancy, description)
    else:
        result = resampled(
            options, counts, discrepancy, tables.with_margins(counts.sum(axis=1), counts.sum(axis=0)), description
        )
    return with_cells(result, table, used, counts, discrepancy, (rows - 1) * (cols - 1), min(rows, cols) - 1)


def _exact(options: Options, counts: np.ndarray, discrepancy: Discrepancy, description: Description) -> Result:
    null = TwoByTwo(counts, discrepancy)
    observed = discrepancy(counts.reshape(-1, 1))[0, 0]
    scores, chances = null.distribution()
    mean = scores @ chances
    deviation = np.sqrt((scores - mean) ** 2 @ chances)
    tolerance = discrepancy.rounding.tolerance(observed)
    zscore = float((observed - mean) / deviation) if deviation > tolerance else np.nan
    return Result(
        statistic=float(observed),
        pvalue=null.pvalue(float(observed - tolerance)),
        zscore=zscore,
        standardized=zscore,
        null_mean=float(mean),
        n_resamples=len(null.support),
        n_extreme=None,
        exact=True,
        null_distribution=None,
        alternative="greater",
        two_sided=None,
        seed=options.seed,
        backend="numpy",
        description=replace(description, statistic=tables.NAMES[discrepancy.name]),
        drawn=Drawn(
            scores.repeat(np.rint(chances * 10**4).astype(int)), float(observed), upper=float(observed - tolerance)
        ),
    )
