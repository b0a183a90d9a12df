"""The test of two or more groups, under any design."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuperm.arrangements.selections import relabellings
from gpuperm.backends.arrays import Array, widened
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.adjustment import Adjust
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import grouping
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.columns import Column
from gpuperm.pipeline.groups import check_statistic, described, of_equal_means, prepare
from gpuperm.pipeline.linear_model import LinearTest, Question
from gpuperm.pipeline.missing import Built, run_on_rows
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.rows import CLUSTER_MEANS, FLIPPED_CLUSTERS, Rows
from gpuperm.results.fields import Description
from gpuperm.results.result import Result
from gpuperm.statistics import summaries
from gpuperm.statistics.model import dummies
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.summaries import Chosen, Summary


@documented
def group_test(
    values: Any,
    groups: Any,
    *,
    statistic: Chosen = "studentized",
    order: Any = None,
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
    """Test whether the groups' means differ, or by another statistic their values, under any design.

    Parameters
    ----------
    values : array-like, (rows,) or (rows, ...)
    %(groups)s
    statistic : str, quantile(q), of_means(f) or callable
        For two groups, as in `two_sample_test`: first group less second. For more, "studentized" is
        an F that allows for unequal spreads, "mean" is the one-way F, "welch" is Welch's F and "rank"
        is the Kruskal-Wallis H, each within the design's strata. "friedman" ranks within strata, for
        any number of groups. A callable is ``f(*samples, axis)``.
    %(order)s
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, confidence_level, adjust, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Fischer 2024, Fisher 1935, Hall 1992, Phipson 2010, Westfall 1993, Winkler 2015)s

    Examples
    --------
    >>> sites = gp.strata(["a", "a", "a", "b", "b", "b"])
    >>> gp.group_test([5, 1, 2, 16, 11, 13], list("tcctcc"), order=["t", "c"], design=sites).statistic
    3.75
    """
    options = Options.of(locals())
    rows = Rows.of(options, summaries.read(values, "values", statistic, nan_policy), grouping.read(groups, order))
    labels = grouping.ordered(rows.columns[1], order)
    as_many = labels.values.max() > 1 or statistic == "friedman"
    check_statistic(statistic, as_many)
    rows = replace(rows, columns=[rows.columns[0], labels])
    return run_on_rows(options, rows, partial(_build, options, statistic, as_many))


def _build(options: Options, statistic: Chosen, as_many: bool, rows: Rows) -> Built:
    data, labels = rows.columns
    codes = grouping.ordered(labels).values
    description = rows.described(
        "Permutation test of groups",
        "the values do not depend on the group",
        grouping.contrast(labels),
        names=data.headers,
    )
    if statistic == "studentized" and rows.needs_flips(codes):
        return _with_clusters_flipping(rows, codes, as_many, description)
    is_over_rows = statistic == "studentized" or isinstance(statistic, Summary)
    if is_over_rows and (trading := rows.cluster_labels("groups", codes, always=True)):
        test = prepare(options, statistic, trading, [data], Sample.pooled, as_many=as_many)
        return test, described(description, statistic, trading)

    moves, codes, clusters = rows.group_moves(codes)
    if clusters:
        description = description.noting(CLUSTER_MEANS)
        if callable(statistic):
            data = replace(data, values=clusters.means(widened(data.matrix)).reshape(-1, *data.values.shape[1:]))
    layout = moves.layout

    def read(parts: Sequence[Array]) -> Sample:
        sample = Sample.pooled(parts)
        return (sample.means(clusters) if clusters else sample).take(layout.order)

    parts = [data.take(layout.order) if callable(statistic) else data]
    scheme = relabellings(moves, codes[layout.order])
    correlated = None if clusters else rows.correlated(layout)
    test = prepare(options, statistic, scheme, parts, read, as_many=as_many, correlated=correlated)
    description = replace(description, shows_null_mean=not layout.is_free)
    return replace(test, clusters=clusters), described(description, statistic, scheme)


def _with_clusters_flipping(rows: Rows, codes: np.ndarray, as_many: bool, description: Description) -> Built:
    indicators = Column("groups", dummies(codes).values)
    test = LinearTest(rows, Question([indicators], (), studentized=True, as_several=as_many, name="groups"))
    prepared = test.of(rows.columns[0], lambda y: test.term(y).as_difference())
    description = of_equal_means(description, np.bincount(codes), len(test.model.intercepts), "rows")
    return prepared, description.noting(FLIPPED_CLUSTERS.format("the group"))
