"""Statistics that sum one sample up, so that two samples have a difference: `quantile` and `of_means`."""

from functools import partial
from typing import Any, TypeAlias

from gpuperm.backends.arrays import Array
from gpuperm.inputs import outcomes
from gpuperm.inputs.columns import Column
from gpuperm.inputs.outcomes import StatisticName
from gpuperm.statistics import user
from gpuperm.statistics.of_means import OfMeans
from gpuperm.statistics.quantile import Quantile

Summary: TypeAlias = Quantile | OfMeans
Chosen: TypeAlias = StatisticName | Summary
"""What the tests of groups and pairs take for `statistic`."""


def read(data: Any, name: str, statistic: Chosen, nan_policy: str) -> Column:
    """An outcome argument. For `of_means` its columns are the function's arguments, and make one outcome."""
    if isinstance(statistic, OfMeans) and not isinstance(data, Column):
        return statistic.arguments_of(
            outcomes.read(statistic.named_columns(data), name, statistic.function, nan_policy)
        )
    return outcomes.read(data, name, statistic, nan_policy)


def as_function(summary: Summary, n_samples: int) -> user.Function:
    """Of one sample, or of the first of two less that of the second. `of_means` takes samples as observed only."""
    if n_samples > 2:
        raise ValueError(f"{summary.name} is a statistic of one sample or of two, but there are {n_samples}")
    return user.Function(
        partial(_reduced, summary), True, summary.name if n_samples == 1 else f"difference in {summary.name}"
    )


def _reduced(summary: Summary, *samples: Array, axis: int) -> Array:
    if isinstance(summary, Quantile):
        first, *second = (summary.of(sample, axis) for sample in samples)
    else:
        first, *second = (summary.at(sample.mean(axis=axis).reshape(-1, 1))[0] for sample in samples)
    return first - second[0] if second else first
