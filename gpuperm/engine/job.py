"""The batch loop."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

import numpy as np

from gpuperm.arrangements.enumeration import Enumeration
from gpuperm.arrangements.scheme import Cost, Scheme, Source
from gpuperm.backends import Backend
from gpuperm.backends.arrays import to_host
from gpuperm.backends.blas import serial_blas
from gpuperm.backends.stream import Stream
from gpuperm.backends.unfinished import Unfinished
from gpuperm.engine.accumulators.accumulator import Columns, Scores, Spread
from gpuperm.engine.tally import Accumulators, Tally
from gpuperm.limits import require_memory
from gpuperm.statistics.statistic import Deferred, Statistic

MAX_BATCH = 2**25
"""Keeps a batch's ranks, which step by up to the number of arrangements, within 63 bits."""
EFFICIENT_BATCH = 768
"""Resamples that repay reading the data once more."""
DEFERRED_BATCH = 4096
"""Resamples that repay preparing the data once more."""

WHOLE_BATCH = 256
"""The most resamples whose scores are held for all outcomes at once."""

TOO_SMALL_TO_THREAD = 1e5
"""Nanoseconds of work, which is about what it costs to set BLAS's limit and lift it again."""

NO_COST = Cost(0, 0)

WHOLE_ROW = Cost(1, 8)
"""For each outcome, where an accumulator needs them all at once."""


@dataclass(frozen=True)
class Tile:
    """Some of the outcomes. Tiles share each batch, and are tallied while their scores are in cache."""

    columns: Columns
    statistic: Statistic


