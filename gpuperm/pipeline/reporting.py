"""From what a run has counted to the result that users see."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuperm.pipeline.counted import Counted
from gpuperm.pipeline.notes import notes_on
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.results.fields import Description, Drawn
from gpuperm.results.result import Result

DRAWN = 10**5
"""The most null values that a plot draws."""
PERFECT_FIT = 1e6
"""A t or F beyond this stands for infinity, and would squash a plot."""


def report(counted: Counted, test: PreparedTest, description: Description, seed: int) -> Result:
    job = counted.job
    calibration = counted.calibration
    family = counted.family
    observed_map = family.map if family else None
    first = job.tiles[0].statistic
    found = counted.found

    def shaped(values: np.ndarray | None) -> Any:
        if values is None:
            return None
        return values.reshape(test.shape) if test.shape else values.item()

    values = job.values(calibration.observed)
    null = counted.reported(counted.kept)
    if first.null == "skewed":  # the way back to effects rounds, and ties must still count
        np.copyto(null, values, where=np.abs(counted.kept - calibration.observed) <= calibration.tolerance)
    estimates = None if first.estimate is None else job.per_outcome(lambda tile: tile.statistic.estimate)
    null_means = job.per_outcome(lambda tile: tile.statistic.rescaled(found.null_mean[tile.columns]))
    zscores = found.zscore * job.per_outcome(lambda tile: np.where(np.less(tile.statistic.scale, 0), -1, 1))

    return test.result(
        statistic=shaped(values),
        estimate=shaped(estimates),
        pvalue=shaped(found.pvalue),
        pvalue_adjusted=shaped(family.adjusted if family else None),
        adjust=family.method if family else None,
        standardized=shaped(_standardized(counted, values, zscores)),
        zscore=shaped(zscores),
        null_mean=shaped(null_means),
        n_resamples=calibration.total,
        n_used=shaped(counted.stopped.used if counted.stopped else None),
        n_extreme=shaped(found.n_extreme.astype(np.int64) if calibration.total < 2**53 else found.n_extreme),
        exact=job.is_exact,
        null_distribution=null.reshape(-1, *test.shape) if counted.keeps_all else None,
        null_maximum=family.maxima if family else None,
        alternative=calibration.tails.alternative,
        two_sided=calibration.tails.two_sided,
        seed=seed,
        backend=counted.backend,
        description=_described(description, counted, test.shape),
        drawn=_drawn(counted, null, values),
        enhanced=shaped(observed_map.enhanced * np.sign(np.ravel(first.scale)[0]) + 0.0 if observed_map else None),
        cluster_labels=shaped(observed_map.labels if observed_map else None),
        mask=family.mask if family else None,
        **first.details,
    )


def _described(description: Description, counted: Counted, shape: tuple[int, ...]) -> Description:
    first = counted.job.tiles[0].statistic
    return replace(
        description,
        statistic=description.statistic or first.name,
        names=description.names if len(description.names or ()) == counted.job.width else None,
        n_rows=np.full(shape, description.n_rows) if shape else description.n_rows,
        notes=(*description.notes, *notes_on(counted)),
        shows_null_mean=description.shows_null_mean and first.null != "upper",
    )


def _standardized(counted: Counted, values: np.ndarray, zscores: np.ndarray) -> np.ndarray:
    """The observed values on the scale that is common to all outcomes."""
    job = counted.job
    observed = counted.calibration.observed
    first = job.tiles[0].statistic
    if first.unbounded and (first.spread is not None or not counted.family):
        return values
    if counted.family:
        return np.where(np.isnan(observed), np.nan, counted.family.scale.observed * np.sign(np.ravel(first.scale)[0]))
    if first.spread is None:
        return zscores
    spread = job.per_outcome(lambda tile: tile.statistic.spread)
    return np.divide(observed, spread, out=np.zeros(job.width), where=spread > 0)


def _drawn(counted: Counted, null: np.ndarray, values: np.ndarray) -> Drawn:
    """For the first outcome, unless there are maxima."""
    family = counted.family
    if family and family.maxima is not None:
        most = float(family.scale.extremeness.max(initial=0 if family.map else -np.inf))
        return Drawn(family.maxima[:DRAWN], most, upper=most)

    calibration = counted.calibration
    statistic = counted.job.tiles[0].statistic
    sample = null[:DRAWN, 0]
    if statistic.unbounded:
        sample = sample[np.abs(sample) < PERFECT_FIT]
    limits = np.array(calibration.tails.limits(calibration.observed, calibration.tolerance))
    lower, upper = statistic.rescaled(limits[:, counted.job.tiles[0].columns])[:, 0].tolist()
    has_lower, has_upper = counted.found.sides[:, 0]
    if np.ravel(statistic.scale)[0] < 0:
        lower, upper, has_lower, has_upper = upper, lower, has_upper, has_lower
    return Drawn(sample, values[0], lower if has_lower else -np.inf, upper if has_upper else np.inf)
