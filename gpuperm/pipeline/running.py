"""Runs a prepared test: chooses a back end, calibrates, counts the resamples and reports."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuperm.backends import open_backend
from gpuperm.backends.arrays import ceil_div
from gpuperm.backends.maps import Graph
from gpuperm.backends.stream import key_of
from gpuperm.engine import adjustment, placement, significance
from gpuperm.engine.accumulators.accumulator import Accumulator
from gpuperm.engine.accumulators.kept import Kept
from gpuperm.engine.accumulators.map_maxima import MapMaxima
from gpuperm.engine.accumulators.maxima import Maxima
from gpuperm.engine.calibration import Calibration, calibrate, common_scale
from gpuperm.engine.job import WHOLE_ROW, Job
from gpuperm.engine.observed_map import ObservedMap
from gpuperm.engine.runner import Runner, with_runner
from gpuperm.engine.tails import Tails
from gpuperm.limits import KEPT_SCORE, require_memory
from gpuperm.maps import Enhancement
from gpuperm.pipeline import tiling
from gpuperm.pipeline.intervals import with_interval
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.reporting import Counted, Family, report
from gpuperm.results.fields import Description
from gpuperm.results.result import Result
from gpuperm.settings import Settings

KEPT_BY_DEFAULT = 10**6
"""Scores up to which the null distribution is kept."""
PLOTTED = 10**5
"""Scores that are kept in any case, for the plot."""

ENHANCED_OUTCOME = 600
"""Bytes for each outcome of a map, at the peak of enhancing it as observed."""


def run_test(
    options: Options, test: PreparedTest, description: Description, *, adjust: bool = True, batch: int | None = None
) -> Result:
    """`adjust`: whether many outcomes are one family. `batch` limits what a user's function gets at once."""
    total, exact = options.resamples(test.scheme)
    keeps_all = total * test.width <= KEPT_BY_DEFAULT if options.keep_null is None else options.keep_null
    if keeps_all:
        require_memory(KEPT_SCORE * total * test.width, "keeping the null distribution")
    if options.confidence_level is not None and test.shifts is None:
        raise ValueError("confidence_level needs one outcome, and a difference of means or a coefficient")

    job = Job(test.scheme, [], test.width, None if exact else key_of(options.seed), batch)
    graph = None
    if isinstance(options.adjust, Enhancement):
        _require_room_for_a_map(test.width, options.settings)
        graph = options.adjust.neighbourhood.graph(test.shape)
        job = replace(job, tallying=options.adjust.cost(graph))
    job, backend = _placed(options, test, job, total)
    run = _Run(options, test, description, job, total, keeps_all, adjust and bool(test.shape), graph)
    return with_runner(options.settings, backend, run.on)


def _require_room_for_a_map(width: int, settings: Settings) -> None:
    require_memory(ENHANCED_OUTCOME * width, f"enhancing a map of {width:,} outcomes")
    if (size := WHOLE_ROW.bytes * width) > (settings.max_memory or math.inf):
        raise MemoryError(
            f"one resample's map of {width:,} outcomes takes {size:,} bytes, and clusters need it whole. "
            f"Raise max_memory, which is {settings.max_memory:,.0f}."
        )


def _placed(options: Options, test: PreparedTest, job: Job, total: int) -> tuple[Job, str]:
    """The job, with its tiles if they had to be prepared to judge the work, and the back end for it."""
    if test.size >= max(placement.LARGE, 1):
        work = total * (job.nanoseconds + test.size * test.work_per_value)
        return job, placement.backend_for(options.settings, work, test.on_device, values=test.size)
    job = tiling.on_host(job, test, open_backend("numpy"))
    if test.host_only:
        return job, "numpy"
    work = total * job.nanoseconds
    return job, placement.backend_for(options.settings, work, test.on_device, calls_user=job.calls_user)


@dataclass(frozen=True)
class _Run:
    """All that is settled before a back end is opened."""

    options: Options
    test: PreparedTest
    description: Description
    job: Job
    total: int
    keeps_all: bool
    is_family: bool
    graph: Graph | None

    def on(self, runner: Runner) -> Result:
        job = self.job
        if not job.tiles or (len(job.tiles) > 1 and runner.name != "numpy"):
            # A step-down prepares the outcomes again, in the order that it needs.
            job = tiling.for_runner(job, self.test, runner, keep=self.options.adjust != "step-down")
        tails = Tails.of(job.tiles[0].statistic.null, self.options.alternative, self.options.two_sided)
        calibration = calibrate(runner, job, tails, self.total, runner.preparer(self.test.size), self.keeps_all)
        count = self._count_map if self.graph else self._count_family if self.is_family else self._count_alone
        result = report(count(runner, job, calibration), self.test, self.description, self.options.seed)
        if self.options.confidence_level is None or self.test.shifts is None:
            return result
        return with_interval(result, runner, job, self.test.shifts, self.options.confidence_level)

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
            adjusted = adjustment.benjamini_hochberg(found.pvalue, scale.live)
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
