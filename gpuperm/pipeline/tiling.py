"""Cuts many outcomes into tiles and prepares them, keeping as many as there is room for."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from gpuperm.backends import Backend
from gpuperm.backends.arrays import ceil_div, to_host
from gpuperm.backends.blas import serial_blas
from gpuperm.engine.accumulators.accumulator import Columns
from gpuperm.engine.job import Job, Tile
from gpuperm.engine.placement import PREPARING
from gpuperm.engine.runner import Runner
from gpuperm.engine.threads import Threads
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.statistics.statistic import Deferred

PASSING_VALUE = 128
"""Bytes for each value of a tile while it is prepared, which is also more than any statistic keeps."""

LEAST_TILE = 2**13


def on_host(job: Job, test: PreparedTest, host: Backend) -> Job:
    """The job with its tiles, for a test that is small."""
    spans = _spans(test, host.tile_columns, host.tile_values)
    return replace(job, tiles=[Tile(columns, test.prepare(columns, host)) for columns in spans])


def for_runner(
    job: Job, test: PreparedTest, runner: Runner, order: np.ndarray | None = None, *, keep: bool = True
) -> Job:
    """The job with tiles of the outcomes in this order. Those not kept are prepared again for every batch."""
    preparer = runner.preparer(test.size)
    if not test.is_tiled:
        return replace(
            job, tiles=[Tile(columns, test.prepare(columns, preparer)) for columns in _spans(test, order=order)]
        )

    settings = runner.settings
    room = keep * (settings.max_memory / 2 if settings.max_memory else preparer.room_for_outcomes())
    most_columns, most_values = runner.tile_limits
    tiles = []
    held = 0
    with Threads(settings, preparer, PREPARING * test.size) as threads, serial_blas():
        most_values = min(most_values, max(int(threads.memory / PASSING_VALUE), LEAST_TILE))
        spans = _spans(test, most_columns, most_values, order)
        # An executor's workers cannot reach the user's data, so they are sent every tile.
        if PASSING_VALUE * test.size <= room or len(spans) == 1 or settings.executor is not None:
            statistics = threads.each(lambda columns: test.prepare(columns, preparer), spans)
            return replace(job, tiles=list(map(Tile, spans, statistics)), held=0)
        for tile, size in threads.each(partial(_measured, test, preparer), spans):
            if held + size <= room:
                held += size
                tiles.append(tile)
            else:
                deferred = Deferred(partial(test.prepare, tile.columns))
                tiles.append(Tile(tile.columns, replace(tile.statistic, score=deferred)))
    return replace(job, tiles=tiles, held=held)


def _measured(test: PreparedTest, preparer: Backend, columns: Columns) -> tuple[Tile, int]:
    """A tile with its observed scores, and the bytes that scoring it reads."""
    statistic = test.prepare(columns, preparer)
    with preparer.briefly() as cache:
        observed = to_host(statistic.score(test.scheme.batch(preparer, None))[0])
        sizes = {id(kept): getattr(kept, "nbytes", 0) for _, kept in cache.values()}
    return Tile(columns, replace(statistic, observed=observed)), sum(sizes.values())


def _spans(
    test: PreparedTest, most_columns: int = 1, most_values: int = 1, order: np.ndarray | None = None
) -> list[Columns]:
    """The outcomes, in this order, in equal tiles within the limits on columns and values."""
    size = test.width
    if test.rows is not None:
        n_tiles = ceil_div(test.width, min(most_columns, ceil_div(most_values, test.rows)))
        size = ceil_div(test.width, n_tiles)
    edges = [0, test.width]
    if test.kinds is not None:
        order = test.kinds.argsort(kind="stable") if order is None else order
        edges[1:1] = (np.flatnonzero(np.diff(test.kinds[order])) + 1).tolist()
    runs = (
        slice(start, min(start + size, stop)) for first, stop in pairwise(edges) for start in range(first, stop, size)
    )
    return [run if order is None else order[run] for run in runs]
