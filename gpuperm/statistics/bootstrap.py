"""The bootstrap's statistics: moments and medians without resampled data, and users' own with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from gpuperm.arrangements.redraws import STORED_DRAW, Blocks, Bootknife, Redrawn, Redraws
from gpuperm.arrangements.scheme import Cost, product_cost
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, beside, module_of, to_host
from gpuperm.backends.plain import FEW_COLUMNS, in_parts
from gpuperm.layouts.partition import Partition
from gpuperm.statistics import user
from gpuperm.statistics.addends import cleared, residue_of
from gpuperm.statistics.of_means import OfMeans
from gpuperm.statistics.quantile import Quantile, between
from gpuperm.statistics.sample import power_of_two


@dataclass(frozen=True, eq=False)
class Units:
    """What is drawn from a sample: rows or whole clusters. Their positions go stratum by stratum."""

    clusters: Partition
    strata: Partition
    is_designed: bool = True
    """Whether a design made them. Plain rows are drawn as SciPy draws them."""
    block: int | None = None
    """If the strata are series of rows, the length of the blocks that are drawn."""

    @classmethod
    def rows(cls, size: int) -> "Units":
        return cls(Partition(np.arange(size)), Partition.whole(size), is_designed=False)

    def __len__(self) -> int:
        return len(self.strata.codes)

    def scheme(self) -> Redraws:
        if self.block:
            return Blocks(self.strata.segments, self.block)
        return (Bootknife if self.is_designed else Redraws)(self.strata.segments)

    @property
    def fixed(self) -> np.ndarray:
        """The number of rows in each unit that is alone in its stratum, and so is in every resample."""
        return self.clusters.sizes[self.strata.sizes[self.strata.codes] == 1]

    @property
    def are_rows(self) -> bool:
        return len(self) == len(self.clusters.codes)

    @cached_property
    def ragged(self) -> bool:
        return not self.are_rows and bool(np.ptp(self.clusters.sizes))

    def sums(self, values: Array) -> Array:
        """(columns, positions), of (columns, rows) values."""
        sums = values if self.are_rows else self.clusters.sums(values.T).T
        return sums if len(self.strata) == 1 else sums.take(beside(sums, self.strata.order), axis=1)

    @cached_property
    def _members(self) -> np.ndarray:
        """(positions, rows of each), for units of one size."""
        return self.clusters.order.reshape(len(self), -1)[self.strata.order]

    @cached_property
    def _places(self) -> np.ndarray:
        return self._members.ravel().argsort()

    def rows_at(self, backend: Backend, positions: Array) -> Array:
        """(resamples, rows). In a full resample, each row is replaced by one of its own stratum."""
        if self.are_rows and len(self.strata) == 1:
            return positions
        if self.ragged:
            assert len(positions) == 1
            drawn = self.strata.order[to_host(positions[0])]
            sizes = self.clusters.sizes[drawn]
            shifts = self.clusters.segments.bounds[drawn] - (sizes.cumsum() - sizes)
            return backend.adopt(self.clusters.order[np.arange(sizes.sum()) + shifts.repeat(sizes)][None])
        rows = backend.constant(self._members).take(positions, axis=0).reshape(len(positions), -1)
        return rows.take(backend.constant(self._places), axis=1) if positions.shape[1] == len(self) else rows


class Tuned(Protocol):
    """A statistic of one sample's (columns, rows) values."""

    cost: Cost

    def resampled(self, batch: Redrawn) -> Array:
        """(columns, resamples)."""

    def jackknife(self) -> Array:
        """(columns, positions): the statistic without each unit."""


class Moment:
    """The mean, variance or standard deviation, from sums of powers."""

    def __init__(self, name: str, values: Array, units: Units) -> None:
        xp = module_of(values)
        middle = values.shape[1] // 2
        self.name = name
        # About a central value of the data, so that an outlier costs the other resamples no digits.
        self.origin = xp.partition(values, middle, axis=1)[:, middle, None].copy()
        centred = values - self.origin
        self.scale = beside(values, power_of_two(to_host(xp.abs(centred).max(axis=1, keepdims=True))))
        centred /= self.scale
        self.size = None if units.ragged else values.shape[1]
        powers = [centred] if name == "mean" else [centred, centred**2]
        self.terms = units.sums(xp.vstack(powers + [xp.ones((1, values.shape[1]))] * units.ragged))
        self.cost = product_cost(*self.terms.T.shape) * 2
        if len(self.terms) > FEW_COLUMNS:
            self.cost += STORED_DRAW * len(units)

    def resampled(self, batch: Redrawn) -> Array:
        return self._finish(batch.sums(self.terms), self.size, batch.backend.constant)

    def jackknife(self) -> Array:
        size = self.size and self.size - self.size // self.terms.shape[1]
        return self._finish(self.terms.sum(axis=1, keepdims=True) - self.terms, size, partial(beside, self.terms))

    def _finish(self, sums: Array, size: int | None, place: Callable[[Array], Array]) -> Array:
        xp = module_of(sums)
        columns = len(self.scale)
        scale = place(self.scale)
        means = sums / (size or sums[-1])
        if self.name == "mean":
            return means[:columns] * scale + place(self.origin)
        variance = xp.maximum(means[columns : 2 * columns] - means[:columns] ** 2, 0)
        return variance * scale**2 if self.name == "var" else xp.sqrt(variance) * scale


