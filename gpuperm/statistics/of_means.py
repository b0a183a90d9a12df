"""A user's function of column means. It needs only sums, so the resampled data are never built."""

import inspect
import re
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
from gpuperm.backends.arrays import Array, module_of, to_host, widened
from gpuperm.inputs import frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.matching import places_of
from gpuperm.statistics import user
from gpuperm.statistics.addends import Addends
from gpuperm.statistics.statistic import Statistic

PER_COLUMN = Cost(6, 64)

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
        if not frames.is_frame_or_dict(data) or not names:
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
            _require_names_in_place(names, headers, column.name)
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
        addends, parts = Addends.of(widened(raw))
        sizes = None if isinstance(scheme, ClusterLabels) else scheme.groups.sizes[:, None]
        score = partial(_of_groups, self, addends, parts, parts.sum(axis=0), sizes)
        return self._statistic(score, [raw], parts.shape[1], scheme, is_difference=True)

    def for_pairs(self, raw: Sequence[Array], scheme: Flips) -> Statistic:
        """The two members of a pair swap. A single sample changes its signs."""
        size = len(raw[0])
        addends, parts = Addends.of(module_of(raw[0]).concatenate(list(map(widened, raw))))
        is_difference = len(raw) == 2
        differences = parts[:size] - parts[size:] if is_difference else parts
        totals = parts.sum(axis=0) if is_difference else None
        score = partial(_of_pairs, self, addends, scheme.by_unit(differences), totals, size)
        return self._statistic(score, raw, parts.shape[1], scheme, is_difference)

    def _statistic(
        self, score: Callable[[Any], Array], raw: Sequence[Array], n_sums: int, scheme: Scheme, is_difference: bool
    ) -> Statistic:
        rounding = user.rounding_of([sample.T for sample in raw], (), np.finfo(float).eps)
        observed = to_host(score(scheme.batch(Backend(module_of(raw[0])), None))[0])
        name = f"difference in {self.name}" if is_difference else self.name
        cost = (product_cost(len(raw[0]), 1) + PER_COLUMN) * n_sums
        return Statistic(name, score, "anywhere", rounding, cost, estimate=observed)


def _require_names_in_place(names: list[str], headers: Sequence[Any], name: str) -> None:
    """Columns go by position, which is a mistake if an argument's name is a word of another column's."""
    words = [re.findall(r"[^\W_]+", str(header).casefold()) for header in headers]
    for place, argument in enumerate(names):
        found = [i for i, own in enumerate(words) if argument.casefold() in own]
        if len(argument) > 2 and found and place not in found:
            raise ValueError(
                f"the function's argument {argument!r} would get the column {headers[place]!r} of {name}, and not "
                f"{headers[found[0]]!r}. Put the columns in the arguments' order, or give them the same names."
            )


def _of_groups(
    metric: OfMeans,
    addends: Addends,
    parts: Array,
    totals: Array,
    sizes: np.ndarray | None,
    batch: Relabelled | ClusterLabelled,
) -> Array:
    counts = batch.sizes() if isinstance(batch, ClusterLabelled) else batch.backend.constant(sizes)
    sums = addends.joined(batch.backend, batch.group_sums(parts, totals))
    first, second = metric.at(sums.transpose(2, 0, 1) / counts)
    return _less(first, second)


def _of_pairs(metric: OfMeans, addends: Addends, differences: Array, totals: Array, size: int, batch: Flipped) -> Array:
    constant = batch.backend.constant
    signed = batch.signed_sums(differences)

    def at(sums: Array) -> Array:
        return metric.at(addends.joined(batch.backend, sums).T / size)

    if totals is None:
        return at(signed)[:, None]
    return _less(at((constant(totals) + signed) / 2), at((constant(totals) - signed) / 2))


def _less(first: Array, second: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return (first - second)[:, None]
