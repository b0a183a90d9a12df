"""Users' own statistics: the only ones for which the resampled data are ever built."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabelled
from gpuperm.arrangements.flips import Flipped
from gpuperm.arrangements.permutations import Permuted
from gpuperm.arrangements.relabellings import Relabelled
from gpuperm.arrangements.scheme import Cost
from gpuperm.backends.arrays import Array, beside, median, module_of, to_host, widened
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import EPSILON, Rounding, relative_noise

Gather = Callable[[Any], Sequence[Array]]
"""From a batch to the samples to pass: resamples on the first axis, observations on the last."""

NAMED = ("mean", "median")


@dataclass(frozen=True)
class Function:
    """A user's function of samples, always called with the observations along the last axis."""

    function: Callable[..., Any]
    vectorised: bool
    name: str

    @classmethod
    def of(cls, function: object, vectorised: bool | None = None) -> "Function":
        if not callable(function):
            raise TypeError("`statistic` must be callable.")
        if vectorised is None:
            try:
                vectorised = "axis" in inspect.signature(function).parameters
            except ValueError:  # a built-in such as max
                vectorised = False
        name = getattr(function, "__name__", "")
        return cls(function, vectorised, name if name.isidentifier() else "custom statistic")

    def __call__(self, samples: Sequence[Array], looped: int) -> Array:
        """Unless it is vectorised, it is called for each index of the first `looped` axes."""
        xp = module_of(samples[0])
        if self.vectorised:
            return _real(xp, self._value(self.function(*samples, axis=-1)))
        shape = samples[0].shape[:looped]
        rows = zip(*(sample.reshape(-1, *sample.shape[looped:]) for sample in samples), strict=True)
        values = [self._value(self.function(*row)) for row in rows]
        stacked = _real(xp, values if xp is np else xp.stack([xp.asarray(value) for value in values]))
        return stacked.reshape(shape + stacked.shape[1:])

    def _value(self, returned: Any) -> Any:
        """One of SciPy's test results stands for its statistic."""
        return getattr(returned, "statistic", returned)


@dataclass(frozen=True)
class Prepared:
    """A function, with what it makes of the samples as observed."""

    function: Function
    looped: int
    observed: np.ndarray
    rounding: Rounding
    cost: Cost

    @classmethod
    def of(cls, function: Function, samples: Sequence[Array], looped: int = 0) -> "Prepared":
        # Copies, since a function may work in place.
        observed = to_host(function([sample.copy() for sample in samples], looped))
        epsilon = float(np.finfo(observed.dtype).eps) if observed.dtype.kind == "f" else 0
        cost = Cost(5, 24) * sum(sample.size for sample in samples) + Cost(0 if function.vectorised else 5000, 0)
        return cls(function, looped, observed, rounding_of(samples, observed.shape, epsilon), cost)

    def statistic(self, gather: Gather, columns: slice | np.ndarray = slice(None)) -> Statistic:
        """Of these of the values that the function returns."""
        relative = np.broadcast_to(self.rounding.relative, self.observed.size)[columns]
        return Statistic(
            self.function.name,
            partial(self.scores, columns),
            "anywhere",
            replace(self.rounding, relative=relative),
            self.cost,
            gather=gather,
            observed=self.observed.ravel()[columns].astype(float),
        )

    def scores(self, columns: slice | np.ndarray, samples: Sequence[Array]) -> Array:
        count = len(samples[0])
        values = self.function(samples, self.looped + 1)
        if values.shape != (count, *self.observed.shape):
            raise ValueError(
                f"statistic must return one result for each resample, reducing along `axis`. It gave shape "
                f"{self.observed.shape} for the data, but {values.shape} for {count} resamples."
            )
        scores = widened(values.reshape(count, -1))
        return scores[:, columns if isinstance(columns, slice) else beside(scores, columns)]


def rounding_of(samples: Sequence[Array], shape: tuple[int, ...], epsilon: float) -> Rounding:
    """For a function of these samples, whose values have this shape and this precision."""
    noise = np.maximum.reduce([_noise(sample, shape) for sample in samples]) if epsilon else 0
    magnitude = max((float(abs(sample).max()) for sample in samples if sample.dtype.kind == "f"), default=0)
    return Rounding(noise, unit=None, epsilon=epsilon, resolution=min(64 * epsilon * magnitude, 1e-4))


