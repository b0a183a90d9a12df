"""What must be known before the resamples are counted: the observed scores, their ties and their common scale."""

from dataclasses import dataclass

import numpy as np

from gpuperm.backends import Backend
from gpuperm.engine.accumulators.tails import TailCounts
from gpuperm.engine.common_scale import CommonScale
from gpuperm.engine.job import Job, Tile
from gpuperm.engine.runner import Runner
from gpuperm.engine.tails import Tails
from gpuperm.statistics.ties import PILOT

SCALE_PILOT = 2000
"""Resamples that find a null's mean and spread, where no formula gives them."""


@dataclass(frozen=True)
class Calibration:
    """How a test of `total` resamples will judge each outcome's scores."""

    total: int
    tails: Tails
    observed: np.ndarray
    tolerance: np.ndarray
    origin: np.ndarray
    """A value near the null scores, about which their moments lose no digits."""
    pilot: np.ndarray
    """The scores of the first resamples, if they have had to be run already."""
    pilot_backends: set[str]

    def tail_counts(self) -> TailCounts:
        return TailCounts.of(*self.tails.limits(self.observed, self.tolerance), self.origin)


def calibrate(runner: Runner, job: Job, tails: Tails, total: int, preparer: Backend, keeps_all: bool) -> Calibration:
    """The data as observed are scored by the back end that prepared them."""
    observed = job.observed(preparer)
    pilot = np.empty((0, job.width))
    backends = set()
    if job.tiles[0].statistic.rounding.unit is None:  # a user's statistic shows its scale only in its scores
        pilot, backend = runner.collect(job, range(total if keeps_all else min(total, PILOT)))
        backends = set(backend.split("+"))

    def tolerance(tile: Tile) -> np.ndarray:
        return tile.statistic.rounding.tolerance(observed[tile.columns], pilot[:PILOT, tile.columns])

    origin = np.where(np.isfinite(observed) & (not has_known_spread(job)), observed, 0)
    return Calibration(total, tails, observed, job.per_outcome(tolerance), origin, pilot, backends)


def has_known_spread(job: Job) -> bool:
    return all(tile.statistic.spread is not None for tile in job.tiles)


def common_scale(
    runner: Runner, job: Job, calibration: Calibration, standardise: bool, by_tail: bool = False
) -> CommonScale:
    """From each outcome's null centre and spread, or else with the statistics as they are.

    `by_tail` makes every doubled test keep each tail's maximum.
    """
    if has_known_spread(job):
        centre = np.zeros(job.width)
        spread = job.per_outcome(lambda tile: tile.statistic.spread)
    else:
        centre, spread = _from_pilot(runner, job, calibration)
    is_skewed = job.tiles[0].statistic.null == "skewed"
    if not standardise and not is_skewed:
        scale = job.per_outcome(lambda tile: tile.statistic.scale)
        offset = job.per_outcome(lambda tile: tile.statistic.offset)
        centre = -offset / scale * (calibration.tails.two_sided != "absolute")
        spread = (spread > 0) / np.abs(scale)
    by_tail = by_tail or is_skewed or not standardise
    return CommonScale.of(calibration.tails, calibration.observed, calibration.tolerance, centre, spread, by_tail)


def _from_pilot(runner: Runner, job: Job, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
    count = min(calibration.total, SCALE_PILOT)
    accumulators = [calibration.tail_counts()]
    (totals,) = runner.run(job, accumulators, range(count)).finish(accumulators)
    # The data as observed, which lie at the origin, count as one more unless they are already among them.
    mean, spread = totals.moments(count + (not job.is_exact or count < calibration.total))
    usable = np.isfinite(spread)
    off_centre = job.per_outcome(lambda tile: tile.statistic.null != "centred")
    centre = np.where(usable, calibration.origin + mean, 0) * off_centre
    varies = ~(spread <= calibration.tolerance) & ~np.isnan(calibration.observed)
    return centre, np.where(usable, spread, 1) * varies
