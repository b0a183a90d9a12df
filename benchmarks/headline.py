"""The CPU workloads that have targets."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist

import gpuperm as gp
from benchmarks import maps, models, peers, reach
from benchmarks.timing import Answer, Case, Peer, beside_default, best, duration, goal

RNG = np.random.default_rng(0)


def named(name, resamples, test, statistic, rivals, times=2):
    """The peers' own statistic, and beside it the default."""
    remark = beside_default(lambda b: test(n_resamples=b), resamples, times)
    return Case(name, resamples, lambda b: test(statistic=statistic, n_resamples=b), rivals, remark)


def two_sample(size, resamples):
    x, y = RNG.normal(size=(2, size // 2))
    rivals = peers.coins(
        "oneway_test", "y ~ g", {"y": np.r_[x, y], "g": peers.named(np.arange(size) < len(x))}, target=20
    )
    rivals.append(peers.scipy_test((x, y), peers.difference, share=0.2))
    return named(f"Two-sample mean, n = {size:,}", resamples, partial(gp.two_sample_test, x, y), "mean", rivals)


def paired():
    d = RNG.normal(size=200)
    rivals = [peers.scipy_test((d,), np.mean, "samples", share=0.1, target=250)]
    return named("Paired mean, n = 200", 10**5, partial(gp.paired_test, d), "mean", rivals)


def pearson():
    x, y = RNG.normal(size=(2, 1000))
    rivals = [*peers.coins("independence_test", "y ~ x", {"y": y, "x": x}, target=3), peers.scipy_pearson(x, y)]
    return named("Pearson, n = 1,000", 20_000, partial(gp.correlation_test, x, y), "pearson", rivals)


def strata():
    y, groups, sites = RNG.normal(size=2000), np.arange(2000) % 2, np.arange(2000) // 40
    rivals = peers.coins(
        "oneway_test", "y ~ g | s", {"y": y, "g": peers.named(groups), "s": peers.named(sites)}, target=8
    )
    test = partial(gp.group_test, y, groups, design=gp.strata(sites))
    return named("Two groups in 50 strata, n = 2,000", 20_000, test, "mean", rivals)


def dcorr_blocks():
    x, labels, tree = RNG.normal(size=(100, 100)), np.arange(100) % 2, -1 - np.arange(100) // 2
    rivals = [peers.hyppo(x, labels * 1.0, np.c_[tree, labels + 1], target=100)]
    return Case(
        "Dcorr against labels, paired blocks, 100 x 100",
        1000,
        lambda b: gp.independence_test(x, labels, design=gp.blocks(tree), n_resamples=b),
        rivals,
    )


def paired_rows():
    """100 data sets, with labels within and across pairs, each with and without blocks."""
    pair, slot = np.arange(100) // 2, np.arange(100) % 2
    data = [RNG.normal(RNG.normal(size=(50, 100))[pair], 0.1) for _ in range(100)]

    def run(count):
        within, across = gp.blocks(-1 - pair), gp.blocks(np.c_[pair, -1 - slot])
        tests = [(slot, None), (slot, within), (pair < 25, None), (pair < 25, across)]
        return [gp.independence_test(x, y, design=design, n_resamples=count) for x in data for y, design in tests]

    return Case("Paired-rows experiment, 400 tests", 100, run, remark=lambda s: "target 2 s" + " **missed**" * (s > 2))


def dcorr():
    x, y = RNG.normal(size=(2, 500, 5))
    return Case(
        "Dcorr, 500 x 5 against 500 x 5",
        999,
        lambda b: gp.independence_test(x, y, bias=True, n_resamples=b),
        [peers.dcor(x, y)],
    )


def mantel(size, target):
    dx, dy = map(pdist, RNG.normal(size=(2, size, 5)))
    return Case(
        f"Mantel, n = {size:,}",
        999,
        lambda b: gp.mantel_test(dx, dy, n_resamples=b),
        [peers.skbio_mantel(dx, dy, target=target)],
    )


def permanova(n_groups):
    d, groups = pdist(RNG.normal(size=(1000, 5))), np.arange(1000) % n_groups
    test = partial(gp.permanova, d, groups, metric="precomputed")
    return named(
        f"PERMANOVA, n = 1,000, {n_groups} groups", 9999, test, "classical", [peers.skbio_permanova(d, groups)]
    )


def interval(size, resamples):
    test = partial(gp.two_sample_test, *RNG.normal(size=(2, size // 2)))

    def remark(seconds):
        times = seconds / best(lambda b: test(n_resamples=b), resamples)[0]
        return f"{times:.1f} times the test alone{goal(times <= 5, 5)}"

    name = f"Default test with its interval, n = {size:,}"
    return Case(name, resamples, lambda b: test(n_resamples=b, confidence_level=0.95), remark=remark)


def first_call():
    """In new processes that share a compiler's cache, which is empty for the first of them."""
    data = "numpy.random.default_rng(0).normal(size=(2, 500))"
    call = f"lambda: gpuperm.two_sample_test(*{data}, n_resamples=10**6, backend='numpy')"
    code = f"import timeit, numpy, gpuperm; print(*timeit.repeat({call}, number=1, repeat=2))"

    def remark(warm):
        with tempfile.TemporaryDirectory() as cache:
            run = partial(
                subprocess.check_output, [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            cold, later = (float(run().split()[0]) for _ in range(2))
        return (
            f"{duration(cold)} after installing{goal(cold <= 6, '6 s')}; "
            f"{duration(later - warm)} over the warm time in a later process{goal(later - warm <= 1, '1 s')}"
        )

    x, y = RNG.normal(size=(2, 500))
    return Case("First large call, n = 1,000", 10**6, lambda b: gp.two_sample_test(x, y, n_resamples=b), remark=remark)


def max_t():
    y = RNG.normal(size=(100, 10**4))
    rivals = [peers.mne(y, target=5), peers.nilearn(y, share=0.2)]
    return Case(
        "One-sample max-T, 100 x 10,000",
        5000,
        lambda b: peers.adjusted(gp.paired_test(y, statistic="t", n_resamples=b)),
        rivals,
        beside_default(lambda b: gp.paired_test(y, n_resamples=b), 5000, times=3),
    )


def bootstrap(statistic):
    data = (RNG.exponential(size=1000),)

    def run(count):
        return peers.interval_answer(gp.bootstrap(data, statistic, n_resamples=count), data)

    return Case(
        f"Bootstrap {statistic.__name__}, BCa, n = 1,000", 20_000, run, [peers.scipy_bootstrap(data, statistic)]
    )


def callable_statistic():
    data = RNG.normal(size=(2, 100))
    return Case(
        "permutation_test, vectorised callable, n = 200",
        10**5,
        lambda b: gp.permutation_test(data, peers.difference, n_resamples=b),
        [peers.scipy_test(data, peers.difference)],
    )


def mixed_model():
    area = RNG.choice(24, 443, p=RNG.dirichlet(np.full(24, 1.5)))
    x = 1 * (RNG.random(443) < RNG.beta(0.4, 2, 24)[area])
    y = RNG.normal(size=24)[area] + 0.7 * x + RNG.normal(8, 4, 443)
    return Case(
        "Mixed model, n = 443, random slope",
        1000,
        lambda b: gp.mixed_model_test(y, x, area, random_slope=True, n_resamples=b),
        [peers.pbkrtest(y, x, area, target=30)],
    )


def table(shape, mean, resamples=10**5):
    counts = RNG.poisson(mean, shape)

    def theirs(count):
        return stats.chi2_contingency(counts, correction=False, method=stats.MonteCarloMethod(n_resamples=count))

    name = f"Table, {shape[0]} x {shape[1]}, total {counts.sum():,}"
    return Case(name, resamples, lambda b: gp.table_test(counts, n_resamples=b), [Peer("SciPy", [theirs], target=1)])


def small():
    x, y = RNG.normal(size=(2, 10))
    rivals = [peers.scipy_test((x, y), peers.difference, target=1)]
    yield named("Two-sample mean, n = 20", 999, partial(gp.two_sample_test, x, y), "mean", rivals)
    yield Case(
        "Overhead of a call, n = 20",
        1,
        lambda b: Answer.of(gp.two_sample_test(x, y, statistic="mean", n_resamples=b)),
        remark=lambda s: "target 1 ms" + " **missed**" * (s > 1e-3),
    )


def cases():
    yield from (two_sample(200, 10**5), two_sample(10**5, 1000), paired(), pearson(), strata())
    yield from (dcorr_blocks(), paired_rows(), dcorr(), mantel(500, 1.5), mantel(2000, 3))
    yield from (*map(permanova, (2, 3, 6)), max_t(), interval(200, 9999), interval(5000, 9999))
    yield from (maps.tfce(2000), maps.cluster_mass(5000))
    yield from models.cases()
    yield from reach.cases()
    yield from (bootstrap(np.mean), bootstrap(np.median), callable_statistic(), mixed_model())
    yield from (table((4, 3), 5), table((4, 3), 10**5), *small(), first_call())
