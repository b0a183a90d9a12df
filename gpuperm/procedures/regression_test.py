"""The test of a regressor, given covariates."""

from typing import Any, get_args

import numpy as np

from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.adjustment import Adjust
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks, outcomes, predictors
from gpuperm.inputs.checks import Rng
from gpuperm.pipeline.linear_model import LinearTest, Permute, Question
from gpuperm.pipeline.missing import Built, run_on_rows
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.rows import Rows
from gpuperm.results.fields import Description
from gpuperm.results.result import Result


@documented
def regression_test(
    y: Any,
    x: Any,
    covariates: Any = None,
    *,
    statistic: str = "studentized",
    weights: Any = None,
    permute: Permute | None = None,
    n_resamples: float | None = None,
    stop_after: int | None = None,
    alternative: Alternative = "two-sided",
    two_sided: TwoSided | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    confidence_level: float | None = None,
    adjust: Adjust = "max-t",
    backend: str | None = None,
) -> Result:
    """Test whether x predicts y beyond the covariates.

    The statistic is t for one column of x, and the partial F for several. Both models have an
    intercept for each set of rows that the design keeps apart.

    Parameters
    ----------
    y : array-like, (rows,) or (rows, ...)
    x, covariates : array-like or frame
        Columns of labels are dummy-coded against their first level. Covariates may be collinear.
    statistic : {"studentized", "classical"}
        "studentized" allows for spreads that vary, and for clusters. "classical" is the textbook t or F.
    weights : array-like, (rows,), optional
        For weighted least squares. Their scale does not matter, and rows of weight 0 are left out.
    permute : {"residuals", "x", "signs"}, optional
        "residuals" permutes those of the model without x (Freedman-Lane). "x" assigns x again as the design
        says that it was assigned, which is randomisation inference. "signs" flips the residuals of each
        row or cluster, which is the wild bootstrap. For the studentized statistic under `clusters`, the default
        is "x" if x is constant in each cluster, and else "signs" unless rows may move within them. In all other
        cases it is "residuals".
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, confidence_level, adjust, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Cameron 2008, Freedman 1983, Westfall 1993, Winkler 2015)s

    Examples
    --------
    >>> y, x, age = [3, 7, 4, 11, 9, 16], [0, 1, 0, 1, 0, 1], [1, 2, 4, 5, 7, 11]
    >>> result = gp.regression_test(y, x, covariates=age, statistic="classical")
    >>> round(result.statistic, 3), round(result.pvalue * 720)
    (4.479, 25)
    """
    options = Options.of(locals())
    checks.choice(statistic, "statistic", ("studentized", "classical"))
    checks.choice(permute, "permute", (None, *get_args(Permute)))
    tested = predictors.read(x, "x")
    outcome = outcomes.read(y, "y", statistic, nan_policy)
    others = predictors.read(covariates, "covariates")
    rows = Rows.of(options, outcome, *tested, *others, *predictors.read_weights(weights))
    if weights is not None:
        rows = _without_weightless(rows)

    def build(rows: Rows) -> Built:
        outcome, *columns = rows.columns
        own_weights = None if weights is None else columns.pop().values
        # An outcome whose complete rows hold only two levels of x still gets an F, like the others.
        as_several = any(len(column.levels or ()) > 2 for column in (rows.whole or rows).columns[1 : 1 + len(tested)])
        question = Question(
            columns[: len(tested)],
            columns[len(tested) :],
            statistic == "studentized",
            weights=own_weights,
            permute=permute,
            as_several=as_several,
        )
        test = LinearTest(rows, question)
        return test.of(outcome), test.described(_description(rows, question))

    return run_on_rows(options, rows, build)


def _without_weightless(rows: Rows) -> Rows:
    counted = np.flatnonzero(rows.columns[-1].values)
    if not len(counted):
        raise ValueError("weights are all 0")
    return rows if len(counted) == len(rows) else rows.take(counted)


def _description(rows: Rows, question: Question) -> Description:
    hypothesis = "x has no linear effect on the mean of y" if question.studentized else "x has no effect on y"
    hypothesis += ", given the covariates" * bool(question.covariates)
    title = f"Permutation test of {'' if question.weights is None else 'weighted '}regression"
    return rows.described(title, hypothesis, predictors.contrast(question.tested), names=rows.columns[0].headers)
