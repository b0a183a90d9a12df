"""The drop-ins against SciPy itself."""

from itertools import pairwise
from math import inf

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import gpuperm as gp

RNG = np.random.default_rng(0)
X, Y = RNG.exponential(size=(2, 24))
DESIGNS = {
    "none": None,
    "strata": gp.strata(np.arange(24) % 5),
    "clusters": gp.clusters(np.arange(24) % 8, strata=np.arange(24) % 2),
    "ragged": gp.clusters(np.arange(24) % 7),
}


def contrast(*samples, axis):
    return sum((i + 1) * sample.sum(axis) ** 2 for i, sample in enumerate(samples))


def interplay(*samples, axis):
    return sum((a * b**2).sum(axis) for a, b in pairwise(samples)) + samples[0][..., 0]


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize(
    ("kind", "shapes", "statistic"),
    [
        ("independent", [(3,), (4,)], contrast),
        ("independent", [(2, 2), (3, 1), (2, 2)], contrast),
        ("samples", [(5,)], interplay),
        ("samples", [(4, 2), (4, 2)], interplay),
        ("samples", [(3,), (3,), (3,)], interplay),
        ("pairings", [(4,)], interplay),
        ("pairings", [(3, 2), (3, 2), (3, 1)], interplay),
    ],
)
def test_exact_tests_agree(backend, kind, shapes, statistic, alternative):
    data = [RNG.normal(size=shape) for shape in shapes]
    options = {"permutation_type": kind, "alternative": alternative, "n_resamples": inf}
    ours, theirs = gp.permutation_test(data, statistic, **options), stats.permutation_test(data, statistic, **options)
    assert_allclose(ours.pvalue, theirs.pvalue)
    assert_allclose(ours.statistic, theirs.statistic)
    assert_allclose(np.sort(ours.null_distribution, axis=0), np.sort(theirs.null_distribution, axis=0), atol=1e-12)


@pytest.mark.parametrize("name", ["mean", "median"])
@pytest.mark.parametrize("kind", ["independent", "samples"])
def test_names_are_their_callables(name, kind):
    def own(x, y, axis):
        return getattr(np, name)(x, axis) - getattr(np, name)(y, axis)

    data, design = (np.c_[X, Y], np.c_[Y, X] + 1), gp.strata(np.arange(48 if kind == "independent" else 24) % 3)
    named, called = (gp.permutation_test(data, s, permutation_type=kind, design=design, rng=1) for s in (name, own))
    assert_allclose(named.null_distribution, called.null_distribution, atol=1e-12)
    assert_array_equal(named.pvalue, called.pvalue)


@pytest.mark.parametrize("method", ["percentile", "basic", "BCa"])
@pytest.mark.parametrize(
    ("data", "statistic", "paired"),
    [
        ((np.c_[X, Y],), np.mean, False),
        ((X,), np.std, False),
        ((X,), stats.skew, False),
        ((X, Y[:9]), lambda x, y, axis: x.mean(axis) / y.mean(axis), False),
        ((X, Y), lambda x, y: np.polyfit(x, y, 1), True),
    ],
)
def test_scipy_makes_the_same_interval_of_our_resamples(data, statistic, paired, method):
    options = {"method": method, "paired": paired, "confidence_level": 0.9}
    ours = gp.bootstrap(data, statistic, n_resamples=499, rng=1, **options)
    theirs = stats.bootstrap(data, statistic, n_resamples=0, bootstrap_result=ours, **options)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval)
    assert_allclose(ours.standard_error, theirs.standard_error)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("columns", [1, 5])
@pytest.mark.parametrize("function", [np.mean, np.median, np.var, np.std])
def test_tuned_statistics_are_their_callables(backend, function, columns, design):
    data, options = (X[:, None] ** np.arange(1, columns + 1),), {"design": DESIGNS[design], "n_resamples": 60, "rng": 1}
    tuned = gp.bootstrap(data, function, **options)
    called = gp.bootstrap(data, lambda x, axis: function(x, axis=axis), batch=7, **options)
    assert_allclose(tuned.bootstrap_distribution, called.bootstrap_distribution)
    assert_allclose(tuned.confidence_interval, called.confidence_interval)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("name", ["mean", "median"])
def test_tuned_differences(name, paired):
    location = getattr(np, name)
    tuned = gp.bootstrap((X, Y), name, paired=paired, rng=1)
    called = gp.bootstrap((X, Y), lambda x, y, axis: location(x, axis) - location(y, axis), paired=paired, rng=1)
    assert_allclose(tuned.confidence_interval, called.confidence_interval)


def test_strata_keep_their_places_and_clusters_stay_whole():
    rows = np.arange(24)

    def resampled(design):
        return gp.bootstrap(
            (rows,), lambda r: r, design=DESIGNS[design], method="percentile", n_resamples=200
        ).bootstrap_distribution.T

    assert (resampled("strata") % 5 == rows % 5).all()
    drawn = resampled("clusters")
    assert (drawn[:, 8:] == drawn[:, :-8] + 8).all()
    assert (drawn % 2 == rows % 2).all()


