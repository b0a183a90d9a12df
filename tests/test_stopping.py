"""Stopping early, and FDR that spends its resamples where they are needed."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import gpuperm as gp
from gpuperm.engine import stopping

RNG = np.random.default_rng(0)
GROUP = np.arange(30) % 2
Y = (RNG.normal(size=(30, 24)) + np.outer(GROUP, np.linspace(0, 1.6, 24))).round(1)


def by_definition(whole, wanted):
    """The p-value and the resamples used, from the whole null."""
    null, observed = whole.null_distribution, whole.statistic
    tails = {"greater": [null >= observed - 1e-9], "less": [null <= observed + 1e-9]}
    tails["two-sided"] = [abs(null) >= abs(observed) - 1e-9]
    if whole.two_sided == "doubled":
        tails["two-sided"] = tails["greater"] + tails["less"]
    counts = np.cumsum(tails[whole.alternative], axis=1)
    used = np.minimum((counts < wanted).sum(axis=1) + 1, len(null))
    each = np.where(counts[:, -1] >= wanted, wanted / used, (counts[:, -1] + 1) / (len(null) + 1))
    return np.minimum(len(each) * each.min(axis=0), 1), used.max(axis=0)


@pytest.mark.parametrize("scanned", [stopping.SCANNED, 600])
@pytest.mark.parametrize("tail", [{}, {"two_sided": "doubled"}, {"alternative": "less"}], ids=str)
def test_outcomes_stop_at_their_hth_extreme(backend, monkeypatch, tail, scanned):
    monkeypatch.setattr(stopping, "SCANNED", scanned)
    run = partial(gp.group_test, groups=GROUP, statistic="mean", adjust="fdr-bh", n_resamples=1500, rng=1, **tail)
    whole = run(Y, backend="numpy")
    pvalues, used = by_definition(whole, 7)
    result = run(Y, stop_after=7)
    assert_allclose(result.pvalue, pvalues)
    assert_allclose(result.pvalue_adjusted, stats.false_discovery_control(pvalues))
    assert_array_equal(result.n_used, used)
    assert used.min() < 100 < used.max() == result.n_resamples == 1500

    alone = run(Y[:, 12], stop_after=7)
    assert (alone.pvalue, alone.n_resamples) == (result.pvalue[12], used[12])
    assert_allclose(alone.null_distribution, whole.null_distribution[: used[12], 12], atol=1e-12)
    assert alone.null_mean == approx(alone.null_distribution.mean()) == result.null_mean[12]


@pytest.mark.parametrize(
    "test",
    [
        partial(gp.two_sample_test, Y[:, 0], Y[:, 3]),
        partial(gp.paired_test, Y[:, 0], statistic=lambda x, axis: x.mean(axis)),
        partial(gp.regression_test, Y[:, 0], GROUP, Y[:, 1], design=gp.clusters(np.arange(30) // 2, within=True)),
        partial(gp.independence_test, Y[:, :2], Y[:, 2:4]),
        partial(gp.permanova, Y[:, :3], GROUP, metric="euclidean"),
        lambda **options: gp.anova("a + b", {"a": GROUP, "b": Y[:, 1]}, outcomes=Y[:, 0], **options)["a"],
        partial(gp.table_test, [[5, 9, 4], [7, 3, 8]]),
        partial(gp.goodness_of_fit_test, [5, 9, 4]),
        partial(gp.mixed_model_test, Y[:, 0], GROUP, np.arange(30) // 6),
    ],
)
def test_every_kind_of_test_stops_alike_under_any_settings(test):
    expected = by_definition(test(n_resamples=500, rng=1), 10)
    with ThreadPoolExecutor(2) as pool:
        for settings in ({}, {"workers": 1, "max_memory": 2**14}, {"executor": pool}):
            with gp.config(**settings):
                result = test(n_resamples=10**12, stop_after=10, rng=1)
            assert (result.pvalue, result.n_resamples) == approx(expected)


def test_enumeration_ignores_it_and_maxima_and_intervals_refuse_it():
    assert gp.paired_test(Y[:8, 0], stop_after=1).n_resamples == 256
    for adjust in ("max-t", "step-down", gp.tfce()):
        with pytest.raises(ValueError, match="fdr-bh"):
            gp.paired_test(Y, stop_after=10, adjust=adjust)
    with pytest.raises(ValueError, match="confidence_level"):
        gp.paired_test(Y[:, 0], stop_after=10, confidence_level=0.9)
    with pytest.raises(ValueError, match="stop_after"):
        gp.paired_test(Y[:, 0], stop_after=0)


def test_stopped_pvalues_hold_their_level():
    y = RNG.exponential(size=(30, 20_000))
    result = gp.group_test(y, GROUP, stop_after=20, adjust="fdr-bh", n_resamples=9999, rng=1)
    for level in (0.01, 0.05, 0.25):
        assert np.mean(result.pvalue <= level) == approx(level, rel=0.2)
    assert result.n_used.mean() < 400


def test_fdr_holds_its_level_and_finds_rare_effects():
    def discoveries(seed):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=(30, 200)) + np.outer(GROUP, np.arange(200) < 30) * 1.3
        return np.flatnonzero(gp.group_test(y, GROUP, adjust="fdr-bh", rng=seed).pvalue_adjusted <= 0.1)

    found = [discoveries(seed) for seed in range(100)]
    assert 0.06 < np.mean([np.mean(own >= 30) for own in found]) < 0.1
    assert np.mean([np.sum(own < 30) for own in found]) > 20

    y = RNG.normal(size=(30, 1000)) + 9 * np.outer(GROUP, np.arange(1000) == 7)
    y[3, 7:9] = y[:, 20] = np.nan
    run = partial(gp.group_test, y, GROUP, adjust="fdr-bh", nan_policy="omit", rng=1)
    result, fixed = run(), run(n_resamples=9999)
    assert result.pvalue_adjusted[7] <= 0.01
    assert result.pvalue[7] == approx(2 * 20 / (result.n_resamples + 20 - result.n_extreme[7]))
    assert np.isnan(result.pvalue_adjusted[20])
    assert "upper bounds" in repr(result)
    assert result.plot().get_xlabel() == "p-value"
    assert fixed.pvalue_adjusted[7] > 0.05
    assert "only more resamples" in repr(fixed)


def test_fdr_lists_arrangements_that_are_few():
    result = gp.group_test(Y[:16], GROUP[:16], adjust="fdr-bh")
    assert (result.exact, result.n_resamples) == (True, 12_870)
