"""What the tests of groups share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.relabellings import Relabellings
from gpuperm.backends.arrays import Array, beside, module_of, moved_to
from gpuperm.inputs import outcomes
from gpuperm.inputs.columns import Column
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.results.fields import Description
from gpuperm.statistics import many_groups, order, two_groups, user
from gpuperm.statistics.of_means import OfMeans
from gpuperm.statistics.quantile import Quantile
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.studentized import choice
from gpuperm.statistics.summaries import Chosen, Summary

SMALL_GROUP = 8
"""With fewer rows or clusters in a group, no statistic holds its level when the spreads differ."""


def check_statistic(statistic: Chosen, as_many: bool) -> None:
    if isinstance(statistic, Summary):
        if as_many:
            raise ValueError(f"the {statistic.name} compares two groups; for more, see pairwise")
    elif as_many:
        outcomes.check_statistic(statistic, ("studentized", *many_groups.STATISTICS), " for three or more groups")
    else:
        outcomes.check_statistic(statistic, ("studentized", *two_groups.STATISTICS))


def prepare(
    options: Options,
    statistic: Chosen,
    scheme: Relabellings | ClusterLabels,
    parts: list[Column],
    read: Callable[[Sequence[Array]], Sample],
    *,
    as_many: bool = False,
    correlated: Partition | None = None,
) -> PreparedTest:
    """`read` makes the parts into a sample, by position. A user's function gets the parts as they are."""
    labels = scheme.labels.codes if isinstance(scheme, ClusterLabels) else scheme.labels
    has_interval = not as_many and statistic in ("studentized", "mean", "t", "welch")
    direction = (labels == 0) * 1.0 if has_interval else None
    if statistic == "studentized":
        return PreparedTest.built_in(scheme, choice.for_groups(scheme, correlated, as_many), parts, read, direction)
    if isinstance(statistic, OfMeans):
        return _of_means(statistic, scheme, parts)
    if isinstance(statistic, Quantile):
        difference: Any = order.quantile_of_clusters if isinstance(scheme, ClusterLabels) else order.quantile_difference
        return PreparedTest.built_in(scheme, partial(difference, scheme=scheme, quantile=statistic), parts, read)
    assert isinstance(scheme, Relabellings)
    if callable(statistic):
        arrays = outcomes.for_users(*parts)
        pooled = module_of(arrays[0]).concatenate(arrays, axis=-1)
        return for_function(options, scheme, user.Function.of(statistic), pooled)
    build = partial((many_groups if as_many else two_groups).STATISTICS[statistic], scheme=scheme)
    if statistic == "ks":
        build = partial(build, alternative=options.alternative)
    return PreparedTest.built_in(scheme, build, parts, read, direction)


def _of_means(metric: OfMeans, scheme: Relabellings | ClusterLabels, parts: list[Column]) -> PreparedTest:
    def statistic(samples: list[Array]) -> Statistic:
        pooled = module_of(samples[0]).concatenate(samples)
        in_order = pooled if isinstance(scheme, ClusterLabels) else pooled[beside(pooled, scheme.layout.order)]
        return metric.for_groups(in_order, scheme)

    return PreparedTest.of_all_columns(scheme, statistic, parts)


def described(description: Description, statistic: Chosen, scheme: Relabellings | ClusterLabels) -> Description:
    """With the null in the statistic's own terms."""
    if callable(statistic):
        return replace(description, contrast=description.contrast.replace(" - ", ", "))
    if statistic != "studentized":
        return description
    units = scheme.inner if isinstance(scheme, ClusterLabels) else scheme
    kind = "rows" if units is scheme else "clusters"
    return of_equal_means(description, units.groups.sizes, len(units.layout.orbits), kind)


def of_equal_means(description: Description, sizes: np.ndarray, n_strata: int, kind: str) -> Description:
    """For the default statistic, on groups of so many rows or clusters."""
    within = " within strata, on average" * (n_strata > 1)
    description = replace(description, hypothesis=f"the means are equal{within}", shows_null_mean=False)
    if sizes.min() >= SMALL_GROUP:
        return description
    return description.noting(
        f"a group has fewer than {SMALL_GROUP} {kind}, so p can be too small if the spreads differ"
    )


def for_function(
    options: Options, scheme: Relabellings, function: user.Function, pooled: Array, looped: int = 0
) -> PreparedTest:
    """`pooled` has its observations last, by position."""
    xp = module_of(pooled)
    in_row_order = scheme.layout.position_of
    members = (in_row_order[scheme.labels[in_row_order] == group] for group in range(len(scheme.groups)))
    samples = [pooled.take(moved_to(xp, rows), axis=-1) for rows in members]
    return PreparedTest.users(options.settings, scheme, function, samples, partial(user.regrouped, pooled), looped)