def test_draws_are_uniform():
    drawn = gp.bootstrap(
        (np.arange(3),), lambda r, axis: r @ [1, 3, 9], n_resamples=100_000, method="basic", rng=0
    ).bootstrap_distribution
    assert stats.chisquare(np.bincount(drawn.astype(int), minlength=27)).pvalue > 1e-3


@pytest.mark.parametrize("rng", [5, None])
def test_resuming_continues_the_stream(rng):
    first = gp.bootstrap((X,), np.mean, n_resamples=300, rng=5)
    resumed = gp.bootstrap((X,), np.mean, n_resamples=200, bootstrap_result=first, rng=rng)
    assert_allclose(
        resumed.bootstrap_distribution, gp.bootstrap((X,), np.mean, n_resamples=500, rng=5).bootstrap_distribution
    )


def test_a_degenerate_column_leaves_the_others_alone():
    with pytest.warns(stats.DegenerateDataWarning, match="2 of 3"):
        result = gp.bootstrap((np.c_[X, np.full(24, 0.1), np.arange(24) > 4],), np.median, rng=1)
    assert np.isnan(result.confidence_interval.low).tolist() == [False, True, True]
    assert result.confidence_interval.low[0] == gp.bootstrap((X,), np.median, rng=1).confidence_interval.low
    assert "degenerate" in str(result)


def test_monte_carlo_gets_scipys_draws_at_any_batch():
    def run(test, **options):
        rvs = np.random.default_rng(3).exponential
        return test((np.c_[X, Y], Y[:9, None]), (rvs, rvs), lambda x, y, axis: x.mean(axis) - y.mean(axis), **options)

    theirs = run(stats.monte_carlo_test)
    for batch in (None, 77):
        ours = run(gp.monte_carlo_test, batch=batch)
        assert_array_equal(ours.null_distribution, theirs.null_distribution)
        assert_allclose(ours.pvalue, theirs.pvalue)


def test_monte_carlo_on_the_gpu(cupy):
    results = [
        gp.monte_carlo_test(x, np.random.default_rng(3).exponential, lambda s, axis: s.mean(axis), n_resamples=99)
        for x in (cupy.asarray(X), X)
    ]
    assert [(r.backend, r.pvalue) for r in results] == [("cuda", results[1].pvalue), ("numpy", results[1].pvalue)]


def test_nan_and_infinite_statistics():
    assert np.isnan(gp.permutation_test(([1, np.nan, 3], [4, 5]), "mean").pvalue)
    assert np.isnan(gp.monte_carlo_test([1, np.nan], stats.norm.rvs, np.mean).pvalue)
    infinite = gp.permutation_test(([1, inf, 3], [4, 5]), lambda x, y: x.mean() - y.mean(), alternative="greater")
    assert infinite.pvalue == approx(6 / 10)


def test_numpys_global_seed_governs_as_in_scipy():
    def run():
        np.random.seed(0)  # noqa: NPY002
        return gp.bootstrap((X,), np.mean).confidence_interval

    assert run() == run()


@pytest.mark.parametrize(
    "options",
    [
        {"axis": 1.5},
        {"axis": 3},
        {"batch": 0},
        {"n_resamples": -1},
        {"alternative": "up"},
        {"vectorized": 2},
        {"rng": "fish"},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["permutation_test", "bootstrap"])
def test_bad_arguments_raise_what_scipy_raises(name, options):
    with pytest.raises((ValueError, TypeError, IndexError)) as theirs:
        getattr(stats, name)((X, Y), contrast, **options)
    with pytest.raises(theirs.type):
        getattr(gp, name)((X, Y), contrast, **options)


def test_a_design_follows_the_pandas_index():
    frame = pd.DataFrame({"y": X + 100 * (np.arange(24) < 12), "site": np.arange(24) < 12, "arm": np.arange(24) % 2})
    design, shuffled = gp.strata(frame.site), frame.y.sample(frac=1, random_state=0)
    assert gp.bootstrap((shuffled,), np.mean, design=design).standard_error < 1
    arms = [frame.y[frame.arm == arm] for arm in (0, 1)]
    assert gp.permutation_test(arms, "mean", design=design).null_distribution.std() < 1
    with pytest.raises(ValueError, match="pandas index"):
        gp.bootstrap((shuffled.set_axis(shuffled.index + 1),), np.mean, design=design)


def test_whole_data_do_not_round_the_null():
    ours, theirs = (
        test(np.uint8([1, 2, 3]), np.random.default_rng(1).normal, np.min, n_resamples=9).null_distribution
        for test in (gp.monte_carlo_test, stats.monte_carlo_test)
    )
    assert_array_equal(ours, theirs)


def test_a_scipy_result_is_bootstrapped_whole_but_tested_by_its_statistic():
    options = {"paired": True, "method": "basic", "n_resamples": 20}
    assert gp.bootstrap((X, Y), stats.ttest_ind, **options).bootstrap_distribution.shape == (2, 20)
    assert gp.two_sample_test(X, Y, statistic=stats.ttest_ind).statistic == approx(stats.ttest_ind(X, Y).statistic)
