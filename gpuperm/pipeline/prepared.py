"""A test, ready to run: what moves, and how to prepare its statistic for any of the outcomes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuperm.arrangements.scheme import Scheme
from gpuperm.backends import Backend, open_backend
from gpuperm.backends.arrays import Array, on_device
from gpuperm.engine.accumulators.accumulator import Columns
from gpuperm.engine.placement import backend_for
from gpuperm.inputs.columns import Column
from gpuperm.layouts.partition import Partition
from gpuperm.results.result import Result
from gpuperm.settings import Settings
from gpuperm.statistics import user
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic


@dataclass(frozen=True)
class Shifts:
    """How to take a supposed effect out of the outcome, for a confidence interval."""

    sample: Callable[[], Sample]
    direction: np.ndarray
    """What an effect of 1 adds to each row of the sample."""
    statistic: Callable[[Sample], Statistic]


@dataclass(frozen=True)
class PreparedTest:
    """A scheme, and a recipe for the statistic. Nothing large is computed until a back end has been chosen."""

    scheme: Scheme
    prepare: Callable[[Columns, Backend], Statistic]
    """The statistic of these outcomes, prepared by this back end."""
    shape: tuple[int, ...] = ()
    """Of the outcomes: () for a single one."""
    rows: int | None = None
    """Of each outcome, if outcomes can be prepared a tile at a time."""
    size: int = 0
    """How many values there are to prepare."""
    work_per_value: float = 1 / 16
    """Nanoseconds for each of those in each resample, roughly."""
    on_device: bool = False
    host_only: bool = False
    shifts: Shifts | None = None
    dtype: Any = float
    """Of what a user's function returns."""
    result: type[Result] = Result
    clusters: Partition | None = None
    """Sets of rows whose means the scheme moves in place of the rows."""
    kinds: np.ndarray | None = None
    """A number for each outcome, if only those with the same number may share a tile."""

    @classmethod
    def single(cls, scheme: Scheme, statistic: Statistic, *, host_only: bool = False) -> "PreparedTest":
        """Of a statistic that has been prepared already."""
        return cls(scheme, lambda columns, backend: statistic, host_only=host_only)

    @classmethod
    def built_in(
        cls,
        scheme: Scheme,
        statistic: Callable[[Sample], Statistic],
        parts: Sequence[Column],
        read: Callable[[Sequence[Array]], Sample],
        direction: np.ndarray | None = None,
    ) -> "PreparedTest":
        """`read` makes some columns of the parts into a sample, by position. An effect adds `direction`."""

        def sample(columns: Columns, backend: Backend) -> Sample:
            return read([backend.adopt(part.tile(columns)) for part in parts])

        shape = parts[0].shape
        rows = sum(map(len, parts))
        shifts = None
        if direction is not None and math.prod(shape) == 1:
            shifts = Shifts(lambda: sample(slice(None), Backend()), direction, statistic)
        return cls(
            scheme,
            lambda columns, backend: statistic(sample(columns, backend)),
            shape,
            rows,
            size=rows * math.prod(shape),
            on_device=any(on_device(part.values) for part in parts),
            shifts=shifts,
        )

    @classmethod
    def of_all_columns(
        cls, scheme: Scheme, statistic: Callable[[list[Array]], Statistic], parts: Sequence[Column]
    ) -> "PreparedTest":
        """Of a statistic that makes one outcome of the parts' (rows, columns) values."""
        return cls(
            scheme,
            lambda columns, backend: statistic([backend.adopt(part.matrix) for part in parts]),
            size=sum(part.values.size for part in parts),
            on_device=any(on_device(part.values) for part in parts),
        )

    @classmethod
    def users(
        cls,
        settings: Settings,
        scheme: Scheme,
        function: user.Function,
        samples: Sequence[Array],
        gather: user.Gather,
        looped: int = 0,
    ) -> "PreparedTest":
        """Of a user's function, which gets `samples` as observed and what `gather` makes of each batch."""
        seen = try_out(settings, function, samples, looped)
        return cls(
            scheme,
            lambda columns, backend: seen.statistic(gather, columns),
            seen.observed.shape,
            on_device=any(map(on_device, samples)),
            dtype=seen.observed.dtype,
        )

    @property
    def width(self) -> int:
        """The number of outcomes."""
        return math.prod(self.shape)

    @property
    def is_tiled(self) -> bool:
        return self.rows is not None and self.width > 1

    def of_outcomes(self, outcomes: np.ndarray) -> "PreparedTest":
        """The test of only these, numbered from 0."""
        return replace(
            self,
            prepare=lambda columns, backend: self.prepare(outcomes[columns], backend),
            shape=(len(outcomes),),
            size=self.size // self.width * len(outcomes),
            kinds=None if self.kinds is None else self.kinds[outcomes],
        )


def try_out(settings: Settings, function: user.Function, samples: Sequence[Array], looped: int = 0) -> user.Prepared:
    """Calls the function on the samples, as the kind of array that it will get for resamples."""
    backend = open_backend(backend_for(settings, 0, any(map(on_device, samples)), calls_user=True))
    return user.Prepared.of(function, [backend.adopt(sample) for sample in samples], looped)
