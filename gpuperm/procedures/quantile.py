"""A quantile, as a statistic."""

from gpuperm.docstrings import documented
from gpuperm.inputs import checks
from gpuperm.statistics.quantile import Quantile


@documented
def quantile(q: float) -> Quantile:
    """For `statistic`: NumPy's default quantile, about as fast as the median.

    For two samples, two groups or pairs it is that of the first less that of the second. For one sample
    it is the quantile itself.

    Parameters
    ----------
    q : float
        From 0 to 1.

    Returns
    -------
    Quantile

    References
    ----------
    %(Hyndman 1996)s

    Examples
    --------
    >>> gp.two_sample_test([1, 2, 3, 4, 25], [1, 2, 3, 4, 5], statistic=gp.quantile(0.875)).statistic
    10.0
    """
    if not 0 <= checks.real(q, "q") <= 1:
        raise ValueError(f"q must lie between 0 and 1, not {q}")
    return Quantile(float(q))
