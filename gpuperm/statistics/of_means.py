"""A user's function of column means. It needs only sums, so the resampled data are never built."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled, ClusterLabels
from gpuperm.arrangements.flips import Flipped, Flips
from gpuperm.arrangements.relabellings import Relabelled, Relabellings
from gpuperm.arrangements.scheme import Cost, Scheme, product_cost
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, column_maxima, module_of, to_host, widened
from gpuperm.inputs import frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.matching import places_of
from gpuperm.statistics import user
from gpuperm.statistics.sample import middle_finite
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import EPSILON

PER_COLUMN = Cost(6, 64)

FAR_OUTLIER = 1e8
SAMPLED_ROWS = 1000
"""An outlier is this many times the typical value of about so many rows."""

ON_ARRAYS = (
    "the function for of_means must work on arrays of means, and give a value for each entry. "
    "Write it with arithmetic and NumPy's ufuncs, and without `if` or the math module."
)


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

    def named_columns(self, data: Any) -> Any:
        """Of a frame or a dict that has the arguments' names, only those columns. Other data are left as they are."""
        names = self._names()
        if not (isinstance(data, Mapping) or frames.is_frame(data)) or not names:
            return data
        found = dict(zip(frames.headers(data) or (), (own for own, _ in frames.columns_of(data)), strict=True))
        if not {*names} <= found.keys():
            return data
        wanted = [found[name] for name in names]
        if isinstance(data, Mapping):
            return {own: data[own] for own in wanted}
        return data[wanted] if frames.is_pandas(data) else frames.wrapped(data).select(wanted).to_native()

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
        return replace(
            column, values=column.tile(places), headers=tuple(headers[i] for i in places) if headers else None
        )

    def _names(self) -> list[str]:
        """Of the arguments that it must have."""
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except ValueError:
            return []
        return [own.name for own in parameters if own.default is own.empty and own.kind <= own.POSITIONAL_OR_KEYWORD]

    def at(self, means: Array) -> Array:
        """Of (columns, ...) means."""
        try:
            with np.errstate(all="ignore"):
                values = self.function(*means)
        except (TypeError, ValueError) as error:
            error.add_note(ON_ARRAYS)
            raise
        if getattr(values, "shape", None) != means.shape[1:]:
            raise ValueError(ON_ARRAYS)
        return values.astype(float, copy=False)

    def for_groups(self, raw: Array, scheme: Relabellings | ClusterLabels) -> Statistic:
        """Of (positions, columns) values."""
        values = widened(raw)
        if _has_far_outlier(values):
            return self._statistic(partial(_of_groups_apart, self, values), [raw], scheme, is_difference=True)
        sizes = None if isinstance(scheme, ClusterLabels) else scheme.groups.sizes[:, None]
        score = partial(_of_groups, self, values, values.sum(axis=0), residue_of(values), sizes)
        return self._statistic(score, [raw], scheme, is_difference=True)

    def for_pairs(self, raw: Sequence[Array], scheme: Flips) -> Statistic:
        """The two members of a pair swap. A single sample changes its signs."""
        x, *y = map(widened, raw)
        if y and _has_far_outlier(module_of(x).concatenate([x, y[0]])):
            return self._statistic(partial(_of_pairs_apart, self, x, y[0]), raw, scheme, is_difference=True)
        totals = (x + y[0]).sum(axis=0) if y else None
        score = partial(
            _of_pairs, self, scheme.by_unit(x - y[0] if y else x), totals, sum(map(residue_of, (x, *y))), len(x)
        )
        return self._statistic(score, raw, scheme, is_difference=bool(y))

    def _statistic(
        self, score: "partial[Array]", raw: Sequence[Array], scheme: Scheme, is_difference: bool
    ) -> Statistic:
        size, width = raw[0].shape
        rounding = user.rounding_of([sample.T for sample in raw], (), np.finfo(float).eps)
        observed = to_host(score(scheme.batch(Backend(module_of(raw[0])), None))[0])
        name = f"difference in {self.name}" if is_difference else self.name
        cost = (product_cost(size, 1) + PER_COLUMN) * width
        if score.func in (_of_groups_apart, _of_pairs_apart):
            cost += Cost(4, 32) * size
        return Statistic(name, score, "anywhere", rounding, cost, estimate=observed)


def residue_of(values: Array) -> Array:
    """For each of (rows, columns) values, the most that subtraction can leave of a sum of zeros."""
    xp = module_of(values)
    total = abs(values).sum(axis=0)
    is_exact = (abs(values - xp.rint(values)).max(axis=0) == 0) & (total < 2**52)
    return xp.where(is_exact, 0, total * (EPSILON * (8 + len(values) ** 0.5)))


def cleared(sums: Array, residue: Array) -> Array:
    """A zero must be exact, or 0 / 0 would be a number and the root of 0 might not be."""
    return module_of(sums).where(abs(sums) > residue, sums, 0)


def _of_groups(
    metric: OfMeans,
    values: Array,
    totals: Array,
    residue: Array,
    sizes: np.ndarray | None,
    batch: Relabelled | ClusterLabelled,
) -> Array:
    counts = batch.sizes() if isinstance(batch, ClusterLabelled) else batch.backend.constant(sizes)
    sums = cleared(batch.group_sums(values, totals), batch.backend.constant(residue))
    first, second = metric.at(sums.transpose(2, 0, 1) / counts)
    return _less(first, second)


def _of_pairs(metric: OfMeans, differences: Array, totals: Array, residue: Array, size: int, batch: Flipped) -> Array:
    constant = batch.backend.constant
    signed = batch.signed_sums(differences)

    def at(sums: Array) -> Array:
        return metric.at(cleared(sums, constant(residue)).T / size)

    if totals is None:
        return at(signed)[:, None]
    return _less(at((constant(totals) + signed) / 2), at((constant(totals) - signed) / 2))


def _has_far_outlier(values: Array) -> bool:
    """Whether a sum got by subtraction would have lost most of the other values' digits."""
    xp = module_of(values)
    sizes = abs(values)
    typical = middle_finite(xp.where(sizes > 0, sizes, np.inf)[:: len(sizes) // SAMPLED_ROWS + 1])
    return bool((column_maxima(sizes) > FAR_OUTLIER * to_host(typical)).any())


def _of_groups_apart(metric: OfMeans, values: Array, batch: Relabelled | ClusterLabelled) -> Array:
    """Each group's mean from its own rows alone."""
    members = ((batch.labels() == group).astype(float) for group in (0, 1))
    return _less(*(metric.at(own.dot(batch.backend.constant(values)).T / own.sum(axis=1)) for own in members))


def _of_pairs_apart(metric: OfMeans, x: Array, y: Array, batch: Flipped) -> Array:
    swapped = batch.flipped().astype(float)
    samples = batch.backend.constant(x), batch.backend.constant(y)
    sums = ((1 - swapped).dot(own) + swapped.dot(other) for own, other in (samples, samples[::-1]))
    return _less(*(metric.at(own.T / len(x)) for own in sums))


def _less(first: Array, second: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return (first - second)[:, None]
