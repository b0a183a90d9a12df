"""`of_means` and `quantile` give what their plain functions give."""

import operator
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import gpuperm as gp

RNG = np.random.default_rng(0)
X, Y = RNG.integers(1, 9, (2, 18, 2)) / 10
CLUSTER = np.repeat(np.arange(8), [2, 4, 1, 2, 5, 1, 1, 2])
RUN = {"n_resamples": 99, "rng": 1}


def rate(clicks, views):
    return np.log(clicks / views)


def plain_rate(sample, axis):
    return rate(*np.moveaxis(sample.mean(axis), -1, 0))


SUMMARIES = {
    "rate": (gp.of_means(rate), plain_rate, slice(None)),
    **{str(q): (gp.quantile(q), lambda sample, axis, q=q: np.quantile(sample, q, axis), 0) for q in (0, 0.3, 0.9)},
    "many": (gp.quantile(0.75), lambda sample, axis: np.quantile(sample, 0.75, axis), slice(None)),
}
TESTS = {
    "two samples": gp.two_sample_test,
    "strata": lambda x, y, **o: gp.group_test(x, np.arange(18) % 3 > 0, design=gp.strata(np.arange(18) // 7), **o),
    "pairs": gp.paired_test,
    "clustered pairs": partial(gp.paired_test, design=gp.clusters(CLUSTER)),
}


def difference(plain):
    return lambda x, y, axis: plain(x, axis) - plain(y, axis)


@pytest.mark.parametrize("summary", SUMMARIES)
@pytest.mark.parametrize("test", TESTS)
def test_tests(backend, test, summary):
    fast, plain, columns = SUMMARIES[summary]
    run = partial(TESTS[test], X[:, columns], Y[:, columns], two_sided="doubled", **RUN)
    result, expected = run(statistic=fast), run(statistic=difference(plain), backend="numpy")
    assert_allclose(result.statistic, expected.statistic, atol=1e-12)
    assert_allclose(result.null_distribution, expected.null_distribution, atol=1e-12)
    assert_allclose(result.pvalue, expected.pvalue)


@pytest.mark.parametrize("summary", ["rate", "0.3", "0.9"])
def test_ragged_clusters_trade_labels_and_the_summary_is_over_rows(backend, summary):
    fast, plain, columns = SUMMARIES[summary]
    values = X[:, columns]
    result = gp.group_test(values, CLUSTER > 2, statistic=fast, design=gp.clusters(CLUSTER))
    firsts = [np.isin(CLUSTER, (a, b, c)) for a in range(8) for b in range(a) for c in range(b)]
    null = np.array([difference(plain)(values[first].T, values[~first].T, -1) for first in firsts])
    assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-12)
    assert result.pvalue == approx(min(2 * min(np.mean(null >= null[0] - 1e-9), np.mean(null <= null[0] + 1e-9)), 1))
    dropin = gp.permutation_test((values[:7], values[7:]), fast, design=gp.clusters(CLUSTER))
    assert dropin.pvalue == approx(result.pvalue)


def test_one_samples_signs_and_mu(backend):
    x, y = X[:, 0], Y[:, 0]
    fast, plain, _ = SUMMARIES["0.9"]
    for data, slow in (((x,), plain), ((x, y), difference(plain))):
        run = partial(gp.paired_test, *data, mu=0.3, **RUN)
        assert_allclose(
            run(statistic=fast).null_distribution, run(statistic=slow, backend="numpy").null_distribution, atol=1e-12
        )
    cubed = gp.paired_test(x - y, statistic=gp.of_means(lambda mean: mean**3), **RUN)
    assert_allclose(
        cubed.null_distribution, gp.paired_test(x - y, statistic="mean", **RUN).null_distribution ** 3, atol=1e-12
    )


@pytest.mark.parametrize(
    "design", [None, gp.clusters(CLUSTER), gp.series(18, block=4)], ids=["rows", "clusters", "series"]
)
@pytest.mark.parametrize("summary", ["rate", "0.3", "0.9"])
def test_the_bootstrap_and_its_jackknife(backend, summary, design):
    fast, plain, columns = SUMMARIES[summary]
    values = (X + np.random.default_rng(1).random(X.shape))[:, columns]
    slow = plain if summary != "rate" else lambda sample, axis: rate(*sample.mean(axis))
    run = partial(gp.bootstrap, (values,), design=design, **RUN)
    result, expected = run(fast), run(slow, backend="numpy")
    assert_allclose(result.bootstrap_distribution, expected.bootstrap_distribution)
    assert_allclose(result.confidence_interval, expected.confidence_interval)


def test_columns_may_be_paired_samples_or_have_names():
    metric = gp.of_means(rate)
    expected = gp.bootstrap((X,), metric, **RUN).confidence_interval
    frame = pd.DataFrame({"views": X[:, 1], "other": 7, "clicks": X[:, 0]})
    assert gp.bootstrap(X.T, metric, paired=True, **RUN).confidence_interval == approx(expected)
    assert gp.bootstrap((frame,), metric, **RUN).confidence_interval == approx(expected)
    assert (
        gp.two_sample_test(frame, Y, statistic=metric, **RUN).pvalue
        == gp.two_sample_test(X, Y, statistic=metric, **RUN).pvalue
    )
    assert gp.bootstrap((X, Y), metric, **RUN).statistic == approx(difference(plain_rate)(X.T, Y.T, -1))


def test_missing_values_drop_whole_rows():
    patchy = X.copy()
    patchy[0, 1] = np.nan
    run = partial(gp.two_sample_test, statistic=gp.of_means(rate), nan_policy="omit", **RUN)
    assert_allclose(run(patchy, Y).null_distribution, run(X[1:], Y).null_distribution)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gp.quantile(90), "between 0 and 1"),
        (lambda: gp.two_sample_test(X[:, 0], Y[:, 0], statistic=gp.of_means(rate)), "cannot take the 1"),
        (lambda: gp.two_sample_test(X, Y, statistic=gp.of_means(lambda a, b: 1)), "arrays of means"),
        (lambda: gp.paired_test(pd.DataFrame(X, columns=["views", "c"]), statistic=gp.of_means(rate)), "other places"),
        (lambda: gp.group_test(X, np.arange(18) % 3, statistic=gp.of_means(rate)), "two groups"),
        (lambda: gp.paired_test(X, Y, mu=1, statistic=gp.of_means(rate)), "mu cannot"),
        (lambda: gp.bootstrap(([1, np.nan, 3],), gp.quantile(0.2)), "finite"),
        (lambda: gp.permutation_test((X, Y), gp.quantile(0.2), permutation_type="pairings"), "two samples"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_sum_of_zeros_is_exactly_zero(backend):
    errors = [0.6, 0, 1, 0.8, 0, 0]
    for test in (gp.two_sample_test, gp.paired_test):
        run = partial(test, errors, [0.0] * 6)
        assert (
            run(statistic=gp.of_means(np.sqrt)).pvalue
            == run(statistic=lambda x, y: x.mean() ** 0.5 - y.mean() ** 0.5).pvalue
        )
        assert np.isnan(test(X, 0 * Y, statistic=gp.of_means(np.divide), **RUN).pvalue)


@pytest.mark.parametrize(
    "call", [gp.two_sample_test, gp.paired_test, lambda *data, statistic, **run: gp.bootstrap(data, statistic, **run)]
)
def test_two_frames_are_matched_by_name_and_other_columns_play_no_part(call):
    x, y = (pd.DataFrame(values, columns=["clicks", "views"]) for values in (X, Y))
    expected = approx(difference(plain_rate)(X.T, Y.T, -1))
    assert call(x, y[["views", "clicks"]], statistic=gp.of_means(lambda c, v: rate(c, v)), **RUN).statistic == expected
    assert call(x.assign(user="text"), y.assign(gap=np.nan), statistic=gp.of_means(rate), **RUN).statistic == expected
    assert gp.bootstrap((x.views, x.clicks), gp.of_means(rate), paired=True, **RUN).statistic == approx(
        plain_rate(X.T, -1)
    )


@pytest.mark.parametrize("test", [gp.two_sample_test, gp.paired_test])
def test_a_far_outlier_leaves_the_other_sample_its_digits(backend, test):
    x = X[:7].copy()
    x[0, 1] = 1e16
    result = test(x, Y[:7], statistic=gp.of_means(np.divide), **RUN)
    expected = test(
        x, Y[:7], statistic=difference(lambda sample, axis: np.divide(*sample.mean(axis).T)), backend="numpy", **RUN
    )
    assert_allclose(result.null_distribution, expected.null_distribution)


@pytest.mark.parametrize("test", [gp.two_sample_test, gp.paired_test])
@pytest.mark.parametrize(("n_large", "factor"), [(1, 1e4), (1, 1e7), (1, 1e40), (4, 1e16)])
def test_large_values_cost_the_others_no_digits(backend, test, n_large, factor):
    def difference_of(rows, first):
        ratios = (sum(rows[own, 0]) / sum(rows[own, 1]) for own in (first, ~first))
        return operator.sub(*ratios)

    firsts = np.array(list(product([True, False], repeat=8)))
    firsts = firsts[firsts.sum(axis=1) == 4 if test is gp.two_sample_test else (firsts[:, :4] ^ firsts[:, 4:]).all(1)]
    for seed in range(6):
        values = np.random.default_rng(seed).gamma(3, size=(8, 2))
        values[:n_large, 1] *= factor
        null = np.array([float(difference_of(np.vectorize(Fraction)(values), first)) for first in firsts])
        result = test(values[:4], values[4:], statistic=gp.of_means(np.divide), alternative="less")
        assert result.statistic == approx(null[0], rel=1e-13)
        assert result.pvalue == approx(np.mean(null <= null[0]))


def test_decimals_cancel_beside_an_outlier():
    x, y = np.c_[[0.3, -0.1, -0.2], [1, 1, 1]], np.c_[[1, 2, 3], [1e9, 1, 1]]
    result = gp.two_sample_test(x, y, statistic=gp.of_means(lambda a, b: np.sqrt(abs(a)) / b))
    assert result.statistic == approx(-(2**0.5) * 3 / (1e9 + 2), rel=1e-12, abs=0)


def test_columns_whose_names_suggest_another_order_are_refused():
    frame = pd.DataFrame(X, columns=["n_views", "n_clicks"])
    with pytest.raises(ValueError, match="'clicks' would get the column 'n_views'"):
        gp.bootstrap((frame,), gp.of_means(rate))
    assert gp.bootstrap((frame.iloc[:, ::-1],), gp.of_means(rate), **RUN).statistic == approx(rate(*X.mean(0)[::-1]))
    assert gp.bootstrap((frame,), gp.of_means(lambda s, n: s / n), **RUN).statistic == approx(np.divide(*X.mean(0)))
    with pytest.raises(ValueError, match=r"as \(frame,\)"):
        gp.bootstrap(frame, gp.of_means(rate))
