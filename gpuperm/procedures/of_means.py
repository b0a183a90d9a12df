"""A function of column means, as a statistic."""

from collections.abc import Callable
from typing import Any

from gpuperm.docstrings import documented
from gpuperm.statistics.of_means import OfMeans


@documented
def of_means(function: Callable[..., Any]) -> OfMeans:
    """For `statistic`: a function of the columns' means, such as a ratio, F1 or BLEU. It costs little more than a mean.

    For two samples, two groups or pairs it is f(first) - f(second). For one sample it is f itself.

    Parameters
    ----------
    function : callable
        It takes one argument for each column of the (rows, columns) data: by name if a frame has its arguments'
        names, and otherwise in order. Each is an array with a mean for every resample, on a GPU too, so write it
        with arithmetic and NumPy's ufuncs. Several threads may call it at once.

    Returns
    -------
    OfMeans

    References
    ----------
    %(Efron 1993)s

    Examples
    --------
    >>> rate = gp.of_means(lambda clicks, views: clicks / views)
    >>> gp.two_sample_test([[3, 4], [1, 4]], [[1, 6], [1, 2]], statistic=rate).statistic
    0.25
    """
    if not callable(function):
        raise TypeError(f"of_means takes a function of the columns' means, not {function!r}")
    return OfMeans(function)
