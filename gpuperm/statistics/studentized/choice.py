"""Which studentized statistic suits a design. Each function gives one that prepares any outcomes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.permutations import Permutations
from gpuperm.arrangements.relabellings import Relabellings
from gpuperm.arrangements.scheme import Scheme
from gpuperm.layouts.partition import Partition
from gpuperm.statistics import correlation
from gpuperm.statistics import many_groups as plain_many
from gpuperm.statistics import two_groups as plain_two
from gpuperm.statistics.intercepts import Intercepts
from gpuperm.statistics.model import Model, NoFreedomError, dummies
from gpuperm.statistics.moving_x import MovingX
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.studentized import clusters, many_groups, rows, two_groups
from gpuperm.statistics.studentized.sandwich import Sandwich
from gpuperm.statistics.studentized.terms import Term

Prepare = Callable[[Sample], Statistic]


def for_model(x: Sample, model: Model, scheme: Scheme, correlated: Partition | None) -> Callable[..., Term]:
    """`correlated` are clusters within which x varies, or whose signs flip. The result also takes `signs`."""
    if isinstance(scheme, ClusterLabels):
        return partial(clusters.statistic, x=MovingX(x, model, scheme))
    return partial(rows.statistic, sandwich=Sandwich(model, correlated), scheme=scheme)


def for_groups(scheme: Relabellings | ClusterLabels, correlated: Partition | None, as_many: bool) -> Prepare:
    """`as_many` gives an F, even if only two groups are left."""
    if isinstance(scheme, ClusterLabels):
        x = dummies(scheme.labels.codes)
        term = for_model(x, Model(x, None, Intercepts(scheme.row_strata), as_several=as_many), scheme, None)
        return lambda y: term(y).as_difference()
    if scheme.layout.is_flat and not as_many:
        return partial(two_groups.difference, scheme=scheme)
    if scheme.layout.is_free:
        return partial(many_groups.brown_forsythe, scheme=scheme)
    x = dummies(scheme.labels)
    try:
        term = for_model(x, Model(x, None, Intercepts(scheme.layout.orbits), as_several=as_many), scheme, correlated)
    except NoFreedomError:  # there is no spread to allow for
        return partial(plain_many.one_way_f if as_many else plain_two.mean, scheme=scheme)

    def prepare(y: Sample) -> Statistic:
        statistic = term(y).as_difference()
        return replace(statistic, cost=statistic.cost + scheme.moves.cost)  # it needs whole permutations

    return prepare


def for_correlation(x: Sample, scheme: Permutations | ClusterLabels, correlated: Partition | None) -> Prepare:
    if isinstance(scheme, ClusterLabels):
        strata = scheme.row_strata
    else:
        strata = scheme.layout.orbits
        if len(x) < len(strata) + 2 or not x.scaled(strata).varies.all():  # there is no spread to allow for
            return correlation.pearson(x, scheme.layout)
    term = for_model(x, Model(x, None, Intercepts(strata)), scheme, correlated)
    return lambda y: term(y).as_correlation()