def named_or_given(statistic: object, vectorised: bool | None, n_samples: int, allowed: tuple[int, ...]) -> Function:
    """A name is taken only for the `allowed` numbers of samples."""
    if not isinstance(statistic, str):
        return Function.of(statistic, vectorised)
    if statistic not in NAMED or n_samples not in allowed:
        raise ValueError(
            f"`statistic` must be callable, or 'mean' or 'median' for {' or '.join(map(str, allowed))} samples; "
            f"it is {statistic!r} for {n_samples}."
        )
    return reduction(statistic, n_samples)


def reduction(name: str, n_samples: int) -> Function:
    """NumPy's function of this name: of one sample, or of the first of two less that of the second."""
    return Function(partial(_reduced, name), True, name if n_samples == 1 else f"difference of {name}s")


def _reduced(name: str, first: Array, second: Array = None, *, axis: int) -> Array:
    reduce = median if name == "median" else getattr(module_of(first), name)
    return reduce(first, axis=axis) - (0 if second is None else reduce(second, axis=axis))


def taken(values: Array, indices: Array) -> Array:
    """(resamples, ..., observations), of (..., observations) values."""
    return module_of(values).moveaxis(values.take(indices, axis=-1), -2, 0)


def regrouped(pooled: Array, batch: Relabelled) -> list[Array]:
    rows = batch.rows_by_group()
    bounds = batch.scheme.groups.segments.bounds.tolist()
    return [taken(batch.backend.constant(pooled), rows[:, start:stop]) for start, stop in pairwise(bounds)]


def permuted(values: Array, batch: Permuted) -> Array:
    """In the user's row order."""
    return taken(batch.backend.constant(values), batch.scheme.layout.in_rows(batch.backend, batch.permutations()))


def with_y_permuted(fixed: Array, moving: Array, batch: Permuted) -> list[Array]:
    moved = permuted(moving, batch)
    return [batch.backend.xp.broadcast_to(batch.backend.constant(fixed), moved.shape).copy(), moved]


def with_x_traded(fixed: np.ndarray, moving: Array, batch: ClusterLabelled) -> list[Array]:
    """x goes with the clusters' labels, and y stays."""
    xp = batch.backend.xp
    x = batch.moved(fixed)
    shape = (len(x), *moving.shape)
    x = x.reshape(len(x), *[1] * (moving.ndim - 1), -1)
    return [xp.broadcast_to(array, shape).copy() for array in (x, batch.backend.constant(moving))]


def regrouped_clusters(pooled: Array, batch: ClusterLabelled) -> list[Array]:
    """The samples' lengths vary, so the batch must be of one resample."""
    (labels,) = batch.labels()
    members = (batch.backend.xp.flatnonzero(labels == label)[None] for label in range(len(batch.scheme.labels)))
    return [taken(batch.backend.constant(pooled), rows) for rows in members]


def swapped(samples: Sequence[Array], batch: Flipped) -> list[Array]:
    """Two samples trade the members of flipped pairs; a single one changes their signs."""
    xp = batch.backend.xp
    x, *others = map(batch.backend.constant, samples)
    flipped = batch.flipped()
    flipped = flipped.reshape(len(flipped), *[1] * (x.ndim - 1), -1)
    if not others:
        return [x * (1 - 2 * flipped.view(np.int8))]
    # A look-up, because `where` mispredicts every other branch.
    pairs = xp.stack([x, others[0]], axis=-1).ravel()
    places = xp.arange(0, pairs.size, 2).reshape(x.shape) + flipped
    return [pairs.take(places), pairs.take(places ^ 1)]


def _real(xp: Any, returned: Any) -> Array:
    values = xp.asarray(returned)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"statistic must return real numbers, not {values.dtype}")
    return values


def _noise(sample: Array, shape: tuple[int, ...]) -> np.ndarray:
    """The relative noise in each value returned. Users' code does not centre its data first."""
    if sample.dtype.kind not in "biuf":
        return np.full(math.prod(shape), 8 * EPSILON)
    xp = module_of(sample)
    raw = sample.reshape(-1, sample.shape[-1]).T
    raw = xp.where(xp.isfinite(raw), raw, raw.dtype.type(0))
    data = Sample.of(raw).scaled()
    precision = np.finfo(raw.dtype).eps if raw.dtype.kind == "f" else EPSILON
    deviation = to_host(data.values.std(axis=0))
    error = np.divide(precision, deviation, out=np.full_like(deviation, precision), where=deviation > 0)
    noise = relative_noise(error, error, len(raw))
    return noise if sample.shape[:-1] == shape else np.full(math.prod(shape), noise.max())
