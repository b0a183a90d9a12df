"""Many outcomes as users hold them: shaped, sparse, narrow or memory-mapped, and larger than the working memory."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuperm as gp
from gpuperm.engine import placement, threads
from gpuperm.statistics.statistic import Deferred

RNG = np.random.default_rng(0)
Y = RNG.poisson(0.7, (20, 4, 6)) * 1.0
FLAT = Y.reshape(20, -1)
GROUP, X = np.arange(20) % 2, RNG.normal(size=20)
TESTS = {
    "groups": lambda y, **o: gp.group_test(y, GROUP, **o),
    "ranks": lambda y, **o: gp.group_test(y, GROUP, statistic="rank", design=gp.strata(X > 0), **o),
    "two samples": lambda y, **o: gp.two_sample_test(y, y, statistic="t", **o),
    "pairs": lambda y, **o: gp.paired_test(y, mu=0.5, **o),
    "correlation": lambda y, **o: gp.correlation_test(X, y, **o),
    "regression": lambda y, **o: gp.regression_test(y, np.where(X > 1, np.nan, X), GROUP, **o | {"nan_policy": "omit"}),
    "callable": lambda y, **o: gp.group_test(y, GROUP, statistic=lambda a, b, axis: a.sum(axis) - b.sum(axis), **o),
}
FORMS = {
    "shaped": lambda y: y,
    "transposed": lambda y: y.transpose(0, 2, 1).copy().transpose(0, 2, 1),
    "big-endian float32": lambda y: y.astype(">f4"),
    "xarray": xr.DataArray,
    "lists": lambda y: y.tolist(),
    "CSR": lambda y: sparse.csr_matrix(y.reshape(20, -1)),
    "COO": lambda y: sparse.coo_array(y.reshape(20, -1)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("test", TESTS)
def test_the_form_does_not_matter(test, form):
    run = partial(TESTS[test], n_resamples=49, rng=1)
    held = FORMS[form](Y)
    result, expected = run(held), run(FLAT)
    assert result.pvalue.shape == result.n_rows.shape == result.null_distribution.shape[1:] == np.shape(held)[1:]
    assert_allclose(result.statistic.ravel(), expected.statistic, atol=1e-12)
    assert_array_equal(result.pvalue_adjusted.ravel(), expected.pvalue_adjusted)


@pytest.mark.parametrize("form", FORMS)
def test_missing_and_infinite_values_are_found_in_every_form(backend, form):
    y = Y.copy()
    y[3, 1, 2] = np.nan
    with pytest.raises(ValueError, match="position 3"):
        gp.group_test(FORMS[form](y), GROUP)
    run = partial(gp.group_test, groups=GROUP, nan_policy="omit", n_resamples=49, rng=1)
    result = run(FORMS[form](y))
    assert result.n_rows.ravel().tolist() == [20] * 8 + [19] + [20] * 15
    assert_array_equal(result.pvalue.ravel(), run(y.reshape(20, -1)).pvalue)
    y[5, 0, 0] = -np.inf
    with pytest.raises(ValueError, match="contains inf"):
        run(FORMS[form](y))


def test_rows_are_matched_by_label():
    frame = pd.DataFrame(FLAT)
    shuffled = gp.correlation_test(pd.Series(X), frame.sample(frac=1, random_state=0), rng=1)
    assert_array_equal(shuffled.pvalue, gp.correlation_test(X, FLAT, rng=1).pvalue)


@pytest.mark.parametrize("adjust", ["max-t", "step-down", gp.tfce()], ids=["max-t", "step-down", "tfce"])
@pytest.mark.parametrize("test", ["groups", "ranks", "pairs", "regression"])
def test_tiles_that_are_prepared_for_each_batch(backend, monkeypatch, test, adjust):
    monkeypatch.setattr(placement, "LARGE", 0)
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1)
    calls, score = [], Deferred.__call__
    monkeypatch.setattr(Deferred, "__call__", lambda *arguments: calls.append(1) or score(*arguments))
    y = RNG.normal(size=(20, 1500))
    y[2, 7] = np.nan
    run = partial(TESTS[test], y, adjust=adjust, n_resamples=19, nan_policy="omit", rng=1)
    expected = run(backend="numpy")
    assert not calls
    with gp.config(max_memory=2**18, workers=2):
        result = run()
    assert calls
    assert_array_equal(result.pvalue, expected.pvalue)
    assert_array_equal(result.pvalue_adjusted, expected.pvalue_adjusted)


@pytest.mark.parametrize("form", ["mapped", "transposed", "sparse"])
@pytest.mark.parametrize("test", [gp.paired_test, partial(gp.group_test, groups=np.arange(400) % 2, statistic="rank")])
def test_outcomes_are_not_copied_whole(tmp_path, test, form):
    y = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", np.float32, (400, 100, 200))
    y[:] = RNG.random(y.shape, np.float32) < 0.01
    held = {"mapped": y, "transposed": y.transpose(0, 2, 1), "sparse": sparse.csr_array(y.reshape(400, -1))}[form]
    test(y[:, :5], n_resamples=49)
    tracemalloc.start()
    with gp.config(max_memory=2**22):
        test(held, n_resamples=49, keep_null=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 2
