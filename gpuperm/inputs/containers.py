"""Lists, frames, series and other libraries' arrays, as NumPy or CuPy arrays with nothing lost."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from itertools import compress
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy

from gpuperm.backends.arrays import Array, module_of, moved_to, on_device, to_host
from gpuperm.inputs import frames

_DLPACK_ON_GPU = (2, 13)
"""DLPack's codes for device memory and for managed memory."""
_EXACT_IN_FLOAT = 2**53


def as_array(data: Any, name: str) -> Array:
    """Uncopied if possible, and in this machine's byte order. Masked entries become missing."""
    values = _as_array(data, name)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def real_array(data: Any, name: str) -> Array:
    """Numbers in their own dtype, with NaN for what is missing."""
    values = as_array(data, name)
    if not holds_numbers(values):
        odd = (item for item in values.flat if not _is_number(item) and not is_missing(item))
        raise TypeError(f"{name} must hold real numbers, not {next(odd) if values.dtype == object else values.dtype!r}")
    if values.dtype == np.longdouble and values.itemsize > 8 and _may_have_rounded(values.astype(float)):
        values = values.astype(object)
    return _from_objects(values, name) if values.dtype == object else values


def split(data: Any, name: str) -> Iterator[tuple[Any, str]]:
    """The columns of a frame, a mapping, a matrix or a list of arrays, each with a name."""
    columns: Iterable[tuple[Any, Any]]
    if frames.is_frame_or_dict(data):
        columns = frames.columns_of(data)
    elif isinstance(data, list | tuple) and data and all(len(getattr(item, "shape", ())) == 1 for item in data):
        columns = enumerate(data)
    elif (values := as_array(data, name)).ndim == 2:
        columns = enumerate(data.T if frames.is_xarray(data) else values.T)
    else:
        yield data, name
        return
    for header, column in columns:
        yield column, f"{name}[{header!r}]"


def stacked(columns: Sequence[Array]) -> Array:
    """Columns of any dtypes side by side, with no digit lost."""
    if all(column.dtype == columns[0].dtype for column in columns):
        xp = module_of(*columns)
        return xp.stack([moved_to(xp, column) for column in columns], axis=1)
    columns = [to_host(column) for column in columns]
    if all(column.dtype.kind in "biuf" for column in columns):
        values = np.stack([as_typed(column) for column in columns], axis=1)
        if not _may_have_rounded(values):
            return values
    return np.stack([np.array(list(column), dtype=object) for column in columns], axis=1)


def as_typed(values: np.ndarray) -> np.ndarray:
    """Narrow floats widened by way of their shortest decimals, or 0.1 would become 0.10000000149."""
    return values.astype(str).astype(float) if values.dtype.kind == "f" and values.itemsize < 8 else values


def magnitude(values: np.ndarray) -> float:
    """The largest absolute value among floats, NaN aside, without making an array of their size."""
    return float(max(np.fmax.reduce(values, axis=None, initial=0), -np.fmin.reduce(values, axis=None, initial=0)))


def holds_numbers(values: Array) -> bool:
    if values.dtype != object:
        return values.dtype.kind in "biuf"
    return all(_is_number(item) or is_missing(item) for item in values.flat)


def is_missing(item: object) -> bool:
    return item is None or type(item).__name__ in ("NAType", "MaskedConstant") or bool(item != item)


