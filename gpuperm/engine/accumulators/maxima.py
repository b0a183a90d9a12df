"""Each resample's most extreme outcome, and how often it is as extreme as each observed one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuperm.backends.arrays import Array
from gpuperm.backends.unfinished import Comparison
from gpuperm.engine.accumulators.accumulator import Accumulator, Scores
from gpuperm.engine.accumulators.tails import TailCounts, TailTotals
from gpuperm.engine.common_scale import CommonScale

KEPT_MAXIMA = 10**6


class MaximumTotals(NamedTuple):
    """What the resamples' maxima came to."""

    tails: TailTotals
    beyond: np.ndarray
    """(2, outcomes): how many reached each outcome's threshold, upwards and downwards."""
    stepwise: np.ndarray
    """For each outcome, how many did so among only itself and the less extreme ones."""
    maxima: np.ndarray
    """Of the first resamples."""


@dataclass(frozen=True, eq=False)
class Maxima(Accumulator[tuple[Array, ...]]):
    """It counts the tails too, so that one pass over the scores does for both.

    Its state holds the fields of `MaximumTotals`, and then the extremes of the batch under way.
    """

    counts: TailCounts
    scale: CommonScale
    stepwise: bool = False
    """For Westfall and Young's step-down. The job must then list its outcomes least extreme first."""

    def add(self, so_far: tuple[Array, ...] | None, scores: Scores) -> tuple[Array, ...]:
        xp = scores.backend.xp
        width = self.scale.thresholds.shape[1]
        tails, beyond, reached, kept, earlier = so_far or (None, xp.zeros((2, width)), xp.zeros(width), [], None)
        thresholds = scores.own(self.scale.own_thresholds) if self.stepwise else None
        comparison = Comparison(scores.own(self.scale.scaling), earlier, thresholds)
        found = scores.backend.tally(scores.unfinished, scores.own(self.counts.limits), comparison)
        tails = self.counts.added(tails, scores, found.totals)
        if self.stepwise:
            reached[scores.columns] += found.reached
        if scores.is_last:
            record(self.scale, scores, found.extremes, beyond, kept)
        return tails, beyond, reached, kept, None if scores.is_last else found.extremes

    def merge(self, earlier: tuple[Array, ...], later: tuple[Array, ...]) -> tuple[Array, ...]:
        return *(first + second for first, second in zip(earlier[:-1], later[:-1], strict=True)), None

    def finish(self, state: tuple[Array, ...] | None) -> MaximumTotals:
        assert state is not None
        tails, beyond, reached, kept, _ = state
        return MaximumTotals(self.counts.finish(tails), beyond, reached, np.concatenate(kept))


def record(scale: CommonScale, scores: Scores, extremes: Array, beyond: Array, kept: list[Array]) -> None:
    """Counts a batch's (2, resamples) extremes into `beyond`, and adds those of the first resamples to `kept`."""
    xp = scores.backend.xp
    sides = scale.sides
    if scale.is_absolute:
        extremes[:] = xp.maximum(*extremes)
    for side in sides:
        thresholds = scores.backend.constant(scale.thresholds)[side]
        beyond[side] += len(scores.resamples) - xp.searchsorted(xp.sort(extremes[side]), thresholds)
    if (room := KEPT_MAXIMA - scores.resamples.start) > 0:
        kept.append(xp.maximum(extremes[sides[0], :room], extremes[sides[-1], :room]))
