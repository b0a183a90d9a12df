"""The notes that a summary ends with, where a result could be misread."""

import numpy as np

from gpuperm.engine import significance
from gpuperm.engine.significance import Significance
from gpuperm.engine.tails import Tails
from gpuperm.pipeline.counted import Counted, Stopped

SEARCHED = 2000
"""Null scores in which to look for the smallest p-value within reach."""
USUAL_LEVEL = 0.05


def notes_on(counted: Counted) -> tuple[str, ...]:
    found = counted.found
    untestable = next(([tile.statistic.note] for tile in counted.job.tiles if tile.statistic.note), [])
    reach = _stopping(counted.stopped) if counted.stopped else _out_of_reach(counted, found)
    return (*untestable, *_undefined(counted, found), *reach, *_held_back(counted, found))


def _undefined(counted: Counted, found: Significance) -> tuple[str, ...]:
    if not (np.isnan(found.null_mean) & ~np.isnan(counted.calibration.observed)).any():
        return ()
    return ("some resamples have no finite statistic; those that are NaN (such as failed fits) count as extreme",)


def _stopping(stopped: Stopped) -> tuple[str, ...]:
    who = "each outcome stops" if len(stopped.used) > 1 else "the test stops"
    rule = f"{who} once its count of extreme resamples reaches {stopped.wanted:,}"
    if not stopped.n_bounded:
        return (rule,)
    return rule, f"the p-values of outcomes that did not stop ({stopped.n_bounded:,}) are upper bounds"


def _held_back(counted: Counted, found: Significance) -> tuple[str, ...]:
    """A note if FDR fails to find outcomes only because the resamples are too few."""
    family = counted.family
    if not family or family.method != "fdr-bh" or counted.job.is_exact:
        return ()
    count = np.count_nonzero((found.n_extreme == 0) & (family.adjusted > USUAL_LEVEL))
    if not count:
        return ()
    return (
        f"only more resamples could show the outcomes that are beyond all of these ({count:,}) to be significant; "
        "a built-in statistic takes as many as it needs if n_resamples is left out",
    )


def _out_of_reach(counted: Counted, found: Significance) -> tuple[str, ...]:
    """A note if no outcome could have been significant."""
    if (found.pvalue <= USUAL_LEVEL).any():
        return ()
    if counted.family:
        null = counted.kept[:0, 0] if counted.family.maxima is None else counted.family.maxima
        tolerance = 1e-9
        tails = Tails("greater", None)
    else:
        null = counted.kept[:, 0]
        tolerance = counted.calibration.tolerance[0]
        tails = counted.calibration.tails
    least = significance.smallest_pvalue(null[:SEARCHED], tolerance, tails, counted.job.is_exact)
    if not least > USUAL_LEVEL:
        return ()
    return (
        f"with these data, this design and these resamples the test cannot reach p <= 0.05; its least is {least:.2g}",
    )
