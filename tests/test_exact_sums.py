"""Exact p-values without enumeration, against enumeration, whole-number counts and SciPy."""

import math
import time
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import gpuperm as gp
from gpuperm.arrangements.scheme import Cost
from gpuperm.engine.sums import halves, shifts
from gpuperm.engine.sums.subsets import Stratum
from gpuperm.pipeline import exact

RNG = np.random.default_rng(0)
TAILS = [{}, {"two_sided": "doubled"}, {"alternative": "less"}, {"alternative": "greater"}]


@pytest.mark.parametrize("unused", [halves, shifts], ids=["shifts", "halves"])
@given(
    st.integers(0, 10**6),
    st.sampled_from(["mean", "rank"]),
    st.sampled_from(TAILS),
    st.sampled_from(["free", "strata", "pairs", "clusters"]),
    st.sampled_from([(1, 0, float), (0.1, 1e6, float), (2.54, -3, float), (0.01, 5, np.float32)]),
)
def test_it_agrees_with_enumeration(unused, seed, statistic, tail, kind, units):
    rng = np.random.default_rng(seed)
    step, offset, dtype = units
    whole = rng.integers(-rng.integers(30), 9, 12)
    sets = rng.integers(4, size=12)
    groups = rng.permutation(np.arange(12) < rng.integers(1, 12))
    groups[:2], sets[:2] = (True, False), 0
    if kind in ("pairs", "clusters"):
        design = gp.clusters(sets) if kind == "clusters" else None
        test = partial(gp.paired_test, (whole * step).astype(dtype), design=design)
    else:
        design = gp.strata(sets) if kind == "strata" else None
        test = partial(gp.group_test, (whole * step + offset).astype(dtype), groups, design=design)
    expected = test(statistic=statistic, **tail)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "KEPT_BY_DEFAULT", 1)
        patch.setattr(unused, "cost", lambda strata: Cost(1e9, 0))
        result = test(statistic=statistic, n_resamples=math.inf, **tail)
    assert result.null_distribution is None
    assert (result.exact, result.n_resamples, result.n_extreme) == (True, expected.n_resamples, expected.n_extreme)
    assert (result.pvalue, result.statistic) == approx((expected.pvalue, expected.statistic), rel=1e-12)
    assert result.zscore == approx(expected.zscore, nan_ok=True)


def test_the_rats():
    result = gp.two_sample_test(*gp.datasets.rats(), statistic="mean", alternative="greater", n_resamples=math.inf)
    assert result.pvalue * 1e16 == approx(9.046928988308, abs=1e-11)
    assert result.n_resamples == math.comb(195, len(gp.datasets.rats()[0]))
    assert "about 1.4e57 arrangements (exact)" in repr(result)
    assert result.plot().patches


def test_rank_tests_as_in_scipy(backend):
    x, y = RNG.normal(1.5, 1, 60), RNG.normal(size=45)
    run = {"statistic": "rank", "n_resamples": math.inf}
    assert gp.two_sample_test(x, y, **run).pvalue / stats.mannwhitneyu(x, y, method="exact").pvalue == approx(1)
    assert gp.paired_test(y + 0.3, **run).pvalue / stats.wilcoxon(y + 0.3, method="exact").pvalue == approx(1)


