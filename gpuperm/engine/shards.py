"""Ranges of resamples for a Dask client or a `concurrent.futures` executor. Only tallies come back."""

import os
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from threading import Event
from typing import Any

from gpuperm.backends import open_backend
from gpuperm.backends.arrays import ceil_div
from gpuperm.backends.blas import serial_blas
from gpuperm.engine.job import Job
from gpuperm.engine.tally import Rule, Tally

SHARD_SECONDS = 0.4
"""Long beside a scheduler's overhead, and short enough that an interrupted run soon frees its workers."""


@dataclass(frozen=True)
class Order:
    """All that a worker needs but the range."""

    job: Job
    rule: Rule
    backend: str
    max_memory: float | None


def run(order: Order, resamples: range) -> tuple[Tally, float]:
    """On one thread of a worker. Also returns the seconds taken."""
    backend = open_backend(order.backend)
    with backend.running(), serial_blas():
        start = time.perf_counter()
        size = order.job.batch_size(backend, order.max_memory or backend.default_memory())
        tally = order.job.tally(order.rule, backend, size, Event(), resamples)
        return tally, time.perf_counter() - start


class Cluster:
    def __init__(self, executor: Any, order: Order) -> None:
        self._executor, self._job = executor, order.job
        self._rates: dict[frozenset[str], float] = {}
        self._order: Any = order
        self._options = {}
        if hasattr(executor, "scatter"):
            self.slots = max(sum(executor.nthreads().values()), 1)
            self._options = {"pure": False}
            # A task rather than scattered data: Dask copies either to each worker once, but can
            # remake only a task when its workers die. Its advice to scatter does not apply.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._order = executor.submit(_Parcel(order), key=f"gpuperm-data-{uuid.uuid4().hex}")
        else:
            self.slots = getattr(executor, "_max_workers", None) or os.cpu_count() or 1

    def submit(self, work: Callable[[Order, range], Any], resamples: range) -> Any:
        return self._executor.submit(work, self._order, resamples, **self._options)

    def record(self, tally: Tally, rate: float) -> None:
        self._rates[frozenset(tally.backends)] = rate

    def shards(self, resamples: range) -> Iterator[range]:
        """Sized for the slowest kind of worker seen, and smaller towards the end so that all finish together."""
        chunk = self._job.scheme.chunk
        while resamples:
            rate = min(self._rates.values(), default=1e9 / self._job.nanoseconds)
            fair = max(len(resamples) / (2 * self.slots), rate * SHARD_SECONDS / 16)
            size = chunk * ceil_div(int(min(rate * SHARD_SECONDS, fair)) + 1, chunk)
            yield resamples[:size]
            resamples = resamples[size:]


@dataclass(frozen=True)
class _Parcel:
    """Keeps Dask from looking inside the order for tasks of its own."""

    order: Order

    def __call__(self) -> Order:
        return self.order
