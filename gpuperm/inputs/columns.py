"""One row-wise argument, read as numbers or as labels."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from decimal import Decimal
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy

from gpuperm.backends.arrays import Array, module_of, on_device, to_host
from gpuperm.limits import MAX_OUTCOMES, MAX_ROWS, require_at_most

_DLPACK_CUDA = 2


@dataclass(frozen=True)
class Column:
    """An argument's rows: numbers (NaN where missing), or codes into `levels` (-1 where missing)."""

    name: str
    values: Array
    levels: Sequence[Any] | None = None
    index: Any = None
    """The pandas index, if it came with one."""
    headers: tuple[Any, ...] | None = None
    square: bool = False
    """Whether its columns stand for the rows too, as in a distance matrix."""

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def matrix(self) -> Array:
        return self.values.reshape(len(self), -1)

    def missing(self) -> np.ndarray:
        if self.levels is not None:
            return np.asarray(self.values < 0)
        if self.square or self.values.dtype.kind != "f":
            return np.zeros(len(self), dtype=bool)
        return np.isnan(to_host(self.matrix.min(axis=1) if self.values.ndim > 1 else self.values))

    def take(self, rows: np.ndarray) -> "Column":
        if len(rows) == len(self) and (np.diff(rows) == 1).all():
            return replace(self, index=None)
        values = self.values[module_of(self.values).asarray(rows)]
        if self.levels is None:
            return replace(self, values=values[:, rows] if self.square else values, index=None)
        used = np.unique(values[values >= 0])
        codes = np.where(values < 0, -1, np.searchsorted(used, values))
        return replace(self, values=codes, levels=[self.levels[i] for i in used], index=None)

    def on_host(self) -> "Column":
        return replace(self, values=to_host(self.values))


def numbers(data: Any, name: str, *, max_ndim: int = 1, infinite: bool = False) -> Column:
    """Real numbers in their own dtype. CuPy arrays stay on the GPU."""
    values = real_array(data, name)
    _check_shape(values, name, max_ndim)
    if values.dtype.kind == "f" and not infinite and module_of(values).isinf(values).any():
        raise ValueError(f"{name} contains inf; only statistics of ranks can use it")
    headers = tuple(data.columns) if _is_frame(data) else None
    return Column(name, values, index=_index_of(data), headers=headers)


def labels(data: Any, name: str) -> Column:
    """Codes in a categorical's own order, or else in sorted order."""
    values = to_host(as_array(data, name))
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    _check_shape(values, name, 1)
    if values.dtype == object:
        items = values.tolist()
        try:
            levels = [item for item in dict.fromkeys(items) if not _is_missing(item)]
        except TypeError as error:
            raise TypeError(f"{name} holds something that cannot be a label: {error}") from None
        levels = _in_order(levels, _categories(data))
        code_of = {level: code for code, level in enumerate(levels)}
        codes = np.array([code_of.get(item, -1) for item in items])
    else:
        present = values == values
        distinct = np.unique(values[present])
        levels, codes = distinct.tolist(), np.where(present, np.searchsorted(distinct, values), -1)
    return Column(name, codes, levels, _index_of(data))


def numbers_or_labels(data: Any, name: str, *, max_ndim: int = 1) -> Column:
    values = as_array(data, name)
    if _categories(data) is None and (values.shape[1:] not in ((), (1,)) or _holds_numbers(values)):
        return numbers(data, name, max_ndim=max_ndim)
    column = labels(data, name)
    assert column.levels is not None
    numeric = np.array([_reads_as_number(level) for level in column.levels] + [False])
    if _categories(data) is None and numeric[column.values].sum() > (column.values >= 0).sum() / 2:
        odd = [level for level, is_number in zip(column.levels, numeric, strict=False) if not is_number]
        raise ValueError(
            f"{name} is text that is mostly numbers{f' (but for {odd[0]!r})' if odd else ''}. "
            "Convert it to numbers, or to a categorical if these are labels."
        )
    return column


