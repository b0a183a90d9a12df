"""The default statistics against their definitions, written out for one data set at a time."""

from itertools import combinations, permutations

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from statsmodels.stats.oneway import anova_oneway

import gpuperm as gp
from gpuperm.backends.stream import Stream, key_of
from tests import definition
from tests.test_distances import distance_correlation, distances, kernel_distances
from tests.test_exact import TENTHS, UNITS
from tests.test_statistics import COUNT, RUN, check, moves, regroupings

RNG = np.random.default_rng(0)
Y = RNG.lognormal(size=(60, 7))
STRATUM = RNG.integers(3, size=60)
CLUSTER = RNG.permutation(np.arange(7).repeat([2, 15, 7, 1, 20, 9, 6]))
widths = pytest.mark.parametrize("columns", [1, 7])


def indicators(codes):
    return np.eye(np.max(codes) + 1)[np.asarray(codes, dtype=int)]


def hat(model):
    return model @ np.linalg.pinv(model)


def floor_share(weights, values):
    return min(
        0.5, stats.moment(values, 4, center=0) / np.mean(values**2) ** 2 * np.sum(weights**4) / np.sum(weights**2) ** 2
    )


def hall(effect, variance, third):
    t, skew = effect / variance**0.5, third / variance**1.5
    skew = -0.5 / t if skew * t < -0.5 else skew
    return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6


def two_group_moments(y, first, strata):
    """The estimator and its residuals as matrices, so that HC2 needs no algebra."""
    centring = np.eye(len(y)) - hat(indicators(strata))
    weights = np.array(
        [np.mean(strata == s) / np.sum((strata == s) & (first == f)) for s, f in zip(strata, first, strict=True)]
    )
    weights *= np.where(first, 1, -1)
    leaving = centring - np.outer(centring @ first, weights)
    null_variance = sum(np.sum(weights[strata == s] ** 2) * y[strata == s].var(ddof=1) for s in np.unique(strata))
    variance = weights**2 @ ((leaving @ y) ** 2 / (leaving**2).sum(axis=1))
    return (
        weights @ y,
        max(variance, floor_share(weights, centring @ y) * null_variance),
        weights**3 @ (leaving @ y) ** 3,
    )


def check_through_the_observed_map(result, moments):
    """`moments` is [arrangement, outcome, 3], with the data as observed first."""
    moments = np.array(moments)
    assert np.ravel(result.statistic) == approx(moments[0, :, 0])
    assert np.ravel(result.standardized) == approx([hall(*own) for own in moments[0]])
    for null, resample in zip(result.null_distribution.reshape(COUNT, -1), moments[1:], strict=True):
        mapped = [hall(effect, *observed[1:]) for effect, observed in zip(null, moments[0], strict=True)]
        assert mapped == approx([hall(*own) for own in resample])


@widths
@pytest.mark.parametrize("stratified", [False, True])
def test_two_groups(backend, stratified, columns):
    y, labels, strata = Y[:, :columns], np.arange(60) % 4 > 0, STRATUM * stratified
    result = gp.group_test(y, labels, design=gp.strata(strata), **RUN)
    groupings = regroupings(labels, gp.strata(strata), strata)
    check_through_the_observed_map(result, [[two_group_moments(c, ~g, strata) for c in y.T] for g in groupings])


def test_one_stratum_has_welchs_variance():
    x, y = np.array([1, 2, 4, 6, 7.0] * 9), np.array([0, 1, 2.0] * 9)  # without skew
    assert gp.two_sample_test(x - 2, y, **RUN).standardized == approx(stats.ttest_ind(x - 2, y, equal_var=False)[0])


def test_strata_that_lack_a_group_count_for_nothing():
    y, labels, strata = Y[:14, 0], np.r_[np.arange(10) % 3 == 0, [True] * 4], np.arange(14) // 5
    found, expected = (gp.group_test(y[:n], labels[:n], design=gp.strata(strata[:n])) for n in (14, 10))
    assert (found.statistic, found.standardized, found.pvalue) == approx(
        (expected.statistic, expected.standardized, expected.pvalue)
    )