class RowQuantiles:
    """Sorts drawn ranks, which are narrower than the values."""

    def __init__(self, quantile: Quantile, values: Array, units: Units) -> None:
        xp = module_of(values)
        self.quantile = quantile
        values = units.sums(values)
        order = xp.argsort(values, axis=1)
        self.ascending = xp.take_along_axis(values, order, axis=1)
        self.ranks = Backend(xp).invert(order).astype(np.int32)
        self.cost = Cost(4, 8, more_on_gpu=20) * values.size + STORED_DRAW * len(units)  # CuPy sorts rows as one

    def resampled(self, batch: Redrawn) -> Array:
        backend = batch.backend
        ranks, weight = self.quantile.places(self.ranks.shape[1])
        drawn = backend.neighbours_in_order(backend.constant(self.ranks).take(batch.positions(), axis=1), ranks)
        low, high = (backend.xp.take_along_axis(backend.constant(self.ascending), own, axis=1) for own in drawn)
        return between(low, high, weight)

    def jackknife(self) -> Array:
        xp = module_of(self.ranks)
        ranks, weight = self.quantile.places(self.ranks.shape[1] - 1)
        low, high = (xp.take_along_axis(self.ascending, rank + (self.ranks <= rank), axis=1) for rank in ranks)
        return between(low, high, weight)


class ClusterQuantiles:
    """Each row counts as often as its cluster is drawn."""

    def __init__(self, quantile: Quantile, values: Array, units: Units) -> None:
        xp = module_of(values)
        order = xp.argsort(values, axis=1)
        self.quantile = quantile
        self.ascending = xp.take_along_axis(values, order, axis=1)
        self.positions = beside(order, units.strata.places[units.clusters.codes]).take(order)
        """Of the cluster of each of the ascending values."""
        self.n_units = len(units)
        self.cost = Cost(5, 12) * values.size + STORED_DRAW * len(units)

    def resampled(self, batch: Redrawn) -> Array:
        constant = batch.backend.constant
        counts = batch.backend.count_rows(batch.positions()).astype(np.int32)
        return self._of(counts, constant(self.positions), constant(self.ascending))

    def jackknife(self) -> Array:
        xp = module_of(self.positions)
        units = xp.arange(self.n_units)
        parts = in_parts(self.n_units, self.positions.size)
        return xp.hstack([self._of(units[part, None] != units, self.positions, self.ascending) for part in parts])

    def _of(self, counts: Array, positions: Array, ascending: Array) -> Array:
        return self.quantile.of_counted(ascending, counts.take(positions, axis=1).cumsum(axis=2, dtype=np.int32)).T


def quantiles(quantile: Quantile, values: Array, units: Units) -> Tuned:
    return (RowQuantiles if units.are_rows else ClusterQuantiles)(quantile, values, units)


class Metric:
    """A function of the columns' means."""

    def __init__(self, metric: OfMeans, values: Array, units: Units) -> None:
        self.metric = metric
        self.means = Moment("mean", values, units)
        self.residue = residue_of(values.T)[:, None] / values.shape[1]
        self.cost = self.means.cost

    def resampled(self, batch: Redrawn) -> Array:
        return self.metric.at(cleared(self.means.resampled(batch), batch.backend.constant(self.residue)))[None]

    def jackknife(self) -> Array:
        return self.metric.at(cleared(self.means.jackknife(), self.residue))[None]


def tuned_scores(parts: Sequence[Tuned], batches: Sequence[Redrawn]) -> Array:
    """Of one sample, or first less second. Paired samples share a batch."""
    scores = parts[0].resampled(batches[0])
    return (scores - parts[1].resampled(batches[-1]) if len(parts) > 1 else scores).T


@dataclass(frozen=True)
class ResamplesLast(user.Function):
    """SciPy's bootstrap puts resamples just before the observations, and a result's own axes first."""

    ndim: int = 1

    def __call__(self, samples: Sequence[Array], looped: int) -> Array:
        xp = module_of(samples[0])
        batched = samples[0].ndim > self.ndim
        samples = [xp.moveaxis(sample, 0, -2) if batched else sample for sample in samples]
        values = super().__call__(samples, looped)
        if not self.vectorised:
            values = values.transpose(*range(looped, values.ndim), *range(looped))
        return xp.moveaxis(values, -1, 0) if batched and values.ndim else values

    def _value(self, returned: Any) -> Any:
        return returned  # SciPy bootstraps every member of a result
