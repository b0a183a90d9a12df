"""Stopping early, exact tests without enumeration, ratios, quantiles and series."""

from functools import partial
from importlib import import_module
from math import inf

import numpy as np
from scipy import signal, stats

import gpuperm as gp
from benchmarks import peers
from benchmarks.timing import Answer, Case, Peer, best

RNG = np.random.default_rng(7)


def times_our(name, call):
    return lambda seconds: f"{name} takes {best(call, 9999)[0] / seconds:.1f} times as long"


def stopping():
    x, y = RNG.normal(size=(2, 2000))
    test = partial(gp.correlation_test, x, y, statistic="pearson", rng=1)
    call = (
        "{pvalue(independence_test(y ~ x, d, distribution = approximate(B))); NaN}"  # a stopped p is too rough to check
    )
    rivals = [peers.in_r("coin", "coin", {"y": y, "x": x}, [call])]
    remark = times_our("not stopping", lambda b: test(n_resamples=b))
    name = "Pearson with no effect, n = 2,000, stop_after=100"
    return Case(name, 9999, lambda b: test(n_resamples=b, stop_after=100), rivals, remark)


def fdr():
    x, y = RNG.normal(size=(2, 20, 3000))
    x[:, :5] += 5
    default = partial(gp.two_sample_test, x, y, adjust="fdr-bh", rng=1)
    test = partial(default, statistic="mean")

    def remark(seconds):
        found = [(result.pvalue_adjusted[:5] <= 0.05).sum() for result in (default(), default(n_resamples=9999))]
        return f"the default finds {found[0]} of 5 effects, and 9,999 resamples of each outcome find {found[1]}"

    def scipy(count):
        return Answer(stats.permutation_test((x, y), peers.difference, n_resamples=count, batch=8, axis=0).statistic)

    return Case(
        "FDR, 40 x 3,000, as many resamples as it needs", 9999, lambda b: test(), [Peer("SciPy", [scipy], 0.1)], remark
    )


def exact(name, x, y, statistic, coin_test, scipy=None):
    frame = {"y": np.r_[x, y], "g": peers.named(np.arange(len(x) + len(y)) < len(x))}
    rivals = [peers.in_r("coin", "coin", frame, [f'pvalue({coin_test}(y ~ g, d, distribution = "exact"))'])]
    if scipy:
        kept = partial(scipy, x, y, method="exact")

        def afresh(count):
            scipy(x[:1], y[:1], method="exact")  # SciPy keeps the null of the last size that it saw
            return kept()

        rivals += [Peer("SciPy", [afresh]), Peer("SciPy again at one size, from its cache", [lambda b: kept()])]
    return Case(name, 1, lambda b: gp.two_sample_test(x, y, statistic=statistic, n_resamples=inf), rivals)


def exact_signed_ranks(size):
    d = RNG.normal(size=size)
    call = 'pvalue(wilcoxsign_test(y ~ z, d, distribution = "exact"))'
    rivals = [peers.in_r("coin", "coin", {"y": d, "z": 0 * d}, [call])]
    rivals.append(Peer("SciPy", [lambda b: Answer(pvalue=stats.wilcoxon(d, method="exact").pvalue)]))
    return Case(
        f"Exact signed ranks, n = {size}", 1, lambda b: gp.paired_test(d, statistic="rank", n_resamples=inf), rivals
    )


def ratio(clicks, views):
    return clicks / views


def ratio_test(size, resamples):
    x, y = RNG.poisson([2, 20], (2, size // 2, 2)) * 1.0

    def plain(a, b, axis):
        return ratio(*np.moveaxis(a.mean(axis), -1, 0)) - ratio(*np.moveaxis(b.mean(axis), -1, 0))

    def scipy(batch, count):  # on row numbers, since it would permute each column apart
        pooled, rows = np.r_[x, y].T.copy(), np.split(np.arange(size), 2)
        of_rows = lambda a, b, axis: plain(*(np.moveaxis(pooled[:, own], 0, -2) for own in (a, b)), axis)  # noqa: E731
        return stats.permutation_test(rows, of_rows, n_resamples=count, batch=batch)

    rivals = [Peer("SciPy", [partial(scipy, batch) for batch in peers.batches(size)], 0.1, 20)]
    mean = best(lambda b: gp.two_sample_test(x[:, 0], y[:, 0], statistic="mean", n_resamples=b), resamples)[0]
    test = partial(gp.two_sample_test, x, y, statistic=gp.of_means(ratio))
    name = f"Ratio of means, n = {size:,}"
    return Case(name, resamples, lambda b: test(n_resamples=b), rivals, lambda s: f"{s / mean:.1f} times a mean's time")


def ratio_interval(size):
    clicks, views = RNG.poisson([2, 20], (size, 2)).T * 1.0

    def scipy(count):
        plain = lambda a, b, axis: ratio(a.mean(axis), b.mean(axis))  # noqa: E731
        stats.bootstrap((clicks, views), plain, paired=True, n_resamples=count, batch=8)

    ours = partial(gp.bootstrap, (clicks, views), gp.of_means(ratio), paired=True)
    return Case(
        f"A ratio's BCa interval, n = {size:,}",
        9999,
        lambda b: ours(n_resamples=b),
        [Peer("SciPy", [scipy], target=20)],
    )


def quantile(size):
    x, y = RNG.exponential(size=(2, size // 2))
    rivals = [
        peers.scipy_test((x, y), lambda a, b, axis: np.quantile(a, 0.9, axis) - np.quantile(b, 0.9, axis), share=0.1)
    ]
    test = partial(gp.two_sample_test, x, y)
    remark = times_our("the median", lambda b: test(statistic="median", n_resamples=b))
    return Case(
        f"0.9 quantile, n = {size:,}", 9999, lambda b: test(statistic=gp.quantile(0.9), n_resamples=b), rivals, remark
    )


def block_bootstrap(size):
    data = (signal.lfilter([1], [1, -0.5], RNG.normal(size=size)),)

    def arch(count):
        ends = import_module("arch.bootstrap").CircularBlockBootstrap(20, *data).conf_int(np.mean, count, "percentile")
        return Answer(pvalue=ends.ravel() * size**0.5 / np.std(*data) / 8)

    def ours(count):
        result = gp.bootstrap(data, np.mean, design=gp.series(size, block=20), method="percentile", n_resamples=count)
        return peers.interval_answer(result, data)

    return Case(f"Circular block bootstrap, n = {size:,}", 9999, ours, [Peer("arch", [arch])])


def shifts(size):
    x, y = RNG.normal(size=(2, size))

    def by_hand(count):
        weights, values = stats.zscore(x) / size, stats.zscore(y)
        null = np.array([weights @ np.roll(values, step) for step in range(size)])
        return Answer(null[0], np.mean(abs(null) >= abs(null[0])))

    test = partial(gp.correlation_test, x, y, statistic="pearson", design=gp.series(size))
    return Case(
        f"All cyclic shifts, n = {size:,}", size, lambda b: test(n_resamples=b), [Peer("NumPy by hand", [by_hand])]
    )


def cases():
    yield from (stopping(), fdr(), exact("Exact mean, the rats", *gp.datasets.rats(), "mean", "oneway_test"))
    yield exact("Exact ranks, 100 against 100", *RNG.normal(size=(2, 100)), "rank", "wilcox_test", stats.mannwhitneyu)
    yield from (exact_signed_ranks(500), ratio_test(1000, 9999), ratio_test(90_000, 999), ratio_interval(20_000))
    yield from (quantile(2000), block_bootstrap(5000), shifts(5000))
