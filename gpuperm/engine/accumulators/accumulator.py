"""What the batch loop needs of an accumulator."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array
from gpuperm.backends.unfinished import Unfinished

Columns: TypeAlias = slice | np.ndarray
"""Some of the outcomes."""

Spread: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

State = TypeVar("State")


@dataclass
class Scores:
    """One batch's scores for one tile of the outcomes."""

    backend: Backend
    resamples: range
    columns: slice | Array
    """Which outcomes they are, ready to index the back end's arrays."""
    unfinished: Unfinished
    is_first: bool
    is_last: bool
    """Whether this is the batch's first tile, and its last."""
    spread: Spread = map
    """Does work on the run's threads, if they share each batch. Otherwise it is done here."""
    _values: Array = None

    @property
    def values(self) -> Array:
        """(resamples, columns). They are shared, and must not be changed."""
        self.finish()
        return self._values

    def finish(self) -> None:
        """Works the scores out now, instead of leaving that to the accumulators."""
        if self._values is None:
            self._values = self.backend.finish(self.unfinished)
            self.unfinished = Unfinished.of_scores(self._values)

    def first(self, count: int) -> Array:
        """The values of the first so many resamples."""
        if 2 * count > len(self.resamples):
            return self.values[:count]
        scores = self.unfinished
        return self.backend.finish(Unfinished.of_sums(scores.sums[:, :count], scores.formula, scores.constants))

    def own(self, constants: np.ndarray) -> Array:
        """These columns' part of an array whose last axis is all the outcomes."""
        return self.backend.constant(constants)[..., self.columns]


class Accumulator(Generic[State]):
    """It holds only its settings. What it has seen is a state: an array, a list of an array's pieces, or a tuple.

    Ranges of resamples are accumulated apart, on any thread or worker, and then merged in order.
    """

    needs_all_outcomes = False
    """Whether `add` must get each batch whole, instead of a tile at a time."""

    def add(self, so_far: State | None, scores: Scores) -> State | None:
        """The state with these scores taken in. It may change `so_far`, which is None at first."""
        raise NotImplementedError

    def merge(self, earlier: State, later: State) -> State:
        """The state of two ranges together. Both are on the host."""
        raise NotImplementedError

    def finish(self, state: State | None) -> Any:
        """What it has found."""
        return state
