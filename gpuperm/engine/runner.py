"""Spreads a job's resamples over threads or an executor, and merges the tallies in order."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from gpuperm.backends import Backend, on_backend, open_backend
from gpuperm.backends.arrays import ceil_div
from gpuperm.backends.blas import serial_blas
from gpuperm.engine import placement, shards
from gpuperm.engine.accumulators.kept import Kept
from gpuperm.engine.job import Job, split
from gpuperm.engine.placement import backend_for
from gpuperm.engine.progress import progress
from gpuperm.engine.residents import Order
from gpuperm.engine.tally import Accumulators, Tally
from gpuperm.engine.threads import Threads, in_order
from gpuperm.limits import KEPT_SCORE, require_memory
from gpuperm.settings import Settings

Steps = Generator[tuple[range, Tally], None, None]

T = TypeVar("T")

SHARDS_IN_FLIGHT = 3
"""For each thread of an executor."""


class Runner:
    """Runs jobs with one back end and one set of settings, for the length of one call."""

    def __init__(self, settings: Settings, backend: Backend, name: str) -> None:
        self.settings = settings
        self.backend = backend
        self.name = name
        """The back end for an executor's workers, which settle "auto" for themselves."""

    def preparer(self, values: float) -> Backend:
        """The back end that prepares so many values. For a few, a GPU would only compile and wait."""
        return self.backend if values >= placement.LARGE or self.backend.xp is np else open_backend("numpy")

    @cached_property
    def tile_limits(self) -> tuple[int, int]:
        """The most columns in a tile, and about the most values, for the back end that will score it."""
        if self.settings.executor is None or self.name == "numpy":
            return self.backend.tile_columns, self.backend.tile_values
        limits: tuple[int, int] = self.settings.executor.submit(shards.tile_limits, self.name).result()
        return limits

    def collect(self, job: Job, resamples: range) -> tuple[np.ndarray, str]:
        """All the (resamples, outcomes) scores, and the back end that made them."""
        require_memory(KEPT_SCORE * len(resamples) * job.width, "keeping every resample's statistic")
        accumulators = [Kept(job.width, resamples.stop)]
        tally = self.run(job, accumulators, resamples)
        (scores,) = tally.finish(accumulators)
        return scores, tally.backend or self.backend.name

    def run(self, job: Job, accumulators: Accumulators, resamples: range) -> Tally:
        total = Tally.empty(accumulators)
        if not resamples:
            return total
        steps = (self._here if self.settings.executor is None else self._elsewhere)(job, accumulators, resamples)
        with closing(steps), progress(len(resamples), self.settings.progress) as advance:
            for step, tally in steps:
                total.merge(accumulators, tally)
                advance(len(step))
        return total

    def _here(self, job: Job, accumulators: Accumulators, resamples: range) -> Steps:
        backend = self.backend
        work = 0 if job.scheme.sequential else job.nanoseconds * len(resamples)
        backend.expect(job.nanoseconds * len(resamples) * job.scheme.uses_primitives)
        with Threads(self.settings, backend, work) as threads:
            memory = threads.memory - job.held / threads.count * (backend.name == "numpy")
            if threads.count > 1 and job.shares_batches(accumulators, memory):
                size = job.batch_size(accumulators, backend, memory * threads.count, threads.count + 2)
                with serial_blas():
                    for step in split(resamples, ceil_div(len(resamples), ceil_div(len(resamples), size))):
                        yield step, job.tally(accumulators, backend, size, threads.cancelled, step, threads.each)
                return

            size = job.batch_size(accumulators, backend, memory / (1 + job.calls_user))
            if not job.batch:  # equal batches, as many for each thread
                batches = threads.count * ceil_div(len(resamples), threads.count * size)
                size = job.scheme.chunk * ceil_div(len(resamples), batches * job.scheme.chunk)
            if threads.count == 1 or not job.calls_user:
                steps = split(resamples, size * backend.batches_per_step)
                with job.blas_limit(len(resamples)):
                    yield from threads.map(partial(job.tally, accumulators, backend, size, threads.cancelled), steps)
                return
            # Users' code need not be thread-safe: threads only gather, and it is called here, in order.
            for step, samples in threads.map(partial(job.arrange, backend), split(resamples, size), ahead=1):
                tally = Tally.empty(accumulators)
                job.score(accumulators, tally, backend, step, samples, threads.cancelled)
                yield step, tally

    def _elsewhere(self, job: Job, accumulators: Accumulators, resamples: range) -> Steps:
        order = Order(job.on_host(), accumulators, self.name, self.settings.max_memory)
        with closing(shards.Dispatcher(self.settings.executor, order)) as dispatcher:
            window = SHARDS_IN_FLIGHT * dispatcher.slots
            results = in_order(dispatcher.submit, shards.run, dispatcher.shards(resamples), window)
            with closing(results):
                for step, (tally, rate) in results:
                    dispatcher.record(tally, rate)
                    yield step, tally


def with_runner(settings: Settings, name: str, work: Callable[[Runner], T]) -> T:
    """With an executor the resamples go elsewhere, and this process needs no GPU of its own."""
    if getattr(settings.executor, "status", None) in ("closing", "closed"):
        raise RuntimeError("the Dask client that is set as executor is closed; gp.config(executor=None) unsets it")
    here = name if settings.executor is None else "numpy"
    return on_backend(here, lambda backend: work(Runner(settings, backend, name)))


def collect(settings: Settings, job: Job, resamples: range, on_device: bool) -> tuple[np.ndarray, str]:
    """`Runner.collect`, on the back end that suits the job."""
    name = backend_for(settings, job.nanoseconds * len(resamples), on_device, calls_user=job.calls_user)
    return with_runner(settings, name, lambda runner: runner.collect(job, resamples))
