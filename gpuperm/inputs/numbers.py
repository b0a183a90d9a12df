"""Arguments that hold numbers."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpuperm.backends.arrays import Array, anywhere, module_of, on_device
from gpuperm.inputs import containers, frames
from gpuperm.inputs.columns import Column, check_shape
from gpuperm.inputs.matching import in_one_order


def read_numbers(data: Any, name: str, *, max_ndim: int = 1, ranked: bool = False, infinite: bool = False) -> Column:
    """Real numbers in their own dtype. CuPy arrays stay on the GPU.

    Where they are only to be `ranked`, they may be infinite or ordered categories.
    """
    if isinstance(data, Mapping) or (ranked and frames.is_frame(data) and _has_ordered_column(data)):
        column = _by_column(data, name, ranked)
    else:
        column = _whole(data, name, ranked)
    values = column.values
    if values.shape[1:] == (1,) and max_ndim == 1:
        values = values[:, 0]
    check_shape(values, name, max_ndim)
    if not (ranked or infinite):
        refuse_infinity(values, name)
    return replace(column, values=values, headers=frames.headers(data))


def refuse_infinity(values: Array, name: str) -> None:
    if values.dtype.kind != "f":
        return
    if anywhere(module_of(values).isinf(values)) if on_device(values) else containers.magnitude(values) == np.inf:
        raise ValueError(f"{name} contains inf; only statistics of ranks can use it")


def _whole(data: Any, name: str, ranked: bool) -> Column:
    index = frames.row_labels(data)
    dimensions = data.dims if frames.is_xarray(data) else ()
    scale = _scale_of(data)
    if scale is None or (not ranked and containers.holds_numbers(np.fromiter(scale, dtype=object))):
        return Column(name, containers.real_array(data, name), index=index, dimensions=dimensions)
    if not ranked:
        raise TypeError(f"{name} holds ordered categories, which only statistics of ranks can use")
    place = {category: float(place) for place, category in enumerate(scale)}
    places = [place.get(frames.tidied(item), np.nan) for item in containers.as_array(data, name).tolist()]
    return Column(name, np.array(places), index=index, scales=(scale,))


def _by_column(data: Any, name: str, ranked: bool) -> Column:
    parts = [_whole(*column, ranked) for column in containers.split(data, name)]
    if not parts:
        raise ValueError(f"{name} has no columns")
    for part in parts:
        check_shape(part.values, part.name, 1)
    index = next((part.index for part in parts if part.index is not None), None)
    values = containers.real_array(containers.stacked([part.values for part in in_one_order(parts)]), name)
    scales = tuple(part.scales and part.scales[0] for part in parts)
    return Column(name, values, index=index, scales=scales if any(scales) else None)


def _has_ordered_column(frame: Any) -> bool:
    if frames.is_pandas(frame):  # without making a series of each of many columns
        return any(getattr(dtype, "ordered", False) for dtype in frame.dtypes)
    return any(frames.is_ordered(column) for _, column in frames.columns_of(frame))


def _scale_of(data: Any) -> tuple[Any, ...] | None:
    """An ordered categorical's categories, unless they are ascending numbers, which speak for themselves."""
    if not frames.is_ordered(data):
        return None
    scale = tuple(dict.fromkeys(map(frames.tidied, frames.categories(data) or ())))
    are_numbers = containers.holds_numbers(np.fromiter(scale, dtype=object))
    return None if are_numbers and all(low < high for low, high in pairwise(scale)) else scale
