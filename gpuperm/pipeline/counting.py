"""Counts a test's resamples in the way that its adjustment needs: alone, by maxima, as a map, or until they stop."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuperm.backends.arrays import ceil_div
from gpuperm.backends.maps import Graph
from gpuperm.engine import adjustment, significance
from gpuperm.engine.accumulators.accumulator import Accumulator
from gpuperm.engine.accumulators.kept import Kept
from gpuperm.engine.accumulators.map_maxima import MapMaxima
from gpuperm.engine.accumulators.maxima import Maxima
from gpuperm.engine.calibration import Calibration, calibrate, common_scale
from gpuperm.engine.job import Job
from gpuperm.engine.observed_map import ObservedMap
from gpuperm.engine.runner import Runner
from gpuperm.engine.stopping import FDR_EXTREMES, FDR_MOST, Stopping
from gpuperm.engine.tails import Tails
from gpuperm.maps import Enhancement
from gpuperm.pipeline import tiling
from gpuperm.pipeline.counted import Counted, Family, Stopped
from gpuperm.pipeline.intervals import with_interval
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.reporting import report
from gpuperm.results.fields import Description
from gpuperm.results.result import Result

KEPT_BY_DEFAULT = 10**6
"""Scores up to which the null distribution is kept."""
PLOTTED = 10**5
"""Scores that are kept in any case, for the plot."""


@dataclass(frozen=True)
class Run:
    """All that is settled before a back end is opened."""

    options: Options
    test: PreparedTest
    description: Description
    job: Job
    total: int
    keeps_all: bool
    is_family: bool
    is_open_ended: bool
    """Whether FDR takes as many resamples as it needs."""
    graph: Graph | None

    def on(self, runner: Runner) -> Result:
        job = self.job
        if not job.tiles or (len(job.tiles) > 1 and runner.name != "numpy"):
            # A step-down prepares the outcomes again in the order that it needs, and stopping those that are left.
            job = tiling.for_runner(job, self.test, runner, keep=self.options.adjust != "step-down" and not self._stops)
        tails = Tails.of(job.tiles[0].statistic.null, self.options.alternative, self.options.two_sided)
        preparer = runner.preparer(self.test.size)
        calibration = calibrate(runner, job, tails, self.total, preparer, self.keeps_all and not self._stops)
        result = report(self._count(runner, job, calibration), self.test, self.description, self.options.seed)
        if self.options.confidence_level is None or self.test.shifts is None:
            return result
        return with_interval(result, runner, job, self.test.shifts, self.options.confidence_level)

    @property
    def _stops(self) -> bool:
        return not self.job.is_exact and (self.is_open_ended or self.options.stop_after is not None)

    def _count(self, runner: Runner, job: Job, calibration: Calibration) -> Counted:
        if self._stops:
            return self._count_until_stopped(runner, job, calibration)
        if self.graph:
            return self._count_map(runner, job, calibration)
        return (self._count_family if self.is_family else self._count_alone)(runner, job, calibration)

    def _count_until_stopped(self, runner: Runner, job: Job, calibration: Calibration) -> Counted:
        def job_of(outcomes: np.ndarray) -> Job:
            if len(outcomes) == job.width:
                return job
            return tiling.for_runner(replace(job, width=len(outcomes)), self.test.of_outcomes(outcomes), runner)

        keep_null = self.options.keep_null
        scale = common_scale(runner, job, calibration, standardise=True) if self.is_family else None
        capped = replace(calibration, total=FDR_MOST) if self.is_open_ended else calibration
        n_kept = 0 if job.width > 1 else {None: KEPT_BY_DEFAULT, False: PLOTTED, True: self.total}[keep_null]
        stopping = Stopping(runner, capped, job_of, int(self.options.stop_after or FDR_EXTREMES), n_kept)
        found = stopping.run(scale.live if scale and self.is_open_ended else None)

        most = int(stopping.used.max())
        kept = runner.collect(job, range(most))[0] if keep_null and job.width > 1 else stopping.kept
        family = Family.by_fdr(scale, found.pvalue) if scale else None
        n_bounded = np.count_nonzero(found.n_extreme < stopping.wanted) if self.is_open_ended else 0
        return Counted(
            job,
            replace(calibration, total=most),
            found,
            kept,
            len(kept) == most and keep_null is not False,
            family,
            "+".join(sorted(stopping.backends)),
            Stopped(stopping.used, stopping.wanted, int(n_bounded)),
        )

    def _count_alone(self, runner: Runner, job: Job, calibration: Calibration) -> Counted:
        (kept, totals), backend = self._tally(runner, job, calibration, calibration.tail_counts())
        found = significance.summarise(calibration, totals, job.is_exact)
        return Counted(job, calibration, found, kept, self.keeps_all, None, backend)

    def _count_family(self, runner: Runner, job: Job, calibration: Calibration) -> Counted:
        method = str(self.options.adjust)
        scale = common_scale(runner, job, calibration, method != "max")
        maxima = Maxima(calibration.tail_counts(), scale, stepwise=method == "step-down")
        ordered = tiling.for_runner(job, self.test, runner, scale.least_extreme_first()) if maxima.stepwise else job
        (kept, totals), backend = self._tally(runner, ordered, calibration, maxima)
        found = significance.summarise(calibration, totals.tails, job.is_exact)
        if method == "fdr-bh":
            family = replace(Family.by_fdr(scale, found.pvalue), maxima=totals.maxima)
        else:
            stepwise = totals.stepwise if maxima.stepwise else None
            adjusted = adjustment.by_maxima(scale, totals.beyond, stepwise, self.total, job.is_exact)
            family = Family(method, scale, np.maximum(adjusted, found.pvalue), totals.maxima)
        return Counted(job, calibration, found, kept, self.keeps_all, family, backend)

    def _count_map(self, runner: Runner, job: Job, calibration: Calibration) -> Counted:
        enhancement = self.options.adjust
        assert isinstance(enhancement, Enhancement)
        assert self.graph
        scale = common_scale(runner, job, calibration, standardise=not job.calls_user, by_tail=True)
        enhancement = enhancement.clear_of(float(np.median(np.nan_to_num(calibration.tolerance * scale.scaling[1]))))
        observed = ObservedMap.of(enhancement, self.graph, job, calibration, scale)
        maxima = MapMaxima(enhancement, self.graph, observed.scale, job.calls_user)
        tallied, backend = self._tally(runner, job, calibration, calibration.tail_counts(), maxima)
        kept, totals, (beyond, largest) = tallied
        found = significance.summarise(calibration, totals, job.is_exact)
        adjusted = adjustment.by_maxima(observed.scale, beyond, None, self.total, job.is_exact)
        adjusted[np.isnan(found.pvalue)] = np.nan
        family = Family(enhancement.name, observed.scale, adjusted, largest, observed, enhancement.neighbourhood.mask)
        return Counted(job, calibration, found, kept, self.keeps_all, family, backend)

    def _tally(
        self, runner: Runner, job: Job, calibration: Calibration, *counting: Accumulator[Any]
    ) -> tuple[list[Any], str]:
        """The scores that are kept and then what each of these has found, and the back end that ran."""
        accumulators = [Kept(job.width, self._n_kept()), *counting]
        tally = significance.count(runner, job, calibration, accumulators)
        return tally.finish(accumulators), tally.backend

    def _n_kept(self) -> int:
        if self.keeps_all:
            return self.total
        return 0 if self.is_family else min(self.total, ceil_div(PLOTTED, self.test.width))
