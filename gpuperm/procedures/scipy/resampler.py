"""Runs a bootstrap's statistic on resamples, and on the jackknife."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpuperm.arrangements.redraws import STORED_DRAW, Chosen, Jackknife, Redrawn
from gpuperm.arrangements.scheme import Cost, Scheme
from gpuperm.arrangements.together import Together
from gpuperm.backends.arrays import Array, module_of, widened
from gpuperm.backends.stream import key_of
from gpuperm.engine.job import Job
from gpuperm.engine.runner import Runner
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline.prepared import try_out
from gpuperm.procedures.scipy import arguments
from gpuperm.statistics import user
from gpuperm.statistics.bootstrap import Metric, Moment, ResamplesLast, Tuned, Units, quantiles, tuned_scores
from gpuperm.statistics.of_means import OfMeans
from gpuperm.statistics.quantile import MEDIAN, Quantile
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.summaries import Summary

TUNED = ("mean", "median", "var", "std")


class Resampler:
    """A bootstrap's statistic, prepared for one runner. `name` stands for its tuned path, if it has one."""

    def __init__(
        self,
        runner: Runner,
        samples: list[Array],
        units: list[Units],
        function: user.Function,
        name: str | Summary | None,
        batch: int | None,
    ) -> None:
        self.runner = runner
        self.samples = samples
        self.units = units
        self.batch = batch
        self.tuned: list[Tuned] = []
        if name:
            preparer = runner.preparer(sum(sample.size for sample in samples))
            placed = [widened(preparer.adopt(sample)) for sample in samples]
            build = _builder(name)
            self.tuned = [build(s.reshape(-1, s.shape[-1]), self._units_of(i)) for i, s in enumerate(placed)]
            self.seen = user.Prepared.of(
                user.reduction(name, len(samples)) if isinstance(name, str) else function, placed
            )
            self.dtype = arguments.floating(samples)
        else:
            ndim = samples[0].ndim
            function = ResamplesLast(function.function, function.vectorised, function.name, ndim)
            self.seen = try_out(runner.settings, function, samples, ndim - 1)
            self.dtype = np.result_type(self.seen.observed.dtype, 1.0)

    def resample(self, seed: int, resamples: range) -> tuple[np.ndarray, str]:
        """(outcomes, resamples), and the back end that ran."""
        scheme = Together(*(units.scheme() for units in self.units))
        statistic = self.seen.statistic(partial(_redrawn, self.samples, self.units))
        if self.tuned:
            cost = sum((part.cost for part in self.tuned), Cost(0, 0))
            statistic = replace(statistic, score=partial(tuned_scores, self.tuned), gather=None, cost=cost)
        else:
            statistic = replace(statistic, cost=statistic.cost + STORED_DRAW * sum(map(len, self.units)))
        return self._collect(scheme, statistic, key_of(seed), resamples)

    def jackknives(self) -> Iterator[tuple[Array, Partition]]:
        """For each set of units: the (outcomes, positions) statistic without each, and their strata."""
        for units in self.units:
            strata = Partition(units.strata.segments.index_at)
            members = [j for j in range(len(self.samples)) if self._units_of(j) is units]
            if len(units) == 1:  # it is in every resample
                continue
            if self.tuned:
                # What the other sample adds is the same throughout, and drops out of the acceleration.
                yield sum((-1) ** j * self.tuned[j].jackknife() for j in members), strata
            else:
                statistic = self.seen.statistic(partial(_left_out, self.samples, members, units))
                yield self._collect(Jackknife(len(units)), statistic, 0, range(len(units)))[0], strata

    def _units_of(self, sample: int) -> Units:
        return self.units[sample % len(self.units)]

    def _collect(self, scheme: Scheme, statistic: Statistic, key: int, resamples: range) -> tuple[np.ndarray, str]:
        # Resamples of clusters of unequal sizes differ in length, so a function gets one at a time.
        batch = None if self.tuned else 1 if any(units.ragged for units in self.units) else self.batch
        job = Job.single(scheme, statistic, self.seen.observed.size, key, batch)
        scores, backend = self.runner.collect(job, resamples)
        return np.ascontiguousarray(scores.T), backend


def _builder(name: str | Summary) -> Callable[[Array, Units], Tuned]:
    if isinstance(name, OfMeans):
        return partial(Metric, name)
    if isinstance(name, Quantile):
        return partial(quantiles, name)
    return partial(quantiles, MEDIAN) if name == "median" else partial(Moment, name)


def tuned_name(statistic: object, samples: list[Array]) -> str | Summary | None:
    """The statistic or its name, if it has a tuned path for such data."""
    if isinstance(statistic, Summary):
        return statistic
    if isinstance(statistic, str):
        name = statistic if statistic in user.NAMED and len(samples) <= 2 else None
    else:
        known = (n for n in TUNED for xp in (np, module_of(samples[0])) if statistic is getattr(xp, n))
        name = next(known, None) if len(samples) == 1 else None
    return name if name and arguments.all_finite(samples) else None


def _redrawn(samples: list[Array], units: list[Units], batches: list[Redrawn]) -> list[Array]:
    backend = batches[0].backend
    rows = [own.rows_at(backend, batch.positions()) for own, batch in zip(units, batches, strict=True)]
    return [user.taken(backend.constant(sample), rows[i % len(rows)]) for i, sample in enumerate(samples)]


def _left_out(samples: list[Array], members: list[int], units: Units, batch: Chosen) -> list[Array]:
    backend = batch.backend
    rows = units.rows_at(batch.backend, batch.positions)
    return [
        user.taken(sample, rows) if i in members else backend.xp.repeat(sample[None], len(rows), axis=0)
        for i, sample in enumerate(map(backend.constant, samples))
    ]