def _as_array(data: Any, name: str) -> Array:
    if type(data) is np.ndarray:
        return data
    if on_device(data):
        return module_of(data).asarray(data)  # copied only if it is on another device than the current one
    if np.ma.isMaskedArray(data):
        if not np.ma.is_masked(data):
            return data.data
        return data.filled(np.nan) if data.dtype.kind == "f" else np.where(data.mask, np.array(None), data.data)
    if frames.is_frame(data):
        return _from_frame(data, name)
    if frames.is_xarray(data) or frames.is_distance_matrix(data):
        return _as_array(data.data if frames.is_xarray(data) else data.redundant_form(), name)
    if (series := frames.wrapped(data)) is not None:
        return _from_series(series)
    if hasattr(data, "to_numpy"):
        return _from_series(data)
    if hasattr(data, "__dlpack_device__"):
        return _from_dlpack(data.detach() if hasattr(data, "detach") else data)
    if hasattr(data, "__cuda_array_interface__"):
        return _as_array(import_module("cupy").asarray(data), name)
    if scipy.sparse.issparse(data):
        raise TypeError(f"{name} cannot be a sparse matrix here. Pass {name}.toarray().")
    if data is None or isinstance(data, str | bytes | Mapping | Set | Iterator):
        raise TypeError(f"{name} must be an array, a list or a frame, not {type(data).__name__}")
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal length") from None
    # NumPy would turn a NaN among strings into the string "nan".
    return np.array(data, dtype=object) if values.dtype.kind in "US" or _may_have_rounded(values) else values


def _from_dlpack(data: Any) -> Array:
    kind, device = data.__dlpack_device__()
    if kind not in _DLPACK_ON_GPU:
        return np.from_dlpack(data)
    cupy = import_module("cupy")
    with cupy.cuda.Device(device):
        values = cupy.from_dlpack(data)
    return cupy.asarray(values)


def _from_frame(frame: Any, name: str) -> Array:
    other = frames.wrapped(frame)
    if len(set(frame.dtypes if other is None else other.schema.values())) < 2:
        values = np.asarray((frame if other is None else other).to_numpy())
        if not values.size or (values.dtype != object and not _may_have_rounded(values)):
            return values
    return stacked([as_array(*column) for column in split(frame, name)])


def _from_series(series: Any) -> np.ndarray:
    if frames.is_categorical(series):
        return _objects(series.to_list() if hasattr(series, "to_list") else series.tolist())
    values = np.asarray(series.to_numpy())
    if "int" in str(series.dtype).lower() and _may_have_rounded(values):  # missing values made it float
        return _objects(series.to_list())
    return values


def _objects(items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items))


def _from_objects(values: np.ndarray, name: str) -> np.ndarray:
    items = values.ravel().tolist()
    whole = [int(item) for item in items if _is_whole(item)]
    if len(whole) == len(items):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole, default=0) and max(whole, default=0) <= np.iinfo(dtype).max:
                return np.array(whole, dtype).reshape(values.shape)
    floats = np.array([np.nan if is_missing(item) else _widened(item) for item in items])
    if any(float(item) != item for item in whole):
        raise ValueError(
            f"{name} has integers too large for float64, beside missing values or floats or beyond 64 bits. "
            "Subtract an offset from them, or drop the missing rows first."
        )
    if _blurs_decimals(items, floats):
        raise ValueError(f"{name} has decimals that differ only beyond float64's digits. Subtract an offset from them.")
    return floats.reshape(values.shape)


def _is_whole(item: Any) -> bool:
    """Whether it is an integer, in a type that can hold more digits than a float."""
    if isinstance(item, Decimal | Fraction | np.longdouble):
        return math.isfinite(item) and item == int(item)
    return isinstance(item, Integral)


def _blurs_decimals(items: list[Any], floats: np.ndarray) -> bool:
    """Whether float64 loses digits that matter beside the spread of the values."""
    finite = np.isfinite(floats)
    pairs = zip(compress(items, finite), floats[finite].tolist(), strict=True)
    losses = [abs(item - Decimal(repr(rounded))) for item, rounded in pairs if isinstance(item, Decimal)]
    return bool(losses) and max(losses) > 1e-9 * float(np.ptp(floats[finite])) and len(set(items)) > 1


def _may_have_rounded(values: np.ndarray) -> bool:
    if values.dtype != float or magnitude(values) < _EXACT_IN_FLOAT:
        return False
    return bool(((np.abs(values) >= _EXACT_IN_FLOAT) & (np.abs(values) <= 2**64)).any())


def _is_number(item: object) -> bool:
    return isinstance(item, Real | Decimal | np.bool_)


def _widened(number: Any) -> float:
    return float(str(number) if isinstance(number, np.floating) else number)