@dataclass(frozen=True)
class Job:
    """All that makes a run's scores: a scheme, the source of its resamples, and the statistics of `width` outcomes."""

    scheme: Scheme
    tiles: Sequence[Tile]
    width: int
    key: int | None
    """Of the stream; None to enumerate."""
    batch: int | None = None
    """The user's limit on the resamples that their function gets at once."""
    held: float = 0
    """Bytes that the tiles take up, if they are enough to count against the working memory."""
    tallying: Cost = NO_COST
    """Of a resample in the accumulators, where that is more than a pass over its scores."""

    @classmethod
    def single(cls, scheme: Scheme, statistic: Statistic, width: int, key: int, batch: int | None = None) -> "Job":
        """With all outcomes in one tile."""
        return cls(scheme, [Tile(slice(None), statistic)], width, key, batch)

    @property
    def is_exact(self) -> bool:
        return self.key is None

    @property
    def calls_user(self) -> bool:
        return self.tiles[0].statistic.gather is not None

    @property
    def arranging(self) -> Cost:
        return self.scheme.enumeration_cost if self.is_exact else self.scheme.cost

    @property
    def nanoseconds(self) -> float:
        """Roughly, for one resample on one core."""
        shared = self.arranging + self.tallying
        return shared.nanoseconds + sum(tile.statistic.cost.nanoseconds for tile in self.tiles)

    @property
    def has_deferred_tiles(self) -> bool:
        return any(isinstance(tile.statistic.score, Deferred) for tile in self.tiles)

    def shares_batches(self, accumulators: Accumulators, memory: float) -> bool:
        """Whether threads with this much memory each should work on one large batch, and not on a small one each."""
        lacks_room = _needs_whole(accumulators) and WHOLE_ROW.bytes * self.width * WHOLE_BATCH > memory
        return not self.calls_user and (self.has_deferred_tiles or lacks_room)

    def batch_size(self, accumulators: Accumulators, backend: Backend, memory: float, tiles_at_once: int = 1) -> int:
        largest = max((tile.statistic.cost for tile in self.tiles), key=lambda cost: cost.bytes)
        cost = self.arranging + largest * tiles_at_once
        if _needs_whole(accumulators):
            cost += WHOLE_ROW * self.width + self.tallying
        size_of_one = cost.bytes_on(backend)
        require_memory(size_of_one, "one resample")
        in_cache = max(backend.cached_bytes / size_of_one, EFFICIENT_BATCH)
        if self.is_exact:  # decoding is many short NumPy calls, over which threads would contend for the GIL
            in_cache = MAX_BATCH
        fastest = min(in_cache, backend.batch_bytes / size_of_one, backend.batch_work / cost.nanoseconds)
        if self.has_deferred_tiles or (_needs_whole(accumulators) and not self.calls_user):
            fastest = max(fastest, DEFERRED_BATCH if self.has_deferred_tiles else WHOLE_BATCH)
        size = int(min(self.batch or fastest, memory / size_of_one, MAX_BATCH))
        return max(size // self.scheme.chunk, 1) * self.scheme.chunk

    def per_outcome(self, find: Callable[[Tile], Any]) -> np.ndarray:
        """What `find` gives for each tile, put in the order of the outcomes."""
        joined = np.empty(self.width)
        for tile in self.tiles:
            joined[tile.columns] = find(tile)
        return joined

    def values(self, observed: np.ndarray) -> np.ndarray:
        """The observed statistics as users see them, given their scores."""

        def of_tile(tile: Tile) -> np.ndarray:
            known = tile.statistic.value
            return tile.statistic.reported(observed[tile.columns]) if known is None else known

        return self.per_outcome(of_tile)

    def on_host(self) -> "Job":
        """For workers, which may have no way to unpickle a CuPy array. Each moves the data to its own back end."""
        return replace(self, tiles=[replace(tile, statistic=tile.statistic.on_host()) for tile in self.tiles])

    def blas_limit(self, count: int) -> AbstractContextManager[None]:
        """For so many resamples. A user's function keeps its threads, and BLAS starts none for tiny products."""
        return nullcontext() if self.calls_user or self.nanoseconds * count < TOO_SMALL_TO_THREAD else serial_blas()

    def observed(self, backend: Backend) -> np.ndarray:
        """The scores of the data as they are, by the same arithmetic as the null's."""
        if self.tiles[0].statistic.observed is not None:
            return self.per_outcome(lambda tile: tile.statistic.observed)
        batch = self.scheme.batch(backend, None)
        with self.blas_limit(1):
            return self.per_outcome(lambda tile: to_host(tile.statistic.score(batch)[0]))

    def arrange(self, backend: Backend, resamples: range) -> Any:
        """All that comes before any call of a user's function."""
        batch = self.scheme.batch(backend, self._source(resamples))
        gather = self.tiles[0].statistic.gather
        return gather(batch) if gather else batch

    def score(
        self,
        accumulators: Accumulators,
        tally: Tally,
        backend: Backend,
        resamples: range,
        batch: Any,
        stop: Event,
        spread: Spread = map,
    ) -> None:
        """Adds one arranged batch to the tally, a tile at a time."""
        whole = backend.xp.empty((len(resamples), self.width)) if _needs_whole(accumulators) else None

        def scored(tile: Tile) -> Scores:
            if stop.is_set():
                raise CancelledError
            columns = tile.columns if isinstance(tile.columns, slice) else backend.constant(tile.columns)
            unfinished = tile.statistic.unfinished(batch)
            scores = Scores(backend, resamples, columns, unfinished, tile is self.tiles[0], tile is self.tiles[-1])
            if whole is not None:
                whole[:, columns] = scores.values
            elif spread is not map:
                scores.finish()
            return scores

        for scores in spread(scored, self.tiles):
            tally.add(accumulators, scores, whole=False)
        if whole is not None:
            scores = Scores(backend, resamples, slice(None), Unfinished.of_scores(whole), True, True, spread)
            tally.add(accumulators, scores, whole=True)
        tally.backends.add(backend.name)

    def tally(
        self,
        accumulators: Accumulators,
        backend: Backend,
        size: int,
        stop: Event,
        resamples: range,
        spread: Spread = map,
    ) -> Tally:
        """Runs these resamples in batches of `size`, or smaller if memory is short."""
        while True:
            try:
                tally = Tally.empty(accumulators)
                with self.blas_limit(len(resamples)):
                    for batch in split(resamples, size):
                        self.score(accumulators, tally, backend, batch, self.arrange(backend, batch), stop, spread)
                return tally.on_host()
            except MemoryError as error:
                if size == 1:
                    raise MemoryError(f"there is not enough free memory for even one resample: {error}") from error
            size = min(size, len(resamples) + 1) // 2
            backend.release()

    def _source(self, resamples: range) -> Source:
        if self.key is None:
            return Enumeration(self.scheme.count(), resamples.start, len(resamples))
        return Stream(self.key, resamples.start, len(resamples))


def split(resamples: range, size: int) -> Iterator[range]:
    return (resamples[start : start + size] for start in range(0, len(resamples), size))


def _needs_whole(accumulators: Accumulators) -> bool:
    return any(accumulator.needs_all_outcomes for accumulator in accumulators)
