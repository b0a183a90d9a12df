"""Stops each outcome at its h-th extreme resample (Besag and Clifford 1991).

The resamples run in rounds of fixed lengths, and where an outcome stops is found by a running count within its
round. So no setting changes an answer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuperm.backends.arrays import ceil_div
from gpuperm.engine.accumulators.accumulator import Accumulator
from gpuperm.engine.accumulators.kept import Kept
from gpuperm.engine.accumulators.tails import TailCounts, TailTotals
from gpuperm.engine.adjustment import benjamini_hochberg
from gpuperm.engine.calibration import Calibration
from gpuperm.engine.job import Job, split
from gpuperm.engine.runner import Runner
from gpuperm.engine.significance import Significance, with_moments
from gpuperm.engine.tails import proportion

FDR_EXTREMES = 20
FDR_LEVEL = 0.01
FDR_MOST = 10**8
"""Under FDR, outcomes that are still running go on until all reach this adjusted p, or this many resamples."""

FIRST_LOOK = 9999
"""The rounds grow quickly up to here, where FDR is first looked at, and slowly afterwards."""

SCANNED = 2**21
"""The most scores that are fetched at once for a running count."""

SHORT_ROUND = 500
"""So many outcomes stop in a round of up to this length that it is scanned without being counted first."""


@dataclass
class Stopping:
    """A run in which outcomes drop out. The calibration's total is the cap."""

    runner: Runner
    calibration: Calibration
    job_of: Callable[[np.ndarray], Job]
    """The job of only these outcomes, numbered from 0."""
    wanted: int
    """The number of extreme resamples at which an outcome stops."""
    n_kept: int
    """The most scores to keep, if there is only one outcome."""

    def __post_init__(self) -> None:
        width = len(self.calibration.observed)
        self.used = np.zeros(width, dtype=np.int64)
        self.kept = np.empty((0, width))
        self.backends: set[str] = set()
        self._totals = np.zeros((len(TailTotals._fields), width))
        self._limits = self.calibration.tail_counts().limits

    def run(self, family: np.ndarray | None = None) -> Significance:
        """`family` says which outcomes share an FDR, if the run is to end as soon as that is settled."""
        running = np.arange(len(self.used))
        for resamples in _rounds(self.calibration.total, self.wanted):
            self._advance(running, resamples)
            running = self._unfinished(running)
            if not len(running):
                break
            if family is None or resamples.stop < FIRST_LOOK:
                continue
            if benjamini_hochberg(self._pvalues(at_any_time=True), family)[running].max() <= FDR_LEVEL:
                break
        self.kept = self.kept[: self.used.max()]
        pvalues = self._pvalues(at_any_time=family is not None)
        return with_moments(
            self.calibration, self._extremes(self._totals, self.used), pvalues, TailTotals(*self._totals), self.used
        )

    def _extremes(self, totals: np.ndarray, used: np.ndarray) -> np.ndarray:
        lower, upper = totals[:2]
        return self.calibration.tails.count(lower, upper, used)

    def _unfinished(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes[self._extremes(self._totals[:, outcomes], self.used[outcomes]) < self.wanted]

    def _pvalues(self, at_any_time: bool) -> np.ndarray:
        """One that holds at any time supposes that all the next resamples are extreme (Fischer, Barry and Ramdas)."""
        extremes = np.minimum(self._extremes(self._totals, self.used), self.wanted)
        shares = self.wanted / (self.used + self.wanted - extremes)
        if not at_any_time:
            shares = np.where(extremes < self.wanted, proportion(extremes, self.used, exact=False), shares)
        return np.minimum(self.calibration.tails.multiplier * shares, 1)

    def _advance(self, outcomes: np.ndarray, resamples: range) -> None:
        """Takes each of these outcomes through the resamples, or to the one at which it stops."""
        if len(resamples) * len(outcomes) <= SCANNED or len(resamples) <= SHORT_ROUND:
            for group in np.array_split(outcomes, ceil_div(len(resamples) * len(outcomes), SCANNED)):
                self._scan(group, resamples)
            return

        counting = TailCounts(self._limits[:, outcomes])
        first_scores, counted = self._run(outcomes, resamples, self.n_kept, counting)
        self._keep(first_scores, resamples)
        totals = self._totals[:, outcomes] + counted
        goes_on = self._extremes(totals, self.used[outcomes] + len(resamples)) < self.wanted
        self._totals[:, outcomes[goes_on]] = totals[:, goes_on]
        self.used[outcomes[goes_on]] = resamples.stop

        stopping = outcomes[~goes_on]
        for part in split(resamples, ceil_div(len(resamples), 4)):
            if len(stopping := self._unfinished(stopping)):
                self._advance(stopping, part)

    def _scan(self, outcomes: np.ndarray, resamples: range) -> None:
        (scores,) = self._run(outcomes, resamples, resamples.stop)
        self._keep(scores, resamples)
        lower, upper, origin = self._limits[:, outcomes]
        running = np.array([~(scores > lower), ~(scores < upper)]).cumsum(axis=1, dtype=np.int32)
        before = self._totals[:2, None, outcomes].astype(np.int64)
        numbers = np.arange(resamples.start + 1, resamples.stop + 1)[:, None]
        unfinished = self._extremes(before + running, numbers) < self.wanted
        last = np.minimum(np.count_nonzero(unfinished, axis=0), len(resamples) - 1)

        with np.errstate(invalid="ignore"):
            centred = np.where(numbers <= numbers[last, 0], scores - origin, 0)
            moments = [centred.sum(axis=0), np.einsum("ij,ij->j", centred, centred)]
        self._totals[:, outcomes] += [*running[:, last, np.arange(len(outcomes))], *moments]
        self.used[outcomes] = numbers[last, 0]

    def _run(
        self, outcomes: np.ndarray, resamples: range, kept: int, *more: Accumulator[np.ndarray]
    ) -> list[np.ndarray]:
        """The scores before resample number `kept`, and then what the other accumulators find."""
        accumulators: list[Accumulator[Any]] = [Kept(len(outcomes), kept), *more]
        tally = self.runner.run(self.job_of(outcomes), accumulators, resamples)
        self.backends |= tally.backends
        return tally.finish(accumulators)

    def _keep(self, scores: np.ndarray, resamples: range) -> None:
        if resamples.start == len(self.kept) < self.n_kept:
            self.kept = np.concatenate([self.kept, scores])[: self.n_kept]


def _rounds(total: int, wanted: int) -> Iterator[range]:
    stops = [stop for stop in (FIRST_LOOK // 64, FIRST_LOOK // 16, FIRST_LOOK // 4) if stop > 4 * wanted]
    start = 0
    while start < total:
        stop = min(stops.pop(0) if stops else max(FIRST_LOOK, start * 3 // 2), total)
        yield range(start, stop)
        start = stop