def test_counts_of_any_size_keep_their_far_tails():
    x, y = np.arange(30_000) < 2000, np.arange(20_000) < 900
    run = {"statistic": "mean", "alternative": "greater", "n_resamples": math.inf}
    result = gp.two_sample_test(x, y, **run)
    assert result.pvalue / stats.hypergeom.sf(1999, 50_000, 2900, 30_000) == approx(1)
    assert result.pvalue < 1e-20
    assert "e14" in repr(result)
    assert gp.paired_test(np.where(np.arange(5000) < 3000, 1, -1), **run).pvalue / stats.binom.sf(
        2999, 5000, 0.5
    ) == approx(1)
    matched = gp.group_test(np.tile([1, 0], 200), np.tile([0, 1], 200), design=gp.strata(np.arange(400) // 2), **run)
    assert matched.pvalue * 2.0**200 == approx(1)


@given(st.lists(st.integers(0, 12), min_size=2, max_size=150), st.none() | st.floats(0, 1))
def test_every_chance_is_a_whole_number_of_subsets(values, share):
    chosen = None if share is None else 1 + round(share * (len(values) - 2))
    counts = np.zeros((len(values) + 1, sum(values) + 1), dtype=object)
    counts[0, 0] = 1
    for value in values:
        counts[1:] = counts[1:] + np.roll(counts[:-1], value, axis=1)
    expected = np.trim_zeros(counts.sum(axis=0) if chosen is None else counts[chosen], "b")
    found = shifts.distribution([Stratum(np.array(values), chosen)])
    np.testing.assert_allclose(found, (expected / expected.sum()).astype(float), rtol=1e-12)


def test_the_most_extreme_arrangement_keeps_its_digits():
    run = {"alternative": "greater", "n_resamples": math.inf}
    assert gp.paired_test(np.arange(1, 901), statistic="rank", **run).pvalue * 2.0**900 == approx(1)
    x, y = np.arange(900).reshape(2, -1) // 150
    assert gp.two_sample_test(y, x, statistic="mean", **run).pvalue * math.comb(900, 450) == approx(1)


def test_values_off_any_grid_meet_in_the_middle():
    x = RNG.normal(0.3, 1, 38)
    result = gp.paired_test(x, statistic="mean", n_resamples=math.inf)
    low, high = gp.paired_test(x, statistic="mean", n_resamples=10**6, rng=1).pvalue_mc_interval(0.9999)
    assert result.n_resamples == 2**38
    assert low < result.pvalue < high


def test_many_outcomes_under_fdr():
    x, y = RNG.poisson(3, (2, 30, 4))
    run = partial(gp.two_sample_test, statistic="rank", n_resamples=math.inf)
    result = run(x, y, adjust="fdr-bh")
    assert result.pvalue == approx([run(*pair).pvalue for pair in zip(x.T, y.T, strict=True)])
    assert result.pvalue_adjusted == approx(stats.false_discovery_control(result.pvalue))
    assert result.plot().patches


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (100, {"statistic": "mean"}, "no grid"),
        (3000, {"statistic": "rank"}, r"would take about [\d,]+ s and [\d,.]+ GiB"),
        (100_000, {"statistic": "rank"}, "would take about"),
        (100, {}, "Only 'mean' and 'rank'"),
        (100, {"statistic": "rank", "confidence_level": 0.9}, "without an interval"),
    ],
)
def test_what_would_take_too_long_is_refused_at_once(size, options, message):
    start = time.perf_counter()
    with pytest.raises(ValueError, match=message):
        gp.two_sample_test(*RNG.normal(size=(2, size)), n_resamples=math.inf, **options)
    assert time.perf_counter() - start < 10


def test_untied_ranks_share_one_distribution(monkeypatch):
    calls, distribution = [], shifts.distribution
    monkeypatch.setattr(shifts, "distribution", lambda strata: calls.append(1) or distribution(strata))
    x, y = RNG.normal(size=(2, 40, 30))
    result = gp.two_sample_test(x, y, statistic="rank", n_resamples=math.inf, adjust="fdr-bh")
    assert result.pvalue == approx(stats.mannwhitneyu(x, y, method="exact").pvalue)
    assert len(calls) == 1


def test_a_tie_in_one_outcome_does_not_make_the_others_costly():
    x, y = RNG.normal(size=(2, 60, 600))
    x[1, 1] = x[0, 1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "MAX_EXACT_SECONDS", 0.5)
        result = gp.two_sample_test(x, y, statistic="rank", n_resamples=math.inf, adjust="fdr-bh")
    assert result.pvalue[2:] == approx(stats.mannwhitneyu(x, y, method="exact").pvalue[2:])


def test_a_tail_keeps_its_digits_down_to_the_least_float():
    d = np.r_[np.ones(66), np.where(np.arange(1500) < 1402, 3, -3)]
    at_least = np.cumsum([math.comb(1500, threes) for threes in range(1501)], dtype=object)[::-1]
    count = sum(math.comb(66, ones) * at_least[1402 + math.ceil((66 - ones) / 3)] for ones in range(67))
    result = gp.paired_test(d, statistic="mean", alternative="greater", n_resamples=math.inf)
    assert result.pvalue / (count / 2**1566) == approx(1)