@widths
def test_pairs(backend, columns):
    def moments(d):
        variance = max(d.var(ddof=1), floor_share(np.ones(60), d) * np.mean(d**2)) / 60
        return d.mean(), variance, stats.moment(d, 3) / 60**2

    signs = 1 - 2 * (definition.keys(Stream(key_of(7), 0, COUNT), 60) >> np.uint64(63)).astype(int)
    d = Y[:, :columns] - 1.4
    check_through_the_observed_map(gp.paired_test(d, **RUN), [[moments(s * c) for c in d.T] for s in [1, *signs]])


def test_pairs_in_clusters_are_their_totals():
    d = Y[:, 0] - 1.4
    result, totals = gp.paired_test(d, design=gp.clusters(CLUSTER)), gp.paired_test(np.bincount(CLUSTER, d))
    assert (result.estimate, result.standardized, result.pvalue) == approx(
        (d.mean(), totals.standardized, totals.pvalue)
    )


def robust_f(products, x, reduced, clusters=None, squares=None, floor=None):
    """`products` is y y', or the Gower-centred matrix."""
    full = hat(np.c_[x, reduced])
    term, leaving = full - hat(reduced), np.eye(len(full)) - full
    residuals = leaving @ products @ leaving
    kept, explained = leaving.diagonal(), np.sum(term * products)
    centring = np.eye(len(full)) - hat(reduced)
    squares = (centring @ products @ centring).diagonal() if squares is None else squares
    share = floor_share(np.sqrt(np.abs(term.diagonal())), np.sqrt(np.abs(squares)))
    floor = share * np.trace(term) * (squares.sum() - explained) / kept.sum() if floor is None else floor
    if clusters is not None:
        return explained / max(np.sum(term * residuals * (clusters == clusters[:, None])), floor)
    variances = np.where(kept > 1e-9, residuals.diagonal() / np.maximum(kept, 1e-9), np.trace(residuals) / kept.sum())
    return explained / max(term.diagonal() @ variances, floor)


@widths
@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("sizes", [(10, 20, 30), (1, 9, 20, 30)])
def test_many_groups_and_permanova(backend, sizes, stratified, columns):
    y, labels, strata = Y[:, :columns], np.arange(len(sizes)).repeat(sizes), STRATUM * stratified
    options = {"design": gp.strata(strata), **RUN}
    models = [(indicators(g), indicators(strata)) for g in regroupings(labels, options["design"], strata)]
    check(gp.group_test(y, labels, **options), [[robust_f(np.outer(c, c), *model) for c in y.T] for model in models])
    check(gp.permanova(y, labels, metric="euclidean", **options), [robust_f(y @ y.T, *model) for model in models])


def test_the_robust_f_is_brown_and_forsythes_but_plain_for_two_values():
    labels, y = np.arange(3).repeat([10, 20, 30]), np.c_[Y[:, 0], Y[:, 1] > 1]
    expected = [anova_oneway(c, labels, use_var=kind).statistic for c, kind in zip(y.T, ("bf", "equal"), strict=True)]
    assert gp.group_test(y, labels, **RUN).statistic == approx(expected)


@widths
@pytest.mark.parametrize("tested", [1, 2])
@pytest.mark.parametrize("kind", ["simple", "strata", "many levels", "clusters"])
def test_regression(backend, kind, tested, columns):
    (x, z), y, clusters = np.split(np.random.default_rng(1).normal(size=(60, 3)), [2], axis=1), Y[:, :columns], None
    x, covariates, design, reduced = x[:, :tested], None, None, np.ones((60, 1))
    if kind == "strata":
        covariates, design, reduced = z, gp.strata(STRATUM), np.c_[z, indicators(STRATUM)]
    elif kind == "many levels":
        covariates, reduced = (
            [z[:, 0], np.char.add("id", (np.arange(60) % 20).astype(str))],
            np.c_[z, indicators(np.arange(60) % 20)],
        )
    elif kind == "clusters":
        clusters = np.arange(60) // 3
        design, reduced = gp.clusters(clusters), indicators(np.arange(60) % 3)

    def statistic(column):
        if tested > 1:
            return robust_f(np.outer(column, column), x, reduced, clusters, column**2)
        sandwich = {"groups": clusters, "use_correction": False}
        return (
            sm.OLS(column, np.c_[x, reduced])
            .fit(*(("pinv", "HC3") if clusters is None else ("pinv", "cluster", sandwich)))
            .tvalues[0]
        )

    def floored(column, t):
        weights = x[:, 0] - hat(reduced) @ x[:, 0]
        floor = floor_share(weights, column) * (column @ column) / (60 - np.linalg.matrix_rank(reduced))
        return (
            t if tested > 1 else np.sign(t) * min(abs(t), abs(weights @ column) / np.sqrt(floor * (weights @ weights)))
        )

    residuals = y - hat(reduced) @ y
    result = gp.regression_test(y, x, covariates, design=design, permute="residuals", alternative="greater", **RUN)
    check(result, [[floored(c[p], statistic(c[p])) for c in residuals.T] for p in moves(design, 60)])
    if tested == 1 and kind == "simple":
        r = gp.correlation_test(x, y, alternative="greater", **RUN)
        assert r.statistic == approx(np.corrcoef(x.T, y.T)[0, 1:])
        assert r.null_distribution / r.statistic == approx(result.null_distribution / result.statistic)


