"""Counts a test's resamples, and turns the counts into p-values."""

import math
from dataclasses import dataclass

import numpy as np

from gpuperm.backends import Backend
from gpuperm.backends.unfinished import Unfinished
from gpuperm.engine.accumulators.accumulator import Scores
from gpuperm.engine.accumulators.tails import TailTotals
from gpuperm.engine.calibration import Calibration
from gpuperm.engine.job import Job
from gpuperm.engine.runner import Runner
from gpuperm.engine.tails import Tails
from gpuperm.engine.tally import Accumulators, Tally


@dataclass(frozen=True)
class Significance:
    """Each outcome's standing in its own null, with the mean as a score."""

    n_extreme: np.ndarray
    pvalue: np.ndarray
    null_mean: np.ndarray
    zscore: np.ndarray
    sides: np.ndarray
    """(2, outcomes): whether the p-value counts the lower tail, and the upper."""


def count(runner: Runner, job: Job, calibration: Calibration, accumulators: Accumulators) -> Tally:
    """Over all the resamples. Those of the pilot are not run again."""
    tally = Tally.empty(accumulators)
    tally.backends |= calibration.pilot_backends
    done = len(calibration.pilot)
    if done:
        (tile,) = job.tiles
        pilot = Unfinished.of_scores(calibration.pilot[:, tile.columns])
        with np.errstate(all="ignore"):
            tally.add(accumulators, Scores(Backend(), range(done), tile.columns, pilot, True, True))
    tally.merge(accumulators, runner.run(job, accumulators, range(done, calibration.total)))
    return tally


def summarise(calibration: Calibration, totals: TailTotals, exact: bool) -> Significance:
    total = calibration.total
    n_extreme = calibration.tails.count(totals.lower, totals.upper, total)
    return with_moments(calibration, n_extreme, calibration.tails.pvalue(n_extreme, total, exact), totals, total)


def with_moments(
    calibration: Calibration, n_extreme: np.ndarray, pvalue: np.ndarray, totals: TailTotals, count: int | np.ndarray
) -> Significance:
    """The totals are of `count` resamples."""
    mean, deviation = totals.moments(count)
    with np.errstate(all="ignore"):
        zscore = (calibration.observed - calibration.origin - mean) / deviation
    zscore = np.where(deviation > calibration.tolerance, zscore, np.nan)
    pvalue = np.where(np.isnan(calibration.observed), np.nan, pvalue)
    return Significance(
        n_extreme, pvalue, calibration.origin + mean, zscore, calibration.tails.sides(totals.lower, totals.upper)
    )


def smallest_pvalue(null: np.ndarray, tolerance: float, tails: Tails, exact: bool) -> float:
    """The p-value that the most extreme of these null scores would have had."""
    null = null[~np.isnan(null)]
    if not len(null):
        return math.nan
    candidates = np.array([null.min(), null.max()])
    lower, upper = tails.limits(candidates, np.full(2, tolerance))
    counts = tails.count((null <= lower[:, None]).sum(axis=1), (null >= upper[:, None]).sum(axis=1), len(null))
    return float(tails.pvalue(counts.min() - (not exact), len(null), exact))
