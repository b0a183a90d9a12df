"""What labelled containers say about their data: columns, names, row labels and categories."""

import sys
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_UNLABELLED = (np.ndarray, list, tuple, range, dict, str, int, float)
"""These are settled without importing narwhals."""


def is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def is_xarray(data: Any) -> bool:
    return hasattr(data, "coords") and hasattr(data, "dims") and not isinstance(data, Mapping)


def is_distance_matrix(data: Any) -> bool:
    """Whether it is one of scikit-bio's."""
    return hasattr(data, "ids") and hasattr(data, "redundant_form")


def is_frame(data: Any) -> bool:
    return data.ndim == 2 if is_pandas(data) else hasattr(wrapped(data), "iter_columns")


def is_frame_or_dict(data: Any) -> bool:
    return isinstance(data, Mapping) or is_frame(data)


def wrapped(data: Any) -> Any:
    """A narwhals frame or series, for Polars, Arrow and their like. None for pandas, and for anything else."""
    if isinstance(data, _UNLABELLED) or is_pandas(data):
        return None
    import narwhals

    if arrow := sys.modules.get("pyarrow"):
        data = arrow.chunked_array([data]) if isinstance(data, arrow.Array) else data
        data = arrow.table(data) if isinstance(data, arrow.RecordBatch) else data
    found = narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(found, narwhals.LazyFrame):
        raise TypeError("a lazy frame has no data yet; collect it first")
    return found if isinstance(found, narwhals.DataFrame | narwhals.Series) else None


def columns_of(frame: Any) -> Iterator[tuple[Any, Any]]:
    """The name and the data of each column of a frame or a mapping."""
    if is_pandas(frame) or isinstance(frame, Mapping):
        return iter(frame.items())
    return ((column.name, column.to_native()) for column in wrapped(frame).iter_columns())


def lone_column(data: Any) -> Any:
    """A frame of one column stands for that column, whose dtype says more."""
    return next(columns_of(data))[1] if is_frame(data) and len(headers(data) or ()) == 1 else data


def row_labels(data: Any) -> Any:
    """A pandas index, or None."""
    if is_pandas(data):
        return data.index
    if is_xarray(data) and data.dims:
        return _xarray_labels(data)
    if is_distance_matrix(data):
        import pandas as pd

        numbered = data.ids == tuple(map(str, range(len(data.ids))))  # as scikit-bio names them by default
        return pd.RangeIndex(len(data.ids)) if numbered else pd.Index(data.ids)
    return None


def _xarray_labels(data: Any) -> Any:
    """The index of the rows, or else the one coordinate that gives each row a name of its own."""
    rows = data.dims[0]
    if rows in data.indexes:
        return data.indexes[rows]
    along = [
        values.to_index() for values in data.coords.values() if values.dims == (rows,) and values.dtype.kind in "OSTU"
    ]
    names = [index for index in along if index.is_unique]
    return names[0] if len(names) == 1 else None


def headers(data: Any) -> tuple[Any, ...] | None:
    """The names of the columns, or the name of a single one."""
    if isinstance(data, Mapping):
        names = data.keys()
    elif is_frame(data):
        names = (data if is_pandas(data) else wrapped(data)).columns
    elif is_xarray(data) and data.ndim == 2:
        names = data.indexes.get(data.dims[1])
    else:
        name = getattr(data, "name", None)
        return (tidied(name),) if name else None
    return None if names is None else tidied_names(names)


def is_categorical(data: Any) -> bool:
    dtype = _dtype(data)
    return hasattr(dtype, "categories") or str(dtype) == "Categorical"


def is_ordered(data: Any) -> bool:
    """Whether it is an ordered categorical of pandas or Arrow, or a Polars `Enum`."""
    if (series := wrapped(data)) is None:
        return bool(getattr(_dtype(data), "ordered", False))
    arrow_type = getattr(series.to_native(), "type", None)
    return hasattr(_dtype(data), "categories") or bool(getattr(arrow_type, "ordered", False))


def categories(data: Any) -> list[Any] | None:
    """The labels that a categorical declares, in order. Polars's `Categorical` declares none."""
    if hasattr(dtype := _dtype(data), "categories"):
        return list(dtype.categories)
    if not is_ordered(data):
        return None
    return list(wrapped(data).to_native().combine_chunks().dictionary.to_pylist())


def tidied(label: Any) -> Any:
    """Text without the spaces around it, and with accents in their one standard form."""
    if isinstance(label, str):
        return unicodedata.normalize("NFC", label).strip()
    if isinstance(label, tuple):
        return tuple(map(tidied, label))
    return label.strip() if isinstance(label, bytes) else label


def tidied_names(names: Any) -> tuple[Any, ...]:
    """Tidied, unless that would confuse two of them."""
    given = tuple(names)
    tidy = tuple(map(tidied, given))
    return tidy if tidy == given or len(set(tidy)) == len(set(given)) else given


def _dtype(data: Any) -> Any:
    series = wrapped(data)
    return getattr(data if series is None else series, "dtype", None)
