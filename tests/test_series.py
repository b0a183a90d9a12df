"""Series, and the user's own permutations."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import signal, stats

import gpuperm as gp
from gpuperm.backends.arrays import to_host

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 12))
LABELS = np.array(list("abaabbacabcc"))


def drifting(rng, *shape, memory=0.9):
    return signal.lfilter([1], [1, -memory], rng.normal(size=(shape[0] + 100, *shape[1:])), axis=0)[100:]


def all_shifts():
    members = [np.flatnonzero(label == LABELS) for label in "abc"]
    for steps in product(*map(range, map(len, members))):
        rows = np.empty(12, dtype=int)
        rows[np.concatenate(members)] = np.concatenate(list(map(np.roll, members, steps)))
        yield rows


def test_each_series_is_shifted_by_itself(backend):
    shifts = np.array(list(all_shifts()))
    design = gp.series(LABELS)
    result = gp.correlation_test(X, Y, statistic="pearson", design=design)
    null = np.array([np.corrcoef(X, Y[rows])[0, 1] for rows in shifts])
    assert_allclose(np.sort(result.null_distribution), np.sort(null))
    assert result.pvalue == approx(np.mean(abs(null - null.mean()) >= abs(null[0] - null.mean()) - 1e-12))
    drawn, counts = np.unique(to_host(gp.permutations(design, 3000, rng=1)), axis=0, return_counts=True)
    assert_array_equal(drawn, np.unique(shifts, axis=0))
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    "test",
    [
        partial(gp.group_test, Y, X > 0),
        partial(gp.group_test, Y, X > 0, statistic="median", two_sided="doubled"),
        partial(gp.correlation_test, X, np.c_[Y, Y**2]),
        partial(gp.regression_test, Y, X, X**2),
        partial(gp.independence_test, X, Y),
        partial(gp.permanova, Y, X > 0, metric="euclidean"),
    ],
)
def test_listing_a_designs_permutations_gives_the_same_test(backend, test):
    shifted = test(design=gp.series(LABELS))
    listed = test(design=gp.given(list(all_shifts())[1:]), n_resamples=5)
    assert (listed.n_resamples, listed.exact, shifted.n_resamples) == (59, False, 60)
    assert_allclose(listed.pvalue, shifted.pvalue)


def test_unrelated_series_are_not_called_correlated():
    x, y = drifting(RNG, 150, 2, 400).swapaxes(0, 1)

    def rate(design):
        return np.mean(
            [
                gp.correlation_test(*pair, design=design, n_resamples=199, rng=1).pvalue <= 0.05
                for pair in zip(x.T, y.T, strict=True)
            ]
        )

    assert rate(None) > 0.4
    assert 0.015 < rate(gp.series(150)) < 0.09


def test_pairs_flip_in_blocks():
    result = gp.paired_test(Y, statistic="mean", design=gp.series(12, block=5))
    assert result.pvalue == gp.paired_test(np.add.reduceat(Y, [0, 5, 10]), statistic="mean").pvalue
    with pytest.raises(ValueError, match="block="):
        gp.paired_test(Y, design=gp.series(12))


def test_the_bootstrap_draws_circular_blocks_within_each_series(backend):
    labels = np.arange(12) % 2
    seen = []

    def recorded(sample, axis):
        seen.append(to_host(sample).reshape(-1, 12))
        return sample.mean(axis)

    run = partial(
        gp.bootstrap, (np.arange(12.0),), design=gp.series(labels, block=3), method="basic", n_resamples=300, rng=1
    )
    assert_allclose(run(recorded).bootstrap_distribution, run(np.mean).bootstrap_distribution)
    times = np.concatenate(seen[1:]).reshape(300, 2, 3, 2)
    assert (times % 2 == [0, 1]).all()
    assert (np.diff(times, axis=2) % 12 == 2).all()
    assert len(np.unique(times[:, :, 0])) == 12


def test_the_estimated_blocks_give_intervals_that_cover():
    def covers(sample, design):
        low, high = gp.bootstrap((sample,), np.mean, design=design, n_resamples=499, rng=1).confidence_interval
        return low < 0 < high

    samples = drifting(RNG, 1000, 300, memory=0.6).T
    assert np.mean([covers(sample, gp.series(1000)) for sample in samples]) > 0.9
    assert np.mean([covers(sample, None) for sample in samples]) < 0.75
    assert "circular blocks of" in repr(gp.bootstrap((samples[0],), np.mean, design=gp.series(1000), n_resamples=99))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gp.given([[0, 1, 1]]), "one to one"),
        (lambda: gp.given([[1, 2, 3], [3, 1, 2]]), "subtract 1"),
        (lambda: gp.given([[0, 2], [1, 0], [2, 1]]), "transpose"),
        (lambda: gp.given([0, 1, 2]), "resamples, rows"),
        (lambda: gp.permutations(gp.given([[1, 0]]), 2), "only 1"),
        (lambda: gp.correlation_test(X, Y, design=gp.given([[1, 0]])), "same length"),
        (lambda: gp.bootstrap(([1, 2],), np.mean, design=gp.given([[1, 0]])), "only permutes"),
        (lambda: gp.correlation_test(X, Y, design=gp.series(np.arange(12))), "pass its length"),
        (lambda: gp.group_test(Y, LABELS, design=gp.series(LABELS)), "clusters"),
        (lambda: gp.series(10, block=6), "two blocks"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_given_permutations_break_a_pairing():
    design = gp.given(list(all_shifts())[1:])
    result = gp.permutation_test(
        (X, X + Y / 9), np.vdot, permutation_type="pairings", design=design, alternative="greater"
    )
    assert result.pvalue == 1 / 60


@pytest.mark.parametrize("make", [pd.date_range, pd.period_range])
def test_dates_out_of_order_are_refused(make):
    dates = make("2020-01-01", periods=30)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), dates, ["x", "y"])
    shuffled = frame.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="Sort the rows by date"):
        gp.correlation_test(shuffled.x, shuffled.y, design=gp.series(30))
    with pytest.raises(ValueError, match="Sort the rows by date"):
        gp.bootstrap((shuffled.x,), np.mean, design=gp.series(30))
    for rows in (frame, frame[::-1], frame.set_axis(dates.where(np.arange(30) != 7))):
        assert gp.correlation_test(rows.x, rows.y, design=gp.series(30)).n_resamples == 30
    panel = pd.concat([frame.assign(who=1), frame.assign(who=2)])
    panel.iloc[3, 0] = np.nan
    assert gp.correlation_test(panel.x, panel.y, design=gp.series(panel.who), nan_policy="omit").n_resamples == 29 * 30
