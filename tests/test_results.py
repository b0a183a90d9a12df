"""What results say and draw."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from pytest import approx
from scipy import stats

import gpuperm as gp

X, Y = np.random.default_rng(0).normal(size=(2, 40))
LABELS = np.where(np.arange(40) % 2, r"$\bad{$", "<b>")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "run",
    [
        lambda: gp.group_test(X, LABELS, confidence_level=0.9),
        lambda: gp.group_test(X, LABELS, keep_null=False, statistic=lambda x, y, axis: x.std(axis) / y.std(axis)),
        lambda: gp.paired_test(np.c_[X, Y], adjust="fdr-bh"),
        lambda: gp.paired_test(np.zeros(5)),
        lambda: gp.paired_test(np.zeros((5, 2))),
        lambda: gp.two_sample_test([1, 1, 1], [2, 2, 2], statistic="t"),
        lambda: gp.permanova(X, LABELS, metric="euclidean"),
        lambda: gp.table_test([[5, 1], [2, 9]]),
        lambda: gp.goodness_of_fit_test([5, 1, 9]),
        lambda: gp.mixed_model_test(X, LABELS, np.arange(40) // 5, n_resamples=30),
        lambda: gp.one_per_stratum(X, LABELS, np.arange(40) // 5),
        lambda: gp.bootstrap((np.c_[X, Y],), np.mean),
        lambda: gp.permutation_test((np.c_[X, Y], np.c_[Y, X]), "mean"),
        lambda: gp.monte_carlo_test(X, stats.norm.rvs, np.mean),
    ],
)
def test_every_result_pickles_prints_and_plots(run):
    result = run()
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == str(result)
    assert "numpy back end" in str(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.seed = 1
    ax = copy.plot()
    ax.figure.canvas.draw()
    assert sum(bar.get_height() for bar in ax.patches) == approx(
        0 if "0 of 2" in ax.get_title() and not ax.patches else 1
    )


def test_summary():
    result = gp.two_sample_test(*gp.datasets.rats(), statistic="mean", rng=1, backend="numpy")
    assert str(result).splitlines()[1:4] == [
        "  null hypothesis: x and y come from one distribution",
        "  difference of means (x - y): 284.734",
        "  p < 0.0001 (two-sided, absolute); 95% Monte Carlo interval 0 to 0.000369",
    ]


def test_notes():
    assert "cannot reach p <= 0.05; its least is 0.062" in str(gp.paired_test(X[:5]))
    assert "cannot reach" in str(gp.group_test(X[:12], np.arange(12) < 6, design=gp.clusters(np.arange(12) // 2)))
    assert "cannot reach" not in str(gp.paired_test(X[:6]))
    assert "null mean" in str(gp.group_test(X, LABELS, design=gp.strata(Y > 0), statistic="mean"))


@pytest.mark.parametrize("statistic", ["mean", "median", "t", "rank"])
def test_the_z_score_is_the_nulls_whether_or_not_it_is_kept(statistic):
    kept, dropped = (gp.two_sample_test(X + 1e3, Y, statistic=statistic, keep_null=k, rng=1) for k in (True, False))
    assert dropped.null_distribution is None
    assert dropped.zscore == kept.zscore
    assert kept.zscore == approx((kept.statistic - kept.null_distribution.mean()) / kept.null_distribution.std())


def test_the_monte_carlo_interval():
    result = gp.correlation_test(X, Y, n_resamples=999, alternative="less", rng=1)
    expected = stats.binomtest(round(result.pvalue * 1000) - 1, 999).proportion_ci(0.9)
    assert result.pvalue_mc_interval(0.9) == approx(tuple(expected))
    exact = gp.paired_test(X[:6])
    assert exact.pvalue_mc_interval() == (exact.pvalue, exact.pvalue)


def test_a_nan_statistic_is_never_significant():
    assert np.isnan(gp.two_sample_test(X, Y, statistic=lambda x, y: np.nan, n_resamples=99).pvalue)
    result = gp.paired_test(
        np.abs(X), statistic=lambda d: d.sum() if d[0] > 0 else np.nan, alternative="greater", rng=1
    )
    assert result.pvalue == approx(0.5, abs=0.03)
    assert "count as extreme" in str(result)


def test_calibration_plot():
    assert [bar.get_height() for bar in gp.plot_calibration(np.arange(1, 101) / 100).patches] == [10] * 10
    with pytest.raises(ValueError, match="between 0 and 1"):
        gp.plot_calibration([0.5, 2])


def test_labels_in_other_plots_stay_text():
    effects = gp.mixed_model_test(X, Y, LABELS, random_slope=True, n_resamples=5).plot_random_effects()
    for ax in (effects, gp.proportions.plot([1, 5], [9, 5], x=LABELS[:2], label=LABELS[1])):
        ax.figure.canvas.draw()
        assert set(LABELS) <= {text.get_text() for text in (*ax.get_xticklabels(), *ax.get_yticklabels())}


def test_importing_is_light():
    code = "import sys, gpuperm; print({'cupy', 'matplotlib', 'pandas', 'scipy.stats', 'tqdm'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_demonstration():
    output = subprocess.check_output([sys.executable, "-m", "gpuperm"], text=True)
    assert output.count("1,000,000 random resamples") == 3
    assert all(value in output for value in ("284.734", "4.07333", "0.218225"))


@pytest.mark.parametrize("statistic", ["studentized", "mean", "rank", "ks"])
@pytest.mark.parametrize("tail", [{}, {"two_sided": "doubled"}, {"alternative": "less"}, {"alternative": "greater"}])
def test_the_plot_shades_what_was_counted(statistic, tail):
    result = gp.two_sample_test([1, 2, 2, 4, 9], [2, 3, 5, 7, 8, 8], statistic=statistic, **tail)
    ax = result.plot()
    counted, others = ([bar.get_height() for bar in bars] for bars in ax.containers)
    assert np.array([sum(counted), sum(others)]) * 462 == pytest.approx([result.n_extreme, 462 - result.n_extreme])
    assert len(ax.collections) == 1 + (result.two_sided == "absolute")
    pyplot.close(ax.figure)