def assignments(by_cluster, strata):
    """Every distinct way to deal the clusters' values within strata, by row. The observed one is first."""
    orders = (p for p in permutations(range(len(strata))) if (strata[list(p)] == strata).all())
    return [np.array(dealt)[CLUSTER] for dealt in dict.fromkeys(tuple(by_cluster[list(p)]) for p in orders)]


def check_exact(result, expected):
    expected = np.reshape(expected, (len(expected), -1))
    assert np.ravel(result.statistic) == approx(expected[0])
    assert np.sort(result.null_distribution.reshape(expected.shape), axis=0) == approx(np.sort(expected, axis=0))


@widths
@pytest.mark.parametrize("covariates", [None, Y[:, 5:]], ids=["plain", "covariates"])
@pytest.mark.parametrize("labels", [[0, 1, 1, 0, 1, 0, 1], [0, 1, 2, 0, 1, 2, 2]])
def test_clusters_trade_x(backend, labels, covariates, columns):
    y, strata, labels = np.sqrt(Y[:, ::-1] + Y)[:, :columns], np.arange(7) // 4, np.array(labels)
    reduced = np.c_[indicators(strata[CLUSTER]), np.empty((60, 0)) if covariates is None else covariates]
    residuals = y - hat(reduced) @ y

    leverages = (hat(np.c_[indicators(labels), indicators(strata)]) - hat(indicators(strata))).diagonal()

    def f_of(e, g, signed=False):
        totals = np.linalg.norm(indicators(CLUSTER).T @ e, axis=1)
        floor = floor_share(np.sqrt(leverages), totals) * (totals @ totals) / 60 * 7 / 5 * labels.max()
        left = 1 - np.sum((hat(np.c_[indicators(g), reduced]) @ e) ** 2) / np.sum(e**2)
        return robust_f(e @ e.T, indicators(g), reduced, CLUSTER, floor=floor * (1 if signed else left))

    def statistic(e, g):
        return f_of(e[:, None], g) if labels.max() > 1 else np.sign(g @ e) * np.sqrt(f_of(e[:, None], g, signed=True))

    design = gp.clusters(CLUSTER, strata[CLUSTER])
    expected = [[statistic(e, g) for e in residuals.T] for g in assignments(labels, strata)]
    result = gp.regression_test(y, np.array(list("abc"))[labels[CLUSTER]], covariates, design=design)
    check_exact(result, expected)
    if labels.max() == 1:
        assert result.estimate == approx(np.linalg.lstsq(np.c_[labels[CLUSTER], reduced], y)[0][0])
    if covariates is None:
        groups = gp.group_test(y, -labels[CLUSTER], design=design)
        assert (groups.pvalue, groups.standardized) == (approx(result.pvalue), approx(result.standardized))
        check_exact(
            gp.permanova(y, labels[CLUSTER], metric="euclidean", design=design),
            [f_of(residuals, g) for g in assignments(labels, strata)],
        )


