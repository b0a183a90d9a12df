"""A user's function of column means. It needs only sums, so the resampled data are never built."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled, ClusterLabels
from gpuperm.arrangements.flips import Flipped, Flips
from gpuperm.arrangements.relabellings import Relabelled, Relabellings
from gpuperm.arrangements.scheme import Cost, Scheme, product_cost
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, module_of, to_host, widened
from gpuperm.inputs.columns import Column
from gpuperm.inputs.matching import places_of
from gpuperm.statistics import user
from gpuperm.statistics.statistic import Statistic

PER_COLUMN = Cost(6, 64)


@dataclass(frozen=True)
class OfMeans:
    """Made by `of_means`."""

    function: Callable[..., Any]

    @property
    def name(self) -> str:
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "function of means"

    def takes(self, count: int) -> bool:
        try:
            inspect.signature(self.function).bind(*range(count))
        except TypeError:
            return False
        except ValueError:  # a built-in that does not say
            return True
        return True

    def arguments_of(self, column: Column) -> Column:
        """The columns in the function's order: by name if it has theirs, and otherwise as they come."""
        if len(column.shape) > 1:
            raise ValueError(f"{column.name} must be (rows, columns) for of_means, not {column.values.shape}")
        headers = column.headers or ()
        names = self._names()
        places: Any = np.arange(column.matrix.shape[1])
        if len(headers) > 1 and names and {*names} <= {*headers}:
            places = np.array([headers.index(name) for name in names])
        elif len(headers) == len(names) > 1:
            places_of(names, headers, f"the function's arguments and the columns of {column.name}")
        if not self.takes(len(places)):
            raise ValueError(
                f"the function for of_means gets the mean of each column, "
                f"but cannot take the {len(places)} of {column.name}"
            )
        return replace(column, values=column.tile(places), headers=None)

    def _names(self) -> list[str]:
        """Of the arguments that it must have."""
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except ValueError:
            return []
        return [own.name for own in parameters if own.default is own.empty and own.kind <= own.POSITIONAL_OR_KEYWORD]

    def at(self, means: Array) -> Array:
        """Of (columns, ...) means."""
        with np.errstate(all="ignore"):
            values = self.function(*means)
        if getattr(values, "shape", None) != means.shape[1:]:
            raise ValueError("the function for of_means must work on arrays of means, and give a value for each entry")
        return values.astype(float, copy=False)

    def for_groups(self, raw: Array, scheme: Relabellings | ClusterLabels) -> Statistic:
        """Of (positions, columns) values."""
        values = widened(raw)
        sizes = None if isinstance(scheme, ClusterLabels) else scheme.groups.sizes[:, None]
        score = partial(_of_groups, self, values, values.sum(axis=0), sizes)
        return self._statistic(score, [raw], scheme, is_difference=True)

    def for_pairs(self, raw: Sequence[Array], scheme: Flips) -> Statistic:
        """The two members of a pair swap. A single sample changes its signs."""
        x, *y = map(widened, raw)
        totals = (x + y[0]).sum(axis=0) if y else None
        score = partial(_of_pairs, self, scheme.by_unit(x - y[0] if y else x), totals, len(x))
        return self._statistic(score, raw, scheme, is_difference=bool(y))

    def _statistic(
        self, score: Callable[[Any], Array], raw: Sequence[Array], scheme: Scheme, is_difference: bool
    ) -> Statistic:
        size, width = raw[0].shape
        rounding = user.rounding_of([sample.T for sample in raw], (), np.finfo(float).eps)
        observed = to_host(score(scheme.batch(Backend(module_of(raw[0])), None))[0])
        name = f"difference in {self.name}" if is_difference else self.name
        cost = (product_cost(size, 1) + PER_COLUMN) * width
        return Statistic(name, score, "anywhere", rounding, cost, estimate=observed)


def _of_groups(
    metric: OfMeans, values: Array, totals: Array, sizes: np.ndarray | None, batch: Relabelled | ClusterLabelled
) -> Array:
    counts = batch.sizes() if isinstance(batch, ClusterLabelled) else batch.backend.constant(sizes)
    first, second = metric.at(batch.group_sums(values, totals).transpose(2, 0, 1) / counts)
    return _less(first, second)


def _of_pairs(metric: OfMeans, differences: Array, totals: Array, size: int, batch: Flipped) -> Array:
    signed = batch.signed_sums(differences).T
    if totals is None:
        return metric.at(signed / size)[:, None]
    both = batch.backend.constant(totals)[:, None]
    return _less(metric.at((both + signed) / (2 * size)), metric.at((both - signed) / (2 * size)))


def _less(first: Array, second: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return (first - second)[:, None]