def square(column: Column, size: int) -> Column:
    """A matrix with a row and a column for each of `size` things, from its square or condensed form."""
    values, name = column.values, column.name
    if values.shape == (size * (size - 1) // 2,):
        return Column(name, scipy.spatial.distance.squareform(values), square=True)
    if values.shape != (size, size):
        raise ValueError(f"{name} must be a square matrix or a condensed one, but has shape {values.shape}")
    if column.index is not None and column.headers is not None and column.index.is_unique:
        places = column.index.get_indexer(list(column.headers))
        if (np.sort(places) == np.arange(size)).all():  # the same labels, maybe in another order
            values = values[:, places.argsort()]
    return replace(column, values=values, square=True)


def split(data: Any, name: str) -> Iterator[tuple[Any, str]]:
    """The columns of a frame, a mapping, a matrix or a list of arrays, each with a name."""
    if _is_frame(data):
        columns = data.items() if hasattr(data, "items") else zip(data.columns, data, strict=True)
    elif isinstance(data, Mapping):
        columns = data.items()
    elif isinstance(data, list | tuple) and data and all(map(_is_named_series, data)):
        columns = ((series.name, series) for series in data)
    elif (values := as_array(data, name)).ndim == 2:
        columns = enumerate(values.T)
    else:
        yield data, name
        return
    for header, column in columns:
        yield column, f"{name}[{header!r}]"


def real_array(data: Any, name: str) -> Array:
    values = as_array(data, name)
    if not _holds_numbers(values):
        odd = next((item for item in to_host(values).flat if not _is_number(item) and not _is_missing(item)), None)
        raise TypeError(f"{name} must hold real numbers, not {odd!r}")
    if values.dtype != object:
        return values
    items = values.ravel().tolist()
    if all(isinstance(item, Integral) and abs(int(item)) < 2**63 for item in items):
        return values.astype(np.int64)
    return np.array([np.nan if _is_missing(item) else _widened(item) for item in items]).reshape(values.shape)


def as_array(data: Any, name: str) -> Array:
    """Any array-like as a NumPy or CuPy array, uncopied if possible. Masked entries become missing."""
    if on_device(data) or type(data) is np.ndarray:
        return data
    if np.ma.isMaskedArray(data):
        if data.dtype.kind == "f" or not np.ma.is_masked(data):
            return np.where(np.ma.getmaskarray(data), np.nan, data.data) if np.ma.is_masked(data) else data.data
        return np.where(data.mask, np.array(None), data.data.astype(object))
    if _is_frame(data) and len(set(map(str, data.dtypes))) > 1:
        return _stack_mixed([as_array(*column) for column in split(data, name)])
    if hasattr(data, "to_numpy"):
        return np.asarray(data.to_numpy(), dtype=None if _categories(data) is None else object)
    if hasattr(data, "__dlpack_device__"):
        data = data.detach() if hasattr(data, "detach") else data
        return (import_module("cupy") if data.__dlpack_device__()[0] == _DLPACK_CUDA else np).from_dlpack(data)
    if data is None or isinstance(data, str | bytes | Mapping | Set | Iterator) or scipy.sparse.issparse(data):
        raise TypeError(f"{name} must be an array, a list or a frame, not {type(data).__name__}")
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal length") from None
    # NumPy would turn a NaN among strings into the string "nan".
    return np.array(data, dtype=object) if values.dtype.kind in "US" else values


def _stack_mixed(columns: list[np.ndarray]) -> np.ndarray:
    if not all(column.dtype.kind in "biuf" for column in columns):
        return np.stack([np.array(list(column), dtype=object) for column in columns], axis=1)
    return np.stack([as_typed(column) for column in columns], axis=1)


def as_typed(values: np.ndarray) -> np.ndarray:
    """Narrow floats widened by way of their shortest decimals, or 0.1 would become 0.10000000149."""
    return values.astype(str).astype(float) if values.dtype.kind == "f" and values.itemsize < 8 else values


def _check_shape(values: Array, name: str, max_ndim: int) -> None:
    if not 1 <= values.ndim <= max_ndim:
        wanted = "one-dimensional" if max_ndim == 1 else "one- or two-dimensional"
        raise ValueError(f"{name} must be {wanted}, but has shape {values.shape}")
    if not values.size:
        raise ValueError(f"{name} is empty")
    require_at_most(len(values), MAX_ROWS, f"the number of rows in {name}")
    require_at_most(values.size // len(values), MAX_OUTCOMES, f"the number of columns in {name}")


def _in_order(levels: list[Any], categories: list[Any] | None) -> list[Any]:
    if categories is not None:
        present = set(levels)
        return [level for level in categories if level in present]
    try:
        return sorted(levels)
    except TypeError:  # a mixture of types
        return sorted(levels, key=lambda level: (str(level), type(level).__name__))


def _categories(data: Any) -> list[Any] | None:
    """Those of a pandas categorical or a Polars enum."""
    categories = getattr(getattr(data, "dtype", None), "categories", None)
    return list(categories) if hasattr(categories, "to_list") else None  # type: ignore[arg-type]


def _index_of(data: Any) -> Any:
    return data.index if hasattr(data, "iloc") else None


def _is_frame(data: Any) -> bool:
    return hasattr(data, "dtypes") and getattr(data, "ndim", 2) == 2 and hasattr(data, "columns")


def _is_named_series(data: Any) -> bool:
    return hasattr(data, "to_numpy") and hasattr(data, "name")


def _holds_numbers(values: Array) -> bool:
    if values.dtype != object:
        return values.dtype.kind in "biuf"
    return all(_is_number(item) or _is_missing(item) for item in values.flat)


def _is_number(item: object) -> bool:
    return isinstance(item, Real | Decimal | np.bool_)


def _widened(number: Any) -> float:
    return float(str(number) if isinstance(number, np.floating) else number)


def _is_missing(item: object) -> bool:
    return item is None or type(item).__name__ in ("NAType", "MaskedConstant") or bool(item != item)


def _reads_as_number(level: object) -> bool:
    try:
        float(str(level).replace(",", ""))
    except ValueError:
        return False
    return True