def test_unequal_clusters_trade_labels_in_every_test(backend):
    labels, y, d = np.array([0, 1, 1, 0, 5, 0, 1]), Y[:, 0].round(1), distances(Y[:, :3])
    design, dealt = gp.clusters(CLUSTER, (CLUSTER > 3)), assignments(labels, np.arange(7) // 4)
    graph = 1.0 * (d < 1.5)

    def energy(g):
        groups = [g == label for label in np.unique(g)]
        return sum(
            (2 * d[a][:, b].mean() - d[a][:, a].mean() - d[b][:, b].mean()) / (1 / a.sum() + 1 / b.sum())
            for a, b in combinations(groups, 2)
        )

    def free(test, *data, **options):
        return lambda g: test(*data, g, n_resamples=1, backend="numpy", **options).statistic

    for call, statistic in [
        (lambda g, **o: gp.energy_test(Y[:, :3], g, **o), energy),
        *(
            (lambda g, options=options, call=call, **o: call[0](call[1], g, **options, **o), free(*call, **options))
            for call, options in [
                ((gp.permanova, Y), {"metric": "braycurtis", "statistic": "classical"}),
                ((gp.assortativity_test, graph), {"statistic": "numeric"}),
                ((gp.assortativity_test, graph), {"statistic": "categorical"}),
            ]
        ),
        (lambda g, **o: gp.independence_test(Y[:, :3], g, **o), lambda g: distance_correlation(d, distances(g), False)),
        (
            lambda g, **o: gp.independence_test(g, Y[:, :3], bias=True, **o),
            lambda g: distance_correlation(d, distances(g), True),
        ),
        (
            lambda g, **o: gp.independence_test(Y[:, :3], np.char.add("g", g.astype(str)), statistic="hsic", **o),
            lambda g: distance_correlation(kernel_distances(d), 1.0 * (g != g[:, None]), False),
        ),
        *(
            (lambda g, name=name, **o: gp.correlation_test(g, y, statistic=name, **o), lambda g, f=f: f(g, y)[0])
            for name, f in {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}.items()
        ),
        (
            lambda g, **o: gp.correlation_test(g, y, statistic=lambda a, b, axis: (a * b).sum(axis), **o),
            lambda g: g @ y,
        ),
    ]:
        check_exact(call(dealt[0], design=design), [statistic(g) for g in dealt])

    rows = np.argsort(dealt[0], kind="stable")
    samples = [y[dealt[0] == label] for label in (0, 1, 5)]
    result = gp.permutation_test(
        samples, lambda a, b, c: a.sum() - c.sum(), design=gp.clusters(CLUSTER[rows], CLUSTER[rows] > 3)
    )
    check_exact(result, [y[g == 0].sum() - y[g == 5].sum() for g in dealt])


def test_permanova_of_equal_groups_is_the_classical_one():
    found, expected = (
        gp.permanova(squareform(pdist(Y, "braycurtis")), np.arange(60) % 4, metric="precomputed", statistic=name, **RUN)
        for name in ("studentized", "classical")
    )
    assert np.r_[found.null_distribution, found.r_squared] == approx(
        np.r_[expected.null_distribution, expected.r_squared]
    )


@given(st.lists(st.tuples(TENTHS, TENTHS), min_size=5, max_size=6), UNITS, st.permutations(range(6)))
def test_units_and_row_order_change_no_exact_pvalue(pairs, units, rows):
    x, y = np.transpose(pairs)
    rows = [row for row in rows if row < len(x)]

    def pvalues(x, y, place):
        strata, clusters = gp.strata(place % 2), gp.clusters(np.minimum(place, 3))
        results = [gp.group_test(y, place < 2), gp.group_test(y, place < 3, design=strata), gp.paired_test(x, y)]
        results += [
            gp.group_test(y, place % 3),
            gp.correlation_test(x, y),
            gp.group_test(y, place < 2, design=clusters),
        ]
        return [result.pvalue for result in [*results, gp.permanova(y, place < 2, metric="euclidean")]]

    place = np.arange(len(x))
    assert pvalues(units(x)[rows], units(y)[rows], place[rows]) == approx(pvalues(x, y, place))


@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_the_null_distribution_gives_the_count_despite_ties(alternative):
    x, y, sign = [1, 2, 2, 5, 3], [0, 1, 2, 2, 1], 1 if alternative == "greater" else -1
    for test in (gp.two_sample_test, gp.paired_test, gp.correlation_test):
        result = test(np.divide(x, 10), np.divide(y, 10), alternative=alternative)
        assert (sign * result.null_distribution >= sign * result.statistic).sum() == result.n_extreme


@pytest.mark.parametrize(
    "call",
    [
        lambda y, first, **o: gp.group_test(y, ~first, **o),
        lambda y, first, **o: gp.group_test(y, ~first, design=gp.strata(STRATUM), **o),
        lambda y, first, **o: gp.group_test(y, ~first, design=gp.clusters(np.arange(60) // 2 * 10 % 29), **o),
        lambda y, first, **o: gp.regression_test(y, first, Y[:, 1], **o),
        lambda y, first, **o: gp.regression_test(y, first, Y[:, 1], design=gp.clusters(np.arange(60) // 2), **o),
        lambda y, first, **o: gp.paired_test(y[first], **o),
    ],
)
def test_the_interval_inverts_the_very_test(backend, call):
    first, options = (np.arange(60) // 2 % 29) % 3 == 0, {"n_resamples": 199, "rng": 1}
    low, high = call(Y[:, 0], first, confidence_level=0.9, **options).confidence_interval
    for shift, rejected in [(low - 1e-6, True), (low + 1e-6, False), (high - 1e-6, False), (high + 1e-6, True)]:
        assert (call(Y[:, 0] - shift * first, first, **options).pvalue <= 0.1) == rejected


def test_a_doubled_family_keeps_each_tails_maximum(backend):
    y = Y - 1.2 + np.outer(np.arange(60) < 9, np.arange(7) - 3) / 2
    options = {"n_resamples": 199, "rng": 1}
    single, stepwise = (gp.two_sample_test(y[:9], y[9:], adjust=adjust, **options) for adjust in ("max-t", "step-down"))
    sides = [gp.two_sample_test(y[:9], y[9:], alternative=side, **options) for side in ("less", "greater")]
    assert single.pvalue_adjusted == approx(np.minimum(2 * np.minimum(*(side.pvalue_adjusted for side in sides)), 1))
    assert single.null_maximum == approx(np.maximum(*(side.null_maximum for side in sides)))
    assert (single.pvalue <= stepwise.pvalue_adjusted).all()
    assert (stepwise.pvalue_adjusted <= single.pvalue_adjusted).all()
    assert (stepwise.pvalue_adjusted < single.pvalue_adjusted).any()


@pytest.mark.parametrize("statistic", ["mean", "rank", "median", lambda x, y, axis: x.max(axis) / y.max(axis)])
def test_the_maximum_of_a_statistic_as_it_is(statistic):
    y = Y * np.arange(1, 8)
    result = gp.two_sample_test(y[:20], y[20:], statistic=statistic, adjust="max", alternative="greater", **RUN)
    assert result.null_maximum == approx(result.null_distribution.max(axis=1))
    assert result.standardized == approx(result.statistic)
    assert result.pvalue_adjusted == approx(
        (1 + (result.null_maximum[:, None] >= result.statistic).sum(0)) / (COUNT + 1)
    )


def test_estimates_are_of_the_effect_within_strata():
    site, treated = np.arange(40) // 20, np.r_[np.arange(20) < 16, np.arange(20) < 4]
    y, options = 10 * site + treated + Y[:40, 0] / 100, {"design": gp.strata(site), **RUN}
    for statistic in ("studentized", "mean", "t", "welch", "median"):
        assert gp.group_test(y, ~treated, statistic=statistic, **options).estimate == approx(1, abs=0.02)
    for statistic in ("studentized", "pearson"):
        assert gp.correlation_test(treated, y, statistic=statistic, **options).estimate > 0.99
    assert "the means are equal within strata" in str(gp.group_test(y, treated, **options))
    assert "fewer than 8 rows" in str(gp.two_sample_test(y[:7], y[7:], **RUN))


def test_small_groups_of_zeros_hide_no_clear_effect():
    labels = np.arange(3).repeat([8, 8, 100])
    counts = np.random.default_rng(0).poisson(np.where(labels == 0, 1.3, 0.1)[:, None], (116, 200))
    plain, default = (
        gp.group_test(counts, labels, statistic=name, n_resamples=999, rng=1) for name in ("mean", "studentized")
    )
    assert (default.pvalue[plain.pvalue <= 0.002] > 0.05).mean() < 0.05


@pytest.mark.parametrize("count", [4, 19])
def test_effects_that_differ_between_a_few_clusters(count):
    rng, cluster, treated = np.random.default_rng(0), np.arange(count * 20) // 20, np.arange(count * 20) % 2
    y = rng.normal(size=(count, 600))[cluster] * treated[:, None] + rng.normal(size=(count * 20, 600)) / 2
    result = gp.group_test(y, treated, design=gp.clusters(cluster, within=True), n_resamples=199, rng=1)
    assert 0.02 < np.mean(result.pvalue <= 0.05) < 0.09
