"""Spreads a job's resamples over threads or an executor, and merges the tallies in order."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial

import numpy as np

from gpuperm.backends import Backend, open_backend
from gpuperm.backends.arrays import ceil_div
from gpuperm.backends.blas import serial_blas
from gpuperm.engine import shards
from gpuperm.engine.job import Job, split
from gpuperm.engine.progress import progress
from gpuperm.engine.tally import Rule, Tally
from gpuperm.engine.threads import Threads, in_order
from gpuperm.limits import require_memory
from gpuperm.settings import Settings

Steps = Generator[tuple[range, Tally], None, None]

WORTH_A_GPU = 2e8
"""Nanoseconds on the CPU's threads below which "auto" does not start CUDA."""


class Runner:
    def __init__(self, settings: Settings, backend: Backend, name: str) -> None:
        self.settings, self.backend = settings, backend
        self.name = name
        """The back end for an executor's workers, which settle "auto" for themselves."""

    def run(self, job: Job, rule: Rule, resamples: range) -> Tally:
        total = Tally.empty(rule, Backend())
        total.backends.clear()
        if resamples:
            steps = (self._here if self.settings.executor is None else self._elsewhere)(job, rule, resamples)
            with closing(steps), progress(len(resamples), self.settings.progress) as advance:
                for step, tally in steps:
                    total.merge(tally)
                    advance(len(step))
        return total

    def _here(self, job: Job, rule: Rule, resamples: range) -> Steps:
        backend, work = self.backend, 0 if job.scheme.sequential else job.nanoseconds * len(resamples)
        with Threads(self.settings, backend, work) as threads:
            size = job.batch_size(backend, threads.memory / (1 + job.calls_user))
            if not job.batch:  # equal batches, as many for each thread
                batches = threads.count * ceil_div(len(resamples), threads.count * size)
                size = job.scheme.chunk * ceil_div(len(resamples), batches * job.scheme.chunk)
            if threads.count == 1 or not job.calls_user:
                steps = split(resamples, size * backend.batches_per_step)
                with nullcontext() if job.calls_user else serial_blas():
                    yield from threads.map(partial(job.tally, rule, backend, size, threads.cancelled), steps)
                return
            # Users' code need not be thread-safe: threads only gather, and it is called here, in order.
            for step, samples in threads.map(partial(job.arrange, backend), split(resamples, size), ahead=1):
                tally = Tally.empty(rule, backend)
                tally.add(rule, backend, step, job.scores(samples, threads.cancelled))
                yield step, tally

    def _elsewhere(self, job: Job, rule: Rule, resamples: range) -> Steps:
        cluster = shards.Cluster(self.settings.executor, shards.Order(job, rule, self.name, self.settings.max_memory))
        with closing(in_order(cluster.submit, shards.run, cluster.shards(resamples), 3 * cluster.slots)) as results:
            for step, (tally, seconds) in results:
                cluster.record(tally, len(step) / seconds)
                yield step, tally


@contextmanager
def runner(settings: Settings, name: str) -> Iterator[Runner]:
    """With an executor the work goes elsewhere, and this process needs no GPU of its own."""
    backend = open_backend(name if settings.executor is None else "numpy")
    with backend.running():
        yield Runner(settings, backend, name)


def collect(settings: Settings, job: Job, width: int, resamples: range, on_device: bool) -> tuple[np.ndarray, str]:
    """All the (resamples, width) scores, and the back end that made them."""
    require_memory(24 * len(resamples) * width, "keeping every resample's statistic")
    name = backend_for(settings, job.nanoseconds * len(resamples), on_device, job.calls_user)
    with runner(settings, name) as run:
        tally = run.run(job, Rule(width, keep=resamples.stop), resamples)
    return np.concatenate([np.empty((0, width)), *tally.kept]), tally.backend or run.backend.name


def backend_for(settings: Settings, nanoseconds: float, on_device: bool, calls_user: bool = False) -> str:
    """Narrows "auto" where it can. Users' functions get the kind of array that was passed in."""
    assert settings.backend is not None
    if settings.backend != "auto":
        return settings.backend
    if on_device:
        return "cuda"
    return "numpy" if calls_user or nanoseconds / settings.threads < WORTH_A_GPU else "auto"
