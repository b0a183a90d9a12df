"""Arguments as SciPy's resampling functions take them. Programs match on their errors, so those are SciPy's."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gpuperm.backends.arrays import Array, anywhere, module_of, moved_to
from gpuperm.inputs import checks, columns, containers, frames, outcomes
from gpuperm.limits import MAX_RESAMPLES, require_at_most
from gpuperm.statistics.of_means import OfMeans
from gpuperm.statistics.summaries import Summary


def whole_axis(axis: Any) -> int:
    if axis != int(axis):
        raise ValueError("`axis` must be an integer.")
    return int(axis)


def check_vectorized(vectorized: object) -> None:
    if vectorized not in {True, False, None}:
        raise ValueError("`vectorized` must be `True`, `False`, or `None`.")


def resamples(n_resamples: Any, least: int = 1) -> int:
    if math.isinf(n_resamples) or n_resamples != int(n_resamples) or n_resamples < least:
        raise ValueError(f"`n_resamples` must be a {'positive' if least else 'non-negative'} integer.")
    require_at_most(int(n_resamples), MAX_RESAMPLES, "n_resamples")
    return int(n_resamples)


def batch_size(batch: Any) -> int | None:
    if batch is not None and (batch != int(batch) or batch <= 0):
        raise ValueError("`batch` must be a positive integer or None.")
    return batch and int(batch)


def one_of(value: str, name: str, allowed: tuple[str, ...], wording: str = "in") -> Any:
    if value.lower() not in allowed:
        raise ValueError(f"`{name}` must be {wording} {set(allowed)}.")
    return value.lower()


def seed(rng: Any, random_state: Any) -> int:
    """With neither given, `numpy.random.seed` governs, as it does SciPy."""
    if rng is not None and random_state is not None:
        raise TypeError("got multiple values for the argument `rng`, also known as `random_state`")
    if rng is not None:
        return checks.seed_of(rng if isinstance(rng, Integral | np.random.RandomState) else np.random.default_rng(rng))
    if random_state is None or random_state is np.random:
        return int(np.random.randint(2**63 - 1, dtype=np.int64))  # noqa: NPY002
    return checks.seed_of(
        np.random.RandomState(int(random_state)) if isinstance(random_state, Integral) else random_state
    )


def samples(data: Iterable[Any], axis: int, least: int = 2) -> list[Array]:
    """Broadcast against each other but for `axis`, which is moved to the end."""
    arrays = [_array(sample) for sample in data]
    xp = module_of(*arrays)
    ndim = max(1, *(array.ndim for array in arrays))
    arrays = [xp.moveaxis(moved_to(xp, a).reshape((1,) * (ndim - a.ndim) + a.shape), axis, -1) for a in arrays]
    try:
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    except ValueError:
        raise ValueError("Array shapes are incompatible for broadcasting.") from None
    if 0 in shape:
        raise ValueError("`data` is empty.")
    if any(array.shape[-1] < least for array in arrays):
        wanted = "two or more observations" if least == 2 else "an observation"
        raise ValueError(f"each sample in `data` must contain {wanted} along `axis`.")
    return [xp.ascontiguousarray(xp.broadcast_to(array, (*shape, array.shape[-1]))) for array in arrays]


def narrowed(data: Sequence[Any], statistic: object, axis: int) -> Sequence[Any]:
    """Without the columns of frames that `of_means` has no use for."""
    return (
        [statistic.named_columns(own) for own in data] if isinstance(statistic, OfMeans) and axis in (0, -2) else data
    )


def for_summary(
    summary: Summary, data: Sequence[Any], samples: list[Array], axis: int, may_be_columns: bool = False
) -> list[Array]:
    """The samples, which must be finite. For `of_means`, each is (arguments, observations)."""
    if not all_finite(samples):
        raise ValueError(f"`data` must be finite numbers for the {summary.name}, with nothing missing.")
    if not isinstance(summary, OfMeans):
        return samples
    names = [frames.headers(given) if axis in (0, -2) or samples[0].ndim == 1 else None for given in data]
    if may_be_columns and samples[0].ndim == 1 and not summary.takes(1):
        samples = [module_of(samples[0]).stack(samples)]
        names = [sum(filter(None, names), ()) if all(names) else None]
    read = [
        summary.arguments_of(columns.Column("data", sample.T, headers=own))
        for sample, own in zip(samples, names, strict=True)
    ]
    return [column.values.T for column in (outcomes.with_same_columns(*read) if len(read) == 2 else read)]


def observations(data: Iterable[Any], axis: int, sizes: list[int], paired: bool) -> columns.Column:
    """What a design describes: the paired observations, or all end to end. They keep any pandas labels."""
    given = list(data)[:1] if paired else list(data)
    labels = [sample.axes[axis] for sample in given if hasattr(sample, "iloc") and axis < sample.ndim >= -axis]
    index = labels[0].append(labels[1:]) if len(labels) == len(given) else None
    rows = np.arange(sum(sizes[: len(given)]))
    return columns.Column("data", rows, index=index if index is not None and len(index) == len(rows) else None)


def floating(arrays: Iterable[Array]) -> np.dtype:
    """The dtype of SciPy's p-values for such data."""
    dtypes = [array.dtype for array in arrays if array.dtype.kind in "biuf"]
    return np.result_type(*dtypes, 1.0)


def all_finite(arrays: Iterable[Array]) -> bool:
    return all(array.dtype.kind in "biuf" and not anywhere(~module_of(array).isfinite(array)) for array in arrays)


def _array(sample: Any) -> Array:
    """Numbers as numbers, with NaN for what is missing. Anything else is the statistic's business."""
    try:
        return containers.real_array(sample, "data")
    except TypeError:
        return np.asarray(sample)
