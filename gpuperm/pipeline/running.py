"""Runs a prepared test: settles the number of resamples, refuses what cannot run, and chooses a back end."""

import math
from dataclasses import replace

from gpuperm.backends import open_backend
from gpuperm.backends.stream import key_of
from gpuperm.engine import placement
from gpuperm.engine.job import WHOLE_ROW, Job
from gpuperm.engine.runner import with_runner
from gpuperm.limits import KEPT_SCORE, require_memory
from gpuperm.maps import Enhancement
from gpuperm.pipeline import exact, tiling
from gpuperm.pipeline.counting import KEPT_BY_DEFAULT, Run
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.reporting import report
from gpuperm.results.fields import Description
from gpuperm.results.result import Result
from gpuperm.settings import Settings

LISTED_SCORES = 10**9
"""Up to this many, FDR lists all the arrangements instead of drawing as many as it needs."""

ENHANCED_OUTCOME = 600
"""Bytes for each outcome of a map, at the peak of enhancing it as observed."""


def run_test(
    options: Options, test: PreparedTest, description: Description, *, adjust: bool = True, batch: int | None = None
) -> Result:
    """`adjust`: whether many outcomes are one family. `batch` limits what a user's function gets at once."""
    is_family = adjust and bool(test.shape)
    if options.stop_after and is_family and options.adjust != "fdr-bh":
        raise ValueError(
            "stop_after cannot go with an adjustment by maxima, which needs every outcome in every resample. "
            "For many outcomes, pass adjust='fdr-bh'."
        )
    if counted := exact.without_enumeration(options, test, is_family):
        return report(counted, test, description, options.seed)
    # A user's function computes every outcome, so it would gain nothing as they drop out.
    is_open_ended = is_family and options.is_open_ended and test.rows is not None
    total, is_exact = options.resamples(test.scheme, LISTED_SCORES // test.width if is_open_ended else 0)
    keeps_all = total * test.width <= KEPT_BY_DEFAULT if options.keep_null is None else options.keep_null
    if keeps_all:
        require_memory(KEPT_SCORE * total * test.width, "keeping the null distribution")
    if options.confidence_level is not None and test.shifts is None:
        raise ValueError(
            "confidence_level needs one outcome, and a difference of means or a coefficient. "
            "For an interval of another statistic, use bootstrap."
        )

    job = Job(test.scheme, [], test.width, None if is_exact else key_of(options.seed), batch)
    graph = None
    if isinstance(options.adjust, Enhancement):
        _require_room_for_a_map(test.width, options.settings)
        graph = options.adjust.neighbourhood.in_order_of(description.names).graph(test.shape)
        job = replace(job, tallying=options.adjust.cost(graph))
    job, backend = _placed(options, test, job, total)
    run = Run(options, test, description, job, total, keeps_all, is_family, is_open_ended, graph)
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
