"""What varies within clusters is tested by flipping their residuals, whatever their sizes and their rows' order."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import gpuperm as gp

RNG = np.random.default_rng(0)
CLUSTER = np.arange(8).repeat([6, 6, 6, 9, 4, 11, 5, 7])
N = len(CLUSTER)
DATA = pd.DataFrame({"s": CLUSTER, "x": RNG.normal(size=N), "g": RNG.integers(2, size=N), "k": np.arange(N) % 3})
DATA["y"] = DATA.g + DATA.x / 2 + RNG.normal(size=8)[CLUSTER] + RNG.normal(size=N)

CALLS = {
    "regression": lambda d, **o: gp.regression_test(d.y, d.x, d.g, **o),
    "correlation": lambda d, **o: gp.correlation_test(d.x, d.y, **o),
    "two groups": lambda d, **o: gp.group_test(d.y, d.g, **o),
    "three groups": lambda d, **o: gp.group_test(d.y, d.k, **o),
    "anova": lambda d, **o: gp.anova("y ~ x + C(k)", d, **o)["x"],
    "permanova": lambda d, **o: gp.permanova(d[["x", "y"]], d.k, metric="cityblock", **o),
}


@pytest.mark.parametrize("call", CALLS)
def test_row_order_changes_nothing(backend, call):
    first, *others = (CALLS[call](d, design=gp.clusters(d.s)) for d in (DATA, DATA.sort_values("y"), DATA[::-1]))
    assert first.n_resamples == 2**8
    for other in others:
        assert (other.statistic, other.pvalue) == approx((first.statistic, first.pvalue))


def test_the_estimates_are_over_all_rows():
    design = gp.clusters(DATA.s)
    coefficients = np.linalg.lstsq(np.c_[DATA.x, DATA.g, np.ones(N)], DATA.y)[0]
    assert CALLS["regression"](DATA, design=design).estimate == approx(coefficients[0])
    assert CALLS["correlation"](DATA, design=design).statistic == approx(DATA.x.corr(DATA.y))
    result = CALLS["two groups"](DATA, design=design, confidence_level=0.9)
    assert result.statistic == approx(DATA.y[DATA.g == 0].mean() - DATA.y[DATA.g == 1].mean())
    assert result.confidence_interval.low < result.statistic < result.confidence_interval.high


def test_it_is_the_wild_cluster_bootstrap(backend):
    x, residuals = (DATA[name].to_numpy() - DATA[name].mean() for name in "gy")

    def robust_t(y):
        slope = x @ y / (x @ x)
        return x @ y / np.linalg.norm(np.bincount(CLUSTER, x * (y - y.mean() - slope * x)))

    null = np.array([robust_t(np.take(signs, CLUSTER) * residuals) for signs in product([1, -1], repeat=8)])
    expected = np.mean(null >= null[0] - 1e-9)
    assert gp.group_test(DATA.y, DATA.g, design=gp.clusters(CLUSTER), alternative="less").pvalue == approx(expected)
    assert gp.correlation_test(x, DATA.y, design=gp.clusters(CLUSTER), alternative="greater").pvalue == approx(expected)


def test_permanova_of_one_column_is_its_f():
    design = gp.clusters(CLUSTER)
    result, expected = (
        gp.permanova(DATA.y, DATA.k, metric="euclidean", design=design),
        CALLS["three groups"](DATA, design=design),
    )
    assert (result.statistic, result.pvalue) == approx((expected.statistic, expected.pvalue))


def test_outcomes_keep_their_own_rows():
    outcomes = np.c_[DATA.y, DATA.x.mask(DATA.index % 5 == 0), DATA.y.where(DATA.g == CLUSTER % 2)]
    run = {"design": gp.clusters(CLUSTER), "nan_policy": "omit"}
    result = gp.group_test(outcomes, DATA.g, **run)
    assert_allclose(result.pvalue[:2], [gp.group_test(own, DATA.g, **run).pvalue for own in outcomes.T[:2]])
    assert np.isnan(result.pvalue[2])
    assert "not in an outcome's own rows" in repr(result)


def test_a_trials_covariate_needs_no_clusters_of_one_size():
    cluster = np.arange(12).repeat(np.arange(3, 15))
    frame = {"t": cluster % 2 == 0, "age": RNG.normal(size=len(cluster))}
    table = gp.anova(
        "t + age", frame, outcomes=frame["age"] + RNG.normal(size=len(cluster)), design=gp.clusters(cluster)
    )
    assert (table["t"].n_resamples, table["age"].n_resamples) == (924, 4096)
    assert table["age"].pvalue < 0.01


def test_summaries():
    design = gp.clusters(CLUSTER)
    assert "a group has fewer than 8 rows" in repr(gp.group_test(DATA.y, np.arange(N) < 3, design=design))
    assert "centroids are equal" in repr(CALLS["permanova"](DATA, design=design))
    # Only one of these pairs varies within clusters.
    table = gp.pairwise(gp.permanova, DATA.y, DATA.g.where(CLUSTER < 4, 2), metric="euclidean", design=design)
    assert all(pair in repr(table) for pair in ("0 - 1", "0 - 2", "1 - 2"))
